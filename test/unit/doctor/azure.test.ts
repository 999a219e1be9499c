import { afterEach, beforeEach, expect, test } from 'vitest';
import { systemClock } from '../../../lib/runtime/clock.ts';
import { checkAzure } from '../../../lib/tools/doctor/azure/checks.ts';
import { withDeployment } from '../../../lib/tools/doctor/doctor.ts';
import { addManagedCluster, AKS_SUBNET, aksClass, SYSTEM_NODE } from '../../fakes/azure/managed-cluster.ts';
import { FakeAzure } from '../../fakes/azure/server.ts';
import { GROUP, idOf, SUBNET, SUBSCRIPTION, TORCH } from '../../fakes/azure/subscription.ts';
import { azureClass, shippedActions, TOKEN } from '../../support/azure.ts';
import { pool } from '../../support/builders.ts';

const ROOT = `/subscriptions/${SUBSCRIPTION}`;
const ROLES = `${ROOT}/providers/Microsoft.Authorization`;
const CONTROLLER = idOf('ManagedIdentity/userAssignedIdentities/updraft', 'clusters');
const ISSUER = 'https://issuer.example/';
const [ID, SECRET_HALF] = TOKEN.split('.');
const KNOWN = `bootstrap-token-${ID}`;
const COPY = { userDataFrom: { secretKeyRef: { name: 'join', key: 'token' } } };

const poolOf = (...requirements) => {
  const made = pool('web', { nodeClassRef: { kind: 'AzureNodeClass', name: 'azure' }, requirements });
  return { ...made, spec: { ...made.spec, limits: { cpu: 32 } } };
};

let azure, managed, role, federation, assignments, cluster;

function assign(name, scope, principalId = 'controller') {
  const roleDefinitionId = `${ROLES}/roleDefinitions/updraft`;
  return azure.add(`${ROLES}/roleAssignments/${name}`, { scope, principalId, roleDefinitionId });
}

/** A sound installation, which each test breaks in one way. */
beforeEach(async () => {
  azure = await FakeAzure.start();
  // The filter is that of "List Azure role assignments using the REST API", on Microsoft Learn.
  const { all } = azure;
  const isAsked = ({ properties }) =>
    azure.calls.at(-1).query.$filter === `assignedTo('${properties.principalId}')`;
  azure.all = (plural) => all(plural).filter((each) => plural !== 'roleAssignments' || isAsked(each));
  const added = addManagedCluster(azure, {
    oidcIssuerProfile: { enabled: true, issuerURL: ISSUER },
    securityProfile: { workloadIdentity: { enabled: true } },
  });
  added.identity.principalId = 'aks';
  managed = added.properties;
  azure.add(CONTROLLER, { clientId: 'client', principalId: 'controller' });
  const subject = 'system:serviceaccount:updraft-system:updraft';
  federation = azure.add(`${CONTROLLER}/federatedIdentityCredentials/updraft`, {
    issuer: ISSUER,
    subject,
  }).properties;
  role = { actions: shippedActions() };
  azure.add(`${ROLES}/roleDefinitions/updraft`, { permissions: [role] });
  assignments = [assign('all', ROOT)];
  cluster = {
    nodeClass: aksClass(),
    pools: [poolOf()],
    env: [{ name: 'AKS_BOOTSTRAP_TOKEN_SECRET', value: KNOWN }],
    labels: { 'azure.workload.identity/use': 'true' },
    annotations: { 'azure.workload.identity/client-id': 'client' },
    secrets: {
      join: { token: TOKEN },
      [KNOWN]: { 'token-secret': SECRET_HALF, 'usage-bootstrap-authentication': 'true' },
    },
  };
});
afterEach(() => azure.stop());

