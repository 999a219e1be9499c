import { describe, expect, test } from 'vitest';
import { HOUR } from '../../../../../lib/runtime/clock.ts';
import { azureClass } from '../../../../support/azure.ts';
import { bakery, imageNumber, OUTPUT, withSecurity } from './fixtures.ts';
import { TORCH } from '../../../../fakes/azure/subscription.ts';

const FRESH = { output: OUTPUT.replace('/ml/', '/fresh/') };
const isPull = (script) => script.includes('images pull');
const isWipe = ({ body }) => body?.properties.source.script.includes('deprovision');

/**
 * Bakes once for each call of a bake, with `disturb` given a test for that call and one for those after it. It takes
 * the longest route, with a gallery and a definition to create and an intermediate image. `isRepeat` picks,
 * from a call and the next, those that would only repeat an earlier case.
 */
async function atEveryCall(disturb, isRepeat = (_call, _next) => false) {
  const kitchen = await bakery({ isDirect: true });
  const { azure, site, bake, baked } = kitchen;
  azure.pageSize = 1000;
  azure.addDefinition(TORCH, withSecurity('TrustedLaunchSupported'));
  const run = () => bake(azureClass(), FRESH);
  // The first reads change nothing, and the SDK repeats them itself.
  await site(azureClass(), FRESH);
  const reads = azure.calls.length;
  await run();
  const calls = azure.calls.slice(2 * reads);
  expect(calls.length).toBeGreaterThan(40);
  for (const [at, call] of calls.entries()) {
    if (at > 0 && isRepeat(call, calls[at + 1])) continue;
    const made = [...baked(), ...azure.all('images'), ...azure.all('galleries')];
    for (const each of made) if (each.id.includes('/fresh')) azure.remove(each);
    azure.calls.length = 0;
    const position = () => azure.calls.length - reads - 1;
    await disturb({ ...kitchen, run, at, isIt: () => position() === at, isLater: () => position() > at });
  }
}

const expectOneWholeVersion = ({ baked, leftovers, at }) =>
  expect({ at, left: leftovers(), wiped: baked().map(({ hidden }) => hidden.disk.isWiped) }).toEqual({
    at,
    left: [],
    wiped: [true],
  });

/** A kill after a read, with no wait before the next call, leaves Azure as a kill just before that read does. */
const changesNothing = (call, next) => call.method === 'GET' && next?.at === call.at;

describe('at every call', { timeout: 600_000 }, () => {
  test('a bake that is killed can be run again', () =>
    atEveryCall(async (step) => {
      // To Azure, a killed process is one whose later calls have no effect.
      const revive = step.azure.fail('*', 'Killed', { when: step.isLater });
      await step.run().catch(() => {});
      revive();
      await step.run();
      expectOneWholeVersion(step);
    }, changesNothing));

  test.each([
    ['a reset connection', (azure, which) => azure.loseAnswer('*', 'reset', which)],
    ['an answer that times out', (azure, which) => azure.loseAnswer('*', 'timeout', which)],
    ['a passing fault', (azure, which) => azure.fail('*', 'InternalError', { status: 500, ...which })],
  ])('%s costs nothing', async (_, disturb) => {
    const kitchen = await bakery();
    const { azure, site, bake } = kitchen;
    azure.addDefinition(TORCH, withSecurity('TrustedLaunchSupported'));
    await site(azureClass(), FRESH);
    const reads = azure.calls.length;
    // Each call is disturbed, and its repeat is not.
    const disturbed = new Set();
    const when = ({ method, path }) =>
      azure.calls.length > 2 * reads && !disturbed.delete(method + path) && disturbed.add(method + path);
    disturb(azure, { when, times: Infinity });
    await bake(azureClass(), FRESH);
    expectOneWholeVersion(kitchen);
    expect(azure.calls.length).toBeGreaterThan(100);
  });

  test('a refusal leaves nothing behind, or says that it has', () =>
    atEveryCall(async ({ azure, run, at, isIt, leftovers, baked }) => {
      azure.fail('*', 'Refused', { when: isIt, times: 1 });
      const { message = '' } = await run().catch((error) => error);
      expect(message || `${baked().length} version`).toMatch(/Refused|^1 version$/);
      if (message.includes('could not be removed')) await run();
      expect({ at, left: leftovers() }).toEqual({ at, left: [] });
    }));
});

