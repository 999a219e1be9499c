import { readFile } from 'node:fs/promises';
import { describe, expect, test } from 'vitest';
import { customResourceDefinitions } from '../../lib/api/crds.ts';
import { NodeClaims } from '../../lib/api/node-claim.ts';
import { Nodes, Pods } from '../../lib/kube/builtin-types.ts';
import {
  catalog,
  deployment,
  instanceType,
  nodeClass,
  overlay,
  pod,
  podBudget,
  pool,
} from '../support/builders.ts';
import { conditionOf } from '../support/fleet.ts';
import { useSandbox } from '../support/shared-sandbox.ts';
import { until } from '../support/wait.ts';

const SEAT = 'example.com/seat';
const FUSE = 'smarter-devices/fuse';
const setup = [catalog([instanceType('small', { cpu: 2, memory: '8Gi' })]), nodeClass(), pool()];

let sandbox, fleet;
useSandbox({}, (started) => ({ sandbox, fleet } = started));

describe('advertised resources', () => {
  const devices = overlay('devices', { capacity: { [SEAT]: 4, [FUSE]: 10 }, advertise: [SEAT] });
  const report = (name, counts) =>
    sandbox.client.patch(
      Nodes,
      { name },
      { status: { capacity: counts, allocatable: counts } },
      { subresource: 'status' },
    );

  test("come back after a reset with no launch, while a device plugin's are left alone", async () => {
    await sandbox.apply([...setup, devices, pod('first', { [SEAT]: 1, [FUSE]: 1 })]);
    await fleet.running('first', 1);
    const [{ metadata }] = await fleet.nodes();

    await sandbox.stopServe();
    await report(metadata.name, { [SEAT]: '0', [FUSE]: '0' });
    await sandbox.apply(pod('second', { [SEAT]: 3 }));
    await until(
      'the scheduler to give up',
      () => fleet.pods('second'),
      ([each]) => conditionOf(each, 'PodScheduled'),
    );
    await sandbox.startServe();

    await fleet.running('second', 1);
    const [{ status }] = await fleet.nodes();
    expect(status.allocatable).toMatchObject({ [SEAT]: '4', [FUSE]: '0' });
    expect(fleet.planned()).toHaveLength(1);
  });

  test("reach Nodes that are not Updraft's, and leave with their overlay", async () => {
    const capacity = { cpu: '2', pods: '10', 'example.com/own': '7' };
    await sandbox.client.create(Nodes, { metadata: { name: 'foreign' }, status: { capacity } });
    await sandbox.apply(devices);
    await until('the seats', fleet.nodes, ([node]) => node.status.allocatable[SEAT] === '4');

    await sandbox.kubectl(['delete', 'nodeoverlays.updraft.dev', 'devices']);
    const [node] = await until('the seats to go', fleet.nodes, ([each]) => !(SEAT in each.status.capacity));
    expect(node.status.capacity).toEqual(capacity);
    expect(node.metadata.annotations ?? {}).not.toHaveProperty(['updraft.dev/advertised']);
  });
});

/** Deletes the claim of the one web pod, and returns it with its condition once it drains. */
async function startDrain() {
  await fleet.running('web', 1);
  const [claim] = await fleet.claims();
  await sandbox.client.delete(NodeClaims, claim.metadata);

  const draining = await until(
    'the drain',
    async () => conditionOf(await sandbox.client.get(NodeClaims, claim.metadata), 'Ready'),
    (ready) => ready.reason === 'Draining',
  );
  return { claim, draining };
}

test('deleting a claim drains its node within the disruption budget, and then ends the machine', async () => {
  await sandbox.apply([...setup, podBudget('web', { minAvailable: 1 }), deployment('web', 1, { cpu: 2 })]);
  const { claim, draining } = await startDrain();
  expect(draining.message).toMatch(/default\/web-.* \(its disruption budget allows no eviction\)/);
  expect((await fleet.nodes()).map(({ metadata }) => metadata.name)).toContain(claim.status.nodeName);

  await sandbox.kubectl(['delete', 'pdb', 'web']);
  await until('the claim to go', async () => !(await sandbox.client.get(NodeClaims, claim.metadata)));
  await fleet.running('web', 1);
  expect(await fleet.machines()).toHaveLength(1);
  expect((await fleet.nodes()).map(({ metadata }) => metadata.name)).not.toContain(claim.status.nodeName);
});

test('a pod with two disruption budgets is named on the claim, and deleted ahead of the deadline', async () => {
  const first = podBudget('web', { minAvailable: 0 });
  const second = { ...first, metadata: { ...first.metadata, name: 'also-web' } };
  await sandbox.apply([...setup, first, second, deployment('web', 1, { cpu: 2 })]);
  const { draining } = await startDrain();
  expect(draining.message).toMatch(
    /default\/web-.* \(its eviction was refused: .*more than one PodDisruptionBudget/,
  );

  const [{ metadata }] = await fleet.pods('web');
  await sandbox.apply(pool('default', { terminationGracePeriod: '25s' }));
  await until('the pod to go', async () => !(await sandbox.client.get(Pods, metadata)));
});

test("the manual's patch frees a Node that was deleted with no Updraft running, and ends no machine", async () => {
  await sandbox.apply([...setup, deployment('web', 1, { cpu: 2 })]);
  const [{ metadata }] = await until('the finalizer', fleet.nodes, ([node]) => node?.metadata.finalizers);
  await sandbox.stopServe();
  await sandbox.client.delete(Nodes, metadata);
  expect(await fleet.nodes()).toHaveLength(1);
  const manual = await readFile(new URL('../../docs/uninstall.md', import.meta.url), 'utf8');
  const [, patch] = /kubectl patch NODE -p '(.*)'/.exec(manual);
  await sandbox.kubectl(['patch', `node/${metadata.name}`, '-p', patch]);
  expect([await fleet.nodes(), (await fleet.machines()).length]).toEqual([[], 1]);
});

test('deleting and reinstalling the CRDs ends no machine, and the machines are adopted', async () => {
  await sandbox.apply([...setup, deployment('web', 3, { cpu: 2 })]);
  await fleet.running('web', 3);
  const uids = async (list) => (await list()).map(({ metadata }) => metadata.uid).sort();
  const survivors = async () => ({ nodes: await uids(fleet.nodes), pods: await uids(fleet.pods) });
  const before = await survivors();

  expect((await sandbox.kubectl(['delete', '-f', '-'], customResourceDefinitions())).code).toBe(0);
  await sandbox.apply(customResourceDefinitions());
  await until('the kinds to be served', () => sandbox.apply(setup));

  await fleet.initialized(3);
  expect(await survivors()).toEqual(before);
  expect(await fleet.machines()).toHaveLength(3);
  expect(fleet.logged('ended a machine')).toEqual([]);
  expect(fleet.planned()).toHaveLength(3);
});
