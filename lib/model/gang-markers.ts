// The labels, annotations and fields by which other projects say that pods belong together.
import type { Labels } from './labels.ts';

export const JobSetKey = {
  name: 'jobset.sigs.k8s.io/jobset-name',
  replicatedJob: 'jobset.sigs.k8s.io/replicatedjob-name',
  jobIndex: 'jobset.sigs.k8s.io/job-index',
  jobKey: 'jobset.sigs.k8s.io/job-key',
  exclusiveTopology: 'alpha.jobset.sigs.k8s.io/exclusive-topology',
  nodeSelector: 'alpha.jobset.sigs.k8s.io/node-selector',
} as const;

export const LeaderWorkerKey = {
  name: 'leaderworkerset.sigs.k8s.io/name',
  groupIndex: 'leaderworkerset.sigs.k8s.io/group-index',
  groupKey: 'leaderworkerset.sigs.k8s.io/group-key',
  workerIndex: 'leaderworkerset.sigs.k8s.io/worker-index',
  size: 'leaderworkerset.sigs.k8s.io/size',
  exclusiveTopology: 'leaderworkerset.sigs.k8s.io/exclusive-topology',
} as const;

export const KubeflowKey = {
  name: 'training.kubeflow.org/job-name',
  operator: 'training.kubeflow.org/operator-name',
  replicaType: 'training.kubeflow.org/replica-type',
  role: 'training.kubeflow.org/job-role',
} as const;

export const VolcanoKey = {
  name: 'volcano.sh/job-name',
  task: 'volcano.sh/task-spec',
  group: 'scheduling.k8s.io/group-name',
  ownGroup: 'scheduling.volcano.sh/group-name',
} as const;

const KueueKey = {
  group: 'kueue.x-k8s.io/pod-group-name',
  size: 'kueue.x-k8s.io/pod-group-total-count',
  topology: 'kueue.x-k8s.io/podset-required-topology',
} as const;

const COSCHEDULING_LABEL = 'scheduling.x-k8s.io/pod-group';

/** The annotations that are read here. */
export const MARKER_ANNOTATIONS = [
  JobSetKey.exclusiveTopology,
  LeaderWorkerKey.size,
  LeaderWorkerKey.exclusiveTopology,
  VolcanoKey.group,
  VolcanoKey.ownGroup,
  ...Object.values(KueueKey),
] as const;

/** Each kind of Kubeflow v1 job, with the field that holds its replicas. */
export const KUBEFLOW_JOBS = {
  PyTorchJob: 'pytorchReplicaSpecs',
  TFJob: 'tfReplicaSpecs',
  XGBoostJob: 'xgbReplicaSpecs',
  PaddleJob: 'paddleReplicaSpecs',
  JAXJob: 'jaxReplicaSpecs',
  MPIJob: 'mpiReplicaSpecs',
} as const;

export const MPI_OPERATOR = 'mpi-operator';
export const operatorOf = (kind: string): string => `${kind.toLowerCase()}-controller`;
const KIND_BY_OPERATOR = new Map<string | undefined, string>([
  ...Object.keys(KUBEFLOW_JOBS).map((kind) => [operatorOf(kind), kind] as const),
  [MPI_OPERATOR, 'MPIJob'],
]);

/** Where a pod stands in the object from whose templates it was made. */
export interface Position {
  readonly kind: string;
  readonly name: string;
  /** The name of the group's template. It is empty if the owner has only one. */
  readonly template: string;
  /** Which copy of that template. It is undefined if the kind makes no copies. */
  readonly index: number | undefined;
  readonly role: string;
}

