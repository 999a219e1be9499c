import type { NodeShape } from '../capacity/node-shape.ts';
import { missingOptIn } from '../capacity/opt-in.ts';
import { compareText } from '../model/digest.ts';
import { getOrInsert } from '../model/grouped.ts';
import { describeResources, pickResources } from '../model/resources.ts';
import { couldRun, optInBlocker, poolBlocker } from './blockers.ts';
import { unmetMinValues, type Offer } from './offers.ts';
import { within } from './packing/fit.ts';
import type { Item } from './packing/problem.ts';
import { brokenLimit, whyUnavailable } from './pool.ts';
import { isTied, type EquivalenceClass } from './topology/equivalence-classes.ts';
import type { Placement } from './topology/node-infos.ts';
import { isOpenTo } from './topology/options.ts';
import type { Problem } from './topology/problem.ts';
import { foldedPoolsLine, nearestPoolsFirst } from './pool-order.ts';
import type { KnownNode, Plan, Pool, PoolBlocker, Unplaced } from './types.ts';

/** A full reason takes a pass over every shape, which thousands of different pods cannot each be given. */
const MOST_EXPLAINED = 200;

export interface Circumstances extends Pick<
  Problem,
  'market' | 'daemons' | 'drivers' | 'itemOf' | 'deviceFit'
> {
  /** As they stand after the plan. */
  readonly pools: readonly Pool[];
  readonly nodes: readonly KnownNode[];
}

/** A pod without a place, and the reason if it lies in where other pods are. */
export type Leftover = Placement & { readonly reason?: string };

function soldOut(fitting: readonly NodeShape[], pool: Pool): string {
  const [cheapest] = fitting.toSorted((a, b) => a.price - b.price || compareText(a.id, b.id));
  const isWithheld = (shape: NodeShape): boolean =>
    pool.withheld?.has(whyUnavailable(pool, shape) ?? '') === true;
  if (cheapest && fitting.every(isWithheld)) return `${whyUnavailable(pool, cheapest)}.`;
  const count = new Set(fitting.map(({ offeringId }) => offeringId)).size;
  const which = count === 1 ? 'the one offering that fits is' : `all ${count} offerings that fit are`;
  return `${which} unavailable just now (${cheapest?.id}: ${cheapest && whyUnavailable(pool, cheapest)}). Wait, or allow more types, zones or capacity types.`;
}

/** What rules out all the shapes that have the labels and the resources for the pod. */
function filterBlocker({ filters }: EquivalenceClass, shapes: readonly NodeShape[]): string | undefined {
  let left = shapes;
  for (const { passes, reason } of filters) {
    left = left.filter(passes);
    if (left.length === 0) return reason();
  }
  return undefined;
}

function attachBlocker(
  { size }: Item,
  offers: readonly Offer[],
  drivers: readonly string[],
): string | undefined {
  for (const [index, driver] of drivers.entries()) {
    const d = index - drivers.length;
    const [needed, most] = [
      size.at(d) ?? 0,
      offers.reduce((high, { room }) => Math.max(high, room.at(d) ?? 0), 0),
    ];
    if (needed > most)
      return `needs ${needed} volumes of ${driver}, but the types that fit can attach at most ${most}. Allow a type that attaches more, or use fewer volumes.`;
  }
  return undefined;
}

