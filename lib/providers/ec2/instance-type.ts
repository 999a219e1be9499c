import { labelsFromHardware, type InstanceType } from '../../capacity/instance-type.ts';
import { revisionOf } from '../../capacity/revision.ts';
import { Label } from '../../model/labels.ts';
import { pickResources } from '../../model/resources.ts';
import type { AttachLimits } from '../../model/storage.ts';
import { leastOverheadOf, overheadOf } from '../reservations.ts';
import type { InstanceBlueprint } from './blueprints.ts';
import { disksOf, USUAL_DISK, USUAL_DISK_PRICE } from './disks.ts';
import { EFA } from './hardware.ts';
import { isEfa } from './layout.ts';
import type { Ec2Settings } from './settings.ts';

function attachLimits(
  { hardware, layout, entry }: InstanceBlueprint,
  ownVolumes: number,
): AttachLimits | undefined {
  if (entry?.attachLimits || !hardware.volumes) return entry?.attachLimits;
  const { most, sharedWithInterfaces } = hardware.volumes;
  return {
    'ebs.csi.aws.com': Math.max(0, most - ownVolumes - (sharedWithInterfaces ? layout.length - 1 : 0)),
  };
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
    ...listed,
    cpu: Math.min(cpu.cpus * 1000, listed.cpu ?? Infinity),
    pods,
    'ephemeral-storage': disks.stated ?? listed['ephemeral-storage'] ?? disks.ofImage ?? USUAL_DISK,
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
    attachLimits: attachLimits(blueprint, disks.volumes),
    revision: revisionOf({
      image: image?.ImageId,
      'network interfaces': layout.map(({ spec }) => [
        spec.NetworkCardIndex,
        spec.DeviceIndex,
        spec.InterfaceType,
      ]),
      'EFA security groups': efas > 0 ? settings.efaGroups : undefined,
      'max pods': pods,
    }),
  };
}
