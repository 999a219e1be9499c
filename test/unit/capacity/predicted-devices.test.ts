import { expect, test } from 'vitest';
import { NodeOverlays } from '../../../lib/api/node-overlay.ts';
import { builtinCatalog } from '../../../lib/capacity/builtin-catalog.ts';
import { catalogTypes } from '../../../lib/capacity/instance-type.ts';
import { nvidiaDevices } from '../../../lib/capacity/nvidia-devices.ts';
import { compileOverlays } from '../../../lib/capacity/overlay.ts';
import { poolShapes } from '../../../lib/capacity/pool-shapes.ts';
import { gpuLabelsOf } from '../../../lib/providers/azure/hardware-labels.ts';
import { catalog, instanceType, overlay, parsed, pool } from '../../support/builders.ts';

const NVIDIA = 'gpu.nvidia.com';
const ONE_GPU = { 'nvidia.com/gpu': 1 };
const builtIn = catalogTypes(builtinCatalog());

test("every GPU type of the built-in catalog has its card's attributes", () => {
  const groups = builtIn.flatMap(nvidiaDevices);
  expect(groups.length).toBeGreaterThan(20);
  for (const { attributes, capacity } of groups) {
    expect(Object.keys(attributes)).toEqual(
      expect.arrayContaining(['type', 'architecture', 'cudaComputeCapability']),
    );
    expect(capacity.memory).toMatch(/^\d+Mi$/);
  }
  expect(nvidiaDevices(builtIn.find(({ name }) => name === 'p5.48xlarge'))).toEqual([
    {
      driver: NVIDIA,
      count: 8,
      attributes: {
        type: 'gpu',
        productName: 'NVIDIA H100 80GB HBM3',
        brand: 'Nvidia',
        architecture: 'Hopper',
        cudaComputeCapability: { version: '9.0.0' },
      },
      capacity: { memory: '81559Mi' },
    },
  ]);
});

test.each([
  ['Standard_NC4as_T4_v3', 'Tesla T4', '16384Mi'],
  ['Standard_NC24ads_A100_v4', 'NVIDIA A100 80GB PCIe', '81920Mi'],
  ['Standard_ND96asr_v4', 'NVIDIA A100-SXM4-40GB', '40960Mi'],
  ['Standard_NV6ads_A10_v5', undefined, '4096Mi'],
])('%s has the card %s with %s', (name, productName, memory) => {
  const [group] = nvidiaDevices({ name, capacity: ONE_GPU, labels: gpuLabelsOf(name, ONE_GPU) });
  expect([group.attributes.productName, group.capacity.memory]).toEqual([productName, memory]);
});

function shapesWith(devices, ...overlays) {
  const type = instanceType('g', { cpu: 4, memory: '16Gi', ...ONE_GPU }, { devices, zones: ['a', 'b'] });
  const resolved = { instanceTypes: catalogTypes(parsed(catalog([type]))), bootProfile: '' };
  return poolShapes(parsed(pool()), resolved, compileOverlays(overlays.map(parsed))).shapes;
}

test('for each driver, the heaviest overlay outranks the catalog, and that what is built in', () => {
  const drivers = (...args) => shapesWith(...args)[0].devices?.map(({ driver }) => driver);
  const nic = { driver: 'nic.example.com' };
  const nvidia = (count, weight) =>
    overlay(`gpus-${count}`, { weight, devices: [{ driver: NVIDIA, count }] });
  expect(drivers([nic])).toEqual([NVIDIA, nic.driver]);
  expect(drivers([{ driver: NVIDIA, count: 2 }])).toEqual([NVIDIA, NVIDIA]);
  expect(drivers([nic], nvidia(3, 1), nvidia(2, 2))).toEqual([NVIDIA, NVIDIA, nic.driver]);
  expect(drivers(undefined, nvidia(0, 0))).toBeUndefined();
});

test("devices change no shape's id or learning key, and a type's offerings share them", () => {
  const [first, second] = shapesWith(
    [{ driver: 'nic.example.com' }],
    overlay('o', { devices: [{ driver: NVIDIA }] }),
  );
  const [{ id, learningKey }] = shapesWith(undefined);
  expect(first).toMatchObject({ id, learningKey });
  expect(second.devices).toBe(first.devices);
});

test.each([
  [[{ driver: 'GPU driver' }], /not a driver's name/],
  [[{ driver: NVIDIA, attributes: { 'product-name': 'a' } }], /no driver can publish/],
  [[{ driver: NVIDIA, attributes: { cuda: 8.6 } }], /version: 8.0.0/],
  [[{ driver: NVIDIA, attributes: { cuda: { version: '8.6' } } }], /not a semantic version/],
  [[{ driver: NVIDIA, capacity: { memory: '40GB' } }], /write 40Gi/],
  [Array(2).fill({ driver: NVIDIA, count: 1000 }), /lists 2000 devices/],
])('refuses the devices %j', (devices, message) => {
  expect(NodeOverlays.schema.safeParse(overlay('o', { devices })).error.issues[0].message).toMatch(message);
});
