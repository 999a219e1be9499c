import { describe, expect, test } from 'vitest';
import { nextVersion } from '../../../../../lib/providers/azure/bake/definition.ts';
import { bakeTagOf, bakeTags, placesOf } from '../../../../../lib/providers/azure/bake/places.ts';
import { addManagedCluster, AKS_UBUNTU, LOAD_BALANCER } from '../../../../fakes/azure/managed-cluster.ts';
import { COMMUNITY, idOf, MANAGED_IMAGE, TORCH } from '../../../../fakes/azure/subscription.ts';
import { azureClass, azureProvider } from '../../../../support/azure.ts';
import { parsed } from '../../../../support/builders.ts';
import { bakery, GALLERY, imageNumber, onAks, OUTPUT, withSecurity } from './fixtures.ts';

const GIB = 2 ** 30;
const sent = (azure, resource) => azure.callsTo(`PUT ${resource}`).at(-1);
const baseOf = (azure) =>
  Object.values(sent(azure, 'virtualMachines').body.properties.storageProfile.imageReference)[0];
const writes = (azure) => azure.calls.filter(({ method }) => method !== 'GET');

describe('on defaults', () => {
  test("a wiped version goes beside the class's own definition, and the class can launch it", async () => {
    const { azure, bake, baked, leftovers } = await bakery();
    const { id, change } = await bake();
    expect(id).toBe(`${GALLERY}/images/updraft-azure-amd64/versions/1.0.0`);
    expect(change).toEqual({ image: { id } });
    const [{ hidden, properties }] = baked();
    expect(hidden.disk.isWiped).toBe(true);
    expect(hidden.disk.scripts.join('\n')).toContain(imageNumber(1).digest);
    expect(properties.publishingProfile.targetRegions).toEqual([
      { name: 'westus2', regionalReplicaCount: 3 },
    ]);
    expect(leftovers()).toEqual([]);
    const resolution = await azureProvider(azure).resolve(parsed(azureClass(change)), undefined);
    expect(resolution.kind).toBe('resolved');
  });

  test("the builder has no boot data, public address, class's identity or cluster's tag", async () => {
    const { azure, bake } = await bakery();
    await bake(
      azureClass({
        tags: { team: 'ml' },
        identities: [idOf('ManagedIdentity/userAssignedIdentities/kubelet')],
      }),
    );
    const [vm, nic] = ['virtualMachines', 'networkInterfaces'].map((type) => sent(azure, type).body);
    expect(vm.tags).toEqual({ team: 'ml', 'updraft.dev_bake': expect.any(String) });
    expect(vm.identity).toBeUndefined();
    expect(JSON.stringify([vm, nic])).not.toMatch(/customData|userData|publicIP|updraft\.dev_cluster/);
  });

  test("from AKS's image, nothing is made in the node resource group, and NVMe is kept", async () => {
    const { azure, bake, warnings, leftovers } = await bakery();
    addManagedCluster(azure);
    const { id } = await bake(onAks());
    expect(baseOf(azure)).toMatch(/2404gen2containerd\/versions\/202601.07.0$/);
    expect(new Set(writes(azure).map(({ path }) => path.split('/')[4]))).toEqual(new Set(['clusters']));
    expect(azure.get(id.replace(/\/versions\/.*/, '')).properties).toMatchObject({
      hyperVGeneration: 'V2',
      features: [{ name: 'DiskControllerTypes', value: 'SCSI, NVMe' }],
    });
    expect(
      sent(azure, 'networkInterfaces').body.properties.ipConfigurations[0].properties
        .loadBalancerBackendAddressPools,
    ).toEqual([{ id: `${LOAD_BALANCER}/backendAddressPools/aksOutboundBackendPool` }]);
    expect(warnings).toEqual([expect.stringContaining('launches only amd64')]);
    expect(leftovers()).toEqual([]);
  });

  test('a managed image can be the base', async () => {
    const { azure, bake } = await bakery();
    const { id } = await bake(azureClass({ image: { id: MANAGED_IMAGE } }));
    expect(azure.get(id.replace(/\/versions\/.*/, '')).properties.hyperVGeneration).toBe('V1');
  });

  test('the dry run writes nothing, and lists all that a bake then creates', async () => {
    const { azure, bake, site } = await bakery();
    azure.get(COMMUNITY).properties.features = withSecurity('TrustedLaunchSupported').features;
    const nodeClass = azureClass({ image: { communityGalleryImageID: COMMUNITY } });
    const { temporary, kept } = await (await site(nodeClass)).resources('any');
    expect(writes(azure)).toEqual([]);
    expect(kept.map(({ kind }) => kind)).toEqual(['gallery', 'gallery definition', 'gallery version']);
    expect(temporary.map(({ kind }) => kind)).toContain('managed image');
    await bake(nodeClass);
    const listed = [...temporary, ...kept].map(({ name }) => name.split(' ')[0].split('/').at(-1));
    const created = writes(azure).filter(
      ({ method, resource }) => method === 'PUT' && resource !== 'runCommands',
    );
    for (const { path } of created) expect(listed).toContain(path.split('/').at(-1));
  });
});

