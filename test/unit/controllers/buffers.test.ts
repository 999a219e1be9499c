import { expect, onTestFinished, test } from 'vitest';
import { BALLOON_PRIORITY_CLASS } from '../../../lib/admission/balloon-pod.ts';
import { HOUR, MINUTE, SECOND } from '../../../lib/runtime/clock.ts';
import { capacityBuffer, namedTemplate } from '../../support/buffers.ts';
import { balloon, catalog, deployment, instanceType, nodeClass, pod, pool } from '../../support/builders.ts';
import { virtualCluster } from '../../support/virtual/cluster.ts';

const podTemplateRef = { name: 'worker' };
const scalableRef = { apiGroup: 'apps', kind: 'Deployment', name: 'web' };
const worker = (options) => namedTemplate('worker', { cpu: 3 }, options);

async function withBuffer(spec, ...others) {
  const cluster = virtualCluster([
    catalog([instanceType('m4', { cpu: 4, memory: '16Gi', pods: 110 })]),
    nodeClass(),
    pool('default', { disruption: { budgets: [{ nodes: '100%' }] } }),
    { kind: 'PriorityClass', ...BALLOON_PRIORITY_CLASS },
    capacityBuffer('spare', spec),
    ...others,
  ]);
  onTestFinished(() => cluster.stop());
  await cluster.run(MINUTE);
  const status = () => cluster.api.find('CapacityBuffer', 'spare').status;
  return Object.assign(cluster, {
    status,
    reasons: () => status().conditions.map(({ reason }) => reason),
    placeholders: () =>
      cluster.api
        .all('Pod')
        .filter(({ metadata }) => metadata.ownerReferences?.[0].kind === 'CapacityBuffer'),
  });
}

const karpenterLease = (renewedAt) => ({
  kind: 'Lease',
  metadata: { name: 'karpenter-leader-election', namespace: 'kube-system' },
  spec: { renewTime: new Date(renewedAt).toISOString() },
});
const START = Date.UTC(2026, 0, 1);

test('a buffer keeps its room, follows its template, rests, and gives the room up when it goes', async () => {
  const cluster = await withBuffer({ podTemplateRef, replicas: 2 }, worker());
  expect(cluster.cloud.machines.size).toBe(2);
  expect(cluster.status()).toMatchObject({ replicas: 2, podTemplateRef });
  expect(cluster.reasons()).toEqual(['Resolved', 'FitsExistingCapacity', 'WithinQuotas']);

  await cluster.run(HOUR);
  const writes = cluster.api.writes.length;
  await cluster.stop();
  cluster.start();
  await cluster.run(HOUR);
  expect(cluster.api.writes.slice(writes).filter((each) => /Pod|Buffer/.test(each))).toEqual([]);

  cluster.apply(namedTemplate('worker', { cpu: 1 }));
  await cluster.run(MINUTE);
  expect(cluster.placeholders().map(({ spec }) => spec.containers[0].resources.requests.cpu)).toEqual([
    '1',
    '1',
  ]);
  cluster.api.remove('CapacityBuffer', 'spare');
  await cluster.run(10 * MINUTE);
  expect(cluster.cloud.machines.size).toBe(0);
});

test('a real pod takes the room at once, and the buffer is filled again', async () => {
  const cluster = await withBuffer({ podTemplateRef, replicas: 1 }, worker());
  cluster.apply(pod('work', { cpu: 3 }));
  await cluster.run(10 * SECOND);
  expect(cluster.api.find('Pod', 'work').spec.nodeName).toBe('default-1');
  expect(cluster.reasons()).toContain('RequiresNewCapacity');
  await cluster.run(5 * MINUTE);
  expect([cluster.launched.size, cluster.reasons()[1]]).toEqual([2, 'FitsExistingCapacity']);
});

test("a percentage follows the workload's replicas, within the limits", async () => {
  const spec = { scalableRef, percentage: 50, replicas: 1, limits: { cpu: 3 } };
  const cluster = await withBuffer(spec, deployment('web', 0, { cpu: 1 }));
  const counts = [cluster.placeholders().length];
  for (const replicas of [3, 10, 2]) {
    cluster.scale('web', replicas);
    await cluster.run(5 * MINUTE);
    counts.push(cluster.placeholders().length);
  }
  expect(counts).toEqual([1, 2, 3, 1]);
});

