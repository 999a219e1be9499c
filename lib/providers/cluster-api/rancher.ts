// RKE2 and k3s, whose agents take a node's labels and taints as lists, and the kubelet's flags as `name=value`.
import { z } from 'zod';
import type { BootSettings } from '../../capacity/boot-settings.ts';
import type { KubeletArgument } from '../bootstrap/kubelet.ts';
import { NODE_FLAGS, nodeFlags, withHugepages, type BootstrapDialect } from './bootstrap-dialect.ts';

const texts = z.array(z.string()).optional();
const agent = z.looseObject({ nodeLabels: texts, nodeTaints: texts, airGapped: z.boolean().optional() });
type Agent = z.output<typeof agent>;

function parseArgument(text: string): KubeletArgument {
  const [name = '', ...value] = text.replace(/^-+/, '').split('=');
  return { name, value: value.join('=') };
}

function agentFlags(
  { nodeLabels = [], nodeTaints = [] }: Agent = {},
  args: readonly string[] = [],
): KubeletArgument[] {
  return [
    { name: 'node-labels', value: nodeLabels.join(',') },
    { name: 'register-with-taints', value: nodeTaints.join(',') },
    ...args.map(parseArgument),
  ];
}

/** An argument for labels or taints would replace the agent's list, so its items move into the list. */
function agentSettings(
  own: Agent | undefined,
  args: readonly string[] | undefined,
  settings: BootSettings,
): { lists: Agent; args: string[] } {
  const flags = nodeFlags(agentFlags(own, args), settings);
  const others = (args ?? []).filter((text) => !NODE_FLAGS.includes(parseArgument(text).name));
  return {
    lists: {
      nodeLabels: flags['node-labels'].split(','),
      nodeTaints: flags['register-with-taints'].split(','),
    },
    args: [...others, `max-pods=${flags['max-pods']}`],
  };
}

const rke2Schema = z.looseObject({
  agentConfig: agent.extend({ kubelet: z.looseObject({ extraArgs: texts }).optional() }).optional(),
  preRKE2Commands: texts,
});

export const rke2Dialect: BootstrapDialect<z.output<typeof rke2Schema>> = {
  schema: rke2Schema,
  flags: ({ agentConfig }) => agentFlags(agentConfig, agentConfig?.kubelet?.extraArgs),
  configure(template, settings) {
    const { agentConfig } = template;
    const { lists, args } = agentSettings(agentConfig, agentConfig?.kubelet?.extraArgs, settings);
    return {
      ...template,
      agentConfig: { ...agentConfig, ...lists, kubelet: { ...agentConfig?.kubelet, extraArgs: args } },
      preRKE2Commands: withHugepages(settings, template.preRKE2Commands),
    };
  },
  release: ({ agentConfig }) => (agentConfig?.airGapped ? undefined : 'rke2r1'),
};

const k3sSchema = z.looseObject({
  agentConfig: agent.extend({ kubeletArgs: texts }).optional(),
  preK3sCommands: texts,
  version: z.string().optional(),
});

export const k3sDialect: BootstrapDialect<z.output<typeof k3sSchema>> = {
  schema: k3sSchema,
  flags: ({ agentConfig }) => agentFlags(agentConfig, agentConfig?.kubeletArgs),
  configure(template, settings) {
    const { agentConfig } = template;
    const { lists, args } = agentSettings(agentConfig, agentConfig?.kubeletArgs, settings);
    return {
      ...template,
      agentConfig: { ...agentConfig, ...lists, kubeletArgs: args },
      preK3sCommands: withHugepages(settings, template.preK3sCommands),
    };
  },
  release: ({ agentConfig, version }) => (agentConfig?.airGapped || version ? undefined : 'k3s1'),
};
