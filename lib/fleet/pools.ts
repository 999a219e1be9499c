import { PAUSED, pauses } from '../api/disruption.ts';
import type { NodeClass } from '../api/node-class.ts';
import { isFixed, wantedNodes, type NodePool, type StoredGangBackoff } from '../api/node-pool.ts';
import type { ResolvedClass } from '../capacity/instance-type.ts';
import { groupOf } from '../capacity/node-group.ts';
import type { PromisedNode } from '../capacity/node-shape.ts';
import type { PoolShapes } from '../capacity/pool-shapes.ts';
import { afterDrawing, stockKey, type Stock } from '../capacity/stock.ts';
import { plannerPool } from '../planner/pool.ts';
import type { Pool } from '../planner/types.ts';
import { HOUR } from '../runtime/clock.ts';
import { covers, currentBackoffs, describePause, isPaused } from './backoffs.ts';
import { describeBreaker, openBreakers, stops } from './breakers.ts';
import type { Fleet } from './fleet.ts';
import { fleetPrices, pricesOf } from './prices.ts';
import { spotStanding } from './spot.ts';

export type ClassState =
  | ({ readonly kind: 'ready'; readonly nodeClass: NodeClass } & ResolvedClass)
  | { readonly kind: 'unusable'; readonly reason: string; readonly message: string }
  /** The class has changed, and the provider has not answered yet. */
  | { readonly kind: 'resolving' };

export interface PoolState {
  readonly name: string;
  readonly pool: NodePool;
  readonly classState: ClassState;
  /** Changes whenever an overlay does. */
  readonly overlays: string;
  /** This stays the same object until one of its inputs changes. */
  readonly shapes: PoolShapes;
}

/** Why the cloud lately refused an offering, if it did. */
export type Refusals = (nodeClass: NodeClass, shape: PromisedNode) => string | undefined;

/** A fleet has this while no cloud has refused anything, which spares a look at each shape. */
export const NO_REFUSALS: Refusals = () => undefined;

const allAvailable = (): undefined => undefined;

const PAUSED_POOL = `launches are paused; remove ${PAUSED} from the pool to resume`;
/** How long after its pause a gang's failure still counts against a zone. */
const GANG_FAILURE_LASTS = HOUR;

const knownWithheld = new WeakMap<PoolShapes, ReadonlyMap<string, string>>();

/** Why the pool's class will not launch some of its shapes, by their `stockKey`. */
export function withheldOfferings({ classState, shapes }: PoolState): ReadonlyMap<string, string> {
  const known = knownWithheld.get(shapes);
  if (known) return known;
  const ofClass = new Map<string, string>();
  for (const { name, offerings } of classState.kind === 'ready' ? classState.instanceTypes : []) {
    for (const { withheld, zone, capacityType, labels = {} } of offerings)
      if (withheld) ofClass.set(stockKey({ instanceType: name, zone, capacityType, labels }), withheld);
  }
  const own = new Set(ofClass.size > 0 ? shapes.shapes.map(stockKey) : []);
  const reasons = new Map([...ofClass].filter(([key]) => own.has(key)));
  knownWithheld.set(shapes, reasons);
  return reasons;
}

/** Says why a shape of the pool may not be launched just now. */
export function unavailability(
  { now, refusalOf, claims }: Pick<Fleet, 'now' | 'refusalOf' | 'claims'>,
  state: PoolState,
): (shape: PromisedNode) => string | undefined {
  const { pool, classState } = state;
  if (pauses(pool.metadata, 'launches')) return () => PAUSED_POOL;
  if (classState.kind !== 'ready') return allAvailable;
  if (classState.paused) return () => classState.paused;
  const paused = currentBackoffs(state).filter((backoff) => isPaused(backoff, now));
  const open = openBreakers(state, claims, now);
  const withheld = withheldOfferings(state);
  if (paused.length + open.length + withheld.size === 0 && refusalOf === NO_REFUSALS) return allAvailable;
  return (shape) => {
    const rule = withheld.size > 0 && withheld.get(stockKey(shape));
    if (rule) return rule;
    const breaker = open.find((each) => stops(each, shape));
    if (breaker) return describeBreaker(breaker);
    const pause = paused.find((backoff) => covers(backoff, shape));
    return pause ? describePause(pause) : refusalOf(classState.nodeClass, shape);
  };
}

export function removalsArePaused({ pool, classState }: PoolState): boolean {
  return pauses(pool.metadata, 'removals') || Boolean(classState.kind === 'ready' && classState.paused);
}

