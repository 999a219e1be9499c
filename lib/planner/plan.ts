import { compareText } from '../model/digest.ts';
import { pushTo } from '../model/grouped.ts';
import { someOf } from '../model/messages.ts';
import { roundPrice } from '../model/money.ts';
import type { Pending } from './classes.ts';
import { provenFloor } from './cost-floor.ts';
import { planWithSharedClaims } from './devices/shared-claims.ts';
import { fallbackRanker } from './fallbacks.ts';
import { planWithGangs } from './gangs.ts';
import { afterBuying } from './limits.ts';
import { holderOf } from './packing/fit.ts';
import { preferCached } from './prefer-cached.ts';
import { guessWarnings } from './purchase.ts';
import { explainUnplaced } from './reasons.ts';
import { spreadSpot } from './spread-spot.ts';
import type { EquivalenceClass } from './topology/equivalence-classes.ts';
import { leastDemand } from './topology/least-demand.ts';
import type { Placement } from './topology/node-infos.ts';
import { problemOf, type Problem } from './topology/problem.ts';
import { solveTopology, type TopologySolution } from './topology/solve.ts';
import type { NamedShape, Plan, Snapshot } from './types.ts';

const podsOf = (placements: readonly Placement[]): NamedShape[] => placements.map(({ pod }) => pod);

function placementsOf(pods: readonly Pending[], { wanted }: TopologySolution): Placement[] {
  const placements: Placement[] = [];
  for (const pending of pods) for (const placement of wanted.get(pending) ?? []) placements.push(placement);
  return placements;
}

export interface PlanOptions {
  /** False leaves `lowerBound` at 0. Its proof can take longer than the plan, and no decision reads it. */
  readonly bound?: boolean;
}

/** Decides where each pod goes and which nodes to buy. The same snapshot, in any order, gives the same plan. */
export function plan(snapshot: Snapshot, { bound = true }: PlanOptions = {}): Plan {
  if (!snapshot.pods.some(({ shape }) => shape.gang)) return planPods(snapshot, bound);
  const whole = planWithGangs(snapshot, (part) => planPods(part, false));
  if (!bound || whole.hourlyCost === 0) return whole;
  // The parts' bounds do not add up, as each part narrowed the next one's choice. Without gangs' rules, one holds.
  const left = new Set(whole.unplaced.map(({ pod }) => pod.id));
  const { lowerBound } = planPods(
    { ...snapshot, pods: snapshot.pods.filter(({ id }) => !left.has(id)) },
    true,
  );
  return { ...whole, lowerBound };
}

function planPods(snapshot: Snapshot, bound: boolean): Plan {
  const { deviceClaims } = snapshot;
  return deviceClaims?.claims.size
    ? planWithSharedClaims(snapshot, deviceClaims, (tied) => solve(tied, bound))
    : solve(snapshot, bound);
}

function solve(snapshot: Snapshot, bound: boolean): Plan {
  const problem = problemOf(snapshot);
  const solution = solveTopology(problem);
  const purchases = spreadSpot(problem, solution, preferCached(problem, solution));

  const pools = problem.pools.map((pool) => afterBuying(pool, purchases));
  const fallbacksFor = fallbackRanker(pools, problem.market, solution.isForeseen);
  const left = [...solution.stuck, ...placementsOf(solution.unbought, solution)];
  const unplaced = [
    ...problem.refused,
    ...explainUnplaced(left, { ...problem, pools, nodes: snapshot.nodes }),
  ];
  const hourlyCost = roundPrice(purchases.reduce((total, { offer }) => total + offer.price, 0));
  return {
    nodes: purchases.map((purchase) => ({
      shape: purchase.offer.shape,
      hourlyPrice: purchase.offer.price,
      commitment: purchase.offer.commitment,
      pods: podsOf(placementsOf(purchase.pods, solution)),
      daemonRequests: purchase.offer.daemonRequests,
      fallbacks: fallbacksFor(purchase),
    })),
    existing: solution.hosts
      .filter(({ placements }) => placements.length > 0)
      .map(({ node, placements }) => ({ name: node.name, pods: podsOf(placements) })),
    unplaced: unplaced.sort((a, b) => compareText(a.pod.id, b.pod.id)),
    hourlyCost,
    lowerBound: bound && hourlyCost > 0 ? roundPrice(costFloor(problem, solution)) : 0,
    warnings: [...droppedPreferences(solution, left), ...guessWarnings(purchases)],
  };
}

/**
 * The packer's own bound covers the items that it was given. Where existing nodes, limits, preferences or a choice
 * of domains decided what those were, another plan might have decided better, so the bound is proved afresh.
 */
function costFloor(problem: Problem, solution: TopologySolution): number {
  const { market, pools, open, leastItemOf } = problem;
  const { bought, hosts, wanted } = solution;
  const filled = hosts.flatMap(({ placements }) => placements);
  const isAsGiven = (): boolean =>
    [...wanted].every(
      ([{ item }, [placement, other]]) => placement && !other && leastItemOf(placement.podClass) === item,
    );
  if (bought.lowerBound && filled.length === 0 && isAsGiven()) return bought.lowerBound();

  const { purchases } = bought;
  const placed = filled.concat(
    placementsOf(
      purchases.flatMap(({ pods }) => pods),
      solution,
    ),
  );
  const demand = leastDemand(problem, solution, placed).filter(({ item }) =>
    market.findLast(holderOf([{ item, count: 1 }])),
  );
  const free = open.map(({ room }) => room);
  return provenFloor(demand, market, free, { purchases, left: pools[0]?.commitments ?? new Map() });
}

function droppedPreferences({ dropped, relaxed }: TopologySolution, left: readonly Placement[]): string[] {
  const unplaced = new Set(podsOf(left));
  const byText = new Map<string, string[]>();
  function note({ pods }: EquivalenceClass, text: string): void {
    for (const pod of pods) if (!unplaced.has(pod)) pushTo(byText, text, pod.id);
  }
  for (const podClass of relaxed) note(podClass, "Preferences were dropped to stay within the pools' limits");
  for (const [podClass, preferences] of dropped) {
    for (const what of preferences)
      note(podClass, `The preference for ${what} was dropped where it could not be met`);
  }
  return [...byText]
    .map(([text, ids]) => `${text}, among ${someOf(ids.sort(compareText))}.`)
    .sort(compareText);
}
