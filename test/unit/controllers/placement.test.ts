import { expect, test } from 'vitest';
import { Label } from '../../../lib/model/labels.ts';
import { withCloudLabels } from '../../../lib/controllers/claims/placement.ts';
import { launchedFor } from './world.ts';

const CLOUDS = { [Label.zone]: 'eastus-2', [Label.instanceType]: 'vsphere-vm.cpu-4' };

async function joined(labels) {
  const world = await launchedFor(1, { cpu: 1 });
  world.boot('default-1');
  world.api.edit('Node', 'default-1', { metadata: { labels } });
  await world.settle();
  return { world, labels: world.api.find('Node', 'default-1').metadata.labels };
}

test("a Node keeps the cloud's zone and type as it is registered, and its claim says so once", async () => {
  const { world, labels } = await joined(CLOUDS);
  expect(labels).toMatchObject(CLOUDS);
  expect(world.condition('default-1', 'Initialized').status).toBe('True');
  const { status, message } = world.condition('default-1', 'AsOffered');
  expect([status, message]).toEqual(['False', expect.stringContaining(`${Label.zone}=eastus-2, not a`)]);
  expect(world.told('NodeClaim', 'LabelsDiffer')).toEqual([message]);
});

test("a Node with no zone gets the offering's, and a later one from the cloud is reported", async () => {
  const { world, labels } = await joined({ [Label.zone]: null });
  expect([labels[Label.zone], world.condition('default-1', 'AsOffered')]).toEqual(['a', undefined]);
  world.api.edit('Node', 'default-1', { metadata: { labels: CLOUDS } });
  await world.settle();
  expect(world.condition('default-1', 'AsOffered').status).toBe('False');
});

test("the region is the cloud's too, and any other label is the pool's", () => {
  const [promised, present] = ['ours', 'theirs'].map((value) => ({ [Label.region]: value, team: value }));
  expect(withCloudLabels(promised, present)).toEqual({ [Label.region]: 'theirs', team: 'ours' });
});
