// From a launch to a running pod with a large image, on a real node in QEMU: baked against plain.
// IMAGE_MIB sets the image's size (128). It needs what docs/real-nodes.md lists.
import { randomBytes } from 'node:crypto';
import { mkdtemp, rm } from 'node:fs/promises';
import { loadavg, tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { NodeClaims } from '../../dist/lib/api/node-claim.js';
import { KINDS } from '../../dist/lib/api/kinds.js';
import { Pods } from '../../dist/lib/kube/builtin-types.js';
import { registryProxies } from '../../dist/lib/providers/qemu/guest.js';
import { startSandbox } from '../../dist/lib/sandbox/sandbox.js';
import { startRegistry } from '../fakes/registry.mjs';
import { busyboxLayer, layerOf, podOf, qemuPool, startBake } from '../support/baked-nodes.mjs';
import { table, targets } from './support/report.mjs';

const LAYER_MIB = 32;
const LAYERS = Math.ceil(Number(process.env.IMAGE_MIB ?? 128) / LAYER_MIB);
const LONGEST_START = 3_600_000;

/** Like a model's weights, these do not compress. */
const filler = () => randomBytes(LAYER_MIB * 2 ** 20);

const dir = await mkdtemp(join(tmpdir(), 'updraft-'));
const registry = await startRegistry();
const image = `${registry.host}/large:1`;
let sandbox;

/** A pod's times are those at which this process saw it, to the half second. */
async function measure(name, classSpec) {
  const { client } = sandbox;
  for (const object of qemuPool(name, classSpec))
    await client.apply(
      KINDS.find(({ kind }) => kind === object.kind),
      object,
    );
  await client.apply(Pods, podOf(name, [image]));
  const giveUp = performance.now() + LONGEST_START;
  async function when(happened) {
    while (!(await happened())) {
      if (performance.now() > giveUp) throw new Error(`the ${name} pod did not run`);
      await pause(500);
    }
    return performance.now() / 1000;
  }
  const pod = () => client.get(Pods, { namespace: 'default', name });
  const claims = () => client.list(NodeClaims, { labelSelector: `updraft.dev/nodepool=${name}` });
  const launched = await when(async () => (await claims()).length > 0);
  const bound = await when(async () => (await pod()).spec.nodeName);
  const running = await when(async () => (await pod()).status.phase === 'Running');
  return {
    node: name,
    'launch to bound, s': bound - launched,
    'bound to running, s': running - bound,
    'launch to running, s': running - launched,
  };
}

try {
  const layers = Array.from({ length: LAYERS }, (_, at) => layerOf({ [`weights-${at}`]: filler() }));
  registry.push('large:1', { layers: [await busyboxLayer(), ...layers] });
  const began = performance.now();
  const { status, stdout, stderr } = await startBake(qemuPool('baked'), ['--images', image, '--output', dir])
    .ended;
  if (status !== 0) throw new Error(stderr);
  const seconds = Math.round((performance.now() - began) / 1000);
  console.log(`${stderr}The image has ${LAYERS * LAYER_MIB} MiB unpacked. The bake took ${seconds} s.`);

  const entry = join(import.meta.dirname, '../../dist/server/main.js');
  const registries = [registry.host];
  const settings = { extender: false, webhook: true, serve: true, realNodes: true, devicePlugin: false };
  sandbox = await startSandbox({ ...settings, dir: join(dir, 'sandbox'), entry, registries });
  // Both nodes could pull, and they boot at once, so that whatever else the computer does slows them alike.
  const userData = `#!/bin/sh\n${registryProxies(registries)}\n`;
  const [plain, baked] = await Promise.all([
    measure('plain', { userData }),
    measure('baked', { userData, ...JSON.parse(stdout).spec }),
  ]);
  table([plain, baked]);
  console.log(`The load average was ${loadavg()[1].toFixed(1)}.`);
  const value = baked['launch to running, s'] / plain['launch to running, s'];
  targets([{ name: 'launch to running, baked / plain', value, atMost: 1 }]);
} finally {
  await Promise.all([sandbox?.stop(), registry.stop()]);
  await rm(dir, { recursive: true, force: true });
}