describe('the definition', () => {
  // hashicorp/packer-plugin-azure issue 304, and hashicorp/packer issue 13189.
  test.each([
    [undefined, undefined, 'Standard', 'virtualMachineId'],
    [undefined, 'TrustedLaunchSupported', 'Standard', 'id'],
    [undefined, 'TrustedLaunchAndConfidentialVmSupported', 'Standard', 'id'],
    ['TrustedLaunchSupported', 'TrustedLaunch', 'TrustedLaunch', 'virtualMachineId'],
    ['TrustedLaunch', 'TrustedLaunch', 'TrustedLaunch', 'virtualMachineId'],
  ])('from a base of %s, one of %s takes a %s builder by %s', async (ofBase, type, builder, source) => {
    const { azure, bake, leftovers } = await bakery();
    azure.addDefinition(TORCH, ofBase && withSecurity(ofBase));
    azure.addDefinition(OUTPUT, type && withSecurity(type));
    await bake(azureClass(), { output: OUTPUT });
    expect(sent(azure, 'virtualMachines').body.properties.securityProfile.securityType).toBe(builder);
    expect(Object.keys(sent(azure, 'versions').body.properties.storageProfile.source)).toEqual([source]);
    expect(leftovers()).toEqual([]);
  });

  const ARM = { architecture: 'Arm64' };
  test.each([
    [{}, { osState: 'Specialized' }, 'OS state Specialized'],
    [{}, { hyperVGeneration: 'V1' }, 'generation V1, but the base image has V2'],
    [{}, ARM, 'architecture arm64'],
    [{ features: [{ name: 'DiskControllerTypes', value: 'SCSI, NVMe' }] }, {}, 'base image has NVMe,SCSI'],
    [{}, withSecurity('TrustedLaunch'), 'security type TrustedLaunch'],
    [withSecurity('TrustedLaunch'), {}, 'security type Standard'],
    [{}, withSecurity('ConfidentialVM'), 'confidential'],
    [{ purchasePlan: { publisher: 'a', product: 'b', name: 'c' } }, {}, 'purchase plan none'],
    [ARM, { ...ARM, ...withSecurity('TrustedLaunchSupported') }, 'none for arm64'],
  ])('with a base of %j, one of %j is refused at the start', async (base, definition, reason) => {
    const { azure, site } = await bakery();
    azure.addDefinition(TORCH, base);
    azure.addDefinition(OUTPUT, definition);
    await expect(site(azureClass(), { output: OUTPUT })).rejects.toMatchObject({
      field: '--output',
      message: expect.stringContaining(reason),
    });
  });

  test('one for arm64 is created so that it takes a VM', async () => {
    const { azure, bake, baked } = await bakery();
    azure.addDefinition(TORCH, { ...ARM, ...withSecurity('TrustedLaunchSupported') });
    await bake();
    expect(sent(azure, 'virtualMachines').body.properties.hardwareProfile.vmSize).toBe('Standard_D2ps_v5');
    expect(baked()).toHaveLength(1);
  });

  test('a class that follows it does not roll', async () => {
    const { azure, bake } = await bakery();
    const revision = async () =>
      (await azureProvider(azure).resolve(parsed(azureClass()), undefined)).revision;
    const before = await revision();
    expect((await bake(azureClass(), { output: TORCH })).id).toBe(`${TORCH}/versions/1.4.1`);
    expect(before).toBeDefined();
    expect(await revision()).toEqual(before);
  });

  test('versions are counted by number', () => {
    expect(nextVersion([{ name: '1.10.0' }, { name: '1.9.7' }])).toBe('1.10.1');
    expect(nextVersion([{ name: '1.0.2147483647' }])).toBe('1.1.0');
  });
});

