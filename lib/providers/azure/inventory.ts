import type { VirtualMachine } from '@azure/arm-compute';
import type { Machine } from '../provider.ts';
import { vmDisksOf } from './attempt.ts';
import type { AzureClients } from './clients.ts';
import { allItems, faultOf } from './faults.ts';
import { azureProviderId, isMachineOf, machineOfDisk, zoneLabel, type ResourceGroupRef } from './names.ts';
import { azureTagsOf, clusterOf, ownerOf, PREPARED_AT, type TaggedResource } from './tags.ts';

/** A resource group that does not exist holds nothing. Any other error proves nothing. */
export async function listed<Item>(items: AsyncIterable<Item>): Promise<Item[]> {
  try {
    return await allItems(items);
  } catch (error) {
    if (faultOf(error).words.startsWith('ResourceGroupNotFound')) return [];
    throw error;
  }
}

export interface MachinePart extends TaggedResource {
  readonly name?: string;
}

export interface Holdings {
  readonly vms: readonly VirtualMachine[];
  readonly nics: readonly MachinePart[];
  readonly disks: readonly MachinePart[];
}

/** VMs are read last, so that one created meanwhile does not make its own interface look forsaken. */
export async function holdingsOf(
  { compute, network }: AzureClients,
  { resourceGroup }: ResourceGroupRef,
): Promise<Holdings> {
  const [nics, disks] = await Promise.all([
    listed(network.networkInterfaces.list(resourceGroup)),
    listed(compute.disks.listByResourceGroup(resourceGroup)),
  ]);
  return { nics, disks, vms: await listed(compute.virtualMachines.list(resourceGroup)) };
}

/** The managed disks that came with the VM, and none that was attached since, such as a pod's volume. */
export function ownDisksOf(vm: VirtualMachine): string[] {
  return vmDisksOf(vm).filter((disk) => machineOfDisk(disk) === vm.name);
}

const preparedAt = (part: MachinePart): number => Date.parse(azureTagsOf(part)[PREPARED_AT] ?? '') || 0;

export function machinesIn(
  vms: readonly VirtualMachine[],
  place: ResourceGroupRef,
  cluster: string,
): Machine[] {
  return vms
    .filter((vm) => clusterOf(vm) === cluster && vm.provisioningState !== 'Deleting')
    .map((vm) => ({
      ...ownerOf(vm),
      providerId: azureProviderId({ ...place, name: vm.name ?? '' }),
      instanceType: vm.hardwareProfile?.vmSize ?? '',
      zone: zoneLabel(vm.location, vm.zones?.[0]),
      capacityType: vm.priority === 'Spot' ? 'spot' : 'on-demand',
      launchedAt: vm.timeCreated?.getTime() ?? preparedAt(vm),
      parameters: { ...place },
    }));
}

/**
 * The names of this cluster's machines, prepared before that time, of which only an interface or a disk is left.
 * Tags alone do not prove that: a copy or a restore carries them too, under a name of its own.
 */
export function remnantsIn({ vms, nics, disks }: Holdings, cluster: string, before: number): string[] {
  const forsaken = (part: MachinePart, name = ''): string[] =>
    clusterOf(part) === cluster && preparedAt(part) < before && isMachineOf(ownerOf(part).claim.name, name)
      ? [name]
      : [];
  const names = new Set([
    ...nics.flatMap((nic) => forsaken(nic, nic.name)),
    ...disks.flatMap((disk) => forsaken(disk, machineOfDisk(disk.name ?? ''))),
  ]);
  for (const { name = '' } of vms) names.delete(name);
  return [...names];
}
