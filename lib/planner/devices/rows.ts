// Turns the margins of the pending pods on one node's devices into linear limits, which the packer can keep.
import type { Allocation } from './allocation.ts';
import type { DeviceStock } from './fit.ts';
import { total, type Margin } from './margins.ts';
import type { Need } from './needs.ts';

/** The pending pods that have one need. */
export interface NeedGroup {
  readonly need: Need;
  readonly pods: number;
}

/** The weights of a node's pods add up to at most `room`. A group that cannot be on the node has no weight. */
export interface DeviceRow {
  readonly weights: ReadonlyMap<NeedGroup, number>;
  readonly room: number;
  /** Every valid plan keeps it, so the lower bound may count on it. */
  readonly isExact: boolean;
}

interface Member {
  readonly group: NeedGroup;
  readonly allocation: Allocation;
  /** How many such pods the devices serve, if there are no others. */
  readonly most: number;
}

const gcd = (a: number, b: number): number => (b === 0 ? a : gcd(b, a % b));

/**
 * A margin binds only on a node that has its `owner`, but a row binds on all. One pod that needs GPU 0 of 8 would so
 * keep every node to one pod. Instead the row can get the room that the others would fill, and the owner as much more
 * weight: 8 and 8, in the example. That wastes room on the owner's nodes, so it is done where it wastes less in all.
 */
function rowOf({ spare, weigh, least }: Margin, members: readonly Member[], owner?: Member): DeviceRow {
  const weights = new Map(members.map(({ group, allocation }) => [group, weigh(allocation)]));
  const weightOf = ({ group }: Member): number => weights.get(group) ?? 0;
  const isExact = members.every(
    (each) => weightOf(each) === (each.allocation.isOnlyWay ? least(each.allocation) : 0),
  );
  if (!owner) return { weights, room: Math.max(0, spare), isExact };

  const room = spare + weightOf(owner);
  const others = members.filter((each) => each !== owner);
  const load = total(others, (each) => weightOf(each) * each.group.pods);
  const wider = Math.min(load, Math.max(0, ...others.map((each) => weightOf(each) * each.most)));
  const heavier = weightOf(owner) + wider - room;
  const { pods } = owner.group;
  if (wider <= room || (load + pods * heavier) / wider >= (load + pods * weightOf(owner)) / room)
    return { weights, room, isExact };
  return { weights: weights.set(owner.group, heavier), room: wider, isExact: false };
}

/** The groups that the stock can serve, and the rows that all their pods together would break, in lowest terms. */
export function rowsOf(
  stock: DeviceStock,
  groups: readonly NeedGroup[],
): { served: NeedGroup[]; rows: DeviceRow[] } {
  const members = groups.flatMap((group): Member[] => {
    const allocation = stock.fit(group.need);
    if ('reason' in allocation) return [];
    const most = Math.min(
      ...allocation.margins.map(({ spare, weigh }) => 1 + Math.floor(spare / weigh(allocation))),
    );
    return [{ group, allocation, most: Math.min(most, group.pods) }];
  });
  const rows = [
    ...stock.promised.map((margin) => rowOf(margin, members)),
    ...members.flatMap((owner) => owner.allocation.margins.map((margin) => rowOf(margin, members, owner))),
  ]
    .filter(({ weights, room }) => total([...weights], ([{ pods }, weight]) => pods * weight) > room)
    .map(({ weights, room, isExact }) => {
      const unit = [...weights.values()].reduce(gcd);
      const reduced = new Map([...weights].map(([group, weight]) => [group, weight / unit]));
      return { weights: reduced, room: Math.floor(room / unit), isExact };
    });
  return { served: members.map(({ group }) => group), rows };
}
