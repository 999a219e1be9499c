// A node gains the labels that its type and pool would give it today, with no replacement. Learning more about a
// machine does not change the machine, so a label that is gained never makes a node drift.
import type { NodeClaim } from '../api/node-claim.ts';
import { nodeClassId } from '../api/node-class.ts';
import type { NodePool } from '../api/node-pool.ts';
import type { ClaimRecord } from '../capacity/claim-record.ts';
import { findType, presentRevision, type ResolvedClass } from '../capacity/instance-type.ts';
import { anchorLabels, requirementsOf, writtenRequirements } from '../capacity/pool-shapes.ts';
import { changedParts } from '../capacity/revision.ts';
import {
  canonicalKey,
  isUpdraftKey,
  KARPENTER_POOL_LABEL,
  Label,
  SKU_LABELS,
  SkuLabel,
  WELL_KNOWN_LABELS,
  type Labels,
} from '../model/labels.ts';
import { describeRequirement, satisfies, type Requirement } from '../model/selector.ts';
import { isAutoModeKey } from '../model/twin-labels.ts';
import type { PoolState } from './pools.ts';

/** The class decides these, so today's values hold only for a machine that was launched from the class as it is. */
const CLASS_LABELS: readonly string[] = [Label.tenancy, Label.placementGroupId, Label.efa, Label.efaCount];

/** The labels of an offering that follow from its zone alone. */
const ZONE_LABELS: readonly string[] = [Label.zoneId, SkuLabel.placementScope];

const holds = (requirement: Requirement, labels: Labels): boolean =>
  satisfies({ ...requirement, key: canonicalKey(requirement.key) }, labels);

/**
 * A claim with no twins was planned when Auto Mode's keys were labels like any other, whose values
 * the pool chose. It is judged by those values until it is relabeled.
 */
function heldAsOwnLabel(requirement: Requirement, labels: Labels): boolean {
  return (
    labels[KARPENTER_POOL_LABEL] === undefined &&
    isAutoModeKey(requirement.key) &&
    satisfies(requirement, labels)
  );
}

/** The first of the pool's requirements that the claim's node fails, and is not excused from. */
export function unmetRequirement({ shape, relabeled }: ClaimRecord, pool: NodePool): Requirement | undefined {
  const written = writtenRequirements(pool);
  // The pool's defaults come after its own requirements.
  return [...written, ...requirementsOf(pool).slice(written.length)].find(
    (each) =>
      !holds(each, shape.labels) &&
      !heldAsOwnLabel(each, shape.labels) &&
      !relabeled?.excused.includes(describeRequirement(each)),
  );
}

/** The labels with which the node was planned. */
export function labelsAtLaunch({ shape, relabeled }: ClaimRecord): Labels {
  if (!relabeled) return shape.labels;
  return Object.fromEntries(Object.entries(shape.labels).filter(([key]) => !relabeled.keys.includes(key)));
}

/** Whether the node was launched by a version that gave it no twins, no zone id and no labels of its reservation. */
export const predatesTwins = (claim: ClaimRecord): boolean =>
  labelsAtLaunch(claim)[KARPENTER_POOL_LABEL] === undefined;

/** What the provider says today about the claim's type and zone. */
function machineLabels({ shape, revision }: ClaimRecord, resolved: ResolvedClass): Labels {
  const type = findType(resolved, shape);
  const isCurrent = changedParts(revision ?? {}, presentRevision(resolved, shape)).length === 0;
  const ofType = Object.entries(type?.labels ?? {}).filter(
    ([key]) =>
      SKU_LABELS.includes(key) ||
      (isUpdraftKey(key) && WELL_KNOWN_LABELS.includes(key) && (isCurrent || !CLASS_LABELS.includes(key))),
  );
  const offering = type?.offerings.find(({ zone }) => zone === shape.zone);
  const ofZone = Object.entries(offering?.labels ?? {}).filter(([key]) => ZONE_LABELS.includes(key));
  return Object.fromEntries([...ofType, ...ofZone]);
}

export interface Relabeling {
  /** All of the shape's labels. Those that it had keep their values. */
  readonly labels: Labels;
  readonly relabeled: NonNullable<NodeClaim['spec']['relabeled']>;
}

/** The labels that the claim should have now, or undefined if it lacks none. */
export function relabeling(claim: ClaimRecord, { pool, classState }: PoolState): Relabeling | undefined {
  const had = claim.shape.labels;
  const isSameClass = nodeClassId(pool.spec.template.spec.nodeClassRef) === nodeClassId(claim.nodeClassRef);
  const known = {
    ...(isSameClass && classState.kind === 'ready' && machineLabels(claim, classState)),
    ...had,
  };
  const labels = { ...anchorLabels(pool, known), ...known };
  if (Object.keys(labels).length === Object.keys(had).length) return undefined;
  return { labels, relabeled: relabeledTo(labels, claim, pool) };
}

/** What the claim records when it takes these labels, so that they do not make it drift. */
export function relabeledTo(labels: Labels, claim: ClaimRecord, pool: NodePool): Relabeling['relabeled'] {
  const had = claim.shape.labels;
  const gained = Object.keys(labels).filter((key) => !Object.hasOwn(had, key));
  const failed = writtenRequirements(pool).filter(
    (each) => (holds(each, had) || heldAsOwnLabel(each, had)) && !holds(each, labels),
  );
  const { keys = [], excused = [] } = claim.relabeled ?? {};
  return { keys: [...keys, ...gained], excused: [...excused, ...failed.map(describeRequirement)] };
}
