// The real control plane and `serve`, with the fake AWS under the shipped IAM policy. Each test runs several
// pools side by side.
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { NodePools } from '../../lib/api/node-pool.ts';
import { Ec2NodeClasses } from '../../lib/api/ec2-node-class.ts';
import { Nodes } from '../../lib/kube/builtin-types.ts';
import { base64, event, tagsOf } from '../fakes/aws/account.ts';
import { bridge } from '../fakes/aws/bridge.ts';
import { isEfa } from '../fakes/aws/interfaces.ts';
import { FakeAws, podRoleEnvironment } from '../fakes/aws/server.ts';
import { deployment, overlay, pool } from '../support/builders.ts';
import { ec2Class, enforcePolicy, NO_TERMS } from '../support/ec2.ts';
import { fleetOf } from '../support/fleet.ts';
import { HAS_SERVICE_CIDRS } from '../support/kube-version.ts';
import { startSandbox } from '../support/sandbox.ts';
import { until } from '../support/wait.ts';

const EFA = 'vpc.amazonaws.com/efa';
const TOKEN = 'abcdef.0123456789abcdef';
const SCRIPT = '#!/bin/sh\n@@updraft.hugepagesScript@@\njoin @@updraft.kubeletFlags@@';
const TAINT = { key: 'team', value: 'ml', effect: 'NoSchedule' };

let aws, sandbox, fleet;

beforeAll(async () => {
  aws = await FakeAws.start({ readLag: 1000 });
  aws.send('notices');
  enforcePolicy(aws, 'sandbox');
  const serveArgs = ['--interruption-queue', 'notices', '--log-level', 'debug'];
  if (!HAS_SERVICE_CIDRS) serveArgs.push('--service-cidr', '127.77.0.0/16');
  sandbox = await startSandbox({ serveEnv: podRoleEnvironment(aws.endpoint), serveArgs });
  bridge(aws, sandbox.kubelet);
});
beforeEach(async (context) => {
  for (const instance of aws.alive()) aws.terminate(instance);
  Object.assign(aws, { instances: [], soldOut: [] });
  await sandbox.reset(context);
  fleet = fleetOf(sandbox);
});
afterAll(async () => {
  await sandbox?.stop();
  await aws.stop();
});

const oneOf = (key, ...values) => ({ key, operator: 'In', values });
const typed = (...types) => ({ requirements: [oneOf('node.kubernetes.io/instance-type', ...types)] });

/** A class, a tainted pool and pods for it, all of one name. */
function team(name, spec, { resources = { cpu: 1 }, replicas = 1, ...options } = {}) {
  const nodeClassRef = { kind: 'EC2NodeClass', name };
  const placement = { nodeSelector: { 'updraft.dev/nodepool': name }, tolerations: [TAINT] };
  return [
    ec2Class(spec, name),
    pool(name, { nodeClassRef, taints: [TAINT], disruption: { consolidateAfter: '1h' }, ...options }),
    deployment(name, replicas, resources, placement),
  ];
}

const instancesOf = (name) => aws.instances.filter((each) => tagsOf(each)['updraft.dev/nodepool'] === name);

/** The one instance of a pool, and its Node, once the pool's pod runs there. */
async function outcome(name) {
  await fleet.running(name, 1);
  expect(instancesOf(name)).toHaveLength(1);
  const [instance] = instancesOf(name);
  expect(await fleet.pods(name)).toMatchObject([{ spec: { nodeName: instance.InstanceId } }]);
  const { metadata, spec, status } = await sandbox.client.get(Nodes, { name: instance.InstanceId });
  return { instance, labels: metadata.labels, taints: spec.taints, ...status };
}

/** The second instance of a pool, once it has taken over from the first. */
async function replacement(name) {
  await until(`the first instance of ${name} to end`, () => instancesOf(name)[0].endedAt);
  await fleet.running(name, 1);
  expect(instancesOf(name)).toHaveLength(2);
  const [, instance] = instancesOf(name);
  expect((await fleet.pods(name)).map(({ spec }) => spec.nodeName)).toContain(instance.InstanceId);
  return instance;
}

