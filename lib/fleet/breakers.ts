// A backoff pauses one type or offering, after which the planner picks the next. A breaker counts a pool's failures on
// whatever types. Five trip it. It then allows no launch during a pause, and one trial launch after each.
//
// Each cause has its own breaker, so that only a node which disproves that cause resets it. Where GPUs never appear,
// CPU nodes are neither stopped with the GPU nodes nor taken as a sign that those work again.
//
// Pools that share a node class share its faults. So while no node of a class has registered, their failures are added
// up, and five put every one of them on trial. Only a pool's own failures pause it, so a broken pool stops no other.
import { holds } from '../api/conditions.ts';
import type { Breaker } from '../api/node-pool.ts';
import type { ClaimRecord } from '../capacity/claim-record.ts';
import type { PromisedNode } from '../capacity/node-shape.ts';
import { promises } from '../capacity/readiness.ts';
import { doubledDelay } from '../runtime/backoff.ts';
import { HOUR, MINUTE, timestamp } from '../runtime/clock.ts';
import { isPaused, setupOf } from './backoffs.ts';
import type { PoolState } from './pools.ts';

/**
 * The scope of machines that do not become a usable node. Any scope other than BOOT, CLASS and HEALTH is the name of a
 * device or a DRA driver.
 */
export const BOOT = 'boot';
/** The scope of a node class none of whose machines register, in whichever pools. */
export const CLASS = 'class';
/** The scope of nodes that come up and then die within their probation. */
export const HEALTH = 'health';
/** How long a new node must stay Ready to count as healthy. */
export const PROBATION = 10 * MINUTE;

const FAILURES_TO_TRIP = 5;
const PAUSE = { first: 2 * MINUTE, max: HOUR };

export const isForDevice = ({ scope }: Pick<Breaker, 'scope'>): boolean =>
  ![BOOT, CLASS, HEALTH].includes(scope);

/**
 * Returns the pool's stored breakers that still apply. An edit to the pool, its node class or an overlay cancels
 * them.
 */
export function currentBreakers(state: PoolState): Breaker[] {
  return (state.pool.status?.breakers ?? []).filter(({ setup }) => setup === setupOf(state));
}

export function trippedBreakers(state: PoolState): Breaker[] {
  return currentBreakers(state).filter(({ failures }) => failures >= FAILURES_TO_TRIP);
}

export function stops(breaker: Breaker, shape: PromisedNode): boolean {
  return !isForDevice(breaker) || promises(shape, breaker.scope);
}

/** Whether a node that awaits these devices will show if the breaker's cause is gone. */
export function isTestedBy(breaker: Pick<Breaker, 'scope'>, awaited: readonly string[]): boolean {
  return !isForDevice(breaker) || awaited.includes(breaker.scope);
}

/** Returns when the claim's node showed, or will show if it stays Ready, that this cause does not affect every node. */
function provenAt(scope: string, claim: ClaimRecord): number | undefined {
  const { initializedAt, adopted, awaited, conditions } = claim;
  if (initializedAt === undefined || adopted || !isTestedBy({ scope }, awaited)) return undefined;
  if (scope !== HEALTH) return initializedAt;
  return holds(conditions, 'Ready') ? initializedAt + PROBATION : undefined;
}

function isProvenBetween(scope: string, claim: ClaimRecord, from: number, to: number): boolean {
  const at = provenAt(scope, claim);
  return at !== undefined && at >= from && at <= to;
}

/** Whether the claim's launch has yet to count as a failure or a success for this breaker. */
function isOnTrial(breaker: Breaker, claim: ClaimRecord, now: number): boolean {
  if (claim.deletedAt || claim.adopted || !isTestedBy(breaker, claim.awaited)) return false;
  return (
    claim.initializedAt === undefined || (breaker.scope === HEALTH && now < claim.initializedAt + PROBATION)
  );
}

/**
 * Returns the breakers that allow no launch now, because they are in a pause or await the outcome of one of
 * `claims`.
 */
