import { expect, test } from 'vitest';
import { A, C, cloud, EFA, FROM_TEMPLATE, MULTUS, places, tagsIn, userDataIn } from './harness.ts';

const ALWAYS = { efa: { mode: 'Always', securityGroupSelectorTerms: [{ name: 'efa' }] } };
const efasOn = (from, to) => Array.from({ length: to - from + 1 }, (_, at) => `${from + at}/1 efa`);

test.each([
  ['dl1.24xlarge', 4],
  ['p4d.24xlarge', 4],
  ['trn1.32xlarge', 8],
  ['trn1n.32xlarge', 16],
  ['p5.48xlarge', 32],
])('%s gets %i EFAs, one a card, with no device index above 1', async (name, count) => {
  const { offer, sent } = await cloud();
  const { type, request } = await offer(ALWAYS);
  expect(type(name)).toMatchObject({ capacity: { [EFA]: count }, labels: { 'updraft.dev/efa': 'true' } });
  const input = await sent(request(name));
  expect(places(input)).toEqual(['0/0 efa', ...efasOn(1, count - 1)]);
  for (const each of input.NetworkInterfaces) {
    expect(each).toMatchObject({ SubnetId: 'subnet-a', Groups: ['sg-nodes', 'sg-efa'] });
  }
  expect(input.Placement).toBeUndefined();
});

test('p6-b300 has 17 cards but 16 EFAs, and a plain first card', async () => {
  const { offer, sent } = await cloud();
  const { type, request } = await offer(ALWAYS);
  expect(type('p6-b300.48xlarge').capacity[EFA]).toBe(16);
  const input = await sent(request('p6-b300.48xlarge'));
  expect(places(input)).toEqual(['0/0 interface', ...efasOn(1, 16)]);
  expect(input.NetworkInterfaces[0].Groups).toEqual(['sg-nodes']);
});

test('what EC2 says of each card outranks the count', async () => {
  const { aws, offer, sent } = await cloud();
  const { NetworkInfo } = aws.type('p4d.24xlarge');
  NetworkInfo.EfaInfo.MaximumEfaInterfaces = 2;
  for (const card of NetworkInfo.NetworkCards)
    card.InterfaceTypes = card.NetworkCardIndex % 2 ? ['efa'] : ['interface'];
  const { request } = await offer(ALWAYS);
  expect(places(await sent(request('p4d.24xlarge')))).toEqual(['0/0 interface', '1/1 efa', '3/1 efa']);
});

test('an explicit layout is sent as written, and sets the count and the most pods', async () => {
  const { offer, sent } = await cloud();
  const interfaces = [
    { networkCardIndex: 0, deviceIndex: 0, interfaceType: 'interface' },
    { networkCardIndex: 0, deviceIndex: 1, interfaceType: 'efa-only' },
    { networkCardIndex: 2, deviceIndex: 0, interfaceType: 'efa-only' },
  ];
  const { type, request } = await offer({
    efa: { mode: 'Always', layouts: [{ instanceTypes: ['p4d.24xlarge'], interfaces }] },
  });
  expect(type('p4d.24xlarge').capacity).toMatchObject({ [EFA]: 2, pods: 14 * 49 + 2 });
  expect(places(await sent(request('p4d.24xlarge')))).toEqual([
    '0/0 interface',
    '0/1 efa-only',
    '2/0 efa-only',
  ]);
});

test('efa-only interfaces fit in a subnet with one free address', async () => {
  const { aws, offer, sent, launch } = await cloud();
  aws.subnet('subnet-a').AvailableIpAddressCount = 1;
  expect(await launch((await offer(ALWAYS)).request('p5.48xlarge'))).toMatchObject({
    kind: 'unavailable',
    scope: { instanceType: 'p5.48xlarge', zone: A },
  });
  const { request } = await offer({ efa: { mode: 'Always', interfaceType: 'efa-only' } });
  expect(places(await sent(request('p5.48xlarge'))).slice(0, 2)).toEqual(['0/0 efa', '1/0 efa-only']);
});

test('OnRequest offers a type with and without EFAs, and Never only without', async () => {
  const { offer, sent } = await cloud();
  const { type, request } = await offer();
  expect(type('c5n.9xlarge').capacity[EFA]).toBeUndefined();
  expect(type('c5n.9xlarge').labels['updraft.dev/efa']).toBeUndefined();
  expect(type('c5n.9xlarge', 'efa')).toMatchObject({
    capacity: { [EFA]: 1 },
    labels: { 'updraft.dev/efa': 'true' },
  });
  expect(type('m5.large', 'efa')).toBeUndefined();
  expect((await sent(request('c5n.9xlarge'))).NetworkInterfaces).toBeUndefined();
  expect(places(await sent(request('c5n.9xlarge', { variant: 'efa' })))).toEqual(['0/0 efa']);
  const { resolved } = await offer({ efa: { mode: 'Never' } });
  expect(resolved.instanceTypes.filter(({ capacity }) => capacity[EFA])).toEqual([]);
});

