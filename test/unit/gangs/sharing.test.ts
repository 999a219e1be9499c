import { afterEach, expect, test } from 'vitest';
import { plan } from '../../../lib/planner/plan.ts';
import { planWithGangs } from '../../../lib/planner/gangs.ts';
import { MINUTE } from '../../../lib/runtime/clock.ts';
import { catalog, deployment, nodeClass, pool } from '../../support/builders.ts';
import { read } from '../manifests/reading.ts';
import { gangWorld, jobSet, range, template, ZONE } from './projects.ts';

let world;
afterEach(() => world?.stop());

/** The snapshot of a LeaderWorkerSet on nodes of 8 CPUs. */
function snapshotOf({ replicas, size, cpu, annotations = {}, limits }, ...others) {
  const offerings = ['a', 'b'].map((zone) => ({ zone, price: 1 }));
  const types = [{ name: 'big', capacity: { cpu: 8, memory: '32Gi' }, offerings }];
  const set = {
    apiVersion: 'leaderworkerset.x-k8s.io/v1',
    kind: 'LeaderWorkerSet',
    metadata: { name: 'serve' },
    spec: { replicas, leaderWorkerTemplate: { size, workerTemplate: template({ cpu, annotations }) } },
  };
  const { spec, ...rest } = pool();
  return read([catalog(types), nodeClass(), { ...rest, spec: { ...spec, limits } }, set, ...others]);
}
const planned = (set) => plan(snapshotOf(set));

test.each([
  { replicas: 60, size: 2, cpu: '250m' },
  { replicas: 14, size: 3, cpu: 1 },
  { replicas: 4, size: 3, cpu: 3 },
])('$replicas groups of $size cost what the same pods do one by one, each in one zone', (set) => {
  const { nodes, unplaced, hourlyCost } = planned(set);
  const alone = planned({ ...set, annotations: { 'updraft.dev/gang-size': '1' } });
  expect(alone.nodes.filter(({ gang }) => gang)).toEqual([]);
  expect([unplaced, hourlyCost]).toEqual([[], alone.hourlyCost]);
  const places = nodes.flatMap(({ pods, gang, shape }) =>
    pods.map((pod) => `${pod.shape.gang.id} ${gang.id} ${shape.labels[ZONE]}`),
  );
  expect(new Set(places).size).toBe(set.replicas);
  for (const { gang } of nodes)
    expect(nodes.filter((each) => each.gang.id === gang.id)).toHaveLength(gang.nodes);
});

test('groups that share no node are launches of their own', () => {
  const { nodes } = planned({ replicas: 3, size: 2, cpu: 6 });
  expect(nodes.map(({ gang }) => gang.nodes)).toEqual([2, 2, 2, 2, 2, 2]);
});

test('under a limit, only whole groups get nodes', () => {
  const { nodes, unplaced } = planned({ replicas: 4, size: 3, cpu: 3, limits: { nodes: 4 } });
  expect([nodes.length, unplaced.length]).toEqual([3, 6]);
});

test.each([
  ['that has enough', {}, 'aaa'],
  ['after the cheapest falls short', { a: 1 }, 'bbb'],
])('small Jobs of a JobSet share their nodes in a zone %s', async (_, stock, zones) => {
  world = await gangWorld({ stock });
  const add = jobSet(world, { node: { pods: 3, replicas: 4, from: template({ cpu: 1 }) } });
  for (const index of range(4)) add('node', index);
  await world.live(MINUTE);
  expect([world.zones(), world.placement()]).toEqual([zones, zones[0].repeat(12)]);
});

const PAIR = { replicas: 1, size: 2, cpu: 1 };

test("members that move off a node share its successor with the node's other pods, in their own zone", () => {
  const snapshot = snapshotOf(PAIR, deployment('web', 2, { cpu: 1 }));
  const placed = snapshot.pods.flatMap((pod) => (pod.shape.gang ? { ...pod, labels: { [ZONE]: 'b' } } : []));
  const { nodes } = plan({ ...snapshot, gangs: { ...snapshot.gangs, placed } });
  expect(nodes.map(({ pods, shape, gang }) => [pods.length, shape.labels[ZONE], gang])).toEqual([
    [4, 'b', undefined],
  ]);
});

test("a gang that takes a pool's last node leaves room there for other pods", () => {
  const { nodes, unplaced } = plan(
    snapshotOf({ ...PAIR, limits: { nodes: 1 } }, deployment('web', 2, { cpu: 1 })),
  );
  expect([nodes.map(({ pods, gang }) => [pods.length, gang.nodes]), unplaced]).toEqual([[[4, 1]], []]);
});

test('a full pool refuses many groups without planning for each', () => {
  let plans = 0;
  const { unplaced } = planWithGangs(snapshotOf({ ...PAIR, replicas: 100, limits: { nodes: 0 } }), (part) => {
    plans++;
    const pods = part.pods.map(({ id, shape }) => ({ id, shape: { ...shape, gang: undefined } }));
    return plan({ ...part, pods }, { bound: false });
  });
  expect([unplaced.length, plans]).toEqual([200, 3]);
  expect(unplaced[0].reason).toMatch(/limits.nodes/);
});
