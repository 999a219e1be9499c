import type { PublishedDevice } from '../model/devices.ts';
import type { Labels } from '../model/labels.ts';
import type { NodeRecord } from '../model/node-record.ts';
import { isHugepages, subtract, type Resources } from '../model/resources.ts';
import { LEARNED_RESOURCES } from './learned.ts';
import type { PromisedNode } from './node-shape.ts';
import type { EffectsOf, OverlayEffects } from './overlay-effects.ts';
import { advertisedResources, changedAmount, deviceCount, overlayOverhead } from './shape-resources.ts';

/** What a node's DRA drivers have published. */
export interface HostDevices {
  /** The devices of its complete pools. */
  readonly published: readonly PublishedDevice[];
  /** How many of them there are for each extended resource that a DeviceClass serves, and no device plugin reports. */
  readonly served: Resources;
}

/** A running node's resources after overlays have been applied. */
export interface NodeView {
  /** What pods may use in all. */
  readonly allocatable: Resources;
  /** Counts that overlays give for devices that the Node does not report. */
  readonly unreported: Resources;
  /** What Updraft must keep written in the Node's status. */
  readonly advertised: Resources;
}

/**
 * Returns the effects of the overlays that match a Node. They are matched against its labels as they were before
 * any overlay.
 */
export function nodeEffects(
  labels: Labels,
  promised: Pick<PromisedNode, 'labels' | 'overlaidLabels'> | undefined,
  effectsOf: EffectsOf,
): OverlayEffects {
  const before = { ...promised?.labels, ...labels };
  for (const [key, value] of Object.entries(promised?.overlaidLabels ?? {})) {
    if (value === '') delete before[key];
    else before[key] = value;
  }
  return effectsOf(before);
}

/**
 * Overlays lower what a kubelet reports and never raise it, and nothing that the kubelet has already
 * deducted is deducted again. `promised` is the claim's shape, for a node that Updraft launched. `served` counts
 * the DRA devices that stand in for extended resources.
 */
export function nodeView(
  node: NodeRecord,
  effects: OverlayEffects,
  promised?: PromisedNode,
  served?: Resources,
): NodeView {
  const allocatable: Record<string, number> = { ...node.allocatable, ...served };
  const unreported: Record<string, number> = {};
  for (const [name, { value }] of effects.capacity) {
    if (isHugepages(name) || value.advertise) continue;
    const count = deviceCount(effects, name);
    const reported = allocatable[name];
    if (reported) allocatable[name] = Math.min(reported, count);
    else unreported[name] = count;
  }
  for (const [name, { value }] of effects.capacityAdjustment) {
    const [reported = 0, capacity = 0] = [allocatable[name], node.capacity[name]];
    if (LEARNED_RESOURCES.includes(name)) {
      allocatable[name] = Math.max(
        0,
        reported - Math.max(0, capacity - changedAmount(name, capacity, value)),
      );
    } else if (promised?.capacity[name] !== undefined && reported > 0 && !effects.capacity.has(name)) {
      // A device plugin's count may already include the adjustment, so only the promise can cap it.
      allocatable[name] = Math.min(reported, promised.capacity[name]);
    }
  }
  // A counter that was reset is about to be written back, and one that Updraft did not write is not its own.
  const advertised = Object.fromEntries(
    Object.entries(advertisedResources(effects)).filter(
      ([name]) => node.advertised.includes(name) || !node.capacity[name],
    ),
  );
  const overhead = overlayOverhead(effects);
  return {
    allocatable: subtract({ ...allocatable, ...advertised }, overhead),
    unreported: subtract(unreported, overhead),
    advertised,
  };
}
