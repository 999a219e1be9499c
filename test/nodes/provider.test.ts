import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { NodeClaims } from '../../lib/api/node-claim.ts';
import { QemuNodeClasses } from '../../lib/api/qemu-node-class.ts';
import { Nodes } from '../../lib/kube/builtin-types.ts';
import { HostClient } from '../../lib/providers/qemu/host-api.ts';
import { startQemuHost } from '../../lib/providers/qemu/host.ts';
import { QemuProvider } from '../../lib/providers/qemu/provider.ts';
import { systemClock } from '../../lib/runtime/clock.ts';
import { createLogger } from '../../lib/runtime/logger.ts';
import { catalog, instanceType, parsed, pod, pool } from '../support/builders.ts';
import { startTestControlPlane } from '../support/control-plane.ts';
import { providerContract } from '../support/provider-contract.ts';
import { JOIN_TOKEN, QEMU_TYPES, qemuClass, qemuEnvironment, qemuRequest } from '../support/qemu.ts';
import { startSandbox } from '../support/sandbox.ts';
import { until } from '../support/wait.ts';
import { makeImage } from './guest.ts';

const MEMORY_MIB = 8192;
const UNINITIALIZED = { key: 'node.cloudprovider.kubernetes.io/uninitialized', effect: 'NoSchedule' };

let plane, root, dir, settings, host;

const startHost = (client = plane.client) =>
  startQemuHost({ ...settings, client, clock: systemClock, logger: createLogger('silent') });

beforeAll(async () => {
  plane = await startTestControlPlane();
  // The path is too long for a socket, and has what QEMU and the shell would take apart.
  root = join(plane.dir, `it's a, b=$c ${'long'.repeat(30)}`);
  mkdirSync(root);
  dir = join(root, 'qemu');
  const containerImages = join(root, 'images.tar');
  writeFileSync(containerImages, Buffer.alloc(10_240));
  const apiServerPort = Number(new URL(plane.client.server).port);
  settings = {
    dir,
    image: makeImage(join(root, 'image')),
    containerImages,
    apiServerPort,
    memoryMiB: MEMORY_MIB,
  };
});
afterAll(() => plane.stop());
beforeEach(async () => {
  host = await startHost();
});
afterEach(() => host.stop());

const provider = (cluster = 'ours') => new QemuProvider(qemuEnvironment(cluster), { qemuDir: dir });
const nameOf = (providerId) => providerId.split('/').at(-1);
const fileOf = (name, file) => join(dir, 'machines', name, file);
const directories = () => readdirSync(join(dir, 'machines'));
const pidOf = (name) => Number(readFileSync(fileOf(name, 'qemu.pid'), 'utf8'));

/** Asks the kernel for the processes that have the machine's name as an argument. */
function processesOf(name) {
  return readdirSync('/proc').filter((pid) => {
    try {
      return /^\d+$/.test(pid) && readFileSync(`/proc/${pid}/cmdline`, 'utf8').split('\0').includes(name);
    } catch {
      return false;
    }
  });
}

async function launch(request = qemuRequest()) {
  const outcome = await provider().launch(request);
  expect(outcome).toMatchObject({ kind: 'launched' });
  return nameOf(outcome.providerId);
}

