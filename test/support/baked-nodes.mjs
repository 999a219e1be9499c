// What the test and the benchmark of baking share. It is JavaScript so that the benchmark can load it.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { Header } from 'tar';

const BLOCK = 512;
const UPDRAFT = join(import.meta.dirname, '../../dist/server/main.js');

/** A tar file of executable files, given by their paths. */
export function layerOf(files) {
  const entries = Object.entries(files).flatMap(([path, bytes]) => {
    const header = new Header({ path, type: 'File', mode: 0o755, size: bytes.length, mtime: new Date(0) });
    header.encode();
    return [header.block, bytes, Buffer.alloc((BLOCK - (bytes.length % BLOCK)) % BLOCK)];
  });
  return Buffer.concat([...entries, Buffer.alloc(2 * BLOCK)]);
}

/** A layer with the static /busybox of the sandbox's guest image, which is built if need be. */
export async function busyboxLayer() {
  const { resolveNodeBinaries } = await import('../../dist/lib/sandbox/binaries/kubernetes.js');
  const { versionOf } = await import('../../dist/lib/sandbox/binaries/search.js');
  const { resolveGuestImage } = await import('../../dist/lib/sandbox/real-nodes/guest-image.js');
  const binaries = await resolveNodeBinaries();
  const version = await versionOf(binaries.kubelet);
  const guest = await resolveGuestImage({ ...binaries, version, env: process.env });
  return layerOf({ busybox: readFileSync(join(guest, 'bin/busybox')) });
}

/** Starts `updraft bake` with these objects as its input. It blocks nothing, since the registry is in this process. */
export function startBake(objects, args, env = {}) {
  const child = spawn(process.execPath, [UPDRAFT, 'bake', '-f', '-', ...args], {
    env: { ...process.env, DOCKER_CONFIG: '/nonexistent', REGISTRY_LOGIN: '', ...env },
  });
  child.stdin.on('error', () => {}).end(JSON.stringify({ apiVersion: 'v1', kind: 'List', items: objects }));
  const ended = Promise.all([text(child.stdout), text(child.stderr), once(child, 'close')]);
  return { child, ended: ended.then(([stdout, stderr, [status]]) => ({ status, stdout, stderr })) };
}

/** A catalog, a class and a pool of one node, all called `name`. */
export function qemuPool(name, classSpec = {}) {
  const object = (kind, spec) => ({ apiVersion: 'updraft.dev/v1', kind, metadata: { name }, spec });
  const capacity = { cpu: 1, memory: '2Gi', pods: 11 };
  const instanceTypes = [{ name: 'small', capacity, offerings: [{ zone: 'local', price: '0.02' }] }];
  const nodeClassRef = { kind: 'QemuNodeClass', name };
  return [
    object('InstanceCatalog', { instanceTypes }),
    object('QemuNodeClass', { catalog: name, ...classSpec }),
    object('NodePool', { template: { spec: { nodeClassRef } }, limits: { nodes: 1 } }),
  ];
}

/** A pod on the pool of its own name, with a container for each image. */
export function podOf(name, images) {
  const containers = images.map((image, at) => ({
    name: `c${at}`,
    image,
    command: ['/busybox', 'sleep', '99999'],
  }));
  const nodeSelector = { 'updraft.dev/nodepool': name };
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name, namespace: 'default' },
    spec: { nodeSelector, containers, terminationGracePeriodSeconds: 1 },
  };
}
