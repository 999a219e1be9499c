import { isDeepStrictEqual } from 'node:util';
import { findCondition, holds, type Finding } from '../../api/conditions.ts';
import { definitionName } from '../../api/crds.ts';
import { CLAIM_FINALIZER, NodeClaims } from '../../api/node-claim.ts';
import { removalCauseOf } from '../../capacity/claim-causes.ts';
import { canWait, type ClaimRecord } from '../../capacity/claim-record.ts';
import {
  drainWaits,
  passingObstruction,
  UNENDED_MACHINE,
  type Obstruction,
} from '../../decisions/drain-waits.ts';
import { BINDING_LAG } from '../../decisions/disruption-queue.ts';
import type { ClaimSteps } from '../../fleet/live/claim-steps.ts';
import { CustomResourceDefinitions, Nodes } from '../../kube/builtin-types.ts';
import { WatchCache } from '../../kube/watch-cache.ts';
import { claimTarget } from '../../model/event.ts';
import { isFence } from '../../model/fence.ts';
import { Label } from '../../model/labels.ts';
import type { NodeRecord } from '../../model/node-record.ts';
import { budgetFinder } from '../../model/pod-budget.ts';
import { SECOND, type Cancel } from '../../runtime/clock.ts';
import type { Requeue } from '../controller.ts';
import { reportEviction } from '../history/reasons.ts';
import { deletePod, setScaleInCost } from '../pod-writes.ts';
import type { Uses } from '../services.ts';
import { removeClaim, removeFinalizer, updateStatus, vanishingDefinition } from '../writes.ts';
import { awaitCloud, untilNextPoll } from './cloud-calls.ts';
import { drainOnce, whyPaused } from './drain.ts';
import type { Fencing } from './fence.ts';
import { adopt } from './inventory.ts';
import type { Lifecycle } from './launch.ts';
import { leavingTaint, setLeavingTaint } from './node-taints.ts';
import { releaseNode, setNodeFinalizer } from './nodes.ts';

/** A cloud sends no event when a machine has ended, so it is asked this often. */
const ASK_CLOUD_EVERY = { terminating: 2 * SECOND, 'shutting-down': 10 * SECOND, held: 5 * SECOND };
/** A node with few pods is drained at once, but a cloud's controller needs a moment to take it out of the load balancers. */
const LOAD_BALANCER_LAG = 5 * SECOND;
const WHILE_STALE = 2 * SECOND;

type Terminating = Lifecycle & Fencing;

/** Returns the lifecycle steps for `updraft uninstall`, which may run without a worker. */
export function claimSteps(deps: Terminating): ClaimSteps {
  return {
    adopt: (kind, machine, node) => adopt(deps, kind, machine, node),
    report: (claim, findings) => updateStatus(deps, claim, findings),
    remove: (claim, why) => removeClaim(deps, claim, why),
    terminate: (claim) => terminate(deps, claim),
    releaseNode: (node) => releaseNode(deps, node),
    releasePod: (pod) => setScaleInCost(deps, { kind: 'scale-in-cost', pod, cost: undefined }),
    removeFinalizer: (claim) => removeFinalizer(deps, claim),
  };
}

/**
 * Releases a deleted claim and keeps its machine, if the claim was deleted along with a CRD. It returns whether it
 * did so.
 */
export async function releaseIfOrphaned(deps: Lifecycle, claim: ClaimRecord): Promise<boolean> {
  const definition = await vanishingDefinition(deps.client);
  if (!definition) return false;
  const node = deps.cluster.hosts.hostOf(claim)?.node;
  if (node) await releaseNode(deps, node);
  const message = `its machine was left running: CRD ${definition} was being deleted`;
  deps.term.history?.removed(claim, { reason: 'Released', message });
  await removeFinalizer(deps, claim);
  deps.logger.warn(
    { claim: claim.name, definition },
    'a CRD is being deleted: released the claim and kept its machine',
  );
  return true;
}

/**
 * Finds the claim's Node. A launch that never got a definite answer may still have one, which only its boot data
 * ties to the claim.
 */
function nodeOf({ cluster }: Uses<'cluster'>, claim: ClaimRecord): NodeRecord | undefined {
  if (claim.providerId) return cluster.hosts.hostOf(claim)?.node;
  return cluster.caches.nodes
    .values()
    .find(
      (node) =>
        node.labels[Label.nodeClaim] === claim.name &&
        node.createdAt >= claim.createdAt &&
        !cluster.hosts.claimOf(node),
    );
}

