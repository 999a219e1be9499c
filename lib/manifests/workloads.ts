import type { z } from 'zod';
import type { PodTemplate } from '../api/pod-schema.ts';
import { TEMPLATE_HASH } from '../model/deployment.ts';
import { digest } from '../model/digest.ts';
import type { Labels } from '../model/labels.ts';
import type * as core from './core-schemas.ts';
import type { FieldPath } from './document.ts';

/** Anything that keeps a number of like pods running. */
export interface Workload {
  readonly kind: string;
  readonly metadata: core.CoreMetadata;
  /** With what its controller would add to each pod. */
  readonly template: PodTemplate;
  readonly count: number;
  readonly countField: FieldPath;
  readonly strategy?: Replicated['spec']['strategy'];
  /** What its pods' names begin with, if that is not its own name. */
  readonly podName?: string;
  readonly isSuspended?: boolean;
  /** The label in which its controller gives each pod its index. */
  readonly indexLabel?: string | undefined;
  readonly firstIndex?: number;
  readonly claimTemplates?: Replicated['spec']['volumeClaimTemplates'];
}

function withLabels({ metadata, spec }: PodTemplate, labels: Labels): PodTemplate {
  return { metadata: { ...metadata, labels: { ...labels, ...metadata.labels } }, spec };
}

type Replicated = z.output<typeof core.replicated>;

/** `matchLabelKeys` relies on these to tell one revision's pods from the rest. */
const REVISION_LABELS: Readonly<Record<string, string>> = {
  Deployment: TEMPLATE_HASH,
  StatefulSet: 'controller-revision-hash',
};

export function fromReplicated(kind: string, { metadata, spec }: Replicated): Workload {
  const { template, ordinals, volumeClaimTemplates } = spec;
  const revision = REVISION_LABELS[kind];
  return {
    kind,
    metadata,
    // The template here lacks the image and much else, so the name keeps two workloads' hashes apart.
    template: revision ? withLabels(template, { [revision]: digest([metadata.name, template]) }) : template,
    count: spec.replicas,
    countField: ['spec', 'replicas'],
    strategy: spec.strategy,
    ...(kind === 'StatefulSet' && {
      indexLabel: 'apps.kubernetes.io/pod-index',
      firstIndex: ordinals.start,
      claimTemplates: volumeClaimTemplates,
    }),
  };
}

/** The volumes of the pod with this name. A claim that is yet to be made is known by its class alone. */
export function replicaVolumes(
  { metadata, template, claimTemplates = [] }: Workload,
  podName: string,
  claimIds: ReadonlySet<string>,
): NonNullable<PodTemplate['spec']['volumes']> {
  const claims = claimTemplates.map(({ metadata: { name }, spec }) => {
    const claimName = `${name}-${podName}`;
    return claimIds.has(`${metadata.namespace}/${claimName}`)
      ? { name, persistentVolumeClaim: { claimName } }
      : { name, ephemeral: { volumeClaimTemplate: { spec } } };
  });
  const others = template.spec.volumes?.filter(({ name }) => !claims.some((claim) => claim.name === name));
  return [...claims, ...(others ?? [])];
}

export function fromJob({ metadata, spec, status }: z.output<typeof core.job>): Workload {
  const ended = status?.conditions?.some(
    (each) => (each.type === 'Complete' || each.type === 'Failed') && each.status === 'True',
  );
  const remaining = Math.max(0, (spec.completions ?? Infinity) - (status?.succeeded ?? 0));
  const { name } = metadata;
  return {
    kind: 'Job',
    metadata,
    template: withLabels(spec.template, { 'job-name': name, 'batch.kubernetes.io/job-name': name }),
    count: ended || spec.suspend ? 0 : Math.min(spec.parallelism, remaining),
    countField: ['spec', 'parallelism'],
    isSuspended: spec.suspend && !ended,
    indexLabel: spec.completionMode === 'Indexed' ? 'batch.kubernetes.io/job-completion-index' : undefined,
  };
}

/** One run of it. */
export function fromCronJob({ metadata, spec }: z.output<typeof core.cronJob>): Workload {
  const run = fromJob({ metadata, spec: spec.jobTemplate.spec });
  return {
    ...run,
    kind: 'CronJob',
    count: spec.suspend ? 0 : run.count,
    countField: ['spec', 'jobTemplate', ...run.countField],
  };
}
