import type { V1ConfigMap } from '@kubernetes/client-node';
import { Balloons, type Balloon } from '../../api/balloon.ts';
import { CapacityBuffers, type CapacityBuffer } from '../../api/capacity-buffer.ts';
import { InstanceCatalogs, type InstanceCatalog } from '../../api/instance-catalog.ts';
import type { Kind } from '../../api/kind.ts';
import { NodeClaims } from '../../api/node-claim.ts';
import { NODE_CLASS_KINDS, type NodeClass } from '../../api/node-class.ts';
import { NodeOverlays, type NodeOverlay } from '../../api/node-overlay.ts';
import { NodePools, type NodePool } from '../../api/node-pool.ts';
import { readClaim, type ClaimRecord } from '../../capacity/claim-record.ts';
import * as builtin from '../../kube/builtin-types.ts';
import type { ApiClient } from '../../kube/client.ts';
import { identify, keyOf, type ResourceType } from '../../kube/resource-type.ts';
import { WatchCache, type WatchCacheOptions } from '../../kube/watch-cache.ts';
import { deploymentRecord, type DeploymentRecord } from '../../model/deployment.ts';
import * as dra from '../../model/device-claims.ts';
import { resourceSliceRecord, type ResourceSliceRecord } from '../../model/devices.ts';
import { GANG_LABEL, memberRecord } from '../../model/gang.ts';
import { nodeRecord, type Node, type NodeRecord } from '../../model/node-record.ts';
import {
  AUTOSCALER_LEASES,
  AUTOSCALER_STATUS,
  autoscalerOfLease,
  autoscalerOfStatus,
  type OtherAutoscaler,
} from '../../model/other-autoscaler.ts';
import { podBudget, type PodBudget } from '../../model/pod-budget.ts';
import type { PodRecord } from '../../model/pod-record.ts';
import { daemonShape, type Pod, type PodShape } from '../../model/pod-shape.ts';
import { sharedPodRecords } from '../../model/pod-sharing.ts';
import {
  ProvisioningRequests,
  requestRecord,
  type PodTemplateRecord,
  type RequestRecord,
} from '../../model/provisioning-request.ts';
import { quotaRecord, type QuotaRecord } from '../../model/quota.ts';
import { jobBurst, replicaSetBurst, statefulSetBurst } from '../../model/replicas.ts';
import * as storage from '../../model/storage.ts';
import type { Wire } from '../../model/wire.ts';
import type { NamedShape } from '../../planner/types.ts';
import type { Clock } from '../../runtime/clock.ts';
import type { Logger } from '../../runtime/logger.ts';
import { checkAgainst, type Checked } from '../checked.ts';
import type { Lookups, PriorityClassRecord } from '../fleet.ts';
import { podTemplateRecord } from './pod-templates.ts';
import { LiveGangObjects, type WatchOnDemand } from './gang-objects.ts';
import { onDemand, type AnyCache } from './on-demand.ts';

export const LEARNED_CONFIG_MAP = 'updraft-learned-capacity';

export interface Connection {
  readonly client: ApiClient;
  readonly clock: Clock;
  readonly logger: Logger;
  /** The namespace that Updraft runs in. */
  readonly namespace: string;
  readonly longestSilence?: WatchCacheOptions<unknown, unknown>['longestSilence'];
  /** Takes the place of `podShape`, where the client knows a quicker way to the same shape. */
  readonly shapeOf?: (pod: Pod) => PodShape;
}

export type CheckedCache<T> = WatchCache<unknown, Checked<T>>;

/** A cache that nothing writes through. */
type Read<R> = Pick<WatchCache<never, R>, 'get' | 'size' | 'values' | 'onChange' | 'unreadable'>;

interface Burst {
  readonly id: string;
  readonly wanted: number;
}

type Watched = Pick<WatchCacheOptions<unknown, unknown>, 'type' | 'namespace' | 'selectors'>;

