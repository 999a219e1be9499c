import { servedBy, without, type Pending } from './classes.ts';
import { admitted, atRates, coveredInOrder, spend } from './commitments.ts';
import { affordable, afterBuying, allowances, exceeded } from './limits.ts';
import type { Offer } from './offers.ts';
import { order, type Order, type Purchase, type Shopping } from './purchase.ts';
import { ration } from './ration.ts';
import type { Pool } from './types.ts';

/** Among plans within this share of the cheapest, the one with fewer nodes is taken, unless a limit is in the way. */
export const SLACK = 0.005;

export interface Bought {
  readonly purchases: readonly Purchase[];
  /** A bound on the price of these pods' nodes, unless a limit or a commitment had a say in which pods went where. */
  readonly lowerBound: (() => number) | undefined;
}

/** Pools of one weight compete on price. Heaviest first. */
function tiers(pools: readonly Pool[]): Pool[][] {
  const weights = [...new Set(pools.map(({ weight }) => weight))].sort((a, b) => b - a);
  return weights.map((weight) => pools.filter((pool) => pool.weight === weight));
}

function isOverdrawn(pool: Pool, { purchases }: Order): boolean {
  const own = purchases.map(({ offer }) => offer).filter((offer) => offer.pool.name === pool.name);
  return exceeded(allowances(pool), own).length > 0;
}

/** By priority; at one priority, pods that have no other pool to go to come first. */
function byClaimOn(pool: Pool, pods: readonly Pending[], others: readonly Offer[]): Pending[] {
  const flexible = new Set(
    servedBy(
      others.filter((offer) => offer.pool.name !== pool.name),
      pods,
    ),
  );
  return pods.toSorted(
    (a, b) =>
      b.pod.shape.priority - a.pod.shape.priority || Number(flexible.has(a)) - Number(flexible.has(b)),
  );
}

/** New nodes from one tier at their prices, for the pods that `before` leaves and as far as its limits go. */
function settle(
  pods: readonly Pending[],
  tier: readonly Pool[],
  { market, offers: all }: Shopping,
  before: readonly Purchase[],
): Bought {
  const standing = tier.map((pool) => afterBuying(pool, before));
  const closed = new Set<string>();
  const isOpen = ({ pool }: Offer): boolean => !closed.has(pool.name);
  let purchases = before;
  // Each pass either settles the tier, or uses up one pool's limits and closes that pool.
  for (;;) {
    const offers = affordable(
      standing.filter(({ name }) => !closed.has(name)),
      all,
    );
    const served = servedBy(offers, without(pods, purchases));
    // Reserved capacity wins a tie, even in more nodes.
    const slack = offers.some(({ shape }) => shape.capacityType === 'reserved') ? 0 : SLACK;
    const unlimited = order(served, { market, offers, slack });
    const overdrawn = standing.filter((pool) => isOverdrawn(pool, unlimited));
    const [pool] = overdrawn;
    if (!pool) {
      const lowerBound = closed.size === 0 && before.length === 0 ? unlimited.lowerBound : undefined;
      return { purchases: [...purchases, ...unlimited.purchases], lowerBound };
    }
    const safe = unlimited.purchases.filter(({ offer }) =>
      overdrawn.every(({ name }) => name !== offer.pool.name),
    );
    const contenders = byClaimOn(pool, without(served, safe), all.filter(isOpen));
    purchases = [...purchases, ...ration(pool, contenders, { market, offers })];
    closed.add(pool.name);
  }
}

/** Whether `a` places more pods than `b` at the highest priority at which they differ. */
function servesBetter(a: readonly Purchase[], b: readonly Purchase[]): boolean {
  const lead = new Map<number, number>();
  for (const [purchases, step] of [
    [a, 1],
    [b, -1],
  ] as const) {
    for (const { pod } of purchases.flatMap(({ pods }) => pods))
      lead.set(pod.shape.priority, (lead.get(pod.shape.priority) ?? 0) + step);
  }
  const [highest] = [...lead].filter(([, count]) => count !== 0).sort(([low], [high]) => high - low);
  return highest !== undefined && highest[1] > 0;
}

