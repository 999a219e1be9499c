import { Command, InvalidArgumentError, Option } from 'commander';
import { qualifiedNameProblem } from '../../lib/api/label-fields.ts';
import type { Fleet } from '../../lib/fleet/fleet.ts';
import { printable, printableJson } from '../../lib/report/printable.ts';
import { describeError } from '../../lib/runtime/logger.ts';
import type { CostByOwner } from '../../lib/tools/status/owners.ts';
import type { Status } from '../../lib/tools/status/status.ts';
import { clusterFlags, liveFlags, type LiveOptions } from '../cluster-flags.ts';
import { integer } from '../flags.ts';
import { interruption, print, printErrors } from '../terminal.ts';

interface StatusFlags extends LiveOptions {
  readonly output: 'text' | 'json';
  readonly watch?: boolean;
  readonly limit: number;
  readonly by?: string;
  readonly web?: boolean;
  readonly port?: number;
}

function ownerKey(text: string): string {
  const problem = qualifiedNameProblem(text);
  if (problem) throw new InvalidArgumentError(`Give namespace, or the key of a label: ${problem}`);
  return text;
}

async function run(given: StatusFlags, command: Command): Promise<void> {
  const [{ readStatus, watchStatus, withLeaderFlags }, { screenful, statusText }, { statusOf }, owners] =
    await Promise.all([
      import('../live.ts'),
      import('../../lib/tools/status/text.ts'),
      import('../../lib/tools/status/status.ts'),
      import('../../lib/tools/status/owners.ts'),
    ]);
  const { output, watch, limit, by } = given;
  const { stdout } = process;
  function render(status: Status | CostByOwner): string {
    if (output === 'json') return watch ? `${printable(JSON.stringify(status))}\n` : printableJson(status);
    const text = 'owners' in status ? owners.costByOwnerText(status, limit) : statusText(status, limit);
    if (!watch) return text;
    return stdout.isTTY && stdout.rows > 0 ? screenful(text, stdout) : `${text}\n`;
  }
  try {
    const flags = await withLeaderFlags(given, command);
    if (given.web) return await (await import('../status-web.ts')).showStatusPage(flags);
    const read = async (fleet: Fleet, stale: boolean): Promise<Status | CostByOwner> =>
      by === undefined ? statusOf(fleet, flags.scope, stale) : owners.costByOwner(fleet, by, stale);
    // This runs before a watch too, because it names the cause of a failure, where a watch would retry for ever.
    print(render(await readStatus(flags, read)));
    if (!watch) return;
    const readerLeft = new AbortController();
    const show = (status: Status | CostByOwner): void =>
      void stdout.write(render(status), (error) => error && readerLeft.abort());
    await watchStatus(flags, read, show, AbortSignal.any([interruption(), readerLeft.signal]));
  } catch (error) {
    printErrors([`cannot read the cluster: ${describeError(error)}. Try updraft doctor.`]);
    process.exitCode = 1;
  }
}

export function statusCommand(): Command {
  const command = new Command('status')
    .description('Show the nodes, the pending pods and what each pool costs.')
    .option('-w, --watch', 'refresh every two seconds; with -o json, print one line each time')
    .option('--by <key>', 'split the bill by namespace, or by the label with this key', ownerKey)
    .option(
      '--limit <count>',
      'the most nodes, reasons for pending pods, or owners, in the text',
      integer(1, 100_000),
      50,
    )
    .addOption(
      new Option('-o, --output <format>', 'how to print it').choices(['text', 'json']).default('text'),
    )
    .addOption(
      new Option('--web', 'serve a live page on 127.0.0.1, until Ctrl-C').conflicts([
        'output',
        'watch',
        'limit',
        'by',
      ]),
    )
    .addOption(
      new Option('--port <port>', "the live page's port (default: a free one)")
        .argParser(integer(1, 65_535))
        .implies({ web: true }),
    )
    .action(run);
  return [...liveFlags(), ...clusterFlags('discovered')].reduce(
    (each, option) => each.addOption(option),
    command,
  );
}
