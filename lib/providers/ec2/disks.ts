import type { BlockDeviceMapping, Image } from '@aws-sdk/client-ec2';
import { bootstrapOf, type Ec2Spec } from '../../api/ec2-node-class.ts';
import { parseAmount } from '../../model/quantity.ts';
import { ebsPrice } from '../disk-prices.ts';
import type { Ec2Settings } from './settings.ts';

const GIBIBYTE = 2 ** 30;
/** Of the EKS images. */
export const USUAL_DISK = 20 * GIBIBYTE;

function toMapping({ deviceName, ebs }: Ec2Spec['blockDeviceMappings'][number]): BlockDeviceMapping {
  const { volumeSize } = ebs;
  const Ebs = {
    VolumeSize:
      volumeSize === undefined ? undefined : Math.ceil(parseAmount('memory', volumeSize) / GIBIBYTE),
    VolumeType: ebs.volumeType,
    Iops: ebs.iops,
    Throughput: ebs.throughput,
    Encrypted: ebs.encrypted,
    KmsKeyId: ebs.kmsKeyID,
    DeleteOnTermination: ebs.deleteOnTermination,
    SnapshotId: ebs.snapshotID,
    VolumeInitializationRate: ebs.volumeInitializationRate,
  };
  const given = Object.entries(Ebs).filter(([, value]) => value !== undefined);
  return { DeviceName: deviceName, Ebs: Object.fromEntries(given) };
}

/** Later lists win, field by field. */
function merged(...lists: (readonly BlockDeviceMapping[] | undefined)[]): BlockDeviceMapping[] {
  const byDevice = new Map<string | undefined, BlockDeviceMapping>();
  for (const mapping of lists.flatMap((list) => list ?? [])) {
    const before = byDevice.get(mapping.DeviceName)?.Ebs;
    byDevice.set(
      mapping.DeviceName,
      mapping.Ebs ? { ...mapping, Ebs: { ...before, ...mapping.Ebs } } : mapping,
    );
  }
  return [...byDevice.values()];
}

export const statedMappings = ({
  spec,
  template,
}: Pick<Ec2Settings, 'spec' | 'template'>): BlockDeviceMapping[] =>
  merged(template?.data.BlockDeviceMappings, spec.blockDeviceMappings.map(toMapping));

/** With no launch template, each volume is encrypted unless the class says otherwise. An image's volumes become gp3. */
function defaultMappings({ spec, template }: Ec2Settings, image: Image | undefined): BlockDeviceMapping[] {
  if (template) return [];
  const ofImage =
    image?.BlockDeviceMappings?.flatMap(({ DeviceName, Ebs }) => (Ebs ? [DeviceName] : [])) ?? [];
  const isUntouched = spec.blockDeviceMappings.length === 0;
  return [...ofImage, ...spec.blockDeviceMappings.map(({ deviceName }) => deviceName)].map((DeviceName) => ({
    DeviceName,
    Ebs: {
      Encrypted: true,
      ...(isUntouched && isGeneralPurpose(image, DeviceName) && { VolumeType: 'gp3' }),
    },
  }));
}

function isGeneralPurpose(image: Image | undefined, device: string | undefined): boolean {
  const type = image?.BlockDeviceMappings?.find(({ DeviceName }) => DeviceName === device)?.Ebs?.VolumeType;
  return type === undefined || type === 'gp2';
}

/** A request's list replaces the template's, so the template's volumes are sent again with the class's. */
export function requestedMappings(
  settings: Ec2Settings,
  image: Image | undefined,
): BlockDeviceMapping[] | undefined {
  const { spec, template } = settings;
  if (template && spec.blockDeviceMappings.length === 0) return undefined;
  const mappings = merged(defaultMappings(settings, image), statedMappings(settings));
  return mappings.length > 0 ? mappings : undefined;
}

const USUAL_VOLUME = { VolumeType: 'gp3', VolumeSize: USUAL_DISK / GIBIBYTE } as const;
export const USUAL_DISK_PRICE = ebsPrice([USUAL_VOLUME]);
const ROOT_DEVICES = ['/dev/xvda', '/dev/sda1'];

export interface Disks {
  readonly volumes: number;
  /** Bytes of the volume that holds the kubelet's data, as the class or its template states it. */
  readonly stated?: number;
  readonly ofImage?: number;
  /** Dollars an hour for all the volumes. It is unknown if neither the class, its template nor its image states one. */
  readonly price: number | undefined;
}

export function disksOf(settings: Ec2Settings, image: Image | undefined): Disks {
  const { spec } = settings;
  const device =
    spec.blockDeviceMappings.find(({ rootVolume }) => rootVolume)?.deviceName ??
    (bootstrapOf(spec) === 'Bottlerocket' ? '/dev/xvdb' : (image?.RootDeviceName ?? '/dev/xvda'));
  const sizeIn = (mappings: readonly BlockDeviceMapping[] = []): number | undefined => {
    const size = mappings.find(({ DeviceName }) => DeviceName === device)?.Ebs?.VolumeSize;
    return size && size * GIBIBYTE;
  };
  const stated = statedMappings(settings);
  // Offline, the image's own volumes are not known, and the usual one is taken to be under the kubelet's data.
  const root = stated.find(
    ({ DeviceName = '' }) => ROOT_DEVICES.includes(device) && ROOT_DEVICES.includes(DeviceName),
  );
  const usual = stated.length > 0 ? [{ DeviceName: root?.DeviceName ?? device, Ebs: USUAL_VOLUME }] : [];
  const priced = merged(
    image?.BlockDeviceMappings ?? usual,
    defaultMappings(settings, image),
    stated,
  ).flatMap(({ Ebs }) => Ebs ?? []);
  return {
    price: priced.length > 0 ? ebsPrice(priced) : undefined,
    volumes: Math.max(1, merged(image?.BlockDeviceMappings, stated).filter(({ Ebs }) => Ebs).length),
    stated: sizeIn(stated),
    ofImage: sizeIn(image?.BlockDeviceMappings),
  };
}
