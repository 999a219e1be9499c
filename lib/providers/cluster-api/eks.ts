// CAPA's two bootstrap providers for EKS: nodeadm for Amazon Linux 2023, and bootstrap.sh for Amazon Linux 2.
import { z } from 'zod';
import { flagsIn } from '../bootstrap/kubelet.ts';
import {
  configFlags,
  kubeletSettings,
  nodeFlags,
  withHugepages,
  type BootstrapDialect,
} from './bootstrap-dialect.ts';

const texts = z.array(z.string()).optional();

const nodeadmSchema = z.looseObject({
  kubelet: z.looseObject({ config: kubeletSettings.optional(), flags: texts }).optional(),
  preNodeadmCommands: texts,
});

export const nodeadmDialect: BootstrapDialect<z.output<typeof nodeadmSchema>> = {
  schema: nodeadmSchema,
  flags: ({ kubelet }) => [...configFlags(kubelet?.config), ...flagsIn(kubelet?.flags ?? [])],
  configure(template, settings) {
    // The last flag of a name wins, so the template's can stay as they were written.
    const ours = Object.entries(nodeFlags(this.flags(template), settings)).map(
      ([name, value]) => `--${name}=${value}`,
    );
    return {
      ...template,
      kubelet: { ...template.kubelet, flags: [...(template.kubelet?.flags ?? []), ...ours] },
      preNodeadmCommands: withHugepages(settings, template.preNodeadmCommands),
    };
  },
};

const eksSchema = z.looseObject({
  kubeletExtraArgs: z.record(z.string(), z.string()).optional(),
  preBootstrapCommands: texts,
});

export const eksDialect: BootstrapDialect<z.output<typeof eksSchema>> = {
  schema: eksSchema,
  flags: ({ kubeletExtraArgs = {} }) =>
    Object.entries(kubeletExtraArgs).map(([name, value]) => ({ name, value })),
  configure(template, settings) {
    return {
      ...template,
      kubeletExtraArgs: { ...template.kubeletExtraArgs, ...nodeFlags(this.flags(template), settings) },
      preBootstrapCommands: withHugepages(settings, template.preBootstrapCommands),
    };
  },
};
