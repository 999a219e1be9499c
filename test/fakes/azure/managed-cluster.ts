import { GROUP, IDENTITY, idOf, SUBSCRIPTION } from './subscription.ts';

export const CLUSTER = 'prod';
const CLUSTER_GROUP = 'clusters';
export const AKS_SUBNET = idOf('Network/virtualNetworks/aks-vnet-12345678/subnets/aks-subnet');
export const AKS_SECURITY_GROUP = idOf('Network/networkSecurityGroups/aks-agentpool-12345678-nsg');
export const LOAD_BALANCER = idOf('Network/loadBalancers/kubernetes');
export const AKS_UBUNTU = '/CommunityGalleries/AKSUbuntu-38d80f77-467a-481f-a8d4-09b6d4220bd2/Images';
const AKS_AZURE_LINUX = '/CommunityGalleries/AKSAzureLinux-f7c7cda5-1c9a-4bdc-a222-9614c968580b/Images';
export const KUBELET_CLIENT_ID = '00000000-0000-4000-8000-00000000000c';
export const NETWORK_GUID = '00000000-0000-4000-8000-00000000000e';

/** A Node of AKS's own system pool, by which a class finds its subscription and knows its cluster. */
export const SYSTEM_NODE = {
  apiVersion: 'v1',
  kind: 'Node',
  metadata: {
    name: 'aks-system-12345678-vmss000000',
    labels: { 'kubernetes.azure.com/mode': 'system', 'kubernetes.azure.com/cluster': GROUP },
  },
  spec: {
    providerID: `azure://${idOf('Compute/virtualMachineScaleSets/aks-system-12345678-vmss/virtualMachines/0', GROUP.toLowerCase())}`,
    taints: [{ key: 'CriticalAddonsOnly', value: 'true', effect: 'NoSchedule' }],
  },
};

/** A class that names the cluster, and nothing else. */
export const aksClass = (spec = {}, name = 'azure') => ({
  apiVersion: 'updraft.dev/v1',
  kind: 'AzureNodeClass',
  metadata: { name },
  spec: { bootstrap: 'AKS', aks: { cluster: CLUSTER }, ...spec },
});

function addImages(azure) {
  const definitions = [
    ...['2204', '2404'].flatMap((release) =>
      ['', 'arm64'].map((arch) => `${AKS_UBUNTU}/${release}gen2${arch}containerd`),
    ),
    ...['', 'arm64'].map((arch) => `${AKS_AZURE_LINUX}/V3gen2${arch}`),
  ];
  for (const id of definitions) {
    const features = [{ name: 'DiskControllerTypes', value: 'SCSI, NVMe' }];
    azure.addDefinition(id, { architecture: id.includes('arm64') ? 'Arm64' : 'x64', features });
    azure.addVersion(id, '202601.07.0');
  }
}

/** What `az aks create` leaves, with GROUP as the node resource group. Returns the cluster, for a test to change. */
export function addManagedCluster(azure, { networkProfile = {}, ...properties } = {}) {
  addImages(azure);
  azure.add(AKS_SECURITY_GROUP);
  const subnets = [azure.add(AKS_SUBNET, { addressPrefix: '10.224.0.0/16' })];
  azure.add(idOf('Network/virtualNetworks/aks-vnet-12345678'), { resourceGuid: NETWORK_GUID, subnets });
  const backendAddressPools = ['aksOutboundBackendPool', 'kubernetes'].map((name) =>
    azure.add(`${LOAD_BALANCER}/backendAddressPools/${name}`),
  );
  azure.add(LOAD_BALANCER, { backendAddressPools });
  const usual = {
    powerState: { code: 'Running' },
    kubernetesVersion: '1.34',
    currentKubernetesVersion: '1.34.1',
    fqdn: 'prod-abcd1234.hcp.westus2.azmk8s.example',
    nodeResourceGroup: GROUP,
    agentPoolProfiles: [{ name: 'system', mode: 'System', currentOrchestratorVersion: '1.34.1' }],
    identityProfile: { kubeletidentity: { resourceId: IDENTITY, clientId: KUBELET_CLIENT_ID } },
    networkProfile: {
      networkPlugin: 'azure',
      networkPluginMode: 'overlay',
      networkDataplane: 'azure',
      networkPolicy: 'none',
      dnsServiceIP: '10.0.0.10',
      outboundType: 'loadBalancer',
      loadBalancerSku: 'standard',
      ipFamilies: ['IPv4'],
      ...networkProfile,
    },
  };
  return azure.add(
    idOf(`ContainerService/managedClusters/${CLUSTER}`, CLUSTER_GROUP),
    { ...usual, ...properties },
    { identity: { type: 'SystemAssigned', tenantId: SUBSCRIPTION.replace(/1$/, 'a') } },
  );
}
