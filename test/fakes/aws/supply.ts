// What EC2 has to sell: reservations, quotas and stock.
import { covers } from './describe.ts';
import { refuse } from './wire.ts';

const invalid = (message) => refuse('InvalidParameterValue', message);

/** A targeted reservation must fit. An open one that fits is used unless the launch opts out. */
export function reservationFor(account, settings, { instanceType, zone, capacityType }) {
  const { CapacityReservationTarget: target, CapacityReservationPreference: preference } =
    settings.CapacityReservationSpecification ?? {};
  const fits = (each) =>
    each.State === 'active' && each.InstanceType === instanceType && each.AvailabilityZone === zone;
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

export const supplyActions = {};
