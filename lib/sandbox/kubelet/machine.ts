import type { V1Node } from '@kubernetes/client-node';
import type { DeviceGroup } from '../../api/device-fields.ts';
import { namesOfImage } from '../../model/image-reference.ts';
import { Label, type Labels } from '../../model/labels.ts';
import { formatResources, pageSize, type Resources } from '../../model/resources.ts';
import type { Taint } from '../../model/taints.ts';
import type { Wire } from '../../model/wire.ts';
import { KUBERNETES_VERSION } from '../binaries/kubernetes.ts';

/** A machine as its own kubelet would find it, from whichever cloud. */
export interface SimulatedMachine {
  /** The name of its Node. */
  readonly name: string;
  readonly providerId: string;
  /** CPU, memory and disk. */
  readonly hardware: Resources;
  /** What its device plugins report. */
  readonly devices: Resources;
  /** What its DRA drivers publish. */
  readonly slices?: readonly DeviceGroup[];
  /** The container images on its disk. */
  readonly images?: readonly string[];
  readonly bootData: {
    readonly labels: Labels;
    readonly taints: readonly Taint[];
    readonly maxPods: number;
    readonly reserved: Resources;
    readonly hugepages: Resources;
  };
  /** From power-on until the Node registers. Infinite for never. */
  readonly bootDelay: number;
  /** From Ready until devices are reported. Infinite for never. */
  readonly devicePluginDelay: number;
}

/** The kernel reserves whole pages, and no more than there is memory for. */
function reservePages({ hardware, bootData }: SimulatedMachine): Resources {
  const pages: Record<string, number> = { 'hugepages-1Gi': 0, 'hugepages-2Mi': 0 };
  let free = hardware.memory ?? 0;
  for (const [name, wanted] of Object.entries(bootData.hugepages)) {
    const bytes = Math.floor(Math.min(wanted, free) / pageSize(name)) * pageSize(name);
    pages[name] = bytes;
    free -= bytes;
  }
  return pages;
}

/**
 * The Node that the machine registers, with no devices yet. The arithmetic is a kubelet's and is kept apart
 * from lib/capacity on purpose: it is what the planner's predictions are checked against.
 */
export function nodeOf(machine: SimulatedMachine): Wire<V1Node> {
  const { name, hardware, bootData } = machine;
  const pages = reservePages(machine);
  const pageBytes = Object.values(pages).reduce((total, bytes) => total + bytes, 0);
  const capacity = { ...hardware, pods: bootData.maxPods };
  const allocatable = Object.entries(capacity).map(([resource, amount]): [string, number] => {
    const taken = (bootData.reserved[resource] ?? 0) + (resource === 'memory' ? pageBytes : 0);
    return [resource, Math.max(0, amount - taken)];
  });
  const labels = { [Label.arch]: 'amd64', [Label.os]: 'linux', ...bootData.labels, [Label.hostname]: name };
  return {
    metadata: { name, labels },
    spec: { providerID: machine.providerId, taints: [...bootData.taints] },
    status: {
      capacity: formatResources({ ...capacity, ...pages }),
      allocatable: formatResources({ ...Object.fromEntries(allocatable), ...pages }),
      images: machine.images?.map((image) => ({ names: namesOfImage(image) })),
      nodeInfo: {
        architecture: labels[Label.arch],
        operatingSystem: labels[Label.os],
        kubeletVersion: `v${KUBERNETES_VERSION}`,
        osImage: 'Simulated',
        bootID: '',
        containerRuntimeVersion: '',
        kernelVersion: '',
        kubeProxyVersion: '',
        machineID: '',
        systemUUID: '',
      },
    },
  };
}
