import { isDeepStrictEqual } from 'node:util';
import type { V1OwnerReference } from '@kubernetes/client-node';
import type { Finding } from '../api/conditions.ts';
import type { Command } from '../decisions/command.ts';
import { notReady } from '../decisions/statuses.ts';
import { Host } from '../fleet/host.ts';
import { Pods } from '../kube/builtin-types.ts';
import type { ApiClient } from '../kube/client.ts';
import { ApiError, isAlreadyExists, isNotFound } from '../kube/errors.ts';
import { SURGE_ANNOTATION, TEMPLATE_HASH } from '../model/deployment.ts';
import { podTarget } from '../model/event.ts';
import {
  DELETION_COST_ANNOTATION,
  OWN_COST_ANNOTATION,
  podRecord,
  type PodRecord,
} from '../model/pod-record.ts';
import type { Pod } from '../model/pod-shape.ts';
import type { Uses } from './services.ts';

type Deps = Uses<'client' | 'cluster' | 'term'>;

const REFUSALS = [400, 403, 422];

/** Returns false if the pod had gone already. */
export function deletePod({ client }: Uses<'client'>, { name, uid, shape }: PodRecord): Promise<boolean> {
  return client.delete(Pods, { name, namespace: shape.namespace }, { uid, gracePeriodSeconds: 0 });
}

/**
 * Creates the pod under `name`, and returns false if someone else's pod has that name. A pod of ours that the view
 * has yet to show counts as created.
 */
async function createAs(deps: Deps, pod: Pod, name: string, balloonUid: string): Promise<boolean> {
  const { client, cluster, term } = deps;
  const metadata = { ...pod.metadata, name };
  try {
    cluster.caches.pods.observe(await client.create(Pods, { ...pod, metadata }, { signal: term.signal }));
    return true;
  } catch (error) {
    if (!isAlreadyExists(error)) throw error;
  }
  const namesake = await client.get(Pods, metadata);
  if (!namesake) return true;
  const record = podRecord(namesake);
  if (record.balloonUid !== balloonUid) return false;
  // The view leaves out a pod that its kubelet has ended, but it keeps its name.
  if (record.state === 'finished') await deletePod(deps, record);
  return true;
}

/** Creates pods under the lowest free numbers, so that a repeat collides and adds none. Returns any refusal. */
export async function createBalloonPods(
  deps: Deps,
  { pod, prefix, balloonUid, count }: Extract<Command, { kind: 'create-balloons' }>,
): Promise<Finding | undefined> {
  try {
    for (let index = 0, left = count; left > 0; index++) {
      const name = `${prefix}${index}`;
      if (deps.cluster.caches.pods.get(`${pod.metadata?.namespace}/${name}`)) continue;
      if (await createAs(deps, pod, name, balloonUid)) left--;
    }
    return undefined;
  } catch (error) {
    if (!(error instanceof ApiError) || !REFUSALS.includes(error.status)) throw error;
    const isQuota = /(exceeded|failed) quota/.test(error.message);
    return notReady(isQuota ? 'QuotaExceeded' : 'PodRefused', error.message);
  }
}

/**
 * Reads a node's pods from the API, and returns false if one of them is unknown to `host` or has since asked for
 * protection.
 */
export async function hasOnlyKnownPods(client: ApiClient, host: Host | undefined): Promise<boolean> {
  const live = host ? await client.list(Pods, { fieldSelector: `spec.nodeName=${host.node.name}` }) : [];
  return live
    .map((pod) => podRecord(pod))
    .filter(({ role, state }) => role === 'workload' && state !== 'finished')
    .every(({ uid, protection }) =>
      host?.pods.some((known) => known.uid === uid && isDeepStrictEqual(known.protection, protection)),
    );
}

/** Owner references are one list that others write too, so the change is made to the live pod and version-checked. */
async function changeOwners(
  { client, cluster }: Deps,
  { name, uid, shape: { namespace } }: PodRecord,
  change: (owners: readonly V1OwnerReference[]) => object,
): Promise<void> {
  const { metadata } = (await client.get(Pods, { name, namespace })) ?? {};
  if (metadata?.uid !== uid) return;
  const patch = {
    metadata: { ...change(metadata.ownerReferences ?? []), resourceVersion: metadata.resourceVersion },
  };
  cluster.caches.pods.observe(await client.patch(Pods, { name, namespace }, patch));
}

