import { setTimeout as pause } from 'node:timers/promises';
import { Nodes, Pods, ResourceClaims } from '../../../lib/kube/builtin-types.ts';
import { isNotFound } from '../../../lib/kube/errors.ts';
import { refOf } from '../../../lib/kube/resource-type.ts';
import { EXTENDER_RESOURCE } from '../../../lib/model/labels.ts';
import { named, ofKind } from '../checker/pods.ts';
import { layoutOf, worldOf } from '../checker/world.ts';
import { until } from '../wait.ts';
import { slicesFor } from './device-scenario.ts';
import { nodeObjects } from './supply.ts';

const SOON = { interval: 10, timeout: 30_000 };
const STANDING = [
  'NodeOverlay',
  'PersistentVolume',
  'PersistentVolumeClaim',
  'DeviceClass',
  'ResourceClaimTemplate',
  'ResourceClaim',
];

const providerID = (name) => `scenario:///${name}`;

/** The steps by which a kubelet would bring up a node. */
function nodeSteps({ client, create }, objects) {
  return {
    publish: ({ name, instanceType }) => Promise.all(slicesFor(objects, name, instanceType).map(create)),
    /** The API server gives it the not-ready taint. */
    async register([node, csiNode]) {
      await create(csiNode);
      await create({ ...node, spec: { ...node.spec, providerID: providerID(node.metadata.name) } });
    },
    ready: ([{ metadata, spec }]) => client.patch(Nodes, metadata, { spec: { taints: spec.taints } }),
  };
}

const isPlaced = (pod) => pod?.nodeName && !pod.deletedAt;
const runsAll = ({ cluster }, { name, pods }) =>
  cluster.hosts.get(name)?.pods.filter(isPlaced).length >= pods.length;

async function standUp(steered, steps, objects, existing) {
  const { create } = steered;
  await Promise.all(objects.filter(({ kind }) => STANDING.includes(kind)).map(create));
  for (const { metadata, status } of ofKind(objects, 'ResourceClaim'))
    if (status) await steered.client.patch(ResourceClaims, metadata, { status }, { subresource: 'status' });
  for (const { name } of existing) {
    const pair = [named(objects, 'Node', name), named(objects, 'CSINode', name)];
    await steps.register(pair);
    await steps.ready(pair);
  }
  await Promise.all(ofKind(objects, 'ResourceSlice').map(create));
  const residents = ofKind(objects, 'Pod').filter(({ spec }) => spec.nodeName);
  await Promise.all([...residents, ...ofKind(objects, 'DaemonSet')].map(create));
  await until('the pods of the existing nodes', () => existing.every((node) => runsAll(steered, node)), SOON);
}

/** The pod as the webhook marks it, so that the scheduler asks the extender. */
function marked(pod) {
  const copy = structuredClone(pod);
  const resources = (copy.spec.containers[0].resources ??= {});
  resources.limits = { ...resources.limits, [EXTENDER_RESOURCE]: '0' };
  return copy;
}

async function arrive(steps, launched, random) {
  const remaining = new Map(
    launched.map((node) => {
      const pair = nodeObjects(node.name, node);
      return [node, [() => steps.register(pair), () => steps.ready(pair).then(() => steps.publish(node))]];
    }),
  );
  const order = random.pick([
    random.shuffled([...launched, ...launched]),
    random.shuffled(launched).flatMap((node) => [node, node]),
    [...random.shuffled(launched), ...random.shuffled(launched)],
  ]);
  // Part of the arrival pattern: whether the scheduler has time to act between two steps.
  const gap = random.pick([0, 20, 50]);
  for (const node of order) {
    await remaining.get(node).shift()();
    await pause(gap);
  }
}

async function complaints({ client, cluster }, ids) {
  const complaint = async (id) => {
    const pod = await client.get(Pods, refOf(id));
    const why = pod?.status.conditions?.find(({ type }) => type === 'PodScheduled')?.message;
    return `${id} ${!pod || pod.metadata.deletionTimestamp ? 'was evicted' : `is not bound: ${why}`}`;
  };
  return Promise.all(ids.filter((id) => !isPlaced(cluster.caches.pods.get(id))).map(complaint));
}

