import { Label, twinSource, type Labels } from '../model/labels.ts';
import { isExtended, isHugepages, pickResources, type Resources } from '../model/resources.ts';
import { UNREGISTERED_TAINT, type Taint } from '../model/taints.ts';
import { withTwins } from '../model/twin-labels.ts';
import type { PromisedNode } from './node-shape.ts';

/** What a machine must be told so that it comes up as planned, whatever the format of its boot data. */
export interface BootSettings {
  readonly labels: Labels;
  readonly taints: readonly Taint[];
  readonly maxPods: number;
  /** Bytes by `hugepages-*` resource, each a whole number of pages. */
  readonly hugepages: Resources;
}

export function hugepagesOf({ capacity }: Pick<PromisedNode, 'capacity'>): Resources {
  return pickResources(capacity, (name) => isHugepages(name) && (capacity[name] ?? 0) > 0);
}

export function bootSettings(shape: PromisedNode, claimName: string): BootSettings {
  return {
    labels: { ...withTwins(shape.labels), [Label.nodeClaim]: claimName },
    taints: [...shape.taints, ...shape.startupTaints, UNREGISTERED_TAINT],
    maxPods: shape.capacity.pods ?? 0,
    hugepages: hugepagesOf(shape),
  };
}

/**
 * For boot data that would otherwise be too large. Only the twins of the pool and the capacity type are kept. The
 * webhook adds the others as the Node is created, and so does its registration.
 */
export function withFewerTwins(settings: BootSettings): BootSettings {
  const kept = Object.entries(settings.labels).filter(
    ([key]) => !twinSource(key) || key.startsWith('karpenter.sh/'),
  );
  return { ...settings, labels: Object.fromEntries(kept) };
}

/** Lists the promised resources that appear on a Node only once a device plugin reports them. */
export function promisedDevices({ capacity, advertised }: PromisedNode): Resources {
  return pickResources(
    capacity,
    (name) => isExtended(name) && !advertised.includes(name) && (capacity[name] ?? 0) > 0,
  );
}
