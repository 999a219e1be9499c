import { setMaxListeners } from 'node:events';
import { collectDefaultMetrics } from 'prom-client';
import type { AdmissionOptions } from '../lib/admission/validator.ts';
import { stopSteering } from '../lib/controllers/steering.ts';
import { runWorker } from '../lib/controllers/worker.ts';
import { Cluster } from '../lib/fleet/live/cluster.ts';
import { HISTORY_SIZE } from '../lib/fleet/live/history-pages.ts';
import { connectWith, dialledBy, loadKubeConfig } from '../lib/kube/connect.ts';
import { EventRecorder } from '../lib/kube/events.ts';
import { NAME, settingsAnnotation } from '../lib/kube/installation.ts';
import { leadWhileElected } from '../lib/kube/lease.ts';
import type { Scope } from '../lib/model/pod-record.ts';
import { liveEnvironment } from '../lib/providers/environment-live.ts';
import { onAbort } from '../lib/runtime/abort.ts';
import type { Clock } from '../lib/runtime/clock.ts';
import type { Logger, LogLevel } from '../lib/runtime/logger.ts';
import { Metrics } from '../lib/runtime/metrics.ts';
import { givenFacts, type ClusterFlags } from './cluster-flags.ts';
import { keepCredentials, type TlsFlags } from './credentials.ts';
import { startHttpsThread, type HttpsThread } from './https-thread/https-thread.ts';
import { listen, plainServer } from './listen.ts';
import { PlannerThread, simulatorOn, SPARE_THREAD_LIFE } from './planner-thread/planner-thread.ts';
import { createProviders, type ProviderOptions } from './providers.ts';
import { liveAnswers } from './routes/answers.ts';
import { healthRoutes } from './routes/health.ts';

export interface ServeOptions
  extends
    ClusterFlags,
    TlsFlags,
    ProviderOptions,
    Pick<AdmissionOptions, 'schedulerName' | 'impossiblePods'> {
  readonly clusterName: string;
  readonly balloonImage?: string;
  readonly kubeconfig?: string;
  readonly namespace: string;
  readonly scope: Scope;
  readonly host: string;
  readonly port: number;
  readonly healthPort: number;
  readonly trustLoopback: boolean;
  readonly markForExtender: boolean;
  readonly shadowTokenFile?: string;
  readonly identity: string;
  readonly leaseDuration?: number;
  readonly kubeQps: number;
  readonly logLevel: LogLevel;
}

/** Runs one replica until `stop` aborts. If any part fails, all parts stop and the error is thrown. */
export async function serve(
  options: ServeOptions,
  { clock, logger }: { readonly clock: Clock; readonly logger: Logger },
  stop: AbortSignal,
): Promise<void> {
  const { namespace, host, port, identity, scope, schedulerName, kubeQps, logLevel } = options;
  const running = new AbortController();
  const { signal } = running;
  setMaxListeners(0, signal);
  onAbort(stop, () => running.abort());

  const config = loadKubeConfig(options.kubeconfig);
  const client = connectWith(config, { clock, qps: kubeQps, burst: 2 * kubeQps });
  const connection = { client, clock, logger, namespace };
  const environment = liveEnvironment({
    launches: true,
    ...connection,
    clusterName: options.clusterName,
    given: givenFacts(options),
    dialled: dialledBy(config),
  });
  const providers = createProviders(environment, { ...options, launches: true });
  const cluster = new Cluster(connection, providers);
  const metrics = new Metrics(() => cluster.fresh);
  collectDefaultMetrics({ register: metrics.registry });
  const events = new EventRecorder(connection);
  const [planner, spare] = [new PlannerThread(), new PlannerThread(SPARE_THREAD_LIFE)];
  const simulator = simulatorOn(planner, spare);

  const secure: HttpsThread = startHttpsThread(
    {
      address: { host, port },
      options: { schedulerName, scope, markForExtender: options.markForExtender },
      trustLoopback: options.trustLoopback,
      logLevel,
    },
    liveAnswers({ ...connection, cluster, metrics, options, send: (update) => secure.update(update) }),
    signal,
  );
  const health = healthRoutes({
    ready: () => secure.isReady() && cluster.synced && !signal.aborted,
    metrics,
    moreMetrics: secure.metrics,
    logger,
  });

  let lastWrite: Promise<void> | undefined;
  async function lead(term: AbortSignal): Promise<void> {
    metrics.leader.set(1);
    planner.start();
    try {
      const ended = await runWorker(
        {
          ...connection,
          cluster,
          providers,
          planner,
          simulator,
          events,
          metrics,
          scope,
          balloonPods: options,
          historySize: HISTORY_SIZE,
        },
        term,
      );
      lastWrite = ended.lastWrite;
    } finally {
      metrics.leader.set(0);
      // No other replica may be there to take over. A leader that has only lost its Lease must write no more.
      if (signal.aborted)
        await stopSteering({ client, cluster }).catch((error: unknown) =>
          logger.warn({ err: error }, 'could not open every held node'),
        );
      await Promise.all([planner.stop(), spare.stop()]);
    }
  }

  logger.info({ cluster: options.clusterName, identity, scope, port }, 'starting');
  const parts = [
    listen(plainServer(health), { host, port: options.healthPort }, signal),
    secure.ended,
    keepCredentials({ ...connection, name: NAME, flags: options, metrics }, secure.load, signal),
    cluster.run(signal),
    leadWhileElected(
      {
        ...connection,
        name: NAME,
        identity,
        leaseDuration: options.leaseDuration,
        annotations: settingsAnnotation(options),
      },
      signal,
      lead,
    ),
  ];
  try {
    await Promise.all(parts);
  } finally {
    running.abort();
    await Promise.allSettled(parts);
    await lastWrite;
    client.close();
  }
}
