import { surgeOf, type Surge } from './deployment.ts';
import type { EventTarget } from './event.ts';
import { GROUP, FAILSAFE_LABEL, FENCE_LABEL, Label } from './labels.ts';
import { podShape, type Pod, type PodShape } from './pod-shape.ts';
import { protectedBy, protectionOf, type Protection } from './protection.ts';
import { consumedRequest } from './provisioning-request.ts';
import { isSteering, type Toleration } from './taints.ts';

export const DELETION_COST_ANNOTATION = 'controller.kubernetes.io/pod-deletion-cost';
/** A copy of the deletion cost that Updraft has set. Once the two differ, the cost is someone else's. */
export const OWN_COST_ANNOTATION = 'updraft.dev/deletion-cost';

/** The most pods that one object may expect. Its adapter should refuse a larger demand, and say so. */
export const MOST_EXPECTED_PODS = 5000;

/** What Updraft keeps of a pod. */
export interface PodRecord {
  /** `namespace/name` */
  readonly id: string;
  readonly name: string;
  readonly uid: string;
  readonly shape: PodShape;
  readonly nodeName: string | undefined;
  /** A pod of a DaemonSet belongs to its node. So does a static one: the kubelet's own, or Updraft's fence or failsafe. */
  readonly role: 'workload' | 'daemon' | 'static';
  readonly owner: { readonly kind: string; readonly name: string } | undefined;
  /** The Balloon or CapacityBuffer whose placeholder this is. */
  readonly balloonUid?: string | undefined;
  /** Set only for a pod that does not exist yet, to the object that will have it. Such a pod is never written to. */
  readonly expectedBy?: EventTarget;
  /** This expected pod may have only room that is there already. */
  readonly neverBuys?: boolean | undefined;
  /** The name of the ProvisioningRequest whose room it is meant to take. */
  readonly consumes?: string;
  /** Unbound pods are `new` until the scheduler has tried them. A finished pod takes no room. */
  readonly state: 'gated' | 'new' | 'unschedulable' | 'preempting' | 'bound' | 'finished';
  readonly nominatedNodeName: string | undefined;
  readonly deletedAt: number | undefined;
  /** When it was created. Kept only until it is bound. */
  readonly pendingSince: number | undefined;
  /** When a kubelet took it, or else when it was created. Kept only for a member of a gang. */
  readonly startedAt?: number;
  /**
   * Its tolerations of steering taints, oldest first. Kept only until it is bound. The list is empty, and not absent, if
   * the pod has tolerations and its shape shows none.
   */
  readonly steering?: readonly Toleration[] | undefined;
  readonly ready: boolean;
  /** Its containers are not restarted once they succeed, as in a Job. An eviction loses its progress. */
  readonly runsToCompletion: boolean;
  readonly protection: Protection | undefined;
  /** From `controller.kubernetes.io/pod-deletion-cost`, unless Updraft set that. */
  readonly deletionCost: number | undefined;
  /** The deletion cost that Updraft has set, to order a scale-in. */
  readonly scaleInCost?: number | undefined;
  readonly surge: Surge | undefined;
  readonly gracePeriodSeconds: number;
}

function stateOf({ spec, status }: Pod): PodRecord['state'] {
  if (status?.phase === 'Succeeded' || status?.phase === 'Failed') return 'finished';
  if (spec?.nodeName) return 'bound';
  if (spec?.schedulingGates?.length) return 'gated';
  if (status?.nominatedNodeName) return 'preempting';
  const scheduled = status?.conditions?.find(({ type }) => type === 'PodScheduled');
  // Volcano says `Schedulable` of a pod that would fit, if only the rest of its gang did.
  return scheduled?.reason === 'Unschedulable' || scheduled?.reason === 'Schedulable'
    ? 'unschedulable'
    : 'new';
}

export function controllerOf(pod: Pick<Pod, 'metadata'>): PodRecord['owner'] {
  const owner = pod.metadata?.ownerReferences?.find(({ controller }) => controller);
  return owner && { kind: owner.kind, name: owner.name };
}

/** Finds a pod's Balloon by its controller reference, since any pod may carry any label. */
function balloonOf(pod: Pod): string | undefined {
  const owner = pod.metadata?.ownerReferences?.find(({ controller }) => controller);
  // Another controller's pods may belong to a CapacityBuffer too, and lack the label.
  if (owner?.kind === 'CapacityBuffer') return pod.metadata?.labels?.[`${GROUP}/balloon`] && owner.uid;
  return owner?.kind === 'Balloon' && owner.apiVersion.startsWith(`${GROUP}/`) ? owner.uid : undefined;
}

export function roleOf(pod: Pod): PodRecord['role'] {
  if (pod.metadata?.annotations?.['kubernetes.io/config.mirror'] !== undefined) return 'static';
  const kind = controllerOf(pod)?.kind;
  // It runs for a moment every few minutes, and must neither buy a node nor keep one from being removed.
  if (kind === 'Job' && pod.metadata?.labels?.[FAILSAFE_LABEL] !== undefined) return 'static';
  if (kind === 'Node' && pod.metadata?.labels?.[FENCE_LABEL] !== undefined) return 'static';
  return kind === 'DaemonSet' ? 'daemon' : 'workload';
}

