import { readFileSync } from 'node:fs';
import { EC2 } from '@aws-sdk/client-ec2';
import { SSM } from '@aws-sdk/client-ssm';
import { expect, test } from 'vitest';
import { OWNER, REGION, tagList } from '../../../../fakes/aws/account.ts';
import { judge } from '../../../../fakes/aws/iam.ts';
import { shippedPolicy } from '../../../../support/ec2.ts';
import { account, bakeOn, BOTTLEROCKET, partsOf } from './harness.ts';

const VALUES = {
  PARTITION: 'aws',
  REGION,
  ACCOUNT: OWNER,
  BUILDER_ROLE: 'updraft-bake',
  PARAMETER_PATH: 'nodes',
};
const textOf = (name) =>
  readFileSync(new URL(`../../../../../deploy/iam/ec2-${name}-policy.json`, import.meta.url), 'utf8');
const policy = (name) => JSON.parse(textOf(name).replace(/\$\{(\w+)\}/g, (_, key) => VALUES[key]));
const actionsOf = ({ Statement }) => new Set(Statement.flatMap(({ Action }) => Action));

function enforce(aws) {
  const shipped = policy('bake');
  aws.permits = (call) => judge(aws, shipped, call);
}

test("the caller's policy allows every call of a bake, and no action besides", async () => {
  const aws = await account();
  enforce(aws);
  aws.addTemplate('workers', {});
  aws.subnet('subnet-c').VpcId = 'vpc-2';
  aws.parameters.set('/nodes/boot', '#!/bin/sh\n');
  const al2023 = { launchTemplate: { name: 'workers' }, userDataFrom: { ssmParameter: '/nodes/boot' } };
  for (const spec of [al2023, BOTTLEROCKET]) {
    aws.capturesFail = true;
    await expect(bakeOn(aws, spec)).rejects.toThrow(/failed/);
    aws.capturesFail = false;
    await bakeOn(aws, spec);
  }
  expect(aws.calls.filter(({ error }) => error)).toEqual([]);
  expect(actionsOf(policy('bake'))).toEqual(
    new Set(aws.calls.flatMap(({ needs }) => needs).map(({ action }) => action)),
  );
});

test("the caller's policy keeps it from nodes, their role, others' images, and finished results", async () => {
  const aws = await account();
  const [ec2, ssm] = [new EC2(aws.settings), new SSM(aws.settings)];
  const tagged = (tags, ...kinds) => ({
    TagSpecifications: kinds.map((ResourceType) => ({ ResourceType, Tags: tagList(tags) })),
  });
  const run = (tags, Name = 'updraft-bake') =>
    ec2.runInstances({
      MinCount: 1,
      MaxCount: 1,
      ImageId: 'ami-al2023x86',
      InstanceType: 'm5.large',
      SubnetId: 'subnet-a',
      IamInstanceProfile: { Name },
      ...tagged(tags, 'instance', 'volume', 'network-interface'),
    });
  const [ours, ofNode] = [{ 'updraft.dev/bake': 'x' }, { 'updraft.dev/cluster': 'ours' }];
  const [{ InstanceId, BlockDeviceMappings }] = (await run(ofNode, 'nodes')).Instances;
  enforce(aws);
  const [ImageId, SnapshotId] = partsOf(aws, (await bakeOn(aws)).id);
  const [builder] = (await run(ours)).Instances;

  for (const call of [
    () => run({ team: 'web' }),
    () => run({ ...ours, ...ofNode }),
    () => run(ours, 'nodes'),
    () => ec2.terminateInstances({ InstanceIds: [InstanceId] }),
    () => ssm.sendCommand({ InstanceIds: [InstanceId], DocumentName: 'AWS-RunShellScript' }),
    () => ec2.createImage({ InstanceId, Name: 'copy', ...tagged(ours, 'image', 'snapshot') }),
    () => ec2.createSnapshot({ VolumeId: BlockDeviceMappings[0].Ebs.VolumeId, ...tagged(ours, 'snapshot') }),
    () => ec2.modifyInstanceAttribute({ InstanceId, InstanceInitiatedShutdownBehavior: { Value: 'stop' } }),
    () =>
      ec2.modifyInstanceAttribute({ InstanceId: builder.InstanceId, DisableApiTermination: { Value: true } }),
    () => ec2.createTags({ Resources: [InstanceId], Tags: tagList(ours) }),
    () => ec2.createTags({ Resources: [ImageId], Tags: tagList({ team: 'web' }) }),
    () => ec2.deregisterImage({ ImageId: 'ami-al2023x86' }),
    () => ec2.deregisterImage({ ImageId }),
    () => ec2.deleteSnapshot({ SnapshotId }),
  ])
    await expect(call(), String(call)).rejects.toThrow(/not authorized/);
});

test.each(['bake', 'builder'])(
  'the %s policy fits in a managed policy, and names no one partition',
  (name) => {
    expect(JSON.stringify(policy(name)).length).toBeLessThan(6144);
    expect(textOf(name)).not.toContain('arn:aws');
  },
);

test("the builder can read no parameter and call no EC2 action, and serve's policy has none of a bake's own", () => {
  const ofBuilder = [...actionsOf(policy('builder'))];
  expect(ofBuilder.filter((action) => !/^(ec2messages|ssmmessages|ecr):/.test(action))).toEqual([
    'ssm:UpdateInstanceInformation',
  ]);
  expect(
    [...actionsOf(shippedPolicy('ours'))].filter((action) => /Command|Snapshot|Image$/.test(action)),
  ).toEqual([]);
});
