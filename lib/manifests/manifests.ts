import type { z } from 'zod';
import { Balloons } from '../api/balloon.ts';
import { zeroThresholdProblem } from '../api/boot-fields.ts';
import { CapacityBuffers } from '../api/capacity-buffer.ts';
import { unhonouredKeys } from '../api/foreign-keys.ts';
import { GANG_OWNER_KINDS } from '../api/gang-owners.ts';
import { InstanceCatalogs, type InstanceCatalog } from '../api/instance-catalog.ts';
import { API_VERSION, type Kind } from '../api/kind.ts';
import { NODE_CLASS_KINDS, type NodeClass } from '../api/node-class.ts';
import { NodeOverlays, type NodeOverlay } from '../api/node-overlay.ts';
import { NodePools, type NodePool } from '../api/node-pool.ts';
import { POD_GROUP_KINDS } from '../api/pod-groups.ts';
import { GROUP } from '../model/labels.ts';
import { didYouMean } from '../model/messages.ts';
import { horizontalPodAutoscaler, scaledObject, type Autoscaler } from './autoscalers.ts';
import { balloon, type InputBalloon } from './balloons.ts';
import { buffer, bufferBalloons, type InputBuffer } from './buffers.ts';
import { checkObject } from './check-object.ts';
import { tidied } from './conform.ts';
import * as core from './core-schemas.ts';
import * as dra from './device-schemas.ts';
import { fieldAt, isMapping, type Source } from './document.ts';
import { inputGangOwner, inputPodGroup, type InputGangOwner, type InputPodGroup } from './gang-owners.ts';
import { translatedForPlan } from './karpenter/for-plan.ts';
import { isTranslatable } from './karpenter/translate.ts';
import { rawObjects, type Origin, type RawObject } from './objects.ts';
import { passOver, type ReadKind } from './pass-over.ts';
import { InputError, MOST_PROBLEMS, type Warn } from './problems.ts';
import { withRequestedPods } from './provisioning-requests.ts';
import { fromCronJob, fromJob, fromReplicated, type Workload } from './workloads.ts';

export type Located<T> = T & { readonly kind: string; readonly origin: Origin };

/** The objects of the input that bear on a plan, each valid by itself. */
export interface Manifests {
  readonly pools: Located<NodePool>[];
  readonly overlays: Located<NodeOverlay>[];
  readonly catalogs: Located<InstanceCatalog>[];
  readonly nodeClasses: Located<NodeClass>[];
  /** Those that stand for CapacityBuffers are among them. */
  readonly balloons: Located<InputBalloon>[];
  readonly buffers: Located<InputBuffer>[];
  readonly nodes: Located<z.output<typeof core.node>>[];
  readonly pods: Located<z.output<typeof core.pod>>[];
  readonly workloads: Located<Workload>[];
  readonly autoscalers: Located<Autoscaler>[];
  readonly gangOwners: Located<InputGangOwner>[];
  readonly podGroups: Located<InputPodGroup>[];
  readonly podBudgets: Located<z.output<typeof core.podDisruptionBudget>>[];
  readonly daemonSets: Located<z.output<typeof core.daemonSet>>[];
  readonly priorityClasses: Located<z.output<typeof core.priorityClass>>[];
  readonly runtimeClasses: Located<z.output<typeof core.runtimeClass>>[];
  readonly limitRanges: Located<z.output<typeof core.limitRange>>[];
  readonly namespaces: Located<z.output<typeof core.namespace>>[];
  readonly volumeClaims: Located<z.output<typeof core.volumeClaim>>[];
  readonly volumes: Located<z.output<typeof core.volume>>[];
  readonly storageClasses: Located<z.output<typeof core.storageClass>>[];
  readonly csiNodes: Located<z.output<typeof core.csiNode>>[];
  readonly deviceClasses: Located<z.output<typeof dra.deviceClass>>[];
  readonly resourceClaims: Located<z.output<typeof dra.resourceClaim>>[];
  readonly claimTemplates: Located<z.output<typeof dra.resourceClaimTemplate>>[];
  readonly resourceSlices: Located<z.output<typeof dra.resourceSlice>>[];
  /** Unchecked objects of every other kind, for the providers: Secrets, ConfigMaps, templates. */
  readonly others: RawObject[];
}

interface Named {
  readonly metadata: { readonly name: string; readonly namespace?: string };
}

interface Reader extends ReadKind {
  /** Tells apart two versions of a kind that mean different things. */
  readonly apiVersion?: string;
  /** Other versions have other fields, and are skipped. */
  readonly isExact?: boolean;
  readonly namespaced: boolean;
  /** Checks the object and files it. Throws an InputError. */
  readonly read: (raw: RawObject, warn: Warn) => Named;
}

