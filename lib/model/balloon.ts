// The arithmetic of balloons, and who may have their room.
import { parseDuration } from './duration.ts';
import type { PodRecord } from './pod-record.ts';
import type { PodShape } from './pod-shape.ts';
import { accumulate, pickResources, subtract, sum, type Resources } from './resources.ts';
import { isInWindow, nextWindowEdge, type Windows } from './schedule.ts';
import { matches, type Selector } from './selector.ts';

export const BALLOON_PRIORITY = -1000;

/** What Updraft keeps of a Balloon. */
export interface BalloonRecord {
  /** `namespace/name` */
  readonly id: string;
  readonly uid: string;
  readonly mode: 'Floor' | 'Spare';
  /** In a fleet, this is 0 outside the Balloon's windows. */
  readonly replicas: number;
  readonly selector: Selector;
  readonly exclusive: boolean;
  /** The shape of one of its pods. */
  readonly shape: PodShape;
  readonly windows?: Windows | undefined;
  /** How long its nodes were last seen to take to come up. */
  readonly bootTime?: number | undefined;
}

export const ASSUMED_BOOT_TIME = parseDuration('5m');
/** Covers planning and binding, and a boot that is a little slower than the last. */
const WARM_UP_MARGIN = parseDuration('1m');
const LONGEST_WARM_UP = parseDuration('30m');

/** A Balloon as its schedule has it at `now`, and until when that holds. It warms up ahead of each window. */
export function asScheduled(balloon: BalloonRecord, now: number): { balloon: BalloonRecord; until: number } {
  const { windows, bootTime = ASSUMED_BOOT_TIME } = balloon;
  if (!windows) return { balloon, until: Infinity };
  const lead = Math.min(LONGEST_WARM_UP, bootTime + WARM_UP_MARGIN);
  const widened = { ...windows, duration: windows.duration + lead };
  return {
    balloon: isInWindow(widened, now + lead) ? balloon : { ...balloon, replicas: 0 },
    until: nextWindowEdge(widened, now + lead) - lead,
  };
}

type Occupant = Pick<PodRecord, 'shape' | 'balloonUid'>;

export function isPodOf({ uid }: BalloonRecord, pod: Occupant): boolean {
  return pod.balloonUid === uid;
}

/** Whether the room is held for this pod. */
export function isHeldFor(balloon: BalloonRecord, { shape, balloonUid }: Occupant): boolean {
  return (
    balloonUid === undefined &&
    shape.namespace === balloon.shape.namespace &&
    matches(balloon.selector, shape.labels)
  );
}

export function isShutOut(balloon: BalloonRecord, pod: Occupant): boolean {
  return balloon.exclusive && !isPodOf(balloon, pod) && !isHeldFor(balloon, pod);
}

/** Whether the scheduler would evict a balloon for this pod. */
export function preemptsBalloons({ priority, neverPreempts }: PodShape): boolean {
  return priority > BALLOON_PRIORITY && !neverPreempts;
}

export function givesWayTo(balloon: BalloonRecord, pod: Occupant): boolean {
  if (isShutOut(balloon, pod)) return false;
  return preemptsBalloons(pod.shape) || (balloon.mode === 'Floor' && isHeldFor(balloon, pod));
}

/**
 * Returns a balloon's requests without `pods`. Every pod takes one of those, so the smallest pod would otherwise
 * count as a whole balloon.
 */
export function balloonRoomOf({ shape }: BalloonRecord): Resources {
  return pickResources(shape.requests, (name) => name !== 'pods');
}

const requestsOf = (pods: readonly Occupant[]): Resources => sum(pods.map(({ shape }) => shape.requests));

/** The room that pods on one node take, in balloons: by the template's scarcest resource, rounded up. */
export function inBalloons(balloon: BalloonRecord, pods: readonly Occupant[]): number {
  const taken = requestsOf(pods);
  const shares = Object.entries(balloonRoomOf(balloon)).map(([name, amount]) => (taken[name] ?? 0) / amount);
  return Math.ceil(Math.max(0, ...shares));
}

/** How many of a Floor's balloons the matching pods stand in for, given the pods of each node. */
export function displacedBy(balloon: BalloonRecord, nodes: Iterable<readonly Occupant[]>): number {
  if (balloon.mode === 'Spare') return 0;
  let taken = 0;
  for (const pods of nodes)
    taken += inBalloons(
      balloon,
      pods.filter((pod) => isHeldFor(balloon, pod)),
    );
  return Math.min(balloon.replicas, taken);
}

/** Counts, in balloons, the room on one node that the Balloon's own pods and its matching pods take together. */
export function balloonsOn(balloon: BalloonRecord, pods: readonly Occupant[]): number {
  return pods.filter((pod) => isPodOf(balloon, pod)).length + displacedBy(balloon, [pods]);
}

/** Returns the part of `count` balloons' room on one node that no pod uses. */
export function unfilledRoom(balloon: BalloonRecord, pods: readonly Occupant[], count: number): Resources {
  const whole = {};
  accumulate(whole, balloonRoomOf(balloon), count);
  return subtract(whole, requestsOf(pods.filter((pod) => isPodOf(balloon, pod) || isHeldFor(balloon, pod))));
}

/** How long the room that a pod has left stays reserved, which is time enough for a balloon to return to it. */
export const KEPT_AFTER_LEAVING = 10_000;
