import { rootCertificates } from 'node:tls';
import { onTestFinished } from 'vitest';
import { AzureProvider } from '../../lib/providers/azure/provider.ts';
import { createLogger } from '../../lib/runtime/logger.ts';
import { addManagedCluster, aksClass, SYSTEM_NODE } from '../fakes/azure/managed-cluster.ts';
import { joinProblems, nodeConfigIn } from '../fakes/azure/node-controller.ts';
import { azureCloud, shippedActions, TOKEN } from './azure.ts';
import { parsed } from './builders.ts';
import { launchRequests } from './clouds.ts';

export const TOKEN_SECRET = {
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: { name: `bootstrap-token-${TOKEN.split('.')[0]}`, namespace: 'kube-system' },
  type: 'bootstrap.kubernetes.io/token',
  data: { 'token-id': btoa(TOKEN.split('.')[0]), 'token-secret': btoa(TOKEN.split('.')[1]) },
};

/** A fake subscription with a managed cluster, and a provider that serves in it under the shipped roles. */
export async function aksCloud(properties = {}) {
  const { azure, clock, repeat } = await azureCloud();
  azure.role = shippedActions();
  const cluster = addManagedCluster(azure, properties);
  process.env.AKS_BOOTSTRAP_TOKEN_SECRET = TOKEN_SECRET.metadata.name;
  onTestFinished(() => {
    delete process.env.AKS_BOOTSTRAP_TOKEN_SECRET;
  });
  const [authority] = rootCertificates;
  const kube = { nodes: [SYSTEM_NODE], tokenSecret: TOKEN_SECRET, ownToken: undefined };
  const warnings = [];
  const environment = {
    clusterName: 'ours',
    clock,
    logger: createLogger('silent'),
    launches: true,
    client: { list: async () => kube.nodes, get: async () => undefined },
    objects: { get: async () => kube.tokenSecret },
    secret: async () => kube.ownToken,
    configMap: async () => undefined,
    clusterFacts: async () => ({ endpoint: 'https://10.0.0.1', certificateAuthority: authority }),
    warn: (message) => warnings.push(message),
  };
  const restart = () =>
    new AzureProvider(environment, { endpoint: azure.endpoint, pricesEndpoint: azure.endpoint });
  const provider = restart();

  /** `by` gives the provider for each step. */
  async function launch(spec = {}, fields = {}, { change = (request) => request, by = () => provider } = {}) {
    const request = change((await launchRequests(provider, aksClass(spec), 'Standard_D2s_v5'))(fields));
    const prepared = await provider.prepare(request);
    const outcome = await repeat(request, prepared.parameters, by);
    const vm = azure.vms().find(({ name }) => name === prepared.parameters.name);
    if (!vm) throw new Error(`no VM was made: ${JSON.stringify(outcome)}`);
    const script = atob(vm.hidden.sent.properties.osProfile.customData);
    const nic = azure.get(vm.properties.networkProfile.networkInterfaces[0].id);
    const problems = joinProblems(azure, vm, { token: TOKEN, authority });
    return { request, prepared, outcome, vm, nic, script, config: nodeConfigIn(script), problems };
  }

  const resolve = (spec = {}) => restart().resolve(parsed(aksClass(spec)), undefined);
  return { azure, cluster, kube, warnings, provider, restart, launch, resolve };
}
