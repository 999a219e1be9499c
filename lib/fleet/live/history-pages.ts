// The history is a ring of ConfigMaps, called pages. Each holds gzipped JSON Lines, one `HistoryRecord` to a line.
import { gunzipSync } from 'node:zlib';
import type { V1ConfigMap } from '@kubernetes/client-node';
import type { Wire } from '../../model/wire.ts';
import { describeError } from '../../runtime/logger.ts';
import { historyRecordSchema, type HistoryRecord } from '../history-records.ts';

export type HistoryPage = Wire<V1ConfigMap>;

/** The history holds at most `pages` × `pageBytes` compressed bytes. */
export interface HistorySize {
  readonly pages: number;
  readonly pageBytes: number;
}

export const HISTORY_SIZE: HistorySize = { pages: 64, pageBytes: 128 * 1024 };

/** Its value is the version of the format. */
export const HISTORY_LABEL = 'updraft.dev/history';
const VERSION = 'v1';
const KEY = 'records.jsonl.gz';
/** No record that is newer than this was dropped, as far as the writer of this page knew. */
const SINCE = 'updraft.dev/complete-since';
/** When the page was last written. */
const UNTIL = 'updraft.dev/written-at';
/** The leader reads pages too, so these two bound the time that a damaged one can take from it. */
export const MOST_PAGE_TEXT = 4 * 1024 * 1024;
const MOST_BAD_LINES = 100;

export const historyPageName = (index: number | ''): string => `updraft-history-${index}`;

export interface PageTimes {
  readonly since: number;
  readonly until: number;
}

/** Returns nothing for a page that is damaged or of another version. */
export function pageTimes({ metadata }: HistoryPage): PageTimes | undefined {
  const [since = NaN, until = NaN] = [SINCE, UNTIL].map((key) =>
    Date.parse(metadata?.annotations?.[key] ?? ''),
  );
  const isKnown = metadata?.labels?.[HISTORY_LABEL] === VERSION && !Number.isNaN(since + until);
  return isKnown ? { since, until } : undefined;
}

export const pageBytesOf = (page: HistoryPage): Buffer => Buffer.from(page.binaryData?.[KEY] ?? '', 'base64');

export function historyPage(metadata: HistoryPage['metadata'], times: PageTimes, bytes: Buffer): HistoryPage {
  const annotations = {
    [SINCE]: new Date(times.since).toISOString(),
    [UNTIL]: new Date(times.until).toISOString(),
  };
  return {
    metadata: { ...metadata, labels: { [HISTORY_LABEL]: VERSION }, annotations },
    binaryData: { [KEY]: bytes.toString('base64') },
  };
}

function parseLine(line: string): HistoryRecord | undefined {
  try {
    return historyRecordSchema.parse(JSON.parse(line));
  } catch {
    return undefined;
  }
}

/** Returns every record that can be read, and what is wrong with the rest. */
export function decodePage(page: HistoryPage): {
  records: HistoryRecord[];
  textBytes?: number;
  problem?: string;
} {
  const version = page.metadata?.labels?.[HISTORY_LABEL];
  if (version !== VERSION)
    return {
      records: [],
      problem: `its format is ${version || 'not stated'}, and this program reads ${VERSION}`,
    };
  let text: string;
  try {
    text = gunzipSync(pageBytesOf(page), { maxOutputLength: MOST_PAGE_TEXT }).toString();
  } catch (error) {
    return { records: [], problem: `its key ${KEY} is damaged (${describeError(error)})` };
  }
  const lines = text.split('\n').filter(Boolean);
  const records: HistoryRecord[] = [];
  for (const [index, line] of lines.entries()) {
    if (index - records.length >= MOST_BAD_LINES) break;
    const record = parseLine(line);
    if (record) records.push(record);
  }
  if (records.length < lines.length)
    return {
      records,
      problem: `${lines.length - records.length} of its ${lines.length} records cannot be read`,
    };
  return pageTimes(page)
    ? { records, textBytes: Buffer.byteLength(text) }
    : { records, problem: `its annotation ${SINCE} or ${UNTIL} is not a time` };
}
