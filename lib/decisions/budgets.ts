import type { Budget, DisruptionReason } from '../api/disruption.ts';
import type { ClaimRecord } from '../capacity/claim-record.ts';
import { claimsByPool, hostOf, type Fleet } from '../fleet/fleet.ts';
import { runsNothing } from '../fleet/host.ts';
import { removalsArePaused } from '../fleet/pools.ts';
import { getOrInsert } from '../model/grouped.ts';
import { isInWindow, nextWindowEdge, windowsOf } from '../model/schedule.ts';
import { MINUTE } from '../runtime/clock.ts';

function applies(budget: Budget, reason: DisruptionReason, now: number): boolean {
  if (budget.reasons && !budget.reasons.includes(reason)) return false;
  const windows = windowsOf(budget);
  return !windows || isInWindow(windows, now);
}

/** How many of a pool's `total` nodes may be disrupted at once, for this reason, now. */
export function allowance(
  budgets: readonly Budget[],
  total: number,
  reason: DisruptionReason,
  now: number,
): number {
  const counts = budgets
    .filter((budget) => applies(budget, reason, now))
    .map(({ nodes }) =>
      String(nodes).endsWith('%') ? Math.ceil((total * parseInt(String(nodes))) / 100) : Number(nodes),
    );
  return Math.min(...counts);
}

/** Whether the node is closed to new pods or is being drained, for whatever reason. */
export function isDisrupted({ deletedAt, retirement, initializedAt }: ClaimRecord): boolean {
  return initializedAt !== undefined && (deletedAt !== undefined || retirement?.queued === false);
}

/** A drain that has lasted this long counts as blocked, and no longer delays the removal of empty nodes. */
const BLOCKED_AFTER = MINUTE;

/** What is left of the pools' budgets, as one decision spends them. Only initialized nodes count towards a pool's size. */
export class Budgets {
  readonly #fleet: Fleet;
  readonly #spent = new Map<string, number>();
  readonly #allowances = new Map<string, number>();
  readonly #counted = new Map<string, number>();
  readonly #disrupted = new Map<string, ClaimRecord[]>();

  constructor(fleet: Fleet) {
    this.#fleet = fleet;
  }

  /** How many nodes of the pool may be disrupted at once. None, if its removals are paused. */
  allowed(pool: string, reason: DisruptionReason): number {
    return getOrInsert(this.#allowances, `${pool}/${reason}`, () => {
      const state = this.#fleet.pools.get(pool);
      if (!state || removalsArePaused(state)) return 0;
      const size = claimsByPool(this.#fleet)
        .get(pool)
        .filter(({ initializedAt }) => initializedAt !== undefined).length;
      return allowance(state.pool.spec.disruption.budgets, size, reason, this.#fleet.now);
    });
  }

  /** How many more nodes like this one may be disrupted. It is negative if a window has opened on too many. */
  left(claim: ClaimRecord, reason: DisruptionReason): number {
    const { pool } = claim;
    const isIdle = this.#isIdle(claim);
    // Empty nodes may be removed ahead of blocked drains, so they must not push those drains back into the queue.
    const counts = (other: ClaimRecord): boolean =>
      isIdle ? this.#fleet.now < this.#blockedAt(other) : !isDisrupted(claim) || !this.#isIdle(other);
    const counted = getOrInsert(
      this.#counted,
      `${pool}/${isIdle}/${isDisrupted(claim)}`,
      () => this.#disruptedIn(pool).filter(counts).length,
    );
    return this.allowed(pool, reason) - counted - (this.#spent.get(pool) ?? 0);
  }

  spend({ pool }: ClaimRecord, nodes = 1): void {
    this.#spent.set(pool, (this.#spent.get(pool) ?? 0) + nodes);
  }

  /** When a pool's budgets may allow more, or less, with no event to say so. */
  changesAt(pool: string): number[] {
    const { now, pools } = this.#fleet;
    const windows = (pools.get(pool)?.pool.spec.disruption.budgets ?? [])
      .flatMap((budget) => windowsOf(budget) ?? [])
      .map((each) => nextWindowEdge(each, now));
    return [...windows, ...this.#disruptedIn(pool).map((claim) => this.#blockedAt(claim))];
  }

  #disruptedIn(pool: string): ClaimRecord[] {
    return getOrInsert(this.#disrupted, pool, () => claimsByPool(this.#fleet).get(pool).filter(isDisrupted));
  }

  #isIdle(claim: ClaimRecord): boolean {
    return runsNothing(hostOf(this.#fleet, claim));
  }

  #blockedAt(claim: ClaimRecord): number {
    const host = hostOf(this.#fleet, claim);
    if (!host || runsNothing(host)) return Infinity;
    return (this.#fleet.history.closedSince(host.node.name) ?? Infinity) + BLOCKED_AFTER;
  }
}
