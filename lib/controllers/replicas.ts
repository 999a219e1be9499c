import { isFixed } from '../api/node-pool.ts';
import { decideReplicas } from '../decisions/replicas.ts';
import type { Planner } from '../planner/planner.ts';
import { Pace, type Controller } from './controller.ts';
import type { Executor } from './executor.ts';
import type { Uses } from './services.ts';

const KEY = 'fleet';
const REST = 250;

/** Launches the nodes of fixed pools. Pods have no bearing on their number, so no pod brings a pass. */
export function replicas(
  { clock, cluster, executor }: Uses<'clock' | 'cluster'> & { readonly executor: Executor },
  planner: Planner,
): Controller {
  const { pools, claims, nodes } = cluster.caches;
  const pace = new Pace(clock, REST);
  const hasWork = (): boolean => pools.values().some(({ valid }) => valid && isFixed(valid));
  return {
    name: 'replicas',
    watch(enqueue) {
      const wake = (): unknown => hasWork() && enqueue(KEY, pace.rest);
      wake();
      return [
        cluster.pools.changed.add(wake),
        pools.onChange(wake),
        claims.onChange(wake),
        nodes.onChange((now, before) => now?.ready !== before?.ready && wake()),
      ];
    },
    async reconcile() {
      if (!hasWork() || !cluster.pools.settled) return undefined;
      const fleet = await executor.snapshot();
      return (await executor.execute(fleet, await pace.time(() => decideReplicas(fleet, planner)))).requeue;
    },
  };
}
