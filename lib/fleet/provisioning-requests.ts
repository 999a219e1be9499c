// Turns each open ProvisioningRequest into a gang of expected pods.
import { isDeepStrictEqual } from 'node:util';
import { compareText, digest } from '../model/digest.ts';
import { getOrInsert, Grouped } from '../model/grouped.ts';
import { MOST_EXPECTED_PODS, type PodRecord } from '../model/pod-record.ts';
import type { PodShape } from '../model/pod-shape.ts';
import { deadlineOf, gangNameOf, isBooked, type RequestRecord } from '../model/provisioning-request.ts';
import { MINUTE } from '../runtime/clock.ts';
import type { ExpectedDemand, ExpectedPodSet } from './expected.ts';
import { priorityClassOf, type Fleet } from './fleet.ts';

/** Each request is planned once for every zone, so one namespace may have only this many planned at a time. */
const MOST_AT_ONCE = 100;
/** A template may be applied after its request, and the two are watched apart. */
const TEMPLATE_PATIENCE = 2 * MINUTE;

export interface RequestFault {
  readonly reason: string;
  readonly message: string;
  /** When the request fails, if the fault is still there. */
  readonly fatalAt: number;
}

interface PodSet {
  readonly shape: PodShape;
  readonly count: number;
}

/** An open request, with its demand or else what keeps it from being planned. */
export type OpenRequest = { readonly request: RequestRecord; readonly podSets: readonly PodSet[] } & (
  | { readonly demand: ExpectedDemand; readonly fault?: undefined }
  | { readonly fault: RequestFault; readonly demand?: undefined }
);

export const podsOf = ({ podSets }: RequestRecord): number =>
  podSets.reduce((total, { count }) => total + count, 0);

export const gangOfRequest = ({ target }: RequestRecord): string =>
  `${target.namespace}/${gangNameOf(target.name)}`;

/** The pod sets whose templates can be read, and the first fault of the request. */
function readTemplates(
  { lookups }: Fleet,
  request: RequestRecord,
): { podSets: PodSet[]; fault?: RequestFault } {
  const faults: RequestFault[] = [];
  const refuse = (reason: string, message: string, fatalAt = 0): never[] => {
    faults.push({ reason, message, fatalAt });
    return [];
  };
  const total = podsOf(request);
  if (total === 0)
    refuse('InvalidRequest', 'It needs 1 to 32 podSets, each with a podTemplateRef and a count.');
  if (total > MOST_EXPECTED_PODS)
    refuse(
      'InvalidRequest',
      `It asks for ${total} pods, and a request may have at most ${MOST_EXPECTED_PODS}.`,
    );
  if (Number.isNaN(deadlineOf(request)))
    refuse('InvalidRequest', 'Its parameter ValidUntilSeconds must be a whole number above 0.');
  const podSets = request.podSets.flatMap(({ template: name, count }) => {
    const id = `${request.target.namespace}/${name}`;
    const { shape, priorityClass } = lookups.podTemplates?.get(id) ?? {};
    if (shape === undefined)
      return refuse(
        'PodTemplateNotFound',
        `PodTemplate ${id} was not found.`,
        request.createdAt + TEMPLATE_PATIENCE,
      );
    if (typeof shape === 'string')
      return refuse('InvalidRequest', `PodTemplate ${id} is not valid: ${shape}.`);
    const { value: priority = shape.priority, preemptionPolicy } =
      priorityClassOf(lookups, priorityClass) ?? {};
    const admitted = {
      ...shape,
      priority,
      ...(preemptionPolicy === 'Never' && { neverPreempts: true as const }),
    };
    // A key of its own keeps every pod but the request's consumers out of its slots.
    return [{ shape: { ...admitted, key: digest([shape.key, request.target.uid]) }, count }];
  });
  return { podSets, fault: faults[0] };
}

/** A consumer does not name its pod set. Its labels are the template's and some more, and its requests are usually equal. */
function likeness(template: PodShape, pod: PodShape): number {
  const labels = Object.entries(template.labels);
  const shared = labels.filter(([key, value]) => pod.labels[key] === value).length;
  return Number(isDeepStrictEqual(template.requests, pod.requests)) * 2 + shared / (labels.length + 1);
}

