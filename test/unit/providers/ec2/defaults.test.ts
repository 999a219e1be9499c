import { randomBytes } from 'node:crypto';
import { gunzipSync, gzipSync } from 'node:zlib';
import { parse as parseToml } from 'smol-toml';
import { describe, expect, test } from 'vitest';
import { changedParts } from '../../../../lib/capacity/revision.ts';
import { tagList } from '../../../fakes/aws/account.ts';
import { extraTypes } from '../../../fakes/aws/instance-types.ts';
import { cloud, FROM_TEMPLATE, MULTUS, places, SERVING, tagsIn, userDataIn } from './harness.ts';

const bottlerocket = (release = 'latest') => ({ amiSelectorTerms: [{ alias: `bottlerocket@${release}` }] });
const tags = (count, prefix = 'key') =>
  Object.fromEntries(Array.from({ length: count }, (_, at) => [prefix + at, 'x']));

async function launched(spec?, arrange = (_aws) => {}) {
  const { aws, offer, sent } = await cloud();
  arrange(aws);
  const input = await sent((await offer(spec)).request());
  return { input, instance: aws.instances[0] };
}

// The SDK's InstanceMetadataOptionsRequest: an image that asks for IMDSv2 gets two hops, which pods reach.
describe('instance metadata', () => {
  test.each([
    [undefined, { HttpTokens: 'required', HttpPutResponseHopLimit: 1 }],
    [{ httpPutResponseHopLimit: 2 }, { HttpTokens: 'required', HttpPutResponseHopLimit: 2 }],
    [{ httpTokens: 'optional' }, { HttpTokens: 'optional', HttpPutResponseHopLimit: 1 }],
  ])('is closed to pods unless the class opens it: %j', async (metadataOptions, expected) => {
    expect((await launched({ metadataOptions })).instance.MetadataOptions).toMatchObject(expected);
  });

  test('gets no options from an empty object, for regions that refuse them', async () => {
    expect((await launched({ metadataOptions: {} })).input).not.toHaveProperty('MetadataOptions');
  });

  test('shows no tags, whatever the account or the template says', async () => {
    const enabled = { InstanceMetadataTags: 'enabled', HttpPutResponseHopLimit: 3 };
    const byAccount = await launched({}, (aws) => (aws.metadataDefaults = enabled));
    expect(byAccount.instance.MetadataOptions.InstanceMetadataTags).toBe('disabled');
    const byTemplate = await launched({ launchTemplate: { name: 'own' } }, (aws) =>
      aws.addTemplate('own', { MetadataOptions: enabled }),
    );
    expect(byTemplate.input.MetadataOptions).toEqual({ ...enabled, InstanceMetadataTags: 'disabled' });
  });
});

// amazon-eks-ami's templates/al2023/variables-default.json builds the image unencrypted.
test.each([
  [{}, { '/dev/xvda': true }],
  [bottlerocket(), { '/dev/xvda': true, '/dev/xvdb': true }],
  [
    { ...bottlerocket(), blockDeviceMappings: [{ deviceName: '/dev/xvdb', ebs: { volumeSize: '80Gi' } }] },
    { '/dev/xvda': true, '/dev/xvdb': true },
  ],
  [
    { blockDeviceMappings: [{ deviceName: '/dev/xvdc', ebs: { volumeSize: '80Gi', encrypted: false } }] },
    { '/dev/xvda': true, '/dev/xvdc': false },
  ],
])('every volume is encrypted unless the class says otherwise: %j', async (spec, expected) => {
  const { input } = await launched(spec);
  expect(
    Object.fromEntries(input.BlockDeviceMappings.map(({ DeviceName, Ebs }) => [DeviceName, Ebs.Encrypted])),
  ).toEqual(expected);
});

// The EC2 guide, "Tag restrictions".
describe('tags', () => {
  test("name no second cluster, and leave the user's Name alone", async () => {
    const { input } = await launched({ tags: { 'kubernetes.io/cluster/real': 'shared', Name: 'mine' } });
    const sent = tagsIn(input, 'instance');
    expect(Object.keys(sent).filter((key) => /^(kubernetes\.io|karpenter)/.test(key))).toEqual([
      'kubernetes.io/cluster/real',
    ]);
    expect(sent.Name).toBe('mine');
  });

  test('that are only nice to have give way to the most that a class may hold', async () => {
    const { instance } = await launched({ tags: tags(42), additionalNetworkInterfaces: [MULTUS] });
    expect(Object.keys(instance.interfaceTags)).toHaveLength(50);
    expect(instance.interfaceTags).toHaveProperty(['kubernetes.io/cluster/ours']);
  });

  test("are counted with the template's before any launch", async () => {
    const { aws, resolve } = await cloud();
    aws.addTemplate('own', {
      TagSpecifications: [{ ResourceType: 'volume', Tags: tagList(tags(20, 'template')) }],
    });
    expect(await resolve({ launchTemplate: { name: 'own' }, tags: tags(30) })).toMatchObject({
      field: 'spec.tags',
      message:
        "each volume would get 57 tags (50 from the class and its template + 7 of Updraft's), but EC2 allows 50",
    });
  });
});

