import { createHash, X509Certificate } from 'node:crypto';
import { stringify } from 'yaml';
import { readKubeadm, type JoinConfiguration, type NodeRegistration } from '../../api/user-data/kubeadm.ts';
import type { ClusterFacts } from '../environment.ts';
import type { Misconfigured } from '../provider.ts';
import { badUserData, missingFact, type BootData, type BootRequest } from './boot-request.ts';
import { joinScript } from './kubeadm-script.ts';
import { kubeletDropIns, type BootFile } from './kubelet-drop-ins.ts';
import {
  kubeletArguments,
  kubeletConfig,
  kubeletLabels,
  kubeletTaints,
  pairs,
  parseTaint,
} from './kubelet.ts';

const AUTHORITY_FILE = '/etc/kubernetes/pki/ca.crt';

/** The items of every kubelet argument of that name, which kubeadm lets repeat. */
export function argumentItems(registration: NodeRegistration | undefined, flag: string): string[] {
  return (registration?.kubeletExtraArgs ?? [])
    .filter(({ name }) => name === flag)
    .flatMap(({ value }) => value.split(',').map((item) => item.trim()))
    .filter(Boolean);
}

/** Labels go as a flag, and all else as configuration. A flag outranks that, so the user's rival flags go. */
function kubeletSetup(
  { settings, kubelet }: BootRequest,
  own?: NodeRegistration,
): { readonly nodeRegistration: NodeRegistration; readonly files: readonly BootFile[] } {
  const ownLabels = argumentItems(own, 'node-labels').map((pair) => {
    const [key = '', value = ''] = pair.split('=');
    return [key, value] as const;
  });
  const labels = { ...Object.fromEntries(ownLabels), ...kubeletLabels(settings) };
  const flagged = argumentItems(own, 'register-with-taints').map(parseTaint);
  const registerWithTaints = kubeletTaints(settings, [...(own?.taints ?? []), ...flagged]);
  const config = { ...kubeletConfig(settings, kubelet), registerWithTaints };
  const { files, argument } = kubeletDropIns(config, own?.kubeletExtraArgs);
  const ours = [
    { name: 'node-labels', value: pairs(labels) },
    { name: 'cloud-provider', value: 'external' },
    argument,
  ];
  const decided = [...ours, ...kubeletArguments(labels, config)].map(({ name }) => name);
  const kept = (own?.kubeletExtraArgs ?? []).filter(({ name }) => !decided.includes(name));
  // kubeadm would pass any taint here as a flag.
  return { nodeRegistration: { ...own, taints: [], kubeletExtraArgs: [...kept, ...ours] }, files };
}

/** kubeadm 1.30 reads only v1beta3, in which the kubelet's arguments are a map. */
function forVersion(nodeRegistration: NodeRegistration, { version = '' }: ClusterFacts): object {
  if (!/^v?1\.30(\D|$)/.test(version)) return { nodeRegistration };
  const flags = (nodeRegistration.kubeletExtraArgs ?? []).map(({ name, value }) => [name, value] as const);
  return {
    apiVersion: 'kubeadm.k8s.io/v1beta3',
    nodeRegistration: { ...nodeRegistration, kubeletExtraArgs: Object.fromEntries(flags) },
  };
}

/** kubeadm pins an authority by its public key. A bundle has two while one replaces the other. */
function authorityHashes(bundle = ''): string[] {
  const certificates = bundle.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];
  try {
    return certificates
      .map((pem) => new X509Certificate(pem).publicKey.export({ type: 'spki', format: 'der' }))
      .map((key) => `sha256:${createHash('sha256').update(key).digest('hex')}`);
  } catch {
    return [];
  }
}

function hostAndPort(endpoint = ''): string | undefined {
  if (!URL.canParse(endpoint)) return undefined;
  const { hostname, port } = new URL(endpoint);
  return hostname && `${hostname}:${port || 443}`;
}

/** `bootstrapToken` comes last, so that the script can append a token to it. */
function discoveryOf(
  { discovery }: JoinConfiguration,
  cluster: ClusterFacts,
): { readonly kind: 'found'; readonly discovery: object } | Misconfigured {
  if (discovery?.file) return { kind: 'found', discovery };
  const { bootstrapToken: own, ...rest } = discovery ?? {};
  const apiServerEndpoint = own?.apiServerEndpoint ?? hostAndPort(cluster.endpoint);
  if (!apiServerEndpoint) return missingFact('endpoint');
  const caCertHashes = own?.caCertHashes ?? authorityHashes(cluster.certificateAuthority);
  if (!own?.caCertHashes && caCertHashes.length === 0) return missingFact('certificateAuthority');
  const bootstrapToken = { ...own, apiServerEndpoint, caCertHashes };
  return { kind: 'found', discovery: { ...rest, bootstrapToken } };
}

export function kubeadm(request: BootRequest): BootData {
  const own = readKubeadm(request.userData ?? '');
  if (typeof own === 'string') return badUserData(own);
  const found = discoveryOf(own.join, request.cluster);
  if (found.kind === 'misconfigured') return found;

  const { discovery: given, ...rest } = own.join;
  const { nodeRegistration, files } = kubeletSetup(request, rest.nodeRegistration);
  // kubeadm reads YAML 1.1, in which a bare `no` is false.
  const config = stringify(
    { ...rest, ...forVersion(nodeRegistration, request.cluster), discovery: found.discovery },
    { version: '1.1', lineWidth: 0 },
  );
  const text = joinScript({
    prelude: request.prelude,
    beforeJoin: request.beforeJoin,
    hugepages: request.settings.hugepages,
    script: own.script,
    files,
    config,
    fetchesToken: !given?.file && !given?.bootstrapToken?.token,
    authorityFile: rest.caCertPath ?? AUTHORITY_FILE,
  });
  return { kind: 'rendered', text };
}
