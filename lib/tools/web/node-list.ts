// The table of nodes, a page at a time, and the details of one node.
import { compareText } from '../../model/digest.ts';
import type { PodRecord } from '../../model/pod-record.ts';
import { sum, type Resources } from '../../model/resources.ts';
import { markup, type Markup } from '../../report/page/markup.ts';
import { roundedAmount } from '../../report/page/node-card.ts';
import type { NodeStatus } from '../status/nodes.ts';
import { lacksDevices, type Overview } from './overview.ts';
import {
  badge,
  costKeys,
  costMeter,
  grouped,
  hourly,
  howMany,
  meter,
  meterKey,
  nodeButton,
  roughly,
  type Tone,
} from './parts.ts';

const PAGE_SIZE = 50;
const MOST_DEVICES_IN_A_ROW = 3;
const MOST_PODS = 250;

const STATES: Record<NodeStatus['state'], [Tone, string]> = {
  ready: ['good', 'Ready'],
  booting: ['busy', 'Booting'],
  leaving: ['quiet', 'Leaving'],
  'not-ready': ['bad', 'Not ready'],
};

/** The highest comes first. Among equals, the status's own order holds, which has booting and leaving nodes first. */
const NODE_ORDERS = {
  trouble: (node: NodeStatus): number =>
    Number(node.state === 'not-ready' || (node.state === 'ready' && lacksDevices(node))),
  price: (node: NodeStatus): number => node.hourlyPrice ?? -1,
  idle: (node: NodeStatus): number => node.cost.idle,
};

export interface NodeQuery {
  readonly filter: string;
  readonly order: keyof typeof NODE_ORDERS;
  /** From 0. One past the end gives the last page. */
  readonly page: number;
  /** The node whose details are open, if any. */
  readonly node: string;
}

const podsOn = ({ fleet }: Overview, { name }: NodeStatus): readonly PodRecord[] =>
  fleet.hosts.get(name)?.pods ?? [];

/** A node goes by its claim's name until it registers. The page knows it by that throughout, and so keeps it selected. */
const keyOf = ({ fleet }: Overview, { name }: NodeStatus): string =>
  fleet.hosts.get(name)?.claim?.name ?? name;

/** Every word must match. `pool:NAME` and `state:STATE` are exact, and `devices:missing` finds unkept promises. */
function matching(overview: Overview, filter: string): NodeStatus[] {
  const words = filter.toLowerCase().split(/\s+/).filter(Boolean);
  function has(node: NodeStatus, word: string): boolean {
    const { name, pool, instanceType, zone, capacityType, state, devices } = node;
    if (word.startsWith('pool:')) return word === `pool:${pool?.toLowerCase() ?? ''}`;
    if (word.startsWith('state:')) return word === `state:${state}`;
    if (word === 'devices:missing') return lacksDevices(node);
    const facts = [
      name,
      keyOf(overview, node),
      pool,
      instanceType,
      zone,
      capacityType,
      state,
      node.outdated && 'outdated',
      ...devices.map((each) => each.name),
    ];
    return (
      facts.some((fact) => fact?.toLowerCase().includes(word)) ||
      podsOn(overview, node).some(({ id }) => id.includes(word))
    );
  }
  return overview.status.nodes.filter((node) => words.every((word) => has(node, word)));
}

/** The page repeats its question every second, and a search reads the name of every pod. */
const lastSearches = new WeakMap<Overview, { asked: string; found: readonly NodeStatus[] }>();

function search(overview: Overview, { filter, order }: NodeQuery): readonly NodeStatus[] {
  const [asked, last, key] = [`${order} ${filter}`, lastSearches.get(overview), NODE_ORDERS[order]];
  if (last?.asked === asked) return last.found;
  const found = matching(overview, filter).sort((a, b) => key(b) - key(a));
  lastSearches.set(overview, { asked, found });
  return found;
}

const heldByBalloons = (pods: readonly PodRecord[]): Resources =>
  sum(pods.flatMap(({ balloonUid, shape }) => (balloonUid ? [shape.requests] : [])));