export function gangBackoffsOf({ status }: NodePool, now: number): StoredGangBackoff[] {
  return (status?.gangSetbacks ?? []).filter(({ until }) => now < Date.parse(until) + GANG_FAILURE_LASTS);
}

/** Pools of one class share its offerings, so each is looked up once for all of them. */
function oncePerOffering(refusalOf: Refusals): Refusals {
  if (refusalOf === NO_REFUSALS) return refusalOf;
  const byClass = new Map<NodeClass, Map<string, string | undefined>>();
  return (nodeClass, shape) => {
    const known = byClass.get(nodeClass) ?? new Map<string, string | undefined>();
    if (!known.has(shape.id)) byClass.set(nodeClass, known.set(shape.id, refusalOf(nodeClass, shape)));
    return known.get(shape.id);
  };
}

/** A group's stock also lags behind the nodes that have just joined it, so its claims are counted against its maximum. */
function underCeilings(stock: Stock, { classState }: PoolState, claims: Fleet['claims']): Stock {
  if (stock.size === 0 || classState.kind !== 'ready') return stock;
  const capped = new Map(stock);
  for (const { name, maximum = Infinity } of classState.instanceTypes.flatMap(({ group }) => group ?? [])) {
    const members = claims.filter(({ shape, deletedAt }) => groupOf(shape) === name && !deletedAt).length;
    const left = stock.get(name);
    if (left) capped.set(name, Math.max(0, Math.min(left, maximum - members)));
  }
  return capped;
}

/** A fixed pool may have one node more than it keeps, or `limits.nodes: 3` would never let three be replaced. */
function withSurge(limits: Pool['limits'], pool: NodePool): Pool['limits'] {
  const wanted = wantedNodes(pool);
  return wanted && limits.nodes === wanted ? { ...limits, nodes: wanted + 1 } : limits;
}

const knownClosures = new WeakMap<PoolShapes, Pick<Pool, 'unavailable' | 'withheld'>>();

/** Withholds all that a fixed pool offers. */
function closureOf({ pool, shapes }: PoolState): Pick<Pool, 'unavailable' | 'withheld'> {
  const reason = `it has replicas: ${pool.spec.replicas}, and launches no node for a pod. Raise its replicas, or add a pool that has none`;
  const closure = knownClosures.get(shapes) ?? {
    unavailable: new Map(shapes.shapes.map(({ offeringId }) => [offeringId, reason])),
    withheld: new Set([reason]),
  };
  knownClosures.set(shapes, closure);
  return closure;
}

/** The pools as the planner sees them when it buys for pods, which it never does in a fixed pool. */
export function launchablePools(
  fleet: Fleet,
  claims = fleet.claims,
  states = [...fleet.pools.values()],
): Pool[] {
  return poolStandings(fleet, claims, states).map((pool, at) => {
    const state = states[at];
    return state && isFixed(state.pool) ? { ...pool, ...closureOf(state) } : pool;
  });
}

/** What each pool could launch, with `claims` counted against its limits and against commitments. */
export function poolStandings(
  fleet: Fleet,
  claims = fleet.claims,
  states = [...fleet.pools.values()],
): Pool[] {
  const { spendOf, left } = claims === fleet.claims ? pricesOf(fleet) : fleetPrices(fleet, claims);
  // A provider's count of available machines lags behind launches, so each claim is subtracted from it until its
  // Node exists.
  const inFlight = claims.filter(
    ({ registered, adopted, deletedAt }) => !registered && !adopted && !deletedAt,
  );
  const refusalOf = oncePerOffering(fleet.refusalOf);
  return states.map((state) => {
    const whyNot = unavailability({ now: fleet.now, refusalOf, claims }, state);
    const unavailable = new Map<string, string>();
    for (const shape of whyNot === allAvailable ? [] : state.shapes.shapes) {
      const reason = whyNot(shape);
      if (reason) unavailable.set(shape.offeringId, reason);
    }
    const pool = plannerPool(state.pool, state.shapes, spendOf(state.name), unavailable, left);
    const gangBackoffs = gangBackoffsOf(state.pool, fleet.now).map((backoff) => ({
      ...backoff,
      bars: fleet.now < Date.parse(backoff.until),
    }));
    const withheld = new Set(withheldOfferings(state).values());
    const spot = pool.spot && spotStanding(fleet, state, claims);
    return {
      ...pool,
      limits: withSurge(pool.limits, state.pool),
      stock: underCeilings(afterDrawing(pool.stock, inFlight), state, claims),
      gangBackoffs,
      withheld,
      spot,
    };
  });
}