describe('nothing is kept', () => {
  test.each([
    [
      'a pull fails',
      (azure) =>
        (azure.guest = (script) =>
          isPull(script) && { exitCode: 1, error: `${'.'.repeat(9000)}no space left` }),
      /status 1:\n\.+no space left$/,
    ],
    [
      'a pull never ends',
      (azure) => (azure.guest = (script) => isPull(script) && { duration: 9 * HOUR }),
      /over 180 minutes/,
    ],
    [
      'the size is sold out',
      (azure) => azure.soldOut.push({}),
      /the builder, a Standard_D4s_v5: .*AllocationFailed/,
    ],
    [
      'the version fails',
      (azure) => (azure.replicationFailure = { code: 'ReplicationFailed', message: 'No.' }),
      /version 1.0.0 .*ReplicationFailed/,
    ],
    [
      'the wipe fails',
      (azure) =>
        Object.assign(azure, {
          wipeFails: true,
          guest: (script) => /\ncat /.test(script) && { output: 'rm: busy' },
        }),
      /not captured:\nrm: busy/,
    ],
  ])('when %s', async (_, arrange, reason) => {
    const { azure, bake, baked, leftovers } = await bakery();
    arrange(azure);
    await expect(bake()).rejects.toThrow(reason);
    expect([leftovers(), baked()]).toEqual([[], []]);
  });

  test('when the user interrupts a pull', async () => {
    const { azure, bake, baked, leftovers } = await bakery();
    const interrupt = new AbortController();
    azure.guest = (script) =>
      isPull(script) && (interrupt.abort(new Error('interrupted')), { duration: HOUR });
    await expect(bake(azureClass(), { signal: interrupt.signal })).rejects.toThrow('interrupted');
    expect([leftovers(), baked()]).toEqual([[], []]);
  });

  test("when a builder with a failed wipe is stopped by its own timer, while the command's machine sleeps", async () => {
    const { azure, clock, bake, baked } = await bakery();
    azure.wipeFails = true;
    azure.fail('PUT schedules', 'LocationNotAvailableForResourceType', { status: 400 });
    const hasWiped = () => azure.callsTo('PUT runCommands').some(isWipe);
    azure.throttle('GET virtualMachines', 5 * 3600, { when: hasWiped, times: 1 });
    const began = clock.now();
    await expect(bake()).rejects.toThrow('not captured');
    expect([clock.now() - began > 5 * HOUR, baked()]).toEqual([true, []]);
  });

  test('when another bake has replaced the builder', async () => {
    const { azure, bake, baked } = await bakery();
    azure.guest = (script) => {
      if (isPull(script)) azure.vms()[0].properties.vmId = 'another';
    };
    await expect(bake()).rejects.toThrow('another bake');
    expect(baked()).toEqual([]);
  });
});

describe('after a kill', () => {
  async function killed(kitchen, after, options = {}) {
    const { azure, bake } = kitchen;
    const revive = azure.fail('*', 'Killed', {
      when: () => azure.calls.slice(0, -1).some(({ name }) => name === after),
    });
    await expect(bake(azureClass(), options)).rejects.toThrow('Killed');
    revive();
  }

  test('a builder that has not even booted is deallocated within hours', async () => {
    const kitchen = await bakery();
    await killed(kitchen, 'PUT schedules');
    await kitchen.clock.advance(4 * HOUR);
    expect(kitchen.azure.vms()[0].hidden.power).toBe('deallocated');
  });

  test('no builder is left where auto-shutdown is not registered, since the bake stops at once', async () => {
    const { azure, bake, leftovers } = await bakery();
    azure.fail('PUT schedules', 'MissingSubscriptionRegistration', { status: 409 });
    await expect(bake()).rejects.toThrow('az provider register --namespace Microsoft.DevTestLab');
    expect(azure.calls.map(({ name }) => name)).not.toContain('PUT runCommands');
    expect(leftovers()).toEqual([]);
  });

  test('in a region with no auto-shutdown, the user is warned once, and the builder powers itself off', async () => {
    const kitchen = await bakery();
    kitchen.azure.fail('PUT schedules', 'LocationNotAvailableForResourceType', { status: 400 });
    await killed(kitchen, 'PUT runCommands');
    await kitchen.clock.advance(4 * HOUR);
    expect(kitchen.azure.vms()[0].hidden.power).toBe('stopped');
    expect(kitchen.said.filter((line) => line.includes('LocationNotAvailable'))).toHaveLength(1);
  });

  test('a failed version is removed though the next bake has another output', async () => {
    const kitchen = await bakery();
    kitchen.azure.replicationFailure = { code: 'ReplicationFailed', message: 'No.' };
    await killed(kitchen, 'PUT versions', { output: OUTPUT });
    await (await kitchen.site()).cleanUp(() => {});
    expect([kitchen.leftovers(), kitchen.baked()]).toEqual([[], []]);
  });

  test("another class's builder, and an older version that has since failed, are left alone", async () => {
    const kitchen = await bakery();
    const { azure, bake } = kitchen;
    const older = azure.get((await bake()).id);
    older.properties.provisioningState = 'Failed';
    azure.calls.length = 0;
    await killed(kitchen, 'PUT runCommands');
    await bake(azureClass({}, 'other'));
    expect(azure.vms()).toHaveLength(1);
    await bake();
    expect(kitchen.leftovers()).toEqual([older.id]);
  });
});

test('there may be more images than a VM holds commands, and the bake may outlast the idle limit', async () => {
  const { azure, bake, baked } = await bakery({ isDirect: true });
  azure.throttle('DELETE runCommands', 600, {
    when: () => azure.callsTo('DELETE runCommands').length % 2 === 1,
  });
  await bake(azureClass(), { images: Array.from({ length: 26 }, (_, at) => imageNumber(at)) });
  expect(baked()).toHaveLength(1);
});
