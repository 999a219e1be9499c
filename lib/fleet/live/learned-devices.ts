import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { storedDeviceGroups, type DeviceGroup } from '../../api/device-fields.ts';
import {
  countOfDriver,
  devicesKey,
  generalized,
  isDevicesKey,
  isDevicesKeyOf,
  replaceDrivers,
  type LearnedDevices,
} from '../../capacity/predicted-devices.ts';
import type { PublishedDevice } from '../../model/devices.ts';
import { digest } from '../../model/digest.ts';
import { getOrInsert, groupBy } from '../../model/grouped.ts';
import { Listeners } from '../../runtime/listeners.ts';
import type { Caches } from './caches.ts';
import { Hosts } from './hosts.ts';

/** What capacity and images leave of the ConfigMap's 1 MiB. An entry that does not fit is kept in memory alone. */
const MOST_CHARACTERS = 64_000;

const group = storedDeviceGroups.element;

/** The attributes that all of a driver's devices have in common are written once. */
const storedEntry = z.array(
  z.object({
    driver: z.string(),
    shared: group.shape.attributes,
    devices: z.array(group.omit({ driver: true })),
  }),
);

function formatEntry(groups: readonly DeviceGroup[]): string {
  const entry = groupBy(groups, ({ driver }) => driver).map((alike) => {
    const shared = Object.fromEntries(
      Object.entries(alike[0].attributes).filter(([name, value]) =>
        alike.every(({ attributes }) => isDeepStrictEqual(attributes[name], value)),
      ),
    );
    const devices = alike.map(({ count, attributes, capacity, unmodelled }) => {
      const own = Object.entries(attributes).filter(([name]) => !Object.hasOwn(shared, name));
      return { count, attributes: Object.fromEntries(own), capacity, unmodelled };
    });
    return { driver: alike[0].driver, shared, devices };
  });
  return JSON.stringify(entry);
}

function parseEntry(text: string): DeviceGroup[] | undefined {
  try {
    return storedEntry
      .parse(JSON.parse(text))
      .flatMap(({ driver, shared, devices }) =>
        devices.map((each) => ({ ...each, driver, attributes: { ...shared, ...each.attributes } })),
      );
  } catch {
    return undefined; // Someone edited it. The next node of its kind writes it anew.
  }
}

/**
 * Learns the devices that nodes really publish. The newest node of a kind counts, since it shows what the next one will
 * have. A node with fewer devices than are expected may be faulty, and is believed only if the one before it was too.
 */
export class DeviceLearning {
  readonly changed = new Listeners();
  readonly #observed = new Map<string, readonly DeviceGroup[]>();
  /** By key and driver, when the node that was last believed was created. */
  readonly #newest = new Map<string, number>();
  /** By key and driver, the uid of the last node to arrive, if it had too few. */
  readonly #doubted = new Map<string, string>();
  readonly #heard = new WeakSet<readonly PublishedDevice[]>();
  readonly #versions = new Map<string, string>();
  #stored: Readonly<Record<string, string>> = {};
  #devices: LearnedDevices | undefined;

  constructor(cache: Caches['learned'], hosts: Hosts) {
    hosts.changed.add((name) => this.#hear(name, hosts));
    cache.onChange((now = {}) => {
      const stored = Object.fromEntries(Object.entries(now).filter(([key]) => isDevicesKey(key)));
      if (isDeepStrictEqual(stored, this.#stored)) return;
      // An operator removes an entry from the ConfigMap to make Updraft forget it.
      for (const key in this.#stored) if (!(key in stored)) this.#observed.delete(key);
      this.#stored = stored;
      this.#invalidate();
    });
  }

  get devices(): LearnedDevices {
    return (this.#devices ??= new Map([
      ...Object.entries(this.#stored).flatMap(([key, text]) => {
        const groups = parseEntry(text);
        return groups ? [[key, groups] as const] : [];
      }),
      ...this.#observed,
    ]));
  }

  /** Differs whenever the pool has learned something, so that other pools need not work out their shapes again. */
  versionIn(pool: string): string {
    return getOrInsert(this.#versions, pool, () =>
      digest([...this.devices].filter(([key]) => isDevicesKeyOf(pool, key))),
    );
  }

  #invalidate(): void {
    this.#devices = undefined;
    this.#versions.clear();
    this.changed.notify();
  }

  #hear(name: string, hosts: Hosts): void {
    if (!hosts.devices.on(name)) return;
    const { node, claim, devices } = hosts.get(name) ?? {};
    if (!node || !claim || claim.deletedAt || !devices || this.#heard.has(devices.published)) return;
    const { published } = devices;
    this.#heard.add(published);
    const key = devicesKey(claim.pool, claim.shape);
    for (const alike of groupBy(published, ({ driver }) => driver)) {
      const [{ driver }] = alike;
      const subject = `${key} ${driver}`;
      if (node.createdAt < (this.#newest.get(subject) ?? 0)) continue;
      const known = this.devices.get(key) ?? [];
      const expected = countOfDriver(known, driver) || countOfDriver(claim.shape.deviceGroups, driver);
      if (alike.length < expected) {
        const first = this.#doubted.get(subject) ?? node.uid;
        this.#doubted.set(subject, first);
        if (first === node.uid) continue;
      }
      this.#doubted.delete(subject);
      this.#newest.set(subject, node.createdAt);
      const groups = replaceDrivers(known, generalized(alike));
      if (isDeepStrictEqual(groups, known)) continue;
      this.#observed.set(key, groups);
      this.#invalidate();
    }
  }

  /** The merge patch that brings the ConfigMap's data up to date; empty when it is. */
  unsaved(): Record<string, string | null> {
    const observed = [...this.#observed].map(([key, groups]) => [key, formatEntry(groups)] as const);
    // What is stored and still in use keeps its place, so that a full ConfigMap is not rewritten again and again.
    const entries = [
      ...observed.filter(([key]) => key in this.#stored),
      ...observed.filter(([key]) => !(key in this.#stored)),
      ...Object.entries(this.#stored).filter(([key]) => !this.#observed.has(key)),
    ];
    const patch: Record<string, string | null> = {};
    let room = MOST_CHARACTERS;
    for (const [key, text] of entries) {
      const isKept = key.length + text.length <= room;
      if (isKept) room -= key.length + text.length;
      if (isKept ? text !== this.#stored[key] : key in this.#stored) patch[key] = isKept ? text : null;
    }
    return patch;
  }
}
