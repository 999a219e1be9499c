import { describe, expect, test } from 'vitest';
import { MINUTE, SECOND } from '../../../../lib/runtime/clock.ts';
import { cloud } from './harness.ts';
import { ec2Worker, ONLY_M5_LARGE } from './worker.ts';

test('300 nodes that end at once share their calls, and hold up no launch', async () => {
  const { aws, api, clock, claims, run, addPending } = await ec2Worker(ONLY_M5_LARGE);
  aws.shutdownTime = MINUTE;
  addPending('app', 1);
  await run(5 * SECOND);
  // Copies of one launch cost far less time than 300 real ones.
  const [[instance], [{ metadata, status, ...claim }]] = [aws.instances, api.all('NodeClaim')];
  for (let copy = 1; copy < 300; copy++) {
    const { InstanceId } = aws.instances[aws.instances.push({ ...instance, InstanceId: aws.newId('i') }) - 1];
    api.put({
      ...claim,
      metadata: { ...metadata, name: `copy-${copy}`, uid: `copy-${copy}` },
      status: { ...status, providerID: status.providerID.replace(instance.InstanceId, InstanceId) },
    });
  }
  aws.calls.length = 0;
  api.remove('Pod', 'app-0');
  for (const name of claims()) api.remove('NodeClaim', name);
  await run(10 * SECOND);
  const stillRunning = aws.alive().length;

  addPending('late', 1);
  const askedAt = clock.now();
  await run(5 * MINUTE, () => aws.instances.length > 300);
  const launchWait = clock.now() - askedAt;
  await run(5 * MINUTE, () => claims().length === 1);

  expect([stillRunning, claims().length]).toEqual([0, 1]);
  expect(launchWait).toBeLessThan(2 * SECOND);
  expect(aws.callsTo('TerminateInstances').length).toBeLessThan(10);
  expect(aws.callsTo('DescribeInstances').length).toBeLessThan(60);
  expect(aws.calls.filter(({ error }) => error === 'RequestLimitExceeded')).toEqual([]);
}, 120_000);

describe('a batch of 16', () => {
  async function sixteen() {
    const world = await cloud();
    const { request } = await world.offer();
    const requests = Array.from({ length: 16 }, () => request());
    const machines = [];
    for (const each of requests) machines.push({ providerId: (await world.launch(each)).providerId });
    world.aws.calls.length = 0;
    world.aws.pageSize = 1000;
    const endAll = (all = machines) => Promise.allSettled(all.map((each) => world.provider.terminate(each)));
    return { ...world, requests, machines, endAll };
  }

  // One protected or unknown instance fails the call for all (the SDK, `TerminateInstancesCommand`).
  test('ends all but a protected instance, whose caller alone gets the error', async () => {
    const { aws, endAll } = await sixteen();
    aws.instances[5].settings = { DisableApiTermination: true };
    const results = await endAll();
    expect(aws.alive()).toEqual([aws.instances[5]]);
    expect(results.flatMap(({ reason }, index) => (reason ? [index, reason.name] : []))).toEqual([
      5,
      'OperationNotPermitted',
    ]);
    expect(aws.callsTo('TerminateInstances')).toHaveLength(9);
  });

  test('is not failed by an id that EC2 does not know, when it reads or when it ends', async () => {
    const { aws, machines, endAll } = await sixteen();
    const [{ InstanceId }] = aws.instances;
    const when = ({ InstanceIds }) => InstanceIds.includes(InstanceId);
    aws.fail('TerminateInstances', 'InvalidInstanceID.NotFound', { when });
    const results = await endAll([{ providerId: 'aws:///us-east-1a/i-0none' }, ...machines]);
    expect(results.map(({ value }) => value)).toEqual(['gone', ...Array(16).fill('terminating')]);
    expect(aws.alive()).toHaveLength(1);
  });

  test('is not split over an error that is about no instance', async () => {
    const { aws, endAll } = await sixteen();
    aws.fail('TerminateInstances', 'AuthFailure', { status: 401 });
    expect((await endAll()).map(({ reason }) => reason.name)).toEqual(Array(16).fill('AuthFailure'));
    expect(aws.callsTo('TerminateInstances')).toHaveLength(1);
  });

  test("finds each unsettled claim's own instance in one call", async () => {
    const { aws, requests, endAll } = await sixteen();
    await endAll(requests.slice(4).map(({ claim }) => ({ claimUid: claim.uid })));
    expect(aws.alive()).toEqual(aws.instances.slice(0, 4));
    expect(aws.calls.map(({ action }) => action)).toEqual(['DescribeInstances', 'TerminateInstances']);
  });
});
