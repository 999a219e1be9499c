import { expect, test } from 'vitest';
import { ApiError } from '../../../lib/kube/errors.ts';
import { WorkQueue } from '../../../lib/kube/work-queue.ts';
import { MINUTE, SECOND, sleep } from '../../../lib/runtime/clock.ts';
import { inBackground } from '../../support/background.ts';
import { FakeClock } from '../../support/fake-clock.ts';
import { recordingLogger } from './support.ts';

function setUp(work, concurrency = 2) {
  const clock = new FakeClock(0);
  const { logger, lines } = recordingLogger();
  const starts = [];
  const reports = [];
  const reconcile = async (key, offWorker) => {
    starts.push([key, clock.now()]);
    return work({ key, clock, offWorker, run: starts.length });
  };
  const onReconciled = (report) => reports.push(report);
  const queue = new WorkQueue({ name: 'test', clock, logger, concurrency, reconcile, onReconciled });
  return { clock, queue, starts, reports, lines, run: () => inBackground((signal) => queue.run(signal)) };
}

const takesASecond = ({ clock }) => sleep(clock, SECOND);

test('runs each waiting key once, in order, within its concurrency', async () => {
  const { clock, queue, starts, reports, run } = setUp(takesASecond);
  for (const key of 'abacbd') queue.add(key);
  run();
  await clock.advance(MINUTE);
  expect(starts).toEqual([
    ['a', 0],
    ['b', 0],
    ['c', 1000],
    ['d', 1000],
  ]);
  expect(reports[0]).toEqual({ queue: 'test', outcome: 'done', duration: 1000, depth: 1 });
});

test('a key that waits off its worker lets others run, is not run twice, and needs a worker to go on', async () => {
  const resumed = [];
  const { clock, queue, starts, run } = setUp(async (turn) => {
    if (turn.run > 1) return takesASecond(turn);
    await turn.offWorker(sleep(turn.clock, 500));
    resumed.push(turn.clock.now());
  }, 1);
  for (const key of 'ab') queue.add(key);
  run();
  await clock.advance(100);
  queue.add('a');
  await clock.advance(MINUTE);
  expect([starts.join(' '), resumed]).toEqual(['a,0 b,0 a,1000', [1000]]);
});

test('a key added while it runs runs once more, afterwards', async () => {
  const { clock, queue, starts, run } = setUp(takesASecond);
  run();
  queue.add('a');
  await clock.advance(500);
  queue.add('a');
  queue.add('a');
  await clock.advance(MINUTE);
  expect(starts).toEqual([
    ['a', 0],
    ['a', 1000],
  ]);
});

test('the earliest timer wins, and reconcile can ask for another', async () => {
  const { clock, queue, starts, run } = setUp(({ run }) => (run === 1 ? { after: 5000 } : undefined));
  run();
  for (const delay of [3000, 1000, 2000]) queue.addAfter('a', delay);
  await clock.advance(MINUTE);
  expect(starts).toEqual([
    ['a', 1000],
    ['a', 6000],
  ]);
});

test('a failing key backs off up to a minute, holds up no other, and starts afresh after a success', async () => {
  let failing = true;
  const { clock, queue, starts, lines, run } = setUp(({ key }) => {
    if (key === 'bad' && failing) throw new Error('no');
  }, 1);
  run();
  queue.add('bad');
  queue.add('good');
  await clock.advance(10 * MINUTE);
  expect(starts[1]).toEqual(['good', 0]);
  const lastGap = starts.at(-1)[1] - starts.at(-2)[1];
  expect(lastGap).toBeGreaterThanOrEqual(MINUTE / 2);
  expect(lastGap).toBeLessThanOrEqual(MINUTE);
  failing = false;
  await clock.advance(MINUTE);
  failing = true;
  queue.add('bad');
  await clock.advance(0);
  expect(lines.at(-1)).toMatchObject({ level: 'error', key: 'bad', failures: 1 });
});

test('a conflict is retried quickly and quietly', async () => {
  const { clock, queue, reports, lines, run } = setUp(({ run }) => {
    if (run === 1) throw new ApiError(409, 'Conflict', 'changed');
  });
  run();
  queue.add('a');
  await clock.advance(20);
  expect(reports.map(({ outcome }) => outcome)).toEqual(['conflict', 'done']);
  expect(lines.map(({ level }) => level)).toEqual(['debug']);
});

test('stopping waits for running keys, starts no more, and loses none', async () => {
  const { clock, queue, starts, run } = setUp(takesASecond, 1);
  const stop = run();
  queue.add('running');
  queue.add('waiting');
  queue.addAfter('delayed', 2 * SECOND);
  const stoppedAt = stop().then(() => clock.now());
  await clock.advance(10 * SECOND);
  expect(await stoppedAt).toBe(1000);
  run();
  await clock.advance(10 * SECOND);
  expect(starts).toEqual([
    ['running', 0],
    ['waiting', 10_000],
    ['delayed', 11_000],
  ]);
});
