import { expect, test } from 'vitest';
import { changedParts } from '../../../../lib/capacity/revision.ts';
import { catalogSizes, liveSizes } from '../../../../lib/providers/azure/candidates.ts';
import { newestUsable } from '../../../../lib/providers/azure/gallery.ts';
import { labelsFromName } from '../../../../lib/providers/azure/hardware-labels.ts';
import { traitsOf } from '../../../../lib/providers/azure/images.ts';
import { priceTable } from '../../../../lib/providers/azure/prices.ts';
import { resolveAzureClass, STREAMING_LABEL } from '../../../../lib/providers/azure/resolve.ts';
import { size, sizes, specWith } from './fixtures.ts';

const D4 = size('Standard_D4s_v5');
const ARM = size('Standard_D4ps_v5', { CpuArchitectureType: 'Arm64', HyperVGenerations: 'V2' });
const GEN2 = { id: 'torch/1', ...traitsOf({ hyperVGeneration: 'V2' }) };

const resolve = (spec = {}, image = GEN2, list = [D4], prices = () => 0.2) =>
  resolveAzureClass({ spec: specWith(spec), image }, liveSizes(sizes(...list), prices)).resolvedClass;

test.each([
  [
    { restrictions: [{ type: 'Zone', restrictionInfo: { locations: ['westus2'], zones: ['2'] } }] },
    ['westus2-1', 'westus2-3'],
  ],
  [{ restrictions: [{ type: 'Location', values: ['westus2'] }] }, []],
  [{ restrictions: [{ type: 'Location', values: ['eastus'] }] }, ['westus2-1', 'westus2-2', 'westus2-3']],
  [{ locationInfo: [{ location: 'westus2', zones: [] }] }, ['0']],
])('a SKU with %j is offered in %j', (sku, zones) => {
  expect(size('Standard_D4s_v5', {}, sku).zones).toEqual(zones);
});

test('a size that is left out says why', () => {
  const others = [
    size('Standard_D4_v2', { HyperVGenerations: 'V1' }),
    size('Standard_D4s_v6', { DiskControllerTypes: 'NVMe' }),
    size('Standard_D1s_v5', { MaxDataDiskCount: 1 }),
  ];
  const { instanceTypes, leftOut } = resolve({ dataDisks: [{ sizeGB: 8 }, { sizeGB: 8 }] }, GEN2, [
    D4,
    ARM,
    ...others,
  ]);
  expect(instanceTypes).toMatchObject([{ name: D4.name, attachLimits: { 'disk.csi.azure.com': 6 } }]);
  expect(Object.values(leftOut)).toEqual([
    'spec.image: Standard_D4ps_v5 is arm64, and the image is amd64',
    'spec.image: Standard_D4_v2 cannot boot an image of generation V2',
    'spec.image: Standard_D4s_v6 needs an image whose DiskControllerTypes has NVMe',
    'spec.dataDisks: Standard_D1s_v5 takes 1 data disks, not 2',
  ]);
});

test('a specialized image, and a disk smaller than the image, are refused with the reason', () => {
  expect(() => traitsOf({ osState: 'Specialized' })).toThrow('specialized, so it cannot take boot data');
  expect(() => resolve({ osDisk: { sizeGB: 64 } }, { ...GEN2, sizeGB: 200 })).toThrow("the image's 200 GiB");
});

test('artifact streaming labels the node, and is refused on arm64', () => {
  const spec = { artifactStreaming: { enabled: true } };
  expect(resolve(spec, { id: 'unread' }, [D4, ARM]).instanceTypes).toMatchObject([
    { name: D4.name, labels: { [STREAMING_LABEL]: 'true' } },
  ]);
  expect(() => resolve(spec, { ...GEN2, arch: 'arm64' }, [ARM])).toThrow('does not run on arm64');
});

test('a new image is drift and a new boot profile, and a list of cached images is neither', () => {
  const [before, after] = [resolve(), resolve({}, { ...GEN2, id: 'torch/2' })];
  expect(changedParts(before.revision, after.revision)).toEqual(['image']);
  expect(after.bootProfile).not.toBe(before.bootProfile);
  expect(resolve({ cachedImages: ['app'] })).toMatchObject({
    revision: before.revision,
    bootProfile: before.bootProfile,
  });
});

