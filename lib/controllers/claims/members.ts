// The machines of node groups come and go without Updraft, and outlast it. So one that has no claim is adopted and
// never collected, and one that no pool wants any more is released and never drained.
import { holds } from '../../api/conditions.ts';
import { pauses } from '../../api/disruption.ts';
import { CLAIM_FINALIZER, NodeClaims, RELEASED, type NodeClaim } from '../../api/node-claim.ts';
import { nodeClassId, type NodeClassRef } from '../../api/node-class.ts';
import { storedShape, type ClaimRecord } from '../../capacity/claim-record.ts';
import { groupOf } from '../../capacity/node-group.ts';
import type { NodeShape } from '../../capacity/node-shape.ts';
import type { PoolState } from '../../fleet/pools.ts';
import { Nodes } from '../../kube/builtin-types.ts';
import { isConflict, isNotFound } from '../../kube/errors.ts';
import { compareText, digest } from '../../model/digest.ts';
import { claimTarget } from '../../model/event.ts';
import { Label } from '../../model/labels.ts';
import type { NodeRecord } from '../../model/node-record.ts';
import type { GroupMember, NodeGroups, Provider } from '../../providers/provider.ts';
import { SECOND, timestamp } from '../../runtime/clock.ts';
import type { Controller, Requeue } from '../controller.ts';
import { removeClaim, removeFinalizer, updateNode, updateStatus, vanishingDefinition } from '../writes.ts';
import type { Lifecycle } from './launch.ts';
import { followPoolLabels } from './member-labels.ts';
import { releaseNode } from './nodes.ts';

const INTERVAL = 30 * SECOND;
/** Lets a burst of changes share one listing. */
const SETTLE = 2 * SECOND;

/** The pools that may have a group's machines, each with its shape for the group, the heaviest first. */
function homesOf(
  { cluster }: Lifecycle,
  ref: NodeClassRef,
  group: string,
): { state: PoolState; shape: NodeShape }[] {
  return cluster.pools
    .all()
    .filter(({ pool }) => nodeClassId(pool.spec.template.spec.nodeClassRef) === nodeClassId(ref))
    .flatMap((state) => {
      const shape = state.shapes.shapes.find((each) => groupOf(each) === group);
      return shape ? { state, shape } : [];
    })
    .sort(
      (a, b) =>
        b.state.pool.spec.weight - a.state.pool.spec.weight || compareText(a.state.name, b.state.name),
    );
}

async function adoptMember(
  deps: Lifecycle,
  groups: NodeGroups,
  nodeClassRef: NodeClassRef,
  member: GroupMember,
  node: NodeRecord,
): Promise<void> {
  const { client, clock, cluster, events, logger } = deps;
  const [home] = homesOf(deps, nodeClassRef, member.group);
  // `uninstall` pauses the pools, and then releases their machines.
  if (!home || pauses(home.state.pool.metadata, 'launches') || !(await client.get(Nodes, node))) return;
  const { name: pool } = home.state;
  const { providerId } = member;
  const name = `${pool}-x${digest(providerId).slice(0, 8)}`;
  const { instanceType, zone, capacityType } = home.shape;
  const owner = {
    pool,
    nodeClass: nodeClassRef.name,
    claim: { name, uid: '' },
    instanceType,
    zone,
    capacityType,
  };
  if (!(await groups.take(member, owner))) return;
  // It may be from an older template, so its own figures count, and nothing is learned from them.
  const { capacity, allocatable } = node;
  const claim: NodeClaim = {
    metadata: { name, labels: { [Label.nodePool]: pool }, finalizers: [CLAIM_FINALIZER] },
    spec: {
      nodePool: pool,
      nodeClassRef,
      adopted: providerId,
      shape: storedShape({ ...home.shape, capacity, allocatable, learningKey: '' }),
      poolLabels: home.state.pool.spec.template.metadata.labels,
      fallbacks: [],
      attempt: 0,
      launch: { parameters: member.parameters, revision: {} },
      slots: [],
      daemonRequests: {},
      awaited: [],
      deadline: timestamp(clock.now()),
    },
  };
  cluster.caches.claims.observe(await client.create(NodeClaims, claim));
  logger.info({ claim: name, node: node.name, providerId }, 'adopted a machine');
  const message = `Node ${node.name} belongs to group ${member.group}, and had no claim.`;
  const uid = cluster.caches.claims.get(name)?.uid ?? '';
  events.record(claimTarget({ name, uid }), { type: 'Normal', reason: 'Adopted', message });
}

