// What a fleet knows of the capacity pools that its spot nodes come from.
import type { SpotWarning } from '../api/node-pool.ts';
import { isLeaving, type ClaimRecord } from '../capacity/claim-record.ts';
import type { ResolvedClass } from '../capacity/instance-type.ts';
import { capacityPoolOf, isSpot, withSpotNodes, type SpotStanding } from '../planner/spot.ts';
import { HOUR, MINUTE, timestamp } from '../runtime/clock.ts';
import type { Fleet } from './fleet.ts';
import type { PoolState } from './pools.ts';
import { presentTariff } from './prices.ts';

/** For each warning, how long it lasts, and the share of the price that is worth paying to avoid its capacity pool. */
const WARNINGS = {
  Reclaimed: { lasts: 2 * HOUR, risk: 0.5 },
  AtRisk: { lasts: HOUR, risk: 0.25 },
} as const;
const SOLD_OUT_RISK = 0.25;
/** A reclaim brings a notice for each machine, and those that follow within this time cost no write. */
const RENEWED_AFTER = 10 * MINUTE;
const MOST_WARNINGS = 200;

const endOf = ({ until }: SpotWarning): number => Date.parse(until);

/** A pool's warnings with this one among them, or undefined if they already say as much. */
export function withSpotWarning(
  stored: readonly SpotWarning[],
  warning: Omit<SpotWarning, 'until'>,
  now: number,
): SpotWarning[] | undefined {
  const until = now + WARNINGS[warning.reason].lasts;
  const isSame = (each: SpotWarning): boolean =>
    each.reason === warning.reason && capacityPoolOf(each) === capacityPoolOf(warning);
  if (stored.some((each) => isSame(each) && endOf(each) > until - RENEWED_AFTER)) return undefined;
  const others = stored.filter((each) => !isSame(each) && endOf(each) > now);
  return [...others, { ...warning, until: timestamp(until) }].slice(-MOST_WARNINGS);
}

/** The warnings that last. One pool's holds for all, since they buy from the same cloud. */
export function spotWarnings({ now, pools }: Pick<Fleet, 'now' | 'pools'>): SpotWarning[] {
  return [...pools.values()]
    .flatMap(({ pool }) => pool.status?.spotWarnings ?? [])
    .filter((warning) => endOf(warning) > now);
}

const statedRisks = new WeakMap<ResolvedClass, ReadonlyMap<string, number>>();

function risksOf(resolved: ResolvedClass): ReadonlyMap<string, number> {
  const risks =
    statedRisks.get(resolved) ??
    new Map(
      resolved.instanceTypes.flatMap(({ name, offerings }) =>
        offerings.flatMap(({ zone, risk }) =>
          risk ? [[capacityPoolOf({ instanceType: name, zone }), risk] as const] : [],
        ),
      ),
    );
  statedRisks.set(resolved, risks);
  return risks;
}

/** Each capacity pool has the highest of its risks: the provider's own figure, a warning's, or that of having sold out. */
export function spotStanding(
  fleet: Fleet,
  { name, classState }: PoolState,
  claims: readonly ClaimRecord[],
): SpotStanding {
  const risks = new Map(classState.kind === 'ready' ? risksOf(classState) : []);
  const raise = (key: string, risk: number): unknown => risks.set(key, Math.max(risk, risks.get(key) ?? 0));
  for (const key of fleet.soldOutSpot ?? []) raise(key, SOLD_OUT_RISK);
  for (const warning of spotWarnings(fleet)) raise(capacityPoolOf(warning), WARNINGS[warning.reason].risk);
  const staying = claims
    .filter((claim) => claim.pool === name && isSpot(claim.shape) && !isLeaving(claim))
    .map(({ shape }) => ({ ...shape, price: presentTariff(fleet, name, shape).tariff.price }));
  return withSpotNodes({ risks, spend: new Map() }, staying);
}