export function positionOf(labels: Labels): Position | undefined {
  const [set, jobSet] = [labels[LeaderWorkerKey.name], labels[JobSetKey.name]];
  const [training, volcano] = [labels[KubeflowKey.name], labels[VolcanoKey.name]];
  if (set && labels[LeaderWorkerKey.groupIndex]) {
    const index = Number(labels[LeaderWorkerKey.groupIndex]);
    const role = labels[LeaderWorkerKey.workerIndex] === '0' ? 'leader' : 'worker';
    return { kind: 'LeaderWorkerSet', name: set, template: '', index, role };
  }
  if (jobSet && labels[JobSetKey.jobIndex]) {
    const template = labels[JobSetKey.replicatedJob] ?? '';
    const index = Number(labels[JobSetKey.jobIndex]);
    return { kind: 'JobSet', name: jobSet, template, index, role: template };
  }
  const kind = training && KIND_BY_OPERATOR.get(labels[KubeflowKey.operator]);
  if (training && kind) {
    const role = labels[KubeflowKey.replicaType] ?? labels[KubeflowKey.role] ?? '';
    return { kind, name: training, template: '', index: undefined, role };
  }
  if (!volcano) return undefined;
  const role = labels[VolcanoKey.task] ?? '';
  return { kind: 'VolcanoJob', name: volcano, template: '', index: undefined, role };
}

/** Kubernetes 1.35 has the first of these fields, and later versions have the second. */
export interface GroupFields {
  readonly workloadRef?: { name?: string; podGroup?: string; podGroupReplicaKey?: string };
  readonly schedulingGroup?: { podGroupName?: string };
}

/** What another project's marker says of a pod's gang. */
export interface Marker {
  /** `Kind:name`. No label's value has a colon, so this differs from every name that `updraft.dev/gang` can give. */
  readonly name: string;
  readonly size?: string | undefined;
  /** The object that states the gang's minimum, as `Kind:name`. */
  readonly podGroup?: string | undefined;
  readonly topologyKey?: string | undefined;
}

function podGroupOf(labels: Labels, annotations: Labels, spec: GroupFields): string | undefined {
  const { schedulingGroup, workloadRef } = spec;
  if (schedulingGroup?.podGroupName) return `PodGroup:${schedulingGroup.podGroupName}`;
  if (workloadRef?.name) return `Workload:${workloadRef.name}:${workloadRef.podGroup}`;
  if (labels[COSCHEDULING_LABEL]) return `Coscheduling:${labels[COSCHEDULING_LABEL]}`;
  const volcano = annotations[VolcanoKey.group] ?? annotations[VolcanoKey.ownGroup];
  return volcano ? `Volcano:${volcano}` : undefined;
}

/**
 * A pod often has two markers. Its owner names the gang where both mean the same pods, since a template does not show the
 * PodGroup that a controller will add. A JobSet's PodGroup may span several Jobs, so there the PodGroup names it.
 */
export function markerOf(labels: Labels, annotations: Labels, spec: GroupFields): Marker | undefined {
  const position = positionOf(labels);
  const podGroup = podGroupOf(labels, annotations, spec);
  const topologyKey = annotations[KueueKey.topology];
  if (position?.kind === 'LeaderWorkerSet') {
    // Its PodGroup asks for one pod only, if the workers wait for their leader.
    return {
      name: `LeaderWorkerSet:${position.name}-${position.index}`,
      size: annotations[LeaderWorkerKey.size],
      topologyKey: annotations[LeaderWorkerKey.exclusiveTopology] ?? topologyKey,
    };
  }
  if (position && position.kind !== 'JobSet')
    return { name: `${position.kind}:${position.name}`, podGroup, topologyKey };
  // Volcano makes such a PodGroup for each Job whose pods have none, with a minimum of one.
  const isAutomatic = position !== undefined && podGroup?.startsWith('Volcano:podgroup-');
  if (podGroup && !isAutomatic) {
    const replica = spec.workloadRef?.podGroupReplicaKey;
    return { name: replica ? `${podGroup}:${replica}` : podGroup, podGroup, topologyKey };
  }
  if (position) {
    return {
      name: `JobSet:${position.name}-${position.template}-${position.index}`,
      topologyKey: annotations[JobSetKey.exclusiveTopology] ?? topologyKey,
    };
  }
  const queued = labels[KueueKey.group] ?? annotations[KueueKey.group];
  return queued ? { name: `Kueue:${queued}`, size: annotations[KueueKey.size], topologyKey } : undefined;
}
