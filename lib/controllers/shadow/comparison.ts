import { isFixed, type NodePool } from '../../api/node-pool.ts';
import { claimRecord, type ClaimRecord } from '../../capacity/claim-record.ts';
import { claimFor } from '../../decisions/launch.ts';
import type { StateNode } from '../../fleet/state-nodes.ts';
import { inScope, needsNode, type PodRecord, type Scope } from '../../model/pod-record.ts';
import { sum } from '../../model/resources.ts';
import type { NamedShape, Plan, PlannedNode } from '../../planner/types.ts';
import { timestamp } from '../../runtime/clock.ts';
import type { Uses } from '../services.ts';
import { billFor, observedPurchase, plannedPurchase, type ShadowPurchase } from './purchases.ts';
import type { ListedNode, ShadowReport, Side } from './report.ts';

export type Observer = Uses<'cluster' | 'clock' | 'logger'> & { readonly scope: Scope };

const side = (nodes: readonly ListedNode[], countSinceStart: number): Side => ({
  ...billFor(nodes),
  countSinceStart,
  nodes,
});

/**
 * Two fleets for the same pods: the nodes that Updraft would have launched, and the Nodes that came up and
 * took those pods. It holds nothing of a pod or a Node that is gone.
 */
export class Comparison {
  readonly #observer: Observer;
  readonly #since: number;
  readonly #wouldBe = new Map<string, WouldBeNode>();
  readonly #bought = new Map<string, { readonly uid: string; readonly purchase: ShadowPurchase }>();
  /** By uid, the round in which each pod was given a would-be node, and each Node was first seen Ready. */
  readonly #plannedIn = new Map<string, number>();
  #readyIn = new Map<string, number>();
  #round = 0;
  #unplaced: Plan['unplaced'] = [];
  readonly #counts = { updraft: 0, cluster: 0 };

  constructor(observer: Observer) {
    this.#observer = observer;
    this.#since = observer.clock.now();
  }

