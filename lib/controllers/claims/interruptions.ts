import { NodePools, type SpotWarning } from '../../api/node-pool.ts';
import { formatCause, removalCauseOf } from '../../capacity/claim-causes.ts';
import { canWait, type ClaimRecord } from '../../capacity/claim-record.ts';
import { soonest } from '../../fleet/fleet.ts';
import { withSpotWarning } from '../../fleet/spot.ts';
import { Label } from '../../model/labels.ts';
import { isSpot } from '../../planner/spot.ts';
import type { Notice } from '../../providers/notice.ts';
import { MINUTE, SECOND } from '../../runtime/clock.ts';
import type { Controller } from '../controller.ts';
import { noteRemovalCause } from '../history/reasons.ts';
import type { Uses } from '../services.ts';
import { removeClaim, updateSpec, type Writer } from '../writes.ts';
import { countLoss } from './losses.ts';

/** An offering that is being reclaimed is about to be sold out. */
const AVOID_FOR = 3 * MINUTE;
/** A provider holds the call while it has no news. A notice that stands is repeated, so the next call waits this long. */
const PAUSE = SECOND;
/** A reservation may be extended, so its end is read again this often. */
const SCHEDULE_INTERVAL = MINUTE;
/** Azure gives 30 seconds, often to many machines together. */
const EVICTIONS_AT_ONCE = 16;

type Deps = Writer & Uses<'metrics' | 'providers' | 'term'>;

function avoidOffering({ cluster }: Writer, claim: ClaimRecord): void {
  // A notice that waited out a restart is read before the class has been resolved.
  const { kind, name } = claim.nodeClassRef;
  const nodeClass = cluster.caches.nodeClasses.get(kind)?.get(name)?.valid;
  if (!nodeClass) return;
  const { instanceType, zone, capacityType, labels } = claim.shape;
  const reservation = labels[Label.reservationId];
  const scope = reservation ? { reservation } : { instanceType, zone, capacityType };
  const refusal = `${capacityType} ${instanceType} is being reclaimed in ${zone}`;
  cluster.offerings.refuse(nodeClass, scope, AVOID_FOR, refusal);
}

/** Deletes the claim, which starts the drain and the replacement at once, outside any budget. */
async function interrupt(
  deps: Deps,
  claim: ClaimRecord,
  { message, reclaimsCapacity }: Omit<Notice, 'machineId'>,
): Promise<void> {
  const { metrics } = deps;
  // The retirement is about to go, and it may be all that says why the node is being drained.
  if (claim.deletedAt && canWait(claim.retirement) && !claim.removalCause)
    void noteRemovalCause(deps, claim, {
      reason: 'Interrupted',
      message: `${message}, during a drain (${formatCause(removalCauseOf(claim))})`,
    });
  // A removal that Updraft chose waits for Jobs. This one cannot, and they should get their grace period.
  if (canWait(claim.retirement)) await updateSpec(deps, claim, { retirement: undefined }, 'unchecked');
  if (claim.deletedAt) return;
  if (reclaimsCapacity) avoidOffering(deps, claim);
  await removeClaim(deps, claim, {
    type: 'Warning',
    reason: 'Interrupted',
    message: await countLoss(deps, claim, message),
  });
  metrics.disruptions.inc({ pool: claim.pool, reason: 'Interrupted' });
}

/** Keeps a warning about the claim's capacity pool in its NodePool's status, where it outlasts this process. */
function recordSpotWarning(
  deps: Writer & Uses<'term'>,
  { pool, shape }: ClaimRecord,
  reason: SpotWarning['reason'],
): Promise<void> {
  const { client, clock, cluster, term } = deps;
  const warning = { instanceType: shape.instanceType, zone: shape.zone, reason };
  return term.exclusively(async () => {
    const stored = cluster.caches.pools.get(pool)?.valid;
    const spotWarnings = stored && withSpotWarning(stored.status?.spotWarnings ?? [], warning, clock.now());
    if (!spotWarnings) return;
    const patch = { status: { spotWarnings } };
    cluster.caches.pools.observe(
      await client.patch(NodePools, stored.metadata, patch, { subresource: 'status' }),
    );
  });
}

/** A spot machine that vanishes under its Node was most likely taken back, whether or not the cloud sent word. */
export async function countVanished(deps: Writer & Uses<'term'>, claim: ClaimRecord): Promise<void> {
  if (!isSpot(claim.shape) || !claim.registered || claim.deletedAt) return;
  avoidOffering(deps, claim);
  await recordSpotWarning(deps, claim, 'Reclaimed').catch((err: unknown) =>
    deps.logger.warn({ claim: claim.name, err }, 'could not record a spot warning'),
  );
}

