import { execFile } from 'node:child_process';
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { DUMP_COMMAND } from '../../lib/tools/diff/dump.ts';
import { catalog, deployment, instanceType, nodeClass, pool } from '../support/builders.ts';
import { UPDRAFT } from '../support/sandbox.ts';
import { useSandbox } from '../support/shared-sandbox.ts';

let sandbox, fleet;
useSandbox({}, (started) => ({ sandbox, fleet } = started));

const manifests = (image) => [
  catalog([instanceType('small', { cpu: 2, memory: '8Gi' })]),
  nodeClass({ image }),
  pool('web', { limits: { nodes: 10 } }),
  deployment('web', 2, { cpu: '1500m' }),
];

function diff(args, objects) {
  return new Promise((resolve) => {
    const child = execFile(process.execPath, [UPDRAFT, 'diff', '-f', '-', ...args], (error, stdout, stderr) =>
      resolve({ code: error?.code ?? 0, stdout, stderr }),
    );
    child.stdin.end(JSON.stringify({ apiVersion: 'v1', kind: 'List', items: objects }));
  });
}

async function saved(name, text) {
  const file = join(sandbox.plane.dir, name);
  await writeFile(file, text);
  return file;
}

/** A kubeconfig with the role that the manual gives, which can only read. */
async function readOnlyKubeconfig() {
  const page = await readFile(new URL('../../docs/diff.md', import.meta.url), 'utf8');
  const role = parse(/```yaml\n(apiVersion: rbac[^`]+)```/.exec(page)[1]);
  expect(
    role.rules.flatMap(({ verbs }) => verbs).filter((verb) => !['get', 'list', 'watch'].includes(verb)),
  ).toEqual([]);
  await sandbox.apply(role);
  await sandbox.kubectl(['create', 'serviceaccount', 'reviewer']);
  await sandbox.kubectl([
    'create',
    'clusterrolebinding',
    'reviewer',
    `--clusterrole=${role.metadata.name}`,
    '--serviceaccount=default:reviewer',
  ]);
  const token = (await sandbox.kubectl(['create', 'token', 'reviewer'])).stdout.trim();
  const config = parse(await readFile(sandbox.plane.kubeconfig, 'utf8'));
  return saved(
    'reviewer.json',
    JSON.stringify({ ...config, users: config.users.map(({ name }) => ({ name, user: { token } })) }),
  );
}

test('a dry run, a read-only diff, a dump and the apply itself all give one count', async () => {
  await sandbox.apply(manifests('v1'));
  await fleet.running('web', 2);
  await fleet.initialized(2);
  const COUNT = 'replaces 2 nodes, evicts 2 pods';
  expect((await sandbox.kubectl(['apply', '--dry-run=server', '-f', '-'], manifests('v2'))).stderr).toContain(
    COUNT,
  );
  expect((await sandbox.kubectl(['label', 'simulatednodeclass', 'lab', 'owner=me'])).stderr).toBe('');

  const kubeconfig = await readOnlyKubeconfig();
  const get = DUMP_COMMAND.split(' ').slice(1, -1);
  const dump = await saved(
    'dump.yaml',
    (await sandbox.kubectl([...get, 'yaml', '--kubeconfig', kubeconfig])).stdout,
  );
  const partial = await saved(
    'partial.json',
    (await sandbox.kubectl(['get', 'nodes,pods', '-A', '-o', 'json'])).stdout,
  );
  const [live, dumped, unchanged, lacking] = await Promise.all([
    diff(['--kubeconfig', kubeconfig, '-o', 'json'], manifests('v2')),
    diff(['--dump', dump], manifests('v2')),
    diff(['--kubeconfig', kubeconfig], manifests('v1')),
    diff(['--dump', partial], manifests('v2')),
  ]);
  expect(live).toMatchObject({ code: 3, stderr: '' });
  expect(JSON.parse(live.stdout)).toMatchObject({
    replaced: ['web-1', 'web-2'].map((claim) => ({ claim, reason: 'its node class has a new image' })),
    evictions: 2,
    presentHourlyCost: 2,
    hourlyCost: 2,
    unplaced: [],
  });
  expect(dumped).toMatchObject({ code: 3, stdout: expect.stringContaining(COUNT) });
  expect(unchanged).toMatchObject({ code: 0, stdout: expect.stringContaining('replaces no node') });
  expect(lacking).toMatchObject({ code: 2, stderr: expect.stringContaining(DUMP_COMMAND) });

  expect((await sandbox.apply(manifests('v2'))).stderr).toContain(COUNT);
});
