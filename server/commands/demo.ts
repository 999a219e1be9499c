import { constants } from 'node:os';
import { fileURLToPath } from 'node:url';
import { Command, InvalidArgumentError, Option } from 'commander';
import { DURATION, parseDuration } from '../../lib/model/duration.ts';
import { MINUTE, systemClock } from '../../lib/runtime/clock.ts';
import type { DemoOptions } from '../../lib/sandbox/demo/demo.ts';
import { realNodeFlags } from '../flags.ts';
import { interruption } from '../terminal.ts';

interface Flags {
  timeout?: number;
  realNodes?: boolean;
  kvm?: boolean;
  web?: boolean;
}

export function demoCommand(): Command {
  const timeout = new Option(
    '--timeout <duration>',
    'how long the pods may take to run: 3m, or 20m with real nodes',
  );
  const command = new Command('demo')
    .description('Watch the examples get their nodes, in a sandbox that is removed afterwards.')
    .option('--web', 'also show the cluster on a live page, and stay up until Ctrl-C')
    .addOption(timeout.argParser(toDuration))
    .action(demo);
  return realNodeFlags(command);
}

function toDuration(text: string): number {
  if (!DURATION.test(text)) throw new InvalidArgumentError('Write a duration such as 90s or 5m.');
  return parseDuration(text);
}

async function demo({ realNodes, kvm, web, timeout = (realNodes ? 20 : 3) * MINUTE }: Flags): Promise<void> {
  const signal = interruption();
  const { describeError } = await import('../../lib/runtime/logger.ts');
  const { runDemo } = await import('../../lib/sandbox/demo/demo.ts');
  const entry = fileURLToPath(new URL('../main.js', import.meta.url));
  const examples = fileURLToPath(
    new URL(`../../../examples${realNodes ? '/real-nodes' : ''}`, import.meta.url),
  );
  const print = (line: string): void => void process.stdout.write(`${line}\n`);
  const withPage: DemoOptions['withPage'] = async (kubeconfig, work) => {
    const [{ withStatusPage }, { NAMESPACE }] = await Promise.all([
      import('../status-web.ts'),
      import('../../lib/sandbox/webhooks.ts'),
    ]);
    await withStatusPage(
      { kubeconfig, updraftNamespace: NAMESPACE, scope: 'all', clusterName: 'sandbox' },
      signal,
      work,
    );
  };
  try {
    await runDemo({
      entry,
      examples,
      timeout,
      realNodes,
      kvm,
      withPage: web ? withPage : undefined,
      clock: systemClock,
      print,
      signal,
    });
  } catch (error) {
    if (!signal.aborted) process.stderr.write(`error: ${describeError(error)}\n`);
    process.exitCode = signal.aborted ? 128 + constants.signals.SIGINT : 1;
  }
}
