import { expect, test } from 'vitest';
import { sharesOfNode } from '../../../lib/fleet/cost-shares.ts';
import { statusOf } from '../../../lib/tools/status/status.ts';
import { screenful, statusText } from '../../../lib/tools/status/text.ts';
import { overlay } from '../../support/builders.ts';
import { createWorld, FUSE, launchedFor } from '../controllers/world.ts';

const read = ({ cluster }) => statusOf(cluster.snapshot('all'), 'all');

test('splits a price by the scarcest resource', () => {
  const pods = [{ shape: { requests: { cpu: 2, memory: 4, pods: 1 } } }, { balloonUid: 'b' }];
  const view = { allocatable: { cpu: 8, memory: 32, pods: 1 } };
  const host = { pods, view, devices: { published: [] }, used: { cpu: 3, memory: 24, pods: 2 } };
  const shares = sharesOfNode(undefined, { host }, () => 'app');
  expect(shares).toEqual({ owners: [['app', 0.25]], balloon: 0.5, booting: 0, idle: 0.25 });
});

test('a node is booting cost until its device is reported, and then used and idle', async () => {
  const world = await launchedFor(1, { cpu: 1, [FUSE]: 1 });
  world.api.put(overlay('plan', { pricePercent: 80, commitment: { hourly: 3 } }));
  world.boot('default-1', { [FUSE]: '0' });
  await world.settle();
  expect(await read(world)).toMatchObject({
    pools: [{ hourlyCost: 0.8, booting: 0.8, used: 0, idle: 0 }],
    commitments: [{ overlay: 'plan', hourly: 3, left: 2.2 }],
    nodes: [{ waitingFor: expect.stringContaining('0 of 10'), devices: [{ promised: 10, reported: 0 }] }],
    pending: [{ pod: 'default/app-0', outcome: 'waiting' }],
  });

  world.api.edit('Node', 'default-1', { status: { allocatable: { [FUSE]: '10' } } });
  world.bind('app-0', 'default-1');
  await world.settle();
  expect(await read(world)).toMatchObject({
    pools: [{ hourlyCost: 0.8, booting: 0, used: 0.2, idle: 0.6 }],
    nodes: [{ state: 'ready', waitingFor: null }],
    pending: [],
  });
});

test('5,000 nodes make a short text with no control character, which a window can cut', async () => {
  const status = await read(await launchedFor(1, { cpu: 1 }));
  const node = { ...status.nodes[0], waitingFor: '\x1b[2J', instanceType: '\r' };
  const pending = [{ pod: 'a/b', outcome: 'unplaced', message: '\x07' }];
  const text = statusText({ ...status, pending, nodes: Array.from({ length: 5000 }, () => node) }, 50);
  expect(text).toContain('5000 nodes (5000 booting)');
  expect(text).toContain('and 4950 more nodes');
  expect(text.replaceAll('\n', '')).not.toMatch(/\p{Cc}/u);
  expect(screenful(text, { rows: 24, columns: 200 }).split('\n')).toHaveLength(24);
});

test('an empty cluster is one line', async () => {
  const world = createWorld();
  world.api.remove('NodePool', 'default');
  await world.start();
  expect(statusText(await read(world), 50)).toMatch(
    /^\S+  0 nodes, 0 pending pods\. The pools cost \$0\S*\n$/,
  );
});

test("a fixed pool's nodes are shown against its replicas", async () => {
  const world = createWorld({ replicas: 3, limits: { cpu: 8 } });
  await world.start();
  expect(statusText(await read(world), 50)).toMatch(/^default +2\/3 /m);
});
