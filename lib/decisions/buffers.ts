// Which CapacityBuffers Updraft serves, and what it says of them. The conditions and their reasons are Karpenter's
// where it has them, since other controllers wait for those.
import { balloonPod } from '../admission/balloon-pod.ts';
import type { BufferBalloon, Unserved } from '../admission/buffer-balloon.ts';
import type { BufferSpec } from '../api/capacity-buffer.ts';
import type { Finding } from '../api/conditions.ts';
import { Label } from '../model/labels.ts';
import type { OtherAutoscaler } from '../model/other-autoscaler.ts';
import { hasOptedIn, type Scope } from '../model/pod-record.ts';
import { podShape } from '../model/pod-shape.ts';
import type { Report } from './statuses.ts';

/**
 * A buffer is in scope when its template's pods would be. But another autoscaler knows nothing of the label with which
 * a pod opts in, and would keep the room too, so beside one the template must select Updraft's nodes.
 */
export function whyOutOfScope(
  balloon: BufferBalloon | undefined,
  scope: Scope,
  other: OtherAutoscaler | undefined,
): Unserved | undefined {
  if (scope === 'always' || (scope === 'all' && !other)) return undefined;
  if (balloon) {
    const pod = balloonPod(balloon);
    const { nodeSelector } = balloon.spec.template.spec;
    const { nodeTerms } = podShape({ ...pod, spec: { containers: [], ...pod.spec, nodeSelector } });
    if (hasOptedIn({ labels: other ? {} : balloon.templateLabels, nodeTerms })) return undefined;
  }
  const why = other ? `it is left to ${other.description}, which is running` : 'the scope is selected';
  return {
    reason: 'OutOfScope',
    message: `${why}, and its template has no node selector ${Label.managed}: "true"`,
  };
}

const NO_QUOTA: Finding = { type: 'LimitedByQuotas', holds: false, reason: 'WithinQuotas' };

export function unservedReport(why: Unserved): Report {
  return {
    findings: [
      { type: 'ReadyForProvisioning', holds: false, ...why },
      { type: 'Provisioning', holds: false, reason: 'NotReadyForProvisioning' },
      NO_QUOTA,
    ],
    fields: { replicas: null, podTemplateRef: null, podTemplateGeneration: null },
  };
}

function provisioning(replicas: number, progress: Finding): Omit<Finding, 'type'> {
  if (replicas === 0) return { holds: false, reason: 'BufferEmpty' };
  if (progress.holds) return { ...progress, reason: 'FitsExistingCapacity' };
  return progress.reason === 'Pending' ? { ...progress, reason: 'RequiresNewCapacity' } : progress;
}

/** `progress` is what a Balloon would report as `Ready`, and `generation` is that of the buffer's target. */
export function bufferReport(
  { provisioningStrategy, podTemplateRef }: BufferSpec,
  { replicas, generation }: { readonly replicas: number; readonly generation: number | undefined },
  progress: Finding,
): Report {
  return {
    findings: [
      { type: 'ReadyForProvisioning', holds: true, reason: 'Resolved' },
      { ...provisioning(replicas, progress), type: 'Provisioning' },
      progress.reason === 'QuotaExceeded' ? { ...progress, type: NO_QUOTA.type, holds: true } : NO_QUOTA,
    ],
    fields: {
      replicas,
      provisioningStrategy,
      podTemplateRef: podTemplateRef ?? null,
      podTemplateGeneration: (podTemplateRef && generation) ?? null,
    },
  };
}
