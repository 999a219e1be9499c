import type { ManagedCluster, ManagedClusterHttpProxyConfig } from '@azure/arm-containerservice';
import { Misconfiguration } from '../../provider.ts';

/** Where pods get their addresses. With `none`, a network plugin of the user's own decides. */
type PodNetwork = 'overlay' | 'node-subnet' | 'none';

/** What a node needs to know of a managed cluster. */
export interface AksCluster {
  readonly id: string;
  readonly nodeResourceGroup: string;
  readonly apiServerName: string;
  /** For a new node's kubelet, as in `1.34.1`. */
  readonly version: string;
  /** An upgrade is under way or was cut short, so no node is replaced for its version or image. */
  readonly isUpgrading: boolean;
  readonly tenantID: string;
  readonly kubeletIdentity: { readonly resourceId: string; readonly clientId: string };
  readonly podNetwork: PodNetwork;
  readonly hasCilium: boolean;
  readonly networkPolicy: string | undefined;
  readonly dnsServiceIP: string;
  /** Of Services, and of pods under an overlay. */
  readonly ranges: readonly string[];
  /** Nodes reach the internet through the load balancer's outbound pool. */
  readonly leavesByLoadBalancer: boolean;
  readonly proxy: ManagedClusterHttpProxyConfig | undefined;
  /** In base64. */
  readonly trustedCertificates: readonly string[];
  readonly diskEncryptionSetID: string | undefined;
}

export const minorOf = (version: string): number => Number(version.split('.')[1]);

/** Why a VM that AKS did not make could not work as a node of this cluster. */
function obstacleOf(cluster: ManagedCluster): string | undefined {
  const { networkProfile: network = {}, agentPoolProfiles: pools = [] } = cluster;
  if (network.networkPlugin === 'kubenet')
    return 'uses kubenet, which Updraft does not support: upgrade it to Azure CNI Overlay';
  if (pools.some(({ podSubnetID }) => podSubnetID))
    return "gives pods a subnet of their own, whose addresses AKS hands only to its own pools' nodes";
  if (network.ipFamilies?.includes('IPv6')) return 'is dual-stack, and Updraft gives a node no IPv6 address';
  if (network.loadBalancerSku?.toLowerCase() === 'basic')
    return 'has a Basic load balancer, which takes no single VM: upgrade it to Standard';
  if (cluster.bootstrapProfile?.artifactSource === 'Cache')
    return "is network isolated, and Updraft's nodes fetch their components from Microsoft's public registry";
  if (cluster.nodeResourceGroupProfile?.restrictionLevel === 'ReadOnly')
    return 'has locked its node resource group: run az aks update --nrg-lockdown-restriction-level Unrestricted';
  return undefined;
}

/** A kubelet may not be newer than any API server, and AKS upgrades its pools only after the control plane. */
function versionOf(cluster: ManagedCluster, isUpgrading: boolean): string | undefined {
  const pools = isUpgrading ? (cluster.agentPoolProfiles ?? []).filter(({ mode }) => mode === 'System') : [];
  return [cluster.currentKubernetesVersion, ...pools.map((pool) => pool.currentOrchestratorVersion)]
    .filter((version) => version !== undefined)
    .toSorted((a, b) => a.localeCompare(b, 'en', { numeric: true }))[0];
}

/** A change of proxy replaces every node, so each way to write the same settings gives one value. */
function proxyOf({ httpProxyConfig }: ManagedCluster): AksCluster['proxy'] {
  const { enabled, httpProxy, httpsProxy, noProxy, trustedCa } = httpProxyConfig ?? {};
  if (enabled === false || !(httpProxy || httpsProxy)) return undefined;
  return { httpProxy, httpsProxy, noProxy: noProxy?.toSorted() ?? [], trustedCa };
}

/** A cluster names its tenant only if its identity is system-assigned. `ownTenant` stands in for any other. */
export function aksClusterOf(cluster: ManagedCluster, ownTenant = ''): AksCluster {
  const refuse = (reason: string): never => {
    throw new Misconfiguration('spec.aks.cluster', `${cluster.name} ${reason}`);
  };
  const obstacle = obstacleOf(cluster);
  if (obstacle) refuse(obstacle);
  const { networkProfile: network = {} } = cluster;
  const { resourceId, clientId } = cluster.identityProfile?.kubeletidentity ?? {};
  const isUpgrading = ['Upgrading', 'Canceling', 'Canceled', 'Failed'].includes(
    cluster.provisioningState ?? '',
  );
  const ofAzure = network.networkPluginMode === 'overlay' ? 'overlay' : 'node-subnet';
  return {
    id: cluster.id ?? refuse('has no id'),
    nodeResourceGroup: cluster.nodeResourceGroup ?? refuse('has no node resource group yet'),
    apiServerName: cluster.privateFqdn ?? cluster.fqdn ?? refuse('has no API server yet'),
    version: versionOf(cluster, isUpgrading) ?? refuse('has no Kubernetes version yet'),
    isUpgrading,
    kubeletIdentity:
      resourceId && clientId
        ? { resourceId, clientId }
        : refuse(
            'has a service principal, and no kubelet identity: run az aks update --enable-managed-identity',
          ),
    tenantID: cluster.identity?.tenantId ?? ownTenant,
    podNetwork: network.networkPlugin === 'none' ? 'none' : ofAzure,
    hasCilium: network.networkDataplane === 'cilium',
    networkPolicy: network.networkPolicy === 'none' ? undefined : network.networkPolicy,
    dnsServiceIP: network.dnsServiceIP ?? refuse('has no DNS address'),
    ranges: [network.serviceCidr, network.podCidr].filter((range) => range !== undefined),
    leavesByLoadBalancer: (network.outboundType ?? 'loadBalancer') === 'loadBalancer',
    proxy: proxyOf(cluster),
    trustedCertificates: (cluster.securityProfile?.customCATrustCertificates ?? []).map((bytes) =>
      Buffer.from(bytes).toString('base64'),
    ),
    diskEncryptionSetID: cluster.diskEncryptionSetID,
  };
}
