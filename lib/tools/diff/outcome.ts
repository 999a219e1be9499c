// Where the pods of replaced nodes would go, and what the fleet would cost once the roll is over.
import { canWait, type ClaimRecord } from '../../capacity/claim-record.ts';
import type { AffectedNode } from '../../decisions/impact.ts';
import { planSuccession, type Succession } from '../../decisions/replicas.ts';
import { demandOfPods, snapshotFor } from '../../fleet/demand.ts';
import { withFixedNodes } from '../../fleet/fixed-nodes.ts';
import { hostOf, type Fleet } from '../../fleet/fleet.ts';
import { fleetPrices } from '../../fleet/prices.ts';
import { replicaCounts } from '../../fleet/replicas.ts';
import { assignmentOf, reschedulablePods } from '../../fleet/state-nodes.ts';
import { roundPrice } from '../../model/money.ts';
import { plan } from '../../planner/plan.ts';
import { localPlanner } from '../../planner/planner.ts';
import type { Plan } from '../../planner/types.ts';

export interface StrandedPod {
  readonly pod: string;
  /** Absent for a pod that is pending. */
  readonly node?: string;
  readonly reason: string;
}

export interface RollOutcome {
  readonly presentHourlyCost: number;
  readonly hourlyCost: number;
  readonly unplaced: readonly StrandedPod[];
  /** Why each of these nodes would stay, by its claim's uid. */
  readonly kept: ReadonlyMap<string, string>;
}

const mayStay = (cause: AffectedNode['cause']): boolean => canWait(cause) && cause.reason !== 'ScaledDown';

const total = (prices: readonly number[]): number => prices.reduce((sum, price) => sum + price, 0);

function billOf(fleet: Fleet, claims: readonly ClaimRecord[]): number {
  return total([...fleetPrices(fleet, claims).charges.values()].map(({ price }) => price));
}

/** The nodes that fixed pools lack, and those that pending pods need. */
function purchases(fleet: Fleet): Plan {
  const fixed = withFixedNodes(fleet, snapshotFor(fleet, demandOfPods(assignmentOf(fleet).unassigned)));
  return fixed.complete(plan(fixed.snapshot, { bound: false }));
}

/** The moves of a finished roll include Jobs. Without them, the bill would fall as if the change had ended those Jobs. */
export function successionOf(
  fleet: Fleet,
  nodes: readonly AffectedNode[],
  buying: 'now' | 'once-gone',
): Promise<Succession> {
  const pods = nodes.flatMap(({ claim, cause }) =>
    reschedulablePods(hostOf(fleet, claim), buying === 'now' ? cause : undefined, fleet.now),
  );
  return planSuccession(fleet, localPlanner, { pods, from: nodes.map(({ claim }) => claim), buying });
}

/** Plans all the moves at once, where the controllers make them a few nodes at a time. */
export async function rollOutcome(
  before: Fleet,
  after: Fleet,
  replaced: readonly AffectedNode[],
): Promise<RollOutcome> {
  const [unplaced, kept] = [new Map<string, StrandedPod>(), new Map<string, string>()];
  let going = replaced;
  let moves: Succession;
  // A node stays if one of its pods has nowhere to go. Its other pods then stay too, and the rest are planned again.
  for (;;) {
    moves = await successionOf(after, going, 'once-gone');
    const reasons = new Map(moves.plan.unplaced.map(({ pod, reason }) => [pod.id, reason]));
    for (const { claim, cause, evicted } of going) {
      const host = hostOf(after, claim);
      const needRoom = reschedulablePods(host, cause, after.now);
      for (const pod of new Set([...needRoom, ...evicted])) {
        const reason = reasons.get(pod.id);
        if (reason === undefined) continue;
        unplaced.set(pod.id, { pod: pod.id, node: host?.node.name, reason });
        if (mayStay(cause) && needRoom.includes(pod))
          kept.set(claim.uid, `pod ${pod.id} would have nowhere to go`);
      }
    }
    // The obstacle does not say which fixed pool it is of, so each is asked by itself.
    for (const pool of moves.obstacle ? replicaCounts(after).keys() : []) {
      const own = going.filter(({ claim, cause }) => claim.pool === pool && mayStay(cause));
      const { obstacle } = await successionOf(after, own, 'once-gone');
      for (const { claim } of obstacle ? own : [])
        if (!kept.has(claim.uid)) kept.set(claim.uid, `it can have no successor in ${obstacle}`);
    }
    if (!going.some(({ claim }) => kept.has(claim.uid))) break;
    going = going.filter(({ claim }) => !kept.has(claim.uid));
  }

  const [planned, replanned] = [purchases(before), purchases(after)];
  const wasStranded = new Set(planned.unplaced.map(({ pod }) => pod.id));
  for (const { pod, reason } of replanned.unplaced)
    if (!wasStranded.has(pod.id)) unplaced.set(pod.id, { pod: pod.id, reason });
  const gone = new Set(going.map(({ claim }) => claim));
  const staying = after.claims.filter((claim) => !claim.deletedAt && !gone.has(claim));
  const present = before.claims.filter(({ deletedAt }) => !deletedAt);
  const successors = total(moves.plan.nodes.map(({ hourlyPrice }) => hourlyPrice));
  return {
    presentHourlyCost: roundPrice(billOf(before, present) + planned.hourlyCost),
    hourlyCost: roundPrice(billOf(after, staying) + successors + replanned.hourlyCost),
    unplaced: [...unplaced.values()],
    kept,
  };
}
