import { once } from 'node:events';
import { createServer } from 'node:http';
import { gzipSync } from 'node:zlib';
import { DescribeSubnetsCommand } from '@aws-sdk/client-ec2';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { NodePools } from '../../../../lib/api/node-pool.ts';
import { builtinCatalog } from '../../../../lib/capacity/builtin-catalog.ts';
import { catalogTypes } from '../../../../lib/capacity/instance-type.ts';
import { poolShapes } from '../../../../lib/capacity/pool-shapes.ts';
import { changedParts } from '../../../../lib/capacity/revision.ts';
import { createAwsClients } from '../../../../lib/providers/ec2/clients.ts';
import { aliasParameter, imageFor } from '../../../../lib/providers/ec2/images.ts';
import { Ec2Provider } from '../../../../lib/providers/ec2/provider.ts';
import { HOUR } from '../../../../lib/runtime/clock.ts';
import {
  A,
  B,
  cloud,
  EFA,
  environmentOf,
  FROM_TEMPLATE,
  MULTUS,
  nodeClassOf,
  offerOf,
  places,
  tagsIn,
  userDataIn,
} from './harness.ts';

const [MI, GI] = [2 ** 20, 2 ** 30];
const X86 = { ImageId: 'ami-al2023x86', SecurityGroupIds: ['sg-nodes'] };
const catalogOf = (name, capacity) =>
  catalogTypes({
    spec: {
      instanceTypes: [{ name, capacity, offerings: [{ zone: A, capacityType: 'on-demand', price: 9 }] }],
    },
  });

