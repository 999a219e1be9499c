import { LRUCache } from 'lru-cache';
import { findCondition } from '../../api/conditions.ts';
import { RELEASED } from '../../api/node-claim.ts';
import { removalCauseOf, type ClaimCause } from '../../capacity/claim-causes.ts';
import type { ClaimRecord } from '../../capacity/claim-record.ts';
import { historyIdOf, machineFacts, type HistoryRecord } from '../../fleet/history-records.ts';
import type { Connection } from '../../fleet/live/caches.ts';
import type { Cluster } from '../../fleet/live/cluster.ts';
import type { HistorySize } from '../../fleet/live/history-pages.ts';
import { isAlreadyExists, isConflict } from '../../kube/errors.ts';
import { upTo } from '../../model/grouped.ts';
import type { PodRecord } from '../../model/pod-record.ts';
import type { Machine } from '../../providers/provider.ts';
import { onAbort } from '../../runtime/abort.ts';
import { doubledDelay } from '../../runtime/backoff.ts';
import { MINUTE, SECOND, sleep } from '../../runtime/clock.ts';
import { HistoryRing } from './ring.ts';

/** What comes within this time of a write shares the next one. */
const BATCH = SECOND;
/** The longest that a process that is stopping waits for the last write. */
const PATIENCE = 3 * SECOND;
const RETRY = { first: 2 * SECOND, max: 5 * MINUTE };
/** The text that may wait in memory while writes fail. Beyond it the oldest is dropped. */
const MOST_WAITING = 4 * 1024 * 1024;
const LONGEST_MESSAGE = 500;

const shortened = ({ reason, message }: ClaimCause): ClaimCause => ({
  reason,
  message: message.length > LONGEST_MESSAGE ? `${message.slice(0, LONGEST_MESSAGE - 1)}…` : message,
});

/**
 * Records removals and evictions for one term as leader. Recording never waits and never throws. A record may be stored
 * twice, as when a new leader repeats the last one's step, and the reader shows it once.
 */
export class HistoryWriter {
  readonly #deps: Connection & { readonly cluster: Cluster };
  readonly #ring: HistoryRing;
  readonly #beganAt: number;
  /** The uids of claims whose removal this leader has recorded. */
  readonly #recorded = new LRUCache<string, true>(upTo(10_000));
  #waiting: { readonly line: string; readonly at: number }[] = [];
  #waitingText = 0;
  #wake = (): void => {};
  #failures = 0;

  constructor(deps: Connection & { readonly cluster: Cluster }, size: HistorySize) {
    this.#deps = deps;
    this.#ring = new HistoryRing(deps, size);
    this.#beganAt = deps.clock.now();
  }

  /** Balloons and DaemonSet pods belong to their node, and are left out. */
  evicted(claim: ClaimRecord, pod: PodRecord): void {
    if (pod.role !== 'workload' || pod.balloonUid) return;
    this.#add({ type: 'evictions', id: historyIdOf(claim.uid), at: this.#deps.clock.now(), pods: [pod.id] });
  }

  /** Records that a claim's machine is ending, or is Updraft's no longer. Only the first call for a claim counts. */
  removed(claim: ClaimRecord, cause: ClaimCause = removalCauseOf(claim)): void {
    const facts = this.#recorded.has(claim.uid) ? undefined : machineFacts(claim);
    if (!facts) return;
    this.#recorded.set(claim.uid, true);
    const launch = facts.launch && shortened(facts.launch);
    this.#add({ type: 'removal', ...facts, launch, at: this.#deps.clock.now(), removal: shortened(cause) });
  }

  /** Records the end of a machine that had no claim. */
  collected(machine: Machine, cause: ClaimCause): void {
    const { providerId, pool, instanceType, zone, capacityType, launchedAt } = machine;
    this.#add({
      type: 'removal',
      id: historyIdOf(providerId),
      claim: machine.claim.name,
      node: null,
      pool,
      providerID: providerId,
      instanceType,
      zone,
      capacityType,
      hourlyPrice: null,
      launchedAt: Math.round(launchedAt) || 0,
      at: this.#deps.clock.now(),
      removal: shortened(cause),
    });
  }

  /**
   * Writes until `signal` aborts, and once more when `controllers` have ended, for which it waits `PATIENCE` at most.
   * It sets no timer while nothing waits.
   */
  async run(signal: AbortSignal, controllers: Promise<unknown>): Promise<void> {
    const { clock, cluster } = this.#deps;
    this.#recoverEvictions();
    // A claim can also go without ending its machine, as when it is released or someone takes its finalizer off.
    const cancel = cluster.caches.claims.onChange((now, before) => {
      if (!before || now?.uid === before.uid) return;
      const release = findCondition(before.conditions, RELEASED);
      const message = `its machine was left running: ${release?.message || release?.reason}`;
      this.removed(before, release && { reason: 'Released', message });
    });
    const writing = this.#keepWriting(signal);
    await Promise.allSettled([controllers]);
    cancel();
    const done = new AbortController();
    await Promise.race([writing.then(() => this.#writeLast()), sleep(clock, PATIENCE, done.signal)]);
    done.abort();
  }

  async #keepWriting(signal: AbortSignal): Promise<void> {
    onAbort(signal, () => this.#wake());
    while (!signal.aborted) {
      await this.#write();
      const pause = this.#failures > 0 ? doubledDelay(RETRY, this.#failures) : BATCH;
      await sleep(this.#deps.clock, pause, signal);
      if (this.#waiting.length === 0 && !signal.aborted)
        await new Promise<void>((resolve) => (this.#wake = resolve));
    }
  }

  /** It tries twice, because the next leader may have written to the page already. */
  async #writeLast(): Promise<void> {
    for (let tries = 0; tries < 2 && this.#waiting.length > 0; tries++) await this.#write();
  }

  /** The last leader may have died between an eviction and its record. Such a pod is known while it is stopping. */
  #recoverEvictions(): void {
    const { caches, hosts } = this.#deps.cluster;
    for (const claim of caches.claims.values()) {
      const { deletedAt: drainedAt } = claim;
      if (drainedAt === undefined) continue;
      for (const pod of hosts.hostOf(claim)?.pods ?? [])
        if ((pod.deletedAt ?? 0) - pod.gracePeriodSeconds * SECOND >= drainedAt) this.evicted(claim, pod);
    }
  }

  #add(record: HistoryRecord): void {
    const line = `${JSON.stringify({ ...record, at: Math.floor(record.at) })}\n`;
    this.#waiting.push({ line, at: record.at });
    this.#waitingText += line.length;
    while (this.#waitingText > MOST_WAITING) {
      const dropped = this.#waiting.shift();
      this.#waitingText -= dropped?.line.length ?? Infinity;
      this.#ring.lost(dropped?.at ?? 0);
    }
    this.#wake();
  }

  async #write(): Promise<void> {
    let batch = this.#waiting;
    [this.#waiting, this.#waitingText] = [[], 0];
    try {
      do {
        const lines = batch.map(({ line }) => line);
        batch = batch.slice(await this.#ring.append(lines, this.#beganAt));
      } while (batch.length > 0);
      this.#failures = 0;
    } catch (err) {
      this.#failures++;
      this.#waiting = [...batch, ...this.#waiting];
      for (const { line } of batch) this.#waitingText += line.length;
      const level = isConflict(err) || isAlreadyExists(err) ? 'debug' : 'warn';
      this.#deps.logger[level]({ err, waiting: this.#waiting.length }, 'could not write the history');
    }
  }
}