test('placeholders keep apart as the pods of their template would', async () => {
  const term = { topologyKey: 'kubernetes.io/hostname', labelSelector: { matchLabels: { app: 'worker' } } };
  const affinity = { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [term] } };
  const cluster = await withBuffer(
    { podTemplateRef, replicas: 3 },
    namedTemplate('worker', { cpu: 1 }, { affinity }),
  );
  expect(new Set(cluster.placeholders().map(({ spec }) => spec.nodeName)).size).toBe(3);
});

const manyTolerations = Array.from({ length: 2000 }, (_, index) => ({
  key: `key-${index}`,
  operator: 'Exists',
}));

test.each([
  [{ podTemplateRef: { name: 'none' }, replicas: 1 }, {}, 'PodTemplateNotFound', 'no PodTemplate none'],
  [{ scalableRef, replicas: 1 }, {}, 'ScalableRefNotFound', 'no Deployment web'],
  [{ podTemplateRef: { name: '..' }, replicas: 1 }, {}, 'ResolutionFailed', 'not the name'],
  [{ replicas: 1 }, {}, 'ResolutionFailed', 'give podTemplateRef'],
  [{ podTemplateRef, limits: { memory: '1Gi' } }, {}, 'ResolutionFailed', 'nothing says how much'],
  [{ podTemplateRef, replicas: 1e6 }, {}, 'ResolutionFailed', 'the most is 5000'],
  [{ podTemplateRef, replicas: 1 }, { tolerations: manyTolerations }, 'ResolutionFailed', '32 KiB'],
])('a buffer with %j holds nothing, and says why', async (spec, options, reason, message) => {
  const cluster = await withBuffer(spec, worker(options));
  expect(cluster.placeholders()).toEqual([]);
  expect(cluster.status().conditions[0]).toMatchObject({
    status: 'False',
    reason,
    message: expect.stringContaining(message),
  });
});

test('a Balloon that was imported from a buffer keeps the room alone, until it is deleted', async () => {
  const cluster = await withBuffer(
    { podTemplateRef, replicas: 1 },
    worker(),
    balloon('spare', 1, { cpu: 3 }),
  );
  expect([cluster.placeholders().length, cluster.reasons()[0]]).toEqual([0, 'HeldByBalloon']);
  cluster.api.remove('Balloon', 'spare');
  await cluster.run(10 * MINUTE);
  expect([cluster.placeholders().length, cluster.launched.size]).toEqual([1, 1]);
});

test("a buffer of another strategy is left alone, and so are its controller's pods", async () => {
  const cluster = await withBuffer(
    { podTemplateRef, replicas: 1, provisioningStrategy: 'example.com/standby' },
    worker(),
  );
  const { apiVersion, kind, metadata } = cluster.api.find('CapacityBuffer', 'spare');
  const theirs = pod('theirs', { cpu: 1 });
  theirs.metadata.ownerReferences = [
    { apiVersion, kind, name: 'spare', uid: metadata.uid, controller: true },
  ];
  cluster.apply(theirs);
  await cluster.run(5 * MINUTE);
  expect(cluster.placeholders().map((each) => each.metadata.name)).toEqual(['theirs']);
  expect(cluster.status()).toBeUndefined();
});

test('a buffer is left to another autoscaler for as long as that runs', async () => {
  const optedIn = worker({ labels: { 'updraft.dev/managed': 'true' } });
  const cluster = await withBuffer({ podTemplateRef, replicas: 1 }, optedIn, karpenterLease(START));
  expect([cluster.placeholders().length, cluster.status()]).toEqual([0, undefined]);
  await cluster.run(5 * MINUTE);
  expect(cluster.placeholders()).toHaveLength(1);
  cluster.apply(karpenterLease(cluster.clock.now()));
  await cluster.run(MINUTE);
  expect([cluster.placeholders().length, cluster.reasons()[0]]).toEqual([0, 'OutOfScope']);
});

test("beside another autoscaler, a buffer for Updraft's nodes is served, with no fight over its status", async () => {
  const selecting = worker({ nodeSelector: { 'updraft.dev/managed': 'true' } });
  const cluster = await withBuffer({ podTemplateRef, replicas: 1 }, selecting, karpenterLease(START));
  expect([cluster.cloud.machines.size, cluster.status()]).toEqual([1, undefined]);
});
