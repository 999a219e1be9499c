import { labelsFromHardware, type InstanceType } from '../../capacity/instance-type.ts';
import { revisionOf } from '../../capacity/revision.ts';
import { Label } from '../../model/labels.ts';
import { pickResources } from '../../model/resources.ts';
import type { AttachLimits } from '../../model/storage.ts';
import { leastOverheadOf, overheadOf } from '../reservations.ts';
import type { InstanceBlueprint } from './blueprints.ts';
import { disksOf, USUAL_DISK, USUAL_DISK_PRICE } from './disks.ts';
import { EFA, podInterfacesOf } from './hardware.ts';
import { isEfa, onCard } from './layout.ts';
import type { Ec2Settings } from './settings.ts';
import { maxPodsOnIpv6 } from './sizing.ts';

const GIGABYTE = 1e9;

/**
 * The interfaces that the VPC CNI adds to a node on which each of `pods` takes an address. It keeps one interface
 * spare. On IPv6 the primary one is enough.
 */
function interfacesOfCni(
  { ipFamily }: Ec2Settings,
  { hardware, layout }: InstanceBlueprint,
  pods: number,
): number {
  const { cards: [most] = [], addressesPerInterface: addresses } = hardware;
  if (ipFamily === 'ipv6' || !most || !addresses) return 0;
  return Math.max(0, Math.min(most - onCard(layout, 0).length, Math.ceil(pods / (addresses - 1))));
}

/** EC2's figure has already lost the primary interface, the local disks and the accelerators. */
function attachLimits(
  settings: Ec2Settings,
  blueprint: InstanceBlueprint,
  ownVolumes: number,
): AttachLimits | undefined {
  const { hardware, layout, entry } = blueprint;
  if (entry?.attachLimits || !hardware.volumes) return entry?.attachLimits;
  const free = hardware.volumes.most - ownVolumes;
  const interfaces = hardware.volumes.sharedWithInterfaces
    ? layout.length - 1 + interfacesOfCni(settings, blueprint, free)
    : 0;
  return { 'ebs.csi.aws.com': Math.max(0, free - interfaces) };
}

/** Bytes of the array that holds the kubelet's data, if the class makes one and the type has disks for it. */
function localStorage({ spec }: Ec2Settings, { hardware, entry }: InstanceBlueprint): number | undefined {
  const gigabytes = Number(entry?.labels[Label.localNvme] ?? hardware.labels[Label.localNvme]);
  return spec.instanceStorePolicy === 'RAID0' && gigabytes > 0 ? gigabytes * GIGABYTE : undefined;
}

/** What the planner is told of one blueprint. */
export function instanceTypeOf(
  settings: Ec2Settings,
  blueprint: InstanceBlueprint,
  region: string,
): InstanceType {
  const { hardware, entry, variant, image, cpu, layout, pods, offerings } = blueprint;
  const { name, arch } = hardware;
  const disks = disksOf(settings, image);
  const placementGroupId = settings.placementGroup?.GroupId;
  const efas = layout.filter(isEfa).length;
  const listed = entry ? pickResources(entry.capacity, (resource) => resource !== EFA) : hardware.devices;
  const capacity = {
    memory: hardware.memory,
    ...podInterfacesOf(hardware),
    ...listed,
    cpu: Math.min(cpu.cpus * 1000, listed.cpu ?? Infinity),
    pods:
      settings.ipFamily === 'ipv6' && !entry ? maxPodsOnIpv6(settings.spec, hardware, cpu.cpus, pods) : pods,
    'ephemeral-storage':
      localStorage(settings, blueprint) ??
      disks.stated ??
      listed['ephemeral-storage'] ??
      disks.ofImage ??
      USUAL_DISK,
    ...(efas > 0 && { [EFA]: efas }),
  };
  return {
    name,
    variant,
    labels: {
      ...labelsFromHardware(name, { ...capacity, [EFA]: Math.max(efas, hardware.efaCards.length) }),
      ...hardware.labels,
      ...(region && { [Label.region]: region }),
      ...entry?.labels,
      [Label.arch]: arch,
      [Label.cpu]: String(Math.ceil(capacity.cpu / 1000)),
      [Label.tenancy]: settings.tenancy,
      ...(placementGroupId && { [Label.placementGroupId]: placementGroupId }),
      ...(efas > 0 && { [Label.efa]: 'true' }),
    },
    capacity,
    overhead: overheadOf(settings.spec, hardware, capacity, entry),
    leastOverhead: leastOverheadOf(settings.spec, capacity),
    offerings,
    diskPrice: entry ? (entry.diskPrice ?? disks.price) : (disks.price ?? USUAL_DISK_PRICE),
    attachLimits: attachLimits(settings, blueprint, disks.volumes),
    ...(entry?.devices && { devices: entry.devices }),
    revision: revisionOf({
      image: image?.ImageId,
      'network interfaces': layout.map(({ spec }) => [
        spec.NetworkCardIndex,
        spec.DeviceIndex,
        spec.InterfaceType,
      ]),
      'EFA security groups': efas > 0 ? settings.efaGroups : undefined,
      // Claims on IPv6 have stored the figure for IPv4 too, and the one for IPv6 changes only along with it.
      'max pods': pods,
    }),
  };
}
