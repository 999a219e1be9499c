import type { InstanceTypeInfo } from '@aws-sdk/client-ec2';
import { ROWS } from '../../capacity/builtin-catalog-data.ts';
import type { InstanceType } from '../../capacity/instance-type.ts';
import { Label, type Labels } from '../../model/labels.ts';
import { isDevice, pickResources, POD_ENI, type Resources } from '../../model/resources.ts';
import { BRANCH_INTERFACES } from './branch-interfaces-data.ts';
import { hardwareLabels } from './hardware-labels.ts';

export const EFA = 'vpc.amazonaws.com/efa';
export const NEURON = 'aws.amazon.com/neuron';
const NEURON_CORE = 'aws.amazon.com/neuroncore';
export const NVIDIA = 'nvidia.com/gpu';

export const ARCHITECTURES = { amd64: 'x86_64', arm64: 'arm64' } as const;
export type Arch = keyof typeof ARCHITECTURES;

/** What a type is, before a node class has its say. A field that is absent is not known. */
export interface Hardware {
  readonly name: string;
  readonly arch: Arch;
  readonly cores: number;
  readonly threadsPerCore: number;
  /** Empty when the count cannot be chosen. */
  readonly validCores?: readonly number[];
  readonly validThreads?: readonly number[];
  readonly sevSnp: boolean;
  readonly nestedVirtualization: boolean;
  /** Built on the Nitro system, as bare metal is too. */
  readonly nitro?: boolean;
  readonly memory: number;
  /** Without EFAs, which exist only once they are attached. */
  readonly devices: Resources;
  /** Those that neither the name nor the resources tell, such as the hypervisor. */
  readonly labels: Labels;
  /** How many interfaces each network card takes. */
  readonly cards?: readonly number[];
  /** The interface types that each card takes, where EC2 states them. */
  readonly cardTypes?: readonly (readonly string[])[];
  readonly addressesPerInterface?: number;
  readonly ipv6?: boolean;
  readonly efaCards: readonly number[];
  readonly volumes?: { readonly most: number; readonly sharedWithInterfaces: boolean };
  readonly bootModes?: readonly string[];
  readonly placementStrategies?: readonly string[];
  readonly usageClasses?: readonly string[];
}

const GPU_RESOURCES: Readonly<Record<string, string>> = {
  NVIDIA,
  AMD: 'amd.com/gpu',
  Habana: 'habana.ai/gaudi',
};

const range = (from: number, count: number): number[] => Array.from({ length: count }, (_, at) => from + at);

/** A node reports these only where the cluster has turned on security groups for pods. */
export function podInterfacesOf({ name }: Hardware): Resources {
  const [family = '', size = ''] = name.split('.');
  const count = BRANCH_INTERFACES[family]?.[size];
  return typeof count === 'number' ? { [POD_ENI]: count } : {};
}

export function archOf(architectures: readonly (string | undefined)[]): Arch | undefined {
  if (architectures.includes('arm64')) return 'arm64';
  return architectures.includes('x86_64') ? 'amd64' : undefined;
}

function efaCardsOf({ NetworkInfo: network }: InstanceTypeInfo): number[] {
  const most = network?.EfaInfo?.MaximumEfaInterfaces ?? 0;
  const cards = network?.NetworkCards ?? [];
  const stated = cards.flatMap(({ NetworkCardIndex = 0, InterfaceTypes = [] }) =>
    InterfaceTypes.some((type) => type.startsWith('efa')) ? [NetworkCardIndex] : [],
  );
  if (stated.length > 0) return stated.slice(0, most);
  // With one card to spare, as on p6-b300, it is the first that carries IP traffic alone.
  return range(most > 1 && cards.length === most + 1 ? 1 : 0, most);
}

