// Hardware figures are EC2's. Prices are close to us-east-1's, but made up where they need to differ.
const steps = (step, last, first = step) =>
  Array.from({ length: (last - first) / step + 1 }, (_, index) => first + index * step);
const gpus = (Manufacturer, Name, Count, SizeInMiB) => ({
  GpuInfo: { Gpus: [{ Manufacturer, Name, Count, MemoryInfo: { SizeInMiB } }] },
});
const TRAINIUM = { NeuronInfo: { NeuronDevices: [{ Name: 'Trainium', Count: 16, CoreInfo: { Count: 2 } }] } };
const ARM = { arch: 'arm64', threads: 1, maker: 'AWS' };
const SEV = { maker: 'AMD', features: ['amd-sev-snp'] };

// prettier-ignore
const ROWS = [
  // name, vCPUs, GiB, valid cores, interfaces a card, addresses an interface, price, the rest
  ['t3.medium', 2, 4, [1], 3, 6, 0.0416, { burstable: true }],
  ['m5.large', 2, 8, [1], 3, 10, 0.096],
  ['m5.xlarge', 4, 16, [2], 4, 15, 0.192],
  ['m5.2xlarge', 8, 32, [2, 4], 4, 15, 0.384],
  ['m5.metal', 96, 384, undefined, 15, 50, 4.608, { metal: true }],
  ['m6a.large', 2, 8, [1], 3, 10, 0.0864, SEV],
  ['m6a.xlarge', 4, 16, [1, 2], 4, 15, 0.1728, SEV],
  ['c6a.2xlarge', 8, 16, steps(1, 4), 4, 15, 0.306, SEV],
  ['m7g.large', 2, 8, [1, 2], 3, 10, 0.0816, ARM],
  ['c7g.xlarge', 4, 8, steps(1, 4), 4, 15, 0.145, ARM],
  ['c5n.9xlarge', 36, 96, steps(2, 18), 8, 30, 1.944, { efas: 1 }],
  ['g5.xlarge', 4, 16, undefined, 4, 15, 1.006, { maker: 'AMD', devices: gpus('NVIDIA', 'A10G', 1, 22888) }],
  ['dl1.24xlarge', 96, 768, steps(2, 48), 15, 50, 13.10904, { cards: 4, efas: 4, devices: gpus('Habana', 'Gaudi HL-205', 8, 32768) }],
  ['p4d.24xlarge', 96, 1152, steps(2, 48), 15, 50, 21.957642, { cards: 4, efas: 4, devices: gpus('NVIDIA', 'A100', 8, 40960) }],
  ['p5.48xlarge', 192, 2048, steps(12, 96), 2, 50, 55.04, { maker: 'AMD', cards: 32, efas: 32, devices: gpus('NVIDIA', 'H100', 8, 81920) }],
  ['p6-b300.48xlarge', 192, 4096, steps(2, 96, 4), 4, 50, 142.416, { cards: 17, efas: 16, devices: gpus('NVIDIA', 'B300', 8, 275040) }],
  ['trn1.32xlarge', 128, 512, steps(2, 64), 5, 50, 21.5, { cards: 8, efas: 8, devices: TRAINIUM }],
  ['trn1n.32xlarge', 128, 512, steps(2, 64), 5, 50, 24.78, { cards: 16, efas: 16, devices: TRAINIUM }],
];

const L4_SLICE = { Count: 0, LogicalGpuCount: 1, GpuPartitionSize: 0.125, MemoryInfo: { SizeInMiB: 2861 } };
const G6F = { GpuInfo: { Gpus: [{ Manufacturer: 'NVIDIA', Name: 'L4', ...L4_SLICE }] } };
const INF2 = { NeuronInfo: { NeuronDevices: [{ Name: 'Inferentia2', Count: 1, CoreInfo: { Count: 2 } }] } };
/** EC2's guide, "Maximize network bandwidth on Amazon EC2 instances with multiple network cards". */
const p6eCard = (index) => {
  if (index % 2 === 1) return { MaximumNetworkInterfaces: 1, takes: ['efa-only'] };
  return { takes: index === 0 ? ['interface'] : ['interface', 'efa', 'efa-only'] };
};

