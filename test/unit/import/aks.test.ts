// The fields and their defaults are those of karpenter.azure.com_aksnodeclasses.yaml in Azure/karpenter-provider-azure.
import { describe, expect, onTestFinished, test } from 'vitest';
import { rawObjects } from '../../../lib/manifests/objects.ts';
import { describeRemarks, importAll } from '../../../lib/tools/import/import.ts';
import { addManagedCluster, AKS_SUBNET, CLUSTER } from '../../fakes/azure/managed-cluster.ts';
import { azureEnvironment, FakeAzure } from '../../fakes/azure/server.ts';
import { idOf, SUBSCRIPTION } from '../../fakes/azure/subscription.ts';
import { parsed, pod, pool } from '../../support/builders.ts';
import { updraftWith } from '../../support/clouds.ts';

const FAMILY = 'karpenter.azure.com/sku-family';
const rule = (key, operator, ...values) => ({ key, operator, values });
const theirClass = (spec = {}) => ({
  apiVersion: 'karpenter.azure.com/v1beta1',
  kind: 'AKSNodeClass',
  metadata: { name: 'default' },
  spec,
});
const REF = { group: 'karpenter.azure.com', kind: 'AKSNodeClass', name: 'default' };
const theirPool = (requirements = [], { labels = {}, nodeClassRef = REF } = {}) => ({
  apiVersion: 'karpenter.sh/v1',
  kind: 'NodePool',
  metadata: { name: 'apps' },
  spec: { template: { metadata: { labels }, spec: { nodeClassRef, requirements } } },
});

function imported(objects, supplied = { aksCluster: CLUSTER }) {
  const text = objects.map((each) => JSON.stringify(each)).join('\n');
  const all = importAll(
    rawObjects({ name: 'input.json', text }, () => {}),
    supplied,
  );
  const needs = all.flatMap(describeRemarks).filter((line) => line.includes(': needs '));
  return { objects: all.map(({ object }) => object), specs: all.map(({ object }) => object.spec), needs };
}

describe('an AKSNodeClass', () => {
  test("needs only the cluster's name", () => {
    expect(imported([theirClass()], {}).needs).toEqual([expect.stringContaining('--aks-cluster')]);
    const { specs, needs } = imported([theirClass()]);
    expect(needs).toEqual([]);
    expect(specs).toEqual([
      { bootstrap: 'AKS', aks: { cluster: CLUSTER, imageFamily: 'Ubuntu' }, osDisk: { sizeGB: 128 } },
    ]);
  });

  test("takes the subscription and the group from the cluster's id", () => {
    const aksCluster = idOf('ContainerService/managedClusters/prod', 'clusters');
    expect(imported([theirClass()], { aksCluster }).specs).toMatchObject([
      { subscriptionID: SUBSCRIPTION, aks: { cluster: 'prod', resourceGroup: 'clusters' } },
    ]);
  });

  test('keeps each field that Updraft has, and loses nothing by a default that the API server filled in', () => {
    const { objects, needs } = imported([
      theirClass({
        imageFamily: 'AzureLinux',
        vnetSubnetID: AKS_SUBNET,
        osDiskSizeGB: 64,
        maxPods: 50,
        gpu: { mode: 'None' },
        artifactStreaming: { enabled: true },
        tags: { 'example.com/team': 'ml' },
        fipsMode: 'Disabled',
        localDNS: { mode: 'Disabled', kubeDNSOverrides: [] },
        security: { encryptionAtHost: false, trustedLaunch: { vtpm: false } },
        kubelet: {
          cpuCFSQuota: false,
          imageGCHighThresholdPercent: 90,
          containerLogMaxFiles: 5,
          containerLogMaxSize: '50Mi',
          cpuCFSQuotaPeriod: '100ms',
          cpuManagerPolicy: 'static',
          podPidsLimit: 1000,
          topologyManagerPolicy: 'none',
        },
      }),
    ]);
    expect(needs).toEqual([]);
    expect(parsed(objects[0]).spec).toMatchObject({
      aks: {
        imageFamily: 'AzureLinux',
        gpuDriver: 'None',
        kubelet: { cpuManagerPolicy: 'static', podPidsLimit: 1000 },
      },
      subnetID: AKS_SUBNET,
      osDisk: { sizeGB: 64 },
      kubelet: { maxPods: 50, cpuCFSQuota: false, imageGCHighThresholdPercent: 90 },
      artifactStreaming: { enabled: true },
      tags: { 'example.com_team': 'ml' },
    });
  });

  test.each([
    [{ fipsMode: 'FIPS' }, 'fipsMode'],
    [{ security: { encryptionAtHost: true } }, 'security.encryptionAtHost'],
    [{ security: { trustedLaunch: { secureBoot: true } } }, 'security.trustedLaunch.secureBoot'],
    [{ linuxOSConfig: { sysctls: { vmMaxMapCount: 262_144 } } }, 'linuxOSConfig.sysctls'],
    [{ linuxOSConfig: { swapFileSize: '2Gi' } }, 'linuxOSConfig.swapFileSize'],
    [{ localDNS: { mode: 'Required' } }, 'localDNS'],
    [{ kubelet: { failSwapOn: false } }, 'kubelet.failSwapOn'],
    [{ gpu: { mode: 'none' } }, 'gpu.mode'],
    [{ security: { somethingNew: true } }, 'security'],
  ])('with %j needs its user', (spec, field) => {
    expect(imported([theirClass(spec)]).needs).toEqual([expect.stringContaining(`needs spec.${field}:`)]);
  });
});

