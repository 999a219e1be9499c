import { execFile } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { parse, parseAllDocuments } from 'yaml';
import { resolveHelm } from '../../lib/sandbox/binaries/helm.ts';
import { NAMESPACE } from '../../lib/sandbox/webhooks.ts';

export const CHART = fileURLToPath(new URL('../../deploy/chart', import.meta.url));

/** Throws if helm fails. It knows of no cluster but the one in `kubeconfig`. */
export async function helm(args: string[], { values = {}, kubeconfig = '/dev/null' } = {}) {
  const set = Object.entries(values).map(([key, value]) => `--set-json=${key}=${JSON.stringify(value)}`);
  const flags = [`--namespace=${NAMESPACE}`, `--kubeconfig=${kubeconfig}`, ...set];
  return promisify(execFile)(await resolveHelm(), [...args, ...flags], { maxBuffer: Infinity });
}

export async function render(values = {}, flags: string[] = []) {
  const { stdout } = await helm(['template', 'updraft', CHART, ...flags], {
    values: { clusterName: 'lab', 'image.repository': 'updraft', ...values },
  });
  const objects = parseAllDocuments(stdout).flatMap((document) => document.toJS() ?? []);
  const find = (kind, name = 'updraft') =>
    objects.find((each) => each.kind === kind && each.metadata.name === name);
  return { text: stdout, objects, find };
}

/** Writes a kubeconfig for one of the chart's ServiceAccounts, and returns its path. */
export async function kubeconfigOf(sandbox, account = 'updraft') {
  const { code, stdout, stderr } = await sandbox.kubectl(['-n', NAMESPACE, 'create', 'token', account]);
  if (code !== 0) throw new Error(stderr);
  const config = parse(readFileSync(sandbox.kubeconfig, 'utf8'));
  config.users[0].user = { token: stdout.trim() };
  const file = join(sandbox.dir, `${account}.kubeconfig`);
  writeFileSync(file, JSON.stringify(config));
  return file;
}
