import { expect, test } from 'vitest';
import { NodePools } from '../../lib/api/node-pool.ts';
import { SimulatedInstances } from '../../lib/api/simulated-instance.ts';
import { Deployments } from '../../lib/kube/builtin-types.ts';
import { catalog, deployment, instanceType, nodeClass, podBudget, pool } from '../support/builders.ts';
import { useSandbox } from '../support/shared-sandbox.ts';
import { until } from '../support/wait.ts';

const setup = [catalog([instanceType('small', { cpu: 2, memory: '8Gi' })]), nodeClass(), pool()];
const names = (objects) => objects.map(({ metadata }) => metadata.name);

let sandbox, fleet;
useSandbox({}, (started) => ({ sandbox, fleet } = started));

test('a new image rolls the pool within its PodDisruptionBudget, and deleting the pool empties it', async () => {
  await sandbox.apply([...setup, deployment('web', 6, { cpu: 1 }), podBudget('web', { minAvailable: 5 })]);
  const ready = async () =>
    (await sandbox.client.get(Deployments, { namespace: 'default', name: 'web' })).status.readyReplicas;
  await until('six ready pods', ready, (count) => count === 6);

  await sandbox.apply(nodeClass({ image: 'patched' }));
  let fewest = 6;
  const watched = async () => ((fewest = Math.min(fewest, await ready())), names(await fleet.claims()));
  await until('three new nodes', watched, (all) => all.join() === 'default-4,default-5,default-6');
  expect(fewest).toBeGreaterThanOrEqual(5);
  expect(await fleet.event('Drifted')).toBe('its node class has a new image');
  expect(fleet.planned()).toHaveLength(6);

  await sandbox.kubectl(['delete', 'pdb', 'web']);
  await sandbox.kubectl(['delete', 'nodepools.updraft.dev', 'default']);
  expect(await fleet.machines()).toEqual([]);
});

test('a machine under notice, or gone without one, is replaced', async () => {
  await sandbox.apply([...setup, deployment('web', 2, { cpu: 2 })]);
  await fleet.running('web', 2);
  const [warned, lost] = await fleet.machines();
  const labels = { 'sandbox.updraft.dev/interrupted': 'true' };
  await sandbox.client.patch(SimulatedInstances, warned.metadata, { metadata: { labels } });
  await sandbox.client.delete(SimulatedInstances, lost.metadata);

  expect(await fleet.event('Interrupted')).toContain(warned.metadata.name);
  expect(await fleet.event('MachineGone')).toContain(lost.metadata.name);
  await until('the old claims to go', fleet.claims, (all) => !names(all).some((name) => /-[12]$/.test(name)));
  await fleet.initialized(2);
  await fleet.running('web', 2);
  expect(fleet.logged('launched a machine')).toHaveLength(4);
});

test('kubectl scale sizes a fixed pool, and cannot drain one that follows demand', async () => {
  const scale = (count) => sandbox.kubectl(['scale', 'nodepools.updraft.dev/default', `--replicas=${count}`]);
  const status = async () => (await sandbox.client.get(NodePools, { name: 'default' })).status;
  await sandbox.apply([...setup, deployment('web', 1, { cpu: 1 })]);
  await until('a node', status, (now) => now?.nodes === 1);
  expect((await scale(0)).stderr).toContain('first set replicas to its status.nodes');

  expect((await scale(3)).code).toBe(0);
  await until('three nodes', status, ({ readyReplicas }) => readyReplicas === 3);
  await fleet.running('web', 1);
  const [{ spec }] = await fleet.pods('web');
  await scale(1);
  await until('one node', status, ({ replicas, nodes }) => replicas === 1 && nodes === 1);
  expect((await fleet.claims()).map((claim) => claim.status.nodeName)).toEqual([spec.nodeName]);
  expect(fleet.planned()).toHaveLength(3);
});
