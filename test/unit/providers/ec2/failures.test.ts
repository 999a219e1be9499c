import { describe, expect, test } from 'vitest';
import { ec2AttemptOf, ec2Parameters } from '../../../../lib/providers/ec2/attempt.ts';
import { MINUTE, SECOND } from '../../../../lib/runtime/clock.ts';
import { dieAtLaunch } from '../../../fakes/aws/lifecycle.ts';
import { A, cloud } from './harness.ts';
import { ec2Worker, ONLY_M5_LARGE } from './worker.ts';

const OFFERING = { instanceType: 'm5.large', zone: A, capacityType: 'on-demand' };
const unavailable = (scope) => ({
  kind: 'unavailable',
  scope,
  retryAfter: expect.any(Number),
  message: expect.any(String),
});
const misconfigured = (field) => ({ kind: 'misconfigured', field, message: expect.any(String) });

// The codes are from "Error codes for the Amazon EC2 API", and the messages from Karpenter's pkg/errors/errors.go.
test.each([
  [
    'InsufficientInstanceCapacity',
    "You've reached the limit of instances in this spread placement group.",
    unavailable({ zone: A }),
  ],
  [
    'InvalidParameterCombination',
    'The specified instance type is not eligible for Free Tier.',
    unavailable({ instanceType: 'm5.large' }),
  ],
  ['TagLimitExceeded', undefined, misconfigured('spec.tags')],
  ['SecurityGroupsPerInstanceLimitExceeded', undefined, misconfigured('spec.securityGroupSelectorTerms')],
  ['SecurityGroupsPerInterfaceLimitExceeded', undefined, misconfigured('spec.securityGroupSelectorTerms')],
  ['NetworkInterfaceLimitExceeded', undefined, unavailable({})],
  ['VolumeLimitExceeded', undefined, unavailable({})],
  ['MaxIOPSLimitExceeded', undefined, unavailable({})],
  ['PendingVerification', undefined, unavailable({})],
  ['AttachmentLimitExceeded', undefined, unavailable({ instanceType: 'm5.large' })],
  ['AuthFailure', 'Not authorized for images: [ami-1]', misconfigured('spec.amiSelectorTerms')],
  ['AuthFailure', undefined, misconfigured('spec')],
])('%s (%s) is held against what caused it', async (code, message, outcome) => {
  const { aws, offer, launch } = await cloud();
  const { request } = await offer();
  aws.fail('RunInstances', code, { message, status: code.startsWith('Insufficient') ? 500 : 400 });
  expect(await launch(request())).toEqual(outcome);
});

test('an expired request is repeated, and a subnet with no free prefix is passed over', async () => {
  const { aws, offer, launch } = await cloud();
  aws.addSubnet('subnet-spare', A, { cluster: 'prod' }, 1000);
  const { request } = await offer();
  aws.fail('RunInstances', 'RequestExpired', { times: 1 });
  aws.fail('RunInstances', 'InsufficientCidrBlocks', { times: 1 });
  expect(await launch(request())).toMatchObject({ kind: 'launched' });
  expect(aws.instances.map(({ SubnetId }) => SubnetId)).toEqual(['subnet-spare']);
});

describe('a denial', () => {
  const denial = (resource) => ({
    status: 403,
    message: `You are not authorized to perform: ec2:RunInstances on resource: arn:aws:ec2:us-east-1:1:${resource} with an explicit deny in a service control policy`,
  });

  async function families() {
    const world = await cloud();
    const { request, names } = await world.offer();
    const others = names.filter((name) => !name.startsWith('m5.') && request(name).shape);
    const types = [...new Map(others.map((name) => [name.split('.')[0], name])).values()].slice(0, 5);
    async function tryEach(all = types) {
      const kinds = [];
      for (const type of all) kinds.push((await world.launch(request(type))).kind);
      return kinds;
    }
    return { ...world, types, tryEach };
  }
  const FIFTH_BLAMES_CLASS = [...Array(4).fill('unavailable'), 'misconfigured'];

  test('of the cheapest type sends the claim on to another', async () => {
    const { aws, run, addPending, ready, claims } = await ec2Worker();
    let cheapest;
    const when = ({ InstanceType, DryRun }) => !DryRun && InstanceType === (cheapest ??= InstanceType);
    aws.fail('RunInstances', 'UnauthorizedOperation', { ...denial('instance/*'), when });
    addPending('app', 1);
    await run(15 * SECOND);
    expect([aws.instances.length, claims().length, ready().status]).toEqual([1, 1, 'True']);
    expect(aws.instances[0].InstanceType).not.toBe(cheapest);
  });

  test("is the class's fault once five families have had it", async () => {
    const { aws, tryEach } = await families();
    aws.fail('RunInstances', 'UnauthorizedOperation', denial('instance/*'));
    expect(await tryEach()).toEqual(FIFTH_BLAMES_CLASS);
  });

  test('is not the fault of a class that launches other types, until those are denied too', async () => {
    const { aws, types, tryEach } = await families();
    await tryEach(['m5.large']);
    aws.fail('RunInstances', 'UnauthorizedOperation', denial('instance/*'));
    expect(await tryEach()).toEqual(Array(5).fill('unavailable'));
    expect(await tryEach(['m5.large', ...types.slice(1)])).toEqual(FIFTH_BLAMES_CLASS);
  });

  test("of anything but the instance is the class's fault at once", async () => {
    const { aws, tryEach } = await families();
    aws.fail('RunInstances', 'UnauthorizedOperation', denial('subnet/subnet-a'));
    expect(await tryEach(['m5.large'])).toEqual(['misconfigured']);
  });
});

