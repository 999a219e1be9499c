// Makes a stock scheduler follow the plan. A node is held while other pods could take the room that was planned on it,
// and each pod that is planned there is given a toleration of that node's hold. docs/steering.md has the rules.
import { holds } from '../api/conditions.ts';
import { RELEASED } from '../api/node-claim.ts';
import { isLeaving, isProvisional, type ClaimRecord } from '../capacity/claim-record.ts';
import { checkFit } from '../capacity/fit.ts';
import { countBindable, isContested, reservationsOf } from '../capacity/reservations.ts';
import { fitsOn } from '../fleet/device-fit.ts';
import { perFleet, type Fleet } from '../fleet/fleet.ts';
import { shutsOutDaemon } from '../fleet/host.ts';
import { assignmentOf, isUsable, type StateNode } from '../fleet/state-nodes.ts';
import { balloonsOn, isHeldFor, isPodOf, KEPT_AFTER_LEAVING, type BalloonRecord } from '../model/balloon.ts';
import { getOrInsert, pushTo } from '../model/grouped.ts';
import { hasHold, isOnHold, type Hold } from '../model/hold.ts';
import type { PodRecord } from '../model/pod-record.ts';
import { hasPodRules } from '../model/pod-topology.ts';
import {
  ANY_STEERING,
  DISRUPTED_TAINT,
  firstUntolerated,
  isUnregisteredTaint,
  sameTaint,
  steeringTaint,
} from '../model/taints.ts';
import { SECOND } from '../runtime/clock.ts';
import { requeueAt, type Command } from './command.ts';
import { BINDING_PATIENCE, steeredMoves, usableSince, usedDespite } from './steered-moves.ts';

/** How long planned pods wait for DaemonSets to get their pods onto a new node first. */
const DAEMONS_FIRST = 2 * SECOND;
/** A pod that has no slot by this age will get none, since no batch waits as long. */
const PLANNED_WITHIN = 15 * SECOND;
/** Claims that are written this close together should come up together. */
const SAME_WAVE = 10 * SECOND;
/** A successor that is still pending at this age, though it has a slot, is taken to be barred from that one. */
const BARRED_AFTER = 2 * SECOND;
/** A toleration cannot be taken back. A pod that needs more than this many gets one for every hold instead. */
const MOST_TOLERATIONS = 3;
/** A large burst is patched over several passes, so that no node's opening waits behind it. */
const PATCHES_PER_PASS = 128;

type Claimed = StateNode & { readonly claim: ClaimRecord };

interface Steering {
  readonly target: Claimed;
  readonly hold: Hold;
  /** The unbound pods that should tolerate the hold. */
  readonly admitted: readonly PodRecord[];
  /** No pod is left to take the node's free slots. */
  readonly isDeserted: boolean;
}

/** Unschedulable pods that are alike, and stand alike. */
interface Outsiders {
  readonly sample: PodRecord;
  readonly pods: readonly PodRecord[];
  /** `foreign` pods are not Updraft's to plan or to patch. `unplanned` ones are, but have been given no slot. */
  readonly standing: 'foreign' | 'unplanned' | 'waiting' | 'slotted';
  /** When the newest claim was written that one of them waits for. */
  readonly latestLaunch: number;
}

function isAdmitted({ shape, steering = [] }: PodRecord, { uid }: ClaimRecord): boolean {
  return !firstUntolerated([steeringTaint(uid)], [...shape.tolerations, ...steering]);
}

class Pass {
  /** When the outcome may change with no event. */
  readonly lapses: number[] = [];
  readonly #fleet: Fleet;
  readonly #bindable: ReadonlyMap<string, number>;
  /** The pending pods that have no slot, by shape. */
  readonly #unassigned = new Map<string, PodRecord[]>();
  /** The shapes of the pods that are about to be pending. */
  readonly #coming = new Set<string>();
  readonly #nominated = new Map<string, PodRecord[]>();
  readonly #outsiders: readonly Outsiders[];
  readonly #exclusive: readonly BalloonRecord[];

