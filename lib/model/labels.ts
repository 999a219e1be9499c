export type Labels = Readonly<Record<string, string>>;

export const GROUP = 'updraft.dev';

export const Label = {
  managed: 'updraft.dev/managed',
  nodePool: 'updraft.dev/nodepool',
  nodeClaim: 'updraft.dev/nodeclaim',
  /** The group that a node belongs to, where Updraft only scales one. */
  nodeGroup: 'updraft.dev/node-group',
  capacityType: 'updraft.dev/capacity-type',
  cpu: 'updraft.dev/instance-cpu',
  memory: 'updraft.dev/instance-memory',
  family: 'updraft.dev/instance-family',
  category: 'updraft.dev/instance-category',
  generation: 'updraft.dev/instance-generation',
  size: 'updraft.dev/instance-size',
  gpuCount: 'updraft.dev/instance-gpu-count',
  gpuName: 'updraft.dev/instance-gpu-name',
  gpuManufacturer: 'updraft.dev/instance-gpu-manufacturer',
  /** MiB of one GPU. */
  gpuMemory: 'updraft.dev/instance-gpu-memory',
  /** On Azure: cuda, cuda-470, grid, grid-v20 or amdgpu. */
  gpuDriver: 'updraft.dev/instance-gpu-driver',
  acceleratorName: 'updraft.dev/instance-accelerator-name',
  acceleratorManufacturer: 'updraft.dev/instance-accelerator-manufacturer',
  acceleratorCount: 'updraft.dev/instance-accelerator-count',
  cpuManufacturer: 'updraft.dev/instance-cpu-manufacturer',
  cpuClockSpeed: 'updraft.dev/instance-cpu-sustained-clock-speed-mhz',
  hypervisor: 'updraft.dev/instance-hypervisor',
  /** GB of all local NVMe disks. */
  localNvme: 'updraft.dev/instance-local-nvme',
  /** Both bandwidths are in Mbit/s. */
  networkBandwidth: 'updraft.dev/instance-network-bandwidth',
  ebsBandwidth: 'updraft.dev/instance-ebs-bandwidth',
  encryptionInTransit: 'updraft.dev/instance-encryption-in-transit-supported',
  flex: 'updraft.dev/instance-capability-flex',
  /** Whether the type supports Nitro Enclaves. */
  nitroSandbox: 'updraft.dev/nitro-sandbox',
  tenancy: 'updraft.dev/instance-tenancy',
  placementGroupId: 'updraft.dev/placement-group-id',
  reservationId: 'updraft.dev/capacity-reservation-id',
  reservationType: 'updraft.dev/capacity-reservation-type',
  reservationInterruptible: 'updraft.dev/capacity-reservation-interruptible',
  efaCount: 'updraft.dev/instance-efa-count',
  /** `true` where EFAs are attached. */
  efa: 'updraft.dev/efa',
  instanceType: 'node.kubernetes.io/instance-type',
  zone: 'topology.kubernetes.io/zone',
  zoneId: 'topology.k8s.aws/zone-id',
  region: 'topology.kubernetes.io/region',
  arch: 'kubernetes.io/arch',
  os: 'kubernetes.io/os',
  hostname: 'kubernetes.io/hostname',
} as const;

/**
 * Karpenter's keys for an Azure size. They are no twins of Updraft's labels, since their values are spelled otherwise:
 * `Standard_NC24ads_A100_v4` is of family `N` and series `NCads_v4` here. Only Azure's sizes have them.
 */
export const SkuLabel = {
  name: 'karpenter.azure.com/sku-name',
  family: 'karpenter.azure.com/sku-family',
  series: 'karpenter.azure.com/sku-series',
  version: 'karpenter.azure.com/sku-version',
  cpu: 'karpenter.azure.com/sku-cpu',
  memory: 'karpenter.azure.com/sku-memory',
  gpuName: 'karpenter.azure.com/sku-gpu-name',
  gpuManufacturer: 'karpenter.azure.com/sku-gpu-manufacturer',
  gpuCount: 'karpenter.azure.com/sku-gpu-count',
  acceleratedNetworking: 'karpenter.azure.com/sku-networking-accelerated',
  premiumStorage: 'karpenter.azure.com/sku-storage-premium-capable',
  ephemeralDisk: 'karpenter.azure.com/sku-storage-ephemeralos-maxsize',
  placementScope: 'karpenter.azure.com/placement-scope',
} as const;

