import { isDeepStrictEqual } from 'node:util';
import { LRUCache } from 'lru-cache';
import { balloonPod, type BalloonPodOptions } from '../admission/balloon-pod.ts';
import { Balloons } from '../api/balloon.ts';
import { isLeaving } from '../capacity/claim-record.ts';
import { balloonReport, decideBalloon } from '../decisions/balloons.ts';
import type { Command } from '../decisions/command.ts';
import { notReady, type Report } from '../decisions/statuses.ts';
import type { Fleet } from '../fleet/fleet.ts';
import { keyOf, refOf } from '../kube/resource-type.ts';
import { isHeldFor, isPodOf } from '../model/balloon.ts';
import { upTo } from '../model/grouped.ts';
import type { PodRecord } from '../model/pod-record.ts';
import { MINUTE, SECOND } from '../runtime/clock.ts';
import type { Controller, Requeue } from './controller.ts';
import { Executor, type Outcome } from './executor.ts';
import type { Uses } from './services.ts';
import { publishStatus } from './writes.ts';

const SETTLE = 50;
/** Changes to nodes and prices affect only the status, so they can wait this long. */
const STATUS_SETTLE = SECOND;
const RETRY = 10 * SECOND;
/**
 * A victim is deleted before its preemptor is nominated, and a pod before its owner creates the next. This allows
 * for that gap.
 */
const SUCCESSOR_LAG = SECOND;
const MOST_REMEMBERED = 50_000;

/** Keeps each Balloon's pods and status. Keys are `namespace/name`. */
export function balloons(
  deps: Uses<'client' | 'clock' | 'cluster'> & { readonly executor: Executor },
  options?: BalloonPodOptions,
): Controller {
  const { client, clock, cluster, executor } = deps;
  const { caches, hosts } = cluster;
  const memory = { ...upTo(MOST_REMEMBERED), perf: clock, ttlResolution: 0 };
  const awaitingSuccessor = new LRUCache<string, true>({ ...memory, ttl: SUCCESSOR_LAG });
  // The uids of deleted pods. The cluster view still shows a pod for a moment after its deletion.
  const removed = new LRUCache<string, true>({ ...memory, ttl: MINUTE });
  const ownerKey = ({ shape, owner }: PodRecord): string => `${shape.namespace}/${owner?.name}`;

  async function execute(fleet: Fleet, commands: readonly Command[]): Promise<Outcome> {
    const outcome = await executor.execute(fleet, commands);
    for (const command of cluster.fresh ? commands : [])
      if (command.kind === 'delete-pod') removed.set(command.pod.uid, true);
    return outcome;
  }

  async function remove(pods: readonly PodRecord[]): Promise<Requeue> {
    return (
      await execute(
        await executor.snapshot(),
        pods.map((pod) => ({ kind: 'delete-pod', pod })),
      )
    ).requeue;
  }

  /**
   * Deletes the pods of a Balloon that is gone. The garbage collector would too, but it takes up to half a minute
   * to learn of a new kind.
   */
  async function removeOrphans(key: string): Promise<Requeue> {
    const orphans = caches.pods.values().filter((pod) => pod.balloonUid && ownerKey(pod) === key);
    if (orphans.length > 0 && !(await client.get(Balloons, refOf(key)))) return remove(orphans);
  }

  async function reconcile(key: string): Promise<Requeue> {
    const stored = caches.balloons.get(key);
    if (!stored) return removeOrphans(key);
    const { uid = '', deletionTimestamp } = stored.metadata;
    if (deletionTimestamp) return;
    const publish = ({ findings, fields }: Report): Promise<void> => {
      const written: Record<string, unknown> = stored.valid?.status ?? {};
      const isWritten = Object.entries(fields ?? {}).every(([name, value]) =>
        isDeepStrictEqual(written[name] ?? null, value),
      );
      return publishStatus(deps, Balloons, caches.balloons, stored, {
        findings,
        fields: isWritten ? undefined : fields,
      });
    };
    const fleet = await executor.snapshot();
    const state = fleet.balloons.get(uid);
    if (!stored.valid || !state) {
      // After an invalid edit, the Balloon keeps the room that it holds but buys no more.
      await remove(cluster.balloons.podsOf(uid).filter(({ nodeName }) => !nodeName));
      return publish({ findings: [notReady('Invalid', stored.problem ?? '')] });
    }
    const known = {
      wasDeleted: (pod: string) => removed.has(pod),
      awaitsSuccessor: awaitingSuccessor.has(key),
    };
    const { requeue, refusal } = await execute(
      fleet,
      decideBalloon(fleet, state, balloonPod(stored.valid, options), known),
    );
    const after = await executor.snapshot();
    await publish(balloonReport(after, after.balloons.get(uid) ?? state, known, refusal));
    return refusal ? { after: RETRY } : requeue;
  }

  return {
    name: 'balloons',
    reconcile,
    watch(enqueue) {
      const all = (delay: number) => (): void =>
        [...caches.balloons.keys()].forEach((key) => enqueue(key, delay));
      function podChanged(pod: PodRecord, isGone: boolean): void {
        if (pod.balloonUid) enqueue(ownerKey(pod), SETTLE);
        for (const balloon of cluster.balloons.all()) {
          const isWork = balloon.mode === 'Floor' && isHeldFor(balloon, pod);
          if (isWork) enqueue(balloon.id, SETTLE);
          if (!isGone || !pod.nodeName || removed.has(pod.uid)) continue;
          // A drained balloon has a slot waiting, which must not stand empty.
          if (isWork || (isPodOf(balloon, pod) && !isLeaving(hosts.get(pod.nodeName)?.claim)))
            awaitingSuccessor.set(balloon.id, true);
        }
      }
      all(0)();
      return [
        caches.balloons.onChange((now, before) => {
          const changed = now ?? before;
          if (changed) enqueue(keyOf(changed.metadata));
        }),
        caches.pods.onChange((now, before) => {
          if (before) podChanged(before, before.uid !== now?.uid);
          if (now) podChanged(now, false);
        }),
        caches.claims.onChange(all(SETTLE)),
        caches.priorityClasses.onChange(all(SETTLE)),
        caches.quotas.onChange(all(STATUS_SETTLE)),
        caches.nodes.onChange(all(STATUS_SETTLE)),
        cluster.pools.changed.add(all(STATUS_SETTLE)),
      ];
    },
  };
}
