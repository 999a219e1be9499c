import { expect, test, vi } from 'vitest';
import { AzureNodeClasses } from '../../../../lib/api/azure-node-class.ts';
import { presentRevision } from '../../../../lib/capacity/instance-type.ts';
import { changedParts } from '../../../../lib/capacity/revision.ts';
import { AzureProvider } from '../../../../lib/providers/azure/provider.ts';
import { systemClock } from '../../../../lib/runtime/clock.ts';
import {
  AKS_SUBNET,
  AKS_UBUNTU,
  aksClass,
  CLUSTER,
  LOAD_BALANCER,
} from '../../../fakes/azure/managed-cluster.ts';
import { GROUP, idOf, SUBSCRIPTION } from '../../../fakes/azure/subscription.ts';
import { aksCloud, TOKEN_SECRET } from '../../../support/aks.ts';
import { azureClass, azureCloud, TOKEN } from '../../../support/azure.ts';
import { parsed } from '../../../support/builders.ts';

const D2 = { instanceType: 'Standard_D2s_v5' };
const refusal = (field, words) => ({ kind: 'misconfigured', field, message: expect.stringContaining(words) });
const OWN_TOKEN = { userDataFrom: { secretKeyRef: { name: 'join', key: 'token' } } };

test.each([
  [aksClass({ aks: undefined }), 'needs aks.cluster'],
  [azureClass({ aks: { cluster: CLUSTER } }), 'no other bootstrap takes it'],
  [azureClass({ location: undefined }), 'is required, unless bootstrap is AKS'],
  [aksClass({ aks: { cluster: idOf('ContainerService/managedClusters/prod') } }), 'not its id'],
  [aksClass({ userData: '#!/bin/sh' }), 'takes no script'],
  [aksClass({ userDataFrom: { configMapKeyRef: { name: 'a', key: 'b' } } }), 'must be a secretKeyRef'],
  [aksClass({ kubelet: { maxPods: 251 } }), 'at most 250'],
  [aksClass({ aks: { cluster: CLUSTER, kubelet: { allowedUnsafeSysctls: ['a --b'] } } }), 'must be a sysctl'],
])('the schema refuses class %#', (manifest, words) => {
  const { error } = AzureNodeClasses.schema.safeParse(manifest);
  expect(error?.issues.map(({ message }) => message)).toEqual([expect.stringContaining(words)]);
});

test('a class that names only its cluster shows all that was read in its status', async () => {
  const { resolve, cluster } = await aksCloud();
  expect((await resolve()).status).toEqual({
    subscriptionID: SUBSCRIPTION,
    resourceGroup: GROUP,
    location: 'westus2',
    subnetID: AKS_SUBNET,
    images: ['2404gen2containerd', '2404gen2arm64containerd'].map((name) =>
      expect.stringContaining(`${name}/versions/202601.07.0`),
    ),
    aks: { id: cluster.id, kubernetesVersion: '1.34.1', network: 'overlay' },
  });
});

test('of two clusters with one name, the one whose nodes are here is taken, and the other is refused', async () => {
  const { azure, cluster, resolve } = await aksCloud();
  azure.add(idOf(`ContainerService/managedClusters/${CLUSTER}`, 'images'), {
    ...cluster.properties,
    nodeResourceGroup: 'elsewhere',
  });
  expect((await resolve()).status.aks.id).toBe(cluster.id);
  expect(await resolve({ aks: { cluster: CLUSTER, resourceGroup: 'images' } })).toEqual(
    refusal('spec.aks.cluster', 'keeps its nodes in elsewhere'),
  );
  expect(await resolve({ aks: { cluster: 'pord' } })).toEqual(
    refusal('spec.aks.cluster', 'has no AKS cluster pord'),
  );
});

test("a node resource group with AKS's usual name tells the cluster's group, with no list of clusters", async () => {
  const { azure, kube, resolve } = await aksCloud();
  kube.nodes = [
    { spec: { providerID: `azure://${idOf('Compute/virtualMachines/a', 'mc_clusters_prod_westus2')}` } },
  ];
  await resolve();
  expect(azure.callsTo('GET managedClusters').map(({ path }) => path)).toEqual([
    idOf('ContainerService/managedClusters/prod', 'clusters'),
  ]);
});

