import { formatDuration } from '../../model/duration.ts';
import { counted } from '../../model/messages.ts';
import { formatDollars, formatPrice } from '../../model/money.ts';
import { columns } from '../../report/plan-table.ts';
import { printable } from '../../report/printable.ts';
import type { HistoryEntry, HistoryReport } from './history.ts';

function summary({ entries, completeSince }: HistoryReport): string[] {
  const removals = entries.filter(({ event }) => event === 'removal');
  const launches = entries.length - removals.length;
  const evicted = removals.reduce((total, { evictedPods }) => total + evictedPods.length, 0);
  return [
    `${launches} ${launches === 1 ? 'launch' : 'launches'}, ${counted(removals.length, 'removal')} and ${counted(evicted, 'evicted pod')}.`,
    completeSince
      ? `The history is complete since ${completeSince}.`
      : 'No history was found, so removals are unknown. If Updraft runs in another namespace, give --updraft-namespace.',
  ];
}

const priceOfEntry = ({ hourlyPrice, priceIsGuess }: HistoryEntry): string =>
  hourlyPrice === null ? '-' : formatPrice(hourlyPrice) + (priceIsGuess ? ' (a guess)' : '');

function table(entries: readonly HistoryEntry[]): string[] {
  const rows = entries.map((entry) => {
    const { time, event, node, claim, pool, instanceType, totalCost, evictedPods, reason, message } = entry;
    const isRemoval = event === 'removal';
    const outcome = [
      isRemoval && totalCost !== null ? formatDollars(totalCost) : '-',
      isRemoval ? String(evictedPods.length) : '-',
    ];
    const name = node ?? (claim || entry.providerID);
    return [time, event, name, pool, instanceType, priceOfEntry(entry), ...outcome, `${reason}: ${message}`];
  });
  return columns([['TIME', 'EVENT', 'NODE', 'POOL', 'TYPE', 'PRICE', 'TOTAL', 'EVICTED', 'REASON'], ...rows]);
}

function details(entry: HistoryEntry, now: string): string[] {
  const { time, event, node, claim, pool, instanceType, capacityType, zone, totalCost, removedAt } = entry;
  const lifetime = formatDuration(Date.parse(removedAt ?? now) - Date.parse(entry.launchedAt));
  const cost = totalCost === null ? 'at an unknown price' : `and cost ${formatDollars(totalCost)}`;
  const lines = [`${entry.reason}: ${entry.message}`];
  if (event === 'launch')
    lines.push(`${capacityType} ${instanceType} in ${zone} at ${priceOfEntry(entry)}, ${entry.providerID}`);
  if (event === 'removal') lines.push(`It ran for ${lifetime} ${cost}.`);
  else if (!removedAt)
    lines.push(`It is still running, for ${lifetime} and ${formatDollars(totalCost ?? 0)} so far.`);
  lines.push(...entry.evictedPods.map((pod) => `evicted ${pod}`));
  const subject = node ? `node ${node}` : 'a machine that never joined';
  return [
    `${time}  ${event} of ${subject} (claim ${claim}, pool ${pool})`,
    ...lines.map((line) => `  ${line}`),
  ].map(printable);
}

/** Lists the newest `limit` entries. For one node it gives each entry in full, with the names of the evicted pods. */
export function historyText(
  report: HistoryReport,
  { node, limit }: { readonly node?: string | undefined; readonly limit: number },
): string {
  const shown = report.entries.slice(-limit);
  const older = report.entries.length - shown.length;
  const lines = [
    summary(report).join(' '),
    ...report.warnings.map((warning) => printable(`warning: ${warning}`)),
  ];
  if (older > 0)
    lines.push(`The newest ${shown.length} are shown. For the other ${older}, raise --limit or use -o json.`);
  if (shown.length > 0)
    lines.push(
      '',
      ...(node === undefined ? table(shown) : shown.flatMap((entry) => details(entry, report.time))),
    );
  else if (node !== undefined) lines.push(printable(`No entry matches a node or a claim named ${node}.`));
  return `${lines.join('\n')}\n`;
}
