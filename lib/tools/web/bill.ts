import type { Fleet } from '../../fleet/fleet.ts';
import { historyIdOf, machineFacts } from '../../fleet/history-records.ts';
import { billedMachines } from '../../fleet/prices.ts';
import { roundPrice } from '../../model/money.ts';
import type { BillSteps } from '../../report/page/live-update.ts';
import { HOUR, MINUTE, SECOND } from '../../runtime/clock.ts';
import type { HistoryReport } from '../history/history.ts';

export const BILL_SPANS = { hour: HOUR, day: 24 * HOUR, week: 7 * 24 * HOUR };
const STEPS = 240;
/** A reading says nothing of the time before it, once it is this long after the last. */
const LONGEST_GAP = MINUTE;
const MOST_CHANGES = 20_000;

/** A machine that cost `price` dollars an hour from one instant until another. */
export interface Lifetime {
  /** What the history knows it by. */
  readonly id: string;
  readonly from: number;
  readonly to: number;
  readonly price: number;
}

/** Every machine that ran at any time after `since`. */
export interface BillPast {
  readonly since: number;
  readonly machines: readonly Lifetime[];
}

/** The machines that a history saw removed. A history that was never begun, or has lost entries, would give too low a bill. */
export function removedMachines({ completeSince, warnings, entries }: HistoryReport): BillPast | undefined {
  const machines = entries.flatMap(({ id, event, launchedAt, time, hourlyPrice }) =>
    event === 'removal'
      ? { id, from: Date.parse(launchedAt), to: Date.parse(time), price: hourlyPrice ?? 0 }
      : [],
  );
  return completeSince === null || warnings.length > 0
    ? undefined
    : { since: Date.parse(completeSince), machines };
}

/** Adds the machines that are on the bill now. A removal is stored before its claim goes, so a machine may be in both. */
export function withRunning({ since, machines }: BillPast, fleet: Fleet): BillPast {
  const removed = new Set(machines.map(({ id }) => id));
  const running = billedMachines(fleet).flatMap(({ claim, host, price }) => {
    const id = historyIdOf(claim?.uid ?? host?.node.name ?? '');
    // A claim that has no machine yet has cost nothing so far.
    const from = claim ? machineFacts(claim)?.launchedAt : host?.node.createdAt;
    return from === undefined || removed.has(id) ? [] : { id, from, to: Infinity, price };
  });
  return { since, machines: [...machines, ...running] };
}

/** The bill from this instant until the next change. Null is not known. */
interface Change {
  readonly at: number;
  readonly cost: number | null;
}

function changesOf({ since, machines }: BillPast, after: number, until: number): Change[] {
  const start = Math.max(since, after);
  if (start >= until) return [];
  const moves = machines
    .filter(({ from, to }) => to > Math.max(from, start))
    .flatMap(({ from, to, price }) => [
      { at: Math.max(from, start), by: price },
      { at: to, by: -price },
    ])
    .filter(({ at }) => at < until)
    .sort((a, b) => a.at - b.at);
  let cost = 0;
  return [{ at: start, cost }, ...moves.map(({ at, by }) => ({ at, cost: roundPrice((cost += by)) }))];
}

/** The bill over the last week: readings while someone looks, and the cluster's history for the time between. */
export class BillLog {
  #changes: Change[] = [];
  #readAt = -Infinity;

  /** Whether a reading at `now` would leave a gap, which the history could fill. */
  hasGap(now: number): boolean {
    return now - this.#readAt > LONGEST_GAP;
  }

  record(now: number, cost: number, past?: BillPast): void {
    const oldest = now - BILL_SPANS.week;
    if (this.hasGap(now)) {
      const unknown = this.#changes.length > 0 ? [{ at: this.#readAt, cost: null }] : [];
      const recalled = past ? changesOf(past, Math.max(this.#readAt, oldest), now) : [];
      this.#changes = [...this.#changes, ...unknown, ...recalled];
    }
    if (this.#changes.at(-1)?.cost !== cost) this.#changes.push({ at: now, cost });
    this.#readAt = now;
    if (this.#changes.length <= MOST_CHANGES) return;
    // Means keep the money that was spent, and a week of them is half the limit.
    const count = MOST_CHANGES / 2;
    this.#changes = this.#means(oldest, count);
  }

  #means(notBefore: number, count: number): Change[] {
    const changes = this.#changes;
    const start = Math.max(notBefore, changes[0]?.at ?? Infinity);
    const step = (this.#readAt - start) / count;
    const means: Change[] = [];
    let index = 0;
    for (let at = start; step > 0 && means.length < count; at = start + means.length * step) {
      let [spent, known] = [0, 0];
      for (let change; (change = changes[index]); index++) {
        const end = changes[index + 1]?.at ?? Infinity;
        const overlap = Math.min(end, at + step) - Math.max(change.at, at);
        if (change.cost !== null && overlap > 0)
          [spent, known] = [spent + change.cost * overlap, known + overlap];
        if (end > at + step) break;
      }
      means.push({ at, cost: known > 0 ? roundPrice(spent / known) : null });
    }
    const latest = changes.at(-1);
    return latest ? [...means, { at: this.#readAt, cost: latest.cost }] : [];
  }

  /** The last `span` of the bill, or as much of that as is known. */
  steps(span: number): BillSteps {
    const means = this.#means(this.#readAt - span, STEPS);
    return { times: means.map(({ at }) => at / SECOND), costs: means.map(({ cost }) => cost) };
  }
}