test('a cluster that is not AKS cannot name one', async () => {
  const { kube, resolve } = await aksCloud();
  kube.nodes = [];
  expect(await resolve()).toEqual(refusal('spec.subscriptionID', 'AZURE_SUBSCRIPTION_ID'));
  vi.stubEnv('AZURE_SUBSCRIPTION_ID', SUBSCRIPTION);
  expect(await resolve().finally(() => vi.unstubAllEnvs())).toEqual(
    refusal('spec.aks.cluster', 'has no AKS system node'),
  );
});

test.each([
  ['kubenet', { networkProfile: { networkPlugin: 'kubenet' } }],
  ['dual-stack', { networkProfile: { ipFamilies: ['IPv4', 'IPv6'] } }],
  ['Basic load balancer', { networkProfile: { loadBalancerSku: 'Basic' } }],
  [
    'subnet of their own',
    { agentPoolProfiles: [{ name: 'system', mode: 'System', podSubnetID: AKS_SUBNET }] },
  ],
  ['network isolated', { bootstrapProfile: { artifactSource: 'Cache' } }],
  ['locked', { nodeResourceGroupProfile: { restrictionLevel: 'ReadOnly' } }],
  ['service principal', { identityProfile: undefined }],
])('a cluster is refused with the reason: %s', async (words, properties) => {
  const { resolve } = await aksCloud(properties);
  expect(await resolve()).toEqual(refusal('spec.aks.cluster', words));
});

test('a missing outbound pool is refused, unless the cluster has another way out', async () => {
  const { azure, cluster, resolve } = await aksCloud();
  azure.remove({ id: LOAD_BALANCER });
  expect(await resolve()).toEqual(refusal('spec.aks.cluster', 'would reach nothing'));
  cluster.properties.networkProfile.outboundType = 'managedNATGateway';
  expect((await resolve()).kind).toBe('resolved');
});

test('a token that is missing, expired or malformed keeps the class from being Ready, and is never quoted', async () => {
  const { kube, resolve } = await aksCloud();
  kube.tokenSecret = { data: { ...TOKEN_SECRET.data, expiration: btoa('1969-01-01T00:00:00Z') } };
  expect(await resolve()).toEqual(refusal('spec.aks', 'has expired'));
  kube.tokenSecret = undefined;
  expect(await resolve()).toEqual(refusal('spec.aks', 'azure.bootstrapTokenSecret'));
  kube.ownToken = `${TOKEN} and more`;
  const malformed = await resolve(OWN_TOKEN);
  expect(malformed).toEqual(refusal('spec.userDataFrom', 'and nothing else'));
  expect(malformed.message).not.toContain('and more');
  kube.ownToken = `${TOKEN}\n`;
  expect((await resolve(OWN_TOKEN)).kind).toBe('resolved');
});

test('an upgrade of the control plane is drift only once it has ended, for nodes from before and during it', async () => {
  const pool = { name: 'system', mode: 'System', currentOrchestratorVersion: '1.33.5' };
  const { cluster, launch, resolve } = await aksCloud({
    currentKubernetesVersion: '1.33.5',
    agentPoolProfiles: [pool],
  });
  const drift = async ({ prepared }) => changedParts(prepared.revision, presentRevision(await resolve(), D2));
  const before = await launch();
  expect(await drift(before)).toEqual([]);

  Object.assign(cluster.properties, { provisioningState: 'Upgrading', currentKubernetesVersion: '1.34.1' });
  const during = await launch();
  expect(during.config.kubernetes_version).toBe('1.33.5');
  pool.currentOrchestratorVersion = '1.34.1';
  expect([await drift(before), await drift(during)]).toEqual([[], []]);
  expect((await resolve()).notes).toEqual([expect.stringContaining('being upgraded')]);

  cluster.properties.provisioningState = 'Succeeded';
  for (const node of [before, during]) expect(await drift(node)).toEqual(['image', 'Kubernetes version']);
});

test("a new version of AKS's image drifts the nodes of its architecture alone, and a change of tags none", async () => {
  const { azure, launch, resolve } = await aksCloud();
  const { prepared } = await launch();
  const drift = async (spec) => changedParts(prepared.revision, presentRevision(await resolve(spec), D2));
  azure.addVersion(`${AKS_UBUNTU}/2404gen2arm64containerd`, '202601.13.0');
  expect(await drift({ tags: { team: 'ml' } })).toEqual([]);
  azure.addVersion(`${AKS_UBUNTU}/2404gen2containerd`, '202601.13.0');
  expect(await drift({})).toEqual(['image']);
});

