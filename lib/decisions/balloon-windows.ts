// What a Balloon with a schedule learns and reports. Its status is where the boot time outlasts a restart.
import type { BalloonState, Fleet } from '../fleet/fleet.ts';
import { ASSUMED_BOOT_TIME, asScheduled, type BalloonRecord } from '../model/balloon.ts';
import { formatDuration } from '../model/duration.ts';
import { isInWindow, nextOpening } from '../model/schedule.ts';
import { MINUTE, timestamp } from '../runtime/clock.ts';
import { requeueAt, type Command } from './command.ts';

/** The slowest boot among the nodes that hold the Balloon's pods, from the claim to its initialization. */
function observedBootTime(
  { now, hosts, claims }: Fleet,
  { balloon, pods }: BalloonState,
): number | undefined {
  const { windows, bootTime, shape } = balloon;
  const finished = pods.flatMap(({ nodeName = '' }) => {
    const claim = hosts.get(nodeName)?.claim;
    return claim?.initializedAt === undefined || claim.adopted ? [] : claim.initializedAt - claim.createdAt;
  });
  // A boot that outlasts the whole window never finishes, so one that is under way counts, in whole minutes.
  const unfinished = claims
    .filter(
      ({ initializedAt, slots }) =>
        initializedAt === undefined && slots.some((slot) => slot.shape === shape.key),
    )
    .map(({ createdAt }) => Math.floor((now - createdAt) / MINUTE) * MINUTE);
  const slowest = Math.max(0, ...finished, ...unfinished);
  if (slowest > (bootTime ?? ASSUMED_BOOT_TIME)) return slowest;
  // A shorter time waits for the window itself, or it would end the warm-up that has just measured it.
  const isComplete = finished.length > 0 && unfinished.length === 0;
  return isComplete && windows && isInWindow(windows, now) ? slowest : bootTime;
}

/** The fields of a Balloon's status that come with a schedule. Null removes one. */
export function windowStatus(
  fleet: Fleet,
  state: BalloonState,
): { nextWindow: string | null; bootTime: string | null } {
  const { windows } = state.balloon;
  const opening = windows ? nextOpening(windows, fleet.now) : Infinity;
  const bootTime = windows && observedBootTime(fleet, state);
  return {
    nextWindow: opening === Infinity ? null : timestamp(opening),
    bootTime: bootTime === undefined ? null : formatDuration(bootTime),
  };
}

/** Asks to run again when a warm-up begins, or a window opens or closes. */
export function requeueForWindows(fleet: Fleet, balloon: BalloonRecord): Command[] {
  const { windows } = balloon;
  if (!windows) return [];
  return requeueAt(fleet, [asScheduled(balloon, fleet.now).until, nextOpening(windows, fleet.now)]);
}
