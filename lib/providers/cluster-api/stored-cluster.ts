// The launch parameters that lead to a Cluster, for both kinds of class. They are a stored format.
import { z } from 'zod';
import type { ClusterApiNodeClass } from '../../api/cluster-api-node-class.ts';
import type { LaunchParameters } from '../provider.ts';

interface ClusterAddress {
  readonly kubeconfig?: ClusterApiNodeClass['spec']['kubeconfigSecretRef'];
  readonly namespace: string;
  readonly cluster: string;
}

const stored = z.object({
  kubeconfigSecret: z.string().optional(),
  kubeconfigKey: z.string().default(''),
  namespace: z.string(),
  cluster: z.string(),
});

export function storeCluster({ kubeconfig, namespace, cluster }: ClusterAddress): LaunchParameters {
  return {
    ...(kubeconfig && { kubeconfigSecret: kubeconfig.name, kubeconfigKey: kubeconfig.key }),
    namespace,
    cluster,
  };
}

export function storedCluster(parameters: LaunchParameters): ClusterAddress {
  const { kubeconfigSecret: name, kubeconfigKey: key, namespace, cluster } = stored.parse(parameters);
  return { kubeconfig: name === undefined ? undefined : { name, key }, namespace, cluster };
}
