import { canWait, isLeaving, type ClaimRecord, type Retirement } from '../capacity/claim-record.ts';
import { checkFit } from '../capacity/fit.ts';
import { whyNotReady } from '../capacity/readiness.ts';
import { reservationsOf } from '../capacity/reservations.ts';
import { balloonRoomOf, isPodOf, type BalloonRecord } from '../model/balloon.ts';
import { compareText } from '../model/digest.ts';
import type { EventNote } from '../model/event.ts';
import { getOrInsert, Grouped, pushTo } from '../model/grouped.ts';
import { taintsAfterHold } from '../model/node-record.ts';
import { cannotResume, type PodRecord } from '../model/pod-record.ts';
import { accumulate, CORE_RESOURCES, fits, subtract, sum, type Resources } from '../model/resources.ts';
import { isCordon } from '../model/taints.ts';
import type { KnownNode } from '../planner/types.ts';
import { timestamp } from '../runtime/clock.ts';
import { fitsOn, needsDevices } from './device-fit.ts';
import { slotKeys } from './expected.ts';
import { hostOf, perFleet, type Fleet } from './fleet.ts';
import { workloadsOf, type Host } from './host.ts';
import { outdatedNodes } from './outdated.ts';

/** A node, present or promised, with the pods that have a slot on it and are not bound to it yet. */
export interface StateNode {
  readonly node: KnownNode;
  readonly claim: ClaimRecord | undefined;
  readonly host: Host | undefined;
  readonly assigned: readonly PodRecord[];
  /** Bound pods that `node` leaves out, because they will give way. Their devices count as free. */
  readonly vacating?: readonly PodRecord[];
}

/** Every node, and the pods that want room and have no slot. */
export interface Assignment {
  readonly nodes: readonly StateNode[];
  /** Pending pods. */
  readonly unassigned: readonly PodRecord[];
  /** Pods that still run, on nodes that are leaving. */
  readonly toReschedule: readonly PodRecord[];
}

type Outline = Omit<KnownNode, 'used' | 'residents'>;

/**
 * The kubelet's own figures are final once it has reported them. Promised devices may still appear until the
 * deadline.
 */
function withPromises({ view }: Host, claim: ClaimRecord): Resources {
  const allocatable: Record<string, number> = { ...view.allocatable };
  for (const [name, promised] of Object.entries(claim.shape.allocatable)) {
    const stillComing = claim.initializedAt === undefined && !CORE_RESOURCES.includes(name);
    if (!allocatable[name] || (stillComing && allocatable[name] < promised)) allocatable[name] = promised;
  }
  return allocatable;
}

function outlineHost(host: Host, now: number): Outline {
  const { node, claim, view, reservations } = host;
  const observed = {
    name: node.name,
    labels: node.labels,
    taints: taintsAfterHold(node),
    allocatable: view.allocatable,
  };
  if (node.deleting || isLeaving(claim) || claim?.closed) return { ...observed, state: 'closed' };
  if (!claim || now >= claim.deadline) {
    return {
      ...observed,
      state: node.ready && (!claim || claim.initializedAt !== undefined) ? 'ready' : 'closed',
    };
  }

  const allocatable = withPromises(host, claim);
  const cordoned = observed.taints.some(isCordon);
  // A CNI may taint the node after it has initialized, and before its pods are bound.
  const booting = claim.initializedAt === undefined || reservations.freeSlots.size > 0;
  if (!booting || cordoned) return { ...observed, allocatable, state: node.ready ? 'ready' : 'closed' };
  const labels = { ...node.labels, ...(claim.registered ? {} : claim.shape.labels) };
  return { name: node.name, state: 'booting', labels, taints: claim.shape.taints, allocatable };
}

function outlineClaim({ name, shape }: ClaimRecord): Outline {
  return {
    name,
    state: 'booting',
    labels: shape.labels,
    taints: shape.taints,
    allocatable: shape.allocatable,
  };
}

/**
 * The pods that an owner will create again elsewhere when this node is drained for `cause`. Work that the drain
 * waits for is left out, since it is meant to end where it is.
 */
export function reschedulablePods(
  host: Host | undefined,
  cause: Pick<Retirement, 'reason'> | undefined,
  now: number,
): PodRecord[] {
  return workloadsOf(host).filter(
    (pod) => pod.owner && !pod.deletedAt && !(canWait(cause) && cannotResume(pod, now)),
  );
}

/**
 * Lists the pods that must move. Those of nodes that are being drained come first, and those of nodes that wait for
 * a budget last.
 */