/** The pods that were bound without an allocated claim for each one that they name. */
async function unallocated({ client }, ids) {
  const [pods, claims] = await Promise.all([client.list(Pods), client.list(ResourceClaims)]);
  return pods.flatMap(({ metadata: { namespace, name, uid }, spec }) => {
    const held = claims.filter(
      ({ status }) => status.allocation && status.reservedFor?.some((each) => each.uid === uid),
    );
    const isShort = ids.includes(`${namespace}/${name}`) && held.length < (spec.resourceClaims?.length ?? 0);
    return isShort ? `${namespace}/${name} has only ${held.length} allocated claims` : [];
  });
}

/** Claims are removed here, since their controller would take longer. It returns how many there were. */
async function clearClaims(client) {
  const claims = await client.list(ResourceClaims);
  for (const { metadata } of claims) {
    await client.delete(ResourceClaims, metadata);
    await client.patch(ResourceClaims, metadata, { metadata: { finalizers: null } }).catch((error) => {
      if (!isNotFound(error)) throw error;
    });
  }
  return claims.length;
}

async function clear({ client, cluster, deleteCreated }, usesDevices) {
  await deleteCreated();
  const isEmpty = async () => {
    const pods = await client.list(Pods);
    await Promise.all(pods.map(({ metadata }) => client.delete(Pods, metadata, { gracePeriodSeconds: 0 })));
    const seen = ['pods', 'nodes', 'overlays'].flatMap((kind) => [...cluster.caches[kind].keys()]);
    return pods.length + seen.length + (usesDevices ? await clearClaims(client) : 0) === 0;
  };
  await until('an empty cluster', isEmpty, SOON);
}

/**
 * Makes a plan's nodes real, in an order drawn from `random`, and returns what went wrong: the pods that the
 * scheduler has not bound within `patience` milliseconds of the last node, and those that it evicted.
 * The nodes get the checker's figures, not the planner's.
 */
export async function enact(steered, objects, plan, random, patience = 25_000): Promise<string[]> {
  const { client, cluster, create } = steered;
  const steps = nodeSteps(steered, objects);
  const { existing, launched } = layoutOf(worldOf(objects), plan.json);
  const ids = [...existing, ...launched].flatMap(({ planned }) => planned.map(({ id }) => id));
  const usesDevices = ofKind(objects, 'DeviceClass').length > 0;
  try {
    await standUp(steered, steps, objects, existing);
    for (const { name, planned } of [...existing, ...launched])
      for (const { id } of planned) steered.nodeOf.set(id, name);
    // The gate lets the pods go in a random order.
    const pods = ofKind(objects, 'Pod').filter(({ metadata }) =>
      ids.includes(`${metadata.namespace}/${metadata.name}`),
    );
    const schedulingGates = [{ name: 'example.com/claims' }];
    await Promise.all(pods.map((pod) => create(marked({ ...pod, spec: { ...pod.spec, schedulingGates } }))));
    await until('the pods', () => ids.every((id) => cluster.caches.pods.get(id)), SOON);
    for (const id of random.shuffled(ids))
      await client.patch(Pods, refOf(id), { spec: { schedulingGates: null } });
    await arrive(steps, launched, random);

    const daemonsOn = (pods) => pods.filter(({ daemonSet, role }) => daemonSet || role === 'daemon').length;
    const short = () =>
      launched.filter(({ name, pods }) => daemonsOn(cluster.hosts.get(name)?.pods ?? []) !== daemonsOn(pods));
    const settled = () => ids.every((id) => cluster.caches.pods.get(id)?.nodeName) && short().length === 0;
    // On a timeout, the complaints say more than the wait could.
    await until('the bindings', settled, { ...SOON, timeout: patience }).catch(() => {});
    const residents = existing.flatMap((node) =>
      node.pods.filter(({ daemonSet }) => !daemonSet).map(({ id }) => id),
    );
    return [
      ...short().map(({ name, pods }) => `${name} does not run ${daemonsOn(pods)} DaemonSet pods`),
      ...(await complaints(steered, [...ids, ...residents])),
      ...(usesDevices ? await unallocated(steered, ids) : []),
    ];
  } finally {
    await clear(steered, usesDevices);
  }
}
