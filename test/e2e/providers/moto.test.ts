// moto has EC2's whole catalog and its own idea of the wire format. It ignores tokens, interface rules and
// capacity, which test/fakes/aws covers.
import { EC2 } from '@aws-sdk/client-ec2';
import { IAM } from '@aws-sdk/client-iam';
import { SQS } from '@aws-sdk/client-sqs';
import { SSM } from '@aws-sdk/client-ssm';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { event, tagList } from '../../fakes/aws/account.ts';
import { isEfa } from '../../fakes/aws/interfaces.ts';
import { CREDENTIALS } from '../../fakes/aws/server.ts';
import { installDefinitions } from '../../../lib/sandbox/install.ts';
import { systemClock } from '../../../lib/runtime/clock.ts';
import { Inventory } from '../../../lib/providers/ec2/bake/inventory.ts';
import { pod, pool } from '../../support/builders.ts';
import { startTestControlPlane } from '../../support/control-plane.ts';
import { ec2Class, ec2Provider, requestsFor, updraftAt } from '../../support/ec2.ts';
import { IMAGE, startMoto } from '../../support/moto.ts';

// moto offers p6-b300 in no other.
const REGION = 'us-west-2';
const SPEC = {
  amiSelectorTerms: [{ ssmParameter: '/nodes/image' }],
  launchTemplate: { name: 'workers', version: '$Latest' },
  bootstrap: 'Template',
  userData: '#!/bin/sh\njoin --token abcdef.0123456789abcdef @@updraft.kubeletFlags@@',
  instanceProfile: undefined,
};

let moto, settings;

beforeAll(async () => {
  moto = await startMoto();
  settings = { region: REGION, endpoint: moto.endpoint, credentials: CREDENTIALS, requestTimeout: 120_000 };
  const ec2 = new EC2(settings);
  const prod = (ResourceType) => ({
    TagSpecifications: [{ ResourceType, Tags: tagList({ cluster: 'prod' }) }],
  });
  const { VpcId } = (await ec2.createVpc({ CidrBlock: '10.0.0.0/16' })).Vpc;
  for (const [index, letter] of ['a', 'b', 'c', 'd'].entries()) {
    const place = { VpcId, CidrBlock: `10.0.${index}.0/24`, AvailabilityZone: REGION + letter };
    await ec2.createSubnet({ ...place, ...prod('subnet') });
  }
  await ec2.createSecurityGroup({
    VpcId,
    GroupName: 'nodes',
    Description: 'nodes',
    ...prod('security-group'),
  });
  await new SSM(settings).putParameter({ Name: '/nodes/image', Type: 'String', Value: IMAGE.ami_id });
  const template = (HttpTokens) => ({
    LaunchTemplateName: 'workers',
    LaunchTemplateData: { MetadataOptions: { HttpTokens } },
  });
  await ec2.createLaunchTemplate(template('optional'));
  await ec2.createLaunchTemplateVersion(template('required'));
});
afterAll(() => moto?.stop());

test('plan --show-launch prints the RunInstances input, with every EFA of a type', async () => {
  const efas = {
    'dl1.24xlarge': 4,
    'p4d.24xlarge': 4,
    'p5.48xlarge': 32,
    'p6-b300.48xlarge': 16,
    'trn1.32xlarge': 8,
    'trn1n.32xlarge': 16,
  };
  const { code, stdout, stderr } = await updraftAt(
    moto.endpoint,
    ['plan', '-f', '-', '-o', 'json', '--show-launch'],
    [
      ec2Class({ ...SPEC, efa: { mode: 'Always' } }),
      pool('efa', { nodeClassRef: { kind: 'EC2NodeClass', name: 'ec2' } }),
      ...Object.keys(efas).map((type) =>
        pod(type, { cpu: 1 }, { nodeSelector: { 'node.kubernetes.io/instance-type': type } }),
      ),
    ],
    { AWS_REGION: REGION },
  );
  expect(code, stdout.slice(-2000) + stderr).toBe(0);
  const { nodes, warnings } = JSON.parse(stdout);
  const launched = nodes.map(({ launch }) => [
    launch.InstanceType,
    launch.NetworkInterfaces.filter(isEfa).length,
  ]);
  expect(Object.fromEntries(launched)).toEqual(efas);
  for (const { launch, instanceType, allocatable } of nodes) {
    expect(launch).toMatchObject({
      ImageId: IMAGE.ami_id,
      LaunchTemplate: { Version: '2' },
      MinCount: 1,
      MaxCount: 1,
    });
    expect(allocatable['vpc.amazonaws.com/efa']).toBe(String(efas[instanceType]));
    expect(Math.max(...launch.NetworkInterfaces.map(({ DeviceIndex }) => DeviceIndex))).toBeLessThanOrEqual(
      1,
    );
  }
  const podsOf = (type) => nodes.find(({ instanceType }) => instanceType === type).allocatable.pods;
  expect(['p4d.24xlarge', 'p5.48xlarge', 'trn1.32xlarge'].map(podsOf)).toEqual(['737', '100', '247']);
  expect(stdout).not.toContain('0123456789abcdef');
  // moto has no price list.
  expect(warnings).toContainEqual(expect.stringContaining('built-in prices'));
});

