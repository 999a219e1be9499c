import { expect, test, vi } from 'vitest';
import { otherAutoscalers } from '../../../lib/controllers/other-autoscalers.ts';
import { MINUTE } from '../../../lib/runtime/clock.ts';
import { checkAutoscalers } from '../../../lib/tools/doctor/processes.ts';
import { createWorld } from './world.ts';

const lease = (name, namespace) => (now) => ({
  kind: 'Lease',
  metadata: { name, namespace },
  spec: { holderIdentity: 'other', renewTime: new Date(now).toISOString().replace('Z', '000Z') },
});
const status = (now) => ({
  kind: 'ConfigMap',
  metadata: {
    name: 'cluster-autoscaler-status',
    namespace: 'kube-system',
    annotations: {
      'cluster-autoscaler.kubernetes.io/last-updated': new Date(now)
        .toISOString()
        .replace('T', ' ')
        .replace('Z', '123456 +0000 UTC'),
    },
  },
});
const karpenter = lease('karpenter-leader-election', 'karpenter');

test.each([
  ['Karpenter (Lease karpenter/karpenter-leader-election)', karpenter],
  [
    'the cluster autoscaler (Lease kube-system/cluster-autoscaler)',
    lease('cluster-autoscaler', 'kube-system'),
  ],
  ['the cluster autoscaler (ConfigMap kube-system/cluster-autoscaler-status)', status],
])('while %s runs, only pods that opt in get a node', async (name, sign) => {
  const world = createWorld();
  const { api, clock } = world;
  await world.start();
  api.put(sign(clock.now()));
  world.addPending('plain', 1, { cpu: 4 });
  for (let minute = 0; minute < 5; minute++) {
    await clock.advance(MINUTE);
    api.put(sign(clock.now()));
  }
  expect(world.claims()).toEqual([]);
  expect(world.told('Pod', 'LeftToAutoscaler')).toContainEqual(expect.stringContaining(name));
  expect(world.cluster.snapshot('always').pending).toHaveLength(1);
  expect(await checkAutoscalers({ client: api, clock, scope: 'all' })).toMatchObject([
    { result: 'warn', message: expect.stringContaining(name) },
  ]);

  world.addPending('ours', 1, { cpu: 4 }, { labels: { 'updraft.dev/managed': 'true' } });
  await world.settle();
  expect(world.claims()).toHaveLength(1);
});

test('once the other falls silent, the pods that were left to it get nodes', async () => {
  const world = createWorld();
  world.api.put(karpenter(world.clock.now()));
  world.addPending('plain', 1, { cpu: 4 });
  await world.start();
  await world.clock.advance(MINUTE);
  expect(world.claims()).toEqual([]);
  await world.clock.advance(2 * MINUTE);
  expect(world.claims()).toHaveLength(1);
});

test.each([
  ['that was abandoned', (now) => karpenter(now - 10 * MINUTE)],
  ["in a tenant's namespace", lease('karpenter-leader-election', 'team-a')],
])('a Lease %s holds nothing back', async (_what, sign) => {
  const world = createWorld();
  world.api.put(sign(world.clock.now()));
  world.addPending('plain', 1, { cpu: 4 });
  await world.start();
  expect(world.claims()).toHaveLength(1);
});

test("a pod that selects a pool by Karpenter's key is Karpenter's while that runs, unless it opts in", async () => {
  const world = createWorld();
  const nodeSelector = { 'karpenter.sh/nodepool': 'default' };
  world.api.put(karpenter(world.clock.now()));
  world.addPending('plain', 1, { cpu: 4 }, { nodeSelector });
  await world.start();
  expect(world.cloud.machines.size).toBe(0);
  world.addPending('opted', 1, { cpu: 4 }, { nodeSelector, labels: { 'updraft.dev/managed': 'true' } });
  await world.settle();
  expect(world.cloud.machines.size).toBe(1);
});

test('scope all logs once that another autoscaler runs, and once that it has stopped', async () => {
  const world = createWorld();
  world.api.put(karpenter(world.clock.now()));
  await world.start();
  const { clock, cluster } = world;
  const logger = { warn: vi.fn(), info: vi.fn() };
  const controller = otherAutoscalers({ clock, cluster, logger }, 'all');
  await controller.reconcile('');
  const { after } = await controller.reconcile('');
  expect(logger.warn.mock.calls).toEqual([
    [{ autoscaler: expect.stringContaining('Karpenter') }, expect.stringContaining('opt in')],
  ]);
  await clock.advance(after);
  expect(await controller.reconcile('')).toBeUndefined();
  expect(logger.info).toHaveBeenCalledOnce();
});
