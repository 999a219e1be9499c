import { findCondition, type Finding } from '../../api/conditions.ts';
import { bootSettings, hugepagesOf } from '../../capacity/boot-settings.ts';
import type { ClaimRecord } from '../../capacity/claim-record.ts';
import { presentRevision } from '../../capacity/instance-type.ts';
import { groupOf } from '../../capacity/node-group.ts';
import { describeOffering } from '../../capacity/node-shape.ts';
import type { Unreadiness } from '../../capacity/readiness.ts';
import { runsNothing } from '../../fleet/host.ts';
import { formatDuration } from '../../model/duration.ts';
import { claimTarget } from '../../model/event.ts';
import { withHold } from '../../model/hold.ts';
import type { NodeRecord } from '../../model/node-record.ts';
import { formatAmount } from '../../model/quantity.ts';
import { isUnregisteredTaint, sameTaint } from '../../model/taints.ts';
import { SECOND } from '../../runtime/clock.ts';
import type { Requeue } from '../controller.ts';
import type { Uses } from '../services.ts';
import { updateNode, updateSpec, updateStatus, type Writer } from '../writes.ts';
import { countInitialized, countMissedDeadline } from './failures.ts';
import { holdFor } from './hold.ts';
import { giveUpOn, watchBoot, type Lifecycle } from './launch.ts';
import { memberMetadata } from './member-labels.ts';
import { withCloudLabels } from './placement.ts';

/**
 * Whether the Node must be registered. That can be needed again, because a kubelet that recreates its Node gives it
 * the boot data's taints.
 */
export function needsRegistering(claim: ClaimRecord, node: NodeRecord): boolean {
  return !claim.registered || node.taints.some(isUnregisteredTaint);
}

/**
 * Gives the Node what the claim promised, and only then opens it to pods. This is needed because a kubelet may not
 * set every label, and some boot data carries none. Startup taints are not added, since their owner may have
 * removed them already.
 */
export async function registerNode(deps: Lifecycle, claim: ClaimRecord, node: NodeRecord): Promise<void> {
  const isMember = groupOf(claim.shape) !== undefined;
  // A group's node has the taints that it booted with, and may run pods already.
  const taints = isMember ? [] : claim.shape.taints;
  const annotations = deps.cluster.pools.get(claim.pool)?.pool.spec.template.metadata.annotations;
  await updateNode(deps, node, (live) => {
    const kept = (live.spec?.taints ?? []).filter(
      (taint) => !isUnregisteredTaint(taint) && !taints.some((each) => sameTaint(each, taint)),
    );
    const { metadata, spec } = withHold(holdFor(deps, claim, node), {
      ...live,
      spec: { ...live.spec, taints: [...kept, ...taints] },
    });
    const own = isMember ? memberMetadata(deps, claim, live) : undefined;
    const promised = own?.labels ?? bootSettings(claim.shape, claim.name).labels;
    const labels = withCloudLabels(promised, live.metadata?.labels ?? {});
    return {
      metadata: { labels, annotations: { ...annotations, ...own?.annotations, ...metadata.annotations } },
      spec,
    };
  });
  const findings = [
    ...(claim.adopted ? [{ type: 'Launched', holds: true, reason: 'Adopted' }] : []),
    { type: 'Registered', holds: true, reason: 'Registered' },
  ];
  // An adopted machine's revision is unknown, so only later changes to its class count as drift.
  const classState = deps.cluster.nodeClasses.get(claim.nodeClassRef);
  const revision =
    claim.revision ?? (classState.kind === 'ready' ? presentRevision(classState, claim.shape) : undefined);
  await updateStatus(deps, claim, findings, {
    nodeName: node.name,
    providerID: claim.providerId,
    revision,
  });
}

