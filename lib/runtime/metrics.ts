import { Counter, Gauge, Histogram, Registry } from 'prom-client';

const SECONDS = [0.005, 0.025, 0.1, 0.3, 1, 3, 10, 30, 60, 120, 300, 900];

/** The worker's metrics, in a registry to which the routes add their own. */
export class Metrics {
  readonly registry = new Registry();

  readonly leader = this.#gauge('leader', 'Whether this replica runs the controllers.');
  readonly pendingPods = this.#gauge(
    'pending_pods',
    'Unschedulable pods in scope, by whether a node is coming.',
    ['state'],
  );
  readonly poolNodes = this.#gauge('pool_nodes', 'Machines of a pool, launches in flight included.', [
    'pool',
  ]);
  readonly poolCost = this.#gauge('pool_hourly_cost', 'What a pool costs, in dollars an hour.', ['pool']);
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
