import { afterEach, describe, expect, test } from 'vitest';
import { NodeClaims } from '../../../lib/api/node-claim.ts';
import { NodePools } from '../../../lib/api/node-pool.ts';
import { setPoolGauges } from '../../../lib/controllers/pool-gauges.ts';
import { activityOf } from '../../../lib/decisions/activity.ts';
import { drainWaits, obstructionBy } from '../../../lib/decisions/drain-waits.ts';
import { classFinding } from '../../../lib/decisions/statuses.ts';
import { setupOf } from '../../../lib/fleet/backoffs.ts';
import { podRecord } from '../../../lib/model/pod-record.ts';
import { HOUR, MINUTE, SECOND } from '../../../lib/runtime/clock.ts';
import { Metrics } from '../../../lib/runtime/metrics.ts';
import { diagnoseBreakers, diagnoseDrains, diagnoseRolls } from '../../../lib/tools/doctor/activity.ts';
import { statusOf } from '../../../lib/tools/status/status.ts';
import { statusText } from '../../../lib/tools/status/text.ts';
import {
  catalog,
  deployment,
  gang,
  instanceType,
  nodeClass,
  pod,
  podBudget,
  pool,
} from '../../support/builders.ts';
import { virtualCluster } from '../../support/virtual/cluster.ts';

let world;
afterEach(() => world?.worker && world.stop());

const TYPES = Array.from({ length: 8 }, (_, i) =>
  instanceType(`t${i}`, { cpu: 4, memory: '16Gi', pods: 20 }, { price: 1 + i }),
);
async function start(poolOptions, ...objects) {
  world = virtualCluster([
    catalog(TYPES),
    nodeClass({ image: 'v1' }),
    pool('default', poolOptions),
    ...objects,
  ]);
  await world.run(3 * MINUTE);
}
async function restart() {
  await world.stop();
  world.start();
  await world.run(MINUTE);
}
const fleet = () => world.cluster.snapshot('all');
const activity = () => activityOf(fleet());
const text = async () => statusText(await statusOf(fleet(), 'all'), 50);
const summary = () => world.api.find('NodePool', 'default').status.summary;
const diagnose = (check, { kind, schema }) =>
  check(
    world.api.all(kind).map((each) => schema.parse(each)),
    world.clock.now(),
  );
function gauges(metrics = new Metrics()) {
  setPoolGauges(metrics, fleet());
  return metrics.registry.metrics();
}
const outdate = () =>
  world.api.edit('NodePool', 'default', {
    spec: {
      template: {
        spec: {
          requirements: [{ key: 'node.kubernetes.io/instance-type', operator: 'NotIn', values: ['t0'] }],
        },
      },
    },
  });

