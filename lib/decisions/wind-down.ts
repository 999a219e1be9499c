// kube-scheduler sends a new pod to the emptiest node that fits, so left to itself it never lets a node run empty.
// This decision marks the nodes that should get new pods last. The marks are PreferNoSchedule taints, so they keep no
// pod waiting.
import { shrinksWhenEmpty } from '../api/node-pool.ts';
import { isLeaving } from '../capacity/claim-record.ts';
import { shareOfNode } from '../capacity/prices.ts';
import { hasReservations } from '../capacity/reservations.ts';
import { claimsByPool, hostOf, type Fleet } from '../fleet/fleet.ts';
import { workloadsOf, type Host } from '../fleet/host.ts';
import type { PoolState } from '../fleet/pools.ts';
import { priceOf } from '../fleet/prices.ts';
import { compareText } from '../model/digest.ts';
import type { PodRecord } from '../model/pod-record.ts';
import { isWindDownTaint, WIND_DOWN_TAINTS } from '../model/taints.ts';
import type { Command } from './command.ts';
import { nodeProtection } from './obstacles.ts';

/** A node that is this full of any one resource takes hardly another pod, so its marks are not worth a write. */
const FULL = 0.95;
/** Each write goes to every watcher of Nodes, so a pass changes only this many. The writes bring another pass. */
const MOST_CHANGES = 20;
/** A node keeps its taints while its rank is off by no more than this share of the nodes, or most would never settle. */
const SLACK = 1 / 8;

const levelOf = ({ node }: Host): number => node.taints.filter(isWindDownTaint).length;

const mayEnd = ({ role, runsToCompletion, deletedAt }: PodRecord): boolean =>
  role !== 'workload' || runsToCompletion || deletedAt !== undefined;

/** How many of the taints each node of a pool should have. A node that is left out keeps those that it has. */
function levelsIn(fleet: Fleet, { name, pool }: PoolState): Map<Host, number> {
  const levels = new Map<Host, number>();
  const ending: { host: Host; burden: number }[] = [];
  let lowest = 0;
  for (const claim of claimsByPool(fleet).get(name)) {
    const host = hostOf(fleet, claim);
    // A node that waits for planned pods is about to be filled.
    if (!host || claim.initializedAt === undefined || (!isLeaving(claim) && hasReservations(claim))) continue;
    const hasRoom = (): boolean => shareOfNode(host.used, host.view.allocatable) < FULL;
    if (isLeaving(claim)) {
      if (claim.retirement?.queued) levels.set(host, WIND_DOWN_TAINTS.length);
    } else if (!shrinksWhenEmpty(pool) || !host.pods.every(mayEnd) || nodeProtection(fleet, claim)) {
      levels.set(host, 0);
      if (lowest === 0 && hasRoom()) lowest = 1;
    } else if (hasRoom())
      ending.push({ host, burden: priceOf(fleet, claim) / (workloadsOf(host).length + 1) });
  }
  ending.sort((a, b) => a.burden - b.burden || compareText(a.host.node.name, b.host.node.name));
  const steps = WIND_DOWN_TAINTS.length + 1 - lowest;
  const levelAt = (rank: number): number =>
    lowest + Math.floor((Math.max(0, Math.min(ending.length - 1, rank)) * steps) / ending.length);
  const slack = Math.floor(ending.length * SLACK);
  for (const [rank, { host }] of ending.entries())
    levels.set(host, Math.max(levelAt(rank - slack), Math.min(levelAt(rank + slack), levelOf(host))));
  return levels;
}

/**
 * Nodes that stay in any case, such as those that run a service, get new pods first. The others are ranked by what a
 * new pod would cost there: it is the last of n + 1 pods to end with a chance of 1 in n + 1, and then keeps the whole
 * node running. So an idle node of $0.40 an hour comes after one of $1.00 that runs four jobs.
 */
export function decideWindDown(fleet: Fleet): Command[] {
  return [...fleet.pools.values()]
    .flatMap((pool) => [...levelsIn(fleet, pool)])
    .filter(([host, level]) => levelOf(host) !== level)
    .slice(0, MOST_CHANGES)
    .map(([{ node }, level]) => ({ kind: 'wind-down', node, taints: WIND_DOWN_TAINTS.slice(0, level) }));
}
