import { findCondition } from '../api/conditions.ts';
import { isFixed } from '../api/node-pool.ts';
import { isLeaving, type ClaimRecord } from '../capacity/claim-record.ts';
import { groupOf } from '../capacity/node-group.ts';
import { describeOffering } from '../capacity/node-shape.ts';
import { currentBreakers, isForDevice, isTestedBy, trippedBreakers } from '../fleet/breakers.ts';
import { planFor } from '../fleet/demand.ts';
import { hostOf, nextExpiry, type Fleet } from '../fleet/fleet.ts';
import { runsNothing, workloadsOf } from '../fleet/host.ts';
import { outdatedNodes } from '../fleet/outdated.ts';
import { launchablePools, removalsArePaused } from '../fleet/pools.ts';
import { assignmentOf, closed, waitingNote, type StateNode } from '../fleet/state-nodes.ts';
import { KEPT_AFTER_LEAVING } from '../model/balloon.ts';
import { parseDuration } from '../model/duration.ts';
import { podTarget, type EventNote } from '../model/event.ts';
import { Label } from '../model/labels.ts';
import { describeLeftTo } from '../model/other-autoscaler.ts';
import type { PodRecord } from '../model/pod-record.ts';
import type { Planner } from '../planner/planner.ts';
import { brokenLimit } from '../planner/pool.ts';
import type { Plan, PlannedNode } from '../planner/types.ts';
import { MINUTE } from '../runtime/clock.ts';
import { allowance } from './budgets.ts';
import { requeueAt, type Command } from './command.ts';
import { unpinGangs } from './gangs.ts';
import { commitmentsFor } from './launch.ts';
import { planOverTime } from './node-size.ts';
import { nodeProtection } from './obstacles.ts';
import { answerRequests, placeWithoutBuying } from './provisioning-requests.ts';
import { decideReplicas } from './replicas.ts';
import { putWorkFirst, type Displacers } from './work-first.ts';

/** An event lasts an hour, so a pod that stays pending is told again well before that. */
const RETELL_AFTER = 15 * MINUTE;

/** What the provisioning controller remembers between passes. Losing it costs a worse plan, and no more. */
export interface ProvisioningMemory {
  /** The ids of the pods that wait for the rest of their burst. */
  readonly batched: ReadonlySet<string>;
  readonly displacers: Displacers;
}

export interface Provisioning {
  readonly commands: readonly Command[];
  readonly displacers: Displacers;
  /** How many pending pods can have no node. */
  readonly unplaced: number;
}

/** Finds room for every pending pod, on nodes that exist or on new ones, and tells each pod where it stands. */
export async function decideProvisioning(
  fleet: Fleet,
  planner: Planner,
  memory: ProvisioningMemory,
): Promise<Provisioning> {
  // The nodes that fixed pools lack come first, or pods would buy room that is about to exist.
  const replicas = (await decideReplicas(fleet, planner)).filter(({ kind }) => kind === 'launch');
  const vetting = [...vetInheritedClaims(fleet), ...replicas];
  // Each claim that is launched, permitted or removed changes what the others are assigned.
  if (vetting.length > 0)
    return {
      commands: [...vetting, { kind: 'requeue', at: fleet.now }],
      displacers: memory.displacers,
      unplaced: 0,
    };

  const precedence = await putWorkFirst(fleet, planner, memory.displacers);
  const { lent, buyers, lodgers, reclaim, displacers } = precedence;
  const { nodes, changed } = await placeWithoutBuying(fleet, planner, precedence.nodes, lodgers);
  const pods = withoutSurplus(fleet, buyers).filter(({ id }) => !memory.batched.has(id));
  const plan = withinBreakers(fleet, await planAroundFailingDevices(fleet, pods, planner, nodes));
  const unplaced = new Set(plan.unplaced.map(({ pod }) => pod.id));
  const stuck = pods.filter(({ id }) => unplaced.has(id));
  const keepsRoom =
    [...fleet.balloons.values()].some(({ reserved }) => reserved.size > 0) && plan.unplaced.length > 0;
  const again = [nextExpiry(fleet), fleet.now + (keepsRoom ? KEPT_AFTER_LEAVING : RETELL_AFTER)];
  const requests = await answerRequests(fleet, planner, nodes, plan);
  const reslotted = new Set([...lent, ...changed, ...requests.changed, ...takenOver(fleet, nodes)]);
  const commands = [
    ...commitmentsFor(fleet, plan, requests.nodes, reslotted),
    ...requests.commands,
    ...reclaim,
    ...(await unpinGangs(fleet, planner, stuck)),
    ...(memory.batched.size > 0 ? [] : dropUnneededClaims(fleet, nodes, plan)),
    ...nodes.flatMap(tellAssignedPods),
    ...tellPlannedPods(plan, pods, nodes),
    ...tellPodsLeft(fleet),
    ...requeueAt(fleet, fleet.pending.length > 0 || fleet.expected ? again : []),
  ];
  return { commands, displacers, unplaced: stuck.filter(({ expectedBy }) => !expectedBy).length };
}

