// What Updraft must know of a bootstrap provider, and the kubelet's flags, in which most of them are told of a node.
import { z } from 'zod';
import { nodeRegistration } from '../../api/user-data/kubeadm.ts';
import type { BootSettings } from '../../capacity/boot-settings.ts';
import { describeTaint } from '../../model/taints.ts';
import { hugepagesScript } from '../bootstrap/hugepages.ts';
import { argumentItems } from '../bootstrap/kubeadm.ts';
import {
  kubeletLabels,
  kubeletTaints,
  pairs,
  parseTaint,
  type KubeletArgument,
} from '../bootstrap/kubelet.ts';
import type { Fields } from './fields.ts';

export interface BootstrapDialect<Spec extends Fields = Fields> {
  /** Names the fields that bear on what Updraft adds, and keeps all else. */
  readonly schema: z.ZodType<Spec>;
  /** What the template tells the kubelet, as flags. Of two with one name, the later counts. */
  flags(template: Spec): KubeletArgument[];
  /** Returns the template with what makes one machine come up as planned. */
  configure(template: Spec, settings: BootSettings, version: string | undefined): Fields;
  /** For a distribution that installs a release by the Machine's version: what follows the `+` in the first one's name. */
  release?(template: Spec): string | undefined;
}

/** The flags that `nodeFlags` writes. */
export const NODE_FLAGS: readonly string[] = ['node-labels', 'register-with-taints', 'max-pods'];

/** The comma-separated items of the last flag of this name. */
export function lastItems(flags: readonly KubeletArgument[], flag: string): string[] {
  return argumentItems({ kubeletExtraArgs: flags.filter(({ name }) => name === flag).slice(-1) }, flag);
}

const reserved = z.record(z.string(), z.union([z.string(), z.number()])).optional();

/** The fields of a KubeletConfiguration that bear on the plan. */
export const kubeletSettings = z.looseObject({
  registerWithTaints: nodeRegistration.shape.taints,
  maxPods: z.number().optional(),
  kubeReserved: reserved,
  systemReserved: reserved,
});

/** Returns the same settings as flags. */
export function configFlags(config: z.output<typeof kubeletSettings> | undefined): KubeletArgument[] {
  return Object.entries({
    'register-with-taints': config?.registerWithTaints?.map(describeTaint).join(','),
    'max-pods': config?.maxPods?.toString(),
    'kube-reserved': pairs(config?.kubeReserved),
    'system-reserved': pairs(config?.systemReserved),
  }).flatMap(([name, value]) => (value ? [{ name, value }] : []));
}

/** The template's own labels and taints beside the plan's, which outrank them, and the plan's limit on pods. */
export function nodeFlags(
  own: readonly KubeletArgument[],
  settings: BootSettings,
): Record<'node-labels' | 'register-with-taints' | 'max-pods', string> {
  const ours = kubeletLabels(settings);
  const ownLabels = argumentItems({ kubeletExtraArgs: [...own] }, 'node-labels').filter(
    (pair) => !Object.hasOwn(ours, pair.split('=')[0] ?? ''),
  );
  const taints = kubeletTaints(settings, lastItems(own, 'register-with-taints').map(parseTaint));
  return {
    'node-labels': [...ownLabels, pairs(ours)].join(','),
    'register-with-taints': taints.map(describeTaint).join(','),
    'max-pods': String(settings.maxPods),
  };
}

/** The template's commands, after one that reserves the machine's hugepages if it has any. */
export function withHugepages(
  { hugepages }: BootSettings,
  commands: string[] | undefined,
): string[] | undefined {
  return Object.keys(hugepages).length > 0 ? [hugepagesScript(hugepages), ...(commands ?? [])] : commands;
}
