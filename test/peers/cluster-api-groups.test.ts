// ClusterAPIGroupNodeClass under Cluster API's real MachineDeployment, MachineSet, MachinePool and Machine controllers.
import { expect, test } from 'vitest';
import { ClusterApiGroupNodeClasses } from '../../lib/api/cluster-api-group-node-class.ts';
import { NodeClaims } from '../../lib/api/node-claim.ts';
import * as kinds from '../fakes/cluster-api/definitions.ts';
import { example } from '../fakes/cluster-api/example.ts';
import { deployment, pod, podBudget, pool } from '../support/builders.ts';
import { until } from '../support/wait.ts';
import { AwsPools, MachineDeployments, MachinePools, namespace, PROD, refTo } from './cluster-api/cluster.ts';
import { NEW, OLD, SLOW, useRealControllers } from './cluster-api/simulated.ts';

const SMALL = { namespace, name: 'small' };
const BOUNDS = {
  'cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size': '0',
  'cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size': '5',
};

let sandbox, cluster, infrastructure, fleet, machines, scale, settled;
useRealControllers(
  { groupsOnly: true, infrastructureMachinePools: [AwsPools.plural] },
  (ready) => ({ sandbox, cluster, infrastructure, fleet, machines, scale, settled } = ready),
);

/** A MachineDeployment at zero, which only its template's status sizes. Cluster API's webhook gives it its count. */
async function addGroup(name, instanceType, capacity) {
  const { client } = sandbox;
  const metadata = { namespace, name };
  await client.create(kinds.AwsTemplates, { metadata, spec: { template: { spec: { instanceType } } } });
  await client.patch(kinds.AwsTemplates, metadata, { status: { capacity } }, { subresource: 'status' });
  const spec = {
    clusterName: 'prod',
    version: OLD,
    failureDomain: 'us-east-1a',
    bootstrap: { configRef: refTo(kinds.ConfigTemplates, 'workers') },
    infrastructureRef: refTo(kinds.AwsTemplates, name),
  };
  await client.create(MachineDeployments, {
    metadata: { ...metadata, annotations: BOUNDS },
    spec: {
      clusterName: 'prod',
      selector: { matchLabels: { group: name } },
      template: { metadata: { labels: { group: name } }, spec },
    },
  });
}
const addSmall = () => addGroup('small', 'm6i.xlarge', { cpu: '4', memory: '15Gi' });

function setup() {
  const { apiVersion, kind } = ClusterApiGroupNodeClasses;
  const disruption = { consolidateAfter: '3s', budgets: [{ nodes: '2' }] };
  return [
    example().catalog,
    { apiVersion, kind, metadata: { name: 'prod' }, spec: { cluster: PROD, catalog: 'prod-types' } },
    pool('prod', { nodeClassRef: { kind, name: 'prod' }, disruption }),
  ];
}

const countOf = async (name, type = MachineDeployments) =>
  (await sandbox.client.get(type, { namespace, name })).spec.replicas;
const placesOf = async (app) =>
  (await fleet.pods(app)).map(({ metadata, spec }) => `${metadata.name} on ${spec.nodeName}`);
const classStatus = async () =>
  JSON.stringify((await sandbox.client.get(ClusterApiGroupNodeClasses, { name: 'prod' })).status);
const rollOut = (spec) => sandbox.client.patch(MachineDeployments, SMALL, { spec: { template: { spec } } });

/** Keeps the only MachineSet from acting on its count, until the result is called. */
async function pauseSet() {
  const [{ metadata }] = await sandbox.client.list(kinds.MachineSets);
  const annotate = (value) =>
    sandbox.client.patch(kinds.MachineSets, metadata, {
      metadata: { annotations: { 'cluster.x-k8s.io/paused': value } },
    });
  await annotate('');
  return () => annotate(null);
}

/** Three Machines of the small group, each with one pod. Returns their names. */
async function threeBusy() {
  await addSmall();
  await sandbox.apply([
    ...setup(),
    deployment('web', 3, { cpu: 3 }),
    podBudget('web', { maxUnavailable: 1 }),
  ]);
  await fleet.running('web', 3, SLOW);
  await fleet.initialized(3);
  return (await settled(3)).map(({ name }) => name);
}

