import { isDeepStrictEqual } from 'node:util';
import { findCondition, holds } from '../api/conditions.ts';
import type { DisruptionReason } from '../api/disruption.ts';
import { nodeClassId, type NodeClassRef } from '../api/node-class.ts';
import { SHORTEST_LIFE, type NodePool } from '../api/node-pool.ts';
import { hugepagesOf } from '../capacity/boot-settings.ts';
import { isLeaving, type ClaimRecord } from '../capacity/claim-record.ts';
import { checkFit } from '../capacity/fit.ts';
import { findType, presentRevision } from '../capacity/instance-type.ts';
import { findShape } from '../capacity/label-choices.ts';
import { nodeEffects } from '../capacity/node-view.ts';
import { literalEffects } from '../capacity/overlay-effects.ts';
import type { Overlay } from '../capacity/overlay.ts';
import { groupOf } from '../capacity/node-group.ts';
import { changedParts } from '../capacity/revision.ts';
import { shapeResources } from '../capacity/shape-resources.ts';
import { formatDuration, parseDuration } from '../model/duration.ts';
import { Grouped } from '../model/grouped.ts';
import { ownerId, type PodRecord } from '../model/pod-record.ts';
import { CORE_RESOURCES, describeResources, fits } from '../model/resources.ts';
import { describeRequirement } from '../model/selector.ts';
import { describeTaint, type Taint } from '../model/taints.ts';
import { runsDaemon } from '../planner/daemons.ts';
import { SECOND } from '../runtime/clock.ts';
import { hostOf, perFleet, type Fleet } from './fleet.ts';
import { workloadsOf, type Host } from './host.ts';
import type { PoolState } from './pools.ts';
import { labelsAtLaunch, predatesTwins, unmetRequirement } from './relabeling.ts';
import { replicaCounts, surplusOf } from './replicas.ts';

const describeTaints = (taints: readonly Taint[]): string =>
  taints.map(describeTaint).sort().join(', ') || 'none';

/** How a node differs from what its pool would launch now, and which object makes it so. */
export type Drift = { readonly message: string } & (
  { readonly source: 'pool'; readonly field: string } | { readonly source: 'class' | 'overlay' }
);

function poolDrift(claim: ClaimRecord, { pool }: PoolState): Drift | undefined {
  const { shape, nodeClassRef, poolLabels } = claim;
  const { metadata, spec } = pool.spec.template;
  const at = (field: string, message: string): Drift => ({
    source: 'pool',
    field: `spec.template.${field}`,
    message,
  });
  const wantedClass = nodeClassId(spec.nodeClassRef);
  if (wantedClass !== nodeClassId(nodeClassRef))
    return at('spec.nodeClassRef', `its pool now uses ${wantedClass}`);
  const unmet = unmetRequirement(claim, pool);
  if (unmet) {
    const field = Object.hasOwn(metadata.labels, unmet.key) ? 'metadata.labels' : 'spec.requirements';
    return at(field, `its pool now requires ${describeRequirement(unmet)}`);
  }
  if (!poolLabels) return undefined;
  if (!isDeepStrictEqual(poolLabels, metadata.labels))
    return at('metadata.labels', "its pool's labels changed");
  const [had, wanted] = [describeTaints(shape.taints), describeTaints(spec.taints)];
  return had === wanted ? undefined : at('spec.taints', `its pool's taints changed from ${had} to ${wanted}`);
}

function classDrift({ shape, revision }: ClaimRecord, { classState }: PoolState): Drift | undefined {
  if (classState.kind !== 'ready' || !revision) return undefined;
  const changed = changedParts(revision, presentRevision(classState, shape));
  if (changed.length === 0) return undefined;
  return { source: 'class', message: `its node class has a new ${changed.join(', ')}` };
}

function hugepagesDrift({ shape }: ClaimRecord, { shapes }: PoolState): string | undefined {
  const present = findShape(shapes.shapes, shape.id);
  if (!present)
    return shapes.excluded.find(({ instanceType }) => instanceType === shape.instanceType)?.reason;
  const [had, wanted] = [hugepagesOf(shape), hugepagesOf(present)];
  if (isDeepStrictEqual(had, wanted)) return undefined;
  return `it booted with ${describeResources(had) || 'no hugepages'}, and overlays now give ${describeResources(wanted) || 'none'}`;
}

