import type { NodeShape } from '../../capacity/node-shape.ts';
import { compareText } from '../../model/digest.ts';
import { admits, type PodShape } from '../../model/pod-shape.ts';
import { pickResources } from '../../model/resources.ts';
import type { DeviceFit } from './fit.ts';

/**
 * Of the shapes that admit the pod, those that have its devices, or the reason why none has. A resource that devices
 * serve is shown as allocatable, so that the rest of the pod's requests can be explained as usual.
 */
export function shapesWithDevices(
  pod: PodShape,
  shapes: readonly NodeShape[],
  fit: DeviceFit,
): readonly NodeShape[] | string {
  const tried = shapes
    .filter((shape) => admits(shape, pod))
    .map((shape) => ({ shape, outcome: fit.at(pod, shape) }));
  const serving = tried.flatMap(({ shape, outcome }) => {
    if ('reason' in outcome) return [];
    const served = pickResources(pod.requests, (name) => outcome.servedResources.includes(name));
    return {
      ...shape,
      capacity: { ...shape.capacity, ...served },
      allocatable: { ...shape.allocatable, ...served },
    };
  });
  if (serving.length > 0) return serving;
  // A pod without claims, among types without devices, simply lacks a resource.
  if (pod.resourceClaims.length === 0 && !tried.some(({ shape }) => shape.devices?.length)) return shapes;
  const [nearest] = tried
    .flatMap(({ shape, outcome }) => ('reason' in outcome ? { shape, ...outcome } : []))
    .sort(
      (a, b) =>
        b.nearness - a.nearness || a.shape.price - b.shape.price || compareText(a.shape.id, b.shape.id),
    );
  if (!nearest) return shapes;
  return nearest.kind === 'fatal'
    ? nearest.reason
    : `on ${nearest.shape.instanceType}, the type that comes nearest, ${nearest.reason}`;
}