function usage({ allocatable, requested }: NodeStatus, balloons: Resources, resource: string): Markup {
  const [whole, taken, balloon] = [
    allocatable[resource] ?? 0,
    requested[resource] ?? 0,
    balloons[resource] ?? 0,
  ];
  const figures = `${roundedAmount(resource, taken)} of ${roundedAmount(resource, whole)}`;
  return markup`${meter(whole, { used: taken - balloon, balloon })}<small>${figures}</small>`;
}

/** A device that a booting node has yet to report is not missing, only awaited. */
function deviceReport(
  { state }: NodeStatus,
  { name, promised, reported }: NodeStatus['devices'][number],
): Markup {
  const text = `${roundedAmount(name, reported)} of ${roundedAmount(name, promised)}`;
  return reported < promised
    ? badge(state === 'booting' ? 'busy' : 'bad', text)
    : markup`<span>${text}</span>`;
}

/** A row shows how much of a device is requested, unless some is missing. Pods claim DRA devices, and request none. */
function deviceLine(node: NodeStatus, balloons: Resources, device: NodeStatus['devices'][number]): Markup {
  const { name, promised, reported } = device;
  const label = markup`<span title="${name}">${name.slice(name.indexOf('/') + 1)}</span>`;
  if (reported < promised || !(name in node.allocatable))
    return markup`<small>${deviceReport(node, device)} ${label} reported</small>`;
  const [requested, balloon] = [node.requested[name] ?? 0, balloons[name] ?? 0];
  return markup`<small>${meter(reported, { used: requested - balloon, balloon })}${roundedAmount(name, requested)} of ${roundedAmount(name, reported)} ${label}</small>`;
}

function row(overview: Overview, node: NodeStatus, selected: string): Markup {
  const key = keyOf(overview, node);
  const { name, pool, instanceType, capacityType, state, devices } = node;
  const balloons = heldByBalloons(podsOn(overview, node));
  const facts = [pool ?? 'no pool', instanceType, capacityType === 'on-demand' ? null : capacityType];
  const listed = devices
    .toSorted((a, b) => Number(b.reported < b.promised) - Number(a.reported < a.promised))
    .slice(0, MOST_DEVICES_IN_A_ROW)
    .map((each) => deviceLine(node, balloons, each));
  const unlisted = devices.length - listed.length;
  return markup`<tr id="row:${key}" data-node="${key}" aria-current="${String(key === selected)}">
<td>${nodeButton(`node:${key}`, key, name)}<small>${facts.filter(Boolean).join(' · ')}</small></td>
<td>${state === 'ready' && node.outdated ? badge('warn', 'Outdated') : badge(...STATES[state])}<small>${howMany(node.pods, 'pod')}</small></td>
<td>${usage(node, balloons, 'cpu')}</td><td>${usage(node, balloons, 'memory')}</td>
<td>${listed}${unlisted > 0 && markup`<small>and ${unlisted} more</small>`}</td><td>${node.hourlyPrice === null ? '–' : hourly(node.hourlyPrice)}${node.priceIsGuess && markup`<small>a guess</small>`}</td></tr>`;
}

export function nodeList(overview: Overview, query: NodeQuery): Markup {
  const { nodes: all, pools } = overview.status;
  if (all.length === 0) {
    const next =
      pools.length > 0
        ? 'Updraft launches one when a pod needs it.'
        : 'Apply a NodePool, so that Updraft can launch some.';
    return markup`<p class="empty">There are no nodes yet. ${next}</p>`;
  }
  const found = search(overview, query);
  if (found.length === 0) return markup`<p class="empty">No node matches “${query.filter}”.</p>`;

  const last = Math.ceil(found.length / PAGE_SIZE) - 1;
  const page = Math.min(query.page, last);
  const from = page * PAGE_SIZE;
  const shown = found.slice(from, from + PAGE_SIZE);
  // A disabled button would lose the focus, so one that leads nowhere only says so.
  const turn = (label: string, to: number): Markup =>
    markup`<button id="page-${label}" data-page="${Math.max(0, Math.min(last, to))}" aria-disabled="${String(to < 0 || to > last)}">${label}</button>`;
  const range = last > 0 ? `${grouped(from + 1)}–${grouped(from + shown.length)} of ` : '';
  return markup`<nav id="pages" aria-label="Pages of nodes"><ul class="keys">${meterKey('used', 'Pods')}${meterKey('balloon', 'Balloons')}${meterKey('idle', 'Free')}</ul>
<span>${range}${howMany(found.length, found.length < all.length ? 'matching node' : 'node')}</span>${last > 0 && [turn('Previous', page - 1), turn('Next', page + 1)]}</nav>
<table id="node-table"><thead><tr><th>Node</th><th>State</th><th>CPU</th><th>Memory</th><th>Devices</th><th>Price</th></tr></thead>
<tbody>${shown.map((node) => row(overview, node, query.node))}</tbody></table>`;
}

