import { LRUCache } from 'lru-cache';
import { checkFit, type Blocker, type FitTarget } from '../capacity/fit.ts';
import type { PoolShapes } from '../capacity/pool-shapes.ts';
import { groupBy, upTo } from '../model/grouped.ts';
import { GROUP } from '../model/labels.ts';
import { didYouMean, someOf } from '../model/messages.ts';
import type { PodShape } from '../model/pod-shape.ts';
import { describeAmount, formatAmount } from '../model/quantity.ts';
import { CORE_RESOURCES, isExtended } from '../model/resources.ts';
import { describeTaint } from '../model/taints.ts';
import { poolBlocker } from '../planner/blockers.ts';
import { foldedPoolsLine, nearestPoolsFirst, type JudgedPool } from '../planner/pool-order.ts';
import type { PoolBlocker } from '../planner/types.ts';
import { deviceObstacle, withoutDevices } from './device-warnings.ts';
import type { AdmissionNode, AdmissionView } from './view.ts';

const MOST_LINES = 4;

/** Describes in a few lines what blocks the pod in the pools that come nearest to running it. */
function poolObstacles(pod: PodShape, pools: readonly (JudgedPool & { blocker: PoolBlocker })[]): string[] {
  if (pools.length === 0) return ['there is no NodePool.'];
  const ordered = nearestPoolsFirst(pod, pools);
  const groups = groupBy(
    ordered.filter(({ folded }) => !folded),
    ({ blocker }) => blocker.message,
  );
  const hidden = groups.slice(MOST_LINES).flat().length;
  return [
    ...groups.slice(0, MOST_LINES).map((group) => {
      const names = group.map(({ name }) => name);
      return `${names.length > 1 ? 'each of pools' : 'pool'} ${someOf(names)}: ${group[0].blocker.message}`;
    }),
    ...(hidden > 0 ? [`${hidden} more of the pools cannot run it either.`] : []),
    ...foldedPoolsLine(ordered.filter(({ folded }) => folded).map(({ name }) => name)),
  ];
}

const VERDICTS_PER_POOL = 1000;
const PASSING_TAINTS = ['node.kubernetes.io/', 'node.cloudprovider.kubernetes.io/', `${GROUP}/`];

/**
 * Describes the node as if it were empty. Taints from a cordon, a boot or node pressure are temporary, so they are
 * ignored.
 */
function emptyNode({ node, view, claim }: AdmissionNode): FitTarget {
  const taints = node.taints.filter(
    ({ key }) =>
      !PASSING_TAINTS.some((prefix) => key.startsWith(prefix)) &&
      !claim?.shape.startupTaints.some((taint) => taint.key === key),
  );
  return {
    name: node.name,
    labels: node.labels,
    taints,
    allocatable: { ...view.allocatable, ...view.unreported },
  };
}

/** Why none of the nodes could run the pod even if it were empty; undefined if one could. */
function nodesBlocker(pod: PodShape, nodes: readonly AdmissionNode[]): string | undefined {
  if (nodes.length === 0) return 'there are none.';
  const firstBlockers: Blocker[] = [];
  for (const node of nodes) {
    const [blocker] = checkFit(pod, emptyNode(node));
    if (!blocker) return undefined;
    firstBlockers.push(blocker);
  }
  // The node that passes the most checks, in this order, gives the most useful explanation.
  const checks = ['selector', 'taint', ...Object.keys(pod.requests)];
  const passed = (each: Blocker): number => checks.indexOf(each.kind === 'resource' ? each.name : each.kind);
  const available = (each: Blocker): number => (each.kind === 'resource' ? each.available : 0);
  const nearest = firstBlockers.reduce((a, b) =>
    (passed(b) - passed(a) || available(b) - available(a)) > 0 ? b : a,
  );
  if (nearest.kind === 'selector') return "none matches the pod's node selector.";
  if (nearest.kind === 'taint') return `the pod does not tolerate ${describeTaint(nearest.taint)}.`;
  const { name, needed } = nearest;
  return `needs ${describeAmount(name, needed)}, but the largest that would otherwise do has ${formatAmount(name, nearest.available)}.`;
}

/** Decides whether any node or pool could ever run a pod, whatever is in use, limited or sold out now. */
export class Feasibility {
  readonly #view: AdmissionView;
  #daemons: readonly PodShape[] = [];
  /**
   * Caches the blockers by pod shape, with none for a pod that can run. The entries are dropped when the pool's
   * shapes change.
   */
  #blockers = new WeakMap<PoolShapes, LRUCache<string, PoolBlocker | false>>();

  constructor(view: AdmissionView) {
    this.#view = view;
  }

  /** Warns if no node and no pool has the DRA devices that the pod asks for. */
  deviceWarnings(pod: PodShape): string[] {
    const dra = this.#view.deviceClaims();
    if (!dra || withoutDevices(pod, dra) === pod) return [];
    const obstacle = deviceObstacle(pod, dra, [
      ...this.#view.pools().flatMap(({ shapes }) => shapes.shapes),
      ...this.#view.nodes().map((node) => ({ ...emptyNode(node), devices: node.devices.published })),
    ]);
    return obstacle ? [`Updraft knows of no node and no pool with these devices: ${obstacle}`] : [];
  }

  /** Returns one line for each obstacle other than DRA devices, and no lines if there is none. */
  obstacles(whole: PodShape): string[] {
    const pod = withoutDevices(whole, this.#view.deviceClaims());
    const blockers = [];
    for (const { pool, shapes } of this.#view.pools()) {
      const blocker = this.#poolBlocker(pod, shapes);
      if (!blocker) return [];
      blockers.push({ name: pool.metadata.name, shapes: shapes.shapes, blocker });
    }
    const nodes = nodesBlocker(pod, this.#view.nodes());
    if (!nodes) return [];

    const slips = this.#slips(pod);
    if (slips.length > 0) return slips;
    return [...poolObstacles(pod, blockers), `existing nodes: ${nodes}`];
  }

  #poolBlocker(pod: PodShape, shapes: PoolShapes): PoolBlocker | false {
    const daemons = this.#view.daemons();
    if (daemons !== this.#daemons) [this.#daemons, this.#blockers] = [daemons, new WeakMap()];
    const known =
      this.#blockers.get(shapes) ?? new LRUCache<string, PoolBlocker | false>(upTo(VERDICTS_PER_POOL));
    const blocker = known.get(pod.key) ?? poolBlocker(pod, shapes, daemons) ?? false;
    this.#blockers.set(shapes, known.set(pod.key, blocker));
    return blocker;
  }

  /**
   * Finds misspelt resource names. One of these explains the whole failure, so no other obstacle is reported with
   * it.
   */
  #slips({ requests }: PodShape): string[] {
    const asked = Object.keys(requests).filter(isExtended);
    if (asked.length === 0) return [];
    const lists = new Set([
      ...this.#view.pools().flatMap(({ shapes }) => shapes.shapes.map(({ capacity }) => capacity)),
      ...this.#view.nodes().map(({ node }) => node.capacity),
      ...this.#view.overlays().map(({ spec }) => spec.capacity),
    ]);
    const known = new Set(CORE_RESOURCES);
    for (const list of lists) for (const name in list) known.add(name);
    return asked.flatMap((name) => {
      const suggestion = known.has(name) ? '' : didYouMean(name, [...known].sort());
      return suggestion ? [`nothing offers ${name}.${suggestion}`] : [];
    });
  }
}
