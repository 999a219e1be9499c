import { afterEach, describe, expect, test } from 'vitest';
import { BALLOON_PRIORITY_CLASS } from '../../../lib/admission/balloon-pod.ts';
import { CHECK_CLASS } from '../../../lib/model/provisioning-request.ts';
import { HOUR, MINUTE, SECOND } from '../../../lib/runtime/clock.ts';
import { statusOf } from '../../../lib/tools/status/status.ts';
import * as build from '../../support/builders.ts';
import { consuming, provisioningRequest, trueConditions } from '../../support/provisioning-requests.ts';
import { virtualCluster } from '../../support/virtual/cluster.ts';

const WHOLE = { cpu: 6 };
const PROVISIONED = { Accepted: 'Accepted', Provisioned: 'CapacityIsProvisioned' };

let cluster;
afterEach(() => cluster.stop());

/** `stock` is how many machines each zone has. */
function start(manifests, { stock = {}, pool = {} } = {}) {
  const type = build.instanceType('big', { cpu: 8, memory: '32Gi' }, { zones: ['a', 'b'] });
  const disruption = { consolidateAfter: '30s', budgets: [{ nodes: '100%' }] };
  const supply = [build.catalog([type]), build.nodeClass(), build.pool('default', { disruption, ...pool })];
  cluster = virtualCluster([...supply, ...manifests]);
  cluster.cloud.refuse = ({ shape: { zone } }) =>
    zones().filter((each) => each === zone).length >= (stock[zone] ?? Infinity)
      ? { kind: 'unavailable', scope: { zone }, retryAfter: 3 * MINUTE, message: 'sold out' }
      : undefined;
}

const zones = () => [...cluster.cloud.machines.values()].map(({ zone }) => zone);
const request = (name = 'train') => cluster.api.find('ProvisioningRequest', name);
const conditions = (name) => trueConditions(request(name));
const progress = (name) => request(name).status.conditions.find(({ type }) => type === 'Provisioned');
const nodesOf = (app) => cluster.podsOf(app).map(({ spec }) => spec.nodeName);

/** Like an indexed Job's pods, each has labels of its own. */
const consumer = (index, resources = WHOLE, options = {}) =>
  build.pod(`train-${index}`, resources, {
    labels: { app: 'train', index: String(index) },
    ...consuming('train'),
    ...options,
  });

function driftZoneA() {
  const requirements = [{ key: 'topology.kubernetes.io/zone', operator: 'In', values: ['b'] }];
  cluster.api.edit('NodePool', 'default', { spec: { template: { spec: { requirements } } } });
}

async function booked(count) {
  start(provisioningRequest('train', count, WHOLE));
  await cluster.run(MINUTE);
  expect(conditions()).toEqual(PROVISIONED);
  return cluster.nodes();
}

