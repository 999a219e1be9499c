// Pauses, rolls, breakers and blocked drains, as the leader has written them to pools and claims.
import { findCondition } from '../../api/conditions.ts';
import { PAUSED, pauses } from '../../api/disruption.ts';
import { NodeClaims, type DrainWait, type NodeClaim } from '../../api/node-claim.ts';
import { NodePools, type NodePool } from '../../api/node-pool.ts';
import { claimRecord } from '../../capacity/claim-record.ts';
import { blockedDrainOf } from '../../decisions/activity.ts';
import { compareText } from '../../model/digest.ts';
import { formatDuration } from '../../model/duration.ts';
import { groupBy } from '../../model/grouped.ts';
import { MINUTE } from '../../runtime/clock.ts';
import { failing, ok, orElse, warn, type Diagnosis, type Examined } from './finding.ts';

/** As in the alert UpdraftDrainBlocked, a drain fails the check after this long, unless someone asked for its wait. */
const STUCK_AFTER = 15 * MINUTE;
const MEANT: readonly DrainWait['cause'][] = [
  'DoNotDisrupt',
  'Job',
  'Gang',
  'NoOwner',
  'Terminating',
  'Paused',
];
const BOUND_IT = "or set the pool's terminationGracePeriod.";

const DRAIN_FIXES: Record<DrainWait['cause'], string> = {
  PodDisruptionBudget: `Loosen the budget, get more of its pods Ready, ${BOUND_IT}`,
  EvictionRefused: `Mend what the refusal names, delete the pod, ${BOUND_IT}`,
  DoNotDisrupt: `Remove that mark from the pod, ${BOUND_IT}`,
  Job: `Let the pod finish, delete it, ${BOUND_IT}`,
  Gang: `Let the gang finish, delete its pods, ${BOUND_IT}`,
  NoOwner: `Delete the pod, ${BOUND_IT}`,
  Finalizer:
    'Check the controller that owns the finalizer. The drain goes on a minute after the grace period.',
  Terminating: 'Let the pod shut down, or delete it again with a shorter --grace-period.',
  Volume: `Check the storage driver and its VolumeAttachment, ${BOUND_IT}`,
  Provider: 'Mend what is named, in the system that owns the machine.',
  Machine: "Look at the machine in its cloud, and for a refusal in the leader's log.",
  Paused: 'End the pause.',
};

const ageOf = (since: string | undefined, now: number): string =>
  since ? ` for ${formatDuration(now - Date.parse(since))}` : '';

/** One finding for each pool and cause, which describes the oldest drain and lists the nodes of all. */
export function diagnoseDrains(claims: readonly NodeClaim[], now: number): Diagnosis[] {
  const drains = claims
    .flatMap((claim) => blockedDrainOf(claimRecord(claim), claim.status?.nodeName) ?? [])
    .sort((a, b) => compareText(a.since, b.since));
  const problems = groupBy(drains, ({ pool, cause }) => `${pool} ${cause}`).map((alike): Diagnosis => {
    const [{ claim, node, pool, cause, since, message }] = alike;
    const more =
      alike.length > 1 ? ` The same kind of cause blocks ${alike.length - 1} more in that pool.` : '';
    return {
      result: !MEANT.includes(cause) && now - Date.parse(since) >= STUCK_AFTER ? 'fail' : 'warn',
      message: `The drain of ${node ?? claim} in pool ${pool} has been blocked${ageOf(since, now)}: ${message}.${more}`,
      fix: DRAIN_FIXES[cause],
      nodes: alike.map((each) => each.node ?? each.claim),
    };
  });
  return orElse(problems, 'No drain is blocked.');
}

function stateOf(
  { status }: NodePool,
  type: string,
  now: number,
): { reason: string; message: string; age: string } | undefined {
  const condition = findCondition(status?.conditions, type);
  return condition?.status === 'True'
    ? { ...condition, age: ageOf(condition.lastTransitionTime, now) }
    : undefined;
}

export function diagnosePauses(pools: readonly NodePool[], now: number): Diagnosis[] {
  const problems = pools.flatMap((pool) => {
    const { name } = pool.metadata;
    const pause = stateOf(pool, 'Paused', now);
    const fix =
      pauses(pool.metadata, 'launches') || pauses(pool.metadata, 'removals')
        ? `To resume: kubectl ${pool.metadata.annotations?.[PAUSED] === undefined ? 'label' : 'annotate'} nodepool.updraft.dev ${name} ${PAUSED}-`
        : "Its node class's Ready condition says what is paused.";
    return pause ? [warn(`Pool ${name} has had its ${pause.message} paused${pause.age}.`, fix)] : [];
  });
  return orElse(problems, 'No pool is paused.');
}

export function diagnoseRolls(pools: readonly NodePool[], now: number): Diagnosis[] {
  const findings = pools.flatMap((pool) => {
    const [roll, hold] = [stateOf(pool, 'Rolling', now), stateOf(pool, 'RollBlocked', now)];
    if (!roll) return [];
    const progress = `Pool ${pool.metadata.name} has been rolling${roll.age}: ${roll.message}.`;
    if (!hold) return [ok(progress)];
    const fix =
      'Remove that cause, or wait if it is meant. kubectl get nodeclaims.updraft.dev -o wide shows what keeps each node.';
    return [warn(`${progress} It has been held${hold.age} (${hold.reason}): ${hold.message}`, fix)];
  });
  return orElse(findings, 'No node is outdated.');
}

export function diagnoseBreakers(pools: readonly NodePool[], now: number): Diagnosis[] {
  const problems = pools.flatMap((pool) => {
    const breaker = stateOf(pool, 'BreakerTripped', now);
    if (!breaker) return [];
    const kinds = pool.status?.summary?.breakers ?? '';
    // These two bar only some offerings, and end by themselves.
    const isPassing = kinds.split(',').every((kind) => kind === 'shape' || kind === 'gang');
    const message = `Pool ${pool.metadata.name} has had a tripped breaker (${kinds})${breaker.age}: ${breaker.message}.`;
    return [
      (isPassing ? warn : failing)(
        message,
        "Mend the cause, which the pool's events and updraft status name.",
      ),
    ];
  });
  return orElse(problems, 'No breaker has tripped.');
}

/** Makes a check of a diagnosis of the valid pools. The check `pools` names the invalid ones. */
export const checkOfPools =
  (diagnose: (pools: readonly NodePool[], now: number) => Diagnosis[]) =>
  async ({ client, clock }: Examined): Promise<Diagnosis[]> => {
    const pools = (await client.list(NodePools)).flatMap(
      (each) => NodePools.schema.safeParse(each).data ?? [],
    );
    return diagnose(pools, clock.now());
  };

export async function checkDrains({ client, clock }: Examined): Promise<Diagnosis[]> {
  const waiting: NodeClaim[] = [];
  for await (const { items } of client.pages(NodeClaims)) {
    const claims = items.flatMap((each) => NodeClaims.schema.safeParse(each).data ?? []);
    waiting.push(...claims.filter(({ status }) => status?.drainWaits?.length));
  }
  return diagnoseDrains(waiting, clock.now());
}
