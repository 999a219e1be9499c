import pLimit from 'p-limit';
import { findCondition } from '../../api/conditions.ts';
import { pauses } from '../../api/disruption.ts';
import { CLAIM_FINALIZER, NodeClaims, type NodeClaim } from '../../api/node-claim.ts';
import { storedShape, type ClaimRecord } from '../../capacity/claim-record.ts';
import { expandChoices } from '../../capacity/label-choices.ts';
import type { PromisedNode } from '../../capacity/node-shape.ts';
import type { PoolState } from '../../fleet/pools.ts';
import { Nodes } from '../../kube/builtin-types.ts';
import { isNotFound } from '../../kube/errors.ts';
import { digest } from '../../model/digest.ts';
import { parseDuration } from '../../model/duration.ts';
import { claimTarget, poolTarget } from '../../model/event.ts';
import { canonicalKey, Label, WELL_KNOWN_LABELS } from '../../model/labels.ts';
import type { NodeRecord } from '../../model/node-record.ts';
import { isHugepages, pickResources } from '../../model/resources.ts';
import { fromLabels, matches } from '../../model/selector.ts';
import { sameTaint } from '../../model/taints.ts';
import type { Machine, Provider } from '../../providers/provider.ts';
import { MINUTE, SECOND, timestamp } from '../../runtime/clock.ts';
import type { Controller, Requeue } from '../controller.ts';
import type { Uses } from '../services.ts';
import { removeClaim, updateStatus, vanishingDefinition, type Writer } from '../writes.ts';
import { countVanished } from './interruptions.ts';
import { countLoss } from './losses.ts';
import { followReservation } from './reservation-end.ts';

type Deps = Writer & Uses<'providers' | 'metrics' | 'term'>;

const INTERVAL = 2 * MINUTE;
const STRAY_INTERVAL = 15 * SECOND;
/**
 * This delay lets a burst of changes share one listing of the cloud, and lets a reinstall finish applying its
 * pools.
 */
const SETTLE = 2 * SECOND;
/**
 * A listing that leaves out more than this share of the Ready nodes is taken to be wrong, and no machine counts as
 * gone because of it.
 */
const MOST_UNLISTED = 0.2;
const COLLECTED_AT_ONCE = 32;

/** Compares each cloud's machines with the claims. Keys are node class kinds. */
export function inventory(deps: Deps): Controller {
  const { caches, hosts, nodeClasses } = deps.cluster;
  /** The kinds that have been in use, and whose cloud may still hold what was made for their classes. */
  const unswept = new Set<string>();
  return {
    name: 'inventory',
    watch(enqueue) {
      const soon = (): void => caches.nodeClasses.forEach((_, kind) => enqueue(kind, SETTLE));
      soon();
      return [
        nodeClasses.changed.add(soon),
        caches.claims.onChange((now, before) => {
          if (!now && before && hosts.hostOf(before)) soon();
        }),
        caches.nodes.onChange((now, before) => {
          if (now?.providerId && now.providerId !== before?.providerId && !hosts.claimOf(now)) soon();
          if (before?.ready && !now?.ready && hosts.claimOf(before)) soon();
          // A cloud controller deletes the Node of a machine that is gone.
          if (now?.deleting && !before?.deleting && !now.ready && hosts.claimOf(now)) soon();
        }),
      ];
    },
    async reconcile(kind) {
      if (deps.cluster.usesProvider(kind)) {
        unswept.add(kind);
        return takeStock(deps, kind);
      }
      if (!unswept.has(kind)) return undefined;
      const leftovers = await (await deps.providers(kind)).sweep?.(deps.cluster.listScope(kind));
      if (leftovers?.length) return { after: INTERVAL };
      unswept.delete(kind);
      return undefined;
    },
  };
}

