// Some preferences are too fine for the packer, so its nodes are exchanged afterwards.
import { isLimited } from './buy.ts';
import { afterBuying, allowances, ROUNDING } from './limits.ts';
import type { Offer } from './offers.ts';
import type { Purchase } from './purchase.ts';
import type { TopologySolution } from './topology/solve.ts';
import type { Pool } from './types.ts';

/** Its price is known, and it draws on nothing that is paid for already. */
export const isExchangeable = (offer: Offer): boolean =>
  offer.commitment === undefined && !isLimited(offer) && !offer.isGuessed;

/** Keeps the pools' limits while the nodes of a plan change their offers. */
export class Exchanges {
  readonly #limits: ReadonlyMap<string, { left: number; readonly takenBy: (offer: Offer) => number }[]>;
  /** To leave a pool that has turned pods away would open room in it that this plan does not use. */
  readonly #contested: ReadonlySet<string>;

  constructor(pools: readonly Pool[], purchases: readonly Purchase[], { unbought, stuck }: TopologySolution) {
    this.#limits = new Map(pools.map((pool) => [pool.name, allowances(afterBuying(pool, purchases))]));
    const limited = pools.filter(
      (pool) => Object.keys(pool.limits).length > 0 || pool.maxHourlyCost !== undefined,
    );
    this.#contested = new Set(unbought.length + stuck.length > 0 ? limited.map(({ name }) => name) : []);
  }

  mayChange({ offer }: Purchase): boolean {
    return isExchangeable(offer) && !this.#contested.has(offer.pool.name);
  }

  /** Moves the node to the offer that `choose` returns. That must be its own, or one that `keepsLimits`. */
  make(purchase: Purchase, choose: (keepsLimits: (offer: Offer) => boolean) => Offer): Purchase {
    this.#count(purchase.offer, -1);
    const offer = choose((each) =>
      (this.#limits.get(each.pool.name) ?? []).every(({ left, takenBy }) => takenBy(each) <= left + ROUNDING),
    );
    this.#count(offer, 1);
    return { ...purchase, offer };
  }

  /** Counts `bought` in place of `given`, unless that would break a limit. They are all of one pool. */
  replace(given: readonly Purchase[], bought: readonly Purchase[]): boolean {
    const limits = this.#limits.get(given[0]?.offer.pool.name ?? '') ?? [];
    const taken = (by: (offer: Offer) => number, nodes: readonly Purchase[]): number =>
      nodes.reduce((total, { offer }) => total + by(offer), 0);
    if (limits.some(({ left, takenBy }) => taken(takenBy, bought) - taken(takenBy, given) > left + ROUNDING))
      return false;
    for (const { offer } of given) this.#count(offer, -1);
    for (const { offer } of bought) this.#count(offer, 1);
    return true;
  }

  #count(offer: Offer, nodes: 1 | -1): void {
    for (const limit of this.#limits.get(offer.pool.name) ?? []) limit.left -= nodes * limit.takenBy(offer);
  }
}
