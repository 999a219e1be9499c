// Real work comes before balloons: it takes their room, and their share of a pool's limits.
import { isLeaving, type ClaimRecord } from '../capacity/claim-record.ts';
import { countBalloon, lendRoom, type Loan } from '../fleet/balloons.ts';
import { planFor } from '../fleet/demand.ts';
import type { BalloonState, Fleet } from '../fleet/fleet.ts';
import { workloadsOf } from '../fleet/host.ts';
import { launchablePools } from '../fleet/pools.ts';
import { priceOf } from '../fleet/prices.ts';
import type { StateNode } from '../fleet/state-nodes.ts';
import { BALLOON_PRIORITY, givesWayTo, inBalloons, isHeldFor, isPodOf, isShutOut } from '../model/balloon.ts';
import { taintsAfterHold } from '../model/node-record.ts';
import type { PodRecord } from '../model/pod-record.ts';
import { admits } from '../model/pod-shape.ts';
import type { Planner } from '../planner/planner.ts';
import type { PlannedNode } from '../planner/types.ts';
import { Budgets } from './budgets.ts';
import type { Command } from './command.ts';
import { nodeProtection } from './obstacles.ts';

/**
 * The pods that took each balloon's slot, by the balloon's uid. That balloon buys no room while one of them is
 * pending.
 */
export type Displacers = ReadonlyMap<string, readonly PodRecord[]>;

export interface Precedence extends Pick<Loan, 'nodes' | 'lent'> {
  /** The pods to plan: all work that has no slot, and the balloons that may buy. */
  readonly buyers: readonly PodRecord[];
  /** The expected pods that have no slot, and may not buy. */
  readonly lodgers: readonly PodRecord[];
  /** Removes nodes that run only balloons. */
  readonly reclaim: readonly Command[];
  readonly displacers: Displacers;
}

export async function putWorkFirst(
  fleet: Fleet,
  planner: Planner,
  remembered: Displacers,
): Promise<Precedence> {
  const { nodes, unassigned, lent, victims } = await lendRoom(fleet, planner);
  const isPending = ({ uid }: PodRecord): boolean => fleet.pending.some((pod) => pod.uid === uid);
  const displacers = new Map([...remembered].filter(([, pods]) => pods.some(isPending)));
  for (const [{ uid }, pods] of victims) displacers.set(uid, pods);

  const work = unassigned.filter(({ balloonUid, neverBuys }) => !balloonUid && !neverBuys);
  const lodgers = unassigned.filter(({ neverBuys }) => neverBuys);
  const reclaimable = fleet.balloons.size > 0 ? balloonNodes(fleet, nodes) : [];
  const isContested = work.length + lodgers.length < unassigned.length || reclaimable.length > 0;
  const plan = await planFor(fleet, isContested ? work : [], planner, { nodes });
  const unplaced = new Set(plan.unplaced.map(({ pod }) => pod.id));
  const stuck = work.filter(({ id }) => unplaced.has(id));
  // Limits are judged once the launches for the other pods count against them.
  const reclaim =
    stuck.length === 0
      ? undefined
      : plan.nodes.length > 0
        ? []
        : await reclaimLimits(fleet, planner, { nodes, reclaimable, stuck });
  const placeable = work.filter(({ id }) => !unplaced.has(id));
  const balloons = (reclaim ? [] : [...fleet.balloons.values()]).flatMap((state) => {
    const waiting = unassigned.filter((pod) => isPodOf(state.balloon, pod));
    return waiting.length === 0
      ? []
      : waiting.filter(({ uid }) => !displacers.has(uid)).slice(withheld(fleet, state, placeable));
  });
  return { nodes, lent, buyers: [...work, ...balloons], lodgers, reclaim: reclaim ?? [], displacers };
}

