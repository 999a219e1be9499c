import { gzipSync } from 'node:zlib';
import { HISTORY_SPAN } from '../../fleet/history-records.ts';
import type { Connection } from '../../fleet/live/caches.ts';
import {
  decodePage,
  historyPage,
  historyPageName,
  MOST_PAGE_TEXT,
  pageBytesOf,
  pageTimes,
  type HistorySize,
} from '../../fleet/live/history-pages.ts';
import { ConfigMaps } from '../../kube/builtin-types.ts';
import { hasStatus } from '../../kube/errors.ts';
import { describeError } from '../../runtime/logger.ts';

/**
 * A page is a series of gzip members, and only the last is compressed again when lines are added. A longer one would
 * gain little, since gzip looks back 32 KiB.
 */
const MEMBER_TEXT = 64 * 1024;
/** Lines are added in runs of about this length, until the page is full. */
const RUN_TEXT = 8 * 1024;
const BLANK = { closedMembers: Buffer.alloc(0), tail: '', textBytes: 0 };

const isOverQuota = (error: unknown): boolean =>
  hasStatus(error, 403) && describeError(error).includes('exceeded quota');

interface OpenPage {
  readonly name: string;
  /** It is absent until the page has been created. */
  readonly resourceVersion: string | undefined;
  readonly closedMembers: Buffer;
  /** The text of the last member. */
  readonly tail: string;
  /** The size of the whole page's text. */
  readonly textBytes: number;
}

interface Slot {
  readonly name: string;
  readonly until: number;
}

/**
 * Appends lines to the history's pages. It keeps only the newest page in memory. Every write is version-checked, so two
 * leaders cannot overwrite each other, and no page is ever deleted, so the worker needs no permission to do that.
 */
export class HistoryRing {
  readonly #connection: Connection;
  readonly #size: HistorySize;
  readonly #reported = new Set<string>();
  #page: OpenPage | undefined;
  #since = -Infinity;
  #until = -Infinity;
  /** When this leader last stored anything. */
  #storedAt = -Infinity;

  constructor(connection: Connection, size: HistorySize) {
    this.#connection = connection;
    this.#size = size;
  }

  /** Notes that a record of this time was never stored. */
  lost(at: number): void {
    this.#since = Math.max(this.#since, at);
  }

  /**
   * Stores as many of the lines as fit in one page, and returns how many. With no lines it only starts a history where
   * there is none, so that a reader knows when it began.
   */
  async append(lines: readonly string[], beganAt: number): Promise<number> {
    try {
      const page = (this.#page ??= await this.#openNewest(beganAt));
      if (lines.length === 0 && page.resourceVersion) return 0;
      let filled = this.#fill(page, lines);
      if (filled.count === 0 && lines.length > 0) filled = this.#fill(await this.#openNext(), lines);
      await this.#write(filled.page).catch(async (error: unknown) => {
        // Where a ResourceQuota allows no more pages, the ring is as large as it gets.
        const oldest = isOverQuota(error) && (await this.#reuse((await this.#survey()).slots));
        if (!oldest) throw error;
        filled = this.#fill(oldest, lines);
        await this.#write(filled.page);
      });
      return filled.count;
    } catch (error) {
      this.#page = undefined;
      throw error;
    }
  }

