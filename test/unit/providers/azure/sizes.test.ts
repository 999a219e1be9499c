// The GPUs are those of the pages on each series in Microsoft Learn's "Sizes for virtual machines in Azure", and their
// drivers those that Azure/AgentBaker installs.
import { describe, expect, test } from 'vitest';
import { compileOverlays } from '../../../../lib/capacity/overlay.ts';
import { poolShapes } from '../../../../lib/capacity/pool-shapes.ts';
import { willSatisfy } from '../../../../lib/model/late-labels.ts';
import { liveSizes } from '../../../../lib/providers/azure/candidates.ts';
import { ephemeralPlacement, sizeExclusionOf } from '../../../../lib/providers/azure/exclusions.ts';
import { resolveAzureClass } from '../../../../lib/providers/azure/resolve.ts';
import { azureCloud } from '../../../support/azure.ts';
import { parsed, pool } from '../../../support/builders.ts';
import { size, sizes, specWith } from './fixtures.ts';

const ZONE = 'topology.kubernetes.io/zone';
const IMAGE = { id: 'torch/1' };
const candidates = (...list) => liveSizes(sizes(...list), () => 1);
const gpuSize = (name) => size(`Standard_${name}`, { GPUs: 1 });
const oneOf = (key, ...values) => ({ key, operator: 'In', values });

function shapesOf(list, requirements = [], labels = {}) {
  const { resolvedClass } = resolveAzureClass({ spec: specWith(), image: IMAGE }, candidates(...list));
  const instanceTypes = resolvedClass.instanceTypes.map((type) => ({
    ...type,
    labels: { ...type.labels, ...labels },
  }));
  return poolShapes(
    parsed(pool('p', { requirements })),
    { ...resolvedClass, instanceTypes },
    compileOverlays([]),
  ).shapes;
}

test.each([
  ['NV6ads_A10_v5', 'nvads_a10_v5 a10 nvidia 4096 grid'],
  ['NV72ads_A10_v5', 'nvads_a10_v5 a10 nvidia 24576 grid'],
  ['NC6s_v3', 'ncs_v3 v100 nvidia 16384 cuda'],
  ['NC4as_T4_v3', 'ncas_t4_v3 t4 nvidia 16384 cuda'],
  ['ND96asr_v4', 'ndasr_v4 a100 nvidia 40960 cuda'],
  ['ND96amsr_A100_v4', 'ndamsr_a100_v4 a100 nvidia 81920 cuda'],
  ['ND96is_noIB_H100_v5', 'ndis_noib_h100_v5 h100 nvidia 81920 cuda'],
  ['ND128isr_NDR_GB200_v6', 'ndisr_ndr_gb200_v6 gb200 nvidia 196608 cuda'],
  ['NC36ds_xl_RTXPRO6000BSE_v6', 'ncds_xl_rtxpro6000bse_v6 rtxpro6000bse nvidia 24576 grid-v20'],
  ['NC128ds_xl_RTXPRO6000BSE_v6', 'ncds_xl_rtxpro6000bse_v6 rtxpro6000bse nvidia 98304 grid-v20'],
  ['NC6_Promo', 'nc k80 nvidia 12288 cuda-470'],
  ['NG8ads_V620_v1', 'ngads_v620_v1 v620 amd 8192 amdgpu'],
  ['NV24ads_V710_v5', 'nvads_v710_v5 v710 amd 24576 amdgpu'],
  ['ND96isr_MI999X_v9', 'ndisr_mi999x_v9 mi999x amd  amdgpu'],
  ['NP10s', 'nps    '],
])('%s is labelled %s', (name, expected) => {
  const [{ type }] = candidates(gpuSize(name));
  const keys = ['family', 'gpu-name', 'gpu-manufacturer', 'gpu-memory', 'gpu-driver'];
  expect(keys.map((key) => type.labels[`updraft.dev/instance-${key}`]).join(' ')).toBe(expected);
});

describe('a GPU size is bought unasked', () => {
  const all = ['NV6ads_A10_v5', 'NC8ads_A10_v4', 'NV36ads_A10_v5', 'NC4as_T4_v3'];
  const unasked = (...rest) => {
    const open = shapesOf(all.map(gpuSize), ...rest).filter(({ optIns }) => optIns.length === 0);
    return [...new Set(open.map(({ instanceType }) => instanceType.replace('Standard_', '')))];
  };

  test('only if it is a whole card that the CUDA driver runs', () =>
    expect(unasked()).toEqual(['NC4as_T4_v3']));

  test('with another driver if the pool lists that, or AKS installs it', () => {
    const whole = ['NV36ads_A10_v5', 'NC4as_T4_v3'];
    expect(unasked([oneOf('updraft.dev/instance-gpu-driver', 'cuda', 'grid')])).toEqual(whole);
    expect(unasked([], { 'kubernetes.azure.com/cluster': 'nodes' })).toEqual(whole);
  });
});

