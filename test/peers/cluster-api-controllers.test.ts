// ClusterAPINodeClass under Cluster API's real core and kubeadm bootstrap controllers, and their webhooks.
import { expect, test } from 'vitest';
import { Nodes, Secrets } from '../../lib/kube/builtin-types.ts';
import * as kinds from '../fakes/cluster-api/definitions.ts';
import { example } from '../fakes/cluster-api/example.ts';
import { deployment, overlay, pod, podBudget } from '../support/builders.ts';
import { until } from '../support/wait.ts';
import { CLUSTER_NAME, namespace, refTo } from './cluster-api/cluster.ts';
import { NEW, OLD, SLOW, useRealControllers } from './cluster-api/simulated.ts';

const WORKERS = { namespace, name: 'workers' };

let sandbox, cluster, infrastructure, fleet, machines, scale, settled;
useRealControllers(
  {},
  (ready) => ({ sandbox, cluster, infrastructure, fleet, machines, scale, settled } = ready),
);

function setup(spec = { instanceType: 'm6i.xlarge' }) {
  const { nodeClass, catalog, pool } = example({ kubeconfigSecretRef: undefined, ...spec });
  pool.spec.disruption = { consolidateAfter: '3s', budgets: [{ nodes: '2' }] };
  return [catalog, nodeClass, pool];
}

const namesOf = (objects) => objects.map(({ metadata }) => metadata.name);

test('from zero, each pod gets a Machine of its size that no MachineSet adopts, and nothing outlives them', async () => {
  const { client } = sandbox;
  const pages = overlay('pages', { capacity: { 'hugepages-2Mi': '64Mi' } });
  await sandbox.apply([...setup({}), pages, ...example().pods]);
  await fleet.running('sizes', 2, SLOW);
  await settled(2);
  const types = (await client.list(kinds.AwsMachines)).map(({ spec }) => spec.instanceType);
  expect(new Set(types)).toEqual(new Set(['m6i.16xlarge', 'm6i.xlarge']));
  for (const { status } of await fleet.nodes()) expect(status.allocatable['hugepages-2Mi']).toBe('64Mi');
  for (const type of [kinds.AwsTemplates, kinds.ConfigTemplates])
    expect((await client.get(type, WORKERS)).metadata.ownerReferences).toMatchObject([{ kind: 'Cluster' }]);

  await client.create(kinds.MachineSets, {
    metadata: WORKERS,
    spec: {
      clusterName: 'prod',
      replicas: 0,
      selector: { matchLabels: CLUSTER_NAME },
      template: {
        metadata: { labels: CLUSTER_NAME },
        spec: {
          clusterName: 'prod',
          bootstrap: { configRef: refTo(kinds.ConfigTemplates, 'workers') },
          infrastructureRef: refTo(kinds.AwsTemplates, 'workers'),
        },
      },
    },
  });
  await until(
    'the set to count',
    async () => (await client.get(kinds.MachineSets, WORKERS)).status.replicas === 0,
  );
  await settled(2);
  await fleet.running('sizes', 2);

  await sandbox.kubectl(['delete', 'pods', '--all']);
  const everything = async () => {
    const lists = [kinds.Machines, kinds.AwsMachines, kinds.Configs, Nodes].map((type) => client.list(type));
    return namesOf([...(await Promise.all(lists)).flat(), ...(await client.list(Secrets, { namespace }))]);
  };
  await until(
    'only the Cluster’s own Secrets',
    everything,
    (left) => left.join() === 'prod-ca,prod-kubeconfig',
    SLOW,
  );
  expect(infrastructure.started).toHaveLength(2);
  expect(await fleet.events('Drifted')).toEqual([]);
});