describe('an atomic request', () => {
  test('is Provisioned only once its last node is usable', async () => {
    start(provisioningRequest('train', 3, WHOLE));
    cluster.bootTime = ({ claim }) => (claim.name === 'default-3' ? 3 * MINUTE : 30 * SECOND);
    await cluster.run(2 * MINUTE);
    expect([cluster.nodes().length, conditions()]).toEqual([2, { Accepted: 'Accepted' }]);
    expect(cluster.told('ProvisioningRequest', 'Launched')).not.toEqual([]);
    await cluster.run(2 * MINUTE);
    expect(conditions()).toEqual(PROVISIONED);
    expect([zones(), request().status.provisioningClassDetails]).toEqual([['a', 'a', 'a'], { zone: 'a' }]);
    expect(cluster.api.writes.filter((write) => write.includes(' Pod/'))).toEqual([]);
  });

  test('may span zones if it asks to', async () => {
    const topologySpreadConstraints = [
      {
        maxSkew: 1,
        topologyKey: 'topology.kubernetes.io/zone',
        whenUnsatisfiable: 'DoNotSchedule',
        labelSelector: { matchLabels: { app: 'train' } },
      },
    ];
    start(
      provisioningRequest('train', 4, WHOLE, {
        parameters: { topologyKey: 'none' },
        topologySpreadConstraints,
      }),
    );
    await cluster.run(MINUTE);
    expect([conditions(), zones().sort((a, b) => a.localeCompare(b))]).toEqual([
      PROVISIONED,
      ['a', 'a', 'b', 'b'],
    ]);
    expect(request().status.provisioningClassDetails).toBeUndefined();
  });

  test('moves whole to the next zone', async () => {
    start(provisioningRequest('train', 3, WHOLE), { stock: { a: 2 } });
    await cluster.run(2 * MINUTE);
    expect([conditions(), zones()]).toEqual([PROVISIONED, ['b', 'b', 'b']]);
  });

  test('is not tied to a sold-out zone by room on a warm node', async () => {
    start([build.pod('web', { cpu: 1 })], { stock: { a: 2 } });
    await cluster.run(MINUTE);
    cluster.apply(...provisioningRequest('train', 3, WHOLE));
    await cluster.run(2 * MINUTE);
    expect([conditions(), zones()]).toEqual([PROVISIONED, ['a', 'b', 'b', 'b']]);
    expect(cluster.taintsOf(nodesOf('web')[0])).toEqual([]);
  });

  test('fails with nothing held when every zone is sold out, and buys no more', async () => {
    start(provisioningRequest('train', 3, WHOLE), { stock: { a: 2, b: 2 } });
    await cluster.run(MINUTE);
    expect(conditions()).toEqual({ Accepted: 'Accepted', Failed: 'CapacityUnavailable' });
    await cluster.run(HOUR);
    expect([zones(), cluster.claims(), cluster.cloud.asked.length]).toEqual([[], [], 6]);
  });

  test('waits under a limit with nothing bought, until ValidUntilSeconds', async () => {
    const parameters = { ValidUntilSeconds: '600' };
    start(provisioningRequest('train', 3, WHOLE, { parameters }), { pool: { limits: { nodes: 2 } } });
    await cluster.run(9 * MINUTE);
    expect(progress()).toMatchObject({ status: 'False', message: expect.stringContaining('limits.nodes') });
    await cluster.run(2 * MINUTE);
    expect([conditions().Failed, cluster.cloud.asked]).toEqual(['Expired', []]);
  });

  test('keeps consumers that come early from buying or binding', async () => {
    start([...provisioningRequest('train', 3, WHOLE), consumer(0), consumer(1)], { stock: { a: 2 } });
    await cluster.run(20 * SECOND);
    expect(nodesOf('train')).toEqual([undefined, undefined]);
    await cluster.run(2 * MINUTE);
    expect([zones(), new Set(nodesOf('train').filter(Boolean)).size]).toEqual([['b', 'b', 'b'], 2]);
  });
});

