import { readFileSync } from 'node:fs';
import {
  DeleteLaunchTemplateCommand,
  DeleteTagsCommand,
  RunInstancesCommand,
  TerminateInstancesCommand,
} from '@aws-sdk/client-ec2';
import { DeleteInstanceProfileCommand } from '@aws-sdk/client-iam';
import { GetParameterCommand } from '@aws-sdk/client-ssm';
import { afterEach, beforeEach, expect, test } from 'vitest';
import { createAwsClients } from '../../../../lib/providers/ec2/clients.ts';
import { systemClock } from '../../../../lib/runtime/clock.ts';
import { tagList } from '../../../fakes/aws/account.ts';
import { FakeAws } from '../../../fakes/aws/server.ts';
import { ec2Provider, enforcePolicy, requestsFor, shippedPolicy } from '../../../support/ec2.ts';

let aws;

beforeEach(async () => {
  aws = await FakeAws.start();
});
afterEach(() => aws.stop());

test('the policy allows every call that the provider makes, and no action besides', async () => {
  enforcePolicy(aws, 'ours');
  aws.addCluster('ours', 'a certificate');
  aws.addTemplate('workers', { KeyName: 'operators', SecurityGroupIds: ['sg-nodes'] });
  aws.addPlacementGroup('close', 'cluster');
  aws.addReservation('cr-paid', 'm5.large', 'us-east-1a', 1);
  aws.subnet('subnet-c').VpcId = 'vpc-2';
  aws.parameters.set('/nodes/boot', '#!/bin/sh\n');
  aws.send('notices', 'noise');
  const provider = ec2Provider(aws, 'ours', { client: {}, launches: true }, { isEks: true });
  const request = await requestsFor(provider, {
    role: 'nodes',
    instanceProfile: undefined,
    launchTemplate: { name: 'workers' },
    additionalNetworkInterfaces: [{}],
    placementGroupSelector: { name: 'close' },
    capacityReservationSelectorTerms: [{ id: 'cr-paid' }],
    userDataFrom: { ssmParameter: '/nodes/boot' },
    blockDeviceMappings: [{ deviceName: '/dev/xvdb', rootVolume: true, ebs: { snapshotID: 'snap-images' } }],
  });
  for (const capacityType of ['reserved', 'spot', 'on-demand']) {
    const launching = request({ capacityType, zone: 'us-east-1a' });
    await provider.launch(launching, (await provider.prepare(launching)).parameters);
  }
  const nothing = { nodeClasses: [], parameters: [] };
  const machines = await provider.list(nothing);
  expect(machines).toHaveLength(3);
  await provider.release(machines[0]);
  for (const machine of machines) await provider.terminate(machine);
  await provider.receiveNotices(async () => {}, new AbortController().signal);
  expect(aws.alive()).toHaveLength(1);
  aws.terminate(aws.alive()[0]);
  await provider.sweep(nothing);

  expect(aws.calls.filter(({ error = 'DryRunOperation' }) => error !== 'DryRunOperation')).toEqual([]);
  const needed = aws.calls.flatMap(({ needs }) => needs).map(({ action }) => action);
  expect(new Set(shippedPolicy('ours').Statement.flatMap(({ Action }) => Action))).toEqual(new Set(needed));
});

test('the policy fits in a managed policy, with the longest cluster name, and names no one partition', () => {
  expect(JSON.stringify(shippedPolicy('c'.repeat(100))).length).toBeLessThan(6144);
  expect(
    readFileSync(new URL('../../../../deploy/iam/ec2-policy.json', import.meta.url), 'utf8'),
  ).not.toContain('arn:aws');
});

test("the policy keeps Updraft from others' machines, tags, templates, roles, profiles and parameters", async () => {
  const { ec2, iam, ssm } = createAwsClients(aws.settings, systemClock);
  const run = (cluster, role = 'nodes') =>
    new RunInstancesCommand({
      MinCount: 1,
      MaxCount: 1,
      ImageId: 'ami-al2023x86',
      InstanceType: 'm5.large',
      SubnetId: 'subnet-a',
      IamInstanceProfile: { Name: role },
      TagSpecifications: ['instance', 'volume', 'network-interface'].map((ResourceType) => ({
        ResourceType,
        Tags: tagList(cluster ? { 'updraft.dev/cluster': cluster } : { team: 'web' }),
      })),
    });
  const { Instances } = await ec2.send(run('theirs'));
  enforcePolicy(aws, 'ours');

  aws.addRole('admin');
  aws.addProfile('admin', 'admin');
  const Resources = [(await ec2.send(run('ours'))).Instances[0].InstanceId];
  const untag = [[{ Key: 'team' }], undefined].map((Tags) => new DeleteTagsCommand({ Resources, Tags }));
  const deleteTemplate = new DeleteLaunchTemplateCommand({
    LaunchTemplateId: aws.addTemplate('own', {}).LaunchTemplateId,
  });
  const terminate = new TerminateInstancesCommand({ InstanceIds: [Instances[0].InstanceId] });
  for (const command of [
    terminate,
    ...untag,
    deleteTemplate,
    run('theirs'),
    run(undefined),
    run('ours', 'admin'),
  ]) {
    await expect(ec2.send(command)).rejects.toMatchObject({ name: 'UnauthorizedOperation' });
  }
  await expect(
    iam.send(new DeleteInstanceProfileCommand({ InstanceProfileName: 'nodes' })),
  ).rejects.toMatchObject({ name: 'AccessDenied' });
  await expect(ssm.send(new GetParameterCommand({ Name: '/billing/key' }))).rejects.toMatchObject({
    name: 'AccessDeniedException',
  });
});
