// The values are those of `computeRequirements` in Azure/karpenter-provider-azure, and of vmsize.go in Azure/skewer.
import { readFileSync } from 'node:fs';
import { describe, expect, onTestFinished, test } from 'vitest';
import { bootSettings } from '../../../../lib/capacity/boot-settings.ts';
import { poolShapes } from '../../../../lib/capacity/pool-shapes.ts';
import { relabeling, unmetRequirement } from '../../../../lib/fleet/relabeling.ts';
import { updraftLabels } from '../../../../lib/model/twin-labels.ts';
import { liveSizes } from '../../../../lib/providers/azure/candidates.ts';
import { kubeletLabels } from '../../../../lib/providers/bootstrap/kubelet.ts';
import { addManagedCluster } from '../../../fakes/azure/managed-cluster.ts';
import { azureEnvironment, FakeAzure } from '../../../fakes/azure/server.ts';
import { SUBSCRIPTION } from '../../../fakes/azure/subscription.ts';
import { parsed, pool } from '../../../support/builders.ts';
import { updraftWith } from '../../../support/clouds.ts';
import { size, sizes } from './fixtures.ts';

const DOMAIN = 'karpenter.azure.com/';
const nodeClassRef = { kind: 'AzureNodeClass', name: 'azure' };
const poolOf = (...requirements) => parsed(pool('p', { nodeClassRef, requirements }));
const rule = (name, operator, ...values) => ({ key: DOMAIN + name, operator, values });
const classOf = (...list) => ({
  kind: 'ready',
  bootProfile: 'azure',
  revision: {},
  instanceTypes: liveSizes(sizes(...list), () => 0.2).map(({ type }) => type),
});
const shapeOf = (one) => poolShapes(poolOf(), classOf(one), []).shapes[0];
const ofDomain = (labels) =>
  Object.fromEntries(
    Object.entries(labels).flatMap(([key, value]) =>
      key.startsWith(DOMAIN) ? [[key.slice(DOMAIN.length), value]] : [],
    ),
  );

test.each([
  ['Standard_D4pls_v6', 0, 'D', 'Dpls_v6', '6', undefined],
  ['Standard_DS2_v2_Promo', 0, 'D', 'DS_v2', '2', undefined],
  ['Standard_E8-4ds_v5', 0, 'E', 'Eds_v5', '5', undefined],
  ['Standard_B2ms', 0, 'B', 'Bms', '1', undefined],
  ['Standard_M416s_8_v2', 0, 'M', 'Ms_v2', '2', undefined],
  ['Standard_NC24ads_A100_v4', 1, 'N', 'NCads_v4', '4', 'A100'],
  ['Standard_NV24ads_V710_v5', 1, 'N', 'NVads_v5', '5', 'V710'],
  ['Standard_ND128isr_NDR_GB200_v6', 4, 'N', 'NDisr_v6', '6', 'GB200'],
  ['Standard_NC6s_v3', 1, 'N', 'NCs_v3', '3', 'V100'],
])('%s, with %i GPUs, is of family %s, series %s and version %s', (name, GPUs, ...expected) => {
  const labels = ofDomain(classOf(size(name, { GPUs })).instanceTypes[0].labels);
  expect(['family', 'series', 'version', 'gpu-name'].map((part) => labels[`sku-${part}`])).toEqual(expected);
  expect(labels['sku-gpu-count']).toBe(String(GPUs));
});

test("a kubelet registers with the size's labels, and without the one by which Karpenter claims a node", () => {
  const capabilities = {
    PremiumIO: 'True',
    EphemeralOSDiskSupported: 'True',
    CachedDiskBytes: 100 * 2 ** 30,
    MaxResourceVolumeMB: 200 * 1024,
  };
  const shape = shapeOf(size('Standard_D4ds_v5', capabilities));
  expect(ofDomain(kubeletLabels(bootSettings(shape, 'claim')))).toEqual({
    'sku-name': 'Standard_D4ds_v5',
    'sku-family': 'D',
    'sku-series': 'Dds_v5',
    'sku-version': '5',
    'sku-cpu': '4',
    'sku-memory': '16384',
    'sku-gpu-count': '0',
    'sku-networking-accelerated': 'false',
    'sku-storage-premium-capable': 'true',
    'sku-storage-ephemeralos-maxsize': '107',
    'placement-scope': 'zonal',
  });
});

test('a VM outside any zone is regional', () => {
  const zoneless = size('Standard_D4s_v5', {}, { locationInfo: [{ location: 'westus2', zones: [] }] });
  expect(ofDomain(shapeOf(zoneless).labels)['placement-scope']).toBe('regional');
});

test('a pool asks for burstable sizes by their family', () => {
  const both = classOf(size('Standard_B4ms'), size('Standard_D4s_v5'));
  const withheld = (one) => poolShapes(one, both, []).shapes.some(({ optIns }) => optIns.length > 0);
  expect(withheld(poolOf())).toBe(true);
  expect(withheld(poolOf(rule('sku-family', 'In', 'B', 'D')))).toBe(false);
});

describe('a node from before these labels', () => {
  const D4 = size('Standard_D4s_v5');

  function relabeled(stored, had = {}) {
    const shape = shapeOf(D4);
    const labels = {
      ...Object.fromEntries(Object.entries(shape.labels).filter(([key]) => !key.startsWith('karpenter.'))),
      ...had,
    };
    const claim = { nodeClassRef, revision: {}, shape: { ...shape, labels } };
    expect(unmetRequirement(claim, stored)).toBeUndefined();
    const change = relabeling(claim, { pool: stored, classState: classOf(D4) });
    expect(
      unmetRequirement({ ...claim, ...change, shape: { ...shape, labels: change.labels } }, stored),
    ).toBeUndefined();
    return ofDomain(updraftLabels(change.labels));
  }

  test('gains them all in place', () => {
    expect(relabeled(poolOf())).toEqual(ofDomain(shapeOf(D4).labels));
  });

  test('does not drift by one that its pool rules out', () => {
    expect(relabeled(poolOf(rule('sku-family', 'NotIn', 'D')))['sku-family']).toBe('D');
  });

  test('keeps a value that its pool gave it as a plain label', () => {
    expect(
      relabeled(poolOf(rule('sku-family', 'In', 'E')), { [`${DOMAIN}sku-family`]: 'E' })['sku-family'],
    ).toBe('E');
  });
});

test("the starter's pod gets a size of its pool's families, on AKS's image", async () => {
  const azure = await FakeAzure.start();
  onTestFinished(() => azure.stop());
  addManagedCluster(azure);
  const starter = readFileSync(new URL('../../../../examples/azure/starter.yaml', import.meta.url), 'utf8');
  const variables = { ...azureEnvironment(azure.endpoint), AZURE_SUBSCRIPTION_ID: SUBSCRIPTION };
  const { code, stdout, stderr } = await updraftWith(
    variables,
    ['plan', '-f', '-', '-o', 'json', '--show-launch'],
    starter,
  );
  expect(code, stdout + stderr).toBe(0);
  const [node, another] = JSON.parse(stdout).nodes;
  expect(another).toBeUndefined();
  expect(node.labels[`${DOMAIN}sku-family`]).toMatch(/^[DEF]$/);
  expect(JSON.stringify(node.launch)).toContain('AKSUbuntu');
});
