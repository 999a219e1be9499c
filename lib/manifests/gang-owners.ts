// JobSets, LeaderWorkerSets, Kubeflow's jobs and Volcano's, as the workloads that they would make.
import type { z } from 'zod';
import {
  groupName,
  rolesOf,
  type GangOwner,
  type GangOwnerKind,
  type GroupTemplate,
} from '../api/gang-owners.ts';
import { LeaderWorkerKey } from '../model/gang-markers.ts';
import type { Labels } from '../model/labels.ts';
import type { Scale } from './autoscalers.ts';
import type { CoreMetadata } from './core-schemas.ts';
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
 * `unexpanded`, the workloads that have no pods yet, with one more for each role of each group that has not started. A group has started if the
 * input has a pod of it, or for a JobSet its Job. Until then, its owner speaks for any StatefulSet or Job of its own.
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
        const name = groupName(owner, group, index);
        const id = `${kind === 'JobSet' ? 'Job' : kind}/${namespace}/${name}`;
        if (started.has(id)) continue;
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
          const podName = kind === 'JobSet' ? name : `${name}-${role}`;
          added.push({
            kind,
            origin,
            metadata: { name: owner.name, namespace },
            podName,
            template,
            count,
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
