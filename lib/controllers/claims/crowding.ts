// A machine launches with one free address, and its pods then wait for theirs. So a launch that finds its subnets
// short moves to another zone if it can, and goes ahead if it cannot.
import type { ClaimRecord } from '../../capacity/claim-record.ts';
import type { PromisedNode } from '../../capacity/node-shape.ts';
import { Cluster } from '../../fleet/live/cluster.ts';
import { runsDaemon } from '../../planner/daemons.ts';

/** Another zone is worth this much more than a node whose pods may not start. */
const MOST_EXTRA = 0.25;

/** How many pods are planned for the node. Those on the host's network count too, as the CNI keeps addresses to spare. */
export function addressesFor({ shape, slots }: ClaimRecord, { caches }: Pick<Cluster, 'caches'>): number {
  const daemons = caches.daemonSets.values().filter((each) => runsDaemon(shape, each.shape));
  return slots.reduce((total, { count }) => total + count, daemons.length);
}

/** Tells the fallbacks that are worth taking in place of `planned`. */
export function relievesCrowding(
  planned: PromisedNode,
  { roomierZones }: { readonly roomierZones: readonly string[] },
): (fallback: PromisedNode) => boolean {
  return ({ zone, price }) => roomierZones.includes(zone) && price <= planned.price * (1 + MOST_EXTRA);
}
