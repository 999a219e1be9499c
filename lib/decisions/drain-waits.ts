// Says what a drain waits for and since when. The claim stores the answer, so the ages outlast a leader.
import type { DrainWait } from '../api/node-claim.ts';
import { soonest } from '../fleet/fleet.ts';
import { compareText } from '../model/digest.ts';
import type { PodRecord } from '../model/pod-record.ts';
import { protectedBy } from '../model/protection.ts';
import { MINUTE, SECOND, timestamp } from '../runtime/clock.ts';
import type { Drain } from './drain.ts';

/** Every drain waits a little for a budget to recover or a volume to detach. One that waits this long is blocked. */
export const USUAL_WAIT = 2 * MINUTE;
/** A pod that is shutting down blocks the drain after this long, or this long past its grace period. */
const SHUTDOWN = { longest: 10 * MINUTE, overdue: 15 * SECOND };
const MOST_WAITS = 20;

export interface Obstruction extends Pick<DrainWait, 'cause' | 'pod' | 'message'> {
  /** How long it may last before the drain counts as blocked. */
  readonly patience: number;
  /** When it began, if the cluster records that. */
  readonly startedAt?: number;
}

export const passingObstruction = (cause: DrainWait['cause'], message: string): Obstruction => ({
  cause,
  message,
  patience: USUAL_WAIT,
});

/** A bare-metal machine may take twenty minutes to end. The text is fixed, so that a retry writes nothing. */
export const UNENDED_MACHINE: Obstruction = {
  cause: 'Machine',
  message: 'its machine has not ended',
  patience: 30 * MINUTE,
};

function shuttingDown(pod: PodRecord, deletedAt: number, { now, pods }: Drain): Obstruction {
  const grace = pod.gracePeriodSeconds * SECOND;
  const finalizers = now >= deletedAt ? (pods.find(({ uid }) => uid === pod.uid)?.finalizers ?? []) : [];
  const isHeld = finalizers.length > 0;
  return {
    cause: isHeld ? 'Finalizer' : 'Terminating',
    pod: pod.id,
    message: isHeld
      ? `pod ${pod.id} is deleted, but has the finalizer ${finalizers.join(', ')}`
      : `pod ${pod.id} is still shutting down, and its grace period runs to ${timestamp(deletedAt)}`,
    startedAt: deletedAt - grace,
    patience: Math.min(SHUTDOWN.longest, grace + SHUTDOWN.overdue),
  };
}

function causeOfHold({ protection, shape, runsToCompletion }: PodRecord, now: number): DrainWait['cause'] {
  if (protectedBy(protection, now)) return 'DoNotDisrupt';
  if (shape.gang && !shape.gang.implied) return 'Gang';
  return runsToCompletion ? 'Job' : 'NoOwner';
}

/** Why the drain waits for this pod. There is no answer for a pod that has only just been evicted. */
export function obstructionBy(
  pod: PodRecord,
  heldBecause: string | undefined,
  drain: Drain,
): Obstruction | undefined {
  const { id, uid, deletedAt } = pod;
  if (deletedAt) return shuttingDown(pod, deletedAt, drain);
  if (heldBecause)
    return { cause: causeOfHold(pod, drain.now), pod: id, message: `pod ${id} ${heldBecause}`, patience: 0 };
  const refusal = drain.refusalOf(uid);
  if (!refusal) return undefined;
  if (!refusal.byBudget)
    return { ...passingObstruction('EvictionRefused', `pod ${id}: ${refusal.message}`), pod: id };
  const [budget] = drain.budgetsOf(pod.shape);
  const name = budget ? `PodDisruptionBudget ${budget.namespace}/${budget.name}` : 'a PodDisruptionBudget';
  return {
    cause: 'PodDisruptionBudget',
    pod: id,
    message: `${name} allows no eviction of pod ${id}`,
    // Waiting does not help if the budget has all its pods, and still allows nothing.
    patience: budget?.allowed === 0 && (budget.forbidsAll || budget.whole) ? 0 : USUAL_WAIT,
  };
}

/** Returns the waits to store, with the ages of those stored `before`, and when the next will count as blocked. */
export function drainWaits(
  obstructions: readonly Obstruction[],
  before: readonly DrainWait[] | undefined,
  now: number,
): { waits: DrainWait[]; changesAt: number } {
  // A budget lets pods go one by one. While it does, those that wait for their turn are not blocked.
  const hasMoved = before?.some(
    ({ cause, pod }) =>
      cause === 'PodDisruptionBudget' &&
      !obstructions.some((each) => each.cause === cause && each.pod === pod),
  );
  const dated = obstructions.map(({ cause, pod, message, patience, startedAt }) => {
    const startsAgain = hasMoved && cause === 'PodDisruptionBudget' && patience > 0;
    const known = startsAgain ? undefined : before?.find((each) => each.cause === cause && each.pod === pod);
    const since = known?.since ?? timestamp(startedAt ?? now);
    const blocksAt = Date.parse(since) + patience;
    const blocked = now >= blocksAt || Boolean(known?.blocked);
    return { wait: { cause, ...(pod && { pod }), message, since, blocked }, blocksAt, startedAt };
  });
  const waits = dated
    .flatMap(({ wait, startedAt }) => (wait.blocked || startedAt === undefined ? [wait] : []))
    .sort(
      (a, b) =>
        Number(b.blocked) - Number(a.blocked) ||
        compareText(a.since, b.since) ||
        compareText(a.message, b.message),
    );
  const instants = dated.map(({ blocksAt }) => blocksAt);
  return { waits: waits.slice(0, MOST_WAITS), changesAt: soonest(now, instants) };
}
