import { isDeepStrictEqual } from 'node:util';
import { CLAIM_FINALIZER, type NodeClaim } from '../api/node-claim.ts';
import type { NodePool } from '../api/node-pool.ts';
import { storedShape, storedSlots } from '../capacity/claim-record.ts';
import { awaitedResources } from '../capacity/readiness.ts';
import { slotsFor } from '../capacity/reservations.ts';
import { awaitedFor } from '../fleet/device-fit.ts';
import type { Fleet } from '../fleet/fleet.ts';
import { assignmentOf, type StateNode } from '../fleet/state-nodes.ts';
import { parseDuration } from '../model/duration.ts';
import { Label } from '../model/labels.ts';
import { formatResources, sum } from '../model/resources.ts';
import type { NamedShape, Plan, PlannedNode } from '../planner/types.ts';
import type { Commitment, NodeToLaunch } from './command.ts';

export function claimFor(name: string, { spec }: NodePool, node: NodeToLaunch, now: number): NodeClaim {
  const { shape } = node;
  const pods = node.pods.map((pod) => pod.shape);
  const { kind, name: className } = spec.template.spec.nodeClassRef;
  return {
    metadata: { name, labels: { [Label.nodePool]: shape.pool }, finalizers: [CLAIM_FINALIZER] },
    spec: {
      nodePool: shape.pool,
      nodeClassRef: { kind, name: className },
      shape: storedShape({ ...shape, price: node.hourlyPrice }),
      poolLabels: spec.template.metadata.labels,
      fallbacks: node.fallbacks.map(({ id }) => id),
      gang: node.gang,
      attempt: 0,
      slots: storedSlots(slotsFor(pods)),
      slotsChangedAt: new Date(now).toISOString(),
      daemonRequests: formatResources(node.daemonRequests),
      awaited: node.awaited ?? awaitedResources(shape, sum(pods.map(({ requests }) => requests))),
      deadline: new Date(now + parseDuration(spec.initializationTimeout)).toISOString(),
    },
  };
}

/**
 * Reserves slots for the pods assigned to a node, and for `added`. Slots that no pod took are dropped, since their
 * room was given away.
 */
function reserve(
  fleet: Fleet,
  { claim, host, assigned }: StateNode,
  added: readonly NamedShape[],
): Commitment[] {
  if (!claim) return [];
  const shapes = [...assigned, ...added].map(({ shape }) => shape);
  const slots = slotsFor(shapes, host?.pods);
  // Each write brings another pass, so a pod that is planned here but cannot be assigned would make a loop.
  if (isDeepStrictEqual(storedSlots(slots), storedSlots(claim.slots))) return [];
  const awaited = awaitedFor(fleet, claim.shape, shapes);
  return [{ kind: 'reserve', claim, slots, awaited }];
}

/** The claims and slots that carry out a plan. The nodes named in `changed` get new slots even if it adds no pod to them. */
export function commitmentsFor(
  fleet: Fleet,
  plan: Plan,
  nodes: readonly StateNode[] = assignmentOf(fleet).nodes,
  changed: ReadonlySet<string> = new Set(),
): Commitment[] {
  const added = new Map(plan.existing.map(({ name, pods }) => [name, pods]));
  const withAwaited = (node: PlannedNode): NodeToLaunch =>
    fleet.dra
      ? {
          ...node,
          awaited: awaitedFor(
            fleet,
            node.shape,
            node.pods.map(({ shape }) => shape),
          ),
        }
      : node;
  return [
    ...[...fleet.pools.values()].flatMap(({ name, pool }): Commitment[] => {
      const own = plan.nodes.filter(({ shape }) => shape.pool === name).map(withAwaited);
      return own.length > 0 ? [{ kind: 'launch', pool, nodes: own }] : [];
    }),
    ...nodes.flatMap((each) => {
      const pods = added.get(each.node.name);
      return pods || changed.has(each.node.name) ? reserve(fleet, each, pods ?? []) : [];
    }),
  ];
}