  #fill(start: OpenPage, lines: readonly string[]): { page: OpenPage; count: number } {
    let [page, count] = [start, 0];
    while (count < lines.length) {
      let [run, end] = ['', count];
      while (end < lines.length && run.length < RUN_TEXT) run += lines[end++];
      const tail = page.tail + run;
      const bytes = Buffer.concat([page.closedMembers, gzipSync(tail)]);
      const textBytes = page.textBytes + Buffer.byteLength(run);
      if (page.textBytes > 0 && (bytes.length > this.#size.pageBytes || textBytes > MOST_PAGE_TEXT)) break;
      page = {
        ...page,
        textBytes,
        ...(tail.length < MEMBER_TEXT ? { tail } : { closedMembers: bytes, tail: '' }),
      };
      count = end;
    }
    return { page, count };
  }

  async #write(page: OpenPage): Promise<void> {
    const { client, clock, namespace } = this.#connection;
    const { name, resourceVersion, closedMembers, tail } = page;
    // The times order the pages, so they must rise even if this leader's clock is behind the last one's.
    this.#until = Math.max(clock.now(), this.#until + 1);
    const isClosed = tail === '' && closedMembers.length > 0;
    const bytes = isClosed ? closedMembers : Buffer.concat([closedMembers, gzipSync(tail)]);
    const times = { since: this.#since, until: this.#until };
    const body = historyPage({ name, namespace, resourceVersion }, times, bytes);
    const { metadata } = await (resourceVersion
      ? client.patch(ConfigMaps, { name, namespace }, body)
      : client.create(ConfigMaps, body));
    this.#page = { ...page, resourceVersion: metadata?.resourceVersion };
    this.#storedAt = times.until;
  }

  /** Returns the pages before the first free name, oldest first, and that name. */
  async #survey(): Promise<{ slots: Slot[]; free: string | undefined }> {
    const { client, namespace } = this.#connection;
    const slots: Slot[] = [];
    let free: string | undefined;
    for (let index = 0; index < this.#size.pages && !free; index++) {
      const name = historyPageName(index);
      const found = await client.get(ConfigMaps, { name, namespace }, { metadataOnly: true });
      const times = found && pageTimes(found);
      if (!found) free = name;
      else if (!times)
        this.#leaveAlone(name, 'it is damaged, or of a format that this version does not know');
      else {
        slots.push({ name, until: times.until });
        this.#since = Math.max(this.#since, times.since);
        this.#until = Math.max(this.#until, times.until);
      }
    }
    return { slots: slots.sort((a, b) => a.until - b.until), free };
  }

  async #openIfSound({ name }: Slot): Promise<OpenPage | undefined> {
    const { client, namespace } = this.#connection;
    const page = await client.get(ConfigMaps, { name, namespace });
    if (!page) return undefined;
    const { problem, textBytes = 0 } = decodePage(page);
    if (problem) {
      this.#leaveAlone(name, problem);
      return undefined;
    }
    return {
      name,
      resourceVersion: page.metadata?.resourceVersion,
      closedMembers: pageBytesOf(page),
      tail: '',
      textBytes,
    };
  }

  async #openNewest(beganAt: number): Promise<OpenPage> {
    const newest = (await this.#survey()).slots.at(-1);
    // If this leader has stored anything, someone has erased it since.
    if (!newest) this.lost(Math.max(beganAt, this.#storedAt));
    return (newest && (await this.#openIfSound(newest))) ?? this.#openNext();
  }

  /** Takes a page that is past the week, or else a new one, or else the oldest. */
  async #openNext(): Promise<OpenPage> {
    const { slots, free } = await this.#survey();
    const expiry = this.#connection.clock.now() - HISTORY_SPAN;
    const used = await this.#reuse(free ? slots.filter(({ until }) => until < expiry) : slots);
    if (used) return used;
    if (!free) throw new Error(`none of the ConfigMaps ${historyPageName('')}* is sound. Delete them.`);
    return { name: free, resourceVersion: undefined, ...BLANK };
  }

  /** Opens the first of these pages that is sound, and drops what it holds. */
  async #reuse(slots: readonly Slot[]): Promise<OpenPage | undefined> {
    for (const slot of slots) {
      const page = await this.#openIfSound(slot);
      if (!page) continue;
      this.lost(slot.until);
      return { ...page, ...BLANK };
    }
    return undefined;
  }

  #leaveAlone(configMap: string, problem: string): void {
    if (this.#reported.has(configMap)) return;
    this.#reported.add(configMap);
    this.#connection.logger.warn(
      { configMap, problem },
      'left a page of the history as it is, and will use others',
    );
  }
}
