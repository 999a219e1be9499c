import type { AzureSpec } from '../../api/azure-node-class.ts';
import { Label } from '../../model/labels.ts';
import type { SizeCandidate } from './candidates.ts';
import type { Image } from './images.ts';
import type { Size } from './sizes.ts';

const USUAL_DISK_GB = 128;
const GIBIBYTE = 2 ** 30;

export function osDiskGB({ osDisk }: AzureSpec, image: Image): number {
  return osDisk.sizeGB ?? Math.max(USUAL_DISK_GB, image.sizeGB ?? 0);
}

/** Where on the VM's own storage an OS disk of this size fits. Trusted launch keeps its guest state in 1 GiB of it. */
export function ephemeralPlacement({ localDisks }: Size, sizeGB: number, image?: Image): string | undefined {
  const needed = (sizeGB + (image?.needsTrustedLaunch ? 1 : 0)) * GIBIBYTE;
  return Object.entries(localDisks).find(([, bytes]) => bytes >= needed)?.[0];
}

export interface SizeExclusion {
  readonly name: string;
  readonly field: string;
  readonly reason: string;
  /** How many checks it passed first. */
  readonly stage: number;
}

/** A field, and what completes the size's name if that field rules it out. */
type Check = readonly [field: string, objection: string | false | undefined];

function hardwareChecks(spec: AzureSpec, image: Image, size: Size): Check[] {
  const { generation, diskControllers } = image;
  const disks = [...(spec.osDisk.ephemeral ? [] : [spec.osDisk]), ...spec.dataDisks];
  const premium = disks.find(({ storageAccountType }) => storageAccountType.startsWith('Premium'));
  const sizeGB = osDiskGB(spec, image);
  return [
    ['spec.location', size.retired && 'is retired'],
    ['spec.image', size.confidential && 'runs only confidential VMs'],
    [
      'spec.image',
      generation &&
        !size.generations.includes(generation) &&
        `cannot boot an image of generation ${generation}`,
    ],
    [
      'spec.image',
      diskControllers?.every((each) => !size.diskControllers.includes(each)) &&
        `needs an image whose DiskControllerTypes has ${size.diskControllers.join(' or ')}`,
    ],
    [
      'spec.image',
      image.needsTrustedLaunch && !size.trustedLaunch && 'lacks the trusted launch that the image needs',
    ],
    [
      premium === spec.osDisk ? 'spec.osDisk' : 'spec.dataDisks',
      premium && !size.premiumDisks && `cannot attach a ${premium.storageAccountType} disk`,
    ],
    [
      'spec.osDisk',
      spec.osDisk.ephemeral &&
        !ephemeralPlacement(size, sizeGB, image) &&
        `has no room for an ephemeral disk of ${sizeGB} GiB`,
    ],
    [
      'spec.dataDisks',
      spec.dataDisks.length > (size.dataDisks ?? Infinity) &&
        `takes ${size.dataDisks} data disks, not ${spec.dataDisks.length}`,
    ],
  ];
}

/** Why the class cannot launch this type, if it cannot. */
export function sizeExclusionOf(
  spec: AzureSpec,
  image: Image,
  { type, size }: SizeCandidate,
): SizeExclusion | undefined {
  const arch = type.labels[Label.arch];
  const { cpu = 0, memory = 0 } = type.capacity;
  const checks: Check[] = [
    [
      spec.catalog ? 'spec.catalog' : 'spec.location',
      type.offerings.length === 0 && `has no offering that the subscription may use in ${spec.location}`,
    ],
    ['spec.image', image.arch && arch !== image.arch && `is ${arch}, and the image is ${image.arch}`],
    [
      'spec.artifactStreaming',
      spec.artifactStreaming.enabled &&
        arch === 'arm64' &&
        'is arm64, on which artifact streaming does not run',
    ],
    [
      'spec.bootstrap',
      spec.bootstrap === 'AKS' &&
        (cpu < 2000 || memory < 3.5 * GIBIBYTE) &&
        'has under 2 CPUs or 3.5 GiB, the least that AKS runs a node on',
    ],
    ...(size ? hardwareChecks(spec, image, size) : []),
  ];
  const stage = checks.findIndex(([, objection]) => objection);
  const [field, objection] = checks[stage] ?? [];
  return field ? { name: type.name, field, reason: `${type.name} ${objection}`, stage } : undefined;
}
