// What applying some objects would do to a fleet. The rules are the controllers' own, asked about an edited fleet.
import { PAUSED, type DisruptionReason } from '../../api/disruption.ts';
import { nodeClassId } from '../../api/node-class.ts';
import { unlimitedWarning } from '../../api/node-pool.ts';
import type { ClaimRecord } from '../../capacity/claim-record.ts';
import { isCapped } from '../../capacity/node-group.ts';
import { Budgets } from '../../decisions/budgets.ts';
import {
  describeDoubt,
  describeReplacement,
  evictionsOf,
  impactOf,
  type AffectedNode,
} from '../../decisions/impact.ts';
import { obstacleTo } from '../../decisions/replacement.ts';
import { hostOf, type Fleet } from '../../fleet/fleet.ts';
import type { Cluster } from '../../fleet/live/cluster.ts';
import { editedFleet, editsOf, type EditedObject, type Edits } from '../../fleet/live/edits.ts';
import { driftOf } from '../../fleet/outdated.ts';
import { removalsArePaused } from '../../fleet/pools.ts';
import type { Source } from '../../manifests/document.ts';
import { rawObjects, type RawObject } from '../../manifests/objects.ts';
import { collectWarnings, InputError } from '../../manifests/problems.ts';
import { changedFields } from '../../model/changed-fields.ts';
import { compareText } from '../../model/digest.ts';
import { fieldsThatMayDrift } from '../../providers/written-parts.ts';
import { appliedObject, ownKindOf } from './apply.ts';
import { classStates } from './classes.ts';
import type { DiffTarget } from './dump.ts';
import { changedDaemonSets, referenceDoubts, withDaemonSets } from './other-kinds.ts';
import { rollOutcome, successionOf, type StrandedPod } from './outcome.ts';

export interface DiffNode {
  /** The Node's name, or its claim's while it has none. */
  readonly node: string;
  readonly claim: string;
  readonly pool: string;
  readonly cause: DisruptionReason;
  readonly reason: string;
  /** The object and the field that the reason comes from. */
  readonly field?: string | undefined;
  readonly evictions: number;
  /** What would keep the node from going for now. */
  readonly heldBy?: string | undefined;
}

/** This is also what `-o json` prints. */
export interface FleetDiff {
  readonly summary: string;
  readonly replaced: readonly DiffNode[];
  readonly evictions: number;
  readonly presentHourlyCost: number;
  /** It is null where a pool's types and prices are not known. */
  readonly hourlyCost: number | null;
  readonly unplaced: readonly StrandedPod[];
  /** The nodes that may be replaced, with the fields that only their provider can judge. */
  readonly unknown: readonly Pick<DiffNode, 'node' | 'claim' | 'pool' | 'field' | 'evictions'>[];
  readonly alreadyOutdated: readonly DiffNode[];
  readonly spared: readonly string[];
  /** How many nodes of each pool may go at once. */
  readonly budgets: Readonly<Record<string, number>>;
  readonly warnings: readonly string[];
}

/** Throws an InputError for a file that cannot be read, or that holds nothing. */
export function readChange(sources: readonly Source[]): RawObject[] {
  const objects = sources.flatMap((source) => rawObjects(source, () => {}));
  if (objects.length === 0) throw new InputError('the input holds no Kubernetes object');
  return objects;
}

const POOL_FIELDS: Partial<Record<DisruptionReason, string>> = {
  Expired: 'spec.template.spec.expireAfter',
  Unhealthy: 'spec.disruption.unhealthyAfter',
  ScaledDown: 'spec.replicas',
};

const inSpec = (object: string, fields: readonly string[]): string[] =>
  fields.length > 0 ? [`${object} ${fields.map((field) => `spec.${field}`).join(', ')}`] : [];

