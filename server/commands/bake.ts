import { Command, Option } from 'commander';
import { InputError } from '../../lib/manifests/problems.ts';
import { printable } from '../../lib/report/printable.ts';
import type { BakeFlags } from '../bake.ts';
import { clusterFlags, clusterNameFlag, kubeconfigFlag } from '../cluster-flags.ts';
import { filesFlag, integer, list } from '../flags.ts';
import { interruption, print, printErrors } from '../terminal.ts';

const Exit = { done: 0, failed: 1, badInput: 2 } as const;

async function run(flags: BakeFlags): Promise<number> {
  if (!flags.cleanUp && !flags.images?.length && !flags.fromNamespace?.length) {
    printErrors(['name the images with --images or --from-namespace']);
    return Exit.badInput;
  }
  const [{ runBake }, { Misconfiguration }, { describeError }] = await Promise.all([
    import('../bake.ts'),
    import('../../lib/providers/provider.ts'),
    import('../../lib/runtime/logger.ts'),
  ]);
  // Standard error may close with the terminal, which must not cut the clean-up short.
  process.stderr.on('error', () => {});
  const progress = (line: string): void => void process.stderr.write(`${printable(line)}\n`);
  try {
    print(await runBake(flags, progress, interruption));
    return Exit.done;
  } catch (error) {
    const field = error instanceof Misconfiguration ? `${error.field}: ` : '';
    printErrors(`${field}${describeError(error)}`.split('\n'));
    return field || error instanceof InputError ? Exit.badInput : Exit.failed;
  }
}

export function bakeCommand(): Command {
  const options = [
    filesFlag().makeOptionMandatory(),
    new Option('--class <name>', 'NAME or KIND/NAME, if the files hold several node classes'),
    new Option('--images <images>', 'container images, with commas between them').argParser(list),
    new Option('--from-namespace <names>', 'also the images of the pods in these namespaces').argParser(list),
    new Option('--dry-run', 'list what would be created, and create nothing'),
    new Option('--clean-up', 'only remove what a killed bake of this class left').conflicts('dryRun'),
    new Option('--arch <arch>', 'the architecture to bake for').choices(['amd64', 'arm64']),
    new Option('--base <image>', "the machine image to start from (default: the class's)"),
    new Option('--output <place>', "Azure's gallery definition, or a directory for QEMU"),
    new Option('--builder-type <type>', "the builder's instance type or size"),
    new Option('--builder-identity <name>', "the builder's instance profile or managed identity"),
    new Option('--disk-gib <size>', "the size of the builder's disk, and so of the result").argParser(
      integer(1, 16_384),
    ),
    kubeconfigFlag(),
    clusterNameFlag('the one that updraft serve runs with').default('CLUSTER-NAME'),
    new Option('--updraft-namespace <name>', 'whose Secrets and ConfigMaps node classes name').default(
      'updraft-system',
    ),
    ...clusterFlags('not known'),
  ];
  const command = new Command('bake')
    .description('Make a machine image or data snapshot that already holds some container images.')
    .addHelpText(
      'after',
      "\nPrints a merge patch for the class. Logins come from Docker's config, or from REGISTRY_LOGIN (USER:TOKEN)\nfor the host in REGISTRY. Exits 0 when done, 1 when the bake fails, and 2 on bad input.",
    )
    .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : Exit.badInput))
    .action(async (flags: BakeFlags) => {
      process.exitCode = await run(flags);
    });
  return options.reduce((each, option) => each.addOption(option), command);
}
