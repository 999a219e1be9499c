import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { quantity } from '../../api/fields.ts';
import {
  figuresOf,
  isFarShort,
  lowerFigures,
  type Figures,
  type LearnedCapacity,
} from '../../capacity/learned.ts';
import { isDevicesKey } from '../../capacity/predicted-devices.ts';
import { Grouped } from '../../model/grouped.ts';
import { formatResources, parseResources } from '../../model/resources.ts';
import { Listeners } from '../../runtime/listeners.ts';
import { isImagesKey } from './cached-images.ts';
import type { Caches } from './caches.ts';
import type { Hosts } from './hosts.ts';

// A ConfigMap holds 1 MiB, and an entry takes about 250 bytes.
const MOST_ENTRIES = 3000;

const amounts = z.record(z.string(), quantity).transform((list) => parseResources(list));
const storedFigures = z.object({ capacity: amounts, allocatable: amounts });

function parseEntry(text: string): Figures | undefined {
  try {
    return storedFigures.parse(JSON.parse(text));
  } catch {
    return undefined; // Someone edited it. The next node of its kind writes it anew.
  }
}

function formatEntry({ capacity, allocatable }: Figures): string {
  return JSON.stringify({ capacity: formatResources(capacity), allocatable: formatResources(allocatable) });
}

/**
 * Learns the capacity that nodes really report. When a node arrives, the figures for its kind become the lowest
 * among the running nodes. That happens in the tick in which the Node is seen, so no plan can use an estimate that
 * was just disproved. A node that is far short of its promise is believed only if the one before it was too.
 */
export class Learned {
  readonly changed = new Listeners();
  readonly #reports = new Map<string, { key: string; figures: Figures }>();
  readonly #reportsByKey = new Grouped<Figures>();
  /** By key, the uid of the last node to arrive, if it was far short. */
  readonly #doubted = new Map<string, string>();
  readonly #observed = new Map<string, Figures>();
  #stored: Readonly<Record<string, string>> = {};
  #figures: LearnedCapacity | undefined;

  constructor(caches: Pick<Caches, 'learned' | 'nodes' | 'claims'>, hosts: Hosts) {
    caches.learned.onChange((now, before) => {
      this.#stored = now ?? {};
      // An operator removes an entry from the ConfigMap to make Updraft forget it.
      for (const key in before)
        if (!(key in this.#stored) && !this.#reportsByKey.count(key)) this.#observed.delete(key);
      this.#invalidate();
    });
    caches.nodes.onChange((now, before) => this.#hear((now ?? before)?.name, hosts));
    caches.claims.onChange((now) => this.#hear(now && hosts.hostOf(now)?.node.name, hosts));
  }

  get figures(): LearnedCapacity {
    return (this.#figures ??= new Map([
      ...Object.entries(this.#stored).flatMap(([key, text]) => {
        const figures = parseEntry(text);
        return figures ? [[key, figures] as const] : [];
      }),
      ...this.#observed,
    ]));
  }

  /** The merge patch that brings the ConfigMap's data up to date; empty when it is. */
  unsaved(): Record<string, string | null> {
    const entries = [...this.#observed].map(([key, figures]) => [key, formatEntry(figures)] as const);
    const changed = entries.filter(([key, text]) => this.#stored[key] !== text);
    const unseen = Object.keys(this.#stored).filter(
      (key) => !this.#observed.has(key) && !isImagesKey(key) && !isDevicesKey(key),
    );
    const surplus = unseen.slice(0, Math.max(0, unseen.length + entries.length - MOST_ENTRIES));
    return Object.fromEntries<string | null>([...changed, ...surplus.map((key) => [key, null] as const)]);
  }

  #hear(name: string | undefined, hosts: Hosts): void {
    if (name === undefined) return;
    const host = hosts.get(name);
    const key = host?.claim?.shape.learningKey;
    const report = key && host.node.allocatable.memory ? { key, figures: figuresOf(host.node) } : undefined;
    const before = this.#reports.get(name);
    if (isDeepStrictEqual(report, before)) return;
    if (before) this.#reportsByKey.delete(before.key, before.figures);
    this.#reports.delete(name);
    if (!report || !host?.claim) return;

    this.#reports.set(name, report);
    if (isFarShort(host.node.allocatable, host.claim.shape.allocatable)) {
      const first = this.#doubted.get(report.key) ?? host.node.uid;
      this.#doubted.set(report.key, first);
      if (first === host.node.uid) return;
    } else this.#doubted.delete(report.key);
    this.#reportsByKey.add(report.key, report.figures);
    const known = this.#observed.get(report.key);
    if (isDeepStrictEqual(known, report.figures)) return;
    const lowest = this.#reportsByKey.get(report.key).reduce(lowerFigures);
    if (isDeepStrictEqual(known, lowest)) return;
    this.#observed.set(report.key, lowest);
    this.#invalidate();
  }

  #invalidate(): void {
    this.#figures = undefined;
    this.changed.notify();
  }
}
