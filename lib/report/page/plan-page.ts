import { groupBy } from '../../model/grouped.ts';
import { counted, someOf } from '../../model/messages.ts';
import { formatPrice } from '../../model/money.ts';
import { cachedImageRows } from '../cached-images.ts';
import type { PlanReport, PresentNode, RepackReport } from '../plan-report.ts';
import {
  againstBound,
  headline,
  isOnlyRepack,
  launchTexts,
  overlayRows,
  presentPriceText,
  priceText,
  repackDetails,
  repackHeadline,
  unplacedByReason,
} from '../wording.ts';
import { layoutsOf, type NodeLayout } from './layouts.ts';
import { markup, type Markup } from './markup.ts';
import { nodeCard, type Card, type Palette } from './node-card.ts';
import { costPanel, folded, page, warningNotes } from './page.ts';
import { COLOUR_COUNT } from './style.ts';

/** Of each list, so many are in view. */
const SHOWN = { cards: 24, notes: 5 };

function cost(report: PlanReport): Markup | false {
  const { nodes, hourlyCost, lowerBound } = report;
  const bars = [
    { label: 'This plan', style: 'spent', value: hourlyCost },
    { label: 'Lower bound', style: 'overhead', value: lowerBound },
  ];
  return nodes.length > 0 && costPanel(bars, formatPrice, [againstBound(report)]);
}

function unplaced(report: PlanReport): Markup | false {
  const notes = folded(
    unplacedByReason(report),
    SHOWN.notes,
    'notes',
    ({ reason, pods }) => markup`<div class="note unplaced"><h3>${someOf(pods)}</h3><p>${reason}</p></div>`,
  );
  return (
    report.unplaced.length > 0 &&
    markup`<h2>Cannot place ${counted(report.unplaced.length, 'pod')}</h2>${notes}`
  );
}

/** The layouts that cost most come first. */
function newCards(planned: PlanReport['nodes'], report: PlanReport): Card[] {
  const layouts = layoutsOf(planned, report, ({ shape, hourlyPrice }) => [
    shape.pool,
    shape.instanceType,
    shape.capacityType,
    hourlyPrice,
  ]);
  return layouts
    .sort((a, b) => b.nodes.length * b.nodes[0].hourlyPrice - a.nodes.length * a.nodes[0].hourlyPrice)
    .map(({ nodes, runs }) => {
      const [{ shape }] = nodes;
      const zones = [...new Set(nodes.map((node) => node.shape.zone))];
      return {
        nodes,
        runs,
        title: shape.instanceType,
        price: `${priceText(nodes[0])}${nodes.length > 1 ? ' each' : ''}`,
        details: `${shape.capacityType} · ${someOf(zones)}`,
        capacity: shape.capacity,
        tenants: 'DaemonSets',
      };
    });
}

function existingCards(report: PlanReport): Card[] {
  return layoutsOf(report.existing, report, () => '').map((layout) => ({
    ...layout,
    title: layout.nodes.length > 1 ? 'existing node' : layout.nodes[0].name,
    price: '',
    details: '',
    capacity: {},
    tenants: 'Already there',
  }));
}

function gallery(heading: string, cards: readonly Card[], palette: Palette): Markup | false {
  const [first] = cards;
  if (!first) return false;
  return markup`<h2>${heading}</h2>
<ul class="keys"><li>Each coloured block is a pod.</li><li><i class="tenants"></i>${first.tenants}</li><li><i class="free"></i>Free</li>
${'cpu' in first.capacity && markup`<li><i class="overhead"></i>Overhead: capacity that pods cannot request</li>`}</ul>
${folded(cards, SHOWN.cards, 'nodes', (card) => nodeCard(card, palette))}`;
}

