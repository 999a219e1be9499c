import type { NodePool } from '../api/node-pool.ts';
import { findShape } from '../capacity/label-choices.ts';
import { groupOf } from '../capacity/node-group.ts';
import type { NodeShape, PromisedNode } from '../capacity/node-shape.ts';
import type { PoolShapes } from '../capacity/pool-shapes.ts';
import { chargeFor } from '../capacity/prices.ts';
import { stockKey, stockOf, type OfferingRef } from '../capacity/stock.ts';
import { canonicalKey, type Labels } from '../model/labels.ts';
import { formatPrice, roundPrice } from '../model/money.ts';
import type { PodShape } from '../model/pod-shape.ts';
import { formatAmount } from '../model/quantity.ts';
import { parseResources, sum } from '../model/resources.ts';
import { satisfies } from '../model/selector.ts';
import { firstUntolerated, type Taint } from '../model/taints.ts';
import { isSpot, SpotScores } from './spot.ts';
import type { Pool } from './types.ts';

/** What a machine counts for against its pool's limits. */
export type Spend = Pick<PromisedNode, 'capacity' | 'price' | 'priceUnknown'>;

export function totalSpend(machines: readonly Spend[]): Pick<Pool, 'used' | 'hourlyCost'> {
  return {
    used: { ...sum(machines.map(({ capacity }) => capacity)), nodes: machines.length },
    hourlyCost: roundPrice(machines.reduce((total, { price }) => total + price, 0)),
  };
}

const spotOffered = new WeakMap<readonly NodeShape[], boolean>();

function offersSpot({ shapes }: PoolShapes): boolean {
  const offers = spotOffered.get(shapes) ?? shapes.some(isSpot);
  spotOffered.set(shapes, offers);
  return offers;
}

export function plannerPool(
  { metadata, spec }: NodePool,
  shapes: PoolShapes,
  machines: readonly Spend[] = [],
  unavailable: Pool['unavailable'] = new Map(),
  commitments: Pool['commitments'] = new Map(),
): Pool {
  return {
    ...shapes,
    ...totalSpend(machines),
    name: metadata.name,
    weight: spec.weight,
    ignoresPreferences: spec.preferences === 'Ignore',
    limits: parseResources(spec.limits),
    maxHourlyCost: spec.maxHourlyCost === undefined ? undefined : Number(spec.maxHourlyCost),
    minValues: new Map(
      spec.template.spec.requirements.flatMap(({ key, minValues }) =>
        minValues ? [[canonicalKey(key), minValues]] : [],
      ),
    ),
    unavailable,
    commitments,
    stock: stockOf(shapes.shapes),
    spot: offersSpot(shapes) ? { risks: new Map(), spend: new Map() } : undefined,
  };
}

/** Why the shape may not be launched just now. The answer is the same for all its label choices. */
export function whyUnavailable(
  { unavailable }: Pick<Pool, 'unavailable'>,
  shape: NodeShape,
): string | undefined {
  return unavailable.get(shape.offeringId);
}

const commonLabels = new WeakMap<readonly NodeShape[], Labels>();

/** The labels that have one value on all of the shapes, whatever pods choose. */
function labelsOfAll(shapes: readonly NodeShape[]): Labels {
  const [first] = shapes;
  const common =
    commonLabels.get(shapes) ??
    Object.fromEntries(
      Object.entries(first?.labels ?? {}).filter(
        ([key, value]) =>
          !Object.hasOwn(first?.choices[0] ?? {}, key) && shapes.every(({ labels }) => labels[key] === value),
      ),
    );
  commonLabels.set(shapes, common);
  return common;
}

const knownTaintSets = new WeakMap<readonly NodeShape[], (readonly Taint[])[]>();

/** The shapes of a pool share its taints, unless they come from node groups, each of which has its own. */
export function taintSets(shapes: readonly NodeShape[]): (readonly Taint[])[] {
  const sets = knownTaintSets.get(shapes) ?? [...new Set(shapes.map(({ taints }) => taints))];
  knownTaintSets.set(shapes, sets);
  return sets;
}

/** False if the taints or labels that all of a pool's nodes have keep the pod off, which spares a look at each shape. */
export function mayAdmit(
  { shapes }: Pick<PoolShapes, 'shapes'>,
  { nodeTerms, tolerations }: PodShape,
): boolean {
  if (taintSets(shapes).every((taints) => firstUntolerated(taints, tolerations))) return false;
  const common = labelsOfAll(shapes);
  return nodeTerms.some(({ labels }) =>
    labels.every((requirement) => !Object.hasOwn(common, requirement.key) || satisfies(requirement, common)),
  );
}

/**
 * Those of a claim's fallbacks that the pool still offers, each at what it would cost now. Covered ones go first,
 * and in a pool with spot the rest go by their score, so that a sold-out burst does not gather in the next cheapest.
 */
export function pricedFallbacks({ shapes, commitments, spot }: Pool, ids: readonly string[]): NodeShape[] {
  const scores = spot && new SpotScores(spot, 0);
  return ids
    .flatMap((id) => findShape(shapes, id) ?? [])
    .map((shape) => ({ shape, ...chargeFor(shape, commitments) }))
    .sort(
      (a, b) =>
        Number(a.commitment === undefined) - Number(b.commitment === undefined) ||
        (scores ? scores.of(a.shape) - scores.of(b.shape) : 0),
    )
    .map(({ shape, price }) => ({ ...shape, price }));
}

/** The limit that one more machine would break, with its arithmetic. */
export function brokenLimit(
  pool: Pick<Pool, 'limits' | 'maxHourlyCost' | 'used' | 'hourlyCost' | 'stock'>,
  machine: Spend & OfferingRef,
): string | undefined {
  const { capacity, price, priceUnknown, capacityType, zone } = machine;
  if (pool.stock.get(stockKey(machine)) === 0) {
    const group = groupOf(machine);
    return group ? `group ${group} is at its maximum` : `no ${capacityType} machine is left in ${zone}`;
  }
  for (const [name, limit] of Object.entries(pool.limits)) {
    const [used, more] = [pool.used[name] ?? 0, name === 'nodes' ? 1 : (capacity[name] ?? 0)];
    if (more === 0 || used + more <= limit) continue;
    const format = (amount: number): string => formatAmount(name, amount);
    return `limits.${name} is ${format(limit)}, with ${format(used)} in use and ${format(more)} more needed`;
  }
  if (pool.maxHourlyCost === undefined || roundPrice(pool.hourlyCost + price) <= pool.maxHourlyCost)
    return undefined;
  return `maxHourlyCost is ${formatPrice(pool.maxHourlyCost)}, with ${formatPrice(pool.hourlyCost)} in use and ${formatPrice(price)}${priceUnknown ? ' (a guess, as no price is known)' : ''} more needed`;
}
