// The devices that Dynamic Resource Allocation (DRA) hands out, as ResourceSlices publish them.
import type { V1Device, V1ResourceSlice } from '@kubernetes/client-node';
import type { PodShape } from './pod-shape.ts';
import type { Taint } from './taints.ts';
import type { Wire } from './wire.ts';

/** Exactly one field is set. */
export interface DeviceAttribute {
  readonly int?: number | undefined;
  readonly bool?: boolean | undefined;
  readonly string?: string | undefined;
  readonly version?: string | undefined;
}

/** One device, real or predicted. A name without a domain, such as `memory`, is in the driver's domain. */
export interface Device {
  readonly driver: string;
  readonly attributes: Readonly<Record<string, DeviceAttribute>>;
  /** Quantities, such as `80Gi`. */
  readonly capacity: Readonly<Record<string, string>>;
  readonly taints?: readonly Taint[];
  /** A way of sharing the device that Updraft does not model. No claim that selects it is planned on its node. */
  readonly unmodelled?: 'partitions' | 'consumable capacity';
}

export interface PublishedDevice extends Device {
  /** See `deviceId`. */
  readonly id: string;
}

/** The devices of a node that exists or is on its way. */
export interface NodeDevices {
  /** Those of its complete pools, and the promised ones of each driver that has no complete pool yet. */
  readonly all: readonly Device[];
  /** The places in `all` of those that are allocated to a claim. */
  readonly inUse: readonly number[];
  /** The pods that count on this node and are not bound yet, so that `inUse` lacks their devices. */
  readonly awaited: readonly PodShape[];
}

export interface ResourceSliceRecord {
  readonly name: string;
  readonly driver: string;
  readonly pool: { readonly name: string; readonly generation: number; readonly sliceCount: number };
  /** Absent if its devices can be reached from several nodes. */
  readonly nodeName: string | undefined;
  readonly devices: readonly PublishedDevice[];
}

/** Names a device in the whole cluster, as a claim's allocation does. */
export const deviceId = (driver: string, pool: string, name: string): string => `${driver}/${pool}/${name}`;

function deviceOf(driver: string, device: Wire<V1Device>): Device {
  const taints = (device.taints ?? []).flatMap(({ key, value, effect }): Taint[] =>
    effect === 'NoSchedule' || effect === 'NoExecute' ? [{ key, value, effect }] : [],
  );
  return {
    driver,
    attributes: device.attributes ?? {},
    capacity: Object.fromEntries(
      Object.entries(device.capacity ?? {}).map(([name, { value }]) => [name, value]),
    ),
    ...(taints.length > 0 && { taints }),
    ...(device.allowMultipleAllocations && { unmodelled: 'consumable capacity' }),
    ...(device.consumesCounters?.length && { unmodelled: 'partitions' }),
  };
}

export function resourceSliceRecord({ metadata, spec }: Wire<V1ResourceSlice>): ResourceSliceRecord {
  const { driver, pool } = spec;
  return {
    name: metadata?.name ?? '',
    driver,
    pool: { name: pool.name, generation: pool.generation, sliceCount: pool.resourceSliceCount },
    nodeName: spec.nodeName || undefined,
    devices: (spec.devices ?? []).map((device) => ({
      id: deviceId(driver, pool.name, device.name),
      ...deviceOf(driver, device),
    })),
  };
}

/** The slices that the scheduler allocates from: each pool's newest generation, if it is whole and names no device twice. */
export function completeSlices(slices: Iterable<ResourceSliceRecord>): ResourceSliceRecord[] {
  const pools = new Map<string, ResourceSliceRecord[]>();
  for (const slice of slices) {
    const key = `${slice.driver}/${slice.pool.name}`;
    const known = pools.get(key);
    const newest = known?.[0]?.pool.generation ?? -Infinity;
    if (slice.pool.generation > newest) pools.set(key, [slice]);
    else if (slice.pool.generation === newest) known?.push(slice);
  }
  return [...pools.values()].flatMap((pool) => {
    const ids = pool.flatMap(({ devices }) => devices.map(({ id }) => id));
    return pool.length === pool[0]?.pool.sliceCount && new Set(ids).size === ids.length ? pool : [];
  });
}
