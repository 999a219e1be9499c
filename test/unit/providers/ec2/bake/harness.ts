import { onTestFinished } from 'vitest';
import { Ec2NodeClasses } from '../../../../../lib/api/ec2-node-class.ts';
import { Ec2Baker } from '../../../../../lib/providers/ec2/bake/baker.ts';
import { createAwsClients } from '../../../../../lib/providers/ec2/clients.ts';
import { bake, fingerprintOf } from '../../../../../lib/tools/bake/bake.ts';
import { tagsOf } from '../../../../fakes/aws/account.ts';
import { allowBaking } from '../../../../fakes/aws/bake.ts';
import { FakeAws } from '../../../../fakes/aws/server.ts';
import { ec2Class } from '../../../../support/ec2.ts';

export const BOTTLEROCKET = { amiSelectorTerms: [{ alias: 'bottlerocket@latest' }] };
export const FAMILIES = { AL2023: {}, Bottlerocket: BOTTLEROCKET };
export const TORCH = {
  repository: 'registry.example.com/ml/torch',
  tag: '2.5',
  digest: `sha256:${'a'.repeat(64)}`,
};

/** Every wait ends at once, and takes half a minute or more. */
function hastyClock() {
  let now = Date.UTC(2026, 5, 1);
  return {
    now: () => now,
    random: () => 0,
    after(delay, action) {
      const handle = setImmediate(() => ((now += Math.max(delay, 30_000)), action()));
      return () => clearImmediate(handle);
    },
  };
}

/** With `isDirect`, calls skip the wire. */
export async function account(settings = {}) {
  const aws = await FakeAws.start({ clock: hastyClock(), throttles: false, pageSize: 50 });
  onTestFinished(() => aws.stop());
  return allowBaking(aws, settings);
}

/** As a new process would read it. */
export async function siteOf(aws, spec = {}, { name, prepare, warnings = [], ...options } = {}) {
  const environment = {
    clusterName: 'ours',
    clock: aws.clock,
    clusterFacts: async () => ({ version: '1.34' }),
    warn: (message) => warnings.push(message),
  };
  const clients = createAwsClients(aws.settings, aws.clock);
  if (aws.isDirect) for (const service of ['ec2', 'ssm']) aws.answerDirectly(service, clients[service]);
  prepare?.(clients);
  return new Ec2Baker(environment, clients).site(Ec2NodeClasses.schema.parse(ec2Class(spec, name)), options);
}

export async function bakeOn(aws, spec = {}, { images = [TORCH], imageBytes, signal, ...options } = {}) {
  const site = await siteOf(aws, spec, options);
  const fingerprint = fingerprintOf(site, images, options);
  return bake(site, images, {
    fingerprint,
    imageBytes,
    progress() {},
    signal: signal ?? new AbortController().signal,
  });
}

/** The ids of all that bakes have left in the account. */
export const remains = (aws) =>
  [...aws.alive(), ...aws.images, ...aws.snapshots]
    .filter((each) => tagsOf(each)['updraft.dev/bake'])
    .map((each) => each.InstanceId ?? each.SnapshotId ?? each.ImageId);

/** The ids of a result and of its snapshots. */
export const partsOf = (aws, id) => [
  id,
  ...(aws.images
    .find(({ ImageId }) => ImageId === id)
    ?.BlockDeviceMappings.map(({ Ebs }) => Ebs.SnapshotId) ?? []),
];
