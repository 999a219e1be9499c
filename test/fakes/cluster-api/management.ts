import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { parse, stringify } from 'yaml';
import { Namespaces } from '../../../lib/kube/builtin-types.ts';
import { compareText } from '../../../lib/model/digest.ts';
import { until } from '../../support/wait.ts';
import * as kinds from './definitions.ts';
import { example } from './example.ts';

export const RBAC = fileURLToPath(new URL('../../../deploy/cluster-api/rbac.yaml', import.meta.url));
const namespace = 'fleet';
const STATUS = { subresource: 'status' };

export const PROD = { namespace, name: 'prod' };
export const WORKERS = { namespace, name: 'workers' };

/** What the role of this name allows, each as `verb plural.group`, with any object's name after it. */
export function grantsOf(objects, name) {
  const { rules = [] } = objects.find((each) => each.rules && each.metadata.name === name) ?? {};
  const grants = rules.flatMap(({ apiGroups: [group], resources, verbs, resourceNames = [''] }) =>
    resources.flatMap((plural) =>
      verbs.flatMap((verb) => resourceNames.map((object) => `${verb} ${plural}.${group} ${object}`.trim())),
    ),
  );
  return grants.sort(compareText);
}

/** Makes a control plane a management cluster. Its `kubeconfig` has the shipped role and no more. */
export async function manage({ client, kubectl, kubeconfig: adminFile }) {
  await kinds.installClusterApi(client);
  await client.create(Namespaces, { metadata: { name: namespace } });
  const applied = await kubectl(['apply', '-f', RBAC]);
  if (applied.code !== 0) throw new Error(applied.stderr);
  const { stdout: token } = await kubectl(['create', 'token', 'updraft', '-n', namespace]);
  const admin = parse(readFileSync(adminFile, 'utf8'));
  const kubeconfig = stringify({
    ...admin,
    users: [{ name: admin.users[0].name, user: { token: token.trim() } }],
  });
  const create = (type, object) => client.create(type, object, { strict: true });

  /** `running` is the version of each of its machines, the oldest first. */
  async function controlPlane(version, running = [version]) {
    await client.patch(kinds.ControlPlanes, PROD, { spec: { version } });
    const status = { version: running[0], versions: running.map((each) => ({ version: each })) };
    await client.patch(kinds.ControlPlanes, PROD, { status }, STATUS);
  }

  async function wipe() {
    let found = 0;
    for (const type of kinds.TYPES) {
      for (const { metadata } of await client.list(type)) {
        found++;
        if (metadata.finalizers) await client.patch(type, metadata, { metadata: { finalizers: null } });
        await client.delete(type, metadata);
      }
    }
    return found === 0;
  }

  return {
    client,
    kubeconfig,
    controlPlane,
    machines: () => client.list(kinds.Machines),
    pause: (paused) => client.patch(kinds.Clusters, PROD, { spec: { paused } }),

    /** Every Machine and clone, as `Kind/name`. */
    async objects() {
      const lists = [kinds.Configs, kinds.AwsMachines, kinds.Machines].map((type) => client.list(type));
      return (await Promise.all(lists)).flat().map(({ kind, metadata }) => `${kind}/${metadata.name}`);
    },

    /** A MachineSet that selects every Machine of the Cluster and is scaling down, with one of its own left. */
    async shrinkingSet() {
      const labels = { 'cluster.x-k8s.io/cluster-name': 'prod' };
      const infrastructureRef = {
        apiGroup: 'infrastructure.cluster.x-k8s.io',
        kind: 'AWSMachine',
        name: 'old',
      };
      const spec = { clusterName: 'prod', bootstrap: { dataSecretName: 'old' }, infrastructureRef };
      await create(kinds.Machines, { metadata: { namespace, name: 'old', labels }, spec });
      await create(kinds.MachineSets, {
        metadata: WORKERS,
        spec: {
          clusterName: 'prod',
          replicas: 0,
          selector: { matchLabels: labels },
          template: { metadata: { labels }, spec },
        },
      });
    },

    /** Leaves a Cluster at v1.33.5, and the example's templates. */
    async reset() {
      await until('the management cluster to empty', wipe);
      const { awsTemplate, configTemplate } = example();
      await create(kinds.AwsTemplates, awsTemplate);
      await create(kinds.ConfigTemplates, configTemplate);
      await create(kinds.ControlPlanes, { metadata: PROD });
      await controlPlane('v1.33.5');
      const controlPlaneRef = {
        apiGroup: 'controlplane.cluster.x-k8s.io',
        kind: 'KubeadmControlPlane',
        name: 'prod',
      };
      await create(kinds.Clusters, { metadata: PROD, spec: { controlPlaneRef } });
    },
  };
}
