import { WorkQueue, type OffWorker } from '../kube/work-queue.ts';
import { SECOND, type Cancel, type Clock } from '../runtime/clock.ts';
import type { Uses } from './services.ts';

/** What a reconcile step asks for: to run again within `after`, or only when something changes. */
export type Requeue = { readonly after: number } | void;

export interface Controller {
  readonly name: string;
  readonly concurrency?: number;
  /** Enqueues every present key, and subscribes to whatever may change one. */
  watch(enqueue: (key: string, delay?: number) => void): readonly Cancel[];
  /** Reads the present, never the event. It is only called on a fresh view. */
  reconcile(key: string, offWorker: OffWorker): Promise<Requeue>;
  /** Runs instead of `reconcile` while the view is stale, and does only what is safe then. */
  whileStale?(key: string): Promise<Requeue>;
}

/** Runs a controller until the leader's term ends. */
export async function runController(
  { clock, logger, cluster, metrics, term }: Uses<'clock' | 'logger' | 'cluster' | 'metrics' | 'term'>,
  controller: Controller,
): Promise<void> {
  const { name, concurrency = 1 } = controller;
  const awaitingFreshness = new Set<string>();
  const queue = new WorkQueue({
    name,
    clock,
    logger,
    concurrency,
    reconcile: async (key, offWorker) => {
      if (cluster.fresh) return controller.reconcile(key, offWorker);
      awaitingFreshness.add(key);
      return controller.whileStale?.(key);
    },
    onReconciled: ({ outcome, duration }) =>
      metrics.reconcileSeconds.observe({ controller: name, outcome }, duration / SECOND),
  });
  const resume = (): void => {
    for (const key of awaitingFreshness) queue.add(key);
    awaitingFreshness.clear();
  };
  const subscriptions = [
    ...cluster.caches.all.map(({ refreshed }) => refreshed.add(resume)),
    ...controller.watch((key, delay) => (delay ? queue.addAfter(key, delay) : queue.add(key))),
  ];
  try {
    await queue.run(term.signal);
  } finally {
    for (const cancel of subscriptions) cancel();
  }
}

const REST_PER_WORK = 25;
const LONGEST_REST = 5 * SECOND;

/** Spaces out passes that read the whole fleet, so that their share of the time does not grow with it. */
export class Pace {
  readonly #clock: Clock;
  readonly #least: number;
  readonly #longest: number;
  #worked = 0;

  constructor(clock: Clock, least: number, longest = LONGEST_REST) {
    this.#clock = clock;
    this.#least = least;
    this.#longest = longest;
  }

  /** How long the next pass should wait, unless it is urgent. */
  get rest(): number {
    return Math.max(this.#least, Math.min(this.#longest, REST_PER_WORK * this.#worked));
  }

  /** Runs the part of a pass that grows with the fleet. Time spent awaiting does not count. */
  time<T>(work: () => T): T {
    const startedAt = this.#clock.now();
    const result = work();
    this.#worked = this.#clock.now() - startedAt;
    return result;
  }
}