describe('a VM outside any zone', () => {
  // Azure/karpenter-provider-azure, designs/0009-regional-vm-provisioning.md.
  const restrictions = [
    { type: 'Zone', restrictionInfo: { locations: ['westus2'], zones: ['1', '2', '3'] } },
  ];
  const list = [size('Standard_D4s_v5'), size('Standard_F4s_v2', {}, { restrictions })];
  const zoneless = (...requirements) =>
    shapesOf(list, requirements).flatMap(({ zone, instanceType }) => (zone === '0' ? [instanceType] : []));

  test('is offered only to a pool that lists it, even of a size that is barred in every zone', () => {
    expect(zoneless()).toEqual([]);
    expect(zoneless({ key: ZONE, operator: 'NotIn', values: ['westus2-1'] })).toEqual([]);
    for (const asking of [
      oneOf(ZONE, '0'),
      oneOf('karpenter.azure.com/placement-scope', 'zonal', 'regional'),
    ])
      expect(zoneless(asking)).toEqual(['Standard_D4s_v5', 'Standard_F4s_v2']);
  });

  test('is created with no zone, and listed in zone 0', async () => {
    const { azure, requests, launch, provider, listScope } = await azureCloud();
    const request = (await requests())();
    await launch({ ...request, shape: { ...request.shape, zone: '0' } });
    expect(azure.vms()[0].zones).toBeUndefined();
    expect(await provider.list(listScope)).toMatchObject([{ zone: '0' }]);
  });

  // kubernetes-sigs/azuredisk-csi-driver gives a disk outside any zone this affinity, in CreateVolume.
  test('suits a disk whose zone is empty, which a node in a zone does not', () => {
    const shapes = shapesOf(list.slice(0, 1), [oneOf(ZONE, '0', 'westus2-1')]);
    const suiting = (zone) =>
      shapes.filter(({ labels }) => willSatisfy(oneOf('topology.disk.csi.azure.com/zone', zone), labels));
    expect(['', '0', 'westus2-1'].map((zone) => suiting(zone).map((shape) => shape.zone))).toEqual([
      ['0'],
      [],
      ['westus2-1'],
    ]);
  });
});

test('a size is left out once its day of retirement is over', async () => {
  const { azure, clock, resolve } = await azureCloud();
  const year = new Date(clock.now()).getUTCFullYear();
  azure.size('Standard_D2s_v5').capabilities.RetirementDateUtc = `09/30/${year - 1}`;
  azure.size('Standard_D4s_v5').capabilities.RetirementDateUtc = `09/30/${year + 1}`;
  const { leftOut } = await resolve();
  expect([leftOut.Standard_D2s_v5, leftOut.Standard_D4s_v5]).toEqual([
    expect.stringContaining('is retired'),
    undefined,
  ]);
});

test('AKS alone leaves out sizes under 2 CPUs or 3.5 GiB', () => {
  const list = candidates(
    size('one', { vCPUs: 1 }),
    size('tight', { MemoryGB: 2 }),
    size('least', { vCPUs: 2, MemoryGB: 3.5 }),
  );
  const leftOut = (bootstrap) =>
    list.flatMap((each) => sizeExclusionOf({ ...specWith(), bootstrap }, IMAGE, each)?.name ?? []);
  expect([leftOut('AKS'), leftOut('Template')]).toEqual([['one', 'tight'], []]);
});

// Microsoft Learn, "Ephemeral OS disks for Azure VMs".
test('an ephemeral disk goes only where the size allows one, and leaves 1 GiB for trusted launch', () => {
  const local = size('Standard_L8s_v3', {
    EphemeralOSDiskSupported: 'True',
    SupportedEphemeralOSDiskPlacements: 'ResourceDisk,CacheDisk',
    MaxResourceVolumeMB: 80 * 1024,
    NvmeDiskSizeInMiB: 1_831_420,
  });
  expect(ephemeralPlacement(local, 80, IMAGE)).toBe('ResourceDisk');
  expect(ephemeralPlacement(local, 128, IMAGE)).toBeUndefined();
  expect(ephemeralPlacement(local, 80, { ...IMAGE, needsTrustedLaunch: true })).toBeUndefined();
});
