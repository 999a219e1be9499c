import { expect, test } from 'vitest';
import { builtinCatalog } from '../../../../lib/capacity/builtin-catalog.ts';
import { catalogTypes, labelsFromHardware } from '../../../../lib/capacity/instance-type.ts';
import { awaitedResources } from '../../../../lib/capacity/readiness.ts';
import { Label } from '../../../../lib/model/labels.ts';
import { POD_ENI } from '../../../../lib/model/resources.ts';
import { createAwsClients } from '../../../../lib/providers/ec2/clients.ts';
import { hardwareLabels } from '../../../../lib/providers/ec2/hardware-labels.ts';
import { Ec2Provider } from '../../../../lib/providers/ec2/provider.ts';
import { systemClock } from '../../../../lib/runtime/clock.ts';
import { extraTypes } from '../../../fakes/aws/instance-types.ts';
import { cloud, environmentOf, offerOf } from './harness.ts';

const DISK = 'ephemeral-storage';
const builtin = new Map(catalogTypes(builtinCatalog()).map((type) => [type.name, type]));
const facts = (labels) =>
  Object.fromEntries(
    Object.entries(Label).flatMap(([name, key]) => (key in labels ? [[name, labels[key]]] : [])),
  );

async function cloudWith(...names) {
  const account = await cloud();
  account.aws.types.push(...extraTypes(...names));
  return account;
}

// The spellings are those of computeRequirements in karpenter-provider-aws, pkg/providers/instancetype/types.go.
test.each([
  ['m5.large', { hypervisor: 'nitro', cpuManufacturer: 'intel', cpuClockSpeed: '3100', flex: 'false' }],
  ['m5.large', { networkBandwidth: '750', ebsBandwidth: '4750', encryptionInTransit: 'false' }],
  ['m5.metal', { hypervisor: '', networkBandwidth: '25000', nitroSandbox: 'false' }],
  ['m7i-flex.large', { flex: 'true', family: 'm7i-flex', category: 'm', generation: '7' }],
  ['i4i.large', { localNvme: '468' }],
  ['g4ad.xlarge', { gpuName: 'radeon-pro-v520', gpuManufacturer: 'amd', gpuMemory: '8192', gpuCount: '1' }],
  ['g6f.large', { gpuName: 'l4', gpuMemory: '2861', gpuCount: '0' }],
  [
    'inf2.24xlarge',
    { acceleratorName: 'inferentia2', acceleratorManufacturer: 'aws', acceleratorCount: '6' },
  ],
])('the built-in %s has the labels %j', (name, expected) => {
  expect(facts(builtin.get(name).labels)).toMatchObject(expected);
});

test.each([
  ['u-6tb1.metal', 'u-6tb1 u 1 metal'],
  ['u7i-12tb.224xlarge', 'u7i-12tb u 7 224xlarge'],
  ['p6-b300.48xlarge', 'p6-b300 p 6 48xlarge'],
  ['mac2-m2pro.metal', 'mac2-m2pro mac 2 metal'],
  ['trn1n.32xlarge', 'trn1n trn 1 32xlarge'],
  ['hpc6id.32xlarge', 'hpc6id hpc 6 32xlarge'],
  ['c7i.metal-24xl', 'c7i c 7 metal-24xl'],
])('%s is read as %s', (name, expected) => {
  const { family, category, generation, size } = facts(labelsFromHardware(name, {}));
  expect([family, category, generation, size].join(' ')).toBe(expected);
});

// The figures are those of karpenter-provider-aws, pkg/providers/instancetype/zz_generated.bandwidth.go.
test.each([
  ['Up to 10 Gigabit', [0.781], '781'],
  ['200 Gigabit', [200, 200], '200000'],
  ['4x 100 Gigabit', [100, 100, 100, 100], '400000'],
  ['Moderate', [0.625], undefined],
])('a network of %s with baselines %j has the bandwidth %s', (NetworkPerformance, baselines, expected) => {
  const NetworkCards = baselines.map((BaselineBandwidthInGbps) => ({ BaselineBandwidthInGbps }));
  expect(hardwareLabels({ NetworkInfo: { NetworkPerformance, NetworkCards } })[Label.networkBandwidth]).toBe(
    expected,
  );
});

test("a live type has its hardware's labels and its class's tenancy", async () => {
  const { offer } = await cloudWith('g6f.large', 'm3.large');
  const { type } = await offer({ tenancy: 'dedicated' });
  expect(facts(type('g6f.large').labels)).toMatchObject({
    gpuCount: '0',
    gpuManufacturer: 'nvidia',
    gpuMemory: '2861',
    localNvme: '100',
    tenancy: 'dedicated',
  });
  expect(type('g6f.large').capacity['nvidia.com/gpu']).toBe(1);
  expect(type('m3.large').labels[Label.hypervisor]).toBe('xen');
  expect(type('m3.large').labels).not.toHaveProperty([Label.localNvme]);
});

