import { Command, Option } from 'commander';
import { printableJson } from '../../lib/report/printable.ts';
import { systemClock as clock } from '../../lib/runtime/clock.ts';
import { describeError } from '../../lib/runtime/logger.ts';
import { liveFlags, type LiveOptions } from '../cluster-flags.ts';
import { print, printErrors } from '../terminal.ts';

interface DoctorFlags extends LiveOptions {
  readonly output: 'text' | 'json';
  readonly serviceAccount: string;
  readonly probeNamespace: string;
}

async function run(given: DoctorFlags, command: Command): Promise<void> {
  const [{ withConnection, withLeaderFlags }, { examine }, { findingsText }] = await Promise.all([
    import('../live.ts'),
    import('../../lib/tools/doctor/doctor.ts'),
    import('../../lib/tools/doctor/finding.ts'),
  ]);
  try {
    const flags = await withLeaderFlags(given, command);
    const isNamed =
      flags.clusterName !== given.clusterName || command.getOptionValueSource('clusterName') !== 'default';
    const clusterName = isNamed ? flags.clusterName : undefined;
    const findings = await withConnection(flags, ({ client }) =>
      examine({
        ...flags,
        client,
        clock,
        clusterName,
        variables: process.env,
        namespace: flags.updraftNamespace,
      }),
    );
    const healthy = findings.every(({ result }) => result !== 'fail');
    print(flags.output === 'json' ? printableJson({ healthy, findings }) : findingsText(findings));
    process.exitCode = healthy ? 0 : 1;
  } catch (error) {
    printErrors([`cannot read the cluster: ${describeError(error)}`]);
    process.exitCode = 1;
  }
}

export function doctorCommand(): Command {
  const command = new Command('doctor')
    .description('Check an installation, and say how to mend it. Changes nothing, and exits 1 on a failure.')
    .option('--service-account <name>', 'the one that updraft serve runs as', 'updraft')
    .option('--probe-namespace <name>', 'one that the webhook covers, for a dry-run pod', 'default')
    .addOption(
      new Option('-o, --output <format>', 'how to print it').choices(['text', 'json']).default('text'),
    )
    .action(run);
  return liveFlags().reduce((each, option) => each.addOption(option), command);
}
