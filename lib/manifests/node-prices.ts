// Prices the Nodes of a dump or a recording, whoever launched them.
import { nodeClassId } from '../api/node-class.ts';
import type { NodePool } from '../api/node-pool.ts';
import type { NodeShape, PromisedNode } from '../capacity/node-shape.ts';
import { poolShapes } from '../capacity/pool-shapes.ts';
import { guessedTariff } from '../capacity/prices.ts';
import type { Fleet } from '../fleet/fleet.ts';
import type { PoolState } from '../fleet/pools.ts';
import { offeringOfNode, statedCapacityType } from '../fleet/prices.ts';
import { compareText } from '../model/digest.ts';
import { groupBy } from '../model/grouped.ts';
import { canonicalLabels, CAPACITY_TYPES, Label, type Labels } from '../model/labels.ts';
import type { NodeRecord } from '../model/node-record.ts';
import type { ResolvedPool } from './pools.ts';
import type { Warn } from './problems.ts';

/** The same pool with no requirement, so that it allows every offering of its class. */
export function unrestricted(pool: NodePool): NodePool {
  const spec = {
    ...pool.spec.template.spec,
    requirements: [{ key: Label.capacityType, operator: 'Exists' as const, values: [] }],
  };
  const template = { ...pool.spec.template, metadata: { ...pool.spec.template.metadata, labels: {} }, spec };
  return { ...pool, spec: { ...pool.spec, template } };
}

/** A Node as the machine that a claim would describe. */
export interface PricedNode {
  readonly shape: PromisedNode;
  /** The pool whose disruption settings apply to it. */
  readonly pool: PoolState;
  /** Whether it says that it is that pool's, and so counts against its limits. */
  readonly isMember: boolean;
  readonly whyUnpriced: string | undefined;
}

/** Such a shape's list price may be a stand-in, which must not pass to a Node that the overlay does not select. */
const hasOutrightPrice = ({ effects }: NodeShape): boolean => effects.price?.value.percent === 0;

function whyNoPrice(labels: Labels): string {
  const type = labels[Label.instanceType];
  if (!type) return `the label ${Label.instanceType} is missing`;
  return `no catalog has a price for ${type} (${statedCapacityType(labels) ?? 'on-demand'})`;
}

/**
 * Returns a function that prices a Node by its labels. The catalog of its own pool is asked first, and then those of
 * the others, heaviest first. A type that no pool allows still has its catalog's price.
 */
export function nodePricer({ pools, overlays }: Fleet, warn: Warn): (node: NodeRecord) => PricedNode {
  const byWeight = [...pools.values()].sort(
    (a, b) => b.pool.spec.weight - a.pool.spec.weight || compareText(a.name, b.name),
  );
  const [heaviest] = byWeight;
  if (!heaviest) throw new Error('an input always has a pool');
  const byType = (shapes: readonly NodeShape[]): Map<string, NodeShape[]> => {
    const priced = shapes.filter(({ priceUnknown }) => !priceUnknown);
    return new Map(groupBy(priced, (each) => each.instanceType).map((all) => [all[0].instanceType, all]));
  };
  const allowed = byWeight.map((pool) => ({
    pool,
    shapes: byType(pool.shapes.shapes.filter((each) => !hasOutrightPrice(each))),
  }));
  const listed = groupBy(byWeight, ({ pool }) => nodeClassId(pool.spec.template.spec.nodeClassRef)).flatMap(
    ([pool]) =>
      pool.classState.kind === 'ready'
        ? { pool, shapes: byType(poolShapes(unrestricted(pool.pool), pool.classState, []).shapes) }
        : [],
  );

  return (node) => {
    const written = canonicalLabels(node.labels);
    const own = pools.get(written[Label.nodePool] ?? '');
    const [found] = [...allowed.filter(({ pool }) => pool === own), ...allowed, ...listed].flatMap(
      ({ pool, shapes }) => {
        const offering = offeringOfNode(written, shapes.get(written[Label.instanceType] ?? '') ?? []);
        return offering ? { pool, offering } : [];
      },
    );
    const stated = statedCapacityType(written) ?? 'on-demand';
    const capacityType = CAPACITY_TYPES.find((each) => each === stated) ?? 'reserved';
    const zone = written[Label.zone] ?? found?.offering.zone ?? '';
    if (found && found.offering.zone !== zone)
      warn(`no catalog has zone ${zone} for some Nodes, so they have the price of another zone`);

    // Overlays select by labels that only a catalog knows, such as the family, but not by a pool that it is not in.
    const { [Label.nodePool]: _pool, [Label.managed]: _managed, ...ofType } = found?.offering.labels ?? {};
    const labels = { ...ofType, ...written, [Label.capacityType]: capacityType };
    // A disk price that is left unstated would be taken from the pool's other types.
    const { listPrice = 0, diskPrice = 0 } = found?.offering ?? {};
    // An overlay that states a price outright needs no catalog.
    const { priceUnknown } = found ? {} : guessedTariff(0, capacityType, overlays.effectsOf(labels));
    return {
      pool: own ?? found?.pool ?? heaviest,
      isMember: own !== undefined,
      whyUnpriced: priceUnknown && whyNoPrice(written),
      shape: {
        id: `node/${node.name}`,
        instanceType: written[Label.instanceType] ?? '',
        zone,
        capacityType,
        price: listPrice + diskPrice,
        listPrice,
        diskPrice,
        priceUnknown,
        labels,
        overlaidLabels: {},
        taints: node.taints,
        startupTaints: [],
        capacity: found?.offering.capacity ?? { ...node.allocatable, ...node.capacity },
        allocatable: node.allocatable,
        reserved: {},
        advertised: [],
        learningKey: '',
      },
    };
  };
}

/**
 * Offers the built-in catalog in the zones of the input's Nodes, and in no other. Its own zones are those of one
 * region, where a cluster elsewhere could neither attach its volumes nor launch a node. Any other catalog is left as it is.
 */
export function inZonesOf<T extends Pick<ResolvedPool, 'nodeClass' | 'isBuiltin'>>(
  nodes: readonly Labels[],
  resolved: T,
): T {
  const regions = new Map(nodes.map((labels) => [labels[Label.zone], labels[Label.region]]));
  const zones = [...regions.keys()].filter((zone) => zone !== undefined);
  if (!resolved.isBuiltin || zones.length === 0) return resolved;
  const { instanceTypes } = resolved.nodeClass;
  const known = new Set(instanceTypes.flatMap(({ offerings }) => offerings.map(({ zone }) => zone)));
  const region = regions.get(zones[0]);
  const moved = instanceTypes.map((type) => ({
    ...type,
    labels: { ...type.labels, ...(region && { [Label.region]: region }) },
    offerings: zones.flatMap((zone) =>
      known.has(zone)
        ? type.offerings.filter((each) => each.zone === zone)
        : type.offerings
            .filter((each) => each.zone === type.offerings[0]?.zone)
            .map((each) => ({ ...each, zone, labels: undefined })),
    ),
  }));
  return { ...resolved, nodeClass: { ...resolved.nodeClass, instanceTypes: moved } };
}
