// Plans new room for pods that are running, so that the move takes from them nothing that buying gave them.
import { isDeepStrictEqual } from 'node:util';
import { expandChoices, nodeRequirements } from '../capacity/label-choices.ts';
import { digest } from '../model/digest.ts';
import { getOrInsert } from '../model/grouped.ts';
import { Label } from '../model/labels.ts';
import { intersectTerms, matchesNode } from '../model/node-terms.ts';
import { admits, type PodShape } from '../model/pod-shape.ts';
import { isRequired, type PodTerm } from '../model/pod-topology.ts';
import type { Selector } from '../model/selector.ts';
import { taintSets } from './pool.ts';
import { sameTaint, tolerates, type Taint } from '../model/taints.ts';
import { afterLeaving } from './devices/shared-claims.ts';
import { plan } from './plan.ts';
import { mapPods, type KnownNode, type NamedShape, type Plan, type Pool, type Snapshot } from './types.ts';
import { isWorsened, rulesTouching, type PodRule, type PopulatedNode } from './violations.ts';

/** Running pods, as `snapshot.pods`, that are to leave their nodes. */
export interface Evacuation {
  /** Its nodes include those that are to go, with the pods still on them. */
  readonly snapshot: Snapshot;
  /** The name of each pod's node, by the pod's id. */
  readonly origins: ReadonlyMap<string, string>;
  readonly gone: ReadonlySet<string>;
}

type Narrowing = (shape: PodShape, origin: KnownNode) => Partial<PodShape>;

const poolOf = ({ pools }: Snapshot, { labels }: Pick<KnownNode, 'labels'>): Pool | undefined =>
  pools.find(({ name }) => name === labels[Label.nodePool]);

const within = ({ nodeTerms }: PodShape, labels: Selector): Pick<PodShape, 'nodeTerms'> => ({
  nodeTerms: intersectTerms(nodeTerms, [{ labels, fields: [] }]),
});

/** Nothing says which architectures an image has, but that it runs where it is. */
function sameArchitecture({ labels }: KnownNode): Selector {
  const arch = labels[Label.arch];
  return arch === undefined ? [] : [{ key: Label.arch, operator: 'In', values: [arch] }];
}

/** Requires what the pod has now: its architecture, its pool's weight, and each preferred node term that holds. */
function noWorseNode(snapshot: Snapshot, shape: PodShape, origin: KnownNode): Partial<PodShape> {
  const own = poolOf(snapshot, origin);
  const isShunned = (taint: Taint): boolean =>
    taint.effect === 'PreferNoSchedule' &&
    !shape.tolerations.some((each) => tolerates(each, taint)) &&
    !origin.taints.some((each) => sameTaint(each, taint));
  const worse = snapshot.pools
    .filter(
      ({ weight, shapes }) =>
        weight < (own?.weight ?? -Infinity) ||
        (shapes.length > 0 && taintSets(shapes).every((taints) => taints.some(isShunned))),
    )
    .map(({ name }) => name);
  const pools: Selector = worse.length > 0 ? [{ key: Label.nodePool, operator: 'NotIn', values: worse }] : [];
  if (own?.ignoresPreferences)
    return { ...withoutPreferences(shape), ...within(shape, [...sameArchitecture(origin), ...pools]) };
  const preferred = shape.preferredNodeTerms.filter(({ term }) =>
    matchesNode([term], origin.labels, origin.name),
  );
  const { nodeTerms } = within(shape, [...sameArchitecture(origin), ...pools]);
  return { nodeTerms: preferred.reduce((terms, { term }) => intersectTerms(terms, [term]), nodeTerms) };
}

function withoutPreferences({ affinity, antiAffinity, spread }: PodShape): Partial<PodShape> {
  return {
    preferredNodeTerms: [],
    affinity: affinity.filter(isRequired),
    antiAffinity: antiAffinity.filter(isRequired),
    spread: spread.filter(({ required }) => required),
  };
}

/** Makes requirements of those of the pod's soft rules that are among `rules`. */
function insistingOn(rules: readonly PodRule[], shape: PodShape): Partial<PodShape> {
  const isMeant = (term: PodRule['term']): boolean =>
    rules.some((rule) => rule.owners.has(shape) && isDeepStrictEqual(rule.term, term));
  const required = (term: PodTerm): PodTerm => (isMeant(term) ? { ...term, weight: undefined } : term);
  if (!rules.some(({ owners }) => owners.has(shape))) return {};
  return {
    affinity: shape.affinity.map(required),
    antiAffinity: shape.antiAffinity.map(required),
    spread: shape.spread.map((term) => (isMeant(term) ? { ...term, required: true } : term)),
  };
}

