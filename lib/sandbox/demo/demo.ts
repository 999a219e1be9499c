import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import colors from 'picocolors';
import { NodeClaims } from '../../api/node-claim.ts';
import { Deployments, Events, Nodes, Pods } from '../../kube/builtin-types.ts';
import type { KubeClient } from '../../kube/client.ts';
import { formatDuration } from '../../model/duration.ts';
import { columns } from '../../report/plan-table.ts';
import { whenAborted } from '../../runtime/abort.ts';
import { SECOND, sleep, type Clock } from '../../runtime/clock.ts';
import { startSandbox, type Sandbox } from '../sandbox.ts';
import { beats, bill, count, isAvailable, poolOf, shortfalls, type Scene } from './story.ts';

const LOOK_INTERVAL = 250;
const IN_DEFAULT = { namespace: 'default' };

/** The examples wait this long for a viewer, who would otherwise miss the nodes coming up. */
const TIME_TO_OPEN = 30 * SECOND;

interface DemoPage {
  readonly address: string;
  readonly opened: AbortSignal;
}

export interface DemoOptions {
  /** The path of the built `main.js`. */
  entry: string;
  /** A directory of manifests. */
  examples: string;
  /** From applying the examples until their pods run. */
  timeout: number;
  realNodes?: boolean;
  kvm?: boolean;
  /** Serves the live page of the cluster while `work` runs. With it, the demo stays up until `signal` aborts. */
  withPage?: ((kubeconfig: string, work: (page: DemoPage) => Promise<void>) => Promise<void>) | undefined;
  clock: Clock;
  print: (line: string) => void;
  signal: AbortSignal;
}

/** Resolves once the examples' pods run, and throws the reason if they do not. Either way it leaves nothing. */
export async function runDemo(options: DemoOptions): Promise<void> {
  const { entry, realNodes, kvm, withPage, print, signal } = options;
  print(colors.bold('Updraft gives pods that need special hardware the right node.'));
  const machines = realNodes
    ? `Its nodes will be virtual machines${kvm ? '' : ', and each takes minutes to boot under software emulation'}.`
    : 'Only the machines are simulated.';
  print(`Starting a real Kubernetes control plane on this computer. ${machines}`);
  const dir = await mkdtemp(join(tmpdir(), 'updraft-demo-'));
  let sandbox: Sandbox | undefined;
  try {
    sandbox = await startSandbox({
      dir,
      entry,
      webhook: true,
      serve: true,
      realNodes,
      kvm,
      report: print,
      signal,
    });
    const started = sandbox;
    if (withPage) await withPage(started.kubeconfig, (page) => playOnPage(started, page, options));
    else await play(started, options);
  } finally {
    await sandbox?.stop();
    await rm(dir, { recursive: true, force: true });
  }
}

async function play(sandbox: Sandbox, options: DemoOptions): Promise<void> {
  const { examples, realNodes, print } = options;
  print(`The cluster is up, with no nodes. Applying ${examples}\n`);
  await sandbox.plane.apply(examples);

  const scene = await narrate(sandbox.client, options);
  print(`\n${columns([['POOL', 'PODS', 'MACHINES', 'PRICE'], ...bill(scene)]).join('\n')}\n`);
  print(
    `Every pod runs, on ${count(scene.claims.length, 'machine')}. For a cluster to keep: updraft sandbox --dir DIR${realNodes ? ' --real-nodes' : ''}`,
  );
}

async function playOnPage(
  sandbox: Sandbox,
  { address, opened }: DemoPage,
  options: DemoOptions,
): Promise<void> {
  const { clock, print, signal } = options;
  print(`\nOpen ${colors.bold(address)}`);
  print(`The demo goes on when you do, or in ${formatDuration(TIME_TO_OPEN)}.\n`);
  await sleep(clock, TIME_TO_OPEN, AbortSignal.any([opened, signal]));
  signal.throwIfAborted();
  await play(sandbox, options);
  print(`\nThe page stays at ${address} until you press Ctrl-C. To watch more nodes come, run:`);
  print(
    `  ${sandbox.plane.binaries.kubectl} --kubeconfig ${sandbox.kubeconfig} scale deployment --all --replicas 8`,
  );
  await whenAborted(signal);
}

async function narrate(client: KubeClient, { clock, timeout, print, signal }: DemoOptions): Promise<Scene> {
  const startedAt = clock.now();
  const told = new Set<string>();
  for (;;) {
    signal.throwIfAborted();
    const scene = await look(client);
    const elapsed = clock.now() - startedAt;
    const width = Math.max(...scene.deployments.map((deployment) => poolOf(deployment).length));
    for (const { key, pool, text, isEnding } of beats(scene)) {
      if (told.has(key)) continue;
      told.add(key);
      const time = `${(elapsed / SECOND).toFixed(1)}s`.padStart(6);
      print(
        `${colors.dim(time)}  ${colors.cyan(pool.padEnd(width))}  ${isEnding ? colors.green(text) : text}`,
      );
    }
    if (scene.deployments.every(isAvailable)) return scene;
    if (elapsed >= timeout) {
      const reasons = shortfalls(scene, await client.list(Events, IN_DEFAULT));
      throw new Error([`some pods did not run within ${formatDuration(timeout)}.`, ...reasons].join('\n'));
    }
    await sleep(clock, LOOK_INTERVAL, signal);
  }
}

/** Effects are read before their causes, so that a scene never shows a running pod without its node. */
async function look(client: KubeClient): Promise<Scene> {
  const deployments = await client.list(Deployments, IN_DEFAULT);
  const pods = await client.list(Pods, IN_DEFAULT);
  const nodes = await client.list(Nodes);
  const claims = (await client.list(NodeClaims)).map((claim) => NodeClaims.schema.parse(claim));
  return { deployments, pods, nodes, claims };
}
