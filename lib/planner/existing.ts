import { compareText } from '../model/digest.ts';
import { roomLeft, type Dimensions } from './offers.ts';
import { within } from './packing/fit.ts';
import type { Cap, Item } from './packing/problem.ts';
import { increment } from './topology/resident-counts.ts';
import type { KnownNode } from './types.ts';

export interface OpenNode {
  readonly node: KnownNode;
  /** Before this plan. */
  readonly room: readonly number[];
}

/** The nodes that have room for at least the least of the pods, ready ones first. */
export function openNodes(
  nodes: readonly KnownNode[],
  items: readonly Item[],
  dimensions: Dimensions,
  attachable: (node: KnownNode) => number[],
  withDevices = (_node: KnownNode, room: number[]): number[] => room,
): OpenNode[] {
  if (nodes.length === 0) return [];
  const least = dimensions.map((_, d) =>
    items.reduce((low, { size }) => Math.min(low, size[d] ?? 0), Infinity),
  );
  return nodes
    .filter(({ state }) => state !== 'closed')
    .map((node) => ({ node, room: withDevices(node, roomLeft(dimensions, node.allocatable, node.used)) }))
    .filter(({ room }) => within(least, room))
    .map(({ node, room }) => ({ node, room: room.concat(attachable(node)) }))
    .sort(
      ({ node: a }, { node: b }) =>
        Number(a.state === 'booting') - Number(b.state === 'booting') || compareText(a.name, b.name),
    );
}

/** The members of capped groups on one node, and the caps of the pods that the plan has put there. */
export class HostCounts {
  readonly #members: Map<number, number>;
  readonly #caps = new Map<number, number>();

  constructor(residents?: ReadonlyMap<number, number>) {
    this.#members = new Map(residents);
  }

  accepts(groups: readonly number[], caps: readonly Cap[]): boolean {
    for (const { group, most } of caps) {
      if ((this.#members.get(group) ?? 0) + Number(groups.includes(group)) > most) return false;
    }
    for (const group of groups) {
      if ((this.#members.get(group) ?? 0) >= (this.#caps.get(group) ?? Infinity)) return false;
    }
    return true;
  }

  add({ groups, caps }: Item): void {
    for (const group of groups) increment(this.#members, group);
    for (const { group, most } of caps) this.#caps.set(group, Math.min(most, this.#caps.get(group) ?? most));
  }
}