/** Undefined for a type that cannot be a Linux node. */
export function hardwareOf(info: InstanceTypeInfo): Hardware | undefined {
  const { InstanceType: name, VCpuInfo: cpu, NetworkInfo: network, EbsInfo: ebs } = info;
  const arch = archOf(info.ProcessorInfo?.SupportedArchitectures ?? []);
  if (!name || !arch || !cpu?.DefaultVCpus || !info.MemoryInfo?.SizeInMiB) return undefined;
  const threadsPerCore = cpu.DefaultThreadsPerCore ?? 1;
  const [gpu] = info.GpuInfo?.Gpus ?? [];
  // A slice of a GPU counts as none, but its driver shows one.
  const gpus = gpu?.Count || gpu?.LogicalGpuCount || 0;
  const gpuResource = GPU_RESOURCES[gpu?.Manufacturer ?? ''];
  const { Count: neurons = 0, CoreInfo: neuronCores } = info.NeuronInfo?.NeuronDevices?.[0] ?? {};
  const devices = {
    ...(gpuResource && { [gpuResource]: gpus }),
    [NEURON]: neurons,
    [NEURON_CORE]: neurons * (neuronCores?.Count ?? 0),
  };
  const features = info.ProcessorInfo?.SupportedFeatures ?? [];
  const cards = network?.NetworkCards?.toSorted(
    (a, b) => (a.NetworkCardIndex ?? 0) - (b.NetworkCardIndex ?? 0),
  );
  return {
    name,
    arch,
    cores: cpu.DefaultVCpus / threadsPerCore,
    threadsPerCore,
    validCores: cpu.ValidCores ?? [],
    validThreads: cpu.ValidThreadsPerCore ?? [],
    sevSnp: features.includes('amd-sev-snp'),
    nestedVirtualization: features.includes('nested-virtualization'),
    nitro: info.Hypervisor !== 'xen',
    memory: info.MemoryInfo.SizeInMiB * 2 ** 20,
    devices: Object.fromEntries(Object.entries(devices).filter(([, count]) => count > 0)),
    labels: hardwareLabels(info),
    cards: cards?.map((card) => card.MaximumNetworkInterfaces ?? 0),
    cardTypes: cards?.some((card) => card.InterfaceTypes?.length)
      ? cards.map((card) => card.InterfaceTypes ?? [])
      : undefined,
    ipv6: network?.Ipv6Supported,
    addressesPerInterface: network?.Ipv4AddressesPerInterface,
    efaCards: efaCardsOf(info),
    volumes: ebs?.MaximumEbsAttachments
      ? { most: ebs.MaximumEbsAttachments, sharedWithInterfaces: ebs.AttachmentLimitType === 'shared' }
      : undefined,
    bootModes: info.SupportedBootModes,
    placementStrategies: info.PlacementGroupInfo?.SupportedStrategies,
    usageClasses: info.SupportedUsageClasses,
  };
}

// What a catalog leaves out, for planning where EC2 cannot be asked.
const ONE_THREAD = /^([cmrx][78]a|hpc|t2)/;
const SEV_SNP = /^([cmr]6a\.(large|[24]?xlarge)|[cm]6a\.8xlarge|c6a\.1[26]xlarge)$/;
const NESTED_VIRTUALIZATION = /^[cmr]8i(-flex)?\.(?!metal)/;
const FIRST_CARD_WITHOUT_EFA = /^p6-b300\./;

/** As much as a catalog's entry and the type's name tell. */
export function inferredHardware({ name, labels, capacity }: InstanceType): Hardware {
  const arch = labels[Label.arch] === 'arm64' ? 'arm64' : 'amd64';
  const cpus = Math.ceil((capacity.cpu ?? 0) / 1000);
  const threadsPerCore = arch === 'arm64' || ONE_THREAD.test(name) || cpus % 2 === 1 ? 1 : 2;
  const [, , , , interfaces, addressesPerInterface] = ROWS.find((row) => row[0] === name) ?? [];
  const hypervisor = labels[Label.hypervisor];
  return {
    name,
    arch,
    cores: cpus / threadsPerCore,
    threadsPerCore,
    ...(name.includes('.metal') && { validCores: [], validThreads: [] }),
    sevSnp: SEV_SNP.test(name),
    nestedVirtualization: NESTED_VIRTUALIZATION.test(name),
    nitro: hypervisor === undefined ? undefined : hypervisor !== 'xen',
    memory: capacity.memory ?? 0,
    devices: pickResources(capacity, (resource) => isDevice(resource) && resource !== EFA),
    labels,
    cards: interfaces ? [interfaces] : undefined,
    addressesPerInterface,
    efaCards: range(FIRST_CARD_WITHOUT_EFA.test(name) ? 1 : 0, capacity[EFA] ?? 0),
  };
}