/**
 * An overlay that selects by a zone id or by Auto Mode's keys did not match before nodes had those. A node from that
 * time is sound while the overlays that match the labels of its launch still give it the hugepages that it has.
 */
function isAsLaunched(claim: ClaimRecord, { classState }: PoolState, overlays: readonly Overlay[]): boolean {
  const { shape } = claim;
  const type = predatesTwins(claim) && classState.kind === 'ready' && findType(classState, shape);
  if (!type) return false;
  const effects = nodeEffects({}, { ...shape, labels: labelsAtLaunch(claim) }, literalEffects(overlays));
  const resources = shapeResources(type, effects, undefined);
  return !('excluded' in resources) && isDeepStrictEqual(hugepagesOf(resources), hugepagesOf(shape));
}

function overlayDrift(claim: ClaimRecord, pool: PoolState, overlays: readonly Overlay[]): Drift | undefined {
  const message = hugepagesDrift(claim, pool);
  return message && !isAsLaunched(claim, pool, overlays) ? { source: 'overlay', message } : undefined;
}

/**
 * How a node differs from what its pool would launch now. Only what a user chose is compared, part by part,
 * so that neither a price nor a new version of Updraft can drift a fleet.
 */
export function driftOf(
  claim: ClaimRecord,
  pool: PoolState,
  overlays: readonly Overlay[],
): Drift | undefined {
  return poolDrift(claim, pool) ?? classDrift(claim, pool) ?? overlayDrift(claim, pool, overlays);
}

const knownDrift = new WeakMap<PoolState['shapes'], WeakMap<ClaimRecord, string | undefined>>();

/**
 * Caches `driftOf` until the claim record or the pool's shapes change. Any change to a pool or class makes new
 * shapes.
 */
function cachedDrift({ overlays }: Fleet, claim: ClaimRecord, pool: PoolState): string | undefined {
  const known = knownDrift.get(pool.shapes) ?? new WeakMap<ClaimRecord, string | undefined>();
  knownDrift.set(pool.shapes, known);
  if (!known.has(claim)) known.set(claim, driftOf(claim, pool, overlays.compiled)?.message);
  return known.get(claim);
}

/** A change that may outdate nodes, though only their cloud could say so. */
export interface Doubt {
  readonly ref: NodeClassRef;
  /** Only nodes of these types are in doubt. Without it, all of the class are. */
  readonly instanceTypes?: readonly string[];
  /** The object and its fields. */
  readonly subject: string;
}

export interface Cause {
  readonly reason: DisruptionReason;
  readonly message: string;
}

/** Returns the time at which a node that is not Ready counts as unhealthy. */
function unhealthyAt(claim: ClaimRecord, host: Host | undefined, { spec }: NodePool): number {
  const ready = findCondition(claim.conditions, 'Ready');
  if (host?.node.ready || ready?.status !== 'False') return Infinity;
  return Date.parse(ready.lastTransitionTime ?? '') + parseDuration(spec.disruption.unhealthyAfter);
}

/**
 * Returns when the node expires. An adopted machine is older than its claim, and a node that booted slowly still
 * gets some time to work.
 */
function expiresAt(claim: ClaimRecord, host: Host | undefined, { spec }: NodePool): number {
  const bornAt = Math.min(claim.createdAt, host?.node.createdAt ?? Infinity);
  return Math.max(
    bornAt + parseDuration(spec.template.spec.expireAfter),
    (claim.initializedAt ?? bornAt) + SHORTEST_LIFE,
  );
}

/** The instants at which the passing of time alone outdates a node. */
export function outdatedAt(fleet: Fleet, claim: ClaimRecord): number[] {
  const pool = fleet.pools.get(claim.pool)?.pool;
  return pool ? [unhealthyAt, expiresAt].map((at) => at(claim, hostOf(fleet, claim), pool)) : [];
}

/**
 * Finds a DaemonSet that was added or grew after the node was planned, and whose pod has no room there. A pod that
 * was pending before this process started does not count, so that an upgrade replaces no node. Kubernetes deletes
 * the pending pod once the node is tainted, so no such pod is required for a node that is already marked.
 */
