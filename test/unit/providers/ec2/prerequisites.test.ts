import { describe, expect, test } from 'vitest';
import { HOUR, MINUTE } from '../../../../lib/runtime/clock.ts';
import { enforcePolicy } from '../../../support/ec2.ts';
import { cloud, EFA, FROM_TEMPLATE, MULTUS, nodeClassOf, places, SERVING } from './harness.ts';

const NO_PROFILE = { instanceProfile: undefined };
const ROLE = { ...NO_PROFILE, role: 'nodes' };
const NOTHING = { nodeClasses: [], parameters: [] };

async function serving(without?) {
  const all = await cloud(SERVING);
  enforcePolicy(all.aws, 'ours', without);
  const managed = () => all.aws.profiles.filter(({ Path }) => Path !== '/');
  return { ...all, managed };
}

// nodeadm's internal/api/status.go calls EC2 with the node's role, and the kubelet's token is signed with it.
describe('an EKS image with no role', () => {
  const BOTTLEROCKET = { ...NO_PROFILE, amiSelectorTerms: [{ alias: 'bottlerocket@latest' }] };

  test.each([NO_PROFILE, BOTTLEROCKET, { ...NO_PROFILE, launchTemplate: { name: 'bare' } }])(
    'is not Ready: %j',
    async (spec) => {
      const { aws, resolve } = await serving();
      aws.addTemplate('bare', { KeyName: 'operators' });
      expect(await resolve(spec)).toMatchObject({ kind: 'misconfigured', field: 'spec.role' });
    },
  );

  test("is Ready with its template's profile, or with a bootstrap token", async () => {
    const { aws, resolve } = await serving();
    aws.addTemplate('own', { IamInstanceProfile: { Name: 'nodes' } });
    expect((await resolve({ ...NO_PROFILE, launchTemplate: { name: 'own' } })).status.instanceProfile).toBe(
      'nodes',
    );
    const userData = '[settings.kubernetes]\nbootstrap-token = "abcdef.0123456789abcdef"';
    expect((await resolve({ ...BOTTLEROCKET, userData })).kind).toBe('resolved');
  });

  test('is planned with a warning', async () => {
    const { environment, resolve } = await cloud();
    expect((await resolve(NO_PROFILE)).kind).toBe('resolved');
    expect(environment.warnings).toContainEqual(expect.stringContaining('cannot join without an IAM role'));
  });
});

describe('role', () => {
  test('gives one profile, however many replicas make it at once, and nodes get it', async () => {
    const { aws, restart, managed, offer, sent } = await serving();
    const resolutions = await Promise.all(
      [1, 2, 3].map(() => restart().resolve(nodeClassOf(ROLE), undefined)),
    );
    expect(resolutions.map(({ kind }) => kind)).toEqual(['resolved', 'resolved', 'resolved']);
    expect(managed()).toMatchObject([{ Path: '/updraft/us-east-1/ours/', Roles: [{ RoleName: 'nodes' }] }]);
    await sent((await offer(ROLE)).request());
    expect(aws.instances[0].IamInstanceProfile.Arn).toBe(managed()[0].Arn);
  });

  test('is Ready while EC2 has yet to learn of the profile, and its first launch waits for that', async () => {
    const { aws, offer, launch } = await serving();
    aws.profileLag = 8000;
    expect((await launch((await offer(ROLE)).request())).kind).toBe('launched');
  });

  test('completes a profile that a kill left empty', async () => {
    const { aws, resolve, managed } = await serving();
    aws.fail('AddRoleToInstanceProfile', 'ValidationError', { times: 1 });
    await expect(resolve(ROLE)).rejects.toThrow('as the test asked');
    await resolve(ROLE);
    expect(managed()).toMatchObject([{ Roles: [{ RoleName: 'nodes' }] }]);
  });

  test('may be under a path, and is named when it is missing or may not be passed', async () => {
    const { aws, resolve } = await serving();
    aws.roles = [];
    expect(await resolve(ROLE)).toMatchObject({
      field: 'spec.role',
      message: expect.stringContaining('cannot be found'),
    });
    aws.addRole('nodes', '/platform/eks/');
    aws.addRole('admin');
    expect((await resolve(ROLE)).kind).toBe('resolved');
    expect(await resolve({ ...ROLE, role: 'admin' })).toMatchObject({
      field: 'spec.role',
      message: expect.stringContaining('iam:PassRole'),
    });
  });

  test('makes nothing when a tool reads the class', async () => {
    const { aws, resolve } = await cloud({ client: {} });
    expect((await resolve(ROLE)).status.instanceProfile).toMatch(/^updraft_nodes_/);
    expect(aws.calls.filter(({ action }) => !/^(Describe|Get)/.test(action))).toEqual([]);
  });

  test("has its profile collected once no class names it and no instance has it, and nobody else's", async () => {
    const { aws, provider, restart, managed, offer, sent } = await serving();
    aws.addProfile('theirs', 'nodes', '/updraft/us-east-1/ours-too/');
    const { request } = await offer(ROLE);
    await provider.sweep({ ...NOTHING, nodeClasses: [nodeClassOf(ROLE)] });
    await sent(request());
    await provider.release((await provider.list(NOTHING))[0]);
    await provider.sweep(NOTHING);
    expect(managed()).toHaveLength(2);
    aws.terminate(aws.instances[0]);
    await restart().sweep(NOTHING);
    expect(aws.profiles.map(({ InstanceProfileName }) => InstanceProfileName)).toEqual(['nodes', 'theirs']);
  });
});

