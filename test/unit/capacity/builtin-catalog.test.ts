import { expect, test } from 'vitest';
import { InstanceCatalogs } from '../../../lib/api/instance-catalog.ts';
import { builtinCatalog } from '../../../lib/capacity/builtin-catalog.ts';
import { eniMaxPods, kubeReserved } from '../../../lib/capacity/eks-overhead.ts';
import { catalogTypes } from '../../../lib/capacity/instance-type.ts';
import { isDevice, pickResources } from '../../../lib/model/resources.ts';
import { Gi, Mi } from './shapes.ts';

const types = catalogTypes(builtinCatalog());
const type = (name) => types.find((each) => each.name === name);

test('is a valid InstanceCatalog in which every type has room for pods', () => {
  expect(InstanceCatalogs.schema.parse(builtinCatalog())).toEqual(builtinCatalog());
  expect(types.filter(({ capacity, overhead }) => overhead.memory >= capacity.memory)).toEqual([]);
});

test('has a general-purpose type in every zone, so that a zone spread buys no accelerator', () => {
  const zonesOf = (some) => new Set(some.flatMap(({ offerings }) => offerings.map(({ zone }) => zone)));
  expect(zonesOf(types)).toEqual(zonesOf([type('m5.large')]));
});

test('has no spot price', () => {
  expect(new Set(types.flatMap(({ offerings }) => offerings.map((each) => each.capacityType)))).toEqual(
    new Set(['on-demand']),
  );
});

test('gives nominal capacity, with all that is lost in the overhead', () => {
  expect(type('m6a.large')).toMatchObject({
    capacity: { cpu: 2000, memory: 8 * Gi, pods: 29, 'ephemeral-storage': 20 * Gi },
    overhead: { cpu: 70, memory: (615 + 255 + 11 * 29 + 100) * Mi, 'ephemeral-storage': 3 * Gi },
  });
  expect(type('m6g.large').overhead.memory).toBe((64 + 610 + 255 + 11 * 29 + 100) * Mi);
});

test.each([
  ['p4d.24xlarge', 737, { 'nvidia.com/gpu': 8, 'vpc.amazonaws.com/efa': 4 }],
  ['p5.48xlarge', 100, { 'nvidia.com/gpu': 8, 'vpc.amazonaws.com/efa': 32 }],
  ['dl1.24xlarge', 737, { 'habana.ai/gaudi': 8, 'vpc.amazonaws.com/efa': 4 }],
  [
    'trn1.32xlarge',
    247,
    { 'aws.amazon.com/neuron': 16, 'aws.amazon.com/neuroncore': 32, 'vpc.amazonaws.com/efa': 8 },
  ],
])('%s holds %i pods and has its own devices', (name, maxPods, expected) => {
  const { cpu: _cpu, memory: _memory, 'ephemeral-storage': _disk, pods, ...rest } = type(name).capacity;
  const devices = pickResources(rest, isDevice);
  expect([pods, devices]).toEqual([maxPods, expected]);
});

test('labels a type with what a pool may select by', () => {
  expect(type('g5.12xlarge').labels).toMatchObject({
    'topology.kubernetes.io/region': 'us-east-1',
    'updraft.dev/instance-family': 'g5',
    'updraft.dev/instance-gpu-name': 'a10g',
    'updraft.dev/instance-gpu-count': '4',
  });
  expect(type('c8g.large').labels['kubernetes.io/arch']).toBe('arm64');
});

test('the kubelet reserves less of each further core', () => {
  expect([1, 2, 4, 48, 96].map((cores) => kubeReserved({ cpu: cores * 1000 }).cpu)).toEqual([
    60, 70, 80, 190, 310,
  ]);
});

test('interfaces that the CNI may not use carry no pods', () => {
  expect(eniMaxPods(15 - 2, 50)).toBe(639);
});