/** Its kinds are translated before they are read, and it is listed only so that a slip in one is noticed. */
const KARPENTER_GROUP = 'karpenter.sh';

function reader<T extends Named>(
  type: Omit<Reader, 'read'>,
  schema: z.ZodType<T>,
  into: Located<T>[],
  prepare: (raw: RawObject, warn: Warn) => unknown = ({ value }) => value,
): Reader {
  const read: Reader['read'] = (raw, warn) => {
    const value = checkObject(schema, raw, warn, prepare(raw, warn));
    into.push({ ...value, kind: raw.kind, origin: raw.origin });
    return value;
  };
  return { ...type, read };
}

/** The status is Updraft's to write, so a plan neither reads nor checks it. */
function ownFields(raw: RawObject, warn: Warn): unknown {
  if (raw.group === GROUP && raw.value.apiVersion !== API_VERSION)
    warn(() => raw.origin.remark(['apiVersion'], `is not one that a cluster serves: write ${API_VERSION}`));
  const { apiVersion: _apiVersion, kind: _kind, status: _status, ...fields } = raw.value;
  const stray = Object.keys(fields).find((key) => key !== 'metadata' && key !== 'spec');
  if (stray === undefined) return fields;
  const hint = didYouMean(stray, ['apiVersion', 'metadata', 'spec']) || ' Does it belong under spec?';
  throw new InputError(raw.origin.remark([stray], `is not a known field.${hint}`));
}

/** A job that is made again and again has only a `generateName`. */
function withName({ value }: RawObject): unknown {
  const { metadata } = value;
  if (!isMapping(metadata) || metadata.name || typeof metadata.generateName !== 'string') return value;
  return { ...value, metadata: { ...metadata, name: metadata.generateName.replace(/-$/, '') } };
}

/** Adds the webhook's refusal of keys that Updraft cannot honour. */
function withHonouredKeys<T extends NodePool | NodeOverlay>(type: Kind<T>): Kind<T> {
  const schema = type.schema.superRefine(({ spec }, context) => {
    for (const problem of unhonouredKeys(spec)) context.addIssue({ code: 'custom', ...problem });
  });
  return { ...type, schema };
}

function readers(all: Manifests): Reader[] {
  const own = <T extends Named>(type: Kind<T>, into: Located<T>[], ...groups: string[]): Reader =>
    reader({ ...type, groups: [GROUP, ...groups] }, type.schema, into, ownFields);
  // Only a warning, since the file may be a copy of a class that a cluster already holds.
  const nodeClass = (type: Kind<NodeClass>): Reader =>
    reader({ ...type, groups: [GROUP] }, type.schema, all.nodeClasses, (raw, warn) => {
      const fields = ownFields(raw, warn);
      const zero = zeroThresholdProblem(fieldAt(tidied(type.schema, fields), 'spec'));
      if (zero) warn(() => raw.origin.remark(zero.path, zero.message));
      return fields;
    });
  const inNamespace = (kind: string, ...groups: string[]) => ({ kind, groups, namespaced: true });
  const inCluster = (kind: string, ...groups: string[]) => ({ kind, groups, namespaced: false });
  const foreign = ({ apiVersion, kind }: { apiVersion: string; kind: string }) => ({
    ...inNamespace(kind, apiVersion.replace(/\/.*/, '')),
    apiVersion,
    isForeign: true,
  });
  const replicated = (kind: string, ...groups: string[]): Reader => {
    const schema = core.replicated.transform((object) => fromReplicated(kind, object));
    return reader(inNamespace(kind, ...groups), schema, all.workloads);
  };
  return [
    own(withHonouredKeys(NodePools), all.pools, KARPENTER_GROUP),
    own(withHonouredKeys(NodeOverlays), all.overlays, KARPENTER_GROUP),
    own(InstanceCatalogs, all.catalogs),
    ...NODE_CLASS_KINDS.map(nodeClass),
    reader(inNamespace(Balloons.kind, GROUP), balloon, all.balloons, ownFields),
    reader(inCluster('Node', ''), core.node, all.nodes),
    reader(inNamespace('Pod', ''), core.pod, all.pods),
    replicated('Deployment', 'apps', 'extensions'),
    replicated('ReplicaSet', 'apps', 'extensions'),
    replicated('StatefulSet', 'apps'),
    replicated('ReplicationController', ''),
    reader(inNamespace('Job', 'batch'), core.job.transform(fromJob), all.workloads),
    reader(inNamespace('CronJob', 'batch'), core.cronJob.transform(fromCronJob), all.workloads),
    reader(inNamespace('HorizontalPodAutoscaler', 'autoscaling'), horizontalPodAutoscaler, all.autoscalers),
    reader(foreign({ apiVersion: 'keda.sh/v1alpha1', kind: 'ScaledObject' }), scaledObject, all.autoscalers),
    ...POD_GROUP_KINDS.map((type) =>
      reader({ ...foreign(type), isExact: true }, inputPodGroup(type), all.podGroups),
    ),
    reader(foreign(CapacityBuffers), buffer, all.buffers),
    ...GANG_OWNER_KINDS.map((type) => reader(foreign(type), inputGangOwner(type), all.gangOwners, withName)),
    reader(inNamespace('DaemonSet', 'apps', 'extensions'), core.daemonSet, all.daemonSets),
    reader(inNamespace('PodDisruptionBudget', 'policy'), core.podDisruptionBudget, all.podBudgets),
    reader(inCluster('PriorityClass', 'scheduling.k8s.io'), core.priorityClass, all.priorityClasses),
    reader(inCluster('RuntimeClass', 'node.k8s.io'), core.runtimeClass, all.runtimeClasses),
    reader(inNamespace('LimitRange', ''), core.limitRange, all.limitRanges),
    reader(inCluster('Namespace', ''), core.namespace, all.namespaces),
    reader(inNamespace('PersistentVolumeClaim', ''), core.volumeClaim, all.volumeClaims),
    reader(inCluster('PersistentVolume', ''), core.volume, all.volumes),
    reader(inCluster('StorageClass', 'storage.k8s.io'), core.storageClass, all.storageClasses),
    reader(inCluster('CSINode', 'storage.k8s.io'), core.csiNode, all.csiNodes),
    reader(inCluster('DeviceClass', 'resource.k8s.io'), dra.deviceClass, all.deviceClasses),
    reader(inNamespace('ResourceClaim', 'resource.k8s.io'), dra.resourceClaim, all.resourceClaims),
    reader(
      inNamespace('ResourceClaimTemplate', 'resource.k8s.io'),
      dra.resourceClaimTemplate,
      all.claimTemplates,
    ),
    reader(inCluster('ResourceSlice', 'resource.k8s.io'), dra.resourceSlice, all.resourceSlices),
  ];
}