describe('a launch template', () => {
  test('is launched by its number, and nothing is sent that was not asked for', async () => {
    const { aws, offer, sent } = await cloud();
    aws.addTemplate('own', X86);
    const TagSpecifications = [{ ResourceType: 'instance', Tags: [{ Key: 'team', Value: 'ml' }] }];
    const { LaunchTemplateId } = aws.addTemplate('own', { ...X86, TagSpecifications, KeyName: 'mine' });
    const input = await sent((await offer(FROM_TEMPLATE)).request());
    expect(input.LaunchTemplate).toEqual({
      LaunchTemplateId,
      Version: expect.toSatisfy((v) => String(v) === '2'),
    });
    expect(Object.keys(input).sort()).toEqual([
      'ClientToken',
      'ImageId',
      'InstanceType',
      'LaunchTemplate',
      'MaxCount',
      'MinCount',
      'SubnetId',
      'TagSpecifications',
    ]);
    expect(tagsIn(input, 'instance')).toMatchObject({ team: 'ml', 'updraft.dev/cluster': 'ours' });
    expect(aws.calls.filter(({ action }) => !/^(Describe|Get|RunInstances)/.test(action))).toEqual([]);
  });

  test('shapes the plan with its architecture, disk, CPU options, zone and market', async () => {
    const { aws, offer } = await cloud();
    aws.parameters.set('/images/arm', 'ami-al2023arm');
    aws.addTemplate('own', {
      ImageId: 'resolve:ssm:/images/arm',
      BlockDeviceMappings: [{ DeviceName: '/dev/xvda', Ebs: { VolumeSize: 200 } }],
      CpuOptions: { CoreCount: 3, ThreadsPerCore: 1 },
      Placement: { AvailabilityZone: B },
      InstanceMarketOptions: { MarketType: 'spot' },
    });
    expect((await offer(FROM_TEMPLATE)).resolved.instanceTypes).toMatchObject([
      {
        name: 'c7g.xlarge',
        capacity: { cpu: 3000, 'ephemeral-storage': 200 * GI },
        offerings: [{ zone: B, capacityType: 'spot' }],
      },
    ]);
  });

  test('that targets a reservation offers no spot', async () => {
    const { aws, offer } = await cloud();
    const CapacityReservationTarget = { CapacityReservationId: 'cr-1' };
    aws.addTemplate('own', { ...X86, CapacityReservationSpecification: { CapacityReservationTarget } });
    const { offerings } = (await offer(FROM_TEMPLATE)).type('m5.large');
    expect(new Set(offerings.map(({ capacityType }) => capacityType))).toEqual(new Set(['on-demand']));
  });

  test("keeps what the class's volumes and metadata options leave unsaid", async () => {
    const { aws, offer, sent } = await cloud();
    const data = { DeviceName: '/dev/xvdf', Ebs: { VolumeSize: 5 } };
    const root = { DeviceName: '/dev/xvda', Ebs: { VolumeSize: 50, Encrypted: true } };
    aws.addTemplate('own', {
      ...X86,
      BlockDeviceMappings: [root, data],
      MetadataOptions: { HttpTokens: 'required' },
    });
    const { request } = await offer({
      ...FROM_TEMPLATE,
      blockDeviceMappings: [{ deviceName: '/dev/xvda', ebs: { volumeSize: '100G', snapshotID: 'snap-1' } }],
      metadataOptions: { httpPutResponseHopLimit: 2 },
    });
    expect(await sent(request())).toMatchObject({
      BlockDeviceMappings: [{ Ebs: { VolumeSize: 94, Encrypted: true, SnapshotId: 'snap-1' } }, data],
      MetadataOptions: { HttpTokens: 'required', HttpPutResponseHopLimit: 2 },
    });
  });

  test("has its script merged with the node's settings, also when it is compressed", async () => {
    const { aws, offer, sent } = await cloud();
    aws.addTemplate('own', { ...X86, UserData: gzipSync('#!/bin/sh\necho mine\n').toString('base64') });
    const text = userDataIn(await sent((await offer({ ...FROM_TEMPLATE, bootstrap: 'AL2023' })).request()));
    expect(text).toContain('echo mine');
    expect(text).toContain('updraft.dev/nodepool=ci');
  });

  test.each([
    [undefined, 'does not exist'],
    [{ MetadataOptions: { InstanceMetadataTags: 'enabled' } }, 'remove the empty metadataOptions'],
    [{ InstanceRequirements: { VCpuCount: { Min: 2 } } }, "the pool's requirements"],
    [{ InstanceMarketOptions: { MarketType: 'capacity-block' } }, 'select the reservation'],
    [{ DisableApiTermination: true }, 'could never be ended'],
    [{ NetworkInterfaces: [{ DeviceIndex: 0, NetworkInterfaceId: 'eni-1' }] }, 'only one machine'],
    [
      { NetworkInterfaces: [{ DeviceIndex: 0, AssociatePublicIpAddress: true }, { DeviceIndex: 1 }] },
      'with 2 interfaces',
    ],
  ])('with %j makes the class misconfigured', async (data, words) => {
    const { aws, resolve } = await cloud();
    if (data) aws.addTemplate('own', { ImageId: 'ami-al2023x86', ...data });
    expect(await resolve({ ...FROM_TEMPLATE, metadataOptions: {} })).toEqual({
      kind: 'misconfigured',
      field: 'spec.launchTemplate',
      message: expect.stringContaining(words),
    });
  });
});

test.each([
  [
    { subnetSelectorTerms: [{ id: 'subnet-a' }, { id: 'subnet-gone' }] },
    'spec.subnetSelectorTerms',
    'subnet-gone',
  ],
  [
    { efa: { securityGroupSelectorTerms: [{ name: 'typo' }] } },
    'spec.efa.securityGroupSelectorTerms',
    'name typo',
  ],
  [{ amiSelectorTerms: [{ ssmParameter: '/none' }], bootstrap: 'None' }, 'spec.amiSelectorTerms', '/none'],
  [{ placementGroupSelector: { name: 'none' } }, 'spec.placementGroupSelector', 'name none'],
  [
    { userDataFrom: { secretKeyRef: { name: 'join', key: 'k' } } },
    'spec.userDataFrom.secretKeyRef',
    'no Secret join',
  ],
  [
    { cpuOptions: { amdSevSnp: 'enabled', coreCount: 64 } },
    'spec.cpuOptions',
    'no instance type can be launched',
  ],
])('a class that cannot work says where and why (%#)', async (spec, field, words) => {
  const { resolve } = await cloud();
  expect(await resolve(spec)).toEqual({
    kind: 'misconfigured',
    field,
    message: expect.stringContaining(words),
  });
});

