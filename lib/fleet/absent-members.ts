// Some controllers create the rest of a gang only once its first pods run, and Volcano creates none until there are nodes.
// Those members are planned from their owner's templates.
import { mutatedPod } from '../admission/mutate-pod.ts';
import { rolesOf, type GroupTemplate, type RoleTemplate } from '../api/gang-owners.ts';
import type { QueuedGroup } from '../api/pod-groups.ts';
import { compareText } from '../model/digest.ts';
import { podTarget } from '../model/event.ts';
import { positionOf } from '../model/gang-markers.ts';
import { isMarkedBy } from '../model/gang.ts';
import { getOrInsert, pushTo } from '../model/grouped.ts';
import { MOST_EXPECTED_PODS, type PodRecord } from '../model/pod-record.ts';
import { podShape, type PodShape } from '../model/pod-shape.ts';
import { quotaGap, type QuotaRecord } from '../model/quota.ts';
import { accumulate, parseResources, type Resources } from '../model/resources.ts';
import { HOUR, MINUTE } from '../runtime/clock.ts';
import type { ExpectedDemand, ExpectedPodSet } from './expected.ts';
import { priorityClassOf, type Fleet } from './fleet.ts';
import { gangOwnerId, membersByGang, roleId, sourcesOf, type OwnerRecord } from './gang-members.ts';
import { patienceEnds } from './gang-terms.ts';

/** A leader may never turn Ready, and a policy may refuse its workers, so room is kept no longer than this. */
const KEPT_FOR = 30 * MINUTE;
/** No more Jobs of one JobSet are searched for the members of a gang that spans them. */
const MOST_GROUPS = 1000;

interface Copy {
  readonly group: GroupTemplate;
  readonly index: number;
}

/** The pods that a copy of a group has in one role. */
interface Role {
  readonly id: string;
  readonly shape: PodShape;
  readonly count: number;
}

/** The shape of a role's pods once they are admitted. */
function shapeOf({ lookups }: Fleet, namespace: string, { template }: RoleTemplate): PodShape | undefined {
  if (template.spec.schedulingGates?.length) return undefined;
  const priorityClass = priorityClassOf(lookups, template.spec.priorityClassName);
  const spec = {
    ...template.spec,
    priority: priorityClass?.value,
    preemptionPolicy: priorityClass?.preemptionPolicy,
  };
  try {
    return podShape(mutatedPod({ metadata: { ...template.metadata, namespace }, spec }));
  } catch {
    // The API server will refuse such a pod too.
    return undefined;
  }
}

const knownRoles = new WeakMap<GroupTemplate, Map<number, readonly Role[]>>();

function rolesIn(fleet: Fleet, owner: OwnerRecord, { group, index }: Copy): readonly Role[] {
  let known = knownRoles.get(group);
  if (!known) knownRoles.set(group, (known = new Map<number, readonly Role[]>()));
  return getOrInsert(known, index, () =>
    rolesOf(owner, group, index).flatMap((each) => {
      const shape = shapeOf(fleet, owner.namespace, each);
      const id = roleId(owner.namespace, { ...owner, template: group.name, index, role: each.role });
      return shape ? { id, shape, count: each.count } : [];
    }),
  );
}

/** The groups that may have pods of the gang. Only a JobSet's can be joined into one, by a label or a PodGroup. */
function copiesOf(owner: OwnerRecord, { labels, gang }: PodShape): Copy[] {
  const { template, index = 0 } = positionOf(labels) ?? {};
  const spans = owner.kind === 'JobSet' && !(gang && isMarkedBy(gang.id, 'JobSet'));
  if (!spans)
    return owner.groups.flatMap((group) =>
      group.name === template && index < group.replicas ? { group, index } : [],
    );
  // Updraft's own label gives a size that counts every member, whenever it starts.
  const groups = owner.groups.filter(
    (group) => !group.runsLater || !gang?.implied || group.name === template,
  );
  if (groups.reduce((total, { replicas }) => total + replicas, 0) > MOST_GROUPS) return [];
  return groups.flatMap((group) => Array.from({ length: group.replicas }, (_, i) => ({ group, index: i })));
}

