// Notes why a node comes and goes, where that outlasts the leader, and tells the pods that lose their node.
import { DISRUPTION_REASONS } from '../../api/disruption.ts';
import { NodeClaims } from '../../api/node-claim.ts';
import { formatCause, REMOVAL_CAUSE, removalCauseOf, type ClaimCause } from '../../capacity/claim-causes.ts';
import type { ClaimRecord } from '../../capacity/claim-record.ts';
import { isNotFound } from '../../kube/errors.ts';
import { podTarget } from '../../model/event.ts';
import { someOf } from '../../model/messages.ts';
import type { PodRecord } from '../../model/pod-record.ts';
import type { PlannedNode } from '../../planner/types.ts';
import type { Uses } from '../services.ts';

/** Says what a planned node is for. */
export function launchCauseOf({ cluster }: Uses<'cluster'>, { pods, gang }: PlannedNode): ClaimCause {
  if (pods.length === 0) return { reason: 'Replicas', message: "to keep its pool's number of nodes" };
  const records = pods.map(({ id }) => cluster.caches.pods.get(id));
  const homes = new Set(records.flatMap((pod) => pod?.nodeName ?? []));
  if (homes.size > 0) return { reason: 'Replacement', message: `for the pods of ${someOf([...homes])}` };
  const message = `for ${gang ? `gang ${gang.id}` : someOf(pods.map(({ id }) => id))}`;
  if (records.every((pod) => pod?.balloonUid)) return { reason: 'Balloons', message };
  return { reason: records.some(Boolean) ? 'PendingPods' : 'ExpectedPods', message };
}

/** Writes the reason for a removal to the claim. The removal matters more, so do not wait. A failure is only logged. */
export async function noteRemovalCause(
  { client, cluster, logger }: Uses<'client' | 'cluster' | 'logger'>,
  claim: ClaimRecord,
  cause: ClaimCause,
): Promise<void> {
  const patch = { metadata: { uid: claim.uid, annotations: { [REMOVAL_CAUSE]: formatCause(cause) } } };
  try {
    cluster.caches.claims.observe(await client.patch(NodeClaims, claim, patch));
  } catch (err) {
    if (!isNotFound(err)) logger.warn({ claim: claim.name, err }, 'could not note why a node is removed');
  }
}

const ENDINGS = {
  evicted: (node: string) => `Updraft evicted this pod because it is removing node ${node}.`,
  overdue: (node: string) =>
    `Updraft deleted this pod, whose eviction was refused, because the time to drain node ${node} is running out.`,
  dead: (node: string) => `Updraft deleted this pod because the machine of node ${node} has ended.`,
  surplus: (node: string) =>
    `Updraft deleted this pod from node ${node}. It had left its ReplicaSet for a removal that was called off, and a rollout has since deleted that ReplicaSet.`,
};

/** The reasons whose messages Updraft words itself. Others may quote a cloud's error, or name a gang or a pod. */
const PLAIN_REASONS = new Set<string>([
  ...DISRUPTION_REASONS,
  'Interrupted',
  'NodeDeleted',
  'ClaimDeleted',
  'Uninstalling',
]);

/**
 * Whoever reads a pod's events may have no right to any other namespace. A slash, other than a price's, may name an
 * object of one, as when a node is too full for a DaemonSet.
 */
function causeForPods({ reason, message }: ClaimCause): string {
  const isPlain = PLAIN_REASONS.has(reason) && !/\/(?!h\b)/.test(message);
  return formatCause({ reason, message: isPlain ? message : 'updraft history has the details' });
}

/** Gives a pod that Updraft has just ended an event that says why, and adds it to its node's history. */
export function reportEviction(
  { cluster, events, term }: Uses<'cluster' | 'events' | 'term'>,
  pod: PodRecord,
  how: keyof typeof ENDINGS,
  claim = cluster.hosts.get(pod.nodeName ?? '')?.claim,
): void {
  // A static pod or a placeholder has no owner who would ask.
  if (pod.role === 'static' || pod.balloonUid) return;
  const leaving = how === 'surplus' ? undefined : claim;
  const why = leaving ? ` ${causeForPods(removalCauseOf(leaving))}` : '';
  const type = how === 'evicted' || how === 'surplus' ? 'Normal' : 'Warning';
  events.record(podTarget(pod), { type, reason: 'Evicted', message: ENDINGS[how](pod.nodeName ?? '') + why });
  if (leaving) term.history?.evicted(leaving, pod);
}
