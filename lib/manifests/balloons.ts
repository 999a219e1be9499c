import { z } from 'zod';
import { balloonPod, balloonRecord } from '../admission/balloon-pod.ts';
import { balloonSpec, balloonWindowProblem, roomTemplate } from '../api/balloon.ts';
import { checked } from '../api/fields.ts';
import { displacedBy, isHeldFor, isPodOf } from '../model/balloon.ts';
import { podRecord, type PodRecord } from '../model/pod-record.ts';
import { coreMetadata } from './core-schemas.ts';

export const balloon = z.object({
  metadata: coreMetadata,
  spec: checked(balloonSpec.extend({ template: roomTemplate }), balloonWindowProblem),
});
export type InputBalloon = z.output<typeof balloon>;

/** `pods`, with as many of the Balloon's own as it would keep. Pending work is taken to pack tightly. */
export function withBalloon(
  pods: readonly PodRecord[],
  written: InputBalloon,
  unique: (id: string) => string,
): PodRecord[] {
  const record = balloonRecord(written);
  const live = pods.filter(({ state }) => state !== 'finished' && state !== 'gated');
  const work = new Map<string | undefined, PodRecord[]>();
  for (const pod of live.filter((each) => each.role === 'workload' && isHeldFor(record, each))) {
    const node = pod.nodeName ?? pod.nominatedNodeName;
    const neighbours = work.get(node) ?? [];
    neighbours.push(pod);
    work.set(node, neighbours);
  }
  const wanted = record.replicas - displacedBy(record, work.values());
  const own = live
    .filter((pod) => isPodOf(record, pod))
    .sort((a, b) => Number(!a.nodeName) - Number(!b.nodeName));
  const surplus = new Set(own.slice(wanted));
  const sample = podRecord(balloonPod(written));
  const added = Array.from({ length: Math.max(0, wanted - own.length) }, (_, index) => ({
    ...sample,
    name: `${written.metadata.name}-${index}`,
    id: unique(`${record.id}-${index}`),
  }));
  return [...pods.filter((pod) => !surplus.has(pod)), ...added];
}
