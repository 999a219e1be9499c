import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { formatDuration } from '../../model/duration.ts';
import { counted } from '../../model/messages.ts';
import { formatDollars } from '../../model/money.ts';
import type { ReplayReport } from '../../replay/result.ts';
import { HOUR, MINUTE } from '../../runtime/clock.ts';
import { againstRecorded, relation, replayFigures } from '../replay-text.ts';
import { markup, type Markup } from './markup.ts';
import { costPanel, folded, page, warningNotes } from './page.ts';
import { floorsOf, replayCharts, type TitledChart } from './replay-charts.ts';

const REPLAY_STYLE = `
:root { --first: #2563c9; --second: #d9692e; --recorded: #b0359b; --floor: #7c879a; --demand: #1c9a80; }
@media (prefers-color-scheme: dark) {
  :root { --first: #7fb0ff; --second: #f0a030; --recorded: #ee6fbf; --floor: #8793a6; --demand: #3cc7a8; }
}
.cost { grid-template-columns: fit-content(40%) 1fr auto; }
${['first', 'second', 'recorded', 'floor'].map((name) => `.${name} { fill: var(--${name}); }`).join('\n')}
.hint { color: var(--soft); font-size: 13px; margin: -6px 0 10px; }
figure + figure { margin-top: 12px; padding-top: 12px; border-top: 1px solid var(--line); }
figure header { display: flex; justify-content: space-between; align-items: baseline; gap: 12px; }
figure p, figure time { color: var(--soft); font-size: 13px; }
figure time { flex: none; }
[data-chart] { overflow: hidden; }
.u-legend, .u-legend tbody { display: flex; flex-wrap: wrap; gap: 0 12px; font-size: 13px; text-align: left; }
.u-legend .u-series { display: flex; gap: 6px; margin: 0; }
.u-legend .u-series:first-child, .u-inline.u-live th::after { display: none; }
.u-legend .u-series > * { border: 0; padding: 0; }
.u-legend th { display: flex; align-items: center; font-weight: 400; }
.u-legend .u-marker { flex: none; width: 10px; height: 10px; margin-right: 6px; border-radius: 3px; }
.u-legend .u-value { flex: none; min-width: 5em; font-weight: 600; }
.u-select { background: color-mix(in srgb, var(--accent) 20%, transparent); }
.totals { max-width: 640px; }
.figures td + td { white-space: nowrap; }
.figures th { min-width: 8em; }
.figures td + td, .figures th + th { text-align: right; padding: 6px 0 6px 16px; }
.figures tr:first-child td { border-top: 0; }
@media (max-width: 600px) {
  main { padding-inline: 12px; }
  h1 { font-size: 21px; }
  .panel { padding-inline: 10px; }
  .u-legend .u-value { min-width: 4em; }
  figure:not(:first-of-type) time { display: none; }
}
`;

const SHOWN_NOTES = 5;
const require = createRequire(import.meta.url);
const read = (file: string | URL): string => readFileSync(file, 'utf8');

/** uPlot with its licence, and then the page's own script as the build compiled it. */
function script(): string {
  return [
    `/* uPlot\n\n${read(require.resolve('uplot/LICENSE'))}*/`,
    read(require.resolve('uplot/dist/uPlot.iife.min.js')),
    read(new URL('../browser/charts.js', import.meta.url)),
    // A browser reads every line break as \n before it checks the script's hash.
  ]
    .join('\n')
    .replaceAll('\r\n', '\n');
}

function headlineOf({ runs: [first, second] }: ReplayReport): string {
  if (!first) return '';
  const { cost, neverRan } = first.result;
  const caveat = neverRan > 0 || second?.result.neverRan ? ', but some pods never ran' : '';
  if (second) return `${second.name} costs ${relation(second.result.cost, cost)} ${first.name}${caveat}.`;
  const paid = againstRecorded(first.result);
  return `With Updraft this trace costs ${formatDollars(cost)}${paid ? `, ${paid}` : ''}${caveat}.`;
}

