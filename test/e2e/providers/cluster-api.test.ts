import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { ClusterApiProvider } from '../../../lib/providers/cluster-api/provider.ts';
import { homeOf, storeHome } from '../../../lib/providers/cluster-api/home.ts';
import { MINUTE, systemClock } from '../../../lib/runtime/clock.ts';
import { createLogger } from '../../../lib/runtime/logger.ts';
import { FakeClusterApi } from '../../fakes/cluster-api/controller.ts';
import {
  AwsMachines,
  AwsTemplates,
  Clusters,
  Configs,
  Machines,
} from '../../fakes/cluster-api/definitions.ts';
import { example } from '../../fakes/cluster-api/example.ts';
import { manage, PROD, WORKERS } from '../../fakes/cluster-api/management.ts';
import { requestFor, TYPES } from '../../fakes/cluster-api/requests.ts';
import { inBackground } from '../../support/background.ts';
import { overlay, parsed } from '../../support/builders.ts';
import { startTestControlPlane } from '../../support/control-plane.ts';
import { providerContract } from '../../support/provider-contract.ts';
import { until } from '../../support/wait.ts';

// Unless a test says otherwise, the provider comes in through a kubeconfig, under deploy/cluster-api/rbac.yaml.

let plane, management, fake;
const nodeClass = (spec) => parsed(example(spec).nodeClass);
const OWN_CLUSTER = { kubeconfigSecretRef: undefined };

function provider({
  cluster = 'ours',
  ahead = 0,
  client = plane.client,
  secret = () => management.kubeconfig,
} = {}) {
  return new ClusterApiProvider({
    clusterName: cluster,
    clock: { ...systemClock, now: () => systemClock.now() + ahead },
    logger: createLogger('silent'),
    client,
    objects: plane.client,
    secret: async () => secret(),
  });
}

async function prepared(spec, options) {
  const request = await requestFor(provider(), nodeClass(spec), options);
  const { parameters } = await provider().prepare(request);
  return { request, parameters, ref: { claimUid: request.claim.uid, parameters } };
}

const settled = ({ request, parameters }, through = provider()) =>
  until(
    'a launch to settle',
    () => through.launch(request, parameters),
    ({ kind }) => kind !== 'pending',
  );
const ended = (ref, through = provider()) =>
  until(
    'a machine to end',
    () => through.terminate(ref),
    (state) => state === 'gone',
  );
const emptied = () =>
  until(
    'nothing to be left',
    () => management.objects(),
    (left) => left.length === 0,
  );

/** A launch by a worker that dies after so many creates. */
async function cutShort(creates) {
  const launch = await prepared(OWN_CLUSTER);
  const client = {
    get: (...args) => plane.client.get(...args),
    patch: (...args) => plane.client.patch(...args),
    create: (...args) => (creates-- > 0 ? plane.client.create(...args) : Promise.reject(new Error('killed'))),
  };
  await provider({ client })
    .launch(launch.request, launch.parameters)
    .catch(() => {});
  return launch;
}

beforeAll(async () => {
  plane = await startTestControlPlane();
  management = await manage(plane);
});
beforeEach(async () => {
  await management.reset();
  fake = new FakeClusterApi(plane.client);
  inBackground((signal) => fake.run(signal));
});
afterAll(() => plane?.stop());

providerContract('Cluster API', () => ({
  provider: (cluster) => provider({ cluster }),
  nodeClass: { kind: 'ClusterAPINodeClass', object: nodeClass() },
  catalog: TYPES,
  listScope: storeHome(homeOf(nodeClass())),
  exists: async (providerId) =>
    (await plane.client.list(Machines)).some(
      ({ spec, metadata }) => spec.providerID === providerId && !metadata.deletionTimestamp,
    ),
  sellOut: (offering) => void fake.faults.push({ ...offering, fate: 'fails' }),
}));

test('the API server takes a spot Machine with taints, hugepages and more labels than a flag holds', async () => {
  const labels = Object.fromEntries(
    Array.from({ length: 40 }, (_, i) => [`example.com/label-${i}`, 'x'.repeat(40)]),
  );
  const launch = await prepared(
    { maxPrice: '2.50' },
    {
      id: 'm6i.xlarge/us-east-1a/spot',
      labels,
      taints: [{ key: 'team', value: 'ml', effect: 'NoSchedule' }],
      overlays: [overlay('pages', { capacity: { 'hugepages-2Mi': '1Gi' } })],
    },
  );
  expect(await settled(launch)).toMatchObject({ kind: 'launched' });
  const [{ spec }] = await plane.client.list(AwsMachines);
  expect(spec).toMatchObject({ instanceType: 'm6i.xlarge', spotMarketOptions: { maxPrice: '2.50' } });
  expect(await management.machines()).toMatchObject([
    { spec: { version: 'v1.33.5', failureDomain: 'us-east-1a' } },
  ]);
});

