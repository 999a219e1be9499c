import { MINUTE, SECOND, sleep, type Clock } from '../../../runtime/clock.ts';
import { BakeError } from '../../baker.ts';
import { safeMessage } from '../calls.ts';
import { isForbidden } from '../permissions.ts';

const INTERVAL = 5 * SECOND;
/** Two minutes of them. A bake may have hours behind it, so a short outage must not end it. */
const MOST_FAILURES = 24;

export interface Wait {
  /** As in `the snapshot`. */
  readonly what: string;
  readonly limit: number;
  readonly advice?: string;
  readonly signal?: AbortSignal;
}

/** Asks until `look` has an answer. A BakeError or a denial ends the wait at once, and other errors only if they last. */
export async function waitFor<T>(
  clock: Clock,
  { what, limit, advice, signal }: Wait,
  look: () => Promise<T | undefined | false>,
): Promise<T> {
  const deadline = clock.now() + limit;
  for (let failures = 0; ; await sleep(clock, INTERVAL, signal)) {
    signal?.throwIfAborted();
    try {
      const answer = await look();
      if (answer !== undefined && answer !== false) return answer;
      failures = 0;
    } catch (error) {
      if (error instanceof BakeError) throw error;
      if (isForbidden(error) || ++failures >= MOST_FAILURES)
        throw new BakeError(`could not wait for ${what}: ${safeMessage(error)}`);
    }
    if (clock.now() >= deadline)
      throw new BakeError(`gave up on ${what} after ${limit / MINUTE} minutes${advice ? `: ${advice}` : ''}`);
  }
}
