// The small things that every part of the live page is drawn with.
import { formatDuration } from '../../model/duration.ts';
import { markup, type Markup } from '../../report/page/markup.ts';
import { HOUR, MINUTE, SECOND } from '../../runtime/clock.ts';
import type { CostSplit } from '../status/nodes.ts';
import type { PendingPod } from '../status/status.ts';

export const grouped = (count: number): string => count.toLocaleString('en-US');

export const howMany = (count: number, noun: string): string =>
  `${grouped(count)} ${noun}${count === 1 ? '' : 's'}`;

/** Pods' names are long, so one stands for the rest. */
export const firstOf = ([{ pod }, ...others]: readonly [PendingPod, ...PendingPod[]]): string =>
  others.length > 0 ? `${pod} and ${grouped(others.length)} more` : pod;

/** To the cent, unless cents would hide the price. */
export function hourly(price: number): string {
  const maximumFractionDigits = price > 0 && price < 0.1 ? 4 : 2;
  return `$${price.toLocaleString('en-US', { minimumFractionDigits: 2, maximumFractionDigits })}/h`;
}

export function roughly(duration: number): string {
  if (duration >= 72 * HOUR) return `${Math.floor(duration / (24 * HOUR))} days`;
  const unit = duration < MINUTE ? SECOND : MINUTE;
  return formatDuration(Math.max(SECOND, Math.floor(duration / unit) * unit));
}

/** Each tone has a sign of its own as well as a colour. */
export type Tone = 'good' | 'busy' | 'warn' | 'bad' | 'quiet';

export const badge = (tone: Tone, text: string): Markup => markup`<span class="badge ${tone}">${text}</span>`;

/** A bar of parts laid end to end, each named by its class. What they leave of `whole` is free. */
export function meter(whole: number, parts: Readonly<Record<string, number>>): Markup {
  let left = 0;
  const rectangles = Object.entries(parts).map(([style, amount]) => {
    const [from, width] = [left, whole > 0 ? Math.min(100 - left, (amount / whole) * 100) : 0];
    left += Math.max(0, width);
    return (
      width > 0 &&
      markup`<rect class="${style}" x="${from.toFixed(1)}%" width="${width.toFixed(1)}%" height="100%"/>`
    );
  });
  return markup`<svg class="meter" aria-hidden="true">${rectangles}</svg>`;
}

export const meterKey = (style: string, label: string | Markup): Markup =>
  markup`<li>${meter(1, style === 'idle' ? {} : { [style]: 1 })}${label}</li>`;

export const costMeter = ({ used, balloon, booting, idle }: CostSplit): Markup =>
  meter(used + balloon + booting + idle, { used, balloon, booting });

export function costKeys(split: CostSplit): Markup {
  const labels = { used: 'Pods', balloon: 'Balloons', booting: 'Booting', idle: 'Idle' };
  const keys = (['used', 'balloon', 'booting', 'idle'] as const).map((part) =>
    meterKey(part, markup`${labels[part]} <b>${hourly(split[part])}</b>`),
  );
  return markup`<ul class="keys">${keys}</ul>`;
}

/** `id` lets an update keep the focus on this button. A name in it follows a colon, which the page's own ids lack. */
export const nodeButton = (id: string, key: string, name: string): Markup =>
  markup`<button id="${id}" class="link" data-node="${key}">${name}</button>`;

export const filterButton = (id: string, filter: string, label: string): Markup =>
  markup`<button id="${id}" class="link" data-filter="${filter}">${label}</button>`;

const MOST_ITEMS = 40;

/** Draws a list of which the first `shown` are in view and some more are a click away. Any others are only counted. */
export function shortList<T>(
  id: string,
  items: readonly T[],
  shown: number,
  draw: (item: T) => Markup,
): Markup {
  const list = (from: number, to: number): Markup =>
    markup`<div class="items">${items.slice(from, to).map(draw)}</div>`;
  if (items.length <= shown) return list(0, shown);
  const omitted = items.length - MOST_ITEMS;
  return markup`${list(0, shown)}<details id="more-${id}"><summary>${grouped(items.length - shown)} more</summary>${list(shown, MOST_ITEMS)}
${omitted > 0 && markup`<p class="soft">The last ${grouped(omitted)} are left out.</p>`}</details>`;
}