/** Gives each consumer to the most similar pod set that still lacks a pod. Any more are ordinary pods. */
function withConsumers(podSets: readonly PodSet[], consumers: readonly PodRecord[]): ExpectedPodSet[] {
  const sets = podSets.map(({ shape, count }) => ({ shape, absent: count, arrived: [] as PodRecord[] }));
  for (const pod of consumers) {
    const [best] = sets
      .filter(({ absent }) => absent > 0)
      .sort((a, b) => likeness(b.shape, pod.shape) - likeness(a.shape, pod.shape));
    if (!best) break;
    best.absent--;
    best.arrived.push(pod);
  }
  return sets;
}

function demandOf(
  request: RequestRecord,
  podSets: readonly PodSet[],
  consumers: readonly PodRecord[],
): ExpectedDemand {
  const booked = isBooked(request);
  const sets = withConsumers(podSets, consumers);
  const standsForItself = ({ nodeName, nominatedNodeName, state }: PodRecord): boolean =>
    Boolean(nodeName ?? nominatedNodeName) || (booked && state === 'unschedulable');
  const size = podsOf(request) - sets.flatMap(({ arrived }) => arrived).filter(standsForItself).length;
  const { topologyKey } = request.parameters;
  const gang = { id: gangOfRequest(request), size: String(size), ...(topologyKey && { topologyKey }) };
  return {
    id: gang.id,
    expectedBy: request.target,
    podSets: sets.map((set) => ({ ...set, shape: { ...set.shape, gang } })),
    lapsesAt: deadlineOf(request),
    withholds: !booked,
    neverBuys: booked || !request.buys,
  };
}

/** By the id of their request, the bound consumers and then the others. */
function consumersOf({ hosts, unbound }: Fleet): Grouped<PodRecord> {
  const consumers = new Grouped<PodRecord>();
  for (const pods of [...[...hosts.values()].map((host) => host.pods), unbound])
    for (const pod of pods)
      if (pod.consumes && !pod.deletedAt) consumers.add(`${pod.shape.namespace}/${pod.consumes}`, pod);
  return consumers;
}

/** The requests that have not ended: those that are booked, and then the rest by age. */
export function openRequests(fleet: Fleet): OpenRequest[] {
  const requests = [...(fleet.lookups.provisioningRequests?.values() ?? [])].filter(({ isOpen }) => isOpen);
  // A missing template fails its request for good, so none is judged while the templates cannot be listed.
  if (requests.length === 0 || fleet.lookups.podTemplates?.unreadable) return [];
  requests.sort(
    (a, b) =>
      Number(isBooked(b)) - Number(isBooked(a)) || a.createdAt - b.createdAt || compareText(a.id, b.id),
  );
  const consumers = consumersOf(fleet);
  const ahead = new Map<string, { requests: number; pods: number }>();
  return requests.map((request): OpenRequest => {
    const { podSets, fault } = readTemplates(fleet, request);
    if (fault) return { request, podSets, fault };
    if (!isBooked(request)) {
      const taken = getOrInsert(ahead, request.target.namespace, () => ({ requests: 0, pods: 0 }));
      if (taken.requests >= MOST_AT_ONCE || taken.pods + podsOf(request) > MOST_EXPECTED_PODS) {
        const message = `It waits for older requests. A namespace has at most ${MOST_AT_ONCE} requests and ${MOST_EXPECTED_PODS} pods planned at a time.`;
        return { request, podSets, fault: { reason: 'Queued', message, fatalAt: Infinity } };
      }
      taken.requests++;
      taken.pods += podsOf(request);
    }
    return { request, podSets, demand: demandOf(request, podSets, consumers.get(request.id)) };
  });
}

export function demandOfRequests(fleet: Fleet): ExpectedDemand[] {
  return openRequests(fleet).flatMap(({ demand }) => demand ?? []);
}