test("a role gets a profile, a template's groups get a copy, which is collected", async () => {
  const [ec2, iam] = [new EC2(settings), new IAM(settings)];
  await iam.createRole({ RoleName: 'nodes', AssumeRolePolicyDocument: '{}' });
  const { SecurityGroups } = await ec2.describeSecurityGroups({
    Filters: [{ Name: 'group-name', Values: ['nodes'] }],
  });
  await ec2.createLaunchTemplate({
    LaunchTemplateName: 'terraform',
    LaunchTemplateData: { SecurityGroupIds: [SecurityGroups[0].GroupId] },
  });
  const provider = ec2Provider({ settings }, 'copying', { client: {}, launches: true });
  const spec = {
    ...SPEC,
    role: 'nodes',
    launchTemplate: { name: 'terraform' },
    additionalNetworkInterfaces: [{}],
  };
  const request = (await requestsFor(provider, spec))();
  const { parameters } = await provider.prepare(request);
  const { providerId } = await provider.launch(request, parameters);
  const made = async () => [
    (await iam.listInstanceProfiles({})).InstanceProfiles.map(({ Roles }) => Roles[0].RoleName),
    (await ec2.describeLaunchTemplates({})).LaunchTemplates.map(({ LaunchTemplateName }) =>
      LaunchTemplateName.slice(0, 8),
    ),
  ];
  expect(await made()).toEqual([['nodes'], ['workers', 'terrafor', 'updraft-']]);

  await provider.terminate({ providerId, parameters });
  // moto cannot find instances by their profile, so the class keeps that.
  await provider.sweep({ nodeClasses: [request.nodeClass], parameters: [] });
  expect(await made()).toEqual([['nodes'], ['workers', 'terrafor']]);
});

test('a machine is launched, found by its tags, and ended by its own cluster only', async () => {
  const [ours, theirs] = ['ours', 'theirs'].map((cluster) => ec2Provider({ settings }, cluster));
  const launching = (await requestsFor(ours, SPEC))();
  const outcome = await ours.launch(launching, (await ours.prepare(launching)).parameters);
  expect(outcome).toMatchObject({ providerId: expect.stringMatching(`^aws:///${launching.shape.zone}/i-`) });
  const list = (provider) => provider.list({ nodeClasses: [], parameters: [] });

  expect(await list(theirs)).toEqual([]);
  expect(await theirs.terminate(outcome)).toBe('gone');
  expect(await list(ours)).toMatchObject([{ providerId: outcome.providerId, claim: launching.claim }]);
  await ours.terminate(outcome);
  expect(await list(ours)).toEqual([]);
});

// moto runs no commands, so it can show only how a bake's leftovers are found and removed.
test("a bake's clean-up removes its builder and unfinished image, and keeps a finished snapshot", async () => {
  const ec2 = new EC2(settings);
  const inventory = new Inventory(
    ec2,
    { ...systemClock, after: (_delay, action) => systemClock.after(0, action) },
    'gpu',
  );
  const owned = (ResourceType) => ({
    TagSpecifications: [{ ResourceType, Tags: tagList({ 'updraft.dev/bake': 'gpu' }) }],
  });
  const launch = { ImageId: IMAGE.ami_id, MinCount: 1, MaxCount: 1, ...owned('instance') };
  await ec2.runInstances(launch);
  const [{ InstanceId, BlockDeviceMappings }] = await inventory.builders();
  await ec2.createImage({ InstanceId, Name: 'unfinished', ...owned('image') });
  const ofVolume = { VolumeId: BlockDeviceMappings[0].Ebs.VolumeId, ...owned('snapshot') };
  const [{ SnapshotId }] = [await ec2.createSnapshot(ofVolume), await ec2.createSnapshot(ofVolume)];
  await inventory.keep([SnapshotId]);
  expect(await inventory.images()).toHaveLength(1);

  await inventory.cleanUp(() => {});
  expect([...(await inventory.builders()), ...(await inventory.images())]).toEqual([]);
  expect(await inventory.snapshots()).toMatchObject([{ SnapshotId }]);
});

test('an interruption is read from SQS, and deleted', async () => {
  const sqs = new SQS(settings);
  const { QueueUrl } = await sqs.createQueue({ QueueName: 'notices' });
  const warning = event('EC2 Spot Instance Interruption Warning', { 'instance-id': 'i-1' });
  await sqs.sendMessage({ QueueUrl, MessageBody: JSON.stringify(warning) });
  const notices = [];
  await ec2Provider({ settings }).receiveNotices(
    async (notice) => void notices.push(notice),
    new AbortController().signal,
  );
  expect(notices).toMatchObject([{ machineId: 'i-1', reclaimsCapacity: true }]);
  const { Attributes } = await sqs.getQueueAttributes({ QueueUrl, AttributeNames: ['All'] });
  expect(Attributes).toMatchObject({
    ApproximateNumberOfMessages: '0',
    ApproximateNumberOfMessagesNotVisible: '0',
  });
});

test("a whole region's catalog says that it needs a server-side apply, and the API server takes it", async () => {
  const { stdout, stderr } = await updraftAt(moto.endpoint, ['catalog'], '', { AWS_REGION: REGION });
  expect(stderr).toContain('add --server-side');
  const plane = await startTestControlPlane();
  onTestFinished(() => plane.stop());
  await installDefinitions(plane.client, systemClock);
  expect(await plane.kubectl(['apply', '--server-side', '-f', '-'], stdout)).toMatchObject({
    code: 0,
    stderr: '',
  });
});
