// The real control plane and `serve`, with the fake Azure under the shipped role.
import { createHash, X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { parse } from 'yaml';
import { AzureNodeClasses } from '../../lib/api/azure-node-class.ts';
import { Nodes } from '../../lib/kube/builtin-types.ts';
import { bridge, nodeNameOf } from '../fakes/azure/bridge.ts';
import { addManagedCluster, aksClass, SYSTEM_NODE } from '../fakes/azure/managed-cluster.ts';
import { azureEnvironment, FakeAzure } from '../fakes/azure/server.ts';
import { TORCH } from '../fakes/azure/subscription.ts';
import { TOKEN_SECRET } from '../support/aks.ts';
import { azureClass, JOIN_SECRET, NOTHING, ONE_VM, shippedActions, TOKEN } from '../support/azure.ts';
import { daemonSet, deployment, overlay, pool } from '../support/builders.ts';
import { conditionOf, fleetOf } from '../support/fleet.ts';
import { startSandbox } from '../support/sandbox.ts';
import { until } from '../support/wait.ts';

const TAINT = { key: 'team', value: 'ml', effect: 'NoSchedule' };

let azure, sandbox;

beforeAll(async () => {
  azure = await FakeAzure.start({ role: shippedActions(), times: { create: 1000 } });
  sandbox = await startSandbox({
    serveEnv: { ...azureEnvironment(azure.endpoint), AKS_BOOTSTRAP_TOKEN_SECRET: TOKEN_SECRET.metadata.name },
    serveArgs: ['--log-level', 'debug'],
  });
  const [{ cluster }] = parse(readFileSync(sandbox.plane.kubeconfig, 'utf8')).clusters;
  const authority = atob(cluster['certificate-authority-data']);
  const { publicKey } = new X509Certificate(authority);
  const hash = createHash('sha256').update(publicKey.export({ type: 'spki', format: 'der' }));
  const endpoint = new URL(cluster.server).host;
  bridge(azure, sandbox.kubelet, {
    token: TOKEN,
    endpoint,
    authority,
    authorityHash: `sha256:${hash.digest('hex')}`,
  });
});
afterAll(async () => {
  await sandbox?.stop();
  await azure.stop();
});

test('a pod gets one VM of the custom image through two SIGKILLs, and a new version rolls the pool', async (context) => {
  await sandbox.reset(context);
  const fleet = fleetOf(sandbox);
  const steps = ['PUT networkInterfaces', 'PUT virtualMachines'];
  for (const step of steps) azure.loseAnswer(step, 'never');
  await sandbox.apply([
    JOIN_SECRET,
    azureClass({
      kubelet: { maxPods: 17, kubeReserved: { cpu: '300m' } },
      artifactStreaming: { enabled: true },
    }),
    azureClass({ userDataFrom: undefined }, 'tokenless'),
    pool('ml', { nodeClassRef: { kind: 'AzureNodeClass', name: 'azure' }, taints: [TAINT] }),
    overlay('pages', { capacity: { 'hugepages-2Mi': '1Gi' } }),
    deployment('train', 1, { cpu: 1, 'hugepages-2Mi': '512Mi' }, { tolerations: [TAINT] }),
  ]);
  for (const step of steps) {
    await until(`${step} to take effect`, () => azure.callsTo(step).length, { interval: 10 });
    await sandbox.killServe();
  }

  await fleet.running('train', 1);
  await fleet.initialized(1);
  expect(azure.counts()).toEqual(ONE_VM);
  const [first] = azure.vms();
  expect(first.hidden.image.id).toBe(`${TORCH}/versions/1.4.0`);
  expect(await fleet.nodes()).toMatchObject([
    {
      metadata: {
        name: nodeNameOf(first),
        labels: { 'kubernetes.azure.com/artifactstreaming-enabled': 'true' },
      },
      spec: { taints: expect.arrayContaining([TAINT]) },
      status: { allocatable: { cpu: '1700m', pods: '17', 'hugepages-2Mi': '1Gi' } },
    },
  ]);
  const tokenless = await until('the class to be judged', async () =>
    conditionOf(await sandbox.client.get(AzureNodeClasses, { name: 'tokenless' }), 'Ready'),
  );
  expect(tokenless).toMatchObject({
    status: 'False',
    message: expect.stringContaining('bootstrap token'),
  });

  // A new process reads the gallery at once, where this one would within minutes.
  const version = azure.addVersion(TORCH, '1.5.0');
  await sandbox.killServe();
  await until('the first VM to go', () => !azure.find(first.id));
  await fleet.running('train', 1);
  const [second] = azure.vms();
  expect([azure.counts(), second.hidden.image.id]).toEqual([ONE_VM, version]);
  expect(await fleet.pods('train')).toMatchObject([{ spec: { nodeName: nodeNameOf(second) } }]);

  const kinds = 'events,nodeclaims,nodepools,azurenodeclasses,nodes,configmaps';
  const { stdout } = await sandbox.kubectl(['get', '-A', '-o', 'json', kinds]);
  expect(stdout).toContain(nodeNameOf(second));
  for (const secret of [TOKEN, second.hidden.sent.properties.osProfile.customData])
    expect(stdout + sandbox.serveLog()).not.toContain(secret);

  await sandbox.kubectl(['delete', 'nodepool', 'ml', '--wait=false']);
  await until(
    'all to be deleted',
    () => azure.counts(),
    (counts) => Object.keys(NOTHING).every((kind) => counts[kind] === 0),
  );
  expect(azure.callsTo('PUT virtualMachines')).toHaveLength(2);
});

test('a class that names only its AKS cluster gives a pending pod a node, with room for the DaemonSets of AKS', async (context) => {
  await sandbox.reset(context);
  const fleet = fleetOf(sandbox);
  const { id } = addManagedCluster(azure, { networkProfile: { networkDataplane: 'cilium' } });
  azure.loseAnswer('PUT extensions', 'never');
  await sandbox.apply([
    SYSTEM_NODE,
    TOKEN_SECRET,
    aksClass(),
    pool('ml', { nodeClassRef: { kind: 'AzureNodeClass', name: 'azure' } }),
    daemonSet('cilium', { cpu: 1 }, { nodeSelector: { 'kubernetes.azure.com/ebpf-dataplane': 'cilium' } }),
    deployment('train', 1, { cpu: 1 }),
  ]);
  await until('the extension to be asked for', () => azure.callsTo('PUT extensions').length, {
    interval: 10,
  });
  await sandbox.killServe();

  await fleet.running('train', 1);
  await fleet.initialized(1);
  expect(azure.counts()).toEqual(ONE_VM);
  const [vm] = azure.vms();
  expect(await fleet.pods('train')).toMatchObject([{ spec: { nodeName: nodeNameOf(vm) } }]);
  // Two CPUs would hold the pod, but not Cilium's beside it.
  expect(await sandbox.client.get(Nodes, { name: nodeNameOf(vm) })).toMatchObject({
    status: { allocatable: { cpu: '3860m', pods: '250' } },
  });
  const { status } = await sandbox.client.get(AzureNodeClasses, { name: 'azure' });
  expect(status.aks).toEqual({ id, kubernetesVersion: '1.34.1', network: 'overlay' });
  const { stdout } = await sandbox.kubectl([
    'get',
    '-A',
    '-o',
    'json',
    'events,nodeclaims,azurenodeclasses,configmaps',
  ]);
  expect(stdout + sandbox.serveLog()).not.toContain(TOKEN.split('.')[1]);
});
