import { expect, test } from 'vitest';
import { plan } from '../../../lib/planner/plan.ts';
import { gang, instanceType, pods, pool } from '../../support/builders.ts';
import { checkPlan, overlookedPods } from '../../support/checker/check.ts';
import { planned as planOf } from '../../support/scenarios/planned.ts';
import { scenario, seeds } from '../../support/scenarios/scenario.ts';
import { snapshot } from './snapshot.ts';

const SPOT = [{ key: 'updraft.dev/capacity-type', operator: 'In', values: ['spot', 'on-demand'] }];
const sold = (name, prices, cpu = 4) =>
  instanceType(
    name,
    { cpu, memory: '16Gi' },
    { offerings: Object.entries(prices).map(([zone, price]) => ({ zone, capacityType: 'spot', price })) },
  );
const NEAR = [sold('m', { a: 1, b: 1.02 }), sold('n', { a: 1.03, b: 1.04 })];

function burst(types, { options = {}, ...limits } = {}) {
  const pools = [pool('default', { requirements: SPOT, ...limits })];
  const planned = plan(snapshot({ types, pools, pods: pods('web', 20, { cpu: 3 }, options) }));
  expect(planned.unplaced).toEqual([]);
  const counts = {};
  for (const { shape } of planned.nodes) counts[shape.id] = (counts[shape.id] ?? 0) + 1;
  return { ...planned, counts };
}

test('a burst is spread over the capacity pools that cost little more, and the bill is their true price', () => {
  const { counts, hourlyCost, lowerBound } = burst(NEAR);
  expect(counts).toEqual({ 'm/a/spot': 7, 'm/b/spot': 5, 'n/a/spot': 4, 'n/b/spot': 4 });
  expect([hourlyCost, lowerBound]).toEqual([20.38, 20]);
});

test('it stays in one if the others cost a third more, or cannot hold its pods', () => {
  expect(burst([sold('m', { a: 1, b: 1.33 }), sold('tiny', { a: 1.01 }, 2)]).counts).toEqual({
    'm/a/spot': 20,
  });
});

test('it keeps to the zone that its pods select', () => {
  const { counts } = burst(NEAR, { options: { nodeSelector: { 'topology.kubernetes.io/zone': 'b' } } });
  expect(counts).toEqual({ 'm/b/spot': 11, 'n/b/spot': 9 });
});

test('it is spread only as far as maxHourlyCost allows', () => {
  const { counts, hourlyCost } = burst(NEAR, { maxHourlyCost: '20.1' });
  expect(hourlyCost).toBeLessThanOrEqual(20.1);
  expect(Object.keys(counts).length).toBeGreaterThan(1);
});

test("a gang's nodes stay together", () => {
  expect(burst(NEAR, { options: gang('web', 20) }).counts).toEqual({ 'm/a/spot': 20 });
});

test('it is packed again onto smaller types where no other holds a whole node', () => {
  const { counts, hourlyCost } = burst([
    sold('big', { a: 2 }, 8),
    sold('m', { b: 1.01 }),
    sold('n', { c: 1.02 }),
  ]);
  expect(Object.keys(counts)).toHaveLength(3);
  expect(counts['big/a/spot']).toBeLessThanOrEqual(4);
  expect(hourlyCost).toBeLessThan(20.3);
});

/** The same cluster, with every offering also sold as spot, and every pool allowed to buy it. */
function onSpot(objects) {
  const all = structuredClone(objects);
  for (const { spec } of all.filter(({ kind }) => kind === 'NodePool')) {
    const { requirements = [] } = spec.template.spec;
    spec.template.spec.requirements = [...SPOT, ...requirements.filter(({ key }) => key !== SPOT[0].key)];
  }
  for (const type of all.find(({ kind }) => kind === 'InstanceCatalog').spec.instanceTypes) {
    type.offerings = type.offerings
      .filter(({ capacityType }) => capacityType === 'on-demand')
      .flatMap((each) => [each, { ...each, capacityType: 'spot', price: (each.price * 0.4).toFixed(4) }]);
  }
  return all;
}

test('spreading keeps every rule of a random cluster, by the independent checker', () => {
  const idsOf = ({ nodes }) => nodes.map(({ shape }) => shape.id).sort();
  const changed = seeds(20).filter((seed) => {
    const objects = onSpot(scenario(seed, { mostReplicas: 14 }).objects);
    const { json, snapshot: input } = planOf(objects);
    expect([...checkPlan(objects, json), ...overlookedPods(objects, json)], `seed ${seed}`).toEqual([]);
    const pools = input.pools.map((each) => ({ ...each, spot: undefined }));
    return (
      idsOf(plan(input, { bound: false })).join() !==
      idsOf(plan({ ...input, pools }, { bound: false })).join()
    );
  });
  expect(changed.length).toBeGreaterThan(4);
});