test("the class's tenancy, monitoring and use of open reservations reach EC2", async () => {
  const { input, instance } = await launched(
    { tenancy: 'dedicated', detailedMonitoring: true, capacityReservationPreference: 'none' },
    (aws) =>
      aws.addReservation('cr-open', 'm5.large', 'us-east-1a', 1, {
        InstanceMatchCriteria: 'open',
        Tenancy: 'dedicated',
      }),
  );
  expect(input).toMatchObject({ Placement: { Tenancy: 'dedicated' }, Monitoring: { Enabled: true } });
  expect(instance.CapacityReservationId).toBeUndefined();
});

describe('interfaces', () => {
  async function layout(instanceType, spec = {}) {
    const { aws, offer, sent } = await cloud();
    aws.types.push(...extraTypes('hpc6id.32xlarge', 'p6e-gb200.36xlarge'));
    const { request, type } = await offer({ efa: { mode: 'Always' }, ...spec });
    const input = await sent(request(instanceType));
    return { input, places: places(input), efas: type(instanceType).capacity['vpc.amazonaws.com/efa'] };
  }

  // amazon-vpc-cni-k8s's pkg/vpc/vpc_ip_resource_limit.go gives each card of hpc6id one interface.
  test('take device 0 on a card that has no other', async () => {
    expect(await layout('hpc6id.32xlarge')).toMatchObject({ places: ['0/0 efa', '1/0 efa'], efas: 2 });
  });

  // The EC2 guide, "Maximize network bandwidth on instances with multiple network cards".
  test('on p6e-gb200 are a plain primary, and one EFA for each GPU', async () => {
    const efas = [1, 5, 9, 13].map((card) => `${card}/0 efa-only`);
    expect(await layout('p6e-gb200.36xlarge')).toMatchObject({ places: ['0/0 interface', ...efas], efas: 4 });
  });

  test("follow the class's own list, and only those with an address get prefixes and tracking", async () => {
    const networkInterfaces = [
      { networkCardIndex: 0, deviceIndex: 0, interfaceType: 'interface' },
      { networkCardIndex: 0, deviceIndex: 1, interfaceType: 'efa-only' },
    ];
    const { input, ...rest } = await layout('p4d.24xlarge', {
      networkInterfaces,
      ipPrefixCount: 2,
      connectionTracking: { udpTimeout: 45 },
    });
    expect(rest).toEqual({ places: ['0/0 interface', '0/1 efa-only'], efas: 1 });
    expect(input.NetworkInterfaces[0]).toMatchObject({
      Ipv4PrefixCount: 2,
      ConnectionTrackingSpecification: { UdpTimeout: 45 },
    });
    const { offer } = await cloud();
    expect((await offer({ networkInterfaces })).resolved.leftOut['m5.large']).toContain(
      'has no EFA on card 0',
    );
  });

  test('rule out a type whose card has no such device index', async () => {
    const { aws, offer } = await cloud();
    aws.addTemplate('own', { NetworkInterfaces: [{ DeviceIndex: 0 }, { DeviceIndex: 3 }] });
    const { names } = await offer({ launchTemplate: { name: 'own' } });
    expect([names.includes('m5.large'), names.includes('m5.xlarge')]).toEqual([false, true]);
  });
});

