// Devices as the packer sees them: a filter for the nodes that could serve a pod, and more dimensions of their room.
import { compareText } from '../../model/digest.ts';
import { getOrInsert } from '../../model/grouped.ts';
import { admits, type PodShape } from '../../model/pod-shape.ts';
import type { PodGroup } from '../classes.ts';
import type { Dimensions, Offer } from '../offers.ts';
import type { Filter } from '../topology/filters.ts';
import type { KnownNode, Snapshot } from '../types.ts';
import { DeviceFit, type DeviceSite, type DeviceStock } from './fit.ts';
import { total } from './margins.ts';
import { notModelled, type Need } from './needs.ts';
import { rowsOf, type NeedGroup, type DeviceRow } from './rows.ts';

/** Different needs of one namespace in one plan. Pods with others wait until some of these have a place. */
const MOST_NEEDS = 32;
/** The same, counting those that no node can serve, since each is tried on every node and type. */
const MOST_NEEDS_TRIED = 256;
/** A node whose rows would take more dimensions than this gets one pod with devices from each plan. */
const MOST_DIMENSIONS = 24;

export interface DeviceDimensions {
  readonly fit: DeviceFit;
  /** Why the pod is planned on no node at all. */
  readonly refusalOf: (pod: PodShape) => string | undefined;
  readonly filtersOf: (pod: PodShape) => Filter[];
  readonly neededBy: (pod: PodShape) => number[];
  /** For each dimension, whether every valid plan keeps to it. */
  readonly exact: readonly boolean[];
  /** `room`, which is in the plan's resources, with the site's devices added. */
  readonly roomAt: (site: DeviceSite, room: readonly number[]) => number[];
}

/** Rows of different nodes share a dimension if they agree on the weight of each group that both can serve. */
class Dimension {
  readonly weights = new Map<NeedGroup, number>();
  readonly rooms = new Map<DeviceStock, number>();
  isExact = true;

  suits({ weights }: DeviceRow): boolean {
    return [...weights].every(([group, weight]) => (this.weights.get(group) ?? weight) === weight);
  }

  add(stock: DeviceStock, { weights, room, isExact }: DeviceRow): void {
    for (const [group, weight] of weights) this.weights.set(group, weight);
    this.rooms.set(stock, Math.min(room, this.rooms.get(stock) ?? room));
    this.isExact &&= isExact;
  }
}

/** The dimensions, and each stock's room in them. */
function compile(stocks: readonly DeviceStock[], groups: readonly NeedGroup[]) {
  const dimensions: Dimension[] = [];
  const single = new Dimension();
  const servedBy = new Map<DeviceStock, NeedGroup[]>();
  for (const stock of stocks) {
    const { served, rows } = rowsOf(stock, groups);
    servedBy.set(stock, served);
    for (const row of rows) {
      if (dimensions.length < MOST_DIMENSIONS && !dimensions.some((each) => each.suits(row)))
        dimensions.push(new Dimension());
      const dimension = dimensions.find((each) => each.suits(row));
      if (dimension) dimension.add(stock, row);
      else
        single.add(stock, { weights: new Map(served.map((group) => [group, 1])), room: 1, isExact: false });
    }
  }
  if (single.rooms.size > 0) dimensions.push(single);
  const rooms = new Map(
    [...servedBy].map(([stock, served]) => [
      stock,
      dimensions.map(
        (each) =>
          each.rooms.get(stock) ?? total(served, (group) => group.pods * (each.weights.get(group) ?? 0)),
      ),
    ]),
  );
  return { dimensions, rooms, servedBy };
}

/** What keeps the pod off every node, of all that only trying its selectors can show. */
function objection(
  pod: PodShape,
  need: Need,
  fit: DeviceFit,
  stocks: readonly DeviceStock[],
  nodes: readonly KnownNode[],
): string | undefined {
  let isServed = false;
  for (const stock of stocks) {
    const outcome = stock.fit(need);
    if (!('reason' in outcome)) isServed = true;
    else if (outcome.kind === 'fatal') return outcome.reason;
  }
  // An error on any node that the scheduler tries ends the whole attempt, so a new node would stay empty.
  for (const node of nodes) {
    const outcome = node.state === 'ready' && fit.stockAt(node).fit(need);
    if (outcome && 'reason' in outcome && outcome.kind === 'error' && admits(node, pod))
      return `on node ${node.name}, ${outcome.reason}`;
  }
  const driver = isServed ? undefined : fit.networkedDriver(need);
  return driver && notModelled(`it selects devices of ${driver} that are attached over the network`);
}

