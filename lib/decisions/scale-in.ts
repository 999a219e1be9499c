// A ReplicaSet that shrinks takes its pods from the nodes that have most of them. That leaves every node partly
// empty, and a repack must then evict. This decision gives pods deletion costs instead, so that all Deployments give up
// the newest nodes first. The nodes that a rush hour added then run empty as it ends.
import { shrinksWhenEmpty } from '../api/node-pool.ts';
import { isLeaving } from '../capacity/claim-record.ts';
import type { Fleet } from '../fleet/fleet.ts';
import type { Host } from '../fleet/host.ts';
import { compareText } from '../model/digest.ts';
import { pushTo } from '../model/grouped.ts';
import { Label } from '../model/labels.ts';
import { inScope, type PodRecord, type Scope } from '../model/pod-record.ts';
import { increment } from '../planner/topology/resident-counts.ts';
import type { Command } from './command.ts';
import { nodeProtection } from './obstacles.ts';

/** A pass patches only this many pods. The writes bring another pass. */
const MOST_PATCHES = 200;
/** The first places each have a cost of their own. */
const EXACT_PLACES = 12;

/**
 * Later places share a cost in ever larger groups, so one pod that comes or goes among 1,000 changes the costs of at
 * most 65 others. Costs are negative, so that a pod which has none yet is not the first to go.
 */
function costAt(place: number): number {
  return -1 - Math.floor(place < EXACT_PLACES ? place : EXACT_PLACES * (1 + Math.log(place / EXACT_PLACES)));
}

interface Replica {
  readonly pod: PodRecord;
  readonly host: Host;
  /** Nodes with a lower number are kept longer. */
  readonly seniority: number;
}

/** Nodes that Updraft would not remove come first, then the others by age, and last those that are leaving anyway. */
function seniorityOf(fleet: Fleet, { claim }: Host): number {
  const pool = claim && fleet.pools.get(claim.pool)?.pool;
  if (!pool || !shrinksWhenEmpty(pool) || nodeProtection(fleet, claim)) return 0;
  return isLeaving(claim) ? Number.MAX_SAFE_INTEGER : claim.createdAt;
}

/** Deals the replicas out one to a domain in each round, so that any number of the first are spread evenly. */
function inRounds(replicas: readonly Replica[], topologyKey: string): Replica[] {
  const counts = new Map<string | undefined, number>();
  return replicas
    .map((replica) => {
      const domain = replica.host.node.labels[topologyKey];
      increment(counts, domain);
      return { replica, round: counts.get(domain) ?? 0 };
    })
    .sort((a, b) => a.round - b.round)
    .map(({ replica }) => replica);
}

/** The replicas, with those to keep longest first. A spread or an anti-affinity counts for more than a node's age. */
function inKeepingOrder(replicas: readonly Replica[]): Replica[] {
  const { spread = [], antiAffinity = [] } = replicas[0]?.pod.shape ?? {};
  const keys = [...new Set([...spread, ...antiAffinity].map(({ topologyKey }) => topologyKey))];
  const present = ({ pod }: Replica): number => pod.scaleInCost ?? -Number.MAX_SAFE_INTEGER;
  const byNode = replicas.toSorted(
    (a, b) =>
      a.seniority - b.seniority ||
      compareText(a.host.node.name, b.host.node.name) ||
      present(b) - present(a) ||
      compareText(a.pod.name, b.pod.name),
  );
  // The key that is dealt last is kept best, and a zone matters more than a node.
  return keys
    .sort((a, b) => Number(b === Label.hostname) - Number(a === Label.hostname))
    .reduce(inRounds, byNode);
}

function changesTo(fleet: Fleet, id: string, replicas: readonly Replica[]): Command[] {
  const marked = replicas.filter(({ pod }) => pod.scaleInCost !== undefined);
  // Whoever sets costs of their own decides alone. With no claim left, as in an uninstall, no node is to be emptied.
  if (fleet.claims.length === 0 || replicas.some(({ pod }) => pod.deletionCost !== undefined))
    return marked.map(({ pod }) => ({ kind: 'scale-in-cost', pod, cost: undefined }));
  const replicaSet = fleet.lookups.replicaSets.get(id);
  const deploymentId = `${replicas[0]?.pod.shape.namespace}/${replicaSet?.deployment}`;
  const isSettled = [replicaSet?.wanted, fleet.lookups.deployments.get(deploymentId)?.replicas].every(
    (wanted) => wanted === replicas.length,
  );
  const isWorthIt =
    fleet.history.rescaledAt(deploymentId).length > 0 && replicas.some(({ seniority }) => seniority > 0);
  if (!isSettled || (marked.length === 0 && (!isWorthIt || replicas.length < 2))) return [];
  return inKeepingOrder(replicas).flatMap(({ pod }, place): Command[] =>
    pod.scaleInCost === costAt(place) ? [] : [{ kind: 'scale-in-cost', pod, cost: costAt(place) }],
  );
}

/**
 * Only Deployments whose size has been seen to change are touched, and only while all of their pods are bound. One that
 * has a pod for which a patch was `refused` is left alone.
 */
export function decideScaleInOrder(
  fleet: Fleet,
  scope: Scope,
  refused: (pod: PodRecord) => boolean,
): Command[] {
  const replicaSets = new Map<string, Replica[]>();
  for (const host of fleet.hosts.values()) {
    const seniority = seniorityOf(fleet, host);
    for (const pod of host.pods) {
      if (pod.owner?.kind === 'ReplicaSet' && !pod.deletedAt && inScope(pod.shape, scope) && !refused(pod))
        pushTo(replicaSets, `${pod.shape.namespace}/${pod.owner.name}`, { pod, host, seniority });
    }
  }
  return [...replicaSets].flatMap(([id, replicas]) => changesTo(fleet, id, replicas)).slice(0, MOST_PATCHES);
}