function formatSpan(span: number): string {
  const days = Math.round(span / (24 * HOUR));
  return days >= 3
    ? `${days} days`
    : formatDuration(span >= HOUR ? Math.round(span / MINUTE) * MINUTE : span);
}

function costs(report: ReplayReport): Markup {
  const { runs } = report;
  const recorded = runs[0]?.result.recordedCost;
  const bars = [
    ...(recorded === undefined ? [] : [{ label: 'Recorded Nodes', style: 'recorded', value: recorded }]),
    ...runs.map(({ name, result }, index) => ({
      label: runs.length > 1 ? name : 'Updraft',
      style: index === 0 ? 'first' : 'second',
      value: result.cost,
    })),
    ...floorsOf(runs).map(({ label, result }) => ({ label, style: 'floor', value: result.floor })),
  ];
  const floor =
    'No autoscaler could beat the floor, which pays only for running pods and may buy part of a node.';
  const played = runs
    .slice(0, 1)
    .map(
      ({ result: { pods, start, end } }) =>
        `Replayed ${counted(pods, 'pod')} of ${report.trace}, over ${formatSpan(end - start)}.`,
    );
  return costPanel(bars, formatDollars, [[...played, floor].join(' ')]);
}

function figure({ title, chart, blank }: TitledChart): Markup {
  if (blank && chart.series.every(({ values }) => values.every((value) => value === null)))
    return markup`<figure><h3>${title}</h3><p>${blank}</p></figure>\n`;
  return markup`<figure><header><h3>${title}</h3><time></time></header>
<div role="img" aria-label="${title}" data-chart="${JSON.stringify(chart)}"></div><figcaption></figcaption></figure>\n`;
}

function overTime({ runs }: ReplayReport): Markup {
  const { axis, step, charts } = replayCharts(runs);
  return markup`<h2>Over time</h2>
<p class="hint">Each step is ${formatDuration(step)}, and times ${axis.isDated ? 'are in UTC' : 'count from the start'}. Drag to zoom in, and double-click to zoom out.</p>
<noscript><p class="note">The charts need JavaScript.</p></noscript>
<section class="panel" data-axis="${JSON.stringify(axis)}">${charts.map(figure)}</section>`;
}

function totals({ runs }: ReplayReport): Markup {
  const names =
    runs.length > 1 && markup`<tr><th></th>${runs.map(({ name }) => markup`<th>${name}</th>`)}</tr>`;
  const rows = replayFigures(runs).map(
    (cells) => markup`<tr>${cells.map((cell) => markup`<td>${cell}</td>`)}</tr>`,
  );
  return markup`<h2>Totals</h2><div class="panel totals"><table class="figures">${names}${rows}</table></div>`;
}

function neverRan({ runs }: ReplayReport): (Markup | false)[] {
  return runs.map(({ name, result }) => {
    const notes = folded(result.unplaced, SHOWN_NOTES, 'notes', ({ pods, example, reason }) => {
      const others = pods > 1 && ` and ${pods - 1} more`;
      return markup`<div class="note unplaced"><h3>${example}${others}</h3><p>${reason}</p></div>`;
    });
    return (
      result.neverRan > 0 &&
      markup`<h2>${counted(result.neverRan, 'pod')} never ran${runs.length > 1 && ` with ${name}`}</h2>${notes}`
    );
  });
}

export function replayPage(report: ReplayReport): string {
  return page({
    title: 'Updraft replay',
    headline: headlineOf(report),
    style: read(require.resolve('uplot/dist/uPlot.min.css')) + REPLAY_STYLE,
    script: script(),
    body: markup`${costs(report)}
${neverRan(report)}
${overTime(report)}
${totals(report)}
${warningNotes(report.warnings)}
<footer>Played on a virtual clock. Nothing was launched.</footer>`,
  });
}
