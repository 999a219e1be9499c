import { setMaxListeners } from 'node:events';
import { definitionName } from '../../api/crds.ts';
import { KINDS } from '../../api/kinds.ts';
import { runWorker, type WorkerOptions } from '../../controllers/worker.ts';
import { Cluster } from '../../fleet/live/cluster.ts';
import type { Clock } from '../../runtime/clock.ts';
import { Metrics } from '../../runtime/metrics.ts';
import { MemoryApi } from './api.ts';
import { shapeOfStored } from './shapes.ts';

/** An API server in memory that has Updraft's CRDs. */
export function installedApi(clock: Clock): MemoryApi {
  const api = new MemoryApi(clock);
  for (const kind of KINDS)
    api.put({ kind: 'CustomResourceDefinition', metadata: { name: definitionName(kind) } });
  return api;
}

export interface StandIns extends Pick<
  WorkerOptions,
  'clock' | 'logger' | 'providers' | 'skipsStatuses' | 'historySize' | 'events' | 'planner' | 'simulator'
> {
  readonly api: MemoryApi;
}

/** Runs the real worker on stand-ins, as a process that knows nothing yet, until `signal` aborts. */
export function startWorker(
  { api, clock, logger, providers, ...rest }: StandIns,
  signal: AbortSignal,
): { readonly cluster: Cluster; readonly metrics: Metrics; readonly ended: Promise<unknown> } {
  const connection = {
    client: api,
    clock,
    logger,
    namespace: 'updraft',
    longestSilence: Infinity,
    shapeOf: shapeOfStored,
  };
  const cluster = new Cluster(connection, providers);
  const metrics = new Metrics(() => cluster.fresh);
  // Every step takes no time on a virtual clock, and recording that would take longer than many a step.
  metrics.reconcileSeconds.observe = () => {};
  setMaxListeners(0, signal);
  const worker = { ...connection, ...rest, cluster, providers, metrics, scope: 'all' } as const;
  return { cluster, metrics, ended: Promise.all([cluster.run(signal), runWorker(worker, signal)]) };
}
