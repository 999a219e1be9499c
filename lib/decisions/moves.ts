// Asks the planner where running pods would go.
import { isLeaving, type ClaimRecord } from '../capacity/claim-record.ts';
import { demandOfPods, planFor, snapshotFor, type Supply } from '../fleet/demand.ts';
import { hostOf, type Fleet } from '../fleet/fleet.ts';
import { outdatedNodes } from '../fleet/outdated.ts';
import { launchablePools } from '../fleet/pools.ts';
import { fleetPrices } from '../fleet/prices.ts';
import { assignmentOf, closed } from '../fleet/state-nodes.ts';
import type { PodRecord } from '../model/pod-record.ts';
import type { Planner } from '../planner/planner.ts';
import { withRelevantResidents } from '../planner/relevant-residents.ts';
import { NO_PLAN, type Plan, type Pool, type Snapshot } from '../planner/types.ts';

/**
 * Returns where the pods of the nodes in `going` may move: to nodes that are neither leaving nor outdated, and to
 * every pool.
 */
export function supplyForMove(fleet: Fleet, going: readonly ClaimRecord[] = []): Required<Supply> {
  const isGoing = (claim: ClaimRecord | undefined): boolean => claim !== undefined && going.includes(claim);
  const nodes = assignmentOf(fleet)
    .nodes.filter(({ claim }) => isGoing(claim) || !isLeaving(claim))
    .map((each) => (each.claim && outdatedNodes(fleet).has(each.claim.uid) ? closed(each) : each));
  // A node counts against limits until it is gone, but its share of a commitment passes to its replacement.
  const { left } = fleetPrices(
    fleet,
    fleet.claims.filter((claim) => !isLeaving(claim) && !isGoing(claim)),
  );
  return { nodes, pools: launchablePools(fleet).map((pool) => ({ ...pool, commitments: left })) };
}

export function snapshotForMove(fleet: Fleet, pods: readonly PodRecord[], supply: Supply): Snapshot {
  return withRelevantResidents(snapshotFor(fleet, demandOfPods(pods), supply), { forMove: true });
}

export interface Move {
  readonly pods: readonly PodRecord[];
  /** The nodes that the pods move off. */
  readonly from: readonly ClaimRecord[];
  /** `once-gone` asks what could be bought if those nodes no longer counted against limits. */
  readonly buying: 'now' | 'once-gone' | 'nothing';
  /** These stand in for the pools of their names. A fixed pool launches for a move in no other way. */
  readonly opened?: readonly Pool[];
}

export async function planMove(fleet: Fleet, planner: Planner, move: Move): Promise<Plan> {
  const { pods, from, buying, opened = [] } = move;
  if (pods.length === 0) return NO_PLAN;
  const supply = supplyForMove(fleet, from);
  const pools = {
    now: () => supply.pools,
    'once-gone': () =>
      launchablePools(
        fleet,
        fleet.claims.filter((claim) => !from.includes(claim)),
      ),
    nothing: () => supply.pools.map((pool) => ({ ...pool, shapes: [] })),
  }
    [buying]()
    .map((pool) => {
      const open = opened.find(({ name }) => name === pool.name);
      return open ? { ...open, commitments: pool.commitments } : pool;
    });
  return planner.evacuate({
    snapshot: snapshotForMove(fleet, pods, { ...supply, pools }),
    origins: new Map(pods.map(({ id, nodeName = '' }) => [id, nodeName])),
    gone: new Set(from.flatMap((claim) => hostOf(fleet, claim)?.node.name ?? [])),
  });
}

/**
 * Whether pending pods are about to get a node in a pool where `plan` buys one. They have first call on what is
 * left of a pool's limit.
 */
export async function competesWithPendingPods(fleet: Fleet, planner: Planner, plan: Plan): Promise<boolean> {
  if (plan.nodes.length === 0) return false;
  const work = assignmentOf(fleet).unassigned.filter(
    ({ balloonUid, neverBuys }) => !balloonUid && !neverBuys,
  );
  const wanted = new Set((await planFor(fleet, work, planner)).nodes.map(({ shape }) => shape.pool));
  return plan.nodes.some(({ shape }) => wanted.has(shape.pool));
}
