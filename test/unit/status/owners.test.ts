import { expect, onTestFinished, test } from 'vitest';
import { sharesOfNode } from '../../../lib/fleet/cost-shares.ts';
import { MOST_COST_SERIES } from '../../../lib/controllers/dollar-counters.ts';
import { HOUR, MINUTE, SECOND } from '../../../lib/runtime/clock.ts';
import { costByOwner, costByOwnerText } from '../../../lib/tools/status/owners.ts';
import { statusOf } from '../../../lib/tools/status/status.ts';
import { balloon, catalog, instanceType, nodeClass, pod, pool } from '../../support/builders.ts';
import { seeded } from '../../support/scenarios/random.ts';
import { RUN_FOR, virtualCluster } from '../../support/virtual/cluster.ts';

const GPU = 'nvidia.com/gpu';
const total = (numbers) => numbers.reduce((sum, each) => sum + each, 0);

function clusterOf(types, manifests, options = {}) {
  const world = virtualCluster([catalog(types), nodeClass(), pool('default', options), ...manifests]);
  onTestFinished(() => world.worker && world.stop());
  return Object.assign(world, {
    by: (key) => costByOwner(world.cluster.snapshot('all'), key),
    dollars: async () => (await world.metrics.dollars.get()).values,
  });
}

test('a label is read from the pod, else its namespace, else its node', async () => {
  const world = clusterOf(
    [instanceType('m', { cpu: 8, memory: '32Gi' }, { price: 8, labels: { 'example.com/team': 'of-node' } })],
    [
      { kind: 'Namespace', metadata: { name: 'shop', labels: { 'example.com/team': 'of-namespace' } } },
      pod('a', { cpu: 3 }, { namespace: 'shop', labels: { 'example.com/team': 'of-pod' } }),
      pod('b', { cpu: 2 }, { namespace: 'shop' }),
      pod('c', { cpu: 1 }),
    ],
  );
  await world.run(10 * SECOND);
  expect(world.by('namespace')).toMatchObject({ owners: [], booting: 8 });
  await world.run(5 * MINUTE);
  const costs = (key) => world.by(key).owners.map(({ name, hourlyCost }) => [name, hourlyCost]);
  expect(costs('example.com/team')).toEqual([
    ['of-pod', 3],
    ['of-namespace', 2],
    ['of-node', 1],
  ]);
  expect(costs('namespace')).toEqual([
    ['shop', 5],
    ['default', 1],
  ]);
  expect(costs('constructor')).toEqual([[null, 6]]);
  expect(world.by('namespace')).toMatchObject({ hourlyCost: 8, idle: 2, booting: 0 });
});

test("a GPU weighs in, whether it is a resource or a DRA driver's device", () => {
  const asks = (uid, requests) => ({ uid, shape: { requests } });
  const split = (dra, allocatable, published, trainer) => {
    const pods = [asks('trainer', trainer), asks('web', { cpu: 4 })];
    const host = { pods, view: { allocatable }, devices: { published }, used: { ...trainer, cpu: 5 } };
    return sharesOfNode(dra, { host }, ({ uid }) => uid);
  };
  const expected = {
    owners: [
      ['trainer', 2 / 3],
      ['web', 1 / 3],
    ],
    idle: 0,
  };
  expect(split(undefined, { cpu: 8, [GPU]: 1 }, [], { cpu: 1, [GPU]: 1 })).toMatchObject(expected);
  const dra = { allocated: new Map([['gpu-0', { allocation: { consumers: ['trainer'] } }]]) };
  expect(split(dra, { cpu: 8 }, [{ id: 'gpu-0', driver: 'gpu.example.com' }], { cpu: 1 })).toMatchObject(
    expected,
  );
});