test('groups grow from zero by what each pod needs, and lose only the Machine that is empty', async () => {
  // Cluster API reports such Machines as not up to date for good, though nothing rolls.
  infrastructure.versionSuffix = '-eks-1';
  infrastructure.bootDelay = 0;
  await addSmall();
  await addGroup('large', 'm6i.16xlarge', { cpu: '64', memory: '245Gi' });
  await sandbox.apply([...setup(), pod('first', { cpu: 3 })]);
  await fleet.running('first', 1, SLOW);
  await sandbox.apply(pod('second', { cpu: 3 }));
  await fleet.running('second', 1, SLOW);
  await sandbox.apply([pod('third', { cpu: 3 })]);
  await fleet.running('third', 1, SLOW);
  await sandbox.apply([pod('huge', { cpu: 60 })]);
  await fleet.running('huge', 1, SLOW);
  expect([await countOf('small'), await countOf('large')]).toEqual([3, 1]);

  // It is neither the oldest nor the newest, so no deletion order of a MachineSet would pick it for its age.
  const busy = (await placesOf()).filter((place) => !place.startsWith('second'));
  await sandbox.kubectl(['delete', 'pod', 'second']);
  await settled(3);
  expect(await placesOf()).toEqual(busy);
  expect(await countOf('small')).toBe(2);

  await sandbox.kubectl(['delete', 'pods', '--all']);
  await settled(0);
  await fleet.initialized(0);
  expect([await countOf('small'), await countOf('large')]).toEqual([0, 0]);
  expect(infrastructure.started).toHaveLength(4);
  expect(await fleet.events('Adopted')).toEqual([]);
});

test('a rollout that starts once the count is lowered takes the drained Machine first, and does not replace it', async () => {
  const { client } = sandbox;
  const before = await threeBusy();
  const resume = await pauseSet();
  await scale('web', 2);
  await until('the count to fall', async () => (await countOf('small')) === 2);
  const busy = await placesOf('web');
  infrastructure.holdsLaunches = true;
  await rollOut({ failureDomain: 'us-east-1b' });
  await until('a second MachineSet', async () => (await client.list(kinds.MachineSets)).length === 2);
  await resume();
  await until('a Node to go', async () => (await fleet.nodes()).length === 2);
  expect(await placesOf('web')).toEqual(busy);

  infrastructure.holdsLaunches = false;
  await settled(2, ({ name }) => !before.includes(name));
  await fleet.running('web', 2);
  await fleet.initialized(2);
  expect(await countOf('small')).toBe(2);
  expect(infrastructure.started).toHaveLength(5);
  expect(infrastructure.killed).toEqual([]);
});

test('a rollout that starts during the drain keeps the count up until it is over', async () => {
  const { client } = sandbox;
  const before = await threeBusy();
  const guarded = pod('guarded', { cpu: '100m' }, { nodeName: before[0] });
  await sandbox.apply([guarded, podBudget('guarded', { minAvailable: 1 })]);
  await fleet.running('guarded', 1);
  const leaving = (await fleet.pods('web')).find(({ spec }) => spec.nodeName === before[0]);
  await sandbox.kubectl([
    'annotate',
    'pod',
    leaving.metadata.name,
    'controller.kubernetes.io/pod-deletion-cost=-1',
  ]);
  await scale('web', 2);
  await until('two pods', async () => (await fleet.pods('web')).length === 2);
  const busy = await placesOf('web');
  const { metadata: claim } = (await fleet.claims()).find(({ status }) => status.nodeName === before[0]);
  await client.delete(NodeClaims, claim);

  infrastructure.holdsLaunches = true;
  await rollOut({ failureDomain: 'us-east-1b' });
  await until('a fourth Machine', async () => (await machines()).length === 4);
  await sandbox.kubectl(['delete', 'pod', 'guarded']);
  await until(
    'the claim to wait',
    () => client.get(NodeClaims, claim),
    ({ status }) => status.conditions.some(({ message }) => /is rolling out/.test(message)),
  );
  expect(await countOf('small')).toBe(3);
  expect(await placesOf('web')).toEqual(busy);

  infrastructure.holdsLaunches = false;
  await settled(2, ({ name }) => !before.includes(name));
  await fleet.running('web', 2);
  await fleet.initialized(2);
  expect(await countOf('small')).toBe(2);
  expect(infrastructure.started).toHaveLength(6);
  expect(infrastructure.killed).toEqual([]);
});

