// The panels beside the nodes: pools with their rolls, pending pods, devices and balloons.
import { groupBy } from '../../model/grouped.ts';
import { markup, type Markup } from '../../report/page/markup.ts';
import { roundedAmount } from '../../report/page/node-card.ts';
import type { PendingPod, PoolCost, Status } from '../status/status.ts';
import type { BalloonSummary, DeviceTotal } from './overview.ts';
import {
  badge,
  costMeter,
  filterButton,
  firstOf,
  grouped,
  hourly,
  howMany,
  meter,
  shortList,
  type Tone,
} from './parts.ts';

const heading = (title: string, aside: string): Markup =>
  markup`<header><h2>${title}</h2><span class="soft">${aside}</span></header>`;

function rollProgress({ nodes, outdated, replacing, heldBy, message }: Status['rolls'][number]): Markup {
  return markup`<div class="roll soft">${heldBy ? badge('warn', 'Roll held') : badge('busy', 'Rolling')} ${message}
${meter(nodes, { used: nodes - outdated, booting: replacing })}</div>`;
}

function poolItem({ pauses, rolls, breakers }: Status, pool: PoolCost): Markup {
  const { name, nodes, replicas, hourlyCost, idle } = pool;
  const isOwn = (each: { readonly pool: string }): boolean => each.pool === name;
  const roll = rolls.find(isOwn);
  const size =
    replicas === undefined ? howMany(nodes, 'node') : `${grouped(nodes)} of ${howMany(replicas, 'node')}`;
  return markup`<div class="item" id="pool-item:${name}"><p class="line"><span>${filterButton(`pool:${name}`, `pool:${name}`, name)}
<small>${size}${hourlyCost > 0 && `, ${Math.round((idle / hourlyCost) * 100)}% idle`}</small></span><span>${hourly(hourlyCost)}</span></p>
${hourlyCost > 0 && costMeter(pool)}
<p class="soft">${pauses.some(isOwn) && badge('warn', 'Paused')} ${breakers.some(isOwn) && badge('bad', 'Breaker tripped')}</p>
${roll ? rollProgress(roll) : ''}</div>`;
}

export function poolPanel(status: Status): Markup {
  const { pools, commitments } = status;
  if (pools.length === 0) return markup`${heading('Pools', '')}<p class="soft">There is no NodePool.</p>`;
  const rolling = new Set(status.rolls.map(({ pool }) => pool));
  const sorted = pools.toSorted(
    (a, b) => Number(rolling.has(b.name)) - Number(rolling.has(a.name)) || b.hourlyCost - a.hourlyCost,
  );
  const commitment = ({ overlay, hourly: whole, left }: Status['commitments'][number]): Markup =>
    markup`<p class="item soft">Commitment ${overlay} has ${hourly(left)} left of ${hourly(whole)}.</p>`;
  return markup`${heading('Pools', '')}${shortList('pools', sorted, 8, (pool) => poolItem(status, pool))}
${commitments.length > 0 && shortList('commitments', commitments, 3, commitment)}`;
}

const OUTCOMES: Record<PendingPod['outcome'], [Tone, string]> = {
  unplaced: ['bad', 'Cannot place'],
  'new-node': ['busy', 'Needs a node'],
  waiting: ['busy', 'Waiting'],
  'existing-node': ['good', 'Has room'],
  bound: ['good', 'Bound'],
  'not-served': ['quiet', 'Not served'],
};

/** Pods that cannot be placed are among the troubles with their reasons, so here they are only counted. */
export function pendingPanel({ pending }: Status): Markup {
  if (pending.length === 0) return markup`${heading('Pending pods', 'None')}`;
  const others = pending.filter(({ outcome }) => outcome !== 'unplaced');
  const unplaced = pending.length - others.length;
  const list = shortList(
    'pending',
    groupBy(others, ({ message }) => message),
    2,
    (alike) =>
      markup`<div class="item"><p>${badge(...OUTCOMES[alike[0].outcome])} ${firstOf(alike)}</p><p class="soft">${alike[0].message}</p></div>`,
  );
  return markup`${heading('Pending pods', grouped(pending.length))}
${unplaced > 0 && markup`<div class="items"><p class="item">${badge(...OUTCOMES.unplaced)} <span class="soft">${howMany(unplaced, 'pod')}, explained above</span></p></div>`}${others.length > 0 && list}`;
}

export function devicePanel(devices: readonly DeviceTotal[]): Markup {
  if (devices.length === 0) return markup`${heading('Devices', 'None promised')}`;
  const item = ({ name, promised, reported, awaited, missing }: DeviceTotal): Markup =>
    markup`<div class="item"><p class="line">${filterButton(`device:${name}`, name, name)}<span>${roundedAmount(name, reported)} of ${roundedAmount(name, promised)}</span></p>
${meter(promised, { used: reported, booting: awaited, missing })}
<p class="soft">${missing > 0 && badge('bad', `${roundedAmount(name, missing)} missing`)} ${awaited > 0 && `${roundedAmount(name, awaited)} on nodes that are booting`}</p></div>`;
  return markup`${heading('Devices', 'Reported, of those promised')}${shortList('devices', devices, 6, item)}`;
}

function balloonItem({
  id,
  mode,
  room,
  replicas,
  holding,
  displaced,
  isOutsideWindow,
}: BalloonSummary): Markup {
  const waiting = replicas - holding - displaced;
  const size = Object.entries(room).flatMap(([name, amount]) =>
    name === 'pods' ? [] : `${roundedAmount(name, amount)} ${name}`,
  );
  const notes = [
    isOutsideWindow && 'It is outside its schedule.',
    displaced > 0 && `Pods have taken ${grouped(displaced)}.`,
    waiting > 0 && `${grouped(waiting)} still ${waiting === 1 ? 'needs' : 'need'} room.`,
  ];
  return markup`<div class="item"><p class="line"><b>${id}</b><span>${grouped(holding + displaced)} of ${grouped(replicas)}</span></p>
${meter(replicas, { used: displaced, balloon: holding })}<p class="soft">${mode}, each of ${size.join(', ')}. ${notes.filter(Boolean).join(' ')}</p></div>`;
}

export function balloonPanel(balloons: readonly BalloonSummary[]): Markup {
  if (balloons.length === 0) return markup`${heading('Balloons', 'None')}`;
  return markup`${heading('Balloons', 'With room, of those wanted')}${shortList('balloons', balloons, 4, balloonItem)}`;
}
