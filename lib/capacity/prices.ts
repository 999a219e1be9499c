import { compareText } from '../model/digest.ts';
import type { CapacityType } from '../model/labels.ts';
import { roundPrice } from '../model/money.ts';
import { isDevice, type Resources } from '../model/resources.ts';
import type { InstanceType } from './instance-type.ts';
import { applyChange, type Overlay } from './overlay.ts';
import type { OverlayEffects } from './overlay-effects.ts';

/** The dollars an hour that are left of each overlay's commitment, in order of precedence. */
export type Commitments = ReadonlyMap<string, number>;

/** What one machine costs. */
export interface Charge {
  /** Dollars an hour. */
  readonly price: number;
  /** The part of `price` that is for its disks, which no overlay changes and no commitment covers. */
  readonly diskPrice?: number;
  /** The overlay whose commitment covers it. Then the rest of `price` is that overlay's rate. */
  readonly commitment?: string;
}

/** The price of the machine without its disks. It is what a commitment that covers the machine pays. */
export const machinePrice = ({ price, diskPrice }: Charge): number =>
  diskPrice ? roundPrice(price - diskPrice) : price;

/** What a machine may cost after overlays. */
export interface Tariff {
  /** The price if no commitment covers the machine. */
  readonly price: number;
  /** The price under each commitment that could cover the machine, in order of precedence. */
  readonly rates: readonly (Charge & { readonly commitment: string })[];
}

const NO_RATES: Tariff['rates'] = [];

/** A machine's tariff with its disks added to every price. */
export function withDisks<T extends Tariff>(machine: T, diskPrice: number | undefined): T {
  if (!diskPrice) return machine;
  const rates = machine.rates.map((rate) => ({
    ...rate,
    price: roundPrice(rate.price + diskPrice),
    diskPrice,
  }));
  return {
    ...machine,
    price: roundPrice(machine.price + diskPrice),
    rates: rates.length > 0 ? rates : NO_RATES,
  };
}

export function tariff(listPrice: number, capacityType: CapacityType, effects: OverlayEffects): Tariff {
  const price = effects.price ? roundPrice(applyChange(listPrice, effects.price.value)) : listPrice;
  if (capacityType !== 'on-demand' || effects.rates.length === 0) return { price, rates: NO_RATES };
  const rates = effects.rates.map(({ overlay, value }) => ({
    commitment: overlay,
    price: roundPrice(applyChange(listPrice, value)),
  }));
  return { price, rates };
}

/** A stand-in price stays a guess unless an overlay replaces it outright, and no commitment is spent on a guess. */
export function guessedTariff(
  standIn: number,
  capacityType: CapacityType,
  effects: OverlayEffects,
): Tariff & { readonly priceUnknown?: true } {
  const { price, rates } = tariff(standIn, capacityType, effects);
  if (effects.price?.value.percent !== 0)
    return { price: Math.max(price, standIn), rates: NO_RATES, priceUnknown: true };
  const isOutright = ({ commitment }: Charge): boolean =>
    effects.rates.some(({ overlay, value }) => overlay === commitment && value.percent === 0);
  return { price, rates: rates.filter(isOutright) };
}

/** What one more machine would cost. A commitment covers a machine whole or not at all. */
export function chargeFor({ price, rates }: Tariff, left: Commitments): Charge {
  return rates.find((rate) => machinePrice(rate) <= (left.get(rate.commitment) ?? -1)) ?? { price };
}

export function afterCharges(left: Commitments, charges: readonly Charge[]): Commitments {
  const after = new Map(left);
  for (const charge of charges) {
    const { commitment } = charge;
    if (commitment !== undefined)
      after.set(commitment, roundPrice((after.get(commitment) ?? 0) - machinePrice(charge)));
  }
  return after;
}

export interface RunningMachine {
  readonly name: string;
  readonly createdAt: number;
  readonly tariff: Tariff;
}

export interface FleetPrices {
  /** By the machine's name. */
  readonly charges: ReadonlyMap<string, Charge>;
  readonly left: Commitments;
}

