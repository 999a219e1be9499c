import { expect, onTestFinished, test } from 'vitest';
import { mutatedPod } from '../../../lib/admission/mutate-pod.ts';
import { catalog, instanceType } from '../../support/builders.ts';
import { gangWorld, leaderWorkerSet, template } from './projects.ts';

const GPU = 'example.com/gpu';

test("absent members get the webhook's tolerations, and so nodes in a pool with their device's taint", async () => {
  const world = await gangWorld();
  onTestFinished(() => world.stop());
  const { api } = world;
  api.admit = mutatedPod;
  api.put(catalog([instanceType('gpu', { cpu: 4, memory: '16Gi', pods: 110, [GPU]: 1 }, { zones: ['a'] })]));
  const taints = [{ key: GPU, effect: 'NoSchedule' }];
  api.edit('NodePool', 'default', { spec: { template: { spec: { taints } } } });
  const member = template({
    containers: [{ name: 'main', image: 'x', resources: { limits: { [GPU]: 1 } } }],
  });

  const set = leaderWorkerSet(world, { leader: member, worker: member });
  set.leaders();
  await world.settle();
  expect([world.zones(), world.placement()]).toEqual(['aaa', 'a']);
  set.workers();
  await world.settle();
  expect([world.placement(), world.launches()]).toEqual(['aaa', 3]);
});
