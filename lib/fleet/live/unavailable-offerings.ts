import { LRUCache } from 'lru-cache';
import type { NodeClass } from '../../api/node-class.ts';
import type { PromisedNode } from '../../capacity/node-shape.ts';
import { upTo } from '../../model/grouped.ts';
import { Label } from '../../model/labels.ts';
import { capacityPoolOf } from '../../planner/spot.ts';
import type { OfferingScope } from '../../providers/provider.ts';
import { doubledDelay } from '../../runtime/backoff.ts';
import { MINUTE, SECOND, type Cancel, type Clock } from '../../runtime/clock.ts';
import { Listeners } from '../../runtime/listeners.ts';
import { NO_REFUSALS, type Refusals } from '../pools.ts';

const MOST_REFUSALS = 10_000;
const LONGEST_BACKOFF = 5 * MINUTE;
/** Spot that was sold out is scarce for longer than it is refused. */
const SCARCE_FOR = 30 * MINUTE;

/** Returns the key of a refusal. It changes when the class is edited, so that every offering is tried again. */
function refusalKey(
  { metadata }: NodeClass,
  { instanceType, zone, capacityType, reservation, group }: OfferingScope,
): string {
  const offerings = group ?? [instanceType, zone, capacityType, reservation].join('/');
  return [metadata.uid, metadata.generation, offerings].join('/');
}

function scopesOf(shape: PromisedNode): OfferingScope[] {
  const scopes = [shape.instanceType, undefined].flatMap((instanceType) =>
    [shape.zone, undefined].flatMap((zone) =>
      [shape.capacityType, undefined].map((capacityType) => ({ instanceType, zone, capacityType })),
    ),
  );
  const group = shape.labels[Label.nodeGroup];
  if (group !== undefined) return [{ group }, ...scopes];
  const reservation = shape.capacityType === 'reserved' && shape.labels[Label.reservationId];
  return reservation ? [{ reservation }, ...scopes] : scopes;
}

/** The offerings that clouds have lately refused. Only the leader hears of any, and losing them costs a few calls. */
export class UnavailableOfferings {
  /** Fires when an offering may be tried again. */
  readonly changed = new Listeners();
  readonly #clock: Clock;
  readonly #refusals = new LRUCache<string, { message: string; cancel: Cancel }>({
    ...upTo(MOST_REFUSALS),
    dispose: ({ cancel }) => cancel(),
  });

  readonly #streaks = new LRUCache<string, { count: number; until: number }>(upTo(MOST_REFUSALS));

  readonly #soldOutSpot: LRUCache<string, true>;

  constructor(clock: Clock) {
    this.#clock = clock;
    this.#soldOutSpot = new LRUCache({
      ...upTo(MOST_REFUSALS),
      ttl: SCARCE_FOR,
      ttlResolution: 0,
      perf: clock,
    });
  }

  refuse(nodeClass: NodeClass, scope: OfferingScope, duration: number, message: string): void {
    const key = refusalKey(nodeClass, scope);
    const cancel = this.#clock.after(Math.max(duration, SECOND), () => {
      this.#refusals.delete(key);
      this.changed.notify();
    });
    this.#refusals.set(key, { message, cancel });
  }

  /** Refuses an offering that is sold out, for twice as long each time that it still is when its refusal runs out. */
  backOff(nodeClass: NodeClass, scope: OfferingScope, first: number, message: string): void {
    const key = refusalKey(nodeClass, scope);
    const { instanceType, zone, capacityType } = scope;
    if (instanceType && zone && capacityType === 'spot')
      this.#soldOutSpot.set(capacityPoolOf({ instanceType, zone }), true);
    if (this.#refusals.has(key)) return;
    const [now, last] = [this.#clock.now(), this.#streaks.get(key)];
    const count = last && now < last.until + MINUTE ? last.count + 1 : 1;
    const duration = doubledDelay({ first, max: Math.max(first, LONGEST_BACKOFF) }, count);
    this.#streaks.set(key, { count, until: now + duration });
    this.refuse(nodeClass, scope, duration, message);
  }

  get soldOutSpot(): string[] {
    return [...this.#soldOutSpot.keys()];
  }

  get refusalOf(): Refusals {
    return this.#refusals.size === 0 ? NO_REFUSALS : this.#lookUp;
  }

  readonly #lookUp: Refusals = (nodeClass, shape) =>
    scopesOf(shape)
      .map((scope) => this.#refusals.get(refusalKey(nodeClass, scope)))
      .find(Boolean)?.message;

  /** Forgets every refusal, and so leaves no timer running. */
  clear(): void {
    this.#refusals.clear();
  }
}
