import { expect, test } from 'vitest';
import { readRecording } from '../../../lib/replay/recording.ts';
import { againstRecorded } from '../../../lib/report/replay-text.ts';
import { HOUR } from '../../../lib/runtime/clock.ts';
import {
  balloon,
  catalog,
  daemonSet,
  instanceType,
  nodeClass,
  overlay,
  podBudget,
  pool,
} from '../../support/builders.ts';
import { csvTrace, play, recorder, shop } from './playing.ts';

test('a job is billed from its launch until its empty node goes, and runs its whole time after it waited', async () => {
  const result = await play(shop(), csvTrace('build,0,10h,3,1Gi'));
  expect(result).toMatchObject({ launches: 1, evictions: 0, pods: 1, neverRan: 0, unplaced: [] });
  expect(result.cost).toBeGreaterThan(10 + 2 / 60);
  expect(result.cost).toBeLessThan(10.2);
  expect(result.nodeHours).toBe(result.cost);
  expect(result.floor).toBeCloseTo(10, 1);
  expect(result.waitSeconds.mean).toBeCloseTo(60, 0);
  expect(result.recordedCost).toBeUndefined();
});

test('the boot time is waited for and paid for', async () => {
  const trace = csvTrace('build,0,1h,3,1Gi');
  const [quick, slow] = [await play(shop(), trace), await play(shop(), trace, { bootTime: 420_000 })];
  expect(slow.waitSeconds.p95 - quick.waitSeconds.p95).toBeCloseTo(360, 0);
  expect(slow.cost - quick.cost).toBeGreaterThan(0.099);
});

const BUSY = Array.from({ length: 24 }, (_, index) =>
  [
    `pod-${index}`,
    index * 170,
    600 + ((index * 977) % 5000),
    1 + (index % 3),
    '1Gi',
    index % 2 ? 'web' : '',
  ].join(),
);

test('the same trace gives the same result, and its series adds up to its totals', async () => {
  const shares = [];
  const result = await play(shop(), csvTrace(...BUSY), { onProgress: (share) => shares.push(share) });
  expect(await play(shop(), csvTrace(...BUSY))).toEqual(result);
  expect(shares).toEqual(shares.toSorted((a, b) => a - b));
  expect(shares.at(-1)).toBe(1);

  const { series, step, end } = result;
  const total = (part) => series.reduce((sum, each) => sum + part(each), 0);
  const hours = ({ at }) => Math.min(step, end - at) / HOUR;
  expect(series[0].at).toBe(0);
  expect(total((each) => each.hourlyCost * hours(each))).toBeCloseTo(result.cost, 3);
  expect(total((each) => each.hourlyFloor * hours(each))).toBeCloseTo(result.floor, 3);
  expect(total(({ launches }) => launches)).toBe(result.launches);
  expect(total(({ evictions }) => evictions)).toBe(result.evictions);
  expect(series.filter(({ hourlyCost, hourlyFloor }) => hourlyFloor > hourlyCost)).toEqual([]);
  expect(series.at(-1).demand.cpu).toBe(0);
});

const SHRINKING = (service) => [`big,0,1h,7,1Gi`, `little,120,20h,1,1Gi,${service}`];

test('a replica is moved to a cheaper node and stays one pod, while a job is left where it is', async () => {
  const [service, job] = [
    await play(shop(), csvTrace(...SHRINKING('web'))),
    await play(shop(), csvTrace(...SHRINKING(''))),
  ];
  expect(service).toMatchObject({ pods: 2, evictions: 1, launches: 2, neverRan: 0 });
  expect(job).toMatchObject({ pods: 2, evictions: 0, launches: 1 });
  expect(service.cost).toBeLessThan(job.cost - 8);
  expect(service.floor).toBeCloseTo(20.5, 0);
});

test("a PodDisruptionBudget in the files protects a service's replicas", async () => {
  const result = await play(
    [...shop(), podBudget('web', { maxUnavailable: 0 })],
    csvTrace(...SHRINKING('web')),
  );
  expect(result.evictions).toBe(0);
});

test('DaemonSets and overlaid prices count in the bill and in the floor', async () => {
  const files = [...shop(), daemonSet('agent', { cpu: 2 }), overlay('discount', { priceAdjustment: '-50%' })];
  const { cost, floor, nodeHours } = await play(files, csvTrace('build,0,10h,3,1Gi'));
  expect(cost / nodeHours).toBeCloseTo(0.75, 4);
  expect(floor).toBeCloseTo(7.5, 1);
});

test('a pod takes the room of a balloon at once', async () => {
  const { waitSeconds, evictions } = await play(
    [...shop(), balloon('warm', 1, { cpu: 3 })],
    csvTrace('build,0,1h,3,1Gi'),
  );
  expect(waitSeconds.p95).toBeLessThan(2);
  expect(evictions).toBe(0);
});

test('pods that no node can hold never ran, however briefly they were wanted, and add nothing to the floor', async () => {
  const result = await play(shop(), csvTrace('huge,0,1h,64,1Gi', 'blip,0,10,32,1Gi,web'));
  expect(result).toMatchObject({ pods: 2, neverRan: 2, withdrawn: 0, floor: 0 });
  expect(result.unplaced).toEqual([
    { pods: 1, example: expect.stringMatching(/^default\/web-/), reason: expect.stringContaining('32 cpu') },
    { pods: 1, example: 'default/huge', reason: expect.stringContaining('64 cpu') },
  ]);
});

