import { NodeClaims } from '../../api/node-claim.ts';
import { readClaim } from '../../capacity/claim-record.ts';
import {
  HISTORY_SPAN,
  machineFacts,
  type HistoryRecord,
  type MachineFacts,
} from '../../fleet/history-records.ts';
import { decodePage, HISTORY_LABEL, historyPageName, pageTimes } from '../../fleet/live/history-pages.ts';
import { ConfigMaps } from '../../kube/builtin-types.ts';
import type { ApiClient } from '../../kube/client.ts';
import { isNotFound } from '../../kube/errors.ts';
import { identify } from '../../kube/resource-type.ts';
import { compareText } from '../../model/digest.ts';
import { getOrInsert } from '../../model/grouped.ts';
import { roundPrice } from '../../model/money.ts';
import { HOUR, SECOND, timestamp } from '../../runtime/clock.ts';

export interface HistoryEntry extends Omit<MachineFacts, 'launch' | 'launchedAt' | 'priceIsGuess'> {
  readonly time: string;
  readonly event: 'launch' | 'removal';
  readonly reason: string;
  readonly message: string;
  readonly priceIsGuess: boolean;
  readonly launchedAt: string;
  /** It is null while the machine runs. */
  readonly removedAt: string | null;
  /** Dollars from the launch to the removal, or until now. */
  readonly totalCost: number | null;
  /** As `namespace/name`. A launch has none. */
  readonly evictedPods: readonly string[];
}

export interface HistoryReport {
  readonly time: string;
  /** No entry is missing from this time on, unless `warnings` says so. It is null if nothing was ever recorded. */
  readonly completeSince: string | null;
  readonly warnings: readonly string[];
  /** The oldest comes first. */
  readonly entries: readonly HistoryEntry[];
}

export interface HistoryQuery {
  /** The name of a node or of a claim. */
  readonly node?: string | undefined;
  readonly pool?: string | undefined;
  readonly reason?: string | undefined;
  /** An instant. */
  readonly since?: number | undefined;
}

type Removal = Extract<HistoryRecord, { type: 'removal' }>;
type Reader = Pick<ApiClient, 'list'>;

async function runningMachines(client: Reader, warnings: string[]): Promise<MachineFacts[]> {
  // The history outlasts an uninstall, which takes the CRD.
  const claims = await client.list(NodeClaims).catch((error: unknown) => {
    if (isNotFound(error)) return [];
    throw error;
  });
  return claims.flatMap((claim) => {
    try {
      return machineFacts(readClaim(claim)) ?? [];
    } catch {
      warnings.push(`NodeClaim ${identify(claim).name} cannot be read, so its launch is left out.`);
      return [];
    }
  });
}

function entriesOf(machine: MachineFacts | Removal, evicted: Iterable<string>, now: number): HistoryEntry[] {
  const { id, claim, node, pool, providerID, instanceType, zone, capacityType, hourlyPrice, launch } =
    machine;
  const end = 'removal' in machine ? machine : undefined;
  const hours = Math.max(0, (end?.at ?? now) - machine.launchedAt) / HOUR;
  const launchedAt = timestamp(machine.launchedAt);
  const facts = {
    id,
    claim,
    node,
    pool,
    providerID,
    instanceType,
    zone,
    capacityType,
    hourlyPrice,
    launchedAt,
    priceIsGuess: machine.priceIsGuess ?? false,
    removedAt: end ? timestamp(end.at) : null,
    totalCost: hourlyPrice === null ? null : roundPrice(hourlyPrice * hours),
  };
  const entries: HistoryEntry[] = [];
  if (launch) entries.push({ time: launchedAt, event: 'launch', ...launch, ...facts, evictedPods: [] });
  if (end) {
    const evictedPods = [...evicted].sort();
    entries.push({ time: timestamp(end.at), event: 'removal', ...end.removal, ...facts, evictedPods });
  }
  return entries;
}

/** Reads the last week's launches and removals. A query for one node also finds its launch, however long ago that was. */
export async function readHistory(
  { client, namespace, now }: { readonly client: Reader; readonly namespace: string; readonly now: number },
  query: HistoryQuery = {},
): Promise<HistoryReport> {
  const warnings: string[] = [];
  // A removal is recorded before its claim goes, so the claims are read first.
  const running = await runningMachines(client, warnings);
  const pages = await client.list(ConfigMaps, { namespace, labelSelector: HISTORY_LABEL });

  const removals = new Map<string, Removal>();
  const evicted = new Map<string, Set<string>>();
  const starts: number[] = [];
  for (const page of pages) {
    const name = page.metadata?.name ?? '';
    if (!name.startsWith(historyPageName(''))) continue;
    const { records, problem } = decodePage(page);
    if (problem)
      warnings.push(`Entries may be missing because of ConfigMap ${namespace}/${name}: ${problem}.`);
    const times = pageTimes(page);
    if (times) starts.push(times.since);
    for (const record of records) {
      if (record.type === 'evictions')
        for (const pod of record.pods) getOrInsert(evicted, record.id, () => new Set()).add(pod);
      // A leader may repeat the last step of the one before it, and the first record has the true time.
      else if (record.at < (removals.get(record.id)?.at ?? Infinity)) removals.set(record.id, record);
    }
  }

  const weekAgo = now - HISTORY_SPAN;
  const from = timestamp(Math.max(query.since ?? 0, query.node === undefined ? weekAgo : 0));
  const entries = [...removals.values(), ...running.filter(({ id }) => !removals.has(id))]
    .filter(({ node, claim }) => query.node === undefined || query.node === node || query.node === claim)
    .filter(({ pool }) => query.pool === undefined || query.pool === pool)
    .flatMap((machine) => entriesOf(machine, evicted.get(machine.id) ?? [], now))
    .filter(({ time }) => time >= from)
    .filter(({ reason }) => query.reason === undefined || query.reason.toLowerCase() === reason.toLowerCase())
    .sort((a, b) => compareText(a.time, b.time));
  const start = Math.ceil(Math.max(weekAgo, ...starts) / SECOND) * SECOND;
  const completeSince = starts.length > 0 ? timestamp(start) : null;
  return { time: timestamp(now), completeSince, warnings, entries };
}
