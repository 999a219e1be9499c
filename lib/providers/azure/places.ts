import type { AzureNodeClass } from '../../api/azure-node-class.ts';
import { orMisconfigured, type ListScope } from '../provider.ts';
import { findCluster, groupOfId, type ClusterSources } from './aks/find-cluster.ts';
import { placeOf, type ResourceGroupRef } from './names.ts';
import { blaming } from './settings.ts';

/** A class has launched nothing in a cluster that it cannot find, so that is no error here. */
async function placeOfClass(
  { spec, status }: AzureNodeClass,
  sources: ClusterSources,
): Promise<ResourceGroupRef | undefined> {
  const { aks } = spec;
  const known = placeOf(status);
  if (!aks || known) return known;
  const found = await orMisconfigured(async () => ({
    kind: 'found' as const,
    cluster: await findCluster(spec, aks, sources).catch(blaming('spec.aks')),
  }));
  if (found.kind === 'misconfigured') return undefined;
  const { id, nodeResourceGroup } = found.cluster;
  return placeOf({ ...groupOfId(id), resourceGroup: spec.resourceGroup ?? nodeResourceGroup });
}

/** Adds the resource groups that classes leave to their AKS cluster, so that a VM with no claim is found there too. */
export async function withClusterPlaces(
  listScope: ListScope<AzureNodeClass>,
  sources: ClusterSources,
): Promise<ListScope<AzureNodeClass>> {
  const open = listScope.nodeClasses.filter(({ spec }) => !placeOf(spec));
  const places = await Promise.all(open.map((nodeClass) => placeOfClass(nodeClass, sources)));
  return {
    ...listScope,
    parameters: [...listScope.parameters, ...places.flatMap((place) => (place ? [{ ...place }] : []))],
  };
}