/** The names of the nodes where a real pod has taken an expected one's slot, which must be rewritten for its shape. */
function takenOver({ expected }: Fleet, nodes: readonly StateNode[]): string[] {
  if (!expected?.heirs.size) return [];
  return nodes.flatMap(({ node, assigned }) =>
    assigned.some(({ uid }) => expected.heirs.has(uid)) ? node.name : [],
  );
}

/**
 * Leaves out the pods that a ReplicaSet has too many of. The ReplicaSet will delete unbound pods first, but it is
 * rate-limited.
 */
function withoutSurplus(
  { hosts, unbound, lookups }: Fleet,
  pods: readonly PodRecord[],
): readonly PodRecord[] {
  const replicaSetOf = ({ owner, shape, deletedAt }: PodRecord): string | undefined =>
    owner?.kind === 'ReplicaSet' && !deletedAt ? `${shape.namespace}/${owner.name}` : undefined;
  const surplus = new Map<string | undefined, number>();
  for (const id of pods.map(replicaSetOf)) {
    const replicaSet = id === undefined ? undefined : lookups.replicaSets.get(id);
    if (replicaSet) surplus.set(id, -replicaSet.wanted);
  }
  if (surplus.size === 0) return pods;
  function add(pod: PodRecord, change: number): number {
    const id = replicaSetOf(pod);
    const before = surplus.get(id);
    if (before !== undefined) surplus.set(id, before + change);
    return before ?? 0;
  }
  for (const group of [unbound, ...[...hosts.values()].map((host) => host.pods)])
    for (const pod of group) add(pod, 1);
  return pods.filter((pod) => add(pod, -1) <= 0);
}

/**
 * Once a device has failed to appear, pods that do not need it are planned first and apart from those that do.
 * Otherwise they would wait out the deadline of one doomed node after another.
 */
async function planAroundFailingDevices(
  fleet: Fleet,
  pods: readonly PodRecord[],
  planner: Planner,
  nodes: readonly StateNode[],
): Promise<Plan> {
  const failing = [...fleet.pools.values()].flatMap(currentBreakers).filter(isForDevice);
  const needsOne = ({ shape }: PodRecord): boolean => failing.some(({ scope }) => shape.requests[scope]);
  const doubtfulGangs = new Set(pods.filter(needsOne).flatMap(({ shape }) => shape.gang?.id ?? []));
  const isDoubtful = (pod: PodRecord): boolean =>
    needsOne(pod) || doubtfulGangs.has(pod.shape.gang?.id ?? '');
  const awaitsOne = ({ claim }: StateNode): boolean =>
    claim !== undefined &&
    claim.initializedAt === undefined &&
    failing.some((each) => isTestedBy(each, claim.awaited));
  const sound = await planOverTime(
    fleet,
    pods.filter((pod) => !isDoubtful(pod)),
    planner,
    nodes.map((each) => (awaitsOne(each) ? closed(each) : each)),
  );
  // The claims and slots that this plan writes bring another pass, which plans the others.
  if (failing.length === 0 || commitmentsFor(fleet, sound, nodes).length > 0) return sound;
  const rest = await planFor(fleet, pods.filter(isDoubtful), planner, { nodes });
  return { ...rest, unplaced: [...sound.unplaced, ...rest.unplaced] };
}