function removedCards(removed: readonly PresentNode[], report: PlanReport): Card[] {
  const total = ({ nodes }: NodeLayout<PresentNode>): number => nodes.length * (nodes[0].hourlyPrice ?? 0);
  return layoutsOf(removed, report, (node) => [node.instanceType, node.capacityType, node.hourlyPrice])
    .sort((a, b) => total(b) - total(a))
    .map(({ nodes, runs }) => ({
      nodes,
      runs,
      title: nodes[0].instanceType || 'unknown type',
      price: `${presentPriceText(nodes[0])}${nodes.length > 1 ? ' each' : ''}`,
      details: nodes[0].capacityType,
      capacity: {},
      tenants: 'DaemonSets',
    }));
}

function keptNodes({ kept }: RepackReport): Markup | false {
  const notes = folded(
    groupBy(kept, ({ reason }) => reason),
    SHOWN.cards,
    'notes',
    (alike) => {
      const nodes = alike.map((node) => `${node.name} (${presentPriceText(node)})`);
      return markup`<div class="note kept"><h3>${someOf(nodes)}</h3><p>${alike[0].reason}</p></div>`;
    },
  );
  return (
    kept.length > 0 &&
    markup`<h2>Why ${counted(kept.length, 'node')} ${kept.length === 1 ? 'stays' : 'stay'}</h2>${notes}`
  );
}

function repackSection(report: PlanReport, palette: Palette): Markup | false {
  const { repack } = report;
  if (!repack) return false;
  const bars = [
    { label: 'Now', style: 'overhead', value: repack.presentHourlyCost },
    { label: 'After the repack', style: 'spent', value: repack.hourlyCost },
  ];
  return markup`${!isOnlyRepack(report) && markup`<h2>${repackHeadline(repack)}</h2>`}
${costPanel(bars, formatPrice, repackDetails(repack))}
${gallery('Removed nodes', removedCards(repack.removed, report), palette)}
${gallery('Their replacements', newCards(repack.added, report), palette)}
${keptNodes(repack)}`;
}

function overlays(report: PlanReport): Markup | false {
  const rows = overlayRows(report).map(
    ({ overlay, change, nodes }) =>
      markup`<tr><td><b>${overlay}</b></td><td>${change}</td><td>${someOf(nodes)}</td></tr>`,
  );
  return (
    rows.length > 0 &&
    markup`<h2>Overlays</h2><div class="panel"><table><tr><th>Overlay</th><th>Effect</th><th>On</th></tr>${rows}</table></div>`
  );
}

function cachedImages(report: PlanReport): Markup | false {
  const rows = cachedImageRows(report).map(
    ({ image, nodes }) => markup`<tr><td><b>${image}</b></td><td>${someOf(nodes)}</td></tr>`,
  );
  return (
    rows.length > 0 &&
    markup`<h2>Cached images</h2><div class="panel"><table><tr><th>Image</th><th>On</th></tr>${rows}</table></div>`
  );
}

function launches(report: PlanReport): Markup | false {
  const texts = launchTexts(report);
  const list = folded(
    texts,
    SHOWN.cards,
    'notes',
    ({ name, json }) =>
      markup`<details class="panel"><summary>${name}</summary><pre>${json.split('\n').map((line) => markup`${line}\n`)}</pre></details>`,
  );
  return texts.length > 0 && markup`<h2>Launch requests</h2>${list}`;
}

/** Hands out colours in the order that workloads are first drawn. */
function newPalette(): Palette {
  const colours = new Map<string, string>();
  return (workload) => {
    const colour = colours.get(workload) ?? `w${colours.size % COLOUR_COUNT}`;
    colours.set(workload, colour);
    return colour;
  };
}

export function planPage(report: PlanReport): string {
  const palette = newPalette();
  return page({
    title: 'Updraft plan',
    headline: report.repack && isOnlyRepack(report) ? repackHeadline(report.repack) : headline(report),
    body: markup`${cost(report)}
${unplaced(report)}
${gallery('New nodes', newCards(report.nodes, report), palette)}
${gallery('Existing nodes that gain pods', existingCards(report), palette)}
${repackSection(report, palette)}
${overlays(report)}${cachedImages(report)}
${launches(report)}
${warningNotes(report.warnings)}
<footer>Planned in ${Math.ceil(report.planMs)} ms. Nothing was launched.</footer>`,
  });
}
