// What a fleet knows of Dynamic Resource Allocation (DRA), and how it tells the planner.
import type { ClaimRecord } from '../capacity/claim-record.ts';
import { devicesOf } from '../capacity/predicted-devices.ts';
import {
  classesByResource,
  usesDevices,
  type ClaimTemplateRecord,
  type DeviceClaims,
  type DeviceClassRecord,
  type ResourceClaimRecord,
} from '../model/device-claims.ts';
import type { Device, NodeDevices, ResourceSliceRecord } from '../model/devices.ts';
import { Grouped, pushTo } from '../model/grouped.ts';
import { ANY_NODE } from '../model/node-terms.ts';
import { ownerId, type PodRecord } from '../model/pod-record.ts';
import type { PodShape } from '../model/pod-shape.ts';
import { pickResources } from '../model/resources.ts';
import { runsDaemon } from '../planner/daemons.ts';
import type { KnownNode, Snapshot } from '../planner/types.ts';
import { perFleet, type Fleet } from './fleet.ts';
import type { Host } from './host.ts';
import type { StateNode } from './state-nodes.ts';

/** Every class, claim and template of the cluster. */
export interface Dra extends DeviceClaims {
  /** The class that serves each resource name. */
  readonly served: ReadonlyMap<string, DeviceClassRecord>;
  /** By `deviceId`, the claim that has the device. */
  readonly allocated: ReadonlyMap<string, ResourceClaimRecord>;
  /** By a pod's `namespace/name`, the claims that were made for it from templates. */
  readonly generated: ReadonlyMap<string, readonly ResourceClaimRecord[]>;
}

/** It returns undefined for a cluster that does not use DRA. */
export function draOf(
  classes: readonly DeviceClassRecord[],
  claims: readonly ResourceClaimRecord[],
  templates: readonly ClaimTemplateRecord[],
  slices: readonly ResourceSliceRecord[],
): Dra | undefined {
  if (classes.length + claims.length + templates.length === 0) return undefined;
  const byName = new Map(classes.map((each) => [each.name, each]));
  const allocated = new Map<string, ResourceClaimRecord>();
  const generated = new Map<string, ResourceClaimRecord[]>();
  for (const claim of claims) {
    for (const id of claim.allocation?.devices ?? []) allocated.set(id, claim);
    if (claim.generatedFor) pushTo(generated, claim.generatedFor.pod, claim);
  }
  return {
    classes: byName,
    served: classesByResource(byName),
    claims: new Map(claims.map((each) => [each.id, each])),
    templates: new Map(templates.map((each) => [each.id, each])),
    networked: slices.flatMap(({ nodeName, devices }) => (nodeName ? [] : devices)),
    allocated,
    generated,
  };
}

/** The planner remembers what matches a list by the list's identity. */
const promisedLists = new WeakMap<Host, readonly Device[]>();

/** A node's complete pools, and until its claim's deadline the promised devices of each driver that has none yet. */
function devicesOn(claim: ClaimRecord | undefined, host: Host | undefined, now: number): readonly Device[] {
  const published = host?.devices.published ?? [];
  const promised = claim && !claim.adopted && now < claim.deadline && devicesOf(claim.shape.deviceGroups);
  if (!promised) return published;
  if (!host || published.length === 0) return promised;
  let all = promisedLists.get(host);
  if (!all) {
    const coming = promised.filter(({ driver }) => !published.some((each) => each.driver === driver));
    promisedLists.set(host, (all = coming.length > 0 ? [...published, ...coming] : published));
  }
  return all;
}

const unboundOf = perFleet(({ unbound }) => {
  const nominated = new Grouped<PodRecord>();
  for (const pod of unbound)
    if (pod.nominatedNodeName && !pod.deletedAt) nominated.add(pod.nominatedNodeName, pod);
  return { ids: new Set(unbound.map(({ id }) => id)), nominated };
});

/** The pods that will take devices on the node, and are not bound yet. */
function awaitedOn(fleet: Fleet, dra: Dra, { node, host, assigned }: StateNode): PodShape[] {
  const nominated = unboundOf(fleet).nominated.get(node.name);
  const daemons = (node.state === 'booting' ? fleet.daemonSets : []).filter(
    ({ id, shape }) =>
      usesDevices(shape, dra.served) &&
      runsDaemon(node, shape) &&
      !host?.pods.some((pod) => ownerId(pod) === `DaemonSet/${id}`),
  );
  return [...daemons, ...nominated, ...assigned]
    .map(({ shape }) => shape)
    .filter((shape) => usesDevices(shape, dra.served));
}