test('a fact that boot data needs is missed at once, not at the first launch', async () => {
  const { resolve, environment } = await cloud();
  environment.client = {};
  expect(await resolve()).toMatchObject({ kind: 'resolved' });
  delete environment.facts.serviceCidr;
  expect(await resolve()).toMatchObject({ message: expect.stringContaining('--service-cidr') });
});

test('one thread a core halves the planned CPU, and SEV-SNP narrows the types', async () => {
  const { offer, sent } = await cloud();
  const single = await offer({ cpuOptions: { threadsPerCore: 1 } });
  expect(single.type('m5.2xlarge')).toMatchObject({
    capacity: { cpu: 4000 },
    labels: { 'updraft.dev/instance-cpu': '4' },
  });
  expect(single.type('m7g.large').capacity.cpu).toBe(2000);
  expect(single.type('m5.metal')).toBeUndefined();
  expect((await sent(single.request('m5.2xlarge'))).CpuOptions).toEqual({ CoreCount: 4, ThreadsPerCore: 1 });
  const sealed = await offer({ cpuOptions: { amdSevSnp: 'enabled' } });
  expect(sealed.names).toEqual(['c6a.2xlarge', 'm6a.large', 'm6a.xlarge']);
  expect((await sent(sealed.request('m6a.large'))).CpuOptions).toEqual({ AmdSevSnp: 'enabled' });
});

test("overhead is the built-in catalog's, until the kubelet is told otherwise", async () => {
  const { offer } = await cloud();
  const builtin = catalogTypes(builtinCatalog()).find(({ name }) => name === 'm5.large');
  expect((await offer()).type('m5.large')).toMatchObject({
    capacity: builtin.capacity,
    overhead: builtin.overhead,
  });
  const kubelet = {
    kubeReserved: { cpu: '200m' },
    systemReserved: { memory: '1Gi' },
    evictionHard: { 'memory.available': '300Mi' },
  };
  expect((await offer({ kubelet })).type('m5.large').overhead).toEqual({
    ...builtin.overhead,
    cpu: 200,
    memory: builtin.overhead.memory + GI + 200 * MI,
  });
});

test("volume limits leave out the node's own volumes, and its interfaces where they share slots", async () => {
  const { aws, offer } = await cloud();
  aws.type('m5.xlarge').EbsInfo = { MaximumEbsAttachments: 27, AttachmentLimitType: 'shared' };
  aws.type('c7g.xlarge').EbsInfo = { MaximumEbsAttachments: 32, AttachmentLimitType: 'dedicated' };
  const { type } = await offer({
    amiSelectorTerms: [{ alias: 'bottlerocket@latest' }],
    additionalNetworkInterfaces: [MULTUS],
  });
  expect(
    ['m5.xlarge', 'c7g.xlarge', 'm5.large'].map((name) => type(name).attachLimits?.['ebs.csi.aws.com']),
  ).toEqual([22, 30, undefined]);
});

test('the boot mode chooses among images, and rules out no type', () => {
  const [uefi, bios] = ['uefi', 'legacy-bios'].map((BootMode) => ({ Architecture: 'x86_64', BootMode }));
  const hardware = { arch: 'amd64', devices: {}, bootModes: ['legacy-bios'] };
  expect([imageFor([uefi, bios], hardware), imageFor([uefi], hardware)]).toEqual([bios, uefi]);
});

test('a pool hears why its class rules out the type that it names', async () => {
  const { offer } = await cloud();
  const { resolved } = await offer({ cpuOptions: { amdSevSnp: 'enabled' } });
  const requirements = [{ key: 'node.kubernetes.io/instance-type', operator: 'In', values: ['p5.48xlarge'] }];
  const pool = NodePools.schema.parse({
    metadata: { name: 'gpu' },
    spec: { template: { spec: { nodeClassRef: { kind: 'EC2NodeClass', name: 'ec2' }, requirements } } },
  });
  expect(poolShapes(pool, resolved, []).problem).toContain('spec.cpuOptions: p5.48xlarge has no AMD SEV-SNP');
});

