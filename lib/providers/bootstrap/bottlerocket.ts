import { isIPv4, isIPv6 } from 'node:net';
import { stringify } from 'smol-toml';
import { readBottlerocket } from '../../api/user-data/bottlerocket.ts';
import { parseDuration } from '../../model/duration.ts';
import type { Taint } from '../../model/taints.ts';
import { compareVersions, formatVersion } from '../../model/version.ts';
import type { ClusterFacts } from '../environment.ts';
import type { Misconfigured } from '../provider.ts';
import { badUserData, factText, missingFact, type BootData, type BootRequest } from './boot-request.ts';
import { pageCounts } from './hugepages.ts';
import { kubeletConfig, kubeletLabels, kubeletTaints, parseTaint } from './kubelet.ts';

type Table = Readonly<Record<string, unknown>>;

const CLUSTER_FIELDS = [
  ['api-server', 'endpoint'],
  ['cluster-certificate', 'certificateAuthority'],
] as const;

function isTable(value: unknown): value is Table {
  return typeof value === 'object' && value !== null && !Array.isArray(value) && !(value instanceof Date);
}

/** Tables are merged, and any other value of `ours` wins. Its numbers are all integers. */
function merge(own: unknown, ours: Table): Table {
  const merged = new Map(Object.entries(isTable(own) ? own : {}));
  for (const [key, value] of Object.entries(ours)) {
    if (isTable(value)) merged.set(key, merge(merged.get(key), value));
    else if (value !== undefined) merged.set(key, typeof value === 'number' ? BigInt(value) : value);
  }
  return Object.fromEntries(merged);
}

function taintTable(taints: readonly Taint[]): Table {
  const table = new Map<string, string[]>();
  for (const { key, value = '', effect } of taints) {
    table.set(key, [...(table.get(key) ?? []), `${value}:${effect}`]);
  }
  return Object.fromEntries(table);
}

/** The release that each setting came with. An older one refuses all of its user data, and never joins. */
const SINCE = { localDisks: '1.22', defaultBind: '1.46', reservedPids: '1.49', hugepages: '1.64' } as const;

function has({ release }: BootRequest, feature: keyof typeof SINCE): boolean {
  return (
    !release || compareVersions(release, { numbers: SINCE[feature].split('.').map(Number), suffix: '' }) >= 0
  );
}

function tooOld(request: BootRequest): Misconfigured | undefined {
  const { kubelet, localDisks, settings, release } = request;
  const needs = [
    ['localDisks', 'instanceStorePolicy', localDisks],
    ['reservedPids', 'a reservation of pid', kubelet?.kubeReserved?.pid ?? kubelet?.systemReserved?.pid],
    [
      'hugepages',
      'hugepages of another size than 2Mi',
      Object.keys(pageCounts(settings.hugepages)).find((size) => size !== '2Mi'),
    ],
  ] as const;
  const [feature, what] = needs.find(([each, , used]) => used !== undefined && !has(request, each)) ?? [];
  if (!feature || !release) return undefined;
  const message = `Bottlerocket takes ${what} from ${SINCE[feature]} on, but the image is ${formatVersion(release)}: select a newer one`;
  return { kind: 'misconfigured', field: 'spec.amiSelectorTerms', message };
}

function kernelTable(request: BootRequest): Table | undefined {
  const counts = Object.entries(pageCounts(request.settings.hugepages));
  if (counts.length === 0) return undefined;
  if (!has(request, 'hugepages')) return { sysctl: { 'vm.nr_hugepages': String(counts[0]?.[1]) } };
  return {
    hugepages: {
      static: Object.fromEntries(counts.map(([size, count]) => [size, { count: String(count) }])),
    },
  };
}

/** Commands run in the order of their names, so the user's own find the disks mounted. */
function diskCommands(request: BootRequest): Table | undefined {
  if (!request.localDisks) return undefined;
  const storage = ['apiclient', 'ephemeral-storage'];
  const isKnownRecent = request.release && has(request, 'defaultBind');
  const directories = isKnownRecent
    ? []
    : ['--dirs', '/var/lib/containerd', '/var/lib/kubelet', '/var/log/pods'];
  const commands = [
    [...storage, 'init'],
    [...storage, 'bind', ...directories],
  ];
  return { '000-updraft-local-disks': { commands, mode: 'always', essential: true } };
}

/**
 * The tenth address of the service range, where EKS and kubeadm put the cluster's DNS. Left to itself, Bottlerocket
 * guesses an IPv4 address, and then also gives its node an address of that family.
 */
function usualDns({ serviceCidr = '' }: ClusterFacts): string | undefined {
  const [base = ''] = serviceCidr.split('/');
  if (isIPv4(base)) return base.replace(/\d+$/, (last) => String(Number(last) + 10));
  return isIPv6(base)
    ? base.replace(/(?<=:)[\da-f]*$/i, (last) => (parseInt(last || '0', 16) + 10).toString(16))
    : undefined;
}

/** Bottlerocket wants a unit even after 0, and the units in order. */
function inSeconds(durations: Readonly<Record<string, string>> | undefined): Table | undefined {
  return (
    durations &&
    Object.fromEntries(
      Object.entries(durations).map(([signal, text]) => [signal, `${parseDuration(text) / 1000}s`]),
    )
  );
}

export function bottlerocket(request: BootRequest): BootData {
  const { settings, cluster } = request;
  const own = readBottlerocket(request.userData ?? '');
  if (typeof own === 'string') return badUserData(own);
  const refusal = tooOld(request);
  if (refusal) return refusal;
  const given = own.settings?.kubernetes ?? {};

  const joining: Record<string, string> = given['cluster-name'] ? {} : { 'cluster-name': cluster.name };
  for (const [field, fact] of CLUSTER_FIELDS.filter(([name]) => !given[name])) {
    const value = factText(cluster, fact);
    if (!value) return missingFact(fact);
    joining[field] = value;
  }
  const ownTaints = Object.entries(given['node-taints'] ?? {}).flatMap(([key, values]) =>
    [values].flat().map((value) => parseTaint(`${key}=${value}`)),
  );
  const config = kubeletConfig(settings, request.kubelet);
  const kubernetes = {
    ...joining,
    'node-labels': kubeletLabels(settings),
    'node-taints': taintTable(kubeletTaints(settings, ownTaints)),
    'max-pods': config.maxPods,
    'kube-reserved': config.kubeReserved,
    'system-reserved': config.systemReserved,
    'eviction-hard': config.evictionHard,
    'eviction-soft': config.evictionSoft,
    'eviction-soft-grace-period': inSeconds(config.evictionSoftGracePeriod),
    'eviction-max-pod-grace-period': config.evictionMaxPodGracePeriod,
    'image-gc-high-threshold-percent': config.imageGCHighThresholdPercent,
    'image-gc-low-threshold-percent': config.imageGCLowThresholdPercent,
    'cpu-cfs-quota-enforced': config.cpuCFSQuota,
    'cluster-dns-ip': config.clusterDNS ?? given['cluster-dns-ip'] ?? usualDns(cluster),
  };
  const merged = merge(own, {
    settings: { kubernetes, kernel: kernelTable(request), 'bootstrap-commands': diskCommands(request) },
  });
  return { kind: 'rendered', text: stringify(merged, { numbersAsFloat: true }) };
}
