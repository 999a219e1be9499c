import { findCondition } from '../api/conditions.ts';
import { canWait, isLeaving, type ClaimRecord } from '../capacity/claim-record.ts';
import { stops, trippedBreakers } from '../fleet/breakers.ts';
import { claimsByPool, hostOf, nextExpiry, perFleet, type Fleet } from '../fleet/fleet.ts';
import { runsNothing, workloadsOf } from '../fleet/host.ts';
import { outdatedAt, outdatedNodes, type Cause } from '../fleet/outdated.ts';
import { poolStandings, removalsArePaused, type PoolState } from '../fleet/pools.ts';
import { replicaCounts } from '../fleet/replicas.ts';
import { assignmentOf, reschedulablePods } from '../fleet/state-nodes.ts';
import { compareText } from '../model/digest.ts';
import { pushTo } from '../model/grouped.ts';
import { cannotResume } from '../model/pod-record.ts';
import type { Planner } from '../planner/planner.ts';
import { brokenLimit, whyUnavailable } from '../planner/pool.ts';
import type { Plan } from '../planner/types.ts';
import { doubledDelay } from '../runtime/backoff.ts';
import { HOUR, MINUTE, SECOND } from '../runtime/clock.ts';
import { Budgets } from './budgets.ts';
import { requeueAt, type Command, type Why } from './command.ts';
import { commitmentsFor } from './launch.ts';
import { competesWithPendingPods } from './moves.ts';
import {
  budgetRefusal,
  evictedAndPending,
  nodeProtection,
  podProtection,
  protectionsEnd,
  startsAhead,
} from './obstacles.ts';
import { isRolling, planSuccession } from './replicas.ts';

/** One pass plans for at most this many nodes, so those that cannot be replaced are tried again in turn. */
const MOST_PLANS = 20;
const NEXT_TURN = MINUTE;
/** More unhealthy nodes than this share, rounded up, point to a fault that new nodes would have too. */
const MOST_UNHEALTHY = 0.2;
/** How long a node is left alone after its removal was called off, and after a pod started ahead of it never turned Ready. */
const RETRY_AFTER = { calledOff: 15 * SECOND, failedSurge: { first: 30 * MINUTE, max: 24 * HOUR } };
const NEW_POD_NOT_READY: Why = {
  reason: 'NewPodNotReady',
  message: 'a pod that was started to take over from one of its pods never turned Ready',
};

interface Due {
  readonly claim: ClaimRecord;
  readonly cause: Cause;
  readonly state: PoolState;
}

/** Sets a condition of a claim, or with no `why` clears it if it is set. */
function report(
  claim: ClaimRecord,
  type: 'Outdated' | 'ReplacementBlocked',
  why: Why | undefined,
): Command[] {
  const present = findCondition(claim.conditions, type);
  const isSet = present?.status === 'True';
  if (why ? isSet && present.reason === why.reason && present.message === why.message : !isSet) return [];
  const finding = {
    type,
    holds: Boolean(why),
    reason: why?.reason ?? (type === 'Outdated' ? 'Current' : 'NotBlocked'),
    message: why?.message,
  };
  return [{ kind: 'report', claim, findings: [finding] }];
}

const epidemics = perFleet((fleet) => {
  const byPool = new Map<string, Why>();
  for (const pool of fleet.pools.keys()) {
    const own = claimsByPool(fleet)
      .get(pool)
      .filter(({ initializedAt }) => initializedAt !== undefined);
    const ill = own.filter((claim) => !hostOf(fleet, claim)?.node.ready).length;
    const message = `${ill} of the pool's ${own.length} nodes are unhealthy, which is over ${MOST_UNHEALTHY * 100}%`;
    if (ill > Math.ceil(own.length * MOST_UNHEALTHY))
      byPool.set(pool, { reason: 'TooManyUnhealthy', message });
  }
  return byPool;
});

