import { findCondition } from '../../api/conditions.ts';
import { PAUSED, pauses } from '../../api/disruption.ts';
import type { ClaimRecord } from '../../capacity/claim-record.ts';
import { decideDrain, needsFence, type Drain, type PodDeadline } from '../../decisions/drain.ts';
import { Pods } from '../../kube/builtin-types.ts';
import { parseDuration } from '../../model/duration.ts';
import { isFence } from '../../model/fence.ts';
import type { NodeRecord } from '../../model/node-record.ts';
import { budgetFinder } from '../../model/pod-budget.ts';
import { podRecord, type PodRecord } from '../../model/pod-record.ts';
import type { Pod } from '../../model/pod-shape.ts';
import { someOf } from '../../model/messages.ts';
import { obstructionBy, passingObstruction, type Obstruction } from '../../decisions/drain-waits.ts';
import { backoff } from '../../runtime/backoff.ts';
import { MINUTE, SECOND } from '../../runtime/clock.ts';
import { reportEviction } from '../history/reasons.ts';
import type { Uses } from '../services.ts';
import { raiseFence, type Fencing } from './fence.ts';
import { leaveLoadBalancers } from './node-taints.ts';

const EVICTION_RETRY = { first: 2 * SECOND, max: MINUTE };

type Draining = Fencing & Uses<'metrics'>;

/** What a drain still waits for, and when to look again if nothing changes. */
interface UnfinishedDrain {
  readonly reason: 'Draining' | 'DetachingVolumes';
  readonly message: string;
  readonly obstructions: readonly Obstruction[];
  readonly requeueAt: number;
}

/** Why the claim's node may not be drained or its machine ended, if its pool or its node class is paused. */
export function whyPaused({ cluster }: Uses<'cluster'>, claim: ClaimRecord): string | undefined {
  if (pauses(cluster.caches.pools.get(claim.pool)?.metadata, 'removals'))
    return `pool ${claim.pool} is marked ${PAUSED}`;
  const classState = cluster.nodeClasses.get(claim.nodeClassRef);
  return classState.kind === 'ready' ? classState.paused : undefined;
}

/** When the machine of a deleted claim ends, whatever still runs on it. */
function deadlineOf({ cluster }: Uses<'cluster'>, { pool, conditions, deletedAt = 0 }: ClaimRecord): number {
  // A pause must not use up the grace period, or resuming would end the machine with no drain at all.
  const resumed = findCondition(conditions, 'Paused')?.lastTransitionTime;
  // The pool's present value counts, so that setting one frees a drain that is stuck.
  const period = cluster.caches.pools.get(pool)?.valid?.spec.template.spec.terminationGracePeriod;
  return (resumed === undefined ? deletedAt : Date.parse(resumed)) + parseDuration(period ?? 'Never');
}

function peersOf(deps: Uses<'cluster'>, { uid, retirement }: ClaimRecord): PodDeadline[] {
  if (retirement?.group === undefined) return [];
  const { caches, hosts } = deps.cluster;
  return caches.claims
    .values()
    .filter((other) => other.retirement?.group === retirement.group && other.uid !== uid && other.deletedAt)
    .filter((other) => !whyPaused(deps, other))
    .flatMap((other) => {
      const deadline = deadlineOf(deps, other);
      return hosts.hostOf(other)?.pods.map((pod) => ({ pod, deadline })) ?? [];
    });
}

/** A volume that is still attached when its machine ends can take minutes to attach elsewhere. */
function idleVolumes({ cluster }: Uses<'cluster'>, node: NodeRecord, pods: readonly Pod[]): string[] {
  const { attachments, volumeClaims } = cluster.caches;
  const inUse = new Set(
    pods.flatMap(({ metadata, spec }) =>
      (spec?.volumes ?? []).map(({ name, persistentVolumeClaim }) => {
        const claimName = persistentVolumeClaim?.claimName ?? `${metadata?.name}-${name}`;
        return volumeClaims.get(`${metadata?.namespace}/${claimName}`)?.volumeName;
      }),
    ),
  );
  return attachments
    .values()
    .flatMap(({ nodeName, volume }) =>
      nodeName === node.name && volume && !inUse.has(volume) ? volume : [],
    );
}

/** Reads the pods from the API, since the machine must not end under one that the cache has yet to show. */
async function readDrain(deps: Fencing, claim: ClaimRecord, node: NodeRecord): Promise<Drain> {
  const { client, clock, cluster, term } = deps;
  const listed = await client.list(Pods, { fieldSelector: `spec.nodeName=${node.name}` });
  const live = listed.filter(({ status }) => status?.phase !== 'Succeeded' && status?.phase !== 'Failed');
  return {
    now: clock.now(),
    claim,
    nodeIsReady: node.ready,
    deadline: deadlineOf(deps, claim),
    pods: live.map((pod) => ({
      ...podRecord(pod),
      createdAt: Date.parse(pod.metadata?.creationTimestamp ?? ''),
      finalizers: pod.metadata?.finalizers,
    })),
    peers: peersOf(deps, claim),
    idleVolumes: idleVolumes(deps, node, live),
    budgetsOf: budgetFinder(cluster.caches.podBudgets.values()),
    refusalOf: (uid) => term.refusedEvictions.get(uid),
  };
}