async function heed(deps: Deps, notice: Notice): Promise<void> {
  const claim = deps.cluster.caches.claims
    .values()
    .find(({ providerId }) => providerId?.endsWith(`/${notice.machineId}`));
  if (claim) await heedFor(deps, claim, notice);
}

async function heedFor(deps: Deps, claim: ClaimRecord, notice: Omit<Notice, 'machineId'>): Promise<void> {
  // The drain comes first, because it has two minutes at most.
  if (!notice.isAdvisory) await interrupt(deps, claim, notice);
  if (notice.reclaimsCapacity && isSpot(claim.shape))
    await recordSpotWarning(deps, claim, notice.isAdvisory ? 'AtRisk' : 'Reclaimed');
}

/** Acts on notices that a machine is about to be taken away. Keys are node class kinds, and only those in use are asked. */
export function interruptions(deps: Deps): Controller {
  const { cluster, providers, term } = deps;
  const { claims, nodeClasses } = cluster.caches;
  return {
    name: 'interruptions',
    concurrency: nodeClasses.size,
    watch(enqueue) {
      for (const kind of nodeClasses.keys()) enqueue(kind);
      return [claims.onChange((now, before) => now && !before && enqueue(now.nodeClassRef.kind, PAUSE))];
    },
    async reconcile(kind) {
      const provider = cluster.usesProvider(kind) ? await providers(kind) : undefined;
      if (!provider?.receiveNotices) return undefined;
      const rest = await provider.receiveNotices((notice) => heed(deps, notice), term.signal);
      return { after: rest === 'more' ? 0 : PAUSE };
    },
  };
}

/** Acts on an eviction that a Node's own condition tells of, whatever its provider. Keys are node names. */
export function announcedEvictions(deps: Deps): Controller {
  const { caches, hosts } = deps.cluster;
  return {
    name: 'announced-evictions',
    concurrency: EVICTIONS_AT_ONCE,
    watch(enqueue) {
      for (const { name, eviction } of caches.nodes.values()) if (eviction) enqueue(name);
      return [
        caches.nodes.onChange((now, before) => {
          if (now?.eviction && now.eviction !== before?.eviction) enqueue(now.name);
        }),
        // A Node may have the condition before its claim has the machine's id.
        caches.claims.onChange((now, before) => {
          const node = now && now.providerId !== before?.providerId ? hosts.hostOf(now)?.node : undefined;
          if (node?.eviction) enqueue(node.name);
        }),
      ];
    },
    async reconcile(name) {
      const { node, claim } = hosts.get(name) ?? {};
      if (!node?.eviction || !claim) return;
      const message = `Node ${name} reports that the cloud is taking its spot machine back`;
      await heedFor(deps, claim, { message, reclaimsCapacity: true, isAdvisory: node.eviction === 'likely' });
    },
  };
}

/** Drains reserved machines ahead of an end that the cloud has fixed, whether or not it sends word. Keys are node class kinds. */
export function scheduledInterruptions(deps: Deps): Controller {
  const { clock, cluster, providers } = deps;
  const { claims, nodeClasses } = cluster.caches;
  const reservedMachine = (claim: ClaimRecord | undefined): string | undefined =>
    claim?.shape.capacityType === 'reserved' ? claim.providerId : undefined;
  return {
    name: 'scheduled-interruptions',
    watch(enqueue) {
      for (const kind of nodeClasses.keys()) enqueue(kind);
      return [
        claims.onChange((now, before) => {
          if (now && reservedMachine(now) && !reservedMachine(before)) enqueue(now.nodeClassRef.kind, PAUSE);
        }),
      ];
    },
    async reconcile(kind) {
      const machines = claims
        .values()
        .flatMap((claim) => (claim.nodeClassRef.kind === kind && reservedMachine(claim)) || []);
      const notices = machines.length > 0 && (await (await providers(kind)).scheduledNotices?.(machines));
      if (!notices) return undefined;
      const now = clock.now();
      await Promise.all(notices.filter(({ dueAt }) => dueAt <= now).map((notice) => heed(deps, notice)));
      const next = soonest(
        now,
        notices.map(({ dueAt }) => dueAt),
      );
      return { after: Math.min(SCHEDULE_INTERVAL, next - clock.now()) };
    },
  };
}
