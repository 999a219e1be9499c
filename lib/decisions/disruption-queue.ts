// Takes each node that is marked for removal to the start of its drain, or calls the removal off. Until its claim is
// deleted, all of it can be undone.
import {
  canWait,
  isConsolidation,
  isLeaving,
  type ClaimRecord,
  type Retirement,
} from '../capacity/claim-record.ts';
import { claimsByPool, hostOf, nextExpiry, type Fleet } from '../fleet/fleet.ts';
import { runsNothing, workloadsOf } from '../fleet/host.ts';
import { whyGroupKeeps } from '../fleet/node-groups.ts';
import { outdatedNodes } from '../fleet/outdated.ts';
import { removalsArePaused } from '../fleet/pools.ts';
import { assignmentOf, isUsable, reschedulablePods } from '../fleet/state-nodes.ts';
import { formatDuration, parseDuration } from '../model/duration.ts';
import { pushTo, getOrInsert } from '../model/grouped.ts';
import { lacksFence } from '../model/fence.ts';
import type { PodRecord } from '../model/pod-record.ts';
import type { Planner } from '../planner/planner.ts';
import { SECOND } from '../runtime/clock.ts';
import { Budgets } from './budgets.ts';
import { requeueAt, type Command } from './command.ts';
import { commitmentsFor } from './launch.ts';
import { competesWithPendingPods, planMove } from './moves.ts';
import { budgetRefusal, evictedAndPending, nodeProtection, podProtection, startsAhead } from './obstacles.ts';
import { ReplicaFloor } from './replica-floor.ts';
import { holdsAreSet } from './steering.ts';
import { endStraySurges, startBeforeStop } from './surge.ts';

/** The scheduler may have picked the node just before the taint, and needs a moment to bind. */
export const BINDING_LAG = SECOND;
/**
 * How long to wait for a fence, which keeps a pod that is started ahead off the closed node. A fence that takes
 * longer is taken to be refused.
 */
const FENCE_WAIT = 30 * SECOND;
/** A closed node uses a share of the budget, so it waits for its replacement only as long as this many boots take. */
const MOST_BOOTS = 2;

/** The pods of leaving nodes, by id. A pod that is neither placed nor stranded is waiting for a node to come up. */
interface Prospects {
  readonly placed: ReadonlySet<string>;
  /** The pods that have nowhere to go, each with the reason. */
  readonly stranded: ReadonlyMap<string, string>;
  readonly commands: readonly Command[];
}

/** Plans for the pods of leaving nodes that have no slot. A move that was meant to save money buys nothing more. */
async function findRoom(fleet: Fleet, planner: Planner): Promise<Prospects> {
  const { nodes, toReschedule } = assignmentOf(fleet);
  const placed = new Set(nodes.filter(isUsable).flatMap(({ assigned }) => assigned.map(({ id }) => id)));
  const stranded = new Map<string, string>();
  const claimOf = ({ nodeName = '' }: PodRecord): ClaimRecord | undefined => fleet.hosts.get(nodeName)?.claim;
  const isThrifty = (pod: PodRecord): boolean =>
    !claimOf(pod)?.deletedAt && isConsolidation(claimOf(pod)?.retirement);

  for (const buying of ['now', 'nothing'] as const) {
    const pods = toReschedule.filter((pod) => isThrifty(pod) === (buying === 'nothing'));
    const from = [...new Set(pods.flatMap((pod) => claimOf(pod) ?? []))];
    const plan = await planMove(fleet, planner, { pods, from, buying });
    if (await competesWithPendingPods(fleet, planner, plan)) continue;
    for (const { pod, reason } of plan.unplaced)
      stranded.set(pod.id, buying === 'now' ? reason : 'the room that was planned for it is not to be had');
    // Only a node that is not Updraft's takes pods without a slot.
    for (const { name, pods: planned } of plan.existing)
      if (fleet.hosts.get(name)?.claim === undefined && fleet.hosts.has(name))
        for (const { id } of planned) placed.add(id);
    // The second plan would not know of the first one's slots.
    const commands = commitmentsFor(fleet, plan);
    if (commands.length > 0) return { placed, stranded, commands };
  }
  return { placed, stranded, commands: [] };
}

interface Retiring {
  readonly claim: ClaimRecord;
  readonly retirement: Retirement;
}

type Step =
  | { readonly kind: 'drain' }
  | { readonly kind: 'wait'; readonly commands: readonly Command[] }
  | { readonly kind: 'keep'; readonly message: string };

