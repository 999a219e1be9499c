// What the table and the page both say.
import { deviceTotal } from '../api/device-fields.ts';
import type { NodeShape } from '../capacity/node-shape.ts';
import { machinePrice } from '../capacity/prices.ts';
import { hostDevices } from '../capacity/shape-resources.ts';
import { compareText } from '../model/digest.ts';
import { groupBy } from '../model/grouped.ts';
import { counted, someOf } from '../model/messages.ts';
import { formatDollars, formatPrice } from '../model/money.ts';
import { describeAmount, formatAmount } from '../model/quantity.ts';
import { describeBlockers } from '../planner/reasons.ts';
import type { PlanReport, PresentNode, RepackReport } from './plan-report.ts';

export interface OverlayChange {
  readonly overlay: string;
  readonly change: string;
}

/** Which overlay set what on a shape, with the figures that came of it. `commitment` covers the node. */
function overlayChanges(
  { effects, capacity, price, listPrice, diskPrice, rates, priceUnknown }: NodeShape,
  commitment?: string,
): OverlayChange[] {
  const amount = (resource: string): string => formatAmount(resource, capacity[resource] ?? 0);
  const changes: OverlayChange[] = [];
  for (const [name, { overlay, value }] of effects.capacity) {
    // An adjustment comes later, and has the last word on the figure.
    const figure = effects.capacityAdjustment.has(name) ? '' : ` to ${amount(name)}`;
    changes.push({ overlay, change: `${value.advertise ? 'advertises and sets' : 'sets'} ${name}${figure}` });
  }
  for (const [name, { overlay }] of effects.capacityAdjustment) {
    if (name in capacity) changes.push({ overlay, change: `adjusts ${name} to ${amount(name)}` });
  }
  for (const { overlay, resource, path } of hostDevices(effects))
    changes.push({ overlay, change: `serves ${path} as ${resource}` });
  for (const [driver, { overlay, value }] of effects.devices)
    changes.push({ overlay, change: `predicts ${deviceTotal(value)} of driver ${driver}'s devices` });
  for (const [name, { overlay, value }] of effects.overhead) {
    if (name in capacity) changes.push({ overlay, change: `holds back ${describeAmount(name, value)}` });
  }
  for (const [key, { overlay, value }] of effects.labels)
    changes.push({ overlay, change: `labels ${key}=${value}` });
  const machine = machinePrice({ price, diskPrice });
  const rate = rates.find((each) => each.commitment === commitment);
  if (rate) {
    const change = `covers it at ${formatPrice(machinePrice(rate))} in place of ${formatPrice(machine)}`;
    changes.push({ overlay: rate.commitment, change });
  } else if (effects.price && !priceUnknown) {
    const change = `changes the price from ${formatPrice(listPrice)} to ${formatPrice(machine)}`;
    changes.push({ overlay: effects.price.overlay, change });
  }
  return changes;
}

/** A gap up to this share of the lower bound is given as a percentage. */
const SMALL_GAP = 0.05;

function placedCount({ nodes, existing }: PlanReport): number {
  return [...nodes, ...existing].reduce((total, { pods }) => total + pods.length, 0);
}

export function headline(report: PlanReport): string {
  const { nodes, unplaced, hourlyCost } = report;
  const placed = placedCount(report);
  const hasPods = placed + unplaced.length > 0;
  if (!hasPods && nodes.length === 0) return 'No pod in the input needs a node.';
  const guess = nodes.some(({ shape }) => shape.priceUnknown) ? ', which includes a guess' : '';
  const cost =
    nodes.length > 0
      ? `${counted(nodes.length, 'new node')} for ${formatPrice(hourlyCost)}${guess}`
      : 'No new node';
  if (!hasPods) return `${cost}, which fixed pools keep with no pod.`;
  return `Placed ${placed} of ${counted(placed + unplaced.length, 'pod')}. ${cost}.`;
}