export const SKU_LABELS: readonly string[] = Object.values(SkuLabel);

/** On the pod that keeps other pods off a closed node. */
export const FENCE_LABEL = 'updraft.dev/fence';

/** The service controller reads only the key. The value tells Updraft's label from one that a user set. */
export const NO_LOAD_BALANCERS = {
  key: 'node.kubernetes.io/exclude-from-external-load-balancers',
  value: 'updraft',
};

/** On the pods of the chart's failsafe, which open nodes while Updraft is down. */
export const FAILSAFE_LABEL = 'updraft.dev/failsafe';

/**
 * A scheduler calls an extender only for pods that name one of its `managedResources`. The webhook names this one with
 * a quantity of zero, which asks nothing of a node, so the pod runs under any scheduler.
 */
export const EXTENDER_RESOURCE = 'updraft.dev/extender';

export const WELL_KNOWN_LABELS: readonly string[] = [...Object.values(Label), ...SKU_LABELS];

/** Only a machine in a capacity reservation has these, and it loses them when that ends. */
export const RESERVATION_LABELS: readonly string[] = [
  Label.reservationId,
  Label.reservationType,
  Label.reservationInterruptible,
];

export const CAPACITY_TYPES = ['reserved', 'spot', 'on-demand'] as const;
export type CapacityType = (typeof CAPACITY_TYPES)[number];

/** Reads a label safely: `constructor` is a valid key. */
export function labelValue(labels: Labels, key: string): string | undefined {
  const value = labels[key];
  return typeof value === 'string' ? value : undefined;
}

export function isUpdraftKey(key: string): boolean {
  return key.startsWith(`${GROUP}/`);
}

/** The keys by which one other autoscaler says what Updraft's labels say. */
export interface Dialect {
  readonly domain: string;
  /** Each twin's key, with the key of Updraft's label. The first is the anchor, which every node must have a value for. */
  readonly twins: readonly (readonly [twin: string, source: string])[];
  /** The kind of node class whose nodes always carry these keys, or `*` for all. Others do if their pool uses one. */
  readonly classKind?: string;
}

const EC2_LABELS = [
  Label.cpu,
  Label.memory,
  Label.category,
  Label.family,
  Label.generation,
  Label.size,
  Label.cpuManufacturer,
  Label.cpuClockSpeed,
  Label.gpuCount,
  Label.gpuName,
  Label.gpuManufacturer,
  Label.gpuMemory,
  Label.acceleratorCount,
  Label.acceleratorName,
  Label.acceleratorManufacturer,
  Label.hypervisor,
  Label.localNvme,
  Label.networkBandwidth,
  Label.ebsBandwidth,
  Label.encryptionInTransit,
  Label.flex,
  Label.tenancy,
  Label.placementGroupId,
  Label.reservationId,
  Label.reservationType,
  Label.reservationInterruptible,
];

function withSameNames(domain: string, sources: readonly string[], classKind?: string): Dialect {
  return { domain, classKind, twins: sources.map((source) => [source.replace(GROUP, domain), source]) };
}

export const KARPENTER_POOL_LABEL = 'karpenter.sh/nodepool';
export const AUTO_MODE_DOMAIN = 'eks.amazonaws.com';

export const DIALECTS: readonly Dialect[] = [
  withSameNames('karpenter.sh', [Label.nodePool, Label.capacityType], '*'),
  withSameNames('karpenter.k8s.aws', [...EC2_LABELS, Label.nitroSandbox], 'EC2NodeClass'),
  withSameNames(AUTO_MODE_DOMAIN, EC2_LABELS),
];

const TWIN_SOURCES = new Map(DIALECTS.flatMap(({ twins }) => twins));

/** The label of Updraft's of which this key is a twin, if it is one. */
export const twinSource = (key: string): string | undefined => TWIN_SOURCES.get(key);

/**
 * Translates a key of Karpenter's or Auto Mode's to Updraft's. One of Karpenter's is translated whether or not Updraft
 * sets that label, but Auto Mode shares its domain with labels that users set, such as `eks.amazonaws.com/nodegroup`.
 */
export function canonicalKey(key: string): string {
  return twinSource(key) ?? key.replace(/^karpenter\.(sh|k8s\.aws)\//, `${GROUP}/`);
}

export function canonicalLabels(labels: Labels): Labels {
  return Object.fromEntries(Object.entries(labels).map(([key, value]) => [canonicalKey(key), value]));
}
