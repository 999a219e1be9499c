// What the filter knows of the cluster. It is plain data, so that it can be sent to the thread that serves.
import type { NodeView } from '../capacity/node-view.ts';
import type { Overlay } from '../capacity/overlay.ts';
import type { NodeRecord } from '../model/node-record.ts';
import { accumulate, isDevice, isExtended, isHugepages, type Resources } from '../model/resources.ts';

export interface ExtenderNode {
  readonly node: Pick<NodeRecord, 'name' | 'allocatable'>;
  readonly view: NodeView;
  readonly used: Resources;
}

/** What a node has, as far as Updraft knows better than the scheduler. */
export interface NodeRoom {
  readonly name: string;
  readonly total: Resources;
  /** Negative where an overlay lowered the total below what was in use. */
  readonly free: Resources;
  /** The resources of which the scheduler sees more than `total`, or which it does not see at all. */
  readonly capped: readonly string[];
  /** Its extended resources and hugepage sizes. */
  readonly devices: readonly string[];
  /** The container images that it booted with, where that is known. */
  readonly images: ReadonlySet<string> | undefined;
}

/** What has changed in the cluster view since the last update. The first is sent once the view is synced. */
export interface RoomsUpdate {
  /** The devices that some overlay gives a count for, which the scheduler may have been told to ignore. */
  readonly overlaid: readonly string[];
  /** By node name. A node that is gone has no room. */
  readonly rooms: ReadonlyMap<string, NodeRoom | undefined>;
  /** The pods that were seen bound or gone. `rooms` counts them, so they need no longer be assumed. */
  readonly settled: readonly { readonly uid: string; readonly shapeKey: string }[];
  /** The scheduler should ask about pods that request any of these. Every pod requests `pods`. */
  readonly marked: readonly string[];
}

export function overlaidBy(overlays: readonly Overlay[]): string[] {
  return [...new Set(overlays.flatMap(({ capacity }) => [...capacity.keys()].filter(isExtended)))];
}

/** The resources of which these overlays could leave a node less than its kubelet reports. */
export function cappedBy(overlays: readonly Overlay[]): string[] {
  const names = overlays.flatMap(({ capacity, capacityAdjustment, overhead }) => [
    ...[...capacity].flatMap(([name, { advertise }]) => (advertise || isHugepages(name) ? [] : name)),
    ...capacityAdjustment.keys(),
    ...overhead.keys(),
  ]);
  return [...new Set(names)];
}

export function roomOf({ node, view, used }: ExtenderNode, images?: ReadonlySet<string>): NodeRoom {
  const total = { ...view.allocatable, ...view.unreported };
  const free = { ...total };
  accumulate(free, used, -1);
  const lowered = Object.keys(node.allocatable).filter(
    (name) => (node.allocatable[name] ?? 0) > (total[name] ?? 0),
  );
  return {
    name: node.name,
    total,
    free,
    capped: [...lowered, ...Object.keys(view.unreported)],
    devices: Object.keys(total).filter((name) => isDevice(name) || isHugepages(name)),
    images,
  };
}
