// Other projects' kinds that make groups of pods from templates, each read into one form.
import { createHash } from 'node:crypto';
import { z } from 'zod';
import {
  JobSetKey,
  KUBEFLOW_JOBS,
  KubeflowKey,
  LeaderWorkerKey,
  MPI_OPERATOR,
  operatorOf,
  VolcanoKey,
} from '../model/gang-markers.ts';
import type { Labels } from '../model/labels.ts';
import { coreConditions, podTemplate, text, type PodTemplate } from './pod-schema.ts';

/** Like pods that play one role in a group. */
export interface RoleTemplate {
  readonly role: string;
  readonly template: PodTemplate;
  readonly count: number;
  /** Where the owner states the count. */
  readonly countField: readonly (string | number)[];
}

/** Each of the `replicas` copies of this template is a gang. */
export interface GroupTemplate {
  readonly name: string;
  readonly replicas: number;
  readonly roles: readonly RoleTemplate[];
  /** How many of a group's pods can work without the others. */
  readonly minimum: number;
  /** Its pods are created only after those of another group have finished. */
  readonly runsLater?: boolean;
  /** Each copy has one domain of this key to itself. */
  readonly exclusiveTopology?: string | undefined;
}

export interface GangOwner {
  /** As in a pod's `Position`. */
  readonly kind: string;
  readonly name: string;
  readonly namespace: string;
  readonly state: 'active' | 'suspended' | 'ended';
  readonly groups: readonly GroupTemplate[];
}

const count = z.int().min(0);
const annotations = z.record(z.string(), z.string()).default({});
const metadata = z.object({
  name: z.string(),
  namespace: z.string().default('default'),
  deletionTimestamp: text,
  annotations,
});
const status = z.object({ conditions: coreConditions }).nullish();

function identity(
  kind: string,
  object: { metadata: z.output<typeof metadata>; status?: z.output<typeof status> },
  isSuspended = false,
): Omit<GangOwner, 'groups'> {
  const { name, namespace, deletionTimestamp } = object.metadata;
  const hasEnded = object.status?.conditions?.some(
    (each) => ['Completed', 'Succeeded', 'Failed'].includes(each.type) && each.status === 'True',
  );
  const state = hasEnded || deletionTimestamp ? 'ended' : isSuspended ? 'suspended' : 'active';
  return { kind, name, namespace, state };
}

function marked({ metadata: own, spec }: PodTemplate, labels: Labels, notes: Labels = {}): PodTemplate {
  return {
    metadata: { labels: { ...own.labels, ...labels }, annotations: { ...own.annotations, ...notes } },
    spec,
  };
}

const total = (roles: readonly RoleTemplate[]): number => roles.reduce((sum, each) => sum + each.count, 0);

const replicatedJob = z.object({
  name: z.string(),
  replicas: count.default(1),
  dependsOn: z.array(z.object({ status: text })).default([]),
  template: z.object({
    metadata: z.object({ annotations }).prefault({}),
    spec: z.object({ parallelism: count.default(1), completions: count.optional(), template: podTemplate }),
  }),
});

const jobSet = z
  .object({
    metadata,
    spec: z.object({ suspend: z.boolean().optional(), replicatedJobs: z.array(replicatedJob).default([]) }),
    status,
  })
  .transform((object): GangOwner => {
    const groups = object.spec.replicatedJobs.map(({ name, replicas, dependsOn, template }, i) => {
      const { parallelism, completions = parallelism } = template.spec;
      const notes = { ...object.metadata.annotations, ...template.metadata.annotations };
      const key = notes[JobSetKey.exclusiveTopology];
      const role = {
        role: name,
        template: marked(
          template.spec.template,
          { [JobSetKey.name]: object.metadata.name, [JobSetKey.replicatedJob]: name },
          key ? { [JobSetKey.exclusiveTopology]: key } : {},
        ),
        count: Math.min(parallelism, completions),
        countField: ['spec', 'replicatedJobs', i, 'template', 'spec', 'parallelism'],
      };
      return {
        name,
        replicas,
        roles: [role],
        // Pods that take turns at a longer list of tasks do not need each other.
        minimum: completions > parallelism ? 1 : role.count,
        runsLater: dependsOn.some((each) => each.status === 'Complete'),
        exclusiveTopology: JobSetKey.nodeSelector in notes ? undefined : key,
      };
    });
    return { ...identity('JobSet', object, object.spec.suspend), groups };
  });