test("each architecture gets its newest image, and never a stranger's", async () => {
  const { aws, offer, sent } = await cloud();
  aws.addImage('ami-new', { Name: 'al2023new', CreationDate: '2026-06-01T00:00:00.000Z' });
  aws.addImage('ami-lure', { Name: 'al2023lure', CreationDate: '2026-07-01T00:00:00.000Z', OwnerId: '999' });
  const { request } = await offer({ amiSelectorTerms: [{ name: 'al2023*' }], bootstrap: 'AL2023' });
  expect((await sent(request('m5.large'))).ImageId).toBe('ami-new');
  expect((await sent(request('m7g.large'))).ImageId).toBe('ami-al2023arm');
});

test.each([
  ['al2023@latest', 'nvidia', 'eks/optimized-ami/1.34/amazon-linux-2023/arm64/nvidia/recommended'],
  [
    'al2023@v20260115',
    'standard',
    'eks/optimized-ami/1.34/amazon-linux-2023/arm64/standard/amazon-eks-node-al2023-arm64-standard-1.34-v20260115',
  ],
  ['bottlerocket@v1.50.0', 'nvidia', 'bottlerocket/aws-k8s-1.34-nvidia/arm64/1.50.0'],
])('%s for %s is read from where AWS publishes it', (alias, flavor, path) => {
  expect(aliasParameter(alias, '1.34', 'arm64', flavor)).toBe(`/aws/service/${path}/image_id`);
});

test('a cluster placement group keeps to the types that can join it, and to the zone of its members', async () => {
  const { aws, offer, sent } = await cloud();
  aws.addPlacementGroup('close', 'cluster');
  const spec = { placementGroupSelector: { name: 'close' } };
  const { type, request } = await offer(spec);
  expect(type('t3.medium')).toBeUndefined();
  expect((await sent(request('m5.large', { zone: B }))).Placement).toEqual({ GroupName: 'close' });
  expect((await offer(spec)).type('m5.large').offerings.map(({ zone }) => zone)).toEqual([B, B]);
});

test("a catalog's figures and prices stand, less what the class takes, and EC2 supplies the cards", async () => {
  const { aws, offer } = await cloud();
  const catalog = catalogOf('p4d.24xlarge', { cpu: 96, memory: '1000Gi', pods: 737 });
  const spec = {
    catalog: 'mine',
    efa: { mode: 'Always' },
    additionalNetworkInterfaces: [MULTUS, MULTUS],
    cpuOptions: { threadsPerCore: 1 },
  };
  expect((await offer(spec, catalog)).resolved.instanceTypes).toMatchObject([
    { capacity: { cpu: 48_000, memory: 1000 * GI, pods: 639, [EFA]: 4 }, offerings: [{ zone: A, price: 9 }] },
  ]);
  expect(aws.callsTo('GetProducts')).toEqual([]);
});

test('a plan does without a placement group or reservations that cannot be read, and a worker does not', async () => {
  const { aws, environment, offer, resolve } = await cloud();
  for (const action of ['DescribePlacementGroups', 'DescribeCapacityReservations'])
    aws.fail(action, 'UnauthorizedOperation', { times: 2 });
  const spec = { placementGroupSelector: { name: 'g' }, capacityReservationSelectorTerms: [{ id: 'cr-1' }] };
  await offer(spec);
  expect(environment.warnings).toEqual([
    expect.stringContaining('could not read its placement group'),
    expect.stringContaining('could not read its reservations'),
  ]);
  environment.client = {};
  await expect(resolve(spec)).rejects.toMatchObject({ name: 'UnauthorizedOperation' });
});

