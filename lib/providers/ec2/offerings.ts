import type { InstanceType, Offering } from '../../capacity/instance-type.ts';
import type { TypeCandidate } from './candidates.ts';
import { reachesZone, type Ec2Settings } from './settings.ts';

/** A reservation is paid for whether or not it is used. Its share of the list price only keeps the types in order. */
const RESERVED_SHARE = 1e-3;
const RESERVED_WITHOUT_PRICE = 0.01;

function reservedOfferings(
  { reservations }: Ec2Settings,
  { hardware, offerings }: TypeCandidate,
): Offering[] {
  const free = new Map<string, number>();
  for (const {
    InstanceType: type,
    AvailabilityZone: zone = '',
    AvailableInstanceCount = 0,
  } of reservations) {
    if (type === hardware.name) free.set(zone, (free.get(zone) ?? 0) + AvailableInstanceCount);
  }
  const listPrice = offerings.find(({ capacityType }) => capacityType === 'on-demand')?.price;
  const price = listPrice ? listPrice * RESERVED_SHARE : RESERVED_WITHOUT_PRICE;
  return [...free].map(([zone, available]) => ({ zone, capacityType: 'reserved', price, available }));
}

/** Those that this class can reach, with its reservations first. */
export function offeringsOf(settings: Ec2Settings, candidate: TypeCandidate): Offering[] {
  const listed = candidate.offerings.filter(
    ({ capacityType }) => !settings.live || capacityType !== 'reserved',
  );
  // A request cannot take back the market or the reservation that its template names.
  const data = settings.template?.data;
  const market = data?.InstanceMarketOptions?.MarketType;
  const only = market && (market === 'spot' ? 'spot' : 'reserved');
  const targeted = data?.CapacityReservationSpecification?.CapacityReservationTarget;
  return [...reservedOfferings(settings, candidate), ...listed].filter(
    ({ zone, capacityType }) =>
      (only ?? capacityType) === capacityType &&
      !(targeted && capacityType === 'spot') &&
      reachesZone(settings, zone),
  );
}
