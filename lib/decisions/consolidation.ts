import { isFixed, shrinksWhenEmpty, type NodePool } from '../api/node-pool.ts';
import { isLeaving, type ClaimRecord } from '../capacity/claim-record.ts';
import type { PromisedNode } from '../capacity/node-shape.ts';
import { shareOfNode } from '../capacity/prices.ts';
import { hasReservations } from '../capacity/reservations.ts';
import type { Supply } from '../fleet/demand.ts';
import { whyDevicesPin } from '../fleet/devices.ts';
import { claimsByPool, hostOf, nextExpiry, perFleet, soonest, type Fleet } from '../fleet/fleet.ts';
import { Host, runsNothing, workloadsOf } from '../fleet/host.ts';
import { whyGroupKeeps, withinFloors } from '../fleet/node-groups.ts';
import { fleetPrices, priceOf, pricesOf } from '../fleet/prices.ts';
import { spotWarnings } from '../fleet/spot.ts';
import { closed, reschedulablePods, type StateNode } from '../fleet/state-nodes.ts';
import { compareText } from '../model/digest.ts';
import { parseDuration } from '../model/duration.ts';
import { counted } from '../model/messages.ts';
import { formatPrice } from '../model/money.ts';
import { ownerId, type PodRecord } from '../model/pod-record.ts';
import { sameTaint, UNSCHEDULABLE_TAINT } from '../model/taints.ts';
import type { Planner } from '../planner/planner.ts';
import { PAYBACK_HOURS, type Candidate, type Repack, type RepackProblem } from '../planner/repack.ts';
import { capacityPoolOf, isSpot } from '../planner/spot.ts';
import type { Pool } from '../planner/types.ts';
import { HOUR, MINUTE } from '../runtime/clock.ts';
import { Budgets } from './budgets.ts';
import { requeueAt, type Command } from './command.ts';
import { commitmentsFor } from './launch.ts';
import { competesWithPendingPods, snapshotForMove, supplyForMove } from './moves.ts';
import {
  budgetRefusal,
  evictedAndPending,
  nodeProtection,
  podProtection,
  protectionsEnd,
} from './obstacles.ts';

/**
 * A node whose removal was called off is left alone for this long, so that it is not marked and unmarked over and
 * over.
 */
const SPARED_FOR = 5 * MINUTE;
/** One search looks at this many nodes, and the next starts half as many further on. */
export const WINDOW = 32;
/**
 * The least that an eviction costs. Even with `evictionCost: 0`, doubling the price must end a series of moves that
 * save nothing.
 */
const LEAST_EVICTION_COST = 0.0001;
const JUST_MOVED = { within: HOUR, factor: 4 };
/**
 * A Deployment that has changed its size twice lately will soon do so again. That fills the room which a repack would
 * save, or removes the pods with no eviction.
 */
const STILL_SCALING = { within: 30 * MINUTE, factor: 4 };
const BEING_RECLAIMED = 'the cloud is taking its machines back';
const CAUSE = { reason: 'Underutilized' } as const;

/**
 * Turns a value into a factor by its order of magnitude: 1 at 0, 2 at 9 and 4 at 999. A negative value gives the
 * inverse.
 */
const byMagnitude = (value: number): number => (1 + Math.log10(1 + Math.abs(value))) ** Math.sign(value);

function scalingEndsAt({ history, lookups }: Fleet, { owner, shape: { namespace } }: PodRecord): number {
  const deployment =
    owner?.kind === 'ReplicaSet' && lookups.replicaSets.get(`${namespace}/${owner.name}`)?.deployment;
  const [, lastButOne = -Infinity] = deployment ? history.rescaledAt(`${namespace}/${deployment}`) : [];
  return lastButOne + STILL_SCALING.within;
}

/**
 * The dollars that evicting a pod must earn back. It doubles each time that the pod is moved for a saving, so a
 * steady workload comes to rest even where the scheduler undoes each plan.
 */
