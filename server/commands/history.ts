import { Command, InvalidArgumentError, Option } from 'commander';
import { DURATION, parseDuration } from '../../lib/model/duration.ts';
import { printableJson } from '../../lib/report/printable.ts';
import { HOUR, systemClock } from '../../lib/runtime/clock.ts';
import { describeError } from '../../lib/runtime/logger.ts';
import type { HistoryQuery } from '../../lib/tools/history/history.ts';
import { connectionFlags, type LiveOptions } from '../cluster-flags.ts';
import { integer } from '../flags.ts';
import { print, printErrors } from '../terminal.ts';

interface HistoryFlags
  extends Omit<HistoryQuery, 'node'>, Pick<LiveOptions, 'kubeconfig' | 'updraftNamespace'> {
  readonly output: 'text' | 'json';
  readonly limit: number;
}

/** A time of day needs its zone, since the history is printed in UTC and the user's clock may not be. */
const TIME = /^\d{4}-\d\d-\d\d(T\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d))?$/;

function sinceInstant(text: string): number {
  if (/^\d+d$/.test(text)) return systemClock.now() - parseInt(text) * 24 * HOUR;
  if (DURATION.test(text)) return systemClock.now() - parseDuration(text);
  if (TIME.test(text) && !Number.isNaN(Date.parse(text))) return Date.parse(text);
  throw new InvalidArgumentError(
    'Write a duration such as 90m or 2d, or a time such as 2026-03-01T12:00:00Z.',
  );
}

async function run(node: string | undefined, flags: HistoryFlags): Promise<void> {
  const [{ connectWith, loadKubeConfig }, { readHistory }, { historyText }] = await Promise.all([
    import('../../lib/kube/connect.ts'),
    import('../../lib/tools/history/history.ts'),
    import('../../lib/tools/history/text.ts'),
  ]);
  try {
    const client = connectWith(loadKubeConfig(flags.kubeconfig), { clock: systemClock });
    const source = { client, namespace: flags.updraftNamespace, now: systemClock.now() };
    const report = await readHistory(source, { ...flags, node }).finally(() => client.close());
    print(flags.output === 'json' ? printableJson(report) : historyText(report, { ...flags, node }));
  } catch (error) {
    printErrors([`cannot read the history: ${describeError(error)}`]);
    process.exitCode = 1;
  }
}

export function historyCommand(): Command {
  const command = new Command('history')
    .description("Show the last week's launches and removals, with reasons, costs and evicted pods.")
    .argument('[node]', 'the name of a node or of a claim, to show in full')
    .option('--pool <name>', 'only the nodes of this pool')
    .option('--reason <word>', 'only entries with this reason, such as Drifted')
    .option(
      '--since <when>',
      'only entries after a time, or within a duration such as 90m or 2d',
      sinceInstant,
    )
    .option('--limit <count>', 'the most entries in the text', integer(1, 1_000_000), 50)
    .addOption(
      new Option('-o, --output <format>', 'how to print it').choices(['text', 'json']).default('text'),
    )
    .action(run);
  return connectionFlags().reduce((each, option) => each.addOption(option), command);
}
