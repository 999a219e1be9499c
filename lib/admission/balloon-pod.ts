import { Balloons, type Balloon } from '../api/balloon.ts';
import { BALLOON_PRIORITY, type BalloonRecord } from '../model/balloon.ts';
import { parseDuration } from '../model/duration.ts';
import { Label } from '../model/labels.ts';
import { podRequests } from '../model/pod-requests.ts';
import { podShape, type Pod } from '../model/pod-shape.ts';
import { formatResources, pickResources } from '../model/resources.ts';
import { windowsOf } from '../model/schedule.ts';
import { fromLabelSelector } from '../model/selector.ts';
import { mutatedPod } from './mutate-pod.ts';

export const BALLOON_LABEL = 'updraft.dev/balloon';
export const DEFAULT_BALLOON_IMAGE = 'registry.k8s.io/pause:3.10';

export const BALLOON_PRIORITY_CLASS = {
  metadata: { name: 'updraft-balloon' },
  value: BALLOON_PRIORITY,
  preemptionPolicy: 'Never',
  description: "Updraft's placeholder pods, which give way to real work.",
};

const NOBODY = 65_535;

export interface BalloonPodOptions {
  readonly balloonImage?: string;
  readonly schedulerName?: string;
}

/** A Balloon, or what stands for one. */
export interface BalloonSource extends Pick<Balloon, 'metadata' | 'spec' | 'status'> {
  /** The object that owns the pods, where that is no Balloon. */
  readonly owner?: { readonly apiVersion: string; readonly kind: string; readonly name: string };
}

/** The spec of a pod that does nothing, and that the `restricted` Pod Security Standard admits. */
export function pauseSpec(
  name: string,
  resources: { requests: Record<string, string>; limits?: Record<string, string> },
  { balloonImage: image = DEFAULT_BALLOON_IMAGE }: BalloonPodOptions = {},
): NonNullable<Pod['spec']> {
  const securityContext = {
    allowPrivilegeEscalation: false,
    readOnlyRootFilesystem: true,
    capabilities: { drop: ['ALL'] },
  };
  return {
    containers: [{ name, image, resources, securityContext }],
    terminationGracePeriodSeconds: 0,
    automountServiceAccountToken: false,
    enableServiceLinks: false,
    securityContext: {
      runAsNonRoot: true,
      runAsUser: NOBODY,
      runAsGroup: NOBODY,
      seccompProfile: { type: 'RuntimeDefault' },
    },
  };
}

/**
 * Builds a Balloon's pod, without a name. Fields are copied one by one, so that nothing else in the template
 * reaches the pod. Its name holds a digest of the result, so even a new order of the fields replaces every running pod.
 */
export function balloonPod({ metadata, spec, owner }: BalloonSource, options: BalloonPodOptions = {}): Pod {
  const { name, namespace = 'default', uid = `${namespace}/${name}` } = metadata;
  const { nodeSelector, affinity, tolerations, topologySpreadConstraints } = spec.template.spec;
  const room = formatResources(pickResources(podRequests(spec.template.spec), (each) => each !== 'pods'));
  // A balloon that shared a named claim would pin it to the balloon's node.
  const resourceClaims = spec.template.spec.resourceClaims?.filter((each) => each.resourceClaimTemplateName);
  const { apiVersion, kind } = Balloons;
  const { containers, ...hardening } = pauseSpec('balloon', { requests: room, limits: room }, options);
  return mutatedPod({
    metadata: {
      namespace,
      labels: { [BALLOON_LABEL]: name },
      ownerReferences: [{ apiVersion, kind, name, ...owner, uid, controller: true }],
    },
    spec: {
      containers,
      nodeSelector: { ...nodeSelector, [Label.managed]: 'true' },
      affinity,
      tolerations,
      topologySpreadConstraints,
      ...(resourceClaims?.length && { resourceClaims }),
      schedulerName: options.schedulerName,
      priorityClassName: BALLOON_PRIORITY_CLASS.metadata.name,
      priority: BALLOON_PRIORITY,
      preemptionPolicy: BALLOON_PRIORITY_CLASS.preemptionPolicy,
      ...hardening,
    },
  });
}

export function balloonRecord(balloon: BalloonSource): BalloonRecord {
  const { mode, replicas, selector, exclusive } = balloon.spec;
  const shape = podShape(balloonPod(balloon));
  const id = `${shape.namespace}/${balloon.metadata.name}`;
  const uid = balloon.metadata.uid ?? id;
  const { bootTime } = balloon.status ?? {};
  const timing = {
    windows: windowsOf(balloon.spec),
    bootTime: bootTime ? parseDuration(bootTime) : undefined,
  };
  return { id, uid, mode, replicas, exclusive, shape, selector: fromLabelSelector(selector), ...timing };
}