/**
 * Deletes the Node of an ended machine, and its pods. Kubernetes would take a minute to notice that the pods are
 * dead, and only then could their owners replace them.
 */
async function removeNode(deps: Lifecycle, node: NodeRecord): Promise<void> {
  const { name, uid } = node;
  const dead =
    deps.cluster.hosts.get(name)?.pods.filter((pod) => pod.role === 'workload' || isFence(pod)) ?? [];
  await Promise.all(
    dead.map(async (pod) => {
      if ((await deletePod(deps, pod)) && !pod.deletedAt) reportEviction(deps, pod, 'dead');
    }),
  );
  await setNodeFinalizer(deps, node, false);
  await deps.client.delete(Nodes, { name }, { uid });
}

/**
 * Deletes a Node that registered while its machine was being ended, since not every cluster has a cloud controller
 * to do that.
 */
export async function removeLateNode(deps: Lifecycle, claimName: string): Promise<void> {
  const host = deps.cluster.hosts.hostOf({ providerId: deps.term.ended.get(claimName) });
  if (host && !host.claim && host.node.labels[Label.nodeClaim] === claimName)
    await removeNode(deps, host.node);
}

/**
 * Wakes deleted claims on whatever may move a drain on, other than the claim's own node and pods: a budget, a volume's
 * attachment, a pause, a pool's grace period, and the deletion of the claims' CRD, which their finalizers hold up.
 */
export function watchDrains(deps: Terminating, enqueue: (claimName: string) => void): Cancel[] {
  const { caches, hosts, nodeClasses } = deps.cluster;
  const deleted = new Map<string, ClaimRecord>();
  for (const claim of caches.claims.values()) if (claim.deletedAt) deleted.set(claim.name, claim);
  const wake = (isAffected: (claim: ClaimRecord) => unknown = () => true): void => {
    for (const claim of deleted.values()) if (isAffected(claim)) enqueue(claim.name);
  };
  const definition = new WatchCache({
    ...deps,
    namespace: undefined,
    type: CustomResourceDefinitions,
    selectors: { fieldSelector: `metadata.name=${definitionName(NodeClaims)}` },
    slim: ({ metadata }) => metadata?.deletionTimestamp,
  });
  void definition.run(deps.term.signal);
  return [
    definition.onChange(() => wake()),
    nodeClasses.changed.add(() => wake()),
    caches.claims.onChange((now, before) => {
      if (now?.deletedAt) deleted.set(now.name, now);
      else if (before) deleted.delete(before.name);
      // The nodes of a group share the moment at which their gang is deleted.
      const group = now?.deletedAt && !before?.deletedAt ? now.retirement?.group : undefined;
      if (group !== undefined) wake(({ retirement }) => retirement?.group === group);
    }),
    caches.pools.onChange((now, before) => wake(({ pool }) => pool === (now ?? before)?.metadata.name)),
    caches.attachments.onChange((now, before) =>
      wake((claim) => hosts.hostOf(claim)?.node.name === (now ?? before)?.nodeName),
    ),
    caches.podBudgets.onChange((now, before) => {
      const budgetsOf = budgetFinder([now, before].filter((budget) => budget !== undefined));
      wake((claim) => hosts.hostOf(claim)?.pods.some(({ shape }) => budgetsOf(shape).length > 0));
    }),
  ];
}

/** Writes a deleted claim's conditions and what holds it up. It returns when one of those waits turns into a block. */
async function reportWaits(
  deps: Terminating,
  claim: ClaimRecord,
  findings: readonly Finding[],
  obstructions: readonly Obstruction[],
): Promise<number> {
  const { waits, changesAt } = drainWaits(obstructions, claim.drainWaits, deps.clock.now());
  const isSame = isDeepStrictEqual(waits, claim.drainWaits ?? []);
  await updateStatus(deps, claim, findings, isSame ? {} : { drainWaits: waits });
  return changesAt;
}

