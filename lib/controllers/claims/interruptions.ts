import { canWait } from '../../capacity/claim-record.ts';
import type { Notice } from '../../providers/notice.ts';
import { MINUTE, SECOND } from '../../runtime/clock.ts';
import type { Controller } from '../controller.ts';
import type { Uses } from '../services.ts';
import { removeClaim, updateSpec, type Writer } from '../writes.ts';

/** An offering that is being reclaimed is about to be sold out. */
const AVOID_FOR = 3 * MINUTE;
/** A provider holds the call while it has no news. A notice that stands is repeated, so the next call waits this long. */
const PAUSE = SECOND;

/** Acts on one notice by deleting the claim, which starts the drain and the replacement at once, outside any budget. */
async function heed(
  deps: Writer & Uses<'metrics'>,
  { machineId, message, reclaimsCapacity }: Notice,
): Promise<void> {
  const { cluster, metrics } = deps;
  const claim = cluster.caches.claims
    .values()
    .find(({ providerId }) => providerId?.endsWith(`/${machineId}`));
  // A removal that Updraft chose waits for Jobs. This one cannot, and they should get their grace period.
  if (claim && canWait(claim.retirement))
    await updateSpec(deps, claim, { retirement: undefined }, 'unchecked');
  if (!claim || claim.deletedAt) return;
  // A notice that waited out a restart is read before the class has been resolved.
  const { kind, name } = claim.nodeClassRef;
  const nodeClass = cluster.caches.nodeClasses.get(kind)?.get(name)?.valid;
  if (reclaimsCapacity && nodeClass) {
    const { instanceType, zone, capacityType } = claim.shape;
    const refusal = `${capacityType} ${instanceType} is being reclaimed in ${zone}`;
    cluster.offerings.refuse(nodeClass, { instanceType, zone, capacityType }, AVOID_FOR, refusal);
  }
  await removeClaim(deps, claim, { type: 'Warning', reason: 'Interrupted', message });
  metrics.disruptions.inc({ pool: claim.pool, reason: 'Interrupted' });
}

/** Acts on notices that a machine is about to be taken away. Keys are node class kinds, and only those in use are asked. */
export function interruptions(deps: Writer & Uses<'metrics' | 'providers' | 'term'>): Controller {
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
      await provider.receiveNotices((notice) => heed(deps, notice), term.signal);
      return { after: PAUSE };
    },
  };
}
