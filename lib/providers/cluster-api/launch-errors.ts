import { LRUCache } from 'lru-cache';
import type { Clock } from '../../runtime/clock.ts';
import type { MachineObject } from './kinds.ts';
import { launchErrorOf, type LaunchError } from './progress.ts';
import type { CapiSite } from './site.ts';

/** CAPG's machine has no conditions, so a create that fails is only an event. */
const TELLS_BY_EVENTS = 'GCPMachine';
const MOST_KEPT = 10_000;

/**
 * Remembers since when each Machine's launch has been failing. The condition cannot say: it is False from the start,
 * and its time does not move when only its reason changes. A restart starts the count again, and the class's
 * `machineTimeout` still bounds the wait.
 */
export class LaunchErrors {
  readonly #clock: Clock;
  readonly #firstSeen = new LRUCache<string, number>({ max: MOST_KEPT });

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  async observe(
    machine: MachineObject,
    site: Pick<CapiSite, 'standingWarning'>,
  ): Promise<LaunchError | undefined> {
    const { metadata, spec } = machine;
    const readsEvents = spec.infrastructureRef.kind === TELLS_BY_EVENTS && !spec.providerID;
    const message =
      launchErrorOf(machine) ??
      (readsEvents ? await site.standingWarning(spec.infrastructureRef) : undefined);
    const key = metadata.uid ?? metadata.name;
    if (message === undefined) {
      this.#firstSeen.delete(key);
      return undefined;
    }
    const since = this.#firstSeen.get(key) ?? this.#clock.now();
    this.#firstSeen.set(key, since);
    return { message, since };
  }
}
