// The fields of a pod that decide where it can run. Others are dropped unread.
import { z } from 'zod';
import { checked, checkedMap, quantityProblem } from './fields.ts';
import { labelValueField, qualifiedNameProblem } from './label-fields.ts';
import { resourceNameProblem } from './resource-fields.ts';
import { GANG_ANNOTATIONS } from '../model/gang.ts';
import { CONSUMER_ANNOTATIONS } from '../model/provisioning-request.ts';
import { isHugepages } from '../model/resources.ts';

export const text = z.string().optional();
const texts = z.array(z.string()).optional();
const quantity = checked(z.string(), quantityProblem);

export const labels = checkedMap(labelValueField, qualifiedNameProblem).optional();
export const quantities = z.record(z.string(), quantity).optional();

// The API server takes any name with a domain and any page size. The plan says when no node has it.
export const requested = checkedMap(quantity, (name) =>
  name.includes('/') || isHugepages(name) ? qualifiedNameProblem(name) : resourceNameProblem(name),
).optional();

const resources = z
  .strictObject({
    limits: requested,
    requests: requested,
    claims: z.array(z.object({ name: z.string() })).optional(),
  })
  .optional();

const port = z.int().min(0).max(65_535);

const container = z.object({
  name: z.string().default(''),
  image: text,
  imagePullPolicy: text,
  resources,
  restartPolicy: text,
  ports: z
    .array(z.object({ containerPort: port, hostPort: port.optional(), protocol: text, hostIP: text }))
    .optional(),
});

const SET_OPERATORS = ['In', 'NotIn', 'Exists', 'DoesNotExist'];

const expressions = (operators: string[]) =>
  z.array(z.strictObject({ key: z.string(), operator: z.enum(operators), values: texts })).optional();

const nodeExpressions = expressions([...SET_OPERATORS, 'Gt', 'Lt']);
const nodeTerm = z.strictObject({ matchExpressions: nodeExpressions, matchFields: nodeExpressions });

export const coreNodeSelector = z
  .strictObject({ nodeSelectorTerms: z.array(nodeTerm).min(1, 'needs at least one term') })
  .optional();

export const labelSelector = z
  .strictObject({ matchLabels: labels, matchExpressions: expressions(SET_OPERATORS) })
  .optional();

const podTerm = z.object({
  topologyKey: z.string().min(1),
  labelSelector,
  namespaces: texts,
  namespaceSelector: labelSelector,
  matchLabelKeys: texts,
  mismatchLabelKeys: texts,
});

const podAffinity = z.strictObject({
  requiredDuringSchedulingIgnoredDuringExecution: z.array(podTerm).optional(),
  preferredDuringSchedulingIgnoredDuringExecution: z
    .array(z.object({ weight: z.int(), podAffinityTerm: podTerm }))
    .optional(),
});

const nodeAffinity = z.strictObject({
  requiredDuringSchedulingIgnoredDuringExecution: coreNodeSelector,
  preferredDuringSchedulingIgnoredDuringExecution: z
    .array(z.object({ weight: z.int(), preference: nodeTerm }))
    .optional(),
});

const policy = z.enum(['Honor', 'Ignore']).optional();

const spread = z.object({
  topologyKey: z.string().min(1),
  maxSkew: z.int().min(1),
  whenUnsatisfiable: z.enum(['DoNotSchedule', 'ScheduleAnyway']).default('DoNotSchedule'),
  labelSelector,
  minDomains: z.int().min(1).optional(),
  matchLabelKeys: texts,
  nodeAffinityPolicy: policy,
  nodeTaintsPolicy: policy,
});

export const tolerations = z
  .array(
    z.object({
      key: text,
      operator: z.enum(['Equal', 'Exists', '']).optional(),
      value: text,
      effect: z.enum(['NoSchedule', 'PreferNoSchedule', 'NoExecute', '']).optional(),
    }),
  )
  .optional();

export const claimTemplate = z.object({ spec: z.object({ storageClassName: text }).prefault({}) });

const volume = z.object({
  name: z.string().default(''),
  persistentVolumeClaim: z.object({ claimName: z.string() }).optional(),
  ephemeral: z.object({ volumeClaimTemplate: claimTemplate.optional() }).optional(),
});

const names = z.array(z.object({ name: z.string() })).optional();

export const podSpec = z.object({
  containers: z.array(container).min(1, 'needs at least one container'),
  initContainers: z.array(container).optional(),
  resources,
  overhead: requested,
  nodeName: text,
  os: z.object({ name: z.enum(['linux', 'windows']) }).optional(),
  nodeSelector: labels,
  affinity: z
    .strictObject({
      nodeAffinity: nodeAffinity.optional(),
      podAffinity: podAffinity.optional(),
      podAntiAffinity: podAffinity.optional(),
    })
    .optional(),
  topologySpreadConstraints: z.array(spread).optional(),
  tolerations,
  hostNetwork: z.boolean().optional(),
  volumes: z.array(volume).optional(),
  resourceClaims: z
    .array(z.object({ name: z.string(), resourceClaimName: text, resourceClaimTemplateName: text }))
    .optional(),
  schedulingGates: names,
  schedulingGroup: z.object({ podGroupName: text }).optional(),
  workloadRef: z.object({ name: text, podGroup: text, podGroupReplicaKey: text }).optional(),
  priority: z.int().optional(),
  priorityClassName: text,
  runtimeClassName: text,
});

export const coreConditions = z
  .array(z.object({ type: z.string(), status: z.string().default(''), reason: text }))
  .optional();

const containerStatuses = z
  .array(
    z
      .object({ name: z.string(), resources, allocatedResources: quantities })
      .transform((status) => ({ ...status, image: '', imageID: '', ready: false, restartCount: 0 })),
  )
  .optional();

export const podStatus = z.object({
  phase: text,
  nominatedNodeName: text,
  resize: text,
  startTime: text,
  // Only a resize and readiness bear on a plan. A pod of a file is planned whatever a scheduler has said of it.
  conditions: coreConditions
    .transform((all) => all?.filter(({ type }) => type === 'PodResizePending' || type === 'Ready'))
    .optional(),
  containerStatuses,
  initContainerStatuses: containerStatuses,
});

const POD_ANNOTATIONS = [...GANG_ANNOTATIONS, ...CONSUMER_ANNOTATIONS];
const readAnnotations = Object.fromEntries(POD_ANNOTATIONS.map((key) => [key, text]));
export const podAnnotations = z.object(
  readAnnotations as Record<(typeof POD_ANNOTATIONS)[number], typeof text>,
);

export const podTemplate = z.object({
  metadata: z.object({ labels, annotations: podAnnotations.optional() }).prefault({}),
  spec: podSpec,
});
export type PodTemplate = z.output<typeof podTemplate>;
