import { describe, expect, test } from 'vitest';
import { MINUTE } from '../../../../lib/runtime/clock.ts';
import { A, cloud, MULTUS, userDataIn } from './harness.ts';

const SECRET = { userDataFrom: { secretKeyRef: { name: 'join', key: 'script' } } };

/** A launch that took effect, but whose answer was lost and whose instance is not yet listed. */
async function unanswered(spec = {}) {
  const world = await cloud();
  const { aws, provider, offer, environment } = world;
  environment.secrets.set('join', '#!/bin/sh\njoin hunter2');
  const request = (await offer(spec)).request();
  const { parameters } = await provider.prepare(request);
  aws.readLag = 20_000;
  aws.loseAnswer('RunInstances', { reset: true });
  expect(await provider.launch(request, parameters)).toMatchObject({ kind: 'unknown' });
  const launched = { kind: 'launched', providerId: `aws:///${A}/${aws.instances[0].InstanceId}` };
  return { ...world, request, parameters, launched };
}

describe('a lost answer', () => {
  test('is settled by a repeat that asks the same, although the class has since changed', async () => {
    const { aws, request, parameters, repeat, restart, launched } = await unanswered();
    const spec = { ...request.nodeClass.spec, tags: { a: 'b' }, subnetSelectorTerms: [{ id: 'subnet-b' }] };
    expect(
      await repeat({ ...request, nodeClass: { ...request.nodeClass, spec } }, parameters, restart()),
    ).toEqual(launched);
    const [first, second] = aws.callsTo('RunInstances');
    expect(second.input).toEqual(first.input);
    expect(aws.instances).toHaveLength(1);
  });

  test('is settled by a read when a new join token makes the repeat differ', async () => {
    const { aws, clock, environment, request, parameters, repeat, launched } = await unanswered(SECRET);
    environment.secrets.set('join', '#!/bin/sh\njoin other');
    expect(await repeat(request, parameters)).toMatchObject({ kind: 'unknown' });
    expect(aws.calls.at(-1).error).toBe('IdempotentParameterMismatch');
    await clock.advance(aws.readLag);
    expect(await repeat(request, parameters)).toEqual(launched);
  });

  test.each([
    ['InsufficientInstanceCapacity', 500],
    ['InsufficientFreeAddressesInSubnet', 400],
    ['UnauthorizedOperation', 403],
  ])('is not hidden by %s for the repeat, even after a restart', async (code, status) => {
    const { aws, request, parameters, repeat, restart, launched } = await unanswered();
    aws.fail('RunInstances', code, { status });
    expect(await repeat(request, parameters, restart())).toEqual(launched);
  });

  test('is not hidden by a Secret that has since gone', async () => {
    const { environment, request, parameters, repeat, launched } = await unanswered(SECRET);
    environment.secrets.clear();
    expect(await repeat(request, parameters)).toEqual(launched);
  });

  test('leaves no machine when its claim is deleted before the instance is listed', async () => {
    const { aws, clock, request, parameters, restart } = await unanswered();
    const provider = restart();
    while ((await provider.terminate({ claimUid: request.claim.uid, parameters })) !== 'gone')
      await clock.advance(2000);
    expect(aws.alive()).toEqual([]);
  });

  test('that launched nothing gives way to a refusal in the end', async () => {
    const { aws, provider, offer, repeat } = await cloud();
    const request = (await offer()).request();
    const { parameters } = await provider.prepare(request);
    aws.fail('RunInstances', 'InternalError', { status: 500, times: 1 });
    aws.soldOut.push({ zone: A });
    expect(await provider.launch(request, parameters)).toMatchObject({ kind: 'unknown' });
    expect(await provider.launch(request, parameters)).toMatchObject({ kind: 'pending' });
    expect(await repeat(request, parameters)).toMatchObject({ kind: 'unavailable' });
  });
});

test('an instance that is not yet listed is not taken for gone, and one long gone is', async () => {
  const { aws, clock, provider, restart, offer } = await cloud();
  aws.readLag = MINUTE;
  const request = (await offer()).request();
  const { parameters } = await provider.prepare(request);
  const { providerId } = await provider.launch(request, parameters);
  expect(await provider.terminate({ providerId })).toBe('terminating');
  expect(await restart().terminate({ providerId, parameters })).toBe('terminating');
  await clock.advance(MINUTE);
  await provider.terminate({ providerId, parameters });
  expect(aws.alive()).toEqual([]);
  await clock.advance(120 * MINUTE);
  expect(await restart().terminate({ providerId, parameters })).toBe('gone');
});

describe('a full subnet', () => {
  async function sixSubnets() {
    const world = await cloud();
    for (const name of 'vwxyz') world.aws.addSubnet(`subnet-${name}`, A, { cluster: 'prod' }, 3);
    return world;
  }

  test('is passed over for the five others of its zone, and is asked only once', async () => {
    const { aws, offer, launch } = await sixSubnets();
    const { request } = await offer();
    aws.subnet('subnet-a').AvailableIpAddressCount = 0;
    for (let count = 0; count < 10; count++)
      expect(await launch(request())).toMatchObject({ kind: 'launched' });
    expect(aws.subnets.slice(-5).map((each) => each.AvailableIpAddressCount)).toEqual([1, 1, 1, 1, 1]);
    expect(aws.calls.filter(({ error }) => error)).toHaveLength(1);
  });

  test('rules out its zone only once all are full, and only for a while', async () => {
    const { aws, clock, offer, launch } = await sixSubnets();
    const { request } = await offer();
    for (const subnet of aws.subnets) if (subnet.AvailabilityZone === A) subnet.AvailableIpAddressCount = 0;
    expect((await launch(request())).scope).toEqual({ zone: A });
    expect(aws.callsTo('RunInstances')).toHaveLength(6);
    aws.subnet('subnet-a').AvailableIpAddressCount = 1;
    await clock.advance(4 * MINUTE);
    expect(await launch(request())).toMatchObject({ kind: 'launched' });
  });

  test("of an additional interface is not held against the node's own", async () => {
    const { aws, offer, sent } = await cloud();
    aws.addSubnet('subnet-spare', A, { network: 'multus' }, 9);
    const { request } = await offer({ additionalNetworkInterfaces: [MULTUS] });
    aws.subnet('subnet-multusa').AvailableIpAddressCount = 0;
    expect((await sent(request())).NetworkInterfaces.map(({ SubnetId }) => SubnetId)).toEqual([
      'subnet-a',
      'subnet-spare',
    ]);
  });
});

