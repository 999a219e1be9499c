// Consolidation judges claims, and a dump has only Nodes. This builds the fleet in which Updraft had launched them.
import { claimRecord, storedShape, type ClaimRecord } from '../../capacity/claim-record.ts';
import type { PromisedNode } from '../../capacity/node-shape.ts';
import { overlayEffects } from '../../capacity/overlay-effects.ts';
import type { Fleet } from '../../fleet/fleet.ts';
import { Host, workloadsOf } from '../../fleet/host.ts';
import type { PoolState } from '../../fleet/pools.ts';
import { nodePricer, unrestricted } from '../../manifests/node-prices.ts';
import { daemonPod } from '../../manifests/pods.ts';
import type { Warn } from '../../manifests/problems.ts';
import { digest } from '../../model/digest.ts';
import { Label } from '../../model/labels.ts';
import { someOf } from '../../model/messages.ts';
import { nodeRecord, type NodeRecord } from '../../model/node-record.ts';
import type { PodRecord } from '../../model/pod-record.ts';
import { runsDaemon } from '../../planner/daemons.ts';
import type { NamedShape, PlannedNode } from '../../planner/types.ts';
import type { PlanReport } from '../../report/plan-report.ts';

const CONTROL_PLANE_KEYS = ['node-role.kubernetes.io/control-plane', 'node-role.kubernetes.io/master'];

/** A fleet in which every Node has a claim of the same name. */
export interface AdoptedFleet {
  readonly fleet: Fleet;
  /** The nodes that count against no pool's limits. */
  readonly foreign: ReadonlySet<string>;
  /** Why each of these nodes stays, even if it is empty. */
  readonly pinned: ReadonlyMap<string, string>;
  /** Why each of these nodes has no price. */
  readonly unpriced: ReadonlyMap<string, string>;
}

function settledClaim(
  node: NodeRecord,
  { name: pool, pool: { spec } }: PoolState,
  shape: PromisedNode,
): ClaimRecord {
  const { name, createdAt } = node;
  const claim = claimRecord({
    metadata: { name, uid: name },
    spec: {
      nodePool: pool,
      nodeClassRef: spec.template.spec.nodeClassRef,
      shape: storedShape(shape),
      fallbacks: [],
      attempt: 0,
      slots: [],
      daemonRequests: {},
      awaited: [],
      deadline: new Date(0).toISOString(),
    },
  });
  return { ...claim, createdAt, registered: true, initializedAt: 0 };
}

/** The host that a planned node becomes once it is up, with its DaemonSets' pods and with `pods`. */
export function launchedHost(
  fleet: Fleet,
  name: string,
  { shape }: PlannedNode,
  pods: readonly PodRecord[],
): Host {
  const pool = fleet.pools.get(shape.pool);
  if (!pool) throw new Error(`pool ${shape.pool} is not in the fleet`);
  const node = {
    ...nodeRecord({ metadata: { name, labels: { ...shape.labels, [Label.hostname]: name } } }),
    taints: shape.taints,
    capacity: shape.capacity,
    allocatable: shape.allocatable,
    ready: true,
    createdAt: fleet.now,
  };
  const daemons = fleet.daemonSets.filter((each) => runsDaemon(shape, each.shape)).map(daemonPod);
  // The shape's figures have the overlays in them already.
  const host = [...daemons, ...pods.map((pod) => boundTo(name, pod))];
  return new Host(node, settledClaim(node, pool, shape), host, overlayEffects([]));
}

const boundTo = (nodeName: string, pod: PodRecord): PodRecord => ({
  ...pod,
  nodeName,
  state: 'bound',
  ready: true,
});

export function withPods(host: Host, pods: readonly PodRecord[]): Host {
  const all = [...host.pods, ...pods.map((pod) => boundTo(host.node.name, pod))];
  return new Host(host.node, host.claim, all, () => host.effects, undefined, host.devices);
}

export function withHosts(fleet: Fleet, hosts: readonly Host[]): Fleet {
  return {
    ...fleet,
    hosts: new Map(hosts.map((host) => [host.node.name, host])),
    claims: hosts.flatMap(({ claim }) => claim ?? []),
  };
}

/**
 * The answer is where consolidation ends, so budgets that only pace it are dropped, and one that always forbids it is
 * kept. No node is taken to have drifted or expired, since replacing those is no saving.
 */
function timeless(state: PoolState): PoolState {
  const { spec, ...pool } = unrestricted(state.pool);
  const budgets = spec.disruption.budgets.filter(
    ({ nodes, schedule }) => schedule === undefined && parseInt(String(nodes)) === 0,
  );
  const template = { ...spec.template, spec: { ...spec.template.spec, expireAfter: 'Never' } };
  return {
    ...state,
    pool: { ...pool, spec: { ...spec, template, disruption: { ...spec.disruption, budgets } } },
    shapes: { ...state.shapes, excluded: [] },
  };
}