async function examine(variables = { AZURE_RESOURCE_MANAGER_ENDPOINT: azure.endpoint }) {
  const { nodeClass, pools, env, labels, annotations, secrets } = cluster;
  const lists = { AzureNodeClass: nodeClass ? [nodeClass] : [], NodePool: pools, Node: [SYSTEM_NODE] };
  const encoded = (data) => ({
    data: Object.fromEntries(Object.entries(data).map(([key, text]) => [key, btoa(text)])),
  });
  const client = {
    list: async ({ kind }) => lists[kind],
    get: async ({ kind }, { name }) =>
      ({
        Deployment: {
          spec: { template: { metadata: { labels }, spec: { containers: [{ args: ['serve'], env }] } } },
        },
        ServiceAccount: { metadata: { annotations } },
        Secret: secrets[name] && encoded(secrets[name]),
      })[kind],
  };
  const installation = {
    client,
    clock: systemClock,
    variables,
    namespace: 'updraft-system',
    serviceAccount: 'updraft',
  };
  return checkAzure(await withDeployment(installation));
}

const problems = async () => (await examine()).filter(({ result }) => result !== 'ok');
const useClass = (spec) => (cluster.nodeClass = aksClass(spec));
const lock = (scope, level) => azure.add(`${scope}/providers/Microsoft.Authorization/locks/keep`, { level });
const useSubnet = (addressPrefix, used) =>
  Object.assign(azure.get(AKS_SUBNET).properties, {
    addressPrefix,
    ipConfigurations: Array.from({ length: used }, () => ({})),
  });

test('a sound installation with the shipped roles passes every check, by reading alone', async () => {
  const findings = await examine();
  expect(findings.filter(({ result }) => result !== 'ok')).toEqual([]);
  expect(findings.map(({ check }) => check)).toEqual(
    ['cluster', 'identity', 'group', 'token', 'subnet', 'image', 'quota'].map((name) => `azure-${name}`),
  );
  expect(new Set(azure.calls.map(({ method }) => method))).toEqual(new Set(['GET']));
});

test('so does a class of kubeadm, which has no managed cluster', async () => {
  cluster.nodeClass = azureClass();
  expect(await problems()).toEqual([]);
  expect(azure.callsTo('GET managedClusters')).toEqual([]);
});

test('with no class of Azure there is nothing to say', async () => {
  cluster.nodeClass = undefined;
  expect(await examine()).toEqual([]);
});

test('with no identity there is one finding, which says how to use az login', async () => {
  const variables = { AZURE_RESOURCE_MANAGER_ENDPOINT: azure.endpoint.replace('http', 'https') };
  expect(await examine(variables)).toMatchObject([
    { check: 'azure', result: 'unknown', fix: expect.stringContaining('AzureCliCredential') },
  ]);
});

