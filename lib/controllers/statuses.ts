import { isDeepStrictEqual } from 'node:util';
import { InstanceCatalogs } from '../api/instance-catalog.ts';
import type { Kind } from '../api/kind.ts';
import { NODE_CLASS_KINDS, type NodeClass } from '../api/node-class.ts';
import { NodeOverlays } from '../api/node-overlay.ts';
import { NodePools, type NodePool } from '../api/node-pool.ts';
import type { OverlayEffects } from '../capacity/overlay-effects.ts';
import {
  activityReport,
  classFinding,
  notReady,
  overlayFindings,
  poolFinding,
  ready,
  type Report,
} from '../decisions/statuses.ts';
import { type Fleet } from '../fleet/fleet.ts';
import type { CheckedCache } from '../fleet/live/caches.ts';
import type { ClassState } from '../fleet/pools.ts';
import { pricesOf } from '../fleet/prices.ts';
import { replicaCounts } from '../fleet/replicas.ts';
import { formatResources } from '../model/resources.ts';
import { totalSpend } from '../planner/pool.ts';
import { Announcer } from './announcer.ts';
import { Pace, type Controller } from './controller.ts';
import { setPoolGauges } from './pool-gauges.ts';
import type { Uses } from './services.ts';
import { publishStatus } from './writes.ts';

const KEY = 'all';
/** Counts change with every claim, and one write serves a burst of them. */
const SETTLE = 250;

/** Keeps the status of the kinds that users write. */
export function statuses(
  deps: Uses<'client' | 'clock' | 'cluster' | 'events' | 'logger' | 'metrics'>,
): Controller {
  const { caches, pools, hosts, nodeClasses } = deps.cluster;
  const publish = <T>(
    kind: Kind<T>,
    cache: CheckedCache<T> | undefined,
    reportOn: (object: T) => Report,
  ): Promise<unknown> =>
    Promise.all(
      (cache?.values() ?? []).map((stored) => {
        const report =
          stored.valid === undefined
            ? { findings: [notReady('Invalid', stored.problem ?? '')] }
            : reportOn(stored.valid);
        return publishStatus(deps, kind, cache, stored, report);
      }),
    );
  const announcer = new Announcer(deps);
  const pace = new Pace(deps.clock, SETTLE);
  return {
    name: 'status',
    watch(enqueue) {
      const soon = (): void => enqueue(KEY, pace.rest);
      soon();
      return [
        // A replica that no longer leads must not go on reporting what it last saw.
        () => deps.metrics.resetPoolGauges(),
        pools.changed.add(soon),
        ...[caches.pools, caches.catalogs, caches.claims].map((cache) => cache.onChange(soon)),
        caches.nodes.onChange((now, before) =>
          isDeepStrictEqual(now?.labels, before?.labels) ? undefined : soon(),
        ),
      ];
    },
    async reconcile() {
      const matchable =
        caches.overlays.size > 0 ? [hosts.all(), ...pools.all().map(({ shapes }) => shapes.shapes)] : [];
      const effects = new Set<OverlayEffects>();
      for (const group of matchable) for (const each of group) effects.add(each.effects);
      const fleet = deps.cluster.snapshot('all');
      let changesAt = Infinity;
      await Promise.all([
        pace.time(() => {
          setPoolGauges(deps.metrics, fleet);
          if (pools.settled) changesAt = announcer.announce(fleet);
          return publish(NodePools, caches.pools, (pool) => poolReport(fleet, pool));
        }),
        publish(NodeOverlays, caches.overlays, ({ metadata }) => ({
          findings: pools.settled ? overlayFindings(metadata.name, effects) : [],
        })),
        publish(InstanceCatalogs, caches.catalogs, ({ spec }) => ({
          findings: [ready(`${spec.instanceTypes.length} instance types`)],
        })),
        ...NODE_CLASS_KINDS.map((kind) =>
          publish(kind, caches.nodeClasses.get(kind.kind), (nodeClass) =>
            classReport(nodeClass, nodeClasses.get({ kind: kind.kind, name: nodeClass.metadata.name })),
          ),
        ),
      ]);
      return changesAt === Infinity ? undefined : { after: Math.max(0, changesAt - deps.clock.now()) };
    },
  };
}

/** The merge patch that turns `before` into `after`. */
function replacing(before: object, after: object): object {
  return { ...Object.fromEntries(Object.keys(before).map((key) => [key, null])), ...after };
}

function classReport({ status }: NodeClass, state: ClassState): Report {
  const { conditions: _conditions, ...written } = status ?? {};
  const resolved = state.kind === 'ready' ? state.status : undefined;
  return {
    findings: [classFinding(state)],
    fields: !resolved || isDeepStrictEqual(resolved, written) ? undefined : replacing(written, resolved),
  };
}

function poolReport(fleet: Fleet, { metadata, status }: NodePool): Report {
  const { name } = metadata;
  const state = fleet.pools.get(name);
  const machines = pricesOf(fleet).spendOf(name);
  const { used, hourlyCost } = totalSpend(machines);
  const guessedPrices = machines.filter(({ priceUnknown }) => priceUnknown).length || null;
  const { nodes = 0, ...capacity } = used;
  // Until its class is resolved, as after a restart, a pool seems to have no roll or breaker, and would lose their ages.
  const activity = state && state.classState.kind !== 'resolving' ? activityReport(fleet, name) : undefined;

  const fixed = replicaCounts(fleet).get(name);
  const counts = {
    nodes,
    replicas: fixed?.present ?? null,
    readyReplicas: fixed?.ready ?? null,
    hourlyCost: String(hourlyCost),
    guessedPrices,
    resources: formatResources(capacity),
    summary: activity?.summary ?? status?.summary ?? {},
  };
  const written = {
    nodes: status?.nodes,
    replicas: status?.replicas ?? null,
    readyReplicas: status?.readyReplicas ?? null,
    hourlyCost: status?.hourlyCost,
    guessedPrices: status?.guessedPrices ?? null,
    resources: status?.resources ?? {},
    summary: status?.summary ?? {},
  };
  const fields = {
    ...counts,
    resources: replacing(written.resources, counts.resources),
    summary: replacing(written.summary, counts.summary),
  };
  return {
    findings: [state && poolFinding(state), ...(activity?.findings ?? [])],
    fields: isDeepStrictEqual(counts, written) ? undefined : fields,
  };
}
