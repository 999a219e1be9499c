import type { z } from 'zod';
import { findCondition, holds, type Condition } from '../api/conditions.ts';
import { claimOutline, NodeClaims, type DrainWait, type NodeClaim } from '../api/node-claim.ts';
import type { NodeClassRef } from '../api/node-class.ts';
import type { Labels } from '../model/labels.ts';
import { protectionOf, type Protection } from '../model/protection.ts';
import { formatResources, parseResources, type Resources } from '../model/resources.ts';
import { LAUNCH_CAUSE, parseCause, REMOVAL_CAUSE, type ClaimCause } from './claim-causes.ts';
import type { PromisedNode } from './node-shape.ts';
import type { Revision } from './revision.ts';

/** Room for pods of one shape. */
export interface Slot {
  /** A `PodShape.key`. */
  readonly shape: string;
  /** The total number of pods, including those that are already bound. */
  readonly count: number;
  readonly requests: Resources;
}

export type Retirement = NonNullable<NodeClaim['spec']['retirement']>;

/** A NodeClaim with its quantities and times parsed. */
export interface ClaimRecord {
  readonly name: string;
  readonly uid: string;
  readonly resourceVersion: string;
  readonly finalizers: readonly string[];
  readonly createdAt: number;
  readonly deletedAt: number | undefined;
  readonly pool: string;
  readonly nodeClassRef: NodeClassRef;
  readonly shape: PromisedNode;
  readonly fallbacks: readonly string[];
  readonly attempt: number;
  readonly launch: NodeClaim['spec']['launch'];
  readonly slots: readonly Slot[];
  readonly slotsChangedAt: number;
  readonly daemonRequests: Resources;
  readonly awaited: readonly string[];
  readonly deadline: number;
  readonly providerId: string | undefined;
  readonly nodeName?: string | undefined;
  readonly launchCause?: ClaimCause | undefined;
  readonly removalCause?: ClaimCause | undefined;
  readonly adopted: boolean;
  readonly poolLabels: Labels | undefined;
  readonly relabeled: NodeClaim['spec']['relabeled'];
  readonly revision: Revision | undefined;
  readonly gang: NodeClaim['spec']['gang'];
  readonly retirement: Retirement | undefined;
  /** The node takes no new pods, while work that cannot resume finishes on it. */
  readonly closed: boolean;
  readonly protection: Protection | undefined;
  readonly conditions: readonly Condition[];
  readonly drainWaits?: readonly DrainWait[] | undefined;
  readonly registered: boolean;
  readonly initializedAt: number | undefined;
}

const instant = (text: string | null | undefined): number | undefined =>
  text ? Date.parse(text) : undefined;

function promisedNode(shape: NodeClaim['spec']['shape']): PromisedNode {
  return {
    ...shape,
    capacity: parseResources(shape.capacity),
    allocatable: parseResources(shape.allocatable),
    reserved: parseResources(shape.reserved),
  };
}

/**
 * Checks a claim from the API server. Its shape is most of it, and changes only with a new attempt or new labels, so a
 * later version shares the shape of the record `before` it.
 */
export function readClaim(object: unknown, before?: ClaimRecord): ClaimRecord {
  if (before) {
    const claim = claimOutline.parse(object);
    const { attempt, shape, relabeled } = claim.spec;
    const hasSameLabels = relabeled?.keys.length === before.relabeled?.keys.length;
    if (
      claim.metadata.uid === before.uid &&
      attempt === before.attempt &&
      shape.id === before.shape.id &&
      hasSameLabels
    )
      return recordWith(before.shape, claim);
  }
  return claimRecord(NodeClaims.schema.parse(object));
}

export function claimRecord(claim: NodeClaim): ClaimRecord {
  return recordWith(promisedNode(claim.spec.shape), claim);
}