describe('a blocked drain', () => {
  test('keeps its age through a restart, always has an event, and leaves nothing behind', async () => {
    await start({}, deployment('web', 1, { cpu: 3 }), podBudget('web', { maxUnavailable: 0 }));
    world.api.remove('NodeClaim', 'default-1');
    await world.run(5 * MINUTE);
    const [{ since }] = activity().blockedDrains;
    expect(diagnose(diagnoseDrains, NodeClaims)).toMatchObject([{ result: 'warn', nodes: ['default-1'] }]);

    const written = world.api.writes.length;
    await world.run(3 * HOUR);
    expect(
      world.api.writes.slice(written).filter((each) => /NodeClaim\/default-1|NodePool/.test(each)),
    ).toEqual([]);
    expect(world.told('NodeClaim', 'DrainBlocked')).toHaveLength(7);
    await restart();
    expect(activity().blockedDrains).toMatchObject([{ since, cause: 'PodDisruptionBudget' }]);
    expect(await text()).toMatch(
      /^default-1 +default +3h[56]m\S* +PodDisruptionBudget +PodDisruptionBudget default\/web/m,
    );
    expect(diagnose(diagnoseDrains, NodeClaims)).toMatchObject([{ result: 'fail' }]);
    const metrics = new Metrics();
    expect(await gauges(metrics)).toContain(
      `{pool="default",cause="PodDisruptionBudget"} ${Date.parse(since) / SECOND}`,
    );

    world.api.remove('PodDisruptionBudget', 'web');
    await world.run(2 * MINUTE);
    expect([activity().blockedDrains, summary()]).toEqual([[], {}]);
    expect(await gauges(metrics)).not.toContain('cause=');
  });

  test('is not reported for a volume until that has taken unusually long', async () => {
    await start({}, deployment('web', 1, { cpu: 3 }));
    const spec = { nodeName: 'default-1', source: { persistentVolumeName: 'pv-1' } };
    world.api.put({ kind: 'VolumeAttachment', metadata: { name: 'data' }, spec });
    world.api.remove('NodeClaim', 'default-1');
    await world.run(MINUTE);
    expect([activity().blockedDrains, world.told('NodeClaim', 'DrainBlocked')]).toEqual([[], []]);
    await world.run(3 * MINUTE);
    expect(activity().blockedDrains).toMatchObject([
      { cause: 'Volume', pod: null, message: 'volume pv-1 has not detached' },
    ]);
  });

  const NOW = Date.UTC(2030, 0);
  const OWNED = { ownerReferences: [{ kind: 'ReplicaSet', name: 'web', controller: true }] };
  const deleted = (ago) => ({ deletionTimestamp: new Date(NOW - ago).toISOString() });
  test.each([
    ['DoNotDisrupt', { annotations: { 'updraft.dev/do-not-disrupt': 'true' } }, OWNED, 'is held'],
    ['Job', { restartPolicy: 'Never' }, OWNED, 'is held'],
    ['Gang', gang('train', 2), OWNED, 'is held'],
    ['NoOwner', {}, {}, 'is held'],
    ['Finalizer', {}, { ...deleted(20 * SECOND), finalizers: ['example.com/flush'] }, undefined],
    ['Terminating', {}, deleted(20 * SECOND), undefined],
    [undefined, {}, deleted(-20 * SECOND), undefined],
  ])('has the cause %s', (cause, options, metadata, heldBecause) => {
    const plain = pod('p', { cpu: 1 }, options);
    const record = { ...podRecord({ ...plain, metadata: { ...plain.metadata, ...metadata } }), ...metadata };
    const { waits } = drainWaits([obstructionBy(record, heldBecause, { now: NOW, pods: [record] })], [], NOW);
    expect(waits).toMatchObject(cause ? [{ cause, pod: 'default/p', blocked: true }] : []);
  });
});

describe('a drain that is held up', () => {
  const causes = () => activity().blockedDrains.map(({ cause }) => cause);
  const writesIn = async (duration) => {
    const written = world.api.writes.length;
    await world.run(duration);
    return world.api.writes.slice(written).filter((each) => /NodeClaim\/default-1|NodePool/.test(each));
  };
  const refuse = async () => {
    throw new Error(`not authorized, request ${world.clock.now()}`);
  };

  test.each([
    ['EvictionRefused', 3, () => (world.api.evict = async () => ({ refused: 'a webhook denied it' }))],
    ['Provider', 3, () => (world.cloud.terminate = async () => ({ held: 'its group is rolling out' }))],
    [
      'Paused',
      0,
      () =>
        world.api.edit('NodePool', 'default', {
          metadata: { annotations: { 'updraft.dev/paused': 'removals' } },
        }),
    ],
    ['Machine', 45, () => (world.cloud.terminate = async () => 'shutting-down')],
    ['Machine', 45, () => (world.cloud.terminate = refuse)],
  ])('shows everywhere as %s within %i minutes, and then writes nothing', async (cause, minutes, holdUp) => {
    await start({}, deployment('web', 1, { cpu: 3 }));
    holdUp();
    world.api.remove('NodeClaim', 'default-1');
    await world.run((minutes / 2) * MINUTE + SECOND);
    expect(causes()).toEqual(minutes > 0 ? [] : [cause]);
    await world.run((minutes / 2) * MINUTE + SECOND);
    expect([causes(), summary().blockedDrains]).toEqual([[cause], 1]);
    expect(world.told('Node', 'DrainBlocked')).toHaveLength(1);
    expect(await text()).toMatch(new RegExp(`^default-1 +default +\\S+ +${cause} `, 'm'));
    expect(await gauges()).toContain(`updraft_pool_blocked_drains{pool="default",cause="${cause}"} 1`);
    expect(diagnose(diagnoseDrains, NodeClaims)).toMatchObject([{ nodes: ['default-1'] }]);
    expect(await writesIn(10 * MINUTE)).toEqual([]);
  });

  test('by a budget that lets its pods go one by one is not blocked, and its evictions are counted', async () => {
    await start({}, deployment('web', 12, { cpu: '300m' }), podBudget('web', { maxUnavailable: 1 }));
    world.startTime = () => 50 * SECOND;
    world.api.remove('NodeClaim', 'default-1');
    await world.run(6 * MINUTE);
    expect(world.claims()).toContain('default-1');
    await world.run(14 * MINUTE);
    expect(world.claims()).not.toContain('default-1');
    expect(world.told('NodeClaim', 'DrainBlocked')).toEqual([]);
    const metrics = await world.metrics.registry.metrics();
    expect(metrics).toMatch(/evictions_total{outcome="evicted"} 12$/m);
    expect(metrics).toMatch(/evictions_total{outcome="blocked"} [1-9]/);
  });
});