/** Runs a module in a process of its own, with the built `lib` and these values in scope. */
function inProcess(values, code) {
  const scope = { ...values, lib: new URL('../../dist/lib', import.meta.url).href };
  const script = `const { ${Object.keys(scope).join(', ')} } = JSON.parse(process.env.SCOPE); ${code}`;
  const child = spawn(process.execPath, ['--input-type=module', '-e', script], {
    env: { ...process.env, SCOPE: JSON.stringify(scope) },
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  return child;
}

providerContract('QEMU', () => ({
  provider,
  nodeClass: { kind: 'QemuNodeClass', object: parsed(qemuClass()) },
  catalog: QEMU_TYPES,
  exists: (providerId) => processesOf(nameOf(providerId)).includes(String(pidOf(nameOf(providerId)))),
  async sellOut(offering) {
    const client = new HostClient(dir);
    const taken = (await client.list()).reduce((sum, { memoryMiB }) => sum + memoryMiB, 0);
    const hardware = { cpus: 1, memoryMiB: MEMORY_MIB - taken - 1024, diskMiB: 1024 };
    await client.start({ name: `qemu-${'0'.repeat(16)}`, tags: {}, ...offering, ...hardware }, '');
  },
}));

describe('a machine', () => {
  test("has its type's hardware and a private seed, and leaves nothing when it is terminated", async () => {
    const name = await launch();
    const commandLine = readFileSync(`/proc/${pidOf(name)}/cmdline`, 'utf8').replaceAll('\0', ' ');
    expect(commandLine).toMatch(/-accel tcg .* -smp 2 -m 2048 .*serial=images/);
    const disk = execFileSync('qemu-img', ['info', '-U', '--output=json', fileOf(name, 'disk.qcow2')]);
    expect(JSON.parse(disk)['virtual-size']).toBe(30 * 2 ** 30);
    expect(statSync(fileOf(name, 'shell.sock')).isSocket()).toBe(true);
    expect(existsSync(fileOf(name, 'console.log'))).toBe(true);

    const seed = readFileSync(fileOf(name, 'seed.iso'), 'latin1');
    for (const text of [JOIN_TOKEN, 'kubeadm join', `local-hostname: ${name}\n`])
      expect(seed).toContain(text);
    for (const file of ['.', 'seed.iso']) expect(statSync(fileOf(name, file)).mode & 0o077).toBe(0);
    expect(commandLine).not.toContain(JOIN_TOKEN);

    expect(await provider().terminate({ providerId: `qemu:///${name}` })).toBe('gone');
    expect([...processesOf(name), ...directories()]).toEqual([]);
  });

  test("that QEMU cannot start is refused in QEMU's words, and leaves nothing", async () => {
    const image = makeImage(join(root, 'broken'), { kernel: '' });
    const outcome = await provider().launch(qemuRequest({ image }));
    expect(outcome).toMatchObject({ kind: 'misconfigured', message: expect.stringMatching(/qemu.*kernel/) });
    expect([...(await new HostClient(dir).list()), ...directories()]).toEqual([]);
  });

  test('outlives a launcher that is killed in the middle of the launch, and the repeat finds it', async () => {
    const request = qemuRequest();
    const launcher = inProcess(
      { dir, request, token: JOIN_TOKEN, facts: await qemuEnvironment().clusterFacts() },
      `const { QemuProvider } = await import(lib + '/providers/qemu/provider.js');
       const environment = { clusterName: 'ours', secret: async () => token, clusterFacts: async () => facts };
       await new QemuProvider(environment, { qemuDir: dir }).launch(request);
       setInterval(() => {}, 1000);`,
    );
    const [name] = await until('a directory', directories, ({ length }) => length > 0, { interval: 1 });
    launcher.kill('SIGKILL');
    await once(launcher, 'exit');

    expect(await launch(request)).toBe(name);
    expect(directories()).toEqual([name]);
    expect(processesOf(name)).toContain(String(await until('QEMU', () => pidOf(name))));
  });
});

describe('the host', () => {
  test('takes its machines and their disks with it when it stops', async () => {
    const name = await launch();
    await host.stop();
    expect([...processesOf(name), ...directories()]).toEqual([]);
    await expect(provider().list({ nodeClasses: [], parameters: [] })).rejects.toThrow('the QEMU host in');
  });

  test('takes them with it when it gets SIGKILL, and the next host starts in its place', async () => {
    await host.stop();
    const sandbox = inProcess(
      { settings, kubeconfig: plane.kubeconfig },
      `const { startQemuHost } = await import(lib + '/providers/qemu/host.js');
       const { connect } = await import(lib + '/kube/connect.js');
       const { systemClock: clock } = await import(lib + '/runtime/clock.js');
       const { createLogger } = await import(lib + '/runtime/logger.js');
       const client = connect({ kubeconfig, clock, qps: 100, burst: 100 });
       await startQemuHost({ ...settings, client, clock, logger: createLogger('silent') });
       console.log('ready');`,
    );
    await once(sandbox.stdout, 'data');
    const names = [await launch(), await launch()];
    const left = () => [...names.flatMap(processesOf), ...directories()];
    expect(left()).toEqual(expect.arrayContaining([...names, ...names.map(pidOf).map(String)]));

    sandbox.kill('SIGKILL');
    await until('nothing to be left', left, ({ length }) => length === 0);
    host = await startHost();
    await launch();
  });

  test('refuses a directory that another host serves, and leaves its machines alone', async () => {
    const name = await launch();
    await expect(startHost()).rejects.toThrow('another sandbox runs its machines in');
    expect(directories()).toEqual([name]);
  });

  test('tells a class that its image is incomplete, or too large for a type', async () => {
    const image = makeImage(join(root, 'large'), { size: '25G' });
    const resolve = () => provider().resolve(parsed(qemuClass({ image })), QEMU_TYPES);
    expect(await resolve()).toMatchObject({
      instanceTypes: [{ name: 'roomy' }],
      leftOut: { tight: "its 20480Mi of ephemeral-storage cannot hold the image's 25600Mi" },
    });
    rmSync(join(image, 'vmlinuz'));
    expect(await resolve()).toMatchObject({
      field: 'spec.image',
      message: expect.stringContaining('ENOENT'),
    });
  });
});

describe('as the cloud controller, the host', () => {
  const register = (name, spec = { taints: [UNINITIALIZED, { key: 'own', effect: 'NoSchedule' }] }) =>
    plane.client.create(Nodes, { metadata: { name }, spec });
  const nodeNamed = (name) => plane.client.get(Nodes, { name });
  const initialized = (name) =>
    until(
      'a provider id',
      () => nodeNamed(name),
      (node) => node.spec.providerID,
    );
  const deleted = (name) => until('the Node to go', async () => !(await nodeNamed(name)));

  test("initializes its machine's Node and no other", async () => {
    const name = await launch();
    const stranger = await register('stranger');
    await register(name);
    const { metadata, spec, status } = await initialized(name);
    expect(spec.providerID).toBe(`qemu:///${name}`);
    expect(spec.taints.map(({ key }) => key)).toEqual(['own', 'node.kubernetes.io/not-ready']);
    expect(status.addresses).toContainEqual({ type: 'InternalIP', address: '10.0.2.15' });
    expect(metadata.labels).toEqual({
      'node.kubernetes.io/instance-type': 'roomy',
      'topology.kubernetes.io/zone': 'a',
    });
    expect(await nodeNamed('stranger')).toEqual(stranger);
  });

  test('deletes the Node and the disk of a machine that crashed, and keeps the others', async () => {
    const [crashed, kept] = [await launch(), await launch()];
    for (const name of [crashed, kept]) await register(name).then(() => initialized(name));
    process.kill(pidOf(crashed), 'SIGKILL');
    await deleted(crashed);
    expect(directories()).toEqual([kept]);
    expect(await nodeNamed(kept)).toBeDefined();
  });

  test("deletes the Nodes of an earlier host's machines, but not another provider's", async () => {
    const [name, foreign] = [await launch(), `qemu-${'f'.repeat(16)}`];
    await register(foreign, { providerID: 'other:///1' });
    await register(name).then(() => initialized(name));
    await host.stop();
    host = await startHost();
    await deleted(name);
    expect(await nodeNamed(foreign)).toBeDefined();
  });
});

test('`serve` needs --qemu-dir, and with it takes a machine from a pending pod to its removal', async () => {
  const sandbox = await startSandbox();
  onTestFinished(() => sandbox.stop());
  const { client } = sandbox;
  await host.stop();
  host = await startHost(client);
  await sandbox.apply([
    catalog([instanceType('small', { cpu: 1, memory: '2Gi', pods: 11 })]),
    qemuClass({ userData: JOIN_TOKEN }),
    pool('real', { nodeClassRef: { kind: 'QemuNodeClass', name: 'laptop' } }),
    pod('job', { memory: '512Mi' }),
  ]);
  const condition = ({ status }, type) => status.conditions.find((each) => each.type === type);
  const ready = await until('a verdict', async () =>
    condition(await client.get(QemuNodeClasses, { name: 'laptop' }), 'Ready'),
  );
  expect(ready).toMatchObject({ status: 'False', message: expect.stringContaining('--qemu-dir') });

  await sandbox.killServe([`--qemu-dir=${dir}`]);
  const [name] = await until('a machine', directories, ({ length }) => length > 0);
  await client.create(Nodes, { metadata: { name }, spec: { taints: [UNINITIALIZED] } });
  const [claim] = await until(
    'the claim to find its Node',
    () => client.list(NodeClaims),
    ([first]) => condition(first, 'Registered').status === 'True',
  );
  expect(directories()).toEqual([name]);

  await sandbox.kubectl(['delete', 'pod', 'job', '--force']);
  await client.delete(NodeClaims, claim.metadata);
  await until('the claim to go', async () => !(await client.get(NodeClaims, claim.metadata)));
  expect([...processesOf(name), ...directories(), ...(await client.list(Nodes))]).toEqual([]);
});