function recordWith(
  shape: PromisedNode,
  { metadata, spec, status }: z.output<typeof claimOutline>,
): ClaimRecord {
  const conditions = status?.conditions ?? [];
  const initialized = findCondition(conditions, 'Initialized');
  return {
    name: metadata.name,
    uid: metadata.uid ?? '',
    resourceVersion: metadata.resourceVersion ?? '',
    finalizers: metadata.finalizers ?? [],
    createdAt: instant(metadata.creationTimestamp) ?? 0,
    deletedAt: instant(metadata.deletionTimestamp),
    pool: spec.nodePool,
    nodeClassRef: spec.nodeClassRef,
    shape,
    poolLabels: spec.poolLabels,
    relabeled: spec.relabeled,
    revision: status?.revision,
    gang: spec.gang,
    retirement: spec.retirement,
    closed: spec.closed ?? false,
    protection: protectionOf(metadata, metadata.creationTimestamp),
    fallbacks: spec.fallbacks,
    attempt: spec.attempt,
    launch: spec.launch,
    slots: spec.slots.map((slot) => ({ ...slot, requests: parseResources(slot.requests) })),
    slotsChangedAt: instant(spec.slotsChangedAt) ?? 0,
    daemonRequests: parseResources(spec.daemonRequests),
    awaited: spec.awaited,
    deadline: Date.parse(spec.deadline),
    providerId: status?.providerID ?? spec.adopted,
    nodeName: status?.nodeName,
    launchCause: parseCause(metadata.annotations?.[LAUNCH_CAUSE]),
    removalCause: parseCause(metadata.annotations?.[REMOVAL_CAUSE]),
    adopted: spec.adopted !== undefined,
    conditions,
    drainWaits: status?.drainWaits,
    registered: holds(conditions, 'Registered'),
    initializedAt:
      initialized?.status === 'True' ? (instant(initialized.lastTransitionTime) ?? 0) : undefined,
  };
}

/** Whether Updraft has chosen to remove the claim, or the claim has been deleted. */
export function isLeaving(claim: ClaimRecord | undefined): boolean {
  return Boolean(claim?.deletedAt ?? claim?.retirement);
}

/**
 * Whether the node may still be given up, and so must take no pods, not even planned ones. The answer follows from
 * the claim alone, so no crash can leave such a hold behind.
 */
export function isProvisional({ gang, awaited, initializedAt, adopted }: ClaimRecord): boolean {
  return gang !== undefined || (awaited.length > 0 && initializedAt === undefined && !adopted);
}

export function isConsolidation(retirement: Retirement | undefined): boolean {
  return retirement?.reason === 'Empty' || retirement?.reason === 'Underutilized';
}

/**
 * Whether a removal can wait for work that cannot resume. Consolidation, drift and expiry can wait. A dead node or
 * a user's deletion cannot.
 */
export function canWait(cause: Pick<Retirement, 'reason'> | undefined): boolean {
  return cause !== undefined && cause.reason !== 'Unhealthy' && cause.reason !== 'PoolDeleted';
}

export function storedShape(shape: PromisedNode): NodeClaim['spec']['shape'] {
  const { id, instanceType, variant, zone, capacityType, price, labels, overlaidLabels, learningKey } = shape;
  return {
    id,
    instanceType,
    variant,
    zone,
    capacityType,
    price,
    listPrice: shape.listPrice,
    diskPrice: shape.diskPrice,
    priceUnknown: shape.priceUnknown,
    labels,
    overlaidLabels,
    learningKey,
    attachLimits: shape.attachLimits,
    ...(shape.deviceGroups && { deviceGroups: [...shape.deviceGroups], devicesBasis: shape.devicesBasis }),
    taints: [...shape.taints],
    startupTaints: [...shape.startupTaints],
    capacity: formatResources(shape.capacity),
    allocatable: formatResources(shape.allocatable),
    reserved: formatResources(shape.reserved),
    advertised: [...shape.advertised],
  };
}

export function storedSlots(slots: readonly Slot[]): NodeClaim['spec']['slots'] {
  return slots.map((slot) => ({ ...slot, requests: formatResources(slot.requests) }));
}
