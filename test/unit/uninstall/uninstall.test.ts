import { setMaxListeners } from 'node:events';
import { describe, expect, test } from 'vitest';
import { Cluster } from '../../../lib/fleet/live/cluster.ts';
import { claimSteps } from '../../../lib/controllers/claims/terminate.ts';
import { Term } from '../../../lib/controllers/services.ts';
import { Pods } from '../../../lib/kube/builtin-types.ts';
import { SECOND } from '../../../lib/runtime/clock.ts';
import { createLogger } from '../../../lib/runtime/logger.ts';
import { Metrics } from '../../../lib/runtime/metrics.ts';
import { uninstall } from '../../../lib/tools/uninstall/uninstall.ts';
import { inBackground } from '../../support/background.ts';
import { pod } from '../../support/builders.ts';
import { launchedFor } from '../controllers/world.ts';

/** Machines for `count` pods, of which `booted` have joined, and no `serve` any more. */
async function leftBehind(count, booted = count) {
  const world = await launchedFor(count, { cpu: 4 });
  const { api, cloud, clock } = world;
  for (const name of world.claims().slice(0, booted)) world.boot(name);
  await world.settle();
  await world.stop();
  for (const { metadata } of api.all('Pod')) api.remove('Pod', metadata.name);

  /** The claims of the machines that run on without tags. */
  const kept = [];
  cloud.release = async ({ providerId, claim }) => {
    if (cloud.machines.delete(providerId)) kept.push(claim.name);
  };

  /** One run of the command, with ten seconds to finish in. */
  async function run(mode, options = {}, signal = new AbortController().signal) {
    const connection = { client: api, clock, logger: createLogger('silent'), namespace: 'updraft' };
    const providers = async () => cloud;
    const cluster = new Cluster(connection, providers);
    const stop = inBackground((watching) => (setMaxListeners(0, watching), cluster.run(watching)));
    await clock.advance(SECOND);
    const deps = { ...connection, cluster, providers, events: { record() {} }, metrics: new Metrics() };
    const installation = {
      ...deps,
      claims: claimSteps({ ...deps, term: new Term(clock, signal) }),
      signal,
    };
    const usual = { mode, timeout: 10 * SECOND, clusterName: 'prod', isLeadersName: true, say() {} };
    const outcome = uninstall(installation, { ...usual, ...options }).catch((error) => error);
    await clock.advance(15 * SECOND);
    await stop();
    return outcome;
  }
  return Object.assign(world, { kept, run });
}

const DONE = { kind: 'done' };
const refused = (words) => ({ kind: 'refused', message: expect.stringContaining(words) });

describe('--release', () => {
  test('keeps a node that is open to pods, though no worker has registered it, and ends one that is closed', async () => {
    const world = await leftBehind(3, 0);
    world.boot('default-1');
    world.api.edit('Node', 'default-1', { spec: { taints: [] } });
    world.boot('default-2');
    expect(await world.run('release')).toEqual(DONE);
    expect([world.kept, world.cloud.machines.size, world.claims()]).toEqual([['default-1'], 0, []]);
  });

  test('that was cut short goes on, but not in the wrong account, and not as a drain', async () => {
    const world = await leftBehind(12);
    const [release, { machines }] = [world.cloud.release.bind(world.cloud), world.cloud];
    world.cloud.release = (machine) => release(machine).then(() => Promise.reject(new Error('no answer')));
    expect(await world.run('release')).toMatchObject({ message: 'no answer' });
    world.cloud.release = release;

    world.cloud.machines = new Map();
    expect(await world.run('release')).toEqual(refused('the account and region'));
    world.cloud.machines = machines;
    expect(await world.run('drain')).toEqual(refused('Finish with --release'));
    expect(await world.run('release')).toEqual(DONE);
    expect([world.kept.length, world.claims(), world.api.all('NodePool')]).toEqual([12, [], []]);
  });

  test("takes Updraft's deletion costs off the pods, and leaves anyone else's", async () => {
    const world = await leftBehind(1);
    const [cost, copy] = ['controller.kubernetes.io/pod-deletion-cost', 'updraft.dev/deletion-cost'];
    for (const [name, value] of Object.entries({ ours: '-1', theirs: '7' })) {
      const annotations = { [cost]: value, [copy]: '-1' };
      await world.api.create(Pods, pod(name, { cpu: 1 }, { annotations, nodeName: 'default-1' }));
    }
    expect(await world.run('release')).toEqual(DONE);
    expect(world.api.find('Pod', 'ours').metadata.annotations).toEqual({});
    expect(world.api.find('Pod', 'theirs').metadata.annotations[cost]).toBe('7');
  });

  test("lifts Updraft's soft taints, and leaves a pool's own under the same prefix", async () => {
    const world = await leftBehind(1);
    const taints = ['winding-down', 'last-resort', 'retiring', 'of-a-pool'].map((name) => ({
      key: `updraft.dev/${name}`,
      effect: 'PreferNoSchedule',
    }));
    world.api.edit('Node', 'default-1', { spec: { taints } });
    expect(await world.run('release')).toEqual(DONE);
    expect(world.api.find('Node', 'default-1').spec.taints).toEqual(taints.slice(-1));
  });

  test('stops untagging when it is interrupted', async () => {
    const world = await leftBehind(12);
    const [interruption, release] = [new AbortController(), world.cloud.release.bind(world.cloud)];
    world.cloud.release = (machine) => (interruption.abort(), release(machine));
    expect(await world.run('release', {}, interruption.signal)).toMatchObject({ kind: 'unfinished' });
    expect(world.kept.length).toBeLessThan(12);
  });
});

