// A cluster from the output of `kubectl get`, read by the same live view that the controllers use.
import { holds } from '../../api/conditions.ts';
import { NodeClaims } from '../../api/node-claim.ts';
import { nodeClassId } from '../../api/node-class.ts';
import { hugepagesOf } from '../../capacity/boot-settings.ts';
import type { Fleet } from '../../fleet/fleet.ts';
import { readClusterOnce, type Cluster } from '../../fleet/live/cluster.ts';
import { driftOf, outdatedAt } from '../../fleet/outdated.ts';
import type { ApiClient, ListOptions } from '../../kube/client.ts';
import { identify, keyOf, type ResourceType } from '../../kube/resource-type.ts';
import { fieldAt, isMapping, type Source } from '../../manifests/document.ts';
import { rawObjects } from '../../manifests/objects.ts';
import { InputError } from '../../manifests/problems.ts';
import { getOrInsert } from '../../model/grouped.ts';
import { GROUP, Label } from '../../model/labels.ts';
import type { Scope } from '../../model/pod-record.ts';
import type { Provider, Providers } from '../../providers/provider.ts';
import { resolveLocally } from '../../providers/written-parts.ts';
import { onAbort } from '../../runtime/abort.ts';
import type { Clock } from '../../runtime/clock.ts';
import { plainValue } from './apply.ts';

export const DUMP_COMMAND =
  'kubectl get updraft,nodes,pods,namespaces,daemonsets,deployments,replicasets,poddisruptionbudgets,' +
  'priorityclasses,persistentvolumeclaims,persistentvolumes,storageclasses,csinodes -A --show-managed-fields -o json';

/** The few forms of selector that the live view uses: a label that exists, and a field that has or lacks a value. */
function selects(object: unknown, { namespace, labelSelector, fieldSelector }: ListOptions): boolean {
  if (namespace && fieldAt(object, 'metadata', 'namespace') !== namespace) return false;
  if (labelSelector && fieldAt(object, 'metadata', 'labels', labelSelector) === undefined) return false;
  return (fieldSelector?.split(',') ?? []).every((term) => {
    const [path = '', value] = term.split(/!?=/);
    return (fieldAt(object, ...path.split('.')) === value) !== term.includes('!=');
  });
}

const groupOfType = ({ apiVersion }: ResourceType): string => apiVersion.replace(/(^|\/)v\d\w*$/, '');

/** Answers reads from the files. Its watches stay silent, and it takes no write. */
function dumpClient(sources: readonly Source[]): ApiClient {
  const byKind = new Map<string, Map<string, object>>();
  for (const { kind, group, value, origin } of sources.flatMap((source) => rawObjects(source, () => {}))) {
    const { metadata, ...rest } = plainValue(value) as Record<string, unknown>;
    if (!isMapping(metadata) || typeof metadata.name !== 'string')
      throw new InputError(origin.remark(['metadata', 'name'], 'is missing'));
    if (group === undefined) throw new InputError(origin.remark(['apiVersion'], 'is missing'));
    const object = { ...rest, kind, metadata: { ...metadata, resourceVersion: '1' } };
    const invalid =
      group === GROUP && kind === NodeClaims.kind && NodeClaims.schema.safeParse(object).error?.issues[0];
    if (invalid) throw new InputError(origin.remark(invalid.path, invalid.message));
    getOrInsert(byKind, `${group}/${kind}`, () => new Map<string, object>()).set(
      keyOf(identify(object)),
      object,
    );
  }
  const ofType = (type: ResourceType): ReadonlyMap<string, object> =>
    byKind.get(`${groupOfType(type)}/${type.kind}`) ?? new Map();
  const list = async <T>(type: ResourceType<T>, options: ListOptions = {}): Promise<T[]> =>
    [...ofType(type).values()].filter((object) => selects(object, options)) as T[];
  const refuse = (): Promise<never> => Promise.reject(new Error('a dump cannot be written to'));
  return {
    closed: false,
    list,
    get: async <T>(type: ResourceType<T>, ref: { name: string }) =>
      ofType(type).get(keyOf(ref)) as T | undefined,
    async *pages(type, options) {
      yield { items: await list(type, options), resourceVersion: '1' };
    },
    async *watch(_type, { signal }) {
      yield { type: 'OPENED' };
      await new Promise<void>((resolve) => (signal?.aborted ? resolve() : onAbort(signal, resolve)));
    },
    create: refuse,
    patch: refuse,
    apply: refuse,
    delete: refuse,
    evict: refuse,
  };
}

/**
 * A dump does not list the kinds that were asked for, so a gap shows only where one object speaks of another. This
 * returns the first kind that is missing, and the sign of it.
 */