describe('a booking', () => {
  test('outlasts consolidation, drift, a restart and more important pods, and goes to its consumers', async () => {
    const nodes = await booked(3);
    driftZoneA();
    await cluster.run(3 * MINUTE);
    await cluster.stop();
    cluster.start();
    cluster.apply(build.pod('urgent', WHOLE, { priority: 1000 }));
    await cluster.run(3 * MINUTE);
    expect(cluster.condition('default-1', 'ReplacementBlocked').message).toMatch(
      /ProvisioningRequest default\/train/,
    );
    expect(nodes).not.toContain(nodesOf('urgent')[0]);
    expect(cluster.nodes()).toEqual([...nodes, ...nodesOf('urgent')]);

    // A sidecar has been added to each, and they come one by one.
    for (const index of [2, 0, 1]) {
      cluster.apply(consumer(index, { cpu: 7 }));
      await cluster.run(40 * SECOND);
    }
    expect(nodesOf('train').sort()).toEqual(nodes);
    expect(conditions()).toEqual({ ...PROVISIONED, BookingExpired: 'Consumed' });
    expect([cluster.launched.size, cluster.evicted]).toEqual([4, []]);
  });

  test('shows in the status as what its node waits for, and not as pending pods', async () => {
    await booked(1);
    const { nodes, pending } = await statusOf(cluster.cluster.snapshot('all'), 'all');
    expect([nodes[0].waitingFor, pending]).toEqual(['the pods of ProvisioningRequest default/train', []]);
  });

  test('lets other pods use the room that it leaves', async () => {
    const nodes = await booked(1);
    cluster.apply(build.pod('small', { cpu: 1 }));
    await cluster.run(MINUTE);
    expect([nodesOf('small'), cluster.launched.size]).toEqual([nodes, 1]);
  });

  test('expires after ten minutes, and a late consumer gets a node like any pod', async () => {
    await booked(2);
    await cluster.run(9 * MINUTE);
    expect([conditions(), zones().length]).toEqual([PROVISIONED, 2]);
    await cluster.run(3 * MINUTE);
    expect([conditions().BookingExpired, zones()]).toEqual(['Expired', []]);
    cluster.apply(consumer(0));
    await cluster.run(MINUTE);
    expect(nodesOf('train')).toEqual(cluster.nodes());
  });

  test('ends when its request is deleted', async () => {
    await booked(2);
    cluster.api.remove('ProvisioningRequest', 'train');
    await cluster.run(2 * MINUTE);
    expect(zones()).toEqual([]);
  });

  test('is revoked when a node goes, and buys no other', async () => {
    await booked(2);
    cluster.api.remove('NodeClaim', 'default-1');
    await cluster.run(2 * MINUTE);
    expect(conditions()).toEqual({ Accepted: 'Accepted', CapacityRevoked: 'RoomLost' });
    expect([zones(), cluster.launched.size]).toEqual([[], 2]);
  });

  test('is not revoked under consumers that run, and the rest get a node', async () => {
    const nodes = await booked(2);
    cluster.apply(consumer(0));
    await cluster.run(10 * SECOND);
    const spare = cluster.api.find(
      'Node',
      nodes.find((name) => name !== nodesOf('train')[0]),
    );
    cluster.api.remove('NodeClaim', spare.metadata.labels['updraft.dev/nodeclaim']);
    await cluster.run(10 * SECOND);
    expect(conditions()).toEqual({ ...PROVISIONED, BookingExpired: 'RoomLost' });
    cluster.apply(consumer(1));
    await cluster.run(MINUTE);
    expect(nodesOf('train').sort()).toEqual(cluster.nodes());
  });

  test("takes a balloon's room, and its consumer evicts the balloon", async () => {
    start([
      { kind: 'PriorityClass', ...BALLOON_PRIORITY_CLASS },
      build.balloon('spare', 1, WHOLE, { selector: { matchLabels: { app: 'train' } } }),
    ]);
    await cluster.run(MINUTE);
    const nodes = cluster.nodes();
    cluster.apply(...provisioningRequest('train', 1, WHOLE));
    await cluster.run(10 * SECOND);
    expect(conditions()).toEqual(PROVISIONED);
    await cluster.run(2 * MINUTE);
    cluster.apply(consumer(0));
    await cluster.run(20 * SECOND);
    expect([nodesOf('train'), conditions().BookingExpired]).toEqual([nodes, 'Consumed']);
  });
});

