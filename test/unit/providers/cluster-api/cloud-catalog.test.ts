import { once } from 'node:events';
import { createServer } from 'node:http';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { Label } from '../../../../lib/model/labels.ts';
import { statedOffering } from '../../../../lib/providers/cluster-api/cloud-catalog.ts';
import { BOOTSTRAP, INFRASTRUCTURE, offlineClass, withSpec } from '../../../fakes/cluster-api/templates.ts';

const [MI, GI] = [2 ** 20, 2 ** 30];
const empty = (config) => ({ ...config, spec: {} });
const builtin = (options) => offlineClass({ catalog: null, config: empty(BOOTSTRAP.kubeadm), ...options });
const typeOf = async (name, options) =>
  (await builtin(options).resolve()).instanceTypes.find((type) => type.name === name);

describe('an AWS template with no catalog', () => {
  test("has EC2's types in the Cluster's zones, with spot at no known price", async () => {
    const { offerings, labels } = await typeOf('m6i.xlarge', { domains: ['eu-west-1b'] });
    expect(labels['topology.kubernetes.io/region']).toBe('eu-west-1');
    expect(offerings).toEqual([
      { zone: 'eu-west-1b', capacityType: 'on-demand', price: 0.192 },
      { zone: 'eu-west-1b', capacityType: 'spot', price: 0.192, priceUnknown: true },
    ]);
    const { notes } = await builtin({ domains: ['eu-west-1b'] }).resolve();
    expect(notes.join()).toContain("us-east-1's on-demand prices");
  });

  test('sizes its types again only when something has changed', async () => {
    const machine = withSpec(INFRASTRUCTURE.aws, { rootVolume: { size: 80 } });
    const nodeClass = builtin({ machine });
    const { instanceTypes } = await nodeClass.resolve();
    expect((await nodeClass.resolve()).instanceTypes).toBe(instanceTypes);
    machine.spec.rootVolume = { size: 90 };
    expect((await nodeClass.resolve()).instanceTypes[0].capacity['ephemeral-storage']).toBe(90 * GI);
  });

  test('promises GPUs, but no interface that CAPA does not attach', async () => {
    const { capacity } = await typeOf('p4d.24xlarge');
    expect(Object.keys(capacity).filter((name) => name.includes('/'))).toEqual(['nvidia.com/gpu']);
  });

  test("has GovCloud's prices there", async () => {
    const { offerings } = await typeOf('m6i.xlarge', { domains: ['us-gov-west-1a'] });
    expect(offerings[0].price).toBeGreaterThan(0.192);
  });

  test('keeps spot under a maxPrice that on-demand meets', async () => {
    const offerings = await builtin({ domains: ['us-east-1a'], spec: { maxPrice: 0.2 } }).offerings();
    expect(offerings).toContain('m6i.xlarge/us-east-1a/spot');
    expect(offerings).not.toContain('m6i.2xlarge/us-east-1a/spot');
  });

  test('takes the disk, the limit on pods and the reservations from its templates', async () => {
    const plain = await typeOf('m6i.xlarge');
    expect([plain.capacity.pods, plain.capacity['ephemeral-storage'], plain.overhead.cpu ?? 0]).toEqual([
      110,
      8 * GI,
      0,
    ]);

    const machine = withSpec(INFRASTRUCTURE.aws, { rootVolume: { size: 80 } });
    const onEks = await typeOf('m6i.xlarge', { machine, config: empty(BOOTSTRAP.nodeadm) });
    expect([onEks.capacity.pods, onEks.capacity['ephemeral-storage'], onEks.overhead.cpu]).toEqual([
      58,
      80 * GI,
      80,
    ]);

    const kubeletArgs = ['system-reserved=cpu=200m,memory=500Mi', 'max-pods=200'];
    const own = await typeOf('m6i.xlarge', {
      config: { ...BOOTSTRAP.k3s, spec: { agentConfig: { kubeletArgs } } },
    });
    expect([own.capacity.pods, own.overhead.cpu, own.overhead.memory - plain.overhead.memory]).toEqual([
      200,
      200,
      500 * MI,
    ]);
  });
});