/** Uses up the commitments that cover any of the tier's offers, and then buys the rest. */
function buyFromTier(pods: readonly Pending[], tier: readonly Pool[], shopping: Shopping): Bought {
  if (!tier[0]?.commitments.size) return settle(pods, tier, shopping, []);
  const names = new Set(tier.map(({ name }) => name));
  const own = shopping.market.filter(({ pool }) => names.has(pool.name));
  const commitments = [...tier[0].commitments.keys()].filter((name) =>
    own.some(({ shape }) => shape.rates.some(({ commitment }) => commitment === name)),
  );
  if (commitments.length === 0) return settle(pods, tier, shopping, []);

  const tierShopping = { market: shopping.market, offers: own };
  const standing = (bought: readonly Purchase[]): Pool[] => tier.map((pool) => afterBuying(pool, bought));
  const spent = commitments.reduce<Purchase[]>(
    (bought, name) => [...bought, ...spend(name, without(pods, bought), standing(bought), tierShopping)],
    [],
  );
  const { purchases } = settle(pods, tier, shopping, spent);
  if (without(servedBy(own, pods), purchases).length === 0) return { purchases, lowerBound: undefined };

  // The thriftiest use of a commitment may waste a limit on small nodes, or on pods of low priority.
  let rationed: Purchase[] = [];
  for (const name of commitments) {
    for (const pool of tier) {
      const now = afterBuying(pool, rationed);
      rationed = [...rationed, ...ration(now, without(pods, rationed), atRates(name, tierShopping))];
    }
  }
  const others = [
    settle(pods, tier, shopping, rationed).purchases,
    settle(pods, tier, shopping, coveredInOrder(settle(pods, tier, shopping, []).purchases, tier)).purchases,
  ];
  const best = others.reduce((chosen, other) => (servesBetter(other, chosen) ? other : chosen), purchases);
  return { purchases: best, lowerBound: undefined };
}

/** Draws on the tier's limited offerings, and then buys the rest from those without a limit. */
function buyWithStock(pods: readonly Pending[], tier: readonly Pool[], shopping: Shopping): Bought {
  if (tier.every(({ stock }) => stock.size === 0)) return buyFromTier(pods, tier, shopping);
  const drawn = drawStock(pods, tier, shopping);
  const standing = tier.map((pool) => afterBuying(pool, drawn));
  const offers = shopping.offers.filter((offer) => !isLimited(offer));
  const { purchases } = buyFromTier(without(pods, drawn), standing, { ...shopping, offers });
  return { purchases: [...drawn, ...purchases], lowerBound: undefined };
}

/**
 * Gives each pod a new node in the heaviest pool that can take it at a known price, or else at a guessed one.
 * Pods that no pool can take are left out.
 */
export function buy(pods: readonly Pending[], pools: readonly Pool[], market: readonly Offer[]): Bought {
  const open = affordable(pools, market);
  const guessed = open.filter(({ isGuessed }) => isGuessed);
  const rounds = guessed.length > 0 ? [open.filter((offer) => !offer.isGuessed), guessed] : [open];
  const bounds: Bought['lowerBound'][] = [];
  let purchases: readonly Purchase[] = [];
  let waiting = pods;
  for (const offers of rounds) {
    for (const tier of tiers(pools)) {
      if (waiting.length === 0) break;
      const standing = tier.map((pool) => afterBuying(pool, purchases));
      const bought = buyWithStock(waiting, standing, { market, offers });
      purchases = [...purchases, ...bought.purchases];
      waiting = without(waiting, bought.purchases);
      // A node at a guessed price may have room for pods that got their own, so the rounds' bounds do not add up.
      bounds.push(offers === guessed ? undefined : bought.lowerBound);
    }
  }
  const lowerBound = (): number => bounds.reduce((total, bound) => total + (bound?.() ?? 0), 0);
  return { purchases, lowerBound: bounds.includes(undefined) ? undefined : lowerBound };
}

export const isLimited = ({ shape }: Offer): boolean => shape.available !== undefined;

const priorityOf = ({ pods }: Purchase): number =>
  pods.reduce((highest, { pod }) => Math.max(highest, pod.shape.priority), -Infinity);

/**
 * Nodes of the offerings that have only so many machines left: packs as if there were no end to them, keeps
 * those that there are, and packs the other pods again without what has run out.
 */
function drawStock(pods: readonly Pending[], tier: readonly Pool[], shopping: Shopping): Purchase[] {
  let drawn: Purchase[] = [];
  for (;;) {
    const standing = tier.map((pool) => afterBuying(pool, drawn));
    const offers = affordable(standing, shopping.offers);
    if (!offers.some(isLimited)) return drawn;
    const unlimited = order(servedBy(offers, without(pods, drawn)), { ...shopping, offers }).purchases;
    const limited = unlimited
      .filter(({ offer }) => isLimited(offer))
      .sort((a, b) => priorityOf(b) - priorityOf(a));
    const taken = admitted(limited, standing);
    if (taken.length === 0) return drawn;
    drawn = [...drawn, ...taken];
  }
}
