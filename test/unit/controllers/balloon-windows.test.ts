import { expect, onTestFinished, test } from 'vitest';
import { BALLOON_PRIORITY_CLASS } from '../../../lib/admission/balloon-pod.ts';
import { allowance } from '../../../lib/decisions/budgets.ts';
import { HOUR, MINUTE, SECOND } from '../../../lib/runtime/clock.ts';
import { balloon, catalog, instanceType, nodeClass, parsed, pool } from '../../support/builders.ts';
import { virtualCluster } from '../../support/virtual/cluster.ts';

const OFFICE_HOURS = { schedule: '0 8 * * mon-fri', duration: '10h', timeZone: 'Europe/Berlin' };

/** The clock starts at midnight UTC on Thursday, 1 January 2026, when Berlin is an hour ahead. */
function withBalloon(spec, bootTime, poolOptions) {
  const cluster = virtualCluster(
    [
      catalog([instanceType('m4', { cpu: 4, memory: '16Gi', pods: 110 })]),
      nodeClass(),
      pool('default', { disruption: { budgets: [{ nodes: '100%' }] }, ...poolOptions }),
      { kind: 'PriorityClass', ...BALLOON_PRIORITY_CLASS },
      balloon('room', 2, { cpu: 3 }, spec),
    ],
    { bootTime },
  );
  onTestFinished(() => cluster.stop());
  return Object.assign(cluster, {
    until: (day, time) => cluster.run(Date.parse(`2026-01-0${day}T${time}Z`) - cluster.clock.now()),
    status: () => cluster.api.find('Balloon', 'room').status,
    machines: () => cluster.cloud.machines.size,
  });
}

test('a Balloon keeps its nodes in its windows alone, and warms up by the boot time that it saw', async () => {
  const cluster = withBalloon(OFFICE_HOURS, 12 * MINUTE);
  await cluster.until(1, '06:53');
  expect(cluster.machines()).toBe(0);
  expect(cluster.status()).toMatchObject({
    replicas: 0,
    nextWindow: expect.stringMatching(/^2026-01-01T07:00/),
  });
  expect(cluster.status().conditions[0]).toMatchObject({ status: 'True', reason: 'OutsideWindow' });
  await cluster.until(1, '06:55');
  expect(cluster.machines()).toBe(2);
  await cluster.until(1, '16:59');
  expect(cluster.status()).toMatchObject({ ready: 2, bootTime: expect.stringMatching(/^12m/) });
  await cluster.until(1, '17:10');
  expect(cluster.machines()).toBe(0);

  await cluster.stop();
  cluster.start();
  await cluster.until(2, '06:46');
  expect(cluster.machines()).toBe(0);
  await cluster.until(2, '07:00');
  expect(cluster.status().ready).toBe(2);

  await cluster.until(2, '18:00');
  const writes = cluster.api.writes.length;
  await cluster.until(5, '06:40');
  expect(cluster.api.writes.slice(writes)).toEqual([]);
  expect(cluster.status().nextWindow).toMatch(/^2026-01-05T07:00/);
  expect(cluster.launched.size).toBe(4);
});

test('a quick boot does not end the warm-up that measured it', async () => {
  const cluster = withBalloon(OFFICE_HOURS, 30 * SECOND);
  await cluster.until(1, '08:00');
  expect([cluster.launched.size, cluster.evicted.length]).toEqual([2, 0]);
  await cluster.until(2, '06:58');
  expect(cluster.machines()).toBe(0);
  await cluster.until(2, '07:00');
  expect(cluster.status().ready).toBe(2);
});

test('a boot that outlasts the window is learned, and the warm-up stops at half an hour', async () => {
  const cluster = withBalloon({ schedule: '0 8 * * *', duration: '15m' }, 40 * MINUTE, {
    initializationTimeout: '1h',
  });
  await cluster.until(4, '07:29');
  expect(cluster.machines()).toBe(0);
  await cluster.until(4, '07:31');
  expect(cluster.machines()).toBe(2);
});

test('windows that overlap keep the same pods, and so does the removal of the schedule', async () => {
  const cluster = withBalloon({ schedule: '0 8,10 * * *', duration: '3h' }, MINUTE);
  await cluster.until(1, '12:30');
  cluster.api.edit('Balloon', 'room', { spec: { schedule: null, duration: null } });
  await cluster.run(5 * HOUR);
  expect([cluster.status().ready, cluster.evicted.length]).toEqual([2, 0]);
  expect(cluster.status()).not.toHaveProperty('nextWindow');
});

test("a budget's schedule is read in its time zone", () => {
  const { budgets } = parsed(pool('default', { disruption: { budgets: [{ nodes: 0, ...OFFICE_HOURS }] } }))
    .spec.disruption;
  const blocked = [6, 7, 16, 17].filter(
    (hour) => allowance(budgets, 'Empty', 10, Date.UTC(2026, 0, 1, hour)) === 0,
  );
  expect(blocked).toEqual([7, 16]);
});

test.each([
  [{ schedule: '@daily' }, 'together'],
  [{ timeZone: 'UTC' }, 'timeZone needs a schedule'],
  [{ ...OFFICE_HOURS, timeZone: 'Berlin' }, 'is not a time zone'],
  [{ ...OFFICE_HOURS, duration: '0' }, 'more than 0'],
])('a Balloon with %j is refused', (spec, message) => {
  expect(() => parsed(balloon('room', 1, { cpu: 1 }, spec))).toThrow(message);
});
