import type { DeviceGroup } from '../api/device-fields.ts';
import type { NodeOverlay } from '../api/node-overlay.ts';
import { compareText } from '../model/digest.ts';
import { groupBy } from '../model/grouped.ts';
import { canonicalKey } from '../model/labels.ts';
import { parseAmount, type Quantity } from '../model/quantity.ts';
import { fromExpressions, fromLabelSelector, type Selector } from '../model/selector.ts';
import { isAutoModeKey } from '../model/twin-labels.ts';

/** Every way to set or adjust a figure is `base × percent / 100 + plus`. */
export interface Change {
  readonly percent: number;
  readonly plus: number;
}

/** For hugepages the base of `amount` is the machine's memory. */
export interface CapacitySetting {
  readonly amount: Change;
  readonly advertise: boolean;
}

export interface Overlay {
  readonly name: string;
  readonly weight: number;
  readonly selector: Selector;
  readonly capacity: ReadonlyMap<string, CapacitySetting>;
  /** The device file of each resource that Updraft's own device plugin serves. */
  readonly hostDevices: ReadonlyMap<string, string>;
  /** What each DRA driver will publish. */
  readonly devices: ReadonlyMap<string, readonly DeviceGroup[]>;
  readonly capacityAdjustment: ReadonlyMap<string, Change>;
  readonly overhead: ReadonlyMap<string, number>;
  readonly labels: ReadonlyMap<string, string>;
  readonly price: Change | undefined;
  /** Dollars an hour. With it, `price` is a rate that holds only for the nodes that this much covers. */
  readonly commitment: number | undefined;
}

export function applyChange(base: number, { percent, plus }: Change): number {
  return Math.max(0, (base * percent) / 100 + plus);
}

/** Returns a pool's or an overlay's selector with Karpenter's and Auto Mode's keys replaced by Updraft's. */
export function withCanonicalKeys(selector: Selector): Selector {
  return selector.map((requirement) => ({ ...requirement, key: canonicalKey(requirement.key) }));
}

const isPercent = (value: Quantity): boolean => String(value).endsWith('%');
const percentOf = (value: Quantity): number => parseFloat(String(value));

function adjustment(value: Quantity, parse: (value: Quantity) => number): Change {
  return isPercent(value)
    ? { percent: 100 + percentOf(value), plus: 0 }
    : { percent: 100, plus: parse(value) };
}

function priceChange({ price, pricePercent, priceAdjustment }: NodeOverlay['spec']): Change | undefined {
  if (price !== undefined) return { percent: 0, plus: Number(price) };
  if (pricePercent !== undefined) return { percent: percentOf(pricePercent), plus: 0 };
  return priceAdjustment === undefined ? undefined : adjustment(priceAdjustment, Number);
}

function mapOf<From, To>(
  record: Record<string, From>,
  read: (name: string, value: From) => To,
): Map<string, To> {
  return new Map(Object.entries(record).map(([name, value]) => [name, read(name, value)]));
}

function compile({ metadata, spec }: NodeOverlay): Overlay {
  return {
    name: metadata.name,
    weight: spec.weight,
    selector: [...fromExpressions(spec.requirements), ...fromLabelSelector(spec.selector ?? {})].map(
      // Auto Mode's keys stay as they are, so that they also select the nodes that Auto Mode itself launched.
      (each) => (isAutoModeKey(each.key) ? each : { ...each, key: canonicalKey(each.key) }),
    ),
    capacity: mapOf(spec.capacity, (name, value) => ({
      amount: isPercent(value)
        ? { percent: percentOf(value), plus: 0 }
        : { percent: 0, plus: parseAmount(name, value) },
      advertise: spec.advertise.includes(name),
    })),
    hostDevices: new Map(Object.entries(spec.hostDevices ?? {})),
    devices: new Map(
      groupBy(spec.devices ?? [], ({ driver }) => driver).map((alike) => [alike[0].driver, alike]),
    ),
    capacityAdjustment: mapOf(spec.capacityAdjustment, (name, value) =>
      adjustment(value, (amount) => parseAmount(name, amount)),
    ),
    overhead: mapOf(spec.overhead, parseAmount),
    labels: new Map(Object.entries(spec.labels)),
    price: priceChange(spec),
    commitment: spec.commitment && Number(spec.commitment.hourly),
  };
}

/** Compiles overlays and sorts them by precedence. Every function that takes overlays relies on that order. */
export function compileOverlays(overlays: Iterable<NodeOverlay>): Overlay[] {
  return [...overlays].map(compile).sort((a, b) => b.weight - a.weight || compareText(b.name, a.name));
}
