// Asks the planner for a fixed pool's nodes. Each is planned for a stand-in pod that requests nothing and shares no
// node, so limits, stock, commitments, spot's spread and fallbacks hold just as they do for any other launch.
import { afterCharges } from '../capacity/prices.ts';
import { afterDrawing } from '../capacity/stock.ts';
import { usesDevices } from '../model/device-claims.ts';
import { roundPrice } from '../model/money.ts';
import { podShape } from '../model/pod-shape.ts';
import { runsDaemon } from '../planner/daemons.ts';
import { plan } from '../planner/plan.ts';
import type { KnownNode, Plan, PlannedNode, Pool, Snapshot } from '../planner/types.ts';
import type { Fleet } from './fleet.ts';
import { poolStandings } from './pools.ts';
import { replicaCounts } from './replicas.ts';

/** The stand-ins conflict by a host port, which is one that no DaemonSet is likely to have. */
const STAND_IN = podShape({
  spec: {
    containers: [{ name: 'node', ports: [{ containerPort: 1, hostPort: 1, protocol: 'SCTP' }] }],
    tolerations: [{ operator: 'Exists' }],
  },
});

/** The planner's input for the `count` cheapest nodes of a pool. */
export function snapshotForNodes({ daemonSets }: Fleet, pool: Pool, count: number): Snapshot {
  const pods = Array.from({ length: count }, (_, at) => ({ id: `${pool.name}/${at}`, shape: STAND_IN }));
  return { pods, daemonSets, nodes: [], pools: [pool] };
}

export interface FixedNodes {
  readonly nodes: readonly PlannedNode[];
  /** Why they are fewer than were asked for, in a sentence that starts with the pool's name. */
  readonly obstacle: string | undefined;
}

/** Reads the plan for a `snapshotForNodes`. */
export function fixedNodesOf({ nodes, unplaced }: Plan): FixedNodes {
  return { nodes: nodes.map((node) => ({ ...node, pods: [] })), obstacle: unplaced[0]?.reason };
}

/** Commitments and stock are shared, so the nodes of any pool draw on them. */
function afterLaunching(pool: Pool, nodes: readonly PlannedNode[]): Pool {
  const charges = nodes.map(({ shape, hourlyPrice: price, commitment }) => ({ ...shape, price, commitment }));
  return {
    ...pool,
    commitments: afterCharges(pool.commitments, charges),
    stock: afterDrawing(pool.stock, nodes),
  };
}

function bootingNode({ dra }: Fleet, snapshot: Snapshot, name: string, planned: PlannedNode): KnownNode {
  const { labels, taints, allocatable, attachLimits, devices: all } = planned.shape;
  const node = { name, labels, taints, allocatable, attachLimits, used: planned.daemonRequests };
  const awaited = snapshot.daemonSets
    .map(({ shape }) => shape)
    .filter((shape) => dra && usesDevices(shape, dra.served) && runsDaemon(node, shape));
  const devices = snapshot.deviceClaims && all ? { all, inUse: [], awaited } : undefined;
  return { ...node, state: 'booting', residents: [], devices };
}

export interface WithFixedNodes {
  /** The nodes that fixed pools lack are among its nodes, as if they were booting. */
  readonly snapshot: Snapshot;
  /** Makes a plan for that snapshot one that launches those nodes too. */
  readonly complete: (planned: Plan) => Plan;
}

/** For a fleet that no worker runs on, such as one from files. */
export function withFixedNodes(fleet: Fleet, snapshot: Snapshot): WithFixedNodes {
  const added = new Map<string, PlannedNode>();
  const warnings: string[] = [];
  for (const pool of replicaCounts(fleet).size > 0 ? poolStandings(fleet) : []) {
    const { wanted = 0, present = 0 } = replicaCounts(fleet).get(pool.name) ?? {};
    if (present > wanted)
      warnings.push(`pool ${pool.name} has ${present} nodes, and would scale down to ${wanted}`);
    if (present >= wanted) continue;
    const question = snapshotForNodes(fleet, afterLaunching(pool, [...added.values()]), wanted - present);
    const { nodes, obstacle } = fixedNodesOf(plan(question, { bound: false }));
    for (const [at, node] of nodes.entries()) added.set(`${pool.name}-new-${at + 1}`, node);
    if (obstacle)
      warnings.push(`only ${present + nodes.length} of ${wanted} replicas can be had in ${obstacle}`);
  }
  const booting = [...added].map(([name, node]) => bootingNode(fleet, snapshot, name, node));
  const cost = [...added.values()].reduce((total, { hourlyPrice }) => total + hourlyPrice, 0);
  const pools = snapshot.pools.map((pool) => afterLaunching(pool, [...added.values()]));
  return {
    snapshot: added.size > 0 ? { ...snapshot, pools, nodes: [...snapshot.nodes, ...booting] } : snapshot,
    complete(planned) {
      const pods = new Map(planned.existing.map((each) => [each.name, each.pods]));
      return {
        ...planned,
        nodes: [
          ...[...added].map(([name, node]) => ({ ...node, pods: pods.get(name) ?? [] })),
          ...planned.nodes,
        ],
        existing: planned.existing.filter(({ name }) => !added.has(name)),
        hourlyCost: roundPrice(planned.hourlyCost + cost),
        lowerBound: roundPrice(planned.lowerBound + cost),
        warnings: [...warnings, ...planned.warnings],
      };
    },
  };
}
