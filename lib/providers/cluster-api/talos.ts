// Talos has no shell, so a node's settings are one more patch of its machine configuration.
import { parseAllDocuments, stringify } from 'yaml';
import { z } from 'zod';
import { pageSize } from '../../model/resources.ts';
import type { KubeletArgument } from '../bootstrap/kubelet.ts';
import { configFlags, kubeletSettings, nodeFlags, type BootstrapDialect } from './bootstrap-dialect.ts';
import { nestedField, isFields, patched, type Fields } from './fields.ts';

const talosSchema = z.looseObject({
  data: z.string().optional(),
  configPatches: z.array(z.looseObject({ path: z.string(), value: z.unknown().optional() })).optional(),
  strategicPatches: z.array(z.string()).optional(),
});
type TalosSpec = z.output<typeof talosSchema>;

/** Leaves out what is not YAML, which the bootstrap provider reports. A parser's message could quote a key. */
function documentsOf(text: string): unknown[] {
  return parseAllDocuments(text, { logLevel: 'silent' }).flatMap((document): unknown[] => {
    try {
      return document.errors.length > 0 ? [] : [document.toJS() as unknown];
    } catch {
      return [];
    }
  });
}

/** `machine.kubelet`, from the template's three sources in the order in which the provider applies them. */
function kubeletOf({ data = '', configPatches = [], strategicPatches = [] }: TalosSpec): unknown {
  const fromPaths = configPatches.map(({ path, value = null }) =>
    path
      .split('/')
      .slice(1)
      .reduceRight((inner, step) => ({ [step]: inner }), value),
  );
  const configuration = [...documentsOf(data), ...fromPaths, ...strategicPatches.flatMap(documentsOf)]
    .filter(isFields)
    .reduce<Fields>((all, patch) => patched(all, patch), {});
  return nestedField(configuration, 'machine', 'kubelet');
}

function flags(template: TalosSpec): KubeletArgument[] {
  const kubelet = kubeletOf(template);
  const extraArgs = nestedField(kubelet, 'extraArgs');
  return [
    ...configFlags(kubeletSettings.safeParse(nestedField(kubelet, 'extraConfig')).data),
    ...Object.entries(isFields(extraArgs) ? extraArgs : {}).map(([name, value]) => ({
      name,
      value: String(value),
    })),
  ];
}

export const talosDialect: BootstrapDialect<TalosSpec> = {
  schema: talosSchema,
  flags,
  configure(template, settings) {
    const pages = Object.entries(settings.hugepages).map(
      ([name, bytes]) =>
        [
          `kernel.mm.hugepages.hugepages-${pageSize(name) / 1024}kB.nr_hugepages`,
          String(bytes / pageSize(name)),
        ] as const,
    );
    // Talos keeps `machine.nodeLabels` and `nodeTaints` in force, and so would put back a taint that Updraft lifts.
    const machine = {
      kubelet: { extraArgs: nodeFlags(flags(template), settings) },
      ...(pages.length > 0 && { sysfs: Object.fromEntries(pages) }),
    };
    const patch = stringify({ machine }, { lineWidth: 0 });
    return { ...template, strategicPatches: [...(template.strategicPatches ?? []), patch] };
  },
};