test('a cluster that uses neither roles nor copies needs no permission for them, and is asked only once', async () => {
  const { aws, provider } = await serving(['iam:ListInstanceProfiles', 'ec2:DescribeLaunchTemplates']);
  for (const _ of [1, 2, 3]) expect(await provider.sweep(NOTHING)).toEqual([]);
  expect(aws.calls).toHaveLength(2);
});

// The SDK's RunInstancesRequest: beside interfaces, security groups belong inside each interface.
describe('a template with vpc_security_group_ids', () => {
  const DATA = {
    ImageId: 'ami-al2023x86',
    SecurityGroupIds: ['sg-nodes'],
    KeyName: 'operators',
    UserData: btoa('#!/bin/sh\njoin'),
  };

  async function withTemplate(data = DATA, without?) {
    const all = await serving(without);
    const own = all.aws.addTemplate('own', data);
    const copies = () => all.aws.templates.filter((each) => each !== own);
    return { ...all, own, copies };
  }

  test('launches plain nodes itself', async () => {
    const { own, copies, offer, sent } = await withTemplate();
    expect((await sent((await offer(FROM_TEMPLATE)).request())).LaunchTemplate.LaunchTemplateId).toBe(
      own.LaunchTemplateId,
    );
    expect(copies()).toEqual([]);
  });

  test.each([
    [{}, 'p4d.24xlarge', 'efa', ['0/0 efa', '1/1 efa', '2/1 efa', '3/1 efa']],
    [{ additionalNetworkInterfaces: [{}] }, 'm5.large', undefined, ['0/0 interface', '0/1 interface']],
    [{ associatePublicIPAddress: false }, 'm5.large', undefined, ['0/0 interface']],
  ])(
    'gets its interfaces through one copy, and is never changed: %j',
    async (spec, type, variant, layout) => {
      const { aws, own, copies, offer, sent } = await withTemplate();
      const before = structuredClone(own);
      const { request } = await offer({ ...FROM_TEMPLATE, ...spec });
      const [input] = await Promise.all([1, 2, 3].map(() => sent(request(type, { variant }))));
      expect(places(input)).toEqual(layout);
      expect(input.NetworkInterfaces.map(({ Groups }) => Groups)).toEqual(layout.map(() => ['sg-nodes']));
      expect(aws.instances[0].settings).toMatchObject({ KeyName: 'operators', UserData: DATA.UserData });
      expect([own, copies().length]).toEqual([before, 1]);
    },
  );

  test('works with groups by name too, and its user data is not copied where Updraft sends its own', async () => {
    const { copies, offer, sent } = await withTemplate({
      ...DATA,
      SecurityGroupIds: undefined,
      SecurityGroups: ['nodes'],
    });
    const input = await sent(
      (await offer({ ...FROM_TEMPLATE, bootstrap: 'AL2023', instanceProfile: 'nodes' })).request(),
    );
    expect(input.NetworkInterfaces[0].Groups).toEqual(['sg-nodes']);
    expect(copies()[0].versions[0]).not.toHaveProperty('UserData');
  });

  test('has a copy for each version, kept while a claim needs it and made again if it goes', async () => {
    const { aws, provider, restart, copies, offer, repeat } = await withTemplate();
    async function launch() {
      const request = (await offer({ ...FROM_TEMPLATE, additionalNetworkInterfaces: [MULTUS] })).request();
      const { parameters } = await provider.prepare(request);
      expect((await repeat(request, parameters)).kind).toBe('launched');
      return parameters;
    }
    await launch();
    aws.addTemplate('own', { ...DATA, KeyName: 'others' });
    const second = await launch();
    expect(copies()).toHaveLength(2);
    await restart().sweep({ ...NOTHING, parameters: [second] });
    expect(copies().map(({ versions }) => versions[0].KeyName)).toEqual(['others']);
    await provider.sweep(NOTHING);
    expect(copies()).toEqual([]);
    await launch();
  });

  test('still launches plain nodes under a policy that allows no copy, and says what is missing', async () => {
    const { offer, resolve, sent } = await withTemplate(DATA, ['ec2:CreateLaunchTemplate']);
    const { resolved, request } = await offer(FROM_TEMPLATE);
    await sent(request());
    expect(resolved.instanceTypes.filter(({ capacity }) => capacity[EFA])).toEqual([]);
    expect(resolved.notes).toContainEqual(
      expect.stringMatching(/no EFA is offered.*ec2:CreateLaunchTemplate/),
    );
    expect(await resolve({ ...FROM_TEMPLATE, additionalNetworkInterfaces: [MULTUS] })).toMatchObject({
      field: 'spec.launchTemplate',
    });
  });
});

