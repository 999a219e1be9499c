import { builtinCatalog } from '../../capacity/builtin-catalog.ts';
import { catalogTypes, type InstanceType, type Offering } from '../../capacity/instance-type.ts';
import { inferredHardware, type Hardware } from './hardware.ts';
import type { Ec2PriceList } from './prices.ts';
import type { RegionalTypes } from './region.ts';

/** A type that a class might launch, and where. */
export interface TypeCandidate {
  readonly hardware: Hardware;
  readonly offerings: readonly Offering[];
  /** From the class's catalog, whose figures outrank Updraft's estimates. */
  readonly entry?: InstanceType;
}

/** A Local Zone, such as us-west-2-lax-1a, or a Wavelength Zone has prices of its own, which are higher. */
const REGULAR_ZONE = /^[a-z-]+-\d+[a-z]$/;
/** Those are not read, and are taken to be at most this many times the region's. */
const MOST_EDGE_FACTOR = 2;

const familyOf = ({ name }: Hardware): string => name.replace(/\..*/, '');

/** EC2 sells dedicated spot only in a family's largest size and as bare metal, and never of a burstable type. */
function hasDedicatedSpot(types: RegionalTypes): (hardware: Hardware) => boolean {
  const largest = new Map<string, number>();
  for (const { hardware } of types.values())
    largest.set(familyOf(hardware), Math.max(hardware.memory, largest.get(familyOf(hardware)) ?? 0));
  return (hardware) =>
    !/^t\d/.test(hardware.name) &&
    (hardware.name.includes('.metal') || hardware.memory === largest.get(familyOf(hardware)));
}

export function liveTypeCandidates(types: RegionalTypes, prices: Ec2PriceList): TypeCandidate[] {
  const priced = (price: number | undefined): Pick<Offering, 'price' | 'priceUnknown'> =>
    price === undefined ? { price: 0, priceUnknown: true } : { price };
  const onDemand = (name: string, zone: string): ReturnType<typeof priced> =>
    REGULAR_ZONE.test(zone)
      ? priced(prices.onDemand(name))
      : { price: MOST_EDGE_FACTOR * (prices.onDemand(name) ?? 0), priceUnknown: true };
  const hasSpot = prices.tenancy === 'dedicated' ? hasDedicatedSpot(types) : () => true;
  return [...types.values()].map(({ hardware, zones }) => {
    const { name, usageClasses = ['on-demand', 'spot'] } = hardware;
    const sold = usageClasses.filter((each) => each !== 'spot' || hasSpot(hardware));
    const offerings = zones.flatMap((zone): Offering[] => [
      { zone, capacityType: 'on-demand', ...onDemand(name, zone) },
      { zone, capacityType: 'spot', ...priced(prices.spot(name, zone)) },
    ]);
    return { hardware, offerings: offerings.filter(({ capacityType }) => sold.includes(capacityType)) };
  });
}

export function catalogTypeCandidates(
  catalog: readonly InstanceType[],
  types?: RegionalTypes,
): TypeCandidate[] {
  return catalog.map((entry) => ({
    hardware: types?.get(entry.name)?.hardware ?? inferredHardware(entry),
    offerings: entry.offerings,
    entry,
  }));
}

export function builtinCandidates(): TypeCandidate[] {
  return catalogTypes(builtinCatalog()).map((type) => ({
    hardware: inferredHardware(type),
    offerings: type.offerings,
  }));
}