  get wouldBe(): WouldBeNode[] {
    return [...this.#wouldBe.values()];
  }

  /** Whether another autoscaler bought this Node, which would not exist had Updraft been in charge. */
  wasBought(nodeName: string): boolean {
    return this.#bought.has(nodeName);
  }

  /** Follows what the cluster has done since the last call. */
  observe(): void {
    const { cluster, logger } = this.#observer;
    const { nodes, pods } = cluster.caches;
    const round = ++this.#round;
    this.#readyIn = new Map(
      nodes.values().flatMap(({ uid, ready }) => {
        const first = this.#readyIn.get(uid) ?? (ready ? round : undefined);
        return first === undefined ? [] : [[uid, first]];
      }),
    );
    for (const [name, { uid }] of this.#bought) if (nodes.get(name)?.uid !== uid) this.#bought.delete(name);

    const tracked = this.wouldBe.flatMap((node) => [...node.pods.values()].map((pod) => ({ node, pod })));
    for (const { pod } of tracked) {
      const present = pods.get(pod.id);
      if (present?.uid === pod.uid) this.#noteNodeOf(present);
    }
    for (const { node, pod } of tracked) {
      const present = pods.get(pod.id);
      const { nodeName = '' } = present ?? {};
      const foundOldRoom = nodes.get(nodeName) && !this.#bought.has(nodeName);
      if (present?.uid === pod.uid && !present.deletedAt && !foundOldRoom) continue;
      node.pods.delete(pod.uid);
      this.#plannedIn.delete(pod.uid);
      const pool = cluster.pools.get(node.claim.pool)?.pool;
      if (node.pods.size > 0 || (pool && isFixed(pool))) continue;
      this.#wouldBe.delete(node.claim.name);
      logger.info({ node: node.claim.name }, 'would have removed an empty node');
    }
  }

  /**
   * Returns the pods that have no would-be node. That includes pods that went straight to a bought Node, since they
   * would have needed room too.
   */
  demand(): PodRecord[] {
    const { cluster, scope } = this.#observer;
    return [
      ...cluster.hosts.unboundPods().filter((pod) => needsNode(pod, scope)),
      ...[...this.#bought.keys()].flatMap((name) => this.#workOn(name)),
    ].filter(({ uid }) => !this.#plannedIn.has(uid));
  }

  buy(planned: PlannedNode): WouldBeNode | undefined {
    const { cluster, clock, logger } = this.#observer;
    const state = cluster.pools.get(planned.shape.pool);
    if (!state) return undefined;
    const name = `shadow:${state.name}-${++this.#counts.updraft}`;
    const node = wouldBeNode(name, state.pool, planned, clock.now());
    this.#wouldBe.set(name, node);
    const fields = { node: name, pool: state.name, ...node.purchase, pods: planned.pods.length };
    logger.info(fields, 'would have bought a node');
    return node;
  }

  /** Gives up a would-be node that its pool no longer keeps. Its pods are planned again. */
  remove({ claim, pods }: WouldBeNode): void {
    for (const uid of pods.keys()) this.#plannedIn.delete(uid);
    this.#wouldBe.delete(claim.name);
    this.#observer.logger.info({ node: claim.name }, 'would have removed a node');
  }

  /** Takes in a plan for `pods`. */
  record(plan: Pick<Plan, 'nodes' | 'existing' | 'unplaced'>, pods: readonly PodRecord[]): void {
    const { logger } = this.#observer;
    const byId = new Map(pods.map((pod) => [pod.id, pod]));
    const assign = (node: WouldBeNode, planned: readonly NamedShape[]): void => {
      for (const pod of planned.flatMap(({ id }) => byId.get(id) ?? [])) {
        node.pods.set(pod.uid, pod);
        this.#plannedIn.set(pod.uid, this.#round);
      }
    };
    for (const planned of plan.nodes) {
      const node = this.buy(planned);
      if (node) assign(node, planned.pods);
    }
    for (const { name, pods: planned } of plan.existing) {
      const node = this.#wouldBe.get(name);
      if (node) assign(node, planned);
    }
    const told = new Set(this.#unplaced.map(({ pod }) => pod.id));
    const untold = plan.unplaced.filter(({ pod }) => !told.has(pod.id));
    const [first] = untold;
    if (first) {
      const fields = { pods: untold.length, pod: first.pod.id, reason: first.reason };
      logger.info(fields, 'would have left pods pending');
    }
    this.#unplaced = plan.unplaced;
  }

  report(): ShadowReport {
    const { cluster } = this.#observer;
    const ids = (pods: Iterable<PodRecord>): string[] => [...pods].map(({ id }) => id);
    const wouldBe = this.wouldBe.map(({ claim, purchase, pods }) => ({
      name: claim.name,
      pool: claim.pool,
      ...purchase,
      pods: ids(pods.values()),
    }));
    const bought = [...this.#bought].map(([name, { purchase }]) => ({
      name,
      ...purchase,
      pods: ids(this.#workOn(name)),
    }));
    const isPending = (id: string): boolean => cluster.caches.pods.get(id)?.nodeName === undefined;
    return {
      since: timestamp(this.#since),
      fresh: cluster.fresh,
      updraft: side(wouldBe, this.#counts.updraft),
      cluster: side(bought, this.#counts.cluster),
      stillPending: wouldBe.flatMap(({ pods }) => pods).filter(isPending).length,
      unplaced: this.#unplaced.map(({ pod, reason }) => ({ pod: pod.id, reason })),
    };
  }

  #workOn(nodeName: string): PodRecord[] {
    const { cluster, scope } = this.#observer;
    return (cluster.hosts.get(nodeName)?.pods ?? []).filter(
      ({ role, deletedAt, shape }) => role === 'workload' && !deletedAt && inScope(shape, scope),
    );
  }

  /** A Node was bought for a pod if it took the pod, and had not been Ready when the pod was planned. */
  #noteNodeOf(pod: PodRecord): void {
    const { cluster, logger } = this.#observer;
    const node = cluster.caches.nodes.get(pod.nodeName ?? '');
    if (!node || this.#bought.has(node.name)) return;
    if ((this.#readyIn.get(node.uid) ?? Infinity) <= (this.#plannedIn.get(pod.uid) ?? 0)) return;
    const catalog = cluster.pools
      .all()
      .flatMap(({ classState }) => (classState.kind === 'ready' ? classState.instanceTypes : []));
    const purchase = observedPurchase(node.labels, catalog);
    this.#bought.set(node.name, { uid: node.uid, purchase });
    this.#counts.cluster++;
    logger.info({ node: node.name, ...purchase }, 'the cluster bought a node');
  }
}

/** A node that the worker would have launched. */
export interface WouldBeNode {
  /** This claim is never written to the cluster. It counts against limits and commitments as a real one does. */
  readonly claim: ClaimRecord;
  readonly purchase: ShadowPurchase;
  /** By uid. */
  readonly pods: Map<string, PodRecord>;
}

function wouldBeNode(name: string, pool: NodePool, node: PlannedNode, now: number): WouldBeNode {
  const claim = { ...claimRecord(claimFor(name, pool, node, now)), createdAt: now, gang: undefined };
  return { claim, purchase: plannedPurchase(node.shape), pods: new Map() };
}

export function stateNodeOf({ claim, pods }: WouldBeNode): StateNode {
  const { labels, taints, allocatable } = claim.shape;
  const assigned = [...pods.values()];
  const residents = assigned.map(({ shape }) => shape);
  const used = sum([claim.daemonRequests, ...residents.map(({ requests }) => requests)]);
  return {
    node: { name: claim.name, state: 'booting', labels, taints, allocatable, used, residents },
    claim,
    host: undefined,
    assigned,
  };
}
