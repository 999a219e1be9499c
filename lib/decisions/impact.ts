// Which nodes an edit would have replaced: those that the replacement rules find outdated after it, and not before.
import { findCondition } from '../api/conditions.ts';
import { nodeClassId } from '../api/node-class.ts';
import { canWait, isLeaving, type ClaimRecord } from '../capacity/claim-record.ts';
import { groupOf } from '../capacity/node-group.ts';
import { hostOf, type Fleet } from '../fleet/fleet.ts';
import { workloadsOf } from '../fleet/host.ts';
import { outdatedNodes, type Cause, type Doubt } from '../fleet/outdated.ts';
import { removalsArePaused } from '../fleet/pools.ts';
import { reschedulablePods } from '../fleet/state-nodes.ts';
import { pushTo } from '../model/grouped.ts';
import { counted } from '../model/messages.ts';
import { cannotResume, type PodRecord } from '../model/pod-record.ts';
import { Budgets } from './budgets.ts';

export interface AffectedNode {
  readonly claim: ClaimRecord;
  readonly cause: Cause;
  readonly evicted: readonly PodRecord[];
  /** It was outdated before, and the edit lifts the pause or the budget that kept it. */
  readonly isReleased?: boolean;
  /** It is current, and goes because it shares a gang with this outdated node. */
  readonly takenBy?: AffectedNode;
}

export interface Impact {
  readonly replaced: readonly AffectedNode[];
  /** These are replaced with the edit or without it. */
  readonly alreadyOutdated: readonly AffectedNode[];
  /** These are outdated now, and the edit makes them current again, as a rollback does. */
  readonly spared: readonly ClaimRecord[];
  /** The other nodes that the edit may outdate. The cause's message names the fields. */
  readonly inDoubt: readonly AffectedNode[];
}

function hasDeadline({ pools }: Fleet, { pool }: ClaimRecord, cause: Cause): boolean {
  const { terminationGracePeriod } = pools.get(pool)?.pool.spec.template.spec ?? {};
  return canWait(cause) && cause.reason !== 'ScaledDown' && terminationGracePeriod !== undefined;
}

/** A drain waits for work that cannot resume, unless its pool sets a deadline. A balloon's pod is no one's work. */
function evictedBy(fleet: Fleet, claim: ClaimRecord, cause: Cause): PodRecord[] {
  const host = hostOf(fleet, claim);
  const takesAll = !canWait(cause) || hasDeadline(fleet, claim, cause);
  const pods = takesAll ? workloadsOf(host) : reschedulablePods(host, cause, fleet.now);
  return pods.filter(({ balloonUid, deletedAt }) => !balloonUid && !deletedAt);
}

/** The current nodes that go with the replaced ones, so that a gang is broken only once. Only a deadline breaks one. */
function takenAlong(fleet: Fleet, replaced: readonly AffectedNode[]): AffectedNode[] {
  const due = replaced.filter(({ claim, cause }) => hasDeadline(fleet, claim, cause));
  const gangsOn = (claim: ClaimRecord): string[] =>
    workloadsOf(hostOf(fleet, claim)).flatMap((pod) => {
      const { gang } = pod.shape;
      return gang && !gang.implied && !pod.deletedAt && cannotResume(pod, fleet.now) ? gang.id : [];
    });
  const current = new Map<string, ClaimRecord[]>();
  for (const claim of due.length > 0 ? fleet.claims : [])
    if (!isLeaving(claim) && !outdatedNodes(fleet).has(claim.uid))
      for (const id of gangsOn(claim)) pushTo(current, id, claim);
  const taken = new Map<ClaimRecord, AffectedNode>();
  // The list grows as it is walked, since a node that is taken along may run a second gang.
  for (const node of current.size > 0 ? due : []) {
    const takenBy = node.takenBy ?? node;
    const cause = { ...node.cause, message: `it runs a gang together with ${takenBy.claim.name}` };
    for (const id of gangsOn(node.claim)) {
      for (const claim of current.get(id) ?? []) {
        if (taken.has(claim) || !hasDeadline(fleet, claim, cause)) continue;
        const other = { claim, cause, evicted: evictedBy(fleet, claim, cause), takenBy };
        taken.set(claim, other);
        due.push(other);
      }
      current.delete(id);
    }
  }
  return [...taken.values()];
}

/** Whether the pool's pause or its budgets allow no removal for this reason just now. */
function isFrozen(fleet: Fleet, budgets: Budgets, { pool }: ClaimRecord, { reason }: Cause): boolean {
  const state = fleet.pools.get(pool);
  return state !== undefined && (removalsArePaused(state) || budgets.allowed(pool, reason) === 0);
}

