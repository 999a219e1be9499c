// A machine that is lost before its Node registers is a failed launch, whoever notices first: the poll of a booting
// machine, the cloud's notice, or the inventory. Otherwise the same offering would be bought again without end.
import type { ClaimRecord } from '../../capacity/claim-record.ts';
import type { Unavailable } from '../../providers/provider.ts';
import { MINUTE } from '../../runtime/clock.ts';
import type { Uses } from '../services.ts';
import type { Writer } from '../writes.ts';
import { countFailedLaunch } from './failures.ts';

type Deps = Writer & Uses<'providers' | 'metrics' | 'term'>;

/** How long an offering is avoided after a loss for which the cloud gives no cause. */
const AVOID_FOR = 3 * MINUTE;

/** Whether the claim has never had a Node, and has not been given up. */
export function isAwaitingNode({ cluster }: Uses<'cluster'>, claim: ClaimRecord): boolean {
  const { registered, adopted, deletedAt, gang } = claim;
  return !registered && !adopted && !deletedAt && gang?.failure === undefined && !cluster.hosts.hostOf(claim);
}

export async function bootFailureOf(
  { cluster, providers }: Uses<'cluster' | 'providers'>,
  { nodeClassRef, launch, providerId }: ClaimRecord,
): Promise<Unavailable | undefined> {
  const classState = cluster.nodeClasses.get(nodeClassRef);
  if (classState.kind !== 'ready' || !launch || !providerId) return undefined;
  const provider = await providers(nodeClassRef.kind);
  return provider.bootFailure?.(classState.nodeClass, launch.parameters, providerId);
}

/** Avoids the offerings that the failure speaks for, and counts it toward the pool's breakers. */
export async function countBootFailure(deps: Deps, claim: ClaimRecord, failure: Unavailable): Promise<void> {
  const { cluster, metrics } = deps;
  const classState = cluster.nodeClasses.get(claim.nodeClassRef);
  if (classState.kind === 'ready')
    cluster.offerings.refuse(classState.nodeClass, failure.scope, failure.retryAfter, failure.message);
  await countFailedLaunch(deps, claim, failure.message);
  metrics.failedNodes.inc({ pool: claim.pool, reason: 'NotRegistered' });
}

/**
 * Call this before removing a claim whose machine is gone or going. If the machine never joined, it counts the failure.
 * It returns what to tell the user: the cloud's own cause if there is one, and otherwise `message`.
 */
export async function countLoss(deps: Deps, claim: ClaimRecord, message: string): Promise<string> {
  if (!isAwaitingNode(deps, claim)) return message;
  const cause = await bootFailureOf(deps, claim).catch((err: unknown) => {
    deps.logger.warn({ claim: claim.name, err }, 'could not read why a machine ended');
    return undefined;
  });
  const { instanceType, zone, capacityType } = claim.shape;
  const failure = cause ?? {
    kind: 'unavailable',
    scope: { instanceType, zone, capacityType },
    retryAfter: AVOID_FOR,
    message: `a machine was lost before it joined: ${message}`,
  };
  const latest = deps.cluster.caches.claims.get(claim.name);
  if (latest?.uid === claim.uid && isAwaitingNode(deps, latest))
    await countBootFailure(deps, latest, failure);
  return failure.message;
}