// The message is the one that `IsInstanceProfileNotFound` knows, in Karpenter's pkg/errors/errors.go.
test.each([
  ['a managed one is waited for', 'nodes', 3, { kind: 'launched' }, 15],
  ['a managed one is waited for no longer than a minute', 'nodes', Infinity, misconfigured('spec.role'), 60],
  ["the user's own is a fault at once", undefined, 3, misconfigured('spec.instanceProfile'), 0],
])('of instance profiles that EC2 does not know, %s', async (_, role, times, outcome, seconds) => {
  const { aws, clock, offer, provider, repeat } = await cloud();
  const request = (await offer()).request();
  const { parameters } = await provider.prepare(request);
  const message =
    'Value (x) for parameter iamInstanceProfile.name is invalid. Invalid IAM Instance Profile name';
  aws.fail('RunInstances', 'InvalidParameterValue', { message, times });
  const start = clock.now();
  const nodeClass = { ...request.nodeClass, spec: { ...request.nodeClass.spec, role } };
  expect(await repeat({ ...request, nodeClass }, parameters)).toMatchObject(outcome);
  expect(clock.now() - start).toBe(seconds * SECOND);
});

test.each([
  ['updraft-0123', ['reprepare', 'misconfigured'], 60],
  ['own', ['misconfigured'], 0],
])('a launch whose template %s is missing gives %j', async (LaunchTemplateName, expected, seconds) => {
  const { clock, offer, provider, repeat } = await cloud();
  const request = (await offer()).request();
  const attempt = ec2AttemptOf((await provider.prepare(request)).parameters);
  const LaunchTemplate = { LaunchTemplateName, Version: '1' };
  const parameters = ec2Parameters({ ...attempt, input: { ...attempt.input, LaunchTemplate } });
  const start = clock.now();
  for (const kind of expected) expect(await repeat(request, parameters)).toMatchObject({ kind });
  expect(clock.now() - start).toBe(seconds * SECOND);
});

// The reasons are from the SDK's `StateReason`.
describe('an instance that ends at launch', () => {
  const NO_KEY = 'Client.InternalError: Client error on launch';

  test.each([
    [NO_KEY, {}, 'kms:CreateGrant'],
    [
      'Client.InvalidKMSKey.InvalidState: The KMS key provided is in an incorrect state',
      {},
      'kms:CreateGrant',
    ],
    ['Client.VolumeLimitExceeded: Volume limit exceeded', {}, 'Volume limit'],
    ['Client.InvalidSnapshot.NotFound: The snapshot was not found', {}, 'snapshot'],
    ['Server.InsufficientInstanceCapacity: Insufficient capacity', OFFERING, 'Insufficient capacity'],
    ['Server.SpotInstanceTermination: Spot instance termination', OFFERING, 'Spot'],
  ])('with %s rules out %j', async (reason, scope, words) => {
    const { aws, offer, launch, provider } = await cloud();
    const { request } = await offer();
    const ids = [(await launch(request())).providerId];
    dieAtLaunch(aws, reason);
    ids.push((await launch(request())).providerId, `aws:///${A}/i-0unlisted`);
    aws.calls.length = 0;
    expect(await Promise.all(ids.map((id) => provider.bootFailure(request().nodeClass, {}, id)))).toEqual([
      undefined,
      { ...unavailable(scope), message: expect.stringContaining(words) },
      undefined,
    ]);
    expect(aws.calls).toHaveLength(1);
  });

  test('is bought less and less often, and its cause reaches the pool and the pod', async () => {
    const { aws, run, addPending, ready, told } = await ec2Worker();
    dieAtLaunch(aws, NO_KEY);
    addPending('app', 1);
    await run(10 * MINUTE);
    // Five a minute apart, and a trial two minutes later.
    expect(aws.instances).toHaveLength(6);
    for (const message of [ready().message, told('Pod', 'NoNodePlanned').at(-1)])
      expect(message).toMatch(/launches in a row failed.*Client.InternalError.*KMS key/);
  });
});

test('the wait for a turn does not count toward the time to come up', async () => {
  const { aws, api, run, addPending, told } = await ec2Worker({
    ...ONLY_M5_LARGE,
    initializationTimeout: '1m',
  });
  addPending('app', 40);
  await run(MINUTE, () => aws.instances.length === 40);
  await run(SECOND);
  const timeGiven = api.all('NodeClaim').map(({ spec, status }) => {
    const { LaunchTime } = aws.instances.find(({ InstanceId }) => status.providerID.endsWith(InstanceId));
    return Date.parse(spec.deadline) - LaunchTime;
  });
  // The last waited 17 seconds. A wait of up to 10 is not made up for.
  expect(Math.min(...timeGiven)).toBeGreaterThan(49 * SECOND);
  expect(Math.max(...timeGiven)).toBeLessThanOrEqual(MINUTE);
  await run(61 * SECOND);
  expect(told('NodeClaim', 'InitializationFailed')).toHaveLength(40);
}, 30_000);

test.each(['stopping', 'stopped'])(
  'an instance that is %s is listed as stopped, and can be ended',
  async (state) => {
    const { aws, offer, launch, provider } = await cloud();
    const { providerId } = await launch((await offer()).request());
    aws.instances[0].stopped = state;
    expect(await provider.list()).toMatchObject([{ providerId, stopped: true }]);
    await provider.terminate({ providerId });
    expect([aws.alive(), await provider.list()]).toEqual([[], []]);
  },
);
