import { expect, test } from 'vitest';
import { capacityBuffer, namedTemplate } from '../../support/buffers.ts';
import { balloon } from '../../support/builders.ts';
import { csvTrace, play, shop } from './playing.ts';

test("a Balloon's schedule is followed, from midnight UTC on a Monday", async () => {
  const mornings = balloon('warm', 1, { cpu: 3 }, { schedule: '0 8 * * mon', duration: '2h' });
  const night = 'night,0,10m,3,1Gi';
  const run = (hour) => play([...shop(), mornings], csvTrace(night, `build,${hour * 3600},10m,3,1Gi`));
  const [inside, after] = [await run(8), await run(20)];
  // The night's pod waits a minute for its node in both.
  expect(inside.waitSeconds.mean).toBeLessThan(35);
  expect(after.waitSeconds.mean).toBeGreaterThan(59);
  expect(after.nodeHours).toBeGreaterThan(2.3);
  expect(after.nodeHours).toBeLessThan(2.8);
});

test("a pod takes a CapacityBuffer's room at once", async () => {
  const buffer = capacityBuffer('spare', { podTemplateRef: { name: 'worker' }, replicas: 1 });
  const files = [...shop(), buffer, namedTemplate('worker', { cpu: 3 })];
  const { waitSeconds } = await play(files, csvTrace('build,0,1h,3,1Gi'));
  expect(waitSeconds.p95).toBeLessThan(2);
});
