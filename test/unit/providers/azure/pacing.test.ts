import pLimit from 'p-limit';
import { expect, test } from 'vitest';
import { limitRequests } from '../../../fakes/azure/limits.ts';
import { azureCloud, NOTHING } from '../../../support/azure.ts';

const throttled = (calls) => calls.filter(({ error }) => error === 'OperationNotAllowed').length;

/** Repeats each step after the wait that it returns, 16 at a time as the claims' workers do, until it returns none. */
async function together(clock, steps) {
  const limit = pLimit(16);
  let waiting = steps.map((step) => ({ step, at: 0 }));
  for (let second = 0; waiting.length > 0; second++) {
    if (second > 600) throw new Error(`${waiting.length} never finished`);
    const due = waiting.filter(({ at }) => at <= clock.now());
    await Promise.all(due.map((each) => limit(async () => (each.at = clock.now() + (await each.step())))));
    waiting = waiting.filter(({ at }) => !Number.isNaN(at));
    await clock.advance(1000);
  }
}

test(
  '100 VMs that start and end at once are never throttled, and are awaited through lists',
  { timeout: 240_000 },
  async () => {
    const { azure, clock, requests, provider } = await azureCloud();
    const request = await requests();
    Object.assign(azure.times, { create: 60_000, delete: 60_000 });
    azure.pageSize = 50;
    limitRequests(azure);
    const machines = [];
    const launches = Array.from({ length: 100 }, async () => {
      const launching = request();
      const { parameters } = await provider.prepare(launching);
      return async () => {
        const { after, providerId } = await provider.launch(launching, parameters);
        if (providerId) machines.push({ providerId, parameters });
        return after;
      };
    });
    azure.calls.length = 0;
    await together(clock, await Promise.all(launches));
    const starting = azure.calls.splice(0);
    expect(machines).toHaveLength(100);

    await together(
      clock,
      machines.map(
        (machine) => async () => ((await provider.terminate(machine)) === 'gone' ? undefined : 2000),
      ),
    );
    expect(azure.counts()).toEqual(NOTHING);
    expect([throttled(starting), throttled(azure.calls)]).toEqual([0, 0]);
    expect(starting.length).toBeLessThan(1000);
    expect(azure.calls.length).toBeLessThan(600);
    expect(azure.callsTo('DELETE virtualMachines').map(({ query }) => query.forceDeletion)).toEqual(
      Array(100).fill('true'),
    );
  },
);

test('one VM that is slow to go is read within its own limit', async () => {
  const { azure, clock, requests, launch, provider } = await azureCloud();
  const machine = await launch((await requests())());
  azure.times.delete = 400_000;
  limitRequests(azure);
  await together(clock, [async () => ((await provider.terminate(machine)) === 'gone' ? undefined : 2000)]);
  expect([throttled(azure.calls), azure.counts()]).toEqual([0, NOTHING]);
});

test("a throttled delete holds back every VM's for as long as Azure asks, and no launch", async () => {
  const { azure, clock, requests, launch, provider, end } = await azureCloud();
  const request = await requests();
  const [first, second] = [await launch(request()), await launch(request())];
  azure.throttle('DELETE virtualMachines', 300, { times: 1 });
  expect(await provider.terminate(first)).toBe('terminating');
  const resumesAt = clock.now() + 300_000;
  expect((await launch(request())).kind).toBe('launched');
  expect(clock.now()).toBeLessThan(resumesAt);
  await end(second);
  expect(azure.callsTo('DELETE virtualMachines')[1].at).toBeGreaterThanOrEqual(resumesAt);
});

test('a delete that fails inside Azure is sent again', async () => {
  const { azure, requests, launch, provider, end } = await azureCloud();
  const machine = await launch((await requests())());
  await provider.terminate(machine);
  azure.abandonOperations();
  azure.vms()[0].properties.provisioningState = 'Failed';
  await end(machine);
  expect([azure.callsTo('DELETE virtualMachines').length, azure.counts()]).toEqual([2, NOTHING]);
});