/** Says why Updraft no longer scales the claim's group for its pool. A class or pool that is only unwell keeps it. */
function whyUnwanted(
  deps: Lifecycle,
  { pool, nodeClassRef, shape, conditions }: ClaimRecord,
): string | undefined {
  const { caches, nodeClasses, pools } = deps.cluster;
  const metadata = caches.pools.get(pool)?.metadata;
  const classState = nodeClasses.get(nodeClassRef);
  if (classState.kind === 'ready' && classState.paused) return undefined;
  if (holds(conditions, RELEASED)) return 'its release had begun';
  if (!metadata || metadata.deletionTimestamp) return `pool ${pool} was deleted`;
  if (!caches.nodeClasses.get(nodeClassRef.kind)?.get(nodeClassRef.name))
    return `${nodeClassId(nodeClassRef)} was deleted`;
  if (!pools.get(pool) || classState.kind !== 'ready') return undefined;
  const group = groupOf(shape) ?? '';
  const isWanted = homesOf(deps, nodeClassRef, group).some(({ state }) => state.name === pool);
  return isWanted ? undefined : `pool ${pool} no longer offers group ${group}`;
}

/** The finalizer goes before the machine is let go, so that from then on nothing can lead to a drain. */
async function releaseMember(
  deps: Lifecycle,
  groups: NodeGroups,
  claim: ClaimRecord,
  why: string,
): Promise<void> {
  const { client, cluster, events } = deps;
  const node = cluster.hosts.hostOf(claim)?.node;
  const { providerId, launch } = claim;
  if (!node || !providerId) return removeClaim(deps, claim, { reason: 'Unwanted', message: why });
  await updateStatus(deps, claim, [{ type: RELEASED, holds: true, reason: 'Unwanted', message: why }]);
  await removeFinalizer(deps, cluster.caches.claims.get(claim.name) ?? claim);
  if (launch) await groups.leave({ providerId, parameters: launch.parameters });
  await releaseNode(deps, node);
  await client.delete(NodeClaims, claim, { uid: claim.uid });
  await updateNode(deps, node, () => ({
    metadata: { labels: { [Label.managed]: null, [Label.nodeClaim]: null } },
  }));
  const message = `Node ${node.name} keeps running in its group: ${why}.`;
  events.record(claimTarget(claim), { type: 'Normal', reason: 'Released', message });
}

async function reconcile(deps: Lifecycle, kind: string, { groups }: Provider): Promise<Requeue> {
  const { client, cluster, logger } = deps;
  const { caches, hosts } = cluster;
  if (!groups) return undefined;
  if (!cluster.pools.settled || (await vanishingDefinition(client))) return { after: SETTLE };
  let after = INTERVAL;
  /** One machine's trouble must not hold up the others. */
  const attempt = (work: Promise<void>): Promise<void> =>
    work.catch((err: unknown) => {
      if (isConflict(err) || isNotFound(err)) after = SETTLE;
      else logger.error({ kind, err }, "could not bring a group's machine and its claim in step");
    });

  for (const claim of caches.claims.values()) {
    if (claim.nodeClassRef.kind !== kind || claim.deletedAt || groupOf(claim.shape) === undefined) continue;
    const why = whyUnwanted(deps, claim);
    await attempt(why ? releaseMember(deps, groups, claim, why) : followPoolLabels(deps, claim));
  }
  const isLaunching = (uid: string): boolean =>
    caches.claims.values().some((claim) => claim.uid === uid && !claim.registered);
  for (const { metadata, valid } of caches.nodeClasses.get(kind)?.values() ?? []) {
    const ref = { kind, name: metadata.name };
    if (!valid || cluster.nodeClasses.get(ref).kind !== 'ready') continue;
    for (const member of await groups.members(valid, isLaunching)) {
      const node = hosts.hostOf(member)?.node;
      if (node && !node.deleting && !hosts.claimOf(member))
        await attempt(adoptMember(deps, groups, ref, member, node));
    }
  }
  return { after };
}

/** Keeps one claim for each machine of a node group that a pool offers. Keys are node class kinds. */
export function groupMembers(deps: Lifecycle): Controller {
  const { caches, hosts, pools } = deps.cluster;
  return {
    name: 'members',
    watch(enqueue) {
      const soon = (): void => caches.nodeClasses.forEach((_, kind) => enqueue(kind, SETTLE));
      soon();
      return [
        pools.changed.add(soon),
        caches.nodes.onChange((now, before) => {
          const isNews = now?.providerId !== before?.providerId || now?.ready !== before?.ready;
          if (now?.providerId && isNews && !hosts.claimOf(now)) soon();
        }),
      ];
    },
    reconcile: async (kind) =>
      deps.cluster.usesProvider(kind) ? reconcile(deps, kind, await deps.providers(kind)) : undefined,
  };
}
