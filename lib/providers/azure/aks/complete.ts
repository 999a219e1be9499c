import type { ManagedCluster } from '@azure/arm-containerservice';
import { isComplete, type AzureSpec, type WrittenAzureSpec } from '../../../api/azure-node-class.ts';
import { Misconfiguration } from '../../provider.ts';
import type { AzureClients } from '../clients.ts';
import { allItems } from '../faults.ts';
import { aksClusterOf, type AksCluster } from './cluster.ts';
import { findCluster, groupOfId, type ClusterSources } from './find-cluster.ts';
import { aksImage } from './images.ts';

/**
 * For a cluster that has no SSH key, since Azure insists on one. Its 32 bytes are the SHA-256 of "updraft", so nobody
 * has the private half.
 */
export const NOBODYS_KEY = 'ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIPhHdOd7Og5mNn7D5ThHgsZMTcKKawYhVLa6wZYHe/mG';

export interface CompletedClass {
  /** Where the class names no image, this has AKS's own for amd64. */
  readonly spec: AzureSpec;
  /** For `bootstrap: AKS`. */
  readonly cluster?: AksCluster & { readonly securityGroupID: string };
}

async function securityGroupOf({ network }: AzureClients, group: string): Promise<string> {
  const groups = await allItems(network.networkSecurityGroups.list(group));
  const id = groups.find(({ name = '' }) => /^aks-agentpool-\d+-nsg$/i.test(name))?.id;
  if (id) return id;
  throw new Misconfiguration(
    'spec.aks.cluster',
    `${group} has no security group aks-agentpool-…-nsg that this identity may read`,
  );
}

/** A pool names its subnet only in a network of the user's own. AKS's own network is in the node resource group. */
async function subnetOf({ network }: AzureClients, cluster: ManagedCluster, group: string): Promise<string> {
  const own = cluster.agentPoolProfiles?.find(({ mode }) => mode === 'System')?.vnetSubnetID;
  if (own) return own;
  const subnets = (await allItems(network.virtualNetworks.list(group))).flatMap((each) => each.subnets ?? []);
  const id = subnets.find(({ name }) => name === 'aks-subnet')?.id;
  if (id) return id;
  throw new Misconfiguration(
    'spec.subnetID',
    `${group} has no subnet aks-subnet that this identity may read: name a subnet`,
  );
}

/** A cluster keeps its key when SSH is turned off on its pools. */
function sshKeyOf({ agentPoolProfiles: pools = [], linuxProfile }: ManagedCluster): string | undefined {
  const isOff =
    pools.length > 0 && pools.every(({ securityProfile }) => securityProfile?.sshAccess === 'Disabled');
  return isOff ? undefined : linuxProfile?.ssh.publicKeys[0]?.keyData;
}

/** Fills in what a class leaves to its AKS cluster. A class of another bootstrap asks Azure nothing. */
export async function completeClass(
  written: WrittenAzureSpec,
  sources: ClusterSources,
): Promise<CompletedClass> {
  const { aks } = written;
  if (!aks) {
    if (isComplete(written)) return { spec: written };
    throw new Misconfiguration('spec', 'only a class with bootstrap AKS may leave out where its VMs go');
  }
  const managed = await findCluster(written, aks, sources);
  const cluster = aksClusterOf(managed, sources.variables.AZURE_TENANT_ID);
  const { nodeResourceGroup, kubeletIdentity } = cluster;
  const subscriptionID = groupOfId(cluster.id)?.subscriptionID ?? '';
  if (written.location && written.location !== managed.location)
    throw new Misconfiguration(
      'spec.location',
      `${managed.name} is in ${managed.location}: remove the field`,
    );
  const clients = await sources.connection.patient(subscriptionID);
  const securityGroupID = await securityGroupOf(clients, nodeResourceGroup);
  const subnetID = written.subnetID ?? (await subnetOf(clients, managed, nodeResourceGroup));
  const isKubelets = (id: string): boolean => id.toLowerCase() === kubeletIdentity.resourceId.toLowerCase();
  // AKS's own subnet has the security group already.
  const isManaged =
    groupOfId(subnetID)?.resourceGroup === nodeResourceGroup.toLowerCase() &&
    subnetID.endsWith('/aks-subnet');
  const spec = {
    ...written,
    subscriptionID,
    resourceGroup: written.resourceGroup ?? nodeResourceGroup,
    location: managed.location,
    subnetID,
    networkSecurityGroupID: written.networkSecurityGroupID ?? (isManaged ? undefined : securityGroupID),
    image: written.image ?? aksImage(aks.imageFamily, cluster.version, 'amd64'),
    sshPublicKey: written.sshPublicKey ?? sshKeyOf(managed) ?? NOBODYS_KEY,
    identities: [kubeletIdentity.resourceId, ...written.identities.filter((id) => !isKubelets(id))],
  };
  return { spec, cluster: { ...cluster, securityGroupID } };
}
