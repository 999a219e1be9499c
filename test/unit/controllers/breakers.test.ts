import { afterEach, describe, expect, test } from 'vitest';
import { HOUR, MINUTE, SECOND } from '../../../lib/runtime/clock.ts';
import { catalog, gang, instanceType, nodeClass, pool } from '../../support/builders.ts';
import { createWorld } from './world.ts';

const GPU = 'nvidia.com/gpu';
let world;
afterEach(() => world.stop());

/** Has so many types that no pause of a single one stops the launches. */
function prepare(options) {
  world = createWorld({ initializationTimeout: '1m', ...options });
  const types = (name, more, price) =>
    Array.from({ length: 12 }, (_, i) =>
      instanceType(`${name}-${i}`, { cpu: 4, memory: '16Gi', pods: 110, ...more }, { price: price + i }),
    );
  world.api.put(catalog([...types('cpu', {}, 1), ...types('gpu', { [GPU]: 1 }, 20)]));
}

async function startFor(count, resources, options) {
  prepare(options);
  world.addPending('app', count, resources);
  await world.start();
}

const ready = (name = 'default') =>
  world.api.find('NodePool', name).status.conditions.find(({ type }) => type === 'Ready');
const unbooted = () => world.claims().filter((name) => !world.api.find('Node', name));

/** Runs `step` every ten seconds. */
async function live(duration, step) {
  for (let passed = 0; passed < duration; passed += 10 * SECOND) {
    await step();
    await world.clock.advance(10 * SECOND);
  }
}

describe('a pool whose machines never boot', () => {
  test('stops after five, says why, and then tries after growing pauses', async () => {
    await startFor(1, { cpu: 4 });
    await world.clock.advance(6.5 * MINUTE);
    expect([world.cloud.asked.length, world.cloud.machines.size]).toEqual([5, 0]);
    expect(ready()).toMatchObject({ status: 'False', reason: 'LaunchesFailing' });
    for (const message of [ready().message, world.told('Pod', 'NoNodePlanned').at(-1)])
      expect(message).toMatch(/5 launches in a row failed; last, no Node has registered/);
    // Trials begin at 7, 12, 21 and 38 minutes.
    await world.clock.advance(HOUR);
    expect(world.cloud.asked).toHaveLength(9);
  });

  test('pauses once for a batch, also across a restart, and goes on with one machine until that is up', async () => {
    await startFor(20, { cpu: 4 });
    await world.clock.advance(70 * SECOND);
    await world.stop();
    await world.start();
    await world.clock.advance(90 * SECOND);
    expect([world.cloud.asked.length, world.claims()]).toEqual([20, []]);
    await world.clock.advance(40 * SECOND);
    expect(world.claims()).toEqual(['default-21']);
    world.boot('default-21');
    await world.settle();
    expect([world.claims().length, ready().status]).toEqual([20, 'True']);
  });

  test('takes a whole gang as its trial', async () => {
    await startFor(5, { cpu: 4 });
    await world.clock.advance(70 * SECOND);
    for (const { metadata } of world.api.all('Pod')) world.api.remove('Pod', metadata.name);
    world.addPending('job', 3, { cpu: 4 }, gang('job', 3));
    await world.clock.advance(2.5 * MINUTE);
    expect(world.cloud.machines.size).toBe(3);
  });

  test('launches again at once after an edit', async () => {
    await startFor(5, { cpu: 4 });
    await world.clock.advance(70 * SECOND);
    world.api.edit('NodePool', 'default', { spec: { initializationTimeout: '5m' } });
    await world.settle();
    expect([world.claims().length, ready().status]).toEqual([5, 'True']);
  });

  test('sends its pods to a lighter pool of another node class', async () => {
    await startFor(5, { cpu: 4 }, { weight: 10 });
    world.api.put(nodeClass({}, 'sound'));
    world.api.put(pool('other', { nodeClassRef: { kind: 'SimulatedNodeClass', name: 'sound' } }));
    await world.clock.advance(70 * SECOND);
    expect(world.claims()).toEqual([1, 2, 3, 4, 5].map((number) => `other-${number}`));
    expect(ready('other').status).toBe('True');
  });
});

