// Searches for the set of nodes whose removal gains the most: the saving, less the price of its evictions.
import type { PromisedNode } from '../capacity/node-shape.ts';
import type { Overlay } from '../capacity/overlay.ts';
import { payable, priceFleet, type FleetPrices, type RunningMachine } from '../capacity/prices.ts';
import { getOrInsert, pushTo } from '../model/grouped.ts';
import { roundPrice } from '../model/money.ts';
import { evacuateWithoutHarm } from './evacuate.ts';
import { leastSpend } from './least-spend.ts';
import { spotPremium, spotSpend, withSpotNodes, type PricedOffering } from './spot.ts';
import type { Plan, Pool, Snapshot } from './types.ts';

/** A repack must save this share of what the nodes that it removes cost, and this many dollars an hour. */
const LEAST_SAVING = { share: 0.03, hourly: 0.001 };
/** The cheapest spot is often the next to be reclaimed, so spot that is bought in place of spot must save this share. */
const LEAST_SPOT_SAVING = 0.15;
/** A saving counts for this many hours, so an eviction must be earned back within them. */
export const PAYBACK_HOURS = 1;
const SET_SIZES = [2, 3, 4, 8, 16];

/** A node that may be removed, or kept. */
export interface Candidate {
  readonly name: string;
  /** Its name among `machines`. */
  readonly machine: string;
  readonly pool: string;
  readonly offering: Pick<PromisedNode, 'instanceType' | 'capacityType' | 'zone'>;
  /** The ids of the pods that need room elsewhere. */
  readonly pods: readonly string[];
  /** Dollars, for evicting all of its pods. */
  readonly evictionPrice: number;
}

export interface RepackProblem {
  /** Its pods are those of the candidates, which are among its nodes. */
  readonly snapshot: Snapshot;
  /** The most promising first. */
  readonly candidates: readonly Candidate[];
  /** How many of the first are also tried alone. */
  readonly singles: number;
  /** The candidates' machines, and with commitments all others that stay, since those compete for them. */
  readonly machines: readonly RunningMachine[];
  readonly commitments: readonly Pick<Overlay, 'name' | 'commitment'>[];
}

export interface Repack {
  /** The names of the nodes to remove. */
  readonly removed: readonly string[];
  readonly plan: Plan;
  /** Dollars an hour. */
  readonly saving: number;
  /** Dollars. */
  readonly evictionPrice: number;
}

interface Trial extends Repack {
  readonly set: readonly Candidate[];
  /** The saving, less any rise in the premiums of spot. A fall in those alone pays for no eviction. */
  readonly scoredSaving: number;
  /** How much dearer the new nodes could be, in dollars an hour, before the repack stops being worth it. */
  readonly margin: number;
}

const gainOf = ({ scoredSaving, evictionPrice }: Trial): number =>
  roundPrice(scoredSaving * PAYBACK_HOURS - evictionPrice);

/** Ever more of the most promising nodes: of the whole fleet, of each pool, and of each pool's zones. */
function setsToTry({ candidates, singles }: RepackProblem): (readonly Candidate[])[] {
  const groups = new Map<string, Candidate[]>();
  for (const each of candidates)
    for (const key of ['', each.pool, `${each.pool}/${each.offering.zone}`]) pushTo(groups, key, each);
  return [
    ...candidates.slice(0, singles).map((each) => [each]),
    ...[...groups.values()]
      .filter((group) => group.length > 1)
      .flatMap((group) =>
        [...SET_SIZES.filter((size) => size < group.length), group.length].map((size) =>
          group.slice(0, size),
        ),
      ),
  ];
}

/** Plans one trial. A caller may pass its own, which bounds the search by giving no plan. */
type Evacuate = typeof evacuateWithoutHarm;

class Search {
  readonly #evacuate: Evacuate;
  readonly #problem: RepackProblem;
  readonly #prices: FleetPrices;
  readonly #leastSpend: ReturnType<typeof leastSpend>;
  readonly #tried = new Map<string, Trial | null>();

  constructor(problem: RepackProblem, evacuate: Evacuate) {
    this.#evacuate = evacuate;
    this.#problem = problem;
    this.#prices = priceFleet(problem.machines, problem.commitments);
    // What a commitment covers is no spend at all.
    this.#leastSpend = problem.commitments.length > 0 ? () => 0 : leastSpend(problem.snapshot);
  }