describe('a dry run', () => {
  const deny = (aws, words, when) =>
    aws.fail('RunInstances', 'UnauthorizedOperation', {
      status: 403,
      dryRun: true,
      when,
      message: `User: u is not authorized to perform: ec2:RunInstances on resource: arn:aws:ec2:us-east-1:1:instance/* ${words}`,
    });

  test('launches nothing, and is repeated only now and then', async () => {
    const { aws, clock, resolve } = await serving();
    for (const pause of [MINUTE, HOUR, 0]) {
      await resolve();
      await clock.advance(pause);
    }
    expect([aws.dryRuns('RunInstances').length, aws.instances]).toEqual([2, []]);
  });

  test.each([
    ['ec2:RunInstances', 'spec'],
    ['ec2:CreateTags', 'spec'],
    ['iam:PassRole', 'spec.instanceProfile'],
  ])('finds that %s is missing, and then that it was granted', async (action, field) => {
    const { aws, resolve } = await serving([action]);
    expect(await resolve()).toMatchObject({
      kind: 'misconfigured',
      field,
      message: expect.stringContaining(action),
    });
    enforcePolicy(aws, 'ours');
    expect((await resolve()).kind).toBe('resolved');
  });

  test('finds a profile that does not exist', async () => {
    const { resolve } = await serving();
    expect(await resolve({ instanceProfile: 'nodse' })).toMatchObject({ field: 'spec.instanceProfile' });
  });

  test('does not stop a class for what an organisation denies some types', async () => {
    const { aws, resolve } = await serving();
    deny(
      aws,
      'with an explicit deny in a service control policy.',
      ({ InstanceType }) => !InstanceType.startsWith('p5'),
    );
    expect((await resolve()).notes).toContainEqual(expect.stringContaining('it may allow other types'));
  });

  test('goes on through the families until it finds one that the policy allows', async () => {
    const { aws, resolve } = await serving();
    deny(
      aws,
      'because no identity-based policy allows it.',
      ({ InstanceType }) => !InstanceType.startsWith('p5'),
    );
    const kinds = [];
    for (let round = 0; round < 6; round++) kinds.push((await resolve()).kind);
    expect([kinds[0], kinds.at(-1)]).toEqual(['misconfigured', 'resolved']);
  });

  test('keeps a class Ready across a restart if the policy allows a type that the cluster runs', async () => {
    const { aws, restart, offer, sent } = await serving();
    await sent((await offer()).request('p4d.24xlarge'));
    const isOther = ({ InstanceType }) => InstanceType !== 'p4d.24xlarge';
    deny(aws, 'because no identity-based policy allows it.', isOther);
    expect((await restart().resolve(nodeClassOf(), undefined)).kind).toBe('resolved');
    deny(aws, 'because no identity-based policy allows it.', () => true);
    expect((await restart().resolve(nodeClassOf(), undefined)).kind).toBe('misconfigured');
  });

  test('has the volumes of a template that is yet to be copied, for a policy on them', async () => {
    const { aws, resolve } = await serving();
    const BlockDeviceMappings = [{ DeviceName: '/dev/xvda', Ebs: { Encrypted: true } }];
    aws.addTemplate('own', { ImageId: 'ami-al2023x86', SecurityGroupIds: ['sg-nodes'], BlockDeviceMappings });
    aws.fail('RunInstances', 'UnauthorizedOperation', {
      status: 403,
      dryRun: true,
      when: (input) => !input.LaunchTemplate && !input.BlockDeviceMappings?.[0].Ebs.Encrypted,
      message: 'not authorized on resource: arn:aws:ec2:us-east-1:1:volume/* with an explicit deny',
    });
    expect((await resolve({ ...FROM_TEMPLATE, associatePublicIPAddress: false })).kind).toBe('resolved');
  });

  test.each(['RequestLimitExceeded', 'InsufficientInstanceCapacity', 'InternalError'])(
    'does not hold %s against the class',
    async (code) => {
      const { aws, resolve } = await serving();
      aws.fail('RunInstances', code, { status: 500, dryRun: true });
      expect((await resolve()).kind).toBe('resolved');
    },
  );
});
