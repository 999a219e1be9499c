import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { copyFile, mkdir, rm, symlink, writeFile } from 'node:fs/promises';
import { delimiter, dirname, join } from 'node:path';
import { createInterface } from 'node:readline';
import { digest } from '../../model/digest.ts';
import { fillCache, findCached } from '../binaries/cache.ts';
import type { EnvironmentVariables } from '../binaries/search.ts';
import { FILES, LINKS, PACKAGES, SUITE } from './guest-system.ts';
import { toolPath } from './tools.ts';

export interface GuestImageOptions {
  readonly version: string;
  readonly kubelet: string;
  readonly kubeadm: string;
  readonly env: EnvironmentVariables;
  readonly report?: (message: string) => void;
  readonly signal?: AbortSignal;
}

/** It runs under fakeroot, so that files keep their owners when an ordinary user builds the image. */
const MAKE_FILE_SYSTEM = `set -eu
mkdir root
tar --extract --file system.tar --directory root --numeric-owner
cp --recursive --no-dereference --remove-destination added/. root
cp root/boot/vmlinuz-* ../vmlinuz
cp root/bin/busybox ../bin/busybox
mke2fs -q -t ext4 -m 0 -d root disk.raw 2G
`;

/** Undoes a strict umask, under which the guest's services, such as its network's, could not read their files. */
const UNDO_UMASK = 'umask 022; chmod -R go+rX added';

/** Covers all that goes into a guest image but Kubernetes. */
export const GUEST_RECIPE = digest([SUITE, PACKAGES, FILES, LINKS, MAKE_FILE_SYSTEM]);

/**
 * Returns a cached directory with `vmlinuz`, `disk.qcow2` and `bin/busybox`, after building it if need be.
 * Its name covers all that goes into it, so a change to the guest's system gives a new one.
 */
export async function resolveGuestImage(options: GuestImageOptions): Promise<string> {
  const name = `guest-${options.version}-${GUEST_RECIPE}`;
  const entry = { name, programs: ['busybox'], env: options.env };
  return dirname(findCached(entry) ?? (await fillCache(entry, (directory) => build(directory, options))));
}

async function build(directory: string, options: GuestImageOptions): Promise<void> {
  const { report, signal } = options;
  const work = join(directory, 'work');
  const env = { ...options.env, PATH: toolPath(options.env).join(delimiter) };

  async function run(program: string, args: string[]): Promise<void> {
    const child = spawn(program, args, { cwd: work, env, signal, stdio: ['ignore', 'ignore', 'pipe'] });
    const lines: string[] = [];
    createInterface(child.stderr).on('line', (line) => {
      lines.push(line);
      // mmdebstrap announces each of its phases in this way.
      if (/^I: .*\.\.\.$/.test(line)) report?.(`  ${line.slice('I: '.length)}`);
    });
    await once(child, 'close');
    if (child.exitCode === 0) return;
    throw new Error(`${program} could not build the guest image:\n${lines.slice(-15).join('\n')}`);
  }

  await mkdir(join(directory, 'bin'), { recursive: true });
  await writeAdditions(join(work, 'added'), options);
  report?.(
    `Building the guest image, Debian ${SUITE} with Kubernetes ${options.version}. This happens once.`,
  );
  await run('mmdebstrap', [
    '--variant=minbase',
    '--architectures=amd64',
    `--include=${PACKAGES.join(',')}`,
    SUITE,
    'system.tar',
  ]);
  report?.('  making the disk...');
  await run('fakeroot', ['sh', '-c', `${UNDO_UMASK}\n${MAKE_FILE_SYSTEM}`]);
  await run('qemu-img', ['convert', '-f', 'raw', '-O', 'qcow2', 'disk.raw', '../disk.qcow2']);
  await rm(work, { recursive: true });
}

async function writeAdditions(root: string, { kubelet, kubeadm }: GuestImageOptions): Promise<void> {
  const place = async (path: string): Promise<string> => {
    await mkdir(dirname(join(root, path)), { recursive: true });
    return join(root, path);
  };
  for (const [path, text] of Object.entries(FILES)) await writeFile(await place(path), text);
  for (const [path, target] of Object.entries(LINKS)) await symlink(target, await place(path));
  await copyFile(kubelet, await place('usr/bin/kubelet'));
  await copyFile(kubeadm, await place('usr/bin/kubeadm'));
}
