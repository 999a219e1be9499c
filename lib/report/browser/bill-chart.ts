// Runs in the browser, and draws the live page's bill over time. uPlot is loaded before it.
import type Plot from 'uplot';
import type { BillSteps } from '../page/live-update.ts';

declare const uPlot: typeof Plot;

/** A page that has only just opened shows this many seconds, so that its line has room to grow. */
const SHORTEST_SPAN = 60;
const DOLLARS = { style: 'currency', currency: 'USD' } as const;
const PRICE = new Intl.NumberFormat('en-US', { ...DOLLARS, maximumFractionDigits: 4 });
const TICK = new Intl.NumberFormat('en-US', { ...DOLLARS, notation: 'compact', maximumSignificantDigits: 3 });

function tickText(seconds: number, step: number): string {
  const date = new Date(seconds * 1000);
  const time = date.toTimeString().slice(0, step < 60 ? 8 : 5);
  return time === '00:00' || step >= 86_400
    ? date.toLocaleDateString('en-US', { month: 'short', day: 'numeric' })
    : time;
}

/** Returns the function that gives the chart new figures. `reading` tells the figure under the pointer. */
export function billChart(element: HTMLElement, reading: HTMLElement): (bill: BillSteps) => void {
  const themed = (name: string): string => getComputedStyle(element).getPropertyValue(name).trim();
  const size = (): { width: number; height: number } => ({
    width: element.clientWidth,
    height: element.clientHeight,
  });
  const text = { stroke: () => themed('--soft'), font: '12px system-ui, sans-serif', ticks: { show: false } };
  function tell({ cursor: { idx }, data: [times, costs] }: Plot): void {
    const [at, cost] = [times[idx ?? -1], costs?.[idx ?? -1]];
    const price =
      typeof cost === 'number'
        ? `${cost < 0.1 ? PRICE.format(cost) : cost.toLocaleString('en-US', DOLLARS)}/h`
        : 'Not known';
    reading.textContent =
      at === undefined ? '' : `${price} on ${tickText(at, Infinity)} at ${tickText(at, 1)}`;
  }
  const options: Plot.Options = {
    ...size(),
    padding: [8, 26, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false, y: false } },
    scales: {
      x: {
        range({ data: [times] }) {
          const last = times[times.length - 1] ?? 0;
          return [Math.min(times[0] ?? 0, last - SHORTEST_SPAN), last];
        },
      },
      y: { range: (_plot, _least, most) => [0, (most || 1) * 1.15] },
    },
    axes: [
      {
        ...text,
        size: 22,
        space: 90,
        grid: { show: false },
        values: (_plot, ticks, _axis, _space, step) => ticks.map((tick) => tickText(tick, step)),
      },
      {
        ...text,
        size: 50,
        space: 26,
        grid: { stroke: () => themed('--line'), width: 1 },
        values: (_plot, ticks) =>
          ticks.map((tick) => (tick < 1000 && tick % 1 !== 0 ? PRICE : TICK).format(tick)),
      },
    ],
    series: [
      {},
      {
        stroke: () => themed('--used'),
        fill: () => `${themed('--used')}24`,
        width: 2,
        paths: uPlot.paths.stepped?.({ align: 1 }),
        points: { show: false },
      },
    ],
    hooks: { setCursor: [tell] },
  };
  const plot = new uPlot(options, [[], []], element);
  new ResizeObserver(() => plot.setSize(size())).observe(element);
  matchMedia('(prefers-color-scheme: dark)').addEventListener('change', () => plot.redraw(false));
  return ({ times, costs }) => plot.setData([[...times], [...costs]]);
}