describe('subnets', () => {
  const used = ({ status }) => status.subnets.map(({ id }) => id);

  // EC2 answers that the group and the subnet "belong to different networks".
  test("outside the groups' VPC are left out, unless the group was associated with theirs", async () => {
    const { aws, resolve } = await cloud();
    aws.subnet('subnet-b').VpcId = 'vpc-2';
    const resolved = await resolve();
    expect(used(resolved)).toEqual(['subnet-a', 'subnet-c']);
    expect(resolved.notes).toContain(
      'subnet-b is in vpc-2, but the security group sg-nodes is in vpc-1, so it is not used',
    );
    expect(await resolve({ subnetSelectorTerms: [{ id: 'subnet-b' }] })).toMatchObject({
      field: 'spec.subnetSelectorTerms',
    });
    aws.groups[0].otherVpcs = ['vpc-2'];
    expect(used(await resolve())).toHaveLength(3);
  });

  test('are all kept, with a note, under a policy that hides which VPCs a group serves', async () => {
    const { aws, resolve } = await cloud();
    aws.subnet('subnet-b').VpcId = 'vpc-2';
    aws.fail('DescribeSecurityGroupVpcAssociations', 'UnauthorizedOperation', { status: 403 });
    const resolved = await resolve({ subnetSelectorTerms: [{ id: 'subnet-b' }] });
    expect(resolved.notes).toContainEqual(expect.stringContaining('DescribeSecurityGroupVpcAssociations'));
    expect(used(resolved)).toEqual(['subnet-b']);
  });

  test('on an Outpost are used only when the class has no other', async () => {
    const { aws, resolve } = await cloud();
    aws.subnet('subnet-b').OutpostArn = 'arn:aws:outposts:us-east-1:111122223333:outpost/op-1';
    expect(used(await resolve())).toEqual(['subnet-a', 'subnet-c']);
    expect(used(await resolve({ subnetSelectorTerms: [{ id: 'subnet-b' }] }))).toEqual(['subnet-b']);
  });
});

describe('images', () => {
  // "AL2023 system requirements" in the Amazon Linux guide.
  test('of AL2023 rule out a1, and those of Bottlerocket do not', async () => {
    const { aws, offer } = await cloud();
    aws.types.push(...extraTypes('a1.large'));
    expect((await offer()).resolved.leftOut['a1.large']).toContain('cannot run AL2023');
    expect((await offer(bottlerocket())).names).toContain('a1.large');
  });

  test('that are deprecated come last, and those of Windows never', async () => {
    const { aws, offer, sent } = await cloud();
    const add = (id, month, fields = {}) =>
      aws.addImage(id, { tags: { use: 'nodes' }, CreationDate: `2025-0${month}-01T00:00:00Z`, ...fields });
    add('ami-good', 1);
    add('ami-bad', 2);
    add('ami-windows', 3, { Platform: 'windows' });
    const spec = { amiSelectorTerms: [{ tags: { use: 'nodes' } }], bootstrap: 'AL2023' };
    const before = (await offer(spec)).revision();
    aws.images.at(-2).DeprecationTime = '1970-01-01T00:00:00Z';
    const after = await offer(spec);
    expect((await sent(after.request())).ImageId).toBe('ami-good');
    expect(changedParts(before, after.revision())).toEqual(['undeprecated image']);
  });
});

// nodeadm's internal/configprovider/userdata.go reads gzip.
describe('user data past 16 KiB', () => {
  const long = `#!/bin/sh\n${'echo a line that is much like the next\n'.repeat(1000)}`;

  test('is compressed for an EKS image', async () => {
    const { instance } = await launched({ userData: long });
    expect(gunzipSync(instance.userData).toString()).toMatch(/much like the next[^]*kind: NodeConfig/);
  });

  test('is compressed for another image only if its template was', async () => {
    const { aws, resolve } = await cloud();
    const spec = { ...FROM_TEMPLATE, bootstrap: 'Template' };
    aws.addTemplate('own', { ImageId: 'ami-al2023x86' });
    expect((await resolve({ ...spec, userData: long })).message).toMatch(
      /has \d+ bytes, but EC2 takes 16384/,
    );
    aws.addTemplate('own', { ImageId: 'ami-al2023x86', UserData: gzipSync(long).toString('base64') });
    expect((await resolve(spec)).kind).toBe('resolved');
  });

  test("leaves out most of Karpenter's keys where only those take it past the limit", async () => {
    const { aws, offer, sent } = await cloud();
    const spec = { ...FROM_TEMPLATE, bootstrap: 'Template' };
    aws.addTemplate('own', { ImageId: 'ami-al2023x86' });
    const launch = async (padding) => {
      const userData = `#!/bin/sh\njoin @@updraft.labels@@\n#${'x'.repeat(padding)}`;
      return userDataIn(await sent((await offer({ ...spec, userData })).request()));
    };
    const room = 16 * 1024 - (await launch(0)).length;
    expect(await launch(room)).toContain('karpenter.k8s.aws/instance-family=m5');
    const fewer = await launch(room + 1);
    expect(fewer).not.toContain('karpenter.k8s.aws/');
    expect(fewer).toContain('karpenter.sh/capacity-type=on-demand');
    expect(fewer).toContain('updraft.dev/instance-family=m5');
    await expect(launch(room + 1 + 16 * 1024 - fewer.length + 1)).rejects.toThrow('EC2 takes 16384');
  });

  test('is refused if it stays too long', async () => {
    const { resolve } = await cloud();
    const userData = `#!/bin/sh\n# ${randomBytes(20_000).toString('hex')}`;
    expect((await resolve({ userData })).message).toContain('bytes when compressed, but EC2 takes 16384');
  });
});