/** Builds the record of a pod. `share` lets a cache keep one copy of each shape. */
export function podRecord(pod: Pod, share: (shape: PodShape) => PodShape = (shape) => shape): PodRecord {
  return recordWithShape(pod, share(podShape(pod)));
}

export function recordWithShape(pod: Pod, shape: PodShape): PodRecord {
  const { name = '', uid = '', annotations, creationTimestamp, deletionTimestamp } = pod.metadata ?? {};
  const cost = annotations?.[DELETION_COST_ANNOTATION];
  const isOwnCost = cost !== undefined && cost === annotations?.[OWN_COST_ANNOTATION];
  const steering = pod.spec?.nodeName ? undefined : pod.spec?.tolerations?.filter(isSteering);
  const consumes = consumedRequest(annotations);
  const hidesTolerations = shape.tolerations.length === 0 && Boolean(pod.spec?.tolerations?.length);
  return {
    id: `${shape.namespace}/${name}`,
    name,
    uid,
    shape,
    nodeName: pod.spec?.nodeName || undefined,
    role: roleOf(pod),
    owner: controllerOf(pod),
    balloonUid: balloonOf(pod),
    ...(consumes && { consumes }),
    state: stateOf(pod),
    pendingSince: pod.spec?.nodeName ? undefined : Date.parse(creationTimestamp ?? '') || 0,
    ...(shape.gang && { startedAt: Date.parse(pod.status?.startTime ?? creationTimestamp ?? '') || 0 }),
    ...(steering && (steering.length > 0 || hidesTolerations) && { steering }),
    ready: pod.status?.conditions?.some((each) => each.type === 'Ready' && each.status === 'True') ?? false,
    runsToCompletion: (pod.spec?.restartPolicy ?? 'Always') !== 'Always',
    protection: protectionOf(pod.metadata, pod.status?.startTime ?? creationTimestamp),
    deletionCost: cost === undefined || isOwnCost ? undefined : Number(cost) | 0,
    scaleInCost: isOwnCost ? Number(cost) : undefined,
    surge: surgeOf(pod),
    gracePeriodSeconds: pod.spec?.terminationGracePeriodSeconds ?? 30,
    nominatedNodeName: pod.status?.nominatedNodeName || undefined,
    deletedAt: deletionTimestamp ? Date.parse(deletionTimestamp) : undefined,
  };
}

/** `Kind/namespace/name` */
export function ownerId({ owner, shape }: PodRecord): string | undefined {
  return owner && `${owner.kind}/${shape.namespace}/${owner.name}`;
}

/** Why an eviction would lose this pod's work, unless the pod has consented to one. */
export function cannotResume(pod: PodRecord, now: number): string | undefined {
  if (pod.role !== 'workload' || pod.surge || now >= (pod.protection?.until ?? Infinity)) return undefined;
  // Another project's gang may be a server, which never finishes and whose nodes must still be rolled.
  if (pod.shape.gang && !pod.shape.gang.implied) return `belongs to gang ${pod.shape.gang.id}`;
  if (pod.runsToCompletion) return 'runs to completion';
  return pod.owner ? undefined : 'has no owner to create it again';
}

/** Why Updraft does not evict this pod of its own accord, in words that follow the pod's name. */
export function whyNotEvicted(pod: PodRecord, now: number): string | undefined {
  const key = protectedBy(pod.protection, now);
  return key ? `is marked ${key}` : cannotResume(pod, now);
}

/** `all` narrows to `selected` while another autoscaler is running, and `always` does not. */
export const SCOPES = ['all', 'selected', 'always'] as const;
export type Scope = (typeof SCOPES)[number];

/** Whether the pod asks for Updraft: by its own label, or by selecting Updraft's nodes in every term. */
export function hasOptedIn({ labels, nodeTerms }: Pick<PodShape, 'labels' | 'nodeTerms'>): boolean {
  if (labels[Label.managed] === 'true') return true;
  return nodeTerms.every((term) =>
    term.labels.some(
      ({ key, operator }) =>
        (key === Label.managed || key === Label.nodePool) && (operator === 'In' || operator === 'Exists'),
    ),
  );
}

export function inScope(shape: PodShape, scope: Scope): boolean {
  return scope !== 'selected' || hasOptedIn(shape);
}

/** Whether Updraft should find this pod a node. */
export function needsNode(pod: PodRecord, scope: Scope): boolean {
  return (
    pod.state === 'unschedulable' && pod.role === 'workload' && !pod.deletedAt && inScope(pod.shape, scope)
  );
}

/** The name of what a person applied: a Deployment's, not its ReplicaSet's. A bare pod has none. */
export function workloadName({ owner, shape }: Pick<PodRecord, 'owner' | 'shape'>): string | undefined {
  const hash = `-${shape.labels['pod-template-hash']}`;
  if (owner?.kind === 'ReplicaSet' && owner.name.endsWith(hash)) return owner.name.slice(0, -hash.length);
  // A CronJob names each Job after the minute that it was due.
  return owner?.kind === 'Job' ? owner.name.replace(/-\d{8}$/, '') : owner?.name;
}
