import { afterEach, describe, expect, test } from 'vitest';
import { HOUR, MINUTE } from '../../../lib/runtime/clock.ts';
import { gangWorld, jobSet, kubeflowJob, leaderWorkerSet, template, volcanoJob, ZONE } from './projects.ts';

let world;
afterEach(() => world.stop());

const quickToEmpty = { disruption: { consolidateAfter: '10s' } };
const afterDriver = (status) => [{ name: 'driver', status }];

/** Each creates the pods that come first of three, and returns what creates the others. */
const WITHHOLDING = {
  'a LeaderWorkerSet that waits for its leader'(exclusive) {
    const set = leaderWorkerSet(world, { exclusive });
    set.leaders();
    return set.workers;
  },
  'a LeaderWorkerSet with an exclusive topology': () =>
    WITHHOLDING['a LeaderWorkerSet that waits for its leader'](ZONE),
  'a JobSet with an exclusive topology'() {
    const add = jobSet(world, { node: { pods: 3 } }, { exclusive: ZONE });
    add('node', 0, [0]);
    return () => add('node', 0, [1, 2]);
  },
  'an MPIJob that waits for its workers'() {
    const add = kubeflowJob(
      world,
      'MPIJob',
      'mpiReplicaSpecs',
      { Launcher: 1, Worker: 2 },
      { launcherCreationPolicy: 'WaitForWorkersReady' },
    );
    add('Worker');
    return () => add('Launcher');
  },
};

describe.each(Object.entries(WITHHOLDING))('%s', (_, start) => {
  test('gets all its nodes at once, runs its first pods, and keeps the room for the others', async () => {
    world = await gangWorld({ stock: { a: 2 }, pool: quickToEmpty });
    const rest = start();
    await world.settle();
    expect([world.zones(), world.placement()]).toEqual(['bbb', expect.stringMatching(/^b+$/)]);
    const launches = world.launches();
    await world.live(15 * MINUTE);
    rest();
    await world.settle();
    expect([world.zones(), world.placement(), world.launches()]).toEqual(['bbb', 'bbb', launches]);
  });

  test('gets its nodes in turn if its owner may not be read', async () => {
    world = await gangWorld({ forbidden: true });
    const rest = start();
    await world.live(1.5 * MINUTE);
    expect(world.placement()).toMatch(/^a+$/);
    rest();
    await world.settle();
    expect([world.zones(), world.placement()]).toEqual(['aaa', 'aaa']);
  });
});

describe('a leader', () => {
  test('on a warm node has nodes bought for its workers', async () => {
    world = await gangWorld({ warm: 1 });
    leaderWorkerSet(world).leaders();
    await world.settle();
    expect([world.placement(), world.zones()]).toEqual(['a', 'aaa']);
  });

  test('on a warm node does not keep an exclusive group in a sold-out zone', async () => {
    world = await gangWorld({ warm: 1, stock: { a: 1 } });
    const set = leaderWorkerSet(world, { exclusive: ZONE });
    set.leaders();
    await world.live(10);
    set.workers();
    await world.settle();
    expect(world.evictions()).toEqual(['delete Pod/serve-0']);
    for (const name of ['serve-0-1', 'serve-0-2']) world.api.remove('Pod', name);
    set.leaders();
    await world.settle();
    set.workers();
    await world.settle();
    expect([world.placement(), world.zones()]).toEqual(['bbb', 'bbb']);
  });

  test("that never turns Ready loses its workers' nodes after half an hour", async () => {
    world = await gangWorld({ pool: quickToEmpty });
    leaderWorkerSet(world).leaders();
    await world.live(2 * HOUR);
    expect([world.placement(), world.zones(), world.launches()]).toEqual(['a', 'a', 3]);
  });

  test('is not held up by a template that fits no pool', async () => {
    world = await gangWorld();
    leaderWorkerSet(world, { worker: template({ nodeSelector: { rewritten: 'by-a-webhook' } }) }).leaders();
    await world.settle();
    expect([world.placement(), world.zones()]).toEqual(['a', 'a']);
  });

  test('of a million workers is launched alone, and holds up no other pod', async () => {
    world = await gangWorld();
    leaderWorkerSet(world, { size: 1_000_000 }).leaders();
    world.addPod('web', template());
    await world.settle();
    expect(world.placement()).toBe('-a');
    await world.live(MINUTE);
    expect([world.placement(), world.zones()]).toEqual(['aa', 'aa']);
  });

  test("among many large groups adds no more expected pods than its namespace's allowance", async () => {
    world = await gangWorld({ pool: { limits: { nodes: 0 } } });
    leaderWorkerSet(world, { size: 2001, replicas: 4 }).leaders();
    await world.live(10_000);
    const told = world.told('Pod', 'NoNodePlanned');
    const gangsTold = (text) =>
      new Set(told.flatMap((each) => (each.includes(text) ? each.split(' ')[1] : [])));
    expect([gangsTold('all 2001 pods').size, gangsTold('has 1 of its 2001 pods').size]).toEqual([2, 2]);
  });
});

