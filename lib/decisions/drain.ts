// Which pods of a leaving node to evict, delete or wait for, and when to look again.
import { canWait, type ClaimRecord } from '../capacity/claim-record.ts';
import { isFence, toleratesDisruption } from '../model/fence.ts';
import type { PodBudget } from '../model/pod-budget.ts';
import { whyNotEvicted, type PodRecord } from '../model/pod-record.ts';
import type { PodShape } from '../model/pod-shape.ts';
import { protectedBy } from '../model/protection.ts';
import { DISRUPTED_TAINT, tolerates } from '../model/taints.ts';
import { MINUTE, SECOND } from '../runtime/clock.ts';

/** How long past its grace period a pod may linger before its kubelet is taken to be stuck. */
const STUCK_AFTER = MINUTE;
/** Allows for the time that a deletion takes to reach the API server. */
const DELETION_LEAD = SECOND;
/** With no fence, a successor may bind to the node again and again, so each is left to run for this long. */
const UNFENCED_RESPITE = 30 * SECOND;
/** The priority of `system-cluster-critical`. */
export const CRITICAL_PRIORITY = 2_000_000_000;

export type DrainedPod = PodRecord & { readonly createdAt: number; readonly finalizers?: readonly string[] };

/** A pod, with the time at which its machine ends regardless of what still runs there. */
export interface PodDeadline {
  readonly pod: PodRecord;
  readonly deadline: number;
}

export interface EvictionRefusal {
  readonly message: string;
  /** The eviction API named a PodDisruptionBudget as the cause. */
  readonly byBudget?: boolean;
  readonly failures: number;
  readonly retryAt: number;
  /** The pod's budgets at the time. A new version of a budget is a new object. */
  readonly budgets: readonly PodBudget[];
}

export interface Drain {
  readonly now: number;
  readonly claim: Pick<ClaimRecord, 'deletedAt' | 'retirement'>;
  readonly nodeIsReady: boolean;
  /** When the machine ends, whatever still runs on it. */
  readonly deadline: number;
  /** The node's pods that have not finished. */
  readonly pods: readonly DrainedPod[];
  /** The pods of the other nodes that are drained as one group with this one. */
  readonly peers: readonly PodDeadline[];
  /** The volumes that are attached to the node, and that none of its pods uses. */
  readonly idleVolumes: readonly string[];
  budgetsOf(shape: PodShape): readonly PodBudget[];
  refusalOf(podUid: string): EvictionRefusal | undefined;
}

export interface DrainStep {
  readonly evict: readonly PodRecord[];
  /** These pods would otherwise miss their grace period, so they are deleted in spite of budgets and protection. */
  readonly delete: readonly PodDeadline[];
  /**
   * The pods that the drain waits for, with a reason for each that is held. If nothing is awaited and no eviction
   * is refused, the machine may end.
   */
  readonly awaitedPods: readonly { readonly pod: PodRecord; readonly heldBecause?: string | undefined }[];
  readonly awaitedVolumes: readonly string[];
  /**
   * The node leaves the load balancers once some pod is about to stop, or none is left to wait for. Until then it
   * serves as before.
   */
  readonly leavesLoadBalancers: boolean;
  /** When to decide again, even if nothing has changed. It may be infinite. */
  readonly requeueAt: number;
}

/** Returns when the drain stops waiting for a deleted pod, since a dead kubelet never confirms a deletion. */
function abandonedAt({ deletedAt = Infinity }: PodRecord, { nodeIsReady }: Drain): number {
  return deletedAt + (nodeIsReady ? STUCK_AFTER : 0);
}

function mustLeave(pod: PodRecord, drain: Drain): boolean {
  if (pod.role === 'static') return false;
  if (pod.deletedAt) return drain.now < abandonedAt(pod, drain);
  // A DaemonSet that tolerates the taint would put its pod straight back.
  return pod.role === 'workload' || !pod.shape.tolerations.some((each) => tolerates(each, DISRUPTED_TAINT));
}

const DAEMON_WAVE = 2;

/** Ordinary pods go first, then those that the cluster depends on, then those that the node's other pods depend on. */
function waveOf({ role, shape }: PodRecord): number {
  return role === 'daemon' ? DAEMON_WAVE : Number(shape.priority >= CRITICAL_PRIORITY);
}

function whyHeld(pod: PodRecord, { claim, now }: Drain): string | undefined {
  const mayHold = pod.role === 'workload' && (canWait(claim.retirement) || protectedBy(pod.protection, now));
  return mayHold && !pod.deletedAt ? whyNotEvicted(pod, now) : undefined;
}

