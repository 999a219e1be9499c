// Turns a bootstrap template of any kind into the config of one machine.
import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import type { ClusterApiNodeClass } from '../../api/cluster-api-node-class.ts';
import { bootSettings, hugepagesOf } from '../../capacity/boot-settings.ts';
import { describeTaint, UNREGISTERED_TAINT, type Taint } from '../../model/taints.ts';
import type { KubeletArgument } from '../bootstrap/kubelet.ts';
import type { LaunchRequest } from '../provider.ts';
import type { BootstrapDialect } from './bootstrap-dialect.ts';
import { eksDialect, nodeadmDialect } from './eks.ts';
import type { Fields } from './fields.ts';
import { UNINITIALIZED_TAINT } from './kinds.ts';
import { kubeadmDialect } from './kubeadm.ts';
import { k3sDialect, rke2Dialect } from './rancher.ts';
import { CapiRefusal } from './refusal.ts';
import { talosDialect } from './talos.ts';

type TemplateRef = ClusterApiNodeClass['spec']['bootstrapTemplateRef'];

const FIELD = 'spec.bootstrapTemplateRef';

const DIALECTS = new Map<string, BootstrapDialect>([
  ['KubeadmConfigTemplate', kubeadmDialect],
  ['NodeadmConfigTemplate', nodeadmDialect],
  ['EKSConfigTemplate', eksDialect],
  ['RKE2ConfigTemplate', rke2Dialect],
  ['KThreesConfigTemplate', k3sDialect],
  ['TalosConfigTemplate', talosDialect],
]);

/** The other functions here take a template that this has read. */
export function bootstrapSchema({ kind }: TemplateRef): z.ZodType<Fields> {
  return DIALECTS.get(kind)?.schema ?? z.looseObject({});
}

/** What the template is known to tell the kubelet. */
export function templateFlags({ kind }: TemplateRef, template: Fields): KubeletArgument[] {
  return DIALECTS.get(kind)?.flags(template) ?? [];
}

/** Why machines of this kind can be told nothing at boot, if so. */
export function whyFixed({ kind }: TemplateRef): string | undefined {
  return DIALECTS.has(kind) ? undefined : `a ${kind} is cloned unchanged`;
}

/** Where a kind keeps its taints is unknown, so the key may be anywhere in the template. */
function mentions(template: Fields, { key }: Taint): boolean {
  return JSON.stringify(template).includes(key);
}

/** Throws a Refusal for a template whose machines could not come up as planned. */
export function checkBootstrap(ref: TemplateRef, template: Fields, version: string | undefined): void {
  const fixed = whyFixed(ref);
  if (fixed && !mentions(template, UNREGISTERED_TAINT)) {
    const taint = describeTaint(UNREGISTERED_TAINT);
    throw new CapiRefusal(
      FIELD,
      `${fixed}, so pods could reach a node before its labels and taints do: make ${ref.name} register its nodes with the taint ${taint}`,
    );
  }
  const release = DIALECTS.get(ref.kind)?.release?.(template);
  if (release && version && !version.includes('+'))
    throw new CapiRefusal(
      'spec.version',
      `a ${ref.kind} installs the release that the version names, and ${version} names none: write one such as ${version}+${release}`,
    );
}

/** The spec of one machine's bootstrap config. */
export function bootstrapSpec(
  { nodeClass, shape, claim, instanceType }: LaunchRequest<ClusterApiNodeClass>,
  template: Fields,
  version: string | undefined,
): Fields {
  const ref = nodeClass.spec.bootstrapTemplateRef;
  const settings = bootSettings(shape, claim.name);
  const dialect = DIALECTS.get(ref.kind);
  if (dialect) return dialect.configure(template, settings, version);
  // A claim may have been planned before the class took this kind.
  if (!isDeepStrictEqual(settings.hugepages, hugepagesOf(instanceType)))
    throw new CapiRefusal(FIELD, `${whyFixed(ref)}, so it cannot reserve an overlay's hugepages`);
  // A startup taint cannot be added later, since its owner may have lifted it by then.
  const lacking = shape.startupTaints.find(
    (taint) => taint.key !== UNINITIALIZED_TAINT.key && !mentions(template, taint),
  );
  if (lacking)
    throw new CapiRefusal(
      FIELD,
      `${whyFixed(ref)}, so it cannot carry the pool's startup taint ${describeTaint(lacking)}: add that to ${ref.name}`,
    );
  return template;
}
