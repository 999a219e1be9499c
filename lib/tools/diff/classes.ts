// What each node class can launch before a change and after it: by its provider where that answers, and else by estimate.
import { Ec2NodeClasses } from '../../api/ec2-node-class.ts';
import type { InstanceCatalog } from '../../api/instance-catalog.ts';
import { holds } from '../../api/conditions.ts';
import { nodeClassId, type NodeClassRef } from '../../api/node-class.ts';
import { builtinCatalog } from '../../capacity/builtin-catalog.ts';
import { catalogTypes, findType, type InstanceType } from '../../capacity/instance-type.ts';
import { classStateOf, foreseeClass, isStalled, type ClassEdit, type Edits } from '../../fleet/live/edits.ts';
import type { Doubt } from '../../fleet/outdated.ts';
import type { ClassState } from '../../fleet/pools.ts';
import { inZonesOf } from '../../manifests/node-prices.ts';
import { changedFields } from '../../model/changed-fields.ts';
import { describeError } from '../../runtime/logger.ts';
import type { DiffTarget } from './dump.ts';

export interface ClassStates {
  /** By id, the estimates that stand in for the classes whose provider gave no answer. */
  readonly before: ReadonlyMap<string, ClassState>;
  readonly after: ReadonlyMap<string, ClassState>;
  readonly doubts: readonly Doubt[];
  readonly notes: readonly string[];
}

/** With any other field, an overlay may change a node's hugepages or rule out its type. */
const HARMLESS_IN_OVERLAY = [
  'price',
  'pricePercent',
  'priceAdjustment',
  'commitment',
  'advertise',
  'hostDevices',
  'devices',
];

function estimatedTypes(
  { fleet }: DiffTarget,
  { kind }: NodeClassRef,
  catalog: InstanceCatalog | undefined,
): readonly InstanceType[] {
  if (catalog) return catalogTypes(catalog);
  if (kind !== Ec2NodeClasses.kind) return [];
  const nodeClass = { instanceTypes: catalogTypes(builtinCatalog()), bootProfile: '' };
  const labels = [...fleet.hosts.values()].map(({ node }) => node.labels);
  return inZonesOf(labels, { nodeClass, isBuiltin: true }).nodeClass.instanceTypes;
}

async function askProvider(
  { providers }: DiffTarget,
  { ref, edited, catalog }: ClassEdit,
): Promise<ClassState> {
  const provider = await providers(ref.kind);
  return classStateOf(edited, await provider.resolve(edited, catalog && catalogTypes(catalog)));
}

export async function classStates(target: DiffTarget, edits: Edits): Promise<ClassStates> {
  const { cluster, fleet } = target;
  const { caches, nodeClasses } = cluster;
  const before = new Map<string, ClassState>();
  const [doubts, notes]: [Doubt[], string[]] = [[], []];
  const reshaping = edits.overlays.filter(({ metadata, spec }) =>
    changedFields(caches.overlays.get(metadata.name)?.valid?.spec, spec).some(
      (field) => !HARMLESS_IN_OVERLAY.includes(field),
    ),
  );
  const estimate = (ref: NodeClassRef, why: string, types: readonly InstanceType[]): void =>
    void notes.push(
      `${nodeClassId(ref)} was not resolved (${why}), so ${types.length > 0 ? 'its types and prices are estimates from a catalog' : 'its types and prices are not known'}.`,
    );

  // A class that works for the leader and not here lacks only credentials, or a cloud to ask.
  for (const [kind, cache] of caches.nodeClasses) {
    for (const { valid: nodeClass, conditions, metadata } of cache.values()) {
      const ref = { kind, name: metadata.name };
      const state = nodeClasses.get(ref);
      const isUsed = fleet.claims.some(({ nodeClassRef }) => nodeClassId(nodeClassRef) === nodeClassId(ref));
      if (!nodeClass || state.kind !== 'unusable' || !(isUsed || holds(conditions, 'Ready'))) continue;
      const instanceTypes = estimatedTypes(
        target,
        ref,
        caches.catalogs.get(nodeClass.spec.catalog ?? '')?.valid,
      );
      const estimated = { kind: 'ready', nodeClass, instanceTypes, bootProfile: '' } as const;
      before.set(nodeClassId(ref), estimated);
      estimate(ref, state.message, instanceTypes);
      if (reshaping.length === 0) continue;
      const unlisted = fleet.claims.filter(({ shape }) => !findType(estimated, shape));
      const subject = reshaping.map((each) => `NodeOverlay/${each.metadata.name}`).join(', ');
      doubts.push({
        ref,
        subject,
        instanceTypes: [...new Set(unlisted.map(({ shape }) => shape.instanceType))],
      });
    }
  }

  const after = new Map(before);
  for (const edit of edits.classes) {
    const { ref, edited, catalog } = edit;
    const id = nodeClassId(ref);
    const present = before.get(id) ?? nodeClasses.get(ref);
    const canAsk = (!before.has(id) || isStalled(edit)) && (edited.spec.catalog === undefined || catalog);
    const answer = canAsk ? await askProvider(target, edit).catch(describeError) : undefined;
    // A refusal is believed only from a provider that has shown it can answer.
    const isProven = [...(caches.nodeClasses.get(ref.kind)?.keys() ?? [])].some(
      (name) => nodeClasses.get({ kind: ref.kind, name }).kind === 'ready',
    );
    let state = typeof answer === 'object' && (answer.kind === 'ready' || isProven) ? answer : undefined;
    if (!state) {
      const types =
        present.kind === 'ready' && !before.has(id)
          ? present.instanceTypes
          : estimatedTypes(target, ref, catalog);
      const foreseen = foreseeClass(edit, present, types);
      state = foreseen.state;
      doubts.push(...foreseen.doubts);
      if (answer && !before.has(id))
        estimate(
          ref,
          typeof answer === 'string' ? answer : answer.kind === 'unusable' ? answer.message : '',
          types,
        );
    }
    if (state.kind === 'unusable')
      notes.push(`${id} would not be ready, and would launch nothing: ${state.message}.`);
    after.set(id, state);
  }
  return { before, after, doubts, notes };
}
