import { isDeepStrictEqual } from 'node:util';
import { LRUCache } from 'lru-cache';
import type { Finding } from '../api/conditions.ts';
import type { Kind } from '../api/kind.ts';
import { isLeaving } from '../capacity/claim-record.ts';
import { decideBalloon, type BalloonMemory } from '../decisions/balloons.ts';
import type { Command } from '../decisions/command.ts';
import type { Report } from '../decisions/statuses.ts';
import type { Checked } from '../fleet/checked.ts';
import type { BalloonState, Fleet } from '../fleet/fleet.ts';
import type { CheckedCache } from '../fleet/live/caches.ts';
import { keyOf, refOf } from '../kube/resource-type.ts';
import { upTo } from '../model/grouped.ts';
import type { PodRecord } from '../model/pod-record.ts';
import type { Pod } from '../model/pod-shape.ts';
import { MINUTE, SECOND, type Cancel } from '../runtime/clock.ts';
import type { Requeue } from './controller.ts';
import type { Executor, Outcome } from './executor.ts';
import type { Uses } from './services.ts';
import { publishStatus } from './writes.ts';

export const SETTLE = 50;
/** Changes to nodes and prices affect only the status, so they can wait this long. */
export const STATUS_SETTLE = SECOND;
const RETRY = 10 * SECOND;
/**
 * A victim is deleted before its preemptor is nominated, and a pod before its owner creates the next. This allows
 * for that gap.
 */
const SUCCESSOR_LAG = SECOND;
const MOST_REMEMBERED = 50_000;

export type Keeping = Uses<'client' | 'clock' | 'cluster'> & { readonly executor: Executor };
type Enqueue = (key: string, delay?: number) => void;

interface Kept {
  readonly requeue: Requeue;
  readonly memory: BalloonMemory;
  /** Why the API server would not create a pod. */
  readonly refusal: Finding | undefined;
}

/** Writes the placeholder pods and the statuses of one kind: Balloons or CapacityBuffers. Keys are `namespace/name`. */
export class Placeholders<T extends { readonly status?: Record<string, unknown> | undefined }> {
  readonly #deps: Keeping;
  readonly #kind: Kind<T>;
  readonly #cache: CheckedCache<T>;
  readonly #awaitingSuccessor: LRUCache<string, true>;
  /** The uids of deleted pods. The cluster view still shows a pod for a moment after its deletion. */
  readonly #removed: LRUCache<string, true>;

  constructor(deps: Keeping, kind: Kind<T>, cache: CheckedCache<T>) {
    [this.#deps, this.#kind, this.#cache] = [deps, kind, cache];
    const memory = { ...upTo(MOST_REMEMBERED), perf: deps.clock, ttlResolution: 0 };
    this.#awaitingSuccessor = new LRUCache({ ...memory, ttl: SUCCESSOR_LAG });
    this.#removed = new LRUCache({ ...memory, ttl: MINUTE });
  }

  /** Brings an owner's pods to the number that it wants. */
  async keep(key: string, fleet: Fleet, state: BalloonState, pod: Pod): Promise<Kept> {
    const memory = {
      wasDeleted: (uid: string) => this.#removed.has(uid),
      awaitsSuccessor: this.#awaitingSuccessor.has(key),
    };
    const { requeue, refusal } = await this.#execute(fleet, decideBalloon(fleet, state, pod, memory));
    return { requeue: refusal ? { after: RETRY } : requeue, memory, refusal };
  }

  async remove(pods: readonly PodRecord[]): Promise<void> {
    if (pods.length === 0) return;
    const commands = pods.map((pod): Command => ({ kind: 'delete-pod', pod }));
    await this.#execute(await this.#deps.executor.snapshot(), commands);
  }

  /**
   * Deletes the pods of an owner that is gone. The garbage collector would too, but it takes up to half a minute
   * to learn of a new kind.
   */
  async removeOrphans(key: string): Promise<void> {
    const { client, cluster } = this.#deps;
    const orphans = cluster.caches.pods.values().filter((pod) => this.#ownerKey(pod) === key);
    if (orphans.length > 0 && !(await client.get(this.#kind, refOf(key)))) await this.remove(orphans);
  }

  /** Writes only what differs. A field that is null is removed. */
  publish(stored: Checked<T>, { findings, fields }: Report): Promise<void> {
    const written = stored.valid?.status ?? {};
    const isWritten = Object.entries(fields ?? {}).every(([name, value]) =>
      isDeepStrictEqual(written[name] ?? null, value),
    );
    const report = { findings, fields: isWritten ? undefined : fields };
    return publishStatus(this.#deps, this.#kind, this.#cache, stored, report);
  }

  /** Holds back an owner's new pods for a moment, if this pod has just left its node of another's accord. */
  podLeft(key: string, pod: PodRecord): void {
    if (pod.nodeName && !this.#removed.has(pod.uid)) this.#awaitingSuccessor.set(key, true);
  }

  enqueueAll(enqueue: Enqueue, delay: number): void {
    for (const key of this.#cache.keys()) enqueue(key, delay);
  }

  watch(enqueue: Enqueue): Cancel[] {
    const { caches, hosts, pools } = this.#deps.cluster;
    const all = (delay: number) => (): void => this.enqueueAll(enqueue, delay);
    const podChanged = (pod: PodRecord, isGone: boolean): void => {
      const key = this.#ownerKey(pod);
      if (key === undefined) return;
      enqueue(key, SETTLE);
      // A drained balloon has a slot waiting, which must not stand empty.
      if (isGone && !isLeaving(hosts.get(pod.nodeName ?? '')?.claim)) this.podLeft(key, pod);
    };
    all(0)();
    return [
      this.#cache.onChange((now, before) => {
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
      pools.changed.add(all(STATUS_SETTLE)),
    ];
  }

  #ownerKey({ balloonUid, shape, owner }: PodRecord): string | undefined {
    return balloonUid && owner?.kind === this.#kind.kind ? `${shape.namespace}/${owner.name}` : undefined;
  }

  async #execute(fleet: Fleet, commands: readonly Command[]): Promise<Outcome> {
    const { executor, cluster } = this.#deps;
    const outcome = await executor.execute(fleet, commands);
    for (const command of cluster.fresh ? commands : [])
      if (command.kind === 'delete-pod') this.#removed.set(command.pod.uid, true);
    return outcome;
  }
}
