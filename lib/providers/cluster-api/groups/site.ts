import { z } from 'zod';
import { hasStatus } from '../../../kube/errors.ts';
import type { KubeClient } from '../../../kube/client.ts';
import type { Labels } from '../../../model/labels.ts';
import { fromLabels, matches } from '../../../model/selector.ts';
import { pairs } from '../../bootstrap/kubelet.ts';
import type { KeyRef } from '../../environment.ts';
import type { LaunchParameters } from '../../provider.ts';
import { pauseOf } from '../blueprint.ts';
import { CLUSTER_NAME_LABEL, Clusters, clusterSchema, Machines } from '../kinds.ts';
import type { Management } from '../management.ts';
import {
  GROUP_KINDS,
  groupKind,
  groupMachineSchema,
  groupSchema,
  type CapiGroup,
  type GroupMachine,
} from './group.ts';
import { LEDGER, storedLedger, type Ledger } from './ledger.ts';
import { storeCluster, storedCluster } from '../stored-cluster.ts';

/** Where a Cluster's groups are. */
export interface Place {
  readonly kubeconfigSecretRef?: KeyRef | undefined;
  readonly cluster: { readonly name: string; readonly namespace: string };
}

export interface GroupRef {
  readonly kind: CapiGroup['kind'];
  readonly name: string;
}

const stored = z.object({
  groupKind,
  group: z.string(),
});

/** A claim stores these, so that its group can be found once the class is gone. */
export function storeAddress(
  { kubeconfigSecretRef: kubeconfig, cluster }: Place,
  { kind, name }: GroupRef,
): LaunchParameters {
  return {
    ...storeCluster({ kubeconfig, namespace: cluster.namespace, cluster: cluster.name }),
    groupKind: kind,
    group: name,
  };
}

export function storedAddress(parameters: LaunchParameters): { place: Place; ref: GroupRef } {
  const { kubeconfig, namespace, cluster } = storedCluster(parameters);
  const rest = stored.parse(parameters);
  return {
    place: {
      kubeconfigSecretRef: kubeconfig,
      cluster: { name: cluster, namespace },
    },
    ref: { kind: rest.groupKind, name: rest.group },
  };
}

export const refToGroup = ({ kind, metadata: { name } }: CapiGroup): GroupRef => ({ kind, name });

export function groupRefOf({ metadata: { labels } }: GroupMachine): GroupRef | undefined {
  return groupKind.options.flatMap((kind) => {
    const name = labels[GROUP_KINDS[kind].machineLabel];
    return name === undefined ? [] : { kind, name };
  })[0];
}

export function membersOf({ kind, name }: GroupRef, machines: readonly GroupMachine[]): GroupMachine[] {
  return machines.filter(({ metadata }) => metadata.labels[GROUP_KINDS[kind].machineLabel] === name);
}

/** The groups of one Cluster, and their Machines. */
export class GroupSite {
  readonly management: Management;
  readonly place: Place;

  constructor(management: Management, place: Place) {
    this.management = management;
    this.place = place;
  }

  get #client(): KubeClient {
    if (!this.management.client) throw new Error('groups can only be scaled through a cluster');
    return this.management.client;
  }

  #named(name: string): { name: string; namespace: string } {
    return { name, namespace: this.place.cluster.namespace };
  }

  cluster(): Promise<unknown> {
    return this.management.objects.get(Clusters, this.place.cluster);
  }

  /** Why nothing of the Cluster may be written. It throws if the Cluster has been moved away, as its machines still run. */
  async pause(): Promise<string | undefined> {
    const cluster = await this.cluster();
    if (cluster) return pauseOf(clusterSchema.parse(cluster));
    const { namespace, name } = this.place.cluster;
    throw new Error(
      `Cluster ${namespace}/${name} is not in this management cluster. If it was moved, update the kubeconfig`,
    );
  }

  /** They are not parsed, so that one that cannot be read does not hide the others. */
  async groups(): Promise<unknown[]> {
    const { namespace, name } = this.place.cluster;
    const lists = groupKind.options.map((kind) =>
      this.management.objects.list(GROUP_KINDS[kind].type, { namespace }).catch((error: unknown) => {
        // MachinePools are an optional part of Cluster API.
        if (kind === 'MachinePool' && hasStatus(error, 404)) return [];
        throw error;
      }),
    );
    const ofCluster = z.object({ spec: z.object({ clusterName: z.literal(name) }) });
    return (await Promise.all(lists)).flat().filter((each) => ofCluster.safeParse(each).success);
  }

  async group({ kind, name }: GroupRef): Promise<CapiGroup | undefined> {
    return groupSchema
      .optional()
      .parse(await this.management.objects.get(GROUP_KINDS[kind].type, this.#named(name)));
  }

  async machines(ref?: GroupRef): Promise<GroupMachine[]> {
    const { namespace, name } = this.place.cluster;
    const labels: Labels = {
      [CLUSTER_NAME_LABEL]: name,
      ...(ref && { [GROUP_KINDS[ref.kind].machineLabel]: ref.name }),
    };
    const listed = await this.management.objects.list(Machines, { namespace, labelSelector: pairs(labels) });
    return listed
      .map((each) => groupMachineSchema.parse(each))
      .filter(({ metadata }) => matches(fromLabels(labels), metadata.labels));
  }

  async machine(name: string): Promise<GroupMachine | undefined> {
    return groupMachineSchema.optional().parse(await this.#client.get(Machines, this.#named(name)));
  }

  /** One write, which fails with a conflict if the group has changed since it was read. `/scale` could hold no ledger. */
  async record({ kind, metadata, spec }: CapiGroup, ledger: Ledger, change = 0): Promise<void> {
    await this.#client.patch(GROUP_KINDS[kind].type, this.#named(metadata.name), {
      metadata: {
        resourceVersion: metadata.resourceVersion,
        annotations: { [LEDGER]: storedLedger(ledger) },
      },
      ...(change !== 0 && { spec: { replicas: spec.replicas + change } }),
    });
  }

  /** Fails with a conflict if the Machine has changed since it was read, as it does when it gets its Node. */
  async annotate(
    { metadata: { name, resourceVersion } }: GroupMachine,
    annotations: Record<string, string | null>,
  ): Promise<void> {
    await this.#client.patch(Machines, this.#named(name), { metadata: { resourceVersion, annotations } });
  }

  async delete({ metadata: { name, uid } }: GroupMachine): Promise<void> {
    await this.#client.delete(Machines, this.#named(name), { uid });
  }
}