function podSetsOf(
  fleet: Fleet,
  roles: readonly Role[],
  members: readonly PodRecord[],
  kept: ReadonlySet<string>,
): ExpectedPodSet[] {
  const byRole = new Map<string, PodRecord[]>();
  for (const pod of members) {
    const position = positionOf(pod.shape.labels);
    if (position) pushTo(byRole, roleId(pod.shape.namespace, position), pod);
  }
  return roles.flatMap(({ id, shape: written, count }) => {
    const existing = byRole.get(id) ?? [];
    const absent = Math.max(0, count - existing.length - (fleet.lookups.gangObjects?.succeeded.get(id) ?? 0));
    const arrived = existing.filter(({ nodeName, deletedAt }) => !nodeName && !deletedAt);
    if (absent + arrived.length === 0) return [];
    if (kept.has(written.key)) return { shape: written, absent, arrived };
    // A real pod shows what admission adds to the template, such as a sidecar.
    const { shape = written } = existing.toSorted((a, b) => compareText(a.id, b.id))[0] ?? {};
    return absent > 0 || (kept.has(shape.key) && arrived.some((pod) => pod.shape.key !== shape.key))
      ? { shape, absent, arrived }
      : [];
  });
}

/** The demand of a gang that has a pod, once a scheduler has tried one. */
function restOf(
  fleet: Fleet,
  id: string,
  members: readonly PodRecord[],
  kept: ReadonlySet<string>,
): ExpectedDemand[] {
  const live = members.filter(({ deletedAt }) => !deletedAt);
  const owner = live[0] && sourcesOf(fleet, live[0].shape).owner;
  if (!live[0] || !owner?.target || owner.state !== 'active') return [];
  // The room of pods that consume a ProvisioningRequest is that request's to find.
  if (live.some(({ state, consumes }) => state === 'gated' || consumes)) return [];
  const lapsesAt = live.reduce(
    (last, { nodeName, startedAt = 0 }) => Math.max(last, (nodeName ? startedAt : fleet.now) + KEPT_FOR),
    0,
  );
  if (fleet.now >= lapsesAt) return [];
  const roles = copiesOf(owner, live[0].shape)
    .flatMap((copy) => rolesIn(fleet, owner, copy))
    .filter(({ shape }) => shape.gang?.id === id);
  const isTried = live.some(({ state }) => state !== 'new');
  if (!isTried && !roles.some(({ shape }) => kept.has(shape.key))) return [];
  const podSets = podSetsOf(fleet, roles, members, kept);
  return podSets.length > 0 ? [{ id, expectedBy: owner.target, podSets, lapsesAt }] : [];
}

/** When the queue last changed, or undefined if it would refuse the group however many nodes there were. */
function admissibleSince(
  { lookups }: Fleet,
  { queue: name, resources, since }: QueuedGroup,
): number | undefined {
  const queue = lookups.gangObjects?.queues?.get(name);
  if (!queue) return since;
  const [needed, used] = [parseResources(resources), parseResources(queue.status.allocated)];
  const isOver = Object.entries(parseResources(queue.spec.capability)).some(
    ([resource, most]) => most > 0 && needed[resource] && needed[resource] + (used[resource] ?? 0) > most,
  );
  return isOver || (queue.status.state ?? 'Open') !== 'Open' ? undefined : Math.max(since, queue.changedAt);
}

/**
 * The demand of a job that Volcano keeps waiting with no pods. Volcano may have reasons that nodes do not mend, so room is
 * kept for half an hour at first, and again after 1, 2, 4 and more hours.
 */