function fieldOf(
  cluster: Cluster,
  after: Fleet,
  edits: Edits,
  { claim, cause, isReleased }: AffectedNode,
): string {
  const [state, pool] = [after.pools.get(claim.pool), `NodePool/${claim.pool}`];
  const stored = cluster.pools.get(claim.pool);
  if (isReleased)
    return `${pool} ${stored && removalsArePaused(stored) ? PAUSED : 'spec.disruption.budgets'}`;
  const isLimited = cause.reason === 'ScaledDown' && stored?.pool.spec.replicas === state?.pool.spec.replicas;
  if (cause.reason !== 'Drifted') return `${pool} ${isLimited ? 'spec.limits' : POOL_FIELDS[cause.reason]}`;
  const drift = state && driftOf(claim, state, after.overlays.compiled);
  if (!drift) return 'DaemonSet spec.template';
  if (drift.source === 'pool') return `${pool} ${drift.field}`;
  const id = nodeClassId(claim.nodeClassRef);
  const edit = edits.classes.find(({ ref }) => nodeClassId(ref) === id);
  const ofClass = edit
    ? [
        ...inSpec(id, fieldsThatMayDrift(edit.ref.kind, edit.stored, edit.edited)),
        ...inSpec(
          `InstanceCatalog/${edit.edited.spec.catalog}`,
          changedFields(edit.storedCatalog?.spec, edit.catalog?.spec),
        ),
      ]
    : [];
  const ofOverlays = edits.overlays.flatMap(({ metadata: { name }, spec }) => {
    const old = cluster.caches.overlays.get(name)?.valid?.spec;
    const isSet = (field: string): boolean =>
      !['{}', '[]', '0'].includes(JSON.stringify(spec[field as keyof typeof spec]));
    return inSpec(
      `NodeOverlay/${name}`,
      changedFields(old, spec).filter((field) => old ?? isSet(field)),
    );
  });
  return (
    (drift.source === 'overlay' && ofOverlays.length > 0 ? ofOverlays : ofClass).join('; ') ||
    `${pool} spec.template`
  );
}

/** A roll can start only if the first of its nodes can have a successor before it goes. */
async function fullPools(after: Fleet, replaced: readonly AffectedNode[]): Promise<Set<string>> {
  const full = new Set<string>();
  const rolled = replaced.filter(({ cause }) => cause.reason === 'Drifted' || cause.reason === 'Expired');
  for (const [name, { pool }] of after.pools) {
    const own = rolled.filter(({ claim }) => claim.pool === name);
    const lightest = own.toSorted((a, b) => a.evicted.length - b.evicted.length).slice(0, 1);
    if (own.length === 0 || pool.spec.disruption.whenFull !== 'Wait') continue;
    const { plan, obstacle } = await successionOf(after, lightest, 'now');
    if (obstacle ?? plan.unplaced.length > 0) full.add(name);
  }
  return full;
}

function poolNotes(before: Fleet, after: Fleet, { pools }: Edits): string[] {
  return [...after.pools.values()].flatMap(({ name, pool, classState, shapes }) => {
    const was = before.pools.get(name);
    const isEdited =
      pools.some(({ metadata }) => metadata.name === name) &&
      changedFields(was?.pool.spec, pool.spec).length > 0;
    const unlimited =
      isEdited && !(classState.kind === 'ready' && isCapped(classState)) && unlimitedWarning(pool);
    const isBroken = shapes.problem && (!was?.shapes.problem || isEdited) && !hasNoTypes(after, name);
    return [
      ...(isBroken ? [`pool ${name} could launch nothing: ${shapes.problem}.`] : []),
      ...(unlimited ? [unlimited] : []),
    ];
  });
}

/** No provider offers nothing, so this is a class that could not be estimated. */
function hasNoTypes({ pools }: Fleet, pool: string): boolean {
  const state = pools.get(pool)?.classState;
  return state?.kind === 'ready' && state.instanceTypes.length === 0;
}