/**
 * Describes a node's devices for the planner. The extended resources that devices serve are taken out of its
 * allocatable, so that a plain request and a claim compete for the same devices.
 */
export function deviceSite(
  fleet: Fleet,
  dra: Dra,
  target: StateNode,
): Pick<KnownNode, 'allocatable' | 'devices'> {
  const { node, claim, host, vacating = [] } = target;
  const all = devicesOn(claim, host, fleet.now);
  if (all.length === 0) return { allocatable: node.allocatable };
  const stays = (uid: string): boolean =>
    Boolean(host?.pods.some((pod) => pod.uid === uid && !vacating.includes(pod)));
  // A claim is allocated a moment before its pod is bound, and freed a moment after its last pod has gone. Counting it
  // in those moments would buy a node.
  const isKept = ({ allocation }: ResourceClaimRecord): boolean =>
    !allocation?.consumers.length || allocation.outlivesPods || allocation.consumers.some(stays);
  const inUse = (host?.devices.published ?? []).flatMap(({ id }, at) => {
    const holder = dra.allocated.get(id);
    return holder && isKept(holder) ? at : [];
  });
  const devices: NodeDevices = { all, inUse, awaited: awaitedOn(fleet, dra, target) };
  const served = host?.devices.served ?? {};
  return { devices, allocatable: pickResources(node.allocatable, (name) => !(name in served)) };
}

/** Keeps only the claims and templates that these pods use, since a cluster may have a great many. */
function claimsOf(dra: Dra, shapes: Iterable<PodShape>, pendingIds: readonly string[]): DeviceClaims {
  // A pod that is to move gets new claims from its templates, so only those made for pending pods count.
  const claims = pendingIds.flatMap((id) => dra.generated.get(id) ?? []);
  const templates: ClaimTemplateRecord[] = [];
  for (const { namespace, resourceClaims } of shapes) {
    for (const each of resourceClaims) {
      const claim = 'claim' in each ? dra.claims.get(`${namespace}/${each.claim}`) : undefined;
      const template = 'template' in each ? dra.templates.get(`${namespace}/${each.template}`) : undefined;
      if (claim) claims.push(claim);
      if (template) templates.push(template);
    }
  }
  return {
    classes: dra.classes,
    claims: new Map(claims.map((each) => [each.id, each])),
    templates: new Map(templates.map((each) => [each.id, each])),
    networked: dra.networked ?? [],
  };
}

/** Adds devices to a snapshot whose nodes are `stateNodes`, in their order. One whose pods use none stays as it is. */
export function withDevices(fleet: Fleet, stateNodes: readonly StateNode[], snapshot: Snapshot): Snapshot {
  const { dra } = fleet;
  if (!dra) return snapshot;
  const pods = snapshot.pods.filter(({ shape }) => usesDevices(shape, dra.served));
  const daemons = snapshot.daemonSets.filter(({ shape }) => usesDevices(shape, dra.served));
  if (pods.length + daemons.length === 0) return snapshot;
  const nodes = snapshot.nodes.map((node, at) => {
    const target = stateNodes[at];
    return target ? { ...node, ...deviceSite(fleet, dra, target) } : node;
  });
  const shapes = new Set([
    ...[...pods, ...daemons].map(({ shape }) => shape),
    ...nodes.flatMap(({ devices }) => devices?.awaited ?? []),
  ]);
  const pending = pods.flatMap(({ id }) => (unboundOf(fleet).ids.has(id) ? id : []));
  return { ...snapshot, nodes, deviceClaims: claimsOf(dra, shapes, pending) };
}

/** The pod's named claim, if that is allocated to some nodes only. No copy of the pod can start elsewhere while it runs. */
export function pinningClaim(
  { dra }: Fleet,
  { namespace, resourceClaims }: PodShape,
): ResourceClaimRecord | undefined {
  return resourceClaims
    .flatMap((each) => ('claim' in each && dra?.claims.get(`${namespace}/${each.claim}`)) || [])
    .find(({ allocation }) => allocation && allocation.nodeTerms !== ANY_NODE);
}

/** Names a pod that is not moved for a saving, because it would have to stop before its claim could be allocated anew. */
export function whyDevicesPin(fleet: Fleet, pods: readonly PodRecord[]): string | undefined {
  for (const { id, shape } of fleet.dra ? pods : []) {
    const claim = pinningClaim(fleet, shape);
    if (claim) return `pod ${id} uses ResourceClaim ${claim.id}, which is allocated on this node`;
  }
  return undefined;
}