describe('RAID0', () => {
  const RAID0 = { instanceStorePolicy: 'RAID0' };

  test('is set up by nodeadm, and turning it on is drift', async () => {
    const { offer, sent } = await cloud();
    const [plain, raid] = [await offer(), await offer(RAID0)];
    expect(userDataIn(await sent(raid.request()))).toMatch(/instance:\n +localStorage:\n +strategy: RAID0/);
    expect(changedParts(plain.revision(), raid.revision())).toContain('block devices');
    expect(raid.resolved.bootProfile).not.toBe(plain.resolved.bootProfile);
  });

  test.each([
    ['v1.45.0', ['--dirs', '/var/lib/containerd', '/var/lib/kubelet', '/var/log/pods']],
    ['v1.46.0', []],
  ])("is set up by Bottlerocket %s's own commands", async (release, directories) => {
    const { input } = await launched({ ...RAID0, ...bottlerocket(release) });
    const [{ commands, essential }] = Object.values(
      parseToml(userDataIn(input)).settings['bootstrap-commands'],
    );
    expect(commands).toEqual([
      ['apiclient', 'ephemeral-storage', 'init'],
      ['apiclient', 'ephemeral-storage', 'bind', ...directories],
    ]);
    expect(essential).toBe(true);
  });
});

// bottlerocket-settings-sdk's modeled-types/src/kubernetes.rs, core-kit pull 646, and bottlerocket pull 4864.
describe('Bottlerocket gets only what its release takes', () => {
  async function boot(spec, hugepages = {}) {
    const { aws, offer, launch } = await cloud();
    aws.images.find(({ ImageId }) => ImageId === 'ami-bottlerocketx86').Name =
      'bottlerocket-aws-k8s-1.34-x86_64-v1.50.0-1a2b3c4d';
    const request = (await offer(spec)).request();
    const outcome = await launch({
      ...request,
      shape: { ...request.shape, capacity: { ...request.shape.capacity, ...hugepages } },
    });
    return outcome.kind === 'launched' ? parseToml(aws.instances[0].userData.toString()).settings : outcome;
  }

  test('durations have a unit', async () => {
    const signals = { 'memory.available': '0', 'nodefs.available': '30s1m' };
    const kubelet = { evictionSoft: { 'memory.available': '100%' }, evictionSoftGracePeriod: signals };
    expect((await boot({ ...bottlerocket(), kubelet })).kubernetes).toMatchObject({
      'eviction-soft': { 'memory.available': '0%' },
      'eviction-soft-grace-period': { 'memory.available': '0s', 'nodefs.available': '90s' },
    });
  });

  test('an older one gets small hugepages through sysctl, and no large ones', async () => {
    expect((await boot(bottlerocket(), { 'hugepages-2Mi': 2 ** 30 })).kernel).toEqual({
      sysctl: { 'vm.nr_hugepages': '512' },
    });
    expect((await boot(bottlerocket(), { 'hugepages-1Gi': 2 ** 30 })).message).toContain(
      'from 1.64 on, but the image is v1.50.0',
    );
    expect(
      (await boot(bottlerocket('v1.64.0'), { 'hugepages-1Gi': 2 ** 30 })).kernel.hugepages.static,
    ).toEqual({ '1Gi': { count: '1' } });
  });

  test('a class that reserves process ids is not Ready on an older one', async () => {
    const { resolve } = await cloud(SERVING);
    const kubelet = { systemReserved: { pid: 1000 } };
    expect((await resolve({ ...bottlerocket('v1.40.0'), kubelet })).message).toContain(
      'a reservation of pid from 1.49 on',
    );
    expect((await resolve({ ...bottlerocket('v1.50.0'), kubelet })).kind).toBe('resolved');
  });
});
