import { stringify } from 'yaml';
import { NODE_CONFIG_TYPE, readAl2023, type NodeConfig } from '../../api/user-data/al2023.ts';
import { textPart, writeMime } from '../../api/user-data/mime.ts';
import { badUserData, factText, missingFact, type BootData, type BootRequest } from './boot-request.ts';
import { hugepagesScript } from './hugepages.ts';
import {
  asFlag,
  flagsIn,
  kubeletArguments,
  kubeletConfig,
  kubeletLabels,
  kubeletTaints,
  parseTaint,
  type KubeletConfig,
} from './kubelet.ts';

const CLUSTER_FIELDS = [
  ['apiServerEndpoint', 'endpoint'],
  ['certificateAuthority', 'certificateAuthority'],
  ['cidr', 'serviceCidr'],
] as const;

/** The last value of each of the user's flags. */
function flagsOf(configs: readonly NodeConfig[]): Map<string, string> {
  const flags = flagsIn(configs.flatMap(({ spec }) => spec?.kubelet?.flags ?? []));
  return new Map(flags.map(({ name, value }) => [name, value]));
}

/**
 * nodeadm merges maps, replaces lists and appends flags, and a flag outranks the configuration. So the
 * user's taints are repeated here, and a setting that the user gave as a flag is overruled by a flag.
 */
function kubeletSection({ settings, kubelet }: BootRequest, own: readonly NodeConfig[]): object {
  const ownFlags = flagsOf(own);
  const ownTaints =
    ownFlags.get('register-with-taints')?.split(',').filter(Boolean).map(parseTaint) ??
    own.map(({ spec }) => spec?.kubelet?.config?.registerWithTaints).findLast(Boolean);
  const config: KubeletConfig = {
    ...kubeletConfig(settings, kubelet),
    registerWithTaints: kubeletTaints(settings, ownTaints ?? []),
  };
  const flags = kubeletArguments(kubeletLabels(settings), config)
    .filter(({ name }) => name === 'node-labels' || ownFlags.has(name))
    .map(asFlag);
  return { config, flags };
}

/** The user's parts as they are, then Updraft's NodeConfig, since nodeadm lets the last one win. */
export function al2023(request: BootRequest): BootData {
  const own = readAl2023(request.userData ?? '');
  if (typeof own === 'string') return badUserData(own);

  const isGiven = (field: string): boolean => own.nodeConfigs.some(({ spec }) => spec?.cluster?.[field]);
  const cluster: Record<string, string> = isGiven('name') ? {} : { name: request.cluster.name };
  for (const [field, fact] of CLUSTER_FIELDS.filter(([name]) => !isGiven(name))) {
    const value = factText(request.cluster, fact);
    if (!value) return missingFact(fact);
    cluster[field] = value;
  }
  const instance = request.localDisks && { localStorage: { strategy: request.localDisks } };
  const spec = { cluster, instance, kubelet: kubeletSection(request, own.nodeConfigs) };
  // nodeadm reads YAML 1.1, in which a bare `no` is false.
  const nodeConfig = stringify(
    { apiVersion: 'node.eks.aws/v1alpha1', kind: 'NodeConfig', spec },
    { version: '1.1', lineWidth: 0 },
  );

  // The image starts the kubelet only once cloud-init has run every script.
  const { hugepages } = request.settings;
  const scripts = Object.keys(hugepages).length > 0 ? [`#!/bin/sh\n${hugepagesScript(hugepages)}\n`] : [];
  const text = writeMime([
    ...own.parts,
    ...scripts.map((script) => textPart('text/x-shellscript', script)),
    textPart(NODE_CONFIG_TYPE, nodeConfig),
  ]);
  return { kind: 'rendered', text };
}
