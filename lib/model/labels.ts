export type Labels = Readonly<Record<string, string>>;

export const GROUP = 'updraft.dev';

export const Label = {
  managed: 'updraft.dev/managed',
  nodePool: 'updraft.dev/nodepool',
  nodeClaim: 'updraft.dev/nodeclaim',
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

export const WELL_KNOWN_LABELS: readonly string[] = Object.values(Label);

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

/** Translates a label key of Karpenter's to Updraft's equivalent, whether or not Updraft sets that label. */
export function canonicalKey(key: string): string {
  return key.replace(/^karpenter\.(sh|k8s\.aws)\//, `${GROUP}/`);
}

export function canonicalLabels(labels: Labels): Labels {
  return Object.fromEntries(Object.entries(labels).map(([key, value]) => [canonicalKey(key), value]));
}
