// A cloud reclaims spot machines by type and zone, which is called a capacity pool. So a spot node is judged by its price
// plus a premium, for its capacity pool's risk and for the nodes that would be lost with it. No bill includes the premium.
import type { PromisedNode } from '../capacity/node-shape.ts';

/** The premium, as a share of the price, of a capacity pool that holds all of a NodePool's spot nodes. */
const CONCENTRATION = 0.3;
/** A smaller fleet counts as this large, so that its second node does not pay much to avoid the first. */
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
  /** How many of the NodePool's nodes are there, but for those that are leaving. */
  readonly nodes: ReadonlyMap<string, number>;
}

/** The standing with one node more, or one fewer, for each of these that is spot. */
export function withSpotNodes(
  standing: SpotStanding,
  offerings: readonly Omit<PricedOffering, 'price'>[],
  step: 1 | -1 = 1,
): SpotStanding {
  const nodes = new Map(standing.nodes);
  for (const key of offerings.filter(isSpot).map(capacityPoolOf))
    nodes.set(key, Math.max(0, (nodes.get(key) ?? 0) + step));
  return { ...standing, nodes };
}

/** Scores the `coming` spot nodes of one NodePool, each in view of those that were added before it. */
export class SpotScores {
  readonly #risks: SpotStanding['risks'];
  readonly #nodes: Map<string, number>;
  readonly #fleetSize: number;

  constructor({ risks, nodes }: SpotStanding, coming: number) {
    this.#risks = risks;
    this.#nodes = new Map(nodes);
    const size = [...nodes.values()].reduce((total, count) => total + count, coming);
    this.#fleetSize = Math.max(SMALLEST_FLEET, size);
  }

  /** Dollars an hour. With 10 of 20 nodes in its capacity pool and no risk, a node of $1 scores $1.15. */
  of(offering: PricedOffering): number {
    if (!isSpot(offering)) return offering.price;
    const key = capacityPoolOf(offering);
    const share = (this.#nodes.get(key) ?? 0) / this.#fleetSize;
    return offering.price * (1 + (this.#risks.get(key) ?? 0) + CONCENTRATION * share);
  }

  add(offering: SpotRef): void {
    const key = capacityPoolOf(offering);
    this.#nodes.set(key, (this.#nodes.get(key) ?? 0) + 1);
  }
}

/** What these nodes score beyond their price, in dollars an hour, when they join those of `standing`. */
export function spotPremium(standing: SpotStanding, offerings: readonly PricedOffering[]): number {
  const spot = offerings.filter(isSpot);
  const scores = new SpotScores(standing, spot.length);
  let premium = 0;
  for (const offering of spot) {
    premium += scores.of(offering) - offering.price;
    scores.add(offering);
  }
  return premium;
}
