// What NVIDIA's DRA driver publishes for the GPUs that EC2 and Azure offer. The attributes' names are those of
// cmd/gpu-kubelet-plugin/deviceinfo.go in NVIDIA/k8s-dra-driver-gpu.
import type { DeviceGroup } from '../api/device-fields.ts';
import { Label } from '../model/labels.ts';
import type { InstanceType } from './instance-type.ts';

const DRIVER = 'gpu.nvidia.com';

/** `mebibytes` is what the driver reports, which is less than the card's nominal size where ECC takes a share. */
type Card = readonly [
  productName: string,
  architecture: string,
  computeCapability: string,
  mebibytes: number,
];

/**
 * The first match counts. A pattern sees the GPU's name, its MiB as the cloud states them, and the instance type, since
 * clouds give one name to several cards.
 */
const CARDS: readonly (readonly [RegExp, ...Card])[] = [
  [/^t4 \d+ Standard_/, 'Tesla T4', 'Turing', '7.5.0', 16_384],
  [/^t4 /, 'Tesla T4', 'Turing', '7.5.0', 15_360],
  [/^t4g /, 'NVIDIA T4G', 'Turing', '7.5.0', 15_360],
  [/^a10g /, 'NVIDIA A10G', 'Ampere', '8.6.0', 23_028],
  [/^a10 24576 Standard_NV/, 'NVIDIA A10-24Q', 'Ampere', '8.6.0', 24_512],
  [/^l4 \d+ gr?6\./, 'NVIDIA L4', 'Ada Lovelace', '8.9.0', 23_034],
  [/^l40s /, 'NVIDIA L40S', 'Ada Lovelace', '8.9.0', 46_068],
  [/^a100 40960 /, 'NVIDIA A100-SXM4-40GB', 'Ampere', '8.0.0', 40_960],
  [/^a100 81920 Standard_NC/, 'NVIDIA A100 80GB PCIe', 'Ampere', '8.0.0', 81_920],
  [/^a100 81920 /, 'NVIDIA A100-SXM4-80GB', 'Ampere', '8.0.0', 81_920],
  [/^h100 \d+ Standard_NC/, 'NVIDIA H100 NVL', 'Hopper', '9.0.0', 95_830],
  [/^h100 /, 'NVIDIA H100 80GB HBM3', 'Hopper', '9.0.0', 81_559],
  [/^h200 /, 'NVIDIA H200', 'Hopper', '9.0.0', 143_771],
  [/^b200 \d+ p6-/, 'NVIDIA B200', 'Blackwell', '10.0.0', 183_359],
  [/^g?b200 /, 'NVIDIA GB200', 'Blackwell', '10.0.0', 189_471],
  [/^v100 32768 /, 'Tesla V100-SXM2-32GB', 'Volta', '7.0.0', 32_768],
  [/^v100 \d+ Standard_NC/, 'Tesla V100-PCIE-16GB', 'Volta', '7.0.0', 16_384],
  [/^v100 /, 'Tesla V100-SXM2-16GB', 'Volta', '7.0.0', 16_384],
];

/** For a part of a card, or a card whose product name is not known: what follows from the chip alone. */
const CHIPS: readonly (readonly [RegExp, architecture: string, computeCapability: string])[] = [
  [/^k80 /, 'Kepler', '3.7.0'],
  [/^m60 /, 'Maxwell', '5.2.0'],
  [/^p100 /, 'Pascal', '6.0.0'],
  [/^p40 /, 'Pascal', '6.1.0'],
  [/^a100 /, 'Ampere', '8.0.0'],
  [/^a10 /, 'Ampere', '8.6.0'],
  [/^l4 /, 'Ada Lovelace', '8.9.0'],
  [/^g?b300 /, 'Blackwell', '10.3.0'],
  [/^rtx-?pro/, 'Blackwell', '12.0.0'],
];

function factsOf({ name, labels }: InstanceType): Pick<DeviceGroup, 'attributes' | 'capacity'> {
  const stated = Number(labels[Label.gpuMemory]) || 0;
  const gpu = `${labels[Label.gpuName]} ${stated} ${name}`;
  const [, productName, cardArchitecture, cardCapability, mebibytes = stated] =
    CARDS.find(([pattern]) => pattern.test(gpu)) ?? [];
  const [, architecture = cardArchitecture, version = cardCapability] =
    CHIPS.find(([pattern]) => pattern.test(gpu)) ?? [];
  // A virtual GPU's brand depends on its licence.
  const brand = productName?.endsWith('Q') ? undefined : architecture === 'Volta' ? 'Tesla' : 'Nvidia';
  return {
    attributes: {
      type: 'gpu',
      ...(productName && { productName, ...(brand && { brand }) }),
      ...(architecture && { architecture }),
      ...(version && { cudaComputeCapability: { version } }),
    },
    capacity: mebibytes > 0 ? { memory: `${mebibytes}Mi` } : {},
  };
}

/**
 * Predicts the whole GPUs of a type that has `nvidia.com/gpu`. The driver's and CUDA's versions come with the machine
 * image, and ids and bus addresses with the machine, so those are known only once a node has published them.
 */
export function nvidiaDevices(type: InstanceType): DeviceGroup[] {
  const count = type.capacity['nvidia.com/gpu'] ?? 0;
  return count > 0 ? [{ driver: DRIVER, count, ...factsOf(type) }] : [];
}
