// The packer knows only prices, and so gathers spot in one capacity pool. Its nodes are then improved by their score.
import { SLACK } from './buy.ts';
import { demandOf, servedBy } from './classes.ts';
import { Exchanges, isExchangeable } from './exchange.ts';
import { ROUNDING } from './limits.ts';
import type { Offer } from './offers.ts';
import { holderOf } from './packing/fit.ts';
import { order, type Purchase } from './purchase.ts';
import { isSpot, SpotScores, spotSpend } from './spot.ts';
import type { Problem } from './topology/problem.ts';
import type { TopologySolution } from './topology/solve.ts';

/**
 * In each round, the nodes whose premium is above this share of their price are packed again, onto types of any size.
 * They mostly go to one capacity pool, so the next round takes part of them further.
 */
const ROUNDS = [0.05, 0.05, 0.08, 0.11, 0.15, 0.2];
const EFFORT = 0.25;

/** One NodePool's spot. */
interface SpotMarket {
  readonly market: readonly Offer[];
  /** What a node may change to, cheapest first. */
  readonly rivals: readonly Offer[];
  readonly exchanges: Exchanges;
  /** With none of the plan's nodes added yet. */
  readonly newScores: () => SpotScores;
}

/** A gang loses its work to the first reclaim wherever its other nodes are, so they stay together. */
const mayMove = (purchase: Purchase, { exchanges }: SpotMarket): boolean =>
  exchanges.mayChange(purchase) && !purchase.pods.some(({ pod }) => pod.shape.gang);

const keepsImages = ({ shape: { cachedImages } }: Offer, other: Offer): boolean =>
  !cachedImages || other.shape.cachedImages === cachedImages;

interface Split {
  readonly kept: readonly Purchase[];
  readonly dear: readonly Purchase[];
  /** With the kept nodes added. */
  readonly scores: SpotScores;
}

function splitAt(premium: number, nodes: readonly Purchase[], spot: SpotMarket): Split {
  const split = { kept: [] as Purchase[], dear: [] as Purchase[], scores: spot.newScores() };
  for (const node of nodes) {
    const { shape } = node.offer;
    const isDear = split.scores.of(shape) > shape.price * (1 + premium) && mayMove(node, spot);
    split[isDear ? 'dear' : 'kept'].push(node);
    if (!isDear) split.scores.add(shape);
  }
  return split;
}

/** Packs the pods of the dear nodes at the scores that the kept ones leave. Undefined if that gains nothing. */
function repacked({ kept, dear, scores }: Split, spot: SpotMarket): readonly Purchase[] | undefined {
  const pods = dear.flatMap((node) => node.pods);
  if (pods.length < 2) return undefined;
  const own = [...new Set(dear.map(({ offer }) => offer))];
  const offers = spot.rivals
    .filter((offer) => own.every((each) => keepsImages(each, offer)))
    .map((offer) => ({ ...offer, cost: offer.cost - offer.price + scores.of(offer.shape) }))
    .sort((a, b) => a.cost - b.cost);
  if (servedBy(offers, pods).length < pods.length) return undefined;
  const { purchases } = order(pods, { market: spot.market, offers, effort: EFFORT, slack: SLACK });
  const scoreWith = (added: readonly Purchase[]): number => {
    const all = spot.newScores();
    return [...kept, ...added].reduce((total, { offer }) => total + all.add(offer.shape), 0);
  };
  const gains = scoreWith(purchases) < scoreWith(dear) - ROUNDING;
  return gains && spot.exchanges.replace(dear, purchases) ? [...kept, ...purchases] : undefined;
}

/** Puts each node in turn on the offer that scores best among those that hold its pods. */
function exchanged(nodes: readonly Purchase[], spot: SpotMarket): Purchase[] {
  const scores = spot.newScores();
  function bestOffer({ offer: own, pods }: Purchase, keepsLimits: (offer: Offer) => boolean): Offer {
    const holds = holderOf(demandOf(pods));
    let [best, bestScore] = [own, scores.of(own.shape)];
    // No offer scores below its price.
    for (const offer of spot.rivals) {
      if (offer.price >= bestScore) break;
      if (!holds(offer) || !keepsImages(own, offer)) continue;
      const score = scores.of(offer.shape);
      if (score < bestScore && keepsLimits(offer)) [best, bestScore] = [offer, score];
    }
    return best;
  }
  return nodes.map((node) => {
    const chosen = mayMove(node, spot)
      ? spot.exchanges.make(node, (keepsLimits) => bestOffer(node, keepsLimits))
      : node;
    scores.add(chosen.offer.shape);
    return chosen;
  });
}

/** The plan's nodes, with the pods that are on spot moved to better-scoring spot of the same NodePool. */
export function spreadSpot(
  { market, pools }: Problem,
  solution: TopologySolution,
  purchases: readonly Purchase[],
): readonly Purchase[] {
  if (!purchases.some(({ offer }) => isSpot(offer.shape))) return purchases;
  const exchanges = new Exchanges(pools, purchases, solution);
  return pools.reduce((all, { name, spot: standing }) => {
    const isOwn = ({ pool, shape }: Offer): boolean => pool.name === name && isSpot(shape);
    let nodes: readonly Purchase[] = all.filter(({ offer }) => isOwn(offer));
    if (!standing || nodes.length === 0) return all;

    const coming = spotSpend(nodes.map(({ offer }) => offer.shape));
    const rivals = market.filter(
      (offer) => isOwn(offer) && isExchangeable(offer) && solution.isForeseen(offer),
    );
    const spot = { market, rivals, exchanges, newScores: () => new SpotScores(standing, coming) };
    // A higher premium picks a part of the same nodes, so an equal count means a round that has just failed.
    let failedCount: number | undefined;
    for (const premium of ROUNDS) {
      const split = splitAt(premium, nodes, spot);
      const better = split.dear.length === failedCount ? undefined : repacked(split, spot);
      failedCount = better ? undefined : split.dear.length;
      nodes = better ?? nodes;
    }
    return [...all.filter(({ offer }) => !isOwn(offer)), ...exchanged(nodes, spot)];
  }, purchases);
}
