import { Counter, Gauge, Histogram, Registry } from 'prom-client';
import { Listeners } from './listeners.ts';

const SECONDS = [0.005, 0.025, 0.1, 0.3, 1, 3, 10, 30, 60, 120, 300, 900];

/** The worker's metrics, in a registry to which the routes add their own. */
export class Metrics {
  readonly registry = new Registry();
  readonly #poolGauges: Gauge[] = [];

  readonly leader = this.#gauge('leader', 'Whether this replica runs the controllers.');
  readonly pendingPods = this.#gauge(
    'pending_pods',
    'Unschedulable pods in scope, by whether a node is coming.',
    ['state'],
  );
  readonly poolNodes = this.#poolGauge('nodes', 'Machines of a pool, launches in flight included.');
  readonly poolCost = this.#poolGauge('hourly_cost', 'What a pool costs, in dollars an hour.');
  readonly poolLimit = this.#poolGauge('limit', 'Each limit of a pool.', ['resource']);
  readonly poolUsage = this.#poolGauge('usage', 'What a pool has of each resource that it limits.', [
    'resource',
  ]);
  readonly outdatedNodes = this.#poolGauge('outdated_nodes', 'Nodes that are to be replaced.');
  readonly replacingNodes = this.#poolGauge('replacing_nodes', 'Outdated nodes whose replacement has begun.');
  readonly drainingNodes = this.#poolGauge('draining_nodes', 'Nodes that are being drained or ended.');
  readonly blockedDrains = this.#poolGauge('blocked_drains', 'Drains that are blocked.', ['cause']);
  readonly trippedBreakers = this.#poolGauge('tripped_breakers', 'Breakers that have tripped.', ['kind']);
  readonly pausedSince = this.#poolGauge('paused_timestamp_seconds', 'When a pause began.', ['what']);
  readonly rollBlockedSince = this.#poolGauge(
    'roll_blocked_timestamp_seconds',
    'Since when a roll has made no progress.',
    ['reason'],
  );
  readonly drainBlockedSince = this.#poolGauge(
    'drain_blocked_timestamp_seconds',
    'Since when the oldest blocked drain has been blocked.',
    ['cause'],
  );
  readonly evictions = this.#counter('evictions_total', 'Calls to evict a pod.', ['outcome']);
  /** Fires just before `dollars` is read. */
  readonly scraping = new Listeners();
  readonly dollars = new Counter({
    name: 'updraft_cost_dollars_total',
    help: 'Dollars spent, by pool and by use: pods (with their namespace), balloon, booting or idle.',
    labelNames: ['pool', 'use', 'pod_namespace'],
    registers: [this.registry],
    collect: (): void => this.scraping.notify(),
  });
  readonly launches = this.#counter('launches_total', 'Calls to launch a machine.', ['pool', 'outcome']);
  readonly failedNodes = this.#counter(
    'failed_nodes_total',
    'Nodes that missed their deadline, or were lost before they joined.',
    ['pool', 'reason'],
  );
  readonly disruptions = this.#counter('disruptions_total', 'Nodes that Updraft chose or had to remove.', [
    'pool',
    'reason',
  ]);
  readonly terminations = this.#counter('terminations_total', 'Machines that were ended.', ['pool']);
  readonly planSeconds = this.#histogram('plan_seconds', 'The time that one plan takes.');
  readonly initializationSeconds = this.#histogram('initialization_seconds', 'From claim to usable node.', [
    'pool',
  ]);
  readonly reconcileSeconds = this.#histogram('reconcile_seconds', 'One step of a controller.', [
    'controller',
    'outcome',
  ]);

  constructor(isCacheFresh: () => boolean = () => true) {
    const fresh = new Gauge({
      name: 'updraft_cache_fresh',
      help: 'Whether every watch is alive. Nothing is launched or removed otherwise.',
      registers: [this.registry],
      collect: (): void => fresh.set(Number(isCacheFresh())),
    });
  }

  resetPoolGauges(): void {
    for (const gauge of this.#poolGauges) gauge.reset();
  }

  #poolGauge<Label extends string = never>(
    name: string,
    help: string,
    labelNames: Label[] = [],
  ): Gauge<Label | 'pool'> {
    const gauge = this.#gauge<Label | 'pool'>(`pool_${name}`, help, ['pool', ...labelNames]);
    this.#poolGauges.push(gauge);
    return gauge;
  }

  #gauge<Label extends string>(name: string, help: string, labelNames: Label[] = []): Gauge<Label> {
    return new Gauge({ name: `updraft_${name}`, help, labelNames, registers: [this.registry] });
  }

  #counter<Label extends string>(name: string, help: string, labelNames: Label[] = []): Counter<Label> {
    return new Counter({ name: `updraft_${name}`, help, labelNames, registers: [this.registry] });
  }

  #histogram<Label extends string>(name: string, help: string, labelNames: Label[] = []): Histogram<Label> {
    return new Histogram({
      name: `updraft_${name}`,
      help,
      labelNames,
      buckets: SECONDS,
      registers: [this.registry],
    });
  }
}
