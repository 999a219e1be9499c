import { isDeepStrictEqual } from 'node:util';
import type { DeviceGroup } from '../api/device-fields.ts';
import { getOrInsert } from '../model/grouped.ts';
import { labelValue, twinSource, type Labels } from '../model/labels.ts';
import { allows, matches, type Selector } from '../model/selector.ts';
import type { CapacitySetting, Change, Overlay } from './overlay.ts';

export interface Decided<T> {
  readonly value: T;
  readonly overlay: string;
}

/** Two overlays of one weight gave a field different values. */
export interface Conflict {
  readonly winner: string;
  readonly loser: string;
  /** As in `capacity[example.com/seat]` or `price`. */
  readonly field: string;
}

/**
 * The combined effect of the overlays that match one offering or node. One overlay wins each key, and values never
 * add up.
 */
export interface OverlayEffects {
  readonly matched: readonly string[];
  readonly capacity: ReadonlyMap<string, Decided<CapacitySetting>>;
  readonly hostDevices: ReadonlyMap<string, Decided<string>>;
  /** By DRA driver. */
  readonly devices: ReadonlyMap<string, Decided<readonly DeviceGroup[]>>;
  readonly capacityAdjustment: ReadonlyMap<string, Decided<Change>>;
  readonly overhead: ReadonlyMap<string, Decided<number>>;
  readonly labels: ReadonlyMap<string, Decided<string>>;
  /** The price change for a node that no commitment covers. */
  readonly price: Decided<Change> | undefined;
  /** The rates of the overlays that have a commitment and take precedence over `price`, in order of precedence. */
  readonly rates: readonly Decided<Change>[];
  readonly conflicts: readonly Conflict[];
  /** What overlays ask of machines whose boot data is fixed, and do not get. */
  readonly refused?: readonly { readonly overlay: string; readonly resource: string; readonly why: string }[];
}

function combine(matching: readonly Overlay[]): OverlayEffects {
  const conflicts: Conflict[] = [];

  function decide<T>(
    field: string,
    entriesOf: (overlay: Overlay) => Iterable<[string, T]>,
  ): Map<string, Decided<T>> {
    const winners = new Map<string, Decided<T> & { weight: number }>();
    for (const overlay of matching) {
      for (const [key, value] of entriesOf(overlay)) {
        const winner = winners.get(key);
        if (!winner) winners.set(key, { value, overlay: overlay.name, weight: overlay.weight });
        else if (winner.weight === overlay.weight && !isDeepStrictEqual(winner.value, value)) {
          conflicts.push({
            winner: winner.overlay,
            loser: overlay.name,
            field: key ? `${field}[${key}]` : field,
          });
        }
      }
    }
    return winners;
  }

  const rates: Decided<Change>[] = [];
  for (const { name, price, commitment } of matching) {
    if (price && commitment === undefined) break;
    if (price) rates.push({ value: price, overlay: name });
  }
  // An overlay with a commitment overrides the next overlay's price only for the nodes that the commitment covers.
  const priceOf = ({ name, price }: Overlay): [string, Change][] =>
    price && !rates.some(({ overlay }) => overlay === name) ? [['', price]] : [];

  return {
    matched: matching.map(({ name }) => name),
    capacity: decide('capacity', (overlay) => overlay.capacity),
    hostDevices: decide('hostDevices', (overlay) => overlay.hostDevices),
    devices: decide('devices', (overlay) => overlay.devices),
    capacityAdjustment: decide('capacityAdjustment', (overlay) => overlay.capacityAdjustment),
    overhead: decide('overhead', (overlay) => overlay.overhead),
    labels: decide('labels', (overlay) => overlay.labels),
    price: decide<Change>('price', priceOf).get(''),
    rates,
    conflicts,
  };
}

/** A twin that the node does not carry is read from the label of which it is one. */
function selects(selector: Selector, labels: Labels): boolean {
  return selector.every((each) =>
    allows(each, labelValue(labels, each.key) ?? labelValue(labels, twinSource(each.key) ?? each.key)),
  );
}

/** Returns the effects on a node, given its labels before any overlay. */
export type EffectsOf = (labels: Labels) => OverlayEffects;

/** Label sets that match the same overlays get the very same object, so callers can share work by it. */
export function overlayEffects(overlays: readonly Overlay[]): EffectsOf {
  const known = new Map<string, OverlayEffects>();
  return (labels) => {
    let key = '';
    for (const { name, selector } of overlays) if (selects(selector, labels)) key += `${name}/`;
    return getOrInsert(known, key, () =>
      combine(overlays.filter(({ selector }) => selects(selector, labels))),
    );
  };
}

/** The effects where a selector sees only the labels that are written out, and no twin stands in for another. */
export function literalEffects(overlays: readonly Overlay[]): EffectsOf {
  return (labels) => combine(overlays.filter(({ selector }) => matches(selector, labels)));
}