/** Keeps one node, or one gang's nodes, as each tripped breaker's trial. The next pass sends the other pods elsewhere. */
function withinBreakers(fleet: Fleet, plan: Plan): Plan {
  let { nodes } = plan;
  for (const state of fleet.pools.values()) {
    for (const breaker of trippedBreakers(state)) {
      const isTrial = ({ shape, pods }: PlannedNode): boolean =>
        shape.pool === state.name &&
        isTestedBy(
          breaker,
          pods.flatMap((pod) => Object.keys(pod.shape.requests)),
        );
      const first = nodes.find(isTrial);
      nodes = nodes.filter(
        (node) => node === first || (node.gang && node.gang.id === first?.gang?.id) || !isTrial(node),
      );
    }
  }
  return { ...plan, nodes };
}

/** A group's node is open as it joins, so it may take the claim's pods before the provider has said whose it is. */
function mayHaveJoined({ hosts }: Fleet, claim: ClaimRecord): boolean {
  if (groupOf(claim.shape) === undefined || claim.providerId) return false;
  return [...hosts.values()].some((host) => !host.claim && host.node.createdAt >= claim.createdAt);
}

/**
 * Removes claims that are not up yet and whose pods are gone: at once if the cloud has not been asked, and otherwise
 * once they are as old as a node that would be removed as empty.
 */
function dropUnneededClaims(fleet: Fleet, nodes: readonly StateNode[], plan: Plan): Command[] {
  const planned = new Set(plan.existing.map(({ name }) => name));
  const isUsed = ({ node, host, assigned }: StateNode): boolean =>
    assigned.length > 0 || planned.has(node.name) || !runsNothing(host);
  const idle = nodes.filter((each) => each.claim && each.claim.initializedAt === undefined && !isUsed(each));
  if (idle.length === 0) return [];
  const neededGangs = new Set(nodes.filter(isUsed).flatMap(({ claim }) => claim?.gang?.id ?? []));
  // The scheduler has yet to try these pods, or their successors have yet to be created.
  const coming = new Set(
    [
      ...fleet.unbound.filter(({ state, deletedAt }) => state === 'new' && !deletedAt),
      ...fleet.claims.filter(isLeaving).flatMap((claim) => workloadsOf(hostOf(fleet, claim))),
    ].map(({ shape }) => shape.key),
  );
  const successors = fleet.history.awaitedSuccessors();
  const lastLaunch = new Map<string, number>();
  for (const { pool, createdAt } of fleet.claims)
    lastLaunch.set(pool, Math.max(createdAt, lastLaunch.get(pool) ?? 0));
  return idle.flatMap(({ claim, node }): Command[] => {
    const state = fleet.pools.get(claim?.pool ?? '');
    if (!claim || !state || claim.adopted || node.state !== 'booting' || nodeProtection(fleet, claim))
      return [];
    if (isFixed(state.pool)) return [];
    if (neededGangs.has(claim.gang?.id ?? '') || claim.slots.some(({ shape }) => coming.has(shape)))
      return [];
    // Between a drained pod's end and its successor's creation, no pod stands for the slot.
    const awaited = successors.find(
      ({ shape, until }) => fleet.now < until && claim.slots.some((slot) => slot.shape === shape.key),
    );
    if (awaited) return requeueAt(fleet, [awaited.until]);
    if (claim.launch) {
      if (mayHaveJoined(fleet, claim)) return [];
      const { budgets, consolidateAfter } = state.pool.spec.disruption;
      // Such a machine spends no budget, but one that allows nothing keeps it.
      if (removalsArePaused(state) || allowance(budgets, 1, 'Empty', fleet.now) === 0) return [];
      // While its pool keeps launching, the next pod is likely to come before another machine could boot for it.
      const due =
        Math.max(claim.slotsChangedAt, lastLaunch.get(claim.pool) ?? 0) + parseDuration(consolidateAfter);
      if (fleet.now < due) return requeueAt(fleet, [due]);
    }
    const why = { reason: 'NotNeeded', message: 'no pod waits for it' };
    return [{ kind: 'remove', claims: [claim], why, unlessPodsChanged: claim.registered, idle: true }];
  });
}