/** Where a class is only estimated, the leader's mark says whether a node was outdated before the edit. */
function byLeadersMark(
  claim: ClaimRecord,
  old: Cause | undefined,
  cause: Cause | undefined,
): (Cause | undefined)[] {
  const mark = findCondition(claim.conditions, 'Outdated');
  if (mark?.status !== 'True') return [undefined, cause?.message === old?.message ? undefined : cause];
  const marked = { reason: 'Drifted', message: mark.message ?? '' } as const;
  return old ? [old, cause] : [marked, cause ?? marked];
}

/** `unasked` holds the ids of the classes whose cloud was not asked. */
export function impactOf(
  before: Fleet,
  after: Fleet,
  doubts: readonly Doubt[],
  unasked: ReadonlySet<string> = new Set(),
): Impact {
  const [was, is] = [outdatedNodes(before), outdatedNodes(after)];
  const [oldBudgets, newBudgets] = [new Budgets(before), new Budgets(after)];
  const [replaced, alreadyOutdated, inDoubt]: [AffectedNode[], AffectedNode[], AffectedNode[]] = [[], [], []];
  const spared: ClaimRecord[] = [];
  for (const claim of after.claims) {
    if (claim.deletedAt) continue;
    const id = nodeClassId(claim.nodeClassRef);
    const affected = (cause: Cause): AffectedNode => ({
      claim,
      cause,
      evicted: evictedBy(after, claim, cause),
    });
    const causes = [was.get(claim.uid), is.get(claim.uid)] as const;
    const [old, cause] = unasked.has(id) ? byLeadersMark(claim, ...causes) : causes;
    if (old && cause) {
      const isReleased =
        isFrozen(before, oldBudgets, claim, old) && !isFrozen(after, newBudgets, claim, cause);
      (isReleased ? replaced : alreadyOutdated).push({ ...affected(cause), isReleased });
    } else if (old) spared.push(claim);
    else if (isLeaving(claim)) continue;
    else if (cause) replaced.push(affected(cause));
    else if (groupOf(claim.shape) === undefined) {
      const subjects = doubts
        .filter((each) => nodeClassId(each.ref) === id)
        .filter(({ instanceTypes }) => instanceTypes?.includes(claim.shape.instanceType) ?? true)
        .map(({ subject }) => subject);
      if (subjects.length > 0) inDoubt.push(affected({ reason: 'Drifted', message: subjects.join('; ') }));
    }
  }
  return { replaced: [...replaced, ...takenAlong(after, replaced)], alreadyOutdated, spared, inDoubt };
}

export function evictionsOf(nodes: readonly AffectedNode[]): number {
  return nodes.reduce((total, { evicted }) => total + evicted.length, 0);
}

/** As in `replaces 2 nodes, evicts 2 pods`. A node that a fixed pool has too many of gets no successor. */
export function describeReplacement(replaced: readonly AffectedNode[]): string {
  const removed = replaced.filter(({ cause }) => cause.reason === 'ScaledDown').length;
  const parts = [
    removed < replaced.length && `replaces ${counted(replaced.length - removed, 'node')}`,
    removed > 0 && `removes ${counted(removed, 'node')}`,
    `evicts ${counted(evictionsOf(replaced), 'pod')}`,
  ];
  return parts.filter(Boolean).join(', ');
}

export function describeDoubt(inDoubt: readonly AffectedNode[]): string {
  const subjects = [...new Set(inDoubt.map(({ cause }) => cause.message))].join('; ');
  return `may replace up to ${counted(inDoubt.length, 'node')}, and evict up to ${counted(evictionsOf(inDoubt), 'pod')}, since what it does depends on more than is written in ${subjects}`;
}

/** The warnings at apply. Whoever may edit a pool may not be allowed to see pods, so these only count them. */
export function impactWarnings(after: Fleet, { replaced, inDoubt }: Impact): string[] {
  const warnings: string[] = [];
  const [first] = replaced;
  if (first) {
    const budgets = new Budgets(after);
    const held = replaced.filter(({ claim, cause }) => isFrozen(after, budgets, claim, cause)).length;
    const wait = held > 0 ? ` A pause or a budget holds ${held} of them for now.` : '';
    warnings.push(
      `this change ${describeReplacement(replaced)}. For NodeClaim ${first.claim.name}, ${first.cause.message}.${wait} Run updraft diff for the details.`,
    );
  }
  if (inDoubt.length > 0)
    warnings.push(`this change ${describeDoubt(inDoubt)}. Run updraft diff, which can ask the provider.`);
  return warnings;
}
