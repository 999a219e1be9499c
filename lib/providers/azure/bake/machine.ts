// The builder's size, disk and requests.
import { generateKeyPairSync } from 'node:crypto';
import type { VirtualMachine } from '@azure/arm-compute';
import type { NetworkInterface } from '@azure/arm-network';
import type { BakeOptions, BakeRun } from '../../baker.ts';
import { Misconfiguration } from '../../provider.ts';
import type { Definition } from '../gallery.ts';
import type { Image } from '../images.ts';
import { NIC, resourceIdOf } from '../names.ts';
import { TRUSTED_LAUNCH } from '../requests.ts';
import type { Size, Sizes } from '../sizes.ts';
import { controllersOf, definitionArch, isTrustedLaunch } from './definition.ts';
import { bakeTags, builderDiskOf, definitionIdOf, type DefinitionRef, type Workshop } from './places.ts';

/** All that a bake has decided before it creates anything. */
export interface BakePlan {
  readonly runId: string;
  readonly workshop: Workshop;
  readonly output: DefinitionRef;
  readonly location: string;
  readonly base: Image;
  readonly baseTraits: Definition;
  /** What selected the base, for the next bake to select by. */
  readonly source: string;
  readonly size: Size;
  /** As the user chose it. */
  readonly diskGiB: number | undefined;
  readonly subnetID: string;
  readonly networkSecurityGroupID: string | undefined;
  /** The load balancer's pools that give a VM with no public address its way out. */
  readonly outboundPools: readonly string[];
  readonly identity: string | undefined;
  /** The class's own, which a policy may demand of every resource. */
  readonly tags: Readonly<Record<string, string>>;
}

function objectionTo(size: Size, definition: Definition): string | undefined {
  const { hyperVGeneration = 'V1' } = definition;
  if (size.zones.length === 0) return 'is not open to the subscription in this region';
  if (size.arch !== definitionArch(definition))
    return `is ${size.arch}, and the base image is ${definitionArch(definition)}`;
  if (size.confidential) return 'runs only confidential VMs';
  if (!size.generations.includes(hyperVGeneration))
    return `cannot boot an image of generation ${hyperVGeneration}`;
  if (!controllersOf(definition).some((each) => size.diskControllers.includes(each)))
    return `needs an image whose DiskControllerTypes has ${size.diskControllers.join(' or ')}`;
  return isTrustedLaunch(definition) && !size.trustedLaunch
    ? 'lacks the trusted launch that the definition needs'
    : undefined;
}

const USUAL_SIZES = ['Standard_D4s_v5', 'Standard_D4ps_v5'];
const USUAL_CPUS = 4;

/** By default, the general-purpose size that is nearest to four cores. */
export function builderSize(sizes: Sizes, definition: Definition, { builderType }: BakeOptions): Size {
  const all = [...sizes.values()];
  if (builderType !== undefined) {
    const named = all.find(({ name }) => name.toLowerCase() === builderType.toLowerCase());
    const objection = named ? objectionTo(named, definition) : 'is no size of this region';
    if (named && !objection) return named;
    throw new Misconfiguration('--builder-type', `${builderType} ${objection}`);
  }
  const rank = ({ name, cpus }: Size): number =>
    USUAL_SIZES.includes(name) ? -1 : Math.abs(cpus - USUAL_CPUS);
  const [best] = all
    .filter((size) => /^Standard_D\d/.test(size.name) && !objectionTo(size, definition))
    .toSorted((a, b) => rank(a) - rank(b));
  if (best) return best;
  throw new Misconfiguration(
    '--builder-type',
    'no size of the D series can boot the base image here: name one',
  );
}

export const LARGEST_DISK_GIB = 4095;
const USUAL_BASE_GIB = 30;
/** containerd keeps the compressed layers beside the unpacked ones, which are up to about three times as large. */
const DISK_PER_BYTE = 4;
const GIBIBYTE = 2 ** 30;

