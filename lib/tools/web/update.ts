import { z } from 'zod';
import type { LiveUpdate } from '../../report/page/live-update.ts';
import { markup, type Markup } from '../../report/page/markup.ts';
import { sumOfSplits } from '../status/nodes.ts';
import { BILL_SPANS } from './bill.ts';
import type { FeedReading } from './feed.ts';
import { nodeDetails, nodeList } from './node-list.ts';
import type { Overview } from './overview.ts';
import { balloonPanel, devicePanel, pendingPanel, poolPanel } from './panels.ts';
import { costKeys, costMeter, hourly, howMany } from './parts.ts';
import { troubleNotes, troublesOf } from './trouble.ts';

/** The choices come from an address that a person may have edited, so one that makes no sense has its default. */
const choices = z.object({
  filter: z.string().max(300).catch(''),
  order: z.enum(['trouble', 'price', 'idle']).catch('trouble'),
  page: z.coerce.number().int().min(0).catch(0),
  node: z.string().catch(''),
  span: z.enum(['hour', 'day', 'week']).catch('day'),
});

function fleetSentence({ status: { nodes }, hourlyCost }: Overview): string {
  if (nodes.length === 0) return 'There are no nodes.';
  const own = nodes.filter(({ pool }) => pool !== null).length;
  if (own === 0) return `Updraft runs none of the ${howMany(nodes.length, 'node')} here.`;
  const guess = nodes.some(({ priceIsGuess }) => priceIsGuess) ? ', which includes a guess' : '';
  const cost = `${howMany(own, 'node')} ${own === 1 ? 'costs' : 'cost'} ${hourly(hourlyCost)}${guess}.`;
  return own < nodes.length ? `Updraft’s ${cost}` : cost;
}

interface CommonParts {
  readonly title: string;
  readonly regions: Readonly<Record<string, Markup>>;
}

/** What every viewer sees alike is drawn once for each overview, since it reads every node and pending pod. */
const drawn = new WeakMap<Overview, CommonParts>();

function commonParts(overview: Overview): CommonParts {
  const { status, fleet } = overview;
  const troubles = troublesOf(status);
  const count = troubles.length;
  const verdict =
    count === 0
      ? 'Nothing needs a look.'
      : `${howMany(count, 'thing')} ${count === 1 ? 'needs' : 'need'} a look.`;
  const split = sumOfSplits(status.pools);
  const regions: Record<string, Markup> = {
    headline: markup`${fleetSentence(overview)} ${verdict}`,
    trouble: troubleNotes(troubles, fleet.now),
    split: markup`${costMeter(split)}${costKeys(split)}`,
    pools: poolPanel(status),
    pending: pendingPanel(status),
    devices: devicePanel(overview.devices),
    balloons: balloonPanel(overview.balloons),
  };
  return { title: `${count > 0 ? `(${count}) ` : ''}Updraft status`, regions };
}

/** Draws what one viewer has chosen to see. Every list is cut short, so its size does not grow with the fleet. */
export function liveUpdate({ overview, stale, bill }: FeedReading, asked: object): LiveUpdate {
  const query = choices.parse(asked);
  const common = drawn.get(overview) ?? commonParts(overview);
  drawn.set(overview, common);
  const regions = {
    ...common.regions,
    nodes: nodeList(overview, query),
    details: nodeDetails(overview, query.node),
  };
  return {
    time: overview.fleet.now,
    stale,
    title: common.title,
    regions: Object.fromEntries(Object.entries(regions).map(([id, { source }]) => [id, source])),
    bill: bill.steps(BILL_SPANS[query.span]),
  };
}
