// Predicts the ResourceSlices of a node that does not exist yet.
import { deviceTotal, MAX_DEVICES, type AttributeValue, type DeviceGroup } from '../api/device-fields.ts';
import type { Device, DeviceAttribute } from '../model/devices.ts';
import { compareText, digest, sortedByKey } from '../model/digest.ts';
import { getOrInsert, groupBy } from '../model/grouped.ts';
import type { InstanceType } from './instance-type.ts';
import type { NodeShape, PromisedNode } from './node-shape.ts';
import { nvidiaDevices } from './nvidia-devices.ts';
import type { OverlayEffects } from './overlay-effects.ts';

/** What real nodes have published, by `devicesKey`. */
export type LearnedDevices = ReadonlyMap<string, readonly DeviceGroup[]>;

export type DevicePromise = Pick<NodeShape, 'devices' | 'deviceGroups' | 'devicesBasis'>;

const PREFIX = 'devices.';

export const isDevicesKey = (key: string): boolean => key.startsWith(PREFIX);

export const isDevicesKeyOf = (pool: string, key: string): boolean => key.startsWith(`${PREFIX}${pool}.`);

/**
 * Returns the key under which a shape's real devices are remembered. A pool's labels decide which drivers run and how
 * they divide a card, so pools learn apart. The key includes the prediction, so that correcting that takes effect.
 */
export function devicesKey(pool: string, shape: Pick<PromisedNode, 'learningKey' | 'devicesBasis'>): string {
  return `${PREFIX}${pool}.${shape.learningKey}${shape.devicesBasis ? `.${shape.devicesBasis}` : ''}`;
}

/** Each driver that `over` names has its devices from there. */
export function replaceDrivers(under: readonly DeviceGroup[], over: readonly DeviceGroup[]): DeviceGroup[] {
  const kept = under.filter(({ driver }) => !over.some((each) => each.driver === driver));
  return [...kept, ...over].sort((a, b) => compareText(a.driver, b.driver));
}

export function countOfDriver(groups: readonly DeviceGroup[] | undefined, driver: string): number {
  return deviceTotal((groups ?? []).filter((each) => each.driver === driver));
}

function attributeOf(value: AttributeValue): DeviceAttribute {
  if (typeof value === 'object') return value;
  if (typeof value === 'boolean') return { bool: value };
  return typeof value === 'number' ? { int: value } : { string: value };
}

const lists = new WeakMap<readonly DeviceGroup[], readonly Device[]>();

/** Lists each device of the groups by itself. The same groups give the very same list. */
export function devicesOf(groups: readonly DeviceGroup[] | undefined): readonly Device[] | undefined {
  if (!groups) return undefined;
  const list =
    lists.get(groups) ??
    groups.flatMap(({ driver, count, attributes, capacity, unmodelled }) =>
      Array<Device>(count).fill({
        driver,
        attributes: Object.fromEntries(
          Object.entries(attributes).map(([name, value]) => [name, attributeOf(value)]),
        ),
        capacity: Object.fromEntries(Object.entries(capacity).map(([name, value]) => [name, String(value)])),
        ...(unmodelled && { unmodelled }),
      }),
    );
  lists.set(groups, list);
  return list;
}

/** For each driver, a real node outranks overlays, those the catalog, and that what is built in. */
export function predictDevices(
  pool: string,
  type: InstanceType,
  { learningKey, effects }: { readonly learningKey: string; readonly effects: OverlayEffects },
  learned: LearnedDevices | undefined,
): DevicePromise {
  const overlaid = [...effects.devices.values()].flatMap(({ value }) => value);
  const predicted = [type.devices ?? [], overlaid]
    .reduce<DeviceGroup[]>(replaceDrivers, nvidiaDevices(type))
    .filter(({ count }) => count > 0);
  const basis = predicted.length > 0 ? { devicesBasis: digest(predicted).slice(0, 8) } : undefined;
  const seen = learned?.size ? learned.get(devicesKey(pool, { learningKey, ...basis })) : undefined;
  const deviceGroups = seen ? replaceDrivers(predicted, seen) : predicted;
  return deviceGroups.length > 0 ? { deviceGroups, devices: devicesOf(deviceGroups), ...basis } : {};
}

/** Attributes that name one physical device, and so differ on the next machine. */
const IDENTITY = /uuid|guid|serial|(^|\/)(mac|ipv[46])/i;

/**
 * Describes one node's devices as those of the next node of its kind. Ids give way to stand-ins, so that no node is
 * bought for a selector that names a device of another machine. Equal ids stay equal, for `matchAttribute`.
 */
export function generalized(devices: readonly Device[]): DeviceGroup[] {
  const standIns = new Map<string, string>();
  function valueOf(name: string, { int, bool, string = '', version }: DeviceAttribute): AttributeValue {
    if (version !== undefined) return { version };
    // A claim holds these too, and could not be read with a number that JSON has rounded.
    if (int !== undefined) return Math.max(Number.MIN_SAFE_INTEGER, Math.min(int, Number.MAX_SAFE_INTEGER));
    return (
      bool ?? (IDENTITY.test(name) ? getOrInsert(standIns, string, () => `unknown-${standIns.size}`) : string)
    );
  }
  const described = devices.slice(0, MAX_DEVICES).map(({ driver, attributes, capacity, unmodelled }) => ({
    driver,
    attributes: Object.fromEntries(
      Object.entries(sortedByKey(attributes)).map(([name, value]) => [name, valueOf(name, value)]),
    ),
    capacity: sortedByKey(capacity),
    ...(unmodelled && { unmodelled }),
  }));
  return groupBy(described, (each) => JSON.stringify(each)).map((alike) => ({
    ...alike[0],
    count: alike.length,
  }));
}
