import { loopsIn } from '../lib/admission/loops.ts';
import { expiryProblem, fixedPoolWarnings, NodePools, unlimitedWarning } from '../lib/api/node-pool.ts';
import { isCapped } from '../lib/capacity/node-group.ts';
import { fileEnvironment } from '../lib/manifests/environment.ts';
import { fleetFrom, readingOf, type Reading } from '../lib/manifests/fleet.ts';
import { readManifests, type Manifests } from '../lib/manifests/manifests.ts';
import { inZonesOf } from '../lib/manifests/node-prices.ts';
import { resolvePools, type ResolvedPool } from '../lib/manifests/pools.ts';
import { collectWarnings, type Warn } from '../lib/manifests/problems.ts';
import { readSources } from '../lib/manifests/sources.ts';
import type { Providers } from '../lib/providers/provider.ts';
import type { PlanReport } from '../lib/report/plan-report.ts';
import { systemClock } from '../lib/runtime/clock.ts';
import { createLogger } from '../lib/runtime/logger.ts';
import { previewLaunch } from '../lib/tools/plan/launches.ts';
import { givenFacts, type ClusterFlags } from './cluster-flags.ts';
import { createProviders } from './providers.ts';

export interface FileOptions extends ClusterFlags {
  readonly clusterName: string;
  readonly updraftNamespace: string;
  readonly repack?: boolean;
}

export interface Files {
  /** The input with its warnings so far. Launch previews and a repack may add more. */
  readonly reading: Reading;
  readonly warnings: () => string[];
  readonly warn: Warn;
  readonly withLaunches: (report: PlanReport) => Promise<PlanReport>;
}

/** The kinds of node class that have no cloud to ask. The AWS SDK is loaded only for an input that needs it. */
async function offlineKinds({ nodeClasses }: Manifests): Promise<string[]> {
  const isEc2Offline =
    nodeClasses.some(({ kind }) => kind === 'EC2NodeClass') &&
    !(await import('../lib/providers/ec2/clients.ts')).awsSettings(process.env);
  return ['SimulatedNodeClass', ...(isEc2Offline ? ['EC2NodeClass'] : [])];
}

/** Reads the files, and has the real providers resolve their node classes. Throws an InputError. */
export async function readPools(
  paths: readonly string[],
  options: FileOptions,
  warn: Warn,
): Promise<{ manifests: Manifests; pools: ResolvedPool[]; providers: Providers }> {
  const manifests = readManifests(await readSources(paths, process.stdin), warn);
  for (const pool of manifests.pools) {
    const expiry = expiryProblem(pool);
    // Only a warning, since the file may be a copy of a pool that a cluster already holds.
    if (expiry) warn(() => `pool ${pool.metadata.name}: ${expiry}`);
    for (const loop of loopsIn(NodePools, pool)) warn(() => `pool ${pool.metadata.name}: ${loop}`);
    for (const warning of fixedPoolWarnings(pool)) warn(() => warning);
  }
  const settings = {
    clusterName: options.clusterName,
    namespace: options.updraftNamespace,
    given: givenFacts(options),
    clock: systemClock,
    logger: createLogger('silent'),
  };
  const providers = createProviders(fileEnvironment(manifests.others, settings, warn));
  const pools = await resolvePools(manifests, providers, await offlineKinds(manifests), warn);
  for (const { pool, nodeClass } of pools) {
    const unlimited = unlimitedWarning(pool);
    if (unlimited && !isCapped(nodeClass)) warn(() => unlimited);
  }
  return { manifests, providers, pools };
}

/** The files as a fleet. Throws an InputError. */
export async function readFiles(paths: readonly string[], options: FileOptions): Promise<Files> {
  const { warn, collected } = collectWarnings();
  const { manifests, pools: resolved, providers } = await readPools(paths, options, warn);
  const nodeLabels = manifests.nodes.map(({ metadata }) => metadata.labels ?? {});
  const pools = options.repack ? resolved.map((pool) => inZonesOf(nodeLabels, pool)) : resolved;
  return {
    reading: readingOf(fleetFrom(manifests, pools, systemClock.now(), warn), collected()),
    warnings: collected,
    warn,
    async withLaunches(report) {
      const nodes = [];
      for (const node of report.nodes) {
        nodes.push({ ...node, launch: await previewLaunch(node, pools, providers, warn) });
      }
      return { ...report, nodes };
    },
  };
}
