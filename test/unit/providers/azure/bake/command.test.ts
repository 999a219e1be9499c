import { expect, onTestFinished, test } from 'vitest';
import { addManagedCluster } from '../../../../fakes/azure/managed-cluster.ts';
import { azureEnvironment, FakeAzure } from '../../../../fakes/azure/server.ts';
import { startRegistry } from '../../../../fakes/registry.mjs';
import { updraftWith } from '../../../../support/clouds.ts';
import { onAks } from './fixtures.ts';

test('a dry run for a class that names only its cluster lists what would be created, and only reads', async () => {
  const [azure, registry] = await Promise.all([FakeAzure.start(), startRegistry()]);
  onTestFinished(() => Promise.all([azure.stop(), registry.stop()]));
  addManagedCluster(azure);
  registry.push('app:1');
  const args = ['bake', '-f', '-', '--images', `${registry.host}/app:1`, '--dry-run'];
  const { code, stdout, stderr } = await updraftWith(azureEnvironment(azure.endpoint), args, [onAks()]);
  expect(code, stderr).toBe(0);
  expect(stdout).toMatch(/^Base: .*2404gen2containerd.*virtual machine clusters\/.*gallery definition/s);
  expect(stderr).toContain('launches only amd64');
  expect(new Set(azure.calls.map(({ method }) => method))).toEqual(new Set(['GET']));
});