/** What keeps an outdated node from being replaced just now, other than its pool's budgets and a lack of room. */
export function obstacleTo(fleet: Fleet, { claim, cause, state }: Due, drainFirst = false): Why | undefined {
  const host = hostOf(fleet, claim);
  // A rolling replacement stops too, since its new nodes may be the unhealthy ones. Ending a dead machine that runs
  // nothing does no harm.
  const isScaledDown = cause.reason === 'ScaledDown';
  const isExempt =
    cause.reason === 'PoolDeleted' || ((isScaledDown || cause.reason === 'Unhealthy') && runsNothing(host));
  const epidemic = isExempt ? undefined : epidemics(fleet).get(claim.pool);
  if (epidemic) return epidemic;
  // With a grace period, no pod can hold an outdated node for ever.
  const hasDeadline = !isScaledDown && state.pool.spec.template.spec.terminationGracePeriod !== undefined;
  const pods = hasDeadline ? [] : workloadsOf(host);
  const protection = nodeProtection(fleet, claim) ?? podProtection(fleet, pods, cause);
  if (protection) return { reason: 'Protected', message: protection };
  const maySurge = startsAhead({ ...cause, drainFirst });
  // The pods of a dead node spend their budget just by being there, and may still be evicted.
  const refusal = cause.reason === 'Unhealthy' ? undefined : budgetRefusal(fleet, pods, { maySurge });
  if (refusal) return { reason: 'PodDisruptionBudget', message: refusal.message };
  const pending = canWait(cause) && !runsNothing(host) && evictedAndPending(fleet).get(claim.pool);
  return pending
    ? { reason: 'PodsPending', message: `pod ${pending.id} has had no node since an eviction` }
    : undefined;
}

/**
 * Picks the outdated nodes that should take no new pods, so that a stream of Jobs cannot keep them for ever. New
 * work then needs new nodes. So a pool that cannot launch closes no node, and a pool at its limit closes only as
 * many as its budget allows. So does a fixed pool, besides the nodes that it has too many of.
 */
function nodesToClose(fleet: Fleet, due: readonly Due[]): Set<ClaimRecord> {
  const budgets = new Budgets(fleet);
  const closing = new Map<string, ClaimRecord[]>();
  const surplus: ClaimRecord[] = [];
  for (const { claim, cause, state } of due) {
    const waits =
      claim.closed || podProtection(fleet, workloadsOf(hostOf(fleet, claim)), cause) !== undefined;
    const mayClose = claim.closed ? !removalsArePaused(state) : budgets.allowed(claim.pool, cause.reason) > 0;
    if (!waits || !mayClose || nodeProtection(fleet, claim)) continue;
    if (cause.reason === 'ScaledDown') surplus.push(claim);
    else if (
      !trippedBreakers(state).some((breaker) => stops(breaker, claim.shape)) &&
      canWait(cause) &&
      !epidemics(fleet).has(claim.pool)
    )
      pushTo(closing, claim.pool, claim);
  }
  const states = [...fleet.pools.values()].filter(({ name }) => closing.has(name));
  const chosen = (states.length > 0 ? poolStandings(fleet, fleet.claims, states) : []).flatMap((pool) => {
    const available = pool.shapes.filter((shape) => !whyUnavailable(pool, shape));
    const isFull = available.every((shape) => brokenLimit(pool, shape));
    const isFixed = replicaCounts(fleet).has(pool.name);
    const waitsForRoom = fleet.pools.get(pool.name)?.pool.spec.disruption.whenFull === 'Wait';
    // A fixed pool's closed node would stand empty for as long as it can have no successor.
    if (available.length === 0 || (isFixed && isFull && waitsForRoom && !isRolling(fleet, pool.name)))
      return [];
    const most = isFull || isFixed ? Math.max(1, budgets.allowed(pool.name, 'Drifted')) : Infinity;
    return closing.get(pool.name)?.slice(0, most) ?? [];
  });
  return new Set([...chosen, ...surplus]);
}

/** The node, and for drift and expiry all others that its gangs run on, so that a gang is broken only once. */
function withItsGangs(fleet: Fleet, { claim, cause }: Due): ClaimRecord[] {
  // Another project's gang takes along only nodes that are outdated too.
  const gangsOn = (each: ClaimRecord): string[] =>
    workloadsOf(hostOf(fleet, each)).flatMap((pod) =>
      !pod.deletedAt &&
      cannotResume(pod, fleet.now) &&
      (!pod.shape.gang?.implied || outdatedNodes(fleet).has(each.uid))
        ? (pod.shape.gang?.id ?? [])
        : [],
    );
  const group = new Set([claim]);
  for (const member of canWait(cause) && cause.reason !== 'ScaledDown' ? group : []) {
    const gangs = gangsOn(member);
    for (const other of gangs.length > 0 ? fleet.claims : [])
      if (!isLeaving(other) && gangsOn(other).some((id) => gangs.includes(id))) group.add(other);
  }
  return [...group];
}