test('a replica that is scaled away while its node boots is no failure', async () => {
  const result = await play(shop(), csvTrace('blip,0,10,1,1Gi,web'));
  expect(result).toMatchObject({ pods: 1, launches: 1, neverRan: 0, withdrawn: 1, unplaced: [] });
});

test('a commitment is paid in full, in the bill and in the floor, however little of it is used', async () => {
  const plan = overlay('plan', { priceAdjustment: '-50%', commitment: { hourly: '3' } });
  const { cost, floor, start, end } = await play([...shop(), plan], csvTrace('build,0,10h,3,1Gi'));
  expect(cost).toBeCloseTo((3 * (end - start)) / HOUR, 4);
  expect(floor).toBe(cost);
});

test('a bill that rests on a guessed price says so', async () => {
  const odd = { ...instanceType('odd', { cpu: 4, memory: '16Gi' }), offerings: [{ zone: 'a' }] };
  const warnings = [];
  await play([catalog([odd]), nodeClass(), pool()], csvTrace('build,0,1h,3,1Gi'), {
    warn: (each) => warnings.push(each),
  });
  expect(warnings).toEqual([expect.stringContaining('a guess at the price of odd')]);
});

test('a recorded Node of a type that no pool allows still has its overlays and its disk', async () => {
  const { node, write, lines } = recorder();
  node(0, 'old', 'large', -100);
  write(3600, { type: 'heartbeat' });
  const files = [
    catalog([
      instanceType('small', { cpu: 4, memory: '16Gi' }),
      instanceType('large', { cpu: 8, memory: '32Gi' }, { price: 1.5, diskPrice: 0.1 }),
    ]),
    nodeClass(),
    pool('default', {
      requirements: [{ key: 'node.kubernetes.io/instance-type', operator: 'In', values: ['small'] }],
    }),
    overlay('discount', { priceAdjustment: '-50%' }),
  ];
  const { recordedCost } = await play(files, await readRecording('r.jsonl', lines, () => {}));
  expect(recordedCost).toBe(0.85);
});

test("jobs queue behind a pool's limit, past the trace's own end", async () => {
  const result = await play(shop({ limits: { cpu: 4 } }), csvTrace('same,0,3h,3,1Gi', 'same,0,3h,3,1Gi'));
  expect(result).toMatchObject({ pods: 2, neverRan: 0 });
  expect(result.waitSeconds.p95).toBeGreaterThan(3 * 3600);
  expect(result.end).toBeGreaterThan(6 * HOUR);
});

test('a job that outlives every node is started again a few times, and then given up', async () => {
  const result = await play(
    shop({ expireAfter: '1h', terminationGracePeriod: '5m' }),
    csvTrace('long,0,5h,3,1Gi'),
  );
  expect(result).toMatchObject({
    evictions: 7,
    neverRan: 1,
    unplaced: [{ reason: expect.stringContaining('7 times') }],
  });
});

test('a pool that keeps its empty nodes is billed for an hour after the last pod', async () => {
  const { cost } = await play(
    shop({ disruption: { consolidateAfter: 'Never' } }),
    csvTrace('build,0,1h,3,1Gi'),
  );
  expect(cost).toBeCloseTo(2 + 1 / 60, 2);
});

test('a recording is metered over its own time, with what was there already running, beside what its Nodes cost', async () => {
  const { node, pod, gone, write, lines } = recorder();
  node(0, 'old', 'large', -9000);
  node(0, 'master', 'unknown', -9000);
  pod(0, 'web-1', 'ReplicaSet/web', { created: -5000, nodeName: 'old' });
  node(3600, 'spare', 'small');
  gone(7200, 'spare');
  pod(35_990, 'web-2', 'ReplicaSet/web');
  write(36_000, { type: 'heartbeat' });
  const warnings = [];
  const trace = await readRecording('r.jsonl', lines, () => {});
  const result = await play(shop(), trace, { warn: (each) => warnings.push(each) });
  expect(result).toMatchObject({
    recordedCost: 16,
    launches: 1,
    pods: 2,
    neverRan: 0,
    start: trace.start,
    end: trace.end,
  });
  expect(result.cost).toBeCloseTo(10, 1);
  expect(result.waitSeconds.mean).toBeCloseTo(60, 0);
  expect(warnings).toEqual([expect.stringMatching(/leaves out 1 of the 3 recorded Nodes.*unknown/)]);
  expect(againstRecorded(result)).toMatch(/less than .* not counting 1 Node of unknown price$/);
});

test('pods stay in the zones of their volumes', async () => {
  const { node, pod, write, lines } = recorder();
  for (const zone of ['a', 'b']) {
    node(0, zone, 'small', -100, zone);
    const volumes = [{ name: 'data', persistentVolumeClaim: { claimName: zone } }];
    pod(0, `db-${zone}`, 'StatefulSet/db', { created: -100, cpu: '1', nodeName: zone, volumes });
  }
  write(3600, { type: 'heartbeat' });
  expect(await play(shop({}, ['a', 'b']), await readRecording('r.jsonl', lines, () => {}))).toMatchObject({
    cost: 2,
    neverRan: 0,
  });
});

test('a fixed pool is billed while idle, makes jobs queue, and ends the replay with its last job', async () => {
  const jobs = ['a', 'b', 'c'].map((name) => `${name},0,1h,3,1Gi`);
  const result = await play(shop({ replicas: 2 }), csvTrace(...jobs));
  expect(result).toMatchObject({ evictions: 0, neverRan: 0 });
  expect(result.cost).toBeCloseTo(4, 1);
});
