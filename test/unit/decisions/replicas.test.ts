import { describe, expect, test } from 'vitest';
import { isPodReady } from '../../../lib/replay/virtual/objects.ts';
import { HOUR, MINUTE, SECOND } from '../../../lib/runtime/clock.ts';
import { daemonSet, deployment, job, nodeClass, podBudget, pool } from '../../support/builders.ts';
import { account, only, running, sized, until } from './fixtures.ts';

const TYPES = [sized('s', 4, 0.2), sized('m', 8, 0.5)];
const fixed = (replicas, options) => pool('default', { replicas, ...options });
const edit = (cluster, spec) => cluster.api.edit('NodePool', 'default', { spec });
const pause = (cluster, what) =>
  cluster.api.edit('NodePool', 'default', { metadata: { annotations: { 'updraft.dev/paused': what } } });
const newImage = (cluster) => cluster.apply(nodeClass({ image: 'patched' }));
const readyPods = (cluster, app) => cluster.podsOf(app).filter(isPodReady).length;
const blocked = (cluster) =>
  cluster.api.find('NodePool', 'default').status.conditions.find(({ type }) => type === 'ReplacementBlocked');
const soldOut = (instanceType) => ({
  kind: 'unavailable',
  scope: { instanceType },
  retryAfter: 3 * MINUTE,
  message: 'sold out',
});

/** From now on, records the fewest nodes that were up and not being drained, and the most machines. */
function extremes({ api, cloud }) {
  const seen = { fewest: Infinity, most: 0 };
  const isUp = ({ metadata, status }) =>
    !metadata.deletionTimestamp &&
    status?.conditions?.some((each) => each.type === 'Initialized' && each.status === 'True');
  api.onChange('NodeClaim', () => {
    seen.fewest = Math.min(seen.fewest, api.all('NodeClaim').filter(isUp).length);
    seen.most = Math.max(seen.most, cloud.machines.size);
  });
  return seen;
}

