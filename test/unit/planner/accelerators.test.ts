import { expect, test } from 'vitest';
import { plan } from '../../../lib/planner/plan.ts';
import { asSources } from '../../bench/support/workloads.mjs';
import { snapshotOf } from '../../bench/support/snapshot.mjs';

const updraft = (kind, spec) => ({ apiVersion: 'updraft.dev/v1', kind, metadata: { name: 'own' }, spec });
const type = (name, price, capacity = {}, labels = {}) => ({
  name,
  labels,
  capacity: { cpu: '4', memory: '16Gi', ...capacity },
  offerings: [{ zone: 'a', price }],
});
const pod = (name, limits, spec = {}) => ({
  apiVersion: 'v1',
  kind: 'Pod',
  metadata: { name },
  spec: { containers: [{ name: 'c', image: 'x', resources: { limits } }], ...spec },
});
const GPU = { 'nvidia.com/gpu': '1' };

function bought(instanceTypes, pods, pool = {}) {
  const nodeClassRef = { kind: 'SimulatedNodeClass', name: 'own' };
  const { snapshot } = snapshotOf(
    asSources([
      updraft('InstanceCatalog', { instanceTypes }),
      updraft('SimulatedNodeClass', { catalog: 'own' }),
      updraft('NodePool', { template: { spec: { nodeClassRef } }, ...pool }),
      ...pods,
    ]),
  );
  return plan(snapshot)
    .nodes.map(({ shape }) => shape.instanceType)
    .sort();
}

// As Karpenter does: ExoticInstanceTypeFilter in karpenter-provider-aws, pkg/providers/instance/filter/filter.go.
test.each(['nvidia.com/gpu', 'amd.com/gpu', 'aws.amazon.com/neuron'])(
  'a cheap type with %s is bought only for the pod that needs it',
  (device) => {
    const types = [type('plain', 0.2), type('special', 0.05, { [device]: '1' })];
    const web = pod('web', { cpu: '3' });
    expect(bought(types, [web], { limits: { cpu: '100' } })).toEqual(['plain']);
    expect(bought(types, [web, pod('job', { cpu: '3', [device]: '1' })])).toEqual(['plain', 'special']);
  },
);

test('a pod gets an accelerator that it does not request if nothing else holds it, or if it prefers one', () => {
  const types = [type('plain', 0.2), type('gpu', 0.05, { ...GPU, memory: '64Gi' })];
  expect(bought(types, [pod('large', { memory: '32Gi' })])).toEqual(['gpu']);
  const preference = { matchExpressions: [{ key: 'updraft.dev/instance-gpu-count', operator: 'Exists' }] };
  const nodeAffinity = { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 1, preference }] };
  expect(bought(types, [pod('keen', { cpu: '1' }, { affinity: { nodeAffinity } })])).toEqual(['gpu']);
});

test('a pod does not wait for an ordinary type that its pool cannot afford', () => {
  const types = [type('plain', 0.2, { cpu: '16' }), type('gpu', 0.05, GPU)];
  expect(bought(types, [pod('web', { cpu: '1' })], { limits: { cpu: '8' } })).toEqual(['gpu']);
});

test('plain pods still fill a GPU node of the usual price', () => {
  const types = [type('plain', 0.2), type('gpu', 0.6, GPU)];
  expect(bought(types, [pod('web', { cpu: '1' }), pod('job', { cpu: '1', ...GPU })])).toEqual(['gpu']);
});

// GpuDeviceInfo in EC2's API reference: a slice has a GpuPartitionSize below 1, whatever its family is called.
test('a slice of a GPU is bought only on request, in a family of any name', () => {
  const slice = {
    'updraft.dev/instance-gpu-name': 'l9',
    'updraft.dev/instance-gpu-count': '0',
    'updraft.dev/instance-gpu-memory': '3000',
  };
  const types = [type('g9s.xlarge', 0.2, GPU, slice), type('g9.xlarge', 0.8, GPU)];
  expect(bought(types, [pod('job', GPU)])).toEqual(['g9.xlarge']);
  const nodeSelector = { 'updraft.dev/instance-gpu-memory': '3000' };
  expect(bought(types, [pod('job', GPU, { nodeSelector })])).toEqual(['g9s.xlarge']);
});

test.each([
  [{ 'aws.amazon.com/neuron': '1' }, 'inf1.xlarge'],
  [{ 'aws.amazon.com/neuroncore': '2' }, 'inf1.xlarge'],
  [{ 'amd.com/gpu': '1' }, 'g4ad.xlarge'],
  [GPU, 'g4dn.xlarge'],
  [{ 'vpc.amazonaws.com/pod-eni': '1' }, 'c7a.medium'],
])('the built-in catalog gives a pod that asks for %j the small %s', (limits, expected) => {
  const { nodes } = plan(snapshotOf(asSources([pod('one', limits)])).snapshot);
  expect(nodes.map(({ shape }) => shape.instanceType)).toEqual([expected]);
});
