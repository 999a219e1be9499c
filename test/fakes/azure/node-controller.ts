// What an AKS image makes of its custom data. The required fields are those of `Validate` in AgentBaker's
// aks-node-controller/pkg/nodeconfigutils/utils.go.
import { withFlags } from '../kubelet.ts';
import { KUBELET_CLIENT_ID, LOAD_BALANCER, NETWORK_GUID } from './managed-cluster.ts';
import { sameId } from './wire.ts';

export function nodeConfigIn(script) {
  const [, , json] = /aks-node-controller-config\.json [^\n]*<<'(\w+)'\n(.*?)\n\1$/ms.exec(script) ?? [];
  return json && JSON.parse(json);
}

const minorOf = (version) => Number(version.split('.')[1]);

/** Why the VM would never be a Ready node of the managed cluster. `plane` has the `token` and the `authority`. */
export function joinProblems(azure, vm, plane) {
  const { sent, image } = vm.hidden;
  const script = atob(sent.properties.osProfile.customData ?? '');
  const config = nodeConfigIn(script);
  if (!script.startsWith('#cloud-boothook\n') || !config) return ['the boothook'];
  const [{ properties: cluster }] = azure.all('managedClusters');
  const { networkPlugin, networkPluginMode, networkDataplane, outboundType, dnsServiceIP } =
    cluster.networkProfile;
  const { kubelet_flags: flags, kubelet_node_labels: labels } = config.kubelet_config;
  const label = (name) => labels[`kubernetes.azure.com/${name}`];
  const addresses = azure.get(vm.properties.networkProfile.networkInterfaces[0].id).properties
    .ipConfigurations;
  const pools = addresses[0].properties.loadBalancerBackendAddressPools ?? [];
  const network = config.cluster_config.cluster_network_config;
  const [isOverlay, isCilium] = [networkPluginMode === 'overlay', networkDataplane === 'cilium'];
  const isFlat = networkPlugin === 'azure' && !isOverlay;
  const group = vm.id.split('/')[4];
  const needs = {
    'an AKS image': /\/AKS(Ubuntu|AzureLinux)-/.test(image.id),
    'the required fields':
      config.version === 'v1' &&
      [
        config.auth_config.subscription_id,
        config.cluster_config.location,
        network.vnet_name,
        network.route_table,
      ].every(Boolean),
    "the API server's name": config.api_server_config.api_server_name === cluster.fqdn,
    "the cluster's authority": atob(config.kubernetes_ca_cert).includes(plane.authority.trim()),
    'a sandbox image for containerd': config.kube_binary_config.pod_infra_container_image_url,
    'the token': config.bootstrapping_config.tls_bootstrapping_token === plane.token,
    'a kubelet that is not newer':
      minorOf(config.kubernetes_version) <= minorOf(cluster.currentKubernetesVersion),
    'the kubelet identity':
      config.auth_config.assigned_identity_id === KUBELET_CLIENT_ID &&
      cluster.identityProfile.kubeletidentity.resourceId in (sent.identity?.userAssignedIdentities ?? {}),
    'a way out':
      outboundType !== 'loadBalancer' ||
      pools.some(({ id }) => sameId(id, `${LOAD_BALANCER}/backendAddressPools/aksOutboundBackendPool`)),
    'the cloud controller':
      flags['--cloud-provider'] === 'external' &&
      sameId(label('resource-group') ?? cluster.nodeResourceGroup, group),
    "the cluster's DNS": flags['--cluster-dns'] === dnsServiceIP,
    "the overlay's labels":
      !isOverlay ||
      (label('podnetwork-type') === 'overlay' && label('nodenetwork-vnetguid') === NETWORK_GUID),
    "Cilium's label": !isCilium || label('ebpf-dataplane') === 'cilium',
    'one network plugin':
      (config.network_config.network_plugin === 'NETWORK_PLUGIN_AZURE') === (isFlat && !isCilium),
    'addresses for pods': !isFlat || addresses.length >= Number(flags['--max-pods']),
  };
  return Object.keys(needs).filter((need) => !needs[need]);
}

export function kubeletOf({ kubelet_config: { kubelet_flags: flags, kubelet_node_labels: labels } }) {
  const line = Object.entries<string>(flags).map(([name, value]) => `${name}=${value}`);
  return { ...withFlags({}, line.join(' ')), labels };
}
