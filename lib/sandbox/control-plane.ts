import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { stringify } from 'yaml';
import { systemClock, type Clock } from '../runtime/clock.ts';
import { resolveKubeBinaries, type KubeBinaries } from './binaries/kubernetes.ts';
import { versionOf } from './binaries/search.ts';
import { startChild, type Child } from './child.ts';
import {
  apiServerArgs,
  controllerManagerArgs,
  etcdArgs,
  schedulerArgs,
  schedulerConfig,
  type ExtenderEndpoint,
} from './component-config.ts';
import { ensureCredentials, kubeconfigText, writePrivately } from './credentials.ts';
import { freePort, LOOPBACK, probe, retryPortRace } from './loopback.ts';

export interface ControlPlaneOptions {
  /** Holds the data, the credentials and one log a component. An earlier run's objects are kept. */
  dir: string;
  controllerManager?: boolean;
  /** The only controllers to run. `serviceaccount` must be among them. */
  controllers?: readonly string[];
  scheduler?: boolean | { extender: ExtenderEndpoint };
  /** Whether kubelets send heartbeats, so that the node lifecycle controller may run. */
  realNodes?: boolean;
  /** The authority behind a serving certificate that `apiServerArgs` names. Otherwise the server signs its own. */
  caFile?: string;
  apiServerArgs?: readonly string[];
  schedulerArgs?: readonly string[];
  controllerManagerArgs?: readonly string[];
  binaries?: KubeBinaries;
  clock?: Clock;
  /** Gives up starting. */
  signal?: AbortSignal;
}

export interface ControlPlane {
  readonly dir: string;
  readonly server: string;
  /** The path of an administrator's kubeconfig. */
  readonly kubeconfig: string;
  readonly binaries: KubeBinaries;
  /** Resolves, with a sentence, if a component ends without being asked to. */
  readonly failed: Promise<string>;
  /** Runs `kubectl apply` on a file or a directory. */
  apply(path: string): Promise<void>;
  /** Starts the scheduler, or replaces the running one. */
  startScheduler(extender?: ExtenderEndpoint): Promise<void>;
  /** Kills the API server, awaits `whileDown`, and starts it again on the same port. */
  restartApiServer(whileDown?: () => Promise<void>): Promise<void>;
  stop(): Promise<void>;
}

type Component = Exclude<keyof KubeBinaries, 'kubectl'>;

/** Real etcd and Kubernetes components on free loopback ports. If it throws, nothing is left running. */
export async function startControlPlane(options: ControlPlaneOptions): Promise<ControlPlane> {
  const { clock = systemClock, signal } = options;
  const binaries = options.binaries ?? (await resolveKubeBinaries());
  const dir = resolve(options.dir);
  mkdirSync(dir, { recursive: true });
  const credentials = { ...ensureCredentials(dir), ...(options.caFile && { caFile: options.caFile }) };
  const kubeconfig = join(credentials.directory, 'admin.kubeconfig');

  const running = new Map<Component, Child>();
  let fail: (sentence: string) => void;
  const failed = new Promise<string>((settle) => (fail = settle));

  async function run(
    name: Component,
    args: readonly string[],
    isReady: (child: Child) => Promise<boolean> | boolean,
  ): Promise<void> {
    const logFile = join(dir, `${name}.log`);
    const child = startChild({ name, command: binaries[name], args, logFile }, clock);
    running.set(name, child);
    await child.ready(() => isReady(child), signal);
    void child.ended.then((how) => running.get(name) === child && fail(`${name} ${how}; see ${logFile}`));
  }

  async function end(name: Component): Promise<void> {
    const child = running.get(name);
    running.delete(name);
    // Only etcd has anything to save, and an API server would wait a minute for its watchers to leave.
    await child?.stop(name === 'etcd' ? 'SIGTERM' : 'SIGKILL');
  }

  async function stop(): Promise<void> {
    for (const name of [...running.keys()].reverse()) await end(name);
  }

  async function startEtcd(): Promise<string> {
    const [url, peerUrl] = [
      `http://${LOOPBACK}:${await freePort()}`,
      `http://${LOOPBACK}:${await freePort()}`,
    ];
    // The name tells this etcd from another that won the port.
    const name = randomUUID();
    await run('etcd', etcdArgs(name, join(dir, 'etcd'), url, peerUrl), async () => {
      const members = await probe(`${url}/v3/cluster/member/list`, { method: 'POST' }, '{}');
      return members?.includes(name) ?? false;
    });
    return url;
  }

  async function answers(port: number, path: string): Promise<boolean> {
    if (!existsSync(credentials.caFile)) return false;
    const headers = { authorization: `Bearer ${credentials.token}` };
    const ca = readFileSync(credentials.caFile);
    return (await probe(`https://${LOOPBACK}:${port}${path}`, { ca, headers })) !== undefined;
  }

  async function startApiServer(port: number, etcdUrl: string): Promise<number> {
    const args = [
      ...apiServerArgs(port, etcdUrl, credentials),
      // Pods need a default ServiceAccount, which only the controller manager makes.
      ...(options.controllerManager ? [] : ['--disable-admission-plugins=ServiceAccount']),
      ...(options.apiServerArgs ?? []),
    ];
    await run(
      'kube-apiserver',
      args,
      async () => (await answers(port, '/readyz')) && answers(port, '/api/v1/namespaces/default'),
    );
    return port;
  }

  async function startScheduler(extender?: ExtenderEndpoint): Promise<void> {
    await end('kube-scheduler');
    const config = join(dir, 'kube-scheduler.yaml');
    writePrivately(config, stringify(schedulerConfig(kubeconfig, extender)));
    const args = schedulerArgs(config, await versionOf(binaries['kube-scheduler']));
    args.push(...(options.schedulerArgs ?? []));
    // With no port to ask, its log is the only sign that it accepted the configuration.
    await run('kube-scheduler', args, (child) => child.output().includes('Starting Kubernetes Scheduler'));
  }

  async function apply(path: string): Promise<void> {
    const flags = [`--kubeconfig=${kubeconfig}`, `--cache-dir=${join(dir, 'kubectl-cache')}`];
    await promisify(execFile)(binaries.kubectl, [...flags, 'apply', '-f', path], { signal });
  }

  try {
    const etcdUrl = await retryPortRace(startEtcd);
    const port = await retryPortRace(async () => startApiServer(await freePort(), etcdUrl));
    const server = `https://${LOOPBACK}:${port}`;
    writePrivately(
      kubeconfig,
      kubeconfigText(server, readFileSync(credentials.caFile, 'utf8'), credentials.token),
    );

    const { scheduler } = options;
    if (scheduler) await startScheduler(scheduler === true ? undefined : scheduler.extender);
    if (options.controllerManager) {
      const args = [
        ...controllerManagerArgs(kubeconfig, credentials, options),
        ...(options.controllerManagerArgs ?? []),
      ];
      await run('kube-controller-manager', args, () =>
        answers(port, '/api/v1/namespaces/default/serviceaccounts/default'),
      );
    }

    const restartApiServer = async (whileDown?: () => Promise<void>): Promise<void> => {
      await end('kube-apiserver');
      try {
        await whileDown?.();
      } finally {
        await startApiServer(port, etcdUrl);
      }
    };
    return { dir, server, kubeconfig, binaries, failed, apply, startScheduler, restartApiServer, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}