test('a public address rules out only the shapes with several interfaces', async () => {
  const { offer, sent } = await cloud();
  const { type, request } = await offer({ associatePublicIPAddress: true });
  expect(type('p5.48xlarge', 'efa')).toBeUndefined();
  const input = await sent(request('c5n.9xlarge', { variant: 'efa' }));
  expect(input.NetworkInterfaces).toMatchObject([{ AssociatePublicIpAddress: true }]);
});

test.each([
  ['p4d.24xlarge', ALWAYS, 737],
  ['p5.48xlarge', ALWAYS, 100],
  ['trn1.32xlarge', ALWAYS, 247],
  ['p4d.24xlarge', { ...ALWAYS, additionalNetworkInterfaces: [MULTUS, MULTUS] }, 639],
  ['m6a.large', { reservedENIs: 1 }, 20],
  ['m6a.large', { hostNetworkPods: 5 }, 32],
  ['m6a.large', { kubelet: { maxPods: 110 } }, 110],
  ['m6a.large', { kubelet: { podsPerCore: 4 } }, 8],
])('%s with %j plans for %i pods, and its kubelet is told so', async (name, spec, pods) => {
  const { offer, sent } = await cloud();
  const { type, request } = await offer(spec);
  expect(type(name).capacity.pods).toBe(pods);
  expect(userDataIn(await sent(request(name)))).toMatch(new RegExp(`maxPods"?: ?${pods}\\b`));
});

test("additional interfaces get their own subnet in the node's zone, their own groups, and the CNI's tag", async () => {
  const { aws, offer, sent } = await cloud();
  aws.subnets = aws.subnets.filter(({ SubnetId }) => SubnetId !== 'subnet-multusb');
  const { type, request } = await offer({ additionalNetworkInterfaces: [MULTUS, {}] });
  expect([...new Set(type('m5.xlarge').offerings.map(({ zone }) => zone))]).toEqual([A, C]);
  expect(type('p5.48xlarge')).toBeUndefined();
  const input = await sent(request('m5.xlarge', { zone: C }));
  expect(input.NetworkInterfaces).toMatchObject([
    { DeviceIndex: 0, SubnetId: 'subnet-c', Groups: ['sg-nodes'] },
    { DeviceIndex: 1, SubnetId: 'subnet-multusc', Groups: ['sg-multus'], DeleteOnTermination: true },
    { DeviceIndex: 2, SubnetId: 'subnet-c', Groups: ['sg-nodes'] },
  ]);
  expect(tagsIn(input, 'network-interface')['node.k8s.amazonaws.com/no_manage']).toBe('true');
});

test("a template's interfaces keep their settings, bind the zone, and lower the most pods", async () => {
  const { aws, offer, sent } = await cloud();
  const NetworkInterfaces = [
    { DeviceIndex: 0, Groups: ['sg-nodes'], Description: 'first', EnaQueueCount: 8 },
    { DeviceIndex: 1, Groups: ['sg-multus'], SubnetId: 'subnet-multusc' },
    { NetworkCardIndex: 1, DeviceIndex: 0, InterfaceType: 'efa-only' },
  ];
  aws.addTemplate('own', { ImageId: 'ami-al2023x86', NetworkInterfaces });
  const { type, request } = await offer({ ...FROM_TEMPLATE, efa: { mode: 'Always' } });
  expect(type('m5.large')).toBeUndefined();
  expect(type('p4d.24xlarge').capacity).toMatchObject({ pods: 14 * 49 + 2, [EFA]: 4 });
  expect(type('p4d.24xlarge').offerings.map(({ zone }) => zone)).toEqual([C, C]);
  const input = await sent(request('p4d.24xlarge', { zone: C }));
  expect(places(input)).toEqual(['0/0 efa', '0/1 interface', '1/0 efa-only', '2/1 efa', '3/1 efa']);
  expect(input.NetworkInterfaces.slice(0, 2)).toMatchObject([
    { ...NetworkInterfaces[0], SubnetId: 'subnet-c' },
    NetworkInterfaces[1],
  ]);
});
