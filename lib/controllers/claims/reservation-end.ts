// A reserved claim follows its machine. When an ordinary reservation expires or is cancelled, its machines run on at the on-demand price.
import type { NodePool } from '../../api/node-pool.ts';
import { storedShape, type ClaimRecord } from '../../capacity/claim-record.ts';
import { findType, type ResolvedClass } from '../../capacity/instance-type.ts';
import { describeOffering, type PromisedNode } from '../../capacity/node-shape.ts';
import { standInPrice } from '../../capacity/prices.ts';
import type { Fleet } from '../../fleet/fleet.ts';
import { presentTariff } from '../../fleet/prices.ts';
import { predatesTwins, relabeledTo } from '../../fleet/relabeling.ts';
import { isConflict } from '../../kube/errors.ts';
import { claimTarget } from '../../model/event.ts';
import { canonicalKey, Label, RESERVATION_LABELS, type Labels } from '../../model/labels.ts';
import type { Machine } from '../../providers/provider.ts';
import { updateSpec, type Writer } from '../writes.ts';

/** The labels of the same node on demand, under whichever keys it has them. */
function onDemandLabels(labels: Labels): Labels {
  return Object.fromEntries(
    Object.entries(labels)
      .filter(([key]) => !RESERVATION_LABELS.includes(canonicalKey(key)))
      .map(([key, value]) => [key, canonicalKey(key) === Label.capacityType ? 'on-demand' : value]),
  );
}

/** The same machine on demand, at its class's price. Its pool need not offer that. */
function onDemandShape(fleet: Fleet, { pool, shape }: ClaimRecord, resolved: ResolvedClass): PromisedNode {
  const { instanceType: name, capacity } = shape;
  const type = findType(resolved, shape) ?? { name, capacity, labels: {}, overhead: {}, offerings: [] };
  const offering = type.offerings.find(
    ({ zone, capacityType, priceUnknown }) =>
      zone === shape.zone && capacityType === 'on-demand' && !priceUnknown,
  );
  const reservation = shape.labels[Label.reservationId];
  const repriced: PromisedNode = {
    ...shape,
    id: shape.id.replace(reservation ? `/reserved/${reservation}` : '/reserved', '/on-demand'),
    capacityType: 'on-demand',
    labels: onDemandLabels(shape.labels),
    listPrice: offering?.price ?? standInPrice(type, resolved.instanceTypes),
    priceUnknown: offering ? undefined : true,
  };
  const price = (repriced.listPrice ?? 0) + (shape.diskPrice ?? 0);
  return { ...repriced, price: presentTariff(fleet, pool, { ...repriced, price }).tariff.price };
}

/**
 * Reprices and relabels the claim of a machine that has left its reservation. If that was before this version ever saw
 * the machine in it, the node does not drift, since an upgrade replaces no node.
 */
async function leaveReservation(deps: Writer, claim: ClaimRecord, pool: NodePool | undefined): Promise<void> {
  const { cluster, events } = deps;
  const classState = cluster.nodeClasses.get(claim.nodeClassRef);
  if (classState.kind !== 'ready') return;
  const shape = onDemandShape(cluster.snapshot('all'), claim, classState);
  const isOldNews = pool && predatesTwins(claim) && !claim.shape.labels[Label.reservationId];
  await updateSpec(deps, claim, {
    shape: storedShape(shape),
    ...(isOldNews && { relabeled: relabeledTo(shape.labels, claim, pool) }),
  });
  const message = `Its reservation has ended, so it is now ${describeOffering(shape)}.`;
  events.record(claimTarget(claim), { type: 'Warning', reason: 'ReservationEnded', message });
}

/** Gives a claim that names no reservation the labels of the one that its machine is in. */
async function nameReservation(
  deps: Writer,
  claim: ClaimRecord,
  pool: NodePool | undefined,
  { reservation }: Machine,
): Promise<void> {
  const { shape } = claim;
  const name = reservation?.[Label.reservationId];
  if (!name || !pool || shape.labels[Label.reservationId]) return;
  const labels = { ...reservation, ...shape.labels };
  await updateSpec(deps, claim, {
    shape: storedShape({ ...shape, id: shape.id.replace('/reserved', `/reserved/${name}`), labels }),
    relabeled: relabeledTo(labels, claim, pool),
  });
}

/** The Node's labels follow the claim's. A claim that has just changed is left for the next list. */
export async function followReservation(deps: Writer, claim: ClaimRecord, machine: Machine): Promise<void> {
  // A stopped machine is in no reservation either.
  if (claim.shape.capacityType !== 'reserved' || machine.stopped || !claim.registered || claim.deletedAt)
    return;
  const pool = deps.cluster.caches.pools.get(claim.pool)?.valid;
  try {
    if (machine.capacityType === 'on-demand') await leaveReservation(deps, claim, pool);
    else await nameReservation(deps, claim, pool, machine);
  } catch (error) {
    if (!isConflict(error)) throw error;
  }
}
