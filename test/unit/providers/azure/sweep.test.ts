import { describe, expect, test } from 'vitest';
import { idOf } from '../../../fakes/azure/subscription.ts';
import { azureClass, azureCloud, NOTHING, shippedActions } from '../../../support/azure.ts';
import { parsed } from '../../../support/builders.ts';

const withoutOurs = ({ tags = {} }) =>
  Object.fromEntries(Object.entries(tags).filter(([key]) => !key.startsWith('updraft.dev_')));

describe("a change of a class's tags", () => {
  async function running() {
    const cloud = await azureCloud({ tags: { team: 'ml', stage: 'test' }, dataDisks: [{ sizeGB: 8 }] });
    const { azure, provider, requests, repeat, restart } = cloud;
    const request = (await requests())();
    const { parameters } = await provider.prepare(request);
    await repeat(request, parameters);
    const parts = [...azure.vms(), ...azure.all('networkInterfaces'), ...azure.all('disks')];
    const change = (tags, stored = []) =>
      restart().sweep({ nodeClasses: [parsed(azureClass({ tags }))], parameters: stored });
    const writes = () => azure.calls.filter(({ method }) => method === 'PATCH').length;
    return { ...cloud, parameters, parts, change, writes };
  }

  test("reaches the VM, its interface and its disks once, and leaves others' tags and disks", async () => {
    const { azure, parts, change, writes, provider, listScope } = await running();
    const [vm] = parts;
    await change({ team: 'ml', stage: 'test' });
    for (const part of parts) part.tags = { ...part.tags, audit: 'yes' };
    const volume = azure.add(idOf('Compute/disks/pvc-1'), {}, { managedBy: vm.id });
    vm.properties.storageProfile.dataDisks.push({ lun: 5, name: 'pvc-1', managedDisk: { id: volume.id } });

    await change({ Team: 'vision', cost: '7' });
    expect(parts.map(withoutOurs)).toEqual(Array(4).fill({ Team: 'vision', cost: '7', audit: 'yes' }));
    expect(volume.tags).toBeUndefined();
    const before = writes();
    await change({ Team: 'vision', cost: '7' });
    expect(writes()).toBe(before);

    await change({});
    expect(parts.map(withoutOurs)).toEqual(Array(4).fill({ audit: 'yes' }));
    expect(await provider.list(listScope)).toHaveLength(1);
  });

  // Azure/karpenter-provider-azure collects by this tag, in pkg/providers/instance/azureresourcegraphlist.go.
  test('never gives a VM the tag by which Karpenter would delete it, nor does a launch', async () => {
    const { azure, change, requests, launch } = await running();
    const tags = { team: 'vision', 'Karpenter.sh_nodepool': 'default' };
    await change(tags);
    await launch((await requests({ tags }))());
    const parts = [...azure.vms(), ...azure.all('networkInterfaces')];
    expect(parts.map(withoutOurs)).toEqual(Array(4).fill({ team: 'vision' }));
  });

  test('is no drift', async () => {
    const { resolve } = await azureCloud();
    expect((await resolve({ tags: { team: 'ml' } })).revision).toEqual((await resolve()).revision);
  });

  test("removes a key from a VM that has no record of the class's, by what its claim launched", async () => {
    const { parts, parameters, change } = await running();
    const [vm] = parts;
    delete vm.tags['updraft.dev_class-tags'];
    vm.tags.audit = 'yes';
    await change({ team: 'ml' }, [parameters]);
    expect(withoutOurs(vm)).toEqual({ team: 'ml', audit: 'yes' });
  });

  test('goes on past disks that the role may not write', async () => {
    const { azure, parts, change } = await running();
    azure.role = shippedActions().filter((action) => action !== 'Microsoft.Compute/disks/write');
    await change({ team: 'vision' });
    expect(parts.map(({ tags }) => tags?.team)).toEqual(['vision', 'vision', undefined, undefined]);
  });

  test.each([0, 1, 2, 3])(
    'is kept by a release that is cut short at write %i and run again, which takes all of ours',
    async (step) => {
      const { azure, parts, change, restart, listScope } = await running();
      await change({ team: 'vision' });
      let calls = 0;
      azure.fail('*', 'Conflict', {
        status: 409,
        when: ({ method }) => method === 'PATCH' && calls++ === step,
      });
      const release = async () => restart().release((await restart().list(listScope))[0]);
      await expect(release()).rejects.toThrow('Conflict');
      await release();
      await change({ team: 'other' });
      expect(parts.map(({ tags }) => tags)).toEqual(Array(4).fill({ team: 'vision' }));
    },
  );
});

describe('no interface is left behind', () => {
  async function failedAndForsaken() {
    const cloud = await azureCloud();
    const { azure, clock, requests, provider } = cloud;
    azure.soldOut.push({});
    const request = (await requests())();
    const { parameters } = await provider.prepare(request);
    while (azure.vms().length === 0)
      await provider.launch(request, parameters).then(() => clock.advance(1000));
    await clock.advance(azure.times.create);
    return cloud;
  }

  // An uninstall ends what is listed, and then sweeps until a sweep names nothing.
  test('by an uninstall that is interrupted while a VM with no claim is being deleted', async () => {
    const { azure, clock, provider, restart, listScope } = await failedAndForsaken();
    await provider.terminate((await provider.list(listScope))[0]);
    const again = restart();
    expect(await again.list(listScope)).toEqual([]);
    for (let round = 0; round < 60 && (await again.sweep(listScope)).length > 0; round++)
      await clock.advance(10_000);
    expect(azure.all('networkInterfaces')).toEqual([]);
    expect(azure.counts()).toEqual(NOTHING);
  });

  test('by a failed launch whose class is deleted before Azure lets go of it', async () => {
    const { azure, clock, requests, launch, provider } = await azureCloud();
    azure.soldOut.push({});
    await launch((await requests())());
    const nothing = { nodeClasses: [], parameters: [] };
    for (let round = 0; round < 9 && (await provider.sweep(nothing)).length > 0; round++)
      await clock.advance(120_000);
    expect(azure.counts()).toEqual(NOTHING);
  });
});
