// The fleet as it would be once some objects were applied. The webhook's warning and `updraft diff` both read this.
import { findCondition } from '../../api/conditions.ts';
import { InstanceCatalogs, type InstanceCatalog } from '../../api/instance-catalog.ts';
import type { Kind } from '../../api/kind.ts';
import { NODE_CLASS_KINDS, nodeClassId, type NodeClass, type NodeClassRef } from '../../api/node-class.ts';
import { NodeOverlays, type NodeOverlay } from '../../api/node-overlay.ts';
import { NodePools, type NodePool } from '../../api/node-pool.ts';
import { catalogTypes, type InstanceType } from '../../capacity/instance-type.ts';
import { overlayEffects } from '../../capacity/overlay-effects.ts';
import { compileOverlays } from '../../capacity/overlay.ts';
import { changedFields } from '../../model/changed-fields.ts';
import { digest } from '../../model/digest.ts';
import type { Resolution } from '../../providers/provider.ts';
import { onlyTypeOf, resolveLocally, writtenChange } from '../../providers/written-parts.ts';
import type { Fleet } from '../fleet.ts';
import { Host } from '../host.ts';
import type { Doubt } from '../outdated.ts';
import type { ClassState, PoolState } from '../pools.ts';
import type { Cluster } from './cluster.ts';

/** An object as it would be stored. */
export interface EditedObject {
  readonly kind: Kind;
  readonly object: { readonly metadata: { readonly name: string } };
}

export interface ClassEdit {
  readonly ref: NodeClassRef;
  readonly stored: NodeClass | undefined;
  readonly edited: NodeClass;
  readonly storedCatalog: InstanceCatalog | undefined;
  /** The catalog that the edited class names, with any edit of its own. */
  readonly catalog: InstanceCatalog | undefined;
}

export interface Edits {
  readonly pools: readonly NodePool[];
  readonly overlays: readonly NodeOverlay[];
  /** The classes whose spec changes, or whose catalog's does. */
  readonly classes: readonly ClassEdit[];
}

const differs = (a: { spec: object } | undefined, b: { spec: object } | undefined): boolean =>
  !a !== !b || changedFields(a?.spec, b?.spec).length > 0;

/** Sorts the objects by kind, and finds the classes that they bear on. Of two with one name, the later counts. */
export function editsOf({ caches }: Cluster, objects: readonly EditedObject[]): Edits {
  const byName = <T>(kind: Kind<T>): Map<string, T> =>
    new Map(
      objects.flatMap(({ kind: own, object }) => (own === kind ? [[object.metadata.name, object as T]] : [])),
    );
  const catalogs = byName(InstanceCatalogs);
  const classes = NODE_CLASS_KINDS.flatMap((kind) => {
    const [cache, written] = [caches.nodeClasses.get(kind.kind), byName(kind)];
    return [...new Set([...(cache?.keys() ?? []), ...written.keys()])].flatMap((name): ClassEdit[] => {
      const stored = cache?.get(name)?.valid;
      const edited = written.get(name) ?? stored;
      if (!edited) return [];
      const storedCatalog = caches.catalogs.get(edited.spec.catalog ?? '')?.valid;
      const catalog = catalogs.get(edited.spec.catalog ?? '') ?? storedCatalog;
      const isChanged = differs(stored, edited) || differs(storedCatalog, catalog);
      return isChanged ? [{ ref: { kind: kind.kind, name }, stored, edited, storedCatalog, catalog }] : [];
    });
  });
  const overlays = [...byName(NodeOverlays).values()].filter((each) =>
    differs(caches.overlays.get(each.metadata.name)?.valid, each),
  );
  return { pools: [...byName(NodePools).values()], overlays, classes };
}

export interface ForeseenClass {
  readonly state: ClassState;
  readonly doubts: readonly Doubt[];
}

export function classStateOf(nodeClass: NodeClass, resolution: Resolution): ClassState {
  if (resolution.kind === 'resolved') return { ...resolution, kind: 'ready', nodeClass };
  return { kind: 'unusable', reason: 'Misconfigured', message: `${resolution.field}: ${resolution.message}` };
}

/** The types whose machines a catalog now describes differently. A price or a zone says nothing of a machine. */
function reshapedTypes({ storedCatalog, catalog }: ClassEdit): string[] {
  const entries = new Map(catalog?.spec.instanceTypes.map((entry) => [entry.name, entry]));
  const isOfMachine = (field: string): boolean => field !== 'offerings' && field !== 'diskPrice';
  return (storedCatalog?.spec.instanceTypes ?? [])
    .filter((entry) => changedFields(entry, entries.get(entry.name)).some(isOfMachine))
    .map(({ name }) => name);
}

