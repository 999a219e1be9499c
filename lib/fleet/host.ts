import type { ClaimRecord } from '../capacity/claim-record.ts';
import type { NodeShape } from '../capacity/node-shape.ts';
import { nodeEffects, nodeView, type HostDevices, type NodeView } from '../capacity/node-view.ts';
import type { EffectsOf, OverlayEffects } from '../capacity/overlay-effects.ts';
import { reservationsOf, type Reservations } from '../capacity/reservations.ts';
import { completeSlices, type ResourceSliceRecord } from '../model/devices.ts';
import type { NodeRecord } from '../model/node-record.ts';
import { ownerId, type PodRecord } from '../model/pod-record.ts';
import { pickResources, sum, type Resources } from '../model/resources.ts';
import { firstUntolerated, type Taint } from '../model/taints.ts';
import { runsDaemon } from '../planner/daemons.ts';
import { devicesOfClass } from '../planner/devices/fit.ts';
import type { NamedShape } from '../planner/types.ts';
import type { Dra } from './devices.ts';

/** What a Node's labels say that it was launched as. It stands in for the claim of a Node that comes from a file. */
export interface Provenance {
  readonly pool: string | undefined;
  readonly shape: NodeShape | undefined;
}

const NO_DEVICES: HostDevices = { published: [], served: {} };

export function hostDevicesOf(
  slices: readonly ResourceSliceRecord[],
  dra: Pick<Dra, 'served'> | undefined,
): HostDevices {
  const published = completeSlices(slices).flatMap(({ devices }) => devices);
  const counts = [...(dra?.served ?? [])].map(
    ([name, each]) => [name, devicesOfClass(each, published).length] as const,
  );
  return { published, served: Object.fromEntries(counts.filter(([, count]) => count > 0)) };
}

/**
 * A Node with its claim, if it is Updraft's, and the pods bound to it. Any change makes a new Host, so
 * what is derived from one can be kept for as long as the object itself.
 */
export class Host {
  readonly node: NodeRecord;
  readonly claim: ClaimRecord | undefined;
  readonly pods: readonly PodRecord[];
  readonly provenance: Provenance | undefined;
  readonly devices: HostDevices;
  readonly #effectsOf: EffectsOf;
  #effects: OverlayEffects | undefined;
  #view: NodeView | undefined;
  #used: Resources | undefined;
  #reservations: Reservations | undefined;

  constructor(
    node: NodeRecord,
    claim: ClaimRecord | undefined,
    pods: readonly PodRecord[],
    effectsOf: EffectsOf,
    provenance?: Provenance,
    devices = NO_DEVICES,
  ) {
    this.node = node;
    this.claim = claim;
    this.pods = pods;
    this.provenance = provenance;
    // Where a device plugin reports a resource, the scheduler counts that and leaves the devices alone.
    this.devices =
      devices === NO_DEVICES
        ? devices
        : { ...devices, served: pickResources(devices.served, (name) => !node.allocatable[name]) };
    this.#effectsOf = effectsOf;
  }

  get effects(): OverlayEffects {
    return (this.#effects ??= nodeEffects(
      this.node.labels,
      this.claim?.shape ?? this.provenance?.shape,
      this.#effectsOf,
    ));
  }

  get view(): NodeView {
    const promised = this.claim?.shape ?? this.provenance?.shape;
    return (this.#view ??= nodeView(this.node, this.effects, promised, this.devices.served));
  }

  get used(): Resources {
    return (this.#used ??= sum(this.pods.map(({ shape }) => shape.requests)));
  }

  get reservations(): Reservations {
    return (this.#reservations ??= reservationsOf(this.claim, this.pods));
  }
}

export function workloadsOf(host: Host | undefined): PodRecord[] {
  return (host?.pods ?? []).filter(({ role }) => role === 'workload');
}

/**
 * Whether the host runs only DaemonSet pods. A deleted pod on a node that is not Ready never ends, so it does not
 * count.
 */
export function runsNothing(host: Host | undefined): boolean {
  return !host?.pods.some(({ role, deletedAt }) => role === 'workload' && (host.node.ready || !deletedAt));
}

/** Whether the taint would keep a DaemonSet from creating a pod that the claim's node has yet to get. */
export function shutsOutDaemon(
  { node, pods }: Pick<Host, 'node' | 'pods'>,
  { shape: promised }: ClaimRecord,
  taint: Taint,
  daemonSets: readonly NamedShape[],
): boolean {
  const intolerant = daemonSets.filter(({ shape }) => firstUntolerated([taint], shape.tolerations));
  if (intolerant.length === 0) return false;
  const present = new Set(pods.map(ownerId));
  // An operator may label the node at any time, and some DaemonSets select it only then.
  const target = { ...promised, name: node.name, labels: { ...promised.labels, ...node.labels } };
  return intolerant.some(({ id, shape }) => !present.has(`DaemonSet/${id}`) && runsDaemon(target, shape));
}
