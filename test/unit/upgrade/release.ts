import { findType, presentRevision } from '../../../lib/capacity/instance-type.ts';
import { claimFor } from '../../../lib/decisions/launch.ts';
import { podShape } from '../../../lib/model/pod-shape.ts';
import { machineTags, prepare } from '../../../lib/providers/provider.ts';
import { overlay, pod, pool } from '../../support/builders.ts';
import { until } from '../../support/wait.ts';
import { createWorld } from '../controllers/world.ts';

export const PLANNED_POD = pod('app', { cpu: 1 });

const wire = (value) => JSON.parse(JSON.stringify(value));
export const poolOf = (world) => world.cluster.pools.get('default');

/** The whole worker, with classes resolved by `provider`, once `prepareWorld` has filled its cluster. */
export async function workerFor(config, provider, prepareWorld = (_world) => {}) {
  const world = createWorld();
  const [{ kind }] = config;
  if (kind !== 'SimulatedNodeClass') world.api.remove('SimulatedNodeClass', 'lab');
  world.cloud.resolve = (...args) => provider.resolve(...args);
  for (const object of config) world.api.put(object);
  prepareWorld(world);
  await world.start();
  await until(
    'the class to resolve',
    () => poolOf(world).classState,
    (state) => state.kind === 'ready',
    { timeout: 30_000 },
  );
  await world.settle();
  return world;
}

/**
 * What today's code would store and send for the claim `{ name, uid }` of an offering. `labels` are those that
 * a stored claim promised, with which its launch is repeated.
 */
export async function launchToday(world, { provider, send }, offering, claim, labels) {
  const { classState, shapes } = poolOf(world);
  const shape = shapes.shapes.find(
    ({ id }) => id === offering || id.startsWith(`${offering}/cr-`) || offering.test?.(id),
  );
  if (!shape) throw new Error(`${offering} is no longer offered`);
  const { nodeClass } = classState;
  const instanceType = findType(classState, shape);
  const request = {
    claim,
    token: `${claim.uid}-0`,
    pool: 'default',
    nodeClass,
    instanceType,
    shape: { ...shape, labels: labels ?? shape.labels },
  };
  const { parameters, revision = presentRevision(classState, shape) } = await prepare(provider, request);
  const sent = await (send ? send(request, parameters) : provider.preview(request, parameters));
  return { shape, ...wire({ parameters, revision, tags: machineTags('ours', request), sent }) };
}

/** Boots a node of each offering, and returns all that is left in the cluster and the cloud. */
export async function record({ config: classes, offerings }, cloud) {
  const [
    {
      kind,
      metadata: { name: className },
    },
  ] = classes;
  const config = wire([
    ...classes,
    overlay('pages', { capacity: { 'hugepages-2Mi': '10%' }, overhead: { memory: '10Mi' } }),
    pool('default', {
      nodeClassRef: { kind, name: className },
      labels: { team: 'ci' },
      taints: [{ key: 'team', value: 'ci', effect: 'NoSchedule' }],
      requirements: [{ key: 'updraft.dev/capacity-type', operator: 'Exists' }],
      disruption: { consolidateAfter: 'Never' },
    }),
  ]);
  const world = await workerFor(config, cloud.provider);
  const launches = [];
  for (const [index, offering] of offerings.entries()) {
    const [name, uid] = [`default-${index + 1}`, `00000000-0000-4000-8000-00000000000${index}`];
    const { shape, parameters, revision, tags, sent } = await launchToday(world, cloud, offering, {
      name,
      uid,
    });
    const pods = [{ shape: podShape(PLANNED_POD) }];
    const planned = { shape, hourlyPrice: shape.price, pods, fallbacks: [], daemonRequests: {} };
    const { metadata, spec } = claimFor(name, poolOf(world).pool, planned, world.clock.now());
    const providerId = `cloud:///${name}`;
    world.api.put({
      kind: 'NodeClaim',
      metadata: { ...metadata, uid },
      spec: { ...spec, launch: { parameters, revision } },
      status: { providerID: providerId, instanceType: shape.instanceType, revision },
    });
    world.cloud.machines.set(providerId, { ...shape, providerId, claim: { name, uid } });
    world.boot(name);
    await world.settle();
    // Whoever owns the startup taints lifts them.
    world.api.edit('Node', name, { spec: { taints: shape.taints } });
    await world.settle();
    launches.push({
      claim: world.api.find('NodeClaim', name),
      node: world.api.find('Node', name),
      tags,
      sent,
    });
  }
  await world.stop();
  return { config, learned: world.api.find('ConfigMap', 'updraft-learned-capacity'), launches };
}
