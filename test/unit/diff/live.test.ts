// On a live cluster, `diff` asks the provider what a lookup gives, and estimates only where it gets no answer.
import { expect, onTestFinished, test } from 'vitest';
import { readClusterOnce } from '../../../lib/fleet/live/cluster.ts';
import { HOUR } from '../../../lib/runtime/clock.ts';
import { diffFleet, readChange } from '../../../lib/tools/diff/diff.ts';
import { readDump } from '../../../lib/tools/diff/dump.ts';
import { catalog, deployment, instanceType, nodeClass, pool } from '../../support/builders.ts';
import { ec2Class } from '../../support/ec2.ts';
import { virtualCluster } from '../../support/virtual/cluster.ts';
import { A, cloud, MULTUS } from '../providers/ec2/harness.ts';
import { applied, asFile, dumpOf } from './diffing.ts';

const written = (spec) => ec2Class(spec, 'lab');
const NO_SUBNET = { subnetSelectorTerms: [{ tags: { cluster: 'typo' } }] };

/** Two nodes as the fake EC2 would have launched them, and a way to count the replaced and the unknown ones. */
async function onEc2() {
  const { provider, offer } = await cloud();
  const revision = (await offer()).revision();
  const type = instanceType('m5.large', { cpu: 2, memory: '8Gi' }, { zones: [A] });
  const virtual = virtualCluster([catalog([type]), nodeClass(), pool(), deployment('web', 2, { cpu: 1.2 })]);
  onTestFinished(() => virtual.stop());
  await virtual.run(HOUR);
  const objects = JSON.parse(
    JSON.stringify(dumpOf(virtual)).replaceAll('SimulatedNodeClass', 'EC2NodeClass'),
  );
  for (const { kind, status } of objects) if (kind === 'NodeClaim') status.revision = revision;

  return async (spec, { stored = applied(written()), asked = provider } = {}) => {
    const metadata = { ...stored.metadata, uid: 'class', generation: 1 };
    const dump = objects.map((each) => (each.kind === stored.kind ? { ...stored, metadata } : each));
    const settings = { clock: virtual.clock, namespace: 'updraft', scope: 'all' };
    const { client } = await readDump(asFile('dump.json', dump), settings);
    const providers = async () => asked;
    const cluster = await readClusterOnce({ ...settings, client }, providers);
    const target = { client, cluster, providers, fleet: cluster.snapshot('all') };
    const diff = await diffFleet(target, readChange(asFile('change.json', [written(spec)])), 'updraft');
    return { ...diff, counts: [diff.replaced.length, diff.unknown.length] };
  };
}

test('the provider settles what a selector means', async () => {
  const diff = await onEc2();
  expect((await diff({ securityGroupSelectorTerms: [{ name: 'nodes' }] })).counts).toEqual([0, 0]);
  const moved = await diff({ securityGroupSelectorTerms: MULTUS.securityGroupSelectorTerms });
  expect(moved).toMatchObject({ counts: [2, 0], unplaced: [] });
  expect(moved.replaced[0].field).toBe('EC2NodeClass/lab spec.securityGroupSelectorTerms');
  expect((await diff(NO_SUBNET)).warnings.join()).toMatch(/would not be ready.*subnetSelectorTerms/);
});

test('mending a class sets off the edit that came with its fault', async () => {
  const diff = await onEc2();
  const status = { conditions: [{ type: 'Ready', status: 'False', reason: 'Misconfigured' }] };
  const stored = { ...applied(written({ ...NO_SUBNET, kubelet: { maxPods: 20 } })), status };
  expect((await diff({ kubelet: { maxPods: 20 } }, { stored })).counts).toEqual([2, 0]);
  expect((await diff({}, { stored })).counts).toEqual([0, 0]);
});

test('with no credentials, it judges what is written and says what it could not ask', async () => {
  const diff = await onEc2();
  const asked = { resolve: () => Promise.reject(new Error('no credentials')) };
  expect((await diff({ kubelet: { maxPods: 20 } }, { asked })).counts).toEqual([2, 0]);
  const { counts, warnings } = await diff({ securityGroupSelectorTerms: [{ name: 'nodes' }] }, { asked });
  expect(counts).toEqual([0, 2]);
  expect(warnings.join()).toMatch(/was not resolved \(no credentials\)/);
});