/** Throws an InputError if the cluster would refuse one of the objects. `namespace` is Updraft's own. */
export async function diffFleet(
  target: DiffTarget,
  objects: readonly RawObject[],
  namespace: string,
): Promise<FleetDiff> {
  const { cluster, client } = target;
  const [edited, others]: [EditedObject[], RawObject[]] = [[], []];
  for (const raw of objects) {
    const kind = ownKindOf(raw);
    if (!kind) others.push(raw);
    else if (!kind.internal) edited.push(await appliedObject(client, kind, raw));
  }
  const edits = editsOf(cluster, edited);
  const classes = await classStates(target, edits);
  const before = editedFleet(cluster, target.fleet, { pools: [], overlays: [] }, classes.before);
  const slips = collectWarnings();
  const after = withDaemonSets(
    editedFleet(cluster, before, edits, classes.after),
    changedDaemonSets(before, others, slips.warn),
  );
  const doubts = [...classes.doubts, ...(await referenceDoubts(target, others, namespace))];
  const { replaced, alreadyOutdated, spared, inDoubt } = impactOf(
    before,
    after,
    doubts,
    new Set(classes.before.keys()),
  );

  const plannable = replaced.filter(({ claim }) => !hasNoTypes(after, claim.pool));
  const { kept, ...outcome } = await rollOutcome(before, after, plannable);
  const movable = plannable.filter(({ claim }) => !kept.has(claim.uid));
  const [budgets, full] = [new Budgets(after), await fullPools(after, movable)];
  function heldBy({ claim, cause }: AffectedNode): string | undefined {
    const state = after.pools.get(claim.pool);
    if (!state) return undefined;
    if (removalsArePaused(state)) return 'removals in its pool are paused';
    if (budgets.allowed(claim.pool, cause.reason) === 0) return "its pool's budgets allow no disruption now";
    const lack = full.has(claim.pool) ? "its pool's limits leave no room for a replacement" : undefined;
    return kept.get(claim.uid) ?? obstacleTo(after, { claim, cause, state })?.message ?? lack;
  }
  const nameOf = (claim: ClaimRecord): string => hostOf(after, claim)?.node.name ?? claim.name;
  const brief = ({ claim, evicted }: AffectedNode) => ({
    node: nameOf(claim),
    claim: claim.name,
    pool: claim.pool,
    evictions: evicted.length,
  });
  const row = (each: AffectedNode): DiffNode => ({
    ...brief(each),
    cause: each.cause.reason,
    reason: each.cause.message,
    heldBy: heldBy(each),
  });
  const byName = (a: { claim: string }, b: { claim: string }): number =>
    a.claim.localeCompare(b.claim, 'en', { numeric: true });
  const sentences = [
    ...(replaced.length > 0 ? [describeReplacement(replaced)] : []),
    ...(inDoubt.length > 0 ? [describeDoubt(inDoubt)] : []),
  ];
  const resizesBlindly = edits.pools.some(
    ({ metadata: { name }, spec }) =>
      hasNoTypes(after, name) && spec.replicas !== before.pools.get(name)?.pool.spec.replicas,
  );
  const hasBalloons = edited.some(({ kind }) => kind.namespaced);
  return {
    summary: `This change ${sentences.join('. It also ') || 'replaces no node'}.`,
    replaced: replaced
      .map((each) => ({ ...row(each), field: fieldOf(cluster, after, edits, each.takenBy ?? each) }))
      .sort(byName),
    evictions: evictionsOf(replaced),
    ...outcome,
    hourlyCost: plannable.length < replaced.length || resizesBlindly ? null : outcome.hourlyCost,
    unknown: inDoubt.map((each) => ({ ...brief(each), field: each.cause.message })).sort(byName),
    alreadyOutdated: alreadyOutdated.map(row).sort(byName),
    spared: spared.map(nameOf).sort(compareText),
    budgets: Object.fromEntries(
      replaced.map(({ claim, cause }) => [
        claim.pool,
        Math.min(budgets.allowed(claim.pool, cause.reason), after.claims.length),
      ]),
    ),
    warnings: [
      ...slips.collected(),
      ...(target.notes ?? []),
      ...classes.notes,
      ...poolNotes(before, after, edits),
      ...(edited.length === 0 ? ["The files hold no object of Updraft's."] : []),
      ...(others.some(({ group }) => group?.startsWith('karpenter.'))
        ? [
            "Karpenter's objects are passed over. To preview them as Updraft's, convert them with updraft import.",
          ]
        : []),
      ...(hasBalloons
        ? ['A change to a Balloon replaces no node, and is not in the bill. Price it with updraft plan.']
        : []),
    ],
  };
}
