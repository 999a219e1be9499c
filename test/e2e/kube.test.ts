import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import * as builtin from '../../lib/kube/builtin-types.ts';
import { connect } from '../../lib/kube/connect.ts';
import { isAlreadyExists, isConflict, isNotFound } from '../../lib/kube/errors.ts';
import { EventRecorder } from '../../lib/kube/events.ts';
import { leadWhileElected } from '../../lib/kube/lease.ts';
import { WatchCache } from '../../lib/kube/watch-cache.ts';
import { readRecording } from '../../lib/replay/recording.ts';
import { whenAborted } from '../../lib/runtime/abort.ts';
import { HOUR, MINUTE, systemClock as clock } from '../../lib/runtime/clock.ts';
import { createLogger } from '../../lib/runtime/logger.ts';
import { startProxy } from '../chaos/proxy.ts';
import { catalog, daemonSet, instanceType, nodeClass, pod, podBudget, pool } from '../support/builders.ts';
import { readPage } from '../support/pages.ts';
import { UPDRAFT } from '../support/sandbox.ts';
import { inBackground } from '../support/background.ts';
import { startTestControlPlane } from '../support/control-plane.ts';
import { until } from '../support/wait.ts';

const { ConfigMaps, CustomResourceDefinitions, Leases, Nodes, PodDisruptionBudgets, Pods, Secrets } = builtin;
const logger = createLogger('silent');
const named = (name, more = {}) => ({ namespace: 'default', name, ...more });
const failure = (call) =>
  call.then(
    () => expect.unreachable(),
    (error) => error,
  );

let plane, client;
beforeAll(async () => {
  plane = await startTestControlPlane();
  client = connect({ kubeconfig: plane.kubeconfig, clock });
  await until('the default namespace', () =>
    client.apply(builtin.ServiceAccounts, { metadata: named('default') }),
  );
});
afterAll(async () => {
  client?.close();
  await plane?.stop();
});

const createPod = (name, labels = {}) =>
  client.create(Pods, {
    metadata: named(name, { labels }),
    spec: { nodeName: 'node', containers: [{ name: 'main', image: 'pause' }] },
  });

async function startCache(type, options = {}) {
  const cache = new WatchCache({
    client,
    type,
    clock,
    logger,
    slim: ({ metadata }) => metadata.name,
    ...options,
  });
  inBackground((signal) => cache.run(signal));
  await cache.whenSynced();
  return cache;
}

