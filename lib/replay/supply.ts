// The files of a replay say what may be bought. What is to run comes from the trace.
import { BALLOON_PRIORITY_CLASS } from '../admission/balloon-pod.ts';
import { API_VERSION } from '../api/kind.ts';
import type { Fleet } from '../fleet/fleet.ts';
import { admission } from '../manifests/admission.ts';
import type { Source } from '../manifests/document.ts';
import { fleetFrom } from '../manifests/fleet.ts';
import { readManifests, type Manifests } from '../manifests/manifests.ts';
import { resolveSimulatedPools, type ResolvedPool } from '../manifests/pools.ts';
import type { Warn } from '../manifests/problems.ts';
import type { Providers } from '../providers/provider.ts';
import type { MemoryCloud } from './virtual/cloud.ts';
import type { ApiObject } from './virtual/objects.ts';

export interface ReplaySupply {
  readonly pools: readonly ResolvedPool[];
  /** The pools with their shapes and prices. It has no nodes. */
  readonly fleet: Fleet;
  /** Updraft's configuration, as a cluster would hold it. */
  readonly configuration: readonly ApiObject[];
  /** DaemonSets, Balloons, PodDisruptionBudgets and Namespaces. */
  readonly residents: readonly ApiObject[];
}

/** A file may be a copy of a live object, whose identity and deletion mean nothing here. */
function fresh({
  kind,
  metadata: { name, labels, annotations },
  spec,
}: {
  kind: string;
  metadata: Pick<ApiObject['metadata'], 'name' | 'labels' | 'annotations'>;
  spec: unknown;
}): ApiObject {
  return { apiVersion: API_VERSION, kind, metadata: { name, labels, annotations }, spec };
}

/** Throws an InputError. */
export function supplyFrom(manifests: Manifests, pools: readonly ResolvedPool[], warn: Warn): ReplaySupply {
  const { catalogs, overlays, daemonSets, balloons, namespaces, podBudgets, pods, workloads, nodes } =
    manifests;
  if (pods.length + workloads.length + manifests.gangOwners.length + nodes.length > 0)
    warn("the files' pods, workloads and Nodes are left out, since a replay takes its pods from the trace");
  const { fleet } = fleetFrom(
    { ...manifests, pods: [], workloads: [], nodes: [], balloons: [], gangOwners: [] },
    pools,
    0,
    warn,
  );
  const admit = admission(manifests, warn);
  return {
    pools,
    fleet,
    configuration: [
      ...[
        ...catalogs,
        ...overlays,
        // A trace names no images, so no node is chosen or kept for those that it has.
        ...pools.map(({ written }) => ({ ...written, spec: { ...written.spec, cachedImages: undefined } })),
        ...pools.map(({ pool }) => ({ ...pool, kind: 'NodePool' })),
      ].map(fresh),
      { kind: 'PriorityClass', ...BALLOON_PRIORITY_CLASS },
    ],
    residents: [
      ...daemonSets.map(({ kind, metadata, spec: { template } }) => ({
        kind,
        metadata,
        spec: { template: { ...template, spec: admit(template.spec, metadata.namespace) } },
      })),
      ...balloons.map(({ kind, metadata, spec }) => ({ apiVersion: API_VERSION, kind, metadata, spec })),
      ...namespaces.map(({ kind, metadata }) => ({ kind, metadata })),
      ...podBudgets.map(({ kind, metadata, spec }) => ({ kind, metadata, spec })),
    ],
  };
}

/** The same from the text of files whose node classes are all simulated. */
export function simulatedSupply(sources: readonly Source[], warn: Warn = () => {}): ReplaySupply {
  const manifests = readManifests(sources, warn);
  return supplyFrom(manifests, resolveSimulatedPools(manifests, warn), warn);
}

/**
 * For each kind of node class, a provider that offers what the real one said that it would, and launches into
 * `cloud`. Nothing changes there unless Updraft changes it, so nothing is polled.
 */
export function providersOf({ pools }: ReplaySupply, cloud: MemoryCloud): Providers {
  return async (kind) => ({
    refreshInterval: Infinity,
    listInterval: Infinity,
    async resolve({ metadata: { name } }) {
      const found = pools.find(({ written }) => written.kind === kind && written.metadata.name === name);
      if (!found) throw new Error(`no pool has ${kind} ${name}`);
      return { ...found.nodeClass, kind: 'resolved' };
    },
    preview: async ({ shape }) => shape,
    launch: (request) => cloud.launch(request),
    list: async () => (await cloud.list()).filter((machine) => kindOf(pools, machine.pool) === kind),
    terminate: (machine) => cloud.terminate(machine),
    release: (machine) => cloud.release(machine),
  });
}

function kindOf(pools: ReplaySupply['pools'], poolName: string): string | undefined {
  return pools.find(({ pool }) => pool.metadata.name === poolName)?.written.kind;
}