describe('a roll', () => {
  const newImage = () => world.apply(nodeClass({ image: 'v2' }));

  test('that only waits for evicted pods to turn Ready draws no warning, until they stop doing so', async () => {
    await start({}, deployment('web', 3, { cpu: 3 }), podBudget('web', { maxUnavailable: 1 }));
    world.startTime = () => MINUTE;
    newImage();
    await world.run(20 * MINUTE);
    expect([summary(), world.told('NodePool', 'RollBlocked')]).toEqual([{}, []]);
    world.apply(podBudget('web', { maxUnavailable: 0 }));
    world.apply(nodeClass({ image: 'v3' }));
    await world.run(3 * MINUTE);
    expect(world.told('NodePool', 'RollBlocked')).toHaveLength(1);
  });

  test('is held while it backs off from a new pod that never turned Ready', async () => {
    await start({}, deployment('web', 1, { cpu: 3 }));
    world.startTime = () => Infinity;
    newImage();
    await world.run(20 * MINUTE);
    expect(summary().heldBy).toBe('NewPodNotReady');
    world.startTime = () => SECOND;
    await world.run(40 * MINUTE);
    expect(summary()).toEqual({});
  });

  test('is held by a protection, which does not hide a fault on another node', async () => {
    await start(
      {},
      deployment('kept', 1, { cpu: 3 }, { annotations: { 'updraft.dev/do-not-disrupt': 'true' } }),
    );
    world.apply(deployment('web', 1, { cpu: 3 }), podBudget('web', { maxUnavailable: 0 }));
    await world.run(3 * MINUTE);
    newImage();
    await world.run(MINUTE);
    expect(summary().heldBy).toBe('PodDisruptionBudget');
    world.api.remove('PodDisruptionBudget', 'web');
    await world.run(10 * MINUTE);
    expect(summary()).toMatchObject({ heldBy: 'Protected', replacing: 0 });
  });

  test('is held by a closed budget, keeps its ages through a restart, and then shows its progress and its end', async () => {
    await start(
      { limits: { cpu: 40 }, disruption: { budgets: [{ nodes: 0 }] } },
      deployment('web', 3, { cpu: 3 }),
    );
    outdate();
    await world.run(MINUTE);
    const { rolls } = activity();
    expect(rolls).toMatchObject([
      { outdated: 3, nodes: 3, replacing: 0, heldBy: { reason: 'Budget', since: expect.any(String) } },
    ]);
    await restart();
    expect(activity().rolls).toEqual(rolls);
    expect(diagnose(diagnoseRolls, NodePools)).toMatchObject([{ result: 'warn' }]);
    expect(await gauges()).toMatch(
      /pool_limit.pool="default",resource="cpu". 40\n[^]*pool_usage.pool="default",resource="cpu". 12\n/,
    );

    world.api.edit('NodePool', 'default', { spec: { disruption: { budgets: [{ nodes: 1 }] } } });
    await world.run(10 * SECOND);
    expect(summary()).toEqual({ outdated: '3/4', replacing: 1 });
    await world.run(10 * MINUTE);
    expect([summary(), world.told('NodePool', 'RollFinished').length]).toEqual([{}, 1]);
    expect(
      world.told('NodePool', 'RollBlocked').filter((each) => !each.includes('disruption budget')),
    ).toEqual([]);
  });

  test('names the pod that holds it', async () => {
    await start({}, deployment('web', 1, { cpu: 3 }), podBudget('web', { maxUnavailable: 0 }));
    outdate();
    await world.run(MINUTE);
    expect(await text()).toMatch(
      /roll held +\S+ +default-1: PodDisruptionBudget web allows no eviction of pod default\/web/,
    );
  });
});