describe('a JobSet whose Jobs start in order', () => {
  test('gets nodes for each Job as it starts', async () => {
    world = await gangWorld();
    const add = jobSet(world, { driver: { pods: 1 }, node: { pods: 2, dependsOn: afterDriver('Ready') } });
    add('driver');
    await world.settle();
    expect([world.placement(), world.zones()]).toEqual(['a', 'a']);
    add('node');
    await world.settle();
    expect(world.placement()).toBe('aaa');
  });

  test("gets them all at once if Updraft's label joins the Jobs", async () => {
    world = await gangWorld();
    const from = template({
      labels: { 'updraft.dev/gang': 'train' },
      annotations: { 'updraft.dev/gang-size': '3' },
    });
    const add = jobSet(world, {
      driver: { pods: 1, from },
      node: { pods: 2, from, dependsOn: afterDriver('Ready') },
    });
    add('driver');
    await world.settle();
    expect([world.placement(), world.zones()]).toEqual(['a', 'aaa']);
    add('node');
    await world.settle();
    expect([world.placement(), world.launches()]).toEqual(['aaa', 3]);
  });
});

test('a suspended JobSet gets nothing, though its pods are not yet deleted', async () => {
  world = await gangWorld();
  jobSet(world, { node: { pods: 2 } }, { suspend: true })('node');
  await world.live(5 * MINUTE);
  expect(world.launches()).toBe(0);
});

describe('a Volcano Job, which has no pods until there are nodes,', () => {
  const queue = {
    apiVersion: 'scheduling.volcano.sh/v1beta1',
    kind: 'Queue',
    metadata: { name: 'default', namespace: undefined },
  };

  test('gets them from its templates', async () => {
    world = await gangWorld({ pool: quickToEmpty });
    const enqueue = volcanoJob(world, 3);
    await world.live(5 * MINUTE);
    expect(world.zones()).toBe('aaa');
    await enqueue();
    await world.settle();
    expect([world.placement(), world.launches()]).toEqual(['aaa', 3]);
  });

  test('keeps the launch if its pods come in the middle of it', async () => {
    world = await gangWorld({ pool: quickToEmpty });
    world.boots = false;
    const enqueue = volcanoJob(world, 3);
    await world.settle();
    await enqueue();
    await world.live(2 * MINUTE);
    world.boots = true;
    await world.settle();
    expect([world.placement(), world.launches()]).toEqual(['aaa', 3]);
  });

  test("gets none until its queue's capability allows it", async () => {
    world = await gangWorld();
    world.create({
      ...queue,
      spec: { capability: { cpu: '16' } },
      status: { state: 'Open', allocated: { cpu: '8' } },
    });
    volcanoJob(world, 3);
    await world.live(45 * MINUTE);
    expect(world.launches()).toBe(0);
    world.change(queue, { status: { allocated: { cpu: '0' } } });
    await world.settle();
    expect(world.zones()).toBe('aaa');
  });

  test('gives them up if Volcano does not start it, and tries again later', async () => {
    world = await gangWorld({ pool: quickToEmpty });
    volcanoJob(world, 3);
    await world.live(45 * MINUTE);
    expect([world.zones(), world.launches()]).toEqual(['', 3]);
    await world.live(20 * MINUTE);
    expect(world.zones()).toBe('aaa');
  });
});

describe("a namespace's quota", () => {
  const quota = { apiVersion: 'v1', kind: 'ResourceQuota', metadata: { name: 'team', namespace: 'default' } };
  const allowing = (hard, used) => ({
    status: { hard: { 'requests.cpu': hard }, used: { 'requests.cpu': used } },
  });

  test('that would refuse the workers gets a node for the leader alone', async () => {
    world = await gangWorld();
    world.api.put({ ...quota, ...allowing('8', '4') });
    leaderWorkerSet(world, { size: 50 }).leaders();
    await world.live(45 * MINUTE);
    expect([world.placement(), world.launches()]).toEqual(['a', 1]);
  });

  test('is shared by its gangs, so that room for one does not buy nodes for two', async () => {
    world = await gangWorld();
    world.api.put({ ...quota, ...allowing('16', '8') });
    leaderWorkerSet(world, { replicas: 2 }).leaders();
    await world.live(5 * MINUTE);
    expect([world.placement(), world.launches()]).toEqual(['aa', 4]);
  });

  test('holds back a job with no pods until it has room, and then cannot take the nodes away', async () => {
    world = await gangWorld({ pool: quickToEmpty });
    world.api.put({ ...quota, ...allowing('12', '4') });
    volcanoJob(world, 3);
    await world.live(5 * MINUTE);
    expect(world.launches()).toBe(0);
    world.api.edit('ResourceQuota', 'team', allowing('12', '0'));
    await world.settle();
    world.api.edit('ResourceQuota', 'team', allowing('12', '12'));
    await world.live(5 * MINUTE);
    expect([world.zones(), world.launches()]).toEqual(['aaa', 3]);
  });
});