  constructor(fleet: Fleet) {
    this.#fleet = fleet;
    this.#bindable = countBindable(fleet.unbound);
    this.#exclusive = [...fleet.balloons.values()].flatMap(({ balloon }) =>
      balloon.exclusive && balloon.replicas > 0 ? balloon : [],
    );
    for (const pod of assignmentOf(fleet).unassigned) pushTo(this.#unassigned, pod.shape.key, pod);
    for (const pod of fleet.unbound.filter(({ deletedAt }) => !deletedAt)) {
      if (pod.nominatedNodeName) pushTo(this.#nominated, pod.nominatedNodeName, pod);
      else if (pod.state === 'new' && this.#isBefore((pod.pendingSince ?? 0) + BINDING_PATIENCE))
        this.#coming.add(pod.shape.key);
    }
    for (const { shape, until } of fleet.history.awaitedSuccessors())
      if (this.#isBefore(until)) this.#coming.add(shape.key);
    for (const { lapsesAt } of fleet.expected?.demands ?? []) this.lapses.push(lapsesAt);
    this.#outsiders = this.#groupOutsiders();
  }

  steer(target: Claimed): Steering {
    const { claim, node, assigned } = target;
    const isTaking = node.state !== 'closed';
    const spare = isTaking ? spareSlots(target) : [];
    // A pod that must first evict a balloon has a slot that it does not fit yet.
    const guests = [
      ...assigned.filter(({ nodeName }) => !nodeName),
      ...spare.flatMap(([shape, count]) => this.#unassigned.get(shape)?.splice(0, count) ?? []),
    ];
    const isExpecting = spare.some(([shape]) => this.#coming.has(shape));
    const isDeserted = guests.length + assigned.length === 0 && !isExpecting;
    const open = { target, hold: undefined, admitted: [], isDeserted };

    // An uninstall is opening the node for good.
    if (holds(claim.conditions, RELEASED)) return open;
    if (guests.some(({ expectedBy }) => expectedBy) || guests.some((pod) => this.#awaitsOwnSlot(pod, target)))
      return this.#keepForExpected(target, guests) ?? open;
    const balloons = this.#keepingRoom(target);
    const isWanted = balloons.length > 0 || this.#isWorthHolding(target, guests, isExpecting);
    if (!isWanted || guests.some(({ uid }) => this.#fleet.history.cannotBeSteered(uid))) return open;
    const others = this.#othersWithRights(target, balloons, guests);
    if (!others) return open;

    const admitted = [...guests, ...others, ...this.#inPlaceOfRunningPods(target)];
    return { target, hold: this.#holdFor(target, admitted), admitted, isDeserted };
  }

  /** A pod that replaces an expected one is let in once that slot has its own shape, so that it fills the slot. */
  #awaitsOwnSlot({ uid, shape }: PodRecord, { claim }: Claimed): boolean {
    return (
      Boolean(this.#fleet.expected?.heirs.has(uid)) && !claim.slots.some((slot) => slot.shape === shape.key)
    );
  }

  /** Holds a node for pods that do not exist yet. No other pod's priority opens it, since its room was promised. */
  #keepForExpected(target: Claimed, guests: readonly PodRecord[]): Steering | undefined {
    if (guests.some(({ uid }) => this.#fleet.history.cannotBeSteered(uid))) return undefined;
    const nominees = this.#nominated.get(target.node.name) ?? [];
    const admitted = [...guests, ...nominees].filter(
      (pod) => !pod.expectedBy && !this.#awaitsOwnSlot(pod, target),
    );
    return { target, hold: this.#holdFor(target, admitted), admitted, isDeserted: false };
  }

  #holdFor({ claim, host, node }: Claimed, admitted: readonly PodRecord[]): Hold {
    const taint = steeringTaint(claim.uid);
    const lacksDaemon = host && shutsOutDaemon(host, claim, taint, this.#fleet.daemonSets);
    const cordons =
      lacksDaemon &&
      ((admitted.length === 0 && !this.#nominated.has(node.name)) ||
        this.#isBefore(usableSince(this.#fleet, claim) + DAEMONS_FIRST));
    return cordons ? 'cordon' : taint;
  }

  /** Whether the instant is still to come, in which case the decision is made again then. */
  #isBefore(instant: number): boolean {
    if (this.#fleet.now >= instant) return false;
    this.lapses.push(instant);
    return true;
  }

  #isWorthHolding(target: Claimed, guests: readonly PodRecord[], isExpecting: boolean): boolean {
    const fleet = this.#fleet;
    const { claim, host } = target;
    const { receivers, bystanders } = steeredMoves(fleet);
    if (bystanders.has(target) || receivers.has(target)) return true;
    // The scheduler has already had its chance at an open node, so pending pods do not close one again.
    if (host && claim.initializedAt !== undefined && !isOnHold(host.node)) return false;

    const since = usableSince(fleet, claim);
    const isBindable = ({ pendingSince = 0 }: PodRecord): boolean =>
      this.#isBefore(Math.max(since, pendingSince) + BINDING_PATIENCE);
    const isLate = (): boolean => !isUsable(target) && this.#isBefore(claim.deadline);
    if (isExpecting || guests.some(isBindable) || (guests.length > 0 && isLate()))
      return isContested(host?.reservations ?? reservationsOf(claim), this.#bindable) || isExpecting;
    if (!host || since === Infinity || fleet.pending.length === 0 || isLeaving(claim)) return false;

    // The planned pods are there. Pods that wait for other nodes must not take a DaemonSet's room, nor preempt them.
    const wouldPreempt = ({ sample, standing }: Outsiders): boolean =>
      standing === 'slotted' && !sample.shape.neverPreempts && outranksWork(this.#fleet, sample, target);
    const isExposed =
      shutsOutDaemon(host, claim, steeringTaint(claim.uid), fleet.daemonSets) ||
      this.#outsiders.some(wouldPreempt);
    return isExposed && this.#isBefore(since + BINDING_PATIENCE);
  }

  /**
   * Returns the pending pods that may take the node's slots for like pods which still run elsewhere. Until those are
   * evicted they count in a spread, so the scheduler may allow a successor only another's slot, and not its own.
   */
  #inPlaceOfRunningPods({ assigned }: Claimed): PodRecord[] {
    const shapes = new Set(
      assigned.flatMap(({ nodeName, shape }) => (nodeName && hasPodRules(shape) ? shape.key : [])),
    );
    if (shapes.size === 0) return [];
    return this.#outsiders
      .filter(({ standing, sample }) => standing === 'slotted' && shapes.has(sample.shape.key))
      .flatMap(({ pods }) =>
        pods.filter(({ pendingSince = 0 }) => !this.#isBefore(pendingSince + BARRED_AFTER)),
      );
  }

  /** The exclusive Balloons that keep room on the node. */
  #keepingRoom({ claim, host, node, assigned }: Claimed): BalloonRecord[] {
    return this.#exclusive.filter((balloon) => {
      if (claim.deletedAt || checkFit(balloon.shape, node).length > 0) return false;
      if (balloonsOn(balloon, host?.pods ?? []) > 0 || assigned.some((pod) => isPodOf(balloon, pod)))
        return true;
      const isVacated = this.#fleet.balloons.get(balloon.uid)?.reserved.has(node.name) ?? false;
      return isVacated && this.#isBefore(this.#fleet.now + KEPT_AFTER_LEAVING / 10);
    });
  }

  /**
   * Returns the pods that must be let onto a held node though they have no slot there. It returns undefined if the node
   * must stay open for some pod instead.
   */
  #othersWithRights(
    target: Claimed,
    balloons: readonly BalloonRecord[],
    guests: readonly PodRecord[],
  ): PodRecord[] | undefined {
    const { claim, host, node } = target;
    const isEntitled = (pod: PodRecord): boolean => balloons.some((balloon) => isHeldFor(balloon, pod));
    const mayOpen = (pod: PodRecord): boolean => balloons.length === 0 || isEntitled(pod);
    // Its victims are gone already, and a hold would make it look for others.
    if (this.#nominated.get(node.name)?.some((pod) => mayOpen(pod) && !isAdmitted(pod, claim)))
      return undefined;

    const others: PodRecord[] = [];
    for (const { sample, pods, standing, latestLaunch } of this.#outsiders) {
      const isServed = standing === 'slotted' && latestLaunch <= claim.createdAt + SAME_WAVE;
      if (!isServed && balloons.length === 0 && outranksWork(this.#fleet, sample, target)) {
        if (standing === 'foreign' || standing === 'waiting') return undefined;
        // The scheduler binds by priority, so these go ahead of the planned pods, as they would with no hold.
        others.push(...pods.slice(0, node.residents.length));
        continue;
      }
      // A node whose own pods are pending is about to open anyway.
      if (standing === 'slotted' || standing === 'waiting' || guests.length > 0) continue;
      const used = mayOpen(sample)
        ? usedDespite(sample.shape, [...(host?.pods ?? []), ...target.assigned])
        : node.used;
      if (!fitsOn(this.#fleet, sample.shape, target, used)) continue;
      if (standing === 'unplanned') others.push(...pods.slice(0, PATCHES_PER_PASS));
      else if (mayOpen(sample)) return undefined;
    }
    return others;
  }

  #groupOutsiders(): Outsiders[] {
    const fleet = this.#fleet;
    const launchOf = new Map<PodRecord, number>();
    for (const each of assignmentOf(fleet).nodes)
      for (const pod of each.assigned) launchOf.set(pod, isUsable(each) ? 0 : (each.claim?.createdAt ?? 0));
    const pending = new Set(fleet.pending);
    const standingOf = (pod: PodRecord): Outsiders['standing'] => {
      if (launchOf.has(pod)) return 'slotted';
      if (!pending.has(pod) || fleet.history.cannotBeSteered(pod.uid)) return 'foreign';
      return this.#isBefore((pod.pendingSince ?? 0) + PLANNED_WITHIN) ? 'waiting' : 'unplanned';
    };
    const groups = new Map<string, Outsiders & { pods: PodRecord[]; latestLaunch: number }>();
    for (const pod of fleet.unbound) {
      if (pod.state !== 'unschedulable' || pod.role !== 'workload' || pod.deletedAt || pod.balloonUid)
        continue;
      const standing = standingOf(pod);
      const group = getOrInsert(groups, `${standing}/${pod.shape.key}`, () => ({
        sample: pod,
        pods: [],
        standing,
        latestLaunch: 0,
      }));
      group.pods.push(pod);
      group.latestLaunch = Math.max(group.latestLaunch, launchOf.get(pod) ?? 0);
    }
    return [...groups.values()];
  }
}

/** The free slots that no pod has been assigned, as a count for each shape. */
function spareSlots({ claim, host, assigned }: Claimed): [string, number][] {
  const { freeSlots } = host?.reservations ?? reservationsOf(claim);
  const spare = new Map([...freeSlots].map(([shape, { count }]) => [shape, count]));
  for (const { shape } of assigned) spare.set(shape.key, (spare.get(shape.key) ?? 0) - 1);
  return [...spare].filter(([, count]) => count > 0);
}

/** Whether the pod would fit on the node in place of work of a lower priority that is planned or bound there. */
function outranksWork(fleet: Fleet, { shape }: PodRecord, target: StateNode): boolean {
  const { host, assigned } = target;
  const isBelow = (pod: PodRecord): boolean =>
    pod.shape.priority < shape.priority && pod.role === 'workload' && !pod.balloonUid;
  if (!assigned.some(isBelow) && !host?.pods.some(isBelow)) return false;
  if (assigned.some((pod) => pod.shape.key === shape.key)) return false;
  const ahead = assigned.filter((pod) => !isBelow(pod));
  return fitsOn(
    fleet,
    shape,
    { ...target, assigned: ahead },
    usedDespite(shape, [...(host?.pods ?? []), ...assigned]),
  );
}

const steeringOf = perFleet((fleet) => {
  const pass = new Pass(fleet);
  const nodes = assignmentOf(fleet)
    .nodes.filter((each): each is Claimed => each.claim !== undefined)
    .map((target) => pass.steer(target));
  return { nodes, lapses: [...pass.lapses, ...steeredMoves(fleet).lapses] };
});

/** Changes the node's hold, unless that is still for its lifecycle to set. */
function holdChange({ target: { claim, host }, hold }: Steering): Command[] {
  if (!host || !claim.registered || isProvisional(claim) || hasHold(host.node, hold)) return [];
  const { taints } = host.node;
  if (taints.some(isUnregisteredTaint)) return [];
  // A node whose turn to be drained has come must not be open for the moment until it is closed.
  const isClosing =
    claim.retirement?.queued === false && !taints.some((each) => sameTaint(each, DISRUPTED_TAINT));
  return !hold && isClosing ? [] : [{ kind: 'hold', claim, node: host.node, hold }];
}

function tolerationsFor({ target: { claim }, admitted }: Steering): Extract<Command, { kind: 'tolerate' }>[] {
  // Launches go first, and a claim that is dropped before its launch then costs no pod a toleration.
  return (claim.providerId ? admitted : [])
    .filter((pod) => !isAdmitted(pod, claim))
    .map((pod) => {
      const isLast = (pod.steering?.length ?? 0) >= MOST_TOLERATIONS;
      return { kind: 'tolerate', pod, toleration: isLast ? ANY_STEERING : steeringTaint(claim.uid) };
    });
}

const evictedAndUntried = perFleet(({ unbound, history }) =>
  unbound.filter(({ uid, state }) => state === 'new' && history.evictedFrom(uid) !== undefined),
);

/** Ends the slots of a node that is up, once no pod is left to take them. */
function slotRelease(fleet: Fleet, { target: { claim, host, node }, isDeserted }: Steering): Command[] {
  const free = host?.reservations.freeSlots;
  if (!isDeserted || !free?.size || claim.initializedAt === undefined || claim.gang) return [];
  // A successor keeps its slot however long the scheduler takes, and a pod that is to move would only be planned here again.
  const successors = [...evictedAndUntried(fleet), ...assignmentOf(fleet).toReschedule];
  const isAwaited = node.state !== 'closed' && successors.some(({ shape }) => free.has(shape.key));
  return isAwaited ? [] : [{ kind: 'release-slots', claim }];
}

/** Whether every node that should be held is. */
export const holdsAreSet = perFleet((fleet) =>
  steeringOf(fleet).nodes.every((each) => !each.hold || holdChange(each).length === 0),
);

/** Holds and opens nodes, gives planned pods their tolerations, and ends slots that no pod will take. */
export function decideSteering(fleet: Fleet): Command[] {
  const { nodes, lapses } = steeringOf(fleet);
  // A pod gains one toleration in a pass, so that the next pass counts it. Nodes that are up come first.
  const patches = new Map<PodRecord, Command>();
  for (const command of nodes.flatMap(tolerationsFor))
    if (!patches.has(command.pod)) patches.set(command.pod, command);
  // A Node whose claim was deleted by force has nobody else to open it.
  const orphans = [...fleet.hosts.values()].filter(({ claim, node }) => !claim && isOnHold(node));
  return [
    ...nodes.flatMap(holdChange),
    ...orphans.map(({ node }): Command => ({ kind: 'hold', claim: undefined, node, hold: undefined })),
    ...nodes.flatMap((each) => slotRelease(fleet, each)),
    ...[...patches.values()].slice(0, PATCHES_PER_PASS),
    ...requeueAt(fleet, lapses),
  ];
}
