import { createHash } from 'node:crypto';
import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { HistoryRing } from '../../../lib/controllers/history/ring.ts';
import { HISTORY_SIZE, pageBytesOf } from '../../../lib/fleet/live/history-pages.ts';
import { ApiError } from '../../../lib/kube/errors.ts';
import { MemoryApi } from '../../../lib/replay/virtual/api.ts';
import { HOUR, MINUTE } from '../../../lib/runtime/clock.ts';
import { readHistory } from '../../../lib/tools/history/history.ts';
import { historyText } from '../../../lib/tools/history/text.ts';
import { FakeClock } from '../../support/fake-clock.ts';

const noise = (seed, length) => createHash('sha256').update(seed).digest('hex').slice(0, length);

/** An EC2 node of a CI fleet, with names as random as real ones, and two evicted pods. */
function linesFor(number, at) {
  const random = (salt, length) => noise(`${salt}${number}`, length);
  const octet = (salt) => parseInt(random(salt, 2), 16);
  const pod = (salt) => `ci/runner-${random(salt, 10)}-${random(`${salt}-`, 5)}`;
  const id = random('id', 12);
  const zone = `us-east-1${'abc'[number % 3]}`;
  const removal = {
    type: 'removal',
    id,
    claim: `ci-${number}`,
    node: `ip-10-0-${octet('a')}-${octet('b')}.ec2.internal`,
    pool: 'ci',
    providerID: `aws:///${zone}/i-${random('i', 17)}`,
    instanceType: `m${5 + (octet('t') % 3)}i.${2 << (number % 3)}xlarge`,
    zone,
    capacityType: 'spot',
    hourlyPrice: octet('p') / 1000,
    launchedAt: at - octet('l') * 1000,
    launch: { reason: 'PendingPods', message: `for ${pod('x')}, ${pod('y')}, ${pod('z')} and 4 more` },
    at: at + octet('ms'),
    removal: {
      reason: 'Underutilized',
      message: `its pods fit on other nodes, which saves $0.${octet('p')}/h`,
    },
  };
  const evictions = ['e', 'f'].map((salt) => ({
    type: 'evictions',
    id,
    at: at - octet(salt),
    pods: [pod(salt)],
  }));
  return [...evictions, removal].map((record) => `${JSON.stringify(record)}\n`);
}

function createRing(size) {
  const clock = new FakeClock();
  const client = new MemoryApi(clock);
  const warned = [];
  const connection = {
    client,
    clock,
    namespace: 'updraft',
    logger: { warn: ({ configMap }) => warned.push(configMap) },
  };
  let [ring, count] = [new HistoryRing(connection, size), 0];
  return {
    client,
    clock,
    warned,
    append: (lines) => ring.append(lines, 0),
    restart: () => (ring = new HistoryRing(connection, size)),
    async remove(nodes, every) {
      const beganAt = clock.now();
      await clock.advance(every);
      let lines = Array.from({ length: nodes }, () => linesFor(count++, clock.now() - 1000)).flat();
      while (lines.length > 0) lines = lines.slice(await ring.append(lines, beganAt));
    },
    sizes: () => client.all('ConfigMap').map((page) => pageBytesOf(page).length),
    read: (query) => readHistory({ client, namespace: 'updraft', now: clock.now() }, query),
  };
}

test('an eighth of the pages hold a week of an eighth of 5,000 launches a day, through restarts', async () => {
  const world = createRing({ ...HISTORY_SIZE, pages: HISTORY_SIZE.pages / 8 });
  for (let step = 0; step < 7 * 5; step++) {
    if (step % 5 === 0) world.restart();
    await world.remove(125, 288 * MINUTE);
  }
  const { entries, completeSince, warnings } = await world.read({ reason: 'Underutilized' });
  expect([entries.length, warnings]).toEqual([35_000 / 8, []]);
  expect(entries.every(({ evictedPods }) => evictedPods.length === 2)).toBe(true);
  expect(world.clock.now() - Date.parse(completeSince)).toBe(7 * 24 * HOUR);
  expect(Math.max(...world.sizes())).toBeLessThanOrEqual(HISTORY_SIZE.pageBytes);
});

const SMALL = { pages: 4, pageBytes: 4096 };

