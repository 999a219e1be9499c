import type { DeviceGroup } from '../api/device-fields.ts';
import type { InstanceCatalog } from '../api/instance-catalog.ts';
import { Label, type CapacityType, type Labels } from '../model/labels.ts';
import { parseResources, type Resources } from '../model/resources.ts';
import type { AttachLimits } from '../model/storage.ts';
import type { Taint } from '../model/taints.ts';
import type { NodeGroup } from './node-group.ts';
import type { Revision } from './revision.ts';

export interface Offering {
  readonly zone: string;
  readonly capacityType: CapacityType;
  /** Dollars an hour, before overlays. */
  readonly price: number;
  /** The provider knows no price, and `price` is 0 or the most that it can be. Such an offering is a last resort, never free. */
  readonly priceUnknown?: true;
  /** How many more machines can be launched from it, as in a capacity reservation. Absent means no limit. */
  readonly available?: number;
  /** Labels that depend on where or how a machine is bought, such as the id of its zone or reservation. */
  readonly labels?: Labels;
  /** For spot that the cloud says is scarce: the share of its price that is worth paying to avoid it. */
  readonly risk?: number;
  /** Only a pool that lists its value of one of these labels has it. */
  readonly askedForBy?: readonly string[];
  /** Why none may be launched. It is still listed, so that its running machines keep their price. */
  readonly withheld?: string;
}

/** A machine type as a provider describes it, with no pool or overlay applied. */
export interface InstanceType {
  readonly name: string;
  /** Tells apart two ways of launching one type. */
  readonly variant?: string;
  readonly labels: Labels;
  readonly capacity: Resources;
  /** All that the system takes from `capacity`, but for hugepages and the file system's share of the disk. */
  readonly overhead: Resources;
  /** What the kubelet is known to withhold. It counts where a catalog's `overhead` is lower. */
  readonly leastOverhead?: Resources;
  readonly offerings: readonly Offering[];
  /** Dollars an hour for the disks that come with each machine, on top of any offering's price. */
  readonly diskPrice?: number;
  readonly attachLimits?: AttachLimits;
  /** What a catalog says that DRA drivers will publish. */
  readonly devices?: readonly DeviceGroup[];
  /** The parts that differ between types, such as the image for an architecture. */
  readonly revision?: Revision;
  /** Set if its machines come from a group that Updraft only scales. */
  readonly group?: NodeGroup;
}

/** What a node class can launch. */
export interface ResolvedClass {
  readonly instanceTypes: readonly InstanceType[];
  /** Names the image and boot settings. Figures learned under one value are not used under another. */
  readonly bootProfile: string;
  /** A machine that was launched under another revision has drifted. */
  readonly revision?: Revision;
  /** Why the class cannot launch a type that its cloud has, by the type's name. */
  readonly leftOut?: Readonly<Record<string, string>>;
  /** Every node of the class boots with these, and something other than Updraft lifts them. */
  readonly startupTaints?: readonly Taint[];
  /** What the user should know, though the class works. Its Ready condition says these. */
  readonly notes?: readonly string[];
  /** Fields for the class's status, which show what its selectors matched. */
  readonly status?: Readonly<Record<string, unknown>>;
  /** Why its machines' boot data cannot carry an overlay's hugepages or pod limit, if so. A group's never can. */
  readonly fixedBoot?: string | undefined;
  /** Why no machine may be launched or ended just now. */
  readonly paused?: string;
}

type TypeRef = { readonly instanceType: string; readonly variant?: string };

export function findType({ instanceTypes }: ResolvedClass, ref: TypeRef): InstanceType | undefined {
  return instanceTypes.find(({ name, variant }) => name === ref.instanceType && variant === ref.variant);
}

/** Returns the revision that a machine of this type would be launched with now. */
export function presentRevision(resolved: ResolvedClass, ref: TypeRef): Revision {
  return { ...resolved.revision, ...findType(resolved, ref)?.revision };
}

const DEFAULT_MAX_PODS = 110;
const MEBIBYTE = 2 ** 20;

export function labelsFromHardware(name: string, capacity: Resources): Labels {
  const gpus = capacity['nvidia.com/gpu'] ?? capacity['amd.com/gpu'];
  const efas = capacity['vpc.amazonaws.com/efa'];
  // In `u-6tb1.metal`, the memory comes between the category and the generation.
  const [, family, category, generation, size] =
    /^(([a-z]+)(?:-\d+tb)?(\d+)[a-z\d-]*)\.([a-z\d-]+)$/.exec(name) ?? [];
  const labels = {
    [Label.arch]: 'amd64',
    [Label.os]: 'linux',
    [Label.cpu]: String(Math.ceil((capacity.cpu ?? 0) / 1000)),
    [Label.memory]: String(Math.floor((capacity.memory ?? 0) / MEBIBYTE)),
    [Label.gpuCount]: gpus ? String(gpus) : undefined,
    [Label.efaCount]: efas ? String(efas) : undefined,
    [Label.family]: family,
    [Label.category]: category,
    [Label.generation]: generation,
    [Label.size]: size,
  };
  return Object.fromEntries(Object.entries(labels).flatMap(([key, value]) => (value ? [[key, value]] : [])));
}

export function catalogTypes(catalog: Pick<InstanceCatalog, 'spec'>): InstanceType[] {
  return catalog.spec.instanceTypes.map((entry) => {
    const capacity = { pods: DEFAULT_MAX_PODS, ...parseResources(entry.capacity) };
    return {
      name: entry.name,
      labels: { ...labelsFromHardware(entry.name, capacity), ...entry.labels },
      capacity,
      overhead: parseResources(entry.overhead),
      attachLimits: entry.attachLimits,
      ...(entry.devices && { devices: entry.devices }),
      ...(entry.diskPrice !== undefined && { diskPrice: Number(entry.diskPrice) }),
      offerings: entry.offerings.map(({ price, ...offering }): Offering =>
        price === undefined
          ? { ...offering, price: 0, priceUnknown: true }
          : { ...offering, price: Number(price) },
      ),
    };
  });
}
