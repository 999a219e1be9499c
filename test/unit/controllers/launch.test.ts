import { describe, expect, test } from 'vitest';
import { UnavailableOfferings } from '../../../lib/fleet/live/unavailable-offerings.ts';
import { MINUTE, SECOND } from '../../../lib/runtime/clock.ts';
import { FakeClock } from '../../support/fake-clock.ts';
import { createWorld, launchedFor } from './world.ts';

const soldOut = ({ shape: { instanceType } }) =>
  instanceType === 'small'
    ? { kind: 'unavailable', scope: { instanceType }, retryAfter: MINUTE, message: 'sold out' }
    : undefined;
const noAnswer = () => ({ kind: 'unknown', message: 'timed out' });

async function launching(count, refuse, poolOptions) {
  const world = createWorld(poolOptions);
  world.cloud.refuse = refuse;
  world.addPending('app', count, { cpu: 4 });
  await world.start();
  return world;
}

describe('a sold-out offering', () => {
  test('falls back within the same claim', async () => {
    const world = await launching(1, soldOut);
    expect(world.cloud.asked).toEqual(['small', 'large']);
    expect(world.claims()).toEqual(['default-1']);
  });

  test.each([{ limits: { cpu: 12 } }, { maxHourlyCost: '4' }])('falls back only within %j', async (limit) => {
    const world = await launching(2, soldOut, limit);
    expect([...world.cloud.machines.values()].map(({ instanceType }) => instanceType)).toEqual(['large']);
  });

  test('is asked for again only once its refusal has run out', async () => {
    const world = await launching(1, soldOut, { limits: { cpu: 4 } });
    await world.clock.advance(50 * SECOND);
    expect(world.cloud.asked).toEqual(['small']);
    await world.clock.advance(20 * SECOND);
    expect(world.cloud.asked).toEqual(['small', 'small']);
  });

  test('is asked for less and less often, and trips no breaker', async () => {
    const world = await launching(1, soldOut, { limits: { cpu: 4 } });
    await world.clock.advance(20 * MINUTE);
    // At 0, 1, 3, 7, 12 and 17 minutes.
    expect(world.cloud.asked).toHaveLength(6);
    expect(world.api.find('NodePool', 'default').status.breakers).toBeUndefined();
  });
});

describe('a launch with no clear answer', () => {
  test('is repeated with its token, also by the next leader', async () => {
    const tokens = new Set();
    const world = await launching(1, ({ token }) => tokens.add(token) && noAnswer());
    await world.stop();
    world.cloud.refuse = ({ token }) => void tokens.add(token);
    await world.start();
    expect([tokens.size, world.cloud.machines.size]).toEqual([1, 1]);
  });

  test('is given up by the next leader once its pod is gone', async () => {
    const world = await launching(1, noAnswer);
    await world.stop();
    world.api.remove('Pod', 'app-0');
    world.cloud.asked.length = 0;
    await world.start();
    expect([world.claims(), world.cloud.asked]).toEqual([[], []]);
  });

  test('is explained to its pod', async () => {
    const world = await launching(1, noAnswer);
    expect(world.told('Pod', 'Waiting').at(-1)).toMatch(/default-1: .*no clear answer/);
  });
});

