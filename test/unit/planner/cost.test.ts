import { describe, expect, it } from 'vitest';
import { builtinCatalog } from '../../../lib/capacity/builtin-catalog.ts';
import { plan } from '../../../lib/planner/plan.ts';
import {
  asSources,
  CLUSTER,
  deployments,
  largeWorkload,
  UNMEASURED,
  smallWorkload,
  uniqueWorkload,
} from '../../bench/support/workloads.mjs';
import { optimalCost } from '../../bench/support/yardsticks.mjs';
import { snapshotOf } from '../../support/snapshot.ts';

function planned(apps) {
  const { snapshot } = snapshotOf(asSources([...CLUSTER, ...deployments(apps)]));
  const { hourlyCost, lowerBound, unplaced } = plan(snapshot);
  expect(unplaced).toEqual([]);
  expect(lowerBound).toBeLessThanOrEqual(hourlyCost);
  return { snapshot, hourlyCost, lowerBound, ratio: hourlyCost / lowerBound };
}

describe('on the built-in catalog, plans cost', () => {
  it('within 2% of the lower bound on average, and 4% at worst, for 150 pods or more', () => {
    const ratios = ['ci', 'gpu', 'mixed', 'services'].flatMap((kind) =>
      [101, 102, 103].map((seed) => planned(largeWorkload(kind, seed)).ratio),
    );
    expect(ratios.reduce((total, ratio) => total + ratio) / ratios.length).toBeLessThanOrEqual(1.02);
    expect(Math.max(...ratios)).toBeLessThanOrEqual(1.04);
  });

  it.each([
    ['tuned', 1.03],
    ['spread', 1.06],
  ])('little more than the lower bound for the workload %s', (kind, most) => {
    expect(planned(largeWorkload(kind, 2)).ratio).toBeLessThanOrEqual(most);
  });

  it('within 4% of the lower bound when each of 500 pods has its own size', () => {
    expect(planned(uniqueWorkload(500, 101)).ratio).toBeLessThanOrEqual(1.04);
  });

  it.each([101, 102, 103, 104, 105, 106, 107, 108])(
    'within half a percent of the optimum, and prove it, for small workload %i',
    (seed) => {
      const { snapshot, hourlyCost, lowerBound } = planned(smallWorkload(seed));
      const optimum = optimalCost(snapshot);
      expect(hourlyCost).toBeLessThanOrEqual(optimum * 1.005 + 1e-6);
      expect(lowerBound).toBeCloseTo(optimum, 8);
    },
  );
});

it("the benchmarks' pool asks for every type that their yardsticks may choose", () => {
  const [{ shapes }] = snapshotOf(asSources(CLUSTER)).snapshot.pools;
  const asked = shapes.filter(({ optIns }) => optIns.length === 0).map(({ instanceType }) => instanceType);
  const measured = builtinCatalog().spec.instanceTypes.filter(
    ({ name }) => !UNMEASURED.values.includes(name.split('.')[0]),
  );
  expect(new Set(asked).size).toBe(measured.length);
});
