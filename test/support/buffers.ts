import { podTemplate } from './builders.ts';

export const capacityBuffer = (name, spec, namespace = 'default') => ({
  apiVersion: 'autoscaling.x-k8s.io/v1beta1',
  kind: 'CapacityBuffer',
  metadata: { name, namespace },
  spec,
});

export const namedTemplate = (name, resources, options) => ({
  apiVersion: 'v1',
  kind: 'PodTemplate',
  metadata: { name, namespace: 'default' },
  template: podTemplate(name, resources, options),
});