/** No plan need exist at the lower bound, so a gap is the most that could be saved, and does not prove waste. */
export function againstBound({ nodes, hourlyCost, lowerBound }: PlanReport): string {
  if (hourlyCost <= lowerBound) return 'No plan can cost less.';
  const [gap, bound] = [hourlyCost - lowerBound, formatPrice(lowerBound)];
  if (gap <= SMALL_GAP * lowerBound) {
    const percent = Math.ceil((gap / lowerBound) * 1000) / 10;
    return `The cost is within ${percent}% of the lower bound of ${bound}, which no plan can beat.`;
  }
  const caveat = nodes.some(({ hourlyPrice }) => gap < hourlyPrice)
    ? 'is less than one node away. It may count fractions of a node and leave out limits'
    : 'counts fractions of a node and leaves out limits and some placement rules';
  return `The lower bound of ${bound} ${caveat}, so the gap need not be waste.`;
}

/** Each thing that an overlay did, with the new nodes that it did it to. */
export function overlayRows({ nodes }: PlanReport): (OverlayChange & { readonly nodes: string[] })[] {
  const changes = nodes.flatMap(({ name, shape, commitment }) =>
    overlayChanges(shape, commitment).map((each) => ({ ...each, name })),
  );
  return groupBy(changes, ({ overlay, change }) => JSON.stringify([overlay, change]))
    .map((alike) => ({
      overlay: alike[0].overlay,
      change: alike[0].change,
      nodes: alike.map(({ name }) => name),
    }))
    .sort((a, b) => compareText(a.overlay, b.overlay) || compareText(a.change, b.change));
}

/** Each request as indented JSON. */
export function launchTexts({ nodes }: PlanReport): { name: string; json: string }[] {
  return nodes.flatMap(({ name, launch }) =>
    launch ? [{ name, json: JSON.stringify(launch, undefined, 2) }] : [],
  );
}

export function priceText({ shape, hourlyPrice }: PlanReport['nodes'][number]): string {
  return `${formatPrice(hourlyPrice)}${shape.priceUnknown ? ' (a guess)' : ''}`;
}

export function unplacedByReason({
  unplaced,
}: PlanReport): { reason: string; lines: string[]; pods: string[] }[] {
  return groupBy(unplaced, ({ reason }) => reason).map((alike) => ({
    reason: alike[0].reason,
    lines: alike[0].pools ? describeBlockers(alike[0].pools) : [alike[0].reason],
    pods: alike.map(({ pod }) => pod.id),
  }));
}

export function presentPriceText({ hourlyPrice }: PresentNode): string {
  return hourlyPrice === undefined ? 'unknown' : formatPrice(hourlyPrice);
}

const HOURS_A_MONTH = 730;

export function repackHeadline({
  presentHourlyCost,
  hourlyCost,
  removed,
  kept,
  unpriced,
}: RepackReport): string {
  const priced = removed.length + kept.length - unpriced.length;
  if (priced + unpriced.length === 0) return 'The input has no Node to repack.';
  if (priced === 0) return 'No Node of the input has a known price.';
  const nodes = counted(priced, unpriced.length > 0 ? 'priced node' : 'node');
  const present = `${nodes} ${priced === 1 ? 'costs' : 'cost'} ${formatPrice(presentHourlyCost)}`;
  if (hourlyCost >= presentHourlyCost) return `${present}, and no repack was found that lowers it.`;
  const percent = Math.round((1 - hourlyCost / presentHourlyCost) * 100);
  return `${present}. A repack lowers that by ${percent}%, to ${formatPrice(hourlyCost)}.`;
}

/** What the repack takes and saves, and what its figures leave out. */
export function repackDetails(repack: RepackReport): string[] {
  const { presentHourlyCost, hourlyCost, removed, added, moves, unpriced } = repack;
  const monthly = formatDollars((presentHourlyCost - hourlyCost) * HOURS_A_MONTH);
  const steps = `It removes ${counted(removed.length, 'node')}, launches ${added.length} and evicts ${counted(moves.length, 'pod')}`;
  const names = someOf(unpriced.map(({ node }) => node));
  return [
    removed.length > 0 && `${steps}, to save ${monthly} a month.`,
    unpriced.length > 0 &&
      `The costs leave out ${counted(unpriced.length, 'node')} of unknown price: ${names}. An InstanceCatalog or a NodeOverlay can give it.`,
  ].filter((line) => line !== false);
}

/** Whether a report with a repack has no pending pod to speak of. */
export function isOnlyRepack(report: PlanReport): boolean {
  return (
    report.repack !== undefined && placedCount(report) + report.unplaced.length + report.nodes.length === 0
  );
}
