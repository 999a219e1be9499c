import { Command, Option } from 'commander';
import { printable, printableJson } from '../../lib/report/printable.ts';
import { describeError } from '../../lib/runtime/logger.ts';
import type { Status } from '../../lib/tools/status/status.ts';
import { clusterFlags, liveFlags, type LiveOptions } from '../cluster-flags.ts';
import { integer } from '../flags.ts';
import { interruption, print, printErrors } from '../terminal.ts';

interface StatusFlags extends LiveOptions {
  readonly output: 'text' | 'json';
  readonly watch?: boolean;
  readonly limit: number;
  readonly web?: boolean;
  readonly port?: number;
}

async function run(given: StatusFlags, command: Command): Promise<void> {
  const [{ readStatus, watchStatus, withLeaderFlags }, { screenful, statusText }] = await Promise.all([
    import('../live.ts'),
    import('../../lib/tools/status/text.ts'),
  ]);
  const { output, watch, limit } = given;
  const { stdout } = process;
  function render(status: Status): string {
    if (output === 'json') return watch ? `${printable(JSON.stringify(status))}\n` : printableJson(status);
    const text = statusText(status, limit);
    if (!watch) return text;
    return stdout.isTTY && stdout.rows > 0 ? screenful(text, stdout) : `${text}\n`;
  }
  try {
    const flags = await withLeaderFlags(given, command);
    if (given.web) return await (await import('../status-web.ts')).showStatusPage(flags);
    // This runs before a watch too, because it names the cause of a failure, where a watch would retry for ever.
    print(render(await readStatus(flags)));
    if (!watch) return;
    const readerLeft = new AbortController();
    const show = (status: Status): void =>
      void stdout.write(render(status), (error) => error && readerLeft.abort());
    await watchStatus(flags, show, AbortSignal.any([interruption(), readerLeft.signal]));
  } catch (error) {
    printErrors([`cannot read the cluster: ${describeError(error)}. Try updraft doctor.`]);
    process.exitCode = 1;
  }
}

export function statusCommand(): Command {
  const command = new Command('status')
    .description('Show the nodes, the pending pods and what each pool costs.')
    .option('-w, --watch', 'refresh every two seconds; with -o json, print one line each time')
    .option(
      '--limit <count>',
      'the most nodes, and reasons for pending pods, in the text',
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