/** Marks the claim initialized once its node is as promised. Until then, it reports what is missing. */
export async function initialize(
  deps: Lifecycle,
  claim: ClaimRecord,
  unready: Unreadiness | undefined,
): Promise<Requeue> {
  const { clock, cluster, logger, metrics } = deps;
  const findings = ['Initialized', 'Ready'].map((type) => ({
    type,
    holds: !unready,
    reason: unready?.reason ?? 'Initialized',
    message: unready?.message,
  }));
  if (!unready) await countInitialized(deps, claim);
  await updateStatus(deps, claim, findings);
  if (unready?.reason === 'NotRegistered')
    return watchBoot(deps, cluster.caches.claims.get(claim.name) ?? claim);
  if (unready) return { after: claim.deadline - clock.now() };
  metrics.initializationSeconds.observe({ pool: claim.pool }, (clock.now() - claim.createdAt) / SECOND);
  logger.info({ claim: claim.name }, 'a node is initialized');
}

/**
 * Whether a worker was running in time to launch and register the claim. If none was, the missed deadline is no
 * evidence against its shape.
 */
function hadItsChance({ term }: Uses<'term'>, claim: ClaimRecord): boolean {
  if (!claim.providerId) return claim.launch !== undefined && claim.deadline > term.since;
  const registeredAt = findCondition(claim.conditions, 'Registered')?.lastTransitionTime;
  return !registeredAt || Date.parse(registeredAt) < claim.deadline;
}

/**
 * Gives up on a node that missed its deadline, so that its pods are planned again. If only a device is missing and
 * the node runs pods in spite of its hold, it is kept as a node without that device.
 */
export async function fail(deps: Lifecycle, claim: ClaimRecord, unready: Unreadiness): Promise<void> {
  const { cluster, events, metrics } = deps;
  const message = `${describeOffering(claim.shape)} had ${formatDuration(claim.deadline - claim.createdAt)} to come up, but ${unready.message}`;
  if (hadItsChance(deps, claim)) await countMissedDeadline(deps, claim, unready);
  const why = { reason: 'InitializationFailed', message };
  if (unready.resource && !claim.gang && !runsNothing(cluster.hosts.hostOf(claim))) {
    await updateSpec(deps, claim, { awaited: [], slots: [] });
    const kept = `${message}. It is kept for the pods that run on it.`;
    events.record(claimTarget(claim), { ...why, type: 'Warning', message: kept });
  } else await giveUpOn(deps, claim, why);
  metrics.failedNodes.inc({ pool: claim.pool, reason: unready.reason });
}

const HUGEPAGES = 'HugepagesReserved';

/**
 * Returns any update to the claim's condition about hugepages. The kernel grants what it can and the machine joins
 * all the same, so the Node's capacity is the only sign of a shortfall. A claim that never fell short has no such
 * condition.
 */
export function hugepagesFinding(claim: ClaimRecord, node: NodeRecord): Finding | undefined {
  // A kubelet reports its memory and its hugepages together.
  if (claim.adopted || !node.capacity.memory) return undefined;
  const shortfalls = Object.entries(hugepagesOf(claim.shape)).flatMap(([name, wanted]) => {
    const got = node.capacity[name] ?? 0;
    return got < wanted
      ? [`${formatAmount(name, wanted)} of ${name} and got ${formatAmount(name, got)}`]
      : [];
  });
  const said = findCondition(claim.conditions, HUGEPAGES);
  if (shortfalls.length === 0) {
    return said?.status === 'False' ? { type: HUGEPAGES, holds: true, reason: 'Reserved' } : undefined;
  }
  const message =
    `node ${node.name} wanted ${shortfalls.join(', and ')}. Lower the overlay's amount, ` +
    "or use a page size that the machine's CPU and kernel have";
  return said?.message === message
    ? undefined
    : { type: HUGEPAGES, holds: false, reason: 'Shortfall', message };
}

/** Writes a condition about how the Node differs from the promise, and warns under `reason` if it does. */
export async function reportDifference(
  deps: Writer,
  claim: ClaimRecord,
  finding: Finding,
  reason: string,
): Promise<void> {
  await updateStatus(deps, claim, [finding]);
  const { holds, message = '' } = finding;
  if (!holds) deps.events.record(claimTarget(claim), { type: 'Warning', reason, message });
}