/** How many of a Balloon's pending pods may not buy yet. */
function withheld(fleet: Fleet, state: BalloonState, placeable: readonly PodRecord[]): number {
  const { balloon } = state;
  const standsIn = (pod: PodRecord): boolean => balloon.mode === 'Floor' && isHeldFor(balloon, pod);
  // How many balloons a Floor still needs is known only once its matching pods have their slots.
  if (placeable.some(standsIn)) return Infinity;
  const { pods, wanted } = countBalloon(fleet, state);
  // A preempting pod will evict some of these balloons, which need no new room until that pod has bound.
  const victims = fleet.unbound.reduce((total, pod) => {
    const host = fleet.hosts.get(pod.nominatedNodeName ?? '');
    const displaces =
      host &&
      givesWayTo(balloon, pod) &&
      admits({ ...host.node, taints: taintsAfterHold(host.node) }, balloon.shape) &&
      !standsIn(pod);
    return total + (displaces ? Math.max(1, inBalloons(balloon, [pod])) : 0);
  }, 0);
  return Math.max(0, pods.length - wanted) + victims;
}

/** The nodes of limited pools that nothing but balloons run on, or wait for. */
function balloonNodes(fleet: Fleet, nodes: readonly StateNode[]): StateNode[] {
  const nominated = new Set(fleet.unbound.map(({ nominatedNodeName }) => nominatedNodeName));
  return nodes.filter(({ claim, host, assigned, node }) => {
    const spec = claim && fleet.pools.get(claim.pool)?.pool.spec;
    const isLimited = spec && (spec.maxHourlyCost !== undefined || Object.keys(spec.limits).length > 0);
    if (!isLimited || nominated.has(node.name)) return false;
    const pods = [...workloadsOf(host), ...assigned];
    return (pods.length > 0 || isLeaving(claim)) && pods.every(({ balloonUid }) => balloonUid);
  });
}

/**
 * Removes the fewest balloon nodes that let a pool's limit admit a node for one of the `stuck` pods. It returns an
 * empty list while such nodes are leaving, and no balloon may buy the room back meanwhile. It returns undefined if
 * there is nothing to reclaim.
 */
async function reclaimLimits(
  fleet: Fleet,
  planner: Planner,
  {
    nodes,
    reclaimable,
    stuck,
  }: Record<'nodes' | 'reclaimable', readonly StateNode[]> & { stuck: readonly PodRecord[] },
): Promise<Command[] | undefined> {
  const pods = stuck.filter(({ shape }) => shape.priority > BALLOON_PRIORITY);
  const claimsOf = (some: readonly StateNode[]): ClaimRecord[] => some.flatMap(({ claim }) => claim ?? []);
  const leaving = claimsOf(reclaimable).filter(({ deletedAt }) => deletedAt);
  const firstNodeWithout = async (going: readonly ClaimRecord[]): Promise<PlannedNode | undefined> => {
    const counted = fleet.claims.filter((claim) => !leaving.includes(claim) && !going.includes(claim));
    return (await planFor(fleet, pods, planner, { nodes, pools: launchablePools(fleet, counted) })).nodes[0];
  };
  if (leaving.length > 0 && (await firstNodeWithout([]))) return [];

  const budgets = new Budgets(fleet);
  const mayGo = ({ claim, host, assigned }: StateNode): boolean =>
    claim !== undefined &&
    !isLeaving(claim) &&
    !nodeProtection(fleet, claim) &&
    budgets.left(claim, 'Empty') > 0 &&
    [...workloadsOf(host), ...assigned].every(({ balloonUid = '' }) => {
      const balloon = fleet.balloons.get(balloonUid)?.balloon;
      return balloon && !pods.some((pod) => isShutOut(balloon, pod));
    });
  const candidates = claimsOf(reclaimable.filter(mayGo));
  const pool = candidates.length > 0 ? (await firstNodeWithout(candidates))?.shape.pool : undefined;
  const inPool = candidates
    .filter((claim) => claim.pool === pool)
    .sort((a, b) => priceOf(fleet, b) - priceOf(fleet, a));
  for (let count = 1; count <= inPool.length; count++) {
    const claims = inPool.slice(0, count);
    const served = (await firstNodeWithout(claims))?.pods[0];
    if (!served) continue;
    const message = `it runs only balloons, and pod ${served.id} needs its share of the pool's limits`;
    return [
      { kind: 'remove', claims, why: { reason: 'Reclaimed', message }, unlessPodsChanged: true, idle: true },
    ];
  }
  return undefined;
}