function evictionPrice(fleet: Fleet, { spec }: NodePool, pod: PodRecord): number {
  const { now, history } = fleet;
  const base = Math.max(LEAST_EVICTION_COST, pod.balloonUid ? 0 : Number(spec.disruption.evictionCost));
  const { count = 0, lastAt = -Infinity } = history.movesOf(pod.uid) ?? {};
  const recency = Math.max(
    now < lastAt + JUST_MOVED.within ? JUST_MOVED.factor : 1,
    now < scalingEndsAt(fleet, pod) ? STILL_SCALING.factor : 1,
  );
  return base * byMagnitude(pod.shape.priority) * byMagnitude(pod.deletionCost ?? 0) * 2 ** count * recency;
}

export interface Considered {
  readonly claim: ClaimRecord;
  readonly host: Host;
  readonly pool: NodePool;
  /** When its pods will have stayed the same for long enough. */
  readonly quietAt: number;
}

/** Returns the working nodes for which nothing is planned. */
export function settledNodes(fleet: Fleet): Considered[] {
  const nominated = new Set(fleet.unbound.map(({ nominatedNodeName }) => nominatedNodeName));
  return fleet.claims.flatMap((claim) => {
    const [host, pool] = [hostOf(fleet, claim), fleet.pools.get(claim.pool)?.pool];
    if (!host?.node.ready || !pool || pool.metadata.deletionTimestamp || claim.initializedAt === undefined)
      return [];
    if (isLeaving(claim) || hasReservations(claim) || nominated.has(host.node.name)) return [];
    const since = Math.max(claim.initializedAt, fleet.history.quietSince(host.node.name));
    return { claim, host, pool, quietAt: since + parseDuration(pool.spec.disruption.consolidateAfter) };
  });
}

/** Removes empty nodes, the dearest first, since a budget may not allow them all. */
export function removeEmpty(fleet: Fleet, nodes: readonly Considered[]): Command[] {
  const budgets = new Budgets(fleet);
  const retirement = {
    reason: 'Empty',
    message: 'it runs no pods but those of DaemonSets',
    queued: false,
    drainFirst: false,
  } as const;
  const mayGo = withinFloors(fleet);
  return nodes
    .flatMap(({ claim, host }) => (runsNothing(host) ? claim : []))
    .sort((a, b) => priceOf(fleet, b) - priceOf(fleet, a))
    .flatMap((claim): Command[] => {
      if (budgets.left(claim, 'Empty') <= 0 || !mayGo(claim)) return [];
      budgets.spend(claim);
      return [{ kind: 'retire', claim, retirement }];
    });
}

/**
 * Returns the pools that may start a repack. A pool has one at a time, and none while pods that it evicted are
 * pending. Pools do not wait for each other.
 */
function poolsThatMayRepack(fleet: Fleet): Set<string> {
  const isRepacking = ({ retirement, deletedAt }: ClaimRecord): boolean =>
    retirement?.reason === 'Underutilized' && !deletedAt;
  const names = [...fleet.pools.values()]
    .filter(({ pool }) => pool.spec.disruption.consolidationPolicy === 'WhenEmptyOrUnderutilized')
    .map(({ name }) => name);
  return new Set(
    names.filter(
      (name) => !evictedAndPending(fleet).has(name) && !claimsByPool(fleet).get(name).some(isRepacking),
    ),
  );
}

export type Ranked = Considered & Pick<Candidate, 'evictionPrice'>;

const repackLimits = perFleet((fleet) => ({
  budgets: new Budgets(fleet),
  pools: poolsThatMayRepack(fleet),
  shortOfPods: new Set(fleet.unbound.flatMap((pod) => (pod.balloonUid ? [] : (ownerId(pod) ?? [])))),
}));

