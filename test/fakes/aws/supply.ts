// What EC2 has to sell: reservations, quotas and stock.
import { covers, page } from './describe.ts';
import { refuse } from './wire.ts';

const invalid = (message) => refuse('InvalidParameterValue', message);

/** A targeted reservation must fit. An open one that fits is used unless the launch opts out. */
export function reservationFor(account, settings, { instanceType, zone, capacityType }) {
  const { CapacityReservationTarget: target, CapacityReservationPreference: preference } =
    settings.CapacityReservationSpecification ?? {};
  const fits = (each) =>
    each.State === 'active' &&
    each.InstanceType === instanceType &&
    each.AvailabilityZone === zone &&
    each.Tenancy === (settings.Placement?.Tenancy ?? 'default');
  if (!target) {
    if (preference === 'none' || capacityType === 'spot') return undefined;
    return account.reservations.find(
      (each) => fits(each) && each.InstanceMatchCriteria === 'open' && each.AvailableInstanceCount > 0,
    );
  }
  const reservation =
    account.reservations.find((each) => each.CapacityReservationId === target.CapacityReservationId) ??
    refuse('InvalidCapacityReservationId.NotFound', `${target.CapacityReservationId} does not exist.`);
  if (capacityType === 'spot' || !fits(reservation))
    invalid("The instance's attributes do not match the reservation's.");
  if (reservation.AvailableInstanceCount < 1) {
    refuse(
      'ReservationCapacityExceeded',
      'The requested reservation does not have sufficient compatible and available capacity.',
    );
  }
  return reservation;
}

export function checkSupply(account, type, offering) {
  const { instanceType, zone, capacityType } = offering;
  if (account.notOffered.some((scope) => covers(scope, offering))) {
    refuse(
      'Unsupported',
      `Your requested instance type (${instanceType}) is not supported in your requested Availability Zone (${zone}).`,
    );
  }
  const used = account
    .alive()
    .reduce((sum, each) => sum + account.type(each.InstanceType).VCpuInfo.DefaultVCpus, 0);
  if (used + type.VCpuInfo.DefaultVCpus > account.vcpuQuota) {
    refuse(
      capacityType === 'spot' ? 'MaxSpotInstanceCountExceeded' : 'VcpuLimitExceeded',
      `You have requested more vCPU capacity than your current vCPU limit of ${account.vcpuQuota} allows.`,
    );
  }
  if (account.soldOut.some((scope) => covers(scope, offering))) {
    refuse(
      'InsufficientInstanceCapacity',
      `We currently do not have sufficient ${instanceType} capacity in ${zone}.`,
      500,
    );
  }
}

/** As when a reservation expires or is cancelled: its instances run on, outside it. */
export function endReservation(account, id, State = 'expired') {
  const reservation = account.reservations.find((each) => each.CapacityReservationId === id);
  Object.assign(reservation, { State, AvailableInstanceCount: 0 });
  for (const instance of account.instances.filter((each) => each.reservation === reservation))
    Object.assign(instance, { reservation: undefined, CapacityReservationId: undefined });
}

/** EC2 publishes no figure for how many different requests it scores in a day. */
const MOST_CONFIGURATIONS = 10;
const configurations = new WeakMap();

export const supplyActions = {
  // The limits are those of the EC2 User Guide, "Spot placement score". A test may set `account.spotScore`.
  GetSpotPlacementScores(account, input) {
    const { InstanceTypes, InstanceRequirementsWithMetadata: wanted, NextToken: _, ...rest } = input;
    if (!input.TargetCapacity) refuse('MissingParameter', 'The request must contain TargetCapacity');
    if (!InstanceTypes === !wanted)
      refuse('InvalidParameterCombination', 'Specify instance types or requirements, not both.');
    if (wanted && !(wanted.InstanceRequirements?.VCpuCount && wanted.InstanceRequirements.MemoryMiB))
      refuse('MissingParameter', 'The requirements must contain VCpuCount and MemoryMiB');
    const known = new Set(configurations.get(account)).add(JSON.stringify([InstanceTypes, wanted, rest]));
    if (known.size > MOST_CONFIGURATIONS)
      refuse('MaxConfigLimitExceeded', 'Too many configurations in 24 hours.');
    configurations.set(account, known);
    const scores = [...new Set(account.subnets.map((each) => each.AvailabilityZoneId))].map(
      (AvailabilityZoneId) => ({
        AvailabilityZoneId,
        Score: InstanceTypes?.length < 3 ? 1 : (account.spotScore?.(AvailabilityZoneId, wanted) ?? 9),
      }),
    );
    const { items, NextToken } = page(account, scores, input);
    return { SpotPlacementScores: items, NextToken };
  },
};
