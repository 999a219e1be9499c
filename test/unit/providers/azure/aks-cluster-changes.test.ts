// AKS and its owner change a cluster in many ways that are nothing to a running node.
import { expect, onTestFinished, test, vi } from 'vitest';
import { presentRevision } from '../../../../lib/capacity/instance-type.ts';
import { changedParts } from '../../../../lib/capacity/revision.ts';
import { NOBODYS_KEY } from '../../../../lib/providers/azure/aks/complete.ts';
import { AKS_SUBNET, SYSTEM_NODE } from '../../../fakes/azure/managed-cluster.ts';
import { aksCloud } from '../../../support/aks.ts';
import { idOf, SUBNET } from '../../../fakes/azure/subscription.ts';

const NETWORK = idOf('Network/virtualNetworks/cluster', 'network');
const systemPool = (name, vnetSubnetID) => ({ name, mode: 'System', vnetSubnetID });

async function runningNode(properties, spec = {}) {
  const cloud = await aksCloud(properties);
  cloud.azure.add(NETWORK, { resourceGuid: 'guid-of-ours' });
  const { prepared } = await cloud.launch(spec);
  const drift = async (now = spec) =>
    changedParts(
      prepared.revision,
      presentRevision(await cloud.resolve(now), { instanceType: 'Standard_D2s_v5' }),
    );
  return { ...cloud, drift };
}

test('a system pool that is replaced by one in another subnet moves new nodes, and replaces none', async () => {
  const { cluster, drift, resolve } = await runningNode({ agentPoolProfiles: [systemPool('old', SUBNET)] });
  const other = `${NETWORK}/subnets/larger`;
  cluster.properties.agentPoolProfiles = [systemPool('new', other)];
  expect((await resolve()).status.subnetID).toBe(other);
  expect(await drift()).toEqual([]);
  expect(await drift({ subnetID: other })).toEqual(['subnet']);
});

test('a class that gives up a subnet of its own replaces the nodes in it', async () => {
  const { drift, resolve } = await runningNode({}, { subnetID: SUBNET });
  expect((await resolve()).status.subnetID).toBe(AKS_SUBNET);
  expect(await drift({})).toContain('subnet');
});

// The defaults are those of ManagedClusterHttpProxyConfig and ContainerServiceNetworkProfile in AKS's REST API.
test('a default that the cluster comes to spell out is no drift, nor is the order of a list', async () => {
  const proxy = { httpsProxy: 'http://proxy.example:3128', noProxy: ['a.example', 'b.example'] };
  const { cluster, drift } = await runningNode({
    networkProfile: { networkPolicy: undefined },
    httpProxyConfig: proxy,
  });
  cluster.properties.networkProfile.networkPolicy = 'none';
  cluster.properties.httpProxyConfig = { ...proxy, enabled: true, noProxy: proxy.noProxy.toReversed() };
  expect(await drift()).toEqual([]);
  cluster.properties.httpProxyConfig.httpsProxy = 'http://another.example:3128';
  expect(await drift()).toEqual(['AKS proxy and certificates']);
});

test('a proxy that was removed and left an empty object is no proxy', async () => {
  const { cluster, drift, launch } = await runningNode({});
  cluster.properties.httpProxyConfig = {};
  expect(await drift()).toEqual([]);
  expect((await launch()).config.http_proxy_config).toBeUndefined();
});

// ManagedClusterIdentity in AKS's REST API gives a tenantId only for a system-assigned identity.
test("a node of a cluster with a user-assigned identity gets the tenant of Updraft's own", async () => {
  const { cluster, launch } = await aksCloud();
  cluster.identity = { type: 'UserAssigned' };
  vi.stubEnv('AZURE_TENANT_ID', 'our-tenant');
  onTestFinished(() => void vi.unstubAllEnvs());
  expect((await launch()).config.auth_config.tenant_id).toBe('our-tenant');
});

test("a system node of Updraft's own, in another group, is not taken for the cluster's home", async () => {
  const { kube, resolve } = await aksCloud();
  const ours = {
    metadata: { labels: { 'kubernetes.azure.com/mode': 'system', 'updraft.dev/managed': 'true' } },
    spec: { providerID: `azure://${idOf('Compute/virtualMachines/a', 'elsewhere')}` },
  };
  kube.nodes = [ours, SYSTEM_NODE];
  expect((await resolve()).kind).toBe('resolved');
});

test("nodes get the cluster's SSH key, unless all its pools have SSH turned off", async () => {
  const keyData = 'ssh-ed25519 AAAA';
  const pool = (sshAccess) => ({ name: 'system', mode: 'System', securityProfile: { sshAccess } });
  async function keyWith(...agentPoolProfiles) {
    const { launch } = await aksCloud({
      agentPoolProfiles,
      linuxProfile: { adminUsername: 'azureuser', ssh: { publicKeys: [{ keyData }] } },
    });
    const { virtualMachine } = (await launch({})).prepared.parameters;
    return JSON.parse(virtualMachine).osProfile.linuxConfiguration.ssh.publicKeys[0].keyData;
  }
  expect(await keyWith(pool('Disabled'), pool('LocalUser'))).toBe(keyData);
  expect(await keyWith(pool('Disabled'))).toBe(NOBODYS_KEY);
});

test("a region that lacks AKS's image for arm64 still gets amd64 nodes", async () => {
  const { azure, resolve } = await aksCloud();
  const architectures = async () =>
    new Set((await resolve()).instanceTypes.map(({ labels }) => labels['kubernetes.io/arch']));
  expect(await architectures()).toEqual(new Set(['amd64', 'arm64']));
  azure.fail('*', 'NotFound', { status: 404, when: ({ path }) => path.includes('arm64') });
  expect(await architectures()).toEqual(new Set(['amd64']));
});
