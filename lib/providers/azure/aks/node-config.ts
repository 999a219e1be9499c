// The contract of AgentBaker's node controller, aksnodeconfig.v1, which every AKS image holds.
import type { AzureSpec } from '../../../api/azure-node-class.ts';
import type { Kubelet } from '../../../api/boot-fields.ts';
import type { BootSettings } from '../../../capacity/boot-settings.ts';
import { Label } from '../../../model/labels.ts';
import { hugepagesScript } from '../../bootstrap/hugepages.ts';
import { kubeletArguments, kubeletConfig, kubeletLabels } from '../../bootstrap/kubelet.ts';
import { hereDocument } from '../../bootstrap/quoting.ts';
import { gpuOf } from '../gpus.ts';
import { minorOf } from './cluster.ts';
import { NOBODYS_KEY } from './complete.ts';
import { subnetParts } from './network.ts';
import type { AksSettings } from './node.ts';

const DIRECTORY = '/opt/azure/containers';
const PACKAGES = 'https://packages.aks.azure.com';
/** The image holds it. The node controller has no default, and containerd starts no pod without one. */
const PAUSE_IMAGE = 'mcr.microsoft.com/oss/v2/kubernetes/pause:3.10.2';
const AZURE_CNI = 'v1.6.21';
/** From Kubernetes 1.33 on, the image finds the registry's credential provider by itself. */
const CREDENTIAL_PROVIDERS: Readonly<Record<number, string>> = {
  30: 'v1.30.12',
  31: 'v1.31.6',
  32: 'v1.32.5',
};

const CIPHERS = ['ECDSA', 'RSA'].flatMap((key) =>
  ['AES_128_GCM_SHA256', 'AES_256_GCM_SHA384', 'CHACHA20_POLY1305'].map(
    (cipher) => `TLS_ECDHE_${key}_WITH_${cipher}`,
  ),
);

/** The image has no kubelet configuration, and the defaults of the kubelet's flags leave its API open. */
const FIXED_FLAGS = {
  'anonymous-auth': false,
  'authentication-token-webhook': true,
  'authorization-mode': 'Webhook',
  'client-ca-file': '/etc/kubernetes/certs/ca.crt',
  'read-only-port': 0,
  'tls-cert-file': '/etc/kubernetes/certs/kubeletserver.crt',
  'tls-private-key-file': '/etc/kubernetes/certs/kubeletserver.key',
  'tls-cipher-suites': CIPHERS.join(','),
  'rotate-certificates': true,
  kubeconfig: '/var/lib/kubelet/kubeconfig',
  'cloud-provider': 'external',
  'cluster-domain': 'cluster.local',
  'resolv-conf': '/run/systemd/resolve/resolv.conf',
  'pod-manifest-path': '/etc/kubernetes/manifests',
  'protect-kernel-defaults': true,
  'event-qps': 0,
  'image-credential-provider-config': '/var/lib/kubelet/credential-provider-config.yaml',
  'image-credential-provider-bin-dir': '/var/lib/kubelet/credential-provider',
};

interface AksNode {
  readonly spec: AzureSpec;
  readonly aks: AksSettings;
  readonly size: string;
  readonly settings: BootSettings;
  readonly kubelet: Kubelet;
  /** PEM. */
  readonly certificateAuthority: string;
  readonly token: string;
}

function kubeletFlags({ aks, settings, kubelet }: AksNode): Record<string, string> {
  const config = kubeletConfig(settings, { clusterDNS: [aks.cluster.dnsServiceIP], ...kubelet });
  const own = aks.spec.kubelet ?? {};
  const flags = {
    ...FIXED_FLAGS,
    'cpu-manager-policy': own.cpuManagerPolicy,
    'cpu-cfs-quota-period': own.cpuCFSQuotaPeriod,
    // A kubelet does not start with another period than 100ms unless this gate is on.
    'feature-gates':
      (own.cpuCFSQuotaPeriod ?? '100ms') === '100ms' ? undefined : 'CustomCPUCFSQuotaPeriod=true',
    'topology-manager-policy': own.topologyManagerPolicy,
    'allowed-unsafe-sysctls': own.allowedUnsafeSysctls?.join(','),
    'container-log-max-size': own.containerLogMaxSize ?? '50M',
    'container-log-max-files': own.containerLogMaxFiles,
    'pod-max-pids': own.podPidsLimit,
    // The labels have a field of their own.
    ...Object.fromEntries(kubeletArguments({}, config).map(({ name, value }) => [name, value])),
  };
  return Object.fromEntries(
    Object.entries(flags).flatMap(([name, value = '']) =>
      value === '' ? [] : [[`--${name}`, String(value)]],
    ),
  );
}