describe('a fixed pool', () => {
  test('keeps its cheapest nodes with no pods, and then writes nothing', async () => {
    const cluster = await running(TYPES, [fixed(3)], { bootTime: 5 * MINUTE });
    await cluster.run(HOUR);
    const written = cluster.api.writes.length;
    await cluster.run(5 * HOUR);
    expect(cluster.api.writes.slice(written)).toEqual([]);
    expect(account(cluster)).toEqual({ bill: 0.6, evictions: 0, launches: 3 });
    expect(cluster.api.find('NodePool', 'default').status).toMatchObject({ replicas: 3, readyReplicas: 3 });
  });

  test('leaves room for DaemonSets', async () => {
    const cluster = await running(TYPES, [daemonSet('agent', { cpu: 5 }), fixed(2)]);
    expect([cluster.bill(), readyPods(cluster, 'agent')]).toEqual([1, 2]);
  });

  test('does not grow for pending pods, and tells them why', async () => {
    const cluster = await running(TYPES, [fixed(2), deployment('web', 5, { cpu: 3 })]);
    await cluster.run(HOUR);
    expect([cluster.launched.size, readyPods(cluster, 'web')]).toEqual([2, 2]);
    expect(cluster.told('Pod', 'NoNodePlanned').at(-1)).toContain('it has replicas: 2');
  });

  test('takes pods before another pool buys, and takes them back when it has room', async () => {
    const cluster = await running(TYPES, [fixed(2), pool('burst'), deployment('web', 3, { cpu: 3 })]);
    await cluster.run(MINUTE);
    expect(cluster.nodes()).toEqual(['default-1', 'default-2', 'burst-1']);
    edit(cluster, { replicas: 3 });
    await cluster.run(HOUR);
    expect(cluster.nodes()).toEqual(['default-1', 'default-2', 'default-3']);
    expect(readyPods(cluster, 'web')).toBe(3);
  });

  test('replaces a deleted node and a dead one, at its limit', async () => {
    const cluster = await running(TYPES, [fixed(3, { limits: { nodes: 3 } })]);
    await cluster.run(HOUR);
    await cluster.api.delete({ kind: 'NodeClaim' }, { name: 'default-1' });
    cluster.api.edit('Node', 'default-2', { status: { conditions: [{ type: 'Ready', status: 'Unknown' }] } });
    await cluster.run(HOUR);
    expect(cluster.nodes()).toEqual(['default-3', 'default-4', 'default-5']);
  });

  test('falls back, says when all is sold out, and tries again', async () => {
    const cluster = await running(TYPES, [fixed(0)]);
    cluster.cloud.refuse = ({ shape }) => (shape.instanceType === 's' ? soldOut('s') : undefined);
    edit(cluster, { replicas: 1 });
    await cluster.run(MINUTE);
    expect([cluster.claims(), cluster.bill()]).toEqual([['default-1'], 0.5]);
    cluster.cloud.refuse = ({ shape }) => soldOut(shape.instanceType);
    edit(cluster, { replicas: 2 });
    await cluster.run(HOUR);
    expect(cluster.told('NodePool', 'ReplicasMissing').at(-1)).toMatch(/^1 of 2 nodes.*sold out/);
    expect(cluster.cloud.asked.length).toBeLessThan(50);
    cluster.cloud.refuse = () => undefined;
    await cluster.run(5 * MINUTE);
    expect(cluster.nodes()).toHaveLength(2);
  });

  test.each([[{ limits: { nodes: 2 } }], [{ limits: { cpu: 8 } }], [{ maxHourlyCost: '0.5' }]])(
    'stays within %j',
    async (limit) => {
      const cluster = await running(TYPES, [fixed(5, limit)]);
      await cluster.run(HOUR);
      expect(account(cluster)).toEqual({ bill: 0.4, evictions: 0, launches: 2 });
    },
  );

  test('backs off from machines that never join', async () => {
    const cluster = await running(TYPES, [fixed(3)], { bootTime: Infinity });
    await cluster.run(6 * HOUR);
    // With no pause, three machines would fail every 15 minutes: 72 in all.
    expect(cluster.launched.size).toBeLessThan(20);
  });

  test('launches nothing while launches are paused', async () => {
    const cluster = await running(TYPES, [fixed(1)]);
    pause(cluster, 'launches');
    edit(cluster, { replicas: 2 });
    await cluster.run(HOUR);
    expect(cluster.launched.size).toBe(1);
    pause(cluster, null);
    await cluster.run(SECOND);
    expect(cluster.launched.size).toBe(2);
  });

  test('is emptied by its deletion', async () => {
    const cluster = await running(TYPES, [fixed(2)]);
    await cluster.api.delete({ kind: 'NodePool' }, { name: 'default' });
    await cluster.run(HOUR);
    expect(account(cluster)).toEqual({ bill: 0, evictions: 0, launches: 2 });
  });
});

