// A MachineDeployment or a MachinePool, as far as Updraft reads it, and the rules for whether it may be scaled.
import { z } from 'zod';
import { fromLabelSelector, matches, type LabelSelector } from '../../../model/selector.ts';
import { compareVersions, parseVersion } from '../../../model/version.ts';
import { machineSchema, PAUSED_ANNOTATION, resourceType, type CapiControlPlane } from '../kinds.ts';

export const GROUP_KINDS = {
  MachineDeployment: {
    type: resourceType('cluster.x-k8s.io/v1beta2', 'MachineDeployment'),
    machineLabel: 'cluster.x-k8s.io/deployment-name',
    topologyLabel: 'topology.cluster.x-k8s.io/deployment-name',
    topologyList: 'machineDeployments',
  },
  MachinePool: {
    type: resourceType('cluster.x-k8s.io/v1beta2', 'MachinePool'),
    machineLabel: 'cluster.x-k8s.io/pool-name',
    topologyLabel: 'topology.cluster.x-k8s.io/pool-name',
    topologyList: 'machinePools',
  },
} as const;

export const groupKind = z.enum(['MachineDeployment', 'MachinePool']);

const MIN_SIZE = 'cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size';
const MAX_SIZE = 'cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size';
export const DELETE_MACHINE = 'cluster.x-k8s.io/delete-machine';
/** The value that tells Updraft's mark from a user's. Cluster API reads only the key. */
export const OWN_MARK = 'updraft';
const MANAGED_BY = 'cluster.x-k8s.io/replicas-managed-by';
const KARPENTER_MEMBER = 'node.cluster.x-k8s.io/karpenter-member';
const HONORS_MARK = 'updraft.dev/honors-delete-machine';
/**
 * The pools whose controllers remove the marked Machine when the count falls. CAPA's AWSMachinePool has Machines too,
 * but never reads the mark, so its Auto Scaling group picks the instance.
 */
const POOLS_THAT_HONOR_MARK = ['AzureMachinePool', 'DevMachinePool', 'DockerMachinePool'];

const textMap = z.record(z.string(), z.string()).default({});
const reference = z.object({ apiGroup: z.string(), kind: z.string(), name: z.string() });
const metadata = z.object({
  name: z.string(),
  resourceVersion: z.string().optional(),
  generation: z.number().optional(),
  deletionTimestamp: z.string().optional(),
  labels: textMap,
  annotations: textMap,
});
const taint = z.object({ key: z.string(), value: z.string().optional(), effect: z.string() });

export const groupSchema = z.object({
  kind: groupKind,
  metadata,
  spec: z.object({
    clusterName: z.string(),
    replicas: z.int().default(0),
    paused: z.boolean().optional(),
    rollout: z.object({ strategy: z.object({ type: z.string().optional() }).optional() }).optional(),
    failureDomains: z.array(z.string()).default([]),
    template: z.object({
      metadata: z.object({ labels: textMap }).prefault({}),
      spec: z.object({
        version: z.string().optional(),
        failureDomain: z.string().optional(),
        taints: z.array(taint).default([]),
        bootstrap: z.object({ configRef: reference.optional() }).default({}),
        infrastructureRef: reference,
      }),
    }),
  }),
  status: z
    .object({
      observedGeneration: z.number().optional(),
    })
    .prefault({}),
});
export type CapiGroup = z.output<typeof groupSchema>;

export const groupMachineSchema = machineSchema.extend({
  metadata: machineSchema.shape.metadata.extend({ resourceVersion: z.string().optional() }),
});
export type GroupMachine = z.output<typeof groupMachineSchema>;

const workers = z.array(z.object({ name: z.string(), replicas: z.int().optional() })).default([]);
export const topologySchema = z
  .object({
    spec: z
      .object({
        topology: z
          .object({ workers: z.object({ machineDeployments: workers, machinePools: workers }).prefault({}) })
          .prefault({}),
      })
      .prefault({}),
  })
  .transform(({ spec }) => spec.topology.workers);

