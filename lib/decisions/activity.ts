// The four states that an operator watches for: pauses, rolls, tripped breakers and blocked drains. `status`, the pools'
// conditions and columns, events, the log and the metrics all show this one derivation. Each `since` is read from an
// object's status, so it outlasts a leader, and is null until a leader has written it.
import { findCondition, type Condition } from '../api/conditions.ts';
import { PAUSED, pauses } from '../api/disruption.ts';
import { CLAIM_FINALIZER, type DrainWait } from '../api/node-claim.ts';
import { isConsolidation, isLeaving, type ClaimRecord } from '../capacity/claim-record.ts';
import { currentBackoffs, describePause, isPaused } from '../fleet/backoffs.ts';
import { BOOT, CLASS, describeBreaker, HEALTH, trippedBreakers } from '../fleet/breakers.ts';
import { claimsByPool, hostOf, perFleet, soonest, type Fleet } from '../fleet/fleet.ts';
import { outdatedNodes } from '../fleet/outdated.ts';
import { removalsArePaused, type PoolState } from '../fleet/pools.ts';
import { compareText } from '../model/digest.ts';
import { Budgets, isDisrupted } from './budgets.ts';

interface PoolActivity {
  readonly pool: string;
  readonly message: string;
  readonly since: string | null;
}

export interface PoolPause extends PoolActivity {
  readonly what: 'launches' | 'removals' | 'all';
}

/** A pool's outdated nodes, on their way to being replaced. */
export interface PoolRoll extends PoolActivity {
  /** All the pool's machines, replacements included. */
  readonly nodes: number;
  readonly outdated: number;
  /** How many of the outdated nodes await their replacement or are being drained. */
  readonly replacing: number;
  /** Null while any of them makes progress. */
  readonly heldBy: {
    readonly reason: string;
    readonly message: string;
    readonly since: string | null;
  } | null;
}

export interface TrippedBreaker extends PoolActivity {
  /** The first four stop launches, `shape` and `gang` bar some offerings for a while, and `unhealthy` stops removals. */
  readonly kind: 'boot' | 'class' | 'health' | 'device' | 'shape' | 'gang' | 'unhealthy';
  /** The device, offering or gang that it is about. For the other kinds, it is the kind. */
  readonly scope: string;
  readonly retryAt: string | null;
}

/** A drain, with the oldest of the things that block it. */
export interface BlockedDrain extends PoolActivity {
  readonly claim: string;
  readonly node: string | null;
  readonly cause: DrainWait['cause'];
  readonly pod: string | null;
  readonly since: string;
  readonly blockers: readonly Omit<DrainWait, 'blocked'>[];
}

export interface FleetActivity {
  readonly pauses: readonly PoolPause[];
  readonly rolls: readonly PoolRoll[];
  readonly breakers: readonly TrippedBreaker[];
  /** The oldest comes first. */
  readonly blockedDrains: readonly BlockedDrain[];
}

function ifHolds(conditions: readonly Condition[] | undefined, type: string): Condition | undefined {
  const condition = findCondition(conditions, type);
  return condition?.status === 'True' ? condition : undefined;
}

const sinceOf = ({ pool }: PoolState, type: string): string | null =>
  ifHolds(pool.status?.conditions, type)?.lastTransitionTime ?? null;

function pauseOf(state: PoolState): PoolPause | undefined {
  const { name: pool, classState } = state;
  const since = sinceOf(state, 'Paused');
  if (classState.kind === 'ready' && classState.paused)
    return { pool, what: 'all', message: `launches and removals are paused: ${classState.paused}`, since };
  const [first, second] = (['launches', 'removals'] as const).filter((each) =>
    pauses(state.pool.metadata, each),
  );
  if (!first) return undefined;
  const message = `${second ? `${first} and ${second}` : first} are paused; remove ${PAUSED} from the pool to resume`;
  return { pool, what: second ? 'all' : first, message, since };
}

/** Takes only the claim, so that `doctor` can call it without reading the fleet. */
export function blockedDrainOf(claim: ClaimRecord, node: string | undefined): BlockedDrain | undefined {
  if (!claim.drainWaits || !claim.deletedAt || !claim.finalizers.includes(CLAIM_FINALIZER)) return undefined;
  const blockers = claim.drainWaits.flatMap(({ blocked, ...wait }) => (blocked ? [wait] : []));
  const [first] = blockers;
  if (!first) return undefined;
  const { cause, pod = null, since } = first;
  const message =
    first.message + (blockers.length > 1 ? `, and it waits for ${blockers.length - 1} more` : '');
  return { pool: claim.pool, claim: claim.name, node: node ?? null, cause, pod, message, since, blockers };
}

