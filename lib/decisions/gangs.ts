// Lets a gang onto its nodes once all are up, or else removes them all. The planner starts no launch for a gang that
// has one, so the gang's live claims are always those of one launch.
import type { StoredGangBackoff } from '../api/node-pool.ts';
import type { ClaimRecord } from '../capacity/claim-record.ts';
import { whyNotReady, type Unreadiness } from '../capacity/readiness.ts';
import { planFor } from '../fleet/demand.ts';
import { hostOf, type Fleet } from '../fleet/fleet.ts';
import { workloadsOf } from '../fleet/host.ts';
import { withinFloors } from '../fleet/node-groups.ts';
import { gangsHeldOn } from '../fleet/gang-members.ts';
import { gangBackoffsOf } from '../fleet/pools.ts';
import { finishedMembers } from '../model/gang.ts';
import { pushTo } from '../model/grouped.ts';
import type { PodRecord } from '../model/pod-record.ts';
import { protectedBy } from '../model/protection.ts';
import { zoneOf } from '../planner/gang-domains.ts';
import type { Planner } from '../planner/planner.ts';
import { doubledDelay } from '../runtime/backoff.ts';
import { MINUTE, timestamp } from '../runtime/clock.ts';
import { Budgets } from './budgets.ts';
import { requeueAt, type Command } from './command.ts';
import { budgetRefusal, nodeProtection } from './obstacles.ts';

const PAUSE = { first: 3 * MINUTE, max: 30 * MINUTE };
const MOST_BACKOFFS = 200;

function unreadiness(fleet: Fleet, claim: ClaimRecord): Unreadiness | undefined {
  const host = hostOf(fleet, claim);
  return whyNotReady(claim, host);
}

/**
 * Says why a gang's claim has failed, if it has. The claim's own lifecycle watches its deadline only until it has
 * initialized.
 */
function failureOf(fleet: Fleet, claim: ClaimRecord): string | undefined {
  const isDue = claim.initializedAt !== undefined && fleet.now >= claim.deadline;
  return claim.gang?.failure ?? (isDue ? unreadiness(fleet, claim)?.message : undefined);
}

/** Bars the zone to a launch's gangs for a while. A rollback that is taken up again counts once. */
function backOff(
  { now, pools }: Fleet,
  poolName: string,
  gangs: ReadonlySet<string>,
  failure: Pick<StoredGangBackoff, 'zone' | 'needed' | 'found'>,
): Command[] {
  const pool = pools.get(poolName)?.pool;
  const known = pool ? gangBackoffsOf(pool, now) : [];
  const entries = [...gangs].slice(0, MOST_BACKOFFS).flatMap((gang) => {
    const last = known.find((each) => each.gang === gang && each.zone === failure.zone);
    if (last && now < Date.parse(last.until)) return [];
    const failures = (last?.failures ?? 0) + 1;
    return { gang, ...failure, failures, until: timestamp(now + doubledDelay(PAUSE, failures)) };
  });
  if (!pool || entries.length === 0) return [];
  const others = known.filter(
    ({ gang, zone }) => zone !== failure.zone || !entries.some((each) => each.gang === gang),
  );
  return [{ kind: 'back-off-gang', pool, backoffs: [...others, ...entries].slice(-MOST_BACKOFFS) }];
}

/**
 * Removes all of a gang's claims. Once one is deleted the rest are too few, so an interrupted rollback is always
 * resumed.
 */
function rollBack(claims: readonly ClaimRecord[], message: string): Command {
  return { kind: 'remove', claims, why: { type: 'Warning', reason: 'GangRolledBack', message } };
}

/**
 * Releases a gang's nodes. Every claim is marked before any leaves the gang, so an interrupted release is never
 * mistaken for a launch with too few claims. Each claim's lifecycle then opens its node, and its slots start to
 * expire.
 */
function release({ now }: Fleet, claims: readonly ClaimRecord[]): Command[] {
  const marks = claims.flatMap((claim): Command[] =>
    claim.gang && !claim.gang.complete
      ? [{ kind: 'update', claim, spec: { gang: { ...claim.gang, complete: true } } }]
      : [],
  );
  const spec = { gang: undefined, slotsChangedAt: new Date(now).toISOString() };
  return marks.length > 0 ? marks : claims.map((claim) => ({ kind: 'update', claim, spec }));
}

function decideLaunch(fleet: Fleet, gang: string, claims: readonly ClaimRecord[]): Command[] {
  if (claims.some((claim) => claim.gang?.complete)) return release(fleet, claims);
  const needed = claims[0]?.gang?.nodes ?? 0;
  const failed = claims.find((claim) => failureOf(fleet, claim) !== undefined);
  const up = claims.filter((claim) => claim.initializedAt !== undefined && !unreadiness(fleet, claim));
  const wait = requeueAt(
    fleet,
    claims.map(({ deadline }) => deadline),
  );
  if (failed) {
    // The cloud's other answers tell how many machines the zone had.
    const sound = claims.filter((claim) => failureOf(fleet, claim) === undefined);
    if (sound.some(({ providerId }) => !providerId)) return wait;
    const found = failed.providerId ? up.length : sound.length;
    const zone = failed.gang?.domain ?? zoneOf(failed.shape.labels);
    const cause = `${failed.name}: ${failureOf(fleet, failed)}`;
    return [
      ...backOff(fleet, failed.pool, gangsHeldOn(fleet, claims), { zone, needed, found }),
      rollBack(claims, `gang ${gang} got ${found} of its ${needed} nodes in ${zone}; ${cause}`),
    ];
  }
  const staying = claims.filter(({ retirement }) => !retirement).length;
  if (staying < needed) return [rollBack(claims, `gang ${gang} has only ${staying} of its ${needed} claims`)];
  return up.length === claims.length ? release(fleet, claims) : wait;
}

