import { describe, expect, test } from 'vitest';
import { historyIdOf } from '../../../lib/fleet/history-records.ts';
import { HOUR, MINUTE, SECOND } from '../../../lib/runtime/clock.ts';
import { BILL_SPANS, BillLog, removedMachines } from '../../../lib/tools/web/bill.ts';
import { feedOver } from '../../support/status-site.ts';
import { launchedFor } from '../controllers/world.ts';

async function start() {
  const world = await launchedFor(1, { cpu: 1 });
  return { world, clock: world.clock, ...feedOver(world) };
}

/** The costs in order, without repeats. */
const levels = ({ costs }) => costs.filter((cost, index) => index === 0 || cost !== costs[index - 1]);

test('reads the fleet only for a viewer, and once for many', async () => {
  const { clock, feed, source } = await start();
  await clock.advance(MINUTE);
  expect(source.snapshots).toBe(0);
  await Promise.all([feed.read(), feed.read(), feed.read()]);
  await feed.read();
  await clock.advance(MINUTE);
  expect(source.snapshots).toBe(1);
  await feed.read();
  expect(source.snapshots).toBe(2);
});

test('a broken watch gives the last good overview with its own time, until the watch is back', async () => {
  const { clock, feed, source } = await start();
  const { overview } = await feed.read();
  source.isFresh = () => false;
  await clock.advance(10 * SECOND);
  const lost = await feed.read();
  expect([lost.stale, lost.overview.fleet.now]).toEqual([true, overview.fleet.now]);
  source.isFresh = () => true;
  const back = await feed.read();
  expect([back.stale, back.overview.fleet.now]).toEqual([false, clock.now()]);
});

test('an API server that falls silent is lost though its watches stay open, and gets one ping at a time', async () => {
  const { clock, feed, source } = await start();
  await feed.read();
  const pings = [];
  source.ping = () => new Promise((resolve) => pings.push(resolve));
  await clock.advance(SECOND);
  expect((await feed.read()).stale).toBe(false);
  await clock.advance(5 * SECOND);
  expect([(await feed.read()).stale, pings.length]).toEqual([true, 1]);
  pings[0]();
  await clock.advance(SECOND);
  expect((await feed.read()).stale).toBe(false);
});

test('a viewer who comes back is not shown a silent cluster as live', async () => {
  const { clock, feed, source } = await start();
  await feed.read();
  await clock.advance(2 * MINUTE);
  source.ping = () => new Promise(() => {});
  const reading = feed.read();
  await clock.advance(5 * SECOND);
  expect((await reading).stale).toBe(true);
});

describe('the bill', () => {
  test('has a past from the history and the running machines', async () => {
    const { clock, feed, source } = await start();
    const at = (minutes) => new Date(clock.now() + minutes * MINUTE).toISOString();
    const machine = { launchedAt: at(-20), hourlyPrice: 3 };
    const entries = [
      { ...machine, event: 'launch', time: at(-20) },
      { ...machine, event: 'removal', time: at(-10) },
    ];
    const report = { completeSince: at(-35), warnings: [], entries };
    source.removed = async () => removedMachines(report);
    await clock.advance(5 * MINUTE);
    const { costs } = (await feed.read()).bill.steps(HOUR);
    // Each step is ten seconds of the forty minutes.
    expect([10, 20, 30, 38].map((minute) => costs[minute * 6])).toEqual([0, 3, 0, 1]);
  });

  test('counts a machine once when its removal is stored and its claim is still there', async () => {
    const { world, clock, feed, source } = await start();
    const [{ uid }] = world.cluster.snapshot('all').claims;
    const since = clock.now();
    await clock.advance(5 * MINUTE);
    const machines = [{ id: historyIdOf(uid), from: since, to: clock.now(), price: 1 }];
    source.removed = async () => ({ since, machines });
    expect(levels((await feed.read()).bill.steps(HOUR))).toEqual([1]);
  });

  test('takes no past from a history that has lost entries', () => {
    const report = { completeSince: '2026-01-01T00:00:00Z', warnings: ['damaged'], entries: [] };
    expect(removedMachines(report)).toBeUndefined();
  });

  test('starts now if the history may not be read', async () => {
    const { clock, feed, source } = await start();
    source.removed = () => Promise.reject(new Error('forbidden'));
    expect((await feed.read()).bill.steps(HOUR)).toEqual({ times: [clock.now() / SECOND], costs: [1] });
  });

  test('is unknown while nobody looked, unless the history knows', () => {
    function afterGap(past) {
      const log = new BillLog();
      log.record(0, 2);
      log.record(MINUTE, 2);
      log.record(4 * MINUTE, 5, past);
      return levels(log.steps(HOUR));
    }
    expect(afterGap()).toEqual([2, null, 5]);
    const machines = [
      { from: -HOUR, to: Infinity, price: 2 },
      { from: 2 * MINUTE, to: 3 * MINUTE, price: 7 },
    ];
    expect(afterGap({ since: -HOUR, machines })).toEqual([2, 9, 2, 5]);
  });

  test('keeps its mean through a week of changes', () => {
    const log = new BillLog();
    for (let turn = 0; turn <= 60_480; turn++) log.record(turn * 10 * SECOND, turn % 2 ? 4 : 2);
    const { costs } = log.steps(BILL_SPANS.week);
    expect(costs).toHaveLength(241);
    for (const cost of costs.slice(0, -1)) expect(cost).toBeCloseTo(3, 1);
  });
});
