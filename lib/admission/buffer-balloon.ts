// A CapacityBuffer is spare room whatever runs, which is a Spare Balloon. The worker, `plan` and `import` all read it so.
import { z } from 'zod';
import { MOST_BALLOONS, normalized, roomTemplate, type Balloon } from '../api/balloon.ts';
import { ACTIVE_CAPACITY, CapacityBuffers, type BufferSpec } from '../api/capacity-buffer.ts';
import { describeIssues, type Metadata } from '../api/fields.ts';
import { labels } from '../api/pod-schema.ts';
import { digest } from '../model/digest.ts';
import type { Labels } from '../model/labels.ts';
import { podRequests } from '../model/pod-requests.ts';
import { parseResources, pickResources, timesFitting } from '../model/resources.ts';
import { fromLabelSelector, matches } from '../model/selector.ts';
import { BALLOON_LABEL, balloonPod, type BalloonSource } from './balloon-pod.ts';

/** The kinds that `scalableRef` may name, each with its group. */
const SCALABLE = { Deployment: 'apps', ReplicaSet: 'apps', StatefulSet: 'apps', Job: 'batch' } as const;
type TargetKind = keyof typeof SCALABLE | 'PodTemplate';

const LONGEST_LABEL = 63;
/** Each placeholder carries a copy of the template's rules. */
const LARGEST_POD = 32 * 1024;

/** Why a buffer holds no room. The reason is that of its condition. */
export interface Unserved {
  readonly reason: string;
  readonly message: string;
}

export interface TargetRef {
  readonly kind: TargetKind;
  readonly name: string;
}

/** What a buffer's reference leads to. */
export interface BufferTarget {
  /** A pod template, which need not have been checked. */
  readonly template: unknown;
  /** How many pods a workload wants. */
  readonly replicas?: number | undefined;
}

const unresolved = (message: string): Unserved => ({ reason: 'ResolutionFailed', message });
const isScalable = (kind: string): kind is keyof typeof SCALABLE => Object.hasOwn(SCALABLE, kind);

export function unknownStrategy({ provisioningStrategy }: BufferSpec): Unserved | undefined {
  if (provisioningStrategy === ACTIVE_CAPACITY) return undefined;
  return { reason: 'UnknownStrategy', message: `Updraft serves only the strategy ${ACTIVE_CAPACITY}` };
}

/** `import` once made such a Balloon of each buffer, and the two together would keep the room twice. */
export const HELD_BY_BALLOON: Unserved = {
  reason: 'HeldByBalloon',
  message:
    'a Balloon of the same name keeps the room instead: delete that Balloon to have this buffer served',
};

export function targetRefOf({ podTemplateRef, scalableRef }: BufferSpec): TargetRef | Unserved {
  if (podTemplateRef && scalableRef) return unresolved('give podTemplateRef or scalableRef, but not both');
  if (podTemplateRef) return { kind: 'PodTemplate', name: podTemplateRef.name };
  if (!scalableRef) return unresolved('give podTemplateRef or scalableRef');
  const { apiGroup, kind, name } = scalableRef;
  if (isScalable(kind) && (!apiGroup || apiGroup === SCALABLE[kind])) return { kind, name };
  const known = Object.entries(SCALABLE).map((each) => each.join('.'));
  return unresolved(`scalableRef must be one of ${known.join(', ')}: for any other kind, use a PodTemplate`);
}

/** The larger of `replicas` and `percentage`, within `limits`. Both autoscalers count so, though the CRD says the smaller. */
function countOf(
  { replicas, percentage, limits = {} }: BufferSpec,
  target: BufferTarget,
  room: Room,
): number {
  const sizes = replicas === undefined ? [] : [replicas];
  if (percentage !== undefined && target.replicas !== undefined)
    sizes.push(Math.ceil((target.replicas * percentage) / 100));
  const limited = pickResources(podRequests(room), (name) => Object.hasOwn(limits, name));
  return Math.min(
    sizes.length > 0 ? Math.max(...sizes) : Infinity,
    timesFitting(limited, parseResources(limits)),
  );
}

type Room = Balloon['spec']['template']['spec'];

/**
 * A placeholder has none of the template's labels, or a Service would send it traffic. So the rules by which the
 * template's pods keep apart from each other are pointed at the placeholders' own label.
 */
function keptApart(room: Room, own: Labels, name: string): Room {
  type Rule = Pick<NonNullable<Room['topologySpreadConstraints']>[number], 'labelSelector'>;
  const selectsOwn = ({ labelSelector }: Rule): boolean => matches(fromLabelSelector(labelSelector), own);
  const aimed = <T extends Rule>(rule: T): T => ({
    ...rule,
    labelSelector: { matchLabels: { [BALLOON_LABEL]: name } },
  });
  const { affinity, topologySpreadConstraints } = room;
  const required = affinity?.podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution;
  const podAntiAffinity = required && {
    ...affinity.podAntiAffinity,
    requiredDuringSchedulingIgnoredDuringExecution: [...required, ...required.filter(selectsOwn).map(aimed)],
  };
  return {
    ...room,
    affinity: podAntiAffinity ? { ...affinity, podAntiAffinity } : affinity,
    topologySpreadConstraints: topologySpreadConstraints?.map((rule) =>
      selectsOwn(rule) ? aimed(rule) : rule,
    ),
  };
}

const labelledRoom = roomTemplate.extend({ metadata: z.object({ labels }).prefault({}) });

export interface BufferBalloon extends BalloonSource {
  /** The labels of the pods that the room is for. */
  readonly templateLabels: Labels;
}

export function bufferBalloon(
  { metadata, spec }: { readonly metadata: Metadata; readonly spec: BufferSpec },
  target: BufferTarget,
): BufferBalloon | Unserved {
  const read = labelledRoom.safeParse(normalized(target.template ?? {}));
  if (!read.success) return unresolved(`its pod template cannot be used: ${describeIssues(read.error)}`);
  const replicas = countOf(spec, target, read.data.spec);
  if (replicas === Infinity)
    return unresolved(
      'nothing says how much room to hold: give replicas, or limits on a resource that the pod requests',
    );
  if (replicas > MOST_BALLOONS)
    return unresolved(`it asks for ${replicas} pods, and the most is ${MOST_BALLOONS}`);
  const whole = metadata.name;
  const name =
    whole.length > LONGEST_LABEL
      ? `${whole.slice(0, 50).replace(/[-.]+$/, '')}-${digest(whole).slice(0, 8)}`
      : whole;
  const templateLabels = read.data.metadata.labels ?? {};
  const template = { spec: keptApart(read.data.spec, templateLabels, name) };
  const balloon: BufferBalloon = {
    metadata: { name, namespace: metadata.namespace, uid: metadata.uid },
    spec: { mode: 'Spare', replicas, exclusive: false, template },
    owner: { apiVersion: CapacityBuffers.apiVersion, kind: CapacityBuffers.kind, name: whole },
    templateLabels,
  };
  return JSON.stringify(balloonPod(balloon)).length > LARGEST_POD
    ? unresolved(`its pod template's scheduling rules take more than ${LARGEST_POD / 1024} KiB`)
    : balloon;
}