describe('baking again', () => {
  test('the same images are not baked twice', async () => {
    const { azure, bake } = await bakery();
    const first = await bake();
    expect(await bake(azureClass(first.change))).toEqual(first);
    expect(azure.callsTo('PUT virtualMachines')).toHaveLength(1);
  });

  test("a baked class starts from its source's newest version", async () => {
    const { azure, bake } = await bakery();
    const first = await bake(azureClass(), { output: OUTPUT });
    const newer = azure.addVersion(TORCH, '1.5.0');
    expect((await bake(azureClass(first.change))).id).toBe(`${OUTPUT}/versions/1.0.1`);
    expect(baseOf(azure)).toBe(newer);
  });

  test("a baked AKS class picks up AKS's new image, of its own architecture", async () => {
    const { azure, bake } = await bakery();
    addManagedCluster(azure);
    const first = await bake(onAks(), { arch: 'arm64' });
    azure.addVersion(`${AKS_UBUNTU}/2404gen2arm64containerd`, '202602.01.0');
    expect((await bake(onAks(first.change))).id).toBe(first.id.replace(/0$/, '1'));
    expect(baseOf(azure)).toMatch(/arm64containerd\/versions\/202602.01.0$/);
  });

  test('a source that has gone is named', async () => {
    const { azure, bake, site } = await bakery();
    const { change } = await bake();
    azure.remove({ id: TORCH });
    await expect(site(azureClass(change))).rejects.toThrow(/baked from .*torch, but .* Give --base/);
  });

  test("an id that is longer than a tag's value is kept whole", () => {
    const tags = bakeTags({ source: 'x'.repeat(400) });
    expect(Object.values(tags).map(({ length }) => length)).toEqual([256, 144]);
    expect(bakeTagOf({ tags }, 'source')).toHaveLength(400);
  });
});

describe('the change', () => {
  test("it removes the class's other kind of image", async () => {
    const { bake } = await bakery();
    const { id, change } = await bake(azureClass({ image: { communityGalleryImageID: COMMUNITY } }));
    expect(change).toEqual({ image: { id, communityGalleryImageID: null } });
  });

  test.each([
    [{}, { imageBytes: 10 * GIB }, 70, undefined],
    [{ sizeGB: 50 }, { imageBytes: 10 * GIB }, 70, { sizeGB: 90 }],
    [{}, { diskGiB: 200 }, 200, { sizeGB: 298 }],
  ])('a disk of %j with %j gives an image of %i GiB', async (osDisk, options, size, changed) => {
    const { bake, baked } = await bakery();
    const { change } = await bake(azureClass({ osDisk }), options);
    expect(baked()[0].properties.storageProfile.osDiskImage.sizeInGB).toBe(size);
    expect(change.osDisk).toEqual(changed);
  });
});

test.each([
  [{ artifactStreaming: { enabled: true } }, {}, 'spec.artifactStreaming', 'overlaybd'],
  [{}, { output: 'baked' }, '--output', 'id of a gallery definition'],
  [{}, { output: `${OUTPUT}/versions/1.0.0` }, '--output', 'no version'],
  [
    {},
    { output: OUTPUT.replace('/images/providers', '/MC_a_b_westus2/providers') },
    '--output',
    'node resource group',
  ],
  [{}, { base: 'ubuntu' }, '--base', 'is not the id'],
  [{}, { base: `${TORCH}/versions/9.9.9` }, '--base', 'no version 9.9.9'],
  [{}, { arch: 'arm64' }, '--arch', 'is amd64'],
  [{}, { builderType: 'Standard_D2_v2' }, '--builder-type', 'generation V2'],
  [{}, { builderType: 'm6i.large' }, '--builder-type', 'no size'],
  [{}, { diskGiB: 20 }, '--disk-gib', '30 GiB'],
  [{}, { builderIdentity: 'puller' }, '--builder-identity', 'whole resource id'],
])('%j with %j is refused at the start', async (spec, options, field, reason) => {
  const { site } = await bakery();
  await expect(site(azureClass(spec), options)).rejects.toMatchObject({
    field,
    message: expect.stringContaining(reason),
  });
});

test("a class of another bootstrap in AKS's node resource group needs an output elsewhere", () => {
  const placing = {
    className: 'a',
    arch: 'amd64',
    subscription: OUTPUT.split('/')[2],
    nodeGroup: 'MC_a_b_westus2',
  };
  expect(() => placesOf(placing)).toThrow('node resource group');
  expect(placesOf({ ...placing, output: OUTPUT }).workshop.group).toBe('images');
});