describe('refusals', () => {
  const nodeClass = { metadata: { uid: 'u', generation: 1 } };
  const shape = { instanceType: 'small', zone: 'a', capacityType: 'spot', labels: {} };

  test.each([
    [{}, 'no'],
    [{ zone: 'a', capacityType: 'spot' }, 'no'],
    [{ instanceType: 'small', zone: 'b' }, undefined],
  ])('for %j give %s', (scope, refusal) => {
    const offerings = new UnavailableOfferings(new FakeClock());
    offerings.refuse(nodeClass, scope, MINUTE, 'no');
    expect(offerings.refusalOf(nodeClass, shape)).toBe(refusal);
  });

  test('for a group leave another group of the same type open', () => {
    const offerings = new UnavailableOfferings(new FakeClock());
    offerings.refuse(nodeClass, { ...shape, group: 'one' }, MINUTE, 'no');
    const refusalIn = (group) =>
      offerings.refusalOf(nodeClass, { ...shape, labels: { 'updraft.dev/node-group': group } });
    expect([refusalIn('one'), refusalIn('other')]).toEqual(['no', undefined]);
  });

  test('end with an edit to the class', () => {
    const offerings = new UnavailableOfferings(new FakeClock());
    offerings.refuse(nodeClass, {}, MINUTE, 'no');
    expect(offerings.refusalOf({ metadata: { uid: 'u', generation: 2 } }, shape)).toBeUndefined();
  });

  test('that name no wait hold briefly, not for ever', async () => {
    const clock = new FakeClock();
    const offerings = new UnavailableOfferings(clock);
    offerings.refuse(nodeClass, {}, 0, 'no');
    expect(offerings.refusalOf(nodeClass, shape)).toBe('no');
    await clock.advance(2 * SECOND);
    expect(offerings.refusalOf(nodeClass, shape)).toBeUndefined();
  });
});

describe('a launch whose pods are gone', () => {
  test('is dropped before the cloud is asked', async () => {
    const world = createWorld();
    world.cloud.prepare = () =>
      new Promise((resolve) =>
        world.clock.after(10 * SECOND, () => resolve({ kind: 'prepared', parameters: {} })),
      );
    world.addPending('app', 3, { cpu: 4 });
    await world.start();
    for (const name of ['app-0', 'app-1']) world.api.remove('Pod', name);
    await world.clock.advance(20 * SECOND);
    expect([world.claims(), world.cloud.asked]).toEqual([['default-1'], ['small']]);
  });

  test.each([
    ['is kept for a successor that is created a moment later', 1, ['default-2']],
    ['is dropped once no successor has come', 0, []],
  ])('after a drain %s', async (_title, successors, claims) => {
    const world = await launchedFor(1, { cpu: 4 });
    const { api, clock, cloud } = world;
    const ownerReferences = [{ kind: 'ReplicaSet', name: 'app', controller: true }];
    api.edit('Pod', 'app-0', { metadata: { ownerReferences } });
    world.boot('default-1');
    world.bind('app-0', 'default-1');
    await world.settle();

    cloud.prepare = () =>
      new Promise((resolve) => clock.after(10 * SECOND, () => resolve({ kind: 'prepared', parameters: {} })));
    // A budget holds the pod until its replacement has been planned.
    api.evict = async () => 'blocked';
    api.remove('NodeClaim', 'default-1');
    await clock.advance(SECOND);
    expect(world.claims()).toContain('default-2');
    api.remove('Pod', 'app-0', 0);
    await clock.advance(2 * SECOND);
    world.addPending('app', successors, { cpu: 4 });
    await clock.advance(20 * SECOND);
    expect(world.claims()).toEqual(claims);
  });

  test.each([
    [{ consolidateAfter: '1m' }, 1],
    [{ consolidateAfter: 'Never' }, 3],
    [{ budgets: [{ nodes: '0' }] }, 3],
  ])('loses its booting machine as an empty node would, with %j', async (disruption, left) => {
    const world = await launching(3, () => undefined, { disruption });
    for (const name of ['app-0', 'app-1']) world.api.remove('Pod', name);
    await world.clock.advance(30 * SECOND);
    expect(world.cloud.machines.size).toBe(3);
    await world.clock.advance(MINUTE);
    expect(world.cloud.machines.size).toBe(left);
  });

  test('is not made for pods that their ReplicaSet is about to delete', async () => {
    const world = createWorld();
    world.api.put({
      kind: 'ReplicaSet',
      metadata: { name: 'web', namespace: 'default' },
      spec: { replicas: 2 },
    });
    world.addPending('app', 5, { cpu: 4 });
    const ownerReferences = [{ kind: 'ReplicaSet', name: 'web', controller: true }];
    for (const { metadata } of world.api.all('Pod'))
      world.api.edit('Pod', metadata.name, { metadata: { ownerReferences } });
    await world.start();
    await world.clock.advance(MINUTE);
    expect(world.cloud.asked).toHaveLength(2);
  });
});
