import { hostname } from 'node:os';
import { Command, InvalidArgumentError } from 'commander';
import { DEFAULT_BALLOON_IMAGE } from '../../lib/admission/balloon-pod.ts';
import { IMPOSSIBLE_POD_POLICIES } from '../../lib/admission/validator.ts';
import { SCOPES } from '../../lib/model/pod-record.ts';
import { SECOND, systemClock } from '../../lib/runtime/clock.ts';
import { createLogger, LOG_LEVELS } from '../../lib/runtime/logger.ts';
import { clusterFlags, clusterNameFlag } from '../cluster-flags.ts';
import { flag, integer, list } from '../flags.ts';
import { interruption } from '../terminal.ts';
import type { ServeOptions } from '../serve.ts';

/** A Lease holds whole seconds. */
function leaseDuration(text: string): number {
  const seconds = Number(/^(\d+)s$/.exec(text)?.[1]);
  if (seconds >= 2 && seconds <= 600) return seconds * SECOND;
  throw new InvalidArgumentError('Write whole seconds from 2s to 600s, as in 15s.');
}

export function serveCommand(): Command {
  const port = integer(1, 65_535);
  const options = [
    clusterNameFlag('tags every machine; no other machine is ever touched').makeOptionMandatory(),
    ...clusterFlags('discovered'),
    flag('--interruption-queue <name>', "the SQS queue that gets EC2's interruption notices, by name or URL"),
    flag('--price-api <mode>', "off uses built-in on-demand prices, where AWS's price API is out of reach")
      .choices(['on', 'off'])
      .default('on'),
    flag('--qemu-dir <dir>', "where the sandbox runs a QemuNodeClass's machines; the sandbox sets it"),
    flag('--kubeconfig <file>', "default: KUBECONFIG, the pod's service account, or ~/.kube/config"),
    flag('--namespace <name>', "Updraft's own, for its Lease, certificate and learned capacity").default(
      'updraft-system',
    ),
    flag(
      '--scope <scope>',
      'which pods to serve: all unless another autoscaler runs, those that opt in, or always all',
    )
      .choices(SCOPES)
      .default('all'),
    flag('--shadow [boolean]', 'only report what would be bought; needs no permission to write')
      .choices(['true', 'false'])
      .preset('true'),
    flag('--shadow-token-file <file>', 'holds the token for which /shadow names pods'),
    flag('--scheduler-name <name>', 'move pods that opt in to this scheduler'),
    flag(
      '--mark-for-extender [boolean]',
      'mark the pods that need the extender, for a scheduler that asks only about those',
    )
      .choices(['true', 'false'])
      .preset('true'),
    flag('--balloon-image <image>', 'what balloon pods run').default(DEFAULT_BALLOON_IMAGE),
    flag('--impossible-pods <action>', 'for a pod that nothing could ever run')
      .choices(IMPOSSIBLE_POD_POLICIES)
      .default('warn'),
    flag('--host <address>', 'the address to listen on').default('127.0.0.1'),
    flag('--port <port>', 'HTTPS, for the webhook and the extender').argParser(port).default(8443),
    flag('--health-port <port>', 'HTTP, for health and metrics').argParser(port).default(8080),
    flag(
      '--tls-host <name>',
      'a name or address for the certificate; repeats (default: the Service "updraft")',
    ).argParser(list),
    flag('--tls-cert-file <file>', 'serve this certificate, reloaded when it changes, and issue none'),
    flag('--tls-key-file <file>', 'the key of --tls-cert-file'),
    flag(
      '--client-ca-file <file>',
      "who signs the scheduler's client certificate (default: Updraft's own CA)",
    ),
    flag(
      '--trust-loopback [boolean]',
      'ask callers on loopback for no certificate or token; unsafe beside a sidecar',
    )
      .choices(['true', 'false'])
      .preset('true'),
    flag(
      '--identity <name>',
      "this replica's name in the Lease; no two may share it (default: host name and port)",
    ),
    flag('--lease-duration <duration>', 'how long a silent leader keeps the Lease (default: 15s)').argParser(
      leaseDuration,
    ),
    flag('--kube-qps <count>', 'the most requests a second to the API server')
      .argParser(integer(1, 100_000))
      .default(200),
    flag('--log-level <level>', 'the least that is logged').choices(LOG_LEVELS).default('info'),
  ];
  const command = new Command('serve').description('Run the webhook, the scheduler extender and the worker.');
  return options.reduce((each, option) => each.addOption(option), command).action(runServe);
}

type Flags = Omit<ServeOptions, 'identity' | 'trustLoopback' | 'markForExtender'> & {
  identity?: string;
  shadow?: string;
  trustLoopback?: string;
  markForExtender?: string;
};

async function runServe({ shadow, ...flags }: Flags): Promise<void> {
  const signal = interruption();
  const logger = createLogger(flags.logLevel);
  const serve =
    shadow === 'true' ? (await import('../shadow.ts')).serveShadow : (await import('../serve.ts')).serve;
  try {
    const identity = flags.identity ?? `${hostname()}:${flags.port}`;
    await serve(
      {
        ...flags,
        identity,
        trustLoopback: flags.trustLoopback === 'true',
        markForExtender: flags.markForExtender === 'true',
      },
      { clock: systemClock, logger },
      signal,
    );
  } catch (error) {
    logger.error({ err: error }, 'stopped');
    process.exitCode = 1;
  }
}
