import { isFixed, wantedNodes } from '../../api/node-pool.ts';
import { fixedNodesOf, snapshotForNodes } from '../../fleet/fixed-nodes.ts';
import { poolStandings } from '../../fleet/pools.ts';
import { KARPENTER_POOL_LABEL, Label } from '../../model/labels.ts';
import type { Planner } from '../../planner/planner.ts';
import type { Comparison, Observer } from './comparison.ts';

/**
 * Gives each fixed pool the would-be nodes that it lacks, and takes away those that no pool would keep. The Nodes that
 * a pool of its name has already, Karpenter's too, count towards its replicas, since they are on neither side's bill.
 */
export async function keepReplicas(
  { cluster, scope }: Observer,
  planner: Planner,
  comparison: Comparison,
): Promise<void> {
  for (const node of comparison.wouldBe) {
    const pool = cluster.pools.get(node.claim.pool)?.pool;
    if (node.pods.size === 0 && !(pool && isFixed(pool))) comparison.remove(node);
  }
  for (const state of cluster.pools.all()) {
    const wanted = wantedNodes(state.pool);
    if (wanted === undefined) continue;
    const real = cluster.caches.nodes
      .values()
      .filter(
        ({ name, labels }) =>
          (labels[Label.nodePool] ?? labels[KARPENTER_POOL_LABEL]) === state.name &&
          !comparison.wasBought(name),
      );
    const own = comparison.wouldBe.filter(({ claim }) => claim.pool === state.name);
    const lacking = wanted - real.length - own.length;
    const emptiestFirst = own.sort((a, b) => a.pods.size - b.pods.size);
    for (const node of emptiestFirst.slice(0, Math.max(0, -lacking))) comparison.remove(node);
    if (lacking <= 0) continue;
    const fleet = cluster.snapshot(scope);
    const claims = [...fleet.claims, ...comparison.wouldBe.map(({ claim }) => claim)];
    for (const pool of poolStandings(fleet, claims, [state])) {
      const { nodes } = fixedNodesOf(await planner.plan(snapshotForNodes(fleet, pool, lacking)));
      for (const node of nodes) comparison.buy(node);
    }
  }
}