test('past its size the oldest go, and nothing is missing from the time that it states', async () => {
  const world = createRing(SMALL);
  const start = world.clock.now();
  for (let step = 0; step < 300; step++) {
    if (step % 70 === 0) world.restart();
    await world.remove(1, MINUTE);
  }
  expect(world.sizes().map((bytes) => bytes <= SMALL.pageBytes)).toEqual([true, true, true, true]);
  const since = Date.parse((await world.read()).completeSince);
  const dropped = (since - start) / MINUTE;
  expect(dropped).toBeGreaterThan(100);
  const { entries } = await world.read({ since, reason: 'Underutilized' });
  expect(entries.map(({ claim }) => claim)).toEqual(
    Array.from({ length: 300 - dropped }, (_, i) => `ci-${dropped + i}`),
  );
});

test('a page that is past the week is used again before a new one is made', async () => {
  const world = createRing({ ...SMALL, pages: 64 });
  for (let day = 0; day < 200; day++) await world.remove(1, 24 * HOUR);
  expect(world.sizes()).toHaveLength(2);
  expect((await world.read({ reason: 'Underutilized' })).entries).toHaveLength(7);
});

const holding = (bytes) => ({ binaryData: { 'records.jsonl.gz': bytes.toString('base64') } });

test.each([
  ['is damaged', holding(Buffer.from('not gzip'))],
  ['is damaged', holding(gzipSync('{}\n'.repeat(99)).subarray(0, 20))],
  ['is damaged', { binaryData: null }],
  ['2 of its 2 records', holding(gzipSync('{"type":"removal"}\n\x1b[2J\n'))],
  ['is damaged', holding(gzipSync('{}\n'.repeat(2e6)))],
  ['100000 of its 100000 records', holding(gzipSync('{}\n'.repeat(1e5)))],
  ['its format is v2', { metadata: { labels: { 'updraft.dev/history': 'v2' } } }],
  ['is not a time', { metadata: { annotations: null } }],
])('a page of which the reader says "%s" is kept, and stops nothing', async (problem, damage) => {
  const world = createRing(SMALL);
  await world.remove(1, MINUTE);
  const damaged = world.client.edit('ConfigMap', 'updraft-history-0', damage);
  // The first write is refused, since the page has changed.
  await expect(world.remove(1, MINUTE)).rejects.toMatchObject({ status: 409 });
  for (let step = 0; step < 150; step++) await world.remove(1, MINUTE);
  expect([world.client.find('ConfigMap', 'updraft-history-0'), world.warned]).toEqual([
    damaged,
    ['updraft-history-0'],
  ]);
  const report = await world.read();
  expect(report.entries.at(-1).claim).toBe('ci-151');
  expect(historyText(report, { limit: 1 })).toMatch(new RegExp(`warning: .*updraft-history-0: .*${problem}`));
});

test('where a quota allows no more ConfigMaps, the oldest page is used again', async () => {
  const world = createRing(SMALL);
  const create = world.client.create.bind(world.client);
  world.client.create = async (...args) => {
    if (world.sizes().length === 2)
      throw new ApiError(403, 'Forbidden', 'exceeded quota: few, requested: configmaps=1');
    return create(...args);
  };
  for (let step = 0; step < 150; step++) await world.remove(1, MINUTE);
  const since = Date.parse((await world.read()).completeSince);
  const { entries } = await world.read({ since, reason: 'Underutilized' });
  expect([entries.length, entries.at(-1).claim]).toEqual([(world.clock.now() - since) / MINUTE, 'ci-149']);
});

test('a history that was erased does not claim to be complete from before that', async () => {
  const world = createRing(SMALL);
  await world.remove(1, HOUR);
  world.client.remove('ConfigMap', 'updraft-history-0');
  await expect(world.append(linesFor(1, world.clock.now()))).rejects.toMatchObject({ status: 404 });
  await world.append(linesFor(1, world.clock.now()));
  expect(Date.parse((await world.read()).completeSince)).toBe(world.clock.now());
});

test('records that compress very well make no page that is too large to read', async () => {
  const world = createRing(HISTORY_SIZE);
  const line = `${JSON.stringify({ type: 'evictions', id: 'a', at: 1, pods: ['a'.repeat(70_000)] })}\n`;
  let lines = Array.from({ length: 70 }, () => line);
  while (lines.length > 0) lines = lines.slice(await world.append(lines));
  expect([world.sizes().length, (await world.read()).warnings]).toEqual([2, []]);
});
