import { LRUCache } from 'lru-cache';
import type { Ec2NodeClass } from '../../api/ec2-node-class.ts';
import { upTo } from '../../model/grouped.ts';
import { MINUTE, SECOND, type Clock } from '../../runtime/clock.ts';
import type { LaunchOutcome, LaunchRequest } from '../provider.ts';
import { TypeDenials } from '../type-denials.ts';
import type { Ec2Fault } from './refusals.ts';

type Request = LaunchRequest<Ec2NodeClass>;

/** This outlasts a pool's first few pauses, so that each round after one gets further through the types. */
const DENIED_FOR = 30 * MINUTE;
/** EC2 gets this long to see an instance profile or a launch template that Updraft has just made. */
const PROPAGATION = MINUTE;
const PROPAGATION_POLL = 5 * SECOND;
const MOST_REMEMBERED = 20_000;

/** Decides whether a refusal that looks like the node class's fault is one, from what other calls were told. */
export class Doubts {
  readonly #clock: Clock;
  readonly #denials = new TypeDenials((type) => type.replace(/\..*/, ''));
  /** When each claim was first told that its profile or its template is missing. */
  readonly #missedAt = new LRUCache<string, number>(upTo(MOST_REMEMBERED));

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  launched(request: Request): void {
    this.#denials.launched(request);
  }

  settle(request: Request, { doubt, ...fault }: Ec2Fault): LaunchOutcome {
    const { message } = fault;
    if (doubt === 'type' && !this.#denials.isFaultOfClass(request)) {
      const { instanceType } = request.shape;
      return { kind: 'unavailable', scope: { instanceType }, retryAfter: DENIED_FOR, message };
    }
    const isOwnProfile = doubt === 'profile' && request.nodeClass.spec.role !== undefined;
    if (!isOwnProfile && doubt !== 'template') return fault;

    const key = `${request.claim.uid}/${doubt}`;
    const since = this.#missedAt.get(key);
    if (since === undefined) {
      this.#missedAt.set(key, this.#clock.now());
      // The stored request may name a copy that the class no longer makes.
      if (doubt === 'template') return { kind: 'reprepare', message };
    } else if (this.#clock.now() >= since + PROPAGATION)
      return isOwnProfile ? { ...fault, field: 'spec.role' } : fault;
    const awaited = isOwnProfile ? 'instance profile' : 'launch template';
    return { kind: 'pending', after: PROPAGATION_POLL, message: `waiting for EC2 to see the new ${awaited}` };
  }
}
