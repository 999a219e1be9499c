import { LRUCache } from 'lru-cache';
import pLimit from 'p-limit';
import type { EvictionRefusal } from '../decisions/drain.ts';
import type { Connection } from '../fleet/live/caches.ts';
import { Cluster } from '../fleet/live/cluster.ts';
import { EventRecorder } from '../kube/events.ts';
import { upTo } from '../model/grouped.ts';
import type { Providers } from '../providers/provider.ts';
import { MINUTE, type Clock } from '../runtime/clock.ts';
import { Listeners } from '../runtime/listeners.ts';
import { Metrics } from '../runtime/metrics.ts';
import type { HistoryWriter } from './history/writer.ts';

/** What one leader knows for as long as it leads. */
export class Term {
  /**
   * This lock is held to take a snapshot of the fleet, and to write a decision's commitments. Nothing is planned
   * under it.
   */
  readonly exclusively = pLimit(1);
  readonly permitted = new Listeners<[claimName: string]>();
  readonly since: number;
  /** Aborts when the Lease may be lost. */
  readonly signal: AbortSignal;
  /** The provider ids of machines that were ended lately, by the name of their claim. */
  readonly ended: LRUCache<string, string>;
  /** The evictions that were refused, by the uid of the pod. */
  readonly refusedEvictions = new LRUCache<string, EvictionRefusal>(upTo(50_000));
  /** The uids of pods that were deleted ahead of a deadline, so that the drains of one gang delete each only once. */
  readonly deletedPods = new LRUCache<string, true>(upTo(10_000));
  /** The uids of pods whose deletion cost could not be set. */
  readonly refusedCosts = new LRUCache<string, true>(upTo(50_000));
  /** When each node was first seen out of the load balancers, by its uid. */
  readonly leftLoadBalancersAt = new LRUCache<string, number>(upTo(10_000));
  /** The attempts to raise a fence, by the uid of the Node. */
  readonly fenceTries = new LRUCache<string, { tries: number; retryAt: number }>(upTo(10_000));
  /** It is absent where no history is kept, as in a replay. */
  readonly history: HistoryWriter | undefined;
  readonly #permits = new Set<string>();

  constructor(clock: Clock, signal: AbortSignal, history?: HistoryWriter) {
    this.history = history;
    this.since = clock.now();
    this.signal = signal;
    // A Node that registers too late does so within moments.
    this.ended = new LRUCache({ ...upTo(10_000), ttl: 10 * MINUTE, perf: clock, ttlResolution: 0 });
  }

  /**
   * Allows a claim to launch. This leader does so only for claims that it planned or found to be still needed, so a
   * claim that a frozen leader writes on waking buys nothing.
   */
  permit({ name, uid }: { name: string; uid: string }): void {
    this.#permits.add(uid);
    this.permitted.notify(name);
  }

  readonly isPermitted = (uid: string): boolean => this.#permits.has(uid);

  forget(uid: string): void {
    this.#permits.delete(uid);
  }
}

/**
 * The services through which controllers read and change the world. Decisions get none of them, and each controller
 * names those that it uses.
 */
export interface Services extends Connection {
  readonly cluster: Cluster;
  readonly providers: Providers;
  readonly events: Pick<EventRecorder, 'record'>;
  readonly metrics: Metrics;
  readonly term: Term;
}

export type Uses<Name extends keyof Services> = Pick<Services, Name>;
