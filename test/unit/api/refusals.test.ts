import { expect, test } from 'vitest';
import { describeIssues } from '../../../lib/api/fields.ts';
import { KINDS } from '../../../lib/api/kinds.ts';
import { catalog, instanceType, nodeClass, overlay, parsed, pool } from '../../support/builders.ts';

function refusal(manifest) {
  const { error } = KINDS.find(({ kind }) => kind === manifest.kind).schema.safeParse(manifest);
  return error ? describeIssues(error) : 'accepted';
}

function expectRefusal(manifest, field, fix) {
  expect(refusal(manifest)).toContain(`${field}: `);
  expect(refusal(manifest)).toContain(fix);
}

test.each([
  [{ capacity: { cpu: 4 } }, 'spec.capacity.cpu', 'spec.capacityAdjustment'],
  [{ capacity: { fuse: 1 } }, 'spec.capacity.fuse', 'example.com/fuse'],
  [{ capacity: { 'a.io/b': -1 } }, 'spec.capacity[a.io/b]', 'must not be negative'],
  [{ capacity: { 'a.io/b': 1.5 } }, 'spec.capacity[a.io/b]', 'write 2'],
  [{ capacity: { 'a.io/b': '50%' } }, 'spec.capacity[a.io/b]', 'give a count'],
  [{ capacity: { 'hugepages-2Mi': '4GB' } }, 'spec.capacity[hugepages-2Mi]', 'write 4Gi'],
  [{ capacity: { 'hugepages-2Mi': '3Mi' } }, 'spec.capacity[hugepages-2Mi]', 'as in 4Mi'],
  [{ capacity: { 'hugepages-2Mi': '100%' } }, 'spec.capacity[hugepages-2Mi]', 'below 100%'],
  [{ capacity: { 'hugepages-2M': '4Gi' } }, 'spec.capacity[hugepages-2M]', 'write hugepages-2Mi'],
  [{ capacity: { 'hugepages-2048Ki': '4Gi' } }, 'spec.capacity[hugepages-2048Ki]', 'write hugepages-2Mi'],
  [{ capacityAdjustment: { memory: '10%' } }, 'spec.capacityAdjustment.memory', 'write +10% or -10%'],
  [{ capacityAdjustment: { memory: '-150%' } }, 'spec.capacityAdjustment.memory', '-100% at most'],
  [{ overhead: { memroy: '1Gi' } }, 'spec.overhead.memroy', 'Did you mean memory?'],
  [{ advertise: ['a.io/b'] }, 'spec.advertise[0]', 'add a.io/b to spec.capacity'],
  [{ hostDevices: { 'a.io/b': '/dev/fuse' } }, 'spec.hostDevices[a.io/b]', 'add a.io/b to spec.capacity'],
  [
    { capacity: { 'hugepages-2Mi': '5%' }, hostDevices: { 'hugepages-2Mi': '/dev/fuse' } },
    'spec.hostDevices[hugepages-2Mi]',
    'has a domain',
  ],
  [
    { capacity: { 'a.io/b': 1 }, advertise: ['a.io/b'], hostDevices: { 'a.io/b': '/dev/fuse' } },
    'spec.hostDevices[a.io/b]',
    'remove it from spec.advertise',
  ],
  [
    { capacity: { 'a.io/b': '1M' }, hostDevices: { 'a.io/b': '/dev/fuse' } },
    'spec.capacity[a.io/b]',
    'at most 10000',
  ],
  [
    { capacity: { 'a.io/b': 'many' }, hostDevices: { 'a.io/b': '/dev/fuse' } },
    'spec.capacity[a.io/b]',
    'many',
  ],
  ...[
    'fuse',
    '/dev',
    '/dev/',
    '/devices/a',
    '/dev//fuse',
    '/dev/./fuse',
    '/dev/../etc',
    '/dev/a/..',
    '/dev/tty*',
    '/dev/fuse\n',
  ].map((path) => [
    { capacity: { 'a.io/b': 1 }, hostDevices: { 'a.io/b': path } },
    'spec.hostDevices[a.io/b]',
    'must be a file under /dev',
  ]),
  [{ price: '$1' }, 'spec.price', 'no sign or currency'],
  [{ price: 1, pricePercent: 90 }, 'spec.pricePercent', 'keep one'],
  [{ labels: { 'kubernetes.io/hostname': 'a' } }, 'spec.labels[kubernetes.io/hostname]', 'remove it'],
  [{ labels: { 'karpenter.sh/nodepool': 'a' } }, 'spec.labels[karpenter.sh/nodepool]', 'your own domain'],
  [{ requirements: [{ key: 'a', operator: 'In' }] }, 'spec.requirements[0]', 'at least one value'],
  [
    { requirements: [{ key: 'a', operator: 'Gt', values: ['x'] }] },
    'spec.requirements[0]',
    'one whole number',
  ],
])('an overlay with %j is refused at %s', (spec, field, fix) =>
  expectRefusal(overlay('o', spec), field, fix),
);

