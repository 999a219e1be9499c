import { taint as taintSchema } from '../../api/label-fields.ts';
import type { SimulatedInstance } from '../../api/simulated-instance.ts';
import type { SimulatedNodeClass } from '../../api/simulated-node-class.ts';
import { bootSettings, promisedDevices } from '../../capacity/boot-settings.ts';
import { overheadWithFileSystem } from '../../capacity/shape-resources.ts';
import {
  formatResources,
  isExtended,
  isHugepages,
  parseResources,
  pickResources,
} from '../../model/resources.ts';
import { machineTags, type LaunchRequest, type OfferingScope, type OneOffering } from '../provider.ts';

export const PROVIDER_ID_PREFIX = 'simulated:///';

const HARDWARE = ['cpu', 'memory', 'ephemeral-storage'];

export function isInScope(scope: OfferingScope, offering: OneOffering): boolean {
  const fields = ['instanceType', 'zone', 'capacityType'] as const;
  return fields.every((field) => scope[field] === undefined || scope[field] === offering[field]);
}

/**
 * The machine that a launch makes. Its hardware is the type's, whatever the planner has learned or an overlay
 * claims; only the boot data and the device plugins follow the promise.
 */
export function instanceSpec(
  cluster: string,
  request: LaunchRequest<SimulatedNodeClass>,
): SimulatedInstance['spec'] {
  const { nodeClass, instanceType, shape, claim } = request;
  const faults = nodeClass.spec.faults.filter((fault) => isInScope(fault, shape));
  const actual = parseResources(
    Object.fromEntries(faults.flatMap(({ reports = {} }) => Object.entries(reports))),
  );
  const boot = bootSettings(shape, claim.name);
  return {
    instanceType: shape.instanceType,
    zone: shape.zone,
    capacityType: shape.capacityType,
    tags: machineTags(cluster, request),
    hardware: formatResources(
      pickResources({ ...instanceType.capacity, ...actual }, (name) => HARDWARE.includes(name)),
    ),
    devices: formatResources({ ...promisedDevices(shape), ...pickResources(actual, isExtended) }),
    slices: faults.findLast(({ publishes }) => publishes)?.publishes ?? shape.deviceGroups?.slice(),
    images: nodeClass.spec.imagesOnDisk ?? nodeClass.spec.cachedImages,
    bootData: {
      labels: boot.labels,
      taints: boot.taints.map((taint) => taintSchema.parse(taint)),
      maxPods: actual.pods ?? boot.maxPods,
      reserved: formatResources(overheadWithFileSystem(instanceType)),
      hugepages: formatResources({ ...boot.hugepages, ...pickResources(actual, isHugepages) }),
    },
    bootDelay: faults.some((fault) => fault.neverBoots) ? 'Never' : nodeClass.spec.bootDelay,
    devicePluginDelay: faults.some((fault) => fault.deviceNeverAppears)
      ? 'Never'
      : nodeClass.spec.devicePluginDelay,
  };
}
