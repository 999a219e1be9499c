// The files of the live page, none of which holds anything from the cluster.
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { markup, type Markup } from '../../report/page/markup.ts';
import { STYLE } from '../../report/page/style.ts';
import { LIVE_STYLE } from './style.ts';

const ICON = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 16 16"><rect width="16" height="16" rx="4" fill="#2563c9"/>
<path d="M4 8l4-4 4 4M4 12l4-4 4 4" fill="none" stroke="#fff" stroke-width="1.8"/></svg>`;

/** Stripes at different angles tell the parts of a bar apart without their colours. */
const stripes = (id: string, angle: number): Markup =>
  markup`<pattern id="${id}" width="5" height="5" patternUnits="userSpaceOnUse" patternTransform="rotate(${angle})"><rect width="5" height="5"/><rect width="2.5" height="5"/></pattern>`;

const shell = (context: string): Markup => markup`<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Updraft</title>
<link rel="icon" href="icon.svg">
<link rel="stylesheet" href="style.css">
<script defer src="uplot.js"></script>
<script defer src="idiomorph.js"></script>
<script type="module" src="live.js"></script>
</head>
<body>
<svg class="patterns" aria-hidden="true">${stripes('balloon', 45)}${stripes('booting', 0)}${stripes('missing', -45)}</svg>
<div id="notice" role="alert"></div>
<main>
<header class="top"><h1><small>Updraft status <span>${context}</span></small><span id="headline">Reading the cluster…</span></h1>
<span id="pulse" class="badge quiet">Connecting</span></header>
<noscript><p class="note">This page needs JavaScript.</p></noscript>
<section id="trouble" aria-label="What needs a look"></section>
<div class="columns" hidden>
<div class="column">
<section class="panel"><header><h2>The bill</h2><span id="reading" class="soft"></span>
<div id="spans" role="group" aria-label="How far back the chart goes"><button data-span="hour">Hour</button><button data-span="day">Day</button><button data-span="week">Week</button></div></header>
<div id="split"></div><div id="chart" role="img" aria-label="The bill over time"></div></section>
<section class="panel" id="node-panel"><header><h2>Nodes</h2>
<input id="filter" type="search" maxlength="200" autocomplete="off" spellcheck="false" aria-label="Filter the nodes" placeholder="Filter by node, pool, type, device or pod">
<select id="order" aria-label="Order of the nodes"><option value="trouble">Trouble first</option><option value="price">Highest price first</option><option value="idle">Most idle cost first</option></select></header>
<div id="nodes"></div></section>
</div>
<div class="column side">${['pools', 'pending', 'devices', 'balloons'].map((id) => markup`<section class="panel" id="${id}"></section>`)}</div>
</div>
<aside id="drawer" aria-label="The node's details" hidden><button id="close">Close</button><div id="details"></div></aside>
<footer>This page only reads the cluster. <kbd>/</kbd> filters, <kbd>↑</kbd> <kbd>↓</kbd> or <kbd>j</kbd> <kbd>k</kbd> move through the nodes, <kbd>Enter</kbd> opens one, and <kbd>Esc</kbd> closes it.</footer>
</main>
</body>
</html>
`;

const require = createRequire(import.meta.url);
const read = (file: string | URL): string => readFileSync(file, 'utf8');

/** By name. `context` is the kubeconfig's name for the cluster, and `scripts` is where the build put the page's own. */
export function livePageFiles(
  context: string,
  scripts = new URL('../../report/browser/', import.meta.url),
): Map<string, string> {
  return new Map([
    ['index.html', shell(context).source],
    ['icon.svg', ICON],
    ['style.css', read(require.resolve('uplot/dist/uPlot.min.css')) + STYLE + LIVE_STYLE],
    ['uplot.js', read(require.resolve('uplot/dist/uPlot.iife.min.js'))],
    ['idiomorph.js', read(require.resolve('idiomorph/dist/idiomorph.min.js'))],
    ...['live.js', 'bill-chart.js'].map((name) => [name, read(new URL(name, scripts))] as const),
  ]);
}
