import { expect, test } from 'vitest';
import { ConfigMaps } from '../../../lib/kube/builtin-types.ts';
import { WatchCache } from '../../../lib/kube/watch-cache.ts';
import { MINUTE, SECOND } from '../../../lib/runtime/clock.ts';
import { FakeApiServer, refuse, reset } from '../../fakes/api-server.ts';
import { inBackground } from '../../support/background.ts';
import { FakeClock } from '../../support/fake-clock.ts';
import { advanceUntil, configMap, recordingLogger, soon } from './support.ts';

function slim({ metadata, data }) {
  if (data.value === 'bad') throw new Error('unreadable');
  return `${metadata.name}=${data.value}`;
}

async function setUp(names = ['a'], optional = false) {
  const server = await FakeApiServer.start();
  const clock = new FakeClock();
  const { logger, lines } = recordingLogger();
  const cache = new WatchCache({
    client: server.client({ clock }),
    type: ConfigMaps,
    slim,
    clock,
    logger,
    optional,
  });
  const changes = [];
  cache.onChange((now, before) => changes.push([before, now]));
  const put = (name, value) => server.put('configmaps', configMap(name, value));
  const remove = (name) => server.remove('configmaps', configMap(name).metadata);
  const run = () => inBackground((signal) => cache.run(signal));
  const watch = () => soon('one watch', () => server.watches.size === 1 && [...server.watches][0]);
  for (const name of names) put(name, '1');
  return { server, clock, cache, changes, lines, put, remove, run, watch };
}

test('follows additions, changes and deletions with one list and one watch', async () => {
  const { server, cache, changes, put, remove, run } = await setUp();
  expect([cache.synced, cache.fresh]).toEqual([false, false]);
  const stop = run();
  await cache.whenSynced();
  expect([cache.synced, cache.fresh, cache.get('default/a')]).toEqual([true, true, 'a=1']);
  put('b', '1');
  put('b', '2');
  remove('a');
  await soon('the changes', () => changes.length === 4);
  expect(changes.slice(1)).toEqual([
    [undefined, 'b=1'],
    ['b=1', 'b=2'],
    ['a=1', undefined],
  ]);
  expect([server.count('LIST'), server.count('WATCH')]).toEqual([1, 1]);
  await expect(cache.run(AbortSignal.abort())).rejects.toThrow('already running');
  await stop();
  expect(cache.fresh).toBe(false);
  await soon('the watch to close', () => server.watches.size === 0);
});

test('reads an event that spans many chunks, with characters split between them', async () => {
  const { cache, put, run, watch } = await setUp();
  run();
  await watch();
  put('big', '€'.repeat(200_000));
  expect(await soon('the object', () => cache.get('default/big'))).toBe(`big=${'€'.repeat(200_000)}`);
});

test('slims each page before it asks for the next, and is not synced by a part', async () => {
  const { server, cache, run } = await setUp(['a', 'b', 'c']);
  server.pageSize = 2;
  let lastPage;
  server.intercept(
    ({ query }) => query.continue,
    (_, proceed) => (lastPage = proceed),
  );
  run();
  await soon('the second request', () => lastPage);
  expect([cache.size, cache.synced, cache.fresh]).toEqual([2, false, false]);
  lastPage();
  await cache.whenSynced();
  expect(cache.size).toBe(3);
});

test('resumes from the last bookmark when the server ends a watch, and stays fresh', async () => {
  const { server, clock, cache, run, watch } = await setUp();
  run();
  const first = await watch();
  await clock.advance(20 * SECOND);
  const { resourceVersion } = server.put('pods', configMap('other')).metadata;
  server.bookmark();
  first.response.end();
  await soon('the next watch', () => server.count('WATCH') === 2);
  expect(server.requests.at(-1).query).toMatchObject({ resourceVersion, allowWatchBookmarks: 'true' });
  expect([server.count('LIST'), cache.fresh]).toEqual([1, true]);
});

test('replaces a half-open watch after 90 s, and is stale until it has caught up', async () => {
  const { server, clock, cache, put, run, watch } = await setUp();
  run();
  const first = await watch();
  put('a', '2');
  await soon('the watch to work', () => cache.get('default/a') === 'a=2');
  first.silent = true;
  put('a', '3');
  await clock.advance(90 * SECOND);
  expect([cache.fresh, cache.get('default/a')]).toEqual([false, 'a=2']);
  await advanceUntil(clock, 'a fresh cache', () => cache.fresh);
  expect(cache.get('default/a')).toBe('a=3');
  expect(await watch()).not.toBe(first);
  expect([server.count('LIST'), server.count('WATCH')]).toEqual([1, 2]);
});

test('keeps a watch that is busy past the limit on silence', async () => {
  const { server, clock, cache, put, run, watch } = await setUp();
  run();
  await watch();
  for (const value of ['2', '3', '4']) {
    put('a', value);
    await soon('the change', () => cache.get('default/a') === `a=${value}`);
    await clock.advance(MINUTE);
  }
  expect([server.count('WATCH'), cache.fresh]).toEqual([1, true]);
});

