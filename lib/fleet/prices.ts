import type { ClaimRecord } from '../capacity/claim-record.ts';
import { findShape } from '../capacity/label-choices.ts';
import type { PromisedNode } from '../capacity/node-shape.ts';
import { nodeEffects } from '../capacity/node-view.ts';
import {
  machinePrice,
  priceFleet,
  tariff,
  withDisks,
  type FleetPrices,
  type RunningMachine,
} from '../capacity/prices.ts';
import { Label, type Labels } from '../model/labels.ts';
import type { Resources } from '../model/resources.ts';
import type { Spend } from '../planner/pool.ts';
import { perFleet, type Fleet } from './fleet.ts';
import type { Host, Provenance } from './host.ts';

const CAPACITY_TYPE_LABELS = [
  Label.capacityType,
  'karpenter.sh/capacity-type',
  'eks.amazonaws.com/capacityType',
  'kubernetes.azure.com/scalesetpriority',
  'kubernetes.azure.com/priority',
];

/** The capacity type in a Node's labels, whichever autoscaler or cloud wrote it. */
export function statedCapacityType(labels: Labels): string | undefined {
  const stated = CAPACITY_TYPE_LABELS.map((key) => labels[key]).find(Boolean);
  return stated?.toLowerCase().replace(/^(on_demand|regular)$/, 'on-demand');
}

/**
 * The offering that a Node is a machine of, by its labels. A Node that states no capacity type is taken to be
 * on-demand. If its zone is not offered, the same type in another zone stands in.
 */
export function offeringOfNode<Offering extends Record<'instanceType' | 'zone' | 'capacityType', string>>(
  labels: Labels,
  offered: readonly Offering[],
): Offering | undefined {
  const capacityType = statedCapacityType(labels) ?? 'on-demand';
  const alike = offered.filter(
    (each) => each.instanceType === labels[Label.instanceType] && each.capacityType === capacityType,
  );
  return alike.find(({ zone }) => zone === labels[Label.zone]) ?? alike[0];
}

/** Reads from a Node's labels what it was launched as. `pool` is the pool name in those labels. */
export function provenanceOf(
  { pools }: Pick<Fleet, 'pools'>,
  labels: Labels,
  pool: string | undefined,
): Provenance {
  return { pool, shape: offeringOfNode(labels, pools.get(pool ?? '')?.shapes.shapes ?? []) };
}

/** All that prices depend on, which is much less than a snapshot. */
type PricedParts = Pick<Fleet, 'pools' | 'overlays' | 'hosts' | 'claims'>;

interface Machine extends RunningMachine {
  readonly pool: string;
  readonly capacity: Resources;
  readonly priceUnknown?: boolean;
}

/** The fleet's prices. `charges` are keyed by the claim's name, or by `node/NAME` for a Node with no claim. */
export interface PricedFleet extends FleetPrices {
  readonly machines: readonly (RunningMachine & { readonly pool: string })[];
  /** What a pool's machines count for against its limits. */
  readonly spendOf: (pool: string) => Spend[];
}

/** What a machine that `pool` launched as `shape` costs at today's prices and overlays. */
export function presentTariff(
  { pools, overlays }: Pick<Fleet, 'pools' | 'overlays'>,
  pool: string,
  shape: PromisedNode,
): Pick<Machine, 'tariff' | 'priceUnknown'> {
  const offered = pools.get(pool)?.shapes;
  // A machine is still billed after its pool has stopped offering its type.
  const today = findShape(offered?.shapes ?? [], shape.id);
  const { listPrice, priceUnknown } = today ?? shape;
  const bare =
    listPrice === undefined || priceUnknown
      ? { price: machinePrice(today ?? shape), rates: [] }
      : tariff(listPrice, shape.capacityType, nodeEffects({}, shape, overlays.effectsOf));
  // A claim may not say what its disks cost. They are then taken to be like those of the pool's new nodes.
  const diskPrice = today ? today.diskPrice : (shape.diskPrice ?? offered?.shapes[0]?.diskPrice);
  return { tariff: withDisks(bare, diskPrice), priceUnknown };
}