export const describeGroup = ({ kind, metadata: { name } }: CapiGroup): string => `${kind} ${name}`;

function hasAutoscalerBounds({ metadata: { annotations } }: Pick<CapiGroup, 'metadata'>): boolean {
  return Object.hasOwn(annotations, MIN_SIZE) && Object.hasOwn(annotations, MAX_SIZE);
}

export function isSelected(group: Pick<CapiGroup, 'metadata'>, selector: LabelSelector | undefined): boolean {
  return selector ? matches(fromLabelSelector(selector), group.metadata.labels) : hasAutoscalerBounds(group);
}

/** A bound that is not a whole number is NaN. */
export function boundsOf({ metadata: { annotations } }: CapiGroup): { min: number; max: number } {
  const read = (key: string, absent: number): number => {
    const text = annotations[key];
    return text === undefined ? absent : /^\d+$/.test(text) ? Number(text) : NaN;
  };
  return { min: read(MIN_SIZE, 0), max: read(MAX_SIZE, Infinity) };
}

export interface Surroundings {
  readonly topology: z.output<typeof topologySchema>;
  /** The cluster autoscaler, if it is running. */
  readonly autoscaler: string | undefined;
}

/** Says why the group's count is not Updraft's to write. The answer follows the group's name. */
export function whyNotScaled(group: CapiGroup, { topology, autoscaler }: Surroundings): string | undefined {
  const { labels, annotations, deletionTimestamp } = group.metadata;
  const { topologyLabel, topologyList } = GROUP_KINDS[group.kind];
  const { min, max } = boundsOf(group);
  if (deletionTimestamp) return 'is being deleted';
  if (!(min <= max))
    return `has the minimum "${annotations[MIN_SIZE] ?? 0}" and the maximum "${annotations[MAX_SIZE] ?? ''}": give whole numbers, the minimum no greater`;
  if (
    topology[topologyList].some(
      ({ name, replicas }) => name === labels[topologyLabel] && replicas !== undefined,
    )
  )
    return `is sized by its Cluster's topology: remove replicas from ${labels[topologyLabel]} in spec.topology.workers.${topologyList}`;
  if ((annotations[MANAGED_BY] ?? 'false') !== 'false')
    return `is sized by another autoscaler, as ${MANAGED_BY} says`;
  if (Object.hasOwn(labels, KARPENTER_MEMBER))
    return `is sized by Karpenter, as the label ${KARPENTER_MEMBER} says`;
  return autoscaler && hasAutoscalerBounds(group)
    ? `is sized by ${autoscaler}, which is running: stop it`
    : undefined;
}

/** Says why a lower count would let the cloud choose which machine ends. */
export function whyNotChoosy(group: CapiGroup, hasMachines: boolean): string | undefined {
  const { kind } = group.spec.template.spec.infrastructureRef;
  if (group.kind !== 'MachinePool') return undefined;
  if (!hasMachines)
    return `cannot remove a chosen machine: its ${kind} reports no status.infrastructureMachineKind`;
  if (POOLS_THAT_HONOR_MARK.includes(kind) || group.metadata.annotations[HONORS_MARK] === 'true')
    return undefined;
  return `cannot remove a chosen machine: ${kind} is not known to honor ${DELETE_MACHINE}. If your version does, annotate the MachinePool with ${HONORS_MARK}: "true"`;
}

export function groupPauseOf(group: CapiGroup): string | undefined {
  const isPaused = group.spec.paused || Object.hasOwn(group.metadata.annotations, PAUSED_ANNOTATION);
  return isPaused ? `${describeGroup(group)} is paused` : undefined;
}

export const isLive = ({ metadata: { deletionTimestamp } }: GroupMachine): boolean => !deletionTimestamp;

