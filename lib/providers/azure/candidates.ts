import { labelsFromHardware, type InstanceType, type Offering } from '../../capacity/instance-type.ts';
import { Label, SkuLabel } from '../../model/labels.ts';
import { gpuOf } from './gpus.ts';
import { gpuLabelsOf, labelsFromName } from './hardware-labels.ts';
import { withSkuLabels } from './karpenter-labels.ts';
import { NO_ZONE } from './names.ts';
import type { AzurePriceList } from './prices.ts';
import type { Size, Sizes } from './sizes.ts';

/** A type before the class has had its say. */
export interface SizeCandidate {
  readonly type: InstanceType;
  /** Absent when Azure was not asked, or does not list a catalog's type. */
  readonly size?: Size;
}

/** The kubelet's default. Pods take no address of the subnet, so the interface sets no limit. */
const USUAL_MAX_PODS = 110;

/** A VM outside any zone cannot attach a zonal disk and defeats a spread over zones, so a pool must ask for it. */
function placesOf({ zones, zoneless }: Size): Pick<Offering, 'zone' | 'askedForBy'>[] {
  const usual = zones.map((zone) => ({ zone }));
  if (!zoneless || zones.includes(NO_ZONE)) return usual;
  return [...usual, { zone: NO_ZONE, askedForBy: [Label.zone, SkuLabel.placementScope] }];
}

function typeOf(size: Size, prices: AzurePriceList): InstanceType {
  const { name, cpus, memory, gpus, spot } = size;
  const gpu = gpus > 0 ? gpuOf(name) : undefined;
  const capacity = {
    cpu: cpus * 1000,
    memory,
    pods: USUAL_MAX_PODS,
    ...(gpu && { [`${gpu.maker}.com/gpu`]: gpus }),
  };
  const offerings = (spot ? (['on-demand', 'spot'] as const) : (['on-demand'] as const)).flatMap(
    (capacityType) => {
      const price = prices(name, capacityType);
      const cost = price === undefined ? { price: 0, priceUnknown: true as const } : { price };
      return placesOf(size).map((place): Offering => ({ ...place, capacityType, ...cost }));
    },
  );
  const labels = {
    ...labelsFromHardware(name, capacity),
    ...labelsFromName(name),
    ...gpuLabelsOf(name, capacity),
    [Label.arch]: size.arch,
  };
  return withSkuLabels({ name, labels, capacity, overhead: {}, offerings }, size);
}

export function liveSizes(sizes: Sizes, prices: AzurePriceList): SizeCandidate[] {
  return [...sizes.values()].map((size) => ({ size, type: typeOf(size, prices) }));
}

/** A catalog's figures stand, but it cannot offer what Azure would refuse. */
export function catalogSizes(
  catalog: readonly InstanceType[],
  location: string,
  sizes: Sizes | undefined,
): SizeCandidate[] {
  const inRegion = new RegExp(`^${location}-\\d+$`);
  return catalog.map((entry) => {
    const size = sizes?.get(entry.name);
    const offerings = entry.offerings.filter(({ zone, capacityType }) => {
      if (capacityType === 'reserved' || (capacityType === 'spot' && size?.spot === false)) return false;
      if (zone === NO_ZONE) return size?.zoneless !== false;
      return size ? size.zones.includes(zone) : inRegion.test(zone);
    });
    const labels = {
      ...labelsFromName(entry.name),
      ...gpuLabelsOf(entry.name, entry.capacity),
      ...entry.labels,
      ...(size && { [Label.arch]: size.arch }),
    };
    return { size, type: withSkuLabels({ ...entry, labels, offerings }, size) };
  });
}