export function decideGangs(fleet: Fleet): Command[] {
  const launches = new Map<string, ClaimRecord[]>();
  for (const claim of fleet.claims)
    if (claim.gang && !claim.deletedAt) pushTo(launches, claim.gang.id, claim);
  return [...launches].flatMap(([gang, claims]) => decideLaunch(fleet, gang, claims));
}

/** The nodes of a gang's bound members, if each is Updraft's, runs no other work, and may be drained now. */
function removableNodes(fleet: Fleet, bound: readonly PodRecord[]): ClaimRecord[] | undefined {
  const budgets = new Budgets(fleet);
  const hosts = [...new Set(bound.map(({ nodeName }) => fleet.hosts.get(nodeName ?? '')))];
  const claims = hosts.flatMap((host) => {
    const claim = host?.claim;
    if (!claim || claim.deletedAt || nodeProtection(fleet, claim)) return [];
    const runsOnlyGang = workloadsOf(host).every((pod) => pod.balloonUid ?? bound.includes(pod));
    return runsOnlyGang && budgets.allowed(claim.pool, 'Underutilized') > 0 ? [claim] : [];
  });
  const mayRestart = bound.every(({ owner, protection }) => owner && !protectedBy(protection, fleet.now));
  return claims.length === hosts.length &&
    claims.every(withinFloors(fleet)) &&
    mayRestart &&
    !budgetRefusal(fleet, bound, { maySurge: false })
    ? claims
    : undefined;
}

/** With an exclusive topology, a follower selects the domain of its leader's node. It would not, once that had moved. */
function unfollowed(pod: PodRecord, leaders: readonly PodRecord[]): PodRecord {
  const { shape } = pod;
  const key = shape.gang?.implied?.topologyKey;
  const selects = (each: PodRecord): boolean =>
    each.shape.nodeTerms.some(({ labels }) => labels.some((requirement) => requirement.key === key));
  if (!selects(pod) || leaders.every(selects)) return pod;
  const nodeTerms = shape.nodeTerms.map((term) => ({
    ...term,
    labels: term.labels.filter((each) => each.key !== key),
  }));
  return { ...pod, shape: { ...shape, key: `${shape.key} unfollowed`, nodeTerms } };
}

/**
 * The scheduler binds a member to any warm node, and that decides the gang's zone. If the zone cannot supply the larger
 * part of the gang, and another could take it whole, those nodes are removed. Evicting the members would not do, since
 * their successors would be bound there again.
 */
export async function unpinGangs(
  fleet: Fleet,
  planner: Planner,
  stuck: readonly PodRecord[],
): Promise<Command[]> {
  const byGang = new Map<string, PodRecord[]>();
  for (const pod of stuck) if (pod.shape.gang) pushTo(byGang, pod.shape.gang.id, pod);
  if (byGang.size === 0) return [];
  const finished = finishedMembers(fleet.lookups.gangMembers.values());
  const backoffs = [...fleet.pools.values()].flatMap(({ pool }) => gangBackoffsOf(pool, fleet.now));
  for (const [gang, pending] of byGang) {
    const barred = backoffs.find((each) => each.gang === gang && fleet.now < Date.parse(each.until));
    if (!barred || finished.get(gang) || fleet.lookups.gangObjects?.succeeded.has(gang)) continue;
    const bound = [...fleet.hosts.values()].flatMap(({ pods }) =>
      pods.filter(({ shape, deletedAt }) => shape.gang?.id === gang && !deletedAt),
    );
    const claims = bound.length > 0 && bound.length < pending.length && removableNodes(fleet, bound);
    if (!claims) continue;
    const without = {
      ...fleet,
      hosts: new Map(
        [...fleet.hosts].filter(([, { claim }]) => !claims.some(({ uid }) => uid === claim?.uid)),
      ),
      claims: fleet.claims.filter((claim) => !claims.some(({ uid }) => uid === claim.uid)),
    };
    const { unplaced } = await planFor(
      without,
      [...pending.map((pod) => unfollowed(pod, bound)), ...bound],
      planner,
    );
    if (unplaced.length > 0) continue;
    const message = `gang ${gang} cannot get its other nodes in ${barred.zone}, so all of it starts in another zone`;
    return [
      {
        kind: 'remove',
        claims,
        why: { type: 'Warning', reason: 'GangRolledBack', message },
        unlessPodsChanged: true,
      },
    ];
  }
  return [];
}
