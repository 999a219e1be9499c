// Counts the nodes of pools that have `replicas`, and chooses those that such a pool has too many of.
import { wantedNodes } from '../api/node-pool.ts';
import { isLeaving, type ClaimRecord } from '../capacity/claim-record.ts';
import { shareOfNode } from '../capacity/prices.ts';
import { compareText } from '../model/digest.ts';
import { budgetFinder } from '../model/pod-budget.ts';
import { whyNotEvicted, type PodRecord } from '../model/pod-record.ts';
import { protectedBy } from '../model/protection.ts';
import { claimsByPool, hostOf, perFleet, type Fleet } from './fleet.ts';
import { workloadsOf } from './host.ts';
import { priceOf, pricesOf } from './prices.ts';

export interface ReplicaCount {
  readonly wanted: number;
  /** The machines that are not being drained. That includes those that boot, and those that are marked for removal. */
  readonly present: number;
  /** Those of them that are not marked for removal. */
  readonly staying: number;
  /** Those of the present ones that are up. */
  readonly ready: number;
}

export function isUp(fleet: Fleet, claim: ClaimRecord): boolean {
  return claim.initializedAt !== undefined && hostOf(fleet, claim)?.node.ready === true;
}

/** By the name of each fixed pool. */
export const replicaCounts = perFleet((fleet) => {
  const counts = new Map<string, ReplicaCount>();
  for (const { name, pool } of fleet.pools.values()) {
    const wanted = wantedNodes(pool);
    if (wanted === undefined) continue;
    const claims = claimsByPool(fleet).get(name);
    // Nodes that await adoption have no claim yet, and those of files never have one.
    const unclaimed = pricesOf(fleet).spendOf(name).length - claims.length;
    const present = claims.filter(({ deletedAt }) => !deletedAt);
    counts.set(name, {
      wanted,
      present: unclaimed + present.length,
      staying: unclaimed + present.filter((claim) => !isLeaving(claim)).length,
      ready: unclaimed + present.filter((claim) => isUp(fleet, claim)).length,
    });
  }
  return counts;
});

/** Sorts claims by the harm of removing them. A choice that has been acted on stands, so that it does not flap. */
function inRemovalOrder(fleet: Fleet, claims: readonly ClaimRecord[], isOutdated: Outdated): ClaimRecord[] {
  const { now, inherited, lookups } = fleet;
  const budgetsOf = budgetFinder([...lookups.podBudgets.values()]);
  const mustStay = (pod: PodRecord): boolean =>
    Boolean(whyNotEvicted(pod, now)) ||
    budgetsOf(pod.shape).some(({ forbidsAll, whole, allowed }) => forbidsAll || (whole && allowed === 0));
  function harmOf(claim: ClaimRecord): number[] {
    const host = hostOf(fleet, claim);
    const pods = workloadsOf(host).filter(({ deletedAt, balloonUid }) => !deletedAt && !balloonUid);
    const isHeld = pods.some(mustStay);
    return [
      !claim.retirement,
      Boolean(protectedBy(claim.protection, now) ?? protectedBy(host?.node.protection, now)),
      isHeld,
      !(isHeld && claim.closed),
      !inherited.has(claim.uid),
      claim.launch !== undefined || claim.adopted,
      isUp(fleet, claim),
      pods.length + claim.slots.length,
      !isOutdated(claim),
      host ? shareOfNode(host.used, host.view.allocatable) : 0,
      -priceOf(fleet, claim),
      -claim.createdAt,
    ].map(Number);
  }
  return claims
    .map((claim) => ({ claim, harm: harmOf(claim) }))
    .sort(
      (a, b) =>
        a.harm.map((each, at) => each - (b.harm[at] ?? 0)).find(Boolean) ??
        compareText(b.claim.name, a.claim.name),
    )
    .map(({ claim }) => claim);
}

type Outdated = (claim: ClaimRecord) => boolean;

/** The claims that a pool has beyond its replicas. A node that is being replaced is not one: its successor stands for it. */
export function surplusOf(fleet: Fleet, pool: string, isOutdated: Outdated): ClaimRecord[] {
  const count = replicaCounts(fleet).get(pool);
  if (!count || count.present <= count.wanted) return [];
  const candidates = claimsByPool(fleet)
    .get(pool)
    .filter(({ deletedAt, retirement }) => !deletedAt && (!retirement || retirement.reason === 'ScaledDown'));
  const extra = count.staying + candidates.filter(isLeaving).length - count.wanted;
  return extra > 0 ? inRemovalOrder(fleet, candidates, isOutdated).slice(0, extra) : [];
}
