import { afterEach, describe, expect, test } from 'vitest';
import { NodeClaims } from '../../../lib/api/node-claim.ts';
import { NodePools } from '../../../lib/api/node-pool.ts';
import { setPoolGauges } from '../../../lib/controllers/pool-gauges.ts';
import { activityOf } from '../../../lib/decisions/activity.ts';
import { drainWaits, obstructionBy } from '../../../lib/decisions/drain-waits.ts';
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

describe('a roll', () => {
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
