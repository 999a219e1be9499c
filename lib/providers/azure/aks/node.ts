// What the planner and the kubelet must agree on about an AKS node.
import type { AksSpec } from '../../../api/azure-node-class-fields.ts';
import { MOST_AKS_PODS, type AzureSpec } from '../../../api/azure-node-class.ts';
import type { Kubelet } from '../../../api/boot-fields.ts';
import type { InstanceType } from '../../../capacity/instance-type.ts';
import type { CapacityType, Labels } from '../../../model/labels.ts';
import type { Resources } from '../../../model/resources.ts';
import { plannedKubelet } from '../../reservations.ts';
import type { SizeExclusion } from '../exclusions.ts';
import { gpuOf } from '../gpus.ts';
import { minorOf, type AksCluster } from './cluster.ts';
import { subnetParts, type AksNetwork } from './network.ts';

const MEBIBYTE = 2 ** 20;
const LONGEST_LABEL = 63;
const NODE_SUBNET_PODS = 30;

/** The class's `aks`, with all that was read for it. */
export interface AksSettings extends AksNetwork {
  readonly spec: AksSpec;
  /** The class names no subnet, so new nodes go wherever the system pool is. */
  readonly followsSystemPool?: boolean;
  readonly cluster: AksCluster & { readonly securityGroupID: string };
}

function inDomain(labels: Readonly<Record<string, string | false | undefined>>): Labels {
  return Object.fromEntries(
    Object.entries(labels).flatMap(([key, value]) => (value ? [[`kubernetes.azure.com/${key}`, value]] : [])),
  );
}

/** As AKS shortens a group's name: a last character that no label may end in is followed or replaced by z. */
function clusterLabel(nodeResourceGroup: string): string {
  const short = nodeResourceGroup.replace(/[^\w.-]/g, '-').slice(0, LONGEST_LABEL);
  return /[-_.]$/.test(short) ? `${short.slice(0, LONGEST_LABEL - 1)}z` : short;
}

/** AKS's DaemonSets select nodes by these, and its overlay gives a node addresses only if it has them. */
export function aksLabels(
  { subnetID }: AzureSpec,
  aks: AksSettings,
  { name, capacity }: InstanceType,
): Labels {
  const { cluster } = aks;
  return inDomain({
    cluster: clusterLabel(cluster.nodeResourceGroup),
    role: 'agent',
    mode: 'user',
    'kubelet-identity-client-id': cluster.kubeletIdentity.clientId,
    'os-sku': aks.spec.imageFamily === 'AzureLinux' ? 'AzureLinux' : 'Ubuntu',
    'sku-cpu': String(Math.ceil((capacity.cpu ?? 0) / 1000)),
    'sku-memory': String(Math.round((capacity.memory ?? 0) / MEBIBYTE)),
    accelerator: gpuOf(name)?.maker === 'nvidia' && 'nvidia',
    'ebpf-dataplane': cluster.hasCilium && 'cilium',
    ...(cluster.podNetwork === 'overlay' && {
      'azure-cni-overlay': 'true',
      'podnetwork-type': 'overlay',
      'network-subnet': subnetParts(subnetID).subnet,
      'nodenetwork-vnetguid': aks.networkGuid,
      'network-stateless-cni': String(minorOf(cluster.version) >= 34),
    }),
  });
}

export function priorityLabels(capacityType: CapacityType): Labels {
  const priority = capacityType === 'spot' ? 'spot' : 'regular';
  return inDomain({ priority, scalesetpriority: priority });
}

export function usualPods({ cluster }: AksSettings): number {
  return cluster.podNetwork === 'node-subnet' ? NODE_SUBNET_PODS : MOST_AKS_PODS;
}

/**
 * With AKS's reservations where the class gives none: 60m for one CPU, 100m for two, 140m for four and 10m for each
 * further one; and 20Mi for each pod and 50Mi more, up to a quarter of the memory.
 */
export function aksKubelet(kubelet: Kubelet | undefined, capacity: Resources): Kubelet {
  const { cpu = 0, memory = 0, pods = 0 } = capacity;
  const cpus = Math.ceil(cpu / 1000);
  const kubeReserved = {
    cpu: `${Math.min(20 + 40 * cpus, 60 + 20 * cpus, 100 + 10 * cpus)}m`,
    memory: `${Math.min(20 * pods + 50, Math.floor(memory / MEBIBYTE / 4))}Mi`,
    ...kubelet?.kubeReserved,
  };
  return plannedKubelet({ kubelet: { ...kubelet, kubeReserved } }, capacity);
}

/** A GPU that gets no driver is paid for, and never shows on the Node. */
export function driverExclusionOf({ spec }: AksSettings, { name }: InstanceType): SizeExclusion | undefined {
  const gpu = gpuOf(name);
  if (!gpu || spec.gpuDriver === 'None') return undefined;
  const needsUbuntu = gpu.driver === 'grid-v20' || gpu.driver === 'cuda-470';
  if (gpu.maker === 'nvidia' && !(needsUbuntu && spec.imageFamily === 'AzureLinux')) return undefined;
  const reason = `${name} has a GPU for which AKS's ${spec.imageFamily} image installs no driver: choose None, and install your own`;
  return { name, field: 'spec.aks.gpuDriver', reason, stage: Infinity };
}