describe('scaling down', () => {
  test('takes booting nodes, and then empty ones', async () => {
    const cluster = await running(TYPES, [fixed(3), deployment('web', 1, { cpu: 1 })]);
    const { nodeName } = cluster.podsOf('web')[0].spec;
    edit(cluster, { replicas: 4 });
    await cluster.run(5 * SECOND);
    edit(cluster, { replicas: 3 });
    await cluster.run(5 * SECOND);
    expect(cluster.claims()).toEqual(['default-1', 'default-2', 'default-3']);
    edit(cluster, { replicas: 1 });
    await cluster.run(10 * MINUTE);
    expect([cluster.nodes(), cluster.evicted]).toEqual([[nodeName], []]);
  });

  test('moves pods to the nodes that stay, and to zero leaves them pending', async () => {
    const cluster = await running(TYPES, [fixed(3)]);
    cluster.apply(deployment('web', 3, { cpu: 1 }));
    await cluster.run(MINUTE);
    edit(cluster, { replicas: 1 });
    await cluster.run(HOUR);
    expect([account(cluster), readyPods(cluster, 'web')]).toEqual([
      { bill: 0.2, evictions: 2, launches: 3 },
      3,
    ]);
    edit(cluster, { replicas: 0 });
    await cluster.run(HOUR);
    expect(account(cluster)).toEqual({ bill: 0, evictions: 5, launches: 3 });
  });

  test('waits for Jobs, whatever the grace period, and gives their nodes no new ones', async () => {
    const cluster = await running(TYPES, [
      fixed(2, { terminationGracePeriod: '5m' }),
      job('train', 2, { cpu: 3 }, { runFor: '2h' }),
    ]);
    edit(cluster, { replicas: 1 });
    cluster.apply(job('next', 2, { cpu: 3 }, { runFor: '2h' }));
    await cluster.run(HOUR);
    expect([cluster.nodes().length, blocked(cluster).reason]).toEqual([2, 'Protected']);
    await cluster.run(70 * MINUTE);
    expect(account(cluster)).toEqual({ bill: 0.2, evictions: 0, launches: 2 });
  });

  test.each([
    ['a budget', (cluster) => edit(cluster, { disruption: { budgets: [{ nodes: 0 }] } })],
    ['a pause', (cluster) => pause(cluster, 'removals')],
    ['a PodDisruptionBudget', (cluster) => cluster.apply(podBudget('web', { minAvailable: 2 }))],
  ])('is held by %s', async (_, hold) => {
    const cluster = await running(TYPES, [fixed(2), deployment('web', 2, { cpu: 3 })]);
    hold(cluster);
    await cluster.run(SECOND);
    edit(cluster, { replicas: 0 });
    await cluster.run(HOUR);
    expect(account(cluster)).toEqual({ bill: 0.4, evictions: 0, launches: 2 });
  });

  test('is called off by scaling up again', async () => {
    const cluster = await running(TYPES, [fixed(2), job('train', 2, { cpu: 3 }, { runFor: '1h' })]);
    edit(cluster, { replicas: 0 });
    await cluster.run(10 * MINUTE);
    edit(cluster, { replicas: 2 });
    await cluster.run(2 * HOUR);
    expect(account(cluster)).toEqual({ bill: 0.4, evictions: 0, launches: 2 });
    expect(cluster.nodes().flatMap(cluster.taintsOf)).toEqual([]);
  });
});

