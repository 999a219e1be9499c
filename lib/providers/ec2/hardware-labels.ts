// The values are spelled as Karpenter spells them, so that a selector written for its nodes matches ours.
import type { InstanceTypeInfo, NetworkInfo } from '@aws-sdk/client-ec2';
import { Label, type Labels } from '../../model/labels.ts';

type Facts = Readonly<Record<string, string | number | boolean | undefined>>;

const kebab = (text: string | undefined): string | undefined => text?.toLowerCase().replaceAll(' ', '-');
const thousands = (amount: number | undefined): number | undefined =>
  amount ? Math.round(amount * 1000) : undefined;

/**
 * Mbit/s that a type sustains. `Up to 10 Gigabit` is a burst, so the cards' baselines count there. An old type's
 * `Moderate` is no figure at all.
 */
function networkBandwidth({ NetworkPerformance = '', NetworkCards = [] }: NetworkInfo): number | undefined {
  const [, cards = 1, gigabits] = /^(?:(\d+)x )?([\d.]+) Gigabit$/.exec(NetworkPerformance) ?? [];
  if (gigabits) return thousands(Number(cards) * Number(gigabits));
  if (!NetworkPerformance.startsWith('Up to')) return undefined;
  return thousands(NetworkCards.reduce((total, card) => total + (card.BaselineBandwidthInGbps ?? 0), 0));
}

/** A slice of a GPU has the count 0, and its own share of the memory. */
function gpuFacts({ GpuInfo }: InstanceTypeInfo): Facts {
  const [gpu] = GpuInfo?.Gpus ?? [];
  return {
    [Label.gpuName]: kebab(gpu?.Name),
    [Label.gpuManufacturer]: kebab(gpu?.Manufacturer),
    [Label.gpuCount]: gpu && ((gpu.GpuPartitionSize ?? 1) < 1 ? 0 : gpu.Count),
    [Label.gpuMemory]: gpu?.MemoryInfo?.SizeInMiB,
  };
}

function acceleratorFacts({ NeuronInfo, InferenceAcceleratorInfo }: InstanceTypeInfo): Facts {
  const [neuron] = NeuronInfo?.NeuronDevices ?? [];
  const device = neuron ? { ...neuron, Manufacturer: 'AWS' } : InferenceAcceleratorInfo?.Accelerators?.[0];
  return {
    [Label.acceleratorName]: kebab(device?.Name),
    [Label.acceleratorManufacturer]: kebab(device?.Manufacturer),
    [Label.acceleratorCount]: device?.Count,
  };
}

/** The labels that follow from EC2's description of a type, and not from its name or its resources. */
export function hardwareLabels(info: InstanceTypeInfo): Labels {
  const { ProcessorInfo: cpu, NetworkInfo: network = {}, EbsInfo: ebs, InstanceStorageInfo: disks } = info;
  const facts: Facts = {
    // Bare metal has the empty value, which `NotIn [""]` relies on.
    [Label.hypervisor]: info.Hypervisor ?? '',
    [Label.cpuManufacturer]: kebab(cpu?.Manufacturer),
    [Label.cpuClockSpeed]: thousands(cpu?.SustainedClockSpeedInGhz),
    [Label.localNvme]: disks?.NvmeSupport === 'unsupported' ? undefined : disks?.TotalSizeInGB,
    [Label.networkBandwidth]: networkBandwidth(network),
    [Label.ebsBandwidth]:
      ebs?.EbsOptimizedSupport === 'default' ? ebs.EbsOptimizedInfo?.MaximumBandwidthInMbps : undefined,
    [Label.encryptionInTransit]: network.EncryptionInTransitSupported ?? false,
    [Label.nitroSandbox]: info.NitroEnclavesSupport === 'supported',
    [Label.flex]: info.InstanceType?.includes('-flex.') ?? false,
    ...gpuFacts(info),
    ...acceleratorFacts(info),
  };
  return Object.fromEntries(
    Object.entries(facts).flatMap(([key, value]) => (value === undefined ? [] : [[key, String(value)]])),
  );
}
