import { afterEach, expect, test } from 'vitest';
import { BALLOON_PRIORITY_CLASS } from '../../../lib/admission/balloon-pod.ts';
import { MINUTE } from '../../../lib/runtime/clock.ts';
import { liveUpdate } from '../../../lib/tools/web/update.ts';
import * as build from '../../support/builders.ts';
import { feedOver } from '../../support/status-site.ts';
import { virtualCluster } from '../../support/virtual/cluster.ts';
import { FUSE, launchedFor } from '../controllers/world.ts';

let cluster;
afterEach(async () => {
  await cluster?.stop();
  cluster = undefined;
});

async function start(...manifests) {
  const type = build.instanceType('big', { cpu: 8, memory: '32Gi' });
  cluster = virtualCluster([build.catalog([type]), build.nodeClass(), build.pool(), ...manifests]);
  await cluster.run(2 * MINUTE);
}

/** The words in each region of the page. */
async function shown(world, choices = {}) {
  const { regions } = liveUpdate(await feedOver(world).feed.read(), choices);
  const words = (html) =>
    html
      .replace(/<[^>]*>/g, ' ')
      .replace(/\s+/g, ' ')
      .trim();
  return Object.fromEntries(Object.entries(regions).map(([id, html]) => [id, words(html)]));
}

test('an empty cluster says what happens next', async () => {
  await start();
  expect(await shown(cluster)).toMatchObject({
    headline: 'There are no nodes. Nothing needs a look.',
    nodes: 'There are no nodes yet. Updraft launches one when a pod needs it.',
    trouble: '',
  });
});

test('a device is awaited while its node boots, and trouble once a ready node has lost it', async () => {
  const world = await launchedFor(1, { cpu: 1, [FUSE]: 1 });
  expect(await shown(world)).toMatchObject({
    trouble: '',
    devices: expect.stringContaining(`${FUSE} 0 of 10 10 on nodes that are booting`),
    pending: expect.stringContaining('Waiting default/app-0'),
  });
  world.boot('default-1', { [FUSE]: '10' });
  await world.settle();
  world.api.edit('Node', 'default-1', { status: { allocatable: { [FUSE]: '4' } } });
  await world.settle();
  const page = await shown(world, { filter: 'state:ready devices:missing' });
  expect(page.trouble).toContain('Devices missing 1 node default-1');
  expect(page.nodes).toContain('4 of 10 fuse reported');
  expect(page.devices).toContain('4 of 10 6 missing');
});

test('shows balloons, and finds a node by its pod', async () => {
  await start(
    { kind: 'PriorityClass', ...BALLOON_PRIORITY_CLASS },
    build.balloon('warm', 2, { cpu: 6 }),
    build.deployment('job', 1, { cpu: 6 }),
  );
  const [{ metadata, spec }] = cluster.podsOf('job');
  const page = await shown(cluster, { filter: metadata.name, node: spec.nodeName });
  expect(page.balloons).toContain('default/warm 2 of 2 Floor, each of 6 cpu. Pods have taken 1.');
  expect(page.nodes).toMatch(new RegExp(`1 matching node .* ${spec.nodeName} `));
  expect(page.details).toContain(`default/${metadata.name} 6`);
  expect((await shown(cluster, { filter: 'pool:def' })).nodes).toContain('No node matches');
  expect((await shown(cluster, { node: 'other' })).details).toContain('This node is gone.');
});

test('shows a roll with its blocked drain, and then a pause', async () => {
  await start(build.deployment('web', 1, { cpu: 1 }), build.podBudget('web', { maxUnavailable: 0 }));
  cluster.api.remove('NodeClaim', 'default-1');
  await cluster.run(10 * MINUTE);
  expect((await shown(cluster)).trouble).toMatch(/Drain blocked default-1 for \d+m .*default\/web/);

  await cluster.stop();
  await start(build.deployment('web', 1, { cpu: 1 }));
  cluster.api.edit('NodePool', 'default', {
    metadata: { annotations: { 'updraft.dev/paused': 'removals' } },
    spec: { template: { spec: { expireAfter: '10m' } } },
  });
  await cluster.run(20 * MINUTE);
  const page = await shown(cluster);
  expect(page.trouble).toMatch(/^Paused default .* are paused/);
  expect(page.pools).toContain('Roll held 1 of 1 outdated');
  expect(page.nodes).toContain('Outdated');
});

test('shows a tripped breaker among many pods that cannot be placed', async () => {
  const huge = Array.from({ length: 9 }, (_, index) =>
    build.deployment(`huge-${index}`, 1, { cpu: 100 + index }),
  );
  await start(...huge);
  cluster.bootTime = () => Infinity;
  cluster.apply(build.deployment('web', 5, { cpu: 6 }));
  await cluster.run(17 * MINUTE);
  const { trouble } = await shown(cluster);
  expect(trouble.split(/\d+ more/)[0]).toMatch(/Cannot place .* Breaker tripped default/);
});

test('no name makes an id that another element has', async () => {
  await start(build.pool('item-default'), build.dumpedNode('table'), build.dumpedNode('panel'));
  const { regions } = liveUpdate(await feedOver(cluster).feed.read(), {});
  const ids = [
    'node-panel',
    ...Object.values(regions)
      .join('')
      .match(/(?<= id=")[^"]+/g),
  ];
  expect(ids).toEqual(expect.arrayContaining(['node:table', 'pool:item-default']));
  expect(ids).toEqual([...new Set(ids)]);
});

test('a repeated question does not read the nodes again, and another one gets its own answer', async () => {
  await start(build.dumpedNode('left'), build.dumpedNode('right'));
  const reading = await feedOver(cluster).feed.read();
  const first = liveUpdate(reading, { filter: 'left' });
  expect(liveUpdate(reading, { filter: 'right' }).regions.nodes).not.toContain('left');
  liveUpdate(reading, { filter: 'left' });
  const { nodes } = reading.overview.status;
  Object.defineProperty(nodes, 1, { get: () => expect.unreachable() });
  expect(liveUpdate(reading, { filter: 'left' })).toEqual(first);
});
