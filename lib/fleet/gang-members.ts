// Joins each gang's pods to the objects of other projects that say what the gang is.
import type { GangOwner, GroupTemplate } from '../api/gang-owners.ts';
import type { PodGroupRecord, VolcanoQueue } from '../api/pod-groups.ts';
import type { EventTarget } from '../model/event.ts';
import { positionOf, type Position } from '../model/gang-markers.ts';
import type { ClaimRecord } from '../capacity/claim-record.ts';
import { membershipOf } from '../model/gang.ts';
import { pushTo } from '../model/grouped.ts';
import type { PodRecord } from '../model/pod-record.ts';
import type { Pod, PodShape } from '../model/pod-shape.ts';
import type { Fleet, Lookup } from './fleet.ts';
import type { Host } from './host.ts';

export interface OwnerRecord extends GangOwner {
  /** Absent in a file, whose pods are all made at once. */
  readonly target?: EventTarget;
}

export interface GangObjects {
  /** By `gangOwnerId`. */
  readonly owners: ReadonlyMap<string, OwnerRecord>;
  readonly podGroups: Lookup<PodGroupRecord>;
  /** Volcano's, by name. `changedAt` is when this process saw the queue's use or its limits change. */
  readonly queues?: Pick<Lookup<(VolcanoQueue & { readonly changedAt: number }) | undefined>, 'get'>;
  /** How many pods have succeeded, by each of their `tallyKeys`. */
  readonly succeeded: ReadonlyMap<string, number>;
}

export function gangOwnerId(namespace: string, { kind, name }: Pick<Position, 'kind' | 'name'>): string {
  return `${namespace}/${kind}:${name}`;
}

export function roleId(namespace: string, position: Position): string {
  return [gangOwnerId(namespace, position), position.template, position.index ?? 0, position.role].join(' ');
}

/** A pod that has succeeded counts for its gang, and for its role in its owner. */
export function tallyKeys({ metadata, spec }: Pod): string[] {
  const namespace = metadata?.namespace || 'default';
  const [gang, position] = [membershipOf(namespace, metadata, spec), positionOf(metadata?.labels ?? {})];
  return gang ? [gang.id, ...(position ? [roleId(namespace, position)] : [])] : [];
}

const onHost = new WeakMap<Host, readonly PodRecord[]>();

/** The pods that exist, by gang. Those that are being deleted are among them. */
export function membersByGang({ hosts, unbound }: Fleet): Map<string, PodRecord[]> {
  const byGang = new Map<string, PodRecord[]>();
  const add = (pods: readonly PodRecord[]): void => {
    for (const pod of pods) if (pod.shape.gang) pushTo(byGang, pod.shape.gang.id, pod);
  };
  add(unbound);
  for (const host of hosts.values()) {
    let members = onHost.get(host);
    if (!members) onHost.set(host, (members = host.pods.filter(({ shape }) => shape.gang)));
    add(members);
  }
  return byGang;
}

/** The gangs that these claims are held for. A launch is named after one, and has slots for any that share its nodes. */
export function gangsHeldOn({ pending }: Fleet, claims: readonly ClaimRecord[]): Set<string> {
  const held = claims.filter(({ gang, deletedAt }) => gang && !deletedAt);
  const keys = new Set(held.flatMap(({ slots }) => slots.map(({ shape }) => shape)));
  return new Set([
    ...held.flatMap(({ gang }) => gang?.id ?? []),
    ...pending.flatMap(({ shape: { gang, key } }) => (gang?.implied && keys.has(key) ? gang.id : [])),
  ]);
}

export interface Sources {
  readonly owner?: OwnerRecord | undefined;
  readonly group?: GroupTemplate | undefined;
  readonly podGroup?: PodGroupRecord | undefined;
}

/** The objects that describe a pod's gang, as far as they can be read. */
export function sourcesOf(
  { lookups: { gangObjects } }: Fleet,
  { namespace, labels, gang }: PodShape,
): Sources {
  const position = positionOf(labels);
  const owner = position && gangObjects?.owners.get(gangOwnerId(namespace, position));
  const named = gang?.implied?.podGroup;
  return {
    owner,
    group: owner?.groups.find(({ name }) => name === position?.template),
    podGroup: named ? gangObjects?.podGroups.get(`${namespace}/${named}`) : undefined,
  };
}

/** How many members of a pod's gang must have nodes before any can work. It is 1 if nothing that can be read says. */
export function minimumOf(fleet: Fleet, shape: PodShape): number {
  const stated = Number(shape.gang?.size);
  if (Number.isInteger(stated) && stated > 0) return stated;
  const { podGroup, group } = sourcesOf(fleet, shape);
  return podGroup?.minimum ?? group?.minimum ?? 1;
}