describe('a check of capacity', () => {
  const node = build.dumpedNode('static');
  const check = (name, parameters) =>
    provisioningRequest(name, 1, WHOLE, { className: CHECK_CLASS, parameters });

  test.each([
    ["Updraft's", build.deployment('web', 1, { cpu: 1 }), 1],
    [
      'another',
      { ...node, spec: {}, status: { ...node.status, conditions: [{ type: 'Ready', status: 'True' }] } },
      0,
    ],
  ])('promises the room on %s node once, and buys nothing', async (_whose, supply, launches) => {
    start([supply]);
    await cluster.run(MINUTE);
    cluster.apply(...check('train'));
    await cluster.run(10 * SECOND);
    cluster.apply(...check('a-second'), ...check('impatient', { noRetry: 'true' }));
    await cluster.run(5 * MINUTE);
    expect(conditions().Provisioned).toBe('CapacityIsFound');
    expect(progress('a-second')).toMatchObject({ status: 'False', reason: 'CapacityIsNotFound' });
    expect(conditions('impatient').Failed).toBe('CapacityIsNotFound');
    await cluster.run(6 * MINUTE);
    expect([conditions('a-second').Provisioned, cluster.launched.size]).toEqual([
      'CapacityIsFound',
      launches,
    ]);
  });

  test('that waits holds up no replacement', async () => {
    start([build.deployment('web', 1, WHOLE)]);
    await cluster.run(MINUTE);
    cluster.apply(...provisioningRequest('train', 3, WHOLE, { className: CHECK_CLASS }));
    await cluster.run(SECOND);
    driftZoneA();
    await cluster.run(4 * MINUTE);
    expect(zones()).toEqual(['b']);
  });
});

describe('a request that cannot be served', () => {
  test.each([
    ['a million pods', provisioningRequest('train', 1e6, WHOLE), /at most 5000/],
    ['no pods', provisioningRequest('train', 0, WHOLE), /1 to 32 podSets/],
    ['a bad quantity', provisioningRequest('train', 1, { cpu: 'lots' }), /default\/train is not valid/],
    [
      'a bad time',
      provisioningRequest('train', 1, WHOLE, { parameters: { ValidUntilSeconds: '1h' } }),
      /whole number/,
    ],
    ['no template', provisioningRequest('train', 1, WHOLE).slice(1), /default\/train was not found/],
  ])('fails for %s, and holds up no pod', async (_what, manifests, message) => {
    start([...manifests, build.pod('web', WHOLE)]);
    await cluster.run(3 * MINUTE);
    expect([conditions().Failed, progress().message]).toEqual([
      expect.any(String),
      expect.stringMatching(message),
    ]);
    expect([nodesOf('web'), cluster.launched.size]).toEqual([cluster.nodes(), 1]);
  });

  test('is queued behind older ones of its namespace only', async () => {
    const hopeless = (name) => provisioningRequest(name, 3000, { cpu: 100 });
    start([
      ...hopeless('first'),
      ...hopeless('second'),
      ...provisioningRequest('train', 1, WHOLE, { namespace: 'ml' }),
    ]);
    await cluster.run(MINUTE);
    expect([progress('first').reason, progress('second').reason]).toEqual(['NoNodePlanned', 'Queued']);
    expect(conditions()).toEqual(PROVISIONED);
  });

  test('of another class is left alone', async () => {
    start(provisioningRequest('train', 1, WHOLE, { className: 'queued-provisioning.gke.io' }));
    await cluster.run(MINUTE);
    expect([request().status, zones()]).toEqual([undefined, []]);
  });

  test('is left to another autoscaler while that runs, unless it has opted in', async () => {
    start([]);
    cluster.apply({
      apiVersion: 'coordination.k8s.io/v1',
      kind: 'Lease',
      metadata: { name: 'cluster-autoscaler', namespace: 'kube-system' },
      spec: { renewTime: new Date(cluster.clock.now()).toISOString() },
    });
    cluster.apply(
      ...provisioningRequest('train', 1, WHOLE),
      ...provisioningRequest('ours', 1, WHOLE, { labels: { 'updraft.dev/managed': 'true' } }),
    );
    await cluster.run(MINUTE);
    expect([request().status, conditions('ours'), zones()]).toEqual([undefined, PROVISIONED, ['a']]);
    expect(cluster.told('ProvisioningRequest', 'LeftToAutoscaler')).not.toEqual([]);
    await cluster.run(3 * MINUTE);
    expect(conditions()).toEqual(PROVISIONED);
  });
});
