import { randomUUID } from 'node:crypto';
import { onTestFinished } from 'vitest';
import { Ec2NodeClasses } from '../../../../lib/api/ec2-node-class.ts';
import { NodePools } from '../../../../lib/api/node-pool.ts';
import { findType, presentRevision } from '../../../../lib/capacity/instance-type.ts';
import { poolShapes } from '../../../../lib/capacity/pool-shapes.ts';
import { createAwsClients } from '../../../../lib/providers/ec2/clients.ts';
import { Ec2Provider } from '../../../../lib/providers/ec2/provider.ts';
import { systemClock } from '../../../../lib/runtime/clock.ts';
import { FakeAws } from '../../../fakes/aws/server.ts';
import { FakeClock } from '../../../support/fake-clock.ts';

export const EFA = 'vpc.amazonaws.com/efa';
export const [A, B, C] = ['us-east-1a', 'us-east-1b', 'us-east-1c'];
export const MULTUS = {
  subnetSelectorTerms: [{ tags: { network: 'multus' } }],
  securityGroupSelectorTerms: [{ name: 'multus' }],
};

export const USUAL_SPEC = {
  amiSelectorTerms: [{ alias: 'al2023@latest' }],
  subnetSelectorTerms: [{ tags: { cluster: 'prod' } }],
  securityGroupSelectorTerms: [{ tags: { cluster: 'prod' } }],
  instanceProfile: 'nodes',
};

/** A class that takes its image and groups from the template `own`. */
export const FROM_TEMPLATE = {
  launchTemplate: { name: 'own', version: '$Latest' },
  amiSelectorTerms: [],
  securityGroupSelectorTerms: [],
  instanceProfile: undefined,
  bootstrap: 'None',
};

export const nodeClassOf = (spec = {}) =>
  Ec2NodeClasses.schema.parse({ metadata: { name: 'ec2' }, spec: { ...USUAL_SPEC, ...spec } });

export function environmentOf(clock = new FakeClock()) {
  const [secrets, warnings] = [new Map(), []];
  const facts = {
    endpoint: 'https://k.example',
    certificateAuthority: 'ca',
    serviceCidr: '10.0.0.0/16',
    version: '1.34',
  };
  const read = async ({ name }) => secrets.get(name);
  const warn = (message) => warnings.push(message);
  return {
    clusterName: 'ours',
    clock,
    secrets,
    warnings,
    facts,
    secret: read,
    configMap: read,
    clusterFacts: async () => facts,
    warn,
  };
}

const POOL = NodePools.schema.parse({
  metadata: { name: 'ci' },
  spec: {
    template: {
      spec: {
        nodeClassRef: { kind: 'EC2NodeClass', name: 'ec2' },
        requirements: [{ key: 'updraft.dev/capacity-type', operator: 'Exists' }],
      },
    },
  },
});

/** What a class offers, and requests for new claims of it. */
export async function offerOf(provider, spec = {}, catalog?) {
  const nodeClass = nodeClassOf(spec);
  const resolved = await provider.resolve(nodeClass, catalog);
  if (resolved.kind !== 'resolved') throw new Error(`${resolved.field}: ${resolved.message}`);
  const type = (instanceType, variant?) => findType(resolved, { instanceType, variant });
  return {
    resolved,
    type,
    names: [...new Set(resolved.instanceTypes.map(({ name }) => name))],
    revision: (instanceType = 'm5.large') => presentRevision(resolved, { instanceType }),
    request: (instanceType = 'm5.large', { variant, zone = A, capacityType = 'on-demand' } = {}) => {
      const id = [instanceType, variant, zone, capacityType].filter(Boolean).join('/');
      const shape = poolShapes(POOL, resolved, []).shapes.find(
        (each) => each.id === id || each.id.startsWith(`${id}/cr-`),
      );
      const uid = randomUUID();
      const claim = { name: 'ci-1', uid };
      return {
        claim,
        token: `${uid}-0`,
        pool: 'ci',
        nodeClass,
        instanceType: type(instanceType, variant),
        shape,
      };
    },
  };
}

/** The environment of `serve`, as against that of `plan`. */
export const SERVING = { client: {}, launches: true };

/** A fake account and a provider, on a clock that moves only while a launch is pending. */
export async function cloud(settings = {}) {
  const environment = { ...environmentOf(), ...settings };
  const { clock } = environment;
  const aws = await FakeAws.start({ clock, throttles: false });
  onTestFinished(() => aws.stop());
  const restart = () =>
    new Ec2Provider(environment, { clients: createAwsClients(aws.settings, systemClock) });
  const provider = restart();

  async function repeat(request, parameters, by = provider) {
    for (;;) {
      const outcome = await by.launch(request, parameters);
      if (outcome.kind !== 'pending') return outcome;
      await clock.advance(outcome.after);
    }
  }

  /** As the claim's controller goes about it. */
  async function launch(request) {
    const preparation = await provider.prepare(request);
    if (preparation.kind !== 'prepared') return preparation;
    const outcome = await repeat(request, preparation.parameters);
    return outcome.kind === 'reprepare' ? launch({ ...request, token: `${request.token}0` }) : outcome;
  }

  /** What EC2 got for a launch that it accepted. */
  async function sent(request) {
    const outcome = await launch(request);
    if (outcome.kind !== 'launched') throw new Error(JSON.stringify(outcome));
    return aws.instances.at(-1).input;
  }

  const offer = (spec?, catalog?) => offerOf(provider, spec, catalog);
  const resolve = (spec?) => provider.resolve(nodeClassOf(spec), undefined);
  return { aws, clock, environment, provider, restart, offer, resolve, launch, repeat, sent };
}

export const places = ({ NetworkInterfaces }) =>
  NetworkInterfaces.map(
    ({ NetworkCardIndex = 0, DeviceIndex, InterfaceType = 'interface' }) =>
      `${NetworkCardIndex}/${DeviceIndex} ${InterfaceType}`,
  );
export const userDataIn = ({ UserData }) => Buffer.from(UserData, 'base64').toString();
export const tagsIn = ({ TagSpecifications }, resource) =>
  Object.fromEntries(
    TagSpecifications.find(({ ResourceType }) => ResourceType === resource).Tags.map(({ Key, Value }) => [
      Key,
      Value,
    ]),
  );
