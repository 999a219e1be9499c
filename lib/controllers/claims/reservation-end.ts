// When an ordinary reservation expires or is cancelled, its machines run on at the on-demand price.
import { storedShape, type ClaimRecord } from '../../capacity/claim-record.ts';
import { findType, type ResolvedClass } from '../../capacity/instance-type.ts';
import { describeOffering, type PromisedNode } from '../../capacity/node-shape.ts';
import { standInPrice } from '../../capacity/prices.ts';
import type { Fleet } from '../../fleet/fleet.ts';
import { presentTariff } from '../../fleet/prices.ts';
import { Nodes } from '../../kube/builtin-types.ts';
import { claimTarget } from '../../model/event.ts';
import { canonicalKey, Label, type Labels } from '../../model/labels.ts';
import type { Machine } from '../../providers/provider.ts';
import { updateSpec, type Writer } from '../writes.ts';

const RESERVATION_LABELS = new Set<string>([
  Label.reservationId,
  Label.reservationType,
  Label.reservationInterruptible,
]);

/** The changes, as in a merge patch, that make these labels an on-demand node's, under whichever keys they have. */
function relabelling(labels: Labels): Record<string, string | null> {
  const changes: Record<string, string | null> = {};
  for (const [key, value] of Object.entries(labels)) {
    if (RESERVATION_LABELS.has(canonicalKey(key))) changes[key] = null;
    else if (canonicalKey(key) === Label.capacityType && value === 'reserved') changes[key] = 'on-demand';
  }
  return changes;
}

/** The same machine on demand, at its class's price. Its pool need not offer that. */
function onDemandShape(fleet: Fleet, { pool, shape }: ClaimRecord, resolved: ResolvedClass): PromisedNode {
  const { instanceType: name, capacity } = shape;
  const type = findType(resolved, shape) ?? { name, capacity, labels: {}, overhead: {}, offerings: [] };
  const offering = type.offerings.find(
    ({ zone, capacityType, priceUnknown }) =>
      zone === shape.zone && capacityType === 'on-demand' && !priceUnknown,
  );
  const labels = Object.entries({ ...shape.labels, ...relabelling(shape.labels) });
  const reservation = shape.labels[Label.reservationId];
  const repriced: PromisedNode = {
    ...shape,
    id: shape.id.replace(reservation ? `/reserved/${reservation}` : '/reserved', '/on-demand'),
    capacityType: 'on-demand',
    labels: Object.fromEntries(labels.flatMap(([key, value]) => (value === null ? [] : [[key, value]]))),
    listPrice: offering?.price ?? standInPrice(type, resolved.instanceTypes),
    priceUnknown: offering ? undefined : true,
  };
  const price = (repriced.listPrice ?? 0) + (shape.diskPrice ?? 0);
  return { ...repriced, price: presentTariff(fleet, pool, { ...repriced, price }).tariff.price };
}

/** Reprices the claim of a machine that has left its reservation, and relabels its Node. Either may be done already. */
export async function followReservationEnd(
  deps: Writer,
  claim: ClaimRecord,
  machine: Machine,
): Promise<void> {
  const { client, cluster, events } = deps;
  if (machine.capacityType !== 'on-demand' || !claim.registered || claim.deletedAt) return;
  if (claim.shape.capacityType === 'reserved') {
    const classState = cluster.nodeClasses.get(claim.nodeClassRef);
    if (classState.kind !== 'ready') return;
    const shape = onDemandShape(cluster.snapshot('all'), claim, classState);
    await updateSpec(deps, claim, { shape: storedShape(shape) }, 'unchecked');
    const message = `Its reservation has ended, so it is now ${describeOffering(shape)}.`;
    events.record(claimTarget(claim), { type: 'Warning', reason: 'ReservationEnded', message });
  }
  const node = cluster.hosts.hostOf(claim)?.node;
  if (node?.labels[Label.capacityType] !== 'reserved') return;
  const patch = { metadata: { uid: node.uid, labels: relabelling(node.labels) } };
  cluster.caches.nodes.observe(await client.patch(Nodes, node, patch));
}