test("a node class's condition names the groups that a rollout keeps from shrinking", () => {
  const instanceTypes = [{ group: { name: 'a' } }, { group: { name: 'b', held: 'group b is rolling out' } }];
  expect(classFinding({ kind: 'ready', instanceTypes })).toMatchObject({
    holds: true,
    message: '2 instance types; not shrunk while group b is rolling out',
  });
});

describe('a tripped breaker', () => {
  test('shows in status, the columns, the metrics and doctor, until an edit resets it', async () => {
    await start({ initializationTimeout: '1m' });
    world.bootTime = () => Infinity;
    world.apply(deployment('web', 1, { cpu: 3 }));
    await world.run(6.5 * MINUTE);
    expect(await text()).toMatch(/^default +boot breaker +\S+ +5 launches in a row failed/m);
    expect(summary().breakers).toContain('boot');
    expect(await gauges()).toContain('updraft_pool_tripped_breakers{pool="default",kind="boot"} 1');
    expect(diagnose(diagnoseBreakers, NodePools)).toMatchObject([{ result: 'fail' }]);

    world.bootTime = () => SECOND;
    world.api.edit('NodePool', 'default', { spec: { initializationTimeout: '2m' } });
    await world.run(3 * MINUTE);
    expect(diagnose(diagnoseBreakers, NodePools)).toMatchObject([{ result: 'ok' }]);
  });

  test.each([
    ['class', 'breakers', 'class', 'LaunchesFailing', 'fail'],
    ['health', 'breakers', 'health', 'LaunchesFailing', 'fail'],
    ['device', 'breakers', 'nvidia.com/gpu', 'LaunchesFailing', 'fail'],
    ['shape', 'backoffs', 't0', 'ShapePaused', 'warn'],
  ])('of the kind %s shows everywhere', async (kind, field, scope, event, result) => {
    await start({});
    const at = (offset) => new Date(world.clock.now() + offset).toISOString();
    const setup = setupOf(fleet().pools.get('default'));
    const stored = {
      scope,
      setup,
      failures: 5,
      lastClaim: 'x',
      message: 'it failed',
      failedAt: at(0),
      pausedUntil: at(HOUR),
    };
    world.api.edit('NodePool', 'default', { status: { [field]: [stored] } });
    await world.run(MINUTE);
    expect([summary(), world.told('NodePool', event).length]).toEqual([{ breakers: kind }, 1]);
    expect(await text()).toMatch(new RegExp(`^default +${kind} breaker +\\d.*it failed`, 'm'));
    expect(await gauges()).toContain(`updraft_pool_tripped_breakers{pool="default",kind="${kind}"} 1`);
    expect(diagnose(diagnoseBreakers, NodePools)).toMatchObject([{ result }]);
    await world.stop();
    expect(await world.metrics.registry.metrics()).not.toMatch(/^updraft_pool_/m);
  });

  test("that bars a gang's zone is announced, and ends by itself", async () => {
    await start({});
    const until = new Date(world.clock.now() + 5 * MINUTE).toISOString();
    const gangSetbacks = [{ gang: 'ml/train', zone: 'a', needed: 4, found: 1, failures: 1, until }];
    world.api.edit('NodePool', 'default', { status: { gangSetbacks } });
    await world.run(MINUTE);
    expect([summary(), world.told('NodePool', 'GangZoneBarred').length]).toEqual([{ breakers: 'gang' }, 1]);
    expect(diagnose(diagnoseBreakers, NodePools)).toMatchObject([{ result: 'warn' }]);
    await world.run(5 * MINUTE);
    expect(summary()).toEqual({});
  });

  test('stops removals when too many nodes are unhealthy', async () => {
    await start({ disruption: { unhealthyAfter: '1m' } }, deployment('web', 3, { cpu: 3 }));
    for (const name of world.nodes())
      world.api.edit('Node', name, { status: { conditions: [{ type: 'Ready', status: 'Unknown' }] } });
    await world.run(3 * MINUTE);
    expect(activity().breakers.map(({ kind }) => kind)).toContain('unhealthy');
    expect(world.told('NodePool', 'TooManyUnhealthy')).toHaveLength(1);
  });
});
