import { execFile, spawnSync } from 'node:child_process';
import { promisify } from 'node:util';
import { describe, expect, test } from 'vitest';
import { NodePools } from '../../lib/api/node-pool.ts';
import { Nodes } from '../../lib/kube/builtin-types.ts';
import { parseAmount } from '../../lib/model/quantity.ts';
import {
  catalog,
  daemonSet,
  deployment,
  instanceType,
  nodeClass,
  overlay,
  pod,
  pods,
  pool,
} from '../support/builders.ts';
import { conditionOf } from '../support/fleet.ts';
import { node } from '../support/http.ts';
import { UPDRAFT } from '../support/sandbox.ts';
import { useSandbox } from '../support/shared-sandbox.ts';
import { until } from '../support/wait.ts';

const FUSE = 'smarter-devices/fuse';
const roomy = catalog([instanceType('roomy', { cpu: 64, memory: '256Gi' })]);
const runners = deployment('runner', 25, { cpu: '100m', memory: '128Mi', [FUSE]: 1 });

let sandbox, fleet;
useSandbox({}, (started) => ({ sandbox, fleet } = started));

describe('special hardware', () => {
  test('25 FUSE pods run on 3 machines, though the device is 10 s late and serve is killed meanwhile', async () => {
    const fuse = overlay('fuse', { capacity: { [FUSE]: 10 } });
    await sandbox.apply([roomy, nodeClass({ devicePluginDelay: '10s' }), fuse, pool(), runners]);
    await until('Ready nodes with no device', fleet.claims, (claims) =>
      claims.some((claim) => conditionOf(claim, 'Initialized')?.reason === 'ResourceMissing'),
    );
    await sandbox.killServe();

    await fleet.running('runner', 25);
    expect(await fleet.machines()).toHaveLength(3);
    expect(fleet.planned()).toHaveLength(3);
    expect(await fleet.event('Launched')).toMatch(/roomy \(on-demand, a, \$1\.00\/h\) in pool default/);
    expect(await fleet.event('Waiting', /fuse/)).toMatch(/reports 0 of 10 smarter-devices\/fuse/);
  });

  test('without an overlay, buys nothing and names the resource', async () => {
    await sandbox.apply([roomy, nodeClass(), pool(), runners]);
    expect(await fleet.event('NoNodePlanned')).toContain(FUSE);
    expect(await fleet.machines()).toEqual([]);
  });

  test('a pod with EFA, GPUs and hugepages gets one p4d.24xlarge, with the memory that plan predicted', async () => {
    const resources = {
      memory: '64Gi',
      'vpc.amazonaws.com/efa': 4,
      'nvidia.com/gpu': 8,
      'hugepages-2Mi': '10Gi',
    };
    const pages = overlay('pages', { capacity: { 'hugepages-2Mi': '10Gi' } });
    const objects = [nodeClass({ catalog: undefined }), pages, pool(), pod('train', resources)];
    const input = JSON.stringify({ apiVersion: 'v1', kind: 'List', items: objects });
    const { stdout } = spawnSync(process.execPath, [UPDRAFT, 'plan', '-f', '-', '-o', 'json'], {
      input,
      encoding: 'utf8',
    });
    const [predicted] = JSON.parse(stdout).nodes;

    await sandbox.apply(objects);
    await fleet.running('train', 1);
    const nodes = await fleet.nodes();
    expect(nodes.map(({ metadata }) => metadata.labels['node.kubernetes.io/instance-type'])).toEqual([
      'p4d.24xlarge',
    ]);
    expect(await fleet.machines()).toHaveLength(1);
    expect(parseAmount('memory', nodes[0].status.allocatable.memory)).toBe(
      parseAmount('memory', predicted.allocatable.memory),
    );
  });
});