test("an error page that is not AWS's is reported with its call and status", async () => {
  const server = createServer((_, response) => response.writeHead(403).end('<html><title>No</p>'));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close());
  const { aws, clock } = await cloud();
  const { ec2 } = createAwsClients(
    { ...aws.settings, endpoint: `http://127.0.0.1:${server.address().port}` },
    clock,
  );
  await expect(ec2.send(new DescribeSubnetsCommand())).rejects.toThrow('DescribeSubnets got HTTP 403');
});

test('a type with no price is marked so', async () => {
  const { aws, offer } = await cloud();
  aws.spotHistory = aws.spotHistory.filter(({ InstanceType }) => InstanceType !== 'm5.large');
  expect((await offer()).type('m5.large').offerings.slice(0, 2)).toMatchObject([
    { zone: A, capacityType: 'on-demand', price: 0.096 },
    { zone: A, capacityType: 'spot', price: 0, priceUnknown: true },
  ]);
});

test('types are read once for hours, and their last list outlives an outage', async () => {
  const { aws, offer, clock } = await cloud();
  const { names } = await offer();
  expect(names).toHaveLength(aws.types.length);
  const pages = aws.callsTo('DescribeInstanceTypes').length;
  await offer({ tags: { another: 'class' } });
  expect(aws.callsTo('DescribeInstanceTypes')).toHaveLength(pages);
  await clock.advance(7 * HOUR);
  aws.fail('DescribeInstanceTypes', 'UnauthorizedOperation');
  expect((await offer()).names).toEqual(names);
  expect(aws.callsTo('DescribeInstanceTypes')).toHaveLength(pages + 1);
});

describe('drift', () => {
  test('a new template version is drift', async () => {
    const { aws, offer } = await cloud();
    aws.addTemplate('own', X86);
    const before = await offer(FROM_TEMPLATE);
    aws.addTemplate('own', X86);
    const after = await offer(FROM_TEMPLATE);
    expect(changedParts(before.revision(), after.revision())).toEqual(['launch template version']);
    expect(after.resolved.bootProfile).not.toBe(before.resolved.bootProfile);
  });

  test("an image that is not listed yet does not give way to another term's", async () => {
    const { aws, resolve } = await cloud();
    aws.parameters.set('/x86', 'ami-pending');
    expect(
      await resolve({ amiSelectorTerms: [{ ssmParameter: '/x86' }, { name: 'al2023*' }], bootstrap: 'None' }),
    ).toMatchObject({ kind: 'misconfigured', message: 'no available image was found by /x86' });
  });

  test('a new data snapshot is drift and a new boot profile, and a new list of cached images is neither', async () => {
    const { offer } = await cloud();
    const baked = (snapshotID, cachedImages) =>
      offer({ blockDeviceMappings: [{ deviceName: '/dev/xvdb', ebs: { snapshotID } }], cachedImages });
    const [before, listed, after] = [
      await baked('snap-1'),
      await baked('snap-1', ['app']),
      await baked('snap-2'),
    ];
    expect(changedParts(before.revision(), after.revision())).toEqual(['block devices']);
    expect(after.resolved.bootProfile).not.toBe(before.resolved.bootProfile);
    expect([listed.revision(), listed.resolved.bootProfile]).toEqual([
      before.revision(),
      before.resolved.bootProfile,
    ]);
  });

  test('a new image in SSM is drift for its architecture alone', async () => {
    const { aws, offer } = await cloud();
    const spec = { amiSelectorTerms: [{ ssmParameter: '/x86' }, { id: 'ami-al2023arm' }], bootstrap: 'None' };
    aws.parameters.set('/x86', 'ami-al2023x86');
    const before = await offer(spec);
    aws.parameters.set('/x86', 'ami-bottlerocketx86');
    const after = await offer(spec);
    expect(changedParts(before.revision(), after.revision())).toEqual(['image']);
    expect(after.revision('m7g.large')).toEqual(before.revision('m7g.large'));
  });

  test.each([
    ['secretKeyRef', []],
    ['configMapKeyRef', ['user data']],
  ])('new text behind %s drifts %j, and reaches new machines', async (source, parts) => {
    const { offer, sent, environment } = await cloud();
    const spec = { userDataFrom: { [source]: { name: 'join', key: 'script' } } };
    environment.secrets.set('join', '#!/bin/sh\njoin first');
    const before = await offer(spec);
    environment.secrets.set('join', '#!/bin/sh\njoin second');
    const after = await offer(spec);
    expect(changedParts(before.revision(), after.revision())).toEqual(parts);
    expect(userDataIn(await sent(after.request()))).toContain('join second');
  });
});

