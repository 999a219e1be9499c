import { execFileSync, spawnSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { existsSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { Events, Pods } from '../../lib/kube/builtin-types.ts';
import { startRegistry } from '../fakes/registry.mjs';
import { busyboxLayer, layerOf, podOf, qemuPool, startBake } from '../support/baked-nodes.mjs';
import { temporaryDirectory } from '../support/control-plane.ts';
import { startSandbox } from '../support/sandbox.ts';
import { until } from '../support/wait.ts';
import { guestsOf, makeImage } from './guest.ts';

vi.setConfig({ testTimeout: 1_500_000, hookTimeout: 900_000 });

describe('a builder that never boots', () => {
  let dir, registry, image, out;
  const bake = (...flags) =>
    startBake(qemuPool('stuck', { image }), ['--images', `${registry.host}/app`, '--output', out, ...flags]);

  beforeAll(async () => {
    [dir, registry] = await Promise.all([temporaryDirectory(), startRegistry()]);
    [image, out] = [makeImage(join(dir, 'base'), { size: '2G' }), join(dir, 'out')];
    registry.push('app:latest');
  });
  afterAll(async () => {
    await registry.stop();
    rmSync(dir, { recursive: true, force: true });
  });

  test.each(['SIGKILL', 'SIGINT', 'SIGTERM'])('does not outlive a bake that gets %s', async (signal) => {
    const { child, ended } = bake();
    const builder = join(out, '.stuck.baking/builder');
    const users = () => spawnSync('find', ['/proc', '-maxdepth', '2', '-lname', `${builder}*`]).stdout.length;
    await until('the builder to start', () => existsSync(join(builder, 'shell.sock')));
    expect(users()).toBeGreaterThan(0);

    child.kill(signal);
    const { status, stdout, stderr } = await ended;
    await until('its processes to end', () => users() === 0);
    // The next bake removes the empty directory that a killed one leaves.
    expect(readdirSync(out, { recursive: true })).toEqual(signal === 'SIGKILL' ? ['.stuck.baking'] : []);
    if (signal === 'SIGKILL') return;
    expect([status, stdout]).toEqual([1, '']);
    expect(stderr).toContain(`error: the bake was stopped by ${signal}`);
  });

  test("is reported in QEMU's words, and a disk that is too small is refused first", async () => {
    const base = makeImage(join(dir, 'broken'), { kernel: 'not a kernel' });
    const [broken, small] = await Promise.all([bake('--base', base).ended, bake('--disk-gib', '1').ended]);
    expect([broken.status, small.status]).toEqual([1, 2]);
    expect(broken.stderr).toMatch(/QEMU did not start the builder.*kernel/s);
    expect(small.stderr).toContain("1Gi cannot hold the base image's 2048Mi");
    expect(readdirSync(out)).toEqual([]);
  });
});

// One story, since a bake and a boot each take minutes. Each test goes on from where the last one ended.
describe('later', () => {
  const token = randomBytes(20).toString('hex');
  const login = `baker:${token}`;
  const planted = randomBytes(20).toString('hex');
  let dir, registry, digest, patch, sandbox;
  const bake = () =>
    startBake(qemuPool('baked'), ['--images', `${registry.host}/ml/app:1`, '--output', join(dir, 'out')], {
      REGISTRY: registry.host,
      REGISTRY_LOGIN: login,
    });

  beforeAll(async () => {
    dir = await temporaryDirectory();
    registry = await startRegistry({ login });
    const layers = [await busyboxLayer(), layerOf({ planted: Buffer.from(planted) })];
    digest = registry.push('ml/app:1', { layers, index: true, platforms: ['linux/arm64', 'linux/amd64'] });
  });
  afterAll(async () => {
    await Promise.all([registry?.stop(), sandbox?.stop()]);
    rmSync(dir, { recursive: true, force: true });
  });

  test('an image is baked from a registry that needs a token, and a repeat finds it', async () => {
    const { status, stdout, stderr } = await bake().ended;
    expect(status, stderr).toBe(0);
    expect(stdout + stderr).not.toContain(token);
    patch = JSON.parse(stdout);
    expect(patch.spec.cachedImages).toEqual([`${registry.host}/ml/app:1@${digest}`]);
    expect(readdirSync(join(dir, 'out'))).toEqual([basename(patch.spec.image)]);
    expect(readdirSync(patch.spec.image)).toEqual(['disk.qcow2', 'vmlinuz']);

    const again = await bake().ended;
    expect([again.stdout, again.stderr]).toEqual([stdout, expect.stringContaining('already holds')]);
  });

  test('its disk holds no token in any block, and no host key or machine id', () => {
    const [disk, raw] = [join(patch.spec.image, 'disk.qcow2'), join(dir, 'disk.raw')];
    const secrets = [token, Buffer.from(login).toString('base64'), registry.bearer];
    // An uncompressed qcow2 file holds every block that is not zero, in use or not. The planted text shows that.
    const patterns = [...secrets, planted].flatMap((text) => ['-e', text]);
    const found = execFileSync('grep', ['-aoF', ...patterns, disk], { env: { ...process.env, LC_ALL: 'C' } });
    expect(new Set(String(found).trim().split('\n'))).toEqual(new Set([planted]));

    execFileSync('qemu-img', ['convert', '-O', 'raw', disk, raw]);
    const debugfs = (request) => String(spawnSync('/sbin/debugfs', ['-R', request, raw]).stdout);
    const namesIn = (path) =>
      [...debugfs(`ls -p ${path}`).matchAll(/^\/[1-9]\d*\/\d+\/\d+\/\d+\/([^./][^/]*)/gm)].map(
        ([, name]) => name,
      );
    expect(debugfs('stat /etc/machine-id')).toMatch(/Project: +0 +Size: 0\n/);
    expect(namesIn('/etc')).toContain('machine-id');
    expect(namesIn('/etc/ssh')).toEqual([]);
    expect(namesIn('/var/log/journal')).toEqual([]);
    expect(namesIn('/var/lib/dbus')).toEqual([]);
    expect(namesIn('/var/lib/systemd')).not.toContain('random-seed');
    expect(namesIn('/var/lib/containerd/io.containerd.snapshotter.v1.overlayfs/snapshots')).toHaveLength(2);
  });

  test('with the registry stopped, a node boots from it and starts the pod with no pull', async () => {
    await registry.stop();
    sandbox = await startSandbox({
      realNodes: true,
      extender: false,
      devicePlugin: false,
      report: console.log,
    });
    await sandbox.apply(qemuPool('baked'));
    const file = join(dir, 'patch.json');
    writeFileSync(file, JSON.stringify(patch));
    const target = 'qemunodeclass.updraft.dev/baked';
    const patched = await sandbox.kubectl(['patch', target, '--type', 'merge', '--patch-file', file]);
    expect(patched.code, patched.stderr).toBe(0);

    const names = [`${registry.host}/ml/app:1`, `${registry.host}/ml/app@${digest}`];
    await sandbox.apply(podOf('baked', names));
    await until(
      'the pod to run',
      () => sandbox.client.get(Pods, { namespace: 'default', name: 'baked' }),
      ({ status }) => status.containerStatuses?.every(({ ready }) => ready),
      { timeout: 1_200_000, interval: 1000 },
    );
    const pulls = async () =>
      (await sandbox.client.list(Events, { namespace: 'default' })).filter(({ reason }) =>
        reason.startsWith('Pull'),
      );
    const events = await until("both containers' events", pulls, (all) => all.length >= 2);
    expect(events.map(({ message }) => message)).toEqual(
      names.map(() => expect.stringContaining('already present on machine')),
    );

    const [guest] = guestsOf(sandbox);
    const pinned = `ctr -n k8s.io images list -q 'labels."io.cri-containerd.pinned"==pinned'`;
    expect((await guest.run(pinned)).split('\n')).toEqual(expect.arrayContaining(names));
    expect(await guest.run('cat /etc/machine-id')).toMatch(/^[0-9a-f]{32}$/);
  });
});
