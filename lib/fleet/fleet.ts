import type { ClaimRecord } from '../capacity/claim-record.ts';
import type { Overlay } from '../capacity/overlay.ts';
import type { EffectsOf } from '../capacity/overlay-effects.ts';
import { hasReservations } from '../capacity/reservations.ts';
import type { BalloonRecord } from '../model/balloon.ts';
import type { DeploymentRecord } from '../model/deployment.ts';
import type { MemberRecord } from '../model/gang.ts';
import { Grouped } from '../model/grouped.ts';
import type { Labels } from '../model/labels.ts';
import type { OtherAutoscaler } from '../model/other-autoscaler.ts';
import type { PodBudget } from '../model/pod-budget.ts';
import type { PodRecord } from '../model/pod-record.ts';
import type { PodShape } from '../model/pod-shape.ts';
import type { PodTemplateRecord, RequestRecord } from '../model/provisioning-request.ts';
import type { QuotaRecord } from '../model/quota.ts';
import type { Resources } from '../model/resources.ts';
import type { AttachLimits, StorageClassRecord, VolumeClaimRecord, VolumeRecord } from '../model/storage.ts';
import type { NamedShape } from '../planner/types.ts';
import type { Dra } from './devices.ts';
import type { Expected } from './expected.ts';
import type { GangObjects } from './gang-members.ts';
import { Host } from './host.ts';
import type { PoolState, Refusals } from './pools.ts';

/** How often Updraft has moved a pod, counting the pods that it succeeds. */
export interface Moves {
  readonly count: number;
  readonly lastAt: number;
}

export interface AwaitedSuccessor {
  readonly shape: PodShape;
  readonly until: number;
}

/**
 * The facts about the past that no Kubernetes object records. A process that has just started assumes that
 * everything changed at its start.
 */
export interface History {
  readonly startedAt: number;
  /** When the pods of a node last changed. */
  quietSince(nodeName: string): number;
  /** When a node was first seen with the taint that closes it. */
  closedSince(nodeName: string): number | undefined;
  /** When a claim was marked for removal, or last left the queue for a budget. */
  retiringSince(claimUid: string): number;
  /** When the removal of a claim was last called off. */
  sparedAt(claimUid: string): number | undefined;
  /** How often a pod on a claim's node has been given back to its ReplicaSet, and when last. */
  failedSurges(claimUid: string): Moves | undefined;
  /** The last two times that a Deployment, by `namespace/name`, changed its number of replicas, the latest first. */
  rescaledAt(deploymentId: string): readonly number[];
  /** How far apart a namespace's jobs end when they start together, from 0 to 1. */
  scatterIn(namespace: string): number;
  movesOf(podUid: string): Moves | undefined;
  /** The pool from which an unbound pod's predecessor was evicted, if it was. */
  evictedFrom(podUid: string): string | undefined;
  /** The pods that were taken off leaving nodes, and whose successors should be created by `until`. */
  awaitedSuccessors(): readonly AwaitedSuccessor[];
  /** When a claim was first seen to be both initialized and no longer held for a gang. */
  usableSince(claimUid: string): number | undefined;
  /** Whether the API server has refused to give this unbound pod a toleration. */
  cannotBeSteered(podUid: string): boolean;
}

export interface Lookup<T> {
  get(key: string): T | undefined;
  values(): Iterable<T>;
}

/** Objects that decisions only look up. Unlike the rest of a fleet, these may be newer than `now`. */
export interface Lookups {
  readonly namespaces: Lookup<{ readonly name: string; readonly labels: Labels }>;
  readonly volumeClaims: Lookup<VolumeClaimRecord>;
  readonly volumes: Lookup<VolumeRecord>;
  readonly storageClasses: Lookup<StorageClassRecord>;
  /** By node name. */
  readonly attachLimits: Lookup<AttachLimits>;
  /** The pods with a gang's label, those that have succeeded among them. */
  readonly gangMembers: Lookup<MemberRecord>;
  readonly gangObjects?: GangObjects;
  readonly podBudgets: Lookup<PodBudget>;
  readonly deployments: Lookup<DeploymentRecord>;
  readonly replicaSets: Lookup<{ readonly deployment: string | undefined; readonly wanted: number }>;
  readonly provisioningRequests?: Lookup<RequestRecord>;
  readonly podTemplates?: Lookup<PodTemplateRecord> & { readonly unreadable: boolean };
  readonly quotas: Lookup<QuotaRecord>;
  readonly priorityClasses: Lookup<PriorityClassRecord>;
}

export interface PriorityClassRecord {
  readonly name: string;
  readonly value: number;
  readonly preemptionPolicy: string | undefined;
  readonly globalDefault: boolean | undefined;
}