test('relists after a 410, announces only the differences, and removes nothing on a partial list', async () => {
  const { server, clock, cache, changes, put, remove, run, watch } = await setUp(['same', 'changed', 'gone']);
  run();
  const first = await watch();
  first.silent = true;
  put('changed', '2');
  put('new', '1');
  remove('gone');
  server.compact();
  server.pageSize = 2;
  const mend = server.intercept(({ query }) => query.continue, refuse(410, 'Expired'), Infinity);
  reset(first.response);
  await advanceUntil(clock, 'two failed lists', () => server.count('LIST') >= 5);
  expect([cache.fresh, cache.get('default/gone')]).toEqual([false, 'gone=1']);
  mend();
  await advanceUntil(clock, 'a fresh cache', () => cache.fresh);
  expect(changes.slice(3)).toEqual([
    ['changed=1', 'changed=2'],
    [undefined, 'new=1'],
    ['gone=1', undefined],
  ]);
});

test.each([
  ['refuses', refuse(500)],
  ['resets', reset],
  ['closes at once', (response) => response.end()],
  ['garbles', (response) => response.end('{"type":')],
])('backs off from a server that %s every watch, then recovers', async (_, fault) => {
  const { server, clock, cache, put, run } = await setUp();
  const times = [];
  const timed = (response) => times.push(clock.now()) && fault(response);
  const mend = server.intercept(({ verb }) => verb === 'WATCH', timed, Infinity);
  run();
  await advanceUntil(clock, 'six attempts', () => times.length >= 6, 20);
  expect(times[5] - times[4]).toBeGreaterThanOrEqual(2 * SECOND);
  expect(cache.fresh).toBe(false);
  mend();
  put('a', '2');
  await advanceUntil(clock, 'a fresh cache', () => cache.fresh);
  expect([cache.get('default/a'), server.watches.size]).toEqual(['a=2', 1]);
});

test('keeps its records, as stale, while the kind is gone', async () => {
  const { server, clock, cache, run, watch } = await setUp();
  run();
  const { response } = await watch();
  const reinstall = server.intercept(() => true, refuse(404, 'NotFound'), Infinity);
  response.end();
  await advanceUntil(clock, 'a refused list', () => server.count('LIST') >= 3);
  expect([cache.fresh, cache.values()]).toEqual([false, ['a=1']]);
  reinstall();
  await advanceUntil(clock, 'a fresh cache', () => cache.fresh);
});

test('an unreadable object or a failing listener stops nothing, and passes for no deletion', async () => {
  const { cache, lines, put, run, watch } = await setUp();
  put('broken', 'bad');
  cache.onChange(() => {
    throw new Error('a bug');
  });
  run();
  await watch();
  put('a', 'bad');
  put('b', '1');
  await soon('the last object', () => cache.get('default/b'));
  expect(cache.values()).toEqual(['a=1', 'b=1']);
  expect(lines.filter(({ err }) => err === 'unreadable').map(({ key }) => key)).toEqual([
    'default/broken',
    'default/a',
  ]);
});

test('shows our own write at once, but does not bring back what the watch has deleted', async () => {
  const { cache, put, remove, run, watch } = await setUp();
  run();
  await watch();
  const response = put('b', '1');
  cache.observe(response);
  expect(cache.get('default/b')).toBe('b=1');
  remove('b');
  await soon('the deletion', () => !cache.get('default/b'));
  cache.observe(response);
  expect(cache.values()).toEqual(['a=1']);
});

test('waiting for the first list ends with the signal', async () => {
  const { cache } = await setUp();
  await inBackground((signal) => cache.whenSynced(signal))();
  expect(cache.synced).toBe(false);
});

test.each([403, 404])(
  'an optional kind that answers %i is empty and fresh, and may come and go',
  async (status) => {
    const { server, clock, cache, run, watch } = await setUp(['a'], true);
    const remove = () => server.intercept(() => true, refuse(status, 'No'), Infinity);
    const install = remove();
    run();
    await cache.whenSynced();
    expect([cache.size, cache.fresh]).toEqual([0, true]);

    install();
    await advanceUntil(clock, 'the kind to come', () => cache.size === 1, 5 * SECOND);
    const { response } = await watch();
    remove();
    response.end();
    await advanceUntil(clock, 'the kind to go', () => cache.size === 0);
    expect(cache.fresh).toBe(true);
  },
);

test('an optional kind that keeps failing holds nothing up for long, and keeps its records', async () => {
  const { server, clock, cache, put, run, watch } = await setUp(['a'], true);
  run();
  const { response } = await watch();
  const mend = server.intercept(() => true, refuse(500, 'InternalError'), Infinity);
  reset(response);
  await soon('a stale cache', () => !cache.fresh);
  await advanceUntil(clock, 'the others to go on', () => cache.fresh, SECOND);
  expect(cache.get('default/a')).toBe('a=1');

  put('a', '2');
  mend();
  await advanceUntil(clock, 'the kind to be back', () => cache.get('default/a') === 'a=2', 5 * SECOND);
});
