import type { V1Node } from '@kubernetes/client-node';
import { namesOfImage } from './image-reference.ts';
import type { Labels } from './labels.ts';
import { protectionOf, type Protection } from './protection.ts';
import { parseResources, type Resources } from './resources.ts';
import {
  isCordon,
  isHoldTaint,
  isUnregisteredTaint,
  isWindDownTaint,
  sameTaint,
  UNSCHEDULABLE_TAINT,
  type Taint,
} from './taints.ts';
import type { Wire } from './wire.ts';

export type Node = Wire<V1Node>;

/** Lists, separated by commas, the resources that Updraft wrote to a Node and so may change or remove. */
export const ADVERTISED_ANNOTATION = 'updraft.dev/advertised';

/**
 * Records the original value of each label that an overlay set, as a JSON object in which an empty value means
 * absent. It repeats what the node's claim says, because the device plugin may read only Nodes and overlays.
 */
export const OVERLAID_LABELS_ANNOTATION = 'updraft.dev/overlaid-labels';

/**
 * Either annotation marks a cordon as Updraft's own. Updraft writes the first, and earlier releases left the second
 * on gangs' nodes.
 */
export const CORDON_ANNOTATIONS = [
  'updraft.dev/cordoned-for-daemonsets',
  'updraft.dev/cordoned-for-gang',
] as const;

/** Holds a deleted Node until it has been drained and its machine has ended. */
export const NODE_FINALIZER = 'updraft.dev/termination';

/** Lists, separated by commas, the labels that Updraft gave a group's Node, and that its siblings do not boot with. */
export const ADDED_LABELS_ANNOTATION = 'updraft.dev/added-labels';

export function addedLabels({ metadata }: Node): string[] {
  return metadata?.annotations?.[ADDED_LABELS_ANNOTATION]?.split(',') ?? [];
}

/** What Updraft keeps of a Node. */
export interface NodeRecord {
  readonly name: string;
  readonly uid: string;
  readonly providerId: string | undefined;
  readonly labels: Labels;
  /** A cordon shows here at once, before the node controller writes its taint. */
  readonly taints: readonly Taint[];
  /** As the kubelet reports them, with hugepages already out of allocatable memory. */
  readonly capacity: Resources;
  readonly allocatable: Resources;
  readonly ready: boolean;
  /** What an agent on the node says of the cloud taking its spot machine back. */
  readonly eviction?: 'announced' | 'likely' | undefined;
  readonly createdAt: number;
  readonly deleting: boolean;
  readonly hasFinalizer: boolean;
  readonly protection: Protection | undefined;
  /** Whether Updraft set the node's cordon. */
  readonly ownCordon: boolean;
  readonly advertised: readonly string[];
  /** The text of `OVERLAID_LABELS_ANNOTATION`. */
  readonly overlaidLabels?: string | undefined;
  /** The names of each image on it. Kept only while it has the unregistered taint, which is for moments. */
  readonly imagesBeforeRegistration?: readonly (readonly string[])[] | undefined;
}

/** A kubelet reports at most 50 images by default. */
const MOST_IMAGES = 100;

function imageNames(status: Node['status']): string[][] | undefined {
  // A kubelet that has not asked its runtime yet reports none.
  if (!status?.images?.length) return undefined;
  return status.images.slice(0, MOST_IMAGES).map(({ names }) => (names ?? []).flatMap(namesOfImage));
}

/**
 * Azure tells only the VM itself, and AKS's node problem detector passes that on as a condition. `VMEventScheduled` is
 * also set for a freeze or a reboot, which the machine survives, and `PreemptionScheduled` for a mere recommendation.
 */
function evictionOf(status: Node['status']): NodeRecord['eviction'] {
  let eviction: NodeRecord['eviction'];
  for (const { type, status: holds, message = '' } of status?.conditions ?? []) {
    if (holds !== 'True' || (type !== 'VMEventScheduled' && type !== 'PreemptionScheduled')) continue;
    if (/\bPreempt\b/.test(message)) return 'announced';
    if (message.includes('Rebalance')) eviction = 'likely';
  }
  return eviction;
}

export function nodeRecord({ metadata, spec, status }: Node): NodeRecord {
  const taints: Taint[] = (spec?.taints ?? []).map(({ key, value, effect }) => ({ key, value, effect }));
  if (spec?.unschedulable && !taints.some((taint) => sameTaint(taint, UNSCHEDULABLE_TAINT))) {
    taints.push(UNSCHEDULABLE_TAINT);
  }
  return {
    name: metadata?.name ?? '',
    uid: metadata?.uid ?? '',
    providerId: spec?.providerID || undefined,
    labels: metadata?.labels ?? {},
    taints,
    capacity: parseResources(status?.capacity),
    allocatable: parseResources(status?.allocatable ?? status?.capacity),
    ready: status?.conditions?.some((each) => each.type === 'Ready' && each.status === 'True') ?? false,
    eviction: evictionOf(status),
    createdAt: Date.parse(metadata?.creationTimestamp ?? '') || 0,
    protection: protectionOf(metadata, metadata?.creationTimestamp),
    ownCordon: CORDON_ANNOTATIONS.some((key) => metadata?.annotations?.[key] !== undefined),
    deleting: Boolean(metadata?.deletionTimestamp),
    hasFinalizer: metadata?.finalizers?.includes(NODE_FINALIZER) ?? false,
    advertised: metadata?.annotations?.[ADVERTISED_ANNOTATION]?.split(',').filter(Boolean) ?? [],
    overlaidLabels: metadata?.annotations?.[OVERLAID_LABELS_ANNOTATION],
    imagesBeforeRegistration: taints.some(isUnregisteredTaint) ? imageNames(status) : undefined,
  };
}

/** The taints that a plan must respect. Updraft's hold is lifted for planned pods, and its wind-down only ranks nodes. */
export function taintsAfterHold({ taints, ownCordon }: NodeRecord): Taint[] {
  return taints.filter(
    (taint) => !isHoldTaint(taint) && !isWindDownTaint(taint) && !(ownCordon && isCordon(taint)),
  );
}

/** A merge patch, in which `null` removes a label or an annotation. */
export interface NodeChange {
  readonly metadata?: {
    labels?: Record<string, string | null>;
    annotations?: Record<string, string | null>;
    finalizers?: string[];
  };
  readonly spec?: Node['spec'];
}