function daemonWithoutRoom(
  fleet: Fleet,
  host: Host,
  claim: ClaimRecord,
  state: PoolState,
): string | undefined {
  const since = Math.max(fleet.history.startedAt - SECOND, claim.initializedAt ?? Infinity);
  const isMarked = holds(claim.conditions, 'Outdated') || isLeaving(claim) || claim.closed;
  const isWaiting = unschedulableDaemons(fleet)
    .get(host.node.name)
    .some(({ pendingSince = 0 }) => pendingSince >= since);
  // With nothing but DaemonSets on the node, a new one would be no better.
  if ((!isMarked && !isWaiting) || workloadsOf(host).length === 0) return undefined;

  const running = new Set(host.pods.map(ownerId));
  const target = { ...host.node, taints: claim.shape.taints, allocatable: host.view.allocatable };
  const planned = { ...claim.shape, labels: labelsAtLaunch(claim) };
  for (const { id, shape } of fleet.daemonSets) {
    // The planner leaves no room for one that follows a label which is added later, so a new node would be as full.
    if (running.has(`DaemonSet/${id}`) || !runsDaemon(planned, shape)) continue;
    const blockers = checkFit(shape, target, host.used);
    const [shortage] = blockers;
    const isFull = blockers.every((each) => each.kind === 'resource' && CORE_RESOURCES.includes(each.name));
    const isWorthIt =
      isFull &&
      shortage?.kind === 'resource' &&
      state.shapes.shapes.some((each) => fits(shape.requests, each.allocatable));
    if (isWorthIt) return `it has too little ${shortage.name} left for DaemonSet ${id}`;
  }
  return undefined;
}

/** The unschedulable DaemonSet pods, by the name of the node that each is meant for. */
const unschedulableDaemons = perFleet(({ unbound }) => {
  const byNode = new Grouped<PodRecord>();
  for (const pod of unbound) {
    const node =
      pod.role === 'daemon' && pod.state === 'unschedulable' && pod.shape.nodeTerms[0]?.fields[0]?.values[0];
    if (node && !pod.deletedAt) byNode.add(node, pod);
  }
  return byNode;
});

function causeOf(fleet: Fleet, claim: ClaimRecord, state: PoolState): Cause | undefined {
  const { pool } = state;
  const host = hostOf(fleet, claim);
  // A group's owner does its rollouts, and its machines outlast the pool.
  const isMember = groupOf(claim.shape) !== undefined;
  if (pool.metadata.deletionTimestamp && !isMember)
    return { reason: 'PoolDeleted', message: `pool ${state.name} was deleted` };
  if (claim.initializedAt !== undefined && fleet.now >= unhealthyAt(claim, host, pool)) {
    const limit = formatDuration(parseDuration(pool.spec.disruption.unhealthyAfter));
    return {
      reason: 'Unhealthy',
      message: `${findCondition(claim.conditions, 'Ready')?.message}, for over ${limit}`,
    };
  }
  if (isMember) return undefined;
  if (claim.initializedAt !== undefined && fleet.now >= expiresAt(claim, host, pool))
    return { reason: 'Expired', message: `it is older than ${pool.spec.template.spec.expireAfter}` };
  const drift = cachedDrift(fleet, claim, state) ?? (host && daemonWithoutRoom(fleet, host, claim, state));
  return drift === undefined ? undefined : { reason: 'Drifted', message: drift };
}

/**
 * Why each outdated node must go whatever the cost, by its claim's uid. That includes the nodes that a fixed pool has
 * too many of. No pod is moved onto such a node, even while it boots.
 */
export const outdatedNodes = perFleet((fleet) => {
  const causes = new Map<string, Cause>();
  for (const claim of fleet.claims) {
    const state = fleet.pools.get(claim.pool);
    const cause = state && !claim.deletedAt && causeOf(fleet, claim, state);
    if (cause) causes.set(claim.uid, cause);
  }
  for (const [pool, { wanted }] of replicaCounts(fleet)) {
    const cause = {
      reason: 'ScaledDown',
      message: `pool ${pool} has more nodes than the ${wanted} that it keeps`,
    } as const;
    for (const { uid, retirement } of surplusOf(fleet, pool, (claim) => causes.has(claim.uid)))
      if (retirement || causes.get(uid)?.reason !== 'Unhealthy') causes.set(uid, cause);
  }
  return causes;
});
