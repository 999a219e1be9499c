import type * as k8s from '@kubernetes/client-node';
import type { Wire } from '../model/wire.ts';
import type { ResourceType } from './resource-type.ts';

function namespaced<Model>(apiVersion: string, kind: string, plural: string): ResourceType<Wire<Model>> {
  return { apiVersion, kind, plural, namespaced: true };
}

function clusterScoped<Model>(apiVersion: string, kind: string, plural: string): ResourceType<Wire<Model>> {
  return { apiVersion, kind, plural, namespaced: false };
}

export const Pods = namespaced<k8s.V1Pod>('v1', 'Pod', 'pods');
export const PodTemplates = namespaced<k8s.V1PodTemplate>('v1', 'PodTemplate', 'podtemplates');
export const Nodes = clusterScoped<k8s.V1Node>('v1', 'Node', 'nodes');
export const Namespaces = clusterScoped<k8s.V1Namespace>('v1', 'Namespace', 'namespaces');
export const Secrets = namespaced<k8s.V1Secret>('v1', 'Secret', 'secrets');
export const ConfigMaps = namespaced<k8s.V1ConfigMap>('v1', 'ConfigMap', 'configmaps');
export const ServiceAccounts = namespaced<k8s.V1ServiceAccount>('v1', 'ServiceAccount', 'serviceaccounts');
export const Events = namespaced<k8s.CoreV1Event>('v1', 'Event', 'events');
export const ResourceQuotas = namespaced<k8s.V1ResourceQuota>('v1', 'ResourceQuota', 'resourcequotas');
export const PersistentVolumes = clusterScoped<k8s.V1PersistentVolume>(
  'v1',
  'PersistentVolume',
  'persistentvolumes',
);
export const PersistentVolumeClaims = namespaced<k8s.V1PersistentVolumeClaim>(
  'v1',
  'PersistentVolumeClaim',
  'persistentvolumeclaims',
);
export const DaemonSets = namespaced<k8s.V1DaemonSet>('apps/v1', 'DaemonSet', 'daemonsets');
export const Deployments = namespaced<k8s.V1Deployment>('apps/v1', 'Deployment', 'deployments');
export const ReplicaSets = namespaced<k8s.V1ReplicaSet>('apps/v1', 'ReplicaSet', 'replicasets');
export const StatefulSets = namespaced<k8s.V1StatefulSet>('apps/v1', 'StatefulSet', 'statefulsets');
export const Jobs = namespaced<k8s.V1Job>('batch/v1', 'Job', 'jobs');
export const Leases = namespaced<k8s.V1Lease>('coordination.k8s.io/v1', 'Lease', 'leases');
export const PodDisruptionBudgets = namespaced<k8s.V1PodDisruptionBudget>(
  'policy/v1',
  'PodDisruptionBudget',
  'poddisruptionbudgets',
);
export const PriorityClasses = clusterScoped<k8s.V1PriorityClass>(
  'scheduling.k8s.io/v1',
  'PriorityClass',
  'priorityclasses',
);
export const StorageClasses = clusterScoped<k8s.V1StorageClass>(
  'storage.k8s.io/v1',
  'StorageClass',
  'storageclasses',
);
export const CSINodes = clusterScoped<k8s.V1CSINode>('storage.k8s.io/v1', 'CSINode', 'csinodes');
export const VolumeAttachments = clusterScoped<k8s.V1VolumeAttachment>(
  'storage.k8s.io/v1',
  'VolumeAttachment',
  'volumeattachments',
);
export const CustomResourceDefinitions = clusterScoped<k8s.V1CustomResourceDefinition>(
  'apiextensions.k8s.io/v1',
  'CustomResourceDefinition',
  'customresourcedefinitions',
);
export const MutatingWebhookConfigurations = clusterScoped<k8s.V1MutatingWebhookConfiguration>(
  'admissionregistration.k8s.io/v1',
  'MutatingWebhookConfiguration',
  'mutatingwebhookconfigurations',
);
export const ValidatingWebhookConfigurations = clusterScoped<k8s.V1ValidatingWebhookConfiguration>(
  'admissionregistration.k8s.io/v1',
  'ValidatingWebhookConfiguration',
  'validatingwebhookconfigurations',
);

const DRA = 'resource.k8s.io/v1';
export const DeviceClasses = clusterScoped<k8s.V1DeviceClass>(DRA, 'DeviceClass', 'deviceclasses');
export const ResourceSlices = clusterScoped<k8s.V1ResourceSlice>(DRA, 'ResourceSlice', 'resourceslices');
export const ResourceClaims = namespaced<k8s.ResourceV1ResourceClaim>(DRA, 'ResourceClaim', 'resourceclaims');
export const ResourceClaimTemplates = namespaced<k8s.V1ResourceClaimTemplate>(
  DRA,
  'ResourceClaimTemplate',
  'resourceclaimtemplates',
);