describe('an Azure template with no catalog', () => {
  const options = { machine: INFRASTRUCTURE.azure, location: 'westeurope', domains: ['1', '3'] };
  const item = (armSkuName, retailPrice, skuName = '') => ({ armSkuName, retailPrice, skuName });
  const PRICES = [
    item('Standard_D4s_v5', 0.23),
    item('Standard_D4s_v5', 0.03, 'D4s v5 Spot'),
    item('Standard_E8ds_v5', 0.7),
    item('Standard_D4ps_v5', 0.1),
  ];

  async function servePrices(Items) {
    const requests = [];
    const server = createServer((request, response) => {
      requests.push(request);
      response.writeHead(Items ? 200 : 404).end(JSON.stringify({ Items }));
    }).listen(0, '127.0.0.1');
    await once(server, 'listening');
    vi.stubEnv('AZURE_RETAIL_PRICES_ENDPOINT', `http://127.0.0.1:${server.address().port}`);
    onTestFinished(() => {
      vi.unstubAllEnvs();
      server.close().closeAllConnections();
    });
    return requests;
  }

  test("has the sizes that its region's public list prices, in the Cluster's zones", async () => {
    const requests = await servePrices(PRICES);
    const nodeClass = builtin(options);
    const { instanceTypes } = await nodeClass.resolve();
    expect(
      instanceTypes.map(({ name, capacity }) => [
        name,
        capacity.cpu,
        capacity.memory / GI,
        capacity['ephemeral-storage'] / GI,
      ]),
    ).toEqual([
      ['Standard_D4s_v5', 4000, 16, 128],
      ['Standard_E8ds_v5', 8000, 64, 128],
    ]);
    expect(instanceTypes[0].offerings.map(({ zone, price }) => `${zone} ${price}`)).toEqual([
      'westeurope-1 0.23',
      'westeurope-1 0.03',
      'westeurope-3 0.23',
      'westeurope-3 0.03',
    ]);
    expect((await nodeClass.preview('Standard_D4s_v5/westeurope-3/spot')).machine.spec.failureDomain).toBe(
      '3',
    );
    expect(requests.map(({ url, headers }) => [url.includes('westeurope'), headers.authorization])).toEqual([
      [true, undefined],
    ]);
  });

  test('has sizes with GPUs, also for an ephemeral OS disk', async () => {
    await servePrices([item('Standard_NC48ads_A100_v4', 9.5)]);
    const machine = withSpec(options.machine, { osDisk: { diffDiskSettings: { option: 'Local' } } });
    const { capacity, labels } = await typeOf('Standard_NC48ads_A100_v4', { ...options, machine });
    expect(capacity).toMatchObject({ cpu: 48_000, memory: 440 * GI, 'nvidia.com/gpu': 2 });
    expect(labels).toMatchObject({ [Label.gpuName]: 'a100', [Label.arch]: 'amd64' });
  });

  test('sets no failure domain in a region without zones', async () => {
    await servePrices(PRICES);
    const { machine } = await builtin({ ...options, domains: [] }).preview('Standard_D4s_v5/0/on-demand');
    expect(machine.spec.failureDomain).toBeUndefined();
  });

  test('keeps to sizes with a local disk for an ephemeral OS disk', async () => {
    await servePrices(PRICES);
    const machine = withSpec(options.machine, { osDisk: { diffDiskSettings: { option: 'Local' } } });
    expect((await builtin({ ...options, machine }).resolve()).instanceTypes.map(({ name }) => name)).toEqual([
      'Standard_E8ds_v5',
    ]);
  });

  test('still has its sizes while the prices cannot be read, and says so', async () => {
    await servePrices(undefined);
    const { instanceTypes, notes } = await builtin(options).resolve();
    expect(instanceTypes[0].offerings[0].priceUnknown).toBe(true);
    expect(notes).toContain("Azure's prices for westeurope could not be read");
  });
});

test.each([
  [INFRASTRUCTURE.azure, /add the Cluster and its AzureCluster/],
  [INFRASTRUCTURE.gcp, /is needed for GCPMachineTemplate/],
])('a $kind whose types cannot be known needs a catalog', async (machine, message) => {
  expect(await builtin({ machine }).resolve()).toMatchObject({
    field: 'spec.catalog',
    message: expect.stringMatching(message),
  });
});

test.each([
  ['AWSMachineTemplate', { instanceType: 'a' }, 'on-demand'],
  ['AWSMachineTemplate', { instanceType: 'a', spotMarketOptions: {} }, 'spot'],
  ['AWSMachineTemplate', { instanceType: 'a', marketType: 'Spot' }, 'spot'],
  ['AWSMachinePool', { awsLaunchTemplate: { instanceType: 'a', spotMarketOptions: {} } }, 'spot'],
  ['AWSManagedMachinePool', { instanceType: 'a', capacityType: 'spot' }, 'spot'],
  ['AzureMachineTemplate', { vmSize: 'a', spotVMOptions: {} }, 'spot'],
  ['AzureMachinePool', { template: { vmSize: 'a' } }, 'on-demand'],
  ['AzureManagedMachinePool', { sku: 'a', scaleSetPriority: 'Spot' }, 'spot'],
  ['GCPMachineTemplate', { instanceType: 'a', preemptible: false }, 'on-demand'],
])('a %s with %j launches %s', (kind, spec, capacityType) => {
  expect(statedOffering(kind, spec)).toEqual({ instanceType: 'a', capacityType });
});
