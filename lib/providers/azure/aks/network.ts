import type { AzureSpec } from '../../../api/azure-node-class.ts';
import { Misconfiguration } from '../../provider.ts';
import type { AzureClients } from '../clients.ts';
import { allItems } from '../faults.ts';
import type { AksCluster } from './cluster.ts';

const OUTBOUND_POOL = 'aksoutboundbackendpool';
const POOLS = [OUTBOUND_POOL, 'kubernetes'];

export interface AksNetwork {
  /** The ids of the load balancer's pools that each interface joins. */
  readonly backendPools: readonly string[];
  /** By which the overlay's controller knows the virtual network. */
  readonly networkGuid: string | undefined;
}

export function subnetParts(subnetID: string): { group: string; network: string; subnet: string } {
  const parts = subnetID.split('/');
  return { group: parts[4] ?? '', network: parts[8] ?? '', subnet: parts[10] ?? '' };
}

/** The cloud controller adds a node to any other load balancer, and to a pool that lists addresses. */
async function backendPoolsOf({ network }: AzureClients, cluster: AksCluster): Promise<string[]> {
  const balancers = await allItems(network.loadBalancers.list(cluster.nodeResourceGroup));
  const pools = (balancers.find(({ name }) => name === 'kubernetes')?.backendAddressPools ?? [])
    .filter(({ name = '' }) => POOLS.includes(name.toLowerCase()))
    .filter(({ loadBalancerBackendAddresses: members = [] }) => !members.some(({ ipAddress }) => ipAddress));
  if (cluster.leavesByLoadBalancer && !pools.some(({ name }) => name?.toLowerCase() === OUTBOUND_POOL)) {
    throw new Misconfiguration(
      'spec.aks.cluster',
      `a node would reach nothing: ${cluster.nodeResourceGroup} has no load balancer kubernetes with the pool aksOutboundBackendPool that this identity may read`,
    );
  }
  return pools.flatMap(({ id }) => id ?? []);
}

export async function readAksNetwork(
  clients: AzureClients,
  spec: AzureSpec,
  cluster: AksCluster,
): Promise<AksNetwork> {
  const { group, network } = subnetParts(spec.subnetID);
  const overlaid =
    cluster.podNetwork === 'overlay' ? await clients.network.virtualNetworks.get(group, network) : undefined;
  return { backendPools: await backendPoolsOf(clients, cluster), networkGuid: overlaid?.resourceGuid };
}
