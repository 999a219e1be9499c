// What admission says of a pod's DRA devices. It is never more than a warning, since a driver that is installed later,
// or a way of sharing that Updraft does not model, may still let the pod run.
import { checkFit, type FitTarget } from '../capacity/fit.ts';
import { classesByResource, usesDevices, type DeviceClaims } from '../model/device-claims.ts';
import type { Device } from '../model/devices.ts';
import type { PodShape } from '../model/pod-shape.ts';
import { pickResources } from '../model/resources.ts';
import { deviceFit } from '../planner/devices/fit.ts';

/** A node as if it were empty, or a shape. */
export interface DeviceTarget extends FitTarget {
  readonly devices?: readonly Device[] | undefined;
}

/** Returns the pod without what it asks of DRA, or the very same pod if that is nothing. */
export function withoutDevices(pod: PodShape, dra: DeviceClaims | undefined): PodShape {
  const served = classesByResource(dra?.classes ?? new Map());
  if (!usesDevices(pod, served)) return pod;
  const requests = pickResources(pod.requests, (name) => !served.has(name));
  return { ...pod, key: `${pod.key}/${Object.keys(requests).join()}`, requests, resourceClaims: [] };
}

/** One `kubectl apply` may bring a pod and its claims in any order, and an allocated claim has its devices already. */
function canBeJudged(
  { namespace, resourceClaims }: PodShape,
  { claims, templates, classes }: DeviceClaims,
): boolean {
  return resourceClaims.every((each) => {
    const claim = 'claim' in each ? claims.get(`${namespace}/${each.claim}`) : undefined;
    const { spec } = ('template' in each ? templates.get(`${namespace}/${each.template}`) : claim) ?? {};
    const asked = spec?.requests.flatMap(({ alternatives }) => alternatives);
    return !claim?.allocation && asked?.every(({ deviceClass }) => classes.has(deviceClass));
  });
}

/** Says why none of the targets that would otherwise suit the pod has its devices. It returns undefined if one has. */
export function deviceObstacle(
  pod: PodShape,
  dra: DeviceClaims,
  targets: Iterable<DeviceTarget>,
): string | undefined {
  if (!canBeJudged(pod, dra)) return undefined;
  const [fitOn, plain] = [deviceFit(dra), withoutDevices(pod, dra)];
  let nearest: { readonly devices: number; readonly reason: string } | undefined;
  // The offerings of a type share their resources, and so their devices.
  const tried = new Set<FitTarget['allocatable']>();
  for (const target of targets) {
    if (tried.has(target.allocatable) || checkFit(plain, target).length > 0) continue;
    tried.add(target.allocatable);
    const fit = fitOn(pod, target);
    const served = 'reason' in fit ? [] : fit.servedResources;
    const [short] = checkFit(pod, target).flatMap((each) =>
      each.kind === 'resource' && !served.includes(each.name) ? each : [],
    );
    const reason =
      'reason' in fit
        ? fit.reason
        : short && `needs ${short.needed} ${short.name}, but it has ${short.available}`;
    if (reason === undefined) return undefined;
    const devices = target.devices?.length ?? 0;
    if (!nearest || devices > nearest.devices) nearest = { devices, reason };
  }
  return nearest?.reason;
}
