import type { V1DaemonSet, V1Pod, V1PodSpec } from '@kubernetes/client-node';
import { digest, sortedByKey } from './digest.ts';
import { membershipOf, type Membership } from './gang.ts';
import { EXTENDER_RESOURCE, Label, type Labels } from './labels.ts';
import {
  intersectTerms,
  matchesNode,
  nodeTerm,
  nodeTerms,
  type NodeTerm,
  type NodeTerms,
} from './node-terms.ts';
import { podImages, type PodImage } from './pod-images.ts';
import { podRequests } from './pod-requests.ts';
import { podTopology, type PodTopology } from './pod-topology.ts';
import type { Resources } from './resources.ts';
import { fromLabels, type Selector } from './selector.ts';
import { firstUntolerated, isSteering, isWindDownTaint, type Taint, type Toleration } from './taints.ts';
import type { Wire } from './wire.ts';

export type Pod = Wire<V1Pod>;

export interface HostPort {
  readonly port: number;
  readonly protocol: string;
  /** `0.0.0.0` conflicts with every address. */
  readonly ip: string;
}

/** A PersistentVolumeClaim by name, or one that is made for each pod from a storage class. */
export type PodVolume = { readonly claim: string } | { readonly storageClass: string | undefined };

/**
 * A ResourceClaim by name, which pods may share, or a template from which one is made for each pod. The name of
 * the claim that was made is left out, so that a pod's key is the same before and after.
 */
export type PodClaim = { readonly name: string } & (
  { readonly claim: string } | { readonly template: string }
);

/** All that the scheduler's filters read of a pod. Pods of one shape are interchangeable. */
export interface PodShape extends PodTopology {
  /** Equal for equal shapes, in any process. Claims store it in their slots. */
  readonly key: string;
  readonly namespace: string;
  readonly labels: Labels;
  readonly priority: number;
  readonly neverPreempts?: true;
  readonly requests: Resources;
  /** `nodeSelector` and required node affinity together. */
  readonly nodeTerms: NodeTerms;
  readonly preferredNodeTerms: readonly { readonly weight: number; readonly term: NodeTerm }[];
  /** Without those that steer the pod, which differ between pods that are otherwise alike. */
  readonly tolerations: readonly Toleration[];
  readonly hostPorts: readonly HostPort[];
  readonly volumes: readonly PodVolume[];
  readonly resourceClaims: readonly PodClaim[];
  readonly gang?: Membership;
  /** No scheduler filter reads the images, so they are not part of `key`, and a slot fits a pod whatever it runs. */
  readonly images: readonly PodImage[];
}

function hostPorts(spec: Wire<V1PodSpec>): HostPort[] {
  const sidecars = (spec.initContainers ?? []).filter(({ restartPolicy }) => restartPolicy === 'Always');
  return [...sidecars, ...spec.containers]
    .flatMap(({ ports }) => ports ?? [])
    .flatMap(({ hostPort, containerPort, protocol, hostIP }) => {
      const port = hostPort || (spec.hostNetwork ? containerPort : 0);
      return port > 0 ? [{ port, protocol: protocol || 'TCP', ip: hostIP || '0.0.0.0' }] : [];
    });
}

function volumes(spec: Wire<V1PodSpec>): PodVolume[] {
  return (spec.volumes ?? []).flatMap(({ persistentVolumeClaim, ephemeral }): PodVolume[] => {
    if (persistentVolumeClaim) return [{ claim: persistentVolumeClaim.claimName }];
    return ephemeral ? [{ storageClass: ephemeral.volumeClaimTemplate?.spec.storageClassName }] : [];
  });
}

function resourceClaims(spec: Wire<V1PodSpec>): PodClaim[] {
  return (spec.resourceClaims ?? []).map(({ name, resourceClaimName, resourceClaimTemplateName = '' }) =>
    resourceClaimName ? { name, claim: resourceClaimName } : { name, template: resourceClaimTemplateName },
  );
}

/** The scheduler ignores `spec.os`, but a Linux kubelet rejects a Windows pod, so no Linux node is room for one. */
function osRequirement({ os, nodeSelector }: Wire<V1PodSpec>): Selector {
  const isImplied = os?.name === 'windows' && nodeSelector?.[Label.os] !== os.name;
  return isImplied ? fromLabels({ [Label.os]: os.name }) : [];
}

/** Works out a pod's shape. It throws when a quantity or an operator is not valid. */
export function podShape({ metadata, spec, status }: Pod): PodShape {
  if (!spec) throw new Error('the pod has no spec');
  const { nodeAffinity } = spec.affinity ?? {};
  const owner = { namespace: metadata?.namespace || 'default', labels: sortedByKey(metadata?.labels ?? {}) };
  const gang = membershipOf(owner.namespace, metadata, spec);
  const shape = {
    ...owner,
    priority: spec.priority ?? 0,
    ...(spec.preemptionPolicy === 'Never' && { neverPreempts: true as const }),
    requests: podRequests(spec, status),
    nodeTerms: intersectTerms(
      [{ labels: [...fromLabels(spec.nodeSelector), ...osRequirement(spec)], fields: [] }],
      nodeTerms(nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution),
    ),
    preferredNodeTerms: (nodeAffinity?.preferredDuringSchedulingIgnoredDuringExecution ?? []).map(
      ({ weight, preference }) => ({ weight, term: nodeTerm(preference) }),
    ),
    tolerations: (spec.tolerations ?? [])
      // The ExtendedResourceToleration plugin adds a toleration for the extender's mark.
      .filter((each) => !isSteering(each) && !isWindDownTaint(each) && each.key !== EXTENDER_RESOURCE)
      .map(({ key, operator, value, effect }) => ({
        key,
        operator,
        value,
        effect,
      })),
    hostPorts: hostPorts(spec),
    volumes: volumes(spec),
    resourceClaims: resourceClaims(spec),
    ...podTopology(spec, owner),
    ...(gang && { gang }),
  };
  // Kubernetes may copy these from the node at binding, and the pod must still fill its slot.
  const { [Label.zone]: _zone, [Label.region]: _region, ...labels } = owner.labels;
  return { key: digest({ ...shape, labels }), ...shape, images: podImages(spec) };
}

/** Shapes with the same sharing key are alike in every field, so a cache need keep only one of them. */
export function sharingKey({ key, labels, images }: PodShape): string {
  return [key, labels[Label.zone], ...images.map(({ name, repulled }) => `${name} ${repulled}`)].join();
}

// The DaemonSet controller adds these to every pod it creates.
const DAEMON_TOLERATIONS = [
  'not-ready',
  'unreachable',
  'disk-pressure',
  'memory-pressure',
  'pid-pressure',
  'unschedulable',
].map((condition) => ({ key: `node.kubernetes.io/${condition}`, operator: 'Exists' }));

export function daemonShape({ metadata, spec }: Wire<V1DaemonSet>): PodShape {
  const template = spec?.template;
  return podShape({
    metadata: { ...template?.metadata, namespace: metadata?.namespace },
    spec: template?.spec && {
      ...template.spec,
      tolerations: [...(template.spec.tolerations ?? []), ...DAEMON_TOLERATIONS],
    },
  });
}

/** Whether labels and taints let the pod onto a node, whatever runs there. */
export function admits(
  node: { readonly name?: string; readonly labels: Labels; readonly taints: readonly Taint[] },
  pod: Pick<PodShape, 'nodeTerms' | 'tolerations'>,
): boolean {
  return (
    matchesNode(pod.nodeTerms, node.labels, node.name) && !firstUntolerated(node.taints, pod.tolerations)
  );
}
