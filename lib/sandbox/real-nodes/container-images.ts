import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { copyFile, cp, mkdir, readFile, rm, stat, symlink, writeFile } from 'node:fs/promises';
import { basename, dirname, join, relative } from 'node:path';
import { promisify } from 'node:util';
import { create as createTar } from 'tar';
import { z } from 'zod';
import { PAUSE_IMAGE } from './guest-system.ts';

export const UPDRAFT_IMAGE = { repository: 'localhost/updraft', tag: '1' };

/** The device plugin loads none of these, and they are most of Updraft's size. */
const LEFT_OUT = /^@(aws-sdk|azure|kubernetes|types)\//;

const run = promisify(execFile);

export interface ContainerImageOptions {
  /** The tar file to write. */
  readonly archive: string;
  /** The path of a static busybox. */
  readonly busybox: string;
  /** The directory that holds Updraft's package.json and its build. Without it, Updraft's image is left out. */
  readonly root: string | undefined;
}

/**
 * Writes the images that every guest imports as it boots, in the format of `docker save`: busybox, a pause
 * container, and this build of Updraft with the layout and entry point of deploy/Dockerfile.
 */
export async function writeContainerImages({ archive, busybox, root }: ContainerImageOptions): Promise<void> {
  const staging = `${archive}.staging`;
  const files: string[] = [];

  async function layer(name: string, fill: (directory: string) => Promise<void>): Promise<Layer> {
    const [directory, file] = [join(staging, name), `${name}.tar`];
    await mkdir(directory, { recursive: true });
    await fill(directory);
    await createTar({ cwd: directory, file: join(staging, file), portable: true }, ['.']);
    files.push(file);
    const hash = createHash('sha256').update(await readFile(join(staging, file)));
    return { file, digest: `sha256:${hash.digest('hex')}` };
  }

  async function image(tag: string, { file, digest }: Layer, config: object): Promise<object> {
    const Config = `${basename(tag).replace(':', '-')}.json`;
    const description = {
      architecture: 'amd64',
      os: 'linux',
      config: { Env: ['PATH=/bin'], ...config },
      rootfs: { type: 'layers', diff_ids: [digest] },
    };
    await writeFile(join(staging, Config), JSON.stringify(description));
    files.push(Config);
    return { Config, RepoTags: [tag], Layers: [file] };
  }

  await rm(staging, { recursive: true, force: true });
  const shell = await layer('busybox', (directory) => addBusybox(directory, busybox));
  const manifest = [
    await image('localhost/busybox:1', shell, { Cmd: ['sh'] }),
    await image(PAUSE_IMAGE, shell, { Entrypoint: ['sleep', '2147483647'] }),
  ];
  if (root) {
    const updraft = await layer('updraft', async (directory) => {
      await addNode(directory);
      await addUpdraft(join(directory, 'app'), root);
    });
    manifest.push(
      await image(`${UPDRAFT_IMAGE.repository}:${UPDRAFT_IMAGE.tag}`, updraft, {
        Entrypoint: ['node', '/app/dist/server/main.js'],
        User: '65532:65532',
      }),
    );
  }
  await writeFile(join(staging, 'manifest.json'), JSON.stringify(manifest));
  await createTar({ cwd: staging, file: archive, portable: true }, ['manifest.json', ...files]);
  await rm(staging, { recursive: true });
}

interface Layer {
  readonly file: string;
  readonly digest: string;
}

async function addBusybox(directory: string, busybox: string): Promise<void> {
  for (const name of ['bin', 'mnt', 'tmp']) await mkdir(join(directory, name));
  await copyFile(busybox, join(directory, 'bin/busybox'));
  const applets = (await run(busybox, ['--list'])).stdout.split('\n');
  for (const applet of applets.filter((name) => name && name !== 'busybox')) {
    await symlink('busybox', join(directory, 'bin', applet));
  }
}

/** The Node.js that runs this process, with the shared libraries that it has here. */
async function addNode(directory: string): Promise<void> {
  await cp(process.execPath, join(directory, 'bin/node'));
  const { stdout } = await run('ldd', [process.execPath]);
  for (const [, arrow, library = ''] of stdout.matchAll(/(=> )?(\/.+) \(0x/g)) {
    // The loader must keep its path. It finds the libraries, which ldd lists after an arrow, in /lib.
    const place = arrow ? join('lib', basename(library)) : library;
    await cp(library, join(directory, place), { dereference: true });
  }
}

async function addUpdraft(directory: string, root: string): Promise<void> {
  const isCode = async (path: string): Promise<boolean> =>
    (await stat(path)).isDirectory() || /\.([cm]?js|json|proto)$/.test(path);
  await cp(join(root, 'package.json'), join(directory, 'package.json'));
  await cp(join(root, 'dist'), join(directory, 'dist'), { recursive: true });
  for (const dependency of dependenciesOf(root)) {
    // Where Updraft is itself installed as a dependency, its own may lie beside it.
    const place = relative(root, dependency).replace(/^(\.\.\/)+(node_modules\/)?/, 'node_modules/');
    await cp(dependency, join(directory, place), { recursive: true, dereference: true, filter: isCode });
  }
}

const packageManifest = z.object({ dependencies: z.record(z.string(), z.string()).default({}) });

/** The directory of each package that the package in `directory` needs, directly or not. */
function dependenciesOf(directory: string, found = new Set<string>()): Set<string> {
  const manifest = packageManifest.parse(JSON.parse(readFileSync(join(directory, 'package.json'), 'utf8')));
  for (const name of Object.keys(manifest.dependencies).filter((each) => !LEFT_OUT.test(each))) {
    const dependency = findPackage(name, directory);
    if (!found.has(dependency)) dependenciesOf(dependency, found.add(dependency));
  }
  return found;
}

function findPackage(name: string, from: string): string {
  const candidate = join(from, 'node_modules', name);
  if (existsSync(candidate)) return candidate;
  if (dirname(from) === from) throw new Error(`the package ${name} is not installed`);
  return findPackage(name, dirname(from));
}