describe.each([1, 2, 3])('a worker that dies after %i of the three creates', (creates) => {
  test('is followed by one that makes one of each', async () => {
    const launch = await cutShort(creates);
    expect(await management.objects()).toHaveLength(creates);
    expect(await settled(launch)).toMatchObject({ kind: 'launched' });
    const { name } = launch.parameters;
    expect(await management.objects()).toEqual([
      `KubeadmConfig/${name}`,
      `AWSMachine/${name}`,
      `Machine/${name}`,
    ]);
  });

  test('leaves nothing once its claim is deleted', async () => {
    await ended((await cutShort(creates)).ref);
    expect(await management.objects()).toEqual([]);
  });
});

test('clones with no Machine are swept once they are old, but not while the Cluster is paused', async () => {
  await settled(await prepared());
  const kept = await management.objects();
  await cutShort(2);
  const listScope = { nodeClasses: [nodeClass()], parameters: [] };
  expect(await provider().sweep(listScope)).toHaveLength(2);
  await provider({ ahead: 11 * MINUTE, cluster: 'theirs' }).sweep(listScope);
  await management.pause(true);
  await provider({ ahead: 11 * MINUTE }).sweep(listScope);
  expect(await management.objects()).toHaveLength(5);
  await management.pause(false);
  await provider({ ahead: 11 * MINUTE }).sweep(listScope);
  expect(await management.objects()).toEqual(kept);
});

test('old clones are not swept from under a claim that is about to finish its launch', async () => {
  const { parameters } = await cutShort(2);
  await provider({ ahead: 11 * MINUTE }).sweep({ nodeClasses: [], parameters: [parameters] });
  expect(await management.objects()).toHaveLength(2);
});

test('a template that changes between two creates is not mixed with the old one', async () => {
  const launch = await cutShort(1);
  await plane.client.patch(AwsTemplates, WORKERS, {
    spec: { template: { spec: { iamInstanceProfile: 'new' } } },
  });
  expect(await settled(launch)).toMatchObject({ kind: 'reprepare' });
  expect(await management.objects()).toEqual([]);
});

test('a machine is listed and ended by what its claim stored, with no class and no templates', async () => {
  const launch = await prepared();
  const { providerId } = await settled(launch);
  await plane.client.delete(AwsTemplates, WORKERS);
  const [machine] = await provider().list({ nodeClasses: [], parameters: [launch.parameters] });
  expect(machine.providerId).toBe(providerId);
  await ended({ providerId, parameters: machine.parameters });
  expect(await management.objects()).toEqual([]);
});

test('a machine is not called gone when its Cluster has been moved away', async () => {
  const { ref } = await prepared();
  await plane.client.delete(Clusters, PROD);
  await expect(provider().terminate(ref)).rejects.toThrow(/fleet\/prod is not in this management cluster/);
});

test('of three machines only the one meant goes, also on a retry and while a MachineSet scales down', async () => {
  const launches = [await prepared(), await prepared(), await prepared()];
  const [m1, m2, m3] = (await Promise.all(launches.map((each) => settled(each)))).map(
    ({ providerId }) => providerId,
  );
  await management.shrinkingSet();
  const ref = { providerId: m2, parameters: launches[1].parameters };
  await Promise.all([ended(ref), ended(ref)]);
  await ended(ref);
  await until(
    'the set to delete its own Machine',
    async () => !(await management.objects()).includes('Machine/old'),
  );
  const left = await management.machines();
  expect(new Set(left.map(({ spec }) => spec.providerID))).toEqual(new Set([m1, m3]));
  for (const { metadata } of left)
    expect(metadata.ownerReferences).toMatchObject([{ kind: 'Cluster', controller: true }]);
});

test('a Machine that has the provider id of one that is gone is not ended in its place', async () => {
  const [former, present] = [await prepared(), await prepared()];
  const { providerId } = await settled(present);
  expect(await provider().terminate({ providerId, parameters: former.parameters })).toBe('gone');
  expect(await settled(present)).toEqual({ kind: 'launched', providerId });
});

