// Answers ProvisioningRequests from the provisioner's own plan. docs/queues.md has the conditions.
import { findCondition, type Finding } from '../api/conditions.ts';
import { planFor } from '../fleet/demand.ts';
import { servesShapes, type ExpectedDemand } from '../fleet/expected.ts';
import type { Fleet } from '../fleet/fleet.ts';
import { gangBackoffsOf, launchablePools, NO_REFUSALS } from '../fleet/pools.ts';
import {
  gangOfRequest,
  openRequests,
  podsOf,
  type OpenRequest,
  type RequestFault,
} from '../fleet/provisioning-requests.ts';
import { closed, isUsable, type StateNode } from '../fleet/state-nodes.ts';
import { Grouped } from '../model/grouped.ts';
import { isOnHold } from '../model/hold.ts';
import { Label } from '../model/labels.ts';
import { describeLeftTo } from '../model/other-autoscaler.ts';
import type { PodRecord } from '../model/pod-record.ts';
import { deadlineOf, isBooked, type RequestRecord } from '../model/provisioning-request.ts';
import { sum } from '../model/resources.ts';
import type { Planner } from '../planner/planner.ts';
import type { Plan, Pool } from '../planner/types.ts';
import { timestamp } from '../runtime/clock.ts';
import { requeueAt, type Command } from './command.ts';

/** Each answer brings another pass, so a flood of requests is answered in turns, and no launch waits behind it. */
const ANSWERS_PER_PASS = 32;

/** The nodes as a step has left them, and the names of those whose slots it changed. */
export interface Rooms {
  readonly nodes: readonly StateNode[];
  readonly changed: readonly string[];
}

/**
 * Finds room on nodes that are up for the expected pods that may not buy. Bookings choose first, so that room on a node
 * that is not Updraft's, which has no slots, is promised only once.
 */
export async function placeWithoutBuying(
  fleet: Fleet,
  planner: Planner,
  present: readonly StateNode[],
  pods: readonly PodRecord[],
): Promise<Rooms> {
  let nodes = present;
  const changed: string[] = [];
  if (pods.length === 0) return { nodes, changed };
  const booked = new Set(fleet.expected?.demands.flatMap((each) => (each.withholds ? [] : each.expectedBy)));
  const byId = new Map(pods.map((pod) => [pod.id, pod]));
  for (const isBooking of [true, false]) {
    const turn = pods.filter(({ expectedBy }) => expectedBy && booked.has(expectedBy) === isBooking);
    const usable = nodes.map((each) => (isUsable(each) ? each : closed(each)));
    const { existing } = await planFor(fleet, turn, planner, { nodes: usable, pools: [] });
    const added = new Map(
      existing.map((each) => [each.name, each.pods.flatMap(({ id }) => byId.get(id) ?? [])]),
    );
    changed.push(...added.keys());
    nodes = nodes.map((each) => {
      const guests = added.get(each.node.name);
      if (!guests) return each;
      const shapes = guests.map(({ shape }) => shape);
      const used = sum([each.node.used, ...shapes.map(({ requests }) => requests)]);
      const node = { ...each.node, used, residents: [...each.node.residents, ...shapes] };
      return { ...each, node, assigned: [...each.assigned, ...guests] };
    });
  }
  return { nodes, changed };
}

interface Answer {
  readonly findings: readonly Finding[];
  readonly details?: Readonly<Record<string, string>>;
}

const waiting = (reason: string, message: string): Answer => ({
  findings: [{ type: 'Provisioned', holds: false, reason, message }],
});

const ended = (type: 'Failed' | 'CapacityRevoked', reason: string, message: string): Answer => ({
  findings: [...waiting(reason, message).findings, { type, holds: true, reason, message }],
});

const bookingEnded = (reason: string, message: string): Answer => ({
  findings: [{ type: 'BookingExpired', holds: true, reason, message }],
});

/**
 * Whether the pod could be bound to the node now, and no other pod could take its room first. A claim awaits a pod's
 * devices only once it has the pod's slot, so room that this pass has just found does not count yet.
 */
function isKept({ shape }: PodRecord, place: StateNode | undefined): boolean {
  if (!place || !isUsable(place)) return false;
  const { claim, host } = place;
  if (!claim) return true;
  return host !== undefined && isOnHold(host.node) && claim.slots.some((slot) => slot.shape === shape.key);
}

