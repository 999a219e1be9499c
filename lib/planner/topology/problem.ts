import { expandChoices, hasChoices, nodeRequirements } from '../../capacity/label-choices.ts';
import { missingOptIn } from '../../capacity/opt-in.ts';
import { compareText } from '../../model/digest.ts';
import { getOrInsert } from '../../model/grouped.ts';
import type { PodShape } from '../../model/pod-shape.ts';
import { NO_STORAGE } from '../../model/storage.ts';
import { acceleratorSparer, mayWantAccelerators } from '../accelerators.ts';
import { Classifier, groupPods } from '../classes.ts';
import { deviceDimensions } from '../devices/dimensions.ts';
import type { DeviceFit } from '../devices/fit.ts';
import { openNodes, type OpenNode } from '../existing.ts';
import { affordable } from '../limits.ts';
import { marketOf } from '../market.ts';
import { dimensionsOf, type Offer } from '../offers.ts';
import { holderOf } from '../packing/fit.ts';
import type { Item } from '../packing/problem.ts';
import { mayAdmit } from '../pool.ts';
import type { Pool, Snapshot } from '../types.ts';
import { attachments } from './attachments.ts';
import { ENTANGLED } from './bundles.ts';
import { isOpenTo, Options } from './options.ts';
import { isByHost, type Partition } from './rules.ts';
import { schedule, type Schedule } from './stages.ts';
import { classify, type EquivalenceClass, type Classification } from './equivalence-classes.ts';
import { usableVolumes } from './volumes.ts';

/** All that stays the same from one attempt at a plan to the next. */
export interface Problem extends Classification, Schedule {
  readonly pools: readonly Pool[];
  readonly daemons: readonly PodShape[];
  readonly market: readonly Offer[];
  /** The offers that boot with cached images. */
  readonly withImages: readonly Offer[];
  /** The domain of each offer, by its id. */
  readonly domainsOf: (partition: Partition) => readonly (string | undefined)[];
  readonly open: readonly OpenNode[];
  readonly classifier: Classifier;
  readonly options: Options;
  /** The CSI drivers whose attach limits are the last dimensions of every size and room. */
  readonly drivers: readonly string[];
  /** Absent if no pod uses Dynamic Resource Allocation. */
  readonly deviceFit: DeviceFit | undefined;
  /** A class as the packer sees it, before any choice of domain and without its preferences. */
  readonly itemOf: (podClass: EquivalenceClass) => Item;
  /** The same with only what every valid plan must keep to. */
  readonly leastItemOf: (podClass: EquivalenceClass) => Item;
}

/** At each priority, pods for which no node can be bought have the first pick of those that exist. */
function unbuyableFirst(
  items: ReadonlyMap<EquivalenceClass, Item>,
  buyable: readonly Offer[],
): EquivalenceClass[] {
  return [...items]
    .map(([podClass, item]) => ({
      podClass,
      canBuy: buyable.findLast(holderOf([{ item, count: 1 }])) !== undefined,
    }))
    .sort(
      (a, b) => b.podClass.shape.priority - a.podClass.shape.priority || Number(a.canBuy) - Number(b.canBuy),
    )
    .map(({ podClass }) => podClass);
}

/** The pools, with a shape for each label choice that makes a difference to this plan. */
function withChoices(
  { pools, nodes, storage = NO_STORAGE }: Snapshot,
  pods: readonly PodShape[],
): readonly Pool[] {
  if (!pools.some(({ shapes }) => hasChoices(shapes))) return pools;
  const volumeTerms = pods
    .flatMap((pod) => usableVolumes(pod, storage))
    .flatMap(({ nodeTerms }) => nodeTerms);
  const terms = [
    ...pods.flatMap(({ affinity, antiAffinity, spread }) => [...affinity, ...antiAffinity, ...spread]),
    ...nodes.flatMap(({ residents }) => residents.flatMap(({ antiAffinity }) => antiAffinity)),
  ];
  const topologyKeys = [...new Set(terms.map(({ topologyKey }) => topologyKey))];
  return pools.map((pool) => {
    const suitors = pods.filter((pod) => mayAdmit(pool, pod));
    const requirements = [...nodeRequirements(suitors), ...volumeTerms.flatMap(({ labels }) => labels)];
    const shapes = expandChoices(pool.shapes, requirements, [...topologyKeys, ...pool.minValues.keys()]);
    return { ...pool, shapes };
  });
}

