import { onAbort } from '../runtime/abort.ts';
import { backoff } from '../runtime/backoff.ts';
import { MINUTE, SECOND, sleep, type Cancel, type Clock } from '../runtime/clock.ts';
import { Listeners } from '../runtime/listeners.ts';
import type { Logger } from '../runtime/logger.ts';
import type { ApiClient, ListOptions, Selectors } from './client.ts';
import { hasStatus } from './errors.ts';
import { RecordStore, type ChangeListener } from './record-store.ts';
import type { ResourceType } from './resource-type.ts';

export interface WatchCacheOptions<T, R> {
  client: ApiClient;
  type: ResourceType<T>;
  /** Picks what is worth keeping, and may share parts with the last record. If it throws, that record stays. */
  slim: (object: T, before: R | undefined) => R;
  clock: Clock;
  logger: Logger;
  selectors?: Selectors;
  namespace?: string;
  /**
   * Updraft works without this kind. While it is not installed or may not be listed, the cache is empty. While it keeps
   * failing, as with a broken conversion webhook, the last records stay. Either way it counts as fresh, and asks again
   * now and then.
   */
  optional?: boolean;
  /** A watch that is silent for longer is dead. It is infinite for an API in memory, which loses no connection. */
  longestSilence?: number;
}

// A quiet kind may get no bookmarks. So the server is asked to end each watch after 45 to 75 seconds,
// and a watch that is silent for longer than that is dead.
const WATCH_SECONDS = { least: 45, spread: 30 };
const LONGEST_SILENCE = 90 * SECOND;
/** A watch that ends sooner has failed, and one resumed after a break takes this long to be believed. */
const SETTLING_TIME = SECOND;
const RECONNECT = { first: 250, max: 15 * SECOND };
/** The kind is gone, our version is too old, or it is too new for a restored etcd. */
const CANNOT_RESUME = [404, 410, 504];
const ABSENT = [403, 404];
/** What a working API server says of a kind whose conversion webhook is down, or whose own cache cannot start. */
const BROKEN = [429, 500];
const ASK_AGAIN = MINUTE;
/** How long an optional kind may fail before the rest go on without it. */
const OPTIONAL_PATIENCE = 30 * SECOND;
const RELIST = new Error('the watch gave way to a new list');

/** A live copy of one kind, as slim records keyed by `namespace/name` or `name`. */
export class WatchCache<T, R> {
  /** Fires when the cache may have become fresh again. */
  readonly refreshed = new Listeners();
  /** A list or a watch failed, and will be tried again. */
  readonly failed = new Listeners<[error: unknown]>();
  readonly #options: WatchCacheOptions<T, R>;
  readonly #logger: Logger;
  readonly #longestSilence: number;
  readonly #store: RecordStore<T, R>;
  readonly #awaitingSync = new Set<() => void>();
  #synced = false;
  #running = false;
  #mustList = true;
  #openWatch: AbortController | undefined;
  #failures = 0;
  #failingSince = 0;
  #isDoneWithout = false;
  #heardAt = -Infinity;
  /** Infinite while the watch is broken. */
  #trustedFrom = Infinity;

  constructor(options: WatchCacheOptions<T, R>) {
    this.#options = options;
    this.#longestSilence = options.longestSilence ?? LONGEST_SILENCE;
    this.#logger = options.logger.child({ kind: options.type.kind });
    this.#store = new RecordStore(options.slim, this.#logger);
  }

  /** The first list is complete. */
  get synced(): boolean {
    return this.#synced;
  }

  /** False while the watch is broken, relisting or silent for too long. Remove nothing on a stale cache. */
  get fresh(): boolean {
    const now = this.#options.clock.now();
    return this.#isDoneWithout || (now >= this.#trustedFrom && now - this.#heardAt < this.#longestSilence);
  }

  /** An optional kind's cache is empty because the kind cannot be listed, which says nothing of what exists. */
  get unreadable(): boolean {
    return this.#isDoneWithout && this.size === 0;
  }

  /** The resource version up to which every change has been seen. */
  get position(): string {
    return this.#store.position;
  }

  get size(): number {
    return this.#store.size;
  }

  get(key: string): R | undefined {
    return this.#store.get(key);
  }

  keys(): IterableIterator<string> {
    return this.#store.keys();
  }

  /** A snapshot, which later changes leave alone. */
  values(): R[] {
    return this.#store.values();
  }

  /** Called once for each new version or deletion, however it was learned. The result unsubscribes. */
  onChange(listener: ChangeListener<R>): () => void {
    return this.#store.onChange(listener);
  }

  /**
   * Takes in the response to our own write, so that the next read sees it. An object outside the cache's
   * selectors does not belong here, and would stay until the next bookmark or list.
   */
  observe(object: T): void {
    this.#store.written(object);
  }

  /** Resolves after the first list, or as soon as `signal` aborts. It never rejects: check the signal. */
  whenSynced(signal?: AbortSignal): Promise<void> {
    return this.#synced ? Promise.resolve() : this.#whenListed(signal);
  }

  /** Lists anew, since a watch that died silently passes for fresh for a while. Resolves as `whenSynced` does. */
  relist(signal?: AbortSignal): Promise<void> {
    this.#mustList = true;
    this.#openWatch?.abort(RELIST);
    return this.#whenListed(signal);
  }

