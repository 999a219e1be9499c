// How a bake waits for Azure. The SDK's own pollers give up at the first fault, and heed no clock of ours.
import { HOUR, MINUTE, SECOND, sleep, type Clock } from '../../../runtime/clock.ts';
import { BakeError } from '../../baker.ts';
import { describeFault, faultOf, isThrottled, unlessNotFound } from '../faults.ts';

export const STEP_LIMIT = 30 * MINUTE;
export const REPLICATION_LIMIT = 6 * HOUR;
const POLL_INTERVAL = 10 * SECOND;
const LONGEST_POLL_INTERVAL = 2 * MINUTE;
/** An outage shorter than this costs none of the pulls. */
const LONGEST_OUTAGE = 5 * MINUTE;

export interface Provisioned {
  readonly provisioningState?: string;
}

interface Poller {
  submitted(): Promise<void>;
  poll(): Promise<unknown>;
}

/** A write that Azure has accepted. Compute's pollers are promises too, so one is never handed on bare. */
interface Accepted {
  poll(): Promise<unknown>;
}

export async function accepted(poller: Poller): Promise<Accepted> {
  await poller.submitted();
  return { poll: () => poller.poll() };
}

export interface Creation<Resource> {
  /** As in `the builder`. */
  readonly what: string;
  readonly limit: number;
  readonly write: () => Promise<Accepted>;
  readonly read: () => Promise<Resource>;
  /** Runs as soon as the resource exists, before it is ready. */
  readonly meanwhile?: () => Promise<void>;
}

export interface LeftoverRemoval {
  readonly what: string;
  readonly write: () => Promise<unknown>;
  readonly read: () => Promise<Provisioned>;
}

function passes(error: unknown): boolean {
  const fault = faultOf(error);
  // A credential that cannot give a token has no status either, and waiting would not mend it.
  if (fault.status === undefined) return error instanceof Error && error.name === 'RestError';
  const isBusy = /NicReservedForAnotherVm|AnotherOperationInProgress/.test(fault.words);
  return fault.status === 408 || fault.status >= 500 || isThrottled(fault) || isBusy;
}

export class Calls {
  readonly #clock: Clock;
  readonly #signal: AbortSignal | undefined;

  constructor(clock: Clock, signal?: AbortSignal) {
    this.#clock = clock;
    this.#signal = signal;
  }

  /** Repeats a call through throttling and passing faults. `what` completes "could not". */
  async make<T>(what: string, call: (isRepeat: boolean) => Promise<T>): Promise<T> {
    const deadline = this.#clock.now() + LONGEST_OUTAGE;
    for (let isRepeat = false; ; isRepeat = true) {
      this.#signal?.throwIfAborted();
      try {
        return await call(isRepeat);
      } catch (error) {
        const fault = faultOf(error);
        if (!passes(error) || this.#clock.now() >= deadline)
          throw new BakeError(`could not ${what}: ${describeFault(fault)}`);
        await sleep(this.#clock, fault.retryAfter ?? POLL_INTERVAL, this.#signal);
      }
    }
  }

  find<T>(what: string, read: () => Promise<T>): Promise<T | undefined> {
    return this.make(`read ${what}`, () => unlessNotFound(read()));
  }

  /** Asks until `check` gives something. Undefined when `limit` passes first. */
  async until<T>(limit: number, check: () => Promise<T | undefined | false>): Promise<T | undefined> {
    const began = this.#clock.now();
    for (;;) {
      const found = await check();
      if (found !== undefined && found !== false) return found;
      const waited = this.#clock.now() - began;
      if (waited >= limit) return undefined;
      await sleep(this.#clock, Math.min(POLL_INTERVAL + waited / 10, LONGEST_POLL_INTERVAL), this.#signal);
    }
  }

  /** As `until`, but it throws. `what` completes "waited for". */
  async wait<T>(what: string, limit: number, check: () => Promise<T | undefined | false>): Promise<T> {
    const found = await this.until(limit, check);
    if (found === undefined) throw new BakeError(`waited ${limit / MINUTE} minutes in vain for ${what}`);
    return found;
  }

  async create<Resource extends Provisioned>(creation: Creation<Resource>): Promise<Resource> {
    const { what, limit, write, read } = creation;
    // A write whose answer was lost may have taken effect, and Azure refuses some while the first is under way.
    const operation = await this.make(`create ${what}`, async (isRepeat) =>
      isRepeat && (await unlessNotFound(read())) ? undefined : write(),
    );
    await creation.meanwhile?.();
    const resource = await this.wait(what, limit, async () => {
      const found = await this.make(`read ${what}`, read);
      return ['Succeeded', 'Failed', 'Canceled'].includes(found.provisioningState ?? '') && found;
    });
    if (resource.provisioningState === 'Succeeded') return resource;
    // Only the operation says why it failed.
    const reason = await operation?.poll().then(
      () => undefined,
      (error: unknown) => describeFault(faultOf(error)),
    );
    throw new BakeError(
      `could not create ${what}: ${reason ?? `its state is ${resource.provisioningState}`}`,
    );
  }

  /** Deletes a resource and waits until it has gone. A deletion that fails on the way is sent again. */
  async remove({ what, write, read }: LeftoverRemoval): Promise<void> {
    await this.wait(`${what} to be deleted`, STEP_LIMIT, async () => {
      const found = await this.find(what, read);
      if (!found) return true;
      if (found.provisioningState !== 'Deleting') await this.make(`delete ${what}`, write);
      return false;
    });
  }
}
