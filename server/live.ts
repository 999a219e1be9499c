import { setMaxListeners } from 'node:events';
import type { KubeConfig } from '@kubernetes/client-node';
import type { Command } from 'commander';
import type { Fleet } from '../lib/fleet/fleet.ts';
import { Cluster, readClusterOnce } from '../lib/fleet/live/cluster.ts';
import type { KubeClient } from '../lib/kube/client.ts';
import { connectWith, dialledBy, loadKubeConfig } from '../lib/kube/connect.ts';
import { hasStatus } from '../lib/kube/errors.ts';
import { readSettings } from '../lib/kube/installation.ts';
import { liveEnvironment } from '../lib/providers/environment-live.ts';
import type { Providers } from '../lib/providers/provider.ts';
import { SECOND, sleep, systemClock as clock } from '../lib/runtime/clock.ts';
import { createLogger } from '../lib/runtime/logger.ts';
import type { PodQuery } from '../lib/tools/explain/find-pod.ts';
import { explainFromCluster } from '../lib/tools/explain/from-cluster.ts';
import type { Explanation } from '../lib/tools/explain/verdicts.ts';
import { givenFacts, type LiveOptions } from './cluster-flags.ts';
import { createProviders } from './providers.ts';

export interface Live {
  readonly config: KubeConfig;
  readonly client: KubeClient;
  readonly providers: Providers;
}

/** Connects a one-off command to the cluster and its clouds, for as long as `work` takes. */
export async function withConnection<T>(options: LiveOptions, work: (live: Live) => Promise<T>): Promise<T> {
  const config = loadKubeConfig(options.kubeconfig);
  const client = connectWith(config, { clock });
  try {
    const environment = liveEnvironment({
      client,
      clock,
      namespace: options.updraftNamespace,
      logger: createLogger('silent'),
      clusterName: options.clusterName,
      given: givenFacts(options),
      dialled: dialledBy(config),
    });
    return await work({ config, client, providers: createProviders(environment) });
  } finally {
    client.close();
  }
}

/** Like `withConnection`, but it also reads the cluster once, as the worker would see it. */
function withCluster<T>(
  options: LiveOptions,
  work: (live: Live & { readonly cluster: Cluster }) => Promise<T>,
): Promise<T> {
  return withConnection(options, async (live) => {
    const connection = { client: live.client, clock, namespace: options.updraftNamespace };
    return work({ ...live, cluster: await readClusterOnce(connection, live.providers) });
  });
}

export function explainLive(query: PodQuery, options: LiveOptions): Promise<Explanation> {
  return withCluster(options, ({ config, client, cluster }) => {
    const usualNamespace = config.getContextObject(config.getCurrentContext())?.namespace || 'default';
    return explainFromCluster({ client, cluster, scope: options.scope }, query, usualNamespace);
  });
}

const REFRESH = 2 * SECOND;

/** Makes a report from a fleet. `stale` says that a watch is broken. */
export type FleetReader<T> = (fleet: Fleet, stale: boolean) => Promise<T>;

export function readStatus<T>(options: LiveOptions, read: FleetReader<T>): Promise<T> {
  return withCluster(options, ({ cluster }) => read(cluster.snapshot(options.scope), false));
}

/** Follows the cluster through watches, and outlasts their failures, until `stop` aborts. */
export function watchStatus<T>(
  options: LiveOptions,
  read: FleetReader<T>,
  show: (status: T) => void,
  stop: AbortSignal,
): Promise<void> {
  return withConnection(options, async ({ client, providers }) => {
    const done = new AbortController();
    const signal = AbortSignal.any([stop, done.signal]);
    setMaxListeners(0, signal);
    const connection = { client, clock, logger: createLogger('silent'), namespace: options.updraftNamespace };
    const cluster = new Cluster(connection, providers);
    const running = cluster.run(signal);
    try {
      for (await sleep(clock, REFRESH, signal); !signal.aborted; await sleep(clock, REFRESH, signal)) {
        if (!cluster.synced || !cluster.pools.settled) continue;
        show(await read(cluster.snapshot(options.scope), !cluster.fresh));
      }
    } finally {
      done.abort();
      await running;
    }
  });
}

/** Fills in the scope and cluster name that the user left out from the last leader's Lease, if that may be read. */
export async function withLeaderFlags<T extends LiveOptions>(flags: T, command: Command): Promise<T> {
  const settings = await withConnection(flags, ({ client }) =>
    readSettings(client, flags.updraftNamespace),
  ).catch((error: unknown) => {
    if (!hasStatus(error, 403)) throw error;
  });
  if (!settings) return flags;
  const choose = <K extends 'scope' | 'clusterName'>(key: K): LiveOptions[K] | (typeof settings)[K] =>
    command.getOptionValueSource(key) === 'default' ? settings[key] : flags[key];
  return { ...flags, scope: choose('scope'), clusterName: choose('clusterName') };
}
