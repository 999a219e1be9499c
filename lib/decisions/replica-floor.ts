import { canWait, type ClaimRecord, type Retirement } from '../capacity/claim-record.ts';
import type { Fleet } from '../fleet/fleet.ts';
import { isUp, replicaCounts } from '../fleet/replicas.ts';
import { increment } from '../planner/topology/resident-counts.ts';

/** Keeps the removals of one pass from taking a fixed pool below its replicas. */
export class ReplicaFloor {
  readonly #fleet: Fleet;
  readonly #kept = new Map<string, number>();
  readonly #drained = new Map<string, number>();

  constructor(fleet: Fleet) {
    this.#fleet = fleet;
  }

  /** Says why a marked node must stay after all. No more of them do than the pool is short of. */
  whyKept({ pool }: ClaimRecord, retirement: Retirement): string | undefined {
    const count = replicaCounts(this.#fleet).get(pool);
    if (!count || !canWait(retirement) || retirement.drainFirst) return undefined;
    if (count.staying + (this.#kept.get(pool) ?? 0) >= count.wanted) return undefined;
    increment(this.#kept, pool, 1);
    return `without it, pool ${pool} would have fewer than ${count.wanted} nodes`;
  }

  /** Says what the node's drain must wait for. If nothing, the node counts as gone for the rest of the pass. */
  whyNotYet(claim: ClaimRecord, retirement: Retirement): string | undefined {
    const { pool } = claim;
    const count = replicaCounts(this.#fleet).get(pool);
    if (!count || !canWait(retirement) || !isUp(this.#fleet, claim)) return undefined;
    if (retirement.drainFirst && retirement.reason !== 'ScaledDown') return undefined;
    const others = count.ready - 1 - (this.#drained.get(pool) ?? 0);
    if (others < count.wanted) return `pool ${pool} did not get ${count.wanted} other nodes Ready`;
    increment(this.#drained, pool, 1);
    return undefined;
  }
}
