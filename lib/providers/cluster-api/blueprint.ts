import { z } from 'zod';
import type { ClusterApiNodeClass } from '../../api/cluster-api-node-class.ts';
import { describeIssues } from '../../api/fields.ts';
import { revisionOf, type Revision } from '../../capacity/revision.ts';
import { hasStatus } from '../../kube/errors.ts';
import type { ResourceType } from '../../kube/resource-type.ts';
import { compareVersions, formatVersion, parseVersion, type Version } from '../../model/version.ts';
import { describeError } from '../../runtime/logger.ts';
import type { Environment } from '../environment.ts';
import { bootstrapSchema } from './bootstrap.ts';
import type { Fields } from './fields.ts';
import { unsizedSpec, type InfrastructureTemplates } from './infrastructure.ts';
import {
  Clusters,
  clusterSchema,
  controlPlaneSchema,
  kubeadmType,
  PAUSED_ANNOTATION,
  resourceType,
  templateSchema,
  type CapiCluster,
  type CapiControlPlane,
  type CapiTemplate,
  type GroupKind,
} from './kinds.ts';
import type { Management } from './management.ts';
import { CapiRefusal } from './refusal.ts';

/**
 * The oldest version that the control plane runs or is meant to run, which is its new one only once an upgrade
 * has finished. Undefined until it reports one.
 */
function settledVersion({ spec, status }: CapiControlPlane): Version | undefined {
  const running = [...status.versions.map(({ version }) => version), status.version].filter(Boolean);
  if (running.length === 0) return undefined;
  // Of two builds of one version, the one that is not the target is the older, and the sort keeps it first.
  return [...running.filter((version) => version !== spec.version), spec.version]
    .flatMap((version) => parseVersion(version ?? '') ?? [])
    .sort(compareVersions)[0];
}

/** The version for new Machines: the stated one, which may not be ahead of the control plane, or else that. */
function machineVersion(stated: string | undefined, ceiling: Version | undefined): string | undefined {
  const wanted = parseVersion(stated ?? '') ?? ceiling;
  if (wanted && ceiling && compareVersions(wanted, ceiling) > 0) {
    const message = `${stated} is ahead of the control plane, which runs ${formatVersion(ceiling)}: finish its upgrade first, or leave the version out`;
    throw new CapiRefusal('spec.version', message);
  }
  return wanted && formatVersion(wanted);
}

/** What a class's Machines are made from just now. */
export interface MachineBlueprint extends InfrastructureTemplates {
  readonly cluster: CapiCluster;
  readonly bootstrap: CapiTemplate<Fields>;
  /** Absent only in `plan`. */
  readonly version: string | undefined;
  readonly revision: Revision;
}

interface Source {
  readonly environment: Environment;
  readonly management: Management;
  readonly spec: ClusterApiNodeClass['spec'];
}

const infrastructureTemplate = templateSchema(z.looseObject({}));

/** Why nothing of this Cluster may be written, if so. */
export function pauseOf({ metadata, spec }: CapiCluster): string | undefined {
  const annotated = Object.hasOwn(metadata.annotations, PAUSED_ANNOTATION);
  const cause = spec.paused ? 'spec.paused' : annotated && `the annotation ${PAUSED_ANNOTATION}`;
  return cause ? `Cluster ${metadata.name} is paused by ${cause}` : undefined;
}

/** An object of the Cluster's namespace. Undefined if it or its kind does not exist. */
async function find<T>(
  { management, spec }: Source,
  field: string,
  ref: GroupKind & { readonly name: string; readonly type?: ResourceType },
  schema: z.ZodType<T>,
): Promise<T | undefined> {
  try {
    const type = ref.type ?? (await management.typeOf(ref));
    const object = type && (await management.objects.get(type, { ...spec.cluster, name: ref.name }));
    if (object === undefined) return undefined;
    const { data, error } = schema.safeParse(object);
    if (!error) return data;
    throw new CapiRefusal(
      field,
      `${ref.kind} ${ref.name} does not read as ${type?.apiVersion.split('/').at(-1)}: ${describeIssues(error)}`,
    );
  } catch (error) {
    throw hasStatus(error, 403) ? new CapiRefusal(field, describeError(error)) : error;
  }
}

function missing({ management, spec }: Source, field: string, ref: { kind: string; name: string }): never {
  const cause = management.client ? 'does not exist' : 'is not in the input: add its file with -f';
  throw new CapiRefusal(field, `${ref.kind} ${spec.cluster.namespace}/${ref.name} ${cause}`);
}