function podsOfLeavingNodes(fleet: Fleet, claims: readonly ClaimRecord[]): PodRecord[] {
  const turn = ({ deletedAt, retirement }: ClaimRecord): number =>
    deletedAt ? 0 : retirement?.queued ? 2 : 1;
  return claims
    .filter(isLeaving)
    .sort((a, b) => turn(a) - turn(b))
    .flatMap((claim) => reschedulablePods(hostOf(fleet, claim), claim.retirement, fleet.now));
}

function pendingOf(balloon: BalloonRecord, waiting: ReadonlyMap<string, readonly PodRecord[]>): PodRecord[] {
  return [...waiting.values()].flat().filter((pod) => !pod.nodeName && isPodOf(balloon, pod));
}

/**
 * Swaps pending pods of one shape between their slots, so that a pod which tolerates a claim's steering taint has a
 * slot on that claim. How many pods each node gets does not change.
 */
function keepSteeredPods(
  nodes: readonly StateNode[],
  unassigned: readonly PodRecord[],
): Omit<Assignment, 'toReschedule'> {
  const pending = [
    ...nodes.flatMap(({ assigned }) => assigned.filter((pod) => !pod.nodeName)),
    ...unassigned,
  ];
  if (!pending.some(({ steering }) => steering)) return { nodes, unassigned };
  const seatOf = (claimUid: string | undefined, { shape }: PodRecord): string => `${claimUid}/${shape.key}`;
  const seats = new Map<string, { free: number; kept: PodRecord[] }>();
  for (const { claim, assigned } of nodes)
    for (const pod of assigned)
      if (!pod.nodeName) getOrInsert(seats, seatOf(claim?.uid, pod), () => ({ free: 0, kept: [] })).free++;

  const others = new Map<string, PodRecord[]>();
  for (const pod of pending) {
    const seat = pod.steering
      ?.map(({ value }) => seats.get(seatOf(value ?? '', pod)))
      .findLast((each) => each?.free);
    if (seat) seat.free--;
    (seat?.kept ?? getOrInsert(others, pod.shape.key, () => [])).push(pod);
  }
  for (const alike of others.values()) alike.reverse();
  const reseat = (each: StateNode): StateNode => {
    const assigned = each.assigned.map((pod) => {
      if (pod.nodeName) return pod;
      return seats.get(seatOf(each.claim?.uid, pod))?.kept.shift() ?? others.get(pod.shape.key)?.pop() ?? pod;
    });
    return { ...each, assigned };
  };
  return {
    nodes: nodes.map((each) => (each.assigned.length > 0 ? reseat(each) : each)),
    unassigned: [...others.values()].flatMap((alike) => alike.reverse()),
  };
}

/** A host that no pod is coming to looks the same in each fleet, until its claim's deadline passes. */
const undisturbed = new WeakMap<Host, { readonly isPromised: boolean; readonly described: StateNode }>();

/**
 * Gives pods the free slots of their shape, where they still fit, and describes every node for the planner. A slot
 * that no pod takes counts as free room. Real pods choose before expected ones, and those before pods that have yet
 * to be evicted. Nodes that are up are filled first, then older claims, and inherited ones last, so that one which no pod needs shows as such.
 */