/** Evicts a pod. If the eviction is refused, it records the refusal and returns false. */
async function evict(deps: Draining, drain: Drain, pod: PodRecord): Promise<boolean> {
  const { client, clock, metrics, term } = deps;
  const { name, uid, shape } = pod;
  const outcome = await client.evict({ name, namespace: shape.namespace }, { uid });
  metrics.evictions.inc({ outcome: typeof outcome === 'string' ? outcome : 'refused' });
  if (outcome === 'evicted') reportEviction(deps, pod, 'evicted');
  if (outcome === 'evicted' || outcome === 'gone') {
    term.refusedEvictions.delete(uid);
    return true;
  }
  const failures = (drain.refusalOf(uid)?.failures ?? 0) + 1;
  term.refusedEvictions.set(uid, {
    message:
      outcome === 'blocked'
        ? 'its disruption budget allows no eviction'
        : `its eviction was refused: ${outcome.refused}`,
    byBudget: outcome === 'blocked',
    failures,
    retryAt: clock.now() + backoff(EVICTION_RETRY, failures, clock),
    budgets: drain.budgetsOf(shape),
  });
  return false;
}

/**
 * Removes a pod ahead of its deadline. It tries an eviction first, since that gives the pod the `DisruptionTarget`
 * condition that a Job's policy can read.
 */
async function deleteInTime(deps: Draining, drain: Drain, { pod, deadline }: PodDeadline): Promise<void> {
  const { client, clock, term } = deps;
  const { name, uid, shape } = pod;
  if (term.deletedPods.has(uid)) return;
  term.deletedPods.set(uid, true);
  try {
    if (await evict(deps, drain, pod)) return;
    const secondsLeft = Math.floor((deadline - clock.now()) / SECOND);
    const gracePeriodSeconds = Math.max(1, Math.min(pod.gracePeriodSeconds, secondsLeft));
    if (await client.delete(Pods, { name, namespace: shape.namespace }, { uid, gracePeriodSeconds }))
      reportEviction(deps, pod, 'overdue');
    term.refusedEvictions.delete(uid);
  } catch (error) {
    term.deletedPods.delete(uid);
    throw error;
  }
}

/** Takes a tainted node one step towards empty. It returns nothing once the machine may end. */
export async function drainOnce(
  deps: Draining,
  claim: ClaimRecord,
  node: NodeRecord,
): Promise<UnfinishedDrain | undefined> {
  if (deps.clock.now() >= deadlineOf(deps, claim)) return undefined;
  const drain = await readDrain(deps, claim, node);
  const isUnfenced = needsFence(drain.pods, claim) && !drain.pods.some(isFence);
  const fencing = isUnfenced ? await raiseFence(deps, node, drain.pods) : undefined;
  const step = decideDrain(drain);
  if (step.leavesLoadBalancers) {
    await leaveLoadBalancers(deps, node);
    const { leftLoadBalancersAt } = deps.term;
    if (!leftLoadBalancersAt.has(node.uid)) leftLoadBalancersAt.set(node.uid, deps.clock.now());
  }
  await Promise.all([
    ...step.evict.map((pod) => evict(deps, drain, pod)),
    ...step.delete.map((each) => deleteInTime(deps, drain, each)),
  ]);

  const requeueAt = Math.min(
    step.requeueAt,
    drain.now + (fencing?.after ?? Infinity),
    ...step.evict.map(({ uid }) => drain.refusalOf(uid)?.retryAt ?? Infinity),
  );
  if (step.awaitedVolumes.length > 0) {
    const volumes = someOf(step.awaitedVolumes);
    const obstructions = [passingObstruction('Volume', `volume ${volumes} has not detached`)];
    return {
      reason: 'DetachingVolumes',
      message: `waiting for ${volumes} to detach`,
      obstructions,
      requeueAt,
    };
  }
  const awaited = new Map(step.awaitedPods.map(({ pod, heldBecause }) => [pod, heldBecause]));
  for (const pod of step.evict) if (drain.refusalOf(pod.uid)) awaited.set(pod, undefined);
  if (awaited.size === 0) return undefined;
  const names = [...awaited].map(([{ id, uid, deletedAt }, heldBecause]) => {
    const why = heldBecause ? `it ${heldBecause}` : !deletedAt && drain.refusalOf(uid)?.message;
    return why ? `${id} (${why})` : id;
  });
  const obstructions = [...awaited].flatMap(([pod, held]) => obstructionBy(pod, held, drain) ?? []);
  return { reason: 'Draining', message: `waiting for ${someOf(names)}`, obstructions, requeueAt };
}
