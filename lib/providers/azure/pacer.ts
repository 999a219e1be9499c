import { SECOND, type Clock } from '../../runtime/clock.ts';

/**
 * Resource Manager gives one identity in one subscription 250 reads and then 25 a second, and 200 writes and as many
 * deletes, and then 10 a second. What is left of that here covers the steps that are under way when a bucket runs dry.
 */
const ALLOWANCES = {
  read: { burst: 150, perSecond: 20 },
  write: { burst: 150, perSecond: 8 },
  delete: { burst: 150, perSecond: 8 },
};
/** Those who wait come back spread over this time, and not all at once. */
const SPREAD = 4 * SECOND;
const USUAL_PAUSE = 10 * SECOND;

export type CallKind = keyof typeof ALLOWANCES;

export function callKindOf(method: string): CallKind {
  if (method === 'GET') return 'read';
  return method === 'DELETE' ? 'delete' : 'write';
}

/**
 * The token buckets of one subscription. Every call is charged, and none is held up: a step of a launch or a removal
 * asks before it begins. So no worker sleeps, and no step is cut off halfway, only to spend the same calls again.
 */
export class Pacer {
  readonly #clock: Clock;
  /** When each bucket will be full again. */
  readonly #fullAt = { read: 0, write: 0, delete: 0 };
  readonly #pausedUntil = { read: 0, write: 0, delete: 0 };

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  charge(kind: CallKind): void {
    this.#fullAt[kind] =
      Math.max(this.#fullAt[kind], this.#clock.now()) + SECOND / ALLOWANCES[kind].perSecond;
  }

  /** Azure has throttled a call of this kind. */
  pause(kind: CallKind, retryAfter = USUAL_PAUSE): void {
    this.#pausedUntil[kind] = Math.max(this.#pausedUntil[kind], this.#clock.now() + retryAfter);
  }

  /** How long to wait before a step that makes such calls, or 0. */
  wait(kind: CallKind): number {
    const least = this.#until(kind, 1) - this.#clock.now();
    return least > 0 ? Math.ceil(least + this.#clock.random() * SPREAD) : 0;
  }

  /** Work that can wait uses only the upper half of each bucket, which leaves the rest to launches and removals. */
  hasSpare(): boolean {
    return Math.max(this.#until('read', 0.5), this.#until('write', 0.5)) <= this.#clock.now();
  }

  #until(kind: CallKind, usable: number): number {
    const { burst, perSecond } = ALLOWANCES[kind];
    return Math.max(this.#pausedUntil[kind], this.#fullAt[kind] - (usable * burst * SECOND) / perSecond);
  }
}