  /** The repack of as many of these nodes as it makes sense to remove. */
  simulate(set: readonly Candidate[]): Trial | null {
    if (set.length === 0) return null;
    return getOrInsert(this.#tried, set.map(({ name }) => name).join(), () => this.#simulate(set));
  }

  #simulate(set: readonly Candidate[]): Trial | null {
    const { snapshot, machines, commitments } = this.#problem;
    const staying = priceFleet(
      machines.filter(({ name }) => !set.some(({ machine }) => machine === name)),
      commitments,
    );
    const origins = new Map(set.flatMap(({ name, pods }) => pods.map((id) => [id, name])));
    const removed = set.map(({ name }) => name);
    const freed = payable(this.#prices.charges.values()) - payable(staying.charges.values());
    const evictionPrice = set.reduce((total, each) => total + each.evictionPrice, 0);
    const least = Math.max(LEAST_SAVING.hourly, LEAST_SAVING.share * freed, evictionPrice / PAYBACK_HOURS);
    if (freed - this.#leastSpend([...origins.keys()], removed) <= least) return null;
    // A node counts against limits until it is gone, but its share of a commitment passes to its replacement.
    const pools = snapshot.pools.map((pool) => ({
      ...pool,
      commitments: staying.left,
      spot: pool.spot && withSpotNodes(pool.spot, this.#offeringsOf(set, pool), -1),
    }));
    const pods = snapshot.pods.filter(({ id }) => origins.has(id));
    const planned = this.#evacuate({
      snapshot: { ...snapshot, pods, pools },
      origins,
      gone: new Set(removed),
    });
    if (!planned) return this.simulate(set.slice(0, -1));

    const kept =
      planned.unplaced.length > 0
        ? set.filter(({ name }) => planned.unplaced.some(({ pod }) => origins.get(pod.id) === name))
        : this.#replacedByTheirLike(set, planned);
    if (kept.length > 0) return this.simulate(set.filter((each) => !kept.includes(each)));

    const spent = payable(
      planned.nodes.map(({ hourlyPrice, commitment, shape }) => ({
        price: hourlyPrice,
        diskPrice: shape.diskPrice,
        commitment,
      })),
    );
    const saving = roundPrice(freed - spent);
    const { addedPremium, rebought } = this.#spotChange(set, planned, pools);
    const scoredSaving = roundPrice(saving - Math.max(0, addedPremium));
    const margin = roundPrice(scoredSaving - Math.max(least, LEAST_SPOT_SAVING * rebought));
    return { set, removed, plan: planned, saving, scoredSaving, evictionPrice, margin };
  }

  #offeringsOf(set: readonly Candidate[], { name }: Pool): PricedOffering[] {
    return set.flatMap(({ pool, offering, machine }) =>
      pool === name ? { ...offering, price: this.#prices.charges.get(machine)?.price ?? 0 } : [],
    );
  }

  /** In dollars an hour, how much the premiums rise, and how much spot is bought in place of spot. `pools` lack the set. */
  #spotChange(
    set: readonly Candidate[],
    { nodes }: Plan,
    pools: readonly Pool[],
  ): { addedPremium: number; rebought: number } {
    let [addedPremium, freed, spent] = [0, 0, 0];
    for (const pool of pools) {
      if (!pool.spot) continue;
      const before = this.#offeringsOf(set, pool);
      const after = nodes.flatMap(({ shape }) => (shape.pool === pool.name ? shape : []));
      addedPremium += spotPremium(pool.spot, after) - spotPremium(pool.spot, before);
      freed += spotSpend(before);
      spent += spotSpend(after);
    }
    return { addedPremium, rebought: Math.min(freed, spent) };
  }

  /** For each new node that is just like one of the set, the one that is dearest to empty. It can as well be kept. */
  #replacedByTheirLike(set: readonly Candidate[], { nodes }: Plan): Candidate[] {
    const kept = new Set<Candidate>();
    const dearestFirst = set.toSorted((a, b) => b.evictionPrice - a.evictionPrice);
    for (const { shape, hourlyPrice } of nodes) {
      const alike = dearestFirst.filter(
        (each) =>
          !kept.has(each) &&
          each.pool === shape.pool &&
          each.offering.instanceType === shape.instanceType &&
          each.offering.capacityType === shape.capacityType &&
          (each.offering.zone === shape.zone ||
            hourlyPrice >= (1 - LEAST_SAVING.share) * (this.#prices.charges.get(each.machine)?.price ?? 0)),
      );
      const like = alike.find(({ offering }) => offering.zone === shape.zone) ?? alike[0];
      if (like) kept.add(like);
    }
    return [...kept];
  }

  /** Keeps each member without which the repack gains as much, the least promising first. */
  withoutBystanders(trial: Trial): Trial {
    let best = trial;
    for (const member of trial.set.toReversed()) {
      const smaller = best.set.includes(member) && this.simulate(best.set.filter((each) => each !== member));
      if (smaller && gainOf(smaller) >= gainOf(best)) best = smaller;
    }
    return best.set.length < trial.set.length ? this.withoutBystanders(best) : best;
  }
}

/** Tries only the removal of all candidates that can go. It plans a few times, where `repack` plans a hundred. */
export function repackTogether(problem: RepackProblem, evacuate: Evacuate): Repack | undefined {
  const trial = new Search(problem, evacuate).simulate(problem.candidates);
  return trial && trial.margin > 0 ? trial : undefined;
}

/** The best repack that is found, or nothing if keeping every node is better. */
export function repack(problem: RepackProblem, evacuate = evacuateWithoutHarm): Repack | undefined {
  const search = new Search(problem, evacuate);
  const byGain = (a: Trial, b: Trial): number => gainOf(b) - gainOf(a) || a.set.length - b.set.length;
  const trials = setsToTry(problem).flatMap((set) => search.simulate(set) ?? []);
  // A set that saves something may hide a part that is worth its evictions, though the whole is not.
  const promising = [
    trials.filter(({ margin }) => margin > 0).sort(byGain)[0],
    trials.filter(({ set, saving }) => set.length > 1 && saving > 0).sort((a, b) => b.saving - a.saving)[0],
  ];
  const [best] = promising
    .flatMap((trial) => (trial ? search.withoutBystanders(trial) : []))
    .filter(({ margin }) => margin > 0)
    .sort(byGain);
  if (!best) return undefined;

  // A sold-out offering must not fall back to one that eats the gain.
  const { removed, plan: planned, saving, evictionPrice, margin } = best;
  const nodes = planned.nodes.map((node) => {
    const ceiling =
      (node.commitment === undefined ? node.hourlyPrice : (node.shape.diskPrice ?? 0)) +
      margin / planned.nodes.length;
    return { ...node, fallbacks: node.fallbacks.filter(({ price }) => price <= ceiling) };
  });
  return { removed, plan: { ...planned, nodes }, saving, evictionPrice };
}
