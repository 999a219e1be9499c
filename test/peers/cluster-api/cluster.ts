// A sandbox as a cluster that manages itself with Cluster API's real controllers.
import { readFileSync } from 'node:fs';
import { Namespaces, Secrets } from '../../../lib/kube/builtin-types.ts';
import * as kinds from '../../fakes/cluster-api/definitions.ts';
import { kubeconfigOf, render } from '../../support/chart.ts';
import { conditionOf } from '../../support/fleet.ts';
import { until } from '../../support/wait.ts';
import { CONTRACT, define, startManagers } from './managers.ts';

export const namespace = 'fleet';
export const PROD = { namespace, name: 'prod' };
export const CLUSTER_NAME = { 'cluster.x-k8s.io/cluster-name': 'prod' };

const sibling = (type, kind) => ({ ...type, kind, plural: `${kind.toLowerCase()}s` });
export const MachineDeployments = sibling(kinds.Machines, 'MachineDeployment');
export const MachinePools = sibling(kinds.Machines, 'MachinePool');
export const AwsPools = sibling(kinds.AwsMachines, 'AWSMachinePool');

export function refTo({ apiVersion, kind }, name) {
  return { apiGroup: apiVersion.split('/')[0], kind, name };
}

function standInDefinition({ apiVersion, kind, plural }) {
  const [group, name] = apiVersion.split('/');
  const anything = { type: 'object', 'x-kubernetes-preserve-unknown-fields': true };
  const schema = { openAPIV3Schema: { type: 'object', properties: { spec: anything, status: anything } } };
  const versions = [{ name, served: true, storage: true, schema, subresources: { status: {} } }];
  return {
    metadata: { name: `${plural}.${group}`, labels: CONTRACT },
    spec: { group, scope: 'Namespaced', names: { kind, plural }, versions },
  };
}

/**
 * `authority` and `endpoint` go into boot data alone: the controllers reach the cluster by the sandbox's kubeconfig.
 * `serveArgs` give `serve` the roles of the chart, with `chart` as its values for Cluster API, and no more.
 */
export async function startCluster(sandbox, { authority, endpoint, version, chart = {} }) {
  const { client } = sandbox;
  for (const type of [kinds.AwsMachines, kinds.AwsTemplates, AwsPools, kinds.ControlPlanes])
    await define(client, standInDefinition(type));
  const managers = await startManagers(sandbox);
  await client.create(Namespaces, { metadata: { name: namespace } });

  const secret = (name, stringData) =>
    client.create(Secrets, { metadata: { namespace, name, labels: CLUSTER_NAME }, stringData });
  await secret('prod-kubeconfig', { value: readFileSync(sandbox.kubeconfig, 'utf8') });
  await secret('prod-ca', { 'tls.crt': authority.cert, 'tls.key': authority.key });

  /** The control plane is to run `wanted`. `running` has the versions of its machines, the oldest first. */
  async function controlPlane(wanted, running = [wanted]) {
    await client.patch(kinds.ControlPlanes, PROD, { spec: { version: wanted } });
    const status = {
      initialization: { controlPlaneInitialized: true },
      // Without this, Cluster API drains and deletes no Node of a cluster that has no control plane Machine.
      externalManagedControlPlane: true,
      version: running[0],
      versions: running.map((each) => ({ version: each })),
    };
    await client.patch(kinds.ControlPlanes, PROD, { status }, { subresource: 'status' });
  }
  await client.create(kinds.ControlPlanes, { metadata: PROD });
  await controlPlane(version);
  await client.create(kinds.Clusters, {
    metadata: PROD,
    spec: { controlPlaneEndpoint: endpoint, controlPlaneRef: refTo(kinds.ControlPlanes, 'prod') },
  });
  await until(
    'Cluster API to reach the cluster',
    () => client.get(kinds.Clusters, PROD),
    (cluster) =>
      ['ControlPlaneInitialized', 'RemoteConnectionProbe'].every(
        (type) => conditionOf(cluster, type)?.status === 'True',
      ),
  );

  const { objects } = await render({ clusterApi: { enabled: true, namespace, ...chart } });
  await sandbox.apply(objects.filter(({ kind }) => /Role|ServiceAccount/.test(kind)));
  return { managers, controlPlane, serveArgs: ['--kubeconfig', await kubeconfigOf(sandbox)] };
}