// Sorts the oldest machine first. Creation times are whole seconds, so ties go by the number in the name: `pool-9`
// before `pool-10`.
function byAge(a: RunningMachine, b: RunningMachine): number {
  return a.createdAt - b.createdAt || a.name.length - b.name.length || compareText(a.name, b.name);
}

/** Works out what each machine costs now, and what is left of each commitment. Pass it the machines of every pool. */
export function priceFleet(
  machines: readonly RunningMachine[],
  overlays: readonly Pick<Overlay, 'name' | 'commitment'>[],
): FleetPrices {
  let left: Commitments = new Map(
    overlays.flatMap(({ name, commitment }) => (commitment === undefined ? [] : [[name, commitment]])),
  );
  const charges = new Map<string, Charge>();
  for (const machine of left.size > 0 ? machines.toSorted(byAge) : machines) {
    const charge = chargeFor(machine.tariff, left);
    charges.set(machine.name, charge);
    if (charge.commitment !== undefined) left = afterCharges(left, [charge]);
  }
  return { charges, left };
}

/** What these machines cost beyond commitments. A commitment is paid whether it is used or not. */
export function payable(charges: Iterable<Charge>): number {
  let total = 0;
  for (const { price, diskPrice = 0, commitment } of charges)
    total += commitment === undefined ? price : diskPrice;
  return roundPrice(total);
}

/** Dollars an hour that are paid for the overlays' commitments, whatever runs. */
export function committedSpend(overlays: readonly Pick<Overlay, 'commitment'>[]): number {
  return overlays.reduce((total, { commitment = 0 }) => total + commitment, 0);
}

/** Nobody picks a machine for these resources. */
const INCIDENTAL = ['pods', 'ephemeral-storage'];

/**
 * Returns the share of a node's price that some pods bear. It is their share of the scarcest resource, since the
 * others are of little use without it.
 */
export function shareOfNode(requests: Resources, allocatable: Resources): number {
  let share = 0;
  for (const name in requests) {
    const room = allocatable[name] ?? 0;
    if (room > 0 && !INCIDENTAL.includes(name)) share = Math.max(share, (requests[name] ?? 0) / room);
  }
  return Math.min(1, share);
}

interface Reference {
  readonly capacity: Resources;
  readonly price: number;
}

/** The reference for a class in which no type has a price. It is far dearer than any cloud. */
const LAST_REFERENCE: Reference = { capacity: { cpu: 1000, memory: 4 * 2 ** 30 }, price: 1 };

/** How many machines of `reference` match the CPU, the memory, and those devices that it has too. */
function machinesFor(capacity: Resources, reference: Resources): number {
  let machines = 0;
  for (const [name, amount] of Object.entries(capacity)) {
    const each = reference[name];
    if (each && (name === 'cpu' || name === 'memory' || isDevice(name)))
      machines = Math.max(machines, amount / each);
  }
  return machines;
}

/**
 * Returns the price to assume for a type whose price is unknown. That is the dearest way to get its resources in
 * whole machines of a priced type, plus its own share of them, so that a larger type always costs more. An
 * unpriced offering that states the most it can cost is taken at that.
 */
export function standInPrice(
  { capacity, offerings: own }: InstanceType,
  types: readonly InstanceType[],
): number {
  const ceiling = Math.max(0, ...own.map(({ price, priceUnknown }) => (priceUnknown ? price : 0)));
  if (ceiling > 0) return ceiling;
  const priced = types
    .map(({ capacity: each, offerings }) => ({
      capacity: each,
      price: Math.max(0, ...offerings.map(({ price }) => price)),
    }))
    .filter(({ price }) => price > 0);
  const ways = (priced.length > 0 ? priced : [LAST_REFERENCE]).map((reference) => {
    const machines = machinesFor(capacity, reference.capacity);
    return (Math.max(1, Math.ceil(machines)) + machines) * reference.price;
  });
  return roundPrice(Math.max(...ways));
}
