import type { ManagedCluster } from '@azure/arm-containerservice';
import type { WrittenAzureSpec } from '../../../api/azure-node-class.ts';
import type { AksSpec } from '../../../api/azure-node-class-fields.ts';
import { Nodes } from '../../../kube/builtin-types.ts';
import { Label } from '../../../model/labels.ts';
import type { Environment } from '../../environment.ts';
import { Misconfiguration } from '../../provider.ts';
import type { AzureConnection } from '../clients.ts';
import { allItems, unlessNotFound } from '../faults.ts';
import { placeOf, type ResourceGroupRef } from '../names.ts';

/** Without a Kubernetes client, nothing is learned from the Nodes, and the cluster is taken at its name. */
export interface ClusterSources extends Partial<Pick<Environment, 'client' | 'clusterFacts'>> {
  readonly connection: AzureConnection;
  readonly variables: NodeJS.ProcessEnv;
}

/** The subscription and resource group of a resource id, or of a provider id. */
export function groupOfId(id = ''): ResourceGroupRef | undefined {
  const [, subscriptionID, resourceGroup] =
    /\/subscriptions\/([^/]+)\/resourceGroups\/([^/]+)/i.exec(id) ?? [];
  return placeOf({ subscriptionID, resourceGroup });
}

/** The node resource group, as the Nodes of AKS's system pool give it. Updraft's own may be in any group. */
async function homeOf({ client }: ClusterSources): Promise<ResourceGroupRef | undefined> {
  const nodes = (await client?.list(Nodes, { labelSelector: 'kubernetes.azure.com/mode=system' })) ?? [];
  return nodes
    .filter((node) => !node.metadata?.labels?.[Label.managed])
    .map((node) => groupOfId(node.spec?.providerID))
    .find(Boolean);
}

const isAtHome = ({ id, nodeResourceGroup }: ManagedCluster, home: ResourceGroupRef | undefined): boolean =>
  groupOfId(id)?.subscriptionID === home?.subscriptionID &&
  nodeResourceGroup?.toLowerCase() === home?.resourceGroup;

async function search(
  { managedClusters }: Awaited<ReturnType<AzureConnection['patient']>>['containerService'],
  { cluster: name, resourceGroup }: AksSpec,
  home: ResourceGroupRef | undefined,
): Promise<ManagedCluster[]> {
  // AKS names the node resource group MC_<group>_<cluster>_<region> by default, which saves a right to list clusters.
  const group =
    resourceGroup ?? new RegExp(`^mc_(.+)_${name}_[a-z0-9]+$`, 'i').exec(home?.resourceGroup ?? '')?.[1];
  const found = group && (await unlessNotFound(managedClusters.get(group, name)));
  if (found) return [found];
  if (resourceGroup) return [];
  return (await allItems(managedClusters.list())).filter(
    (each) => each.name?.toLowerCase() === name.toLowerCase(),
  );
}

/** A node that joined another cluster would never be seen here, and would run that cluster's pods at our cost. */
async function checkIsOurs(
  cluster: ManagedCluster,
  home: ResourceGroupRef | undefined,
  { client, clusterFacts }: ClusterSources,
): Promise<void> {
  if (!client || isAtHome(cluster, home)) return;
  const host = URL.parse((await clusterFacts?.())?.endpoint ?? '')?.hostname;
  if (!home && host && [cluster.fqdn, cluster.privateFqdn].includes(host)) return;
  const here = home
    ? `this cluster's system nodes are in ${home.resourceGroup}`
    : 'this cluster has no AKS system node';
  throw new Misconfiguration(
    'spec.aks.cluster',
    `${cluster.name} keeps its nodes in ${cluster.nodeResourceGroup}, but ${here}: name the cluster that Updraft runs in`,
  );
}

export async function findCluster(
  spec: WrittenAzureSpec,
  aks: AksSpec,
  sources: ClusterSources,
): Promise<ManagedCluster> {
  const home = await homeOf(sources);
  const subscription = spec.subscriptionID ?? home?.subscriptionID ?? sources.variables.AZURE_SUBSCRIPTION_ID;
  if (!subscription) {
    throw new Misconfiguration(
      'spec.subscriptionID',
      `nothing says which subscription holds ${aks.cluster}: give subscriptionID, or set AZURE_SUBSCRIPTION_ID. A plan asks Azure nothing if the class names a catalog`,
    );
  }
  const { containerService } = await sources.connection.patient(subscription);
  const named = await search(containerService, aks, home);
  const cluster = named.length === 1 ? named[0] : named.find((each) => isAtHome(each, home));
  if (cluster) {
    await checkIsOurs(cluster, home, sources);
    return cluster;
  }
  const place = aks.resourceGroup
    ? `the resource group ${aks.resourceGroup}`
    : `the subscription ${subscription}`;
  throw named.length === 0
    ? new Misconfiguration(
        'spec.aks.cluster',
        `${place} has no AKS cluster ${aks.cluster} that this identity may read`,
      )
    : new Misconfiguration(
        'spec.aks.resourceGroup',
        `${place} has ${named.length} clusters named ${aks.cluster}: give one of ${named.map(({ id }) => groupOfId(id)?.resourceGroup).join(', ')}`,
      );
}
