// One installation, taken from shadow mode to `helm uninstall`: the tests run in order.
import { execFile } from 'node:child_process';
import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { connect as dial, createServer } from 'node:net';
import { join } from 'node:path';
import { connect as dialTls } from 'node:tls';
import { promisify } from 'node:util';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { ROTATE_AUTHORITY } from '../../certs/keeper.ts';
import { pauseSpec } from '../../lib/admission/balloon-pod.ts';
import { ConfigMaps, Deployments, Pods, Secrets } from '../../lib/kube/builtin-types.ts';
import { fencePod } from '../../lib/model/fence.ts';
import { nodeRecord } from '../../lib/model/node-record.ts';
import { systemClock } from '../../lib/runtime/clock.ts';
import { versionOf } from '../../lib/sandbox/binaries/search.ts';
import { startChild } from '../../lib/sandbox/child.ts';
import { freePort, LOOPBACK, probe } from '../../lib/sandbox/loopback.ts';
import { NAMESPACE as namespace } from '../../lib/sandbox/webhooks.ts';
import * as build from '../support/builders.ts';
import { CHART, helm, kubeconfigOf } from '../support/chart.ts';
import { fleetOf } from '../support/fleet.ts';
import { startSandbox, UPDRAFT } from '../support/sandbox.ts';
import { until } from '../support/wait.ts';

const SERVICE = `updraft.${namespace}.svc`;
const SEAT = 'example.com/seat';
const decode = (base64) => Buffer.from(base64, 'base64').toString();
const LAB = [
  build.catalog([build.instanceType('small', { cpu: 2, memory: '8Gi' })]),
  build.nodeClass(),
  build.pool('default', { disruption: { consolidateAfter: '1s', budgets: [{ nodes: '100%' }] } }),
];
// The sandbox has applied the CRDs and the PriorityClass already.
const TAKE_OVER = ['--take-ownership', '--force-conflicts'];
const children = [];
let sandbox, fleet, values, replicas, deniedAtStart;

async function kubectl(...args) {
  const { code, stdout, stderr } = await sandbox.kubectl([`--namespace=${namespace}`, ...args]);
  if (code !== 0) throw new Error(stderr);
  return stdout.trim();
}

const install = (flags = [], changes = {}) =>
  helm(['upgrade', '--install', ...flags, 'updraft', CHART], {
    values: { ...values, ...changes },
    kubeconfig: sandbox.kubeconfig,
  });

