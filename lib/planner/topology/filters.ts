// What keeps a pod off a node whatever else the plan does: labels, volumes, DaemonSets and residents.
import { compareText } from '../../model/digest.ts';
import { whereFrom, whyUnhonoured } from '../../model/foreign-keys.ts';
import { canonicalKey, isUpdraftKey, Label } from '../../model/labels.ts';
import { matchesNode } from '../../model/node-terms.ts';
import type { PodShape } from '../../model/pod-shape.ts';
import { isRequired } from '../../model/pod-topology.ts';
import { describeRequirement } from '../../model/selector.ts';
import { tolerates } from '../../model/taints.ts';
import { anchorOf } from '../../model/twin-labels.ts';
import { runsDaemon } from '../daemons.ts';
import type { NamedShape } from '../types.ts';
import { clashingPort } from './ports.ts';
import type { ResidentCounts } from './resident-counts.ts';
import { domainAt, FULL_WEIGHT, type Rule, type Site } from './rules.ts';
import { describeSelection, type Selection, type Selections } from './selections.ts';
import { reachOf, type Volume } from './volumes.ts';

export interface Filter {
  /** Equal for filters that pass the same nodes. */
  readonly key: string;
  readonly passes: (site: Site) => boolean;
  /** Set if what it passes depends on other pods, so that its key holds for this plan only. */
  readonly isTransient?: true;
  /** The reason to give when it leaves no node. */
  readonly reason: () => string;
}

export interface PreferredTerm extends Pick<Filter, 'key' | 'passes'> {
  readonly weight: number;
  readonly what: string;
}

export function daemonsOn(site: Site, daemons: readonly PodShape[]): PodShape[] {
  return daemons.filter((daemon) => runsDaemon(site, daemon));
}

export function volumeFilters(volumes: readonly Volume[]): Filter[] {
  if (volumes.length === 0) return [];
  const terms = reachOf(volumes);
  const where = (): string =>
    terms.map(({ labels }) => labels.map(describeRequirement).join(' and ')).join(', or ');
  return [
    {
      key: JSON.stringify(terms),
      passes: ({ labels, name }) => matchesNode(terms, labels, name),
      reason: () =>
        `its volumes can be reached only from nodes with ${where()}, and no such node can take it. Allow those nodes in a pool and in the pod's node affinity.`,
    },
  ];
}

export function keyFilters({ spread, affinity }: PodShape): Filter[] {
  return [...spread.filter(({ required }) => required), ...affinity.filter(isRequired)]
    .map(({ topologyKey }) => topologyKey)
    .filter((key) => key !== Label.hostname)
    .map((key) => ({
      key: `has ${key}`,
      passes: (site) => domainAt(site, key) !== undefined,
      reason: () =>
        `its topology spread or pod affinity goes by ${key}, and no node that could take it has that label. ${howToSpreadBy(key)}`,
    }));
}

export function residentFilters(matched: readonly Selection[], { barred }: ResidentCounts): Filter[] {
  return matched.flatMap((selection) =>
    [...(barred.get(selection) ?? [])].map(([key, domains]): Filter => ({
      key: `barred ${selection.id} ${key}`,
      isTransient: true,
      passes: (site) => {
        const domain = domainAt(site, key);
        return domain === undefined || !domains.has(domain);
      },
      reason: () =>
        `the anti-affinity of running pods keeps ${describeSelection(selection)} out of ${key} ${[...domains].sort(compareText).join(', ')}, and it can run nowhere else. Allow another value of ${key}, or move those pods.`,
    })),
  );
}

/** The topology keys by which one of the two pods will not have the other near. */
export function repelledBy(a: PodShape, b: PodShape, selections: Selections): string[] {
  const keys = (owner: PodShape, other: PodShape): string[] =>
    owner.antiAffinity
      .filter((term) => isRequired(term) && selections.includes({ id: -1, criteria: [term] }, other))
      .map(({ topologyKey }) => topologyKey);
  return [...keys(a, b), ...keys(b, a)];
}

export function daemonFilters(
  pod: PodShape,
  daemons: readonly NamedShape[],
  selections: Selections,
): Filter[] {
  const filters: Filter[] = [];
  for (const { id, shape } of daemons) {
    if (pod.hostPorts.length + pod.antiAffinity.length + shape.antiAffinity.length === 0) continue;
    const port = clashingPort(pod, shape);
    if (!port && repelledBy(pod, shape, selections).length === 0) continue;
    const clash = port
      ? `uses host port ${port.port}/${port.protocol} too`
      : 'is kept from it by anti-affinity';
    filters.push({
      key: `without ${id}`,
      passes: (site) => !runsDaemon(site, shape),
      reason: () =>
        `DaemonSet ${id} ${clash}, and runs on every node that could take it. Change one of the two, or keep the DaemonSet off a pool.`,
    });
  }
  return filters;
}

/** Affinity to a DaemonSet's pods is met on a node that runs one, or in a domain that has a match already. */
export function nearDaemonFilter(
  { topology }: Rule,
  daemons: readonly PodShape[],
  { counts }: ResidentCounts,
): Filter {
  return {
    key: `near ${topology.id}`,
    isTransient: true,
    passes: (site) => {
      const domain = topology.partition.domainOf(site);
      if (domain !== undefined && counts.get(topology)?.get(domain)) return true;
      const isToCome = !('state' in site) || site.state === 'booting';
      return isToCome && daemonsOn(site, daemons).length > 0;
    },
    reason: () =>
      `its pod affinity needs ${topology.who}, whose DaemonSet runs on no node that could take it. Let the DaemonSet run in the pod's pool.`,
  };
}

/** Heaviest first. */
export function preferredTermsOf(
  { preferredNodeTerms, tolerations }: PodShape,
  hasSoftTaints: boolean,
): PreferredTerm[] {
  const preferredTerms = preferredNodeTerms.map(({ weight, term }): PreferredTerm => ({
    key: JSON.stringify([weight, term]),
    weight,
    what: `nodes with ${[...term.labels, ...term.fields].map(describeRequirement).join(' and ')}`,
    passes: ({ labels, name }) => matchesNode([term], labels, name),
  }));
  if (hasSoftTaints) {
    preferredTerms.push({
      key: JSON.stringify(['untainted', tolerations]),
      weight: FULL_WEIGHT,
      what: 'nodes without a PreferNoSchedule taint',
      passes: ({ taints }) =>
        taints.every(
          (taint) =>
            taint.effect !== 'PreferNoSchedule' || tolerations.some((each) => tolerates(each, taint)),
        ),
    });
  }
  return preferredTerms.sort((a, b) => b.weight - a.weight);
}

/** It never suggests a label that the webhook would refuse in a pool. */
function howToSpreadBy(key: string): string {
  const [anchor, origin] = [anchorOf(key), whereFrom(canonicalKey(key))];
  if (origin) return `${origin}.`;
  if (anchor)
    return `Use a pool whose types have it and whose requirements name ${anchor}, or change the topologyKey.`;
  if (isUpdraftKey(key)) return 'Allow a type that has it, or change the topologyKey.';
  return whyUnhonoured(key) ?? 'Add the label to a pool, or change the topologyKey.';
}