describe('the client', () => {
  test('every built-in type is served under the name and scope that it states', async () => {
    for (const { apiVersion, kind, plural, namespaced } of Object.values(builtin)) {
      const { stdout } = await plane.kubectl([
        'get',
        '--raw',
        `/${apiVersion === 'v1' ? 'api' : 'apis'}/${apiVersion}`,
      ]);
      expect(JSON.parse(stdout).resources).toContainEqual(
        expect.objectContaining({ name: plural, kind, namespaced }),
      );
    }
  });

  test('tells a lost race from a taken name and a missing object', async () => {
    const first = await client.create(ConfigMaps, { metadata: named('race') });
    await client.replace(ConfigMaps, { ...first, data: { a: '1' } });
    const { resourceVersion } = first.metadata;
    const errors = await Promise.all([
      failure(client.replace(ConfigMaps, first)),
      failure(client.patch(ConfigMaps, named('race'), { metadata: { resourceVersion }, data: { a: '2' } })),
      failure(client.delete(ConfigMaps, named('race'), { resourceVersion })),
      failure(client.create(ConfigMaps, { metadata: named('race') })),
      failure(client.patch(ConfigMaps, named('absent'), {})),
    ]);
    const matching = errors.map((error) =>
      [isConflict, isAlreadyExists, isNotFound].filter((is) => is(error)),
    );
    expect(matching).toEqual([[isConflict], [isConflict], [isConflict], [isAlreadyExists], [isNotFound]]);
    expect(await client.get(ConfigMaps, named('absent'))).toBeUndefined();
  });

  test('patches in each style, and applies only its own fields', async () => {
    const ref = { name: 'patched' };
    await client.apply(Nodes, { metadata: { ...ref, labels: { applied: '1' } } });
    await client.patch(Nodes, ref, { metadata: { labels: { merged: '1' } } });
    await client.patch(Nodes, ref, [{ op: 'add', path: '/metadata/labels/json', value: '1' }], {
      style: 'json',
    });
    for (const type of ['One', 'Two']) {
      const status = { conditions: [{ type, status: 'True' }] };
      await client.patch(Nodes, ref, { status }, { style: 'strategic', subresource: 'status' });
    }
    const node = await client.apply(Nodes, { metadata: { ...ref, labels: { merged: '2' } } });
    expect(node.metadata.labels).toEqual({ merged: '2', json: '1' });
    expect(node.status.conditions).toHaveLength(2);
  });

  test('lists past one page, by selector', async () => {
    const create = (_, i) =>
      client.create(ConfigMaps, {
        metadata: named(`many-${i}`, { labels: { set: i < 510 ? 'in' : 'out' } }),
      });
    await Promise.all(Array.from({ length: 520 }, create));
    expect(await client.list(ConfigMaps, { labelSelector: 'set in (in)' })).toHaveLength(510);
    expect(await client.list(ConfigMaps, { namespace: 'kube-public', labelSelector: 'set' })).toEqual([]);
  });

  test('neither deletes nor evicts a newer object of the same name', async () => {
    const { uid } = (await createPod('reborn')).metadata;
    expect(await client.delete(Pods, named('reborn'), { uid, gracePeriodSeconds: 0 })).toBe(true);
    expect(await client.delete(Pods, named('reborn'))).toBe(false);
    expect(await client.evict(named('reborn'))).toBe('gone');
    await createPod('reborn');
    // For a pending pod, the API server retries the eviction for ten seconds before it gives this answer.
    await client.patch(Pods, named('reborn'), { status: { phase: 'Running' } }, { subresource: 'status' });
    expect(await client.delete(Pods, named('reborn'), { uid })).toBe(false);
    expect(await client.evict(named('reborn'), { uid })).toBe('gone');
    expect((await client.get(Pods, named('reborn'))).metadata.deletionTimestamp).toBeUndefined();
  });

  test('an eviction is blocked by a disruption budget until it allows one', async () => {
    const ref = named('guarded');
    const { uid } = (await createPod(ref.name, { app: 'guarded' })).metadata;
    const setStatus = (type, status) => client.patch(type, ref, { status }, { subresource: 'status' });
    await setStatus(Pods, { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }] });
    await client.create(PodDisruptionBudgets, {
      metadata: ref,
      spec: { minAvailable: 1, selector: { matchLabels: { app: 'guarded' } } },
    });
    expect(await client.evict(ref, { uid })).toBe('blocked');
    await setStatus(PodDisruptionBudgets, { observedGeneration: 1, disruptionsAllowed: 0 });
    expect(await client.evict(ref, { uid })).toBe('blocked');
    await setStatus(PodDisruptionBudgets, { disruptionsAllowed: 1 });
    expect(await client.evict(ref, { uid })).toBe('evicted');
    expect((await client.get(Pods, ref)).metadata.deletionTimestamp).toBeDefined();
  });

  test.each([ConfigMaps, Secrets])('a refused patch of a $kind does not quote its content', async (type) => {
    await client.create(type, { metadata: named('private'), data: { password: 'hunter22' } });
    const error = await failure(client.patch(type, named('private'), { immutable: 'maybe' }));
    expect(error.status).toBe(422);
    expect(error.message).not.toContain('hunter22');
  });
});

describe('the watch cache', () => {
  test('drops an object that leaves its selector', async () => {
    const cache = await startCache(ConfigMaps, { selectors: { labelSelector: 'watched' } });
    await client.create(ConfigMaps, { metadata: named('leaver', { labels: { watched: 'yes' } }) });
    await until('the object', () => cache.get('default/leaver'));
    await client.patch(ConfigMaps, named('leaver'), { metadata: { labels: null } });
    await until('it to leave', () => cache.size === 0);
    expect(cache.fresh).toBe(true);
  });

  test('outlasts its CRD being deleted and installed again', async () => {
    const Widgets = { apiVersion: 'example.com/v1', kind: 'Widget', plural: 'widgets', namespaced: false };
    const version = {
      name: 'v1',
      served: true,
      storage: true,
      schema: { openAPIV3Schema: { type: 'object' } },
    };
    const crd = {
      metadata: { name: 'widgets.example.com' },
      spec: {
        group: 'example.com',
        scope: 'Cluster',
        names: { kind: 'Widget', plural: 'widgets' },
        versions: [version],
      },
    };
    const installWith = async (name) => {
      await until('the CRD', () => client.create(CustomResourceDefinitions, crd));
      await until('a widget', () => client.create(Widgets, { metadata: { name } }));
    };
    await installWith('old');
    const cache = await startCache(Widgets);
    await client.delete(CustomResourceDefinitions, crd.metadata);
    await until('a stale cache', () => !cache.fresh);
    await installWith('new');
    await until('a fresh cache with the new widget', () => cache.fresh && cache.get('new'));
    expect(cache.values()).toEqual(['new']);
  });

  test('is stale while the API server is down, and follows it again afterwards', async () => {
    const cache = await startCache(Nodes);
    await plane.restartApiServer(() => until('a stale cache', () => !cache.fresh));
    await client.create(Nodes, { metadata: { name: 'after-restart' } });
    await until('a fresh cache', () => cache.fresh);
    expect(await until('the node', () => cache.get('after-restart'))).toBe('after-restart');
  });
});