function queuedDemand(
  fleet: Fleet,
  queued: QueuedGroup,
  members: ReadonlyMap<string, unknown>,
  kept: ReadonlySet<string>,
): ExpectedDemand[] {
  const owner = fleet.lookups.gangObjects?.owners.get(gangOwnerId(queued.namespace, queued));
  const [group] = owner?.groups ?? [];
  const since = admissibleSince(fleet, queued);
  if (!owner?.target || owner.state !== 'active' || !group || since === undefined) return [];
  // A JobSet creates its pods whatever its PodGroup's phase.
  const roles = owner.kind === 'JobSet' ? [] : rolesIn(fleet, owner, { group, index: 0 });
  const id = roles[0]?.shape.gang?.id;
  if (id === undefined || members.has(id)) return [];
  const hours = (fleet.now - since) / HOUR;
  const turn = hours < 1 ? 0 : 2 ** Math.floor(Math.log2(hours));
  const lapsesAt = since + turn * HOUR + KEPT_FOR;
  const demand = { id, expectedBy: owner.target };
  return fleet.now < lapsesAt
    ? [{ ...demand, podSets: podSetsOf(fleet, roles, [], kept), lapsesAt }]
    : [{ ...demand, podSets: [], lapsesAt: since + Math.max(1, 2 * turn) * HOUR }];
}

/**
 * A namespace's many gangs get no more expected pods than one may have, and none that its quotas would refuse. Those that
 * have room already come first, and keep it, since a quota counts a new pod before this process has seen it. A gang that
 * is left out has its real pods planned all the same.
 */
function withinAllowance(
  { lookups }: Fleet,
  demands: readonly ExpectedDemand[],
  kept: ReadonlySet<string>,
): ExpectedDemand[] {
  const hasRoom = ({ podSets }: ExpectedDemand): boolean => podSets.some(({ shape }) => kept.has(shape.key));
  const quotas = new Map<string | undefined, QuotaRecord[]>();
  for (const quota of lookups.quotas.values()) pushTo(quotas, quota.namespace, quota);
  const taken = new Map<string | undefined, Resources>();
  return demands
    .toSorted((a, b) => Number(hasRoom(b)) - Number(hasRoom(a)) || compareText(a.id, b.id))
    .filter((demand) => {
      const { namespace } = demand.expectedBy;
      const total = { ...taken.get(namespace) };
      for (const { shape, absent } of demand.podSets) accumulate(total, shape.requests, absent);
      const isNew = !hasRoom(demand) && demand.podSets.length > 0;
      const isRefused = isNew && quotas.get(namespace)?.some((quota) => quotaGap(quota, total));
      if (isRefused || (total.pods ?? 0) > MOST_EXPECTED_PODS) return false;
      taken.set(namespace, total);
      return true;
    });
}

/** The members that gangs are still to get. A demand with no pods only marks when a gang must be looked at again. */
export function absentMembers(fleet: Fleet): ExpectedDemand[] {
  const { gangObjects } = fleet.lookups;
  const isUsed = gangObjects?.owners.size || fleet.pending.some(({ shape }) => shape.gang?.implied);
  if (!gangObjects || !isUsed) return [];
  const members = membersByGang(fleet);
  const kept = new Set(fleet.claims.flatMap(({ slots }) => slots.map(({ shape }) => shape)));
  const demands = [...members].flatMap(([id, pods]) => {
    const lapsesAt = patienceEnds(pods);
    const wakes = pods[0]?.shape.gang?.implied && fleet.now < lapsesAt && lapsesAt < Infinity;
    const wake =
      wakes && pods[0] ? [{ id: `${id} waits`, expectedBy: podTarget(pods[0]), podSets: [], lapsesAt }] : [];
    return [...restOf(fleet, id, pods, kept), ...wake];
  });
  for (const { queued } of gangObjects.podGroups.values())
    if (queued) demands.push(...queuedDemand(fleet, queued, members, kept));
  return withinAllowance(fleet, demands, kept);
}