export interface Caches extends Lookups {
  readonly pods: WatchCache<Pod, PodRecord>;
  readonly nodes: WatchCache<Node, NodeRecord>;
  readonly daemonSets: Read<NamedShape>;
  /** By kind, how many pods each owner creates at once. */
  readonly bursts: ReadonlyMap<string, Read<Burst>>;
  readonly volumeClaims: Read<storage.VolumeClaimRecord>;
  readonly attachments: Read<{ readonly nodeName: string; readonly volume: string | undefined }>;
  readonly deviceClasses: Read<dra.DeviceClassRecord>;
  readonly resourceClaims: Read<dra.ResourceClaimRecord>;
  readonly claimTemplates: Read<dra.ClaimTemplateRecord>;
  readonly resourceSlices: Read<ResourceSliceRecord>;
  readonly podBudgets: Read<PodBudget>;
  readonly replicaSets: Read<Burst & { readonly deployment: string | undefined }>;
  readonly deployments: Read<DeploymentRecord>;
  readonly provisioningRequests: WatchCache<unknown, RequestRecord>;
  readonly quotas: Read<QuotaRecord>;
  readonly priorityClasses: Read<PriorityClassRecord>;
  readonly balloons: CheckedCache<Balloon>;
  readonly buffers: CheckedCache<CapacityBuffer>;
  readonly podTemplates: Read<PodTemplateRecord & { readonly id: string }>;
  readonly claims: WatchCache<unknown, ClaimRecord>;
  readonly pools: CheckedCache<NodePool>;
  readonly overlays: CheckedCache<NodeOverlay>;
  readonly catalogs: CheckedCache<InstanceCatalog>;
  /** By kind. */
  readonly nodeClasses: ReadonlyMap<string, CheckedCache<NodeClass>>;
  /** The data of the one ConfigMap. */
  readonly learned: WatchCache<Wire<V1ConfigMap>, Readonly<Record<string, string>>>;
  readonly otherAutoscalers: readonly Read<OtherAutoscaler>[];
  /** The caches that expected pods are read from. A change in one wakes the provisioner. */
  readonly demandSources: readonly Pick<AnyCache, 'onChange'>[];
  readonly all: readonly AnyCache[];
  /** What each cache asks the API server for. */
  readonly watched: readonly Watched[];
}

function burst<T>(wantedBy: (owner: T) => number): (owner: T) => Burst {
  return (owner) => ({ id: keyOf(identify(owner)), wanted: wantedBy(owner) });
}