class Pass {
  readonly #fleet: Fleet;
  readonly #prospects: Prospects;
  readonly #budgets: Budgets;
  readonly #floor: ReplicaFloor;
  readonly #surged = new Set<string>();
  readonly #movedAt = new Map<string, number>();

  constructor(fleet: Fleet, prospects: Prospects) {
    this.#fleet = fleet;
    this.#prospects = prospects;
    this.#budgets = new Budgets(fleet);
    this.#floor = new ReplicaFloor(fleet);
  }

  /** The nodes of a group are all kept, or all drained at once. */
  advance(group: readonly Retiring[]): readonly Command[] {
    const [first] = group;
    if (!first) return [];
    const claims = group.map(({ claim }) => claim);
    const steps = group.map((each) => this.#step(each));
    const objection = steps.find((step) => step.kind === 'keep');
    if (objection) return claims.map((claim) => ({ kind: 'keep', claim, message: objection.message }));
    if (steps.some(({ kind }) => kind === 'wait'))
      return steps.flatMap((step) => (step.kind === 'wait' ? step.commands : []));
    return [{ kind: 'remove', claims, why: first.retirement, unlessPodsChanged: true }];
  }

  #step({ claim, retirement }: Retiring): Step {
    const fleet = this.#fleet;
    const [host, state] = [hostOf(fleet, claim), fleet.pools.get(claim.pool)];
    if (!state || removalsArePaused(state))
      return { kind: 'keep', message: 'removals in its pool are paused' };
    const { initializationTimeout, template } = state.pool.spec;
    const isForASaving = isConsolidation(retirement) || retirement.reason === 'ScaledDown';
    const hasDeadline = !isForASaving && template.spec.terminationGracePeriod !== undefined;
    const pods = workloadsOf(host);
    const moving = retirement.drainFirst ? [] : reschedulablePods(host, retirement, fleet.now);
    const lost = moving.find(({ id }) => this.#prospects.stranded.has(id));
    const maySurge = startsAhead(retirement);
    const refusal =
      hasDeadline || retirement.reason === 'Unhealthy' ? undefined : budgetRefusal(fleet, pods, { maySurge });
    const objection =
      nodeProtection(fleet, claim) ??
      this.#floor.whyKept(claim, retirement) ??
      (canWait(retirement) ? whyGroupKeeps(fleet, claim) : undefined) ??
      podProtection(fleet, hasDeadline ? [] : pods, retirement) ??
      (retirement.reason === 'Empty' ? pods[0] && `pod ${pods[0].id} was bound to it` : undefined) ??
      (lost && `${lost.id}: ${this.#prospects.stranded.get(lost.id)}`) ??
      (refusal?.passing ? undefined : refusal?.message);
    if (objection) return { kind: 'keep', message: objection };

    const patience = MOST_BOOTS * parseDuration(initializationTimeout);
    const turn = this.#takeTurn({ claim, retirement }, patience);
    if (turn) return turn;
    if (!host) return { kind: 'drain' };
    // The node is tainted first, and its pods are judged again once none can still be on its way.
    const closedSince = fleet.history.closedSince(host.node.name);
    if (closedSince === undefined) return { kind: 'wait', commands: [] };
    if (fleet.now < closedSince + BINDING_LAG) return this.#waitUntil(closedSince + BINDING_LAG);
    if (lacksFence(host.pods) && fleet.now < closedSince + FENCE_WAIT)
      return this.#waitUntil(closedSince + FENCE_WAIT);

    const deadline = Math.max(closedSince, fleet.history.retiringSince(claim.uid)) + patience;
    const shortage = this.#floor.whyNotYet(claim, retirement);
    if (shortage)
      return this.#waitOrKeep(deadline, `${shortage} in ${MOST_BOOTS} × ${initializationTimeout}`);
    const unplaced = moving.find(({ id }) => !this.#prospects.placed.has(id));
    // A successor is bound within moments of its creation, so the holds that steer it must be there before.
    if (!unplaced && moving.length > 0 && !holdsAreSet(fleet) && fleet.now < deadline)
      return this.#waitUntil(deadline);
    const surge = maySurge && !unplaced ? startBeforeStop(fleet, pods, this.#surged, deadline) : undefined;
    if (surge?.kind === 'waiting') return { kind: 'wait', commands: surge.commands };
    if (surge?.kind === 'failed' && !hasDeadline) return { kind: 'keep', message: surge.message };

    const pending =
      canWait(retirement) && !hasDeadline && !runsNothing(host) && evictedAndPending(fleet).get(claim.pool);
    const holdUp =
      (unplaced && `no room came up for pod ${unplaced.id}`) ??
      refusal?.message ??
      (pending && `pod ${pending.id} has had no node since an eviction`);
    if (!holdUp) return { kind: 'drain' };
    return this.#waitOrKeep(deadline, `${holdUp} in ${MOST_BOOTS} × ${initializationTimeout}`);
  }

  #waitOrKeep(deadline: number, message: string): Step {
    return this.#fleet.now < deadline ? this.#waitUntil(deadline) : { kind: 'keep', message };
  }

  /**
   * Moves a node out of the queue for a budget, or back into it, since a budget's window may open while a
   * replacement comes up.
   */
  #takeTurn({ claim, retirement }: Retiring, patience: number): Step | undefined {
    const { queued, reason, group } = retirement;
    const budgets = this.#budgets;
    if (group !== undefined)
      return budgets.allowed(claim.pool, reason) > 0
        ? undefined
        : { kind: 'keep', message: "its pool's budget allows no disruption" };
    const left = budgets.left(claim, reason);
    if (queued ? left > 0 : left < 0) {
      budgets.spend(claim, queued ? 1 : -1);
      this.#movedAt.set(claim.pool, this.#fleet.now);
      return {
        kind: 'wait',
        commands: [{ kind: 'retire', claim, retirement: { ...retirement, queued: !queued } }],
      };
    }
    if (!queued) return undefined;
    // The replacement is paid for all the while, so a queue that stands still is given up.
    const deadline = this.#lastMoveIn(claim.pool) + patience;
    return this.#fleet.now < deadline
      ? this.#waitUntil(deadline, ...budgets.changesAt(claim.pool))
      : { kind: 'keep', message: `its pool's budget gave no node a turn in ${formatDuration(patience)}` };
  }

  /** When a node of the pool last joined its queue or left it. */
  #lastMoveIn(pool: string): number {
    const fleet = this.#fleet;
    return getOrInsert(this.#movedAt, pool, () =>
      Math.max(
        ...claimsByPool(fleet)
          .get(pool)
          .flatMap(({ uid, retirement }) => (retirement ? fleet.history.retiringSince(uid) : [])),
      ),
    );
  }

