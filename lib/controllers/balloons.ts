import { balloonPod, type BalloonPodOptions } from '../admission/balloon-pod.ts';
import { Balloons } from '../api/balloon.ts';
import { balloonReport } from '../decisions/balloons.ts';
import { notReady } from '../decisions/statuses.ts';
import { isHeldFor } from '../model/balloon.ts';
import type { PodRecord } from '../model/pod-record.ts';
import type { Controller, Requeue } from './controller.ts';
import { Placeholders, SETTLE, type Keeping } from './placeholders.ts';

/** Keeps each Balloon's pods and status. Keys are `namespace/name`. */
export function balloons(deps: Keeping, options?: BalloonPodOptions): Controller {
  const { cluster, executor } = deps;
  const { caches } = cluster;
  const placeholders = new Placeholders(deps, Balloons, caches.balloons);

  async function reconcile(key: string): Promise<Requeue> {
    const stored = caches.balloons.get(key);
    if (!stored) return placeholders.removeOrphans(key);
    const { uid = '', deletionTimestamp } = stored.metadata;
    if (deletionTimestamp) return;
    const fleet = await executor.snapshot();
    const state = fleet.balloons.get(uid);
    if (!stored.valid || !state) {
      // After an invalid edit, the Balloon keeps the room that it holds but buys no more.
      await placeholders.remove(cluster.balloons.podsOf(uid).filter(({ nodeName }) => !nodeName));
      return placeholders.publish(stored, { findings: [notReady('Invalid', stored.problem ?? '')] });
    }
    const pod = balloonPod(stored.valid, options);
    const { requeue, memory, refusal } = await placeholders.keep(key, fleet, state, pod);
    const after = await executor.snapshot();
    await placeholders.publish(
      stored,
      balloonReport(after, after.balloons.get(uid) ?? state, memory, refusal),
    );
    return requeue;
  }

  return {
    name: 'balloons',
    reconcile,
    watch(enqueue) {
      function workChanged(pod: PodRecord, isGone: boolean): void {
        for (const balloon of cluster.balloons.all()) {
          if (balloon.mode !== 'Floor' || !isHeldFor(balloon, pod)) continue;
          enqueue(balloon.id, SETTLE);
          if (isGone) placeholders.podLeft(balloon.id, pod);
        }
      }
      return [
        ...placeholders.watch(enqueue),
        caches.pods.onChange((now, before) => {
          if (before) workChanged(before, before.uid !== now?.uid);
          if (now) workChanged(now, false);
        }),
      ];
    },
  };
}
