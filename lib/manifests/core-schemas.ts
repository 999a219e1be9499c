// Kubernetes' own kinds, in the fields that a plan depends on.
import { z } from 'zod';
import {
  claimTemplate,
  coreConditions,
  coreNodeSelector,
  labels,
  labelSelector,
  podAnnotations,
  podSpec,
  podStatus,
  podTemplate,
  quantities,
  requested,
  text,
  tolerations,
} from '../api/pod-schema.ts';
import { ADVERTISED_ANNOTATION } from '../model/node-record.ts';
import { DELETION_COST_ANNOTATION } from '../model/pod-record.ts';
import { PROTECTION_KEYS } from '../model/protection.ts';

const owner = z.object({
  apiVersion: z.string().default(''),
  kind: z.string(),
  name: z.string(),
  uid: z.string().default(''),
  controller: z.boolean().optional(),
});

const name = z.string().max(253, 'must have at most 253 characters').optional();

export const coreMetadata = z
  .object({
    name,
    generateName: name,
    namespace: name,
    uid: text,
    labels,
    annotations: z
      .object({
        ...podAnnotations.shape,
        ...Object.fromEntries(PROTECTION_KEYS.map((key) => [key, z.string()])),
        [DELETION_COST_ANNOTATION]: z.string(),
        [ADVERTISED_ANNOTATION]: z.string(),
        'kubernetes.io/config.mirror': z.string(),
        'resource.kubernetes.io/pod-claim-name': z.string(),
        'storageclass.kubernetes.io/is-default-class': z.string(),
      })
      .partial()
      .optional(),
    ownerReferences: z.array(owner).optional(),
    creationTimestamp: text,
    deletionTimestamp: text,
  })
  .refine((written) => written.name || written.generateName, { path: ['name'], error: 'is missing' })
  .transform((written) => ({
    ...written,
    name: written.name || (written.generateName ?? '').replace(/-$/, ''),
    namespace: written.namespace || 'default',
  }));
export type CoreMetadata = z.output<typeof coreMetadata>;

export const namespace = z.object({ metadata: coreMetadata });

export const pod = z.object({
  metadata: coreMetadata,
  spec: podSpec.extend({ restartPolicy: text }),
  status: podStatus.optional(),
});

const taint = z.object({
  key: z.string(),
  value: text,
  effect: z.enum(['NoSchedule', 'PreferNoSchedule', 'NoExecute']),
});

export const node = z.object({
  metadata: coreMetadata,
  spec: z.object({ taints: z.array(taint).optional(), unschedulable: z.boolean().optional() }).optional(),
  status: z.object({ capacity: quantities, allocatable: quantities, conditions: coreConditions }).optional(),
});

export const daemonSet = z.object({ metadata: coreMetadata, spec: z.object({ template: podTemplate }) });

const count = z.int().min(0, 'must not be negative');

const countOrPercentage = z.string().regex(/^\d+%?$/, 'must be a count or a percentage, as in 25%');

export const podDisruptionBudget = z.object({
  metadata: coreMetadata,
  spec: z
    .object({
      selector: labelSelector,
      minAvailable: countOrPercentage.optional(),
      maxUnavailable: countOrPercentage.optional(),
      unhealthyPodEvictionPolicy: text,
    })
    .prefault({}),
  status: z
    .object({
      disruptionsAllowed: count.default(0),
      currentHealthy: count.default(0),
      desiredHealthy: count.default(0),
      expectedPods: count.default(0),
    })
    .optional(),
});

/** Deployment, ReplicaSet, ReplicationController and StatefulSet. */
export const replicated = z.object({
  metadata: coreMetadata,
  spec: z.object({
    replicas: count.default(1),
    template: podTemplate,
    strategy: z
      .object({ type: text, rollingUpdate: z.object({ maxSurge: countOrPercentage.optional() }).optional() })
      .optional(),
    ordinals: z.object({ start: count.default(0) }).prefault({}),
    volumeClaimTemplates: z
      .array(claimTemplate.extend({ metadata: z.object({ name: z.string().default('') }).prefault({}) }))
      .default([]),
  }),
});

const jobSpec = z.object({
  parallelism: count.default(1),
  completions: count.optional(),
  completionMode: text,
  suspend: z.boolean().optional(),
  template: podTemplate,
});

export const job = z.object({
  metadata: coreMetadata,
  spec: jobSpec,
  status: z.object({ succeeded: count.optional(), conditions: coreConditions }).optional(),
});

export const cronJob = z.object({
  metadata: coreMetadata,
  spec: z.object({ suspend: z.boolean().optional(), jobTemplate: z.object({ spec: jobSpec }) }),
});

export const priorityClass = z.object({
  metadata: coreMetadata,
  value: z.int(),
  globalDefault: z.boolean().optional(),
});

export const runtimeClass = z.object({
  metadata: coreMetadata,
  overhead: z.object({ podFixed: requested }).optional(),
  scheduling: z.object({ nodeSelector: labels, tolerations }).optional(),
});

const limit = z.object({
  type: z.string(),
  max: quantities,
  min: quantities,
  default: quantities,
  defaultRequest: quantities,
});

export const limitRange = z.object({
  metadata: coreMetadata,
  spec: z.object({ limits: z.array(limit).default([]) }).prefault({}),
});

const accessMode = z.enum(['ReadWriteOnce', 'ReadOnlyMany', 'ReadWriteMany', 'ReadWriteOncePod']);

export const volumeClaim = z.object({
  metadata: coreMetadata,
  spec: z.object({ volumeName: text, storageClassName: text, accessModes: z.array(accessMode).optional() }),
});

export const volume = z.object({
  metadata: coreMetadata,
  spec: z.object({
    nodeAffinity: z.strictObject({ required: coreNodeSelector }).optional(),
    csi: z.object({ driver: z.string().min(1), volumeHandle: z.string().default('') }).optional(),
    awsElasticBlockStore: z.object({ volumeID: z.string() }).optional(),
    azureDisk: z.object({ diskName: z.string(), diskURI: z.string() }).optional(),
    gcePersistentDisk: z.object({ pdName: z.string() }).optional(),
  }),
});

const topology = z.strictObject({
  matchLabelExpressions: z.array(z.strictObject({ key: z.string(), values: z.array(z.string()) })).optional(),
});

export const storageClass = z.object({
  metadata: coreMetadata,
  provisioner: z.string().min(1),
  volumeBindingMode: z.enum(['Immediate', 'WaitForFirstConsumer']).optional(),
  allowedTopologies: z.array(topology).optional(),
});

const driver = z.object({
  name: z.string().min(1),
  nodeID: z.string().default(''),
  allocatable: z.object({ count: z.int().min(0).optional() }).optional(),
});

export const csiNode = z.object({
  metadata: coreMetadata,
  spec: z.object({ drivers: z.array(driver).default([]) }).prefault({}),
});
