import { execFile } from 'node:child_process';
import { rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import type { KubeClient } from '../../kube/client.ts';
import { startQemuHost } from '../../providers/qemu/host.ts';
import type { Clock } from '../../runtime/clock.ts';
import type { Logger } from '../../runtime/logger.ts';
import { resolveHelm } from '../binaries/helm.ts';
import { resolveNodeBinaries } from '../binaries/kubernetes.ts';
import { versionOf } from '../binaries/search.ts';
import type { ControlPlane } from '../control-plane.ts';
import { NAMESPACE } from '../webhooks.ts';
import { UPDRAFT_IMAGE, writeContainerImages } from './container-images.ts';
import { resolveGuestImage } from './guest-image.ts';
import { allowJoining, API_SERVER, issueNodeAuthority, type NodeAuthority } from './join.ts';
import { requireKvm, requireTools } from './tools.ts';

export interface RealNodeOptions {
  readonly dir: string;
  /** The directory that holds Updraft's package.json, its build and its chart. */
  readonly root: string;
  readonly kvm: boolean;
  readonly devicePlugin: boolean;
  readonly registries?: readonly string[];
  readonly clock: Clock;
  readonly report?: (message: string) => void;
  readonly signal?: AbortSignal;
}

export interface RealNodes {
  /** What the control plane must be started with. */
  readonly controlPlane: NodeAuthority['controlPlane'];
  readonly serveArgs: readonly string[];
  /** Lets nodes join, installs the device plugin and hosts the machines. Its result ends every machine. */
  start(plane: ControlPlane, client: KubeClient, logger: Logger): Promise<() => Promise<void>>;
}

/** Does all that comes before the control plane: finds the tools, builds the guest image, and issues certificates. */
export async function prepareRealNodes(options: RealNodeOptions): Promise<RealNodes> {
  const { dir, root, kvm, registries, devicePlugin, clock, report, signal } = options;
  const { env } = process;
  requireTools(env);
  if (kvm) requireKvm();
  const helm = await resolveHelm({ report, signal });
  const binaries = await resolveNodeBinaries({ report, signal });
  const version = await versionOf(binaries.kubelet);
  const image = await resolveGuestImage({ ...binaries, version, env, report, signal });
  const { caPem, controlPlane } = await issueNodeAuthority(dir, clock.now());
  const hostDir = join(dir, 'qemu');

  async function start(
    plane: ControlPlane,
    client: KubeClient,
    logger: Logger,
  ): Promise<() => Promise<void>> {
    await allowJoining(client, caPem, binaries.kubeadm);
    if (devicePlugin) {
      const manifest = join(dir, 'device-plugin.yaml');
      await writeFile(manifest, await renderDevicePlugin(helm, join(root, 'deploy/chart'), plane.kubeconfig));
      await plane.apply(manifest);
    }

    const containerImages = join(dir, 'container-images.tar');
    await writeContainerImages({
      archive: containerImages,
      busybox: join(image, 'bin/busybox'),
      root: devicePlugin ? root : undefined,
    });
    const apiServerPort = Number(new URL(plane.server).port);
    const machines = { dir: hostDir, image, containerImages, apiServerPort, registries, kvm };
    const host = await startQemuHost({ ...machines, client, clock, logger });
    return async () => {
      await host.stop();
      await rm(containerImages, { force: true });
    };
  }
  return { controlPlane, serveArgs: ['--qemu-dir', hostDir], start };
}

/** The chart's own DaemonSet. No kube-proxy runs in a guest, so its pods are told the API server's address. */
async function renderDevicePlugin(helm: string, chart: string, kubeconfig: string): Promise<string> {
  const env = [
    { name: 'KUBERNETES_SERVICE_HOST', value: API_SERVER.host },
    { name: 'KUBERNETES_SERVICE_PORT', value: String(API_SERVER.port) },
  ];
  const values = { clusterName: 'sandbox', image: UPDRAFT_IMAGE, devicePlugin: { enabled: true, env } };
  const { stdout } = await promisify(execFile)(helm, [
    'template',
    'updraft',
    chart,
    '--show-only=templates/device-plugin.yaml',
    `--namespace=${NAMESPACE}`,
    `--kubeconfig=${kubeconfig}`,
    ...Object.entries(values).map(([key, value]) => `--set-json=${key}=${JSON.stringify(value)}`),
  ]);
  return stdout;
}
