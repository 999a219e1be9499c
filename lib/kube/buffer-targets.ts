import { Deployments, Jobs, PodTemplates, ReplicaSets, StatefulSets } from './builtin-types.ts';

/** The kinds that a CapacityBuffer may take its template from. */
export const BUFFER_TARGETS = {
  PodTemplate: PodTemplates,
  Deployment: Deployments,
  ReplicaSet: ReplicaSets,
  StatefulSet: StatefulSets,
  Job: Jobs,
};
