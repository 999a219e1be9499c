// Steers the successors of evicted pods. A successor is created with no toleration, and the scheduler binds it to any
// open node where it fits. So while a drain is under way, those nodes are held too. The successor then turns pending,
// and is steered to its slot like any other pod.
import { isLeaving, type ClaimRecord } from '../capacity/claim-record.ts';
import { fitsOn } from '../fleet/device-fit.ts';
import { hostOf, perFleet, type Fleet } from '../fleet/fleet.ts';
import { assignmentOf, isUsable, type StateNode } from '../fleet/state-nodes.ts';
import { pushTo } from '../model/grouped.ts';
import { isOnHold } from '../model/hold.ts';
import type { PodRecord } from '../model/pod-record.ts';
import type { PodShape } from '../model/pod-shape.ts';
import { sum, type Resources } from '../model/resources.ts';
import { firstUntolerated, steeringTaint } from '../model/taints.ts';
import { MINUTE, SECOND } from '../runtime/clock.ts';

/** The scheduler's longest backoff for a pod is 10 s, so this gives a planned pod three tries. */
export const BINDING_PATIENCE = 30 * SECOND;
/** A drain that has moved no pod for this long, as under a PodDisruptionBudget that is spent, holds no node. */
const DRAIN_PATIENCE = 2 * MINUTE;
/** Each hold takes two writes. A pod that fits on more nodes than this is left to find its own room. */
const MOST_BYSTANDERS = 50;
/** Each shape is tried on every node, which would take too long for drains of more shapes than this. */
const MOST_SHAPES = 200;

export interface SteeredMoves {
  /** The nodes with a slot for a pod that still runs elsewhere. */
  readonly receivers: ReadonlySet<StateNode>;
  /** The nodes where a successor could be bound, or could preempt, though its slot is elsewhere. */
  readonly bystanders: ReadonlySet<StateNode>;
  /** When either may change with no event. */
  readonly lapses: readonly number[];
}

const NO_MOVES: SteeredMoves = { receivers: new Set(), bystanders: new Set(), lapses: [] };

/** What is left in use on a node once a pod of this shape has preempted all that it may. */
export function usedDespite({ priority, neverPreempts }: PodShape, pods: readonly PodRecord[]): Resources {
  const stays = (pod: PodRecord): boolean =>
    pod.shape.priority >= priority || Boolean(neverPreempts && pod.nodeName);
  return sum(pods.filter(stays).map(({ shape }) => shape.requests));
}

/** Since when pods could have been bound to the claim's node. */
export function usableSince({ history }: Fleet, { uid, initializedAt }: ClaimRecord): number {
  return history.usableSince(uid) ?? initializedAt ?? Infinity;
}

const lowestPriority = perFleet(({ hosts }) => {
  const lowest = new Map<string, number>();
  for (const [name, { pods }] of hosts)
    lowest.set(
      name,
      pods.reduce((low, { shape }) => Math.min(low, shape.priority), Infinity),
    );
  return lowest;
});

/** Returns the nodes to hold for a successor, or undefined if holds would make it preempt pods. */
function bystandersOf(fleet: Fleet, shape: PodShape): StateNode[] | undefined {
  const [roomy, preemptible]: [StateNode[], StateNode[]] = [[], []];
  for (const each of assignmentOf(fleet).nodes) {
    const { host, node } = each;
    if (!host?.node.ready) continue;
    const outranks = shape.priority > (lowestPriority(fleet).get(node.name) ?? Infinity);
    if (fitsOn(fleet, shape, { ...each, assigned: [] }, host.used)) roomy.push(each);
    else if (outranks && fitsOn(fleet, shape, { ...each, assigned: [] }, usedDespite(shape, host.pods)))
      preemptible.push(each);
  }
  // Where it finds open room anyway, it is only kept off the nodes that wait for their own drain.
  if (roomy.length > MOST_BYSTANDERS) return roomy.filter(({ claim }) => isLeaving(claim));
  const canBeHeld = preemptible.length <= MOST_BYSTANDERS && preemptible.every(({ claim }) => claim);
  return canBeHeld ? [...roomy, ...preemptible] : undefined;
}

interface Move {
  readonly shape: PodShape;
  readonly to: StateNode;
}

/** The moves whose pod is evicted already. They begin no hold, but keep those that there are until the successor is bound. */
function movesUnderWay(fleet: Fleet, lapses: number[]): Move[] {
  const coming = new Map<string, PodShape>();
  const successors = fleet.unbound.flatMap(({ uid, shape, pendingSince = 0, deletedAt }) =>
    fleet.history.movesOf(uid) && !deletedAt ? { shape, until: pendingSince + BINDING_PATIENCE } : [],
  );
  for (const { shape, until } of [...fleet.history.awaitedSuccessors(), ...successors]) {
    lapses.push(until);
    if (fleet.now < until) coming.set(shape.key, shape);
  }
  return (coming.size > 0 ? assignmentOf(fleet).nodes : []).flatMap((to) =>
    [...(to.host?.reservations.freeSlots.keys() ?? [])].flatMap((key) => {
      const shape = coming.get(key);
      return shape && isUsable(to) ? { shape, to } : [];
    }),
  );
}

/** When a drain will have stood still for too long. */
function stallsAt(fleet: Fleet, source: ClaimRecord, moves: readonly Move[]): number {
  const { history } = fleet;
  const progress = [
    source.deletedAt ?? history.retiringSince(source.uid),
    history.quietSince(hostOf(fleet, source)?.node.name ?? ''),
    ...moves.map(({ to: { claim } }) => (claim ? usableSince(fleet, claim) : 0)),
  ];
  return Math.max(...progress) + DRAIN_PATIENCE;
}

export const steeredMoves = perFleet((fleet): SteeredMoves => {
  const bySource = new Map<ClaimRecord, Move[]>();
  for (const to of assignmentOf(fleet).nodes)
    for (const { nodeName = '', shape } of to.assigned) {
      const source = fleet.hosts.get(nodeName)?.claim;
      if (source) pushTo(bySource, source, { shape, to });
    }

  const [receivers, bystanders] = [new Set<StateNode>(), new Set<StateNode>()];
  const lapses: number[] = [];
  const imminent = new Set<Move>();
  for (const [source, moves] of bySource) {
    const stallAt = stallsAt(fleet, source, moves);
    lapses.push(stallAt);
    // The disruption queue bounds every wait until the claim is deleted.
    if (!source.deletedAt || fleet.now < stallAt) for (const { to } of moves) receivers.add(to);
    const isDue = source.deletedAt ?? (!source.retirement?.queued && moves.every(({ to }) => isUsable(to)));
    if (isDue && fleet.now < stallAt) for (const move of moves) imminent.add(move);
  }

  const byShape = new Map<string, Move[]>();
  for (const move of [...imminent, ...movesUnderWay(fleet, lapses)])
    if (firstUntolerated([steeringTaint('')], move.shape.tolerations)) pushTo(byShape, move.shape.key, move);
  if (byShape.size > MOST_SHAPES) return { ...NO_MOVES, lapses };
  for (const moves of byShape.values()) {
    const found = moves[0] && bystandersOf(fleet, moves[0].shape);
    if (!found) return { ...NO_MOVES, lapses };
    for (const each of found) {
      const isHeld = each.host && isOnHold(each.host.node);
      if (moves.some((move) => move.to !== each && (isHeld || imminent.has(move)))) bystanders.add(each);
    }
  }
  return { receivers, bystanders, lapses };
});
