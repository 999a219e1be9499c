import { setMaxListeners } from 'node:events';
import { expect, test } from 'vitest';
import { Cluster } from '../../../lib/fleet/live/cluster.ts';
import { Comparison } from '../../../lib/controllers/shadow/comparison.ts';
import { observedPurchase } from '../../../lib/controllers/shadow/purchases.ts';
import { runShadow } from '../../../lib/controllers/shadow/shadow.ts';
import { Label } from '../../../lib/model/labels.ts';
import { localPlanner } from '../../../lib/planner/planner.ts';
import { createLogger } from '../../../lib/runtime/logger.ts';
import { inBackground } from '../../support/background.ts';
import { instanceType } from '../../support/builders.ts';
import { createWorld } from './world.ts';

const labelsOf = (type) => ({ [Label.instanceType]: type, [Label.zone]: 'a' });

async function shadowWorld({ scope = 'all', ...poolOptions } = {}) {
  const world = createWorld(poolOptions);
  const { api, clock, cloud } = world;
  const logger = createLogger('silent');
  const cluster = new Cluster({ client: api, clock, logger, namespace: 'updraft' }, async () => cloud);
  const shadow = { cluster, clock, logger, scope, planner: localPlanner };
  const comparison = new Comparison(shadow);
  inBackground((signal) => {
    setMaxListeners(0, signal);
    return Promise.all([cluster.run(signal), runShadow(shadow, comparison, signal)]);
  });
  await world.settle();
  return {
    ...world,
    async report() {
      await clock.advance(7000);
      return comparison.report();
    },
    addNode: (name, type, cpu) =>
      api.put({
        kind: 'Node',
        metadata: { name, labels: labelsOf(type) },
        status: { capacity: { cpu, pods: '110' }, conditions: [{ type: 'Ready', status: 'True' }] },
      }),
  };
}

test('plans each pod once, lets later pods share its nodes, and writes nothing', async () => {
  const world = await shadowWorld();
  world.addPending('first', 10, { cpu: 1 });
  expect(await world.report()).toMatchObject({ updraft: { count: 3, hourlyCost: 3 }, stillPending: 10 });
  world.addPending('later', 2, { cpu: 1 });
  await world.report();
  expect(await world.report()).toMatchObject({ updraft: { countSinceStart: 3 }, stillPending: 12 });
  expect([...world.api.writes, ...world.cloud.asked]).toEqual([]);
});

test("counts its own nodes against the pool's limits", async () => {
  const world = await shadowWorld({ limits: { nodes: 1 } });
  world.addPending('first', 1, { cpu: 4 });
  await world.report();
  world.addPending('later', 1, { cpu: 4 });
  expect((await world.report()).unplaced).toEqual([
    { pod: 'default/later-0', reason: expect.stringContaining('limits.nodes') },
  ]);
});

test('compares the two fleets for the same pods, for as long as they last', async () => {
  const world = await shadowWorld();
  world.addPending('app', 2, { cpu: 2 });
  await world.report();
  world.addNode('theirs', 'large', '8');
  for (const pod of ['app-0', 'app-1']) world.bind(pod, 'theirs');
  expect(await world.report()).toMatchObject({
    updraft: { count: 1, hourlyCost: 1 },
    cluster: { count: 1, hourlyCost: 3 },
    stillPending: 0,
  });

  world.addPending('lucky', 1, { cpu: 4 });
  world.bind('lucky-0', 'theirs');
  expect(await world.report()).toMatchObject({ updraft: { hourlyCost: 2 }, cluster: { hourlyCost: 3 } });

  for (const pod of ['app-0', 'app-1', 'lucky-0']) world.api.remove('Pod', pod);
  world.api.remove('Node', 'theirs');
  expect(await world.report()).toMatchObject({
    updraft: { count: 0, countSinceStart: 2 },
    cluster: { count: 0, countSinceStart: 1 },
  });
});

test('charges neither side for a pod that finds room on a node that was there before', async () => {
  const world = await shadowWorld();
  world.addNode('old', 'small', '1');
  world.addPending('app', 1, { cpu: 2 });
  expect((await world.report()).updraft.count).toBe(1);
  world.bind('app-0', 'old');
  expect(await world.report()).toMatchObject({ updraft: { count: 0 }, cluster: { countSinceStart: 0 } });
});

test('in scope selected, plans for the 4 of 10 pods that opted in', async () => {
  const world = await shadowWorld({ scope: 'selected' });
  world.addPending('ours', 4, { cpu: 1 }, { labels: { [Label.managed]: 'true' } });
  world.addPending('theirs', 6, { cpu: 1 });
  expect(await world.report()).toMatchObject({ updraft: { count: 1 }, stillPending: 4 });
});

test.each([
  [{ ...labelsOf('small'), 'eks.amazonaws.com/capacityType': 'ON_DEMAND' }, 1, undefined],
  [labelsOf('small'), 1, expect.stringContaining('priced as on-demand')],
  [
    { ...labelsOf('small'), 'karpenter.sh/capacity-type': 'spot' },
    null,
    expect.stringContaining('(spot, a)'),
  ],
  [{}, null, `it has no ${Label.instanceType} label`],
])('prices a Node labelled %j, or says why not', (labels, listPrice, note) => {
  expect(observedPurchase(labels, [instanceType('small', {})])).toMatchObject({ listPrice, note });
});

test("keeps a fixed pool's nodes with no pods, counts Karpenter's among them, and buys no more", async () => {
  const world = await shadowWorld({ replicas: 3 });
  expect(await world.report()).toMatchObject({ updraft: { count: 3, hourlyCost: 3 } });
  world.api.put({
    kind: 'Node',
    metadata: { name: 'static', labels: { 'karpenter.sh/nodepool': 'default' } },
  });
  world.addPending('app', 3, { cpu: 3 });
  expect(await world.report()).toMatchObject({
    updraft: { count: 2, countSinceStart: 3 },
    unplaced: [{ reason: expect.stringContaining('replicas: 3') }],
  });
  expect([...world.api.writes, ...world.cloud.asked]).toEqual([]);
});
