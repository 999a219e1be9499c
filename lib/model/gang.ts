import type { V1Pod } from '@kubernetes/client-node';
import { compareText } from './digest.ts';
import { LeaderWorkerKey, MARKER_ANNOTATIONS, markerOf, type Marker } from './gang-markers.ts';
import { pushTo } from './grouped.ts';
import { labelValue, type Labels } from './labels.ts';
import { someOf } from './messages.ts';
import type { Wire } from './wire.ts';

export const GANG_LABEL = 'updraft.dev/gang';
export const GANG_SIZE_ANNOTATION = 'updraft.dev/gang-size';
export const GANG_BY_ANNOTATION = 'updraft.dev/gang-by';
export const GANG_TOPOLOGY_ANNOTATION = 'updraft.dev/gang-topology';
/** The value of that annotation which lets members go anywhere. */
export const ANY_TOPOLOGY = 'none';

/** Every annotation that `membershipOf` reads. */
export const GANG_ANNOTATIONS = [
  GANG_SIZE_ANNOTATION,
  GANG_BY_ANNOTATION,
  GANG_TOPOLOGY_ANNOTATION,
  ...MARKER_ANNOTATIONS,
] as const;

/** An annotation may be very long, and these are quoted in events. */
const LONGEST_SIZE = 20;
const LONGEST_NAME = 320;

const INDEX_LABELS = ['apps.kubernetes.io/pod-index', 'batch.kubernetes.io/job-completion-index'];

/** What one pod says of its gang. A field that does not apply is absent, since a pod's key covers them all. */
export interface Membership {
  /** `namespace/name` */
  readonly id: string;
  /** The annotation's text, which may not be a valid number. */
  readonly size: string | undefined;
  /** The node label of which all members share one value, or `none`, as Updraft's annotation gives it. */
  readonly topologyKey?: string;
  /**
   * Set if the gang follows from another project's marker. Nobody asked Updraft for such a gang, so its rules give way
   * where they would leave the pods without nodes.
   */
  readonly implied?: Pick<Marker, 'podGroup' | 'topologyKey'>;
}

/** What tells the groups of one template apart, if it makes several. */
function groupOf(labels: Labels, annotations: Labels): string | undefined {
  const [by, size] = [annotations[GANG_BY_ANNOTATION], annotations[GANG_SIZE_ANNOTATION]];
  if (by === 'index') {
    const index = Number(INDEX_LABELS.map((key) => labels[key]).find(Boolean));
    const group = Math.floor(index / Number(size));
    return Number.isFinite(group) ? String(group) : undefined;
  }
  if (by) return labelValue(labels, by);
  return size && size === annotations[LeaderWorkerKey.size] ? labels[LeaderWorkerKey.groupIndex] : undefined;
}

/** Updraft's own label comes before any other project's marker. */
export function membershipOf(
  namespace: string,
  metadata: { labels?: Record<string, string>; annotations?: Record<string, string> } | undefined,
  spec: object = {},
): Membership | undefined {
  const { labels = {}, annotations = {} } = metadata ?? {};
  const name = labels[GANG_LABEL];
  const marker = name ? undefined : markerOf(labels, annotations, spec);
  if (!name && !marker) return undefined;
  const size = (annotations[GANG_SIZE_ANNOTATION] ?? marker?.size)?.slice(0, LONGEST_SIZE);
  const topologyKey = annotations[GANG_TOPOLOGY_ANNOTATION]?.slice(0, LONGEST_NAME);
  const stated = { size, ...(topologyKey && { topologyKey }) };
  if (!marker) {
    const group = groupOf(labels, annotations);
    return { id: `${namespace}/${name}${group === undefined ? '' : `#${group}`}`, ...stated };
  }
  const implied = {
    podGroup: marker.podGroup?.slice(0, LONGEST_NAME),
    topologyKey: marker.topologyKey?.slice(0, LONGEST_NAME),
  };
  return { id: `${namespace}/${marker.name.slice(0, LONGEST_NAME)}`, ...stated, implied };
}

/** Whether the gang with this id is named after an object of that kind, as `default/JobSet:train` is. */
export function isMarkedBy(id: string, kind: 'JobSet' | 'Kueue'): boolean {
  return id.startsWith(`${kind}:`, id.indexOf('/') + 1);
}

/** Returns the size on which a gang's members agree, or else a complaint that is worded to follow the gang's name. */
export function agreedSize(written: readonly Membership['size'][]): number | { readonly fault: string } {
  if (written.includes(undefined)) {
    return {
      fault: `has a pod without the annotation ${GANG_SIZE_ANNOTATION}. Set it to the number of pods in the gang.`,
    };
  }
  const sizes = [...new Set(written.map(String))].sort(compareText);
  const malformed = sizes.find((size) => !/^[1-9]\d{0,5}$/.test(size));
  if (malformed !== undefined) {
    return {
      fault: `has a pod whose ${GANG_SIZE_ANNOTATION} is ${JSON.stringify(malformed)}. Set it to a whole number from 1 to 999999.`,
    };
  }
  if (sizes.length === 1) return Number(sizes[0]);
  return {
    fault: `has pods that disagree on ${GANG_SIZE_ANNOTATION}: ${someOf(sizes)}. Give them all the same.`,
  };
}

/** What is kept of a pod with a gang's label, also once it has succeeded. */
export interface MemberRecord {
  readonly gang: string | undefined;
  /** The name of its controller. */
  readonly owner: string | undefined;
  readonly createdAt: number;
  readonly succeededAt: number | undefined;
  readonly isLive: boolean;
}

export function memberRecord({ metadata, spec, status }: Wire<V1Pod>): MemberRecord {
  const createdAt = Date.parse(metadata?.creationTimestamp ?? '') || 0;
  const ends = (status?.containerStatuses ?? []).map(
    ({ state }) => Date.parse(state?.terminated?.finishedAt ?? '') || 0,
  );
  const hasSucceeded = status?.phase === 'Succeeded';
  return {
    gang: membershipOf(metadata?.namespace || 'default', metadata, spec)?.id,
    owner: metadata?.ownerReferences?.find(({ controller }) => controller)?.name,
    createdAt,
    succeededAt: hasSucceeded ? Math.max(createdAt, ...ends) : undefined,
    isLive: !hasSucceeded && status?.phase !== 'Failed' && !metadata?.deletionTimestamp,
  };
}

/**
 * By gang, how many members of its present run have succeeded. An earlier run may have left pods under the same name,
 * so a pod counts only if it shares its controller with a live member, or ended after one was created.
 */
export function finishedMembers(members: Iterable<MemberRecord>): Map<string, number> {
  const byGang = new Map<string, MemberRecord[]>();
  for (const member of members) if (member.gang) pushTo(byGang, member.gang, member);
  return new Map(
    [...byGang].map(([gang, all]) => {
      const live = all.filter(({ isLive }) => isLive);
      const owners = new Set(live.map(({ owner }) => owner));
      const start = live.reduce((first, { createdAt }) => Math.min(first, createdAt), Infinity);
      const finished = all.filter(
        ({ owner, succeededAt }) =>
          succeededAt !== undefined && (succeededAt > start || (owner && owners.has(owner))),
      );
      return [gang, finished.length];
    }),
  );
}