/** Why a pool that has a shape for the pod did not launch one. */
function passingBlocker(
  { podClass, reason }: Leftover,
  pool: Pool,
  circumstances: Circumstances,
): PoolBlocker {
  const { market, daemons, drivers, itemOf, deviceFit } = circumstances;
  const capable = pool.shapes.filter((shape) =>
    couldRun(deviceFit?.withoutServed(podClass.shape, shape) ?? podClass.shape, shape, daemons),
  );
  const filtered = filterBlocker(podClass, capable);
  if (filtered) return { kind: 'topology', message: filtered };
  const passing = capable.filter((shape) => isOpenTo(shape, podClass));
  const open = new Set(passing.filter((shape) => !missingOptIn(shape, podClass.shape)));
  const unasked = open.size === 0 && optInBlocker(podClass.shape, passing);
  if (unasked) return unasked;
  const available = market.filter(({ shape }) => open.has(shape));
  if (available.length === 0) return { kind: 'unavailable', message: soldOut([...open], pool) };

  const item = itemOf(podClass);
  const suits = (offer: Offer): boolean => open.has(offer.shape) && within(item.size, offer.room);
  const cheapest = available.find(suits);
  if (!cheapest) {
    const message =
      attachBlocker(item, available, drivers) ?? 'no one type attaches all its volumes. Use fewer.';
    return { kind: 'volumes', message };
  }
  const shortfall = unmetMinValues(cheapest.pool, market, suits);
  if (shortfall) {
    const { key, needed, found } = shortfall;
    const message = `minValues asks for ${needed} values of ${key}, but the offerings that fit have ${found}. Lower minValues, or allow more types.`;
    return { kind: 'min-values', message };
  }
  const broken = brokenLimit(pool, cheapest.shape);
  if (!broken && reason) return { kind: 'topology', message: reason };
  if (!broken && pool.minValues.size > 0 && isTied(podClass)) {
    const message =
      'topology ties it to one domain, where the offerings that fit are too few for minValues. Lower minValues, or allow more types.';
    return { kind: 'min-values', message };
  }
  const message = `${broken ?? 'its limits went to other pods'} for ${cheapest.shape.instanceType}. Raise the limit, or free some of the pool's nodes.`;
  return { kind: 'limit', message };
}

/** One line for each pool, and a last one for all those that are folded away. */
export function describeBlockers(pools: ReadonlyMap<string, PoolBlocker>): string[] {
  return [
    ...[...pools].flatMap(([name, { message, folded }]) => (folded ? [] : `pool ${name}: ${message}`)),
    ...foldedPoolsLine([...pools].flatMap(([name, { folded }]) => (folded ? name : []))),
  ];
}

function resourceNames({ pools, nodes }: Circumstances): Set<string> {
  const names = new Set<string>();
  for (const { allocatable } of [...pools.flatMap(({ shapes }) => shapes), ...nodes]) {
    for (const name in allocatable) if (allocatable[name]) names.add(name);
  }
  return names;
}

/** For each pod, what stands in its way in each pool. */
export function explainUnplaced(pods: readonly Leftover[], circumstances: Circumstances): Plan['unplaced'] {
  if (pods.length === 0) return [];
  const { pools, daemons } = circumstances;
  const known = resourceNames(circumstances);
  const reasons = new Map<string, Omit<Unplaced, 'pod'>>();

  function explain(pending: Leftover): Omit<Unplaced, 'pod'> {
    const { shape } = pending.pod;
    if (pools.length === 0)
      return { reason: 'no node has room for it, and there is no NodePool to launch one from. Create one.' };
    if (reasons.size >= MOST_EXPLAINED) {
      if (pending.reason) return { reason: pending.reason };
      const needs = describeResources(pickResources(shape.requests, (name) => name !== 'pods'));
      return {
        reason: `no pool can launch a node for ${needs || 'it'}. Run updraft explain on the pod for each pool's reason.`,
      };
    }
    const blocker = (pool: Pool): PoolBlocker =>
      poolBlocker(shape, pool, daemons, known, circumstances.deviceFit) ??
      passingBlocker(pending, pool, circumstances);
    const judged = pools.map((pool) => ({ name: pool.name, shapes: pool.shapes, blocker: blocker(pool) }));
    const blockers = new Map(
      nearestPoolsFirst(shape, judged).map((each) => [each.name, { ...each.blocker, folded: each.folded }]),
    );
    return { reason: describeBlockers(blockers).join(' '), pools: blockers };
  }

  return pods.map((pending) => {
    const key = `${circumstances.itemOf(pending.podClass).size.join()} ${pending.podClass.access} ${pending.reason}`;
    return { pod: pending.pod, ...getOrInsert(reasons, key, () => explain(pending)) };
  });
}