const firstReason = ({ unplaced: [first] }: Plan): string =>
  first ? `${first.pod.id}: ${first.reason}` : '';

/** Retires the node if its pods have somewhere to go. Otherwise it says what is in the way, or waits with no commands. */
async function replace(fleet: Fleet, planner: Planner, due: Due, budgets: Budgets): Promise<Command[] | Why> {
  const { claim, cause, state } = due;
  const { staying = 0, wanted = 0 } = replicaCounts(fleet).get(claim.pool) ?? {};
  if (staying < wanted && canWait(cause))
    return { reason: 'NoReplacement', message: `its pool has only ${staying} of its ${wanted} nodes` };
  const from = withItsGangs(fleet, due);
  for (const other of from.slice(1)) {
    const own = fleet.pools.get(other.pool);
    const obstacle =
      own && budgets.allowed(other.pool, cause.reason) > 0
        ? obstacleTo(fleet, { claim: other, cause, state: own })
        : { reason: 'Protected', message: 'its pool allows no removal' };
    if (obstacle) return { ...obstacle, message: `its gang also runs on ${other.name}: ${obstacle.message}` };
  }
  const retire = (message: string, drainFirst: boolean): Command[] =>
    from.map((each) => ({
      kind: 'retire',
      claim: each,
      retirement: {
        reason: cause.reason,
        message: each === claim ? message : `it runs a gang together with ${claim.name}, and ${message}`,
        queued: false,
        drainFirst,
        group: from.length > 1 ? claim.uid : undefined,
      },
    }));

  const pods = from.flatMap((each) => reschedulablePods(hostOf(fleet, each), cause, fleet.now));
  const { plan, obstacle: noSuccessor } = await planSuccession(fleet, planner, { pods, from, buying: 'now' });
  if (await competesWithPendingPods(fleet, planner, plan)) return [];
  if (plan.unplaced.length === 0 && !noSuccessor)
    return [...retire(cause.message, false), ...commitmentsFor(fleet, plan)];

  // Only a removal that can wait is checked further. A deleted pool's node must go anyway, and a dead node's pods
  // already have nowhere to run. Whoever scales a pool down has chosen to do without the room.
  if (canWait(cause) && cause.reason !== 'ScaledDown') {
    if (isRolling(fleet, claim.pool)) return [];
    const { plan: afterwards, obstacle } = await planSuccession(fleet, planner, {
      pods,
      from,
      buying: 'once-gone',
    });
    if (obstacle || afterwards.unplaced.length > 0)
      return { reason: 'NoReplacement', message: obstacle ?? firstReason(afterwards) };
    if (state.pool.spec.disruption.whenFull === 'Wait')
      return {
        reason: 'PoolFull',
        message: `${noSuccessor ?? firstReason(plan)} Or set disruption.whenFull to DrainFirst.`,
      };
    // The pods of the last node that was drained first have no node until its replacement is up.
    const booting = claimsByPool(fleet)
      .get(claim.pool)
      .filter(({ initializedAt }) => initializedAt === undefined);
    if (
      booting.length >= budgets.left(claim, cause.reason) ||
      (await competesWithPendingPods(fleet, planner, afterwards))
    )
      return [];
  }
  const lack =
    cause.reason === 'ScaledDown'
      ? 'some of its pods have nowhere to go'
      : 'with no room for a replacement, it is drained first';
  return obstacleTo(fleet, due, true) ?? retire(`${cause.message}; ${lack}`, true);
}

/**
 * Removes machines that are outdated before they are up, as after a rollback, if no pod runs on them or waits for
 * them.
 */
