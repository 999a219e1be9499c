import type { CpuOptionsRequest } from '@aws-sdk/client-ec2';
import type { Ec2Spec } from '../../api/ec2-node-class.ts';
import { eniMaxPods } from '../../capacity/eks-overhead.ts';
import type { InstanceType } from '../../capacity/instance-type.ts';
import { podLimit } from '../reservations.ts';
import type { Hardware } from './hardware.ts';
import { onCard, type InterfaceLayout } from './layout.ts';
import type { Ec2Settings } from './settings.ts';

export interface CpuPlan {
  readonly cpus: number;
  /** Absent when the class asks for nothing, or for what the type has anyway and cannot be told. */
  readonly request?: CpuOptionsRequest;
}

/** The class's options over the template's, or why the type cannot run with them. */
export function cpuPlan({ spec, template }: Ec2Settings, hardware: Hardware): CpuPlan | string {
  const inTemplate = template?.data.CpuOptions ?? {};
  const { coreCount = inTemplate.CoreCount, threadsPerCore = inTemplate.ThreadsPerCore } =
    spec.cpuOptions ?? {};
  const AmdSevSnp = spec.cpuOptions?.amdSevSnp ?? inTemplate.AmdSevSnp;
  if (AmdSevSnp === 'enabled' && !hardware.sevSnp) return 'has no AMD SEV-SNP';
  const NestedVirtualization = spec.cpuOptions?.nestedVirtualization ?? inTemplate.NestedVirtualization;
  if (NestedVirtualization === 'enabled' && !hardware.nestedVirtualization)
    return 'has no nested virtualization';

  const [cores, threads] = [coreCount ?? hardware.cores, threadsPerCore ?? hardware.threadsPerCore];
  const isDefault = cores === hardware.cores && threads === hardware.threadsPerCore;
  const canBeTold =
    (hardware.validCores?.includes(cores) ?? cores <= hardware.cores) &&
    (hardware.validThreads?.includes(threads) ?? threads <= hardware.threadsPerCore);
  const templateTells = inTemplate.CoreCount !== undefined || inTemplate.ThreadsPerCore !== undefined;
  if (!canBeTold && (!isDefault || templateTells))
    return `cannot run with ${cores} cores of ${threads} threads`;

  // EC2 takes the two counts only together.
  const counts =
    canBeTold && (coreCount ?? threadsPerCore) ? { CoreCount: cores, ThreadsPerCore: threads } : undefined;
  const isAsked = counts ?? spec.cpuOptions?.amdSevSnp ?? spec.cpuOptions?.nestedVirtualization;
  const request = isAsked ? { ...inTemplate, ...counts, AmdSevSnp, NestedVirtualization } : undefined;
  return { cpus: cores * threads, request };
}

/** The kubelet's default. */
const USUAL_MAX_PODS = 110;

/** The VPC CNI takes addresses from the first card alone. Undefined when that card is not known. */
function addressablePods(spec: Ec2Spec, hardware: Hardware, layout: InterfaceLayout): number | undefined {
  const [[most] = [], addresses] = [hardware.cards, hardware.addressesPerInterface];
  if (!most || !addresses) return undefined;
  const usable = most - spec.reservedENIs - (onCard(layout, 0).length - 1);
  return usable > 0 ? eniMaxPods(usable, addresses, spec.hostNetworkPods) : 0;
}

/** The most pods on IPv4. A catalog's figure stands, but for what the class's own interfaces take from it. */
export function maxPods(
  spec: Ec2Spec,
  hardware: Hardware,
  layout: InterfaceLayout,
  cpus: number,
  entry?: InstanceType,
): number {
  const addressable = addressablePods(spec, hardware, layout);
  const takesInterfaces = spec.reservedENIs > 0 || onCard(layout, 0).length > 1;
  const listed = entry?.capacity.pods;
  const byType =
    listed && takesInterfaces ? Math.min(listed, addressable ?? listed) : (listed ?? addressable);
  return podLimit(spec.kubelet, byType ?? USUAL_MAX_PODS, cpus);
}

/** EKS advises the kubelet's default up to 30 CPUs, and this many on larger types. */
const LARGE_TYPE = { cpus: 30, pods: 250 };
/** The kubelet reserves 11 MiB for every pod that it may run, so 110 would leave a small type no memory. */
const MEMORY_PER_POD = 64 * 2 ** 20;

/** On IPv6, one prefix has addresses for any number of pods. No type takes fewer than it does `onIpv4`. */
export function maxPodsOnIpv6(spec: Ec2Spec, { memory }: Hardware, cpus: number, onIpv4: number): number {
  const advised = cpus > LARGE_TYPE.cpus ? LARGE_TYPE.pods : USUAL_MAX_PODS;
  const affordable = Math.min(advised, Math.floor(memory / MEMORY_PER_POD));
  return podLimit(spec.kubelet, Math.max(affordable, onIpv4), cpus);
}
