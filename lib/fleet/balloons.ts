import { hasReservations, reservationsOf } from '../capacity/reservations.ts';
import { displacedBy, givesWayTo, isHeldFor, unfilledRoom, type BalloonRecord } from '../model/balloon.ts';
import { compareText } from '../model/digest.ts';
import { pushTo } from '../model/grouped.ts';
import type { PodRecord } from '../model/pod-record.ts';
import { firstShortage, subtract, sum, type Resources } from '../model/resources.ts';
import type { Planner } from '../planner/planner.ts';
import { planFor } from './demand.ts';
import { allGetDevices } from './device-fit.ts';
import { hostOf, type BalloonState, type Fleet } from './fleet.ts';
import { assignmentOf, closed, type Assignment, type StateNode } from './state-nodes.ts';

/** A Balloon's pods, and the work that uses its room. */
export interface BalloonCount {
  /** The Balloon's own pods, except those that are terminating. */
  readonly pods: readonly PodRecord[];
  /** Matching pods by the node that they are bound or nominated to, or have a slot on. */
  readonly work: ReadonlyMap<string, readonly PodRecord[]>;
  readonly displaced: number;
  readonly wanted: number;
}

/**
 * Groups a Balloon's matching pods by node. A terminating pod still takes its room, so its balloon returns only
 * once the pod is gone.
 */
function workByNode(fleet: Fleet, { balloon, matching }: BalloonState): Map<string, PodRecord[]> {
  const byNode = new Map<string, PodRecord[]>();
  const waiting = new Map<string, PodRecord[]>();
  for (const pod of balloon.mode === 'Floor' ? matching : []) {
    const node = pod.nodeName ?? pod.nominatedNodeName;
    if (node) pushTo(byNode, node, pod);
    else if (pod.state !== 'gated' && !pod.deletedAt) pushTo(waiting, pod.shape.key, pod);
  }
  for (const claim of waiting.size > 0 ? fleet.claims.filter(hasReservations) : []) {
    const host = hostOf(fleet, claim);
    for (const { shape, count } of (host?.reservations ?? reservationsOf(claim)).freeSlots.values())
      for (const pod of waiting.get(shape)?.splice(0, count) ?? [])
        pushTo(byNode, host?.node.name ?? claim.name, pod);
  }
  return byNode;
}

export function countBalloon(fleet: Fleet, state: BalloonState): BalloonCount {
  const { balloon } = state;
  const work = workByNode(fleet, state);
  const displaced = displacedBy(balloon, work.values());
  const pods = state.pods.filter(({ deletedAt }) => !deletedAt).sort((a, b) => compareText(a.name, b.name));
  return { pods, work, displaced, wanted: balloon.replicas - displaced };
}

/** A fleet's assignment once pending pods have taken the room of balloons, which lose their slots. */
export interface Loan extends Omit<Assignment, 'toReschedule'> {
  /** The names of the nodes whose slots change. */
  readonly lent: ReadonlySet<string>;
  /** For each balloon that loses its slot, the pods that take it. */
  readonly victims: ReadonlyMap<PodRecord, readonly PodRecord[]>;
}

const requestsOf = (pods: readonly PodRecord[]): Resources => sum(pods.map(({ shape }) => shape.requests));

function without(target: StateNode, pods: readonly PodRecord[], room: Resources = {}): StateNode {
  const residents = [...target.node.residents];
  for (const { shape } of pods) residents.splice(residents.indexOf(shape), 1);
  const used = subtract(target.node.used, sum([requestsOf(pods), room]));
  const assigned = target.assigned.filter((pod) => !pods.includes(pod));
  const vacating = [...(target.vacating ?? []), ...pods];
  return { ...target, assigned, vacating, node: { ...target.node, used, residents } };
}

/**
 * Groups the pods that the same Balloons give way to, so that each group can be planned together. The most
 * important come first.
 */
