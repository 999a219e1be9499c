import { readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { BALLOON_PRIORITY_CLASS } from '../admission/balloon-pod.ts';
import { Namespaces, PriorityClasses } from '../kube/builtin-types.ts';
import type { KubeClient } from '../kube/client.ts';
import { connect } from '../kube/connect.ts';
import { MINUTE, sleep, systemClock } from '../runtime/clock.ts';
import { createLogger, type Logger } from '../runtime/logger.ts';
import { openNodesIfDown } from '../tools/open-nodes.ts';
import { resolveKubeBinaries } from './binaries/kubernetes.ts';
import { startControlPlane, type ControlPlane } from './control-plane.ts';
import { writePrivately } from './credentials.ts';
import { claimDirectory } from './directory.ts';
import { configureWebhooks, ensureAuthority, installDefinitions } from './install.ts';
import { SimulatedKubelet } from './kubelet/kubelet.ts';
import { freePort, retryPortRace } from './loopback.ts';
import { prepareRealNodes } from './real-nodes/real-nodes.ts';
import { ServeSupervisor } from './serve-supervisor.ts';
import { NAMESPACE } from './webhooks.ts';

// One client speaks for every kubelet.
const CLIENT_QPS = 2000;

export interface SandboxOptions {
  dir: string;
  /** The path of the built `main.js`. */
  entry: string;
  extender?: boolean;
  webhook: boolean;
  serve: boolean;
  /** Runs real kubelets in QEMU, in place of the simulated one. */
  realNodes?: boolean;
  /** Has QEMU use KVM, and not software emulation. */
  kvm?: boolean;
  /** False leaves out the device plugin, whose image each real node would spend most of its boot importing. */
  devicePlugin?: boolean;
  /** Registries on loopback that real nodes may reach, after their boot data has run `registryProxies`. */
  registries?: readonly string[];
  /** The only controllers that the controller manager runs. `serviceaccount` must be among them. */
  controllers?: readonly string[];
  serveArgs?: readonly string[];
  serveEnv?: NodeJS.ProcessEnv;
  /** Extended resources that the scheduler leaves to the extender to count. */
  ignoredResources?: readonly string[];
  /** Told, in a sentence, of whatever a person watching should know. */
  report?: (message: string) => void;
  /** Gives up starting. */
  signal?: AbortSignal;
}

export interface Endpoints {
  readonly apiServer: string;
  /** Webhook and extender, over HTTPS. */
  readonly port: number;
  readonly healthPort: number;
}

export interface Sandbox {
  readonly dir: string;
  readonly kubeconfig: string;
  readonly endpoints: Endpoints;
  readonly plane: ControlPlane;
  readonly client: KubeClient;
  /** With real nodes, it is not running. */
  readonly kubelet: SimulatedKubelet;
  readonly serve: ServeSupervisor;
  stop(): Promise<void>;
}

/** A cluster with Updraft installed and no pools. If it throws, nothing is left running. */
export async function startSandbox(options: SandboxOptions): Promise<Sandbox> {
  const { entry, report, signal, ignoredResources, registries, devicePlugin = true, kvm = false } = options;
  const clock = systemClock;
  const dir = resolve(options.dir);
  const undo: (() => Promise<void> | void)[] = [claimDirectory(dir)];
  async function stop(): Promise<void> {
    for (const step of undo.splice(0).reverse()) await step();
  }

  try {
    const root = resolve(entry, '../../..');
    const real = options.realNodes
      ? await prepareRealNodes({ dir, root, kvm, registries, devicePlugin, clock, report, signal })
      : undefined;
    const binaries = await resolveKubeBinaries({ report, signal });
    const plane = await startControlPlane({
      ...real?.controlPlane,
      realNodes: options.realNodes,
      dir,
      binaries,
      controllerManager: true,
      controllers: options.controllers,
      signal,
    });
    undo.push(() => plane.stop());
    const client = connect({ kubeconfig: plane.kubeconfig, clock, qps: CLIENT_QPS, burst: CLIENT_QPS });
    undo.push(() => client.close());
    const logger = createLogger('info', join(dir, 'sandbox.log'));

    await client.apply(Namespaces, { metadata: { name: NAMESPACE } });
    await client.apply(PriorityClasses, BALLOON_PRIORITY_CLASS);
    await installDefinitions(client, clock);

    const kubelet = new SimulatedKubelet({ client, clock, logger });
    undo.push(real ? await real.start(plane, client, logger) : runInBackground(kubelet));

    const { serve, caPem, ...ports } = await retryPortRace(async () => {
      const free = { port: await freePort(), healthPort: await freePort() };
      await configureWebhooks(client, options.webhook ? free.port : undefined);
      const authority = await ensureAuthority({ client, clock, logger });
      const { kubeconfig } = plane;
      const supervisor = new ServeSupervisor({
        ...free,
        entry,
        dir,
        kubeconfig,
        clock,
        report,
        args: [...(real?.serveArgs ?? []), ...(options.extender ? ['--mark-for-extender'] : [])],
        env: options.serveEnv,
      });
      if (options.serve) await supervisor.start(options.serveArgs ?? [], signal);
      return { ...free, serve: supervisor, caPem: authority };
    });
    undo.push(() => serve.stop());
    undo.push(runInBackground({ run: (stopping) => runFailsafe(client, logger, stopping) }));
    await plane.startScheduler(options.extender ? { port: ports.port, caPem, ignoredResources } : undefined);

    const endpoints = { apiServer: plane.server, ...ports };
    writePrivately(join(dir, 'endpoints.json'), `${JSON.stringify(endpoints, null, 2)}\n`);
    // Last, because scripts take this file to mean that all is ready.
    const kubeconfig = join(dir, 'kubeconfig');
    writePrivately(kubeconfig, readFileSync(plane.kubeconfig, 'utf8'));
    return { dir, kubeconfig, endpoints, plane, client, kubelet, serve, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

/** Does what the chart's CronJob does, and as often. */
async function runFailsafe(client: KubeClient, logger: Logger, signal: AbortSignal): Promise<void> {
  const options = { client, clock: systemClock, namespace: NAMESPACE, silence: 3 * MINUTE };
  for (;;) {
    await sleep(systemClock, 5 * MINUTE, signal);
    if (signal.aborted) return;
    await openNodesIfDown(options).then(
      (outcome) => logger.info(outcome, 'the failsafe ran'),
      (error: unknown) => logger.warn({ err: error }, 'the failsafe failed'),
    );
  }
}

/** The result stops it. */
function runInBackground(task: Pick<SimulatedKubelet, 'run'>): () => Promise<void> {
  const stopping = new AbortController();
  const running = task.run(stopping.signal);
  return () => {
    stopping.abort();
    return running;
  };
}