describe("a pool of Karpenter's on AKS", () => {
  test('chooses by what its labels and priority say', () => {
    const requirements = [
      rule('kubernetes.azure.com/scalesetpriority', 'In', 'regular'),
      rule('kubernetes.azure.com/mode', 'In', 'system'),
    ];
    const { specs, needs } = imported([theirPool(requirements, { labels: { [FAMILY]: 'E' } }), theirClass()]);
    expect(needs).toEqual([]);
    expect(specs[0].template.metadata.labels).toEqual({ 'kubernetes.azure.com/mode': 'system' });
    expect(specs[0].template.spec.requirements).toEqual([
      rule('updraft.dev/capacity-type', 'In', 'on-demand'),
      requirements[1],
      rule(FAMILY, 'In', 'E'),
    ]);
  });

  test.each([
    rule('karpenter.azure.com/sku-storage-ultra-ssd', 'In', 'true'),
    rule('kubernetes.azure.com/mode', 'In', 'system', 'user'),
  ])('with %j needs its user', (requirement) =>
    expect(imported([theirPool([requirement]), theirClass()]).needs).toHaveLength(1),
  );

  test('of v1beta1 finds its class by name, and keeps its lifetime', () => {
    const beta = {
      ...theirPool([], { nodeClassRef: { name: 'default' } }),
      apiVersion: 'karpenter.sh/v1beta1',
    };
    beta.spec.disruption = { expireAfter: '48h' };
    const { specs, needs } = imported([beta, theirClass()]);
    expect(needs).toEqual([]);
    expect(specs[0].template.spec).toMatchObject({
      nodeClassRef: { kind: 'AzureNodeClass' },
      expireAfter: '48h',
    });
  });
});

describe("plan puts nothing of Azure's on an EC2 type", () => {
  async function plan(objects) {
    const azure = await FakeAzure.start();
    onTestFinished(() => azure.stop());
    addManagedCluster(azure);
    const variables = { ...azureEnvironment(azure.endpoint), AZURE_SUBSCRIPTION_ID: SUBSCRIPTION };
    return updraftWith(variables, ['plan', '-f', '-', '-o', 'json'], objects);
  }
  const onD = [rule(FAMILY, 'In', 'D')];

  test.each([
    ['a pool without its class', [theirPool(onD)]],
    ['a pool with no requirement', [theirPool()]],
    ['a pool whose class names no cluster', [theirPool(), theirClass()]],
    [
      'a pool that only rules sizes out',
      [theirPool([rule(FAMILY, 'NotIn', 'B')], { nodeClassRef: { name: 'default' } })],
    ],
    [
      "a pool of Updraft's without its class",
      [pool('p', { nodeClassRef: { kind: 'AzureNodeClass', name: 'x' } })],
    ],
  ])('and refuses %s', async (_, objects) => {
    const { code, stderr } = await plan([...objects, pod('p', { cpu: 1 })]);
    expect(stderr).toContain('AzureNodeClass');
    expect(code).toBe(2);
  });

  test("and leaves a pod that selects Azure's keys pending, with no pool at all", async () => {
    const { code, stdout } = await plan([pod('p', { cpu: 1 }, { nodeSelector: { [FAMILY]: 'D' } })]);
    expect(code).toBe(3);
    expect(JSON.parse(stdout).nodes).toEqual([]);
    expect(stdout).toContain('sizes of an AzureNodeClass');
  });

  test('and plans the imported class on a size of that family', async () => {
    const [ours] = imported([theirClass()]).objects;
    const { code, stdout, stderr } = await plan([theirPool(onD), ours, pod('p', { cpu: 1 })]);
    expect(code, stdout + stderr).toBe(0);
    expect(JSON.parse(stdout).nodes).toMatchObject([{ instanceType: expect.stringMatching(/^Standard_D/) }]);
  });
});