/** The API server's own count, which includes the refusals that a client keeps quiet about. */
async function denied() {
  const metrics = await kubectl('get', '--raw=/metrics');
  expect(metrics).toContain('authorization_attempts_total{result="allowed"}');
  return metrics.match(/^authorization_attempts_total\{result="(?!allowed).*/gm);
}

/** The result of each of the doctor's checks. It throws if the doctor exits with a failure. */
async function doctor(kubeconfig) {
  const args = [UPDRAFT, 'doctor', '-o', 'json', '--kubeconfig', kubeconfig];
  const { findings } = JSON.parse((await promisify(execFile)(process.execPath, args)).stdout);
  return Object.fromEntries(findings.map(({ check, result }) => [check, result]));
}

function run(name, command, args) {
  const child = startChild({ name, command, args, logFile: join(sandbox.dir, `${name}.log`) }, systemClock);
  children.push(child);
  return child;
}

async function startReplica(name, kubeconfig, ...more) {
  const { spec } = await sandbox.client.get(Deployments, { namespace, name: 'updraft' });
  const [port, health] = [await freePort(), await freePort()];
  const local = [
    `--kubeconfig=${kubeconfig}`,
    `--host=${LOOPBACK}`,
    `--port=${port}`,
    `--health-port=${health}`,
    ...more,
  ];
  const child = run(name, process.execPath, [UPDRAFT, ...spec.template.spec.containers[0].args, ...local]);
  await child.ready(async () => (await probe(`http://${LOOPBACK}:${health}/readyz`)) !== undefined);
  return { port, health, child };
}

/** The chart's scheduler, with its Secret as files, and one replica's address in place of the Service's. */
async function startScheduler() {
  const { data } = await until('its Secret', () =>
    sandbox.client.get(Secrets, { namespace, name: 'updraft-scheduler-tls' }),
  );
  expect(Object.keys(data).sort()).toEqual(['ca.crt', 'tls.crt', 'tls.key']);
  for (const [name, content] of Object.entries(data)) writeFileSync(join(sandbox.dir, name), decode(content));
  const stored = await sandbox.client.get(ConfigMaps, { namespace, name: 'updraft-scheduler' });
  const config = parse(stored.data['config.yaml'].replaceAll('/etc/updraft/tls', sandbox.dir));
  config.clientConnection = { kubeconfig: await kubeconfigOf(sandbox, 'updraft-scheduler') };
  config.extenders[0].urlPrefix = `https://${LOOPBACK}:${replicas[0].port}/scheduler`;
  config.extenders[0].tlsConfig.serverName = SERVICE;
  const file = join(sandbox.dir, 'second-scheduler.json');
  writeFileSync(file, JSON.stringify(config));

  const { spec } = await sandbox.client.get(Deployments, { namespace, name: 'updraft-scheduler' });
  const [{ image, readinessProbe, livenessProbe }] = spec.template.spec.containers;
  const program = sandbox.plane.binaries['kube-scheduler'];
  expect(image).toBe(`registry.k8s.io/kube-scheduler:v${await versionOf(program)}`);
  const port = await freePort();
  const child = run('second-scheduler', program, [
    `--config=${file}`,
    `--bind-address=${LOOPBACK}`,
    `--secure-port=${port}`,
    `--authentication-kubeconfig=${config.clientConnection.kubeconfig}`,
    `--authorization-kubeconfig=${config.clientConnection.kubeconfig}`,
  ]);
  // Like a kubelet, this sends no credentials and takes the scheduler's self-signed certificate.
  const ask = (path) => probe(`https://${LOOPBACK}:${port}${path}`, { rejectUnauthorized: false });
  for (const { httpGet } of [readinessProbe, livenessProbe])
    await child.ready(async () => (await ask(httpGet.path)) === 'ok');
}

/** Stands in for kube-proxy on the Service's address, which the sandbox keeps on loopback. */
async function startService() {
  const host = await kubectl('get', 'service', 'updraft', '-o=jsonpath={.spec.clusterIP}');
  expect(host).toMatch(/^127\./);
  const open = new Set();
  let turn = 0;
  const server = createServer((caller) => {
    const replica = dial(replicas[turn++ % replicas.length].port, LOOPBACK);
    open.add(caller);
    caller.on('close', () => (open.delete(caller), replica.destroy()));
    for (const socket of [caller, replica]) socket.on('error', () => caller.destroy());
    caller.pipe(replica).pipe(caller);
  });
  await once(server.listen(values['service.port'], host), 'listening');
  /** Makes the next call shake hands afresh, with the other replica. */
  const hangUp = () =>
    Promise.all([...open].map((caller) => new Promise((done) => caller.end().on('close', done))));
  onTestFinished(() => (server.close(), hangUp()));
  return hangUp;
}

async function servedBy({ port }, ca) {
  const socket = dialTls({ host: LOOPBACK, port, servername: SERVICE, ca });
  await once(socket, 'secureConnect');
  const { fingerprint256 } = socket.getPeerCertificate();
  socket.destroy();
  return fingerprint256;
}

beforeAll(async () => {
  sandbox = await startSandbox({ serve: false, webhook: false, extender: false });
  fleet = fleetOf(sandbox);
  await sandbox.client.delete(Secrets, { namespace, name: 'updraft-tls' });
  values = {
    clusterName: 'sandbox',
    'image.repository': 'updraft',
    'service.port': await freePort(),
    'scheduler.enabled': true,
    'clusterApi.enabled': true,
    // The test runs the failsafe itself, so its schedule never comes.
    'failsafe.schedule': '0 0 30 2 *',
  };
  await kubectl('label', 'namespace', namespace, 'pod-security.kubernetes.io/enforce=restricted');
});
afterAll(async () => {
  await Promise.all(children.map((child) => child.stop('SIGKILL')));
  await sandbox?.stop();
});

test('in shadow mode it plans 10 pending pods with no request refused, and doctor finds it sound', async () => {
  await install(TAKE_OVER, { shadow: true });
  await sandbox.apply([...LAB, ...build.pods('app', 10, { cpu: 1 })]);
  const [before, kubeconfig] = [await denied(), await kubeconfigOf(sandbox)];
  const token = decode(await kubectl('get', 'secret', 'updraft-shadow', '-o=jsonpath={.data.token}'));
  const tokenFile = join(sandbox.dir, 'shadow-token');
  writeFileSync(tokenFile, token);
  const { health, child } = await startReplica('shadow', kubeconfig, `--shadow-token-file=${tokenFile}`);
  const report = async () => (await fetch(`http://${LOOPBACK}:${health}/shadow?token=${token}`)).json();
  const planned = await until('a plan', report, ({ stillPending }) => stillPending === 10);
  expect(planned.updraft).toMatchObject({ count: 5, hourlyCost: 5 });
  expect(planned.updraft.nodes.flatMap(({ pods }) => pods)).toContain('default/app-0');
  await child.stop('SIGTERM');
  expect([await denied(), await fleet.claims()]).toEqual([before, []]);

  const [asAdmin, asItself] = await Promise.all([doctor(sandbox.kubeconfig), doctor(kubeconfig)]);
  expect(asAdmin).toEqual({ crds: 'ok', permissions: 'ok', pools: 'ok', overlays: 'ok' });
  expect(asItself).toMatchObject({ crds: 'ok', pools: 'ok', overlays: 'ok' });
  await kubectl('delete', 'pods', '--all', '--namespace=default');
});

test('upgraded to a full installation, its pods meet the restricted Pod Security Standard', async () => {
  await install(TAKE_OVER);
  deniedAtStart = await denied();
  const kubeconfig = await kubeconfigOf(sandbox);
  replicas = await Promise.all(['first', 'second'].map((name) => startReplica(name, kubeconfig)));
  await startScheduler();
  const list = () => sandbox.client.list(Pods, { namespace });
  const pods = await until('all its pods', list, (all) => all.length >= 4);
  const accounts = new Set(pods.map(({ spec }) => spec.serviceAccountName));
  expect(accounts).toEqual(new Set(['updraft', 'updraft-scheduler']));
});

test("launching, balloons, advertising, drift and consolidation need no more than the chart's roles", async () => {
  await startService();
  const optIn = { nodeSelector: { 'updraft.dev/managed': 'true' }, schedulerName: 'updraft' };
  await sandbox.apply([
    build.overlay('seats', { capacity: { [SEAT]: 2 }, advertise: [SEAT] }),
    // No overlay here caps anything, so the pod brings the extender's mark itself.
    build.deployment('web', 1, { cpu: 1, [SEAT]: 1, 'updraft.dev/extender': 0 }, optIn),
  ]);
  await fleet.running('web', 1);
  const binders = ['get', 'events', '--namespace=default', '--field-selector=reason=Scheduled'];
  await until(
    'the second scheduler to report its binding',
    () => kubectl(...binders, '-o=jsonpath={.items[*].reportingComponent}'),
    (names) => names.split(' ').includes('updraft'),
  );
  await sandbox.apply([
    build.nodeClass({ image: 'patched' }),
    build.overlay('seats', { capacity: { [SEAT]: 3 }, advertise: [SEAT] }),
  ]);
  await fleet.event('Drifted');
  await until('the old node to drain', fleet.claims, (all) =>
    all.every(({ metadata }) => metadata.name !== 'default-1'),
  );
  await sandbox.apply(build.balloon('room', 1, { cpu: 2 }));
  await fleet.initialized(2);
  await kubectl('delete', 'balloons.updraft.dev', 'room', '--namespace=default');
  await fleet.initialized(1);
  await fleet.running('web', 1);

  const metrics = await (await fetch(`http://${LOOPBACK}:${replicas[0].health}/metrics`)).text();
  expect(metrics).toContain('updraft_http_requests_total{route="/scheduler/filter",code="200"}');
  expect(children.flatMap((child) => child.output().match(/.*is forbidden.*/g) ?? [])).toEqual([]);
  expect(await denied()).toEqual(deniedAtStart);
});

test("under the chart's roles, the history, the evicted pod and the bill tell what happened", async () => {
  const kubeconfig = `--kubeconfig=${await kubeconfigOf(sandbox)}`;
  const updraft = async (...args) =>
    (await promisify(execFile)(process.execPath, [UPDRAFT, ...args, kubeconfig])).stdout;
  const { entries, warnings, completeSince } = JSON.parse(
    await updraft('history', 'default-1', '--output=json'),
  );
  expect([warnings, completeSince]).toEqual([[], expect.any(String)]);
  expect(entries).toMatchObject([
    { event: 'launch', reason: 'PendingPods', hourlyPrice: 1 },
    { event: 'removal', reason: 'Drifted', evictedPods: [expect.stringContaining('default/web-')] },
  ]);
  await fleet.event('Evicted', new RegExp(`node ${entries[1].node}. Drifted: `));
  expect(await updraft('status', '--by=app')).toMatch(/^web +1 +\$0\.\d{4}\/h/m);
  const scrapes = replicas.map(async ({ health }) =>
    (await fetch(`http://${LOOPBACK}:${health}/metrics`)).text(),
  );
  const counting = (await Promise.all(scrapes)).map((text) => text.includes('updraft_cost_dollars_total{'));
  expect(counting.filter(Boolean)).toHaveLength(1);
});

test('no call fails while two replicas change their authority and the chart is applied again', async () => {
  const hangUp = await startService();
  const secret = async () => (await sandbox.client.get(Secrets, { namespace, name: 'updraft-tls' })).data;
  const gated = build.pod('probe', { [SEAT]: 1 }, { schedulingGates: [{ name: 'example.com/never' }] });
  // The webhook fails open, so only its toleration shows that a call got through.
  async function call() {
    const { spec } = await sandbox.client.create(Pods, {
      ...gated,
      metadata: { namespace: 'default', generateName: 'probe-' },
    });
    await hangUp();
    return spec.tolerations.some(({ key }) => key === SEAT);
  }
  await until('a first call', call);
  const before = await secret();
  const outcomes = [];
  let rotated = false;
  const calling = until('the rotation', async () => (outcomes.push(await call()), rotated), {
    timeout: 200_000,
  });

  await kubectl('annotate', 'secret', 'updraft-tls', `${ROTATE_AUTHORITY}=switch`);
  await install();
  const after = await until('a new authority', secret, (data) => data['ca.key'] !== before['ca.key']);
  const { fingerprint256 } = new X509Certificate(decode(after['tls.crt']));
  for (const replica of replicas)
    await until(
      'the new certificate',
      async () => (await servedBy(replica, decode(after['ca.crt']))) === fingerprint256,
    );
  await expect(servedBy(replicas[0], decode(before['ca.crt']))).rejects.toThrow('self-signed certificate');
  const enough = outcomes.length + 10;
  await until('ten more calls', () => outcomes.length >= enough);
  rotated = true;
  await calling;
  expect(outcomes.filter((reached) => !reached)).toEqual([]);
  expect(await denied()).toEqual(deniedAtStart);
});

test('it may read what boot data needs, and no Secret elsewhere', async () => {
  const may = async (...what) =>
    (
      await sandbox.kubectl([
        'auth',
        'can-i',
        `--as=system:serviceaccount:${namespace}:updraft`,
        'get',
        ...what,
      ])
    ).stdout.trim();
  expect(await may('configmaps/cluster-info', '--namespace=kube-public')).toBe('yes');
  expect(await may('endpointslices/kubernetes', '--namespace=default')).toBe('yes');
  // kubectl cannot ask about a kind that the server lacks, and ServiceCIDR came in 1.33.
  const resourceAttributes = {
    verb: 'get',
    group: 'networking.k8s.io',
    resource: 'servicecidrs',
    name: 'kubernetes',
  };
  const { stdout } = await sandbox.kubectl(['create', '--filename=-', '-o=jsonpath={.status.allowed}'], {
    apiVersion: 'authorization.k8s.io/v1',
    kind: 'SubjectAccessReview',
    spec: { user: `system:serviceaccount:${namespace}:updraft`, resourceAttributes },
  });
  expect(stdout).toBe('true');
  expect(await may('secrets', '--namespace=default')).toBe('no');
});

test("doctor passes it, also under the chart's ServiceAccount", async () => {
  await startService();
  // Its pods have no node to run on here, which the extender's check would report.
  await kubectl('scale', 'deployment', 'updraft-scheduler', '--replicas=0');
  const [asAdmin, asItself] = await Promise.all([
    doctor(sandbox.kubeconfig),
    kubeconfigOf(sandbox).then(doctor),
  ]);
  expect(Object.entries(asAdmin).filter(([, result]) => result !== 'ok')).toEqual([['extender', 'unknown']]);
  expect(asItself).toEqual({
    ...asAdmin,
    permissions: 'unknown',
    'validating-webhook': 'unknown',
    autoscalers: 'unknown',
  });
});

test('an upgrade may not rename a cluster that has machines', async () => {
  await expect(install([], { clusterName: 'other' })).rejects.toThrow('Keep clusterName=sandbox');
});

/** Runs the container of one of the chart's Jobs under its ServiceAccount, with `more` flags. */
async function runJobPod({ spec }, ...more) {
  const kubeconfig = await kubeconfigOf(sandbox, spec.serviceAccountName);
  const args = [UPDRAFT, ...spec.containers[0].args, `--kubeconfig=${kubeconfig}`, ...more];
  return (await promisify(execFile)(process.execPath, args)).stdout;
}

const podOf = async (account) =>
  (await sandbox.client.list(Pods, { namespace })).find(({ spec }) => spec.serviceAccountName === account);

/** Leaves on the node what a crash in a drain may. The result reads what is left of that. */
async function closeNode() {
  const [node] = await fleet.nodes();
  const taints = ['held', 'planned', 'disrupted', 'unregistered'].map(
    (key) => `updraft.dev/${key}=x:NoSchedule`,
  );
  await kubectl(
    'taint',
    'node',
    node.metadata.name,
    '--overwrite',
    ...taints,
    'updraft.dev/retiring:PreferNoSchedule',
    'updraft.dev/of-a-pool=x:NoSchedule',
  );
  await sandbox.client.create(Pods, fencePod(nodeRecord(node), namespace, pauseSpec('fence', {})));
  return async () => ({
    taints: (await fleet.nodes())[0].spec.taints.map(({ key }) => key),
    fences: await sandbox.client.list(Pods, { namespace, labelSelector: 'updraft.dev/fence' }),
  });
}
const OPEN = { taints: ['updraft.dev/of-a-pool'], fences: [] };

test('the failsafe opens the nodes only once no replica runs', async () => {
  await kubectl('create', 'job', 'now', '--from=cronjob/updraft-failsafe');
  const pod = await until(
    'its pod to be bound',
    () => podOf('updraft-failsafe'),
    (each) => each?.spec.nodeName,
  );
  expect(await runJobPod(pod)).toContain('so no node was opened');
  await Promise.all(replicas.map(({ child }) => child.stop('SIGKILL')));
  const left = await closeNode();
  expect(await runJobPod(pod, '--silence=1s', '--wait=30s')).toContain('Opened');
  expect(await left()).toEqual(OPEN);
});

test('helm uninstall opens the nodes and ends no machine, and a CRD goes only once it is unlocked', async () => {
  const uids = async () =>
    [...(await fleet.machines()), ...(await fleet.claims()), ...(await fleet.nodes())].map(
      ({ metadata }) => metadata.deletionTimestamp ?? metadata.uid,
    );
  const before = await uids();
  expect(before).toHaveLength(3);
  const left = await closeNode();
  const uninstalling = helm(['uninstall', 'updraft'], { kubeconfig: sandbox.kubeconfig });
  const hook = await until("the hook's pod", () => podOf('updraft-uninstall'));
  await runJobPod(hook, '--silence=1s');
  expect(await left()).toEqual(OPEN);
  await sandbox.client.patch(
    Pods,
    hook.metadata,
    { status: { phase: 'Succeeded' } },
    { subresource: 'status' },
  );
  await uninstalling;
  expect(await kubectl('get', 'clusterroles,serviceaccounts,cronjobs', '-o=name')).not.toContain('updraft');
  expect(await sandbox.client.get(Deployments, { namespace, name: 'updraft' })).toBeUndefined();
  await expect(kubectl('delete', 'crd', 'nodeclaims.updraft.dev')).rejects.toThrow('allow-deletion=true');
  await kubectl('annotate', 'crd', 'balloons.updraft.dev', 'updraft.dev/allow-deletion=true');
  await kubectl('delete', 'crd', 'balloons.updraft.dev');
  expect(await uids()).toEqual(before);
});