function stillborn(fleet: Fleet): Command[] {
  const booting = fleet.claims.filter(
    (claim) =>
      claim.initializedAt === undefined &&
      !claim.adopted &&
      !claim.gang &&
      outdatedNodes(fleet).has(claim.uid),
  );
  return (booting.length > 0 ? assignmentOf(fleet).nodes : []).flatMap(
    ({ claim, host, assigned }): Command[] => {
      const [why, state] = [outdatedNodes(fleet).get(claim?.uid ?? ''), fleet.pools.get(claim?.pool ?? '')];
      if (!claim || !why || !state || !booting.includes(claim) || removalsArePaused(state)) return [];
      const isUnused = assigned.length === 0 && runsNothing(host) && !nodeProtection(fleet, claim);
      return isUnused ? [{ kind: 'remove', claims: [claim], why, unlessPodsChanged: true, idle: true }] : [];
    },
  );
}

/** Marks the nodes that are drifted, expired, unhealthy, surplus or without a pool, and retires the next that can go. */
export async function decideReplacement(fleet: Fleet, planner: Planner): Promise<Command[]> {
  const commands = stillborn(fleet);
  const running = fleet.claims.filter(
    ({ initializedAt, deletedAt }) => initializedAt !== undefined && !deletedAt,
  );
  const due: Due[] = [];
  for (const claim of running.toSorted((a, b) => a.createdAt - b.createdAt || compareText(a.name, b.name))) {
    const [cause, state] = [outdatedNodes(fleet).get(claim.uid), fleet.pools.get(claim.pool)];
    commands.push(...(state ? report(claim, 'Outdated', cause) : []));
    if (!cause || isLeaving(claim)) commands.push(...report(claim, 'ReplacementBlocked', undefined));
    else if (state && !claim.gang) due.push({ claim, cause, state });
  }

  const closing = nodesToClose(fleet, due);
  for (const claim of running.filter((each) => !isLeaving(each) && each.closed !== closing.has(each)))
    commands.push({ kind: 'update', claim, spec: { closed: !claim.closed } });

  const budgets = new Budgets(fleet);
  const surgesAt = ({ claim: { uid } }: Due): number => {
    const { count = 0, lastAt = -Infinity } = fleet.history.failedSurges(uid) ?? {};
    return lastAt + doubledDelay(RETRY_AFTER.failedSurge, count);
  };
  const retryAt = (each: Due): number =>
    Math.max((fleet.history.sparedAt(each.claim.uid) ?? -Infinity) + RETRY_AFTER.calledOff, surgesAt(each));
  const ready = due.filter((each) => {
    const obstacle = obstacleTo(fleet, each) ?? (fleet.now < surgesAt(each) ? NEW_POD_NOT_READY : undefined);
    const hasTurn = budgets.left(each.claim, each.cause.reason) > 0;
    const wasPlannedFor = ['NoReplacement', 'PoolFull'].includes(
      findCondition(each.claim.conditions, 'ReplacementBlocked')?.reason ?? '',
    );
    if (obstacle || (!hasTurn && !wasPlannedFor))
      commands.push(...report(each.claim, 'ReplacementBlocked', obstacle));
    return !obstacle && hasTurn && fleet.now >= retryAt(each);
  });
  // A node whose drain will wait for a Job must not take the budget from one that can go at once.
  const start =
    ready.length > MOST_PLANS ? (Math.floor(fleet.now / NEXT_TURN) * MOST_PLANS) % ready.length : 0;
  const turn = [...ready.slice(start), ...ready.slice(0, start)].sort(
    (a, b) => Number(closing.has(a.claim)) - Number(closing.has(b.claim)),
  );
  for (const each of turn.slice(0, MOST_PLANS)) {
    const outcome = await replace(fleet, planner, each, budgets);
    if (!Array.isArray(outcome)) commands.push(...report(each.claim, 'ReplacementBlocked', outcome));
    else if (outcome.length > 0) return [...outcome, ...commands];
  }

  const pools = new Set(due.map(({ claim }) => claim.pool));
  const again = [
    ...running.flatMap((claim) => outdatedAt(fleet, claim)),
    ...due.flatMap((each) => [retryAt(each), ...protectionsEnd(fleet, each.claim)]),
    ...[...pools].flatMap((pool) => budgets.changesAt(pool)),
    due.length > 0 ? nextExpiry(fleet) : undefined,
    ready.length > MOST_PLANS ? fleet.now + NEXT_TURN : undefined,
  ];
  return [...commands, ...requeueAt(fleet, again)];
}