// https://learn.microsoft.com/azure/aks/node-resource-reservations
test.each([
  ['Standard_D2s_v5', 30, 100, 650],
  ['Standard_D2s_v5', 250, 100, 2048],
  ['Standard_D4s_v5', 110, 140, 2250],
  ['Standard_D8s_v5', 250, 180, 5050],
])(
  "%s with %i pods has AKS's reservations in the plan and on the kubelet",
  async (instanceType, maxPods, cpu, memory) => {
    const { launch } = await aksCloud();
    const { request, config } = await launch({ kubelet: { maxPods } }, { instanceType });
    expect(request.instanceType.leastOverhead).toMatchObject({ cpu, memory: (memory + 100) * 2 ** 20 });
    expect(config.kubelet_config.kubelet_flags).toMatchObject({
      '--max-pods': String(maxPods),
      '--kube-reserved': expect.stringContaining(`cpu=${cpu}m,memory=${memory}Mi`),
    });
  },
);

test('a VM that no claim knows is listed, by a process that has only the class', async () => {
  const { launch, restart } = await aksCloud();
  const { outcome } = await launch();
  const nodeClasses = [aksClass(), aksClass({ aks: { cluster: 'pord' } }, 'mistyped')].map((each) =>
    parsed(each),
  );
  expect(await restart().list({ nodeClasses, parameters: [] })).toMatchObject([
    { providerId: outcome.providerId },
  ]);
});

test('a plan with a catalog asks Azure nothing, says what it assumes, and counts with AKS', async () => {
  const warnings = [];
  const provider = new AzureProvider({
    clusterName: 'ours',
    clock: systemClock,
    warn: (each) => warnings.push(each),
  });
  const type = (zone) => ({
    name: 'Standard_D2s_v5',
    labels: { 'kubernetes.io/arch': 'amd64' },
    capacity: { cpu: 2000, memory: 2 ** 33, pods: 30 },
    overhead: {},
    offerings: [{ zone, capacityType: 'on-demand', price: 0.1 }],
  });
  const nodeClass = parsed(aksClass({ catalog: 'sizes' }));
  expect((await provider.resolve(nodeClass, [type('eastus-1')])).instanceTypes).toMatchObject([
    {
      labels: { 'kubernetes.azure.com/mode': 'user', 'topology.kubernetes.io/region': 'eastus' },
      overhead: { cpu: 100 },
    },
  ]);
  expect(warnings).toEqual([expect.stringContaining('assumes Azure CNI Overlay')]);
  expect(await provider.resolve(nodeClass, [type('0')])).toEqual(refusal('spec.location', 'give location'));
  expect(await provider.resolve(parsed(aksClass()), undefined)).toEqual(
    refusal('spec.subscriptionID', 'names a catalog'),
  );
});

// GetNodeResourceGroup in kubernetes-sigs/cloud-provider-azure, pkg/provider/azure.go.
test("every kubelet names its VM's resource group, and a class says so if the name cannot be a label", async () => {
  const { azure, launch, requests, resolve } = await azureCloud();
  await launch((await requests())());
  expect(atob(azure.vms()[0].hidden.sent.properties.osProfile.customData)).toContain(
    'kubernetes.azure.com/resource-group=nodes',
  );
  expect((await resolve({ resourceGroup: 'nodes(old)' })).notes).toEqual([
    expect.stringContaining("cannot be a label's value"),
  ]);
  const onAks = await aksCloud();
  expect(await onAks.resolve({ resourceGroup: 'nodes(old)' })).toEqual(
    refusal('spec.resourceGroup', 'remove the field'),
  );
});

test('streaming beside cachedImages gets a note', async () => {
  const { resolve } = await aksCloud();
  const artifactStreaming = { enabled: true };
  expect((await resolve({ artifactStreaming })).notes).toEqual([]);
  expect((await resolve({ artifactStreaming, cachedImages: ['torch:2'] })).notes).toEqual([
    expect.stringContaining('overlaybd'),
  ]);
});