/** Throws an InputError with the problems of every file, up to a screenful. */
export function readManifests(sources: readonly Source[], warn: Warn): Manifests {
  // prettier-ignore
  const all: Manifests = {
    pools: [], overlays: [], catalogs: [], nodeClasses: [], nodes: [], pods: [], workloads: [],
    daemonSets: [], priorityClasses: [], runtimeClasses: [], limitRanges: [], namespaces: [], podBudgets: [],
    deviceClasses: [], resourceClaims: [], claimTemplates: [], resourceSlices: [],
    volumeClaims: [], volumes: [], storageClasses: [], csiNodes: [], balloons: [], autoscalers: [], others: [],
    buffers: [], gangOwners: [], podGroups: [],
  };
  const known = readers(all);
  const origins = new Map<string, Origin>();
  const problems: string[] = [];

  function attempt(work: () => void): void {
    try {
      if (problems.length < MOST_PROBLEMS) work();
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      problems.push(...error.problems);
    }
  }

  function add(raw: RawObject): void {
    const { kind, group, origin } = raw;
    const candidates = known.filter(
      (each) => each.kind === kind && (group === undefined || each.groups.includes(group)),
    );
    const type =
      candidates.find(({ apiVersion }) => apiVersion === raw.value.apiVersion) ??
      candidates.find(({ isExact }) => !isExact);
    if (!type) {
      all.others.push(raw);
      return passOver(raw, known, warn);
    }
    const { name, namespace } = type.read(raw, warn).metadata;
    if (!fieldAt(raw.value, 'metadata', 'name')) return;
    const id = [type.groups[0], kind, type.namespaced && namespace, name].join('/');
    const first = origins.get(id)?.position(['metadata', 'name']);
    if (first)
      throw new InputError(origin.remark(['metadata', 'name'], `is also defined at ${first}: keep one`));
    origins.set(id, origin);
  }

  let objects = 0;
  // Karpenter's objects refer to others, so they are translated once all are known. A dump's bulk is not kept for it.
  const referable: RawObject[] = [];
  for (const source of sources) {
    attempt(() => {
      for (const raw of rawObjects(source, warn)) {
        objects++;
        const isTheirs = isTranslatable(raw) && raw.kind !== CapacityBuffers.kind;
        if (isTheirs || raw.kind.endsWith('NodeClass')) referable.push(raw);
        if (!isTheirs) attempt(() => add(raw));
      }
    });
  }
  attempt(() => {
    for (const raw of translatedForPlan(referable, warn)) attempt(() => add(raw));
  });
  attempt(() => all.balloons.push(...bufferBalloons(all, warn)));
  if (problems.length > 0) throw new InputError(problems.slice(0, MOST_PROBLEMS));
  if (objects === 0) throw new InputError('the input holds no Kubernetes object');
  return { ...all, workloads: withRequestedPods(all, warn) };
}
