// What the planner must know of a gang that another project's marker implies.
import { ANY_TOPOLOGY, isMarkedBy } from '../model/gang.ts';
import { pushTo } from '../model/grouped.ts';
import type { PodRecord } from '../model/pod-record.ts';
import type { PodShape } from '../model/pod-shape.ts';
import type { GangTerms } from '../planner/gang-terms.ts';
import { MINUTE } from '../runtime/clock.ts';
import type { Fleet } from './fleet.ts';
import { membersByGang, minimumOf, sourcesOf } from './gang-members.ts';

/** The rest of a gang may be waiting for its first pods to run, so those wait no longer than this for the rest. */
const PATIENCE = MINUTE;

/** When the members that the scheduler has turned down stop waiting for the others. */
export function patienceEnds(members: readonly PodRecord[]): number {
  const waiting = members.filter(({ state, deletedAt }) => state === 'unschedulable' && !deletedAt);
  return waiting.reduce((first, { pendingSince = 0 }) => Math.min(first, pendingSince), Infinity) + PATIENCE;
}

function termsOf(
  fleet: Fleet,
  shape: PodShape,
  all: readonly PodRecord[],
  absent: readonly string[],
): GangTerms {
  const { id = '', implied } = shape.gang ?? {};
  const { owner, podGroup } = sourcesOf(fleet, shape);
  const members = all.filter(({ deletedAt }) => !deletedAt);
  const finished = fleet.lookups.gangObjects?.succeeded.get(id) ?? 0;
  const minimum = minimumOf(fleet, shape);
  const hasStarted = finished > 0 || members.some(({ nodeName }) => nodeName);
  const ends = patienceEnds(members);
  // A gang scheduler starts no pod of a group that is short, so nothing would come of nodes for a part of it.
  const isEnforced = podGroup !== undefined && !owner && !hasStarted;
  const isPatient = fleet.now < ends && ends < Infinity;
  const isQueued = isMarkedBy(id, 'Kueue') && !hasStarted && members.some(({ state }) => state === 'gated');
  return {
    minimum,
    finished,
    awaited: isPatient ? Math.max(minimum, members.length + finished) : isEnforced ? minimum : 0,
    topologyKey: podGroup?.topologyKey ?? implied?.topologyKey,
    absent: new Set(absent),
    objection:
      owner?.state === 'suspended'
        ? 'is suspended, so nothing is launched.'
        : isQueued
          ? 'has pods that Kueue has not admitted. Nothing is launched until their scheduling gates are lifted.'
          : undefined,
  };
}

/** The terms of the implied gangs that these shapes belong to. Pods that need neither each other nor one domain have none. */
export function gangTerms(fleet: Fleet, shapes: readonly PodShape[]): Map<string, GangTerms> {
  const samples = new Map(shapes.flatMap((shape) => (shape.gang?.implied ? [[shape.gang.id, shape]] : [])));
  const terms = new Map<string, GangTerms>();
  if (samples.size === 0) return terms;
  const members = membersByGang(fleet);
  const absent = new Map<string, string[]>();
  for (const { id, shape, expectedBy } of fleet.pending)
    if (expectedBy && shape.gang) pushTo(absent, shape.gang.id, id);
  for (const [id, sample] of samples) {
    if (members.get(id)?.some(({ consumes }) => consumes)) continue;
    // A real member names its PodGroup, which a template may not.
    const shape = members.get(id)?.[0]?.shape ?? sample;
    const each = termsOf(fleet, shape, members.get(id) ?? [], absent.get(id) ?? []);
    const key = shape.gang?.topologyKey ?? each.topologyKey ?? ANY_TOPOLOGY;
    if (each.minimum > 1 || each.objection || key !== ANY_TOPOLOGY) terms.set(id, each);
  }
  return terms;
}