test('a group waits out a control plane upgrade, and the Machines of its own upgrade are adopted', async () => {
  await addSmall();
  await sandbox.apply([
    ...setup(),
    deployment('web', 1, { cpu: 3 }),
    podBudget('web', { maxUnavailable: 1 }),
  ]);
  await fleet.running('web', 1, SLOW);
  const busy = await placesOf('web');

  // One launch has raised the count when the upgrade begins, and one pod comes later.
  const resume = await pauseSet();
  await scale('web', 2);
  await until('the count to rise', async () => (await countOf('small')) === 2);
  await cluster.controlPlane(NEW, [OLD, NEW]);
  await resume();
  await sandbox.killServe(cluster.serveArgs);
  await scale('web', 3);
  await fleet.event('NoNodePlanned', /the control plane is upgrading/);
  await cluster.controlPlane(NEW);
  await fleet.event('NoNodePlanned', /KubeadmVersionSkew/);
  expect(await countOf('small')).toBe(2);
  expect(await placesOf('web')).toEqual(expect.arrayContaining(busy));
  expect(infrastructure.started).toHaveLength(1);

  await rollOut({ version: NEW });
  await settled(3, ({ version }) => version === NEW);
  await fleet.running('web', 3);
  await fleet.initialized(3);
  expect(await countOf('small')).toBe(3);
  expect(infrastructure.started).toHaveLength(4);
  expect(infrastructure.killed).toEqual([]);
  expect(await fleet.events('Drifted')).toEqual([]);
});

test('a launch that fails is taken back, and another group serves the pod', async () => {
  await addSmall();
  await addGroup('large', 'm6i.16xlarge', { cpu: '64', memory: '245Gi' });
  await sandbox.apply([...setup(), pod('first', { cpu: 3 })]);
  await fleet.running('first', 1, SLOW);
  const busy = await placesOf('first');

  infrastructure.soldOut = ['m6i.xlarge'];
  await sandbox.apply(pod('second', { cpu: 3 }));
  await fleet.running('second', 1, SLOW);
  await settled(2);
  expect([await countOf('small'), await countOf('large')]).toEqual([1, 1]);
  expect(await placesOf('first')).toEqual(busy);
});

test('a MachinePool is refused until it is known to honor the mark, and then loses only its empty Machine', async () => {
  const { client } = sandbox;
  await client.create(AwsPools, { metadata: SMALL, spec: { instanceType: 'm6i.xlarge' } });
  await client.create(kinds.Configs, { metadata: SMALL, spec: example().configTemplate.spec.template.spec });
  const spec = {
    clusterName: 'prod',
    version: OLD,
    bootstrap: { configRef: refTo(kinds.Configs, 'small') },
    infrastructureRef: refTo(AwsPools, 'small'),
  };
  await client.create(MachinePools, {
    metadata: { ...SMALL, annotations: BOUNDS },
    spec: { clusterName: 'prod', replicas: 0, failureDomains: ['us-east-1a'], template: { spec } },
  });
  await sandbox.apply([...setup(), pod('first', { cpu: 3 })]);
  await until('the refusal', classStatus, (text) => /AWSMachinePool is not known to honor/.test(text));
  expect(await countOf('small', MachinePools)).toBe(0);

  await client.patch(MachinePools, SMALL, {
    metadata: { annotations: { 'updraft.dev/honors-delete-machine': 'true' } },
  });
  await fleet.running('first', 1, SLOW);
  const busy = await placesOf('first');
  await sandbox.apply(pod('second', { cpu: 3 }));
  await fleet.running('second', 1, SLOW);
  await sandbox.kubectl(['delete', 'pod', 'second']);
  await settled(1);
  await fleet.initialized(1);
  expect(await countOf('small', MachinePools)).toBe(1);
  expect(await placesOf('first')).toEqual(busy);
  expect(infrastructure.started).toHaveLength(2);
});
