import { describe, expect, onTestFinished, test } from 'vitest';
import { HISTORY_SIZE } from '../../../lib/fleet/live/history-pages.ts';
import { ApiError } from '../../../lib/kube/errors.ts';
import { HOUR, MINUTE, SECOND } from '../../../lib/runtime/clock.ts';
import { REMOVAL_CAUSE } from '../../../lib/capacity/claim-causes.ts';
import { readHistory } from '../../../lib/tools/history/history.ts';
import { historyText } from '../../../lib/tools/history/text.ts';
import { catalog, deployment, nodeClass, podBudget, pool } from '../../support/builders.ts';
import { DAY, virtualCluster } from '../../support/virtual/cluster.ts';
import { sized } from '../decisions/fixtures.ts';

/** One node at $2 an hour, which runs two pods. */
async function running({ options = {}, more = [], bootTime = 30 * SECOND } = {}) {
  const world = virtualCluster([], { bootTime });
  await world.stop();
  world.historySize = HISTORY_SIZE;
  world.apply(catalog([sized('m', 4, 2)]), nodeClass());
  world.apply(pool('default', options), deployment('web', 2, { cpu: 1 }), ...more);
  world.start();
  onTestFinished(() => world.stop());
  await world.run(5 * MINUTE);
  const history = (query) =>
    readHistory({ client: world.api, namespace: 'updraft', now: world.clock.now() }, query);
  const failing = { writes: false, hangs: () => false };
  for (const verb of ['create', 'patch']) {
    const real = world.api[verb].bind(world.api);
    world.api[verb] = async (type, ...rest) => {
      if (failing.hangs(type, ...rest)) await new Promise(() => {});
      if (failing.writes && type.kind === 'ConfigMap')
        throw new ApiError(403, 'Forbidden', 'configmaps is forbidden');
      return real(type, ...rest);
    };
  }
  return Object.assign(world, {
    history,
    failing,
    pods: world
      .podsOf('web')
      .map(({ metadata }) => `default/${metadata.name}`)
      .toSorted(),
    removals: async (query) => (await history(query)).entries.filter(({ event }) => event === 'removal'),
    /** Ends the worker with no chance of a last write, and starts another. */
    async crash() {
      failing.writes = true;
      await world.stop();
      await world.run(0);
      failing.writes = false;
      world.start();
    },
  });
}

const announce = (world) =>
  Object.assign(world.cloud, {
    async receiveNotices(heed) {
      const [machine] = world.cloud.machines.values();
      world.cloud.receiveNotices = undefined;
      await heed({ machineId: machine.providerId.split('/').at(-1), message: 'the cloud wants it back' });
    },
  });

describe('each way that a node ends has its reason', () => {
  test.each([
    ['Empty', '', 0, (world) => world.scale('web', 0)],
    ['Underutilized', '', 2, (world) => world.apply(catalog([sized('m', 4, 2), sized('s', 2, 0.5)]))],
    ['Drifted', 'image', 2, (world) => world.apply(nodeClass({ image: 'v2' }))],
    ['Expired', '', 2, (world) => world.apply(pool('default', { expireAfter: '40m' }))],
    ['PoolDeleted', '', 2, (world) => world.api.remove('NodePool', 'default')],
    ['ClaimDeleted', 'a user', 2, (world) => world.api.remove('NodeClaim', 'default-1')],
    ['NodeDeleted', 'default-1', 2, (world) => world.api.remove('Node', 'default-1')],
    ['Interrupted', 'wants it back', 2, (world) => (announce(world), world.crash())],
    [
      'Unhealthy',
      '',
      2,
      (world) =>
        world.api.edit('Node', 'default-1', { status: { conditions: [{ type: 'Ready', status: 'False' }] } }),
    ],
    [
      'MachineGone',
      'no longer exists',
      2,
      (world) => {
        world.cloud.machines.clear();
        world.api.edit('Node', 'default-1', {
          status: { conditions: [{ type: 'Ready', status: 'Unknown' }] },
        });
      },
    ],
  ])('%s', async (reason, words, evictions, cause) => {
    const world = await running();
    await cause(world);
    await world.run(HOUR);
    const [removal, ...others] = await world.removals({ node: 'default-1' });
    expect([removal, others]).toMatchObject([{ reason, message: expect.stringContaining(words) }, []]);
    expect(removal.evictedPods).toEqual(world.pods.slice(0, evictions));
    const told = expect.stringMatching(`node default-1.* ${reason}: `);
    expect(world.told('Pod', 'Evicted')).toEqual(removal.evictedPods.map(() => told));
  });

  test('a machine that never joined', async () => {
    const world = await running({ bootTime: Infinity });
    await world.run(15 * MINUTE);
    expect(await world.removals({ node: 'default-1' })).toMatchObject([
      { reason: 'InitializationFailed', node: null },
    ]);
  });

  test('a claim whose finalizer is taken off by hand', async () => {
    const world = await running();
    world.api.edit('NodeClaim', 'default-1', { metadata: { finalizers: [] } });
    world.api.remove('NodeClaim', 'default-1');
    await world.run(MINUTE);
    const { entries } = await world.history();
    expect(entries.map(({ reason }) => reason)).toEqual(['PendingPods', 'ClaimDeleted', 'Adopted']);
  });
});