export function checkDiskSize({ sizeGB = 1 }: Image, { diskGiB }: BakeOptions): void {
  if (diskGiB === undefined || (diskGiB >= sizeGB && diskGiB <= LARGEST_DISK_GIB)) return;
  throw new Misconfiguration(
    '--disk-gib',
    `${diskGiB} GiB is not between the base image's ${sizeGB} GiB and the ${LARGEST_DISK_GIB} GiB that an OS disk can have`,
  );
}

export const baseGiBOf = ({ base }: BakePlan): number => base.sizeGB ?? USUAL_BASE_GIB;

/** Every node's disk will be at least this large. */
export function builderDiskGiB(plan: BakePlan, { imageBytes = 0 }: BakeRun): number {
  const needed = baseGiBOf(plan) + Math.ceil((DISK_PER_BYTE * imageBytes) / GIBIBYTE);
  return plan.diskGiB ?? Math.min(needed, LARGEST_DISK_GIB);
}

export function builderInterface(plan: BakePlan): NetworkInterface {
  const { location, workshop, output, subnetID, networkSecurityGroupID, outboundPools } = plan;
  return {
    location,
    tags: {
      ...plan.tags,
      ...bakeTags({ bake: workshop.name, run: plan.runId, output: definitionIdOf(output) }),
    },
    networkSecurityGroup: networkSecurityGroupID ? { id: networkSecurityGroupID } : undefined,
    ipConfigurations: [
      {
        name: 'primary',
        privateIPAllocationMethod: 'Dynamic',
        subnet: { id: subnetID },
        loadBalancerBackendAddressPools: outboundPools.map((id) => ({ id })),
      },
    ],
  };
}

/** Azure creates no Linux VM without a key. Nobody signs in to a builder, so the private half is thrown away. */
function unusableKey(): string {
  const { x = '' } = generateKeyPairSync('ed25519').publicKey.export({ format: 'jwk' });
  const blob = Buffer.concat([Buffer.from('\0\0\0\vssh-ed25519\0\0\0 '), Buffer.from(x, 'base64url')]);
  return `ssh-ed25519 ${blob.toString('base64')}`;
}

const USER = 'updraft-builder';

export function builderMachine(plan: BakePlan, definition: Definition, diskSizeGB: number): VirtualMachine {
  const { location, workshop, base, size, identity } = plan;
  const { subscription: subscriptionID, group: resourceGroup, name } = workshop;
  const key = { path: `/home/${USER}/.ssh/authorized_keys`, keyData: unusableKey() };
  return {
    location,
    tags: { ...plan.tags, ...bakeTags({ bake: name }) },
    identity: identity ? { type: 'UserAssigned', userAssignedIdentities: { [identity]: {} } } : undefined,
    plan: base.plan,
    hardwareProfile: { vmSize: size.name },
    storageProfile: {
      imageReference: base.reference,
      osDisk: {
        name: builderDiskOf(workshop),
        createOption: 'FromImage',
        deleteOption: 'Delete',
        diskSizeGB,
        caching: 'ReadWrite',
        managedDisk: { storageAccountType: size.premiumDisks ? 'Premium_LRS' : 'StandardSSD_LRS' },
      },
    },
    // The interface outlives the VM, since its tags tell a later bake where to look for an unfinished version.
    networkProfile: {
      networkInterfaces: [
        { id: resourceIdOf({ subscriptionID, resourceGroup, name }, NIC), deleteOption: 'Detach' },
      ],
    },
    osProfile: {
      computerName: name,
      adminUsername: USER,
      linuxConfiguration: { disablePasswordAuthentication: true, ssh: { publicKeys: [key] } },
    },
    // Left unsaid, Azure may choose trusted launch, and only a TrustedLaunch definition takes such a VM.
    securityProfile: isTrustedLaunch(definition) ? TRUSTED_LAUNCH : { securityType: 'Standard' },
  };
}