describe('pools', () => {
  const small = catalog([instanceType('small', { cpu: 2, memory: '8Gi' })]);

  test('fills the heaviest pool to its limit, then the next, and says why the last pod waits', async () => {
    const pools = [
      pool('first', { weight: 10, limits: { nodes: 2 } }),
      pool('second', { limits: { cpu: 2 } }),
    ];
    await sandbox.apply([small, nodeClass(), ...pools, ...pods('job', 4, { cpu: 2 })]);

    await fleet.running('job', 3);
    expect((await fleet.claims()).map(({ metadata }) => metadata.name)).toEqual([
      'first-1',
      'first-2',
      'second-1',
    ]);
    expect(await fleet.event('NoNodePlanned')).toMatch(/limits\.nodes is 2.*limits\.cpu is 2/s);
    const { status } = await until(
      'the counts',
      () => sandbox.client.get(NodePools, { name: 'first' }),
      (first) => first.status.nodes === 2,
    );
    expect(status).toMatchObject({ hourlyCost: '2', resources: { cpu: '4' } });
  });

  test('a pod that comes while a node boots shares it', async () => {
    await sandbox.apply([small, nodeClass({ bootDelay: '5s' }), pool(), pod('early', { cpu: 1 })]);
    await until('a machine', fleet.machines, (machines) => machines.length === 1);
    await sandbox.apply(pod('late', { cpu: 1, memory: '1Gi' }));

    await fleet.running('late', 1);
    await fleet.running('early', 1);
    expect(fleet.planned()).toHaveLength(1);
  });

  test("in scope selected, serves the 4 of 10 pods that opted in, which another autoscaler's node cannot", async () => {
    await sandbox.killServe(['--scope', 'selected']);
    const labels = { app: 'chosen', 'updraft.dev/managed': 'true' };
    await sandbox.client.create(Nodes, node('theirs', { cpu: 64 }));
    await sandbox.apply([...pods('chosen', 4, { cpu: 2 }, { labels }), pod('control', { cpu: 2 })]);
    await fleet.running('control', 1);
    await until(
      'the scheduler to refuse that node',
      () => fleet.pods('chosen'),
      (all) =>
        all.every((each) =>
          /didn't match Pod's node affinity/.test(conditionOf(each, 'PodScheduled')?.message),
        ),
    );

    await sandbox.client.delete(Nodes, { name: 'theirs' });
    await sandbox.apply([...pods('other', 6, { cpu: 2 }), small, nodeClass(), pool()]);
    await fleet.running('chosen', 4);
    expect(fleet.planned()).toHaveLength(4);

    // Given no --scope, it takes the leader's.
    const args = [UPDRAFT, 'status', '-o', 'json', '--kubeconfig', sandbox.kubeconfig];
    const { pending } = JSON.parse((await promisify(execFile)(process.execPath, args)).stdout);
    expect(pending.map(({ outcome }) => outcome)).toEqual(Array(6).fill('not-served'));
  });

  test('reports a missing class, and an overlay that loses a tie', async () => {
    const [a, b] = [5, 8].map((count, i) => overlay(`fuse-${'ab'[i]}`, { capacity: { [FUSE]: count } }));
    const lost = pool('lost', { nodeClassRef: { kind: 'SimulatedNodeClass', name: 'absent' } });
    await sandbox.apply([small, nodeClass(), pool(), lost, a, b]);

    const table = await until(
      'every status',
      async () =>
        (await sandbox.kubectl(['get', 'nodepools.updraft.dev,nodeoverlays.updraft.dev', '-o', 'wide']))
          .stdout,
      (text) => text.includes('Conflict') && text.includes('NodeClassNotFound'),
    );
    expect(table).toMatch(
      /fuse-a.*False\s+Conflict\s+At equal weight, fuse-b wins capacity\[smarter-devices\/fuse\]/,
    );
    expect(table).toMatch(/lost.*SimulatedNodeClass\/absent does not exist/);
  });
});

test("pods and a DaemonSet that go by Karpenter's keys run where they were planned", async () => {
  const [CAPACITY_TYPE, FAMILY] = ['karpenter.sh/capacity-type', 'eks.amazonaws.com/instance-family'];
  const offerings = [
    { zone: 'a', price: '0.20' },
    { zone: 'a', capacityType: 'spot', price: '0.06' },
  ];
  const nodeSelectorTerms = [
    { matchExpressions: [{ key: CAPACITY_TYPE, operator: 'NotIn', values: ['spot'] }] },
  ];
  const affinity = {
    nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } },
  };
  const requirements = [CAPACITY_TYPE, 'eks.amazonaws.com/instance-cpu'].map((key) => ({
    key,
    operator: 'Exists',
  }));
  await sandbox.apply([
    catalog([{ ...instanceType('m5.xlarge', { cpu: 4, memory: '16Gi' }), offerings }]),
    nodeClass(),
    pool('apps', { requirements }),
    daemonSet('agent', { cpu: 1 }, { affinity, tolerations: [{ operator: 'Exists' }] }),
    pod('database', { cpu: 2 }, { affinity }),
    // It fits only where the DaemonSet does not run.
    pod('web', { cpu: '3500m' }, { nodeSelector: { 'karpenter.sh/nodepool': 'apps', [FAMILY]: 'm5' } }),
  ]);
  const apps = ['database', 'agent', 'web'];
  await Promise.all(apps.map((app) => fleet.running(app, 1)));
  const bought = new Map(
    (await fleet.claims()).map(({ spec, status }) => [status.nodeName, spec.shape.capacityType]),
  );
  const placed = await Promise.all(
    apps.map(async (app) => (await fleet.pods(app)).map(({ spec }) => bought.get(spec.nodeName))),
  );
  expect(placed).toEqual([['on-demand'], ['on-demand'], ['spot']]);
  expect(fleet.planned()).toHaveLength(2);
});