export const assignmentOf = perFleet((fleet): Assignment => {
  const { now, inherited } = fleet;
  const claims = fleet.claims.toSorted(
    (a, b) =>
      Number(inherited.has(a.uid)) - Number(inherited.has(b.uid)) ||
      Number(a.initializedAt === undefined) - Number(b.initializedAt === undefined) ||
      a.createdAt - b.createdAt ||
      compareText(a.name, b.name),
  );
  const moving = new Set(podsOfLeavingNodes(fleet, claims));
  // The pods that want a slot, by shape, with the next in line at the end.
  const waiting = new Map<string, PodRecord[]>();
  const inLine = fleet.pending.toSorted(
    (a, b) => Number(Boolean(a.expectedBy)) - Number(Boolean(b.expectedBy)) || compareText(a.id, b.id),
  );
  const slotKeyOf = slotKeys(fleet);
  for (const pod of inLine) pushTo(waiting, slotKeyOf(pod), pod);
  for (const pod of moving) pushTo(waiting, pod.shape.key, pod);
  for (const alike of waiting.values()) alike.reverse();
  const nominated = new Grouped<PodRecord>();
  for (const pod of fleet.unbound)
    if (pod.nominatedNodeName && !pod.deletedAt) nominated.add(pod.nominatedNodeName, pod);
  const balloons = [...fleet.balloons.values()].filter(({ reserved }) => reserved.size > 0);

  function stateNode(outline: Outline, claim: ClaimRecord | undefined, host: Host | undefined): StateNode {
    const { freeSlots, daemonRoom } = host?.reservations ?? reservationsOf(claim);
    const coming = nominated.get(outline.name);
    const used = { ...sum([host?.used ?? {}, daemonRoom, ...coming.map(({ shape }) => shape.requests)]) };
    const assigned: PodRecord[] = [];
    const takes = (pod: PodRecord): boolean =>
      !(moving.has(pod) && outdatedNodes(fleet).has(claim?.uid ?? '')) &&
      (needsDevices(fleet, pod.shape)
        ? fitsOn(fleet, pod.shape, { node: { ...outline, used, residents: [] }, claim, host, assigned }, used)
        : checkFit(pod.shape, outline, used).length === 0);
    for (const { shape, count } of outline.state === 'closed' ? [] : freeSlots.values()) {
      const alike = waiting.get(shape) ?? [];
      for (let free = count, pod = alike.at(-1); pod && free > 0 && takes(pod); free--, pod = alike.at(-1)) {
        accumulate(used, pod.shape.requests);
        assigned.push(pod);
        alike.pop();
      }
    }
    // The room that an exclusive Balloon keeps counts as used, so that no other pod is planned into it.
    for (const { balloon, reserved } of balloons) {
      let room = reserved.get(outline.name);
      if (!room) continue;
      accumulate(used, room);
      // The Balloon's own pods return to that room, and need no slot for it.
      const own = outline.state === 'closed' ? [] : pendingOf(balloon, waiting);
      for (const pod of own) {
        if (!fits(balloonRoomOf(balloon), room)) break;
        room = subtract(room, balloonRoomOf(balloon));
        accumulate(used, pod.shape.requests);
        assigned.push(pod);
        waiting.set(pod.shape.key, waiting.get(pod.shape.key)?.filter((each) => each !== pod) ?? []);
      }
    }
    const residents = [...(host?.pods ?? []), ...coming, ...assigned].map(({ shape }) => shape);
    return { node: { ...outline, used, residents }, claim, host, assigned };
  }

  function hostNode(host: Host): StateNode {
    const { claim, node, reservations } = host;
    const describe = (): StateNode => stateNode(outlineHost(host, now), claim, host);
    if (reservations.freeSlots.size > 0 || balloons.length > 0 || nominated.count(node.name) > 0)
      return describe();
    const isPromised = claim !== undefined && now < claim.deadline;
    const known = undisturbed.get(host);
    if (known?.isPromised === isPromised) return known.described;
    const described = describe();
    undisturbed.set(host, { isPromised, described });
    return described;
  }

  const nodes = claims.flatMap((claim) => {
    const host = hostOf(fleet, claim);
    if (host) return [hostNode(host)];
    const isComing = !claim.deletedAt && claim.initializedAt === undefined && now < claim.deadline;
    return isComing ? [stateNode(outlineClaim(claim), claim, undefined)] : [];
  });
  for (const host of fleet.hosts.values()) if (!host.claim) nodes.push(hostNode(host));
  const left = [...waiting.values()].flatMap((alike) => alike.reverse());
  return {
    ...keepSteeredPods(
      nodes,
      left.filter((pod) => !moving.has(pod)),
    ),
    toReschedule: left.filter((pod) => moving.has(pod)),
  };
});

/** Whether pods could run on the node now. */
export function isUsable({ claim, host, node }: StateNode): boolean {
  if (!claim) return node.state === 'ready';
  return claim.initializedAt !== undefined && !claim.gang && !whyNotReady(claim, host);
}

/** Returns a copy of the node that takes no more pods. */
export function closed(each: StateNode): StateNode {
  return { ...each, node: { ...each.node, state: 'closed' } };
}

/** Says what a pod that is planned for this node is waiting for. It returns undefined while that is about to change. */
export function waitingNote({ claim, host, node }: StateNode): EventNote | undefined {
  const unready = claim && node.state === 'booting' ? whyNotReady(claim, host) : undefined;
  if (unready?.reason === 'NotLaunched') return undefined;
  if (claim?.gang && !unready) {
    const message = `Node ${node.name} is up, and is held until all ${claim.gang.nodes} nodes of gang ${claim.gang.id} are.`;
    return { type: 'Normal', reason: 'Waiting', message };
  }
  if (!claim || !unready) {
    return {
      type: 'Normal',
      reason: 'Waiting',
      message: `Node ${node.name} has room; waiting for the scheduler.`,
    };
  }
  // Once a node has initialized, only a gang that is still forming holds it to its deadline.
  const mayBeReplaced = claim.initializedAt === undefined || claim.gang;
  const patience = ` It is replaced unless that changes by ${timestamp(claim.deadline)}.`;
  return {
    type: 'Normal',
    reason: 'Waiting',
    message: `Waiting for NodeClaim ${claim.name}: ${unready.message}.${mayBeReplaced ? patience : ''}`,
  };
}
