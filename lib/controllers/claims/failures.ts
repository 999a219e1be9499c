// Records the failures of a pool's launches in its status: backoffs for single shapes, and breakers for the whole
// pool.
import { isDeepStrictEqual } from 'node:util';
import { findCondition, holds } from '../../api/conditions.ts';
import { NodePools, type Backoff, type Breaker } from '../../api/node-pool.ts';
import type { ClaimRecord } from '../../capacity/claim-record.ts';
import type { Unreadiness } from '../../capacity/readiness.ts';
import { afterFailure, afterSuccess, describePause } from '../../fleet/backoffs.ts';
import {
  afterFailedLaunch,
  afterFailureOfClass,
  afterSoundLaunch,
  BOOT,
  CLASS,
  currentBreakers,
  describeBreaker,
  HEALTH,
  PROBATION,
  type Failure,
} from '../../fleet/breakers.ts';
import type { PoolState } from '../../fleet/pools.ts';
import { poolTarget } from '../../model/event.ts';
import { MINUTE } from '../../runtime/clock.ts';
import type { Requeue } from '../controller.ts';
import type { Uses } from '../services.ts';
import { updateStatus, type Writer } from '../writes.ts';

type Deps = Writer & Uses<'term'>;

interface Score {
  readonly backoffs?: Backoff[];
  readonly breakers?: Breaker[];
}

/** Writes the backoffs and breakers that `change` returns, and announces each pause that they begin. */
async function updateScore(deps: Deps, pool: string, change: (state: PoolState) => Score): Promise<void> {
  const { client, cluster, events, term } = deps;
  function pending(): { state: PoolState; score: Score } | undefined {
    const state = cluster.pools.get(pool);
    // Without its class, every entry would look like one from an older setup, and be dropped.
    if (state?.classState.kind !== 'ready') return undefined;
    const { backoffs = [], breakers = [] } = state.pool.status ?? {};
    const score = change(state);
    return isDeepStrictEqual({ backoffs, breakers, ...score }, { backoffs, breakers })
      ? undefined
      : { state, score };
  }
  if (!pending()) return;
  // The claims of a batch fail in the same instant, and each must count on from the one before.
  await term.exclusively(async () => {
    const { state, score } = pending() ?? {};
    if (!state || !score) return;
    const { metadata, status } = state.pool;
    const patch = { metadata: { resourceVersion: metadata.resourceVersion }, status: score };
    cluster.caches.pools.observe(await client.patch(NodePools, metadata, patch, { subresource: 'status' }));
    const begun = <T extends Backoff>(now: T[] = [], before: T[] = []): T[] =>
      now.filter((each) => each.pausedUntil && !before.includes(each));
    const warn = (reason: string, message: string): void =>
      events.record(poolTarget(metadata), { type: 'Warning', reason, message });
    for (const each of begun(score.backoffs, status?.backoffs)) warn('ShapePaused', describePause(each));
    for (const each of begun(score.breakers, status?.breakers))
      warn('LaunchesFailing', describeBreaker(each));
  });
}

function breakersAfter({ clock, cluster }: Deps, state: PoolState, failure: Failure): Breaker[] {
  return afterFailedLaunch(state, failure, cluster.caches.claims.values(), clock.now());
}

/** Returns the pools that launch from the claim's node class. */
function poolsOfClass({ cluster }: Deps, { nodeClassRef }: ClaimRecord): PoolState[] {
  return [...cluster.caches.pools.keys()]
    .flatMap((name) => cluster.pools.get(name) ?? [])
    .filter(({ pool }) => {
      const { kind, name } = pool.spec.template.spec.nodeClassRef;
      return kind === nodeClassRef.kind && name === nodeClassRef.name;
    });
}

/** Counts a failure, which its own pool has counted already, against every pool of the node class. */
async function countForClass(deps: Deps, failure: Failure): Promise<void> {
  const { clock, cluster } = deps;
  if (failure.claim.registered) return;
  const sharing = (): PoolState[] => poolsOfClass(deps, failure.claim);
  for (const { name } of sharing()) {
    await updateScore(deps, name, (state) => ({
      breakers: afterFailureOfClass(state, sharing(), failure, cluster.caches.claims.values(), clock.now()),
    }));
  }
}

/** Counts a launch that the cloud refused as misconfigured, or whose machine will never join. */
export async function countFailedLaunch(deps: Deps, claim: ClaimRecord, message: string): Promise<void> {
  const failure = { claim, scopes: [BOOT, ...claim.awaited], message };
  await updateScore(deps, claim.pool, (state) => ({ breakers: breakersAfter(deps, state, failure) }));
  await countForClass(deps, failure);
}

export async function countMissedDeadline(
  deps: Deps,
  claim: ClaimRecord,
  unready: Unreadiness,
): Promise<void> {
  const { resource, message } = unready;
  const failure = { claim, scopes: resource ? [resource] : [BOOT, ...claim.awaited], message };
  await updateScore(deps, claim.pool, (state) => ({
    backoffs: afterFailure(state, claim, unready, deps.clock.now()),
    breakers: breakersAfter(deps, state, failure),
  }));
  await countForClass(deps, failure);
}

/** Counts a success for a claim that is about to be marked initialized. */
export async function countInitialized(deps: Deps, claim: ClaimRecord): Promise<void> {
  const now = deps.clock.now();
  await updateScore(deps, claim.pool, (state) => ({
    backoffs: afterSuccess(state, claim),
    breakers: afterSoundLaunch(state, { ...claim, initializedAt: now }, now),
  }));
  if (claim.adopted) return;
  for (const { name } of poolsOfClass(deps, claim)) {
    await updateScore(deps, name, (state) => ({
      breakers: currentBreakers(state).filter(({ scope }) => scope !== CLASS),
    }));
  }
}

/** A node that is not Ready for this long counts as dead. A restart of the kubelet or a reboot takes less time. */
const DEAD_AFTER = 2 * MINUTE;
/** The condition by which a claim remembers that it has been counted. */
const DIED_YOUNG = 'DiedYoung';

/** Counts an initialized node as a failure if it dies within its probation, and as a success if it outlives that. */
export async function watchProbation(deps: Deps, claim: ClaimRecord): Promise<Requeue> {
  const { initializedAt, adopted, conditions, retirement } = claim;
  if (initializedAt === undefined || adopted) return;
  const now = deps.clock.now();
  const end = initializedAt + PROBATION;
  const ready = findCondition(conditions, 'Ready');
  if (ready?.reason !== 'NodeNotReady') {
    if (now < end) return { after: end - now };
    return updateScore(deps, claim.pool, (state) => ({ breakers: afterSoundLaunch(state, claim, now) }));
  }
  const illSince = Date.parse(ready.lastTransitionTime ?? '');
  if (!(illSince < end) || holds(conditions, DIED_YOUNG)) return;
  if (now < illSince + DEAD_AFTER && retirement?.reason !== 'Unhealthy')
    return { after: illSince + DEAD_AFTER - now };
  const message = `${ready.message}, within ${PROBATION / MINUTE} minutes of coming up`;
  const failure = { claim, scopes: [HEALTH], message };
  await updateScore(deps, claim.pool, (state) => ({ breakers: breakersAfter(deps, state, failure) }));
  await updateStatus(deps, claim, [{ type: DIED_YOUNG, holds: true, reason: ready.reason, message }]);
}