// The counts are those of amazon-vpc-resource-controller-k8s, pkg/aws/vpc/limits.go.
test('types have pod interfaces and Neuron cores, which a node waits for only if its pods ask', async () => {
  const { type, request } = await (await cloudWith('inf2.xlarge')).offer();
  expect(type('inf2.xlarge').capacity).toMatchObject({ 'aws.amazon.com/neuroncore': 2, [POD_ENI]: 18 });
  expect(['m5.large', 't3.medium'].map((name) => type(name).capacity[POD_ENI])).toEqual([9, undefined]);
  const { shape } = request('m5.large');
  expect(awaitedResources(shape, { cpu: 1000 })).toEqual([]);
  expect(awaitedResources(shape, { cpu: 1000, [POD_ENI]: 1 })).toEqual([POD_ENI]);
});

// As ephemeralStorage in karpenter-provider-aws, pkg/providers/instancetype/types.go.
test('RAID0 gives pods the local NVMe disks, and a type without any keeps its volume', async () => {
  const { offer } = await cloudWith('i4i.xlarge', 'm3.large');
  const [plain, striped] = [await offer(), await offer({ instanceStorePolicy: 'RAID0' })];
  expect(striped.type('i4i.xlarge').capacity[DISK]).toBe(937e9);
  expect(striped.type('i4i.xlarge').overhead[DISK]).toBeGreaterThan(93.7e9);
  for (const each of [plain.type('i4i.xlarge'), striped.type('m5.large'), striped.type('m3.large')])
    expect(each.capacity[DISK]).toBe(plain.type('m5.large').capacity[DISK]);
});

test('without an account, RAID0 leaves an i4i room for a build of 100Gi', async () => {
  const { request } = await offerOf(new Ec2Provider(environmentOf()), { instanceStorePolicy: 'RAID0' });
  expect(request('i4i.xlarge').shape.allocatable[DISK]).toBeGreaterThan(100 * 2 ** 30);
});

// The EKS guide, "Choose an optimal Amazon EC2 node instance type", advises 110 pods, and 250 on large types.
test('on IPv6 addresses do not limit pods, and a node from before does not drift', async () => {
  const { aws, environment, offer } = await cloud();
  const onIpv4 = await offer();
  environment.facts.serviceCidr = 'fd00::/108';
  for (const subnet of aws.subnets)
    subnet.Ipv6CidrBlockAssociationSet = [
      { Ipv6CidrBlock: '2001:db8::/64', Ipv6CidrBlockState: { State: 'associated' } },
    ];
  const { type, revision } = await offer();
  const names = ['t3.medium', 'm5.large', 'c5n.9xlarge', 'm5.metal'];
  expect(names.map((name) => type(name).capacity.pods)).toEqual([64, 110, 250, 737]);
  expect(revision()['max pods']).toBe(onIpv4.revision()['max pods']);
  expect((await offer({ kubelet: { maxPods: 20 } })).type('m5.large').capacity.pods).toBe(20);
});

// EC2's guide, "Amazon EBS volume limits for Amazon EC2 instances": on most Nitro types, interfaces share the limit.
test('the interfaces that the CNI adds take volume slots, where the two share them', async () => {
  const { type } = await (await cloudWith('i4i.large', 'g6f.large')).offer();
  const slots = (name) => type(name).attachLimits['ebs.csi.aws.com'];
  expect([slots('i4i.large'), slots('g6f.large')]).toEqual([26 - 1 - 2, 32 - 1]);
});

test('nested virtualization is asked of EC2, and leaves only the types that have it', async () => {
  const { offer, sent } = await cloudWith('m8i.large');
  const { names, request } = await offer({ cpuOptions: { nestedVirtualization: 'enabled' } });
  expect(names).toEqual(['m8i.large']);
  expect((await sent(request('m8i.large'))).CpuOptions).toEqual({ NestedVirtualization: 'enabled' });
});

test("a type has the id of its class's placement group, and the price of its tenancy", async () => {
  const { aws, offer } = await cloud();
  aws.addPlacementGroup('close', 'cluster');
  const { labels, offerings } = (
    await offer({ placementGroupSelector: { name: 'close' }, tenancy: 'dedicated' })
  ).type('m5.large');
  expect(labels[Label.placementGroupId]).toBe(aws.placementGroups[0].GroupId);
  expect(offerings[0].price).toBeCloseTo(0.096 * 1.1, 6);
});

test('with the price API off, a class takes the built-in prices', async () => {
  const { aws, environment } = await cloud();
  aws.type('m5.large').price = 1;
  const clients = createAwsClients(aws.settings, systemClock);
  const { type } = await offerOf(new Ec2Provider(environment, { clients, priceApi: 'off' }));
  expect([type('m5.large').offerings[0].price, aws.callsTo('GetProducts')]).toEqual([0.096, []]);
});
