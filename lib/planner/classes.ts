import { compareText } from '../model/digest.ts';
import { pushTo, getOrInsert } from '../model/grouped.ts';
import type { PodShape } from '../model/pod-shape.ts';
import { isExtended } from '../model/resources.ts';
import type { Market } from './market.ts';
import { unmetMinValues, type Offer, type PoolTerms } from './offers.ts';
import { holderOf } from './packing/fit.ts';
import { combined, type Item, type Part } from './packing/problem.ts';
import type { NamedShape } from './types.ts';

/** A pod and its class. Pods with equal requests that the same offers admit are one item, whatever their labels. */
export interface Pending {
  readonly pod: NamedShape;
  readonly item: Item;
}

export interface PodGroup {
  readonly shape: PodShape;
  readonly pods: readonly NamedShape[];
}

/** Pods by shape, in the order in which they are served: by priority, then those that need devices, then the largest. */
export function groupPods(pods: readonly NamedShape[]): PodGroup[] {
  const byKey = new Map<string, NamedShape[]>();
  for (const pod of pods) pushTo(byKey, pod.shape.key, pod);
  const groups = [...byKey.values()].flatMap((members) => {
    const shape = members.sort((a, b) => compareText(a.id, b.id))[0]?.shape;
    if (!shape) return [];
    const { cpu = 0, memory = 0 } = shape.requests;
    const devices = Number(shape.resourceClaims.length > 0 || Object.keys(shape.requests).some(isExtended));
    return [{ shape, pods: members, cpu, memory, devices }];
  });
  return groups.sort(
    (a, b) =>
      b.shape.priority - a.shape.priority ||
      b.devices - a.devices ||
      b.cpu - a.cpu ||
      b.memory - a.memory ||
      compareText(a.shape.key, b.shape.key),
  );
}

/** Keeps one copy of each set of offers and of each item, because the packer tells them apart by identity. */
export class Classifier {
  readonly #market: Market;
  /** The offers of the pools that have `minValues`. */
  readonly #choosy = new Map<PoolTerms, Offer[]>();
  readonly #byKey = new Map<string, Uint8Array>();
  readonly #byContents = new Map<string, Uint8Array>();
  readonly #ids = new Map<Uint8Array, number>();
  readonly #items = new Map<string, Item>();

  /** `offers` are those of the market, with any room that this plan adds to them. */
  constructor(market: Market, offers: readonly Offer[]) {
    this.#market = market;
    for (const [pool, own] of market.byPool) {
      if (pool.minValues.size > 0)
        this.#choosy.set(
          pool,
          own.flatMap(({ id }) => offers[id] ?? []),
        );
    }
  }

  idOf(allowed: Uint8Array): number {
    return getOrInsert(this.#ids, allowed, () => this.#ids.size);
  }

  /**
   * The offers that pass a test, which is run once for each `key`. Only the pools that pass `isCandidate` are
   * tried, since most pods can use few pools. An answer that `lasts` is the same in every plan, and is kept for them.
   */
  offers(
    key: string,
    isAllowed: (offer: Offer) => boolean,
    {
      isCandidate = () => true,
      lasts = true,
    }: { isCandidate?: (pool: PoolTerms) => boolean; lasts?: boolean } = {},
  ): Uint8Array {
    const market = this.#market;
    function make(): Uint8Array {
      const allowed = new Uint8Array(market.offers.length);
      for (const [pool, own] of market.byPool)
        if (isCandidate(pool)) for (const offer of own) if (isAllowed(offer)) allowed[offer.id] = 1;
      return allowed;
    }
    return getOrInsert(this.#byKey, key, () => this.#shared(lasts ? market.set(key, make) : make()));
  }

  /** A pool whose `minValues` the item alone cannot meet is closed to it. */
  item({ allowed, size, groups, caps }: Item): Item {
    let key = `${this.idOf(allowed)} ${size.join()} ${groups.join()}`;
    for (const { group, most } of caps) key += ` ${group}:${most}`;
    return getOrInsert(this.#items, key, () => {
      const item = { size, allowed, groups, caps };
      const closed = [...this.#choosy].filter(([pool, own]) =>
        unmetMinValues(pool, own, holderOf([{ item, count: 1 }])),
      );
      if (closed.length === 0) return item;
      const rest = allowed.slice();
      for (const [, own] of closed) for (const { id } of own) rest[id] = 0;
      const open = this.#shared(rest);
      return open === allowed ? item : this.item({ ...item, allowed: open });
    });
  }

  narrowed(item: Item, only: Uint8Array): Item {
    if (only === item.allowed) return item;
    const allowed = getOrInsert(this.#byKey, `${this.idOf(item.allowed)}&${this.idOf(only)}`, () => {
      const both = only.slice();
      for (let id = 0; id < both.length; id++) if (!item.allowed[id]) both[id] = 0;
      return this.#shared(both);
    });
    return this.item({ ...item, allowed });
  }

  /** The item, kept off the offers with these ids, which are listed once for each `key`. */
  barred(item: Item, key: string, ids: () => readonly number[]): Item {
    const allowed = getOrInsert(this.#byKey, `${this.idOf(item.allowed)}-${key}`, () => {
      const rest = item.allowed.slice();
      for (const id of ids()) rest[id] = 0;
      return this.#shared(rest);
    });
    return this.item({ ...item, allowed });
  }

  /** The item, allowed on the offers of any of these sets. */
  widened(item: Item, sets: readonly Uint8Array[]): Item {
    const allowed = getOrInsert(this.#byKey, sets.map((set) => this.idOf(set)).join('|'), () => {
      const any = new Uint8Array(item.allowed.length);
      for (const set of sets) for (let id = 0; id < any.length; id++) if (set[id]) any[id] = 1;
      return this.#shared(any);
    });
    return this.item({ ...item, allowed });
  }

  #shared(allowed: Uint8Array): Uint8Array {
    return getOrInsert(this.#byContents, Buffer.from(allowed.buffer).toString('latin1'), () => allowed);
  }
}

export function demandOf(pods: readonly Pending[]): Part[] {
  return combined(pods.map(({ item }) => ({ item, count: 1 })));
}

/** The pods that one of these offers could hold. */
export function servedBy(offers: readonly Offer[], pods: readonly Pending[]): Pending[] {
  const served = new Map<Item, boolean>();
  return pods.filter(({ item }) => {
    // The dearest offers are the roomiest, so a search from that end is soon over.
    if (!served.has(item)) served.set(item, offers.findLast(holderOf([{ item, count: 1 }])) !== undefined);
    return served.get(item);
  });
}

export function without(
  pods: readonly Pending[],
  placed: readonly { readonly pods: readonly Pending[] }[],
): Pending[] {
  const gone = new Set<Pending>();
  for (const node of placed) for (const pod of node.pods) gone.add(pod);
  return pods.filter((pod) => !gone.has(pod));
}
