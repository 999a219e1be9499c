// The scheduler preempts no pod to free a DRA device, so Updraft itself makes balloons give theirs up.
import { getsDevices, needsDevices } from '../fleet/device-fit.ts';
import type { Fleet } from '../fleet/fleet.ts';
import { assignmentOf, type StateNode } from '../fleet/state-nodes.ts';
import { givesWayTo, type BalloonRecord } from '../model/balloon.ts';
import type { PodRecord } from '../model/pod-record.ts';

/** Finds the bound pods of a Balloon whose devices are needed by pending pods that have a slot on their node. */
export function holdingWantedDevices(
  fleet: Fleet,
  balloon: BalloonRecord,
  pods: readonly PodRecord[],
): PodRecord[] {
  if (!needsDevices(fleet, balloon.shape)) return [];
  const { nodes, unassigned } = assignmentOf(fleet);
  const waiting = new Set(
    unassigned.filter((pod) => needsDevices(fleet, pod.shape) && givesWayTo(balloon, pod)),
  );
  const victims: PodRecord[] = [];
  for (const node of waiting.size > 0 ? nodes : []) {
    const { host } = node;
    const spare = pods.filter(({ nodeName, deletedAt }) => nodeName === node.node.name && !deletedAt);
    if (!host || spare.length === 0) continue;
    const leaving = host.pods.filter(({ deletedAt, balloonUid }) => deletedAt && balloonUid);
    let target: StateNode = { ...node, vacating: leaving };
    for (const { shape: key, count } of host.reservations.freeSlots.values()) {
      const open = count - node.assigned.filter(({ shape }) => shape.key === key).length;
      for (const pod of [...waiting].filter(({ shape }) => shape.key === key).slice(0, open)) {
        const without = (first: number): StateNode => ({
          ...target,
          vacating: [...(target.vacating ?? []), ...spare.slice(0, first)],
        });
        const needed = [0, ...spare.map((_, at) => at + 1)].find((first) =>
          getsDevices(fleet, pod.shape, without(first)),
        );
        if (needed === undefined) break;
        target = { ...without(needed), assigned: [...target.assigned, pod] };
        victims.push(...spare.splice(0, needed));
        waiting.delete(pod);
      }
    }
  }
  return victims;
}
