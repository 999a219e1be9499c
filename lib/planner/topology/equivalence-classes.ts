import { groupOf } from '../../capacity/node-group.ts';
import type { PodShape } from '../../model/pod-shape.ts';
import { NO_STORAGE } from '../../model/storage.ts';
import type { PodGroup } from '../classes.ts';
import { runsDaemon } from '../daemons.ts';
import type { DeviceDimensions } from '../devices/dimensions.ts';
import type { Market } from '../market.ts';
import type { NamedShape, Plan, Snapshot } from '../types.ts';
import { unmodelled } from '../unmodelled.ts';
import { increment, countResidents, type ResidentCounts } from './resident-counts.ts';
import {
  daemonFilters,
  keyFilters,
  nearDaemonFilter,
  residentFilters,
  volumeFilters,
  preferredTermsOf,
  type Filter,
  type PreferredTerm,
} from './filters.ts';
import { portGroups } from './ports.ts';
import { RuleIndex, type Demands, type Rule, type TopologyGroup } from './rules.ts';
import { Selections } from './selections.ts';
import { usableVolumes, volumesOf } from './volumes.ts';

/** The pods of one shape, and all that bears on where they may go. */
export interface EquivalenceClass extends PodGroup, Demands {
  readonly filters: readonly Filter[];
  readonly preferredTerms: readonly PreferredTerm[];
  /** Equal for classes whose selectors, tolerations and filters are the same. */
  readonly access: string;
  /** The capped groups that it is a member of. */
  readonly groups: readonly number[];
  readonly countedIn: readonly TopologyGroup[];
}

export interface Classification {
  readonly podClasses: readonly EquivalenceClass[];
  readonly refused: Plan['unplaced'];
  readonly residentCounts: ResidentCounts;
}

export const isHard = ({ weight }: Rule): boolean => weight === undefined;

/** Whether it matters to any pod which domains the class's pods are in. */
export const isTied = ({ rules, countedIn }: EquivalenceClass): boolean =>
  rules.length + countedIn.length > 0;

export function hasPreferences({ preferredTerms, preferredCaps, rules }: EquivalenceClass): boolean {
  return preferredTerms.length + preferredCaps.length > 0 || !rules.every(isHard);
}

/** Reads the pending pods' constraints against the cluster. */
export function classify(
  groups: readonly PodGroup[],
  { nodes, namespaces, storage = NO_STORAGE }: Snapshot,
  daemonSets: readonly NamedShape[],
  market: Market,
  devices?: DeviceDimensions,
): Classification {
  const daemons = daemonSets.filter(
    ({ shape }) => market.runs(shape) || nodes.some((node) => runsDaemon(node, shape)),
  );
  // All the nodes of a pool have the same taints, unless they come from node groups.
  const offered = [...market.byPool.values()].flatMap((offers) =>
    offers[0] && groupOf(offers[0].shape) ? offers : offers.slice(0, 1),
  );
  const sites = [...offered.map(({ shape }) => shape), ...nodes];
  const hasSoftTaints = sites.some(({ taints }) =>
    taints.some(({ effect }) => effect === 'PreferNoSchedule'),
  );
  const selections = new Selections(namespaces);
  const ruleIndex = new RuleIndex(selections);

  const users = new Map<string | undefined, number>();
  for (const { shape, pods } of groups) {
    for (const { claim } of usableVolumes(shape, storage)) if (claim) increment(users, claim, pods.length);
  }
  const read = groups.map((group) => {
    const volumes = usableVolumes(group.shape, storage);
    const shared = volumes.filter(({ claim }) => (users.get(claim) ?? 0) > 1);
    return { group, volumes, demands: ruleIndex.demandsOf(group.shape, shared) };
  });
  const residentCounts = countResidents(groups.length > 0 ? nodes : [], ruleIndex);

  function volumeProblem(shape: PodShape): string | undefined {
    for (const volume of shape.volumes.length > 0 ? volumesOf(shape, storage) : []) {
      if (typeof volume === 'string') return volume;
      if (volume.singlePod && volume.claim && residentCounts.claimsInUse.has(volume.claim)) {
        return `its claim ${volume.claim} is ReadWriteOncePod, and another pod uses it. End that pod first.`;
      }
    }
    return undefined;
  }

  function podClassOf({ group: { shape, pods }, volumes, demands }: (typeof read)[number]): EquivalenceClass {
    const matched = selections.matching(shape);
    const filters = volumeFilters(volumes).concat(
      keyFilters(shape),
      daemonFilters(shape, daemons, selections),
      residentFilters(matched, residentCounts),
      devices?.filtersOf(shape) ?? [],
    );
    const rules: Rule[] = [];
    for (const rule of demands.rules) {
      const { kind, selection } = rule.topology;
      const sought =
        kind === 'near' ? daemons.filter((each) => selections.includes(selection, each.shape)) : [];
      if (sought.length === 0) rules.push(rule);
      else if (isHard(rule))
        filters.push(
          nearDaemonFilter(
            rule,
            sought.map((each) => each.shape),
            residentCounts,
          ),
        );
    }
    const claims = rules
      .map(({ topology }) => topology)
      .filter(({ selection }) => selection.criteria.length === 0);
    const ports = shape.hostPorts.length > 0 ? portGroups(shape, selections) : [];
    return {
      shape,
      pods,
      rules,
      conflicts: demands.conflicts,
      spreadCaps: demands.spreadCaps,
      preferredCaps: demands.preferredCaps,
      filters,
      preferredTerms: preferredTermsOf(shape, hasSoftTaints),
      access:
        JSON.stringify([shape.nodeTerms, shape.preferredNodeTerms, shape.tolerations]) +
        filters.map(({ key }) => key).join(),
      groups: ports.concat(matched.map(({ id }) => id)).filter((id) => ruleIndex.capped.has(id)),
      countedIn: claims.concat(matched.flatMap((selection) => ruleIndex.topologies.get(selection) ?? [])),
    };
  }

  const podClasses: EquivalenceClass[] = [];
  const refused: Plan['unplaced'][number][] = [];
  for (const each of read) {
    const { shape, pods } = each.group;
    const reason =
      unmodelled(shape, daemons, selections) ?? volumeProblem(shape) ?? devices?.refusalOf(shape);
    if (reason === undefined) podClasses.push(podClassOf(each));
    else for (const pod of pods) refused.push({ pod, reason });
  }
  return { podClasses, refused, residentCounts };
}
