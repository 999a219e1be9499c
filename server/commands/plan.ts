import { Command, Option } from 'commander';
import { InputError } from '../../lib/manifests/problems.ts';
import { clusterFlags, clusterNameFlag } from '../cluster-flags.ts';
import { filesFlag } from '../flags.ts';
import { print, printErrors } from '../terminal.ts';
import type { FileOptions } from '../read-files.ts';

const Exit = { placed: 0, badInput: 2, unplaced: 3 } as const;

const FORMATS = {
  table: async () => (await import('../../lib/report/plan-table.ts')).planTable,
  json: async () => (await import('../../lib/report/plan-json.ts')).planJson,
  html: async () => (await import('../../lib/report/page/plan-page.ts')).planPage,
};

interface PlanFlags extends FileOptions {
  readonly showLaunch?: boolean;
  readonly filename: readonly string[];
  readonly output: keyof typeof FORMATS;
}

async function run(flags: PlanFlags): Promise<number> {
  const [{ readFiles }, { plan }, { withFixedNodes }, { planReport }, render] = await Promise.all([
    import('../read-files.ts'),
    import('../../lib/planner/plan.ts'),
    import('../../lib/fleet/fixed-nodes.ts'),
    import('../../lib/report/plan-report.ts'),
    FORMATS[flags.output](),
  ]);

  try {
    const { reading, warnings, warn, withLaunches } = await readFiles(flags.filename, flags);
    const { fleet, snapshot, pods } = reading;
    const started = performance.now();
    const fixed = withFixedNodes(fleet, snapshot);
    const planned = fixed.complete(plan(fixed.snapshot));
    const bare = planReport(snapshot, planned, performance.now() - started, pods);
    const report = flags.showLaunch ? await withLaunches(bare) : bare;
    const repack = flags.repack
      ? (await import('../../lib/tools/plan/repack.ts')).repackInput(fleet, report, warn)
      : undefined;
    print(render({ ...report, repack, warnings: [...warnings(), ...report.warnings] }));
    return report.unplaced.length > 0 ? Exit.unplaced : Exit.placed;
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    printErrors(error.problems);
    return Exit.badInput;
  }
}

export function planCommand(): Command {
  const command = new Command('plan')
    .description('Show the nodes that Updraft would launch for the pods in some files. Needs no cluster.')
    .addOption(filesFlag().makeOptionMandatory())
    .addOption(
      new Option('-o, --output <format>', 'how to print the plan')
        .choices(Object.keys(FORMATS))
        .default('table'),
    )
    .option('--repack', "also price the input's Nodes, and show what consolidating them would save")
    .option('--show-launch', "add each node's request to its cloud, with boot data masked")
    .addOption(clusterNameFlag('for the tags of --show-launch').default('CLUSTER-NAME'))
    .option('--updraft-namespace <name>', 'whose Secrets and ConfigMaps node classes name', 'updraft-system')
    .addHelpText('after', '\nExits 0 when every pod is placed, 3 when some pod is not, and 2 on bad input.')
    .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : Exit.badInput))
    .action(async (flags: PlanFlags) => {
      // process.exit would cut off what a pipe has not yet taken.
      process.exitCode = await run(flags);
    });
  return clusterFlags('a placeholder').reduce((each, option) => each.addOption(option), command);
}
