import { pushTo } from '../../model/grouped.ts';
import { counted, someOf } from '../../model/messages.ts';
import { formatPrice } from '../../model/money.ts';
import { columns } from '../../report/plan-table.ts';
import { printable } from '../../report/printable.ts';
import type { DiffNode, FleetDiff } from './diff.ts';

const MOST_ROWS = 50;

/** One line for each distinct text, with the names that it holds for. */
function grouped<T>(
  heading: string,
  items: readonly T[],
  entry: (item: T) => [name: string, text?: string],
): string[] {
  const byText = new Map<string, string[]>();
  for (const [name, text] of items.map(entry)) if (text) pushTo(byText, text, name);
  const lines = [...byText].map(([text, names]) => `  ${someOf(names)}: ${text}`);
  const more = lines.length > MOST_ROWS ? [`  and ${lines.length - MOST_ROWS} more`] : [];
  return lines.length > 0 ? [heading, ...lines.slice(0, MOST_ROWS), ...more] : [];
}

function table(nodes: readonly DiffNode[]): string[] {
  if (nodes.length === 0) return [];
  const rows = nodes
    .slice(0, MOST_ROWS)
    .map(({ node, pool, evictions, field = '', reason }) => [node, pool, String(evictions), field, reason]);
  const more = nodes.length > MOST_ROWS ? [`and ${nodes.length - MOST_ROWS} more, which -o json lists`] : [];
  return [...columns([['NODE', 'POOL', 'EVICTS', 'FIELD', 'REASON'], ...rows]), ...more];
}

function bill({ presentHourlyCost, hourlyCost }: FleetDiff): string {
  const present = formatPrice(presentHourlyCost);
  if (hourlyCost === null)
    return `The bill is ${present}. The new bill, and which pods would be stranded, are not known.`;
  return hourlyCost === presentHourlyCost
    ? `The bill stays at ${present}.`
    : `The bill goes from ${present} to ${formatPrice(hourlyCost)}.`;
}

export function diffText(diff: FleetDiff): string {
  const { summary, replaced, unplaced, unknown, alreadyOutdated, spared, budgets, warnings } = diff;
  const paces = Object.entries(budgets).filter(([, nodes]) => nodes > 0);
  const sections = [
    [summary, bill(diff)],
    table(replaced),
    paces.map(([pool, nodes]) => `The budgets of pool ${pool} let ${counted(nodes, 'node')} go at a time.`),
    grouped('These nodes would wait:', replaced, ({ node, heldBy }) => [node, heldBy]),
    grouped('These pods would have nowhere to go:', unplaced, ({ pod, reason }) => [pod, reason]),
    grouped('Only their provider can tell whether these nodes are replaced:', unknown, ({ node, field }) => [
      node,
      field,
    ]),
    grouped('These nodes are outdated already, and are not counted:', alreadyOutdated, ({ node, reason }) => [
      node,
      reason,
    ]),
    grouped('These outdated nodes would be kept:', spared, (node) => [
      node,
      'the change makes it current again',
    ]),
    warnings.map((warning) => `warning: ${warning}`),
  ];
  return `${sections
    .filter((lines) => lines.length > 0)
    .map((lines) => lines.map(printable).join('\n'))
    .join('\n\n')}\n`;
}
