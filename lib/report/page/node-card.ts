import { groupBy } from '../../model/grouped.ts';
import { counted, someOf } from '../../model/messages.ts';
import { formatAmount, isMeasuredInBytes } from '../../model/quantity.ts';
import type { Resources } from '../../model/resources.ts';
import { otherResources, usedShare, type ReportedNode } from '../plan-report.ts';
import type { NodeLayout, Run } from './layouts.ts';
import { markup, type Markup } from './markup.ts';

/** Bars are drawn in thousandths of the node's capacity. */
const WIDTH = 1000;
/** Pods narrower than this would vanish between their borders, so neighbours are drawn as one. */
const NARROWEST = 12;
const MOST_LISTED = 6;

export interface Card extends NodeLayout<ReportedNode> {
  readonly title: string;
  readonly price: string;
  readonly details: string;
  readonly capacity: Resources;
  /** What takes room before the planned pods do. */
  readonly tenants: string;
}

/** The class that gives a workload its colour. */
export type Palette = (workload: string) => string;

/** Three figures are enough beside a picture. */
export function roundedAmount(resource: string, amount: number): string {
  const short = (value: number): string =>
    String(Number(value.toFixed(value < 10 ? 2 : value < 100 ? 1 : 0)));
  if (resource === 'cpu') return short(amount / 1000);
  if (!isMeasuredInBytes(resource) || amount < 2 ** 20) return formatAmount(resource, amount);
  return amount < 2 ** 30 ? `${short(amount / 2 ** 20)}Mi` : `${short(amount / 2 ** 30)}Gi`;
}

const totalOf = (runs: readonly Run[], resource: string): number =>
  runs.reduce((total, { requests, count }) => total + count * (requests[resource] ?? 0), 0);
const podsIn = (runs: readonly Run[]): number => runs.reduce((total, { count }) => total + count, 0);

function joinNarrow(widths: readonly number[]): number[] {
  const joined: number[] = [];
  for (const width of widths) {
    const joins = width < NARROWEST && (joined.at(-1) ?? Infinity) < NARROWEST;
    joined.push(width + (joins ? (joined.pop() ?? 0) : 0));
  }
  return joined;
}

function bar(card: Card, resource: string, palette: Palette): Markup {
  const [node] = card.nodes;
  const [used, allocatable] = [node.used[resource] ?? 0, node.allocatable[resource] ?? 0];
  const whole = Math.max(card.capacity[resource] ?? 0, allocatable, used);
  let left = 0;

  function blocks(style: string, what: string, amounts: readonly number[]): Markup | false {
    const total = amounts.reduce((all, amount) => all + amount, 0);
    if (total <= 0) return false;
    const outline = joinNarrow(amounts.map((amount) => (amount / whole) * WIDTH)).map((width) => {
      const from = left.toFixed(1);
      left += width;
      return `M${from} 0H${left.toFixed(1)}V1H${from}z`;
    });
    return markup`<path class="${style}" d="${outline}"><title>${what}: ${roundedAmount(resource, total)} ${resource}</title></path>`;
  }

  const parts = [
    ...groupBy(card.runs, ({ workload }) => workload).map((runs) =>
      blocks(
        `pod ${palette(runs[0].workload)}`,
        `${counted(podsIn(runs), 'pod')} of ${runs[0].workload}`,
        runs
          .flatMap(({ requests, count }) => Array.from({ length: count }, () => requests[resource] ?? 0))
          .filter(Boolean),
      ),
    ),
    blocks('tenants', card.tenants, [used - totalOf(card.runs, resource)]),
    blocks('free', 'Free', [allocatable - used]),
    blocks('overhead', 'Overhead', [whole - Math.max(allocatable, used)]),
  ];
  const figures = `${roundedAmount(resource, used)} of ${roundedAmount(resource, allocatable)}`;
  const percent = `${Math.round(usedShare(node, resource) * 100)}%`;
  return markup`<div class="resource"><span>${resource}</span><span>${figures} <b>${percent}</b></span>
<svg role="img" aria-label="${resource}: ${figures}" viewBox="0 0 ${WIDTH} 1" preserveAspectRatio="none">${parts}</svg></div>`;
}

export function nodeCard(card: Card, palette: Palette): Markup {
  const { nodes, title, price, details } = card;
  const workloads = groupBy(card.runs, ({ workload }) => workload).sort((a, b) => podsIn(b) - podsIn(a));
  const listed = workloads
    .slice(0, MOST_LISTED)
    .map(
      (runs) =>
        markup`<li><i class="${palette(runs[0].workload)}"></i>${runs[0].workload} <b>×${podsIn(runs)}</b></li>`,
    );
  const unlisted = workloads.length - listed.length;
  return markup`<article class="node">
<header><h3>${nodes.length > 1 && markup`<em>${nodes.length} ×</em> `}${title}</h3><span>${price}</span></header>
${[details, someOf(nodes.map(({ name }) => name))].map((text) => text !== '' && text !== title && markup`<p>${text}</p>`)}
${['cpu', 'memory', ...otherResources(nodes[0])].map((resource) => bar(card, resource, palette))}
<ul class="keys">${listed}${unlisted > 0 && markup`<li>and ${counted(unlisted, 'more workload')}</li>`}</ul>
</article>
`;
}
