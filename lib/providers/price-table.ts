import { z } from 'zod';
import { MINUTE, timestamp, type Clock } from '../runtime/clock.ts';
import { describeError } from '../runtime/logger.ts';
import type { Environment } from './environment.ts';

const RETRY_AFTER = 5 * MINUTE;
/** For all the pages of a list. Without a route to the price API, a call would otherwise hold up planning. */
const PATIENCE = MINUTE;

const PRICES_CONFIG_MAP = 'updraft-prices';

/** Dollars an hour, by a key of the provider's choosing. */
export type Table = ReadonlyMap<string, number>;

export interface PriceSurroundings
  extends Pick<Environment, 'keep'>, Partial<Pick<Environment, 'configMap'>> {
  readonly clock: Clock;
  readonly warn: (message: string) => void;
}

/** A stored format: when a table was read, in epoch milliseconds, and its entries. */
const storedTable = z.object({ at: z.number(), prices: z.record(z.string(), z.number().positive()) });

interface Reading {
  readonly table: Table;
  readonly at: number;
}

export interface PriceSource<Options> {
  readonly name: string;
  readonly lifetime: number;
  readonly read: (options: Options, signal: AbortSignal) => Promise<Table>;
  /** Where a source that has no fallback of its own keeps its last table, so that it outlives a restart. */
  readonly storedAs?: (options: Options) => string;
  /** What stands in until a read succeeds. */
  readonly fallback: () => Table;
  readonly fallbackMeans: string;
}

/** One source, read by one caller at a time. */
export class CachedTable<Options extends PriceSurroundings> {
  readonly #source: PriceSource<Options>;
  readonly #options: Options;
  #answer: Promise<Table> | undefined;
  #goodUntil = 0;
  #lastGood: Reading | undefined;

  constructor(source: PriceSource<Options>, options: Options) {
    this.#source = source;
    this.#options = options;
  }

  get(): Promise<Table> {
    if (!this.#answer || this.#options.clock.now() >= this.#goodUntil) {
      this.#goodUntil = Infinity;
      this.#answer = this.#refresh();
    }
    return this.#answer;
  }

  async #refresh(): Promise<Table> {
    const { clock, warn } = this.#options;
    const { name, lifetime, read, fallback, fallbackMeans } = this.#source;
    const patience = new AbortController();
    const cancel = clock.after(PATIENCE, () => patience.abort());
    try {
      const table = await read(this.#options, patience.signal);
      this.#lastGood = { table, at: clock.now() };
      this.#goodUntil = clock.now() + lifetime;
      await this.#store(this.#lastGood).catch((error: unknown) =>
        warn(`could not store ${name} prices (${describeError(error)})`),
      );
      return table;
    } catch (error) {
      this.#goodUntil = clock.now() + RETRY_AFTER;
      const kept = (this.#lastGood ??= await this.#stored().catch(() => undefined));
      const [cause] = describeError(error).split('\n');
      const instead = kept ? `keeping those of ${timestamp(kept.at)}` : fallbackMeans;
      warn(`could not read ${name} prices (${cause}): ${instead}`);
      return kept?.table ?? fallback();
    } finally {
      cancel();
    }
  }

  async #store({ table, at }: Reading): Promise<void> {
    const key = this.#source.storedAs?.(this.#options);
    if (key)
      await this.#options.keep?.(
        { name: PRICES_CONFIG_MAP, key },
        JSON.stringify({ at, prices: Object.fromEntries(table) }),
      );
  }

  async #stored(): Promise<Reading | undefined> {
    const key = this.#source.storedAs?.(this.#options);
    const text = key && (await this.#options.configMap?.({ name: PRICES_CONFIG_MAP, key }));
    if (!text) return undefined;
    const { at, prices } = storedTable.parse(JSON.parse(text));
    return { at, table: new Map(Object.entries(prices)) };
  }
}
