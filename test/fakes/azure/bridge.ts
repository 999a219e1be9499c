import { parse } from 'yaml';
import { dropIns, hugepagesOf, pagesWrittenBy, reservedOf, withFlags } from '../kubelet.ts';
import { joinProblems, kubeletOf, nodeConfigIn } from './node-controller.ts';
import { LOCATION } from './sizes.ts';

/** What the hypervisor and the kernel leave of the nominal memory. */
const USABLE_MEMORY = 0.96;
/** A kubelet's own, since kubeadm reserves nothing. */
const DEFAULTS = { maxPods: 110, evictionHard: { 'memory.available': '100Mi', 'nodefs.available': '10%' } };

/** What the script makes of the kubelet. One without kubeadm is taken to join by itself. */
function bootSettings(script, cluster) {
  const [, , config] =
    /<<'(\w+)'\n(apiVersion: kubeadm.*?)\n\1\n.*kubeadm join --config/ms.exec(script) ?? [];
  if (!config) return { ...withFlags({}, script), joins: true };
  const { nodeRegistration, discovery } = parse(config, { version: '1.1' });
  const flags = nodeRegistration.kubeletExtraArgs.map(({ name, value }) => `--${name}=${value}`);
  const files = [...script.matchAll(/^tee (\S+) [^\n]*<<'(\w+)'\n(.*?)\n\2$/gms)].map(
    ([, path, , content]) => ({ path, content }),
  );
  const directory = nodeRegistration.kubeletExtraArgs.find(({ name }) => name === 'config-dir')?.value;
  const { token, apiServerEndpoint, caCertHashes } = discovery.bootstrapToken;
  return {
    ...withFlags(dropIns(files, directory), flags.join(' ')),
    joins:
      token === cluster.token &&
      apiServerEndpoint === cluster.endpoint &&
      caCertHashes.includes(cluster.authorityHash) &&
      flags.includes('--cloud-provider=external'),
  };
}

/** The machine that a VM is. It knows what was launched, and nothing of what was planned. */
function machineOf(azure, vm, cluster) {
  const {
    id,
    zones,
    properties,
    hidden: { sent, size, image },
  } = vm;
  const script = Buffer.from(sent.properties.osProfile.customData ?? '', 'base64').toString();
  const forAks = nodeConfigIn(script);
  const settings = forAks
    ? { ...kubeletOf(forAks), joins: joinProblems(azure, vm, cluster).length === 0 }
    : bootSettings(script, cluster);
  const { vCPUsAvailable, MemoryGB, GPUs } = size.capabilities;
  const hardware = {
    cpu: vCPUsAvailable * 1000,
    memory: Math.floor(MemoryGB * 1024 * USABLE_MEMORY) * 2 ** 20,
    'ephemeral-storage': (properties.storageProfile.osDisk.diskSizeGB ?? image.diskSizeGB) * 2 ** 30,
  };
  return {
    name: nodeNameOf({ properties }),
    providerId: `azure://${id.replace(/(?<=\/resourceGroups\/)[^/]+/, (group) => group.toLowerCase())}`,
    hardware,
    devices: GPUs ? { 'nvidia.com/gpu': GPUs } : {},
    bootData: {
      labels: {
        ...settings.labels,
        // From the kubelet itself and the cloud controller manager.
        'kubernetes.io/arch': image.architecture === 'Arm64' ? 'arm64' : 'amd64',
        'node.kubernetes.io/instance-type': size.name,
        'topology.kubernetes.io/region': LOCATION,
        'topology.kubernetes.io/zone': zones?.length ? `${LOCATION}-${zones[0]}` : '0',
      },
      taints: settings.taints ?? [],
      maxPods: settings.maxPods ?? DEFAULTS.maxPods,
      reserved: reservedOf(settings, DEFAULTS, hardware),
      hugepages: hugepagesOf(pagesWrittenBy(script)),
    },
    bootDelay: settings.joins ? 200 : Infinity,
    devicePluginDelay: 200,
  };
}

export const nodeNameOf = ({ properties }) => properties.osProfile.computerName.toLowerCase();

/** Boots the fake's VMs in a sandbox. kubeadm joins only with the cluster's `token`, `endpoint` and `authorityHash`, and AKS with its `token` and `authority`. */
export function bridge(azure, kubelet, cluster) {
  azure.on('started', (vm) => kubelet.powerOn(machineOf(azure, vm, cluster)));
  azure.on('deleted', (vm) => kubelet.powerOff(nodeNameOf(vm)));
}