describe('reservations', () => {
  const tagged = { Tags: [{ Key: 'for', Value: 'ml' }] };
  const spec = { capacityReservationSelectorTerms: [{ tags: { for: 'ml' } }], efa: { mode: 'Always' } };

  test('one that has ended is left out, and one in a placement group waits until the class names the group', async () => {
    const { aws, offer, environment } = await cloud();
    aws.addPlacementGroup('close', 'cluster');
    aws.addReservation('cr-1', 'm5.large', A, 4, { ...tagged, State: 'expired' });
    aws.addReservation('cr-2', 'm5.large', A, 2, {
      ...tagged,
      PlacementGroupArn: 'arn:aws:ec2:::placement-group/close',
    });
    expect((await offer(spec)).type('m5.large').offerings[0].capacityType).toBe('on-demand');
    expect(environment.warnings).toEqual([expect.stringContaining('placement group close')]);
    const named = await offer({ ...spec, placementGroupSelector: { name: 'close' } });
    expect(named.type('m5.large').offerings[0].available).toBe(2);
  });
});

describe('refusals', () => {
  const offering = { instanceType: 'm5.large', zone: A, capacityType: 'spot' };

  test.each([
    ['InsufficientInstanceCapacity', 500, offering, 3],
    ['Unsupported', 400, offering, 60],
    ['MaxSpotInstanceCountExceeded', 400, { instanceType: 'm5.large', capacityType: 'spot' }, 5],
    ['AuthFailure.ServiceLinkedRoleCreationNotPermitted', 403, { capacityType: 'spot' }, 5],
  ])('%s has its own scope and pause, after one call', async (code, status, scope, minutes) => {
    const { aws, offer, launch } = await cloud();
    aws.fail('RunInstances', code, { status });
    const outcome = await launch((await offer()).request('m5.large', offering));
    expect([outcome.scope, outcome.retryAfter]).toEqual([scope, minutes * MINUTE]);
    expect(aws.callsTo('RunInstances')).toMatchObject([
      { input: { InstanceMarketOptions: { MarketType: 'spot' } } },
    ]);
  });

  test('a spent quota also rules out the larger types that count against it, and no others', async () => {
    const { aws, offer, launch } = await cloud();
    aws.vcpuQuota = 7;
    const { also } = await launch((await offer()).request('m5.2xlarge'));
    expect(also.map(({ instanceType }) => instanceType)).toEqual(['c5n.9xlarge', 'c6a.2xlarge', 'm5.metal']);
  });

  test('bad configuration names its field, and is no stock-out', async () => {
    const { aws, offer, launch } = await cloud();
    const { request } = await offer();
    aws.images = [];
    expect(await launch(request())).toMatchObject({ kind: 'misconfigured', field: 'spec.amiSelectorTerms' });
  });

  test.each([
    ['The uefi boot mode is not supported', { kind: 'unavailable', scope: { instanceType: 'm5.large' } }],
    [
      "'updraft.dev/cluster' is not a valid tag key",
      { kind: 'misconfigured', message: expect.stringContaining('disable instance metadata tags') },
    ],
  ])('"%s" gets its own scope and advice', async (message, outcome) => {
    const { aws, offer, launch } = await cloud();
    aws.fail('RunInstances', 'InvalidParameterValue', { message });
    expect(await launch((await offer()).request())).toMatchObject(outcome);
  });

  test('throttling asks for ever more patience, and then launches', async () => {
    const { aws, clock, offer, launch } = await cloud();
    aws.fail('RunInstances', 'RequestLimitExceeded', { status: 503, times: 3 });
    const start = clock.now();
    expect(await launch((await offer()).request())).toMatchObject({ kind: 'launched' });
    expect(aws.callsTo('RunInstances').map(({ at }) => at - start)).toEqual([0, 1000, 3000, 7000]);
  });
});

test('a join token goes to EC2, and into no resolution, parameter, preview or error', async () => {
  const { aws, provider, offer, sent, launch, environment } = await cloud();
  environment.secrets.set('join', '#!/bin/sh\njoin hunter2');
  const { resolved, request } = await offer(SECRET);
  const input = await sent(request());
  expect(userDataIn(input)).toContain('hunter2');
  const { parameters } = await provider.prepare(request());
  const preview = await provider.preview(request(), parameters);
  expect(preview.UserData).toBe('<masked>');
  aws.fail('RunInstances', 'InvalidParameterValue', {
    times: 1,
    message: 'Value (join hunter2) for userData is invalid',
  });
  aws.fail('RunInstances', 'InternalError', { status: 500, message: `Could not handle ${input.UserData}` });
  const errors = [await launch(request()), await launch(request())];
  expect(errors.map(({ kind }) => kind)).toEqual(['misconfigured', 'unknown']);
  const shown = JSON.stringify([resolved, parameters, preview, errors]);
  expect(shown).not.toContain('hunter2');
  expect(shown).not.toContain(input.UserData.slice(0, 40));
});
