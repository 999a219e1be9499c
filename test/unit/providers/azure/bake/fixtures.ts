import { onTestFinished } from 'vitest';
import { AzureBaker } from '../../../../../lib/providers/azure/bake/baker.ts';
import { createLogger } from '../../../../../lib/runtime/logger.ts';
import { bake, fingerprintOf } from '../../../../../lib/tools/bake/bake.ts';
import { aksClass } from '../../../../fakes/azure/managed-cluster.ts';
import { FakeAzure } from '../../../../fakes/azure/server.ts';
import { idOf, SUBSCRIPTION } from '../../../../fakes/azure/subscription.ts';
import { azureClass } from '../../../../support/azure.ts';
import { parsed } from '../../../../support/builders.ts';
import { FakeClock } from '../../../../support/fake-clock.ts';

export const GALLERY = idOf('Compute/galleries/ml', 'images');
export const OUTPUT = `${GALLERY}/images/baked`;
export const imageNumber = (number) => ({
  repository: 'registry.example/torch',
  digest: `sha256:${String(number).padStart(64, '0')}`,
});
export const onAks = (spec = {}) => aksClass({ subscriptionID: SUBSCRIPTION, ...spec });
export const withSecurity = (value) => ({ features: [{ name: 'SecurityType', value }] });

const TEMPORARY = ['virtualMachines', 'networkInterfaces', 'disks', 'runCommands', 'schedules', 'images'];

/** A fake subscription and a baker, on a clock that moves only while the baker waits. `isDirect` skips the wire. */
export async function bakery({ isDirect = false } = {}) {
  const clock = new FakeClock();
  const azure = await FakeAzure.start({ clock, times: { create: 5000, delete: 5000 } });
  onTestFinished(() => azure.stop());
  azure.add(GALLERY);
  const [said, warnings] = [[], []];
  const environment = {
    clusterName: 'ours',
    logger: createLogger('silent'),
    warn: (message) => warnings.push(message),
    clock: {
      now: () => clock.now(),
      after(delay, action) {
        void clock.advance(delay).then(action);
        return () => {};
      },
    },
  };
  const baker = new AzureBaker(environment, {
    endpoint: azure.endpoint,
    transport: isDirect ? azure.transport : undefined,
  });
  const site = (nodeClass = azureClass(), options = {}) => baker.site(parsed(nodeClass), options);
  const baked = () => azure.all('versions').filter(({ tags }) => tags);
  return {
    azure,
    clock,
    said,
    warnings,
    site,
    baked,
    bake: async (
      nodeClass?,
      { images = [imageNumber(1)], signal, imageBytes = 2 ** 30, ...options } = {},
    ) => {
      const place = await site(nodeClass, options);
      return bake(place, images, {
        fingerprint: fingerprintOf(place, images, options),
        imageBytes,
        progress: (message) => said.push(message),
        signal: signal ?? new AbortController().signal,
      });
    },
    /** All that a bake made and should not have kept. */
    leftovers: () =>
      [
        ...TEMPORARY.flatMap((type) => azure.all(type)).filter(({ name }) => /bake-/.test(name)),
        ...baked().filter(({ properties }) => properties.provisioningState !== 'Succeeded'),
      ].map(({ id }) => id),
  };
}