async function takeStock(deps: Deps, kind: string): Promise<Requeue> {
  const { cluster, providers } = deps;
  const claims = (): ClaimRecord[] => cluster.caches.claims.values();
  if (!cluster.pools.settled) return;

  // Only a machine that was launched before the list began can be missed in it.
  const expected = claims().filter(
    ({ nodeClassRef, providerId }) => nodeClassRef.kind === kind && providerId,
  );
  const provider = await providers(kind);
  const machines = await provider.list(cluster.listScope(kind));
  // A launch that was cut short is settled by its own claim.
  const unsettled = new Set(claims().flatMap(({ uid, providerId }) => (providerId ? [] : [uid])));
  const orphans: Machine[] = [];
  for (const machine of machines) {
    const host = cluster.hosts.hostOf(machine);
    const claim = cluster.hosts.claimOf(machine);
    if (claim) await followReservation(deps, claim, machine);
    // The members controller adopts a group's machines, and nothing collects them.
    if (claim || machine.group || unsettled.has(machine.claim.uid)) continue;
    if (!host || machine.stopped) orphans.push(machine);
    else if (!host.node.deleting) await adopt(deps, kind, machine, host.node);
  }
  // One machine that cannot be ended, such as a protected one, must not hold up the others or the rest of this pass.
  const limit = pLimit(COLLECTED_AT_ONCE);
  const collect = (machine: Machine): Promise<void> =>
    collectMachine(deps, provider, machine).catch((err: unknown) =>
      deps.logger.error({ providerId: machine.providerId, err }, 'could not collect a machine'),
    );
  await Promise.all(orphans.map((machine) => limit(collect, machine)));
  await provider
    .sweep?.(cluster.listScope(kind))
    .catch((err: unknown) => deps.logger.warn({ kind, err }, 'could not sweep up after launches'));
  const listed = new Set(machines.flatMap(({ providerId, stopped }) => (stopped ? [] : [providerId])));
  const unlisted = expected.filter(({ providerId = '' }) => !listed.has(providerId));
  const countReady = (among: readonly ClaimRecord[]): number =>
    among.filter((claim) => cluster.hosts.hostOf(claim)?.node.ready).length;
  const [ready, readyButUnlisted] = [countReady(expected), countReady(unlisted)];
  if (readyButUnlisted > ready * MOST_UNLISTED) {
    deps.logger.warn({ kind, ready, readyButUnlisted }, "the cloud's list leaves out nodes that are Ready");
    return { after: INTERVAL };
  }
  for (const claim of unlisted) await collectClaim(deps, claim);

  // A cloud's list may lag behind its machines.
  const hasStrays = cluster.hosts
    .all()
    .some(({ node, claim }) => !claim && node.labels[Label.managed] === 'true');
  return { after: hasStrays ? STRAY_INTERVAL : (provider.listInterval ?? INTERVAL) };
}

/** A cloud may take minutes to list a machine that it has launched. */
const LISTING_LAG = 5 * MINUTE;
const USUAL_BOOT_TIME = '15m';

/** Ends a machine that has no claim, and is stopped or has no Node, once it has had as long to join as any other. */
async function collectMachine(deps: Deps, provider: Provider, machine: Machine): Promise<void> {
  const { client, clock, cluster, events, logger, metrics } = deps;
  const pool = cluster.caches.pools.get(machine.pool);
  const bootTime = parseDuration(pool?.valid?.spec.initializationTimeout ?? USUAL_BOOT_TIME);
  if (clock.now() < machine.launchedAt + bootTime || pauses(pool?.metadata, 'removals')) return;

  const live = machine.claim.name ? await client.get(NodeClaims, machine.claim) : undefined;
  const { metadata, status } = NodeClaims.schema.safeParse(live).data ?? {};
  const isSurplus = status?.providerID !== undefined && status.providerID !== machine.providerId;
  if (live && (!metadata || (metadata.uid === machine.claim.uid && !isSurplus))) return;
  if ((await vanishingDefinition(client)) || !cluster.fresh) return;
  const node = cluster.hosts.hostOf(machine)?.node;
  if (machine.stopped ? node?.ready : node) return;

  await provider.terminate({ providerId: machine.providerId, parameters: machine.parameters });
  metrics.disruptions.inc({ pool: machine.pool, reason: 'Orphaned' });
  const message = `${machine.providerId} has this cluster's tags, but ${machine.stopped ? 'is stopped and has no claim' : 'neither a claim nor a Node'}`;
  logger.warn({ providerId: machine.providerId, reason: 'Orphaned', detail: message }, 'collected a machine');
  deps.term.history?.collected(machine, { reason: 'Orphaned', message });
  const target = poolTarget(pool?.metadata ?? { name: machine.pool });
  events.record(target, { type: 'Warning', reason: 'Orphaned', message: `Ended a machine: ${message}.` });
}

