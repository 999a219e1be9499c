import { onTestFinished } from 'vitest';
import {
  capiCluster,
  groupClass,
  GroupControllers,
  groupProvider,
  nodeClassRef,
} from '../../fakes/cluster-api/groups.ts';
import { pool } from '../builders.ts';
import { virtualCluster } from './cluster.ts';

export const groupPool = (options = {}, name = 'default') =>
  pool(name, {
    nodeClassRef,
    disruption: { consolidateAfter: '1m', budgets: [{ nodes: '100%' }] },
    ...options,
  });

/** A virtual cluster whose machines come from Cluster API's groups. Later manifests replace the usual class and pool. */
export async function clusterOfGroups(manifests) {
  const world = virtualCluster([]);
  const { api, clock } = world;
  await world.stop();
  world.apply(capiCluster(), groupClass(), groupPool(), ...manifests.flat());
  const capi = new GroupControllers(api, (delay, action) => clock.after(delay, action));
  const start = world.start.bind(world);
  const find = (name) => api.find('MachineDeployment', name) ?? api.find('MachinePool', name);
  Object.assign(world, {
    capi,
    group: find,
    replicas: (name) => find(name).spec.replicas,
    rollOut: (name) =>
      api.edit('MachineDeployment', name, { spec: { template: { spec: { version: 'v1.34.4' } } } }),
    running: (app) =>
      world.podsOf(app).filter(({ spec, metadata }) => spec.nodeName && !metadata.deletionTimestamp).length,
    /** `client` is the provider's way to the management cluster. */
    start(client = api) {
      world.cloud = groupProvider(client, clock);
      start();
    },
  });
  onTestFinished(() => world.worker && world.stop());
  return world;
}
