import { z } from 'zod';
import type { ClusterApiGroupNodeClass } from '../../../api/cluster-api-group-node-class.ts';
import { describeIssues } from '../../../api/fields.ts';
import { labelValueProblem } from '../../../api/label-fields.ts';
import type { InstanceType, ResolvedClass } from '../../../capacity/instance-type.ts';
import { ConfigMaps, Leases } from '../../../kube/builtin-types.ts';
import { hasStatus } from '../../../kube/errors.ts';
import {
  AUTOSCALER_STATUS,
  autoscalerOfLease,
  autoscalerOfStatus,
  runningAutoscaler,
} from '../../../model/other-autoscaler.ts';
import { describeError } from '../../../runtime/logger.ts';
import type { Environment } from '../../environment.ts';
import { pauseOf, refuseOlderApi } from '../blueprint.ts';
import { clusterSchema, controlPlaneSchema, UNINITIALIZED_TAINT } from '../kinds.ts';
import { CapiRefusal } from '../refusal.ts';
import {
  describeGroup,
  groupSchema,
  isSelected,
  topologySchema,
  whyNotScaled,
  type CapiGroup,
  type Surroundings,
} from './group.ts';
import { whyUnreadable } from './ledger.ts';
import { groupAsType, referenced, type GroupSources } from './offering.ts';
import { membersOf, refToGroup, type GroupSite } from './site.ts';
import { whyMisannotated } from './sizing.ts';

const AUTOSCALER_LEASE = 'cluster-autoscaler';

function unlessDenied(error: unknown): undefined {
  if (!hasStatus(error, 403)) throw error;
}

/** The description of the cluster autoscaler, if it shows signs of life. A role that may not look sees none. */
async function clusterAutoscaler({ client, clock }: Environment): Promise<string | undefined> {
  if (!client) return undefined;
  const { namespace, name } = AUTOSCALER_STATUS;
  const [leases = [], maps = []] = await Promise.all([
    client.list(Leases, { fieldSelector: `metadata.name=${AUTOSCALER_LEASE}` }).catch(unlessDenied),
    client.list(ConfigMaps, { namespace, fieldSelector: `metadata.name=${name}` }).catch(unlessDenied),
  ]);
  return runningAutoscaler([...leases.map(autoscalerOfLease), ...maps.map(autoscalerOfStatus)], clock.now())
    ?.description;
}

const outline = z.object({ kind: z.string(), metadata: groupSchema.shape.metadata });

/** The class's groups, and for each one that cannot be read as v1beta2 a sentence that says so. */
export async function selectedGroups(
  site: GroupSite,
  { selector }: ClusterApiGroupNodeClass['spec'],
): Promise<{ groups: CapiGroup[]; unread: string[] }> {
  const [groups, unread]: [CapiGroup[], string[]] = [[], []];
  for (const object of await site.groups()) {
    const head = outline.safeParse(object);
    if (head.error) {
      unread.push(`a MachineDeployment or MachinePool cannot be read: ${describeIssues(head.error)}`);
      continue;
    }
    const { kind, metadata } = head.data;
    if (!isSelected({ metadata }, selector)) continue;
    const { data, error } = groupSchema.safeParse(object);
    if (error) unread.push(`${kind} ${metadata.name} does not read as v1beta2: ${describeIssues(error)}`);
    else groups.push(data);
  }
  return { groups, unread };
}

function whyRefused(
  group: CapiGroup,
  all: readonly CapiGroup[],
  surroundings: Surroundings,
): string | undefined {
  const { name } = group.metadata;
  if (labelValueProblem(name)) return 'has a name that cannot be the value of a label';
  if (all.find(({ metadata }) => metadata.name === name) !== group)
    return 'has the name of a MachineDeployment';
  return whyNotScaled(group, surroundings) ?? whyUnreadable(group) ?? whyMisannotated(group);
}

/**
 * Each group that may be scaled is a type, and the notes say why the others are not. To have none is an answer and no
 * fault, so that the nodes of a group that has gone to another owner are let go.
 */
export async function resolveGroups(
  sources: GroupSources,
  { spec }: ClusterApiGroupNodeClass,
): Promise<ResolvedClass> {
  const { environment, site } = sources;
  const { namespace, name } = spec.cluster;
  // A plan needs only the groups.
  const object = (await site.cluster()) ?? (site.management.client ? undefined : { metadata: { name } });
  if (!object) {
    await refuseOlderApi(site.management, spec.cluster);
    throw new CapiRefusal('spec.cluster', `Cluster ${namespace}/${name} does not exist`);
  }
  const { groups, unread: notes } = await selectedGroups(site, spec);
  const machines = await site.machines();
  const surroundings = {
    topology: topologySchema.parse(object),
    autoscaler: await clusterAutoscaler(environment),
  };
  const cluster = clusterSchema.parse(object);
  const { controlPlaneRef } = cluster.spec;
  // Without it, a launch that a preflight check holds up only times out.
  const { data: controlPlane } = controlPlaneSchema.safeParse(
    controlPlaneRef && (await referenced(site, controlPlaneRef).catch(unlessDenied)),
  );
  const instanceTypes: InstanceType[] = [];
  for (const group of groups) {
    const type =
      whyRefused(group, groups, surroundings) ??
      (await groupAsType(sources, group, membersOf(refToGroup(group), machines), {
        cluster,
        controlPlane,
      }).catch((error: unknown) => {
        if (hasStatus(error, 403)) return `cannot be sized: ${describeError(error)}`;
        throw error;
      }));
    if (typeof type === 'string') notes.push(`${describeGroup(group)} ${type}`);
    else instanceTypes.push(type);
  }
  if (instanceTypes.length + notes.length === 0) {
    const wanted = spec.selector
      ? 'matches spec.selector'
      : "has the cluster autoscaler's min-size and max-size annotations";
    const where = site.management.client ? '' : ' in the input';
    notes.push(`no MachineDeployment or MachinePool of Cluster ${namespace}/${name}${where} ${wanted}`);
  }
  if (!site.management.client) for (const note of notes) environment.warn(note);
  return {
    instanceTypes,
    bootProfile: `cluster-api-groups/${namespace}/${name}`,
    startupTaints: [UNINITIALIZED_TAINT],
    notes,
    paused: pauseOf(cluster),
  };
}
