// The places where a gang may be put as a whole.
import { compareText } from '../model/digest.ts';
import { ANY_TOPOLOGY, GANG_TOPOLOGY_ANNOTATION } from '../model/gang.ts';
import { pushTo } from '../model/grouped.ts';
import { Label, labelValue, type Labels } from '../model/labels.ts';
import { someOf } from '../model/messages.ts';
import type { PodShape } from '../model/pod-shape.ts';
import type { GangTerms } from './gang-terms.ts';
import type { PlacedMember, Snapshot } from './types.ts';

export const zoneOf = (labels: Labels): string => labels[Label.zone] ?? '';

/** The nodes that have one value of a label, or all nodes. */
export interface Domain {
  /** A zone's own name, `key=value` for another label, or `any zone`. Failed launches are remembered by it. */
  readonly name: string;
  readonly key?: string;
  readonly value?: string;
}

const ANYWHERE: Domain = { name: 'any zone' };

export interface Choice {
  readonly domains: readonly Domain[];
  /** Where the gang goes if none of `domains` will do. */
  readonly lastResort?: Domain | undefined;
  /** Members that have a place have left only one domain. */
  readonly isPinned: boolean;
  /** The rule in words, such as ` in one zone`. */
  readonly rule: string;
}

/** Nodes elsewhere take no pods but still count for topology, as they do for the scheduler. */
export function confinedTo({ key, value }: Domain, snapshot: Snapshot): Snapshot {
  if (key === undefined) return snapshot;
  const isInside = ({ labels }: { labels: Labels }): boolean => (labelValue(labels, key) ?? '') === value;
  return {
    ...snapshot,
    nodes: snapshot.nodes.map((node) => (isInside(node) ? node : { ...node, state: 'closed' })),
    pools: snapshot.pools.map((pool) => ({ ...pool, shapes: pool.shapes.filter(isInside) })),
  };
}

/** The scheduler may have spread members over free room. Then the rest join the largest group. */
function pinnedValue(key: string, placed: readonly PlacedMember[]): string | undefined {
  const byValue = new Map<string, PlacedMember[]>();
  for (const member of placed) pushTo(byValue, labelValue(member.labels, key) ?? '', member);
  return [...byValue].sort(([a, inA], [b, inB]) => inB.length - inA.length || compareText(a, b))[0]?.[0];
}

function valuesOf(key: string, { pools, nodes }: Snapshot): string[] {
  const hosts = [
    ...pools.flatMap(({ shapes }) => shapes),
    ...nodes.filter(({ state }) => state !== 'closed'),
  ];
  const values = new Set(hosts.map(({ labels }) => labelValue(labels, key) ?? ''));
  // Nodes with no zone are taken to be in the same one. Nothing suggests that for another label.
  if (key !== Label.zone) values.delete('');
  return values.size > 0 ? [...values].sort(compareText) : [''];
}

function choiceBy(key: string, snapshot: Snapshot, placed: readonly PlacedMember[]): Choice {
  if (key === ANY_TOPOLOGY) return { domains: [ANYWHERE], isPinned: false, rule: '' };
  const pinned = pinnedValue(key, placed);
  const values = pinned === undefined ? valuesOf(key, snapshot) : [pinned];
  const isZone = key === Label.zone;
  return {
    domains: values.map((value) => ({ name: isZone ? value : `${key}=${value}`, key, value })),
    isPinned: pinned !== undefined,
    rule: isZone ? ' in one zone' : ` with one value of ${key}`,
  };
}

const spreadsOverZones = ({ spread, antiAffinity }: PodShape): boolean =>
  [...spread, ...antiAffinity].some(({ topologyKey }) => topologyKey === Label.zone);

/** Where the gang of `snapshot.pods` may go, or a complaint that is worded to follow the gang's name. */
export function choiceFor(
  snapshot: Snapshot,
  placed: readonly PlacedMember[],
  terms: GangTerms | undefined,
): Choice | string {
  const shapes = snapshot.pods.map(({ shape }) => shape);
  const stated = [...new Set(shapes.flatMap(({ gang }) => gang?.topologyKey ?? []))].sort(compareText);
  if (stated.length > 1)
    return `has pods that disagree on ${GANG_TOPOLOGY_ANNOTATION}: ${someOf(stated)}. Give them all the same.`;
  const isKnown = (key: string): boolean =>
    key === ANY_TOPOLOGY ||
    key === Label.zone ||
    snapshot.pools.some((pool) => pool.shapes.some(({ labels }) => labelValue(labels, key) !== undefined));
  const [own] = stated;
  if (own !== undefined && !isKnown(own))
    return `has ${GANG_TOPOLOGY_ANNOTATION} ${JSON.stringify(own)}, but no pool gives its nodes that label. Name one that a pool does give, or ${ANY_TOPOLOGY}.`;
  // A project's key may be one that nodes get only once they are up, such as a rack's.
  const key = own ?? (terms?.topologyKey && isKnown(terms.topologyKey) ? terms.topologyKey : undefined);
  if (key !== undefined || !terms) return choiceBy(key ?? Label.zone, snapshot, placed);
  if (shapes.some(spreadsOverZones)) return choiceBy(ANY_TOPOLOGY, snapshot, placed);
  const choice = choiceBy(Label.zone, snapshot, placed);
  const hasOthers = valuesOf(Label.zone, snapshot).some((zone) => zone !== choice.domains[0]?.value);
  return { ...choice, lastResort: hasOthers ? ANYWHERE : undefined };
}
