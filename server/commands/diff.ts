import { Command, Option } from 'commander';
import { InputError } from '../../lib/manifests/problems.ts';
import { printableJson } from '../../lib/report/printable.ts';
import { systemClock as clock } from '../../lib/runtime/clock.ts';
import { describeError } from '../../lib/runtime/logger.ts';
import type { FleetDiff } from '../../lib/tools/diff/diff.ts';
import { clusterFlags, liveFlags, type LiveOptions } from '../cluster-flags.ts';
import { filesFlag } from '../flags.ts';
import { print, printErrors } from '../terminal.ts';

const Exit = { nothing: 0, unreadable: 1, badInput: 2, replaces: 3 } as const;

interface DiffFlags extends LiveOptions {
  readonly filename: readonly string[];
  readonly dump?: readonly string[];
  readonly output: 'text' | 'json';
}

async function compare(given: DiffFlags, command: Command): Promise<FleetDiff> {
  const [{ readSources }, { diffFleet, readChange }] = await Promise.all([
    import('../../lib/manifests/sources.ts'),
    import('../../lib/tools/diff/diff.ts'),
  ]);
  const { filename, dump, updraftNamespace: namespace } = given;
  if (dump?.includes('-') && filename.includes('-'))
    throw new InputError('only one of -f and --dump can read standard input');
  const objects = readChange(await readSources(filename, process.stdin));
  if (dump) {
    const { readDump } = await import('../../lib/tools/diff/dump.ts');
    const sources = await readSources(dump, process.stdin);
    return diffFleet(await readDump(sources, { clock, namespace, scope: given.scope }), objects, namespace);
  }
  const [{ withConnection, withLeaderFlags }, { readClusterOnce }] = await Promise.all([
    import('../live.ts'),
    import('../../lib/fleet/live/cluster.ts'),
  ]);
  const flags = await withLeaderFlags(given, command);
  return withConnection(flags, async ({ client, providers }) => {
    const cluster = await readClusterOnce({ client, clock, namespace }, providers);
    return diffFleet(
      { client, cluster, providers, fleet: cluster.snapshot(flags.scope) },
      objects,
      namespace,
    );
  });
}

async function run(flags: DiffFlags, command: Command): Promise<number> {
  try {
    const diff = await compare(flags, command);
    const { diffText } = await import('../../lib/tools/diff/text.ts');
    print(flags.output === 'json' ? printableJson(diff) : diffText(diff));
    return diff.replaced.length + diff.unknown.length > 0 ? Exit.replaces : Exit.nothing;
  } catch (error) {
    if (error instanceof InputError) {
      printErrors(error.problems);
      return Exit.badInput;
    }
    if (flags.dump) throw error;
    printErrors([`cannot read the cluster: ${describeError(error)}. Try updraft doctor, or give --dump.`]);
    return Exit.unreadable;
  }
}

export function diffCommand(): Command {
  const dump = new Option(
    '--dump <path>',
    'read the cluster from what kubectl get printed; repeat for more',
  ).argParser((path: string, earlier: string[] | undefined) => [...(earlier ?? []), path]);
  const command = new Command('diff')
    .description('Show which nodes applying some files would replace, and what that would evict and cost.')
    .addOption(filesFlag().makeOptionMandatory())
    .addOption(dump)
    .addOption(
      new Option('-o, --output <format>', 'how to print it').choices(['text', 'json']).default('text'),
    )
    .addHelpText(
      'after',
      '\nExits 0 when no node is replaced, 3 when some are or may be, 2 on bad input, and 1 if the cluster cannot be read.',
    )
    .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : Exit.badInput))
    .action(async (flags: DiffFlags, self: Command) => {
      process.exitCode = await run(flags, self);
    });
  return [...liveFlags(), ...clusterFlags('discovered')].reduce(
    (each, option) => each.addOption(option),
    command,
  );
}