function byEntitlement({ balloons }: Fleet, pods: readonly PodRecord[]): PodRecord[][] {
  const groups = new Map<string, PodRecord[]>();
  for (const pod of pods.toSorted((a, b) => b.shape.priority - a.shape.priority)) {
    const lenders = [...balloons.values()].filter(({ balloon }) => givesWayTo(balloon, pod));
    const key = lenders.map(({ balloon }) => balloon.uid).join();
    if (key) pushTo(groups, key, pod);
  }
  return [...groups.values()];
}

/** Counts the balloons that give way to a pod as free room, and plans such pods into it. */
export async function lendRoom(fleet: Fleet, planner: Planner): Promise<Loan> {
  const assignment = assignmentOf(fleet);
  if (fleet.balloons.size === 0) return { ...assignment, lent: new Set(), victims: new Map() };
  const nodes = new Map(assignment.nodes.map((target) => [target.node.name, target]));
  const victims = new Map<PodRecord, readonly PodRecord[]>();
  const [lent, lodged] = [new Set<string>(), new Set<string>()];
  /** The balloons that have given way, each with the name of its node. */
  const spent = new Map<PodRecord, string>();

  for (const pods of byEntitlement(fleet, assignment.unassigned)) {
    const lends = (balloon: BalloonRecord | undefined): boolean =>
      Boolean(balloon && pods[0] && givesWayTo(balloon, pods[0]));
    // A slot is cheaper to take than a bound pod's room.
    const balloonsOn = ({ host, assigned }: StateNode): PodRecord[] =>
      [...assigned, ...(host?.pods ?? [])].filter(
        (pod) => !spent.has(pod) && lends(fleet.balloons.get(pod.balloonUid ?? '')?.balloon),
      );
    const reservedOn = ({ node }: StateNode): Resources[] =>
      [...fleet.balloons.values()].flatMap(({ balloon, reserved }) => {
        const room = reserved.get(node.name);
        return room && pods.every((pod) => isHeldFor(balloon, pod)) ? [room] : [];
      });
    const emptied = [...nodes.values()].map((target): StateNode => {
      const [balloons, reserved] = [balloonsOn(target), reservedOn(target)];
      if (balloons.length + reserved.length > 0) return without(target, balloons, sum(reserved));
      return closed(target);
    });
    if (emptied.every(({ node }) => node.state === 'closed')) continue;

    const plan = await planFor(fleet, pods, planner, { nodes: emptied, pools: [] });
    const byId = new Map(pods.map((pod) => [pod.id, pod]));
    for (const { name, pods: planned } of plan.existing) {
      let target = nodes.get(name);
      if (!target) continue;
      const guests = planned.flatMap(({ id }) => byId.get(id) ?? []);
      for (const balloon of balloonsOn(target)) {
        const free = subtract(target.node.allocatable, target.node.used);
        if (!firstShortage(requestsOf(guests), free) && allGetDevices(fleet, guests, target)) break;
        if (target.assigned.includes(balloon)) victims.set(balloon, guests);
        spent.set(balloon, name);
        target = without(target, [balloon]);
      }
      const used = sum([target.node.used, requestsOf(guests)]);
      const residents = [...target.node.residents, ...guests.map(({ shape }) => shape)];
      nodes.set(name, {
        ...target,
        assigned: [...target.assigned, ...guests],
        node: { ...target.node, used, residents },
      });
      lent.add(name);
      for (const { id } of guests) lodged.add(id);
    }
  }
  // What matching pods leave of an exclusive balloon is kept from the pods that are planned next.
  for (const [name, target] of [...nodes].filter(([each]) => lent.has(each))) {
    const kept = [...fleet.balloons.values()].flatMap(({ balloon, pods }) => {
      const gone = balloon.exclusive ? pods.filter((pod) => spent.get(pod) === name) : [];
      const guests = target.assigned.filter((pod) => lodged.has(pod.id) && isHeldFor(balloon, pod));
      return gone.length > 0 ? [unfilledRoom(balloon, guests, gone.length)] : [];
    });
    nodes.set(name, { ...target, node: { ...target.node, used: sum([target.node.used, ...kept]) } });
  }
  const unassigned = assignment.unassigned.filter(({ id }) => !lodged.has(id));
  return { nodes: [...nodes.values()], unassigned, lent, victims };
}