test('a new template in the middle of a scale-down replaces the busy Machines, and not the one that is leaving', async () => {
  await sandbox.apply([
    ...setup(),
    deployment('web', 3, { cpu: 3 }),
    podBudget('web', { maxUnavailable: 1 }),
  ]);
  await fleet.running('web', 3, SLOW);
  const before = (await settled(3)).map(({ name }) => name);

  infrastructure.holdsDeletions = true;
  await scale('web', 2);
  const leaving = await until('a Machine to be deleted', async () =>
    (await machines()).find(({ metadata }) => metadata.deletionTimestamp),
  );
  expect((await fleet.pods('web')).map(({ spec }) => spec.nodeName)).not.toContain(leaving.metadata.name);
  const spec = { template: { spec: { preKubeadmCommands: ['echo second'] } } };
  await sandbox.client.patch(kinds.ConfigTemplates, WORKERS, { spec });
  await fleet.event('Drifted', /bootstrap template/);
  infrastructure.holdsDeletions = false;

  await settled(2, ({ name }) => !before.includes(name));
  await fleet.running('web', 2);
  expect(infrastructure.started).toHaveLength(5);
  expect(infrastructure.killed).toEqual([]);
});

test('while the control plane upgrades, Machines keep the old version, and they roll once it is done', async () => {
  await sandbox.apply([
    ...setup(),
    deployment('web', 1, { cpu: 3 }),
    podBudget('web', { maxUnavailable: 1 }),
  ]);
  await fleet.running('web', 1, SLOW);

  await cluster.controlPlane(NEW, [OLD, NEW]);
  await scale('web', 2);
  await fleet.running('web', 2, SLOW);
  await settled(2, ({ version }) => version === OLD);
  expect(await fleet.events('Drifted')).toEqual([]);

  await cluster.controlPlane(NEW);
  await settled(2, ({ version }) => version === NEW);
  await fleet.running('web', 2);
  expect(infrastructure.started).toHaveLength(4);
  expect(infrastructure.killed).toEqual([]);
});

test('a Machine that fails gives way to another type, and one whose instance or infrastructure machine is gone is replaced', async () => {
  const { client } = sandbox;
  infrastructure.soldOut = ['m6i.xlarge'];
  await sandbox.apply([
    ...setup({}),
    deployment('web', 1, { cpu: 3 }, { annotations: { 'updraft.dev/do-not-disrupt': 'true' } }),
  ]);
  await fleet.event('FallingBack', /InsufficientInstanceCapacity/);
  await fleet.running('web', 1, SLOW);
  const [{ name }] = await settled(1);

  await infrastructure.reclaim(await client.get(kinds.AwsMachines, { namespace, name }));
  await until('the claim to be ended', async () => (await fleet.events('MachineGone')).length > 0, SLOW);
  const [second] = await settled(1, (machine) => machine.name !== name);
  await fleet.running('web', 1, SLOW);

  await client.delete(kinds.AwsMachines, { namespace, name: second.name });
  await settled(1, (machine) => machine.name !== second.name);
  await fleet.running('web', 1, SLOW);
  expect(infrastructure.started).toHaveLength(3);
});

test('Cluster API does not drain again, so a budgeted pod that came back holds no Machine', async () => {
  const { client } = sandbox;
  const objects = setup();
  objects[2].spec.template.spec.terminationGracePeriod = '5s';
  await sandbox.apply([...objects, pod('first', { cpu: 3 })]);
  await fleet.running('first', 1, SLOW);
  const [{ name }] = await settled(1);
  const stubborn = deployment(
    'stubborn',
    1,
    { cpu: '100m' },
    { nodeName: name, tolerations: [{ operator: 'Exists' }] },
  );
  await sandbox.apply([stubborn, podBudget('stubborn', { minAvailable: 1 })]);
  await fleet.running('stubborn', 1);

  await sandbox.kubectl(['delete', 'nodeclaims', '--all', '--wait=false']);
  await until('the Machine to go', async () => !(await client.get(kinds.Machines, { namespace, name })));
  expect(infrastructure.killed).toContainEqual(expect.stringMatching(/^stubborn-/));
});
