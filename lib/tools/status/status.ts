import { activityOf, type FleetActivity } from '../../decisions/activity.ts';
import { lendRoom } from '../../fleet/balloons.ts';
import { planFor } from '../../fleet/demand.ts';
import type { Fleet } from '../../fleet/fleet.ts';
import { pricesOf } from '../../fleet/prices.ts';
import { compareText } from '../../model/digest.ts';
import type { Scope } from '../../model/pod-record.ts';
import { localPlanner } from '../../planner/planner.ts';
import { totalSpend } from '../../planner/pool.ts';
import { timestamp } from '../../runtime/clock.ts';
import { waitingFor } from '../explain/from-cluster.ts';
import { passedOver, wouldGet, type PodVerdict } from '../explain/verdicts.ts';
import { nodeStatuses, sumOfSplits, type CostSplit, type NodeStatus } from './nodes.ts';

export interface PendingPod extends Pick<PodVerdict, 'outcome' | 'message'> {
  readonly pod: string;
}

/** What `explain` would say of every unbound pod, from one plan. Those with no node planned come first. */
async function pendingPods(fleet: Fleet, scope: Scope): Promise<PendingPod[]> {
  const { unbound } = fleet;
  if (unbound.length === 0) return [];
  const { nodes, unassigned } = await lendRoom(fleet, localPlanner);
  const buyers = unassigned.filter(({ neverBuys }) => !neverBuys);
  const planned = await planFor(fleet, buyers, localPlanner, { nodes });

  const verdicts = new Map<string, PodVerdict>();
  const say = (pods: readonly { readonly id: string }[], verdict: PodVerdict): void =>
    pods.forEach(({ id }) => verdicts.set(id, verdict));
  const added = new Map(planned.existing.map(({ name, pods }) => [name, pods]));
  for (const place of nodes)
    say([...place.assigned, ...(added.get(place.node.name) ?? [])], waitingFor(place));
  for (const node of planned.nodes) say(node.pods, { outcome: 'new-node', message: wouldGet(node) });
  for (const { pod, reason } of planned.unplaced) say([pod], { outcome: 'unplaced', message: reason });

  const rank = ({ outcome }: PendingPod): number => Number(outcome !== 'unplaced');
  return unbound
    .map((pod) => {
      const { outcome, message } = verdicts.get(pod.id) ?? passedOver(pod, scope, fleet.leftTo);
      return { pod: pod.id, outcome, message };
    })
    .sort((a, b) => rank(a) - rank(b) || compareText(a.pod, b.pod));
}

/** The four parts add up to `hourlyCost`. */
export interface PoolCost extends CostSplit {
  readonly name: string;
  readonly nodes: number;
  /** Only a fixed pool has this. */
  readonly replicas?: number | undefined;
  readonly hourlyCost: number;
}

export interface Status extends FleetActivity {
  readonly time: string;
  /** A watch is broken, so this is the cluster as it was last seen. */
  readonly stale: boolean;
  readonly pools: readonly PoolCost[];
  readonly commitments: readonly {
    readonly overlay: string;
    readonly hourly: number;
    readonly left: number;
  }[];
  readonly nodes: readonly NodeStatus[];
  readonly pending: readonly PendingPod[];
}

export async function statusOf(fleet: Fleet, scope: Scope, stale = false): Promise<Status> {
  const prices = pricesOf(fleet);
  const nodes = nodeStatuses(fleet);
  // Machines outlive their pool, and go on billing.
  const names = new Set([...fleet.pools.keys(), ...nodes.flatMap(({ pool }) => pool ?? [])]);
  const pools = [...names].sort(compareText).map((name) => {
    const costs = nodes.flatMap(({ pool, cost }) => (pool === name ? [cost] : []));
    const { hourlyCost } = totalSpend(prices.spendOf(name));
    const replicas = fleet.pools.get(name)?.pool.spec.replicas;
    return { name, nodes: costs.length, replicas, hourlyCost, ...sumOfSplits(costs) };
  });
  const commitments = fleet.overlays.compiled.flatMap(({ name, commitment: hourly }) =>
    hourly === undefined ? [] : [{ overlay: name, hourly, left: prices.left.get(name) ?? 0 }],
  );
  return {
    time: timestamp(fleet.now),
    stale,
    pools,
    commitments,
    ...activityOf(fleet),
    nodes,
    pending: await pendingPods(fleet, scope),
  };
}
