import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { expect, onTestFinished, test } from 'vitest';
import { freePort } from '../../lib/sandbox/loopback.ts';
import { catalog, instanceType, nodeClass, pod, pods, pool } from '../support/builders.ts';
import { UPDRAFT } from '../support/sandbox.ts';
import { useSandbox } from '../support/shared-sandbox.ts';
import { until } from '../support/wait.ts';

const LAB = [catalog([instanceType('small', { cpu: 4, memory: '16Gi' })]), nodeClass(), pool()];

let sandbox, fleet;
useSandbox({}, (started) => ({ sandbox, fleet } = started));

/** The kubeconfig of a service account in Updraft's namespace that may read all but Secrets and Leases. */
async function reader(name) {
  const groups = [
    'apps',
    'batch',
    'coordination.k8s.io',
    'policy',
    'scheduling.k8s.io',
    'storage.k8s.io',
    'updraft.dev',
  ];
  const core = 'pods nodes namespaces configmaps resourcequotas persistentvolumes persistentvolumeclaims';
  const verbs = ['get', 'list', 'watch'];
  await sandbox.apply({
    apiVersion: 'rbac.authorization.k8s.io/v1',
    kind: 'ClusterRole',
    metadata: { name },
    rules: [
      { apiGroups: groups, resources: ['*'], verbs },
      { apiGroups: [''], resources: core.split(' '), verbs },
    ],
  });
  const kubectl = async (line) => (await sandbox.kubectl(line.split(' '))).stdout.trim();
  await kubectl(`-n updraft-system create serviceaccount ${name}`);
  await kubectl(
    `create clusterrolebinding ${name} --clusterrole=${name} --serviceaccount=updraft-system:${name}`,
  );
  const token = await kubectl(`-n updraft-system create token ${name}`);
  const config = JSON.parse(await kubectl('config view --flatten -o json'));
  const file = join(sandbox.plane.dir, `${name}.kubeconfig`);
  await writeFile(
    file,
    JSON.stringify({ ...config, users: [{ name: config.users[0].name, user: { token } }] }),
  );
  return file;
}

function updraft(args, kubeconfig = sandbox.plane.kubeconfig) {
  return new Promise((resolve) => {
    const all = [UPDRAFT, ...args, '--kubeconfig', kubeconfig, '-o', 'json'];
    execFile(process.execPath, all, (error, stdout, stderr) =>
      resolve({ code: error?.code ?? 0, stderr, ...JSON.parse(stdout || '{}') }),
    );
  });
}

function start(args, env = {}) {
  const child = spawn(process.execPath, [UPDRAFT, ...args], { env: { ...process.env, ...env } });
  const lines = [];
  for (const input of [child.stdout, child.stderr])
    createInterface({ input }).on('line', (line) => lines.push(line));
  onTestFinished(() => void child.kill('SIGKILL'));
  async function stop() {
    child.kill('SIGTERM');
    const [code] = await once(child, 'exit');
    return code;
  }
  return { lines, stop };
}

const results = ({ findings }) => Object.fromEntries(findings.map(({ check, result }) => [check, result]));

test('status shows the bill and says what explain does, and doctor passes a sound installation', async () => {
  const viewer = await reader('viewer');
  const watch = start(['status', '--watch', '-o', 'json', '--kubeconfig', viewer]);
  const split = start(['status', '--by', 'namespace', '--watch', '-o', 'json', '--kubeconfig', viewer]);
  await sandbox.apply([...LAB, pod('app', { cpu: 1 }), pod('huge', { memory: '80Gi' })]);
  await Promise.all([fleet.running('app', 1), fleet.initialized(1)]);

  const [explained, examined] = await Promise.all([updraft(['explain', 'huge']), updraft(['doctor'])]);
  await until('the watch to catch up', () => {
    expect(JSON.parse(watch.lines.at(-1))).toMatchObject({
      stale: false,
      pools: [{ name: 'default', hourlyCost: 1, used: 0.25, idle: 0.75 }],
      pending: [{ pod: 'default/huge', outcome: 'unplaced', message: explained.message }],
    });
    expect(JSON.parse(split.lines.at(-1))).toMatchObject({
      owners: [{ name: 'default', hourlyCost: 0.25 }],
      idle: 0.75,
    });
    return true;
  });
  expect([await watch.stop(), await split.stop()]).toEqual([0, 0]);

  expect(examined.findings.filter(({ result }) => result !== 'ok')).toMatchObject([
    { check: 'permissions', result: 'warn' },
    { check: 'extender', result: 'unknown' },
  ]);
  expect(examined.code).toBe(0);
  expect(await fleet.pods()).toHaveLength(2);
});

test('with read permission only, shadow mode plans 10 pending pods and writes nothing', async () => {
  await sandbox.stopServe();
  const [kubeconfig, port] = [await reader('shadow'), await freePort()];
  const args = ['serve', '--cluster-name', 'test', '--kubeconfig', kubeconfig, '--health-port', `${port}`];
  const shadow = start(args, { UPDRAFT_SHADOW: 'true' });
  const get = (path) => fetch(`http://127.0.0.1:${port}${path}`);
  const report = async () => (await get('/shadow')).json();
  await sandbox.apply([...LAB, ...pods('app', 10, { cpu: 1 })]);

  const planned = await until('a plan', report, ({ stillPending }) => stillPending === 10);
  expect(planned).toMatchObject({ updraft: { count: 3, hourlyCost: 3 }, cluster: { count: 0 } });
  expect(await (await get('/metrics')).text()).toContain('updraft_shadow_hourly_cost{side="updraft"} 3');
  expect([...(await fleet.claims()), ...(await fleet.machines())]).toEqual([]);
  // A write would have been refused, and logged.
  expect(shadow.lines.filter((line) => /forbidden|"level":("(warn|error)"|[45]0)/i.test(line))).toEqual([]);

  await sandbox.startServe();
  const both = await until('real nodes', report, (now) => now.stillPending === 0 && now.cluster.count === 3);
  expect(both).toMatchObject({ updraft: { hourlyCost: 3 }, cluster: { hourlyCost: 3, unpriced: 0 } });
  expect(await shadow.stop()).toBe(0);
});

test('doctor names each thing that is broken, and goes on past what it may not read', async () => {
  await sandbox.stopServe();
  const kubeconfig = await reader('updraft');
  await sandbox.kubectl(['create', 'deployment', 'other', '--image=registry.test/karpenter/controller:1']);
  await sandbox.kubectl(['delete', 'crd', 'balloons.updraft.dev']);

  const [examined, limited] = await Promise.all([updraft(['doctor']), updraft(['doctor'], kubeconfig)]);
  expect(examined.code).toBe(1);
  expect(results(examined)).toMatchObject({
    crds: 'fail',
    permissions: 'fail',
    leader: 'fail',
    'mutating-webhook': 'fail',
    'validating-webhook': 'fail',
    certificates: 'ok',
    autoscalers: 'warn',
  });
  const { message } = examined.findings.find(({ check }) => check === 'permissions');
  expect(message).toContain('create, patch, delete nodeclaims.updraft.dev');
  expect(message).not.toMatch(/watch (pods|nodes|nodeclaims)/);
  expect(results(limited)).toMatchObject({ crds: 'unknown', certificates: 'unknown', overlays: 'ok' });
});
