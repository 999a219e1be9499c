// Updraft and Karpenter, each on a control plane of its own with the stock scheduler.
import { NodeClaims } from '../../../dist/lib/api/node-claim.js';
import { createKarpenterDefinitions, karpenterManifests, startKarpenter } from './kwok.mjs';
import { cpuSeconds, openSandbox, peakMemory } from './live.mjs';
import { shapesOf } from './scenario-manifests.mjs';

const { KARPENTER_KWOK_BIN, KARPENTER_CRDS } = process.env;

export const HOW_TO_ADD_KARPENTER =
  "Set KARPENTER_KWOK_BIN to a binary of Karpenter's KWOK provider, and KARPENTER_CRDS to the folder of its CRDs, " +
  'to compare with it. Its metrics and health ports are open on every interface unless it was built to bind 127.0.0.1.';

/** The contenders that can run here. */
export const AVAILABLE = KARPENTER_KWOK_BIN && KARPENTER_CRDS ? ['Updraft', 'Karpenter'] : ['Updraft'];

/** The others would only use up CPU time, of which a dozen control planes have little to spare. */
export const CONTROLLERS = ['daemonset', 'deployment', 'disruption', 'podgc', 'replicaset', 'serviceaccount'];

/** Each `start` is given Updraft's manifests. It gives its process, and the manifests that say the same to it. */
const CONTENDERS = {
  /** As the chart installs it: with webhooks, and with no extender. */
  Updraft: {
    webhook: true,
    group: 'updraft.dev',
    async start({ serve }, manifests) {
      await serve.start([]);
      return { child: serve, own: manifests };
    },
  },
  Karpenter: {
    webhook: false,
    group: 'karpenter.sh',
    async start(sandbox, manifests) {
      const all = (kind) => manifests.filter((object) => object.kind === kind);
      await createKarpenterDefinitions(sandbox, KARPENTER_CRDS);
      return {
        own: [...karpenterManifests(all('SimulatedNodeClass')[0], all('NodePool')[0]), ...all('DaemonSet')],
        child: await startKarpenter(KARPENTER_KWOK_BIN, sandbox, shapesOf(manifests)),
      };
    },
  },
};

/**
 * A sandbox for the named contender. `start` runs it with the types, boot time and DaemonSets of Updraft's
 * `manifests`, awaits `beforePool`, and resolves once the pool is ready. `usage` is that of its process since it began.
 */
export async function openArena(name) {
  const { webhook, group, start } = CONTENDERS[name];
  const sandbox = await openSandbox({ webhook, extender: false, serve: false, controllers: CONTROLLERS });
  let child, pid;
  return {
    ...sandbox,
    claimType: { ...NodeClaims, apiVersion: `${group}/v1` },
    async start(manifests, beforePool) {
      const started = await start(sandbox, manifests);
      child = started.child;
      // The first id is kept, so that `usage` throws for a process that has died, even if it was restarted.
      pid = child.pid;
      await sandbox.create(started.own.filter(({ kind }) => kind !== 'NodePool'));
      await beforePool?.();
      await sandbox.create(started.own.filter(({ kind }) => kind === 'NodePool'));
      await sandbox.kubectl('wait', '--for=condition=Ready', '--timeout=3m', '--all', `nodepools.${group}`);
    },
    usage: () => ({ peakMiB: peakMemory(pid), cpuSeconds: cpuSeconds(pid) }),
    async stop() {
      await child?.stop('SIGKILL');
      await sandbox.stop();
    },
  };
}
