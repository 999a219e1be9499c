import { withFixedNodes } from '../../fleet/fixed-nodes.ts';
import type { Reading } from '../../manifests/fleet.ts';
import { daemonPod } from '../../manifests/pods.ts';
import { findPod, type PodQuery } from './find-pod.ts';
import { passedOver, planned, type Explanation } from './verdicts.ts';

/** Throws an InputError. */
export function explainFromFiles({ fleet, snapshot, pods, warnings }: Reading, query: PodQuery): Explanation {
  const pod = findPod([...pods, ...snapshot.daemonSets.map(daemonPod)], query, 'default');
  const isPending = pod.role === 'workload' && snapshot.pods.some(({ id }) => id === pod.id);
  const verdict = isPending ? planned(pod, withFixedNodes(fleet, snapshot).snapshot) : passedOver(pod, 'all');
  return {
    ...verdict,
    pod: pod.id,
    requests: pod.shape.requests,
    warnings: [...(verdict.warnings ?? []), ...warnings],
  };
}
