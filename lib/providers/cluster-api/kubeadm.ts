import { z } from 'zod';
import { nodeRegistration } from '../../api/user-data/kubeadm.ts';
import type { BootSettings } from '../../capacity/boot-settings.ts';
import { Label } from '../../model/labels.ts';
import { compareVersions, parseVersion, type Version } from '../../model/version.ts';
import { argumentItems } from '../bootstrap/kubeadm.ts';
import { kubeletDropIns } from '../bootstrap/kubelet-drop-ins.ts';
import { kubeletLabels, kubeletTaints, pairs, parseTaint } from '../bootstrap/kubelet.ts';
import { NODE_FLAGS, withHugepages, type BootstrapDialect } from './bootstrap-dialect.ts';

/** The most that a KubeadmConfig takes as the value of one argument. */
const LONGEST_ARGUMENT = 1024;
/** A machine's kubelet may be three minor versions older than its control plane. */
const READS_DROP_INS: Version = { numbers: [1, 30], suffix: '' };
const REWRITTEN = [...NODE_FLAGS, 'config-dir'];

const kubeadmSchema = z.looseObject({
  joinConfiguration: z.looseObject({ nodeRegistration: nodeRegistration.optional() }).optional(),
  files: z.array(z.unknown()).optional(),
  preKubeadmCommands: z.array(z.string()).optional(),
});
type KubeadmSpec = z.output<typeof kubeadmSchema>;

function itemsOf({ joinConfiguration }: KubeadmSpec, flag: string): string[] {
  return argumentItems(joinConfiguration?.nodeRegistration, flag);
}

/** Labels that do not fit are left out: Updraft sets them all before it opens the node to pods. */
function nodeLabels(template: KubeadmSpec, settings: BootSettings): string {
  const ours = kubeletLabels(settings);
  const own = itemsOf(template, 'node-labels').filter(
    (pair) => !Object.hasOwn(ours, pair.split('=')[0] ?? ''),
  );
  const claimFirst = { [Label.nodeClaim]: ours[Label.nodeClaim] ?? '', ...ours };
  return [...own, ...pairs(claimFirst).split(',')].reduce((text, pair) =>
    text.length + 1 + pair.length > LONGEST_ARGUMENT ? text : `${text},${pair}`,
  );
}

function kubeadmSpec(
  template: KubeadmSpec,
  settings: BootSettings,
  version: string | undefined,
): KubeadmSpec {
  const registration = template.joinConfiguration?.nodeRegistration;
  // kubeadm passes its taints by this flag, so one in the template would replace them all.
  const flagged = itemsOf(template, 'register-with-taints').map(parseTaint);
  const { maxPods } = settings;
  const kubelet = parseVersion(version ?? '');
  const { files, argument } =
    kubelet && compareVersions(kubelet, READS_DROP_INS) < 0
      ? { files: [], argument: { name: 'max-pods', value: String(maxPods) } }
      : kubeletDropIns({ maxPods }, registration?.kubeletExtraArgs);
  return {
    ...template,
    files: [...(template.files ?? []), ...files],
    preKubeadmCommands: withHugepages(settings, template.preKubeadmCommands),
    joinConfiguration: {
      ...template.joinConfiguration,
      nodeRegistration: {
        ...registration,
        // Cluster API adds a taint to this list, whose flag would outrank any in the kubelet's configuration.
        taints: kubeletTaints(settings, [...(registration?.taints ?? []), ...flagged]),
        kubeletExtraArgs: [
          ...(registration?.kubeletExtraArgs ?? []).filter(({ name }) => !REWRITTEN.includes(name)),
          { name: 'node-labels', value: nodeLabels(template, settings) },
          argument,
        ],
      },
    },
  };
}

export const kubeadmDialect: BootstrapDialect<KubeadmSpec> = {
  schema: kubeadmSchema,
  flags: ({ joinConfiguration }) => joinConfiguration?.nodeRegistration?.kubeletExtraArgs ?? [],
  configure: kubeadmSpec,
};
