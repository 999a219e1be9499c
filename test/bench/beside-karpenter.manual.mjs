// Runs Updraft and Karpenter's KWOK provider on one control plane, each with a pool of the same name. Every pod
// needs a node of its own, so the claims that each tool has ever made show whether both bought for one pod.
import { readFileSync } from 'node:fs';
import { setTimeout as pause } from 'node:timers/promises';
import { NodeClaims } from '../../dist/lib/api/node-claim.js';
import { NodePools } from '../../dist/lib/api/node-pool.js';
import { Deployments, Nodes, Pods } from '../../dist/lib/kube/builtin-types.js';
import { AVAILABLE, CONTROLLERS, HOW_TO_ADD_KARPENTER } from './support/contenders.mjs';
import { createKarpenterDefinitions, karpenterManifests, startKarpenter } from './support/kwok.mjs';
import { inSandbox, until } from './support/live.mjs';
import { table, targets } from './support/report.mjs';
import { serviceManifests, shapesOf, updraftManifests } from './support/scenario-manifests.mjs';

if (!AVAILABLE.includes('Karpenter')) throw new Error(HOW_TO_ADD_KARPENTER);

/** Longer than either tool's batch, and than the 10 s between Karpenter's searches for nodes to remove. */
const QUIET_MS = 15_000;
const KARPENTERS = { apiVersion: 'karpenter.sh/v1' };
const WITH_LEASE = { DISABLE_LEADER_ELECTION: 'false', LEADER_ELECTION_NAMESPACE: 'kube-system' };

const type = { name: 'small', capacity: { cpu: 4, memory: '16Gi' }, offerings: [{ zone: 'a', price: '1' }] };
const [catalog, nodeClass, pool] = updraftManifests(1);
const manifests = [{ ...catalog, spec: { instanceTypes: [type] } }, nodeClass, pool];
pool.spec.disruption.consolidateAfter = 'Never';

function app(name, { optsIn, selectsPool }) {
  const [deployment] = serviceManifests({ name, cpu: '3', memory: '1Gi' });
  const { template } = deployment.spec;
  if (optsIn) template.metadata = { labels: { ...template.metadata.labels, 'updraft.dev/managed': 'true' } };
  if (selectsPool) template.spec.nodeSelector = { 'karpenter.sh/nodepool': pool.metadata.name };
  template.spec.terminationGracePeriodSeconds = 0;
  return deployment;
}

const APPS = [
  app('plain', {}),
  app('plain-by-pool', { selectsPool: true }),
  app('opted', { optsIn: true }),
  app('opted-by-pool', { optsIn: true, selectsPool: true }),
];

/** Whether a Node bears a taint, finalizer or annotation of the tool with this domain, or a label that only it sets. */
function isMarkedBy(domain, { metadata, spec }) {
  const labels = Object.keys(metadata.labels).filter(
    (key) => !/^karpenter\.sh\/(nodepool|capacity-type)$/.test(key),
  );
  const marks = [
    (spec.taints ?? []).map(({ key }) => key),
    metadata.finalizers ?? [],
    Object.keys(metadata.annotations ?? {}),
  ];
  return [labels, ...marks].flat().some((key) => key.startsWith(domain));
}

