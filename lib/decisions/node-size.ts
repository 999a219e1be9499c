// The plan that costs least this second puts many jobs on a few large nodes, and each of those is billed until its last
// job ends. Where jobs have been seen to end one by one, smaller nodes cost a little more at first and less in all.
import { planFor } from '../fleet/demand.ts';
import type { Fleet } from '../fleet/fleet.ts';
import { launchablePools } from '../fleet/pools.ts';
import type { StateNode } from '../fleet/state-nodes.ts';
import type { PodRecord } from '../model/pod-record.ts';
import type { Planner } from '../planner/planner.ts';
import type { Plan, PlannedNode } from '../planner/types.ts';

/** Smaller nodes mean more launches and more pods that wait for one, so they must save this share of the bill. */
const LEAST_SAVING = 0.03;

const coresOf = ({ shape }: PlannedNode): number => shape.capacity.cpu ?? 0;

/** Whether both plans place the same pods, each in the same pool, and give up the same preferences. */
function servesAlike(a: Plan, b: Plan): boolean {
  const pools = new Map(a.nodes.flatMap(({ shape, pods }) => pods.map(({ id }) => [id, shape.pool])));
  return (
    a.unplaced.length === b.unplaced.length &&
    a.warnings.join() === b.warnings.join() &&
    b.nodes.every(({ shape, pods }) => pods.every(({ id }) => pools.get(id) === shape.pool))
  );
}

/** Plans for pending pods, and halves the largest nodes for as long as that lowers the bill to be expected. */
export async function planOverTime(
  fleet: Fleet,
  pods: readonly PodRecord[],
  planner: Planner,
  nodes: readonly StateNode[],
): Promise<Plan> {
  const jobs = new Set(
    pods.flatMap(({ id, runsToCompletion, shape }) =>
      runsToCompletion && (!shape.gang || shape.gang.implied) ? id : [],
    ),
  );
  /** How many times longer the node is billed than its jobs run on average. One that runs other pods stays anyway. */
  function stretchOf({ pods: own, commitment, shape }: PlannedNode): number {
    if (commitment !== undefined || shape.capacityType === 'reserved' || !own.every(({ id }) => jobs.has(id)))
      return 1;
    const scatter =
      own.reduce((total, pod) => total + fleet.history.scatterIn(pod.shape.namespace), 0) / own.length;
    return 1 + scatter * Math.log(own.length);
  }
  const expectedCost = (plan: Plan): number =>
    plan.nodes.reduce((total, node) => total + node.hourlyPrice * stretchOf(node), 0);

  let best = await planFor(fleet, pods, planner, { nodes });
  for (let last = best; ;) {
    const crowded = last.nodes.filter((node) => node.pods.length > 2 && stretchOf(node) > 1 + LEAST_SAVING);
    const ceilings = new Map<string, number>();
    for (const node of last.nodes) {
      const cores = coresOf(node) / (crowded.includes(node) ? 2 : 1);
      ceilings.set(node.shape.pool, Math.max(cores, ceilings.get(node.shape.pool) ?? 0));
    }
    if (!crowded.some((node) => coresOf(node) > (ceilings.get(node.shape.pool) ?? 0))) return best;
    const pools = launchablePools(fleet).map((pool) => ({
      ...pool,
      shapes: pool.shapes.filter(
        ({ capacity }) => (capacity.cpu ?? 0) <= (ceilings.get(pool.name) ?? Infinity),
      ),
    }));
    const smaller = await planFor(fleet, pods, planner, { nodes, pools });
    if (!servesAlike(best, smaller) || expectedCost(smaller) > expectedCost(best)) return best;
    if (expectedCost(smaller) < expectedCost(best) * (1 - LEAST_SAVING)) best = smaller;
    last = smaller;
  }
}
