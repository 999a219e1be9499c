import pLimit from 'p-limit';
import { Balloons } from '../../api/balloon.ts';
import { PAUSED } from '../../api/disruption.ts';
import { CLAIM_FINALIZER, NodeClaims, RELEASED } from '../../api/node-claim.ts';
import { NodePools } from '../../api/node-pool.ts';
import type { ClaimRecord } from '../../capacity/claim-record.ts';
import { groupOf } from '../../capacity/node-group.ts';
import { Pods } from '../../kube/builtin-types.ts';
import { isConflict, isNotFound } from '../../kube/errors.ts';
import { isClosedByUpdraft } from '../../model/hold.ts';
import type { NodeRecord } from '../../model/node-record.ts';
import { isUnregisteredTaint } from '../../model/taints.ts';
import type { Machine } from '../../providers/provider.ts';
import type { Installation, Tagged } from './inventory.ts';

// Each step reads the present and may be repeated, so the command works beside a running `serve`, without
// one, and after being interrupted.

/** Untagging takes seconds on some clouds. */
const AT_ONCE = 8;

/** Whoever won the race has moved the object on, and the next round sees that. */
function unlessOvertaken(error: unknown): void {
  if (!isConflict(error) && !isNotFound(error)) throw error;
}

/** Stops a running `serve` from buying or removing anything meanwhile. */
export async function pausePools(
  { client, cluster }: Installation,
  pause: 'launches' | 'all',
): Promise<void> {
  const { pools, balloons } = cluster.caches;
  for (const { metadata } of pools.values()) {
    if (metadata.annotations?.[PAUSED] === pause) continue;
    await client
      .patch(NodePools, metadata, { metadata: { annotations: { [PAUSED]: pause } } })
      .then((paused) => pools.observe(paused), unlessOvertaken);
  }
  for (const { metadata } of balloons.values()) await client.delete(Balloons, metadata);
}

/** The Node, unless no pod can run on it, and with Updraft gone nothing would ever open it to pods. */
export function usableNode(
  { cluster }: Installation,
  machine: Pick<ClaimRecord, 'providerId'>,
): NodeRecord | undefined {
  const node = cluster.hosts.hostOf(machine)?.node;
  const isClosed = node?.taints.some(isUnregisteredTaint);
  return isClosed && !cluster.hosts.claimOf(machine)?.registered ? undefined : node;
}

/** A machine loses its tags before its claim goes, so that nothing can adopt or collect it. */
async function releaseClaim(
  installation: Installation,
  { name }: ClaimRecord,
  listed?: Machine,
): Promise<void> {
  const { client, cluster, providers } = installation;
  const claim = cluster.caches.claims.get(name);
  if (!claim) return;
  const provider = await providers(claim.nodeClassRef.kind);
  const node = usableNode(installation, claim);
  if (node) {
    await installation.claims.report(claim, [{ type: RELEASED, holds: true, reason: 'Uninstalling' }]);
    if (listed) await provider.release(listed);
    await installation.claims.releaseNode(node);
  } else {
    const machine = claim.providerId ? { providerId: claim.providerId } : { claimUid: claim.uid };
    if ((await provider.terminate({ ...machine, parameters: claim.launch?.parameters })) !== 'gone') return;
  }
  await installation.claims.removeFinalizer(cluster.caches.claims.get(name) ?? claim);
  await client.delete(NodeClaims, claim, { uid: claim.uid });
}

/** Starts no more work after an interruption or a failure, and finishes what it has started. */
async function forEach<T>(
  { signal }: Installation,
  items: readonly T[],
  work: (item: T) => Promise<unknown>,
): Promise<void> {
  const failures: unknown[] = [];
  const limit = pLimit(AT_ONCE);
  async function attempt(item: T): Promise<void> {
    if (signal.aborted || failures.length > 0) return;
    await work(item)
      .catch(unlessOvertaken)
      .catch((error: unknown) => failures.push(error));
  }
  await Promise.all(items.map((item) => limit(attempt, item)));
  if (failures.length > 0) throw failures[0];
}

export async function releaseRound(installation: Installation, tagged: readonly Tagged[]): Promise<void> {
  const { hosts, caches } = installation.cluster;
  const unclaimed = tagged.filter(({ machine }) => !hosts.claimOf(machine));
  await forEach(installation, unclaimed, ({ provider, machine }) =>
    machine.group || usableNode(installation, machine)
      ? provider.release(machine)
      : provider.terminate(machine),
  );
  const listed = new Map(tagged.map(({ machine }) => [machine.providerId, machine]));
  await forEach(installation, caches.claims.values(), (claim) =>
    releaseClaim(installation, claim, listed.get(claim.providerId ?? '')),
  );
}

/**
 * The worker's own drain, so PodDisruptionBudgets and protected pods are respected. A node group outlasts Updraft, and
 * keeps its nodes.
 */
export async function drainRound(installation: Installation, tagged: readonly Tagged[]): Promise<void> {
  const { hosts, caches } = installation.cluster;
  const unclaimed = tagged.filter(({ machine }) => !hosts.claimOf(machine));
  await forEach(installation, unclaimed, ({ kind, provider, machine }) => {
    if (machine.group) return provider.release(machine);
    const node = hosts.hostOf(machine)?.node;
    return node && !machine.stopped
      ? installation.claims.adopt(kind, machine, node)
      : provider.terminate(machine);
  });
  const why = { reason: 'Uninstalling', message: 'Updraft is being uninstalled' };
  const listed = new Map(tagged.map(({ machine }) => [machine.providerId, machine]));
  await forEach(installation, caches.claims.values(), (claim) => {
    if (groupOf(claim.shape)) return releaseClaim(installation, claim, listed.get(claim.providerId ?? ''));
    return claim.deletedAt ? installation.claims.terminate(claim) : installation.claims.remove(claim, why);
  });
}

/** Frees the Nodes that no claim led to, such as one whose claim lost its finalizer by hand. */
export async function releaseNodes(installation: Installation): Promise<void> {
  const held = installation.cluster.caches.nodes
    .values()
    .filter((node) => node.hasFinalizer || isClosedByUpdraft(node));
  await forEach(installation, held, (node) => installation.claims.releaseNode(node));
}

/** Gives the order of a scale-in back to Kubernetes, on every node. Returns the pods that it did not get to. */
export async function releasePods(installation: Installation): Promise<string[]> {
  const marked = installation.cluster.caches.pods
    .values()
    .filter(({ scaleInCost }) => scaleInCost !== undefined);
  const left = new Set(marked.map(({ id }) => id));
  await forEach(installation, marked, async (pod) => {
    await installation.claims.releasePod(pod);
    left.delete(pod.id);
  });
  return [...left];
}

export async function removePools({ client, cluster }: Installation): Promise<void> {
  for (const { metadata } of cluster.caches.pools.values()) {
    const finalizers = metadata.finalizers?.filter((each) => each !== CLAIM_FINALIZER);
    // Deleted first, or a running `serve` would put the finalizer back.
    await client.delete(NodePools, metadata);
    await client.patch(NodePools, metadata, { metadata: { finalizers } }).catch(unlessOvertaken);
  }
}

/** CapacityBuffers stay, as they are not Updraft's, so their placeholders go by hand. With no pool, none comes back. */
export async function removePlaceholders({ client, cluster }: Installation): Promise<void> {
  for (const { balloonUid, name, uid, shape } of cluster.caches.pods.values())
    if (balloonUid)
      await client.delete(Pods, { name, namespace: shape.namespace }, { uid, gracePeriodSeconds: 0 });
}
