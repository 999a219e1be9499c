import { expect, test } from 'vitest';
import { LEARNED_CONFIG_MAP } from '../../../lib/fleet/live/caches.ts';
import { driftOf } from '../../../lib/fleet/outdated.ts';
import { UNREGISTERED_TAINT } from '../../../lib/model/taints.ts';
import { daemonSet, pod } from '../../support/builders.ts';
import { launchedFor } from './world.ts';

const [TORCH, AGENT] = ['a.io/torch:2', 'a.io/agent:1'];
const LAB = { kind: 'SimulatedNodeClass', name: 'lab' };
const known = ({ cluster }) => [...(cluster.pools.get('default').shapes.shapes[0].cachedImages ?? [])];
const stored = ({ api }) => api.find('ConfigMap', LEARNED_CONFIG_MAP).data;
const drift = ({ cluster }) =>
  driftOf(cluster.caches.claims.get('default-1'), cluster.pools.get('default'), cluster.overlays.compiled)
    ?.message;
const listing = (images) => images.map((names) => ({ names: [names].flat() }));

async function booted(images, prepare = () => {}) {
  const world = await launchedFor(1, { cpu: 4 }, { disruption: { budgets: [{ nodes: '0' }] } });
  prepare(world);
  await world.settle();
  world.boot('default-1', {}, { images: listing(images) });
  await world.settle();
  return world;
}

async function editClass(world, spec) {
  world.api.edit(LAB.kind, LAB.name, { spec });
  await world.settle();
}

test("a fresh node's images hold for its architecture alone, and outlive the process", async () => {
  const world = await booted([TORCH]);
  await world.stop();
  await world.start();
  expect(known(world)).toEqual([TORCH]);
  expect(world.cluster.cachedImages.of(LAB)('arm64')).toBeUndefined();
});

const tolerant = { tolerations: [{ operator: 'Exists' }], containers: [{ name: 'main', image: AGENT }] };
test.each([
  ['a pod that is bound already', pod('early', {}, { ...tolerant, nodeName: 'default-1' })],
  ['a DaemonSet that tolerates everything', daemonSet('early', {}, tolerant)],
])('what %s may have pulled is not learned, by any of its names', async (_, object) => {
  const world = await booted([TORCH, [AGENT, `a.io/agent@sha256:${'a'.repeat(64)}`]], ({ api }) =>
    api.put(object),
  );
  expect(known(world)).toEqual([TORCH]);
});

test.each([[[]], [[UNREGISTERED_TAINT]]])(
  'a registered node teaches nothing, with the taints %j',
  async (taints) => {
    const world = await booted([TORCH]);
    world.api.edit('Node', 'default-1', { spec: { taints }, status: { images: listing([TORCH, AGENT]) } });
    await world.settle();
    expect(known(world)).toEqual([TORCH]);
  },
);

test('a new machine image forgets them', async () => {
  const world = await booted([TORCH]);
  await editClass(world, { image: 'next' });
  expect(known(world)).toEqual([]);
});

test('a node of the image before teaches nothing of the new one, and is not taken to hold its list', async () => {
  const spec = { image: 'next', cachedImages: [AGENT] };
  const world = await booted([TORCH], ({ api }) => api.edit(LAB.kind, LAB.name, { spec }));
  expect(known(world)).toEqual([AGENT]);
  expect(world.cluster.cachedImages.on(world.cluster.caches.claims.get('default-1'))).toBeUndefined();
});

test('a change to the list adds to what was learned, and drifts no node', async () => {
  const world = await booted([TORCH]);
  await editClass(world, { cachedImages: [AGENT] });
  expect(known(world)).toEqual([AGENT, TORCH]);
  expect(drift(world)).toBeUndefined();
  await editClass(world, { image: 'next' });
  expect(drift(world)).toBe('its node class has a new image');
});

test('an entry that an operator deletes is forgotten', async () => {
  const world = await booted([TORCH]);
  world.api.remove('ConfigMap', LEARNED_CONFIG_MAP);
  await world.settle();
  expect(known(world)).toEqual([]);
});

test('what is stored is bounded, and keeps the largest images', async () => {
  const images = Array.from({ length: 100 }, (_, i) => `a.io/${'x'.repeat(200)}:${i}`);
  const data = Object.fromEntries(Array.from({ length: 40 }, (_, i) => [`images.Gone.c${i}.amd64`, '{}']));
  const metadata = { name: LEARNED_CONFIG_MAP, namespace: 'updraft' };
  const world = await booted(images, ({ api }) => api.put({ kind: 'ConfigMap', metadata, data }));
  expect(Object.keys(stored(world)).filter((key) => key.startsWith('images.'))).toHaveLength(32);
  expect(stored(world)['images.SimulatedNodeClass.lab.amd64'].length).toBeLessThan(7100);
  expect(known(world)).toContain(images[0]);
});
