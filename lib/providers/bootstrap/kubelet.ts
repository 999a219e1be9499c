import { isZeroAmount, type Kubelet } from '../../api/boot-fields.ts';
import type { BootSettings } from '../../capacity/boot-settings.ts';
import { Label, type Labels } from '../../model/labels.ts';
import { describeTaint, sameTaint, type Taint } from '../../model/taints.ts';

const RESTRICTED = /^([^/]+\.)?(kubernetes|k8s)\.io\//;
const KUBELETS_OWN = /^([^/]+\.)?(kubelet|node)\.kubernetes\.io\//;
const ALLOWED: readonly string[] = [Label.arch, Label.os, Label.zone, Label.region];

/** A kubelet that is given some thresholds drops its defaults for the others, so these are always sent. */
export const EVICTION_DEFAULTS = {
  'memory.available': '100Mi',
  'nodefs.available': '10%',
  'nodefs.inodesFree': '5%',
  'imagefs.available': '15%',
  'imagefs.inodesFree': '5%',
};

type TextMap = Readonly<Record<string, string>>;

/** Fields of a KubeletConfiguration. */
export type KubeletConfig = Omit<Kubelet, 'podsPerCore' | 'kubeReserved' | 'systemReserved'> & {
  readonly maxPods: number;
  readonly kubeReserved?: TextMap;
  readonly systemReserved?: TextMap;
  readonly registerWithTaints: readonly Taint[];
};

export interface KubeletArgument {
  readonly name: string;
  readonly value: string;
}

/** A kubelet refuses to start with any other label. Updraft sets those as it registers the node. */
export function kubeletLabels({ labels }: BootSettings): Labels {
  return Object.fromEntries(
    Object.entries(labels)
      .filter(([key]) => !RESTRICTED.test(key) || KUBELETS_OWN.test(key) || ALLOWED.includes(key))
      .sort(([a], [b]) => (a < b ? -1 : 1)),
  );
}

/** Each key and effect once, or the API server refuses the Node. Updraft's outrank the user's `own`. */
export function kubeletTaints({ taints }: BootSettings, own: readonly Taint[] = []): Taint[] {
  return [...taints, ...own]
    .filter((taint, index, all) => all.findIndex((each) => sameTaint(each, taint)) === index)
    .map(({ key, value, effect }) => ({ key, ...(value ? { value } : {}), effect }));
}

/** Reads `key=value:Effect` or `key:Effect`. */
export function parseTaint(text: string): Taint {
  const [pair = '', effect = ''] = text.split(':');
  const [key = '', value] = pair.split('=');
  return { key, value, effect };
}

function asText(amounts: Kubelet['kubeReserved']): TextMap | undefined {
  const entries = Object.entries(amounts ?? {}).map(([name, amount]) => [name, String(amount)] as const);
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}

/**
 * `0%` is the one way to say "off" that works everywhere. Bottlerocket refuses `100%`, and a kubelet exits
 * on an amount of zero, which a stored class may hold.
 */
function startable(thresholds: TextMap): TextMap {
  return Object.fromEntries(
    Object.entries(thresholds).map(([signal, value]) => [
      signal,
      value === '100%' || isZeroAmount(value) ? '0%' : value,
    ]),
  );
}

/** Images are usually on the node's own disk, where a default for imagefs would undo a lower one for nodefs. */
function hardThresholds(given: TextMap = {}): TextMap {
  const followers = Object.entries(given)
    .filter(([signal]) => signal.startsWith('nodefs.'))
    .map(([signal, value]) => [signal.replace('nodefs', 'imagefs'), value] as const);
  return startable({ ...EVICTION_DEFAULTS, ...Object.fromEntries(followers), ...given });
}

export function kubeletConfig(settings: BootSettings, kubelet: Kubelet = {}): KubeletConfig {
  // The plan's figure already allows for podsPerCore.
  const { podsPerCore: _podsPerCore, ...rest } = kubelet;
  return {
    ...rest,
    maxPods: settings.maxPods,
    kubeReserved: asText(kubelet.kubeReserved),
    systemReserved: asText(kubelet.systemReserved),
    evictionHard: hardThresholds(kubelet.evictionHard),
    evictionSoft: kubelet.evictionSoft && startable(kubelet.evictionSoft),
    registerWithTaints: kubeletTaints(settings),
  };
}

/** `a=1,b=2`, as the kubelet's flags take a map. */
export function pairs(map: Readonly<Record<string, string | number>> = {}, sign = '='): string {
  return Object.entries(map)
    .map(([key, value]) => `${key}${sign}${value}`)
    .join(',');
}

/** The same settings as flags, in the form of kubeadm's `kubeletExtraArgs`. */
export function kubeletArguments(labels: Labels, config: KubeletConfig): KubeletArgument[] {
  return Object.entries({
    'node-labels': pairs(labels),
    'register-with-taints': config.registerWithTaints.map(describeTaint).join(','),
    'max-pods': config.maxPods,
    'kube-reserved': pairs(config.kubeReserved),
    'system-reserved': pairs(config.systemReserved),
    'eviction-hard': pairs(config.evictionHard, '<'),
    'eviction-soft': pairs(config.evictionSoft, '<'),
    'eviction-soft-grace-period': pairs(config.evictionSoftGracePeriod),
    'eviction-max-pod-grace-period': config.evictionMaxPodGracePeriod,
    'image-gc-high-threshold': config.imageGCHighThresholdPercent,
    'image-gc-low-threshold': config.imageGCLowThresholdPercent,
    'cpu-cfs-quota': config.cpuCFSQuota,
    'cluster-dns': config.clusterDNS?.join(','),
  }).flatMap(([name, value = '']) => (value === '' ? [] : [{ name, value: String(value) }]));
}

export function asFlag({ name, value }: KubeletArgument): string {
  return `--${name}=${value}`;
}

/** Reads the flags of a command line, which are written as `--name=value` or `--name value`. */
export function flagsIn(words: readonly string[]): KubeletArgument[] {
  const line = words.join(' ').replace(/["']/g, '');
  const flags = line.matchAll(/(?:^|\s)--([\w-]+)(?:[= ](?!--)(\S*))?/g);
  return [...flags].map(([, name = '', value = '']) => ({ name, value }));
}