function missingKind({ caches }: Cluster, fleet: Fleet): string | undefined {
  const { claims, hosts, pools } = fleet;
  const ours = [...hosts.values()].filter(({ node }) => node.labels[Label.nodePool] !== undefined);
  const counted = [...pools.values()].find(({ pool }) => pool.status?.nodes);
  const up = claims.filter(({ initializedAt, deletedAt }) => initializedAt !== undefined && !deletedAt);
  const pods = caches.pods.values();
  if (caches.pools.size === 0 && (hosts.size === 0 || ours.length + claims.length > 0)) return 'no NodePool';
  if ([...pools.values()].some(({ pool }) => pool.metadata.uid === undefined))
    return 'pools as they are written, and not as a cluster stores them';
  if (claims.length === 0 && (ours.length > 0 || counted)) return 'no NodeClaim, though Updraft has nodes';
  const orphan = up.find(({ pool }) => !caches.pools.get(pool));
  if (orphan) return `no NodePool ${orphan.pool}, though NodeClaim ${orphan.name} belongs to it`;
  if (up.length > 0 && !ours.some(({ claim }) => claim)) return 'no Node of any NodeClaim';
  for (const { name, pool } of pools.values()) {
    const ref = pool.spec.template.spec.nodeClassRef;
    const nodeClass = caches.nodeClasses.get(ref.kind)?.get(ref.name);
    const isInUse = holds(pool.status?.conditions, 'Ready') || up.some((claim) => claim.pool === name);
    const catalog = nodeClass?.valid?.spec.catalog;
    if (isInUse && !nodeClass) return `no ${nodeClassId(ref)}, though pool ${name} uses it`;
    if (isInUse && catalog && !caches.catalogs.get(catalog))
      return `no InstanceCatalog ${catalog}, though ${nodeClassId(ref)} names it`;
  }
  // Every cluster has the two system PriorityClasses, so with those the dump is taken to be of an idle cluster.
  const expectsPods =
    caches.priorityClasses.size === 0 || caches.replicaSets.values().some(({ wanted }) => wanted > 0);
  if (up.length > 0 && pods.length === 0 && expectsPods) return 'no Pod';
  if (caches.daemonSets.size === 0 && pods.some(({ role }) => role === 'daemon'))
    return 'no DaemonSet, though some pods belong to one';
  if (
    caches.volumeClaims.size === 0 &&
    pods.some((pod) => pod.nodeName && pod.shape.volumes.some((each) => 'claim' in each))
  )
    return 'no PersistentVolumeClaim, though some pods use one';
  if (
    [...caches.volumes.values()].length === 0 &&
    caches.volumeClaims.values().some(({ volumeName }) => volumeName)
  )
    return 'no PersistentVolume, though some claims are bound to one';
  const overlaid = up.find((claim) => {
    const state = caches.overlays.size === 0 && !holds(claim.conditions, 'Outdated') && pools.get(claim.pool);
    if (!state) return false;
    return state.classState.kind === 'ready'
      ? driftOf(claim, state, [])?.source === 'overlay'
      : Object.keys(hugepagesOf(claim.shape)).length > 0;
  });
  return overlaid && `no NodeOverlay, though one gave ${overlaid.name} its hugepages`;
}

/** A node that was not marked had not yet expired when the dump was taken, however long ago that was. */
function asWhenTaken(fleet: Fleet): Fleet {
  const unmarked = fleet.claims.filter(
    ({ initializedAt, deletedAt, conditions }) =>
      initializedAt !== undefined && !deletedAt && !holds(conditions, 'Outdated'),
  );
  const now = unmarked
    .flatMap((claim) => outdatedAt(fleet, claim))
    .reduce((a, b) => Math.min(a, b - 1), fleet.now);
  return { ...fleet, now };
}

/** What the dump may lack, where nothing in it can tell. */
function gapsOf({ caches }: Cluster): string[] {
  const namespaces = new Set(caches.pods.values().map(({ shape }) => shape.namespace));
  return [
    ...(namespaces.size <= 1 && caches.claims.size > 0
      ? [
          `The dump has no pod${[...namespaces].map((name) => ` outside namespace ${name}`).join()}. If it was taken without -A, evictions are missing.`,
        ]
      : []),
    ...(caches.podBudgets.size === 0 && caches.priorityClasses.size === 0
      ? ['The dump has no PodDisruptionBudget, so none is shown to hold a node.']
      : []),
  ];
}

/** The cluster that a change is tried on. */
export interface DiffTarget {
  readonly client: Pick<ApiClient, 'get'>;
  readonly cluster: Cluster;
  readonly fleet: Fleet;
  readonly providers: (kind: string) => Promise<Pick<Provider, 'resolve'>>;
  readonly notes?: readonly string[];
}

/** It asks no cloud. It throws an InputError if the dump lacks a kind that the answer depends on. */
export async function readDump(
  sources: readonly Source[],
  { clock, namespace, scope }: { readonly clock: Clock; readonly namespace: string; readonly scope: Scope },
): Promise<DiffTarget> {
  const client = dumpClient(sources);
  const notAsked = { kind: 'misconfigured', field: '--dump', message: 'no cloud is asked' } as const;
  const providers: DiffTarget['providers'] = async (kind) => ({
    resolve: async (nodeClass, catalog) => resolveLocally(kind, nodeClass, catalog) ?? notAsked,
  });
  // The view only resolves.
  const cluster = await readClusterOnce({ client, clock, namespace }, providers as Providers);
  const fleet = asWhenTaken(cluster.snapshot(scope));
  const missing = missingKind(cluster, fleet);
  if (missing) throw new InputError(`the dump holds ${missing}. Make one with: ${DUMP_COMMAND}`);
  return { client, cluster, fleet, providers, notes: gapsOf(cluster) };
}
