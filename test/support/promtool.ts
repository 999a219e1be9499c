import { execFileSync, spawnSync } from 'node:child_process';
import {
  mkdirSync,
  mkdtempSync,
  readdirSync,
  renameSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parse } from 'yaml';
import { fillCache, findCached } from '../../lib/sandbox/binaries/cache.ts';
import { findProgram, pathDirectories } from '../../lib/sandbox/binaries/search.ts';

export const ALERTS_FILE = fileURLToPath(
  new URL('../../deploy/chart/monitoring/alerts.yaml', import.meta.url),
);
export const alertRules = () => parse(readFileSync(ALERTS_FILE, 'utf8')).groups.flatMap(({ rules }) => rules);

/**
 * Unpacks promtool from the system's package archive, which needs no root, because conda-forge's Prometheus lacks it. The
 * release of Debian fixes its version. Debian 12 has it in the package `prometheus`, and later releases in its own.
 */
async function unpackPromtool(prefix: string) {
  const cwd = join(prefix, 'apt');
  for (const dir of [join(cwd, 'partial'), join(prefix, 'bin')]) mkdirSync(dir, { recursive: true });
  const apt = (...args) =>
    execFileSync('apt-get', ['-qq', '-o', `Dir::State::Lists=${cwd}`, '-o', `Dir::Cache=${cwd}`, ...args], {
      cwd,
      stdio: 'pipe',
    });
  apt('update');
  apt('download', '?or(?exact-name(prometheus),?exact-name(promtool))');
  for (const file of readdirSync(cwd).filter((name) => name.endsWith('.deb')))
    execFileSync('dpkg-deb', ['--extract', file, 'root'], { cwd });
  renameSync(join(cwd, 'root/usr/bin/promtool'), join(prefix, 'bin/promtool'));
  rmSync(cwd, { recursive: true });
}

/** Finds promtool, and installs it if need be. */
async function resolvePromtool() {
  const { env, arch } = process;
  const found = findProgram('promtool', [env.UPDRAFT_KUBE_BIN, ...pathDirectories(env)].filter(Boolean));
  const entry = { name: `promtool-${arch}`, programs: ['promtool'], env };
  try {
    return found ?? join(findCached(entry) ?? (await fillCache(entry, unpackPromtool)), 'promtool');
  } catch (cause) {
    throw new Error('Could not get promtool with apt-get. Install Prometheus, and put promtool on PATH.', {
      cause,
    });
  }
}

/** What promtool complains of: nothing, when it is content. */
export async function promtool(...args: string[]) {
  const { status, stdout, stderr } = spawnSync(await resolvePromtool(), args, { encoding: 'utf8' });
  return status === 0 ? '' : `${stdout}${stderr}` || `promtool ended with ${status}`;
}

/** Runs these groups of promtool's unit tests against the chart's alerts. */
export async function testAlerts(tests: object[]) {
  const dir = mkdtempSync(join(tmpdir(), 'updraft-alerts-'));
  const file = join(dir, 'tests.yaml');
  writeFileSync(file, JSON.stringify({ rule_files: [ALERTS_FILE], evaluation_interval: '1m', tests }));
  return promtool('test', 'rules', file).finally(() => rmSync(dir, { recursive: true }));
}

/** Adds to a series the labels that a ServiceMonitor gives to all of a replica's. */
export function scrapedFrom(pod: string, series: string) {
  const [, name, own] = /^(\w+)(?:\{(.*)\})?$/.exec(series);
  const target = `job="updraft",namespace="updraft-system",pod="${pod}",instance="${pod}:8080"`;
  return `${name}{${own ? `${own},` : ''}${target}}`;
}
