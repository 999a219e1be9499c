// ProvisioningRequests as Kueue writes them: kubernetes-sigs/kueue, pkg/controller/admissionchecks/provisioning.
import { ATOMIC_CLASS } from '../../lib/model/provisioning-request.ts';
import { podTemplate } from './builders.ts';

/** A request for `count` like pods, after its template. Other options go into the template. */
export function provisioningRequest(name, count, resources, options = {}) {
  const { className = ATOMIC_CLASS, parameters, namespace = 'default', ...pod } = options;
  return [
    {
      apiVersion: 'v1',
      kind: 'PodTemplate',
      metadata: { name, namespace },
      template: podTemplate(name, resources, pod),
    },
    {
      apiVersion: 'autoscaling.x-k8s.io/v1',
      kind: 'ProvisioningRequest',
      metadata: { name, namespace },
      spec: { provisioningClassName: className, parameters, podSets: [{ podTemplateRef: { name }, count }] },
    },
  ];
}

/** Pod options that make a consumer of a request. */
export const consuming = (name) => ({
  annotations: {
    'autoscaling.x-k8s.io/consume-provisioning-request': name,
    'autoscaling.x-k8s.io/provisioning-class-name': ATOMIC_CLASS,
  },
});

/** The reason of each condition that is true, by its type. */
export const trueConditions = (object) =>
  Object.fromEntries(
    (object.status?.conditions ?? []).flatMap(({ type, status, reason }) =>
      status === 'True' ? [[type, reason]] : [],
    ),
  );