test.each([1, 2, 3, 4, 5, 6])(
  'the parts add up to the whole, and the counters to its integral (seed %i)',
  async (seed) => {
    const dice = seeded(seed);
    const priced = (name, capacity) =>
      instanceType(name, capacity, { price: dice.int(10_001, 999_999) / 1e6 });
    const world = clusterOf(
      [priced('s', { cpu: 3, memory: '7Gi' }), priced('g', { cpu: 7, memory: '29Gi', [GPU]: 3 })],
      [balloon('room', dice.int(1, 2), { cpu: 1 })],
    );
    let [integral, at] = [0, world.clock.now()];
    const prices = new Map();
    const accrue = () => {
      integral += (total([...prices.values()]) * (world.clock.now() - at)) / HOUR;
      at = world.clock.now();
    };
    world.api.onChange(
      'NodeClaim',
      (now, _before, name) => (accrue(), prices.set(name, now?.spec.shape.price ?? 0)),
    );

    for (let step = 0; step < 12; step++) {
      for (let left = dice.int(1, 3); left > 0; left--) {
        const requests = {
          cpu: `${dice.int(1, 2900)}m`,
          memory: `${dice.int(1, 6000)}Mi`,
          ...(dice.chance(0.2) && { [GPU]: 1 }),
        };
        const labels = dice.chance(0.8) ? { team: `t${dice.int(1, 9)}` } : {};
        const annotations = { [RUN_FOR]: dice.pick(['10m', '25m']) };
        world.apply(
          pod(`p${step}-${left}`, requests, { namespace: `n${dice.int(1, 6)}`, labels, annotations }),
        );
      }
      await world.run(dice.pick([15, 300]) * SECOND);
      const [status] = (await statusOf(world.cluster.snapshot('all'), 'all')).pools;
      for (const split of [world.by('namespace'), world.by('team')]) {
        const { owners, hourlyCost, balloon: held, booting, idle } = split;
        const billionths = [...owners.map((each) => each.hourlyCost), held, booting, idle].map((each) =>
          Math.round(each * 1e9),
        );
        expect(total(billionths) / 1e9).toBe(hourlyCost);
        expect(hourlyCost).toBe(status.hourlyCost);
        for (const part of ['balloon', 'booting', 'idle']) expect(split[part]).toBeCloseTo(status[part], 7);
        const text = costByOwnerText(split, dice.int(1, 8));
        for (const figure of [/\$([\d.]+)\/h/g, /([\d.]+)%/g]) {
          const shown = [...text.matchAll(figure)].map(([, digits]) => Number(digits.replace('.', '')));
          expect(total(shown.slice(0, -1))).toBe(shown.at(-1));
        }
      }
    }
    accrue();
    const counted = await world.dollars();
    expect(total(counted.map(({ value }) => value)) / integral).toBeCloseTo(1, 2);
    expect(counted.map(({ labels }) => labels.use)).toEqual(
      expect.arrayContaining(['pods', 'booting', 'idle']),
    );
  },
);

test("a namespace's counter grows with its share, and ends with its pods or the leader's term", async () => {
  const world = clusterOf(
    [instanceType('m', { cpu: 4, memory: '16Gi' }, { price: 4 })],
    [
      pod('a', { cpu: 2 }, { namespace: 'shop' }),
      pod('b', { cpu: 1 }, { namespace: 'ci', annotations: { [RUN_FOR]: '3h' } }),
    ],
  );
  const read = async () =>
    Object.fromEntries(
      (await world.dollars()).map(({ labels, value }) => [labels.pod_namespace || labels.use, value]),
    );
  await world.run(2 * HOUR);
  expect(await read()).toMatchObject({
    shop: expect.closeTo(4, 1),
    ci: expect.closeTo(2, 1),
    idle: expect.closeTo(2, 1),
  });
  await world.run(3 * HOUR);
  expect(Object.keys(await read()).toSorted()).toEqual(['idle', 'shop']);
  await world.stop();
  expect(await read()).toEqual({});
});

test('namespaces beyond the most series share one', { timeout: 60_000 }, async () => {
  const world = clusterOf(
    [instanceType('m', { cpu: 4, memory: '16Gi', pods: 3000 }, { price: 4 })],
    [pod('first', { cpu: 1 })],
  );
  await world.run(5 * MINUTE);
  for (let index = 0; index < MOST_COST_SERIES + 9; index++)
    world.apply(pod(`p${index}`, { cpu: '1m' }, { namespace: `n${index}`, nodeName: 'default-1' }));
  await world.run(MINUTE);
  const names = (await world.dollars()).flatMap(({ labels }) => labels.pod_namespace || []);
  expect([names.length, names.at(-1)]).toEqual([MOST_COST_SERIES + 1, '(other)']);
});
