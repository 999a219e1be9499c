// Pods that do not exist yet. Each becomes a record among the fleet's pending pods, so it is planned, given a slot and
// launched for like any other, until the real pod takes its place.
import type { ClaimRecord } from '../capacity/claim-record.ts';
import { reservationsOf } from '../capacity/reservations.ts';
import type { EventTarget } from '../model/event.ts';
import { hasOptedIn, MOST_EXPECTED_PODS, type PodRecord } from '../model/pod-record.ts';
import type { PodShape } from '../model/pod-shape.ts';
import { absentMembers } from './absent-members.ts';
import { hostOf, type Fleet } from './fleet.ts';
import { demandOfRequests } from './provisioning-requests.ts';

export interface ExpectedPodSet {
  /** The pods are all or none if this has a `gang`. */
  readonly shape: PodShape;
  /** How many of the pods do not exist yet. */
  readonly absent: number;
  /** Those that do exist. Each may take a slot that was kept for `shape`, even if its own shape differs. */
  readonly arrived: readonly PodRecord[];
}

/** The demand of an object that has yet to get some of its pods. */
export interface ExpectedDemand {
  /** No other demand has this id. The pods' ids are made from it. */
  readonly id: string;
  /** The object that receives the pods' events. */
  readonly expectedBy: EventTarget;
  readonly podSets: readonly ExpectedPodSet[];
  /** From this instant on, no room is kept. */
  readonly lapsesAt: number;
  /** The pods that have arrived are neither planned nor let in yet. Expected pods stand in for them. */
  readonly withholds?: boolean;
  /** No node is launched for the expected pods. */
  readonly neverBuys?: boolean;
}

/** Reads one source of demand. It is called for every snapshot, so it must return at once where that is unused. */
type Adapter = (fleet: Fleet) => readonly ExpectedDemand[];

/** A pod belongs to the first demand that it has arrived for, and a later one that also names it is passed over. */
const ADAPTERS: readonly Adapter[] = [demandOfRequests, absentMembers];

export interface Expected {
  readonly demands: readonly ExpectedDemand[];
  /** By the uid of a pending pod that has arrived, the key of the slots that were kept for it. */
  readonly heirs: ReadonlyMap<string, string>;
  /** By the key of a slot, the object for which it is kept. */
  readonly slots: ReadonlyMap<string, EventTarget>;
}

/** Whether it falls to Updraft to find room for pods of these shapes. */
export function servesShapes(
  { needsOptIn }: Fleet,
  podSets: readonly { readonly shape: PodShape }[],
): boolean {
  return !needsOptIn || podSets.every(({ shape }) => hasOptedIn(shape));
}

function expectedPod(
  { now }: Fleet,
  { expectedBy, neverBuys }: ExpectedDemand,
  shape: PodShape,
  id: string,
): PodRecord {
  return {
    id,
    name: id,
    uid: id,
    shape,
    expectedBy,
    neverBuys,
    nodeName: undefined,
    role: 'workload',
    owner: undefined,
    state: 'unschedulable',
    nominatedNodeName: undefined,
    deletedAt: undefined,
    pendingSince: now,
    ready: false,
    runsToCompletion: false,
    protection: undefined,
    deletionCost: undefined,
    surge: undefined,
    gracePeriodSeconds: 0,
  };
}

/** Adds the expected pods to `fleet.pending`. They are never among `fleet.unbound`, which has only real pods. */
export function withExpectedPods(fleet: Fleet, adapters = ADAPTERS): Fleet {
  const demands = adapters
    .flatMap((adapter) => adapter(fleet))
    .filter(
      ({ lapsesAt, podSets }) =>
        fleet.now < lapsesAt &&
        servesShapes(fleet, podSets) &&
        podSets.reduce((total, { absent }) => total + absent, 0) <= MOST_EXPECTED_PODS,
    );
  if (demands.length === 0) return fleet;

  const pending = new Set(fleet.pending);
  const [heirs, slots] = [new Map<string, string>(), new Map<string, EventTarget>()];
  const spokenFor = new Set<PodRecord>();
  for (const demand of demands) {
    const { id, expectedBy, podSets, withholds } = demand;
    const present = podSets.flatMap(({ arrived }) => arrived);
    if (present.some((pod) => spokenFor.has(pod))) continue;
    for (const pod of present) spokenFor.add(pod);
    let number = 0;
    for (const { shape, absent, arrived } of podSets) {
      let count = absent;
      for (const pod of arrived) {
        if (pod.nodeName ?? pod.nominatedNodeName) continue;
        if (withholds) pending.delete(pod);
        // A pod that the scheduler has yet to try is not pending, and its room must not be free meanwhile.
        if (!pending.has(pod)) count++;
        else {
          heirs.set(pod.uid, shape.key);
          slots.set(pod.shape.key, expectedBy).set(shape.key, expectedBy);
        }
      }
      if (count > 0) slots.set(shape.key, expectedBy);
      for (; count > 0; count--) pending.add(expectedPod(fleet, demand, shape, `${id}#${number++}`));
    }
  }
  return { ...fleet, pending: [...pending], expected: { demands, heirs, slots } };
}

/** The object for whose pods the claim keeps a free slot, if there is one. */
export function keptFor(fleet: Fleet, claim: ClaimRecord): EventTarget | undefined {
  const { expected } = fleet;
  if (!expected) return undefined;
  const { freeSlots } = hostOf(fleet, claim)?.reservations ?? reservationsOf(claim);
  return [...freeSlots.keys()].map((key) => expected.slots.get(key)).find(Boolean);
}

/**
 * Returns the key of the slots that each pending pod may take. That is its own, or else, once the free slots of its own
 * shape are all spoken for, that of the expected pod which it replaces. Ask once for each pod.
 */
export function slotKeys(fleet: Fleet): (pod: PodRecord) => string {
  const { expected, claims } = fleet;
  if (!expected?.heirs.size) return ({ shape }) => shape.key;
  const free = new Map<string, number>();
  for (const claim of claims) {
    const { freeSlots } = hostOf(fleet, claim)?.reservations ?? reservationsOf(claim);
    for (const { shape, count } of freeSlots.values()) free.set(shape, (free.get(shape) ?? 0) + count);
  }
  return ({ uid, shape: { key } }) => {
    const left = free.get(key) ?? 0;
    free.set(key, left - 1);
    return left > 0 ? key : (expected.heirs.get(uid) ?? key);
  };
}
