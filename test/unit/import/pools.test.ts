import { expect, test } from 'vitest';
import { parsed } from '../../support/builders.ts';
import { AUTO_MODE_REF, autoModeClass, karpenterClass, karpenterPool, translated } from './translating.ts';

const AWS = 'karpenter.k8s.aws';
const nodeOf = (pool) => parsed(pool).spec.template.spec;
const requirementsOf = (pool) =>
  nodeOf(pool).requirements.map(({ key, operator, values }) => [key, operator, ...values]);
const onAutoMode = { node: { nodeClassRef: AUTO_MODE_REF } };

test('a pool keeps every requirement on hardware', () => {
  const hardware = [
    ['instance-local-nvme', 'Gt', '500'],
    ['instance-cpu-manufacturer', 'In', 'intel'],
    ['instance-hypervisor', 'In', 'nitro'],
    ['instance-network-bandwidth', 'Gt', '20000'],
    ['instance-gpu-manufacturer', 'In', 'nvidia'],
    ['instance-gpu-memory', 'Gt', '70000'],
  ];
  const under = (domain) => [
    ...hardware.map(([key, ...rest]) => [`${domain}/${key}`, ...rest]),
    ['topology.k8s.aws/zone-id', 'In', 'use1-az4'],
  ];
  const { objects, needs } = translated([karpenterPool(under(AWS))]);
  expect(requirementsOf(objects[0])).toEqual(expect.arrayContaining(under('updraft.dev')));
  expect(needs).toEqual([]);
});

test.each([
  [
    'a key with no twin',
    karpenterPool([[`${AWS}/placement-group-partition`, 'In', '1']]),
    /allows more types/,
  ],
  [
    "a key of Auto Mode's with no twin",
    karpenterPool([['eks.amazonaws.com/nodeclass', 'In', 'a']], onAutoMode),
    /nodeclass/,
  ],
  [
    'a label with no twin',
    karpenterPool([], { labels: { [`${AWS}/ec2nodeclass`]: 'a' } }),
    /may have this label/,
  ],
  ['Windows', karpenterPool([['kubernetes.io/os', 'In', 'windows']]), /only Linux/],
  ['a label whose value pods choose', karpenterPool([['example.com/team', 'Exists']]), /list them with In/],
  ['a life that the webhook refuses', karpenterPool([], { node: { expireAfter: '5m' } }), /at least 10m/],
  [
    'a mistyped policy',
    karpenterPool([], { disruption: { consolidationPolicy: 'WhenEmty' } }),
    /consolidationPolicy/,
  ],
  ['a mistyped group', { ...karpenterPool(), apiVersion: 'karpentr.sh/v1' }, /of this apiVersion/],
  ['a mistyped spec', { ...karpenterPool(), sepc: {} }, /sepc/],
  [
    'both tenancies',
    karpenterPool([[`${AWS}/instance-tenancy`, 'In', 'default', 'dedicated']]),
    /one tenancy/,
  ],
  [
    'a tenancy and no class',
    karpenterPool([[`${AWS}/instance-tenancy`, 'In', 'dedicated']]),
    /tenancy: dedicated/,
  ],
])('a pool with %s needs its user', (_, pool, why) => {
  expect(translated([pool]).needs).toEqual([expect.stringMatching(why)]);
});

// getCapacityType in aws/karpenter-provider-aws, pkg/providers/instance/instance.go.
test('a pool that names no capacity type still buys spot, and is told of the queue and of types on request', () => {
  const { objects, notes } = translated([karpenterPool()]);
  expect(requirementsOf(objects[0])).toEqual([
    ['updraft.dev/capacity-type', 'In', 'reserved', 'spot', 'on-demand'],
  ]);
  expect(notes).toMatch(/queue of its own[^]*arm64 and burstable/);
});

test('a label on the capacity type narrows the pool', () => {
  const { objects, notes } = translated([
    karpenterPool([], { labels: { 'karpenter.sh/capacity-type': 'on-demand' } }),
  ]);
  expect(requirementsOf(objects[0])).toEqual([['updraft.dev/capacity-type', 'In', 'on-demand']]);
  expect(notes).not.toContain('queue');
});

// Karpenter's expiration ignores budgets (karpenter.sh, concepts/disruption).
test('a budget of zero does not come to stop expiry and repair', () => {
  const budgets = [{ nodes: '0' }, { nodes: '5' }];
  const [pool] = translated([karpenterPool([], { disruption: { budgets } })]).objects;
  expect(pool.spec.disruption.budgets).toEqual([
    { nodes: '0', reasons: ['Empty', 'Underutilized', 'Drifted'] },
    { nodes: '5' },
  ]);
});

test('a dedicated pool gets a class of its own, and the other pools stay shared', () => {
  const dedicated = karpenterPool([[`${AWS}/instance-tenancy`, 'NotIn', 'default']], { name: 'strict' });
  const { objects, needs } = translated([dedicated, karpenterPool(), karpenterClass()]);
  const [strict, apps, ...classes] = objects;
  const tenancyOf = (pool) =>
    classes.find(({ metadata }) => metadata.name === nodeOf(pool).nodeClassRef.name).spec.tenancy;
  expect([tenancyOf(strict), tenancyOf(apps), needs]).toEqual(['dedicated', undefined, []]);
});

test("an Auto Mode pool keeps its keys, its smallest machine and its nodes' lifetime", () => {
  const written = [
    ['eks.amazonaws.com/instance-category', 'In', 'm'],
    ['karpenter.sh/capacity-type', 'In', 'on-demand'],
  ];
  const { objects, needs, notes } = translated([karpenterPool(written, onAutoMode)]);
  expect(requirementsOf(objects[0])).toEqual([
    written[0],
    ['updraft.dev/capacity-type', 'In', 'on-demand'],
    ['eks.amazonaws.com/instance-cpu', 'Gt', '1'],
    ['eks.amazonaws.com/instance-size', 'NotIn', 'nano', 'micro', 'small'],
  ]);
  expect(nodeOf(objects[0])).toMatchObject({
    nodeClassRef: { kind: 'EC2NodeClass', name: 'main' },
    expireAfter: '336h',
    terminationGracePeriod: '24h',
  });
  expect(needs).toEqual([]);
  expect(notes).toMatch(/NodeClass main is not in the input.*launches nothing until/);
});

test('two classes that would become one object need their user', () => {
  expect(translated([karpenterClass(), autoModeClass()], 'workers').needs).toEqual([
    expect.stringContaining('rename one'),
  ]);
});

test("a pool of Karpenter's Cluster API provider goes on scaling groups", () => {
  const theirs = { group: 'karpenter.cluster.x-k8s.io', kind: 'ClusterAPINodeClass', name: 'md' };
  const nodeClass = { apiVersion: `${theirs.group}/v1alpha1`, kind: theirs.kind, metadata: { name: 'md' } };
  const { objects, needs } = translated([karpenterPool([], { node: { nodeClassRef: theirs } }), nodeClass]);
  expect(nodeOf(objects[0]).nodeClassRef).toEqual({ kind: 'ClusterAPIGroupNodeClass', name: 'md' });
  expect(needs).toEqual([expect.stringContaining('write ClusterAPIGroupNodeClass md by hand')]);
});