/** Says why a node's pods may not be moved, whatever that would save. `plan --repack` prints the answer. */
export function whyNotRepacked(fleet: Fleet, { claim, host, pool }: Considered): string | undefined {
  const { budgets, pools, shortOfPods } = repackLimits(fleet);
  if (pool.spec.disruption.consolidationPolicy === 'WhenEmpty')
    return `pool ${claim.pool} has consolidationPolicy: WhenEmpty`;
  if (!pools.has(claim.pool)) return `pool ${claim.pool} is still moving other pods`;
  if (budgets.left(claim, 'Underutilized') <= 0) return `the budgets of pool ${claim.pool} allow no removal`;
  if (fleet.now < (fleet.history.sparedAt(claim.uid) ?? -Infinity) + SPARED_FOR)
    return 'its removal was just called off';
  // A cordoned node is left alone, since an admin may be working on it.
  if (host.node.taints.some((taint) => sameTaint(taint, UNSCHEDULABLE_TAINT))) return 'it is cordoned';
  const pods = workloadsOf(host);
  const leaving = pods.find((pod) => pod.deletedAt || pod.surge);
  if (leaving) return `pod ${leaving.id} is about to end`;
  const short = pods.find((pod) => shortOfPods.has(ownerId(pod) ?? ''));
  if (short) return `the owner of pod ${short.id} has another pod pending`;
  return (
    whyGroupKeeps(fleet, claim) ??
    podProtection(fleet, pods, CAUSE) ??
    whyDevicesPin(fleet, pods) ??
    budgetRefusal(fleet, pods, { maySurge: true })?.message
  );
}

/** The dollars that evicting all of a node's pods must earn back. */
export function emptyingPrice(fleet: Fleet, { host, pool }: Considered): number {
  return workloadsOf(host).reduce((total, pod) => total + evictionPrice(fleet, pool, pod), 0);
}

/** Returns the nodes whose pods may be moved. Those whose waste most exceeds the price of emptying them come first. */
export function rankCandidates(fleet: Fleet, nodes: readonly Considered[]): Ranked[] {
  const ranked = nodes.flatMap((node) => {
    const { claim, host } = node;
    const pods = workloadsOf(host);
    // In a fleet of Jobs this is the usual obstacle, and the quickest to see.
    if (pods.length === 0 || podProtection(fleet, pods, CAUSE) || whyNotRepacked(fleet, node)) return [];
    const worth = priceOf(fleet, claim) * PAYBACK_HOURS;
    const price = emptyingPrice(fleet, node);
    const promise = worth * (1 - shareOfNode(host.used, host.view.allocatable)) - price;
    // Under a commitment, a cheap node's removal may pass its share on to a dear one.
    const couldPay = worth > price || pricesOf(fleet).charges.get(claim.name)?.commitment !== undefined;
    return couldPay ? { ...node, evictionPrice: price, promise } : [];
  });
  // A repack may remove any of its candidates, so a group gives no more than it can spare.
  const mayGo = withinFloors(fleet);
  return ranked
    .sort((a, b) => b.promise - a.promise || compareText(a.claim.name, b.claim.name))
    .filter(({ claim }) => mayGo(claim));
}

/**
 * Returns where a repack may move pods. Unused nodes are left out: they are about to be removed with no eviction,
 * so moving pods there would save nothing. So is spot that the cloud is taking back, be it running or new.
 */
function supplyForRepack(fleet: Fleet): Supply {
  const isSpare = ({ claim, host, assigned }: StateNode): boolean => {
    const pool = claim && fleet.pools.get(claim.pool)?.pool;
    if (!pool || assigned.length > 0 || !runsNothing(host) || nodeProtection(fleet, claim)) return false;
    return shrinksWhenEmpty(pool) && !whyGroupKeeps(fleet, claim);
  };
  const { nodes, pools } = supplyForMove(fleet);
  const warned = new Set(spotWarnings(fleet).map(capacityPoolOf));
  const isWarned = (shape: PromisedNode | undefined): boolean =>
    shape !== undefined && isSpot(shape) && warned.has(capacityPoolOf(shape));
  const withoutWarned = (pool: Pool): Pool => {
    const barred = pool.shapes
      .filter(isWarned)
      .map(({ offeringId }) => [offeringId, BEING_RECLAIMED] as const);
    return { ...pool, unavailable: new Map([...pool.unavailable, ...barred]) };
  };
  return {
    pools: warned.size > 0 ? pools.map(withoutWarned) : pools,
    nodes: nodes.map((node) => (isSpare(node) || isWarned(node.claim?.shape) ? closed(node) : node)),
  };
}

