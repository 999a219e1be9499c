import type { Disk } from '@azure/arm-compute';
import { Tag } from '../provider.ts';
import type { AzureClients, AzureConnection, PacedClients } from './clients.ts';
import { unlessNotFound } from './faults.ts';
import { listed, ownDisksOf } from './inventory.ts';
import { machineOfDisk, readProviderId, type Address } from './names.ts';
import { CLASS_KEYS, clusterOf, PREPARED_AT, toAzureTags, type TaggedResource } from './tags.ts';

export interface Removal {
  readonly cluster: string;
  readonly address: Address;
  /** The names that this cluster's own claim gave the disks. Without them, the group is searched. */
  readonly disks?: readonly string[];
  /** Only what a VM left behind is meant, so nothing is touched if there is a VM after all. */
  readonly remnantsOnly?: boolean;
}

async function looseDisks(
  { compute }: AzureClients,
  { cluster, address, disks }: Removal,
  hasNic: boolean,
): Promise<Disk[]> {
  const { resourceGroup, name } = address;
  const found = disks
    ? await Promise.all(disks.map((disk) => unlessNotFound(compute.disks.get(resourceGroup, disk))))
    : await listed(compute.disks.listByResourceGroup(resourceGroup));
  // A create cannot tag the disks that it makes. One with no tag is ours only if our claim or interface names it.
  const untagged = disks || hasNic ? cluster : undefined;
  return found
    .flatMap((disk) => disk ?? [])
    .filter((disk) => machineOfDisk(disk.name ?? '') === name && (clusterOf(disk) ?? untagged) === cluster)
    .filter(({ managedBy }) => !managedBy || managedBy.toLowerCase().endsWith(`/${name}`));
}

const isGoing = ({ provisioningState }: { provisioningState?: string }): boolean =>
  provisioningState === 'Deleting';

/**
 * One step towards nothing being left, from whatever is there now. A VM takes its interface and disks with it,
 * but one whose create failed may never have held them. It is gone only once a read finds nothing.
 */
export async function remove(clients: PacedClients, removal: Removal): Promise<'gone' | 'terminating'> {
  const { compute, network, pacer, polls } = clients;
  const { address } = removal;
  const { resourceGroup, name } = address;
  if (pacer.wait('read') > 0 || pacer.wait('delete') > 0) return 'terminating';
  if (await polls.isStill(address, 'Deleting')) return 'terminating';
  const vm = await unlessNotFound(compute.virtualMachines.get(resourceGroup, name));
  polls.saw(address, vm?.provisioningState);
  if (vm) {
    if (removal.remnantsOnly || clusterOf(vm) !== removal.cluster) return 'gone';
    if (isGoing(vm)) return 'terminating';
    // The node has been drained, so nothing is gained by waiting for its system to shut down.
    await unlessNotFound(
      compute.virtualMachines.delete(resourceGroup, name, { forceDeletion: true }).submitted(),
    );
    polls.saw(address, 'Deleting');
    return 'terminating';
  }

  const nic = await unlessNotFound(network.networkInterfaces.get(resourceGroup, name));
  const hasNic = nic !== undefined && clusterOf(nic) === removal.cluster;
  // The interface goes last, since its tags vouch for disks that have none.
  const disks = await looseDisks(clients, removal, hasNic);
  if (disks.length > 0) {
    const deletions = disks
      .filter((disk) => !isGoing(disk))
      .map((disk) => compute.disks.delete(resourceGroup, disk.name ?? '').submitted());
    await Promise.all(deletions.map(unlessNotFound));
    return 'terminating';
  }
  if (hasNic && !isGoing(nic))
    await unlessNotFound(network.networkInterfaces.beginDelete(resourceGroup, name));
  return hasNic ? 'terminating' : 'gone';
}

const OURS = new Set(
  Object.keys(
    toAzureTags(Object.fromEntries([...Object.values(Tag), PREPARED_AT, CLASS_KEYS].map((key) => [key, '']))),
  ),
);

function untagged({ tags = {} }: TaggedResource): { tags: Record<string, string> } {
  return { tags: Object.fromEntries(Object.entries(tags).filter(([key]) => !OURS.has(key.toLowerCase()))) };
}

/** The VM goes last, so that a release that is cut short still finds the rest by it. */
export async function release(
  connection: AzureConnection,
  cluster: string,
  providerId: string,
): Promise<void> {
  const address = readProviderId(providerId);
  if (!address) return;
  const { name, resourceGroup } = address;
  const { compute, network } = await connection.patient(address.subscriptionID);
  const isOurs = (part: TaggedResource): boolean => clusterOf(part) === cluster;
  const vm = await unlessNotFound(compute.virtualMachines.get(resourceGroup, name));
  if (!vm || !isOurs(vm)) return;
  for (const disk of ownDisksOf(vm)) {
    const found = await unlessNotFound(compute.disks.get(resourceGroup, disk));
    if (found && isOurs(found)) await compute.disks.beginUpdateAndWait(resourceGroup, disk, untagged(found));
  }
  const nic = await unlessNotFound(network.networkInterfaces.get(resourceGroup, name));
  if (nic && isOurs(nic)) await network.networkInterfaces.updateTags(resourceGroup, name, untagged(nic));
  await compute.virtualMachines.beginUpdateAndWait(resourceGroup, name, untagged(vm));
}
