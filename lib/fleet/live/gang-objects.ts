// Watches the objects that describe other projects' gangs. A kind is watched only once something refers to it, so a cluster
// that has no such gangs asks for Volcano's PodGroups alone.
import { isDeepStrictEqual } from 'node:util';
import { normalized } from '../../api/balloon.ts';
import { GANG_OWNER_KINDS } from '../../api/gang-owners.ts';
import { POD_GROUP_KINDS, volcanoQueue, VolcanoQueues, type PodGroupRecord } from '../../api/pod-groups.ts';
import { Pods } from '../../kube/builtin-types.ts';
import { identify, type ResourceType } from '../../kube/resource-type.ts';
import type { WatchCache, WatchCacheOptions } from '../../kube/watch-cache.ts';
import { positionOf } from '../../model/gang-markers.ts';
import { pushTo } from '../../model/grouped.ts';
import type { PodRecord } from '../../model/pod-record.ts';
import type { Pod } from '../../model/pod-shape.ts';
import type { QuotaRecord } from '../../model/quota.ts';
import type { Cancel, Clock } from '../../runtime/clock.ts';
import { Listeners } from '../../runtime/listeners.ts';
import { gangOwnerId, tallyKeys, type GangObjects, type OwnerRecord } from '../gang-members.ts';

/** Makes an optional cache, and returns it with the function that starts it. */
export type WatchOnDemand = <T, R>(
  type: ResourceType<T>,
  slim: WatchCacheOptions<T, R>['slim'],
  selectors?: WatchCacheOptions<T, R>['selectors'],
) => { readonly cache: WatchCache<T, R>; readonly start: () => void };

interface Watched {
  readonly pods: WatchCache<Pod, PodRecord>;
  readonly quotas: Pick<WatchCache<never, QuotaRecord>, 'onChange'>;
}

export class LiveGangObjects implements GangObjects {
  readonly owners = new Map<string, OwnerRecord>();
  readonly podGroups = new Map<string, PodGroupRecord>();
  readonly succeeded = new Map<string, number>();
  readonly queues: GangObjects['queues'];
  readonly #changed = new Listeners<[now: undefined, before: undefined]>();
  /** By the kind in a `Position` or a `Marker`, what starts its watches. */
  readonly #starters = new Map<string, (() => void)[]>();

  constructor(watch: WatchOnDemand, { pods, quotas }: Watched, clock: Clock) {
    this.#watchOwners(watch);
    this.#watchPodGroups(watch);
    this.#watchSucceeded(watch);
    const queues = watch<unknown, ReturnType<NonNullable<GangObjects['queues']>['get']>>(
      VolcanoQueues,
      (object, before) => {
        const { data } = volcanoQueue.safeParse(object);
        if (!data) return undefined;
        const isSame = before && isDeepStrictEqual({ ...data, changedAt: before.changedAt }, before);
        return isSame ? before : { ...data, changedAt: clock.now() };
      },
    );
    this.queues = queues.cache;
    queues.cache.onChange((now, before) => (now === before ? undefined : this.#notify()));
    pushTo(this.#starters, VolcanoQueues.kind, queues.start);

    pods.onChange((now, before) => {
      const { gang, labels = {} } = (now ?? before)?.shape ?? {};
      const position = gang && positionOf(labels);
      if (!position && !gang?.implied) return;
      this.#start(Pods.kind, position?.kind, gang?.implied?.podGroup?.split(':')[0]);
      // A leader that is bound to a warm node is never pending, though its workers need nodes.
      if (position && now?.state !== before?.state) this.#notify();
    });
    // A quota may have kept a gang's absent members from being planned.
    quotas.onChange((now, before) => {
      const namespace = (now ?? before)?.namespace;
      if ([...this.owners.values()].some((owner) => owner.namespace === namespace)) this.#notify();
    });
    // A job that waits in Volcano's queue has no pod to refer to anything.
    this.#start('Volcano');
  }

  /** Calls the listener when a gang may have come to need nodes. */
  onChange(listener: (now: undefined, before: undefined) => void): Cancel {
    return this.#changed.add(listener);
  }

  #notify(): void {
    this.#changed.notify(undefined, undefined);
  }

  #start(...kinds: (string | undefined)[]): void {
    for (const kind of kinds) for (const start of this.#starters.get(kind ?? '') ?? []) start();
  }

  #watchOwners(watch: WatchOnDemand): void {
    for (const { schema, ...type } of GANG_OWNER_KINDS) {
      const { apiVersion, kind } = type;
      const { cache, start } = watch<{ metadata?: { uid?: string } }, OwnerRecord | undefined>(
        { ...type, namespaced: true },
        (object, before) => {
          const { data } = schema.safeParse(normalized(object));
          if (!data) return undefined;
          const { name, namespace } = identify(object);
          const target = { apiVersion, kind, name, namespace, uid: object.metadata?.uid ?? '' };
          const record = { ...data, groups: data.state === 'ended' ? [] : data.groups, target };
          return isDeepStrictEqual(record, before) ? before : record;
        },
      );
      cache.onChange((now, before) => {
        if (now === before) return;
        if (before) this.owners.delete(gangOwnerId(before.namespace, before));
        if (now) this.owners.set(gangOwnerId(now.namespace, now), now);
        this.#notify();
      });
      pushTo(this.#starters, kind === 'Job' ? 'VolcanoJob' : kind, start);
    }
  }

  #watchPodGroups(watch: WatchOnDemand): void {
    for (const { schema, marker, ...type } of POD_GROUP_KINDS) {
      const { cache, start } = watch(
        { ...type, namespaced: true },
        (object) => schema.safeParse(object).data ?? [],
      );
      cache.onChange((now = [], before = []) => {
        if (isDeepStrictEqual(now, before)) return;
        for (const { id } of before) this.podGroups.delete(id);
        for (const record of now) {
          this.podGroups.set(record.id, record);
          if (record.queued) this.#start(record.queued.kind, VolcanoQueues.kind);
        }
        this.#notify();
      });
      pushTo(this.#starters, marker, start);
    }
  }

  #watchSucceeded(watch: WatchOnDemand): void {
    // No label is common to all markers, and some have none.
    const { cache, start } = watch(Pods, tallyKeys, { fieldSelector: 'status.phase=Succeeded' });
    const add = (key: string, change: number): void => {
      const count = (this.succeeded.get(key) ?? 0) + change;
      if (count > 0) this.succeeded.set(key, count);
      else this.succeeded.delete(key);
    };
    cache.onChange((now = [], before = []) => {
      for (const key of before) add(key, -1);
      for (const key of now) add(key, 1);
    });
    pushTo(this.#starters, Pods.kind, start);
  }
}