await inSandbox(
  { webhook: true, extender: false, serve: false, controllers: CONTROLLERS },
  async (sandbox) => {
    const { client, serve } = sandbox;
    await createKarpenterDefinitions(sandbox, process.env.KARPENTER_CRDS);
    const runKarpenter = () =>
      startKarpenter(process.env.KARPENTER_KWOK_BIN, sandbox, shapesOf(manifests), WITH_LEASE);
    const [nodes, pods, ours, theirs] = await Promise.all(
      [Nodes, Pods, NodeClaims, { ...NodeClaims, ...KARPENTERS }].map((each) =>
        sandbox.watch(each, (object) => object),
      ),
    );
    const bought = [ours, theirs].map((claims) => {
      const names = new Set();
      claims.onChange((claim) => claim && names.add(claim.metadata.name));
      return names;
    });
    const isKwok = ({ spec }) => spec.providerID?.startsWith('kwok:');
    const touched = new Set();
    nodes.onChange((node) => {
      if (node && isMarkedBy(isKwok(node) ? 'updraft.dev' : 'karpenter', node))
        touched.add(node.metadata.name);
    });

    const scale = (name, replicas) =>
      client.patch(Deployments, { name, namespace: 'default' }, { spec: { replicas } });
    const editPool = (whose, spec) => client.patch({ ...NodePools, ...whose }, pool.metadata, { spec });
    const bound = (count) =>
      until(`${count} bound pods`, () => pods.values().filter(({ spec }) => spec.nodeName).length === count);
    const rows = [];
    /** `expected` are the claims that Updraft and Karpenter have ever made, and then the Nodes that each has now. */
    async function record(step, expected) {
      await pause(QUIET_MS);
      const kwok = nodes.values().filter(isKwok).length;
      const found = [...bought.map(({ size }) => size), nodes.values().length - kwok, kwok];
      const [a, b, c, d] = found;
      rows.push({
        step,
        'Updraft bought': a,
        'Karpenter bought': b,
        'Updraft has': c,
        'Karpenter has': d,
        expected: found.join() === expected.join() ? 'yes' : `no: ${expected.join()}`,
      });
      console.log(`${step}: ${found.join(', ')}`);
    }

    let karpenter = await runKarpenter();
    try {
      await serve.start(['--scope=selected']);
      await sandbox.create([...manifests, ...karpenterManifests(nodeClass, pool), ...APPS]);
      await sandbox.kubectl(
        'wait',
        '--for=condition=Ready',
        '--timeout=3m',
        '--all',
        'nodepools.karpenter.sh',
      );
      await Promise.all(APPS.map(({ metadata }) => scale(metadata.name, 1)));
      await bound(4);
      await record('two pods opt in and two do not, and one of each selects the pool', [2, 2, 2, 2]);

      await karpenter.stop('SIGTERM');
      karpenter = await runKarpenter();
      await scale('plain', 2);
      await bound(5);
      await record("Karpenter restarts among Updraft's nodes, and gets a pod", [2, 3, 2, 3]);

      await Promise.all([serve.stop(), editPool(KARPENTERS, { limits: { cpu: 20 } })]);
      await serve.start(['--scope=all']);
      await scale('plain-by-pool', 2);
      await record("scope all; Karpenter's pool may have 20 CPUs, has 12, and gets a pod", [2, 3, 2, 3]);

      await Promise.all([editPool(KARPENTERS, { limits: null }), scale('opted-by-pool', 2)]);
      await bound(7);
      await record('that limit is lifted, and another pod opts in', [3, 4, 3, 4]);

      await Promise.all(['plain', 'opted', 'opted-by-pool'].map((name) => scale(name, 0)));
      await editPool({}, { disruption: { consolidateAfter: '0s', budgets: [{ nodes: '100%' }] } });
      await until("Updraft's nodes to go", () => ours.values().length === 0);
      await record('both have empty nodes, and only Updraft consolidates', [3, 4, 0, 4]);

      await editPool({}, { disruption: { consolidateAfter: 'Never' } });
      await scale('opted', 1);
      await bound(3);
      await Promise.all(['opted', 'plain-by-pool'].map((name) => scale(name, 0)));
      await editPool(KARPENTERS, { disruption: { consolidateAfter: '0s', budgets: [{ nodes: '100%' }] } });
      await until("Karpenter's nodes to go", () => theirs.values().length === 0);
      await record('both have empty nodes, and only Karpenter consolidates', [4, 4, 1, 0]);

      await client.delete({ ...NodePools, ...KARPENTERS }, pool.metadata);
      await record("Karpenter's pool is deleted", [4, 4, 1, 0]);
    } finally {
      await karpenter.stop('SIGKILL');
    }

    table(rows);
    const notices = readFileSync(serve.logFile, 'utf8').split('another autoscaler is running').length - 1;
    targets([
      {
        name: 'steps with other counts than expected',
        value: rows.filter(({ expected }) => expected !== 'yes').length,
        atMost: 0,
      },
      { name: "Nodes that ever bore the other tool's marks", value: touched.size, atMost: 0 },
      { name: 'log lines that say Karpenter is running', value: notices, atLeast: 1 },
    ]);
  },
);
