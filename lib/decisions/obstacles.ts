// What keeps Updraft from draining a node of its own accord.
import { canWait, type ClaimRecord } from '../capacity/claim-record.ts';
import { keptFor } from '../fleet/expected.ts';
import { hostOf, perFleet, type Fleet } from '../fleet/fleet.ts';
import { minimumOf } from '../fleet/gang-members.ts';
import type { Cause } from '../fleet/outdated.ts';
import { budgetFinder } from '../model/pod-budget.ts';
import { whyNotEvicted, type PodRecord } from '../model/pod-record.ts';
import { protectedBy } from '../model/protection.ts';
import { surgingDeployment } from './surge.ts';

/** Says whether the node or its claim asks to be left alone, or keeps room for expected pods. No grace period overrides that. */
export function nodeProtection(fleet: Fleet, claim: ClaimRecord): string | undefined {
  const key =
    protectedBy(claim.protection, fleet.now) ?? protectedBy(hostOf(fleet, claim)?.node.protection, fleet.now);
  if (key) return `it is marked ${key}`;
  const keeper = hostOf(fleet, claim)?.node.ready ? keptFor(fleet, claim) : undefined;
  return keeper && `it keeps room for ${keeper.kind} ${keeper.namespace}/${keeper.name}`;
}

/** Names a pod that must not be evicted for this cause: one that is protected, or whose work would be lost. */
export function podProtection(
  fleet: Fleet,
  pods: readonly PodRecord[],
  cause: Pick<Cause, 'reason'>,
): string | undefined {
  const { now } = fleet;
  for (const pod of pods) {
    const isHeld = !pod.deletedAt && (canWait(cause) || protectedBy(pod.protection, now));
    const why = isHeld && whyNotEvicted(pod, now);
    if (why) return `pod ${pod.id} ${why}`;
    // One eviction restarts a serving gang whole, which is worth an update but not a saving.
    const { gang } = pod.shape;
    const isKept = isHeld && cause.reason === 'Underutilized' && now < (pod.protection?.until ?? Infinity);
    if (isKept && gang?.implied && minimumOf(fleet, pod.shape) > 1)
      return `pod ${pod.id} belongs to gang ${gang.id}`;
  }
  return undefined;
}

/** When protections on a node or its pods run out. */
export function protectionsEnd(fleet: Fleet, claim: ClaimRecord): (number | undefined)[] {
  const host = hostOf(fleet, claim);
  return [claim, host?.node, ...(host?.pods ?? [])].map((each) => each?.protection?.until);
}

/** Whether a Deployment's new pod is started before its old one is evicted. */
export function startsAhead(removal: Pick<Cause, 'reason'> & { readonly drainFirst?: boolean }): boolean {
  return canWait(removal) && !removal.drainFirst;
}

export interface BudgetRefusal {
  readonly message: string;
  /** The budget only waits for a pod to turn Ready, as it does between any two evictions. */
  readonly passing: boolean;
}

const budgetsOf = perFleet(({ lookups }) => budgetFinder([...lookups.podBudgets.values()]));

/** Names a PodDisruptionBudget that would refuse to let one of these pods be evicted just now. */
export function budgetRefusal(
  fleet: Fleet,
  pods: readonly PodRecord[],
  { maySurge }: { readonly maySurge: boolean },
): BudgetRefusal | undefined {
  for (const pod of pods) {
    const [budget, second] = pod.deletedAt ? [] : budgetsOf(fleet)(pod.shape);
    if (second)
      return {
        message: `pod ${pod.id} has two PodDisruptionBudgets, so Kubernetes refuses to evict it`,
        passing: false,
      };
    if (!budget || budget.allowed > 0 || (!pod.ready && budget.releasesUnready)) continue;
    // With minAvailable: 1, a lone replica may go once its successor is Ready.
    const needsOneMore = budget.whole && !budget.short && !budget.forbidsAll;
    if (maySurge && needsOneMore && surgingDeployment(fleet, pod)?.replicas === 1) continue;
    const passing = !budget.forbidsAll && (!budget.whole || pod.surge !== undefined);
    return { message: `PodDisruptionBudget ${budget.name} allows no eviction of pod ${pod.id}`, passing };
  }
  return undefined;
}

/**
 * For each pool, a pod that is still pending after its predecessor was evicted there. The pool evicts no more pods
 * until that one runs.
 */
export const evictedAndPending = perFleet(({ unbound, history }) => {
  const byPool = new Map<string, PodRecord>();
  for (const pod of unbound) {
    const pool = history.evictedFrom(pod.uid);
    if (pool !== undefined) byPool.set(pool, pod);
  }
  return byPool;
});