function clusterConfig({ spec, aks: { cluster } }: AksNode): object {
  const { group, network, subnet } = subnetParts(spec.subnetID);
  const securityGroup = cluster.securityGroupID.replace(/.*\//, '');
  return {
    resource_group: cluster.nodeResourceGroup,
    location: spec.location,
    vm_type: 'VM_TYPE_STANDARD',
    use_instance_metadata: true,
    load_balancer_config: { load_balancer_sku: 'LOAD_BALANCER_SKU_STANDARD' },
    cluster_network_config: {
      vnet_name: network,
      vnet_resource_group: group,
      subnet,
      security_group_name: securityGroup,
      route_table: securityGroup.replace(/nsg$/i, 'routetable'),
      core_dns_service_ip: cluster.dnsServiceIP,
    },
  };
}

/** Under an overlay or Cilium, a DaemonSet installs the network plugin, and the boot script must install none. */
function networkConfig({ cluster }: AksSettings, arch: string): object {
  const installs = cluster.podNetwork === 'node-subnet' && !cluster.hasCilium;
  const policy = ['azure', 'calico'].find((each) => each === cluster.networkPolicy) ?? 'none';
  return {
    network_plugin: installs ? 'NETWORK_PLUGIN_AZURE' : 'NETWORK_PLUGIN_NONE',
    network_policy: `NETWORK_POLICY_${policy.toUpperCase()}`,
    vnet_cni_plugins_url: `${PACKAGES}/azure-cni/${AZURE_CNI}/binaries/azure-vnet-cni-linux-${arch}-${AZURE_CNI}.tgz`,
  };
}

/** From Kubernetes 1.34 on, the image installs the kubelet as a package. */
function binaries(version: string, arch: string): object {
  const provider = CREDENTIAL_PROVIDERS[minorOf(version)];
  return {
    pod_infra_container_image_url: PAUSE_IMAGE,
    kube_binary_url:
      minorOf(version) < 34
        ? `${PACKAGES}/kubernetes/v${version}/binaries/kubernetes-node-linux-${arch}.tar.gz`
        : undefined,
    linux_credential_provider_url:
      provider &&
      `${PACKAGES}/cloud-provider-azure/${provider}/binaries/azure-acr-credential-provider-linux-${arch}-${provider}.tar.gz`,
  };
}

function nodeConfig(node: AksNode): object {
  const { spec, aks, size, settings } = node;
  const { version, proxy, ...cluster } = aks.cluster;
  const arch = settings.labels[Label.arch] ?? 'amd64';
  // The node picks CUDA or GRID by its size.
  const installsDriver = aks.spec.gpuDriver === 'Install' && gpuOf(size)?.maker === 'nvidia';
  return {
    version: 'v1',
    kubernetes_version: version,
    kubernetes_ca_cert: Buffer.from(node.certificateAuthority).toString('base64'),
    api_server_config: { api_server_name: cluster.apiServerName },
    bootstrapping_config: {
      bootstrapping_auth_method: 'BOOTSTRAPPING_AUTH_METHOD_BOOTSTRAP_TOKEN',
      tls_bootstrapping_token: node.token,
    },
    auth_config: {
      tenant_id: cluster.tenantID,
      subscription_id: spec.subscriptionID,
      // This id and this secret stand for a managed identity.
      service_principal_id: 'msi',
      service_principal_secret: btoa('msi'),
      assigned_identity_id: cluster.kubeletIdentity.clientId,
      use_managed_identity_extension: true,
    },
    cluster_config: clusterConfig(node),
    network_config: networkConfig(aks, arch),
    kube_binary_config: binaries(version, arch),
    kubelet_config: { kubelet_flags: kubeletFlags(node), kubelet_node_labels: kubeletLabels(settings) },
    http_proxy_config: proxy && {
      http_proxy: proxy.httpProxy,
      https_proxy: proxy.httpsProxy,
      // AKS adds these to a user's list on its own nodes.
      no_proxy_entries: [
        ...new Set([
          ...(proxy.noProxy ?? []),
          'localhost',
          '127.0.0.1',
          '168.63.129.16',
          '169.254.169.254',
          'konnectivity',
          cluster.apiServerName,
          ...cluster.ranges,
        ]),
      ],
      proxy_trusted_ca: proxy.trustedCa,
    },
    custom_ca_certs: cluster.trustedCertificates,
    vm_size: size,
    gpu_config: { enable_nvidia: installsDriver, config_gpu_driver: installsDriver },
    linux_admin_username: spec.adminUsername,
    enable_ssh: spec.sshPublicKey !== NOBODYS_KEY,
    enable_artifact_streaming: spec.artifactStreaming.enabled,
    is_vhd: true,
    needs_cgroupv2: true,
    disable_custom_data: true,
  };
}

/** cloud-init runs a boothook at every boot, and early. The controller must run on after the hook has ended. */
export function aksBoothook(node: AksNode): string {
  const { hugepages } = node.settings;
  const launcher = `${DIRECTORY}/aks-node-controller-launcher.sh`;
  const config = `${DIRECTORY}/aks-node-controller-config.json`;
  return [
    '#cloud-boothook',
    '#!/bin/bash',
    ...(Object.keys(hugepages).length > 0 ? [hugepagesScript(hugepages)] : []),
    'set -eu',
    `if [ -e ${DIRECTORY}/provision.complete ]; then exit 0; fi`,
    `mkdir -p ${DIRECTORY} /var/log/azure`,
    `install -m 600 /dev/null ${config}`,
    `tee ${config} >/dev/null ${hereDocument(JSON.stringify(nodeConfig(node)))}`,
    `if [ -f ${launcher} ]; then`,
    `  nohup /bin/bash ${launcher} >/var/log/azure/aks-node-controller.output 2>&1 &`,
    'else',
    '  systemctl start --no-block aks-node-controller.service',
    'fi',
    '',
  ].join('\n');
}
