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

export function liveTypeCandidates(types: RegionalTypes, prices: Ec2PriceList): TypeCandidate[] {
  const priced = (price: number | undefined): Pick<Offering, 'price' | 'priceUnknown'> =>
    price === undefined ? { price: 0, priceUnknown: true } : { price };
  return [...types.values()].map(({ hardware, zones }) => {
    const { name, usageClasses = ['on-demand', 'spot'] } = hardware;
    const offerings = zones.flatMap((zone): Offering[] => [
      { zone, capacityType: 'on-demand', ...priced(prices.onDemand(name)) },
      { zone, capacityType: 'spot', ...priced(prices.spot(name, zone)) },
    ]);
    return {
      hardware,
      offerings: offerings.filter(({ capacityType }) => usageClasses.includes(capacityType)),
    };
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
