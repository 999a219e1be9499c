// Images only settle ties, so the packer never hears of them: its nodes are exchanged afterwards, one for one.
import { pushTo } from '../model/grouped.ts';
import { demandOf } from './classes.ts';
import { Exchanges, isExchangeable } from './exchange.ts';
import { unmetMinValues, type Offer } from './offers.ts';
import { holderOf } from './packing/fit.ts';
import type { Purchase } from './purchase.ts';
import type { Problem } from './topology/problem.ts';
import type { TopologySolution } from './topology/solve.ts';

const rankOf = ({ pool, price }: Offer): string => `${pool.weight} ${price}`;

/** Counts, over the node's pods, the images that an offer holds. */
function hitCounter({ pods }: Purchase): (offer: Offer) => number {
  const known = new Map<ReadonlySet<string>, number>();
  return ({ shape: { cachedImages } }) => {
    if (!cachedImages) return 0;
    const hits =
      known.get(cachedImages) ??
      pods.flatMap(({ pod }) => pod.shape.images).filter(({ name }) => cachedImages.has(name)).length;
    known.set(cachedImages, hits);
    return hits;
  };
}

/** The solution's nodes, each on the offer of its own weight and price that holds the most of its pods' images. */
export function preferCached(
  { market, withImages, pools }: Problem,
  solution: TopologySolution,
): readonly Purchase[] {
  const { purchases } = solution.bought;
  const rivals = new Map<string, Offer[]>();
  for (const offer of withImages) {
    if (isExchangeable(offer) && solution.isForeseen(offer)) pushTo(rivals, rankOf(offer), offer);
  }
  if (rivals.size === 0) return purchases;

  const exchanges = new Exchanges(pools, purchases, solution);
  return purchases.map((purchase) => {
    const alike = rivals.get(rankOf(purchase.offer));
    if (!alike || !exchanges.mayChange(purchase)) return purchase;
    const hitsOn = hitCounter(purchase);
    let best = purchase.offer;
    if (alike.every((offer) => hitsOn(offer) <= hitsOn(best))) return purchase;

    const holds = holderOf(demandOf(purchase.pods));
    return exchanges.make(purchase, (keepsLimits) => {
      for (const offer of alike) {
        if (hitsOn(offer) <= hitsOn(best) || !holds(offer) || !keepsLimits(offer)) continue;
        if (!unmetMinValues(offer.pool, market, holds)) best = offer;
      }
      return best;
    });
  });
}
