import type { Fleet } from '../../fleet/fleet.ts';
import { hasStatus } from '../../kube/errors.ts';
import type { Scope } from '../../model/pod-record.ts';
import { SECOND, sleep, type Clock } from '../../runtime/clock.ts';
import { BillLog, withRunning, type BillPast } from './bill.ts';
import { overviewOf, type Overview } from './overview.ts';

const SHORTEST_REST = 0.8 * SECOND;
/** An overview serves for this many times as long as it took, so a large fleet is read less often. */
const REST_PER_WORK = 4;
/** An API server that has not answered for this long is lost, though its watches may seem open. */
const PATIENCE = 4 * SECOND;

export interface FeedSource {
  readonly clock: Clock;
  readonly scope: Scope;
  /** Whether every watch is alive. */
  isFresh(): boolean;
  snapshot(): Fleet;
  /** Resolves if the API server answers. */
  ping(): Promise<unknown>;
  /** The machines that have been removed. It may reject, as when the user may not read the history. */
  removed(): Promise<BillPast | undefined>;
}

export interface FeedReading {
  readonly overview: Overview;
  readonly stale: boolean;
  readonly bill: BillLog;
}

/** Reads the fleet for the page. It works only when it is asked, and all who ask at about one time share the work. */
export class StatusFeed {
  readonly #source: FeedSource;
  readonly #bill = new BillLog();
  #latest: Overview | undefined;
  #taking: Promise<Overview> | undefined;
  #restsUntil = -Infinity;
  /** When the ping that is still unanswered was sent. */
  #pingedAt: number | undefined;
  #pingFailed = false;

  constructor(source: FeedSource) {
    this.#source = source;
  }

  /** While the API server is lost, this gives the last overview from before that. */
  async read(): Promise<FeedReading> {
    const { clock } = this.#source;
    // Nobody has looked for a while, so the API server may have fallen silent unnoticed.
    if (this.#bill.hasGap(clock.now()) && this.#pingedAt === undefined && !this.#pingFailed) {
      const answered = new AbortController();
      void this.#ping().then(() => answered.abort());
      await sleep(clock, PATIENCE, answered.signal);
    }
    const isSilent = clock.now() - (this.#pingedAt ?? Infinity) >= PATIENCE;
    const stale = isSilent || this.#pingFailed || !this.#source.isFresh();
    let overview = this.#latest;
    if (!overview || (!stale && clock.now() >= this.#restsUntil))
      overview = await (this.#taking ??= this.#take(stale).finally(() => (this.#taking = undefined)));
    // The ping goes out after the work, so that this process's own delay is not blamed on the API server.
    if (this.#pingedAt === undefined) void this.#ping();
    return { overview, stale, bill: this.#bill };
  }

  async #ping(): Promise<void> {
    this.#pingedAt = this.#source.clock.now();
    // A refusal is an answer too.
    this.#pingFailed = await this.#source.ping().then(
      () => false,
      (error: unknown) => !hasStatus(error, 403) && !hasStatus(error, 404),
    );
    this.#pingedAt = undefined;
  }

  async #take(stale: boolean): Promise<Overview> {
    const source = this.#source;
    const { clock } = source;
    const wantsPast = !stale && this.#bill.hasGap(clock.now());
    const removed = wantsPast ? await source.removed().catch(() => undefined) : undefined;
    const fleet = source.snapshot();
    const overview = await overviewOf(fleet, source.scope);
    if (!stale) this.#bill.record(fleet.now, overview.hourlyCost, removed && withRunning(removed, fleet));
    this.#restsUntil = clock.now() + Math.max(SHORTEST_REST, REST_PER_WORK * (clock.now() - fleet.now));
    return (this.#latest = overview);
  }
}