export function repackProblem(fleet: Fleet, window: readonly Ranked[], singles: number): RepackProblem {
  const pods = window.map(({ host }) => reschedulablePods(host, CAUSE, fleet.now));
  const commitments = fleet.overlays.compiled.flatMap(({ name, commitment }) =>
    commitment === undefined ? [] : { name, commitment },
  );
  const competing =
    commitments.length > 0
      ? fleet.claims.filter((claim) => !isLeaving(claim))
      : window.map(({ claim }) => claim);
  return {
    snapshot: snapshotForMove(fleet, pods.flat(), supplyForRepack(fleet)),
    candidates: window.map(({ claim, host, evictionPrice: price }, index) => ({
      name: host.node.name,
      machine: claim.name,
      pool: claim.pool,
      offering: {
        instanceType: claim.shape.instanceType,
        capacityType: claim.shape.capacityType,
        zone: claim.shape.zone,
      },
      pods: pods[index]?.map(({ id }) => id) ?? [],
      evictionPrice: price,
    })),
    singles,
    machines: fleetPrices(fleet, competing).machines,
    commitments,
  };
}

/** Marks the nodes of a repack for removal. Those beyond a pool's budget wait their turn in a queue. */
function startRepack(fleet: Fleet, claims: readonly ClaimRecord[], { plan, saving }: Repack): Command[] {
  const room =
    plan.nodes.length > 0 ? `${counted(plan.nodes.length, 'new node')} and free room` : 'free room';
  const message = `moving the pods of ${counted(claims.length, 'node')} to ${room} saves ${formatPrice(saving)}`;
  const budgets = new Budgets(fleet);
  const retirements = claims.map((claim): Command => {
    const queued = budgets.left(claim, 'Underutilized') <= 0;
    if (!queued) budgets.spend(claim);
    return { kind: 'retire', claim, retirement: { ...CAUSE, message, queued, drainFirst: false } };
  });
  return [...retirements, ...commitmentsFor(fleet, plan)];
}

/** Where the search stands in a fleet too large for one. */
export interface SearchRound {
  /** How many searches there have been since the last that found something. It picks the nodes to look at. */
  readonly round: number;
  /** How many of those searches saw the fleet as it is now. */
  readonly unchanged: number;
}

/** Removes empty nodes, and else repacks others when the saving is worth the evictions. */
export async function decideConsolidation(
  fleet: Fleet,
  planner: Planner,
  { round, unchanged }: SearchRound,
): Promise<Command[]> {
  const settled = settledNodes(fleet).filter(({ pool }) => !isFixed(pool));
  const quiet = settled.filter(({ claim, quietAt }) => fleet.now >= quietAt && !nodeProtection(fleet, claim));
  const empty = removeEmpty(fleet, quiet);
  if (empty.length > 0) return empty;

  const ranked = rankCandidates(fleet, quiet);
  const step = ranked.length > WINDOW ? WINDOW / 2 : WINDOW;
  const rounds = Math.ceil(ranked.length / step);
  const start = (round % Math.max(1, rounds)) * step;
  const window = ranked.slice(start, start + WINDOW);
  const found = window.length > 0 ? await planner.repack(repackProblem(fleet, window, step)) : undefined;
  if (found && !(await competesWithPendingPods(fleet, planner, found.plan))) {
    const claims = window
      .filter(({ host }) => found.removed.includes(host.node.name))
      .map(({ claim }) => claim);
    return startRepack(fleet, claims, found);
  }
  if (unchanged + 1 < rounds) return [{ kind: 'requeue', at: fleet.now }];

  const budgets = new Budgets(fleet);
  return requeueAt(fleet, [
    nextExpiry(fleet),
    ...spotWarnings(fleet).map(({ until }) => Date.parse(until)),
    ...[...fleet.pools.keys()].flatMap((pool) => budgets.changesAt(pool)),
    ...settled.map(({ claim, host, quietAt }) =>
      soonest(fleet.now, [
        quietAt,
        (fleet.history.sparedAt(claim.uid) ?? -Infinity) + SPARED_FOR,
        ...protectionsEnd(fleet, claim),
        ...host.pods.map(({ uid }) => (fleet.history.movesOf(uid)?.lastAt ?? -Infinity) + JUST_MOVED.within),
        ...host.pods.map((pod) => scalingEndsAt(fleet, pod)),
      ]),
    ),
  ]);
}