test('pods get EFAs, extra interfaces, CPU options and reserved capacity', async () => {
  aws.addReservation('cr-paid', 'm5.2xlarge', 'us-east-1b', 1);
  aws.addTemplate('terraform', { SecurityGroupIds: ['sg-nodes'] });
  const multus = [{ tags: { network: 'multus' } }];
  const terraform = {
    launchTemplate: { name: 'terraform' },
    securityGroupSelectorTerms: [],
    role: 'nodes',
    instanceProfile: undefined,
  };
  await sandbox.apply([
    ...team(
      'always',
      { efa: { mode: 'Always', securityGroupSelectorTerms: [{ name: 'efa' }] } },
      typed('p5.48xlarge'),
    ),
    ...team('asked', terraform, { resources: { [EFA]: 4, 'habana.ai/gaudi': 8 } }),
    ...team('unasked', {}, typed('c5n.9xlarge')),
    ...team(
      'multus',
      {
        additionalNetworkInterfaces: [{ subnetSelectorTerms: multus, securityGroupSelectorTerms: multus }],
        cpuOptions: { threadsPerCore: 1, amdSevSnp: 'enabled' },
      },
      { resources: { cpu: 3 } },
    ),
    ...team(
      'reserved',
      { capacityReservationSelectorTerms: [{ id: 'cr-paid' }] },
      {
        replicas: 2,
        resources: { cpu: 6 },
        requirements: [oneOf('updraft.dev/capacity-type', 'reserved', 'on-demand')],
      },
    ),
  ]);

  const always = await outcome('always');
  expect(always.instance.NetworkInterfaces.filter(isEfa)).toHaveLength(32);
  for (const { Groups } of always.instance.NetworkInterfaces)
    expect(Groups).toContainEqual({ GroupId: 'sg-efa' });
  expect(always).toMatchObject({ labels: { 'updraft.dev/efa': 'true' }, capacity: { pods: '100' } });
  expect(always.instance.Placement.GroupName).toBeUndefined();
  expect(await outcome('asked')).toMatchObject({
    instance: { InstanceType: 'dl1.24xlarge' },
    allocatable: { [EFA]: '4' },
  });
  const unasked = await outcome('unasked');
  expect(unasked.instance.NetworkInterfaces).toMatchObject([{ InterfaceType: 'interface' }]);
  expect(unasked.labels['updraft.dev/efa']).not.toBe('true');

  const { instance, capacity } = await outcome('multus');
  expect(instance).toMatchObject({
    InstanceType: 'c6a.2xlarge',
    CpuOptions: { CoreCount: 4, ThreadsPerCore: 1, AmdSevSnp: 'enabled' },
    NetworkInterfaces: [
      { Groups: [{ GroupId: 'sg-nodes' }] },
      { Groups: [{ GroupId: 'sg-multus' }], SubnetId: `subnet-multus${instance.SubnetId.at(-1)}` },
    ],
  });
  expect(capacity).toMatchObject({ cpu: '4', pods: String((4 - 1) * (15 - 1) + 2) });

  await fleet.running('reserved', 2);
  expect(
    instancesOf('reserved')
      .map((each) => each.CapacityReservationId ?? 'none')
      .toSorted(),
  ).toEqual(['cr-paid', 'none']);
  await fleet.initialized(6);
  expect(instance.MetadataOptions).toMatchObject({ HttpTokens: 'required', HttpPutResponseHopLimit: 1 });

  expect((await sandbox.client.get(Ec2NodeClasses, { name: 'asked' })).status).toMatchObject({
    amis: expect.arrayContaining([{ id: 'ami-al2023x86', name: 'al2023x86', architecture: 'x86_64' }]),
    subnets: expect.arrayContaining([{ id: 'subnet-a', zone: 'us-east-1a', zoneID: 'use1-az1' }]),
    securityGroups: [{ id: 'sg-nodes' }],
    instanceProfile: aws.profiles.at(-1).InstanceProfileName,
    launchTemplate: { version: '1' },
  });
  expect([aws.templates.length, aws.profiles.length]).toEqual([2, 2]);
  await sandbox.kubectl(['delete', 'deployment/asked', 'nodepool/asked']);
  await sandbox.kubectl(['delete', 'ec2nodeclass/asked']);
  await until(
    'the copied template and the profile to go',
    () => aws.templates.length + aws.profiles.length === 2,
  );
});

