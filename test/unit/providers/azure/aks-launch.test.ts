import { statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { AKS_SECURITY_GROUP, CLUSTER } from '../../../fakes/azure/managed-cluster.ts';
import { joinProblems } from '../../../fakes/azure/node-controller.ts';
import { idOf, SUBNET } from '../../../fakes/azure/subscription.ts';
import { aksCloud } from '../../../support/aks.ts';
import { TOKEN } from '../../../support/azure.ts';
import { runAsCloudInit, shellcheck } from '../../../support/shell.ts';

const FLAT = { networkPluginMode: undefined };
const CILIUM = { networkDataplane: 'cilium', networkPolicy: 'cilium' };
const BILLING = [{ properties: { publisher: 'Microsoft.AKS', type: 'Compute.AKS.Linux.Billing' } }];

test.each([
  ['an overlay', {}, 250, 1],
  ['an overlay with Cilium', CILIUM, 250, 1],
  ['addresses of the subnet', FLAT, 30, 30],
  ['addresses of the subnet with Cilium', { ...FLAT, ...CILIUM }, 30, 30],
  ["the user's own plugin", { ...FLAT, networkPlugin: 'none' }, 250, 1],
])('with %s, a VM has all that it needs to join', async (_, networkProfile, pods, addresses) => {
  const { launch } = await aksCloud({ networkProfile });
  const { problems, request, config, nic } = await launch();
  expect(problems).toEqual([]);
  expect([request.shape.capacity.pods, nic.properties.ipConfigurations.length]).toEqual([pods, addresses]);
  const ofAks = (labels) =>
    Object.fromEntries(Object.entries(labels).filter(([key]) => key.startsWith('kubernetes.azure.com/')));
  expect(ofAks(config.kubelet_config.kubelet_node_labels)).toEqual(ofAks(request.shape.labels));
});

test("in the user's own network, an interface gets the system pool's subnet and AKS's security group", async () => {
  const { azure, launch } = await aksCloud({
    agentPoolProfiles: [{ name: 'system', mode: 'System', vnetSubnetID: SUBNET }],
  });
  azure.add(idOf('Network/virtualNetworks/cluster', 'network'), { resourceGuid: 'guid-of-ours' });
  const { nic, config } = await launch();
  expect(nic.properties).toMatchObject({
    networkSecurityGroup: { id: AKS_SECURITY_GROUP },
    ipConfigurations: [{ properties: { subnet: { id: SUBNET } } }],
  });
  expect(config.kubelet_config.kubelet_node_labels['kubernetes.azure.com/nodenetwork-vnetguid']).toBe(
    'guid-of-ours',
  );
});

test.each([
  ['Ubuntu', '1.33.5', 'Standard_D2s_v5', '2204gen2containerd'],
  ['Ubuntu', '1.34.1', 'Standard_D2ps_v5', '2404gen2arm64containerd'],
  ['Ubuntu2204', '1.34.1', 'Standard_D2s_v5', '2204gen2containerd'],
  ['AzureLinux', '1.34.1', 'Standard_D2ps_v5', 'V3gen2arm64'],
])('%s on %s boots %s from %s', async (imageFamily, currentKubernetesVersion, instanceType, definition) => {
  const { launch } = await aksCloud({ currentKubernetesVersion });
  const { vm, prepared } = await launch({ aks: { cluster: CLUSTER, imageFamily } }, { instanceType });
  for (const id of [vm.hidden.image.id, prepared.parameters.image]) expect(id).toContain(`/${definition}/`);
});

test.each([
  ['Standard_NC24ads_A100_v4', 'Install', true],
  ['Standard_NC24ads_A100_v4', 'None', false],
  ['Standard_D2s_v5', 'Install', false],
])('%s with gpuDriver %s installs a driver: %s', async (instanceType, gpuDriver, installs) => {
  const { launch } = await aksCloud();
  const { config } = await launch({ aks: { cluster: CLUSTER, gpuDriver } }, { instanceType });
  expect(config).toMatchObject({
    vm_size: instanceType,
    gpu_config: { enable_nvidia: installs, config_gpu_driver: installs },
  });
});

test('a GPU for which the image has no driver is left out, unless the user installs one', async () => {
  const { azure, resolve } = await aksCloud();
  const name = 'Standard_ND96isr_MI300X_v5';
  azure.sizes.push({ ...azure.size('Standard_NC24ads_A100_v4'), name });
  expect((await resolve()).leftOut[name]).toContain('installs no driver');
  expect((await resolve({ aks: { cluster: CLUSTER, gpuDriver: 'None' } })).leftOut[name]).toBeUndefined();
});

test("the fake does not join a VM whose token or network is not the cluster's", async () => {
  const { azure, cluster, launch } = await aksCloud();
  const { vm, config } = await launch();
  Object.assign(cluster.properties.networkProfile, CILIUM);
  expect(joinProblems(azure, vm, { token: 'another', authority: atob(config.kubernetes_ca_cert) })).toEqual([
    'the token',
    "Cilium's label",
  ]);
});

test("the cluster's SSH key, proxy, certificates and disk key reach the node, and SSH is off without a key", async () => {
  const { cluster, launch } = await aksCloud();
  expect((await launch()).config.enable_ssh).toBe(false);
  const keyData = 'ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA';
  const diskEncryptionSetID = idOf('Compute/diskEncryptionSets/ours');
  Object.assign(cluster.properties, {
    linuxProfile: { adminUsername: 'azureuser', ssh: { publicKeys: [{ keyData }] } },
    httpProxyConfig: { httpsProxy: 'http://proxy.example:3128', noProxy: ['intranet.example'] },
    securityProfile: { customCATrustCertificates: [btoa('a certificate')] },
    diskEncryptionSetID,
  });
  const { vm, config } = await launch({ artifactStreaming: { enabled: true } });
  expect(vm.hidden.sent.properties).toMatchObject({
    osProfile: { linuxConfiguration: { ssh: { publicKeys: [{ keyData }] } } },
    storageProfile: { osDisk: { managedDisk: { diskEncryptionSet: { id: diskEncryptionSetID } } } },
  });
  expect(config).toMatchObject({
    enable_ssh: true,
    enable_artifact_streaming: true,
    custom_ca_certs: [btoa('a certificate')],
    http_proxy_config: {
      no_proxy_entries: expect.arrayContaining(['intranet.example', cluster.properties.fqdn]),
    },
  });
});

test('the token is in the boot data and nowhere else', async () => {
  const { launch, provider, resolve } = await aksCloud();
  const { request, prepared, script, vm } = await launch();
  const shown = JSON.stringify([
    prepared,
    await provider.preview(request, prepared.parameters),
    await resolve(),
  ]);
  expect(script).toContain(TOKEN);
  for (const secret of [TOKEN, vm.hidden.sent.properties.osProfile.customData])
    expect(shown).not.toContain(secret);
});

test('a launch whose every step is taken by a new process ends with one VM, marked as a node of AKS', async () => {
  const { azure, launch, restart } = await aksCloud();
  azure.throttle('PUT extensions', 5, { times: 1 });
  const { vm, problems } = await launch({}, { capacityType: 'spot' }, { by: restart });
  expect([azure.vms().length, problems]).toEqual([1, []]);
  expect(vm).toMatchObject({ tags: { 'compute.aks.billing': 'linux' }, resources: BILLING });
});

test('a denied billing extension is a warning, and the node is launched', async () => {
  const { azure, launch, warnings } = await aksCloud();
  azure.fail('PUT extensions', 'AuthorizationFailed', { status: 403 });
  expect((await launch()).outcome.kind).toBe('launched');
  expect(warnings).toContainEqual(expect.stringContaining('billing extension'));
});

test('the boothook reserves hugepages, then starts the node controller, but not again after a reboot', async () => {
  const { launch } = await aksCloud();
  const change = ({ shape, ...rest }) => ({
    ...rest,
    shape: { ...shape, capacity: { ...shape.capacity, 'hugepages-2Mi': 2 ** 30 } },
  });
  const { script, config } = await launch({}, {}, { change });
  // cloud-init drops the first line. The paths move into the directory that the script runs in.
  const hook = script.replace('#cloud-boothook\n', '');
  const pages = 'sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages';
  const boot = (files) =>
    runAsCloudInit(
      hook.replaceAll(' /opt/', ' opt/'),
      { systemctl: `cat "$ROOT/${pages}" >"$ROOT/started"` },
      { [pages]: '0', ...files },
    );
  const first = boot({});
  const file = 'opt/azure/containers/aks-node-controller-config.json';
  expect([first.status, first.read('started'), JSON.parse(first.read(file))]).toEqual([0, '512\n', config]);
  expect(statSync(join(first.root, file)).mode & 0o777).toBe(0o600);
  expect(first.stdout + first.stderr).not.toContain(TOKEN);
  const again = boot({ 'opt/azure/containers/provision.complete': '' });
  expect([again.status, again.read('started'), again.read(file)]).toEqual([0, undefined, undefined]);
  expect(await shellcheck(hook)).toBe('');
});
