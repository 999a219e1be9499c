// How a claim's steps call a provider that batches its calls, so that many claims share one and none holds up another.
import type { OffWorker } from '../../kube/work-queue.ts';
import type { Provider } from '../../providers/provider.ts';
import type { Clock } from '../../runtime/clock.ts';

export interface CloudCaller {
  /** Absent outside the claims' work queue. */
  readonly offWorker?: OffWorker;
}

/** The number of workers is all that limits the calls to any other provider, so those keep theirs. */
export function awaitCloud<T>({ offWorker }: CloudCaller, provider: Provider, call: Promise<T>): Promise<T> {
  return offWorker && provider.batchesCalls ? offWorker(call) : call;
}

/** A timer may fire a moment early, and must not then be set for the same beat again. */
const EARLY = 100;

/** Returns the wait until the next poll. All claims poll on the same beat, so that their calls fall into one batch. */
export function untilNextPoll(clock: Clock, provider: Provider, interval: number): number {
  return provider.batchesCalls ? interval + EARLY - ((clock.now() + EARLY) % interval) : interval;
}