/** Launches the claims of another leader that pods still wait for, within their pools' limits, and deletes the rest. */
function vetInheritedClaims(fleet: Fleet): Command[] {
  if (fleet.inherited.size === 0) return [];
  const { nodes } = assignmentOf(fleet);
  const counted = fleet.claims.filter(({ uid }) => !fleet.inherited.has(uid));
  return nodes.flatMap(({ claim, assigned }): Command[] => {
    if (!claim || !fleet.inherited.has(claim.uid)) return [];
    const state = fleet.pools.get(claim.pool);
    const [pool] = state ? launchablePools(fleet, counted, [state]) : [];
    const hasBooted = nodes.some(({ host }) => host?.node.labels[Label.nodeClaim] === claim.name);
    const unneeded =
      state && isFixed(state.pool)
        ? outdatedNodes(fleet).get(claim.uid)?.message
        : assigned.length === 0 && 'no pod waits for it';
    const objection = unneeded || (pool && brokenLimit(pool, claim.shape));
    if (objection && !hasBooted)
      return [{ kind: 'remove', claims: [claim], why: { reason: 'NotNeeded', message: objection } }];
    counted.push(claim);
    return [{ kind: 'permit', claim }];
  });
}

const tell = (pod: PodRecord | undefined, note: EventNote | undefined): Command[] =>
  pod && note ? [{ kind: 'notify', target: podTarget(pod), note }] : [];

/**
 * Tells the pods that are left to another autoscaler why. No event marks the moment when that has been silent for
 * long enough, so this also asks to run then.
 */
function tellPodsLeft(fleet: Fleet): Command[] {
  const { leftTo } = fleet;
  if (!leftTo?.pods.length) return [];
  const note = { type: 'Normal', reason: 'LeftToAutoscaler', message: describeLeftTo(leftTo) } as const;
  return [...leftTo.pods.flatMap((pod) => tell(pod, note)), ...requeueAt(fleet, [leftTo.aliveUntil])];
}

/** Tells a node's pending pods what was launched for them, and what that node is still waiting for. */
function notesOn(target: StateNode, claim: ClaimRecord): (EventNote | undefined)[] {
  if (!claim.providerId) {
    const launching = findCondition(claim.conditions, 'Launched');
    if (!launching?.message) return [];
    const type = launching.reason === 'Launching' ? 'Normal' : 'Warning';
    return [
      { type, reason: 'Waiting', message: `Waiting for NodeClaim ${claim.name}: ${launching.message}` },
    ];
  }
  const message = `Launched ${describeOffering(claim.shape)} in pool ${claim.pool} as NodeClaim ${claim.name}.`;
  return [
    claim.initializedAt === undefined ? { type: 'Normal', reason: 'Launched', message } : undefined,
    target.host && claim.registered ? waitingNote(target) : undefined,
  ];
}

/** The expected pods of one object all have the same news. */
function onePerTarget(pods: readonly PodRecord[]): PodRecord[] {
  return [...new Map(pods.map((pod) => [pod.expectedBy ?? pod, pod])).values()];
}

function tellAssignedPods(target: StateNode): Command[] {
  const pods = target.assigned.filter(({ nodeName }) => !nodeName);
  const notes = target.claim && pods.length > 0 ? notesOn(target, target.claim) : [];
  return onePerTarget(pods).flatMap((pod) => notes.flatMap((note) => tell(pod, note)));
}

/** Tells pods why they get no node, or that one which is not Updraft's has room. */
function tellPlannedPods(plan: Plan, planned: readonly PodRecord[], nodes: readonly StateNode[]): Command[] {
  const pods = new Map(onePerTarget(planned).map((pod) => [pod.id, pod]));
  const foreign = new Map(nodes.filter(({ claim }) => !claim).map((each) => [each.node.name, each]));
  return [
    ...plan.unplaced.flatMap(({ pod, reason }) =>
      tell(pods.get(pod.id), { type: 'Warning', reason: 'NoNodePlanned', message: reason }),
    ),
    ...plan.existing.flatMap(({ name, pods: added }) => {
      const target = foreign.get(name);
      return target ? added.flatMap(({ id }) => tell(pods.get(id), waitingNote(target))) : [];
    }),
  ];
}