/** One watch for each kind that Updraft reads. */
export function createCaches({
  client,
  clock,
  logger,
  namespace,
  longestSilence,
  shapeOf,
}: Connection): Caches {
  const all: AnyCache[] = [];
  const watched: Watched[] = [];

  function watch<T, R>(
    type: ResourceType<T>,
    slim: WatchCacheOptions<T, R>['slim'],
    scope: Pick<WatchCacheOptions<T, R>, 'namespace' | 'selectors' | 'optional'> = {},
  ): WatchCache<T, R> {
    const cache = new WatchCache({ client, clock, logger, longestSilence, type, slim, ...scope });
    all.push(cache);
    watched.push({ type, namespace: scope.namespace, selectors: scope.selectors });
    return cache;
  }

  const watchChecked = <T>(kind: Kind<T>): CheckedCache<T> => watch(kind, checkAgainst(kind));
  const replicaSets = watch(builtin.ReplicaSets, (replicaSet) => ({
    ...burst(replicaSetBurst)(replicaSet),
    deployment: replicaSet.metadata?.ownerReferences?.find(
      (each) => each.controller && each.kind === 'Deployment',
    )?.name,
  }));
  const provisioningRequests = watch(ProvisioningRequests, requestRecord, { optional: true });
  const podTemplates = watch(
    builtin.PodTemplates,
    (each) => ({ ...podTemplateRecord(each), id: keyOf(identify(each)) }),
    { optional: true },
  );
  const pods = watch(builtin.Pods, sharedPodRecords(shapeOf), {
    selectors: { fieldSelector: 'status.phase!=Succeeded,status.phase!=Failed' },
  });
  const watchOnDemand: WatchOnDemand = (type, slim, selectors) => {
    const cache = new WatchCache({
      client,
      clock,
      logger,
      longestSilence,
      type,
      slim,
      selectors,
      optional: true,
    });
    const deferred = onDemand(cache, pods);
    all.push(deferred);
    watched.push({ type, selectors });
    return { cache, start: deferred.start };
  };
  const quotas = watch(builtin.ResourceQuotas, quotaRecord);
  const gangObjects = new LiveGangObjects(watchOnDemand, { pods, quotas }, clock);
  return {
    provisioningRequests,
    podTemplates,
    replicaSets,
    deployments: watch(builtin.Deployments, deploymentRecord),
    pods,
    gangObjects,
    gangMembers: watch(builtin.Pods, memberRecord, {
      selectors: { labelSelector: GANG_LABEL, fieldSelector: 'status.phase!=Failed' },
    }),
    nodes: watch(builtin.Nodes, nodeRecord),
    daemonSets: watch(builtin.DaemonSets, (daemonSet) => ({
      id: `${daemonSet.metadata?.namespace}/${daemonSet.metadata?.name}`,
      shape: daemonShape(daemonSet),
    })),
    bursts: new Map<string, Read<Burst>>([
      [builtin.ReplicaSets.kind, replicaSets],
      [builtin.StatefulSets.kind, watch(builtin.StatefulSets, burst(statefulSetBurst))],
      [builtin.Jobs.kind, watch(builtin.Jobs, burst(jobBurst))],
    ]),
    namespaces: watch(builtin.Namespaces, ({ metadata }) => ({
      name: metadata?.name ?? '',
      labels: metadata?.labels ?? {},
    })),
    volumeClaims: watch(builtin.PersistentVolumeClaims, storage.volumeClaimRecord),
    volumes: watch(builtin.PersistentVolumes, storage.volumeRecord),
    storageClasses: watch(builtin.StorageClasses, storage.storageClassRecord),
    attachLimits: watch(builtin.CSINodes, storage.attachLimitsOf),
    attachments: watch(builtin.VolumeAttachments, ({ spec }) => ({
      nodeName: spec.nodeName,
      volume: spec.source.persistentVolumeName,
    })),
    deviceClasses: watch(builtin.DeviceClasses, dra.deviceClassRecord, { optional: true }),
    resourceClaims: watch(builtin.ResourceClaims, dra.resourceClaimRecord, { optional: true }),
    claimTemplates: watch(builtin.ResourceClaimTemplates, dra.claimTemplateRecord, { optional: true }),
    resourceSlices: watch(builtin.ResourceSlices, resourceSliceRecord, { optional: true }),
    podBudgets: watch(builtin.PodDisruptionBudgets, podBudget),
    quotas,
    priorityClasses: watch(
      builtin.PriorityClasses,
      ({ metadata, value, preemptionPolicy, globalDefault }) => ({
        name: metadata?.name ?? '',
        value,
        preemptionPolicy,
        globalDefault,
      }),
    ),
    balloons: watchChecked(Balloons),
    buffers: watch(CapacityBuffers, checkAgainst(CapacityBuffers), { optional: true }),
    claims: watch(NodeClaims, readClaim),
    pools: watchChecked(NodePools),
    overlays: watchChecked(NodeOverlays),
    catalogs: watchChecked(InstanceCatalogs),
    nodeClasses: new Map(NODE_CLASS_KINDS.map((kind) => [kind.kind, watchChecked(kind)])),
    learned: watch(builtin.ConfigMaps, ({ data }) => data ?? {}, {
      namespace,
      selectors: { fieldSelector: `metadata.name=${LEARNED_CONFIG_MAP}` },
    }),
    otherAutoscalers: [
      ...[...AUTOSCALER_LEASES.keys()].map((name) =>
        watch(builtin.Leases, autoscalerOfLease, {
          optional: true,
          selectors: { fieldSelector: `metadata.name=${name}` },
        }),
      ),
      watch(builtin.ConfigMaps, autoscalerOfStatus, {
        optional: true,
        namespace: AUTOSCALER_STATUS.namespace,
        selectors: { fieldSelector: `metadata.name=${AUTOSCALER_STATUS.name}` },
      }),
    ],
    demandSources: [provisioningRequests, podTemplates, gangObjects],
    all,
    watched,
  };
}