test('--drain can be run again while an ended machine still has a Ready Node', async () => {
  const world = await leftBehind(1);
  const { cloud } = world;
  cloud.terminate = async () => (cloud.machines.clear(), 'terminating');
  expect(await world.run('drain')).toMatchObject({ kind: 'unfinished' });
  cloud.terminate = async () => 'gone';
  expect(await world.run('drain')).toEqual(DONE);
  expect([world.claims(), world.api.all('Node')]).toEqual([[], []]);
});

test.each(['release', 'drain'])(
  "--%s with another cluster's name ends none of its machines",
  async (mode) => {
    const [here, there] = [await leftBehind(0), await leftBehind(2)];
    here.cloud.machines = there.cloud.machines;
    expect(await here.run(mode, { isLeadersName: false })).toEqual(refused("another cluster's"));
    expect(there.cloud.machines.size).toBe(2);
    expect(await there.run(mode, { isLeadersName: false })).toEqual(DONE);
  },
);

test("a pending balloon of the second scheduler is no reason to refuse, and a user's pod is", async () => {
  const world = await leftBehind(1);
  const schedulerName = 'updraft';
  world.api.createPod(pod('room', { cpu: 1 }, { schedulerName, labels: { 'updraft.dev/balloon': 'room' } }));
  world.api.createPod(pod('web', { cpu: 1 }, { schedulerName }));
  expect(await world.run('release')).toEqual(refused('place them: default/web.'));
});

test("a CapacityBuffer's placeholder does not outlive Updraft", async () => {
  const world = await leftBehind(1);
  const placeholder = pod('spare', { cpu: 1 }, { labels: { 'updraft.dev/balloon': 'spare' } });
  placeholder.metadata.ownerReferences = [
    { kind: 'CapacityBuffer', name: 'spare', uid: 'u', controller: true },
  ];
  world.api.put(placeholder);
  await world.run('release');
  expect(world.api.find('Pod', 'spare')).toBeUndefined();
});

test('--release frees every Node, also one that was deleted or has lost its claim, and ends no machine', async () => {
  const world = await leftBehind(3);
  const { api } = world;
  const finalizers = () => api.all('Node').map(({ metadata }) => metadata.finalizers.length);
  expect(finalizers()).toEqual([1, 1, 1]);
  api.remove('Node', 'default-1');
  api.edit('NodeClaim', 'default-2', { metadata: { finalizers: [] } });
  api.remove('NodeClaim', 'default-2');
  expect(await world.run('release')).toEqual(DONE);
  expect([finalizers(), world.kept.length]).toEqual([[0, 0], 3]);
});

test('what a failed launch left in the cloud is waited for, and named if time runs out', async () => {
  const world = await leftBehind(1);
  world.cloud.sweep = async () => ['nic-1'];
  expect(await world.run('drain')).toEqual({ kind: 'unfinished', message: expect.stringContaining('nic-1') });
  const leftovers = ['nic-1'];
  world.cloud.sweep = async () => leftovers.splice(0);
  expect(await world.run('drain')).toEqual(DONE);
});