/** The last moment at which each pod can be deleted and have its grace period. A gang takes its earliest member's. */
function deletionTimes(own: readonly PodDeadline[], { peers }: Drain): Map<PodDeadline, number> {
  const latest = ({ pod, deadline }: PodDeadline): number =>
    deadline - pod.gracePeriodSeconds * SECOND - DELETION_LEAD;
  const keyOf = ({ pod }: PodDeadline): string => pod.shape.gang?.id ?? pod.uid;
  const keys = new Set(own.map(keyOf));
  const all = [...own, ...peers.filter((peer) => keys.has(keyOf(peer)))];
  const earliest = new Map<string, number>();
  for (const each of all)
    earliest.set(keyOf(each), Math.min(latest(each), earliest.get(keyOf(each)) ?? Infinity));
  return new Map(
    all.filter(({ pod }) => !pod.deletedAt).map((each) => [each, earliest.get(keyOf(each)) ?? Infinity]),
  );
}

/** Whether the budgets, as last seen, allow this pod's eviction. The eviction API has the last word. */
function seemsEvictable({ ready, shape }: PodRecord, drain: Drain): boolean {
  return drain
    .budgetsOf(shape)
    .every(({ allowed, releasesUnready }) => allowed > 0 || (!ready && releasesUnready));
}

/** A refused eviction is tried again after its backoff, or as soon as a change to its budgets may allow it. */
function retryTime(pod: PodRecord, drain: Drain): number {
  const refusal = drain.refusalOf(pod.uid);
  if (!refusal) return 0;
  const budgets = drain.budgetsOf(pod.shape);
  const hasChanged =
    budgets.length !== refusal.budgets.length || budgets.some((each) => !refusal.budgets.includes(each));
  return hasChanged && seemsEvictable(pod, drain) ? 0 : refusal.retryAt;
}

function cameBack(pod: DrainedPod, { deletedAt = Infinity }: Drain['claim']): boolean {
  return pod.role === 'workload' && pod.createdAt > deletedAt;
}

/** Whether only a fence can keep the successors of these pods off the node, or show that nothing can. */
export function needsFence(pods: readonly DrainedPod[], claim: Drain['claim']): boolean {
  return pods.some((pod) => toleratesDisruption(pod) || cameBack(pod, claim));
}

export function decideDrain(drain: Drain): DrainStep {
  const { now, claim, deadline, pods } = drain;
  const fence = pods.find((pod) => isFence(pod) && !pod.deletedAt);
  const leaving = pods.filter((pod) => mustLeave(pod, drain));
  // A pod that is newer than the fence names the node in its spec, and so will each of its successors. It is evicted
  // last, and the drain does not wait for it to go.
  const isPinned = (pod: DrainedPod): boolean =>
    pod.role === 'workload' && pod.createdAt > (fence?.createdAt ?? Infinity) && !whyHeld(pod, drain);
  const awaited = leaving.filter((pod) => !isPinned(pod));
  const wave = Math.min(...awaited.map(waveOf));
  // Volumes must detach before DaemonSet pods go, because the storage driver is one of them. A dead node detaches
  // nothing.
  const awaitedVolumes = wave >= DAEMON_WAVE && drain.nodeIsReady ? drain.idleVolumes : [];
  const isLastStep = awaited.length === 0;
  const due =
    awaitedVolumes.length > 0 ? [] : isLastStep ? leaving : awaited.filter((pod) => waveOf(pod) === wave);

  const deletions = deletionTimes(
    leaving.filter((pod) => !isPinned(pod) || drain.refusalOf(pod.uid)).map((pod) => ({ pod, deadline })),
    drain,
  );
  const overdue = [...deletions].filter(([, at]) => now >= at).map(([each]) => each);
  const isGoing = (pod: PodRecord): boolean =>
    pod.deletedAt !== undefined || overdue.some((each) => each.pod === pod);
  const evictionTime = (pod: DrainedPod): number => {
    if (isGoing(pod)) return Infinity;
    if (whyHeld(pod, drain)) return pod.protection?.until ?? Infinity;
    const isUnfenced = !fence && toleratesDisruption(pod) && cameBack(pod, claim);
    return Math.max(retryTime(pod, drain), isUnfenced ? pod.createdAt + UNFENCED_RESPITE : 0);
  };
  const evict = due.filter((pod) => now >= evictionTime(pod));
  const awaitedPods = (isLastStep ? due.filter((pod) => !isGoing(pod) && !evict.includes(pod)) : due).map(
    (pod) => ({ pod, heldBecause: isGoing(pod) ? undefined : whyHeld(pod, drain) }),
  );
  const instants = [
    deadline,
    ...deletions.values(),
    ...due.map(evictionTime),
    ...leaving.map((pod) => abandonedAt(pod, drain)),
  ];
  return {
    evict,
    delete: overdue,
    awaitedPods,
    awaitedVolumes,
    leavesLoadBalancers:
      wave >= DAEMON_WAVE || overdue.length > 0 || evict.some((pod) => seemsEvictable(pod, drain)),
    requeueAt: Math.min(...instants.filter((at) => at > now)),
  };
}