test('a launch says what it was for, and a removal what the machine cost', async () => {
  const world = await running();
  await world.run(85 * MINUTE);
  world.apply(nodeClass({ image: 'v2' }));
  await world.run(10 * MINUTE);
  const report = await world.history();
  expect(report.entries).toMatchObject([
    {
      event: 'launch',
      node: 'default-1',
      reason: 'PendingPods',
      message: expect.stringContaining(world.pods[0]),
    },
    {
      event: 'launch',
      node: 'default-2',
      reason: 'Replacement',
      message: 'for the pods of default-1',
      removedAt: null,
    },
    { event: 'removal', node: 'default-1', hourlyPrice: 2, totalCost: expect.closeTo(3, 1) },
  ]);
  expect(historyText(report, { limit: 1 })).toMatch(
    /2 launches, 1 removal and 2 evicted pods[^]*other 2[^]*Drifted/,
  );
  expect(historyText(report, { node: 'default-1', limit: 9 })).toContain(`  evicted ${world.pods[1]}\n`);
  const count = async (query) => (await world.history(query)).entries.length;
  const queries = [{ pool: 'other' }, { reason: 'drifted' }, { since: world.clock.now() - HOUR }];
  expect(await Promise.all(queries.map(count))).toEqual([0, 1, 2]);

  world.api.writes = [];
  await world.run(6 * DAY);
  expect([await count(), world.api.writes]).toEqual([3, []]);
  await world.run(2 * DAY);
  expect([await count(), await count({ node: 'default-2' })]).toEqual([0, 1]);
});

test.each([0, 0.5, 1, 2, 5, 6, 10, 20, 31, 35, 40, 65])(
  'a crash %s s into a drain loses and doubles nothing',
  async (seconds) => {
    const world = await running({ more: [podBudget('web', { maxUnavailable: 1 })] });
    world.api.remove('Node', 'default-1');
    await world.run(seconds * SECOND);
    await world.crash();
    await world.run(10 * MINUTE);
    expect((await world.history({ node: 'default-1' })).entries).toMatchObject([
      { event: 'launch' },
      { event: 'removal', reason: 'NodeDeleted', evictedPods: world.pods },
    ]);
  },
);

test('a pod that is deleted at the deadline is told so', async () => {
  const world = await running({
    options: { terminationGracePeriod: '5m' },
    more: [podBudget('web', { maxUnavailable: 0 })],
  });
  world.api.remove('NodeClaim', 'default-1');
  await world.run(10 * MINUTE);
  expect(world.told('Pod', 'Evicted')).toEqual(
    world.pods.map(() => expect.stringMatching(/deleted.*running out. ClaimDeleted/)),
  );
  expect(await world.removals()).toMatchObject([{ evictedPods: world.pods }]);
});

test('a denied write holds no removal, and its record is stored once it is allowed', async () => {
  const world = await running();
  world.failing.writes = true;
  world.api.remove('NodeClaim', 'default-1');
  // The pods take 30 s to stop.
  await world.run(30.5 * SECOND);
  expect([world.claims().includes('default-1'), await world.removals()]).toEqual([false, []]);
  world.failing.writes = false;
  await world.run(10 * MINUTE);
  expect(await world.removals()).toMatchObject([{ claim: 'default-1', evictedPods: world.pods }]);
});

test('writes that get no answer hold up no drain, no launch at a limit and no handover', async () => {
  const timesWith = async (hangs) => {
    const world = await running({ options: { limits: { cpu: 4 } } });
    const [start, times] = [world.clock.now(), []];
    world.api.onChange('NodeClaim', (now, before, name) => {
      if (!now || !before) times.push([name, world.clock.now() - start]);
    });
    world.failing.hangs = hangs;
    world.api.remove('Node', 'default-1');
    await world.run(5 * MINUTE);
    // The clock stands still, so this returns only if it waits for nothing.
    await world.stop();
    world.start();
    return times;
  };
  const usual = await timesWith(() => false);
  expect(usual.map(([name]) => name)).toEqual(['default-1', 'default-2']);
  const isForHistory = ({ kind }, _name, patch) =>
    kind === 'ConfigMap' || patch?.metadata?.annotations?.[REMOVAL_CAUSE];
  expect(await timesWith(isForHistory)).toEqual(usual);
});

test('a leader that stops stores what it had yet to write', async () => {
  const world = await running();
  world.failing.writes = true;
  world.api.remove('NodeClaim', 'default-1');
  await world.run(MINUTE);
  world.failing.writes = false;
  await world.stop();
  world.start();
  await world.run(0);
  expect(await world.removals()).toMatchObject([{ evictedPods: world.pods }]);
});

test.each([
  ['Drifted', 'it is too full for DaemonSet payroll/agent'],
  ['GangRolledBack', 'the cloud said: account 1234 is not authorized'],
])("a pod's event leaves out what is not its own business (%s)", async (reason, message) => {
  const world = await running();
  const annotations = { [REMOVAL_CAUSE]: `${reason}: ${message}` };
  world.api.edit('NodeClaim', 'default-1', { metadata: { annotations } });
  world.api.remove('NodeClaim', 'default-1');
  await world.run(MINUTE);
  const told = `Updraft evicted this pod because it is removing node default-1. ${reason}: updraft history has the details`;
  expect(world.told('Pod', 'Evicted')).toEqual([told, told]);
  expect(await world.removals()).toMatchObject([{ reason, message }]);
});

test('a claim that states no reason still has its launch, and its text cannot steer a terminal', async () => {
  const world = await running();
  const withCause = async (cause) => {
    world.api.edit('NodeClaim', 'default-1', {
      metadata: { annotations: { 'updraft.dev/launch-reason': cause } },
    });
    const report = await world.history();
    return historyText(report, { limit: 9 }) + historyText(report, { limit: 9, node: 'default-1' });
  };
  expect(await withCause(null)).toMatch(/launch +default-1 .*Unknown: /);
  expect((await withCause('Odd: \x1b[2J')).match(/Odd: .*/g)).toEqual(['Odd: \\u001b[2J', 'Odd: \\u001b[2J']);
});
