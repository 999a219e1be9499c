import { execFile, spawn } from 'node:child_process';
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { access, constants, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { promisify } from 'node:util';
import { z } from 'zod';
import { MINUTE, type Clock } from '../../runtime/clock.ts';
import { describeError } from '../../runtime/logger.ts';
import type { ImageInfo, MachineSpec } from './host-api.ts';

/** Each guest has a network of its own, so all have the same address. */
export const GUEST_ADDRESS = '10.0.2.15';
const API_SERVER_ADDRESS = '10.0.2.100:6443';
const REGISTRY_ADDRESS = '10.0.2.101';

const START_TIMEOUT = MINUTE;
const MOST_ERROR_TEXT = 2000;

export interface GuestOptions {
  /** An absolute path that does not exist yet. It is removed when the guest ends. */
  readonly dir: string;
  readonly spec: Pick<MachineSpec, 'name' | 'cpus' | 'memoryMiB' | 'diskMiB'>;
  readonly userData: string;
  readonly image: string;
  readonly containerImages: string | undefined;
  /** Absent for a guest that joins no cluster. It does not run cloud-init. */
  readonly apiServerPort: number | undefined;
  /** The registries on loopback that the guest can reach, once it has run `registryProxies`. */
  readonly registries?: readonly string[];
  readonly kvm: boolean;
  readonly clock: Clock;
}

export interface Guest {
  /** True once QEMU runs the machine. False if it ended before that. */
  readonly started: Promise<boolean>;
  /** Resolves when the process and the directory are gone, with how QEMU ended and what it last said. */
  readonly ended: Promise<string>;
  kill(): void;
}

const qcow2Info = z.object({ 'virtual-size': z.number() });

export async function inspectImage(image: string): Promise<ImageInfo> {
  const disk = join(image, 'disk.qcow2');
  try {
    for (const file of [join(image, 'vmlinuz'), disk]) await access(file, constants.R_OK);
    const { stdout } = await promisify(execFile)('qemu-img', ['info', '-f', 'qcow2', '--output=json', disk]);
    const bytes = qcow2Info.parse(JSON.parse(stdout))['virtual-size'];
    return { kind: 'usable', diskMiB: Math.ceil(bytes / 2 ** 20) };
  } catch (error) {
    const message = `${image} is not a guest image, which is a directory with vmlinuz and disk.qcow2: ${describeError(error).trim()}`;
    return { kind: 'unusable', message };
  }
}

function registryRoutes(registries: readonly string[]): { inGuest: string; onHost: string }[] {
  return registries.map((registry, at) => {
    const { hostname, port } = new URL(`http://${registry}`);
    const address = hostname === 'localhost' ? '127.0.0.1' : hostname;
    return { inGuest: `${REGISTRY_ADDRESS}:${at + 1}`, onHost: `${address}:${port || 80}` };
  });
}

/** A script after which an image's name means the same in the guest as on this computer, until the guest stops. */
export function registryProxies(registries: readonly string[]): string {
  return registryRoutes(registries)
    .map(
      ({ inGuest, onHost }) =>
        `systemd-run --quiet --socket-property='ListenStream=${onHost}' /lib/systemd/systemd-socket-proxyd ${inGuest}`,
    )
    .join('\n');
}

/** Every path is relative to the guest's directory, so none is too long for a socket or has a comma. */
export function qemuArguments({
  spec,
  containerImages,
  apiServerPort,
  registries = [],
  kvm,
}: Pick<GuestOptions, 'spec' | 'containerImages' | 'apiServerPort' | 'registries' | 'kvm'>): string[] {
  const joins = apiServerPort !== undefined;
  const forwards = [
    ...(joins ? [{ inGuest: API_SERVER_ADDRESS, onHost: `127.0.0.1:${apiServerPort}` }] : []),
    ...registryRoutes(registries),
  ].map(({ inGuest, onHost }) => `guestfwd=tcp:${inGuest}-cmd:socat - TCP:${onHost}`);
  const cloudInit = joins ? 'ds=nocloud' : 'cloud-init=disabled';
  return [
    ['-name', spec.name, '-pidfile', 'qemu.pid', '-qmp', 'stdio'],
    kvm ? ['-accel', 'kvm', '-cpu', 'host'] : ['-accel', 'tcg', '-cpu', 'qemu64'],
    ['-machine', 'q35', '-smp', String(spec.cpus), '-m', String(spec.memoryMiB)],
    ['-nodefaults', '-no-user-config', '-display', 'none'],
    [
      '-kernel',
      'vmlinuz',
      '-append',
      `root=/dev/nvme0n1 rw console=ttyS0 quiet mitigations=off ${cloudInit}`,
    ],
    ['-drive', 'file=disk.qcow2,format=qcow2,if=none,id=root,cache=unsafe,discard=unmap'],
    ['-device', 'nvme,drive=root,serial=root'],
    ...['seed.iso', ...(containerImages ? ['images.tar'] : [])].map((file) => {
      const [id] = file.split('.');
      const drive = `file=${file},format=raw,if=none,id=${id},readonly=on`;
      return ['-drive', drive, '-device', `virtio-blk-pci,drive=${id},serial=${id}`];
    }),
    ['-device', 'virtio-rng-pci'],
    ['-netdev', ['user,id=net,restrict=on,ipv6=off', ...forwards].join(',')],
    ['-device', 'virtio-net-pci,netdev=net,romfile='],
    ['-serial', 'file:console.log', '-serial', 'unix:shell.sock,server=on,wait=off'],
  ].flat();
}

/**
 * Makes the disks and becomes QEMU. Descriptor 3 is a pipe from the host, which the kernel closes even if the host
 * gets SIGKILL. The subshell then removes the directory (twice, if a file was just being made in it) and kills
 * its own process group. That names no pid, so it cannot hit a process that has reused one.
 */
const SCRIPT = `
dir=$1 base=$2 size=$3
shift 3
(read -r _ <&3; rm -rf "$dir" || rm -rf "$dir"; kill -9 0) &
exec 3<&-
set -e
umask 077
qemu-img create -q -f qcow2 -F qcow2 -b "$base" disk.qcow2 "$size"
genisoimage -quiet -input-charset utf-8 -o seed.iso -V cidata -J -r user-data meta-data
rm user-data meta-data
exec qemu-system-x86_64 "$@"
`;

function writeDirectory({ dir, spec, userData, image, containerImages }: GuestOptions): void {
  mkdirSync(dir, { mode: 0o700 });
  writeFileSync(join(dir, 'user-data'), userData, { mode: 0o600 });
  writeFileSync(join(dir, 'meta-data'), `instance-id: ${spec.name}\nlocal-hostname: ${spec.name}\n`);
  symlinkSync(join(image, 'vmlinuz'), join(dir, 'vmlinuz'));
  if (containerImages) symlinkSync(containerImages, join(dir, 'images.tar'));
}

/** Resolves when the guest has ended. `onStarted` is called if QEMU gets as far as running the machine. */
async function run(options: GuestOptions, onStarted: () => void, signal: AbortSignal): Promise<string> {
  const { dir, image, spec, clock } = options;
  writeDirectory(options);
  const args = [dir, join(image, 'disk.qcow2'), `${spec.diskMiB}M`, ...qemuArguments(options)];
  const child = spawn('/bin/sh', ['-c', SCRIPT, 'sh', ...args], {
    cwd: dir,
    stdio: ['pipe', 'pipe', 'pipe', 'pipe'],
    detached: true,
  });
  const ended = new Promise<string>((resolve, reject) => {
    child.on('error', reject);
    child.on('close', (status, by) => resolve(by ? `was ended by ${by}` : `exited with status ${status}`));
  });
  child.on('exit', () => child.stdio[3]?.destroy());
  signal.addEventListener('abort', () => child.kill('SIGKILL'));

  let said = '';
  child.stderr
    .setEncoding('utf8')
    .on('data', (text: string) => (said = (said + text).slice(-MOST_ERROR_TEXT)));
  const cancelTimeout = clock.after(START_TIMEOUT, () => {
    said += `it had not started after ${START_TIMEOUT / MINUTE} minute`;
    child.kill('SIGKILL');
  });
  // QEMU answers its monitor only once the machine is set up. If it exits first, `ended` tells why.
  child.stdin.on('error', () => {}).write('{"execute":"qmp_capabilities"}\n');
  createInterface(child.stdout).on('line', (line) => {
    if (!line.startsWith('{"return"')) return;
    cancelTimeout();
    onStarted();
  });
  const how = await ended.finally(cancelTimeout);
  return [how, said.trim()].filter(Boolean).join(': ');
}

/** Starts one virtual machine, which cannot outlive this process. */
export function startGuest(options: GuestOptions): Guest {
  const killing = new AbortController();
  let settle: (hasStarted: boolean) => void;
  const started = new Promise<boolean>((resolve) => (settle = resolve));
  const ended = run(options, () => settle(true), killing.signal)
    .finally(() => rm(options.dir, { recursive: true, force: true }))
    .catch((error: unknown) => `failed: ${describeError(error)}`)
    .finally(() => settle(false));
  return { started, ended, kill: () => killing.abort() };
}