describe('a roll', () => {
  const full = fixed(3, { limits: { nodes: 3 } });

  test.each([
    ['empty nodes', []],
    ['full nodes', [deployment('web', 3, { cpu: 3 })]],
    ['full nodes with pods pending', [deployment('web', 5, { cpu: 3 })]],
    ['full nodes beside another pool', [pool('burst', { weight: 10 }), deployment('web', 3, { cpu: 3 })]],
  ])('of %s goes one over limits.nodes, and never below replicas', async (_, manifests) => {
    const cluster = await running(TYPES, [full, ...manifests]);
    const seen = extremes(cluster);
    newImage(cluster);
    await cluster.run(HOUR);
    expect(cluster.nodes()).toEqual(['default-4', 'default-5', 'default-6']);
    expect([seen, cluster.launched.size]).toEqual([{ fewest: 3, most: 4 }, 6]);
    expect(readyPods(cluster, 'web')).toBe(manifests.length > 0 ? 3 : 0);
  });

  test('goes as fast as the budget and the limit allow', async () => {
    const cluster = await running(TYPES, [
      fixed(4, { limits: { nodes: 6 }, expireAfter: '1h', disruption: { budgets: [{ nodes: '100%' }] } }),
    ]);
    const seen = extremes(cluster);
    await cluster.run(90 * MINUTE);
    expect([seen, cluster.launched.size, cluster.bill()]).toEqual([{ fewest: 4, most: 6 }, 8, 0.8]);
  });

  test('keeps the old nodes while the new ones never join', async () => {
    const cluster = await running(TYPES, [full]);
    cluster.bootTime = () => Infinity;
    const seen = extremes(cluster);
    newImage(cluster);
    await cluster.run(6 * HOUR);
    expect(cluster.nodes()).toEqual(['default-1', 'default-2', 'default-3']);
    expect(seen).toEqual({ fewest: 3, most: 4 });
    expect(cluster.launched.size).toBeLessThan(20);
  });

  test.each([5, 31])('that is rolled back after %i s ends with as many nodes as before', async (seconds) => {
    const cluster = await running(TYPES, [full, deployment('web', 3, { cpu: 3 })]);
    newImage(cluster);
    await cluster.run(seconds * SECOND);
    cluster.apply(nodeClass());
    await cluster.run(HOUR);
    expect([cluster.bill(), readyPods(cluster, 'web')]).toEqual([0.6, 3]);
  });

  test('waits at any other limit, unless it may drain first', async () => {
    const cluster = await running(TYPES, [fixed(2, { limits: { cpu: 8 } })]);
    const seen = extremes(cluster);
    newImage(cluster);
    await cluster.run(HOUR);
    expect(blocked(cluster)).toMatchObject({
      reason: 'PoolFull',
      message: expect.stringMatching(/limits.cpu/),
    });
    edit(cluster, { disruption: { whenFull: 'DrainFirst' } });
    await cluster.run(HOUR);
    expect([cluster.nodes(), seen]).toEqual([['default-3', 'default-4'], { fewest: 1, most: 2 }]);
  });

  test('lets Jobs finish, and buys no successor until they have', async () => {
    const cluster = await running(TYPES, [full, job('train', 3, { cpu: 3 }, { runFor: '2h' })]);
    newImage(cluster);
    await cluster.run(HOUR);
    expect(cluster.launched.size).toBe(3);
    await cluster.run(2 * HOUR);
    expect(account(cluster)).toEqual({ bill: 0.6, evictions: 0, launches: 6 });
  });

  test('doubles no node over restarts', async () => {
    const cluster = await running(TYPES, [fixed(0)]);
    const seen = extremes(cluster);
    edit(cluster, { replicas: 3 });
    for (let restart = 0; restart < 45; restart++) {
      if (restart === 20) newImage(cluster);
      await cluster.run(restart * 300);
      await cluster.stop();
      cluster.start();
    }
    await cluster.run(HOUR);
    expect([seen.most, cluster.launched.size, cluster.bill()]).toEqual([4, 6, 0.6]);
  });
});

test('a claim that a frozen leader writes late is launched only if the pool lacks it', async () => {
  const cluster = await running(TYPES, [fixed(2)]);
  const { metadata, spec } = cluster.api.find('NodeClaim', 'default-1');
  const late = (name) =>
    cluster.apply({
      kind: 'NodeClaim',
      metadata: { name, labels: metadata.labels, finalizers: metadata.finalizers },
      spec: { ...spec, launch: undefined },
    });
  late('default-9');
  await cluster.run(MINUTE);
  expect([cluster.claims(), cluster.launched.size]).toEqual([['default-1', 'default-2'], 2]);
  late('default-8');
  edit(cluster, { replicas: 3 });
  await cluster.run(MINUTE);
  expect([cluster.nodes(), cluster.launched.size]).toEqual([['default-1', 'default-2', 'default-8'], 3]);
});

test('a running pool keeps its nodes when it gains replicas, and follows demand when it loses them', async () => {
  const cluster = await running(TYPES, [pool('default', only('s', 'm')), deployment('web', 2, { cpu: 7 })]);
  edit(cluster, { replicas: 3 });
  await cluster.run(HOUR);
  expect(account(cluster)).toEqual({ bill: 1.2, evictions: 0, launches: 3 });
  // Each successor is large enough for the pods that it takes over.
  newImage(cluster);
  await until(cluster, () => cluster.launched.size === 6);
  await cluster.run(HOUR);
  expect([cluster.bill(), readyPods(cluster, 'web')]).toEqual([1.2, 2]);
  edit(cluster, { replicas: null });
  await cluster.run(HOUR);
  expect(account(cluster)).toEqual({ bill: 1, evictions: 2, launches: 6 });
  expect(cluster.api.find('NodePool', 'default').status.replicas).toBeUndefined();
});