/**
 * Whether a rollout or an in-place update has yet to finish with the Machine. `UpToDate` is also false, for good, on one
 * whose kubelet spells its version otherwise, as EKS's do. The group's `RollingOut` counts those too, and so is no guide.
 */
export function isOutdated({ status }: GroupMachine): boolean {
  return status.conditions.some(({ type, status: holds, reason }) =>
    type === 'UpToDate'
      ? holds === 'False' && reason === 'NotUpToDate'
      : type === 'Updating' && holds === 'True',
  );
}

function isRollingOut(machines: readonly GroupMachine[]): boolean {
  const sets = new Set(machines.map(({ metadata: { labels } }) => labels['cluster.x-k8s.io/set-name']));
  return sets.size > 1 || machines.filter(isLive).some(isOutdated);
}

function markedByUser(machines: readonly GroupMachine[]): GroupMachine | undefined {
  return machines.find(
    (each) => isLive(each) && (each.metadata.annotations[DELETE_MACHINE] ?? OWN_MARK) !== OWN_MARK,
  );
}

/**
 * Says why a lower count might end another Machine than the one that Updraft marks. The mark is only a priority within
 * one MachineSet, and a rollout shares the count among several.
 */
export function whyNotShrunk(group: CapiGroup, machines: readonly GroupMachine[]): string | undefined {
  if (isRollingOut(machines)) return `${describeGroup(group)} is rolling out`;
  const marked = markedByUser(machines);
  return (
    groupPauseOf(group) ??
    (marked && `Machine ${marked.metadata.name} has ${DELETE_MACHINE}, so it would go in place of another`)
  );
}

/** Whether the count is held by something that never passes by itself. A drained Machine is then deleted, and replaced. */
export function waitsForUser(group: CapiGroup, machines: readonly GroupMachine[]): boolean {
  if (groupPauseOf(group)) return false;
  return isRollingOut(machines)
    ? group.spec.rollout?.strategy?.type === 'OnDelete'
    : markedByUser(machines) !== undefined;
}

/** Until then, a rollout may be about to start with no sign of it yet. */
export function isObserved({ metadata: { generation = 0 }, status }: CapiGroup): boolean {
  return (status.observedGeneration ?? 0) >= generation;
}

const SKIPPED_CHECKS = 'machineset.cluster.x-k8s.io/skip-preflight-checks';

/** Says which of a MachineSet's default preflight checks would keep it from making a Machine, whatever its count. */
export function whyNotGrown(
  group: CapiGroup,
  controlPlane: CapiControlPlane | undefined,
): string | undefined {
  const pause = groupPauseOf(group);
  const wanted = parseVersion(controlPlane?.spec.version ?? '');
  if (pause || group.kind === 'MachinePool' || !controlPlane || !wanted) return pause;
  const skipped = (group.metadata.annotations[SKIPPED_CHECKS] ?? '').split(',').map((each) => each.trim());
  const failed = (check: string, cause: string | false | undefined): string | undefined =>
    cause && !skipped.includes('All') && !skipped.includes(check)
      ? `${describeGroup(group)} makes no Machine while ${cause} (Cluster API's preflight check ${check})`
      : undefined;
  const { version, versions } = controlPlane.status;
  const running = [version, ...versions.map((each) => each.version)].flatMap(
    (each) => parseVersion(each ?? '') ?? [],
  );
  const { bootstrap, version: own = '' } = group.spec.template.spec;
  const minor = parseVersion(own)?.numbers[1] ?? wanted.numbers[1];
  const isSkewed = bootstrap.configRef?.kind === 'KubeadmConfigTemplate' && minor !== wanted.numbers[1];
  return (
    failed(
      'ControlPlaneIsStable',
      running.some((each) => compareVersions(each, wanted) < 0) && 'the control plane is upgrading',
    ) ??
    failed(
      'KubeadmVersionSkew',
      isSkewed && `it is at ${own} and the control plane at ${controlPlane.spec.version}`,
    )
  );
}