test('an impossible class is refused with no call, and a full subnet or a sold-out pool is passed by', async () => {
  const before = aws.calls.length;
  const impossible = ec2Class({ associatePublicIPAddress: true, additionalNetworkInterfaces: [{}, {}, {}] });
  await expect(sandbox.apply(impossible)).rejects.toThrow('no public address');
  await expect(sandbox.apply(ec2Class({ instanceProfile: undefined }))).rejects.toThrow(
    'without an IAM role',
  );
  expect(aws.calls.slice(before).filter(({ service }) => service !== 'sqs')).toEqual([]);

  aws.soldOut.push({ instanceType: 'm5.large' });
  aws.addSubnet('subnet-full', 'us-east-1a', { cluster: 'prod' }, 8000);
  aws.fail('RunInstances', 'InsufficientFreeAddressesInSubnet', {
    when: ({ SubnetId }) => SubnetId === 'subnet-full',
  });
  const nodeClassRef = { kind: 'EC2NodeClass', name: 'ec2' };
  const inZoneA = [...typed('m5.xlarge').requirements, oneOf('topology.kubernetes.io/zone', 'us-east-1a')];
  await sandbox.apply([
    ec2Class(),
    pool('first', { nodeClassRef, weight: 10, ...typed('m5.large') }),
    pool('next', { nodeClassRef, requirements: inZoneA }),
  ]);
  await sandbox.kubectl(['wait', '--for=condition=Ready', 'nodepool/first', 'nodepool/next']);
  await sandbox.apply(deployment('next', 1, { cpu: 1 }));

  expect((await outcome('next')).instance).toMatchObject({ InstanceType: 'm5.xlarge', SubnetId: 'subnet-a' });
  const refusals = (code) => aws.calls.slice(before).filter(({ error }) => error === code);
  expect(refusals('InsufficientInstanceCapacity')).toHaveLength(3);
  expect(refusals('InsufficientFreeAddressesInSubnet')).toHaveLength(1);
  aws.subnets.pop();
});

test('each boot family comes up as planned, and no join token shows anywhere', async () => {
  const secrets = {
    al2023: `#!/bin/sh\necho ${TOKEN} > /etc/token\n`,
    bottlerocket: `[settings.kubernetes]\nbootstrap-token = "${TOKEN}"\n`,
    broken: `[settings.kubernetes\nbootstrap-token = "${TOKEN}"\n`,
  };
  aws.addImage('ami-own');
  aws.parameters.set('/nodes/join', `${SCRIPT} --token ${TOKEN}\n`);
  aws.addTemplate('joins', { ImageId: 'ami-own', UserData: base64(`#!/bin/sh\njoin --token ${TOKEN}\n`) });
  const from = (key) => ({ userDataFrom: { secretKeyRef: { name: 'join', key } } });
  const bottlerocket = { amiSelectorTerms: [{ alias: 'bottlerocket@latest' }] };
  const kubelet = { maxPods: 17, kubeReserved: { cpu: '300m' } };
  const paged = { resources: { cpu: 1, 'hugepages-2Mi': '512Mi' } };
  const own = { amiSelectorTerms: [{ id: 'ami-own' }], bootstrap: 'Template' };
  const families = ['al2023', 'bottlerocket', 'template'];
  await sandbox.apply([
    {
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: { name: 'join', namespace: 'updraft-system' },
      stringData: secrets,
    },
    overlay('pages', {
      requirements: [oneOf('updraft.dev/nodepool', ...families)],
      capacity: { 'hugepages-2Mi': '1Gi' },
    }),
    ...team('al2023', { ...from('al2023'), kubelet }, paged),
    ...team('bottlerocket', { ...bottlerocket, ...from('bottlerocket'), kubelet }, paged),
    ...team('template', { ...own, userDataFrom: { ssmParameter: '/nodes/join' }, kubelet }, paged),
    ...team('none', { amiSelectorTerms: [], launchTemplate: { name: 'joins' }, bootstrap: 'None' }),
    ...team('broken', { ...bottlerocket, ...from('broken') }),
  ]);

  for (const name of families) {
    const { instance, allocatable, taints } = await outcome(name);
    expect(instance.userData.toString()).toContain(TOKEN);
    expect(allocatable).toMatchObject({ cpu: '1700m', pods: '17', 'hugepages-2Mi': '1Gi' });
    expect(taints).toContainEqual(TAINT);
  }
  const none = await outcome('none');
  expect(none.instance.input.UserData).toBeUndefined();
  expect(none.taints).toContainEqual(TAINT);
  await fleet.initialized(4);
  await sandbox
    .kubectl(['wait', '--for=condition=Ready=false', 'ec2nodeclass/broken'])
    .then(({ code }) => expect(code).toBe(0));
  expect(instancesOf('broken')).toEqual([]);

  const { stdout } = await sandbox.kubectl([
    'get',
    '-A',
    '-o',
    'json',
    'events,nodeclaims,nodepools,ec2nodeclasses,nodes,configmaps',
  ]);
  expect(stdout).toContain('TOML');
  const encoded = aws.instances.map(({ settings }) => settings.UserData);
  for (const secret of [TOKEN, ...encoded]) expect(stdout + sandbox.serveLog()).not.toContain(secret);
});