/**
 * Takes a pod out of its ReplicaSet. The Deployment becomes its owner, though not its controller, so that the pod
 * is deleted with the Deployment even if Updraft is down.
 */
export function startSurge(
  deps: Deps,
  { pod, surge, deployment }: Extract<Command, { kind: 'surge' }>,
): Promise<void> {
  const keeper = { apiVersion: 'apps/v1', kind: 'Deployment', name: deployment.name, uid: deployment.uid };
  return changeOwners(deps, pod, (owners) => ({
    labels: { [TEMPLATE_HASH]: null },
    annotations: { [SURGE_ANNOTATION]: JSON.stringify(surge) },
    ownerReferences: [...owners.filter(({ controller }) => !controller), keeper],
  }));
}

/**
 * Gives a pod back to its ReplicaSet, which then finds that it has one too many and deletes the one that is not
 * Ready.
 */
export function endSurge(
  deps: Deps,
  { pod, surge }: Pick<Extract<Command, { kind: 'end-surge' }>, 'pod' | 'surge'>,
): Promise<void> {
  return changeOwners(deps, pod, (owners) => ({
    labels: { [TEMPLATE_HASH]: surge.hash },
    annotations: { [SURGE_ANNOTATION]: null },
    ownerReferences: owners.filter(({ kind, name }) => kind !== 'Deployment' || name !== surge.deployment),
  }));
}

/**
 * Adds a toleration to a pod, and returns whether it did. A refusal is remembered, so that the pod's node is opened
 * and the write is not tried again.
 */
export async function addToleration(
  { client, cluster, events }: Uses<'client' | 'cluster' | 'events'>,
  { pod, toleration }: Extract<Command, { kind: 'tolerate' }>,
): Promise<boolean> {
  const { name, uid, shape, steering } = pod;
  const addition =
    steering || shape.tolerations.length > 0
      ? { op: 'add', path: '/spec/tolerations/-', value: toleration }
      : { op: 'add', path: '/spec/tolerations', value: [toleration] };
  const patch = [{ op: 'test', path: '/metadata/uid', value: uid }, addition];
  try {
    const ref = { name, namespace: shape.namespace };
    cluster.caches.pods.observe(await client.patch(Pods, ref, patch, { style: 'json' }));
    return true;
  } catch (error) {
    if (isNotFound(error)) return false;
    if (!(error instanceof ApiError) || !REFUSALS.includes(error.status)) throw error;
    const present = cluster.caches.pods.get(pod.id);
    if (present?.uid !== uid || present.nodeName) return false;
    cluster.history.tolerationRefused(uid);
    const message = `The pod may be bound to another node than was planned, since Updraft could not give it a toleration: ${error.message}`;
    events.record(podTarget(pod), { type: 'Warning', reason: 'NotSteered', message });
    return false;
  }
}

/** Changes a pod's deletion cost, unless someone else has set one since it was read. A refusal is remembered. */
export async function setScaleInCost(
  { client, cluster, events, term }: Deps & Uses<'events'>,
  { pod, cost }: Extract<Command, { kind: 'scale-in-cost' }>,
): Promise<void> {
  const ref = { name: pod.name, namespace: pod.shape.namespace };
  const { uid, resourceVersion, annotations } =
    (await client.get(Pods, ref, { metadataOnly: true }))?.metadata ?? {};
  const present = annotations?.[DELETION_COST_ANNOTATION];
  if (uid !== pod.uid || (present !== undefined && present !== annotations?.[OWN_COST_ANNOTATION])) return;
  const value = cost === undefined ? null : String(cost);
  const costs = { [DELETION_COST_ANNOTATION]: value, [OWN_COST_ANNOTATION]: value };
  try {
    cluster.caches.pods.observe(
      await client.patch(Pods, ref, { metadata: { resourceVersion, annotations: costs } }),
    );
  } catch (error) {
    if (!(error instanceof ApiError) || !REFUSALS.includes(error.status)) throw error;
    term.refusedCosts.set(uid, true);
    const message = `Updraft cannot choose which pods go when this Deployment shrinks: ${error.message}`;
    events.record(podTarget(pod), { type: 'Warning', reason: 'DeletionCostRefused', message });
  }
}