/** A claim's tariff holds until its pool's shapes or the overlays change, and most passes over a fleet ask for it. */
const knownMachines = new WeakMap<ClaimRecord, { offered: unknown; overlays: unknown; machine: Machine }>();

function claimed({ pools, overlays }: PricedParts, claims: readonly ClaimRecord[]): Machine[] {
  return claims.map((claim) => {
    const { name, createdAt, pool, shape } = claim;
    const offered = pools.get(pool)?.shapes;
    const known = knownMachines.get(claim);
    if (known && known.offered === offered && known.overlays === overlays.compiled) return known.machine;
    const machine = {
      name,
      createdAt,
      pool,
      capacity: shape.capacity,
      ...presentTariff({ pools, overlays }, pool, shape),
    };
    knownMachines.set(claim, { offered, overlays: overlays.compiled, machine });
    return machine;
  });
}

/** Whether a live Node is one of Updraft's that has no claim yet, as after a reinstall of the CRDs. */
function awaitsAdoption({ claims }: PricedParts, { node, claim }: Host): boolean {
  if (claim || !node.ready || node.labels[Label.nodePool] === undefined) return false;
  // A launch that was cut short is counted through its own claim.
  const namesake = claims.find(({ name }) => name === node.labels[Label.nodeClaim]);
  return !namesake || Boolean(namesake.providerId);
}

/** Returns the machines that have no claim but still cost money: Nodes from files, and Nodes that await adoption. */
function unclaimed(fleet: PricedParts): Machine[] {
  return [...fleet.hosts.values()].flatMap((host) => {
    if (!host.provenance && !awaitsAdoption(fleet, host)) return [];
    const { name, labels, createdAt, allocatable, capacity } = host.node;
    const { pool, shape } = host.provenance ?? provenanceOf(fleet, labels, labels[Label.nodePool]);
    if (pool === undefined) return [];
    return {
      name: `node/${name}`,
      createdAt,
      pool,
      capacity: shape?.capacity ?? { ...allocatable, ...capacity },
      tariff: shape ?? { price: 0, rates: [] },
    };
  });
}

/** The fleet at today's prices and overlays. Commitments span pools, so give it every pool's claims. */
export function fleetPrices(fleet: PricedParts, claims: readonly ClaimRecord[]): PricedFleet {
  const machines = [...claimed(fleet, claims), ...unclaimed(fleet)];
  const prices = priceFleet(machines, fleet.overlays.compiled);
  const spendOf = (pool: string): Spend[] =>
    machines
      .filter((machine) => machine.pool === pool)
      .map(({ name, capacity, priceUnknown }) => ({
        capacity,
        priceUnknown,
        price: prices.charges.get(name)?.price ?? 0,
      }));
  return { ...prices, machines, spendOf };
}

export const pricesOf = perFleet((fleet) => fleetPrices(fleet, fleet.claims));

/** What a claim's machine costs today, in dollars an hour. */
export function priceOf(fleet: Fleet, { name }: ClaimRecord): number {
  return pricesOf(fleet).charges.get(name)?.price ?? 0;
}

/** A machine on the bill. One that awaits adoption has no claim, and one that is booting may have no host. */
export interface BilledMachine {
  readonly pool: string;
  readonly price: number;
  readonly claim: ClaimRecord | undefined;
  readonly host: Host | undefined;
}

export function billedMachines(fleet: PricedParts): BilledMachine[] {
  const { machines, charges } = fleetPrices(fleet, fleet.claims);
  const claims = new Map(fleet.claims.map((claim) => [claim.name, claim]));
  const hosts = new Map<string, Host>();
  for (const host of fleet.hosts.values()) hosts.set(host.claim?.name ?? `node/${host.node.name}`, host);
  return machines.map(({ name, pool }) => ({
    pool,
    price: charges.get(name)?.price ?? 0,
    claim: claims.get(name),
    host: hosts.get(name),
  }));
}
