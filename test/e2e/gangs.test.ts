import { expect, test } from 'vitest';
import { CustomResourceDefinitions, Nodes } from '../../lib/kube/builtin-types.ts';
import { catalog, daemonSet, gang, instanceType, nodeClass, pods, pool, pod } from '../support/builders.ts';
import { useSandbox } from '../support/shared-sandbox.ts';
import { until } from '../support/wait.ts';

const GPU = 'nvidia.com/gpu';

let sandbox, fleet;
useSandbox({}, (started) => ({ sandbox, fleet } = started));

function submit(stock, devicePluginDelay = '200ms') {
  const faults = Object.entries(stock).map(([zone, count]) => ({ zone, stock: count }));
  return sandbox.apply([
    catalog([instanceType('gpu', { cpu: 8, memory: '32Gi', [GPU]: 8 }, { zones: ['a', 'b'] })]),
    nodeClass({ faults, devicePluginDelay }),
    pool(),
    daemonSet('plugin', { cpu: '100m' }),
    ...pods('train', 4, { [GPU]: 8 }, gang('train', 4)),
  ]);
}

const isHeld = ({ taints }) => taints?.some(({ key }) => key === 'updraft.dev/held');

const launchedIn = (zone) =>
  fleet.logged('launched a machine').filter(({ offering }) => offering.includes(`, ${zone},`));

test('a gang of 4, with 3 machines in zone a and 4 in b, ends as 4 in b and none in a', async () => {
  await submit({ a: 3, b: 4 }, '5s');
  await until(
    'a DaemonSet pod on a held node',
    async () => ({ daemons: await fleet.pods('plugin'), nodes: await fleet.nodes() }),
    ({ daemons, nodes }) =>
      nodes.some(
        ({ metadata, spec }) =>
          !spec.unschedulable &&
          isHeld(spec) &&
          daemons.some((pod) => pod.spec.nodeName === metadata.name && pod.status.phase === 'Running'),
      ),
  );

  await fleet.running('train', 4);
  const machines = await until('the rest to end', fleet.machines, (all) => all.length === 4);
  expect(machines.map(({ spec }) => spec.zone)).toEqual(['b', 'b', 'b', 'b']);
  expect([launchedIn('a').length, launchedIn('b').length]).toEqual([3, 4]);
  expect(await fleet.event('GangRolledBack')).toMatch(/got 3 of its 4 nodes in a; .*sold out/);
  await until('open nodes', fleet.nodes, (all) =>
    all.every(({ spec }) => !spec.unschedulable && !spec.taints),
  );
});

test('with 3 in each zone it ends as none, and the pods hear how many were found where', async () => {
  await submit({ a: 3, b: 3 });
  await fleet.event('NoNodePlanned', /needs 4 nodes in one zone; found 3 in a, 3 in b/);
  await until('the claims to go', fleet.claims, (claims) => claims.length === 0);
  expect(await fleet.machines()).toEqual([]);
  expect(fleet.planned()).toHaveLength(8);
  expect((await fleet.pods('train')).filter(({ spec }) => !spec.nodeName)).toHaveLength(4);
});

test("a node that awaits a device runs DaemonSets and no other pod, and keeps an admin's cordon", async () => {
  await sandbox.apply([
    catalog([instanceType('gpu', { cpu: 8, memory: '32Gi', [GPU]: 8 })]),
    nodeClass({ devicePluginDelay: '1h' }),
    pool(),
    daemonSet('plugin', { cpu: '100m' }),
    pod('train', { [GPU]: 8 }),
  ]);
  await fleet.running('plugin', 1);
  await sandbox.apply([daemonSet('late', { cpu: '100m' }), pod('web', { cpu: 1 })]);
  await fleet.running('late', 1);
  const [{ metadata }] = await until(
    'the taint',
    fleet.nodes,
    ([{ spec }]) => isHeld(spec) && !spec.unschedulable,
  );
  const [web] = await until(
    'a verdict',
    () => fleet.pods('web'),
    ([{ status }]) => status.conditions?.length > 0,
  );
  expect(web.spec.nodeName).toBeUndefined();

  await sandbox.kubectl(['cordon', metadata.name]);
  const devices = { [GPU]: '8' };
  await sandbox.client.patch(
    Nodes,
    { name: metadata.name },
    { status: { capacity: devices, allocatable: devices } },
    { subresource: 'status' },
  );
  const nodes = await until(
    'the hold to end',
    fleet.nodes,
    (all) => !isHeld(all.find((node) => node.metadata.uid === metadata.uid).spec),
  );
  expect(nodes.find((node) => node.metadata.uid === metadata.uid).spec.unschedulable).toBe(true);
});

// kubernetes-sigs/lws, pkg/controllers/pod_controller.go: with LeaderReady, workers are created once the leader is Ready.
test("a LeaderWorkerSet's leader runs before its workers exist, and they get the nodes that came with it", async () => {
  const [group, kind, plural] = ['leaderworkerset.x-k8s.io', 'LeaderWorkerSet', 'leaderworkersets'];
  const openAPIV3Schema = { type: 'object', 'x-kubernetes-preserve-unknown-fields': true };
  const versions = [{ name: 'v1', served: true, storage: true, schema: { openAPIV3Schema } }];
  await sandbox.client.create(CustomResourceDefinitions, {
    metadata: { name: `${plural}.${group}` },
    spec: { group, scope: 'Namespaced', names: { kind, plural }, versions },
  });
  const key = (name) => `leaderworkerset.sigs.k8s.io/${name}`;
  const member = (index) =>
    pod(
      `serve-${index}`,
      { [GPU]: 8 },
      {
        labels: {
          app: 'serve',
          [key('name')]: 'serve',
          [key('group-index')]: '0',
          [key('worker-index')]: String(index),
        },
        annotations: { [key('size')]: '3' },
      },
    );
  const set = {
    metadata: { name: 'serve', namespace: 'default' },
    spec: {
      startupPolicy: 'LeaderReady',
      leaderWorkerTemplate: { size: 3, workerTemplate: { spec: member(1).spec } },
    },
  };
  const type = { apiVersion: `${group}/v1`, kind, plural, namespaced: true };
  await until('the kind to be served', () => sandbox.client.create(type, set).catch(() => undefined));
  await sandbox.apply([
    catalog([instanceType('gpu', { cpu: 8, memory: '32Gi', [GPU]: 8 })]),
    nodeClass(),
    pool(),
    member(0),
  ]);
  await fleet.running('serve', 1);
  expect(await fleet.machines()).toHaveLength(3);

  await sandbox.apply([member(1), member(2)]);
  await fleet.running('serve', 3);
  expect(fleet.planned()).toHaveLength(3);
});
