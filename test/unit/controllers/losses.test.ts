import { afterEach, describe, expect, test } from 'vitest';
import { MINUTE, SECOND } from '../../../lib/runtime/clock.ts';
import { livingWorld } from './living-world.ts';
import { createWorld } from './world.ts';

let world;
afterEach(() => world.stop());

const breakers = () => world.api.find('NodePool', 'default').status.breakers;

describe('a machine that is lost before it joins', () => {
  async function launched() {
    const notices = [];
    world = createWorld();
    world.cloud.receiveNotices = async (heed) => notices.length > 0 && heed(notices.pop());
    world.addPending('app', 1, { cpu: 4 });
    await world.start();
    const machineId = [...world.cloud.machines.keys()][0].split('/').at(-1);
    return () => notices.push({ machineId, message: 'it is shutting down' });
  }

  test('counts as a failure when a notice tells of it, and its offering is not bought again at once', async () => {
    (await launched())();
    await world.clock.advance(5 * SECOND);
    expect(breakers()).toMatchObject([{ scope: 'boot', failures: 1 }]);
    expect(world.cloud.asked).toEqual(['small', 'large']);
  });

  test('counts as a failure when the inventory misses it', async () => {
    await launched();
    world.cloud.machines.clear();
    await world.clock.advance(8 * MINUTE);
    expect(breakers()).toMatchObject([{ failures: 1, message: expect.stringContaining('before it joined') }]);
  });

  test('is told from one that had joined, which counts for nothing', async () => {
    const warn = await launched();
    world.boot('default-1');
    await world.settle();
    warn();
    await world.clock.advance(5 * SECOND);
    expect([world.told('NodeClaim', 'Interrupted'), breakers()]).toEqual([
      ['it is shutting down'],
      undefined,
    ]);
  });
});

describe('a stopped machine', () => {
  const NOT_READY = { status: { conditions: [{ type: 'Ready', status: 'Unknown' }] } };

  async function running() {
    world = await livingWorld({ initializationTimeout: '1m' }, { web: { replicas: 1, cpu: 4 } });
    return [...world.cloud.machines.values()][0];
  }

  test('that has a claim is ended and replaced', async () => {
    const machine = await running();
    machine.stopped = true;
    world.api.edit('Node', 'default-1', NOT_READY);
    await world.live(10 * SECOND);
    expect([world.claims(), world.cloud.machines.has(machine.providerId)]).toEqual([['default-2'], false]);
  });

  test('that has no claim is ended and not adopted, although its Node is still there', async () => {
    const machine = await running();
    const providerId = 'cloud:///stopped';
    world.cloud.machines.set(providerId, {
      ...machine,
      providerId,
      claim: { name: 'old', uid: 'old' },
      stopped: true,
    });
    world.api.put({
      kind: 'Node',
      metadata: { name: 'old' },
      spec: { providerID: providerId },
      ...NOT_READY,
    });
    await world.live(10 * SECOND);
    expect([world.claims(), world.cloud.machines.has(providerId)]).toEqual([['default-1'], false]);
    expect(world.told('NodeClaim', 'Adopted')).toEqual([]);
  });

  test('that cannot be ended keeps no other from being collected', async () => {
    const machine = await running();
    for (const providerId of ['protected', 'other'])
      world.cloud.machines.set(providerId, {
        ...machine,
        providerId,
        claim: { name: '', uid: '' },
        stopped: true,
      });
    const terminate = world.cloud.terminate.bind(world.cloud);
    world.cloud.terminate = (ref) =>
      ref.providerId === 'protected' ? Promise.reject(new Error('protected')) : terminate(ref);
    await world.live(3 * MINUTE);
    expect([...world.cloud.machines.keys()]).toEqual([machine.providerId, 'protected']);
  });
});
