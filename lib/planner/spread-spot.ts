import { getOrInsert } from '../model/grouped.ts';
import { demandOf } from './classes.ts';
import { Exchanges, isExchangeable } from './exchange.ts';
import type { Offer } from './offers.ts';
import { holderOf } from './packing/fit.ts';
import type { Purchase } from './purchase.ts';
import { isSpot, SpotScores } from './spot.ts';
import type { Problem } from './topology/problem.ts';
import type { TopologySolution } from './topology/solve.ts';

/**
 * Puts each spot node of a plan on the spot offer of its pool that scores best among those that hold its pods. A gang's
 * nodes stay together, since it loses its work to the first reclaim wherever the others are.
 */
export function spreadSpot(
  { market, pools }: Problem,
  solution: TopologySolution,
  purchases: readonly Purchase[],
): readonly Purchase[] {
  const spot = purchases.filter(({ offer }) => isSpot(offer.shape));
  if (spot.length === 0) return purchases;

  const scoresByPool = new Map<string, SpotScores>();
  for (const { name, spot: standing } of pools) {
    const coming = spot.filter(({ offer }) => offer.pool.name === name).length;
    if (standing && coming > 0) scoresByPool.set(name, new SpotScores(standing, coming));
  }
  const exchanges = new Exchanges(pools, purchases, solution);
  const rivalsByPool = new Map<string, Offer[]>();
  const rivalsIn = (name: string): Offer[] =>
    getOrInsert(rivalsByPool, name, () =>
      market.filter(
        (each) =>
          each.pool.name === name && isSpot(each.shape) && isExchangeable(each) && solution.isForeseen(each),
      ),
    );

  function bestOffer(
    { offer: own, pods }: Purchase,
    scores: SpotScores,
    keepsLimits: (offer: Offer) => boolean,
  ): Offer {
    const holds = holderOf(demandOf(pods));
    const { cachedImages } = own.shape;
    let [best, bestScore] = [own, scores.of(own.shape)];
    // Offers are in order of price, and none scores below its price.
    for (const offer of rivalsIn(own.pool.name)) {
      if (offer.price >= bestScore) break;
      if (!holds(offer) || (cachedImages && offer.shape.cachedImages !== cachedImages)) continue;
      const score = scores.of(offer.shape);
      if (score < bestScore && keepsLimits(offer)) [best, bestScore] = [offer, score];
    }
    return best;
  }

  return purchases.map((purchase) => {
    const { shape, pool } = purchase.offer;
    const scores = isSpot(shape) && scoresByPool.get(pool.name);
    if (!scores) return purchase;
    const isFree = exchanges.mayChange(purchase) && !purchase.pods.some(({ pod }) => pod.shape.gang);
    const chosen = isFree
      ? exchanges.make(purchase, (keepsLimits) => bestOffer(purchase, scores, keepsLimits))
      : purchase;
    scores.add(chosen.offer.shape);
    return chosen;
  });
}