test('a lost answer and a SIGKILL buy one machine; drift and a spot interruption each replace one', async () => {
  for (const image of ['ami-old', 'ami-new']) aws.addImage(image, { Architecture: 'arm64' });
  aws.parameters.set('/nodes/image', 'ami-old');
  const version = {
    ImageId: 'ami-old',
    UserData: base64(SCRIPT),
    NetworkInterfaces: [{ DeviceIndex: 0, SubnetId: 'subnet-c', Groups: ['sg-nodes'] }],
    BlockDeviceMappings: [{ DeviceName: '/dev/xvda', Ebs: { VolumeSize: 200 } }],
    EnclaveOptions: { Enabled: false },
  };
  aws.addTemplate('workers', version);
  await sandbox.apply([
    ...team(
      'template',
      { ...NO_TERMS, launchTemplate: { name: 'workers', version: '$Latest' }, bootstrap: 'Template' },
      { resources: { cpu: 1, 'ephemeral-storage': '100Gi' } },
    ),
    ...team('image', { amiSelectorTerms: [{ ssmParameter: '/nodes/image' }], bootstrap: 'AL2023' }),
    ...team('spot', {}, { requirements: [oneOf('updraft.dev/capacity-type', 'spot')] }),
  ]);
  expect((await outcome('template')).instance).toMatchObject({
    Architecture: 'arm64',
    SubnetId: 'subnet-c',
    input: { LaunchTemplate: { Version: '1' } },
    settings: { EnclaveOptions: { Enabled: false } },
  });
  await outcome('image');
  const { instance: spot } = await outcome('spot');
  expect(spot.InstanceLifecycle).toBe('spot');

  // The next process reads the new template and parameter, and finds the lost launch's offering sold out.
  aws.loseAnswer('RunInstances');
  await sandbox.apply(team('lost', {}, typed('m5.large')));
  await until('the launch to take effect', () => instancesOf('lost').length, { interval: 10 });
  await sandbox.stopServe('SIGKILL');
  aws.soldOut.push({ instanceType: 'm5.large', zone: instancesOf('lost')[0].Placement.AvailabilityZone });
  aws.addTemplate('workers', { ...version, KeyName: 'rotated' });
  aws.parameters.set('/nodes/image', 'ami-new');
  aws.send('notices', event('EC2 Spot Instance Interruption Warning', { 'instance-id': spot.InstanceId }));
  await sandbox.startServe();

  expect((await replacement('template')).input.LaunchTemplate.Version).toBe('2');
  expect((await replacement('image')).ImageId).toBe('ami-new');
  const next = await replacement('spot');
  expect([next.InstanceType, next.SubnetId]).not.toEqual([spot.InstanceType, spot.SubnetId]);
  expect(await fleet.event('Interrupted')).toContain('spot');
  expect(aws.queues.get('notices')).toEqual([]);
  expect((await sandbox.client.get(NodePools, { name: 'spot' })).status.spotWarnings).toMatchObject([
    { instanceType: spot.InstanceType, reason: 'Reclaimed' },
  ]);
  await outcome('lost');
  await fleet.initialized(4);
  expect(aws.alive()).toHaveLength(4);
});