function podTable(pods: readonly PodRecord[]): Markup {
  if (pods.length === 0) return markup`<p class="soft">No pod is bound to it.</p>`;
  const rank = ({ role, balloonUid }: PodRecord): number =>
    role === 'workload' ? Number(Boolean(balloonUid)) : 2;
  const rows = pods
    .toSorted((a, b) => rank(a) - rank(b) || compareText(a.id, b.id))
    .slice(0, MOST_PODS)
    .map(({ id, role, balloonUid, deletedAt, shape: { requests } }) => {
      const notes = [balloonUid && 'balloon', role !== 'workload' && role, deletedAt && 'terminating'].filter(
        Boolean,
      );
      const amounts = ['cpu', 'memory'].map(
        (name) => markup`<td>${roundedAmount(name, requests[name] ?? 0)}</td>`,
      );
      return markup`<tr><td>${id} <span class="soft">${notes.join(', ')}</span></td>${amounts}</tr>`;
    });
  return markup`<table><tr><th>Name</th><th>CPU</th><th>Memory</th></tr>${rows}</table>
${pods.length > MOST_PODS && markup`<p class="soft">The last ${pods.length - MOST_PODS} are left out.</p>`}`;
}

function details(overview: Overview, node: NodeStatus): Markup {
  const { fleet } = overview;
  const { name, state, waitingFor, allocatable, devices, cost } = node;
  const pods = podsOn(overview, node);
  const balloons = heldByBalloons(pods);
  const host = fleet.hosts.get(name);
  const claim = host ? host.claim : fleet.claims.find((each) => each.name === name);
  const createdAt = claim?.createdAt ?? host?.node.createdAt;
  const facts = Object.entries({
    Pool: node.pool ?? 'None. Updraft did not launch it.',
    NodeClaim: claim?.name === name ? null : claim?.name,
    Type: [node.instanceType, node.capacityType].filter(Boolean).join(', '),
    Zone: node.zone,
    Age: createdAt && roughly(fleet.now - createdAt),
    Price: node.hourlyPrice !== null && hourly(node.hourlyPrice) + (node.priceIsGuess ? ' (a guess)' : ''),
  }).map(([term, value]) => (value ? markup`<dt>${term}</dt><dd>${value}</dd>` : false));
  const resources = [
    'cpu',
    'memory',
    ...devices.map((each) => each.name).filter((each) => each in allocatable),
  ];
  return markup`<p>${badge(...STATES[state])}</p>${waitingFor !== null && markup`<p class="note">Waiting: ${waitingFor}</p>`}
${node.outdated !== null && markup`<p class="note">Outdated (${node.outdated.reason}): ${node.outdated.message}</p>`}
<dl>${facts}</dl>
${Boolean(node.hourlyPrice) && markup`<h3>What the price pays for</h3>${costMeter(cost)}${costKeys(cost)}`}
<h3>Requested</h3>${resources.map((each) => markup`<div class="usage"><span>${each}</span>${usage(node, balloons, each)}</div>`)}
${devices.length > 0 && markup`<h3>Devices reported, of those promised</h3>${devices.map((each) => markup`<p class="line"><span>${each.name}</span>${deviceReport(node, each)}</p>`)}`}
<h3>${howMany(pods.length, 'pod')}</h3>${podTable(pods)}`;
}

export function nodeDetails(overview: Overview, key: string): Markup {
  if (key === '') return markup``;
  const node = overview.status.nodes.find((each) => keyOf(overview, each) === key);
  if (node) return markup`<h2>${node.name}</h2>${details(overview, node)}`;
  return markup`<h2>${key}</h2><p class="soft">This node is gone. If Updraft removed it, <code>updraft history</code> says why.</p>`;
}
