// Launches the nodes that a fixed pool lacks, and plans the successors of those that it replaces. The nodes that it
// has too many of count as outdated, so replacement removes them.
import { isLeaving, type ClaimRecord } from '../capacity/claim-record.ts';
import { afterDrawing } from '../capacity/stock.ts';
import { isForDevice, trippedBreakers } from '../fleet/breakers.ts';
import { fixedNodesOf, snapshotForNodes, type FixedNodes } from '../fleet/fixed-nodes.ts';
import { claimsByPool, nextExpiry, type Fleet } from '../fleet/fleet.ts';
import { outdatedNodes } from '../fleet/outdated.ts';
import { poolStandings, type PoolState } from '../fleet/pools.ts';
import { replicaCounts } from '../fleet/replicas.ts';
import { poolTarget } from '../model/event.ts';
import { sum } from '../model/resources.ts';
import type { Planner } from '../planner/planner.ts';
import type { Plan, Pool } from '../planner/types.ts';
import { MINUTE } from '../runtime/clock.ts';
import { requeueAt, type Command } from './command.ts';
import { planMove, type Move } from './moves.ts';

/** The claims that one pass writes bring another. */
const MOST_AT_ONCE = 200;
const RETRY_AFTER = MINUTE;

async function cheapestNodes(fleet: Fleet, planner: Planner, pool: Pool, count: number): Promise<FixedNodes> {
  return fixedNodesOf(await planner.plan(snapshotForNodes(fleet, pool, count)));
}

/** A tripped breaker allows one launch, as its trial. */
function mostLaunches(state: PoolState): number {
  return trippedBreakers(state).every(isForDevice) ? MOST_AT_ONCE : 1;
}

/**
 * Brings fixed pools up to their replicas. A node that is marked for removal still counts, since it was given its
 * successor then. One pass launches for one pool, so that no two spend the same stock or commitment.
 */
export async function decideReplicas(fleet: Fleet, planner: Planner): Promise<Command[]> {
  const commands: Command[] = [];
  for (const [name, { wanted, present }] of replicaCounts(fleet)) {
    const state = fleet.pools.get(name);
    const [pool] = state && present < wanted ? poolStandings(fleet, fleet.claims, [state]) : [];
    if (!state || !pool) continue;
    const count = Math.min(wanted - present, mostLaunches(state));
    const { nodes, obstacle } = await cheapestNodes(fleet, planner, pool, count);
    if (nodes.length > 0) return [{ kind: 'launch', pool: state.pool, nodes }, ...commands];
    const message = `${present} of ${wanted} nodes, and no other can be launched in ${obstacle}`;
    const note = { type: 'Warning', reason: 'ReplicasMissing', message } as const;
    commands.push({ kind: 'notify', target: poolTarget(state.pool.metadata), note });
  }
  return commands.length > 0
    ? [...commands, ...requeueAt(fleet, [nextExpiry(fleet), fleet.now + RETRY_AFTER])]
    : [];
}

export interface Succession {
  readonly plan: Plan;
  /** Why some fixed pool cannot launch a successor for each of its nodes. */
  readonly obstacle?: string | undefined;
}

/**
 * Plans a move in which each fixed pool gains as many nodes as it loses. The pods choose first, so that a successor
 * is of their size and in the zone of their volumes. Those that no pod needs are of the cheapest shape.
 */
export async function planSuccession(fleet: Fleet, planner: Planner, move: Move): Promise<Succession> {
  const isOwed = ({ pool, uid }: ClaimRecord): boolean =>
    replicaCounts(fleet).has(pool) && outdatedNodes(fleet).get(uid)?.reason !== 'ScaledDown';
  const owed = move.from.filter(isOwed);
  if (owed.length === 0) return { plan: await planMove(fleet, planner, move) };
  const counted =
    move.buying === 'now' ? fleet.claims : fleet.claims.filter((each) => !move.from.includes(each));
  const states = [...fleet.pools.values()].filter(({ name }) => owed.some(({ pool }) => pool === name));
  const countIn = ({ name }: Pool): number => owed.filter(({ pool }) => pool === name).length;
  const standings = poolStandings(fleet, counted, states);
  const opened = standings.map((pool) => {
    const nodes = Math.min(pool.limits.nodes ?? Infinity, (pool.used.nodes ?? 0) + countIn(pool));
    return { ...pool, weight: Number.MAX_SAFE_INTEGER, limits: { ...pool.limits, nodes } };
  });
  let plan = await planMove(fleet, planner, { ...move, opened });
  for (const pool of standings) {
    const bought = plan.nodes.filter(({ shape }) => shape.pool === pool.name);
    const count = countIn(pool) - bought.length;
    if (count === 0) continue;
    const { nodes, obstacle } = await cheapestNodes(fleet, planner, withNodes(pool, bought), count);
    if (obstacle) return { plan, obstacle };
    plan = { ...plan, nodes: [...plan.nodes, ...nodes] };
  }
  return { plan };
}

function withNodes(pool: Pool, nodes: Plan['nodes']): Pool {
  return {
    ...pool,
    used: sum([pool.used, ...nodes.map(({ shape }) => shape.capacity), { nodes: nodes.length }]),
    hourlyCost: nodes.reduce((total, { hourlyPrice }) => total + hourlyPrice, pool.hourlyCost),
    stock: afterDrawing(pool.stock, nodes),
  };
}

/** Whether a fixed pool has a machine on its way out, whose end may leave room for the next successor. */
export function isRolling(fleet: Fleet, pool: string): boolean {
  return replicaCounts(fleet).has(pool) && claimsByPool(fleet).get(pool).some(isLeaving);
}
