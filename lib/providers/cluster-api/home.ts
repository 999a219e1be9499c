import { z } from 'zod';
import type { ClusterApiNodeClass } from '../../api/cluster-api-node-class.ts';
import type { KeyRef } from '../environment.ts';
import type { LaunchParameters } from '../provider.ts';
import { clonedKind, KubeadmConfigs, type GroupKind } from './kinds.ts';
import { storeCluster, storedCluster } from './stored-cluster.ts';

/** Where a Machine and its clones live. A claim stores it, so they can be found once the class is gone. */
export interface Home {
  readonly kubeconfig?: KeyRef;
  readonly namespace: string;
  readonly cluster: string;
  readonly infrastructure: GroupKind;
  /** Absent for kubeadm's, whose version is fixed. */
  readonly bootstrap?: GroupKind;
}

const stored = z.object({
  infrastructureGroup: z.string(),
  infrastructureKind: z.string(),
  bootstrapGroup: z.string().default(''),
  bootstrapKind: z.string().optional(),
});

/** A home's `bootstrap`, given the kind of a config or of its template. */
export function homeBootstrap({ apiGroup, kind }: GroupKind): Home['bootstrap'] {
  return clonedKind(kind) === KubeadmConfigs.kind ? undefined : { apiGroup, kind: clonedKind(kind) };
}

export function homeOf({ spec }: ClusterApiNodeClass): Home {
  const { apiGroup, kind } = spec.infrastructureTemplateRef;
  return {
    kubeconfig: spec.kubeconfigSecretRef,
    namespace: spec.cluster.namespace,
    cluster: spec.cluster.name,
    infrastructure: { apiGroup, kind: clonedKind(kind) },
    bootstrap: homeBootstrap(spec.bootstrapTemplateRef),
  };
}

export function storeHome({ infrastructure, bootstrap, ...address }: Home): LaunchParameters {
  return {
    ...storeCluster(address),
    infrastructureGroup: infrastructure.apiGroup,
    infrastructureKind: infrastructure.kind,
    ...(bootstrap && { bootstrapGroup: bootstrap.apiGroup, bootstrapKind: bootstrap.kind }),
  };
}

export function storedHome(parameters: LaunchParameters): Home {
  const rest = stored.parse(parameters);
  return {
    ...storedCluster(parameters),
    infrastructure: { apiGroup: rest.infrastructureGroup, kind: rest.infrastructureKind },
    bootstrap: rest.bootstrapKind ? { apiGroup: rest.bootstrapGroup, kind: rest.bootstrapKind } : undefined,
  };
}

export function distinctHomes(homes: readonly Home[]): Home[] {
  return [...new Map(homes.map((home) => [JSON.stringify(storeHome(home)), home])).values()];
}
