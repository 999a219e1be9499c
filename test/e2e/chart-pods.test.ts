// The chart's pods, on an API server that keeps the system's priority classes behind a quota, as GKE's does.
import { rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Nodes, PodDisruptionBudgets, Pods } from '../../lib/kube/builtin-types.ts';
import { NAMESPACE as namespace } from '../../lib/sandbox/webhooks.ts';
import { checkPlacement } from '../../lib/tools/doctor/processes.ts';
import { CHART, helm } from '../support/chart.ts';
import { startTestControlPlane, temporaryDirectory } from '../support/control-plane.ts';
import { until } from '../support/wait.ts';

const CLASSES = ['system-cluster-critical', 'system-node-critical'];
const QUOTA_ADMISSION = {
  apiVersion: 'apiserver.config.k8s.io/v1',
  kind: 'ResourceQuotaConfiguration',
  limitedResources: [
    { resource: 'pods', matchScopes: [{ scopeName: 'PriorityClass', operator: 'In', values: CLASSES }] },
  ],
};
const REQUIRED = { clusterName: 'lab', 'image.repository': 'updraft' };
let dir, plane, pods;

const podsOf = (account) => pods.filter(({ spec }) => spec.serviceAccountName === account);

beforeAll(async () => {
  dir = await temporaryDirectory();
  const file = join(dir, 'admission.json');
  const plugins = [{ name: 'ResourceQuota', configuration: QUOTA_ADMISSION }];
  await writeFile(
    file,
    JSON.stringify({ apiVersion: 'apiserver.config.k8s.io/v1', kind: 'AdmissionConfiguration', plugins }),
  );
  plane = await startTestControlPlane({
    controllerManager: true,
    apiServerArgs: [`--admission-control-config-file=${file}`],
  });
  for (const os of ['linux', 'windows']) {
    await plane.client.create(Nodes, {
      metadata: { name: os, labels: { 'kubernetes.io/os': os } },
      spec: { taints: [{ key: 'example.com/pool', effect: 'NoSchedule' }] },
    });
  }
  await helm(['install', 'updraft', CHART, '--create-namespace'], {
    kubeconfig: plane.kubeconfig,
    values: {
      ...REQUIRED,
      hostNetwork: true,
      'webhooks.enabled': false,
      'failsafe.enabled': false,
      'scheduler.enabled': true,
      'devicePlugin.enabled': true,
    },
  });
  const list = () => plane.client.list(Pods, { namespace });
  pods = await until('all its pods', list, (all) => all.length >= 5);
});
afterAll(async () => {
  await plane?.stop();
  await rm(dir, { recursive: true });
});

test("the chart's quota lets its critical pods in, where another namespace's are refused", async () => {
  expect(new Set(pods.map(({ spec }) => spec.priorityClassName))).toEqual(new Set(CLASSES));
  const elsewhere = plane.client.create(Pods, {
    metadata: { namespace: 'default', name: 'critical' },
    spec: { priorityClassName: CLASSES[0], containers: [{ name: 'main', image: 'none' }] },
  });
  await expect(elsewhere).rejects.toThrow('insufficient quota to match these scopes');
});

test('the device plugin gets a pod on the tainted Linux node alone', () => {
  const nodes = podsOf('updraft-device-plugin').map(
    ({ spec }) => spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms,
  );
  expect(nodes).toMatchObject([[{ matchFields: [{ values: ['linux'] }] }]]);
});

test("serve's Service and budget select only serve's pods", async () => {
  const service = await plane.kubectl(['get', 'service', 'updraft', `--namespace=${namespace}`, '-o=json']);
  const budget = await plane.client.get(PodDisruptionBudgets, { namespace, name: 'updraft' });
  for (const labels of [JSON.parse(service.stdout).spec.selector, budget.spec.selector.matchLabels]) {
    const labelSelector = Object.entries(labels).map((pair) => pair.join('='));
    const selected = await plane.client.list(Pods, { namespace, labelSelector: labelSelector.join() });
    expect(selected.map(({ spec }) => spec.serviceAccountName)).toEqual(['updraft', 'updraft']);
  }
});

test.each([
  ['watch', 'nodeoverlays.updraft.dev', 'yes'],
  ['watch', 'nodes', 'yes'],
  ['patch', 'nodes', 'no'],
  ['get', 'secrets', 'no'],
])('may the device plugin %s %s? %s', async (verb, resource, answer) => {
  const account = `--as=system:serviceaccount:${namespace}:updraft-device-plugin`;
  const { stdout } = await plane.kubectl(['auth', 'can-i', account, `-n=${namespace}`, verb, resource]);
  expect(stdout.trim()).toBe(answer);
});

test("its pods keep off Updraft's nodes and Karpenter's, and an upgrade that would leave them none is refused", async () => {
  const addNode = (name, labels) =>
    plane.client.create(Nodes, { metadata: { name, labels: { 'kubernetes.io/os': 'linux', ...labels } } });
  const upgrade = (values = {}) =>
    helm(['upgrade', 'updraft', CHART, '--dry-run=server'], {
      kubeconfig: plane.kubeconfig,
      values: { ...REQUIRED, ...values },
    });
  await addNode('updrafts', { 'updraft.dev/managed': 'true', 'karpenter.sh/nodepool': 'a' });
  await addNode('karpenters', { 'karpenter.sh/nodepool': 'a' });
  await expect(upgrade()).rejects.toThrow("Every node that could run Updraft's pods is Karpenter's");
  await upgrade({ allowKarpenterNodes: true });
  await plane.startScheduler();
  const [finding] = await until(
    "doctor's finding",
    () => checkPlacement({ client: plane.client, namespace }),
    (findings) => findings.length > 0,
  );
  expect(finding.fix).toContain('allowKarpenterNodes=true');

  const { stdout } = await upgrade({
    tolerations: [{ key: 'example.com/pool', operator: 'Exists' }],
    'aws.region': 'eu-west-1',
  });
  expect(stdout.split('NOTES:')[1]).toMatch(
    /rollout status[^]*starter\.yaml[^]*port 8443[^]*updraft doctor\n[^]*Without aws\.interruptionQueue/,
  );
});
