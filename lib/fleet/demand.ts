import { finishedMembers } from '../model/gang.ts';
import { getOrInsert, pushTo } from '../model/grouped.ts';
import type { Labels } from '../model/labels.ts';
import { ownerId, type PodRecord } from '../model/pod-record.ts';
import type { PodShape } from '../model/pod-shape.ts';
import type { Storage } from '../model/storage.ts';
import type { Planner } from '../planner/planner.ts';
import { withRelevantResidents } from '../planner/relevant-residents.ts';
import {
  NO_PLAN,
  type GangStanding,
  type KnownNode,
  type PlacedMember,
  type Plan,
  type Pool,
  type Snapshot,
} from '../planner/types.ts';
import { withDevices } from './devices.ts';
import type { Fleet } from './fleet.ts';
import { gangsHeldOn } from './gang-members.ts';
import { gangTerms } from './gang-terms.ts';
import { launchablePools } from './pools.ts';
import { assignmentOf, type StateNode } from './state-nodes.ts';

/** Pods that need room. Every source of pods is converted to this type, so that all are planned alike. */
export interface Demand {
  /** A gang's id, a controller as `Kind/namespace/name`, or the id of a pod that has neither. */
  readonly owner: string;
  readonly podSets: readonly { readonly shape: PodShape; readonly ids: readonly string[] }[];
  /** The demand gets room for all of its pods in one zone, or for none of them. */
  readonly allOrNone: boolean;
}

/** The demand of pods that exist: pending ones, balloons, and those that are to move. */
export function demandOfPods(pods: readonly PodRecord[]): Demand[] {
  const byOwner = new Map<string, Map<PodShape, string[]>>();
  for (const pod of pods) {
    const owner = pod.shape.gang?.id ?? ownerId(pod) ?? pod.id;
    pushTo(
      getOrInsert(byOwner, owner, () => new Map<PodShape, string[]>()),
      pod.shape,
      pod.id,
    );
  }
  return [...byOwner].map(([owner, byShape]) => ({
    owner,
    podSets: [...byShape].map(([shape, ids]) => ({ shape, ids })),
    allOrNone: [...byShape.keys()].some(({ gang }) => gang),
  }));
}

/** Collects only the storage objects that these pods use, since a cluster may have a great many volumes. */
function storageFor({ lookups }: Fleet, shapes: Iterable<PodShape>): Storage {
  const ids = [...shapes].flatMap(({ namespace, volumes }) =>
    volumes.flatMap((volume) => ('claim' in volume ? `${namespace}/${volume.claim}` : [])),
  );
  const claims = ids.flatMap((id) => lookups.volumeClaims.get(id) ?? []);
  const volumes = claims.flatMap(({ volumeName }) => lookups.volumes.get(volumeName ?? '') ?? []);
  return {
    claims: new Map(claims.map((claim) => [claim.id, claim])),
    volumes: new Map(volumes.map((volume) => [volume.name, volume])),
    classes: new Map([...lookups.storageClasses.values()].map((each) => [each.name, each])),
  };
}

/**
 * Describes a gang for the planner. Bound members come from the fleet, since `nodes` may leave out the nodes that
 * they are moving off.
 */
function gangStanding(fleet: Fleet, nodes: readonly StateNode[], shapes: readonly PodShape[]): GangStanding {
  const { hosts, unbound, claims, lookups } = fleet;
  const members = (pods: readonly PodRecord[], labels: Labels | undefined): PlacedMember[] =>
    pods.flatMap(({ id, shape, deletedAt }) =>
      labels && shape.gang && !deletedAt ? { id, shape, labels } : [],
    );
  const placed = [
    ...[...hosts.values()].flatMap(({ pods, node }) => members(pods, node.labels)),
    ...unbound.flatMap((pod) => members([pod], hosts.get(pod.nominatedNodeName ?? '')?.node.labels)),
    ...nodes.flatMap(({ assigned, node }) =>
      members(
        assigned.filter(({ nodeName }) => !nodeName),
        node.labels,
      ),
    ),
  ];
  return {
    placed,
    terms: gangTerms(fleet, shapes),
    finished: finishedMembers(lookups.gangMembers.values()),
    launching: gangsHeldOn(fleet, claims),
  };
}

/** The nodes and pools that demand may use, when it may not use them all. */
export interface Supply {
  readonly nodes?: readonly StateNode[];
  readonly pools?: readonly Pool[];
}

/** Builds the planner's input. All code that plans for a fleet goes through this function. */
export function snapshotFor(fleet: Fleet, demand: readonly Demand[], supply: Supply = {}): Snapshot {
  const { nodes: stateNodes = assignmentOf(fleet).nodes, pools = launchablePools(fleet) } = supply;
  const { attachLimits, namespaces } = fleet.lookups;
  const nodes = stateNodes.map(({ node, claim }): KnownNode => ({
    ...node,
    attachLimits: { ...claim?.shape.attachLimits, ...attachLimits.get(node.name) },
    state: claim?.gang ? 'closed' : node.state,
  }));
  const podSets = demand.flatMap((each) => each.podSets);
  const shapes = podSets.map(({ shape }) => shape);
  const usesVolumes = shapes.some(({ volumes }) => volumes.length > 0);
  return withDevices(fleet, stateNodes, {
    pods: podSets.flatMap(({ shape, ids }) => ids.map((id) => ({ id, shape }))),
    daemonSets: fleet.daemonSets,
    nodes,
    pools,
    gangs: demand.some(({ allOrNone }) => allOrNone) ? gangStanding(fleet, stateNodes, shapes) : undefined,
    namespaces: new Map([...namespaces.values()].map(({ name, labels }) => [name, labels])),
    storage: usesVolumes
      ? storageFor(fleet, new Set([...shapes, ...nodes.flatMap(({ residents }) => residents)]))
      : undefined,
  });
}

/** Plans for pods that have no node yet. */
export async function planFor(
  fleet: Fleet,
  pods: readonly PodRecord[],
  planner: Planner,
  supply?: Supply,
): Promise<Plan> {
  if (pods.length === 0) return NO_PLAN;
  return planner.plan(withRelevantResidents(snapshotFor(fleet, demandOfPods(pods), supply)));
}