  #whenListed(signal?: AbortSignal): Promise<void> {
    if (signal?.aborted) return Promise.resolve();
    return new Promise((resolve) => {
      const wake = (): void => {
        this.#awaitingSync.delete(wake);
        stopListening();
        resolve();
      };
      const stopListening = onAbort(signal, wake);
      this.#awaitingSync.add(wake);
    });
  }

  /** Lists, then watches until `signal` aborts, outlasting any failure of the API server. */
  async run(signal: AbortSignal): Promise<void> {
    const { client, clock, type, optional } = this.#options;
    if (this.#running) throw new Error(`the ${type.kind} cache is already running`);
    this.#running = true;
    while (!signal.aborted && !client.closed) {
      try {
        if (this.#mustList) await this.#list(signal);
        this.#mustList = false;
        await this.#watch(signal);
      } catch (error) {
        this.#trustedFrom = Infinity;
        if (signal.aborted || client.closed) break;
        const answers = (statuses: readonly number[]): boolean =>
          statuses.some((each) => hasStatus(error, each));
        if (optional && answers(ABSENT)) {
          this.#store.listEnded(this.#store.position, new Set());
          this.#doWithout();
          await sleep(clock, ASK_AGAIN, signal);
          continue;
        }
        if (this.#failures === 0) this.#failingSince = clock.now();
        if (optional && answers(BROKEN) && clock.now() >= this.#failingSince + OPTIONAL_PATIENCE)
          this.#doWithout();
        this.#mustList ||= answers(CANNOT_RESUME);
        const delay = Math.round(backoff(RECONNECT, ++this.#failures, clock));
        const level = hasStatus(error, 410) ? 'debug' : 'warn';
        this.#logger[level]({ err: error, retryInMs: delay }, 'the cache is stale until its watch is back');
        if (!optional) this.failed.notify(error);
        await sleep(clock, delay, signal);
      }
    }
    this.#trustedFrom = Infinity;
    this.#running = this.#isDoneWithout = false;
  }

  /** Lets everything else go on, until a list of this kind succeeds. */
  #doWithout(): void {
    const isNews = !this.#isDoneWithout || this.#awaitingSync.size > 0;
    this.#mustList = this.#isDoneWithout = true;
    if (isNews) this.#announceSync();
  }

  get #scope(): ListOptions {
    return { ...this.#options.selectors, namespace: this.#options.namespace };
  }

  async #list(signal: AbortSignal): Promise<void> {
    const { client, type } = this.#options;
    const seen = new Set<string>();
    let version = '';
    // One page is asked for at a time, and freshness must not wait behind a backlog of writes.
    for await (const page of client.pages(type, { ...this.#scope, signal, unthrottled: true })) {
      version = page.resourceVersion;
      this.#store.listed(page.items, version, seen);
    }
    this.#store.listEnded(version, seen);
    this.#heardAt = this.#options.clock.now();
    this.#trustedFrom = -Infinity;
    this.#isDoneWithout = false;
    this.#announceSync();
  }

  #announceSync(): void {
    this.#synced = true;
    for (const wake of this.#awaitingSync) wake();
    this.refreshed.notify();
  }

  async #watch(signal: AbortSignal): Promise<void> {
    const { client, clock, type } = this.#options;
    const startedAt = clock.now();
    const watch = (this.#openWatch = new AbortController());
    const stopListening = onAbort(signal, () => watch.abort());
    // One timer that looks back, so that an event costs no timer of its own.
    const checkSilence = (): void => {
      const left = this.#heardAt + this.#longestSilence - clock.now();
      if (left > 0) cancelCheck = clock.after(left, checkSilence);
      else watch.abort(new Error(`the watch was silent for ${this.#longestSilence / SECOND}s`));
    };
    let cancelCheck = clock.after(this.#longestSilence, checkSilence);
    let cancelSettling: Cancel | undefined;
    const events = client.watch(type, {
      ...this.#scope,
      resourceVersion: this.#store.position,
      timeoutSeconds: WATCH_SECONDS.least + Math.floor(clock.random() * WATCH_SECONDS.spread),
      signal: watch.signal,
    });
    try {
      for await (const event of events) {
        this.#heardAt = clock.now();
        // What was missed, or the news that it is lost, follows the headers.
        if (event.type === 'OPENED') {
          if (this.#trustedFrom < Infinity) continue;
          this.#trustedFrom = this.#heardAt + SETTLING_TIME;
          cancelSettling = clock.after(SETTLING_TIME, () => {
            this.#trustedFrom = -Infinity;
            this.refreshed.notify();
          });
        } else if (event.type === 'BOOKMARK') this.#store.bookmarked(event.resourceVersion);
        else this.#store.watched(event.type, event.object);
      }
      if (clock.now() - startedAt < SETTLING_TIME) throw new Error('the server closed the watch at once');
    } catch (error) {
      if (watch.signal.reason !== RELIST) throw error;
    } finally {
      cancelCheck();
      cancelSettling?.();
      stopListening();
      if (this.#heardAt - startedAt >= SETTLING_TIME) this.#failures = 0;
    }
    this.#failures = 0;
  }
}