/** Removes a claim whose machine the cloud no longer lists. A Ready Node is proof that the list is wrong. */
async function collectClaim(deps: Deps, { name, uid }: ClaimRecord): Promise<void> {
  const { clock, cluster } = deps;
  const claim = cluster.caches.claims.get(name);
  if (claim?.uid !== uid || !cluster.fresh || cluster.hosts.hostOf(claim)?.node.ready) return;
  const launchedAt = Date.parse(findCondition(claim.conditions, 'Launched')?.lastTransitionTime ?? '');
  if (!claim.registered && clock.now() < launchedAt + LISTING_LAG) return;
  if (pauses(cluster.caches.pools.get(claim.pool)?.metadata, 'removals')) return;

  await countVanished(deps, claim);
  const message = await countLoss(deps, claim, `${claim.providerId} is stopped or no longer exists`);
  const why = { reason: 'MachineGone', message };
  try {
    await updateStatus(deps, claim, [{ type: 'Launched', holds: false, ...why }]);
  } catch (error) {
    // A claim that ends its own machine goes a moment later, and the cache may not have heard yet.
    if (isNotFound(error)) return;
    throw error;
  }
  if (!claim.deletedAt) await removeClaim(deps, claim, { type: 'Warning', ...why });
}

/** Returns the pool's shape that the machine was launched as, or else a shape made from the Node. */
function shapeOf(machine: Machine, node: NodeRecord, pool: PoolState | undefined): PromisedNode {
  const { instanceType, zone, capacityType } = machine;
  const offered = (pool?.shapes.shapes ?? []).filter(
    (shape) =>
      shape.instanceType === instanceType && shape.zone === zone && shape.capacityType === capacityType,
  );
  const wanted = pool?.pool.spec.template.spec.taints ?? [];
  const taints = wanted.filter((taint) => node.taints.some((each) => sameTaint(each, taint)));
  // A Node that an older version launched lacks some labels of its hardware, but is in no reservation that it does not name.
  const mayLack = (key: string): boolean =>
    WELL_KNOWN_LABELS.includes(canonicalKey(key)) && canonicalKey(key) !== Label.reservationId;
  const same = expandChoices(offered, fromLabels(node.labels)).find(({ labels }) =>
    matches(
      fromLabels(labels).filter(({ key }) => Object.hasOwn(node.labels, key) || !mayLack(key)),
      node.labels,
    ),
  );
  // Its image may be older than the class's, so nothing is learned from it.
  if (same)
    return {
      ...same,
      learningKey: '',
      capacity: {
        ...pickResources(same.capacity, (name) => !isHugepages(name)),
        ...pickResources(node.capacity, isHugepages),
      },
      taints,
    };
  return {
    id: [instanceType, zone, capacityType].join('/'),
    instanceType,
    zone,
    capacityType,
    price: offered[0]?.price ?? 0,
    labels: { ...node.labels, [Label.managed]: 'true', [Label.nodePool]: machine.pool },
    overlaidLabels: {},
    taints,
    startupTaints: [],
    capacity: node.capacity,
    allocatable: node.allocatable,
    reserved: {},
    advertised: node.advertised,
    learningKey: '',
  };
}

/** Writes a claim for a tagged machine that has a live Node but no claim. */
export async function adopt(deps: Writer, kind: string, machine: Machine, node: NodeRecord): Promise<void> {
  const { client, cluster, events, logger } = deps;
  if (!(await client.get(Nodes, node))) return;
  const taken = cluster.caches.claims.get(machine.claim.name) !== undefined || machine.claim.name === '';
  const name = taken ? `${machine.pool}-x${digest(machine.providerId).slice(0, 8)}` : machine.claim.name;
  const pool = cluster.pools.get(machine.pool);
  const template = pool?.pool.spec.template;
  const claim: NodeClaim = {
    metadata: { name, labels: { [Label.nodePool]: machine.pool }, finalizers: [CLAIM_FINALIZER] },
    spec: {
      nodePool: machine.pool,
      nodeClassRef: { kind, name: machine.nodeClass },
      adopted: machine.providerId,
      shape: storedShape(shapeOf(machine, node, pool)),
      poolLabels:
        template &&
        Object.fromEntries(
          Object.entries(template.metadata.labels).filter(([key, value]) => node.labels[key] === value),
        ),
      fallbacks: [],
      attempt: 0,
      launch: machine.parameters && { parameters: machine.parameters, revision: {} },
      slots: [],
      daemonRequests: {},
      awaited: [],
      deadline: timestamp(machine.launchedAt + parseDuration(pool?.pool.spec.initializationTimeout ?? '0')),
    },
  };
  cluster.caches.claims.observe(await client.create(NodeClaims, claim));
  logger.info({ claim: name, node: node.name, providerId: machine.providerId }, 'adopted a machine');
  const uid = cluster.caches.claims.get(name)?.uid ?? '';
  const message = `Node ${node.name} runs on ${machine.providerId}, which has this cluster's tags and had no claim.`;
  events.record(claimTarget({ name, uid }), { type: 'Normal', reason: 'Adopted', message });
}