class Pass {
  /** The pods whose slots are given up, because the rest of their request has no room. */
  readonly abandoned = new Set<PodRecord>();
  readonly #fleet: Fleet;
  readonly #planner: Planner;
  readonly #nodes: readonly StateNode[];
  /** By the uid of the request. */
  readonly #pods = new Grouped<PodRecord>();
  /** These two are by the id of the pod. */
  readonly #places = new Map<string, StateNode>();
  readonly #unplaced: ReadonlyMap<string, string>;

  constructor(fleet: Fleet, planner: Planner, nodes: readonly StateNode[], plan: Plan) {
    this.#fleet = fleet;
    this.#planner = planner;
    this.#nodes = nodes;
    for (const pod of fleet.pending) if (pod.expectedBy) this.#pods.add(pod.expectedBy.uid, pod);
    const added = new Map(plan.existing.map(({ name, pods }) => [name, pods]));
    for (const each of nodes)
      for (const { id } of [...each.assigned, ...(added.get(each.node.name) ?? [])])
        this.#places.set(id, each);
    this.#unplaced = new Map(plan.unplaced.map(({ pod, reason }) => [pod.id, reason]));
  }

  async answer({ request, demand, fault }: OpenRequest): Promise<Answer | undefined> {
    if (this.#fleet.now >= deadlineOf(request)) return expiry(request);
    if (fault) return this.#refusal(request, fault);
    // The request has changed since the snapshot was taken, which brings another pass.
    if (!this.#fleet.expected?.demands.some(({ expectedBy }) => expectedBy === request.target))
      return undefined;
    const pods = this.#pods.get(request.target.uid);
    return isBooked(request) ? this.#ofBooking(demand, pods) : this.#ofSearch(request, pods);
  }

  #refusal(request: RequestRecord, { reason, message, fatalAt }: RequestFault): Answer {
    if (isBooked(request)) return bookingEnded(reason, message);
    return this.#fleet.now >= fatalAt ? ended('Failed', reason, message) : waiting(reason, message);
  }

  #ofBooking({ podSets }: ExpectedDemand, pods: readonly PodRecord[]): Answer | undefined {
    const consumers = podSets.flatMap(({ arrived }) => arrived);
    if (pods.length === 0 && consumers.every(({ nodeName }) => nodeName))
      return bookingEnded('Consumed', 'All of its pods are bound.');
    const lost = pods.filter(({ id }) => !this.#places.has(id)).length;
    if (lost === 0) return undefined;
    const message = `The room for ${lost} of its pods is gone, and no node that is up has other room.`;
    // Kueue deactivates a workload whose room is revoked. Pods that exist are better served by a new node.
    return consumers.length > 0
      ? bookingEnded('RoomLost', message)
      : ended('CapacityRevoked', 'RoomLost', message);
  }

  async #ofSearch(request: RequestRecord, pods: readonly PodRecord[]): Promise<Answer | undefined> {
    const places = pods.flatMap(({ id }) => this.#places.get(id) ?? []);
    const kept = pods.filter((pod) => isKept(pod, this.#places.get(pod.id))).length;
    if (kept === pods.length) return provisioned(request, places);

    const gang = gangOfRequest(request);
    const isLaunching = this.#fleet.claims.some((claim) => claim.gang?.id === gang && !claim.deletedAt);
    const reason = pods.map(({ id }) => this.#unplaced.get(id)).find(Boolean);
    const isStuck = request.buys ? reason !== undefined && !isLaunching : places.length < pods.length;
    if (!isStuck)
      return waiting('Provisioning', `${kept} of ${pods.length} pods have a node that is usable.`);
    // Slots on a warm node would keep room for nothing, and tie the request to that node's zone.
    if (places.length > 0) {
      for (const pod of pods) this.abandoned.add(pod);
      return undefined;
    }
    if (reason === undefined) {
      const message = `No zone has free room for all ${pods.length} pods on nodes that are up.`;
      return request.parameters.noRetry === 'true'
        ? ended('Failed', 'CapacityIsNotFound', message)
        : waiting('CapacityIsNotFound', message);
    }
    return (await this.#isSoldOut(gang, pods))
      ? ended('Failed', 'CapacityUnavailable', reason)
      : waiting('NoNodePlanned', reason);
  }

  /** Whether the cloud alone is in the way. A limit is not, if machines that are ending will make room under it. */
  async #isSoldOut(gang: string, pods: readonly PodRecord[]): Promise<boolean> {
    const fleet = this.#fleet;
    const backoffs = [...fleet.pools.values()].flatMap(({ pool }) => gangBackoffsOf(pool, fleet.now));
    if (fleet.refusalOf === NO_REFUSALS && !backoffs.some((each) => each.gang === gang)) return false;
    const fitsIn = async (pools: readonly Pool[]): Promise<boolean> =>
      (await planFor(fleet, pods, this.#planner, { nodes: this.#nodes, pools })).unplaced.length === 0;
    const staying = fleet.claims.filter(({ deletedAt }) => !deletedAt);
    const willing = launchablePools({ ...fleet, refusalOf: NO_REFUSALS }, staying).map((pool) => ({
      ...pool,
      gangBackoffs: [],
    }));
    return (await fitsIn(willing)) && !(await fitsIn(launchablePools(fleet, staying)));
  }
}

function provisioned(request: RequestRecord, places: readonly StateNode[]): Answer {
  const zones = [...new Set(places.map(({ node }) => node.labels[Label.zone]))];
  const zone = zones.length === 1 ? zones[0] : undefined;
  const message = `Room for ${podsOf(request)} pods is booked${zone ? ` in ${zone}` : ''}.`;
  const reason = request.buys ? 'CapacityIsProvisioned' : 'CapacityIsFound';
  return {
    findings: [{ type: 'Provisioned', holds: true, reason, message }],
    details: zone ? { zone } : undefined,
  };
}

function expiry(request: RequestRecord): Answer {
  const deadline = timestamp(deadlineOf(request));
  if (isBooked(request)) return bookingEnded('Expired', `Its pods were not all bound by ${deadline}.`);
  const last = findCondition(request.conditions, 'Provisioned')?.message ?? '';
  return ended('Failed', 'Expired', `It had no room by ${deadline}. ${last}`.trim());
}

const ACCEPTED: Finding = {
  type: 'Accepted',
  holds: true,
  reason: 'Accepted',
  message: 'Updraft serves it.',
};

function isNews({ conditions }: RequestRecord, { findings }: Answer): boolean {
  return findings.some(({ type, holds, reason, message }) => {
    const present = findCondition(conditions, type);
    return (
      (present?.status === 'True') !== holds || present?.reason !== reason || present.message !== message
    );
  });
}

/** Without its templates, it is not known whether a request has opted in. */
function isOurs(fleet: Fleet, { podSets }: OpenRequest): boolean {
  return podSets.length > 0 ? servesShapes(fleet, podSets) : !fleet.needsOptIn;
}

function leave(fleet: Fleet, { request: { target } }: OpenRequest): Command[] {
  const { leftTo } = fleet;
  if (!leftTo) return [];
  const note = { type: 'Normal', reason: 'LeftToAutoscaler', message: describeLeftTo(leftTo) } as const;
  return [{ kind: 'notify', target, note }, ...requeueAt(fleet, [leftTo.aliveUntil])];
}

/** Sets the conditions of each open request, and frees the slots of those that cannot have all of their room. */
export async function answerRequests(
  fleet: Fleet,
  planner: Planner,
  nodes: readonly StateNode[],
  plan: Plan,
): Promise<Rooms & { readonly commands: readonly Command[] }> {
  const open = openRequests(fleet);
  if (open.length === 0) return { nodes, changed: [], commands: [] };
  const pass = new Pass(fleet, planner, nodes, plan);
  const answers: Command[] = [];
  for (const each of open) {
    const answer = answers.length < ANSWERS_PER_PASS && isOurs(fleet, each) && (await pass.answer(each));
    if (answer && isNews(each.request, answer))
      answers.push({
        kind: 'answer',
        request: each.request,
        ...answer,
        findings: [ACCEPTED, ...answer.findings],
      });
  }
  const isAbandoned = (pod: PodRecord): boolean => pass.abandoned.has(pod);
  return {
    nodes: nodes.map((each) => ({ ...each, assigned: each.assigned.filter((pod) => !isAbandoned(pod)) })),
    changed: nodes.flatMap(({ node, assigned }) => (assigned.some(isAbandoned) ? node.name : [])),
    commands: [
      ...answers,
      ...open.flatMap((each) => (isOurs(fleet, each) ? [] : leave(fleet, each))),
      ...requeueAt(
        fleet,
        open.flatMap(({ request, fault }) => [deadlineOf(request), fault?.fatalAt]),
      ),
    ],
  };
}
