import { holds } from '../../api/conditions.ts';
import { RELEASED } from '../../api/node-claim.ts';
import type { Host } from '../../fleet/host.ts';
import { isNotFound } from '../../kube/errors.ts';
import { lacksFence } from '../../model/fence.ts';
import { isClosedByUpdraft, withoutOwnTaints } from '../../model/hold.ts';
import { NODE_FINALIZER, type NodeRecord } from '../../model/node-record.ts';
import { DISRUPTED_TAINT } from '../../model/taints.ts';
import { SECOND } from '../../runtime/clock.ts';
import type { Controller, Requeue } from '../controller.ts';
import { endSurge } from '../pod-writes.ts';
import type { Uses } from '../services.ts';
import { removeClaim, updateNode, vanishingDefinition, type Writer } from '../writes.ts';
import { whyPaused } from './drain.ts';
import { raiseFence, removeFence, type Fencing } from './fence.ts';
import { countVanished } from './interruptions.ts';
import { leavingTaint, rejoinLoadBalancers } from './node-taints.ts';

/** A CRD that is being deleted leaves its cache stale, and sends no event. */
const WHILE_STALE = 2 * SECOND;

export async function setNodeFinalizer(deps: Writer, node: NodeRecord, wanted: boolean): Promise<void> {
  try {
    await updateNode(deps, node, ({ metadata }) => {
      const others = (metadata?.finalizers ?? []).filter((each) => each !== NODE_FINALIZER);
      // The API server refuses a new finalizer on an object that is being deleted.
      if (wanted && metadata?.deletionTimestamp) return {};
      return { metadata: { finalizers: wanted ? [...others, NODE_FINALIZER] : others } };
    });
  } catch (error) {
    if (!isNotFound(error)) throw error;
  }
}

/** Removes from a Node and its pods everything that only Updraft would ever remove. The finalizer goes last. */
export async function releaseNode(deps: Writer & Uses<'term'>, node: NodeRecord): Promise<void> {
  if (isClosedByUpdraft(node)) await updateNode(deps, node, withoutOwnTaints);
  await rejoinLoadBalancers(deps, node);
  await removeFence(deps, node);
  for (const pod of deps.cluster.hosts.get(node.name)?.pods ?? [])
    if (pod.surge) await endSurge(deps, { pod, surge: pod.surge });
  await setNodeFinalizer(deps, node, false);
}

/** Deleting a Node deletes its claim, whose termination drains the node, ends the machine and lets the Node go. */
async function followDeletion(deps: Fencing, { node, claim }: Host): Promise<void> {
  if (!claim) return;
  // A pause keeps the machine. It must not keep the Node of a dead machine, since that would stop its pods from
  // being replaced.
  if (!node.ready && whyPaused(deps, claim)) return setNodeFinalizer(deps, node, false);
  if (claim.deletedAt) return;
  if (await vanishingDefinition(deps.client)) return setNodeFinalizer(deps, node, false);
  // A cloud controller deletes the Node of a machine that is gone, often before the inventory misses the machine.
  if (!node.ready) await countVanished(deps, claim);
  const message = `its Node ${node.name} was deleted${node.ready ? '' : ' while not Ready, as happens when a machine is gone'}`;
  await removeClaim(deps, claim, { reason: 'NodeDeleted', message });
}

async function reconcile(deps: Fencing, name: string): Promise<Requeue> {
  const host = deps.cluster.hosts.get(name);
  if (!host) return;
  const { node, claim, pods } = host;
  if (!claim) return node.hasFinalizer ? releaseNode(deps, node) : undefined;
  if (holds(claim.conditions, RELEASED))
    return node.hasFinalizer ? setNodeFinalizer(deps, node, false) : undefined;
  if (node.deleting && node.hasFinalizer) await followDeletion(deps, host);
  if (!node.deleting && !node.hasFinalizer && claim.registered && !claim.deletedAt)
    await setNodeFinalizer(deps, node, true);

  if (leavingTaint(claim) !== DISRUPTED_TAINT) {
    deps.term.fenceTries.delete(node.uid);
    return removeFence(deps, node);
  }
  // Once the claim is deleted, its drain keeps the fence up.
  return !claim.deletedAt && lacksFence(pods) ? raiseFence(deps, node, pods) : undefined;
}

/** Keeps each Node's finalizer and fence in step with its claim. Keys are node names. */
export function claimedNodes(deps: Fencing): Controller {
  const { caches, hosts, nodeClasses } = deps.cluster;
  return {
    name: 'nodes',
    concurrency: 8,
    watch(enqueue) {
      const enqueueDeleted = (): void => {
        for (const { name, deleting } of caches.nodes.values()) if (deleting) enqueue(name);
      };
      for (const name of caches.nodes.keys()) enqueue(name);
      return [
        hosts.changed.add((name) => {
          const node = caches.nodes.get(name);
          if (node && (node.hasFinalizer || hosts.claimOf(node))) enqueue(name);
        }),
        caches.pools.onChange(enqueueDeleted),
        nodeClasses.changed.add(enqueueDeleted),
      ];
    },
    reconcile: (name) => reconcile(deps, name),
    // Without one of its CRDs Updraft drains nothing, so the finalizer would hold the Node for good.
    async whileStale(name) {
      const node = caches.nodes.get(name);
      if (!node?.deleting || !node.hasFinalizer) return undefined;
      if (!(await vanishingDefinition(deps.client))) return { after: WHILE_STALE };
      return setNodeFinalizer(deps, node, false);
    },
  };
}
