import { whenAborted } from '../runtime/abort.ts';
import { backoff } from '../runtime/backoff.ts';
import { MINUTE, SECOND, type Cancel, type Clock } from '../runtime/clock.ts';
import type { Logger } from '../runtime/logger.ts';
import { isConflict } from './errors.ts';

export interface ReconcileReport {
  queue: string;
  outcome: 'done' | 'conflict' | 'error';
  duration: number;
  /** Keys waiting for a worker. */
  depth: number;
}

/**
 * Gives up the caller's worker until `waiting` settles, and then takes one again. The key still counts as running. A
 * reconcile may have one such wait at a time.
 */
export type OffWorker = <T>(waiting: Promise<T>) => Promise<T>;

export interface WorkQueueOptions {
  name: string;
  clock: Clock;
  logger: Logger;
  concurrency: number;
  /** Reads the present and acts on it. Returns `{ after }` to run again by then; throws to be retried. */
  reconcile: (key: string, offWorker: OffWorker) => Promise<{ after: number } | void>;
  /** For metrics. */
  onReconciled?: (report: ReconcileReport) => void;
}

const RETRY = {
  error: { first: 250, max: MINUTE },
  // A conflict only means that the cache was a moment behind.
  conflict: { first: 20, max: 2 * SECOND },
};

/** Runs `reconcile` for keys in order of arrival, and never for one key twice at once. */
export class WorkQueue {
  readonly #options: WorkQueueOptions;
  readonly #waiting = new Set<string>();
  // A Set's iterator sees later additions; a new one for each key would step over all that were deleted.
  readonly #next = this.#waiting.values();
  readonly #active = new Map<string, Promise<void>>();
  readonly #addedWhileActive = new Set<string>();
  readonly #delayed = new Map<string, { at: number; cancel?: Cancel }>();
  readonly #failures = new Map<string, number>();
  /** Running keys whose wait is over, and which need a worker again. */
  readonly #returning: (() => void)[] = [];
  /** How many running keys hold no worker. */
  #away = 0;
  #signal: AbortSignal | undefined;

  constructor(options: WorkQueueOptions) {
    this.#options = options;
  }

  /** Keys waiting for a worker. */
  get depth(): number {
    return this.#waiting.size;
  }

  /** A key that is already waiting keeps its place. One that is running runs once more. */
  add(key: string): void {
    if (this.#active.has(key)) this.#addedWhileActive.add(key);
    else this.#waiting.add(key);
    this.#dispatch();
  }

  /** A key has one timer, and the earliest wins. */
  addAfter(key: string, delay: number): void {
    const at = this.#options.clock.now() + delay;
    if (at < (this.#delayed.get(key)?.at ?? Infinity)) this.#schedule(key, at);
  }

  /** Works until `signal` aborts, then waits for running keys. What is left waits for the next `run`. */
  async run(signal: AbortSignal): Promise<void> {
    if (this.#signal) throw new Error(`the ${this.#options.name} queue is already running`);
    this.#signal = signal;
    for (const [key, { at }] of this.#delayed) this.#schedule(key, at);
    this.#dispatch();
    await whenAborted(signal);
    for (const { cancel } of this.#delayed.values()) cancel?.();
    await Promise.all(this.#active.values());
    this.#signal = undefined;
  }

  get #running(): boolean {
    return this.#signal?.aborted === false;
  }

  #schedule(key: string, at: number): void {
    const { clock } = this.#options;
    const due = (): void => {
      this.#delayed.delete(key);
      this.add(key);
    };
    this.#delayed.get(key)?.cancel?.();
    this.#delayed.set(key, { at, cancel: this.#running ? clock.after(at - clock.now(), due) : undefined });
  }

  get #hasFreeWorker(): boolean {
    return this.#active.size - this.#away < this.#options.concurrency;
  }

  readonly #offWorker: OffWorker = async (waiting) => {
    this.#away++;
    this.#dispatch();
    try {
      return await waiting;
    } finally {
      await new Promise<void>((resume) => {
        this.#returning.push(resume);
        this.#dispatch();
      });
    }
  };

  #dispatch(): void {
    while (this.#returning.length > 0 && this.#hasFreeWorker) {
      this.#away--;
      this.#returning.shift()?.();
    }
    while (this.#running && this.#waiting.size > 0 && this.#hasFreeWorker) {
      const { value: key, done } = this.#next.next();
      if (done) return;
      this.#waiting.delete(key);
      // Deferred, so that `reconcile` never runs inside the cache listener that added its key.
      this.#active.set(
        key,
        Promise.resolve(key).then((started) => this.#work(started)),
      );
    }
  }

  async #work(key: string): Promise<void> {
    const { name, clock, onReconciled } = this.#options;
    const startedAt = clock.now();
    this.#addedWhileActive.delete(key);
    const outcome = await this.#reconcile(key);
    this.#active.delete(key);
    if (this.#addedWhileActive.delete(key)) this.#waiting.add(key);
    this.#dispatch();
    onReconciled?.({ queue: name, outcome, duration: clock.now() - startedAt, depth: this.depth });
  }

  async #reconcile(key: string): Promise<ReconcileReport['outcome']> {
    const { name, logger, reconcile } = this.#options;
    try {
      const result = await reconcile(key, this.#offWorker);
      this.#failures.delete(key);
      if (result) this.addAfter(key, result.after);
      return 'done';
    } catch (error) {
      const outcome = isConflict(error) ? 'conflict' : 'error';
      const failures = (this.#failures.get(key) ?? 0) + 1;
      this.#failures.set(key, failures);
      this.addAfter(key, backoff(RETRY[outcome], failures, this.#options.clock));
      const level = outcome === 'conflict' || !this.#running ? 'debug' : 'error';
      logger[level]({ err: error, queue: name, key, failures }, 'reconcile failed and will be retried');
      return outcome;
    }
  }
}
