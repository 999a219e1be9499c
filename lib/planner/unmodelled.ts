import { Label } from '../model/labels.ts';
import type { PodShape } from '../model/pod-shape.ts';
import { matches } from '../model/selector.ts';
import { repelledBy } from './topology/filters.ts';
import type { Selections } from './topology/selections.ts';
import type { NamedShape } from './types.ts';

const notModelled = (what: string, wayOut: string): string =>
  `${what}, which Updraft does not model, so it cannot tell which node would take the pod. ${wayOut}, or add a node by other means.`;

/** The reason why a pod cannot be planned without guessing, if there is one. */
export function unmodelled(
  pod: PodShape,
  daemons: readonly NamedShape[],
  selections: Selections,
): string | undefined {
  // Every node that is bought, for whichever pod, brings DaemonSet pods that would change these counts.
  for (const { id, shape } of daemons) {
    if (pod.spread.length + pod.antiAffinity.length + shape.antiAffinity.length === 0) continue;
    const isCounted =
      shape.namespace === pod.namespace &&
      pod.spread.some((each) => each.required && matches(each.selector, shape.labels));
    if (isCounted) {
      return notModelled(
        `has a topology spread that counts the pods of DaemonSet ${id}`,
        'Narrow its labelSelector',
      );
    }
    const key = repelledBy(pod, shape, selections).find((each) => each !== Label.hostname);
    if (key)
      return notModelled(
        `is kept from DaemonSet ${id} by anti-affinity over ${key}`,
        'Narrow the labelSelector',
      );
  }
  return undefined;
}
