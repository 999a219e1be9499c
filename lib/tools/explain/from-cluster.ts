import { findCondition } from '../../api/conditions.ts';
import { describeOffering } from '../../capacity/node-shape.ts';
import { lendRoom } from '../../fleet/balloons.ts';
import { demandOfPods, snapshotFor } from '../../fleet/demand.ts';
import { Cluster } from '../../fleet/live/cluster.ts';
import { waitingNote, type StateNode } from '../../fleet/state-nodes.ts';
import { Events, Pods } from '../../kube/builtin-types.ts';
import type { KubeClient } from '../../kube/client.ts';
import { podRecord, type PodRecord, type Scope } from '../../model/pod-record.ts';
import { localPlanner } from '../../planner/planner.ts';
import { findPod, type PodQuery } from './find-pod.ts';
import { passedOver, planned, type Explanation, type PodEvent, type PodVerdict } from './verdicts.ts';

interface Live {
  readonly client: KubeClient;
  readonly cluster: Cluster;
  readonly scope: Scope;
}

export function waitingFor(place: StateNode): PodVerdict {
  const { claim, node } = place;
  const note = waitingNote(place);
  if (note || !claim) return { outcome: 'waiting', message: note?.message ?? '', node: node.name };
  const state =
    findCondition(claim.conditions, 'Launched')?.message ||
    `${describeOffering(claim.shape)} is not launched yet.`;
  return { outcome: 'waiting', message: `Waiting for NodeClaim ${claim.name}: ${state}`, node: node.name };
}

/** Takes the worker's own steps, short of writing anything. */
async function verdictOn(pod: PodRecord, { cluster, scope }: Live): Promise<PodVerdict> {
  const fleet = cluster.snapshot(scope);
  if (!fleet.pending.includes(pod)) return passedOver(pod, scope, fleet.leftTo);
  const { nodes, unassigned } = await lendRoom(fleet, localPlanner);
  const held = nodes.find(({ assigned }) => assigned.some(({ id }) => id === pod.id));
  if (held) return waitingFor(held);

  const buyers = unassigned.filter(({ neverBuys }) => !neverBuys);
  const verdict = planned(pod, snapshotFor(fleet, demandOfPods(buyers), { nodes }));
  const place = nodes.find(({ node }) => node.name === verdict.node);
  return place ? { ...verdict, ...waitingFor(place) } : verdict;
}

async function latestEvent(client: KubeClient, { uid, shape }: PodRecord): Promise<PodEvent | undefined> {
  const fieldSelector = `involvedObject.uid=${uid},source=updraft`;
  const events = await client.list(Events, { namespace: shape.namespace, fieldSelector });
  // Timestamps are in whole seconds, so the order of writing decides.
  const [latest] = events.sort(
    (a, b) => Number(b.metadata?.resourceVersion) - Number(a.metadata?.resourceVersion),
  );
  return (
    latest && { reason: latest.reason ?? '', message: latest.message ?? '', time: latest.lastTimestamp ?? '' }
  );
}

/** The view leaves out finished pods. */
async function finishedPod(client: KubeClient, name: string, namespace: string): Promise<PodRecord[]> {
  const isName = [name, namespace].every((part) => /^[a-z0-9][a-z0-9.-]*$/.test(part));
  const pod = isName ? await client.get(Pods, { name, namespace }) : undefined;
  return (pod ? [podRecord(pod)] : []).filter(({ state }) => state === 'finished');
}

/** Throws an InputError if there is no such pod. */
export async function explainFromCluster(
  live: Live,
  query: PodQuery,
  usualNamespace: string,
): Promise<Explanation> {
  const { client, cluster } = live;
  const finished = await finishedPod(client, query.name, query.namespace ?? usualNamespace);
  const pod = findPod([...finished, ...cluster.caches.pods.values()], query, usualNamespace);
  const verdict = await verdictOn(pod, live);
  const event = await latestEvent(client, pod);
  const warnings = [...(verdict.warnings ?? [])];
  if (verdict.outcome === 'new-node') {
    warnings.push(
      event?.reason === 'NoNodePlanned'
        ? 'its event disagrees. Only the worker knows which offerings are sold out, so trust the event unless something has just changed'
        : 'no NodeClaim has a slot for it yet. If that lasts, check that updraft serve runs, and with the same --scope',
    );
  }
  return { ...verdict, pod: pod.id, requests: pod.shape.requests, event, warnings };
}
