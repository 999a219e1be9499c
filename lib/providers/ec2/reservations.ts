// Which capacity reservations a class may launch into, and when their instances must be gone.
import type { CapacityReservation, EC2Client } from '@aws-sdk/client-ec2';
import { pushTo } from '../../model/grouped.ts';
import { Label, type Labels } from '../../model/labels.ts';
import { MINUTE, timestamp } from '../../runtime/clock.ts';
import type { ScheduledNotice } from '../notice.ts';
import type { Account } from './account.ts';
import type { AwsClients } from './clients.ts';
import { clusterInstances } from './instances.ts';
import { liveAccount } from './live-account.ts';
import type { ClassSettings } from './settings.ts';

/** EC2 starts to end the instances of a Capacity Block this long before its end. */
const RECLAIMED_BEFORE = { instances: 30 * MINUTE, ultraServers: 60 * MINUTE };
const TIME_TO_DRAIN = 10 * MINUTE;

const isBlock = ({ ReservationType }: CapacityReservation): boolean => ReservationType === 'capacity-block';

/** Only the reservation of an UltraServer has a launch status, and these families come in nothing else. */
function isUltraServer({ LaunchStatus, InstanceType = '' }: CapacityReservation): boolean {
  return LaunchStatus !== undefined || /^(p6e-|trn\d+u\.)/.test(InstanceType);
}

/** When launches into it stop. The nodes of a Capacity Block are drained from then on, and others run on. */
function closesAt(reservation: CapacityReservation): number {
  const end = reservation.EndDate?.getTime() ?? Infinity;
  if (!isBlock(reservation)) return end;
  return end - TIME_TO_DRAIN - RECLAIMED_BEFORE[isUltraServer(reservation) ? 'ultraServers' : 'instances'];
}

export function takesLaunches(reservation: CapacityReservation, now: number): boolean {
  const { State, LaunchStatus } = reservation;
  return State === 'active' && LaunchStatus !== 'unlaunchable' && now < closesAt(reservation);
}

export function reservationLabels(reservation: CapacityReservation): Labels {
  const { CapacityReservationId = '', ReservationType = 'default', Interruptible = false } = reservation;
  return {
    [Label.reservationId]: CapacityReservationId,
    [Label.reservationType]: ReservationType,
    [Label.reservationInterruptible]: String(Interruptible),
  };
}

function mismatch(
  { PlacementGroupArn: arn, Tenancy = 'default' }: CapacityReservation,
  { placementGroup, tenancy }: ClassSettings,
): string | undefined {
  if (Tenancy !== tenancy) return `its tenancy is ${Tenancy}, and the class's is ${tenancy}`;
  if (!arn || arn.endsWith(`/${placementGroup?.GroupName}`)) return undefined;
  return `it is in the placement group ${arn.slice(arn.lastIndexOf('/') + 1)}, which placementGroupSelector must name`;
}

/** The selected reservations that suit the class, and why others do not. One that has ended is no fault. */
export async function readReservations(
  account: Account,
  settings: ClassSettings,
  now: number,
): Promise<{ reservations: CapacityReservation[]; notes: string[] }> {
  const reads = settings.spec.capacityReservationSelectorTerms.map(async (term) =>
    (await account.reservations(term)).filter(
      ({ OwnerId, InstanceMatchCriteria, InstancePlatform = 'Linux/UNIX' }) =>
        InstancePlatform === 'Linux/UNIX' &&
        (term.ownerID ?? OwnerId) === OwnerId &&
        (term.instanceMatchCriteria ?? InstanceMatchCriteria) === InstanceMatchCriteria,
    ),
  );
  const open = (await Promise.all(reads)).flat().filter((each) => takesLaunches(each, now));
  const found = [...new Map(open.map((each) => [each.CapacityReservationId, each])).values()];
  return {
    reservations: found.filter((each) => !mismatch(each, settings)),
    notes: found.flatMap((each) => {
      const why = mismatch(each, settings);
      return why ? `reservation ${each.CapacityReservationId} is not used: ${why}` : [];
    }),
  };
}

/** The ids of the cluster's instances that run in a reservation, by its id. */
export async function reservedInstances(client: EC2Client, cluster: string): Promise<Map<string, string[]>> {
  const instances = await clusterInstances(client, cluster, {
    [`tag:${Label.capacityType}`]: ['reserved'],
    'instance-state-name': ['pending', 'running'],
  });
  const byReservation = new Map<string, string[]>();
  for (const { CapacityReservationId: id, InstanceId = '' } of instances)
    if (id) pushTo(byReservation, id, InstanceId);
  return byReservation;
}

/** A notice for each of the cluster's instances in a Capacity Block, whether or not a class still selects it. */
export async function blockEndNotices(clients: AwsClients, cluster: string): Promise<ScheduledNotice[]> {
  const account = liveAccount(clients);
  const reads = [...(await reservedInstances(clients.ec2, cluster))].map(async ([id, instances]) => {
    const [block] = (await account.reservations({ id })).filter(isBlock);
    if (!block?.EndDate) return [];
    const message = `its Capacity Block ${id} ends at ${timestamp(block.EndDate.getTime())}`;
    return instances.map((machineId) => ({
      machineId,
      message,
      reclaimsCapacity: true,
      dueAt: closesAt(block),
    }));
  });
  return (await Promise.all(reads)).flat();
}
