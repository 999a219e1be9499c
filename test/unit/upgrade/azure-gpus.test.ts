import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { driftOf } from '../../../lib/fleet/outdated.ts';
import { ownerFromTags } from '../../../lib/providers/provider.ts';
import { MINUTE } from '../../../lib/runtime/clock.ts';
import { azureCloud } from '../../support/azure.ts';
import { poolOf, workerFor } from './release.ts';

const GPU_NAME = 'updraft.dev/instance-gpu-name';

test.each([
  ['Standard_ND96is_noIB_H100_v5', 'noib_h100', { operator: 'In', values: ['noib_h100'] }],
  ['Standard_NC6s_v3', undefined, { operator: 'NotIn', values: ['v100'] }],
])('a %s that the release called %s does not drift by its new GPU name', async (size, called, rule) => {
  const text = readFileSync(new URL('stored/azure.json', import.meta.url), 'utf8');
  const { config, launches } = JSON.parse(text.replaceAll('Standard_D2s_v5', size));
  const [{ claim, node, tags }] = launches;
  const specOf = (wanted) => config.find(({ kind }) => kind === wanted).spec;
  const requirement = { key: GPU_NAME, ...rule };
  specOf('NodePool').template.spec.requirements.push(requirement);
  specOf('NodeOverlay').requirements = [requirement];
  if (called) for (const { labels } of [claim.spec.shape, node.metadata]) labels[GPU_NAME] = called;
  const { azure, provider } = await azureCloud();
  Object.assign(azure.size('Standard_D2s_v5'), { name: size }).capabilities.GPUs = 1;

  const world = await workerFor(config, provider, ({ api, cloud }) => {
    const providerId = claim.status.providerID;
    for (const object of [claim, node]) api.put(object);
    cloud.machines.set(providerId, {
      ...claim.spec.shape,
      providerId,
      launchedAt: 0,
      ...ownerFromTags(tags),
    });
  });
  await world.clock.advance(MINUTE);
  const { caches, overlays } = world.cluster;
  expect(caches.claims.values().map((each) => driftOf(each, poolOf(world), overlays.compiled))).toEqual([
    undefined,
  ]);
  expect(world.api.find('Node', node.metadata.name).metadata.labels).toMatchObject({
    [GPU_NAME]: called ?? 'v100',
    'updraft.dev/instance-gpu-driver': 'cuda',
  });
  await world.stop();
});