const requiring = (key, values, more = {}) => ({ requirements: [{ key, operator: 'In', values, ...more }] });
const REQUIREMENT = 'spec.template.spec.requirements[0]';

test.each([
  [
    requiring('updraft.dev/instance-famly', ['m5']),
    `${REQUIREMENT}.key`,
    'Did you mean updraft.dev/instance-family?',
  ],
  [requiring('karpenter.k8s.aws/placement-group-partition', ['1']), `${REQUIREMENT}.key`, 'has no twin'],
  [requiring('karpenter.sh/capacity-type', ['ondemand']), REQUIREMENT, 'use reserved, spot, on-demand'],
  [requiring('a', ['x'], { minValues: 2 }), REQUIREMENT, 'add values or lower it'],
  [{ limits: { memory: '1TB' } }, 'spec.limits.memory', 'write 1Ti'],
  [{ expireAfter: '30d' }, 'spec.template.spec.expireAfter', '720h'],
  [{ initializationTimeout: '0' }, 'spec.initializationTimeout', 'longer than 0'],
  [{ disruption: { budgets: [{ nodes: '110%' }] } }, 'spec.disruption.budgets[0].nodes', 'as in 10%'],
])('a pool with %j is refused at %s', (options, field, fix) => expectRefusal(pool('p', options), field, fix));

test('a catalog needs CPU and memory, and each type and offering once', () => {
  const big = instanceType('big', { cpu: 1, memory: '1Gi' });
  expectRefusal(catalog([instanceType('big', { cpu: 1 })]), 'spec.instanceTypes[0].capacity', 'needs memory');
  expectRefusal(catalog([big, big]), 'spec.instanceTypes', 'lists big twice');
  const twice = instanceType('big', big.capacity, { zones: ['a', 'a'] });
  expectRefusal(catalog([twice]), 'spec.instanceTypes[0].offerings', 'on-demand in a twice');
});

test('a duration needs its unit', () => {
  expectRefusal(nodeClass({ bootDelay: '5' }), 'spec.bootDelay', '30s');
});

test('quantities and prices may be numbers or strings', () => {
  expect(refusal(overlay('o', { capacity: { 'a.io/b': 2, 'a.io/c': '2' }, price: 0.5 }))).toBe('accepted');
  expect(refusal(overlay('o', { capacityAdjustment: { cpu: 2 }, priceAdjustment: '+0.02' }))).toBe(
    'accepted',
  );
});

test('a bare pool gets the documented defaults', () => {
  expect(parsed(pool()).spec).toMatchObject({
    template: { spec: { requirements: [], expireAfter: 'Never' } },
    initializationTimeout: '15m',
    disruption: {
      consolidationPolicy: 'WhenEmptyOrUnderutilized',
      consolidateAfter: '1m',
      budgets: [{ nodes: '10%' }],
      whenFull: 'Wait',
    },
  });
});
