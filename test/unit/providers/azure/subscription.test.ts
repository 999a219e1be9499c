// What a class makes of the sizes, prices and images of a subscription.
import { expect, test } from 'vitest';
import { COMMUNITY, MANAGED_IMAGE, SHARED, SNAPSHOT, TORCH } from '../../../fakes/azure/subscription.ts';
import { azureCloud } from '../../../support/azure.ts';

const namesIn = ({ instanceTypes }) => instanceTypes.map(({ name }) => name.replace('Standard_', ''));

test('sizes come with their open zones, usable cores and Linux prices, from every page', async () => {
  const { azure, resolve } = await azureCloud();
  azure.pageSize = 4;
  const resolved = await resolve();
  const type = (name) => resolved.instanceTypes.find((each) => each.name === `Standard_${name}`);
  expect(type('F8s_v2').offerings.filter(({ askedForBy }) => !askedForBy)).toMatchObject([
    { zone: 'westus2-2', capacityType: 'on-demand', price: 0.338 },
    { zone: 'westus2-2', capacityType: 'spot', price: 0.338 / 4 },
  ]);
  expect(type('B4ms').offerings.map(({ capacityType }) => capacityType)).not.toContain('spot');
  expect(type('E8-4s_v5').capacity.cpu).toBe(4000);
  expect(type('NC24ads_A100_v4').capacity['nvidia.com/gpu']).toBe(1);
  expect(type('NC24ads_A100_v4').offerings[0].price).toBe(3.673);
  expect([type('M8ms'), type('L8s_v3')]).toEqual([undefined, undefined]);
});

test("an image's architecture and generation narrow the sizes", async () => {
  const { azure, resolve } = await azureCloud();
  const generations = ['D2_v2', 'D2ps_v5', 'NC24ads_A100_v4'];
  const among = async (spec) => namesIn(await resolve(spec)).filter((name) => generations.includes(name));
  expect(await among({})).toEqual(['NC24ads_A100_v4']);
  expect(await among({ image: { id: MANAGED_IMAGE } })).toEqual(['D2_v2']);
  azure.addDefinition(TORCH, { architecture: 'Arm64' });
  expect(namesIn(await resolve())).toEqual(['D2ps_v5']);
  expect(await resolve({ artifactStreaming: { enabled: true } })).toMatchObject({
    kind: 'misconfigured',
    message: expect.stringMatching(/arm64/i),
  });
});

test.each([
  ['id', TORCH],
  ['communityGalleryImageID', COMMUNITY],
  ['sharedGalleryImageID', SHARED],
])('a definition in %s launches its highest usable version, unless it is specialized', async (field, id) => {
  const { azure, requests, launch, resolve } = await azureCloud({ image: { [field]: id } });
  const highest = azure.addVersion(id, '1.10.0');
  azure.addVersion(id, '1.9.0');
  azure.addVersion(id, '2.0.0', { excludeFromLatest: true });
  azure.addVersion(id, '3.0.0', { regions: ['East US'] });
  azure.addVersion(id, '4.0.0', { provisioningState: 'Creating' });
  await launch((await requests())());
  expect(azure.vms().map(({ hidden }) => hidden.image.id)).toEqual([highest]);

  azure.addDefinition(id, { osState: 'Specialized' });
  expect(await resolve()).toMatchObject({
    kind: 'misconfigured',
    message: expect.stringMatching(/specialized/i),
  });
});

test('every size that is offered for an ephemeral or a Premium disk launches', async () => {
  const { resolve, requests, launch } = await azureCloud({ image: { id: MANAGED_IMAGE } });
  for (const osDisk of [{ ephemeral: true }, { storageAccountType: 'Premium_LRS' }]) {
    const [{ instanceTypes }, request] = [await resolve({ osDisk }), await requests({ osDisk })];
    expect(instanceTypes).not.toEqual([]);
    for (const { name } of instanceTypes)
      expect(await launch(request({ instanceType: name }))).toMatchObject({ kind: 'launched' });
  }
});

test('a Kubeadm class with no token is refused, and says where to put one', async () => {
  const { resolve } = await azureCloud({ userDataFrom: undefined });
  expect(await resolve()).toMatchObject({
    kind: 'misconfigured',
    message: expect.stringMatching(/bootstrap token.*userDataFrom/),
  });
});

test("a key's comment and the case of an id are not drift, and another key is", async () => {
  const { resolve } = await azureCloud();
  const revision = async (sshPublicKey, snapshotID) =>
    (await resolve({ sshPublicKey, dataDisks: [{ snapshotID }] })).revision;
  const first = await revision('ssh-ed25519 AAAA old laptop', SNAPSHOT);
  expect(await revision('ssh-ed25519 AAAA\n', SNAPSHOT.toUpperCase())).toEqual(first);
  expect(await revision('ssh-ed25519 BBBB old laptop', SNAPSHOT)).not.toEqual(first);
});
