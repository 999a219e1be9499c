// A cloud reclaims spot machines by type and zone, which is called a capacity pool. So a spot node is judged by its price
// plus a premium, for its capacity pool's risk and for the nodes that would be lost with it. No bill includes the premium.
import type { PromisedNode } from '../capacity/node-shape.ts';
import { roundPrice } from '../model/money.ts';

/** The premium, as a share of the price, of a capacity pool that has all of a NodePool's spend on spot. */
const CONCENTRATION = 0.3;
/** A smaller fleet counts as this many nodes, so that its second node does not pay much to avoid the first. */
const SMALLEST_FLEET = 5;

type SpotRef = Pick<PromisedNode, 'instanceType' | 'zone'>;
export type PricedOffering = SpotRef & Pick<PromisedNode, 'capacityType' | 'price'>;

export const capacityPoolOf = ({ instanceType, zone }: SpotRef): string => `${instanceType}/${zone}`;
export const isSpot = ({ capacityType }: Pick<PromisedNode, 'capacityType'>): boolean =>
  capacityType === 'spot';

/** What a NodePool knows of each capacity pool. */
export interface SpotStanding {
  /** As a share of the price. */
  readonly risks: ReadonlyMap<string, number>;
  /** The dollars an hour that the NodePool spends there, but for nodes that are leaving. */
  readonly spend: ReadonlyMap<string, number>;
}

/** What those of the nodes that are spot cost, in dollars an hour. */
export function spotSpend(nodes: readonly PricedOffering[]): number {
  return roundPrice(nodes.reduce((total, node) => total + (isSpot(node) ? node.price : 0), 0));
}

/** The standing with these nodes added, or taken away. */
export function withSpotNodes(
  standing: SpotStanding,
  nodes: readonly PricedOffering[],
  step: 1 | -1 = 1,
): SpotStanding {
  const spend = new Map(standing.spend);
  for (const node of nodes.filter(isSpot)) {
    const key = capacityPoolOf(node);
    spend.set(key, Math.max(0, roundPrice((spend.get(key) ?? 0) + step * node.price)));
  }
  return { ...standing, spend };
}

/** Scores new spot nodes of one NodePool, each in view of those that were added before it. */
export class SpotScores {
  readonly #risks: SpotStanding['risks'];
  readonly #spend: Map<string, number>;
  readonly #total: number;

  /** `coming` is about what all the new nodes will cost. */
  constructor({ risks, spend }: SpotStanding, coming: number) {
    this.#risks = risks;
    this.#spend = new Map(spend);
    this.#total = roundPrice([...spend.values()].reduce((total, each) => total + each, coming));
  }

  /** Dollars an hour. With half of the spend in its capacity pool and no risk, a node of $1 scores $1.15. */
  of(node: PricedOffering): number {
    if (!isSpot(node) || node.price === 0) return node.price;
    const key = capacityPoolOf(node);
    const share = (this.#spend.get(key) ?? 0) / Math.max(this.#total, SMALLEST_FLEET * node.price);
    return node.price * (1 + (this.#risks.get(key) ?? 0) + CONCENTRATION * Math.min(1, share));
  }

  /** Returns the node's score. */
  add(node: PricedOffering): number {
    const [key, score] = [capacityPoolOf(node), this.of(node)];
    this.#spend.set(key, (this.#spend.get(key) ?? 0) + node.price);
    return score;
  }
}

/** What these nodes score beyond their price, in dollars an hour, when they join those of `standing`. */
export function spotPremium(standing: SpotStanding, nodes: readonly PricedOffering[]): number {
  const scores = new SpotScores(standing, spotSpend(nodes));
  return nodes.filter(isSpot).reduce((total, node) => total + scores.add(node) - node.price, 0);
}
