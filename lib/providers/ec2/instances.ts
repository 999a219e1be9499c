import { paginateDescribeInstances, type EC2Client, type Instance } from '@aws-sdk/client-ec2';
import { Label, type Labels } from '../../model/labels.ts';
import { ownerFromTags, Tag, type Machine } from '../provider.ts';
import { allPages } from './calls.ts';

type Filters = Readonly<Record<string, string[]>>;

export function describeInstances(client: EC2Client, filters: Filters): Promise<Instance[]> {
  const Filters = Object.entries(filters).map(([Name, Values]) => ({ Name, Values }));
  return allPages(paginateDescribeInstances({ client, pageSize: 1000 }, { Filters }), (page) =>
    page.Reservations?.flatMap(({ Instances = [] }) => Instances),
  );
}

export function tagsOf({ Tags = [] }: Instance): Record<string, string> {
  return Object.fromEntries(Tags.map(({ Key = '', Value = '' }) => [Key, Value]));
}

/** A filter reads `*` and `?` as wildcards, so the tag is compared here again. */
export async function clusterInstances(
  client: EC2Client,
  cluster: string,
  filters: Filters,
): Promise<Instance[]> {
  const instances = await describeInstances(client, { [`tag:${Tag.cluster}`]: [cluster], ...filters });
  return instances.filter((instance) => tagsOf(instance)[Tag.cluster] === cluster);
}

export function providerIdOf(
  { InstanceId, Placement }: Instance,
  zone = Placement?.AvailabilityZone,
): string {
  return `aws:///${zone}/${InstanceId}`;
}

export function instanceIdOf(providerId: string): string | undefined {
  return /^aws:\/\/.*\/(i-[0-9a-z]+)$/.exec(providerId)?.[1];
}

function reservationOf({
  CapacityReservationId: id,
  InstanceLifecycle: market,
}: Instance): Labels | undefined {
  if (!id) return undefined;
  return {
    [Label.reservationId]: id,
    [Label.reservationType]: market === 'capacity-block' ? market : 'default',
    [Label.reservationInterruptible]: String(market === 'interruptible-capacity-reservation'),
  };
}

export function machineOf(instance: Instance): Machine {
  const tags = tagsOf(instance);
  // An open reservation also takes in on-demand launches, so only the tag tells what was planned. An instance whose
  // reservation has ended keeps the tag, and loses the reservation's id.
  const isReserved = instance.CapacityReservationId || instance.InstanceLifecycle === 'capacity-block';
  const planned = tags[Label.capacityType] === 'reserved' && isReserved ? 'reserved' : 'on-demand';
  return {
    providerId: providerIdOf(instance),
    instanceType: instance.InstanceType ?? '',
    zone: instance.Placement?.AvailabilityZone ?? '',
    capacityType:
      instance.InstanceLifecycle === 'spot' || tags[Label.capacityType] === 'spot' ? 'spot' : planned,
    ...(planned === 'reserved' && { reservation: reservationOf(instance) }),
    ...ownerFromTags(tags),
    launchedAt: instance.LaunchTime?.getTime() ?? 0,
  };
}
