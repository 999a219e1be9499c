import { holds } from '../../api/conditions.ts';
import { isLeaving, isProvisional, type ClaimRecord } from '../../capacity/claim-record.ts';
import { hasReservations, isFilled, type Reservations } from '../../capacity/reservations.ts';
import { whyNotReady, type Unreadiness } from '../../capacity/readiness.ts';
import { Label } from '../../model/labels.ts';
import type { NodeRecord } from '../../model/node-record.ts';
import type { PodRecord } from '../../model/pod-record.ts';
import { SECOND } from '../../runtime/clock.ts';
import type { Controller, Requeue } from '../controller.ts';
import type { Uses } from '../services.ts';
import { updateSpec, updateStatus } from '../writes.ts';
import { watchProbation } from './failures.ts';
import { holdFor, setHold } from './hold.ts';
import {
  fail,
  hugepagesFinding,
  initialize,
  needsRegistering,
  registerNode,
  reportDifference,
} from './initialize.ts';
import type { Fencing } from './fence.ts';
import { launch, type Lifecycle } from './launch.ts';
import { leavingTaint, setLeavingTaint } from './node-taints.ts';
import { placementFinding } from './placement.ts';
import { releaseIfOrphaned, removeLateNode, terminate, watchDrains } from './terminate.ts';

const WHILE_STALE = 2 * SECOND;

/** Takes each claim through its lifecycle, one step at a time. Each step's write triggers the next. */
export function claimLifecycle(deps: Lifecycle & Fencing): Controller {
  const { cluster, term } = deps;
  return {
    name: 'claims',
    concurrency: 32,
    watch(enqueue) {
      for (const name of cluster.caches.claims.keys()) enqueue(name);
      return [
        cluster.caches.claims.onChange((now, before) => {
          if (before && !now) term.forget(before.uid);
          enqueue((now ?? before)?.name ?? '');
        }),
        cluster.hosts.changed.add((name) => {
          const node = cluster.caches.nodes.get(name);
          const claimName = node && (cluster.hosts.claimOf(node)?.name ?? node.labels[Label.nodeClaim]);
          if (claimName) enqueue(claimName);
        }),
        cluster.caches.daemonSets.onChange(() => {
          for (const claim of cluster.caches.claims.values()) if (isProvisional(claim)) enqueue(claim.name);
        }),
        cluster.caches.nodes.onChange((now, before) => {
          const claim = before && before.uid !== now?.uid && cluster.hosts.claimOf(before);
          if (claim) enqueue(claim.name);
        }),
        ...watchDrains(deps, enqueue),
        term.permitted.add(enqueue),
        cluster.nodeClasses.changed.add(() => {
          for (const { name, providerId } of cluster.caches.claims.values()) if (!providerId) enqueue(name);
        }),
      ];
    },
    reconcile: (name, offWorker) => step({ ...deps, offWorker }, name),
    // A deleted CRD leaves its cache stale, and our finalizers would hold the other CRDs for ever.
    async whileStale(name) {
      const claim = cluster.caches.claims.get(name);
      return claim?.deletedAt && !(await releaseIfOrphaned(deps, claim)) ? { after: WHILE_STALE } : undefined;
    },
  };
}

async function step(deps: Lifecycle & Fencing, name: string): Promise<Requeue> {
  const { clock, cluster } = deps;
  const claim = cluster.caches.claims.get(name);
  if (!claim) return removeLateNode(deps, name);
  if (claim.deletedAt) return terminate(deps, claim);
  if (claim.gang?.failure !== undefined) return;

  const host = cluster.hosts.hostOf(claim);
  if (host && needsRegistering(claim, host.node)) return registerNode(deps, claim, host.node);
  if (host && isProvisional(claim)) await setHold(deps, host.node, holdFor(deps, claim, host.node));
  const pages = host && hugepagesFinding(claim, host.node);
  if (pages) return reportDifference(deps, claim, pages, 'HugepagesShortfall');
  const placement = host && placementFinding(claim, host.node);
  if (placement) return reportDifference(deps, claim, placement, placement.reason);
  // An adopted node may have run pods for months, and must not be ended over a deadline.
  const unready = claim.adopted && claim.initializedAt === undefined ? undefined : whyNotReady(claim, host);
  if (claim.initializedAt !== undefined) {
    if (host) await setLeavingTaint(deps, host.node, leavingTaint(claim));
    await reportHealth(deps, claim, host?.node);
    // Each of these may write the claim, and the next must have that version.
    const latest = (): ClaimRecord => cluster.caches.claims.get(name) ?? claim;
    const probation = await watchProbation(deps, latest());
    const slots = claim.gang ? undefined : await releaseReservations(deps, latest(), unready);
    return probation && slots ? { after: Math.min(probation.after, slots.after) } : probation || slots;
  }
  if (unready && clock.now() >= claim.deadline) return fail(deps, claim, unready);
  return claim.providerId ? initialize(deps, claim, unready) : launch(deps, claim);
}

/**
 * Copies an initialized node's health to its claim, so that the claim records since when the node has been
 * unhealthy.
 */
async function reportHealth(
  deps: Lifecycle,
  claim: ClaimRecord,
  node: NodeRecord | undefined,
): Promise<void> {
  if (node?.ready && holds(claim.conditions, 'Ready')) return;
  const illness = node
    ? { reason: 'NodeNotReady', message: `node ${node.name} is not Ready` }
    : { reason: 'NodeMissing', message: 'its Node is gone' };
  const finding = node?.ready ? { holds: true, reason: 'Initialized' } : { holds: false, ...illness };
  return updateStatus(deps, claim, [{ type: 'Ready', ...finding }]);
}

/** The scheduler's longest backoff for a pod is 10 s, so this gives a planned pod three tries. */
const SLOT_LIFETIME = 30 * SECOND;

/** A slot that is held for a pod of a leaving node lasts as long as that pod does, and then until its successor is bound. */
function awaitsEviction({ cluster }: Uses<'cluster'>, { freeSlots }: Reservations): boolean {
  if (freeSlots.size === 0) return false;
  const isSuccessor = ({ uid, shape }: PodRecord): boolean =>
    cluster.history.evictedFrom(uid) !== undefined && freeSlots.has(shape.key);
  if (cluster.hosts.unboundPods().some(isSuccessor)) return true;
  const leaving = cluster.caches.claims.values().filter(isLeaving);
  return leaving.some((claim) =>
    cluster.hosts.hostOf(claim)?.pods.some(({ shape }) => freeSlots.has(shape.key)),
  );
}

/** Ends an initialized claim's reservations once they are filled, or have stood open and empty for too long. */
async function releaseReservations(
  deps: Lifecycle,
  claim: ClaimRecord,
  unready: Unreadiness | undefined,
): Promise<Requeue> {
  if (!hasReservations(claim)) return;
  const openSince = Math.max(claim.initializedAt ?? 0, claim.slotsChangedAt);
  const expiry = Math.max(openSince + SLOT_LIFETIME, unready ? claim.deadline : 0);
  const left = expiry - deps.clock.now();
  const reservations = deps.cluster.hosts.reservationsOf(claim);
  if (left > 0 && !isFilled(reservations)) return { after: left };
  const renewed = { slotsChangedAt: new Date(deps.clock.now()).toISOString() };
  const isAwaited =
    awaitsEviction(deps, reservations) ||
    [...reservations.freeSlots.keys()].some((key) => deps.cluster.isExpected(key));
  await updateSpec(deps, claim, isAwaited ? renewed : { slots: [], daemonRequests: {} });
}
