import type { Kind } from '../api/kind.ts';
import type { NodeClassRef } from '../api/node-class.ts';
import type { NodeOverlay } from '../api/node-overlay.ts';
import type { NodePool } from '../api/node-pool.ts';
import type { ResolvedClass } from '../capacity/instance-type.ts';
import type { PromisedNode } from '../capacity/node-shape.ts';
import type { HostDevices, NodeView } from '../capacity/node-view.ts';
import type { EffectsOf } from '../capacity/overlay-effects.ts';
import type { PoolShapes } from '../capacity/pool-shapes.ts';
import type { DeviceClaims } from '../model/device-claims.ts';
import type { Membership } from '../model/gang.ts';
import type { NodeRecord } from '../model/node-record.ts';
import type { PodShape } from '../model/pod-shape.ts';

export interface AdmissionNode {
  readonly node: NodeRecord;
  readonly view: NodeView;
  readonly devices: HostDevices;
  readonly claim?: { readonly shape: PromisedNode } | undefined;
}

export interface AdmissionPool {
  readonly pool: NodePool;
  /** This stays the same object until the shapes change. It is empty while the pool's node class is unresolved. */
  readonly shapes: PoolShapes;
}

/** What admission reads of the cluster. Until `synced`, the rest may be partial and is not read. */
export interface AdmissionView {
  synced(): boolean;
  hasOtherAutoscaler(): boolean;
  nodes(): readonly AdmissionNode[];
  pools(): readonly AdmissionPool[];
  overlays(): readonly NodeOverlay[];
  effectsOf: EffectsOf;
  /** It returns undefined in a cluster that does not use Dynamic Resource Allocation. */
  deviceClaims(): DeviceClaims | undefined;
  /** Returns the same array until a DaemonSet changes. */
  daemons(): readonly PodShape[];
  /** The shape of the claim that a registering Node belongs to. */
  promisedFor(node: NodeRecord): PromisedNode | undefined;
  /** Returns the gang's membership as one of its existing pods states it. */
  memberOf(gang: string): Membership | undefined;
  nodeClassNames(kind: string): readonly string[];
  resolvedClass(ref: NodeClassRef): ResolvedClass | undefined;
  catalogNames(): readonly string[];
  /** Says how many nodes would be replaced if this valid object were stored. */
  replacementWarnings(kind: Kind, object: unknown): string[];
}