  #waitUntil(...instants: number[]): Step {
    return { kind: 'wait', commands: requeueAt(this.#fleet, instants) };
  }
}

/**
 * Whether the reason for removing the group's nodes has passed. The removal still continues if an interrupted leader has
 * already deleted some of them.
 */
function isMoot(fleet: Fleet, group: readonly Retiring[]): boolean {
  const hasBegun = (id: string | undefined): boolean =>
    id !== undefined &&
    fleet.claims.some(({ retirement, deletedAt }) => deletedAt && retirement?.group === id);
  return group.every(({ claim, retirement }) => {
    const cause = outdatedNodes(fleet).get(claim.uid);
    // A node that has recovered must not be drained as a dead one, even if it has drifted or expired too.
    const hasRecovered = canWait(cause) && !canWait(retirement);
    const isNeededAgain = retirement.reason === 'ScaledDown' && cause?.reason !== 'ScaledDown';
    const hasLapsed = !cause || hasRecovered || isNeededAgain;
    return !isConsolidation(retirement) && hasLapsed && !hasBegun(retirement.group);
  });
}

function whyMoot(fleet: Fleet, { uid, retirement }: ClaimRecord): string {
  if (retirement?.reason === 'ScaledDown') return 'its pool needs it again';
  return outdatedNodes(fleet).has(uid) ? 'it has recovered' : 'it is no longer outdated';
}

/** Finds room for the pods of leaving nodes, and deletes a retiring claim once that room is usable. */
export async function decideDisruptionQueue(fleet: Fleet, planner: Planner): Promise<Command[]> {
  if (!fleet.claims.some(isLeaving)) return endStraySurges(fleet);
  const groups = new Map<string, Retiring[]>();
  for (const claim of fleet.claims) {
    const { retirement, deletedAt } = claim;
    if (retirement && !deletedAt) pushTo(groups, retirement.group ?? claim.uid, { claim, retirement });
  }
  // This comes first, so that no room is bought for pods that are staying.
  const moot = [...groups.values()].filter((group) => isMoot(fleet, group)).flat();
  if (moot.length > 0)
    return moot.map(({ claim }) => ({
      kind: 'keep',
      claim,
      message: whyMoot(fleet, claim),
    }));

  const prospects = await findRoom(fleet, planner);
  const pass = new Pass(fleet, prospects);
  return [
    ...prospects.commands,
    ...[...groups.values()].flatMap((group) => pass.advance(group)),
    ...endStraySurges(fleet),
    ...requeueAt(fleet, [nextExpiry(fleet)]),
  ];
}
