// A replay's totals, as a table and as JSON.
import { formatDuration } from '../model/duration.ts';
import { counted } from '../model/messages.ts';
import { formatDollars } from '../model/money.ts';
import type { ReplayReport, ReplayResult } from '../replay/result.ts';
import { columns } from './plan-table.ts';
import { printable, printableJson } from './printable.ts';

const MOST_REASONS = 10;

const seconds = (amount: number): string => `${amount.toFixed(1)}s`;

const FIGURES: readonly (readonly [string, (result: ReplayResult) => string | false])[] = [
  ['Cost', ({ cost }) => formatDollars(cost)],
  ['Floor', ({ floor }) => formatDollars(floor)],
  ['Cost over floor', ({ cost, floor }) => floor > 0 && (cost / floor).toFixed(2)],
  ['Recorded cost', ({ recordedCost }) => recordedCost !== undefined && formatDollars(recordedCost)],
  ['Node hours', ({ nodeHours }) => nodeHours.toFixed(1)],
  ['Launches', ({ launches }) => String(launches)],
  ['Evictions', ({ evictions }) => String(evictions)],
  ['Mean wait', ({ waitSeconds }) => seconds(waitSeconds.mean)],
  ['95th percentile wait', ({ waitSeconds }) => seconds(waitSeconds.p95)],
  ['Pods that never ran', ({ neverRan }) => String(neverRan)],
  ['Replicas withdrawn unstarted', ({ withdrawn }) => withdrawn > 0 && String(withdrawn)],
];

/** `12.5% less than` */
export function relation(cost: number, other: number): string {
  if (other === 0) return cost === 0 ? 'the same as' : 'more than';
  const percent = Math.abs((cost / other - 1) * 100).toFixed(1);
  return percent === '0.0' ? 'the same as' : `${percent}% ${cost < other ? 'less' : 'more'} than`;
}

/** `12.5% less than the recorded Nodes did`, if the result has their cost. */
export function againstRecorded({ cost, recordedCost, unpricedNodes }: ReplayResult): string | undefined {
  if (recordedCost === undefined) return undefined;
  const without =
    unpricedNodes > 0 ? `, not counting ${counted(unpricedNodes, 'Node')} of unknown price` : '';
  return `${relation(cost, recordedCost)} the recorded Nodes did${without}`;
}

function summary({ trace, runs: [first, second] }: ReplayReport): string[] {
  if (!first) return [];
  const { pods, start, end, cost } = first.result;
  const lines = [`Replayed ${counted(pods, 'pod')} of ${trace}, over ${formatDuration(end - start)}.`];
  const paid = againstRecorded(first.result);
  if (paid) lines.push(`${first.name} costs ${paid}.`);
  if (second) lines.push(`${second.name} costs ${relation(second.result.cost, cost)} ${first.name}.`);
  if (lines.length > 1 && (first.result.neverRan > 0 || second?.result.neverRan))
    lines.push('Pods that never ran cost nothing, so these bills are not for the same work.');
  return lines;
}

function unplaced({ runs }: ReplayReport): string[] {
  return runs.flatMap(({ name, result }) => {
    const where = runs.length > 1 ? ` with ${name}` : '';
    const unshown = result.unplaced.slice(MOST_REASONS).reduce((total, { pods }) => total + pods, 0);
    return [
      ...result.unplaced
        .slice(0, MOST_REASONS)
        .flatMap(({ pods, example, reason }) => [
          `${counted(pods, 'pod')} never ran${where}, such as ${example}:`,
          `  ${reason}`,
        ]),
      ...(unshown > 0 ? [`${unshown} more never ran${where}, for reasons that -o json lists.`] : []),
    ];
  });
}

/** A row for each total: its name, and its value in each run. */
export function replayFigures(runs: ReplayReport['runs']): string[][] {
  return FIGURES.flatMap(([label, figure]) => {
    const cells = runs.map(({ result }) => figure(result));
    return cells.some(Boolean) ? [[label, ...cells.map((cell) => cell || '-')]] : [];
  });
}

export function replayTable(report: ReplayReport): string {
  const { runs, warnings } = report;
  const rows = replayFigures(runs);
  const table = columns(runs.length > 1 ? [['', ...runs.map(({ name }) => name)], ...rows] : rows);
  const sections = [
    table,
    unplaced(report),
    warnings.map((warning) => `Warning: ${warning}`),
    summary(report),
  ];
  return `${sections
    .map((lines) => lines.map(printable).join('\n'))
    .filter(Boolean)
    .join('\n\n')}\n`;
}

function totals(result: ReplayResult): object {
  const { cost, floor, nodeHours, launches, evictions, pods, neverRan, waitSeconds, recordedCost } = result;
  return {
    cost,
    floor,
    nodeHours,
    launches,
    evictions,
    pods,
    neverRan,
    withdrawn: result.withdrawn,
    waitSeconds,
    recordedCost,
    unplaced: result.unplaced,
  };
}

/** Scripts rely on these keys. The run with the files of `--compare` is under `compare`. */
export function replayJson({ runs: [first, second], warnings }: ReplayReport): string {
  return printableJson({
    ...(first && totals(first.result)),
    compare: second && totals(second.result),
    warnings,
  });
}
