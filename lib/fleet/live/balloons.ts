import { LRUCache } from 'lru-cache';
import { balloonRecord } from '../../admission/balloon-pod.ts';
import {
  asScheduled,
  balloonsOn,
  isHeldFor,
  isPodOf,
  KEPT_AFTER_LEAVING,
  unfilledRoom,
  type BalloonRecord,
} from '../../model/balloon.ts';
import { Grouped, upTo } from '../../model/grouped.ts';
import { taintsAfterHold } from '../../model/node-record.ts';
import type { PodRecord } from '../../model/pod-record.ts';
import { admits } from '../../model/pod-shape.ts';
import type { Resources } from '../../model/resources.ts';
import { fromLabelSelector } from '../../model/selector.ts';
import type { Clock } from '../../runtime/clock.ts';
import { specChanged } from '../checked.ts';
import type { BalloonState } from '../fleet.ts';
import { Host } from '../host.ts';
import type { Caches } from './caches.ts';
import type { Hosts } from './hosts.ts';

const MOST_VACANCIES = 10_000;

/** The valid Balloons, their pods, and the pods that they hold room for. */
export class BalloonView {
  readonly #hosts: Hosts;
  readonly #caches: Pick<Caches, 'balloons' | 'buffers' | 'pods'>;
  readonly #byUid = new Map<string, BalloonRecord>();
  readonly #own = new Grouped<PodRecord>();
  readonly #matching = new Grouped<PodRecord>();
  /** By `uid/node`, how many balloons' worth the node had before a pod left it. */
  readonly #vacated: LRUCache<string, number>;
  readonly #clock: Clock;
  readonly #scheduled = new WeakMap<BalloonRecord, ReturnType<typeof asScheduled>>();
  #all: readonly BalloonRecord[] = [];

  constructor(caches: Pick<Caches, 'balloons' | 'buffers' | 'pods'>, hosts: Hosts, clock: Clock) {
    this.#caches = caches;
    this.#hosts = hosts;
    this.#clock = clock;
    this.#vacated = new LRUCache({
      ...upTo(MOST_VACANCIES),
      ttl: KEPT_AFTER_LEAVING,
      perf: clock,
      ttlResolution: 0,
    });
    caches.balloons.onChange((now, before) => {
      if (!specChanged(now, before) && now?.valid?.status?.bootTime === before?.valid?.status?.bootTime)
        return;
      this.#replace(before?.metadata.uid ?? '', now?.valid && balloonRecord(now.valid));
    });
    caches.pods.onChange((now, before) => {
      if (before) this.#index(before, 'delete');
      if (now) this.#index(now, 'add');
      if (before && before.uid !== now?.uid) this.#left(before);
    });
  }

  all(): readonly BalloonRecord[] {
    return this.#all;
  }

  get(uid: string | undefined): BalloonRecord | undefined {
    return this.#byUid.get(uid ?? '');
  }

  podsOf(uid: string): PodRecord[] {
    return this.#own.get(uid);
  }

  snapshot(): Map<string, BalloonState> {
    const states = this.#all.map((written) => {
      const balloon = this.#asScheduled(written);
      const { uid } = balloon;
      const reserved = new Map<string, Resources>();
      for (const host of balloon.exclusive ? this.#hosts.all() : []) {
        const room = this.#reserved(balloon, host);
        if (room) reserved.set(host.node.name, room);
      }
      return [
        uid,
        { balloon, pods: this.#own.get(uid), matching: this.#matching.get(uid), reserved },
      ] as const;
    });
    return new Map([...states, ...this.#bufferStates()]);
  }

  /** A CapacityBuffer's template is in no cache, but its placeholders show all that other decisions need. */
  #bufferStates(): [string, BalloonState][] {
    return this.#caches.buffers.values().flatMap(({ metadata: { namespace, name, uid = '' } }) => {
      const pods = this.#own.get(uid);
      const live = pods.filter(({ deletedAt }) => !deletedAt);
      const shape = (live[0] ?? pods[0])?.shape;
      if (!shape) return [];
      const balloon: BalloonRecord = {
        id: `${namespace}/${name}`,
        uid,
        mode: 'Spare',
        replicas: live.length,
        selector: fromLabelSelector(undefined),
        exclusive: false,
        shape,
      };
      return [[uid, { balloon, pods, matching: [], reserved: new Map() }]];
    });
  }

  /** Reads a schedule only when its last answer has run out, since a snapshot is taken for every decision. */
  #asScheduled(balloon: BalloonRecord): BalloonRecord {
    const now = this.#clock.now();
    let known = this.#scheduled.get(balloon);
    if (!known || now >= known.until) this.#scheduled.set(balloon, (known = asScheduled(balloon, now)));
    return known.balloon;
  }

  /**
   * Returns the room that an exclusive Balloon keeps on a node: what small pods leave of a balloon that they share,
   * and for a moment the room that a pod has just left.
   */
  #reserved(balloon: BalloonRecord, { node, pods }: Host): Resources | undefined {
    if (balloon.replicas === 0 || !admits({ ...node, taints: taintsAfterHold(node) }, balloon.shape))
      return undefined;
    const vacated = this.#vacated.get(`${balloon.uid}/${node.name}`) ?? 0;
    const room = unfilledRoom(balloon, pods, Math.max(vacated, balloonsOn(balloon, pods)));
    return Object.values(room).some(Boolean) ? room : undefined;
  }

  #replace(oldUid: string, balloon: BalloonRecord | undefined): void {
    for (const pod of this.#matching.get(oldUid)) this.#matching.delete(oldUid, pod);
    this.#byUid.delete(oldUid);
    if (balloon) {
      this.#byUid.set(balloon.uid, balloon);
      for (const pod of this.#caches.pods.values())
        if (countsFor(balloon, pod)) this.#matching.add(balloon.uid, pod);
    }
    this.#all = [...this.#byUid.values()];
  }

  #index(pod: PodRecord, action: 'add' | 'delete'): void {
    if (pod.balloonUid !== undefined) this.#own[action](pod.balloonUid, pod);
    for (const balloon of this.#all) if (countsFor(balloon, pod)) this.#matching[action](balloon.uid, pod);
  }

  #left(pod: PodRecord): void {
    for (const balloon of this.#all) {
      if (!balloon.exclusive || !(isPodOf(balloon, pod) || countsFor(balloon, pod))) continue;
      const host = this.#hosts.get(pod.nodeName ?? '');
      if (!host) continue;
      const key = `${balloon.uid}/${host.node.name}`;
      this.#vacated.set(key, Math.max(this.#vacated.get(key) ?? 0, balloonsOn(balloon, [...host.pods, pod])));
    }
  }
}

function countsFor(balloon: BalloonRecord, pod: PodRecord): boolean {
  return pod.role === 'workload' && isHeldFor(balloon, pod);
}