// prettier-ignore
const EXTRA_ROWS = [
  ['a1.large', 2, 4, undefined, 3, 10, 0.051, ARM],
  ['c4.large', 2, 3.75, [1], 3, 10, 0.1, { hypervisor: 'xen', performance: 'Moderate' }],
  ['m3.large', 2, 7.5, [1], 3, 10, 0.133, { hypervisor: 'xen', performance: 'Moderate', ipv6: false, disks: [32, 'unsupported'] }],
  ['m8i.large', 2, 8, [1], 3, 20, 0.10584, { features: ['nested-virtualization'] }],
  ['i4i.large', 2, 16, [1], 3, 10, 0.172, { disks: [468], volumes: [26, 'shared'] }],
  ['i4i.xlarge', 4, 32, [1, 2], 4, 15, 0.343, { disks: [937], volumes: [26, 'shared'] }],
  ['g6f.large', 2, 8, [1], 2, 10, 0.202, { maker: 'AMD', disks: [100], volumes: [32, 'dedicated'], devices: G6F }],
  ['inf2.xlarge', 4, 16, [1, 2], 4, 15, 0.7582, { maker: 'AMD', devices: INF2 }],
  ['hpc6id.32xlarge', 64, 1024, steps(2, 64, 4), 1, 50, 5.7, { threads: 1, cards: 2, efas: 2, disks: [15200], performance: '200 Gigabit' }],
  ['p6e-gb200.36xlarge', 144, 960, undefined, 4, 50, 42.328, { ...ARM, cards: 17, efas: 16, card: p6eCard, devices: gpus('NVIDIA', 'B200', 4, 189440) }],
];

/**
 * As DescribeInstanceTypes gives them, with notes that the wire does not show: `price`, and on each card `takes`, its
 * interface types, and `efa`, whether an EFA is among them.
 */
export const instanceTypes = () => ROWS.map(described);

/** Types that an account has only if a test adds them, as in `aws.types.push(...extraTypes('a1.large'))`. */
export const extraTypes = (...names) =>
  names.map((name) => described(EXTRA_ROWS.find(([each]) => each === name)));

function described([InstanceType, cpus, gibibytes, ValidCores, interfaces, addresses, price, rest = {}]) {
  const { arch = 'x86_64', threads = 2, maker = 'Intel', cards = 1, efas = 0, metal = false } = rest;
  return {
    InstanceType,
    price,
    CurrentGeneration: true,
    BareMetal: metal,
    BurstablePerformanceSupported: rest.burstable ?? false,
    Hypervisor: metal ? undefined : (rest.hypervisor ?? 'nitro'),
    SupportedUsageClasses: ['on-demand', 'spot'],
    SupportedRootDeviceTypes: ['ebs'],
    SupportedVirtualizationTypes: ['hvm'],
    ProcessorInfo: {
      Manufacturer: maker,
      SupportedArchitectures: [arch],
      SupportedFeatures: rest.features,
    },
    VCpuInfo: {
      DefaultVCpus: cpus,
      DefaultCores: cpus / threads,
      DefaultThreadsPerCore: threads,
      ValidCores,
      ValidThreadsPerCore: ValidCores && steps(1, threads),
    },
    MemoryInfo: { SizeInMiB: gibibytes * 1024 },
    PlacementGroupInfo: {
      SupportedStrategies: [...(rest.burstable ? [] : ['cluster']), 'partition', 'spread'],
    },
    NetworkInfo: {
      DefaultNetworkCardIndex: 0,
      MaximumNetworkCards: cards,
      MaximumNetworkInterfaces: cards * interfaces,
      Ipv4AddressesPerInterface: addresses,
      Ipv6Supported: rest.ipv6 ?? true,
      NetworkPerformance: rest.performance,
      EfaSupported: efas > 0,
      EfaInfo: efas > 0 ? { MaximumEfaInterfaces: efas } : undefined,
      NetworkCards: Array.from({ length: cards }, (_, NetworkCardIndex) => {
        const efa = NetworkCardIndex >= cards - efas;
        const takes = efa ? ['interface', 'efa', 'efa-only'] : ['interface'];
        return {
          NetworkCardIndex,
          MaximumNetworkInterfaces: interfaces,
          efa,
          takes,
          ...rest.card?.(NetworkCardIndex),
        };
      }),
    },
    InstanceStorageInfo: rest.disks && {
      TotalSizeInGB: rest.disks[0],
      NvmeSupport: rest.disks[1] ?? 'required',
    },
    EbsInfo: rest.volumes && { MaximumEbsAttachments: rest.volumes[0], AttachmentLimitType: rest.volumes[1] },
    ...rest.devices,
  };
}
