import { groupBy } from '../../model/grouped.ts';
import { someOf } from '../../model/messages.ts';
import { markup, type Markup } from '../../report/page/markup.ts';
import type { Status } from '../status/status.ts';
import { lacksDevices } from './overview.ts';
import { badge, filterButton, firstOf, howMany, nodeButton, roughly, shortList } from './parts.ts';

const SHOWN = 6;

/** Something that will not mend by itself soon, or that holds Updraft back. */
export interface Trouble {
  readonly tone: 'bad' | 'warn';
  readonly label: string;
  readonly subject: string | Markup;
  readonly message: string;
  readonly since?: string | null;
}

const poolButton = (id: string, pool: string): Markup => filterButton(`${id}:${pool}`, `pool:${pool}`, pool);

function nodeTroubles({ nodes }: Status): Trouble[] {
  const unready = nodes.filter(({ state }) => state === 'not-ready');
  const short = nodes.filter((node) => node.state === 'ready' && lacksDevices(node));
  const kinds = [
    {
      alike: unready,
      label: 'Not ready',
      filter: 'state:not-ready',
      fault: 'the kubelet does not report Ready',
    },
    {
      alike: short,
      label: 'Devices missing',
      filter: 'state:ready devices:missing',
      fault: 'fewer devices are reported than were promised',
    },
  ];
  return kinds
    .filter(({ alike }) => alike.length > 0)
    .map(({ alike, label, filter, fault }) => ({
      tone: 'bad',
      label,
      subject: filterButton(`trouble-${filter}`, filter, howMany(alike.length, 'node')),
      message: `${someOf(alike.map(({ name }) => name))}: ${fault}`,
    }));
}

/** The first of each kind comes before the second of any, so that many of one kind hide no other. */
export function troublesOf(status: Status): Trouble[] {
  const unplaced = status.pending.filter(({ outcome }) => outcome === 'unplaced');
  const kinds: Trouble[][] = [
    groupBy(unplaced, ({ message }) => message).map((alike) => ({
      tone: 'bad',
      label: 'Cannot place',
      subject: firstOf(alike),
      message: alike[0].message,
    })),
    status.breakers.map((breaker) => ({
      ...breaker,
      tone: 'bad',
      label: 'Breaker tripped',
      subject: poolButton(`breaker:${breaker.scope}`, breaker.pool),
    })),
    ...nodeTroubles(status).map((each) => [each]),
    status.blockedDrains.map((drain) => ({
      ...drain,
      tone: 'warn',
      label: 'Drain blocked',
      subject: nodeButton(`drain:${drain.claim}`, drain.claim, drain.node ?? drain.claim),
    })),
    status.pauses.map((pause) => ({
      ...pause,
      tone: 'warn',
      label: 'Paused',
      subject: poolButton('pause', pause.pool),
    })),
    // A roll that a pause or a drain holds has that cause listed already.
    status.rolls.flatMap(({ pool, heldBy }) =>
      heldBy && !['Paused', 'DrainBlocked'].includes(heldBy.reason)
        ? { ...heldBy, tone: 'warn', label: 'Roll held', subject: poolButton('roll', pool) }
        : [],
    ),
  ];
  return kinds
    .flatMap((alike) => alike.map((trouble, rank) => ({ trouble, rank })))
    .sort((a, b) => a.rank - b.rank)
    .map(({ trouble }) => trouble);
}

export function troubleNotes(troubles: readonly Trouble[], now: number): Markup {
  if (troubles.length === 0) return markup``;
  return shortList(
    'trouble',
    troubles,
    SHOWN,
    ({ tone, label, subject, message, since }) =>
      markup`<div class="note ${tone}"><h3 class="line"><span>${badge(tone, label)} ${subject}</span>${since ? markup`<small>for ${roughly(now - Date.parse(since))}</small>` : ''}</h3><p>${message}</p></div>`,
  );
}