const leaderWorkerSet = z
  .object({
    metadata,
    spec: z.object({
      replicas: count.default(1),
      leaderWorkerTemplate: z.object({
        size: z.int().min(1).default(1),
        leaderTemplate: podTemplate.optional(),
        workerTemplate: podTemplate,
      }),
    }),
  })
  .transform((object): GangOwner => {
    const { size, workerTemplate, leaderTemplate = workerTemplate } = object.spec.leaderWorkerTemplate;
    const key = object.metadata.annotations[LeaderWorkerKey.exclusiveTopology];
    const labels = { [LeaderWorkerKey.name]: object.metadata.name };
    const notes = {
      [LeaderWorkerKey.size]: String(size),
      ...(key && { [LeaderWorkerKey.exclusiveTopology]: key }),
    };
    const leader = marked(leaderTemplate, { ...labels, [LeaderWorkerKey.workerIndex]: '0' }, notes);
    const countField = ['spec', 'leaderWorkerTemplate', 'size'];
    const roles = [
      { role: 'leader', template: leader, count: 1, countField },
      { role: 'worker', template: marked(workerTemplate, labels, notes), count: size - 1, countField },
    ];
    const group = { name: '', replicas: object.spec.replicas, roles, minimum: size, exclusiveTopology: key };
    return { ...identity('LeaderWorkerSet', object), groups: [group] };
  });

const replicaSpecs = z.record(z.string(), z.object({ replicas: count.default(1), template: podTemplate }));
const runSettings = z.object({
  elasticPolicy: z.object({ minReplicas: count.optional() }).optional(),
  runPolicy: z
    .object({
      suspend: z.boolean().optional(),
      schedulingPolicy: z.object({ minAvailable: count.optional() }).optional(),
    })
    .optional(),
});

function kubeflowJob(kind: string, field: string, operator: string): z.ZodType<GangOwner> {
  const spec = z.intersection(runSettings, z.object({ [field]: replicaSpecs }));
  return z.object({ metadata, spec, status }).transform((object): GangOwner => {
    const { runPolicy, elasticPolicy } = object.spec;
    const roles = Object.entries(object.spec[field] ?? {}).map(([type, { replicas, template }]) => ({
      role: type.toLowerCase(),
      template: marked(template, {
        [KubeflowKey.name]: object.metadata.name,
        [KubeflowKey.operator]: operator,
        [operator === MPI_OPERATOR ? KubeflowKey.role : KubeflowKey.replicaType]: type.toLowerCase(),
      }),
      count: replicas,
      countField: ['spec', field, type, 'replicas'],
    }));
    const minimum = runPolicy?.schedulingPolicy?.minAvailable ?? elasticPolicy?.minReplicas ?? total(roles);
    return {
      ...identity(kind, object, runPolicy?.suspend),
      groups: [{ name: '', replicas: 1, roles, minimum }],
    };
  });
}

const volcanoTask = z.object({
  name: text,
  replicas: count.default(0),
  minAvailable: count.optional(),
  template: podTemplate,
});

const volcanoJob = z
  .object({
    metadata,
    spec: z.object({ minAvailable: count.optional(), priorityClassName: text, tasks: z.array(volcanoTask) }),
    status: z.object({ state: z.object({ phase: text }).optional() }).nullish(),
  })
  .transform(({ metadata: own, spec, status: reported }): GangOwner => {
    const roles = spec.tasks.map(({ name, replicas, template }, i) => {
      const role = name || `default${i}`;
      const priorityClassName = template.spec.priorityClassName ?? spec.priorityClassName;
      return {
        role,
        template: marked(
          { ...template, spec: { ...template.spec, priorityClassName } },
          { [VolcanoKey.name]: own.name, [VolcanoKey.task]: role },
        ),
        count: replicas,
        countField: ['spec', 'tasks', i, 'replicas'],
      };
    });
    const minimum =
      spec.minAvailable || spec.tasks.reduce((sum, task) => sum + (task.minAvailable ?? task.replicas), 0);
    // Volcano suspends a Job by aborting it.
    const phase = reported?.state?.phase ?? '';
    const owner = identity('VolcanoJob', { metadata: own }, phase.startsWith('Abort'));
    const state = /^(Complet|Terminat|Failed)/.test(phase) ? 'ended' : owner.state;
    return { ...owner, state, groups: [{ name: '', replicas: 1, roles, minimum }] };
  });

