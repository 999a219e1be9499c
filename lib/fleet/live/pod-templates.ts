import type { V1PodTemplate } from '@kubernetes/client-node';
import { mutatedPod } from '../../admission/mutate-pod.ts';
import { podShape } from '../../model/pod-shape.ts';
import type { PodTemplateRecord } from '../../model/provisioning-request.ts';
import type { Wire } from '../../model/wire.ts';
import { describeError } from '../../runtime/logger.ts';

/** The webhook will give the pods tolerations of their devices' taints, so the template is read as if it had them. */
export function podTemplateRecord({ metadata, template }: Wire<V1PodTemplate>): PodTemplateRecord {
  const priorityClass = template?.spec?.priorityClassName;
  try {
    const pod = { metadata: { ...template?.metadata, namespace: metadata?.namespace }, spec: template?.spec };
    return { shape: podShape(mutatedPod(pod)), priorityClass };
  } catch (error) {
    return { shape: describeError(error), priorityClass };
  }
}
