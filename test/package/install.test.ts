// Installs for real, so it needs a registry. Each way starts from the last commit.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, it, onTestFinished } from 'vitest';
import { resolveKubeBinaries } from '../../lib/sandbox/binaries/kubernetes.ts';
import { DUMP_COMMAND } from '../../lib/tools/diff/dump.ts';
import { run, scratchFolder, shellEnvironment } from '../support/package.ts';
import { ROOT } from '../support/pages.ts';
import { until } from '../support/wait.ts';

const { version } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
const GIT_URL = `git+${pathToFileURL(join(ROOT, '.git')).href}`;
const INSTALL = ['install', '--no-audit', '--no-fund', '--prefer-offline'];

async function clone() {
  const folder = scratchFolder();
  await run(folder, 'git', 'clone', '--quiet', ROOT, '.');
  return folder;
}

/** Runs a command until the test ends. The result waits for it to print something, and gives that. */
function start(cwd, bin, ...args) {
  const child = spawn(bin, args, { cwd, env: { ...shellEnvironment(), NO_COLOR: '1' } });
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => (output += chunk));
  const ended = once(child, 'close');
  onTestFinished(async () => {
    child.kill('SIGINT');
    await ended;
  });
  return async (pattern) => {
    const isDone = (text) => pattern.test(text) || child.exitCode !== null;
    expect(await until(String(pattern), () => output, isDone, { timeout: 600_000 })).toMatch(pattern);
    return pattern.exec(output)[0];
  };
}

async function expectLivePage(cwd, bin, kubeconfig) {
  const address = await start(cwd, bin, 'status', '--web', '--kubeconfig', kubeconfig)(/http:\S+(?=\n)/);
  async function get(path) {
    const response = await fetch(address + path);
    expect(response.status, path).toBe(200);
    return response.text();
  }
  const links = [...(await get('')).matchAll(/(?:src|href)="(.*?)"/g)].map(([, link]) => link);
  expect(links).toEqual(expect.arrayContaining(['style.css', 'live.js']));
  const imports = [...(await get('live.js')).matchAll(/from ['"]\.\/(.*?)['"]/g)].map(([, name]) => name);
  for (const path of [...links, ...imports]) expect(await get(path)).not.toBe('');
  expect(await get('update')).toContain('fuse-1');
}

async function expectDiff(cwd, bin, kubeconfig, example) {
  const { kubectl } = await resolveKubeBinaries({});
  const flags = [`--kubeconfig=${kubeconfig}`, `--cache-dir=${join(cwd, 'cache')}`];
  writeFileSync(
    join(cwd, 'dump.json'),
    await run(cwd, kubectl, ...DUMP_COMMAND.split(' ').slice(1), ...flags),
  );
  const diff = (file) => run(cwd, bin, 'diff', '--dump', 'dump.json', '-f', file, '-o', 'json');
  expect(JSON.parse(await diff(example)).replaced).toEqual([]);

  writeFileSync(
    join(cwd, 'edited.yaml'),
    readFileSync(example, 'utf8').replace('bootDelay:', 'image: next\n  bootDelay:'),
  );
  const { code, stdout } = await diff('edited.yaml').catch((error) => error);
  expect(code).toBe(3);
  expect(JSON.parse(stdout).replaced).not.toEqual([]);
}

async function expectToWork(bin, installed) {
  const elsewhere = scratchFolder();
  expect(await run(elsewhere, bin, '--version')).toBe(`${version}\n`);
  // This one loads a cloud's SDK.
  for (const example of ['sliced-gpus.yaml', 'azure/offline.yaml']) {
    const plan = await run(elsewhere, bin, 'plan', '-f', join(installed, 'examples', example));
    expect(plan).toMatch(/Placed (\d+) of \1 pods?\./);
  }
  const fuse = join(installed, 'examples/fuse.yaml');
  expect(await run(elsewhere, bin, 'plan', '-f', fuse, '-o', 'html')).toMatch(/^<!doctype html>.*fuse-1/is);

  // With its page, the demo leaves its cluster running for the other commands.
  const demo = start(elsewhere, bin, 'demo', '--web', '--timeout', '10m');
  const kubeconfig = await demo(/(?<=--kubeconfig )\S+(?= scale)/);
  await expectLivePage(elsewhere, bin, kubeconfig);
  await expectDiff(elsewhere, bin, kubeconfig, fuse);
}

it('works when installed globally from npm pack', async () => {
  const [source, prefix] = [await clone(), scratchFolder()];
  await run(source, 'npm', 'pack');
  await run(
    prefix,
    'npm',
    ...INSTALL,
    '--global',
    '--prefix',
    prefix,
    join(source, `updraft-${version}.tgz`),
  );
  await expectToWork(join(prefix, 'bin/updraft'), join(prefix, 'lib/node_modules/updraft'));
});

it('works when installed from a git URL', async () => {
  const project = scratchFolder();
  writeFileSync(join(project, 'package.json'), '{}');
  await run(project, 'npm', ...INSTALL, GIT_URL);
  await expectToWork(join(project, 'node_modules/.bin/updraft'), join(project, 'node_modules/updraft'));
});

it('runs the demo from a fresh clone with one command', async () => {
  expect(await run(await clone(), 'npm', 'run', 'demo', '--', '--timeout', '10m')).toContain('fuse');
});