/** Plans the pods under narrower rules. The plan has them as they really are, so that their slots will fit them. */
function planNarrowed({ snapshot, origins, gone }: Evacuation, narrow: Narrowing): Plan {
  const nodes = new Map(snapshot.nodes.map((node) => [node.name, node]));
  const known = new Map<string, PodShape>();
  const pods = snapshot.pods.map(({ id, shape }) => {
    const origin = nodes.get(origins.get(id) ?? '');
    if (!origin) return { id, shape };
    const narrowed = getOrInsert(known, `${shape.key}/${origin.name}`, () => {
      const changes = narrow(shape, origin);
      return { ...shape, ...changes, key: digest([shape.key, changes]) };
    });
    return { id, shape: narrowed };
  });
  const leaving = snapshot.nodes.filter(({ name }) => gone.has(name));
  const deviceClaims = snapshot.deviceClaims && afterLeaving(snapshot.deviceClaims, leaving);
  const planned = plan(
    { ...snapshot, pods, deviceClaims, nodes: snapshot.nodes.filter(({ name }) => !gone.has(name)) },
    { bound: false },
  );
  const real = new Map(snapshot.pods.map((pod) => [pod.id, pod]));
  return mapPods(planned, (pod) => real.get(pod.id) ?? pod);
}

function sitesAfter({ snapshot, gone }: Evacuation, { existing, nodes }: Plan): PopulatedNode[] {
  const shapesOf = (pods: readonly NamedShape[]): PodShape[] => pods.map(({ shape }) => shape);
  const added = new Map(existing.map(({ name, pods }) => [name, shapesOf(pods)]));
  return [
    ...snapshot.nodes
      .filter(({ name }) => !gone.has(name))
      .map(({ name, labels, residents }) => ({
        labels,
        residents: [...residents, ...(added.get(name) ?? [])],
      })),
    ...nodes.map(({ shape, pods }) => ({ labels: shape.labels, residents: shapesOf(pods) })),
  ];
}

/**
 * A plan in which no pod changes architecture, enters a lighter pool, or loses a preference, be it its own or
 * that of a pod which stays. Pods for which there is no such room are unplaced. Nothing, if preferences cannot be kept.
 */
export function evacuateWithoutHarm(evacuation: Evacuation): Plan | undefined {
  const { snapshot } = evacuation;
  const respected = snapshot.nodes.filter((node) => !poolOf(snapshot, node)?.ignoresPreferences);
  const rules = rulesTouching(
    snapshot.pods.map(({ shape }) => shape),
    respected,
    snapshot.namespaces,
  );
  // The planner gives up a soft rule rather than buy a node for it, so each that it worsens is made a hard one.
  for (const insisted: PodRule[] = []; ;) {
    const planned = planNarrowed(evacuation, (shape, origin) => ({
      ...insistingOn(insisted, shape),
      ...noWorseNode(snapshot, shape, origin),
    }));
    if (planned.unplaced.length > 0 || rules.length === 0) return planned;
    const after = sitesAfter(evacuation, planned);
    const worsened = rules.filter((rule) => isWorsened(rule, snapshot.nodes, after));
    if (worsened.length === 0) return planned;
    if (worsened.some((rule) => insisted.includes(rule))) return undefined;
    insisted.push(...worsened);
  }
}

/**
 * For pods that must move. They keep all that they have if they can, and else their architecture. They give that
 * up only if no pool offers it any more, which is the choice of whoever edited the pools.
 */
export function evacuate(evacuation: Evacuation): Plan {
  const gentle = evacuateWithoutHarm(evacuation);
  if (gentle?.unplaced.length === 0) return gentle;
  const { pools } = evacuation.snapshot;
  return planNarrowed(evacuation, (shape, origin) => {
    const same = within(shape, sameArchitecture(origin));
    const isOffered =
      pools.length === 0 ||
      pools.some(({ shapes }) =>
        expandChoices(shapes, nodeRequirements([shape])).some((each) => admits(each, { ...shape, ...same })),
      );
    return isOffered ? same : {};
  });
}