/** The class that the API server gives a pod which names this one, or none. Of several defaults, the lowest wins. */
export function priorityClassOf(
  { priorityClasses }: Lookups,
  name: string | undefined,
): PriorityClassRecord | undefined {
  if (name) return priorityClasses.get(name);
  const defaults = [...priorityClasses.values()].filter(({ globalDefault }) => globalDefault);
  return defaults.sort((a, b) => a.value - b.value)[0];
}

/** A Balloon, with its own pods and those that it holds room for. */
export interface BalloonState {
  readonly balloon: BalloonRecord;
  readonly pods: readonly PodRecord[];
  readonly matching: readonly PodRecord[];
  /** The empty room that an exclusive Balloon keeps for its matching pods, by node name. */
  readonly reserved: ReadonlyMap<string, Resources>;
}

/** A read-only snapshot of the cluster at one instant. A decision may read nothing else. */
export interface Fleet {
  readonly now: number;
  /** By node name. */
  readonly hosts: ReadonlyMap<string, Host>;
  readonly claims: readonly ClaimRecord[];
  /** The uids of unlaunched claims that another leader wrote, and that this one has yet to find needed. */
  readonly inherited: ReadonlySet<string>;
  readonly unbound: readonly PodRecord[];
  /** The unbound pods that Updraft should find a node, and those that are expected but do not exist yet. */
  readonly pending: readonly PodRecord[];
  readonly expected?: Expected | undefined;
  /** Updraft serves only pods that ask for it, because of its scope or because another autoscaler is running. */
  readonly needsOptIn?: boolean;
  /** The pods that would be pending, but are left to another autoscaler for as long as it is running. */
  readonly leftTo?: (OtherAutoscaler & { readonly pods: readonly PodRecord[] }) | undefined;
  readonly daemonSets: readonly NamedShape[];
  /** The valid pools, by name. */
  readonly pools: ReadonlyMap<string, PoolState>;
  readonly overlays: { readonly compiled: readonly Overlay[]; readonly effectsOf: EffectsOf };
  /** By uid. */
  readonly balloons: ReadonlyMap<string, BalloonState>;
  readonly refusalOf: Refusals;
  /** The capacity pools in which spot was lately sold out. Only a leader knows of any. */
  readonly soldOutSpot?: readonly string[];
  /** Absent in a cluster that does not use Dynamic Resource Allocation. */
  readonly dra?: Dra | undefined;
  readonly history: History;
  readonly lookups: Lookups;
}

/** What has been worked out for each fleet. A weak entry is slow to make, so a fleet has one for all of it. */
const derivations = new WeakMap<Fleet, unknown[]>();
let derivers = 0;

/** Works something out once for each fleet, when it is first asked for. */
export function perFleet<T extends {}>(derive: (fleet: Fleet) => T): (fleet: Fleet) => T {
  const index = derivers++;
  return (fleet) => {
    let known = derivations.get(fleet);
    if (!known) derivations.set(fleet, (known = []));
    return (known[index] ??= derive(fleet)) as T;
  };
}

const hostsByClaim = perFleet((fleet) => {
  const hosts = new Map<string, Host>();
  for (const host of fleet.hosts.values()) if (host.claim) hosts.set(host.claim.uid, host);
  return hosts;
});

/** Returns the claim's host, or undefined until the machine's Node exists. */
export function hostOf(fleet: Fleet, { uid }: ClaimRecord): Host | undefined {
  return hostsByClaim(fleet).get(uid);
}

export const claimsByPool = perFleet(({ claims }) => {
  const byPool = new Grouped<ClaimRecord>();
  for (const claim of claims) byPool.add(claim.pool, claim);
  return byPool;
});

/** The next instant at which a claim's promise, a pause on launches or a demand runs out, with no event to say so. */
export function nextExpiry({ now, claims, pools, expected }: Fleet): number {
  const pauses = [...pools.values()].flatMap(({ pool: { status } }) => [
    ...[...(status?.backoffs ?? []), ...(status?.breakers ?? [])].map(({ pausedUntil }) =>
      Date.parse(pausedUntil ?? ''),
    ),
    ...(status?.gangSetbacks ?? []).map(({ until }) => Date.parse(until)),
  ]);
  const promises = claims.filter((claim) => claim.initializedAt === undefined || hasReservations(claim));
  const lapses = expected?.demands.map(({ lapsesAt }) => lapsesAt) ?? [];
  return soonest(now, [...pauses, ...lapses, ...promises.map(({ deadline }) => deadline)]);
}

/** The first of `instants` that is still to come, or else infinity. */
export function soonest(now: number, instants: Iterable<number | undefined>): number {
  let first = Infinity;
  for (const instant of instants)
    if (instant !== undefined && instant > now && instant < first) first = instant;
  return first;
}
