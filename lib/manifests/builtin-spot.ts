// The built-in catalog has no spot prices, since they move by the hour. But pods that insist on spot must still be
// planned, so each type is also offered as spot, as a last resort and at the most that it can cost.
import type { NodePool } from '../api/node-pool.ts';
import type { ResolvedClass } from '../capacity/instance-type.ts';
import { requirementsOf } from '../capacity/pool-shapes.ts';
import { Label } from '../model/labels.ts';
import { someOf } from '../model/messages.ts';
import { satisfies } from '../model/selector.ts';
import type { ResolvedPool } from './pools.ts';
import type { Warn } from './problems.ts';

function allowsSpot(pool: NodePool): boolean {
  return requirementsOf(pool).every(
    (each) => each.key !== Label.capacityType || satisfies(each, { [Label.capacityType]: 'spot' }),
  );
}

function withSpot(nodeClass: ResolvedClass): ResolvedClass {
  const instanceTypes = nodeClass.instanceTypes.map((type) => ({
    ...type,
    offerings: type.offerings.flatMap((offering) =>
      offering.capacityType === 'on-demand'
        ? [offering, { ...offering, capacityType: 'spot' as const, priceUnknown: true as const }]
        : [offering],
    ),
  }));
  return { ...nodeClass, instanceTypes };
}

/** Adds spot offerings to each class on the built-in catalog from which some pool may buy spot. */
export function withBuiltinSpot(pools: readonly ResolvedPool[], warn: Warn): ResolvedPool[] {
  const wanting = pools.filter((each) => each.isBuiltin && allowsSpot(each.pool));
  if (wanting.length > 0) {
    const names = someOf(wanting.map(({ pool }) => pool.metadata.name));
    warn(
      `the built-in catalog has no spot prices. In pool ${names}, only pods that need spot are planned on it, and at the on-demand price, so a cluster would pay less`,
    );
  }
  const classes = new Map(wanting.map(({ written, nodeClass }) => [written, withSpot(nodeClass)]));
  return pools.map((each) => ({ ...each, nodeClass: classes.get(each.written) ?? each.nodeClass }));
}