/**
 * For a Cluster that was not found: throws a Refusal if an older Cluster API has it. A role holds for every version of
 * a kind, so this needs no right to read the CRD.
 */
export async function refuseOlderApi(
  { objects }: Management,
  cluster: Source['spec']['cluster'],
): Promise<void> {
  if (!(await objects.get(resourceType('cluster.x-k8s.io/v1beta1', Clusters.kind), cluster))) return;
  const message = `Cluster ${cluster.name} is not served as ${Clusters.apiVersion}: upgrade Cluster API to 1.11 or later`;
  throw new CapiRefusal('spec.cluster', message);
}

async function readCluster(source: Source): Promise<CapiCluster> {
  const { name } = source.spec.cluster;
  const ref = { apiGroup: 'cluster.x-k8s.io', kind: Clusters.kind, name, type: Clusters };
  const cluster = await find(source, 'spec.cluster', ref, clusterSchema);
  if (cluster?.metadata.deletionTimestamp)
    throw new CapiRefusal('spec.cluster', `Cluster ${name} is being deleted`);
  if (cluster) return cluster;
  // A plan needs only the templates.
  if (!source.management.client) return clusterSchema.parse({ metadata: { name } });
  await refuseOlderApi(source.management, source.spec.cluster);
  return missing(source, 'spec.cluster', ref);
}

/** The newest version that a Machine may have. */
async function readCeiling(source: Source, cluster: CapiCluster): Promise<Version | undefined> {
  const { environment, spec } = source;
  const ref = cluster.spec.controlPlaneRef;
  const controlPlane = ref && (await find(source, 'spec.cluster', ref, controlPlaneSchema));
  const settled = controlPlane && settledVersion(controlPlane);
  if (settled) return settled;
  if (!environment.client) return parseVersion(controlPlane?.spec.version ?? '');
  if (spec.version) return parseVersion(await environment.client.version());
  const message = `is needed, since the control plane of Cluster ${spec.cluster.name} reports no version`;
  throw new CapiRefusal('spec.version', message);
}

async function readTemplate<T>(
  source: Source,
  field: string,
  ref: GroupKind & { readonly name: string },
  schema: z.ZodType<T>,
): Promise<T> {
  return (
    (await find(source, field, { ...ref, type: kubeadmType(ref) }, schema)) ?? missing(source, field, ref)
  );
}

async function readSizeTemplates(source: Source): Promise<MachineBlueprint['sizeTemplates']> {
  const { sizes = [], infrastructureTemplateRef } = source.spec;
  const templates = new Map<string, CapiTemplate<Fields>>();
  for (const name of new Set(sizes.flatMap(({ templateName }) => templateName ?? []))) {
    const ref = { ...infrastructureTemplateRef, name };
    templates.set(name, await readTemplate(source, 'spec.sizes', ref, infrastructureTemplate));
  }
  return templates;
}

/** The parts of a revision that come from an infrastructure template: the class's, or a type's own. */
export function infrastructureRevision(spec: Source['spec'], template: CapiTemplate<Fields>): Revision {
  return revisionOf({ 'infrastructure template': unsizedSpec(spec, template.spec) });
}

/** Throws a Refusal. */
export async function readBlueprint(source: Source): Promise<MachineBlueprint> {
  const { environment, spec } = source;
  const { infrastructureTemplateRef, bootstrapTemplateRef } = spec;
  const cluster = await readCluster(source);
  const infrastructure = await readTemplate(
    source,
    'spec.infrastructureTemplateRef',
    infrastructureTemplateRef,
    infrastructureTemplate,
  );
  const sizeTemplates = await readSizeTemplates(source);
  const bootstrap = await readTemplate(
    source,
    'spec.bootstrapTemplateRef',
    bootstrapTemplateRef,
    templateSchema(bootstrapSchema(bootstrapTemplateRef)),
  );
  const version = machineVersion(spec.version, await readCeiling(source, cluster));
  const revision = {
    ...revisionOf({ cluster: spec.cluster, version }),
    ...infrastructureRevision(spec, infrastructure),
    ...revisionOf({ 'bootstrap template': bootstrap.spec }),
  };
  if (version === undefined)
    environment.warn(
      'Machines are shown with no version: set spec.version, or add the control plane with -f',
    );
  return { cluster, infrastructure, sizeTemplates, bootstrap, version, revision };
}