/** Nothing, if no pod uses devices. `resources` are the plan's other dimensions. */
export function deviceDimensions(
  podGroups: readonly PodGroup[],
  { deviceClaims, nodes, daemonSets }: Snapshot,
  offers: readonly Offer[],
  resources: Dimensions,
): DeviceDimensions | undefined {
  if (!deviceClaims && podGroups.every(({ shape }) => shape.resourceClaims.length === 0)) return undefined;
  const fit = new DeviceFit(
    deviceClaims,
    daemonSets.map(({ shape }) => shape),
  );
  const using = podGroups.filter(({ shape }) => fit.concerns(shape));
  if (using.length === 0) return undefined;

  const open = nodes.filter(({ state }) => state !== 'closed').sort((a, b) => compareText(a.name, b.name));
  const stocks = [
    ...new Set([...offers.map(({ shape }) => shape), ...open].map((site) => fit.stockAt(site))),
  ];
  const withDevices = open.filter(({ devices }) => devices);
  const refusals = new Map<string, string>();
  const groups = new Map<string, { need: Need; pods: number }>();
  const groupOf = new Map<string, NeedGroup>();
  const placeable = new Map<string, number>();
  const triedIn = new Map<string, Set<string>>();
  for (const { shape, pods } of using) {
    const need = fit.needOf(shape);
    if (typeof need === 'string') {
      refusals.set(shape.key, need);
      continue;
    }
    const others = placeable.get(need.namespace) ?? 0;
    const tried = getOrInsert(triedIn, need.namespace, () => new Set<string>());
    if (tried.size >= MOST_NEEDS_TRIED && !tried.has(need.key) && others < MOST_NEEDS) {
      const reason = `its namespace has pending pods with ${MOST_NEEDS_TRIED} other device requests, most of which no node can serve. Correct or delete those.`;
      refusals.set(shape.key, reason);
      continue;
    }
    tried.add(need.key);
    const refusal =
      others >= MOST_NEEDS && !groups.has(need.key)
        ? `its namespace has pending pods with more than ${MOST_NEEDS} different device requests. It is planned once some of those have a node.`
        : objection(shape, need, fit, stocks, withDevices);
    if (refusal) {
      refusals.set(shape.key, refusal);
      continue;
    }
    if (!groups.has(need.key) && stocks.some((stock) => 'margins' in stock.fit(need)))
      placeable.set(need.namespace, others + 1);
    const group = getOrInsert(groups, need.key, () => ({ need, pods: 0 }));
    group.pods += pods.length;
    groupOf.set(shape.key, group);
  }

  const { dimensions, rooms, servedBy } = compile(stocks, [...groups.values()]);
  // Where devices stand in for a resource, they alone limit it.
  const requested = resources.map((name) =>
    fit.served.has(name) ? total(using, ({ shape, pods }) => (shape.requests[name] ?? 0) * pods.length) : 0,
  );
  return {
    fit,
    refusalOf: ({ key }) => refusals.get(key),
    filtersOf(pod) {
      const need = groupOf.get(pod.key)?.need;
      if (!need) return [];
      const filter: Filter = {
        key: `devices ${need.key}`,
        isTransient: true,
        passes: (site) => 'margins' in fit.stockAt(site).fit(need),
        reason: () => 'no type that could take it has the devices that it needs. Allow one that has.',
      };
      return [filter];
    },
    neededBy(pod) {
      const group = groupOf.get(pod.key);
      return dimensions.map(({ weights }) => (group && weights.get(group)) ?? 0);
    },
    exact: dimensions.map(({ isExact }) => isExact),
    roomAt(site, room) {
      const stock = fit.stockAt(site);
      const serves = Boolean(servedBy.get(stock)?.length);
      return room
        .map((left, d) => (serves && !site.allocatable[resources[d] ?? ''] ? (requested[d] ?? 0) : left))
        .concat(rooms.get(stock) ?? dimensions.map(() => 0));
    },
  };
}
