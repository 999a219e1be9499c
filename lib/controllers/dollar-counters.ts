import { isDeepStrictEqual } from 'node:util';
import { sharesOfNode, type NodeShares } from '../fleet/cost-shares.ts';
import type { Host } from '../fleet/host.ts';
import { billedMachines } from '../fleet/prices.ts';
import { getOrInsert } from '../model/grouped.ts';
import { HOUR, SECOND } from '../runtime/clock.ts';
import { Pace, type Controller } from './controller.ts';
import type { Uses } from './services.ts';

const KEY = 'all';
/** A change of pods only moves dollars between series, so it can wait longer than a change of the bill. */
const PODS_SETTLE = 15 * SECOND;
/** The most pairs of a pool and a namespace that get a series. The rest of each pool's pods share one. */
export const MOST_COST_SERIES = 2000;
const OTHER_NAMESPACES = '(other)';
/** A series that has stopped growing stays this long, so that its last value is scraped. */
const LINGER = HOUR;

type Use = 'pods' | 'balloon' | 'booting' | 'idle';

interface Series {
  readonly labels: { readonly pool: string; readonly use: Use; readonly pod_namespace: string };
  /** Dollars an hour. */
  rate: number;
  lastGrewAt: number;
}

/**
 * Counts dollars by pool and namespace. It works out the rates after a change, and adds rate × time then and at each
 * scrape. So it needs no timer, and a scrape reads nothing of the cluster.
 */
export function dollarCounters({
  clock,
  cluster,
  metrics,
}: Uses<'clock' | 'cluster' | 'metrics'>): Controller {
  const { caches, hosts, pools, overlays } = cluster;
  const series = new Map<string, Series>();
  /** Any change to a node or its pods makes a new `Host`, so only those are split again. */
  const known = new WeakMap<Host, NodeShares<string>>();
  const pace = new Pace(clock, SECOND);
  let countedAt = clock.now();
  let namespaceSeries = 0;

  function accrue(): void {
    const now = Math.max(countedAt, clock.now());
    for (const [key, each] of series) {
      if (each.rate > 0) {
        metrics.dollars.inc(each.labels, (each.rate * (now - countedAt)) / HOUR);
        each.lastGrewAt = now;
      } else if (now - each.lastGrewAt > LINGER) {
        metrics.dollars.remove(each.labels);
        series.delete(key);
        if (each.labels.use === 'pods') namespaceSeries--;
      }
    }
    countedAt = now;
  }

  function charge(pool: string, use: Use, namespace: string, rate: number): void {
    if (!(rate > 0)) return;
    const key = `${pool}/${use}/${namespace}`;
    if (use === 'pods' && !series.has(key)) {
      if (namespaceSeries >= MOST_COST_SERIES && namespace !== OTHER_NAMESPACES)
        return charge(pool, use, OTHER_NAMESPACES, rate);
      namespaceSeries++;
    }
    const start = (): Series => ({
      labels: { pool, use, pod_namespace: namespace },
      rate: 0,
      lastGrewAt: countedAt,
    });
    getOrInsert(series, key, start).rate += rate;
  }

  function measure(): void {
    accrue();
    for (const each of series.values()) each.rate = 0;
    const machines = billedMachines({
      pools: new Map(pools.all().map((state) => [state.name, state])),
      overlays,
      hosts: hosts.byName(),
      claims: caches.claims.values(),
    });
    const { dra } = hosts.devices;
    for (const machine of machines) {
      const { pool, price, host } = machine;
      const shares = (host && known.get(host)) ?? sharesOfNode(dra, machine, ({ shape }) => shape.namespace);
      if (host) known.set(host, shares);
      for (const [namespace, share] of shares.owners) charge(pool, 'pods', namespace, price * share);
      for (const use of ['balloon', 'booting', 'idle'] as const) charge(pool, use, '', price * shares[use]);
    }
  }

  return {
    name: 'cost',
    watch(enqueue) {
      const soon = (): void => enqueue(KEY, pace.rest);
      enqueue(KEY);
      return [
        pools.changed.add(soon),
        caches.claims.onChange((now, before) => {
          if (now?.shape !== before?.shape || now?.initializedAt !== before?.initializedAt) soon();
        }),
        caches.pods.onChange((now, before) => {
          if (now?.nodeName !== before?.nodeName || now?.shape !== before?.shape) enqueue(KEY, PODS_SETTLE);
        }),
        caches.nodes.onChange((now, before) => {
          if (!isDeepStrictEqual(now, before)) enqueue(KEY, PODS_SETTLE);
        }),
        hosts.devices.changed.add(() => enqueue(KEY, PODS_SETTLE)),
        metrics.scraping.add(accrue),
        // Only the leader counts, so the series end with its term.
        () => metrics.dollars.reset(),
      ];
    },
    reconcile: async () => pace.time(measure),
  };
}
