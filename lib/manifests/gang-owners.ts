// JobSets, LeaderWorkerSets, Kubeflow's jobs and Volcano's, as the workloads that they would make.
import { z } from 'zod';
import {
  copyName,
  rolesOf,
  type GangOwner,
  type GangOwnerKind,
  type GroupTemplate,
} from '../api/gang-owners.ts';
import type { PodGroupKind, PodGroupRecord } from '../api/pod-groups.ts';
import { gangOwnerId, roleId, tallyKeys, type GangObjects } from '../fleet/gang-members.ts';
import { LeaderWorkerKey } from '../model/gang-markers.ts';
import type { Labels } from '../model/labels.ts';
import type { Scale } from './autoscalers.ts';
import { coreMetadata, type CoreMetadata } from './core-schemas.ts';
import type { Located, Manifests } from './manifests.ts';
import { InputError, LIMITS, type Warn } from './problems.ts';
import type { Workload } from './workloads.ts';

export interface InputGangOwner {
  readonly metadata: { readonly name: string; readonly namespace: string };
  readonly owner: GangOwner;
}

export function inputGangOwner({ schema }: GangOwnerKind): z.ZodType<InputGangOwner> {
  return schema.transform((owner) => ({ owner, metadata: { name: owner.name, namespace: owner.namespace } }));
}

export interface InputPodGroup {
  readonly metadata: CoreMetadata;
  readonly records: readonly PodGroupRecord[];
}

export function inputPodGroup({ schema }: PodGroupKind): z.ZodType<InputPodGroup> {
  return z.intersection(
    z.object({ metadata: coreMetadata }),
    schema.transform((records) => ({ records })),
  );
}

/** How many of the pods there are in each gang, and in each role of an owner. */
function tally(pods: Manifests['pods']): Map<string, number> {
  const counts = new Map<string, number>();
  for (const key of pods.flatMap(tallyKeys)) counts.set(key, (counts.get(key) ?? 0) + 1);
  return counts;
}

/** What the input says of its gangs, beside their pods. */
export function inputGangObjects({ gangOwners, podGroups, pods }: Manifests): GangObjects {
  return {
    owners: new Map(gangOwners.map(({ owner }) => [gangOwnerId(owner.namespace, owner), owner])),
    podGroups: new Map(podGroups.flatMap(({ records }) => records.map((each) => [each.id, each]))),
    succeeded: tally(pods.filter(({ status }) => status?.phase === 'Succeeded')),
  };
}

/** What an object is part of, as `Kind/namespace/name` with the kind of a `GangOwner`. A group's copy has its own name. */
function partOf({ namespace, ownerReferences }: CoreMetadata, labels: Labels = {}): string | undefined {
  const { [LeaderWorkerKey.name]: set, [LeaderWorkerKey.groupIndex]: index } = labels;
  if (set) return `LeaderWorkerSet/${namespace}/${set}${index === undefined ? '' : `-${index}`}`;
  const owner = ownerReferences?.find(({ controller }) => controller);
  const kind = owner?.apiVersion.startsWith('batch.volcano.sh/') ? 'VolcanoJob' : owner?.kind;
  return owner && `${kind}/${namespace}/${owner.name}`;
}

/** An autoscaler sets the groups of a LeaderWorkerSet, and the workers of a Kubeflow job. */
function scaled(owner: GangOwner, group: GroupTemplate, scale: Scale): GroupTemplate {
  if (owner.kind === 'LeaderWorkerSet')
    return { ...group, replicas: scale(owner.kind, owner, group.replicas) };
  const roles = group.roles.map((each) =>
    each.role === 'worker' ? { ...each, count: scale(owner.kind, owner, each.count) } : each,
  );
  return { ...group, roles };
}

/**
 * Adds a workload for each role of each group that has not started to `unexpanded`, the workloads that have no pods yet.
 * A group has started if the input has a pod of it, or for a JobSet its Job. Until then, its owner speaks for any
 * StatefulSet or Job of its own.
 * Throws an InputError.
 */
export function withGangWorkloads(
  { gangOwners, pods, workloads }: Manifests,
  unexpanded: Located<Workload>[],
  scale: Scale,
  warn: Warn,
): Located<Workload>[] {
  if (gangOwners.length === 0) return unexpanded;
  const started = new Set([
    ...pods.map(({ metadata }) => partOf(metadata, metadata.labels)),
    ...workloads.map(({ kind, metadata }) => kind === 'Job' && `Job/${metadata.namespace}/${metadata.name}`),
  ]);
  const existing = tally(pods);
  const spokenFor = new Set<string | undefined>();
  const added: Located<Workload>[] = [];
  let total = 0;
  for (const { owner, origin } of gangOwners) {
    const { kind, namespace, state } = owner;
    if (state === 'suspended') warn(() => origin.remark([], SUSPENDED));
    if (state !== 'active') continue;
    if (kind === 'LeaderWorkerSet') spokenFor.add(`${kind}/${namespace}/${owner.name}`);
    for (const group of owner.groups.map((each) => scaled(owner, each, scale))) {
      const size = group.roles.reduce((sum, { count }) => sum + count, 0);
      for (let index = 0; size > 0 && index < group.replicas; index++) {
        const name = copyName(owner, group, index);
        const id = `${kind === 'JobSet' ? 'Job' : kind}/${namespace}/${name}`;
        // A leader's workers may be created only once it runs, so such a group is filled up.
        if (started.has(id) && kind !== 'LeaderWorkerSet') continue;
        if (group.runsLater) {
          warn(() =>
            origin.remark([], `${group.name} starts only once other Jobs have finished, so it is left out`),
          );
          break;
        }
        // This is known before the first copy is made, since a count of a billion must not be expanded.
        if (total + size * (group.replicas - index) > LIMITS.pendingPods + started.size * size)
          throw new InputError(
            origin.remark([], `takes the input over the limit of ${LIMITS.pendingPods} pending pods`),
          );
        total += size;
        spokenFor.add(id);
        for (const { role, template, count, countField } of rolesOf(owner, group, index)) {
          const present =
            existing.get(roleId(namespace, { ...owner, template: group.name, index, role })) ?? 0;
          const podName = kind === 'JobSet' ? name : `${name}-${role}`;
          added.push({
            kind,
            origin,
            metadata: { name: owner.name, namespace },
            podName,
            template,
            count: count - present,
            countField,
          });
        }
      }
    }
  }
  const others = unexpanded.filter(
    ({ metadata, template }) => !spokenFor.has(partOf(metadata, template.metadata.labels)),
  );
  return [...others, ...added];
}

export const SUSPENDED =
  'is suspended, so its pods are not planned. To plan for when it runs, take `suspend` out';