/** No node is outdated by a class that is not ready, so the edit that mends it also sets off the edits before it. */
export function isStalled({ stored }: ClassEdit): boolean {
  return findCondition(stored?.status?.conditions, 'Ready')?.status === 'False';
}

/** What an edit does to a class, as far as can be told with no call to a cloud. It may launch `instanceTypes`. */
export function foreseeClass(
  edit: ClassEdit,
  present: ClassState,
  instanceTypes: readonly InstanceType[] = present.kind === 'ready' ? present.instanceTypes : [],
): ForeseenClass {
  const { ref, stored, edited, catalog } = edit;
  if (edited.spec.catalog !== undefined && !catalog) {
    const message = `spec.catalog: InstanceCatalog ${edited.spec.catalog} does not exist`;
    return { state: { kind: 'unusable', reason: 'CatalogNotReady', message }, doubts: [] };
  }
  const local = resolveLocally(ref.kind, edited, catalog && catalogTypes(catalog));
  if (local) return { state: classStateOf(edited, local), doubts: [] };

  const { revision, lookedUp } = writtenChange(ref.kind, stored, edited);
  const known = present.kind === 'ready' ? present : { bootProfile: '', revision: {} };
  const reshaped = reshapedTypes(edit);
  const fields = isStalled(edit) ? 'spec' : lookedUp.map((field) => `spec.${field}`).join(', ');
  const only = onlyTypeOf(ref.kind, edited);
  return {
    state: {
      ...known,
      kind: 'ready',
      nodeClass: edited,
      instanceTypes: instanceTypes.filter(({ name }) => name === (only ?? name)),
      revision: { ...known.revision, ...revision },
    },
    doubts: [
      ...(fields ? [{ ref, subject: `${nodeClassId(ref)} ${fields}` }] : []),
      ...(reshaped.length > 0
        ? [
            {
              ref,
              instanceTypes: reshaped,
              subject: `InstanceCatalog/${edited.spec.catalog} spec.instanceTypes`,
            },
          ]
        : []),
    ],
  };
}

/** A new generation ends the backoffs and breakers of the old one, as the API server's would. */
function asStored(edited: NodePool, stored: NodePool | undefined): NodePool {
  const generation = (stored?.metadata.generation ?? 0) + Number(differs(stored, edited));
  return { ...edited, metadata: { ...edited.metadata, generation }, status: stored?.status };
}

/** `classes` holds, by id, the states that take the place of the cluster's. What no edit touches is shared with `fleet`. */
export function editedFleet(
  cluster: Cluster,
  fleet: Fleet,
  edits: Pick<Edits, 'pools' | 'overlays'>,
  classes: ReadonlyMap<string, ClassState>,
): Fleet {
  let { overlays, hosts } = fleet;
  if (edits.overlays.length > 0) {
    const stored = cluster.caches.overlays.values().flatMap(({ valid }) => valid ?? []);
    const all = new Map([...stored, ...edits.overlays].map((each) => [each.metadata.name, each]));
    const compiled = compileOverlays([...all.values()]);
    const effectsOf = overlayEffects(compiled);
    overlays = { compiled, effectsOf };
    hosts = new Map(
      [...hosts].map(([name, { node, claim, pods, provenance, devices }]) => [
        name,
        new Host(node, claim, pods, effectsOf, provenance, devices),
      ]),
    );
  }
  const version = digest([cluster.overlays.version, edits.overlays]);
  const written = new Map([...fleet.pools].map(([name, { pool }]) => [name, pool]));
  for (const pool of edits.pools)
    written.set(pool.metadata.name, asStored(pool, fleet.pools.get(pool.metadata.name)?.pool));
  const pools = [...written].map(([name, pool]): [string, PoolState] => {
    const [before, ref] = [fleet.pools.get(name), pool.spec.template.spec.nodeClassRef];
    const classState = classes.get(nodeClassId(ref)) ?? cluster.nodeClasses.get(ref);
    if (before?.pool === pool && before.classState === classState && overlays === fleet.overlays)
      return [name, before];
    const shapes = cluster.pools.calculate(pool, classState, overlays.compiled);
    const own = overlays === fleet.overlays ? cluster.overlays.version : version;
    return [name, { name, pool, classState, shapes, overlays: own }];
  });
  return { ...fleet, hosts, overlays, pools: new Map(pools) };
}
