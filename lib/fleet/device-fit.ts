// Whether a pod gets its devices, for the decisions that check one node without making a plan.
import { checkFit } from '../capacity/fit.ts';
import type { PromisedNode } from '../capacity/node-shape.ts';
import { devicesOf } from '../capacity/predicted-devices.ts';
import { awaitedResources, driverScope } from '../capacity/readiness.ts';
import { usesDevices } from '../model/device-claims.ts';
import type { PodRecord } from '../model/pod-record.ts';
import type { PodShape } from '../model/pod-shape.ts';
import { pickResources, sum, type Resources } from '../model/resources.ts';
import { deviceFit, devicesOfClass } from '../planner/devices/fit.ts';
import { deviceSite } from './devices.ts';
import { perFleet, type Fleet } from './fleet.ts';
import type { StateNode } from './state-nodes.ts';

const fitOf = perFleet(({ dra }) => deviceFit(dra));

export function needsDevices({ dra }: Fleet, pod: PodShape): boolean {
  return dra !== undefined && usesDevices(pod, dra.served);
}

/** Whether the pod gets its devices beside those of the node's bound and assigned pods. */
export function getsDevices(fleet: Fleet, pod: PodShape, target: StateNode): boolean {
  const { dra } = fleet;
  return (
    !dra || !usesDevices(pod, dra.served) || 'drivers' in fitOf(fleet)(pod, deviceSite(fleet, dra, target))
  );
}

export function allGetDevices(fleet: Fleet, pods: readonly PodRecord[], target: StateNode): boolean {
  const [last, ...others] = pods.filter(({ shape }) => needsDevices(fleet, shape));
  return !last || getsDevices(fleet, last.shape, { ...target, assigned: [...target.assigned, ...others] });
}

/**
 * Whether the pod fits on a node of which `used` is taken. The scheduler preempts no pod for its devices, so those
 * count as taken whatever `used` leaves out.
 */
export function fitsOn(fleet: Fleet, pod: PodShape, target: StateNode, used: Resources): boolean {
  const blockers = checkFit(pod, target.node, used);
  const { dra } = fleet;
  if (!dra || !usesDevices(pod, dra.served)) return blockers.length === 0;
  if (blockers.some((each) => each.kind !== 'resource' || !dra.served.has(each.name))) return false;
  const fit = fitOf(fleet)(pod, deviceSite(fleet, dra, target));
  return (
    'drivers' in fit &&
    blockers.every((each) => each.kind === 'resource' && fit.servedResources.includes(each.name))
  );
}

/** What a node must report before it is initialized for these pods: the resources and the DRA drivers that they need. */
export function awaitedFor(fleet: Fleet, shape: PromisedNode, pods: readonly PodShape[]): string[] {
  const resources = awaitedResources(shape, sum(pods.map(({ requests }) => requests)));
  const { dra } = fleet;
  if (!dra || !shape.deviceGroups) return resources;
  const site = { allocatable: shape.allocatable, devices: devicesOf(shape.deviceGroups) };
  const drivers = [...new Set(pods)].flatMap((each) => {
    // A resource that is awaited by its name may come from a device plugin or from a driver.
    const pod = { ...each, requests: pickResources(each.requests, (name) => !resources.includes(name)) };
    const fit =
      usesDevices(pod, dra.served) && fitOf(fleet)({ ...pod, key: `${pod.key}/${resources.join()}` }, site);
    return fit && 'drivers' in fit ? fit.drivers : [];
  });
  return [...resources, ...new Set(drivers.map(driverScope))];
}

/** A shape's allocatable, in which a class's devices stand for each resource that the shape has only through DRA. */
export function allocatableWithServed(
  { dra }: Fleet,
  { allocatable, deviceGroups }: PromisedNode,
): Resources {
  const devices = devicesOf(deviceGroups);
  if (!dra || !devices) return allocatable;
  const served = [...dra.served]
    .filter(([name]) => !allocatable[name])
    .map(([name, deviceClass]) => [name, devicesOfClass(deviceClass, devices).length] as const);
  return { ...allocatable, ...Object.fromEntries(served) };
}
