import type { ClusterApiNodeClass } from '../../api/cluster-api-node-class.ts';
import { labelValueProblem } from '../../api/label-fields.ts';
import { digest } from '../../model/digest.ts';
import { canonicalKey, Label, type Labels } from '../../model/labels.ts';
import { machineTags, Tag, type LaunchRequest } from '../provider.ts';
import type { MachineBlueprint } from './blueprint.ts';
import { bootstrapSpec } from './bootstrap.ts';
import { infrastructureSpec, templateOf } from './infrastructure.ts';
import {
  clonedKind,
  CLUSTER_NAME_LABEL,
  Clusters,
  Machines,
  type GroupKind,
  type CapiTemplate,
} from './kinds.ts';
import { machineFailureDomain } from './resolve.ts';

export type MachineRequest = LaunchRequest<ClusterApiNodeClass>;

export interface Manifest {
  readonly apiVersion: string;
  readonly kind: string;
  readonly metadata: object;
  readonly spec: object;
}

/** Controllers that are started with a filter see only the objects that carry it. */
const WATCH_FILTER = 'cluster.x-k8s.io/watch-filter';
/** Such labels say which set, deployment or control plane an object belongs to. */
const MEMBERSHIP = /^(topology\.)?cluster\.x-k8s\.io\//;
/** Leaves the whole name short enough for a host name. */
const LONGEST_STEM = 40;

/** One name for the three objects of an attempt. */
export function objectName({ claim, token }: MachineRequest): string {
  const stem = claim.name.slice(0, LONGEST_STEM).replaceAll('.', '-');
  return `${stem}-${digest(token)}`;
}

function asLabel(value: string): string {
  return labelValueProblem(value) ? digest(value) : value;
}

/** Every object of one Updraft in one Cluster has these. */
export function ownLabels(clusterName: string, cluster: string): Labels {
  return { [Tag.cluster]: asLabel(clusterName), [CLUSTER_NAME_LABEL]: cluster };
}

/**
 * A kubelet writes the zone and region that it was given at every start, over the cloud's. So it gets none where they
 * are a guess: with no failure domain, or with a domain's bare number for a zone. Registration fills in what is missing.
 */
function asBooted(request: MachineRequest, failureDomain: string | undefined): MachineRequest {
  const { shape } = request;
  if (failureDomain !== undefined && !/^\d+$/.test(shape.zone)) return request;
  const guessed: readonly string[] = [Label.zone, Label.zoneId, Label.region];
  const labels = Object.entries(shape.labels).filter(([key]) => !guessed.includes(canonicalKey(key)));
  return { ...request, shape: { ...shape, labels: Object.fromEntries(labels) } };
}

/** The objects of a launch, in the order of their creation. The clones do nothing until the Machine exists. */
export function launchObjects(
  clusterName: string,
  request: MachineRequest,
  blueprint: MachineBlueprint,
): Manifest[] {
  const { nodeClass, shape, claim, pool } = request;
  const { spec } = nodeClass;
  const { cluster, bootstrap, version } = blueprint;
  const infrastructure = templateOf(spec, blueprint, shape.instanceType);
  const name = objectName(request);
  const { namespace } = spec.cluster;
  const failureDomain = machineFailureDomain(spec, cluster, shape.zone);
  const filter = cluster.metadata.labels[WATCH_FILTER];
  const labels = {
    ...ownLabels(clusterName, spec.cluster.name),
    ...(filter !== undefined && { [WATCH_FILTER]: filter }),
    [Tag.nodePool]: asLabel(pool),
    [Tag.nodeClaim]: asLabel(claim.name),
    [Tag.claimUid]: claim.uid,
  };

  const clone = (
    ref: GroupKind & { name: string },
    from: CapiTemplate<unknown>,
    cloned: object,
  ): Manifest => ({
    apiVersion: from.apiVersion,
    kind: clonedKind(ref.kind),
    metadata: {
      name,
      namespace,
      labels: {
        ...Object.fromEntries(Object.entries(from.metadata.labels).filter(([key]) => !MEMBERSHIP.test(key))),
        ...labels,
      },
      annotations: {
        ...from.metadata.annotations,
        'cluster.x-k8s.io/cloned-from-name': ref.name,
        'cluster.x-k8s.io/cloned-from-groupkind': `${ref.kind}.${ref.apiGroup}`,
      },
    },
    spec: cloned,
  });
  const refTo = ({ apiGroup, kind }: GroupKind): object => ({ apiGroup, kind: clonedKind(kind), name });

  const machine = {
    apiVersion: Machines.apiVersion,
    kind: Machines.kind,
    metadata: {
      name,
      namespace,
      labels: {
        ...labels,
        [Label.instanceType]: asLabel(shape.instanceType),
        [Label.capacityType]: shape.capacityType,
      },
      // A name may be too long for a label, so these are what is read back.
      annotations: {
        ...machineTags(clusterName, request),
        [Label.instanceType]: shape.instanceType,
        [Label.zone]: shape.zone,
      },
      // A MachineSet adopts any Machine that matches its selector and has no controller, and a selector may
      // be the cluster's name alone.
      ownerReferences: [
        {
          apiVersion: Clusters.apiVersion,
          kind: Clusters.kind,
          name: spec.cluster.name,
          uid: cluster.metadata.uid ?? 'CLUSTER-UID',
          controller: true,
        },
      ],
    },
    spec: {
      clusterName: spec.cluster.name,
      version,
      failureDomain,
      bootstrap: { configRef: refTo(spec.bootstrapTemplateRef) },
      infrastructureRef: refTo(spec.infrastructureTemplateRef),
    },
  };
  return [
    clone(
      spec.bootstrapTemplateRef,
      bootstrap,
      bootstrapSpec(asBooted(request, failureDomain), bootstrap.spec, version),
    ),
    clone(
      { ...spec.infrastructureTemplateRef, name: infrastructure.name },
      infrastructure,
      infrastructureSpec(spec, infrastructure.spec, request.instanceType, shape.capacityType),
    ),
    machine,
  ];
}