test('one of three candidates leads at a time, and a shutdown hands over long before the lease expires', async () => {
  const leading = new Set();
  const overlaps = [];
  const campaign = (identity) => (signal) =>
    leadWhileElected(
      { client, clock, logger, ...named('leader'), identity, leaseDuration: MINUTE / 2 },
      signal,
      async (term) => {
        overlaps.push(leading.size);
        leading.add(identity);
        await whenAborted(term);
        leading.delete(identity);
      },
    );
  const stops = Object.fromEntries(
    ['a', 'b', 'c'].map((identity) => [identity, inBackground(campaign(identity))]),
  );
  const first = await until('a leader', () => [...leading][0]);
  await stops[first]();
  expect((await client.get(Leases, named('leader'))).spec.holderIdentity).not.toBe(first);
  const second = await until('another leader', () => [...leading][0]);
  expect((await client.get(Leases, named('leader'))).spec).toMatchObject({
    holderIdentity: second,
    leaseTransitions: 1,
  });
  expect(overlaps).toEqual([0, 0]);
});

test('events show in kubectl, also for a cluster-scoped object and the longest name', async () => {
  const recorder = new EventRecorder({ client, clock, logger });
  const objects = [
    await createPod('described'),
    await createPod(`${'x'.repeat(229)}-${'x'.repeat(23)}`),
    await client.create(Nodes, { metadata: { name: 'described' } }),
  ];
  for (const { apiVersion, kind, metadata } of objects) {
    recorder.record(
      { apiVersion, kind, ...metadata },
      { type: 'Warning', reason: 'Tested', message: `about a ${kind}` },
    );
  }
  await recorder.flush();
  for (const { kind, metadata } of objects) {
    const { stdout } = await plane.kubectl(['describe', kind, metadata.name]);
    expect(stdout).toMatch(new RegExp(`Warning +Tested +\\d+s +updraft +about a ${kind}`));
  }
  expect((await plane.kubectl(['get', 'events'])).stdout).toMatch(
    /Warning +Tested +pod\/described +about a Pod/,
  );
});