test.each([
  ['cluster', 'fail', 'no AKS cluster other', () => useClass({ aks: { cluster: 'other' } })],
  ['cluster', 'fail', 'name the cluster that Updraft runs in', () => (managed.nodeResourceGroup = 'network')],
  ['cluster', 'fail', 'kubenet', () => (managed.networkProfile.networkPlugin = 'kubenet')],
  ['cluster', 'fail', 'locked', () => (managed.nodeResourceGroupProfile = { restrictionLevel: 'ReadOnly' })],
  ['cluster', 'unknown', 'AuthorizationFailed', () => (azure.role = [])],
  ['identity', 'fail', 'no Azure identity', () => (cluster.annotations = {})],
  ['identity', 'fail', 'lack the label', () => (cluster.labels = {})],
  ['identity', 'fail', 'turned off', () => (managed.securityProfile = {})],
  ['identity', 'fail', 'no federated credential', () => (federation.issuer = ISSUER.slice(0, -1))],
  [
    'identity',
    'fail',
    'no federated credential',
    () => (federation.subject = 'system:serviceaccount:default:updraft'),
  ],
  ['identity', 'warn', 'no managed identity', () => azure.remove({ id: CONTROLLER })],
  [
    'identity',
    'fail',
    'virtualMachines/delete on',
    () => Object.assign(role, { actions: ['*'], notActions: ['microsoft.compute/*/delete'] }),
  ],
  [
    'identity',
    'unknown',
    'AuthorizationFailed',
    () => azure.fail('GET roleAssignments', 'AuthorizationFailed', { status: 403 }),
  ],
  ['group', 'fail', 'CanNotDelete lock', () => lock(`${ROOT}/resourceGroups/${GROUP}`, 'CanNotDelete')],
  ['group', 'fail', '--assignee aks --role Contributor', () => useClass({ resourceGroup: 'network' })],
  [
    'group',
    'warn',
    'deletes each new Node',
    () => (cluster.nodeClass = azureClass({ bootstrap: 'None', userDataFrom: undefined })),
  ],
  ['token', 'fail', 'has no bootstrap token', () => (cluster.env = [])],
  ['token', 'fail', 'does not exist', () => delete cluster.secrets[KNOWN]],
  ['token', 'fail', 'expired at', () => (cluster.secrets[KNOWN].expiration = '2020-01-01T00:00:00Z')],
  ['token', 'warn', 'expires at', () => (cluster.secrets[KNOWN].expiration = '2999-01-01T00:00:00Z')],
  ['token', 'fail', 'differs', () => useClass(COPY) && (cluster.secrets[KNOWN]['token-secret'] = 'other')],
  ['token', 'fail', 'holds no token', () => useClass(COPY) && delete cluster.secrets.join],
  ['subnet', 'fail', '0 of 11 addresses free', () => useSubnet('10.224.0.0/28', 11)],
  [
    'subnet',
    'warn',
    'takes 31: room for 8 nodes',
    () => useSubnet('10.224.0.0/24', 3) && delete managed.networkProfile.networkPluginMode,
  ],
  ['subnet', 'fail', 'does not exist', () => useClass({ subnetID: `${SUBNET}-2` })],
  ['image', 'fail', 'no version 9.9.9', () => useClass({ image: { id: `${TORCH}/versions/9.9.9` } })],
  ['quota', 'warn', 'may grow to 32 CPUs, but the subscription may run 10', () => (azure.quotas.cores = 10)],
])('azure-%s is %s with "%s"', async (check, result, words, spoil) => {
  spoil();
  const found = await problems();
  expect(found).toMatchObject([{ check: `azure-${check}`, result }]);
  expect(`${found[0].message} ${found[0].fix}`).toContain(words);
  expect(JSON.stringify(found)).not.toContain(SECRET_HALF);
});

test('a role on the node resource group does not reach the cluster, or a group whose name begins alike', async () => {
  azure.remove(assignments[0]);
  assign('nodes', `${ROOT}/resourcegroups/${GROUP.toLowerCase()}`);
  assign('alike', `${ROOT}/resourceGroups/cluster`);
  expect((await problems()).map(({ fix }) => fix.split('--role ')[1])).toEqual([
    `'Updraft catalog reader' --scope ${ROOT}`,
    expect.stringMatching(/^Updraft --scope .*\/managedClusters\/prod$/),
  ]);
});

test("a group of the class's own passes once AKS's identity has a role on it, and a lock on one resource binds no VM", async () => {
  useClass({ resourceGroup: 'network' });
  assign('aks', `${ROOT}/resourceGroups/network`, 'aks');
  lock(SUBNET, 'ReadOnly');
  expect(await problems()).toEqual([]);
});

test("a family with no quota stops a pool's on-demand VMs, and not its spot ones", async () => {
  const { name, family } = azure.size('Standard_D2s_v5');
  azure.quotas[family] = 0;
  const only = { key: 'karpenter.azure.com/sku-name', operator: 'In', values: [name] };
  cluster.pools = [poolOf(only)];
  expect(await problems()).toMatchObject([
    { check: 'azure-quota', result: 'fail', message: expect.stringContaining(`0 of ${family}`) },
  ]);
  cluster.pools = [poolOf(only, { key: 'karpenter.sh/capacity-type', operator: 'In', values: ['spot'] })];
  expect(await problems()).toEqual([]);
});