export interface GangOwnerKind {
  readonly apiVersion: string;
  readonly kind: string;
  readonly plural: string;
  /** Reads a whole object of the kind. */
  readonly schema: z.ZodType<GangOwner>;
}

function ownerKind(apiVersion: string, kind: string, schema: z.ZodType<GangOwner>): GangOwnerKind {
  return { apiVersion, kind, plural: `${kind.toLowerCase()}s`, schema };
}

export const GANG_OWNER_KINDS: readonly GangOwnerKind[] = [
  ownerKind('jobset.x-k8s.io/v1alpha2', 'JobSet', jobSet),
  ownerKind('leaderworkerset.x-k8s.io/v1', 'LeaderWorkerSet', leaderWorkerSet),
  ...Object.entries(KUBEFLOW_JOBS).map(([kind, field]) =>
    ownerKind('kubeflow.org/v1', kind, kubeflowJob(kind, field, operatorOf(kind))),
  ),
  ownerKind('kubeflow.org/v2beta1', 'MPIJob', kubeflowJob('MPIJob', KUBEFLOW_JOBS.MPIJob, MPI_OPERATOR)),
  ownerKind('batch.volcano.sh/v1alpha1', 'Job', volcanoJob),
];

/** Adds the rules by which both projects' webhooks keep a group in one domain, and every other group out of it. */
function exclusive(
  spec: PodTemplate['spec'],
  topologyKey: string,
  key: string,
  value: string,
): PodTemplate['spec'] {
  type Rules = NonNullable<PodTemplate['spec']['affinity']>['podAffinity'];
  const withTerm = (rules: Rules, operator: 'In' | 'NotIn'): Rules => {
    const matchExpressions = [
      { key, operator: 'Exists' as const },
      { key, operator, values: [value] },
    ];
    const required = rules?.requiredDuringSchedulingIgnoredDuringExecution ?? [];
    const term = { topologyKey, labelSelector: { matchExpressions } };
    return { ...rules, requiredDuringSchedulingIgnoredDuringExecution: [...required, term] };
  };
  const affinity = {
    ...spec.affinity,
    podAffinity: withTerm(spec.affinity?.podAffinity, 'In'),
    podAntiAffinity: withTerm(spec.affinity?.podAntiAffinity, 'NotIn'),
  };
  return { ...spec, affinity };
}

/** The name of one copy of a group, which the names of its pods begin with. */
export function copyName({ kind, name }: GangOwner, group: GroupTemplate, index: number): string {
  if (kind === 'JobSet') return `${name}-${group.name}-${index}`;
  return kind === 'LeaderWorkerSet' ? `${name}-${index}` : name;
}

/** The pods of one copy of a group, with the labels and rules that its controller gives them. */
export function rolesOf(owner: GangOwner, group: GroupTemplate, index: number): readonly RoleTemplate[] {
  const isJobSet = owner.kind === 'JobSet';
  if (!isJobSet && owner.kind !== 'LeaderWorkerSet') return group.roles;
  const name = copyName(owner, group, index);
  const key = isJobSet ? JobSetKey.jobKey : LeaderWorkerKey.groupKey;
  const hash = createHash('sha1').update(`${owner.namespace}/${name}`).digest('hex');
  const labels: Labels = isJobSet
    ? { [JobSetKey.jobIndex]: String(index), 'job-name': name, 'batch.kubernetes.io/job-name': name }
    : { [LeaderWorkerKey.groupIndex]: String(index) };
  return group.roles.map((role) => {
    const { metadata: own, spec } = marked(role.template, { ...labels, [key]: hash });
    const { exclusiveTopology } = group;
    const template = {
      metadata: own,
      spec: exclusiveTopology ? exclusive(spec, exclusiveTopology, key, hash) : spec,
    };
    return { ...role, template };
  });
}