export function openBreakers(state: PoolState, claims: readonly ClaimRecord[], now: number): Breaker[] {
  return trippedBreakers(state).filter(
    (breaker) =>
      isPaused(breaker, now) ||
      claims.some((claim) => claim.pool === state.name && isOnTrial(breaker, claim, now)),
  );
}

/**
 * Describes a breaker for a condition. The text is the same during a pause and after it, so no timer is needed to
 * update it.
 */
export function describeBreaker(breaker: Breaker): string {
  const { scope, failures, message, pausedUntil } = breaker;
  const which = isForDevice(breaker) ? `launches for ${scope}` : 'launches';
  return (
    `${failures} ${which} in a row failed; last, ${message}. From ${pausedUntil} it tries one machine at a time. ` +
    'Mend the cause, and edit the pool or its node class to try at once'
  );
}

export interface Failure {
  readonly claim: ClaimRecord;
  readonly scopes: readonly string[];
  readonly message: string;
}

/** Returns the pool's breakers after this claim has failed. Counting it again straight away changes nothing. */
export function afterFailedLaunch(
  state: PoolState,
  { claim, scopes, message }: Failure,
  claims: readonly ClaimRecord[],
  now: number,
): Breaker[] {
  const byScope = new Map(currentBreakers(state).map((each) => [each.scope, each]));
  const isForClass = scopes.includes(BOOT) && byScope.has(CLASS);
  for (const scope of isForClass ? [...scopes, CLASS] : scopes) {
    const before = byScope.get(scope);
    // The rest of a batch that fails together does not lengthen the pause.
    if (before && (before.lastClaim === claim.uid || isPaused(before, now))) continue;
    // A batch's failures show only at their deadline, long after its successes, so they do not count as failures in
    // a row.
    if (claims.some((each) => each.pool === claim.pool && isProvenBetween(scope, each, claim.createdAt, now)))
      continue;
    const failures = (before?.failures ?? 0) + 1;
    const pause = doubledDelay(PAUSE, failures - FAILURES_TO_TRIP + 1);
    byScope.set(scope, {
      scope,
      failures,
      lastClaim: claim.uid,
      message,
      failedAt: timestamp(now),
      ...(failures >= FAILURES_TO_TRIP && { pausedUntil: timestamp(now + pause) }),
      setup: setupOf(state),
    });
  }
  return [...byScope.values()];
}

/**
 * Returns the pool's breakers after a machine of its node class has failed to boot in any of `sharing`, which are all
 * the pools of that class. The breaker that this may add starts with no pause.
 */
export function afterFailureOfClass(
  state: PoolState,
  sharing: readonly PoolState[],
  { claim, message }: Failure,
  claims: readonly ClaimRecord[],
  now: number,
): Breaker[] {
  const own = currentBreakers(state);
  if (trippedBreakers(state).some(({ scope }) => scope === BOOT || scope === CLASS)) return own;
  const boots = sharing.flatMap(currentBreakers).filter(({ scope }) => scope === BOOT);
  if (boots.reduce((total, { failures }) => total + failures, 0) < FAILURES_TO_TRIP) return own;
  const pools = new Set(sharing.map(({ name }) => name));
  if (claims.some(({ pool, registered }) => registered && pools.has(pool))) return own;
  const breaker = {
    scope: CLASS,
    failures: FAILURES_TO_TRIP,
    lastClaim: claim.uid,
    message: `in pool ${claim.pool}, ${message}. No node of node class ${claim.nodeClassRef.name} has joined`,
    failedAt: timestamp(now),
    pausedUntil: timestamp(now),
    setup: setupOf(state),
  };
  return [...own, breaker];
}

/** Returns the pool's breakers without those whose cause this claim's node has disproved since their last failure. */
export function afterSoundLaunch(state: PoolState, claim: ClaimRecord, now: number): Breaker[] {
  return currentBreakers(state).filter(
    ({ scope, failedAt }) => !isProvenBetween(scope, claim, Date.parse(failedAt), now),
  );
}