/** A new node would run the DaemonSets that the input lacks, too. One pod of each stands in for its template. */
function allDaemonSets({ hosts, daemonSets }: Fleet, warn: Warn): NamedShape[] {
  const known = new Map(daemonSets.map((each) => [each.id, each]));
  for (const { role, owner, shape } of [...hosts.values()].flatMap(({ pods }) => pods)) {
    const id = `${shape.namespace}/${owner?.name}`;
    if (role !== 'daemon' || known.has(id)) continue;
    // Its controller pins each pod to one node by name.
    const nodeTerms = shape.nodeTerms.map(({ labels }) => ({ labels, fields: [] }));
    known.set(id, { id, shape: { ...shape, nodeTerms, key: digest([shape.key, nodeTerms]) } });
  }
  const inferred = [...known.keys()].slice(daemonSets.length);
  if (inferred.length > 0)
    warn(`these DaemonSets are not in the input, so their pods stand in for them: ${someOf(inferred)}`);
  return [...known.values()];
}

/**
 * Updraft never evicts a pod with no owner for a saving. But where no pod has an owner or a uid, the pods were written
 * by hand and the owners left out, so each is given one.
 */
function ownerFiller({ hosts }: Fleet, warn: Warn): (pod: PodRecord) => PodRecord {
  const pods = [...hosts.values()].flatMap(workloadsOf);
  if (pods.length === 0 || pods.some(({ uid, owner }) => uid || owner)) return (pod) => pod;
  warn(
    'no running pod has an owner or a uid, so the repack takes them for replicas that were written by hand. In a cluster, Updraft never evicts a pod with no owner to save money',
  );
  return (pod) => ({ ...pod, owner: pod.owner ?? { kind: 'Pod', name: pod.name } });
}

function whyPinned({ labels, taints, deleting, ready }: NodeRecord): string | undefined {
  if (CONTROL_PLANE_KEYS.some((key) => key in labels || taints.some((taint) => taint.key === key)))
    return 'it is part of the control plane';
  if (deleting) return 'it is being deleted already';
  return ready ? undefined : 'it is not Ready';
}

/** The input's fleet once `plan` has been carried out. The nodes that the plan uses are pinned, so that both hold. */
export function adoptFleet(input: Fleet, plan: PlanReport, warn: Warn): AdoptedFleet {
  const fleet = {
    ...input,
    pools: new Map([...input.pools].map(([name, state]) => [name, timeless(state)])),
    daemonSets: allDaemonSets(input, warn),
  };
  const [price, withOwner] = [nodePricer(input, warn), ownerFiller(input, warn)];
  const waiting = new Map(input.unbound.map((pod) => [pod.id, pod]));
  const take = (planned: readonly NamedShape[]): PodRecord[] =>
    planned.flatMap(({ id }) => {
      const pod = waiting.get(id);
      waiting.delete(id);
      return pod ?? [];
    });
  const gains = new Map(plan.existing.map(({ name, pods }) => [name, take(pods)]));
  const [foreign, pinned, unpriced] = [
    new Set<string>(),
    new Map<string, string>(),
    new Map<string, string>(),
  ];

  const hosts = [...input.hosts.values()].map((host) => {
    const { shape, pool, isMember, whyUnpriced } = price(host.node);
    const { name, labels } = host.node;
    const gained = gains.get(name);
    const why = whyPinned(host.node) ?? (gained && 'the plan puts pending pods on it');
    if (why) pinned.set(name, why);
    if (whyUnpriced) unpriced.set(name, whyUnpriced);
    if (!isMember) foreign.add(name);
    const node = isMember ? { ...host.node, labels: { ...labels, [Label.nodePool]: pool.name } } : host.node;
    const claim = settledClaim(node, pool, shape);
    return withPods(
      new Host(node, claim, host.pods.map(withOwner), () => host.effects, undefined, host.devices),
      gained ?? [],
    );
  });
  for (const planned of plan.nodes) {
    const { node, claim, pods, effects } = launchedHost(fleet, planned.name, planned, take(planned.pods));
    // It takes no moved pod, so that the plan's figures for it stay true.
    hosts.push(new Host(node, claim && { ...claim, closed: true }, pods, () => effects));
    pinned.set(planned.name, 'the plan launches it');
  }
  const unbound = [...waiting.values()];
  return { fleet: withHosts({ ...fleet, unbound, pending: [] }, hosts), foreign, pinned, unpriced };
}