test('a size with no price is offered as such, and never as free', () => {
  const { offerings } = resolve({}, GEN2, [D4], (_, type) => (type === 'spot' ? undefined : 0.2))
    .instanceTypes[0];
  expect(offerings.filter(({ zone }) => zone === 'westus2-1')).toMatchObject([
    { zone: 'westus2-1', capacityType: 'on-demand', price: 0.2 },
    { zone: 'westus2-1', capacityType: 'spot', price: 0, priceUnknown: true },
  ]);
});

test("a catalog's zones that are not the region's are refused, with how to name them", () => {
  const entry = {
    name: 'big',
    labels: {},
    capacity: {},
    offerings: [{ zone: 'a', capacityType: 'on-demand' }],
  };
  const settings = { spec: specWith({ catalog: 'lab' }), image: GEN2 };
  expect(() => resolveAzureClass(settings, catalogSizes([entry], 'westus2'))).toThrow('as westus2-1');
});

test.each([
  ['Standard_NC24ads_A100_v4', 'nvidia.com/gpu', ['nc', 'ncads_a100_v4', '4', '24']],
  ['Standard_NV32as_v4', 'amd.com/gpu', ['nv', 'nvas_v4', '4', '32']],
  ['Standard_ND96isr_MI300X_v5', 'amd.com/gpu', ['nd', 'ndisr_mi300x_v5', '5', '96']],
  ['Standard_NC6', 'nvidia.com/gpu', ['nc', 'nc', '1', '6']],
])('%s has its GPUs as %s, and its name as labels', (name, resource, labels) => {
  expect(resolve({}, GEN2, [size(name, { GPUs: 2 })]).instanceTypes[0].capacity[resource]).toBe(2);
  expect(Object.values(labelsFromName(name))).toEqual(labels);
});

test('the newest version is the highest by number that is ready and not excluded', async () => {
  const version = (name, excludeFromLatest = false, obstacle?) => ({
    name,
    excludeFromLatest,
    obstacle: async () => obstacle,
  });
  const versions = [
    version('1.9.0'),
    version('1.10.0'),
    version('2.0.0', true),
    version('3.0.0', false, 'is Creating'),
  ];
  expect((await newestUsable(versions)).name).toBe('1.10.0');
});

test('only the Linux prices now in effect count', () => {
  const item = (retailPrice, more = {}) => ({
    armSkuName: 'Standard_D4s_v5',
    type: 'Consumption',
    productName: 'Virtual Machines Dsv5 Series',
    skuName: 'D4s v5',
    meterName: 'D4s v5',
    effectiveStartDate: '2024-01-01T00:00:00Z',
    retailPrice,
    ...more,
  });
  const items = [
    item(0.2),
    item(0.04, { skuName: 'D4s v5 Spot' }),
    item(1, { effectiveStartDate: '2023-01-01T00:00:00Z' }),
    item(2, { effectiveStartDate: '2031-01-01T00:00:00Z' }),
    item(3, { productName: 'Virtual Machines Dsv5 Series Windows' }),
    item(4, { meterName: 'D4s v5 Low Priority' }),
    item(0),
  ];
  expect(Object.fromEntries(priceTable(items, Date.parse('2030-01-01')))).toEqual({
    'standard_d4s_v5 on-demand': 0.2,
    'standard_d4s_v5 spot': 0.04,
  });
});

test.each([
  [{}, 9.6],
  [{ osDisk: { sizeGB: 200, storageAccountType: 'Standard_LRS' }, dataDisks: [{ sizeGB: 64 }] }, 11.33 + 4.8],
  [{ osDisk: { sizeGB: 30, ephemeral: true } }, 0],
])('the disks of %j cost $%d a month', (spec, dollars) => {
  const roomy = size('Standard_D4ds_v5', { EphemeralOSDiskSupported: 'True', MaxResourceVolumeMB: 153_600 });
  expect(resolve(spec, GEN2, [roomy]).instanceTypes[0].diskPrice).toBeCloseTo(dollars / 730, 8);
});
