import { Command, Option } from 'commander';
import type { Explanation } from '../../lib/tools/explain/verdicts.ts';
import { podQuery, type PodQuery } from '../../lib/tools/explain/find-pod.ts';
import { InputError } from '../../lib/manifests/problems.ts';
import { describeError } from '../../lib/runtime/logger.ts';
import { clusterFlags, liveFlags, type LiveOptions } from '../cluster-flags.ts';
import { filesFlag } from '../flags.ts';
import { print, printErrors } from '../terminal.ts';

const Exit = { unreadable: 1, badInput: 2 } as const;

const EXIT_BY_OUTCOME: Record<Explanation['outcome'], number> = {
  bound: 0,
  'new-node': 0,
  'existing-node': 0,
  waiting: 0,
  unplaced: 3,
  'not-served': 4,
};

interface ExplainFlags extends LiveOptions {
  readonly filename?: readonly string[];
  readonly namespace?: string;
  readonly allPools?: boolean;
  readonly output: 'text' | 'json';
}

async function explain(query: PodQuery, flags: ExplainFlags): Promise<Explanation> {
  if (!flags.filename) return (await import('../live.ts')).explainLive(query, flags);
  const [{ readFiles }, { explainFromFiles }] = await Promise.all([
    import('../read-files.ts'),
    import('../../lib/tools/explain/from-files.ts'),
  ]);
  return explainFromFiles((await readFiles(flags.filename, flags)).reading, query);
}

async function run(pod: string, flags: ExplainFlags): Promise<number> {
  const { explanationJson, explanationText } = await import('../../lib/tools/explain/formats.ts');
  try {
    const explanation = await explain(podQuery(pod, flags.namespace), flags);
    print(flags.output === 'json' ? explanationJson(explanation) : explanationText(explanation, flags));
    return EXIT_BY_OUTCOME[explanation.outcome];
  } catch (error) {
    if (error instanceof InputError) {
      printErrors(error.problems);
      return Exit.badInput;
    }
    if (flags.filename) throw error;
    printErrors([`cannot read the cluster: ${describeError(error)}`]);
    return Exit.unreadable;
  }
}

export function explainCommand(): Command {
  const command = new Command('explain')
    .description('Say why a pod is pending, and what would change that. Reads the cluster, or files with -f.')
    .argument('<pod>', 'NAME, NAMESPACE/NAME or KIND/NAME, of a pod or of a workload')
    .option('-n, --namespace <name>', "the pod's namespace")
    .option('--all-pools', 'also say why of the pools that the pod never selected')
    .addOption(filesFlag().conflicts('kubeconfig'))
    .addOption(
      new Option('-o, --output <format>', 'how to print the answer')
        .choices(['text', 'json'])
        .default('text'),
    )
    .addHelpText(
      'after',
      '\nExits 0 when the pod has or would get a node, 3 when none can be planned, 4 when\nUpdraft does not serve the pod, 2 on bad input, and 1 when the cluster cannot be\nread.',
    )
    .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : Exit.badInput))
    .action(async (pod: string, flags: ExplainFlags) => {
      process.exitCode = await run(pod, flags);
    });
  return [...liveFlags(), ...clusterFlags('discovered, or with -f a placeholder')].reduce(
    (each, option) => each.addOption(option),
    command,
  );
}