describe('a node class none of whose nodes registers', () => {
  const TEAMS = ['a', 'b', 'c'];
  const claimsOf = (team) => world.claims().filter((name) => name.startsWith(`${team}-`));
  const want = (team, count) => world.addPending(team, count, { cpu: 4 }, { nodeSelector: { team } });

  /** Pools a and b have each lost three machines, which trips the breaker of neither, and c has launched none. */
  async function failedInTwoPools() {
    prepare();
    for (const team of TEAMS) world.api.put(pool(team, { initializationTimeout: '1m', labels: { team } }));
    want('a', 3);
    want('b', 3);
    await world.start();
    await world.clock.advance(70 * SECOND);
  }

  test('gets one machine at a time from each of its pools, after ever longer pauses', async () => {
    await failedInTwoPools();
    expect(ready('c').message).toMatch(/no Node has registered.*No node of node class \S+ has joined/);
    want('c', 30);
    await world.settle();
    expect(claimsOf('c')).toHaveLength(1);
    await world.clock.advance(3 * HOUR);
    const before = world.cloud.asked.length;
    expect(before).toBeLessThan(30);
    await world.clock.advance(61 * MINUTE);
    expect(world.cloud.asked.length - before).toBe(TEAMS.length);
  });

  test('holds back no pool once a node of any has come up', async () => {
    await failedInTwoPools();
    want('c', 30);
    await world.settle();
    world.boot('c-1');
    await world.settle();
    expect([claimsOf('c').length, ready('default').status]).toEqual([30, 'True']);
  });

  test('is not blamed for one pool while another has a node', async () => {
    await startFor(1, { cpu: 4 });
    world.boot('default-1');
    await world.settle();
    world.bind('app-0', 'default-1');
    world.api.put(pool('a', { initializationTimeout: '1m', labels: { team: 'a' } }));
    want('a', 5);
    await world.clock.advance(70 * SECOND);
    expect([ready('a').status, ready().status]).toEqual(['False', 'True']);
  });
});

test('failures in a batch of which others came up trip nothing', async () => {
  await startFor(8, { cpu: 4 });
  world.boot('default-1');
  await world.settle();
  world.bind('app-0', 'default-1');
  await world.clock.advance(70 * SECOND);
  expect([unbooted().length, ready().status]).toEqual([7, 'True']);
});

test('launches that the cloud refuses as misconfigured trip it', async () => {
  prepare();
  world.cloud.refuse = () => ({ kind: 'misconfigured', field: 'spec.image', message: 'no such image' });
  world.addPending('app', 1, { cpu: 4 });
  await world.start();
  await world.clock.advance(5 * MINUTE);
  expect(ready().message).toMatch(/5 launches in a row failed; .*no such image/);
});

test('GPUs that never appear stop GPU nodes alone, and healthy CPU nodes do not reset that', async () => {
  prepare();
  world.addPending('train', 1, { [GPU]: 1 });
  world.addPending('web', 1, { cpu: 1 });
  await world.start();
  const boot = () => unbooted().forEach((name) => world.boot(name, { [GPU]: '0' }));
  const launched = (family) => world.cloud.asked.filter((type) => type.startsWith(family)).length;
  await live(90 * SECOND, boot);
  // The web pod shared the first node, and does not wait for a second.
  expect(launched('cpu')).toBe(1);
  await live(4 * MINUTE, boot);
  expect(ready().message).toContain(`5 launches for ${GPU} in a row failed`);
  const before = launched('cpu');
  world.addPending('more', 3, { cpu: 4 });
  await live(20 * SECOND, boot);
  expect(launched('cpu')).toBeGreaterThanOrEqual(before + 2);
  expect([launched('gpu'), ready().status]).toEqual([5, 'False']);
});

test('a pod that kills each node it lands on stops the pool, until a node outlives its probation', async () => {
  await startFor(1, { cpu: 4 });
  let isDeadly = true;
  async function land() {
    for (const name of unbooted()) {
      world.boot(name);
      await world.settle();
      world.bind('app-0', name);
      if (!isDeadly) return;
      world.api.edit('Node', name, { status: { conditions: [{ type: 'Ready', status: 'Unknown' }] } });
      await world.clock.advance(5 * MINUTE);
      world.api.remove('Pod', 'app-0');
      world.addPending('app', 1, { cpu: 4 });
    }
  }
  for (let round = 0; round < 5; round++) await live(10 * SECOND, land);
  expect(ready().message).toMatch(/5 launches in a row failed; .*not Ready, within 10 minutes of coming up/);
  isDeadly = false;
  await live(9 * MINUTE, land);
  expect([world.cloud.asked.length, ready().status]).toEqual([6, 'False']);
  await live(10 * MINUTE, land);
  expect(ready().status).toBe('True');
});