test.each([
  ['spec.paused', { spec: { paused: true } }],
  ['the annotation', { metadata: { annotations: { 'cluster.x-k8s.io/paused': '' } } }],
])('a Cluster paused by %s gets no create and no delete', async (cause, patch) => {
  const [running, failed, fresh] = [
    await prepared(),
    await prepared({}, { id: 'm6i.xlarge/us-east-1b/on-demand' }),
    await prepared(),
  ];
  fake.faults.push({ instanceType: 'm6i.xlarge', zone: 'us-east-1b', fate: 'hangs' });
  await provider().launch(failed.request, failed.parameters);
  await settled(running);
  const half = await cutShort(2);
  const before = await management.objects();
  await plane.client.patch(Clusters, PROD, patch);

  const late = provider({ ahead: 11 * MINUTE });
  expect((await late.resolve(nodeClass(), TYPES)).paused).toContain(`Cluster prod is paused by ${cause}`);
  expect(await late.prepare(fresh.request)).toMatchObject({ kind: 'unavailable', scope: {} });
  for (const { request, parameters } of [failed, fresh, half])
    expect(await late.launch(request, parameters)).toMatchObject({ kind: 'pending' });
  for (const { ref } of [running, half]) expect(await late.terminate(ref)).toBe('terminating');
  expect(await late.bootFailure(nodeClass(), running.parameters)).toBeUndefined();
  expect(await management.objects()).toEqual(before);
  expect((await management.machines()).filter(({ metadata }) => metadata.deletionTimestamp)).toEqual([]);
});

test('a pause that comes between two creates holds back the rest', async () => {
  const { request, parameters } = await prepared(OWN_CLUSTER);
  const client = {
    get: (...args) => plane.client.get(...args),
    patch: (...args) => plane.client.patch(...args),
    create: (...args) => plane.client.create(...args).then(() => management.pause(true)),
  };
  expect(await provider({ client }).launch(request, parameters)).toMatchObject({ kind: 'pending' });
  expect(await management.objects()).toEqual([`KubeadmConfig/${parameters.name}`]);
});

test('a Machine that gets no provider id in time is deleted, and speaks for its offering', async () => {
  fake.faults.push({ instanceType: 'm6i.xlarge', zone: 'us-east-1a', fate: 'hangs' });
  const launch = await prepared();
  await provider().launch(launch.request, launch.parameters);
  await until(
    'Cluster API to own the clones',
    async () => (await plane.client.list(Configs))[0].metadata.ownerReferences,
  );
  expect(await provider({ ahead: 9 * MINUTE }).launch(launch.request, launch.parameters)).toMatchObject({
    kind: 'pending',
  });
  expect(await settled(launch, provider({ ahead: 11 * MINUTE }))).toMatchObject({
    kind: 'unavailable',
    scope: { instanceType: 'm6i.xlarge', zone: 'us-east-1a', capacityType: 'on-demand' },
    message: expect.stringContaining('has no Node after 10m'),
  });
  await emptied();
});

test("a mistyped instanceTypePath is refused, and does not launch the template's own type", async () => {
  const launch = await prepared({ instanceTypePath: 'spec.instanceTyp' });
  expect(await settled(launch)).toMatchObject({
    kind: 'misconfigured',
    message: expect.stringContaining('unknown field "spec.instanceTyp"'),
  });
  await ended(launch.ref);
  expect(await management.objects()).toEqual([]);
});

test('the shipped role reaches no other namespace, reads no Secret and deletes no template', async () => {
  expect(
    await provider().resolve(nodeClass({ cluster: { name: 'prod', namespace: 'default' } }), TYPES),
  ).toMatchObject({
    field: 'spec.cluster',
    message: expect.stringContaining('403'),
  });
  for (const action of [
    ['get', 'secrets'],
    ['delete', 'kubeadmconfigtemplates.bootstrap.cluster.x-k8s.io'],
  ]) {
    const asked = ['auth', 'can-i', ...action, '-n', 'fleet', '--as', 'system:serviceaccount:fleet:updraft'];
    expect((await plane.kubectl(asked)).stdout).toBe('no\n');
  }
});

test('a rotated kubeconfig is taken up with no restart', async () => {
  let text = management.kubeconfig.replace(/token: .*/, 'token: expired');
  const rotating = provider({ secret: () => text });
  await expect(rotating.resolve(nodeClass(), TYPES)).rejects.toThrow(/401/);
  text = management.kubeconfig;
  expect(await rotating.resolve(nodeClass(), TYPES)).toMatchObject({ kind: 'resolved' });
});