/** Takes a deleted claim one step: taint, drain, end the machine, delete the Node, drop the finalizer. */
export async function terminate(deps: Terminating, claim: ClaimRecord): Promise<Requeue> {
  const { clock, cluster, events, term, logger, metrics, providers } = deps;
  if (!claim.finalizers.includes(CLAIM_FINALIZER)) return;
  // A drain takes many steps, so one that is under way reads only its own CRD until the machine is about to end.
  const stage = findCondition(claim.conditions, 'Ready')?.reason;
  const isUnderWay =
    (stage === 'Draining' || stage === 'DetachingVolumes') &&
    !(await vanishingDefinition(deps.client, [NodeClaims]));
  // The CRDs were read before the cloud was first asked, and a poll only waits for the outcome.
  const isEnding = stage === 'Terminating';
  if (!isUnderWay && !isEnding && (await releaseIfOrphaned(deps, claim))) return;
  if (!cluster.fresh) return { after: WHILE_STALE };

  const pause = whyPaused(deps, claim);
  if (claim.providerId && pause) {
    const why = { reason: 'Paused', message: pause };
    const findings = [
      { type: 'Ready', holds: false, ...why },
      { type: 'Paused', holds: true, ...why },
    ];
    await reportWaits(deps, claim, findings, [{ cause: 'Paused', message: pause, patience: 0 }]);
    return;
  }
  if (holds(claim.conditions, 'Paused')) {
    await reportWaits(deps, claim, [{ type: 'Paused', holds: false, reason: 'Resumed' }], []);
    return;
  }
  const node = nodeOf(deps, claim);
  const isGone = findCondition(claim.conditions, 'Launched')?.reason === 'MachineGone';
  if (node && !isGone && !isEnding) {
    await setLeavingTaint(deps, node, leavingTaint(claim));
    const closedAt = canWait(claim.retirement) ? cluster.history.closedSince(node.name) : undefined;
    const settling = (closedAt ?? -Infinity) + BINDING_LAG - clock.now();
    if (settling > 0) return { after: settling };
    const wait = await drainOnce(deps, claim, node);
    if (wait) {
      const { reason, message, obstructions } = wait;
      const finding = { type: 'Ready', holds: false, reason, message };
      const requeueAt = Math.min(wait.requeueAt, await reportWaits(deps, claim, [finding], obstructions));
      return requeueAt === Infinity ? undefined : { after: Math.max(0, requeueAt - clock.now()) };
    }
  }

  if (isUnderWay && (await releaseIfOrphaned(deps, claim))) return;
  const provider = await providers(claim.nodeClassRef.kind);
  const leftAt =
    provider.hasLoadBalancers && node?.ready ? term.leftLoadBalancersAt.get(node.uid) : undefined;
  const lag = (leftAt ?? -Infinity) + LOAD_BALANCER_LAG - clock.now();
  if (lag > 0) return { after: lag };
  const machine = claim.providerId ? { providerId: claim.providerId } : { claimUid: claim.uid };
  const ending = provider.terminate({ ...machine, parameters: claim.launch?.parameters });
  const state = await awaitCloud(deps, provider, ending).catch(async (error: unknown) => {
    await reportWaits(deps, claim, [], [UNENDED_MACHINE]);
    throw error;
  });
  if (typeof state === 'object') {
    // The node may join or gain pods meanwhile, so each try begins with the drain.
    const finding = { type: 'Ready', holds: false, reason: 'Held', message: state.held };
    await reportWaits(deps, claim, [finding], [passingObstruction('Provider', state.held)]);
    return { after: untilNextPoll(clock, provider, ASK_CLOUD_EVERY.held) };
  }
  // The record is written while the cloud ends the machine. If this leader dies first, the next one comes here too.
  const latest = cluster.caches.claims.get(claim.name);
  const { removalCause } = latest?.uid === claim.uid ? latest : claim;
  term.history?.removed({ ...claim, removalCause, nodeName: claim.nodeName ?? node?.name });
  if (state !== 'gone') {
    // A machine that never ends must not hold up the deletion of its claim's CRD.
    const holdsUp = isEnding && (await vanishingDefinition(deps.client, [NodeClaims]));
    if (holdsUp && (await releaseIfOrphaned(deps, claim))) return;
    await reportWaits(
      deps,
      claim,
      [{ type: 'Ready', holds: false, reason: 'Terminating' }],
      [UNENDED_MACHINE],
    );
    return { after: untilNextPoll(clock, provider, ASK_CLOUD_EVERY[state]) };
  }
  if (node) await removeNode(deps, node);
  await removeFinalizer(deps, claim);
  // The cache shows the claim for a moment longer, so this step may be taken twice.
  if (!claim.providerId || term.ended.get(claim.name) === claim.providerId) return;
  term.ended.set(claim.name, claim.providerId);
  metrics.terminations.inc({ pool: claim.pool });
  const { reason, message: why } = removalCauseOf(claim);
  const names = { claim: claim.name, node: claim.nodeName ?? node?.name, providerId: claim.providerId };
  logger.info({ ...names, reason, detail: why }, 'ended a machine');
  events.record(claimTarget(claim), {
    type: 'Normal',
    reason: 'Terminated',
    message: `Ended ${claim.providerId}: ${why}.`,
  });
}
