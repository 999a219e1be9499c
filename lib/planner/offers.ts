import type { NodeShape } from '../capacity/node-shape.ts';
import { missingOptIn } from '../capacity/opt-in.ts';
import { compareText } from '../model/digest.ts';
import { getOrInsert } from '../model/grouped.ts';
import { labelValue } from '../model/labels.ts';
import type { PodShape } from '../model/pod-shape.ts';
import { fits, isDevice, type Resources } from '../model/resources.ts';
import { sharedDaemonRequests } from './daemons.ts';
import type { Bin } from './packing/problem.ts';
import { whyUnavailable } from './pool.ts';
import type { Pool } from './types.ts';

/** What holds of a pool whatever it has bought. */
export type PoolTerms = Pick<Pool, 'name' | 'weight' | 'ignoresPreferences' | 'minValues' | 'shapes'>;

/** A pool, and pods that stand for all those which it may admit. */
export interface Suitors {
  readonly pool: Pool;
  readonly pods: readonly PodShape[];
}

/** A shape that can be launched now, as the packer sees it. Its `id` is its place in the order of preference. */
export interface Offer extends Bin {
  readonly shape: NodeShape;
  readonly pool: PoolTerms;
  readonly daemonRequests: Resources;
  /** No price is known for it, so `price` is a stand-in. */
  readonly isGuessed: boolean;
  readonly diskPrice: number | undefined;
  /** Set on a copy of the market's offer whose `price` is this commitment's rate. */
  readonly commitment?: string;
}

/** The resources that the pods ask for, in the order in which sizes and rooms list them. */
export type Dimensions = readonly string[];

export function dimensionsOf(pods: Iterable<PodShape>): Dimensions {
  const names = new Set<string>();
  for (const { requests } of pods) for (const name in requests) names.add(name);
  return [...names].sort(compareText);
}

export function roomLeft(dimensions: Dimensions, allocatable: Resources, used: Resources): number[] {
  return dimensions.map((name) => Math.max(0, (allocatable[name] ?? 0) - (used[name] ?? 0)));
}

// Every node costs the packer this share of the lowest price on top of its own: too little to outweigh a real
// difference, but enough to settle ties for fewer nodes, and to give a free node a cost.
const TIE_BREAK = 1e-6;
const RESERVED_DISCOUNT = 1 / 64;
const IDLE_DEVICE_PENALTY = 8;

/** What follows from one `allocatable`, which all the offerings of a type share. */
interface Size {
  readonly devices: number;
  readonly hasIdleDevice: boolean;
  readonly cpu: number;
  readonly memory: number;
  /** By what DaemonSets request. */
  readonly rooms: Map<Resources, number[]>;
}

function sizeOf(allocatable: Resources, dimensions: Dimensions): Size {
  const devices = Object.keys(allocatable).filter((name) => isDevice(name) && allocatable[name]);
  return {
    devices: devices.reduce((count, name) => count + (allocatable[name] ?? 0), 0),
    hasIdleDevice: devices.some((name) => !dimensions.includes(name)),
    cpu: allocatable.cpu ?? 0,
    memory: allocatable.memory ?? 0,
    rooms: new Map(),
  };
}

function tieBreak({ capacityType }: NodeShape, { hasIdleDevice }: Size): number {
  return (capacityType === 'reserved' ? RESERVED_DISCOUNT : 1) * (hasIdleDevice ? IDLE_DEVICE_PENALTY : 1);
}

const byTightness = (a: Size, b: Size): number =>
  a.devices - b.devices || a.cpu - b.cpu || a.memory - b.memory;

/** Cheapest first; at one price, reserved first, then those with the fewest devices, then the smallest. */
export function offersOf(
  suitors: readonly Suitors[],
  daemons: readonly PodShape[],
  dimensions: Dimensions,
): Offer[] {
  const requestsOn = sharedDaemonRequests(daemons);
  const sizes = new Map<Resources, Size>();
  const available = suitors.flatMap(({ pool: standing, pods: asking }) => {
    const { name, weight, ignoresPreferences, minValues, shapes } = standing;
    const pool = { name, weight, ignoresPreferences, minValues, shapes };
    return pool.shapes.flatMap((shape) => {
      if (asking.every((pod) => missingOptIn(shape, pod)) || whyUnavailable(standing, shape)) return [];
      const { allocatable, price } = shape;
      const requests = requestsOn(shape);
      if (!fits(requests, allocatable)) return [];
      const size = getOrInsert(sizes, allocatable, () => sizeOf(allocatable, dimensions));
      return { shape, pool, price, requests, size, penalty: tieBreak(shape, size) };
    });
  });
  available.sort(
    (a, b) =>
      a.price - b.price ||
      a.penalty - b.penalty ||
      byTightness(a.size, b.size) ||
      compareText(a.pool.name, b.pool.name) ||
      compareText(a.shape.id, b.shape.id),
  );
  const lowestPrice = available.find(({ shape }) => shape.price > 0)?.shape.price ?? 1;
  return available.map(({ shape, pool, requests, size, penalty }, id) => {
    return {
      id,
      room: getOrInsert(size.rooms, requests, () => roomLeft(dimensions, shape.allocatable, requests)),
      cost: shape.price + lowestPrice * TIE_BREAK * penalty,
      price: shape.price,
      diskPrice: shape.diskPrice,
      shape,
      pool,
      daemonRequests: requests,
      isGuessed: shape.priceUnknown === true,
    };
  });
}

export interface Shortfall {
  readonly key: string;
  readonly needed: number;
  readonly found: number;
}

/** The first label of which the pool's `suitable` offers have fewer values than its `minValues` asks for. */
export function unmetMinValues(
  pool: PoolTerms,
  offers: readonly Offer[],
  suitable: (offer: Offer) => boolean,
): Shortfall | undefined {
  for (const [key, needed] of pool.minValues) {
    const values = new Set<string>();
    const isMet = offers.some((offer) => {
      const value = offer.pool === pool && suitable(offer) ? labelValue(offer.shape.labels, key) : undefined;
      return value !== undefined && values.add(value).size >= needed;
    });
    if (!isMet) return { key, needed, found: values.size };
  }
  return undefined;
}