describe('with no region', () => {
  function offline(fields = {}) {
    for (const name of ['AWS_REGION', 'AWS_DEFAULT_REGION']) vi.stubEnv(name, '');
    onTestFinished(() => void vi.unstubAllEnvs());
    const environment = { ...environmentOf(), ...fields };
    return { environment, provider: new Ec2Provider(environment) };
  }
  const preview = async (provider, request) =>
    provider.preview(request, (await provider.prepare(request)).parameters);

  test('a plan uses the built-in catalog, says so, and previews with placeholders', async () => {
    const { provider, environment } = offline();
    const { request } = await offerOf(provider, {
      efa: { mode: 'Always' },
      securityGroupSelectorTerms: [{ id: 'sg-1' }],
    });
    const input = await preview(provider, request('p5.48xlarge'));
    expect(environment.warnings).toEqual([expect.stringContaining('the built-in catalog')]);
    expect(input.NetworkInterfaces).toHaveLength(32);
    expect(input.NetworkInterfaces[0]).toMatchObject({
      SubnetId: '<subnet with tags cluster=prod>',
      Groups: ['sg-1'],
    });
  });

  test("a catalog's EFAs are laid out too", async () => {
    const { provider } = offline();
    const catalog = catalogOf('p6-b300.48xlarge', { cpu: 192, memory: '4Ti', [EFA]: 16 });
    const { request, type } = await offerOf(provider, { catalog: 'mine', efa: { mode: 'Always' } }, catalog);
    expect(type('p6-b300.48xlarge').capacity).toMatchObject({ [EFA]: 16, pods: 110 });
    const laidOut = places(await preview(provider, request('p6-b300.48xlarge')));
    expect([laidOut.length, laidOut[0], laidOut.at(-1)]).toEqual([17, '0/0 interface', '16/1 efa']);
  });

  test('a worker reports the class as misconfigured', async () => {
    const { provider } = offline({ client: {} });
    expect(await provider.resolve(nodeClassOf(), undefined)).toMatchObject({
      kind: 'misconfigured',
      message: expect.stringContaining('AWS_REGION'),
    });
  });
});

describe("a node's volumes are priced", () => {
  const monthly = (offered) => Math.round(offered.type('m5.large').diskPrice * 730 * 100) / 100;
  const root = (ebs) => ({ blockDeviceMappings: [{ deviceName: '/dev/xvda', ebs }] });

  test("with the class's figures over the template's", async () => {
    const { aws, offer } = await cloud();
    const BlockDeviceMappings = [
      { DeviceName: '/dev/xvda', Ebs: { VolumeSize: 200, VolumeType: 'gp3' } },
      { DeviceName: '/dev/xvdc', Ebs: { VolumeSize: 500, VolumeType: 'st1' } },
    ];
    aws.addTemplate('own', { ...X86, BlockDeviceMappings });
    expect(monthly(await offer({ ...FROM_TEMPLATE, ...root({ iops: 4000 }) }))).toBe(16 + 5 + 22.5);
  });

  test("offline as the usual volume, but for a catalog's types if nothing states one", async () => {
    const provider = new Ec2Provider(environmentOf(), {});
    const own = catalogOf('m5.large', { cpu: 2, memory: '8Gi' });
    expect(monthly(await offerOf(provider))).toBe(1.6);
    expect(monthly(await offerOf(provider, root({ volumeSize: '100Gi' }), own))).toBe(8);
    expect((await offerOf(provider, {}, own)).type('m5.large').diskPrice).toBeUndefined();
  });
});
