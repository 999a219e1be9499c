// Workloads that were written for Karpenter or AKS's node auto-provisioning select sizes by `karpenter.azure.com/*`.
// The values are those of `computeRequirements` in Azure/karpenter-provider-azure, which reads names with Azure/skewer.
import type { InstanceType } from '../../capacity/instance-type.ts';
import { Label, SkuLabel, type Labels } from '../../model/labels.ts';
import { NO_ZONE } from './names.ts';
import type { Size } from './sizes.ts';

/** The letters before the CPUs, the features after them, and the parts that follow. */
const NAME = /^[A-Za-z]+_([A-Z]+)\d+(?:-\d+)?([A-Za-z]*)(.*)$/;

/** `Standard_NC24ads_A100_v4` is of family N, series NCads_v4 and version 4, and its accelerator is A100. */
function readName(name: string): { labels: Labels; accelerator?: string } {
  const [, letters, features, rest = ''] = NAME.exec(name) ?? [];
  if (!letters) return { labels: {} };
  const parts = rest.split('_');
  // A version has one digit, which tells it from the GPUs V620 and V710.
  const version = parts.findLast((part) => /^v\d$/i.test(part));
  return {
    labels: {
      [SkuLabel.family]: letters.charAt(0),
      [SkuLabel.series]: `${letters}${features}${version ? `_${version}` : ''}`,
      [SkuLabel.version]: version?.slice(1) ?? '1',
    },
    accelerator: parts.find((part) => part !== version && /^[A-Z]+\d/.test(part)),
  };
}

function gpuLabels({ capacity, labels }: InstanceType, accelerator: string | undefined): Labels {
  const maker = ['nvidia', 'amd'].find((each) => capacity[`${each}.com/gpu`]);
  if (!maker) return { [SkuLabel.gpuCount]: '0' };
  const name = accelerator ?? labels[Label.gpuName]?.toUpperCase();
  return {
    [SkuLabel.gpuCount]: String(capacity[`${maker}.com/gpu`]),
    [SkuLabel.gpuManufacturer]: maker,
    ...(name && { [SkuLabel.gpuName]: name }),
  };
}

function capabilityLabels({ acceleratedNetworking, premiumDisks, localDisks }: Size): Labels {
  // Karpenter takes the first kind of disk that the size has, not the largest, and counts in decimal gigabytes.
  const bytes = localDisks.NvmeDisk || localDisks.CacheDisk || localDisks.ResourceDisk;
  return {
    [SkuLabel.acceleratedNetworking]: String(acceleratedNetworking),
    [SkuLabel.premiumStorage]: String(premiumDisks),
    ...(bytes && { [SkuLabel.ephemeralDisk]: String(Math.floor(bytes / 1e9)) }),
  };
}

/** Adds Karpenter's labels, of which a catalog's own stand. With no `size`, those that only Azure knows are absent. */
export function withSkuLabels(type: InstanceType, size: Size | undefined): InstanceType {
  const { labels: named, accelerator } = readName(type.name);
  const [cpu, memory] = [type.labels[Label.cpu], type.labels[Label.memory]];
  return {
    ...type,
    labels: {
      [SkuLabel.name]: type.name,
      ...named,
      ...(cpu && { [SkuLabel.cpu]: cpu }),
      ...(memory && { [SkuLabel.memory]: memory }),
      ...gpuLabels(type, accelerator),
      ...(size && capabilityLabels(size)),
      ...type.labels,
    },
    offerings: type.offerings.map((offering) => ({
      ...offering,
      labels: {
        ...offering.labels,
        [SkuLabel.placementScope]: offering.zone === NO_ZONE ? 'regional' : 'zonal',
      },
    })),
  };
}
