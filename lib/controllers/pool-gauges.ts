import { activityOf } from '../decisions/activity.ts';
import { claimsByPool, type Fleet } from '../fleet/fleet.ts';
import { pricesOf } from '../fleet/prices.ts';
import { groupBy } from '../model/grouped.ts';
import { parseResources } from '../model/resources.ts';
import { totalSpend } from '../planner/pool.ts';
import { SECOND } from '../runtime/clock.ts';
import type { Metrics } from '../runtime/metrics.ts';

/** Prometheus counts CPU in cores, where Updraft counts thousandths. */
const inBaseUnits = (resource: string, amount: number): number =>
  resource === 'cpu' ? amount / 1000 : amount;

/** Sets every gauge about pools anew, so that none outlasts the pool or the state that it is about. */
export function setPoolGauges(metrics: Metrics, fleet: Fleet): void {
  const { pauses, rolls, breakers, blockedDrains } = activityOf(fleet);
  const seconds = (since: string | null): number => (since ? Date.parse(since) : fleet.now) / SECOND;
  metrics.resetPoolGauges();
  for (const [pool, state] of fleet.pools) {
    const { used, hourlyCost } = totalSpend(pricesOf(fleet).spendOf(pool));
    const roll = rolls.find((each) => each.pool === pool);
    const draining = claimsByPool(fleet)
      .get(pool)
      .filter(({ deletedAt }) => deletedAt);
    metrics.poolNodes.set({ pool }, used.nodes ?? 0);
    metrics.poolCost.set({ pool }, hourlyCost);
    metrics.outdatedNodes.set({ pool }, roll?.outdated ?? 0);
    metrics.replacingNodes.set({ pool }, roll?.replacing ?? 0);
    metrics.drainingNodes.set({ pool }, draining.length);
    if (roll?.heldBy)
      metrics.rollBlockedSince.set({ pool, reason: roll.heldBy.reason }, seconds(roll.heldBy.since));

    const { limits, maxHourlyCost } = state.pool.spec;
    for (const [resource, limit] of Object.entries(parseResources(limits))) {
      metrics.poolLimit.set({ pool, resource }, inBaseUnits(resource, limit));
      metrics.poolUsage.set({ pool, resource }, inBaseUnits(resource, used[resource] ?? 0));
    }
    if (maxHourlyCost === undefined) continue;
    metrics.poolLimit.set({ pool, resource: 'hourly_cost' }, Number(maxHourlyCost));
    metrics.poolUsage.set({ pool, resource: 'hourly_cost' }, hourlyCost);
  }
  for (const { pool, what, since } of pauses) metrics.pausedSince.set({ pool, what }, seconds(since));
  for (const { pool, kind } of breakers) metrics.trippedBreakers.inc({ pool, kind });
  for (const alike of groupBy(blockedDrains, ({ pool, cause }) => `${pool} ${cause}`)) {
    const [{ pool, cause, since }] = alike;
    metrics.blockedDrains.set({ pool, cause }, alike.length);
    metrics.drainBlockedSince.set({ pool, cause }, seconds(since));
  }
}
