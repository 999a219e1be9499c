import { expect, test } from 'vitest';
import { balloon, pool } from '../../support/builders.ts';
import { ec2Class } from '../../support/ec2.ts';
import { startRoutes } from '../../support/http.ts';

const limited = (options) => pool('ci', { limits: { nodes: 5 }, ...options });
const team = (operator, ...values) => ({ key: 'team', operator, values });
const onEc2 = { nodeClassRef: { kind: 'EC2NodeClass', name: 'ec2' } };
const taint = { key: 'warming', effect: 'NoSchedule' };
const groups = (machineTimeout) => ({
  apiVersion: 'updraft.dev/v1',
  kind: 'ClusterAPIGroupNodeClass',
  metadata: { name: 'groups' },
  spec: { cluster: { name: 'prod', namespace: 'fleet' }, machineTimeout },
});

test.each([
  [limited({ initializationTimeout: '1s' }), 'spec.initializationTimeout'],
  [limited({ initializationTimeout: '10s', ...onEc2 }), 'spec.initializationTimeout'],
  [limited({ labels: { team: 'a' }, requirements: [team('In', 'b')] }), 'spec.template.metadata.labels'],
  [limited({ requirements: [team('In', 'a'), team('In', 'b')] }), 'spec.template.spec.requirements'],
  [limited({ requirements: [team('Gt', '4'), team('Lt', '5')] }), 'spec.template.spec.requirements'],
  [limited({ taints: [taint], startupTaints: [taint] }), 'spec.template.spec.startupTaints'],
  [limited({ taints: [{ ...taint, key: 'updraft.dev/disrupted' }] }), 'spec.template.spec.taints'],
  [ec2Class({ kubelet: { evictionHard: { 'memory.available': '99%' } } }), 'spec.kubelet.evictionHard'],
  [groups('0s'), 'spec.machineTimeout'],
  [balloon('room', 1, { cpu: 1 }, { schedule: '* * * * *', duration: '10s' }), 'spec.duration'],
])('a loop is refused, but one that is stored can be edited: %#', async (object, field) => {
  const { validate } = await startRoutes([], { synced: false });
  expect((await validate(object)).status.message).toMatch(new RegExp(`^${field}: `));
  const relabelled = { ...object, metadata: { ...object.metadata, labels: { owner: 'me' } } };
  expect(await validate(relabelled, { oldObject: object })).toEqual({ uid: 'review', allowed: true });
});

test('a stored loop is only warned of when another field is edited', async () => {
  const { validate } = await startRoutes([], { synced: false });
  const [oldObject, edited] = [1, 2].map((weight) => limited({ initializationTimeout: '1s', weight }));
  expect((await validate(edited, { oldObject })).warnings).toEqual([
    expect.stringMatching(/^spec.initializationTimeout/),
  ]);
});

test.each([
  limited({ initializationTimeout: '30s', ...onEc2 }),
  limited({ labels: { team: 'a' }, requirements: [team('In', 'a', 'b'), team('NotIn', 'b')] }),
  limited({ requirements: [team('Gt', '4'), team('Lt', '8'), team('NotIn', '5', '7')] }),
  limited({ requirements: [team('Exists'), team('NotIn', 'a')] }),
  ec2Class({ kubelet: { evictionHard: { 'memory.available': '100%' } } }),
])('a setting that can work is admitted: %#', async (object) => {
  const { validate } = await startRoutes([], { synced: false });
  expect(await validate(object)).toEqual({ uid: 'review', allowed: true });
});
