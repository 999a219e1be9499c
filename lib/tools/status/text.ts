import { compareText } from '../../model/digest.ts';
import { formatDuration } from '../../model/duration.ts';
import { groupBy } from '../../model/grouped.ts';
import { counted, someOf } from '../../model/messages.ts';
import { formatPrice } from '../../model/money.ts';
import { formatAmount } from '../../model/quantity.ts';
import { bar, columns } from '../../report/plan-table.ts';
import { printable } from '../../report/printable.ts';
import type { NodeStatus } from './nodes.ts';
import type { Status } from './status.ts';

const section = (heading: string[], rows: string[][]): string[] =>
  rows.length > 0 ? columns([heading, ...rows]) : [];

const leftOut = (count: number, noun: string): string[] =>
  count > 0 ? [`... and ${counted(count, `more ${noun}`)}. Raise --limit, or use -o json.`] : [];

function headline({ time, stale, nodes, pools, pending }: Status): string[] {
  const states = groupBy(nodes, ({ state }) => state).map((alike) => `${alike.length} ${alike[0].state}`);
  const cost = formatPrice(pools.reduce((total, { hourlyCost }) => total + hourlyCost, 0));
  const guess = nodes.some(({ priceIsGuess }) => priceIsGuess) ? ', which includes a guess' : '';
  const fleet = counted(nodes.length, 'node') + (states.length > 0 ? ` (${states.join(', ')})` : '');
  return [
    `${time}  ${fleet}, ${counted(pending.length, 'pending pod')}. The pools cost ${cost}${guess}.`,
    ...(stale ? ['A watch is broken, so this may be out of date. Trying again.'] : []),
  ];
}

function costs({ pools, commitments }: Status): string[] {
  const rows = pools.map(({ name, nodes, replicas, hourlyCost, used, balloon, booting, idle }) => [
    name,
    replicas === undefined ? String(nodes) : `${nodes}/${replicas}`,
    ...[hourlyCost, used, balloon, booting, idle].map(formatPrice),
  ]);
  return [
    ...section(['POOL', 'NODES', 'COST', 'USED', 'BALLOON', 'BOOTING', 'IDLE'], rows),
    ...commitments.map(({ overlay, hourly, left }) =>
      printable(`Commitment ${overlay}: ${formatPrice(left)} left of ${formatPrice(hourly)}.`),
    ),
  ];
}

/** Pauses, rolls, breakers and blocked drains, each with its age. */
function activity({ time, pauses, rolls, breakers, blockedDrains }: Status, limit: number): string[][] {
  const age = (since: string | null): string =>
    since ? formatDuration(Date.parse(time) - Date.parse(since)) : '-';
  const holds = rolls.flatMap(({ pool, heldBy }) => (heldBy ? [{ pool, ...heldBy }] : []));
  const states = [
    ...pauses.map(({ pool, since, message }) => [pool, 'paused', age(since), message]),
    ...rolls.map(({ pool, since, message }) => [pool, 'rolling', age(since), message]),
    ...holds.map(({ pool, since, message }) => [pool, 'roll held', age(since), message]),
    ...breakers
      .slice(0, limit)
      .map(({ pool, kind, since, message }) => [pool, `${kind} breaker`, age(since), message]),
  ].sort(([a = ''], [b = '']) => compareText(a, b));
  const drains = blockedDrains
    .slice(0, limit)
    .map(({ node, claim, pool, since, cause, message }) => [node ?? claim, pool, age(since), cause, message]);
  return [
    [...section(['POOL', 'STATE', 'FOR', 'DETAIL'], states), ...leftOut(breakers.length - limit, 'breaker')],
    [
      ...section(['BLOCKED DRAIN', 'POOL', 'FOR', 'CAUSE', 'DETAIL'], drains),
      ...leftOut(blockedDrains.length - limit, 'blocked drain'),
    ],
  ];
}

function nodeRow(node: NodeStatus): string[] {
  const { name, pool, instanceType, state, hourlyPrice, allocatable, requested } = node;
  const usage = (resource: string): string =>
    bar((requested[resource] ?? 0) / (allocatable[resource] || Infinity));
  const devices = node.devices.map(
    (device) =>
      `${device.name} ${formatAmount(device.name, device.reported)}/${formatAmount(device.name, device.promised)}`,
  );
  const price =
    hourlyPrice === null ? '-' : formatPrice(hourlyPrice) + (node.priceIsGuess ? ' (a guess)' : '');
  const identity = [
    name,
    pool ?? '-',
    instanceType ?? '-',
    node.outdated ? `${state}, outdated` : state,
    price,
  ];
  return [...identity, String(node.pods), usage('cpu'), usage('memory'), devices.join(', ')];
}

function nodeTable({ nodes }: Status, limit: number): string[] {
  const shown = nodes.slice(0, limit);
  const heading = [
    'NODE',
    'POOL',
    'TYPE',
    'STATE',
    'PRICE',
    'PODS',
    'CPU',
    'MEMORY',
    'DEVICES (REPORTED/PROMISED)',
  ];
  const [head, ...lines] = section(heading, shown.map(nodeRow));
  const withNotes = lines.flatMap((line, i) => {
    const note = shown[i]?.waitingFor;
    return note ? [line, printable(`  waiting: ${note}`)] : [line];
  });
  return head ? [head, ...withNotes, ...leftOut(nodes.length - limit, 'node')] : [];
}

function pendingList({ pending }: Status, limit: number): string[] {
  const groups = groupBy(pending, ({ message }) => message);
  const lines = groups
    .slice(0, limit)
    .flatMap((alike) => [
      `${someOf(alike.map(({ pod }) => pod))} (${alike[0].outcome})`,
      `  ${alike[0].message}`,
    ]);
  return lines.length > 0
    ? ['PENDING', ...lines.map(printable), ...leftOut(groups.length - limit, 'reason')]
    : [];
}

/** Lists at most `limit` nodes, and as many reasons for pending pods. The totals cover everything. */
export function statusText(status: Status, limit: number): string {
  const parts = [
    headline(status),
    costs(status),
    ...activity(status, limit),
    pendingList(status, limit),
    nodeTable(status, limit),
  ];
  return `${parts.flatMap((lines) => (lines.length > 0 ? [lines.join('\n')] : [])).join('\n\n')}\n`;
}

/** One frame that replaces the last. It is cut to the window, as scrolling would lose the top. */
export function screenful(text: string, window: { readonly rows: number; readonly columns: number }): string {
  const lines = text.trimEnd().split('\n');
  const height = (line: string): number => Math.ceil(line.length / window.columns) || 1;
  let room = window.rows - 2;
  const shown = lines.filter((line) => (room -= height(line)) >= 0);
  if (shown.length < lines.length) shown.push(`... and ${counted(lines.length - shown.length, 'more line')}`);
  return `\x1b[H\x1b[J${shown.join('\n')}\n`;
}