function whyRollIsHeld(
  fleet: Fleet,
  state: PoolState,
  outdated: readonly ClaimRecord[],
): { reason: string; message: string } | undefined {
  if (removalsArePaused(state)) return { reason: 'Paused', message: 'removals are paused' };
  if (outdated.some((claim) => isDisrupted(claim) && !blockedDrainOf(claim, undefined))) return undefined;

  const budgets = new Budgets(fleet);
  const waiting = outdated.flatMap((claim) => {
    const cause = outdatedNodes(fleet).get(claim.uid);
    return cause ? [{ claim, reason: cause.reason }] : [];
  });
  const allowed = waiting.filter(({ reason }) => budgets.allowed(state.name, reason) > 0);
  if (waiting[0] && allowed.length === 0)
    return { reason: 'Budget', message: `a disruption budget allows no ${waiting[0].reason} node to go now` };

  const kept = allowed.flatMap(({ claim }) => {
    const condition = ifHolds(claim.conditions, 'ReplacementBlocked');
    return condition ? [{ reason: condition.reason, message: `${claim.name}: ${condition.message}` }] : [];
  });
  // A protection is meant, and must not hide a fault that keeps another node.
  if (kept[0] && kept.length === allowed.length)
    return kept.find(({ reason }) => reason !== 'Protected') ?? kept[0];
  if (allowed.some(({ claim, reason }) => budgets.left(claim, reason) > 0)) return undefined;
  const [drain] = claimsByPool(fleet)
    .get(state.name)
    .flatMap((claim) => blockedDrainOf(claim, undefined) ?? []);
  return (
    drain && { reason: 'DrainBlocked', message: `the drain of ${drain.claim} is blocked: ${drain.message}` }
  );
}

function rollOf(fleet: Fleet, state: PoolState): PoolRoll | undefined {
  const own = claimsByPool(fleet).get(state.name);
  // A deleted claim is no longer judged, so its retirement says why it goes.
  const causeOf = ({ uid, deletedAt, retirement }: ClaimRecord): { reason: string } | undefined =>
    deletedAt && !isConsolidation(retirement) ? retirement : outdatedNodes(fleet).get(uid);
  const outdated = own.filter(causeOf);
  if (outdated.length === 0) return undefined;
  const reasons = [...new Set(outdated.flatMap((claim) => causeOf(claim)?.reason ?? []))].sort().join(', ');
  const replacing = outdated.filter(isLeaving).length;
  const held = whyRollIsHeld(fleet, state, outdated);
  return {
    pool: state.name,
    nodes: own.length,
    outdated: outdated.length,
    replacing,
    message: `${outdated.length} of ${own.length} outdated (${reasons}), ${replacing} being replaced`,
    since: sinceOf(state, 'Rolling'),
    heldBy: held ? { ...held, since: sinceOf(state, 'RollBlocked') } : null,
  };
}

function breakersOf(fleet: Fleet, state: PoolState): TrippedBreaker[] {
  const tripped = (
    kind: TrippedBreaker['kind'],
    scope: string,
    message: string,
    retryAt: string | null = null,
  ): TrippedBreaker => ({
    pool: state.name,
    kind,
    scope,
    message,
    retryAt,
    since: sinceOf(state, 'BreakerTripped'),
  });
  const kindOf = (scope: string): TrippedBreaker['kind'] =>
    scope === BOOT || scope === CLASS || scope === HEALTH ? scope : 'device';
  const epidemic = claimsByPool(fleet)
    .get(state.name)
    .map(({ deletedAt, conditions }) => (deletedAt ? undefined : ifHolds(conditions, 'ReplacementBlocked')))
    .find((condition) => condition?.reason === 'TooManyUnhealthy');
  return [
    ...trippedBreakers(state).map((each) =>
      tripped(kindOf(each.scope), each.scope, describeBreaker(each), each.pausedUntil),
    ),
    ...(epidemic
      ? [tripped('unhealthy', 'unhealthy', `no node is replaced, since ${epidemic.message}`)]
      : []),
    ...currentBackoffs(state)
      .filter((each) => isPaused(each, fleet.now))
      .map((each) => tripped('shape', each.scope, describePause(each), each.pausedUntil)),
    ...(state.pool.status?.gangSetbacks ?? [])
      .filter(({ until }) => Date.parse(until) > fleet.now)
      .map(({ gang, zone, needed, found, until }) => {
        const message = `gang ${gang} got ${found} of ${needed} nodes in ${zone}, and is not launched there until ${until}`;
        return tripped('gang', `${gang}/${zone}`, message, until);
      }),
  ];
}

export const activityOf = perFleet((fleet): FleetActivity => {
  const states = [...fleet.pools.values()].sort((a, b) => compareText(a.name, b.name));
  return {
    pauses: states.flatMap((state) => pauseOf(state) ?? []),
    rolls: states.flatMap((state) => rollOf(fleet, state) ?? []),
    breakers: states.flatMap((state) => breakersOf(fleet, state)),
    blockedDrains: fleet.claims
      .filter(({ drainWaits }) => drainWaits)
      .flatMap((claim) => blockedDrainOf(claim, hostOf(fleet, claim)?.node.name) ?? [])
      .sort((a, b) => compareText(a.since, b.since) || compareText(a.claim, b.claim)),
  };
});

/** When the activity next changes with no event to say so, because a budget's window turns or a bar is lifted. */
export function activityChangesAt(fleet: Fleet): number {
  const { rolls, breakers } = activityOf(fleet);
  const budgets = new Budgets(fleet);
  return soonest(fleet.now, [
    ...rolls.flatMap(({ pool }) => budgets.changesAt(pool)),
    ...breakers.map(({ retryAt }) => Date.parse(retryAt ?? '')),
  ]);
}
