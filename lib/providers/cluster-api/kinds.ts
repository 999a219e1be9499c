import { z } from 'zod';
import type { ResourceType } from '../../kube/resource-type.ts';

// Cluster API's objects, as far as Updraft reads them.

export const CLUSTER_NAME_LABEL = 'cluster.x-k8s.io/cluster-name';
export const PAUSED_ANNOTATION = 'cluster.x-k8s.io/paused';

/** Cluster API lifts it once it has put the Machine's labels on the Node. */
export const UNINITIALIZED_TAINT = { key: 'node.cluster.x-k8s.io/uninitialized', effect: 'NoSchedule' };

export interface GroupKind {
  readonly apiGroup: string;
  readonly kind: string;
}

/** Cluster API's contract ties the name of a CRD to its kind. */
export function pluralOf(kind: string): string {
  const word = kind.toLowerCase();
  if (/[^aeiou]y$/.test(word)) return `${word.slice(0, -1)}ies`;
  return /(s|x|ch|sh)$/.test(word) ? `${word}es` : `${word}s`;
}

export function resourceType(apiVersion: string, kind: string): ResourceType {
  return { apiVersion, kind, plural: pluralOf(kind), namespaced: true };
}

export function clonedKind(templateKind: string): string {
  return templateKind.replace(/Template$/, '');
}

export const Clusters = resourceType('cluster.x-k8s.io/v1beta2', 'Cluster');
export const Machines = resourceType('cluster.x-k8s.io/v1beta2', 'Machine');
export const KubeadmConfigs = resourceType('bootstrap.cluster.x-k8s.io/v1beta2', 'KubeadmConfig');
const KubeadmConfigTemplates = resourceType(KubeadmConfigs.apiVersion, 'KubeadmConfigTemplate');

/** kubeadm's kinds are read in one version, so a role for them needs no access to their CRDs. */
export function kubeadmType({ apiGroup, kind }: GroupKind): ResourceType | undefined {
  return [KubeadmConfigs, KubeadmConfigTemplates].find(
    (type) => type.kind === kind && type.apiVersion.startsWith(`${apiGroup}/`),
  );
}

const textMap = z.record(z.string(), z.string()).default({});
const reference = z.object({ apiGroup: z.string(), kind: z.string(), name: z.string() });

const metadata = z.object({
  name: z.string(),
  uid: z.string().optional(),
  creationTimestamp: z.string().default(''),
  deletionTimestamp: z.string().optional(),
  labels: textMap,
  annotations: textMap,
  ownerReferences: z.array(z.object({ kind: z.string() })).default([]),
});

export const cloneSchema = z.object({ metadata });
export type Clone = z.output<typeof cloneSchema>;

export const clusterSchema = z.object({
  metadata,
  spec: z
    .object({
      paused: z.boolean().optional(),
      controlPlaneRef: reference.optional(),
      infrastructureRef: reference.optional(),
    })
    .default({}),
  status: z.object({ failureDomains: z.array(z.object({ name: z.string() })).default([]) }).prefault({}),
});
export type CapiCluster = z.output<typeof clusterSchema>;

export const controlPlaneSchema = z.object({
  spec: z.object({ version: z.string().optional() }).default({}),
  status: z
    .object({
      version: z.string().optional(),
      versions: z.array(z.object({ version: z.string() })).default([]),
    })
    .prefault({}),
});
export type CapiControlPlane = z.output<typeof controlPlaneSchema>;

const condition = z.object({
  type: z.string(),
  status: z.string(),
  reason: z.string().default(''),
  message: z.string().default(''),
  lastTransitionTime: z.string().default(''),
});
const failure = z.object({ failureReason: z.string().optional(), failureMessage: z.string().optional() });

export const machineSchema = z.object({
  metadata,
  spec: z.object({
    providerID: z.string().optional(),
    infrastructureRef: reference,
    bootstrap: z.object({ configRef: reference.optional() }).optional(),
  }),
  status: z
    .object({
      phase: z.string().default('Pending'),
      nodeRef: z.object({ name: z.string() }).optional(),
      conditions: z.array(condition).default([]),
      deprecated: z.object({ v1beta1: failure.optional() }).optional(),
    })
    .prefault({}),
});
export type MachineObject = z.output<typeof machineSchema>;

const ownerReference = z.looseObject({
  apiVersion: z.string(),
  kind: z.string(),
  name: z.string(),
  uid: z.string(),
});
export type OwnerReference = z.output<typeof ownerReference>;

const fieldManager = z.object({
  apiVersion: z.string().optional(),
  operation: z.string().optional(),
  fieldsV1: z.looseObject({}).default({}),
});
const storedMetadata = z.object({
  name: z.string().default(''),
  uid: z.string().optional(),
  labels: textMap,
  generation: z.number().optional(),
  resourceVersion: z.string().optional(),
  ownerReferences: z.array(ownerReference).default([]),
  managedFields: z.array(fieldManager).default([]),
});

export function templateSchema<Spec>(spec: z.ZodType<Spec>): z.ZodType<CapiTemplate<Spec>> {
  const template = z.object({
    metadata: z.object({ labels: textMap, annotations: textMap }).prefault({}),
    spec: z.preprocess((value) => value ?? {}, spec),
  });
  const status = z.object({ nodeInfo: z.object({ architecture: z.string().optional() }).optional() });
  return z
    .object({
      apiVersion: z.string(),
      kind: z.string().default(''),
      metadata: storedMetadata.prefault({}),
      spec: z.object({ template }),
      status: status.nullish(),
    })
    .transform(({ apiVersion, kind, metadata: stored, spec: given, status: reported }) => ({
      apiVersion,
      stored: { ...stored, kind },
      ...given.template,
      architecture: reported?.nodeInfo?.architecture,
    }));
}

/** A template's `spec.template`, and the version that it was read in. */
export interface CapiTemplate<Spec> {
  readonly apiVersion: string;
  readonly metadata: Pick<Clone['metadata'], 'labels' | 'annotations'>;
  readonly spec: Spec;
  /** The template object's own metadata. One from a file has little but its name. */
  readonly stored: z.output<typeof storedMetadata> & { readonly kind: string };
  /** Of its machines, where the provider reports it. */
  readonly architecture?: string;
}