export function problemOf(snapshot: Snapshot): Problem {
  const { nodes, storage = NO_STORAGE } = snapshot;
  const daemonSets = snapshot.daemonSets.toSorted((a, b) => compareText(a.id, b.id));
  const daemons = daemonSets.map(({ shape }) => shape);
  const groups = groupPods(snapshot.pods);
  const shapes = groups.map(({ shape }) => shape);

  const pools = withChoices(snapshot, [...shapes, ...daemons]).toSorted(
    (a, b) => b.weight - a.weight || compareText(a.name, b.name),
  );
  const dimensions = dimensionsOf(shapes);
  const lasting = marketOf(pools, shapes, daemonSets, dimensions);
  const { drivers, neededBy, leftOn, withRoom } = attachments(groups, nodes, lasting.offers, {
    storage,
    daemons,
  });
  const devices = deviceDimensions(groups, snapshot, lasting.offers, dimensions);
  const market = withRoom(
    devices
      ? lasting.offers.map((offer) => ({ ...offer, room: devices.roomAt(offer.shape, offer.room) }))
      : lasting.offers,
  );
  const classified = classify(groups, snapshot, daemonSets, lasting, devices);
  const hasBundles = classified.podClasses.some(({ countedIn }) => countedIn.some(isByHost));

  const classifier = new Classifier(lasting, market);
  const buyableFor = (key: string, podClass: EquivalenceClass): Uint8Array =>
    classifier.offers(key, ({ shape }) => isOpenTo(shape, podClass) && !missingOptIn(shape, podClass.shape), {
      isCandidate: (pool) => mayAdmit(pool, podClass.shape),
      lasts: !podClass.filters.some(({ isTransient }) => isTransient),
    });
  const spare = acceleratorSparer(pools, market, snapshot.pods, classifier);
  const items = new Map<EquivalenceClass, Item>();
  for (const podClass of classified.podClasses) {
    const { shape, access, groups: own, conflicts, spreadCaps, preferredCaps } = podClass;
    const isEntangled =
      hasBundles && own.length + conflicts.length + spreadCaps.length + preferredCaps.length > 0;
    const item = classifier.item({
      size: dimensions
        .map((name) => shape.requests[name] ?? 0)
        .concat(devices?.neededBy(shape) ?? [], neededBy(shape)),
      allowed: buyableFor(access, podClass),
      groups: isEntangled ? [...own, ENTANGLED] : own,
      caps: spreadCaps.length > 0 ? conflicts.concat(spreadCaps) : conflicts,
    });
    // A pod that others must share a node with goes wherever they do.
    const isFree = !mayWantAccelerators(shape) && !podClass.countedIn.some(isByHost);
    items.set(podClass, isFree ? spare(item) : item);
  }

  function itemOf(podClass: EquivalenceClass): Item {
    const item = items.get(podClass);
    if (!item) throw new Error(`${podClass.pods[0]?.id} is not among the pods to plan`);
    return item;
  }

  // Pods that share a volume attach it once.
  function leastItemOf(podClass: EquivalenceClass): Item {
    const item = itemOf(podClass);
    const { conflicts, spreadCaps, groups: own, filters, shape } = podClass;
    if (drivers.length + item.groups.length + item.caps.length + filters.length === 0) return item;
    const size = item.size.map((amount, d) =>
      d < dimensions.length || devices?.exact[d - dimensions.length] ? amount : 0,
    );
    // Affinity to a DaemonSet can also be met by a neighbour's.
    const allowed =
      shape.affinity.length > 0
        ? buyableFor(`any ${podClass.access}`, { ...podClass, filters: [] })
        : item.allowed;
    return classifier.item({ size, allowed, groups: own, caps: conflicts.concat(spreadCaps) });
  }

  const leastItems = new Map<EquivalenceClass, Item>();
  const buyable = affordable(pools, market);
  if (pools[0]?.weight !== pools.at(-1)?.weight) buyable.sort((a, b) => b.pool.weight - a.pool.weight);
  const open = openNodes(nodes, [...items.values()], dimensions, leftOn, devices?.roomAt);
  return {
    ...classified,
    ...schedule(open.length > 0 ? unbuyableFirst(items, buyable) : classified.podClasses),
    pools,
    daemons,
    market,
    withImages: lasting.withImages.flatMap(({ id }) => market[id] ?? []),
    domainsOf: ({ text, domainOf }) => lasting.labelling(text, ({ shape }) => domainOf(shape)),
    open,
    classifier,
    options: new Options(classifier, lasting, buyable),
    drivers,
    deviceFit: devices?.fit,
    itemOf,
    leastItemOf: (podClass) => getOrInsert(leastItems, podClass, () => leastItemOf(podClass)),
  };
}