describe('updraft record', () => {
  const SECRET = 'hunter2';
  const kubectl = async (line) => (await plane.kubectl(line.split(' '))).stdout.trim();

  /** The kubeconfig of a user with no permission yet, who reaches the API server through `server`. */
  async function kubeconfigOf(name, server) {
    await kubectl(`create serviceaccount ${name}`);
    const [token, config] = await Promise.all([
      kubectl(`create token ${name}`),
      kubectl('config view --flatten -o json'),
    ]);
    const { clusters, users, ...rest } = JSON.parse(config);
    clusters[0].cluster.server = server;
    const file = join(plane.dir, `${name}.kubeconfig`);
    writeFileSync(
      file,
      JSON.stringify({ ...rest, clusters, users: [{ name: users[0].name, user: { token } }] }),
    );
    return file;
  }

  function startRecorder(...args) {
    const child = spawn(process.execPath, [UPDRAFT, 'record', ...args]);
    const recorder = { child, stderr: '', exited: once(child, 'close') };
    child.stderr.on('data', (text) => (recorder.stderr += text));
    onTestFinished(() => void child.kill('SIGKILL'));
    return recorder;
  }

  async function startJob(name) {
    const annotations = { 'kubectl.kubernetes.io/last-applied-configuration': SECRET };
    const job = pod(name, { cpu: 1 }, { annotations, nodeName: 'paid', restartPolicy: 'Never' });
    const env = [{ name: 'PASSWORD', value: SECRET }];
    Object.assign(job.spec.containers[0], { image: SECRET, command: [SECRET], args: [SECRET], env });
    job.spec.volumes = [{ name: 'keys', secret: { secretName: SECRET } }];
    await client.create(Pods, job);
    const status = { name: 'main', image: SECRET, imageID: SECRET, ready: true, restartCount: 0, state: {} };
    await client.patch(
      Pods,
      named(name),
      { status: { message: SECRET, containerStatuses: [status] } },
      { subresource: 'status' },
    );
  }

  const endJob = (name) => client.delete(Pods, named(name), { gracePeriodSeconds: 0 });

  test('with the role in the manual, it keeps each pod once through a cut, an expiry and a kill', async () => {
    const proxy = await startProxy(plane, { toLose: {} });
    onTestFinished(() => proxy.stop());
    const file = join(plane.dir, 'cluster.jsonl');
    const args = ['--kubeconfig', await kubeconfigOf('recorder', proxy.url), '-o', file];
    const refused = startRecorder(...args);
    expect(await refused.exited).toEqual([1, null]);
    expect(refused.stderr).toMatch(/may not .*list and watch nodes, or list and watch pods/);

    await plane.kubectl(['apply', '-f', '-'], readPage('docs/replay.md').yaml[0]);
    await kubectl(
      'create clusterrolebinding recorder --clusterrole=updraft-record --serviceaccount=default:recorder',
    );
    const labels = { 'node.kubernetes.io/instance-type': 'large', 'topology.kubernetes.io/zone': 'a' };
    await client.create(Nodes, {
      metadata: { name: 'paid', labels },
      status: { conditions: [{ type: 'Ready', status: 'True' }], images: [{ names: [SECRET] }] },
    });
    await client.create(builtin.DaemonSets, daemonSet('agent', { cpu: '100m' }));
    await client.create(PodDisruptionBudgets, podBudget('recorded', { maxUnavailable: 1 }));
    await startJob('first');
    const recorded = (name) => until(name, () => readFileSync(file, 'utf8').includes(`"name":"${name}"`));
    const killed = startRecorder(...args);
    await until('the lists', () => killed.stderr.includes('Recording'));
    const podWatch = () =>
      until('a watch', () => proxy.watches().find(({ path }) => /pods\?.*timeoutSeconds=\d\d/.test(path)));

    const reset = (await podWatch()).silence();
    await startJob('in-cut');
    await endJob('in-cut');
    reset();
    await recorded('in-cut');

    proxy.closed = true;
    (await podWatch()).expire();
    await startJob('in-expiry');
    await endJob('first');
    proxy.closed = false;
    await recorded('in-expiry');

    killed.child.kill('SIGKILL');
    await killed.exited;
    const afterKill = readFileSync(file, 'utf8');
    await startJob('in-kill');
    await endJob('in-kill');
    const resumed = startRecorder(...args, '--duration', '1s');
    expect([await resumed.exited, resumed.stderr]).toEqual([[0, null], expect.stringMatching(/^Recording/)]);

    const text = readFileSync(file, 'utf8');
    expect(text).not.toContain(SECRET);
    expect(killed.stderr).not.toContain('left out');
    expect(text).toMatch(/"kind":"DaemonSet","metadata":\{"name":"agent"/);
    expect(text).toContain('"maxUnavailable":1');
    // Kubernetes dates a pod to the second, so pods that are created within one have no order.
    const jobsIn = async (recording) =>
      (await readRecording('file', recording.split('\n'), expect.unreachable)).jobs
        .filter(({ template }) => template.spec.restartPolicy === 'Never')
        .map(({ name, duration }) => [name, duration < Infinity])
        .sort(([a], [b]) => a.localeCompare(b));
    const before = [
      ['first', true],
      ['in-cut', true],
      ['in-expiry', false],
    ];
    expect((await jobsIn(afterKill)).map(([name]) => name)).toEqual(before.map(([name]) => name));
    expect(await jobsIn(text)).toEqual([...before, ['in-kill', true]]);

    const pools = join(plane.dir, 'pools.json');
    const types = [
      instanceType('large', { cpu: 64, memory: '256Gi' }, { price: 36 }),
      instanceType('small', { cpu: 4, memory: '16Gi' }, { price: 3.6 }),
    ];
    writeFileSync(pools, JSON.stringify([catalog(types), nodeClass(), pool()]));
    const replay = [UPDRAFT, 'replay', '-f', pools, '--trace', file, '--boot-time', '0', '-o', 'json'];
    const { cost, recordedCost } = JSON.parse((await promisify(execFile)(process.execPath, replay)).stdout);
    const times = text
      .trim()
      .split('\n')
      .map((line) => Date.parse(JSON.parse(line).at));
    expect(recordedCost).toBeCloseTo((36 * (times.at(-1) - times[0])) / HOUR, 1);
    expect(cost).toBeGreaterThan(0);
    expect(cost).toBeLessThan(recordedCost / 2);

    const dump = join(plane.dir, 'dump.json');
    writeFileSync(dump, await kubectl('get nodes,pods,daemonsets,pdb -A -o json'));
    const plan = [UPDRAFT, 'plan', '--repack', '-f', pools, '-f', dump, '-o', 'json'];
    const { repack } = JSON.parse((await promisify(execFile)(process.execPath, plan)).stdout);
    expect(repack.kept).toContainEqual({ node: 'paid', reason: 'pod default/in-expiry runs to completion' });
  });
});
