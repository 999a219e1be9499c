import type { Offering } from '../../capacity/instance-type.ts';
import { Label } from '../../model/labels.ts';
import type { TypeCandidate } from './candidates.ts';
import type { Hardware } from './hardware.ts';
import { reservationLabels } from './reservations.ts';
import { reachesZone, type Ec2Settings } from './settings.ts';
import { spotRisk } from './spot-scores.ts';

/** A reservation is paid for whether or not it is used. Its share of the list price only keeps the types in order. */
const RESERVED_SHARE = 1e-3;
const RESERVED_WITHOUT_PRICE = 0.01;

function reservedOfferings(
  { reservations }: Ec2Settings,
  { hardware, offerings }: TypeCandidate,
): Offering[] {
  const listPrice = offerings.find(({ capacityType }) => capacityType === 'on-demand')?.price;
  const price = listPrice ? listPrice * RESERVED_SHARE : RESERVED_WITHOUT_PRICE;
  return reservations
    .filter(({ InstanceType }) => InstanceType === hardware.name)
    .map((reservation) => ({
      zone: reservation.AvailabilityZone ?? '',
      capacityType: 'reserved',
      price,
      available: reservation.AvailableInstanceCount ?? 0,
      labels: reservationLabels(reservation),
    }));
}

/** Adds what only the account can tell: the id of the zone, and how its spot stands. */
function inAccount(
  { subnets, spotWithheld, spotScores }: Ec2Settings,
  hardware: Hardware,
  offering: Offering,
): Offering {
  const zoneId = subnets.find(({ zone }) => zone === offering.zone)?.zoneId;
  const isSpot = offering.capacityType === 'spot';
  const risk = isSpot && zoneId && spotScores ? spotRisk(spotScores, hardware, zoneId) : 0;
  return {
    ...offering,
    ...(zoneId && { labels: { ...offering.labels, [Label.zoneId]: zoneId } }),
    ...(risk > 0 && { risk }),
    ...(isSpot && spotWithheld && { withheld: spotWithheld }),
  };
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
  return [...reservedOfferings(settings, candidate), ...listed]
    .filter(
      ({ zone, capacityType }) =>
        (only ?? capacityType) === capacityType &&
        !(targeted && capacityType === 'spot') &&
        reachesZone(settings, zone),
    )
    .map((offering) => inAccount(settings, candidate.hardware, offering));
}
