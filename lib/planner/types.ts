import type { NodeClaim } from '../api/node-claim.ts';
import type { StoredGangBackoff } from '../api/node-pool.ts';
import type { Blocker } from '../capacity/fit.ts';
import type { NodeShape } from '../capacity/node-shape.ts';
import type { PoolShapes } from '../capacity/pool-shapes.ts';
import type { Commitments } from '../capacity/prices.ts';
import type { Stock } from '../capacity/stock.ts';
import type { DeviceClaims } from '../model/device-claims.ts';
import type { NodeDevices } from '../model/devices.ts';
import type { Labels } from '../model/labels.ts';
import type { PodShape } from '../model/pod-shape.ts';
import type { Resources } from '../model/resources.ts';
import type { AttachLimits, Storage } from '../model/storage.ts';
import type { Taint } from '../model/taints.ts';
import type { SpotStanding } from './spot.ts';
import type { GangTerms } from './gang-terms.ts';

/** A pod, or a DaemonSet, by `namespace/name`. */
export interface NamedShape {
  readonly id: string;
  readonly shape: PodShape;
}

/** A node that exists or is on its way. */
export interface KnownNode {
  readonly name: string;
  /** A closed node takes no pods, but its pods and its domain still count for topology. */
  readonly state: 'ready' | 'booting' | 'closed';
  readonly labels: Labels;
  readonly taints: readonly Taint[];
  /** After overlays; promised figures while it boots. */
  readonly allocatable: Resources;
  /** By `residents`, and by the DaemonSet pods that are still to come. */
  readonly used: Resources;
  /** Pods that are bound or nominated here, or that have a slot here. */
  readonly residents: readonly PodShape[];
  /** From its CSINode, or its shape while it boots. */
  readonly attachLimits?: AttachLimits;
  /** What it offers through Dynamic Resource Allocation. */
  readonly devices?: NodeDevices | undefined;
}

export interface GangBackoff extends StoredGangBackoff {
  /** The zone may not be tried yet. */
  readonly bars: boolean;
}

export interface PlacedMember extends NamedShape {
  /** Of its node. */
  readonly labels: Labels;
}

export interface GangStanding {
  /** Members that are bound or nominated, or that have a slot. One that is also to be planned is moving. */
  readonly placed: readonly PlacedMember[];
  /** By gang, how many members have succeeded. They count towards its size. */
  readonly finished?: ReadonlyMap<string, number>;
  /** By gang. An implied gang that has none is planned as pods that have nothing to do with each other. */
  readonly terms?: ReadonlyMap<string, GangTerms>;
  /** The gangs whose nodes are still held. */
  readonly launching: ReadonlySet<string>;
}

export interface Pool extends PoolShapes {
  readonly name: string;
  readonly weight: number;
  /** No node of it is bought or kept for a soft rule. */
  readonly ignoresPreferences?: boolean;
  /** On capacity. `nodes` counts machines. A resource that is not named has no limit. */
  readonly limits: Resources;
  readonly maxHourlyCost: number | undefined;
  /** The capacity, `nodes` and cost of the machines that it has, launches in flight included. */
  readonly used: Resources;
  readonly hourlyCost: number;
  /** What the machines of all pools leave of each commitment, so the same in every pool. */
  readonly commitments: Commitments;
  /** What launches in flight, of any pool, leave of each limited offering. */
  readonly stock: Stock;
  /** How many values of each label a claim and its fallbacks must offer. */
  readonly minValues: ReadonlyMap<string, number>;
  /** Why each of these shapes, by `offeringId`, may not be launched just now. */
  readonly unavailable: ReadonlyMap<string, string>;
  /** Those reasons among them that no waiting will end. */
  readonly withheld?: ReadonlySet<string>;
  readonly gangBackoffs?: readonly GangBackoff[];
  /** Absent if the pool offers no spot. */
  readonly spot?: SpotStanding | undefined;
}

/** Plain data, so that it can cross to another thread. The order of its lists does not affect the plan. */
export interface Snapshot {
  readonly pods: readonly NamedShape[];
  readonly daemonSets: readonly NamedShape[];
  readonly nodes: readonly KnownNode[];
  readonly pools: readonly Pool[];
  /** Labels by namespace. One that is absent has only `kubernetes.io/metadata.name`. */
  readonly namespaces?: ReadonlyMap<string, Labels>;
  readonly storage?: Storage;
  /** Every class, and the claims and templates of `pods`, `daemonSets` and the nodes' `awaited` pods. */
  readonly deviceClaims?: DeviceClaims | undefined;
  /** Without it, a gang's other members are those among the nodes' residents. */
  readonly gangs?: GangStanding;
}

export interface PlannedNode {
  readonly shape: NodeShape;
  readonly hourlyPrice: number;
  /** The overlay whose commitment covers it. Then `hourlyPrice` is that overlay's rate, plus its disks. */
  readonly commitment?: string;
  readonly pods: readonly NamedShape[];
  /** What the DaemonSets that would run on it request. */
  readonly daemonRequests: Resources;
  /** Other shapes of the pool on which these pods and the rest of the plan would hold, best first. */
  readonly fallbacks: readonly NodeShape[];
  /** The gang that it is bought for, and how many nodes must come up together. */
  readonly gang?: NodeClaim['spec']['gang'];
}

/** Why one pool launches no node for a pod. */
export interface PoolBlocker {
  readonly kind:
    | Blocker['kind']
    | 'no-offerings'
    | 'opt-in'
    | 'unavailable'
    | 'min-values'
    | 'limit'
    | 'topology'
    | 'volumes'
    | 'devices';
  /** What stands in the way and what would mend it, in words that follow `pool NAME: `. */
  readonly message: string;
  /** The pod never selected this pool, and another pool's blocker says more. */
  readonly folded?: boolean;
}

export interface Unplaced<Pod = NamedShape> {
  readonly pod: Pod;
  /** All of it in one text, as an event needs it. */
  readonly reason: string;
  /** The same by the pool's name, nearest fit first. Absent if the reason is no pool's, or if it was abridged. */
  readonly pools?: ReadonlyMap<string, PoolBlocker>;
}

export interface Plan {
  readonly nodes: readonly PlannedNode[];
  readonly existing: readonly { readonly name: string; readonly pods: readonly NamedShape[] }[];
  readonly unplaced: readonly Unplaced[];
  /** Of the new nodes. */
  readonly hourlyCost: number;
  /** No valid plan for the same pods costs less. It is 0 unless it was asked for. */
  readonly lowerBound: number;
  readonly warnings: readonly string[];
}

export const NO_PLAN: Plan = {
  nodes: [],
  existing: [],
  unplaced: [],
  hourlyCost: 0,
  lowerBound: 0,
  warnings: [],
};

/** A plan whose pods are written as `Pod`. */
export interface PlanOf<Pod> extends Omit<Plan, 'nodes' | 'existing' | 'unplaced'> {
  readonly nodes: readonly (Omit<PlannedNode, 'pods'> & { readonly pods: readonly Pod[] })[];
  readonly existing: readonly { readonly name: string; readonly pods: readonly Pod[] }[];
  readonly unplaced: readonly Unplaced<Pod>[];
}

export function mapPods<From, To>(plan: PlanOf<From>, map: (pod: From) => To): PlanOf<To> {
  return {
    ...plan,
    nodes: plan.nodes.map((node) => ({ ...node, pods: node.pods.map(map) })),
    existing: plan.existing.map((node) => ({ ...node, pods: node.pods.map(map) })),
    unplaced: plan.unplaced.map((each) => ({ ...each, pod: map(each.pod) })),
  };
}
