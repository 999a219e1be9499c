// The cluster autoscaler's ProvisioningRequest, by which a queue such as Kueue asks for room before it creates pods.
import { z } from 'zod';
import { conditions, findCondition, holds, type Condition } from '../api/conditions.ts';
import { parseDuration } from './duration.ts';
import type { EventTarget } from './event.ts';
import type { PodShape } from './pod-shape.ts';

export const ProvisioningRequests = {
  apiVersion: 'autoscaling.x-k8s.io/v1',
  kind: 'ProvisioningRequest',
  plural: 'provisioningrequests',
  namespaced: true,
} as const;

export const ATOMIC_CLASS = 'best-effort-atomic-scale-up.autoscaling.x-k8s.io';
export const CHECK_CLASS = 'check-capacity.autoscaling.x-k8s.io';
/** The second is deprecated. */
export const CONSUMER_ANNOTATIONS = [
  'autoscaling.x-k8s.io/consume-provisioning-request',
  'cluster-autoscaler.kubernetes.io/consume-provisioning-request',
] as const;

/** These two are the cluster autoscaler's own times, which clients have come to expect. */
const BOOKING_TIME = parseDuration('10m');
const LONGEST_WAIT = parseDuration('168h');
const FINAL_CONDITIONS = ['Failed', 'BookingExpired', 'CapacityRevoked'];
export const MOST_POD_SETS = 32;

export function requestHasEnded(
  all: readonly { readonly type: string; readonly status: string }[] = [],
): boolean {
  return all.some(({ type, status }) => status === 'True' && FINAL_CONDITIONS.includes(type));
}

export interface RequestRecord {
  /** `namespace/name` */
  readonly id: string;
  readonly target: Required<EventTarget>;
  readonly resourceVersion: string;
  readonly createdAt: number;
  readonly buys: boolean;
  readonly podSets: readonly { readonly template: string; readonly count: number }[];
  readonly parameters: Readonly<Record<string, string>>;
  readonly conditions: readonly Condition[];
  /** It has a class that Updraft serves, and has not ended. */
  readonly isOpen: boolean;
}

export interface PodTemplateRecord {
  /** The shape of its pods once they are admitted, but for their priority, or why they could not be. */
  readonly shape: PodShape | string;
  readonly priorityClass: string | undefined;
}

const request = z.object({
  metadata: z.object({
    name: z.string(),
    namespace: z.string().default('default'),
    uid: z.string().default(''),
    resourceVersion: z.string().default(''),
    creationTimestamp: z.string().nullish(),
    deletionTimestamp: z.string().nullish(),
  }),
  spec: z
    .object({
      provisioningClassName: z.string(),
      parameters: z.record(z.string(), z.string()).catch({}),
      podSets: z
        .array(z.object({ podTemplateRef: z.object({ name: z.string() }), count: z.int().positive() }))
        .max(MOST_POD_SETS)
        .catch([]),
    })
    .catch({ provisioningClassName: '', parameters: {}, podSets: [] }),
  status: z.object({ conditions }).optional().catch(undefined),
});

/** A request whose pod sets are malformed has none. */
export function requestRecord(object: unknown): RequestRecord {
  const { metadata, spec, status } = request.parse(object);
  const { name, namespace, uid } = metadata;
  const { apiVersion, kind } = ProvisioningRequests;
  return {
    id: `${namespace}/${name}`,
    target: { apiVersion, kind, name, namespace, uid },
    resourceVersion: metadata.resourceVersion,
    createdAt: Date.parse(metadata.creationTimestamp ?? '') || 0,
    buys: spec.provisioningClassName === ATOMIC_CLASS,
    podSets: spec.podSets.map(({ podTemplateRef, count }) => ({ template: podTemplateRef.name, count })),
    parameters: spec.parameters,
    conditions: status?.conditions ?? [],
    isOpen:
      [ATOMIC_CLASS, CHECK_CLASS].includes(spec.provisioningClassName) &&
      !requestHasEnded(status?.conditions) &&
      !metadata.deletionTimestamp,
  };
}

/** The name of the request whose room a pod with these annotations is meant to take. */
export function consumedRequest(
  annotations: Readonly<Record<string, string | undefined>> | undefined,
): string | undefined {
  return annotations?.[CONSUMER_ANNOTATIONS[0]] ?? annotations?.[CONSUMER_ANNOTATIONS[1]];
}

/** A label's value cannot hold a colon, so no other gang has this name. */
export const gangNameOf = (requestName: string): string => `provisioningrequest:${requestName}`;

export const isBooked = (record: RequestRecord): boolean => holds(record.conditions, 'Provisioned');

/** When the booking ends, or else when a request that still has no room fails. It is NaN for a malformed parameter. */
export function deadlineOf(record: RequestRecord): number {
  if (isBooked(record)) {
    const since = findCondition(record.conditions, 'Provisioned')?.lastTransitionTime;
    return (Date.parse(since ?? '') || record.createdAt) + BOOKING_TIME;
  }
  const seconds = record.parameters.ValidUntilSeconds;
  if (seconds === undefined) return record.createdAt + LONGEST_WAIT;
  return /^[1-9]\d*$/.test(seconds) ? record.createdAt + Math.min(Number(seconds) * 1000, LONGEST_WAIT) : NaN;
}
