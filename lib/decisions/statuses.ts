import { findCondition, type Finding } from '../api/conditions.ts';
import type { PoolSummary } from '../api/node-pool.ts';
import type { Conflict, OverlayEffects } from '../capacity/overlay-effects.ts';
import { stockKey } from '../capacity/stock.ts';
import { describeBreaker, trippedBreakers } from '../fleet/breakers.ts';
import { claimsByPool, type Fleet } from '../fleet/fleet.ts';
import { withheldOfferings, type ClassState, type PoolState } from '../fleet/pools.ts';
import { activityOf } from './activity.ts';

export const ready = (message: string, reason = 'Ready'): Finding => ({
  type: 'Ready',
  holds: true,
  reason,
  message,
});
export const notReady = (reason: string, message: string): Finding => ({
  type: 'Ready',
  holds: false,
  reason,
  message,
});

export function classFinding(state: ClassState): Finding | undefined {
  if (state.kind === 'resolving') return undefined;
  if (state.kind === 'ready' && state.paused) return notReady('Paused', state.paused);
  if (state.kind === 'ready' && state.instanceTypes.length === 0 && state.notes)
    return notReady('NoOfferings', state.notes.join('; '));
  if (state.kind !== 'ready') return notReady(state.reason, state.message);
  const held = state.instanceTypes.flatMap(({ group }) =>
    group?.held ? `not shrunk while ${group.held}` : [],
  );
  return ready([`${state.instanceTypes.length} instance types`, ...(state.notes ?? []), ...held].join('; '));
}

export function poolFinding(state: PoolState): Finding | undefined {
  const { classState, shapes } = state;
  if (classState.kind !== 'ready') return classFinding(classState);
  if (shapes.problem) return notReady('NoOfferings', shapes.problem);
  const [tripped] = trippedBreakers(state);
  if (tripped) return notReady('LaunchesFailing', `${describeBreaker(tripped)}.`);
  const withheld = withheldOfferings(state);
  const [rule] = withheld.values();
  if (rule && shapes.shapes.every((shape) => withheld.has(stockKey(shape))))
    return notReady('NoOfferings', rule);
  const [example] = shapes.excluded;
  const excluded = example
    ? `; ${shapes.excluded.length} types excluded, such as ${example.instanceType}: ${example.reason}`
    : '';
  return ready(`${shapes.shapes.length} offerings${excluded}${rule ? `; ${rule}` : ''}`);
}

/** Returns an overlay's conditions, given the effects on every offering and Node. */
export function overlayFindings(name: string, effects: ReadonlySet<OverlayEffects>): Finding[] {
  const describe = ({ winner, field }: Conflict): string => `${winner} wins ${field}`;
  const lost = [...effects].flatMap(({ conflicts }) =>
    conflicts.filter(({ loser }) => loser === name).map(describe),
  );
  if (lost.length > 0) {
    const message = `At equal weight, ${[...new Set(lost)].sort().join(', ')}. Its other keys still apply. Give the two different weights.`;
    return [notReady('Conflict', message), { type: 'Conflict', holds: true, reason: 'Conflict', message }];
  }
  const refused = [...effects]
    .flatMap((each) => each.refused ?? [])
    .filter(({ overlay }) => overlay === name);
  if (refused.length > 0) {
    const all = (field: 'why' | 'resource'): string =>
      [...new Set(refused.map((each) => each[field]))].sort().join(', ');
    const message = `Some nodes cannot take ${all('resource')}, which needs boot data: ${all('why')}. Set it in their own template, or select other nodes. Its other keys still apply.`;
    return [notReady('FixedBootData', message), { type: 'Conflict', holds: false, reason: 'NoConflict' }];
  }
  const matched = [...effects].some((each) => each.matched.includes(name));
  return [
    matched ? ready('') : ready('It matches no offering and no Node.', 'NoMatch'),
    { type: 'Conflict', holds: false, reason: 'NoConflict' },
  ];
}

/** A pool's conditions and columns for its pause, roll, breakers and drains, and for why outdated nodes are kept. */
export function activityReport(fleet: Fleet, pool: string): { findings: Finding[]; summary: PoolSummary } {
  const all = activityOf(fleet);
  const own = <T extends { pool: string }>(list: readonly T[]): T[] =>
    list.filter((each) => each.pool === pool);
  const [[pause], [roll], breakers] = [own(all.pauses), own(all.rolls), own(all.breakers)];
  const kept = claimsByPool(fleet)
    .get(pool)
    .flatMap(({ name, conditions }) => {
      const condition = findCondition(conditions, 'ReplacementBlocked');
      return condition?.status === 'True' ? [{ name, ...condition }] : [];
    });
  const [firstKept] = kept;
  const kinds = [...new Set(breakers.map(({ kind }) => kind))].join(',');
  const finding = (type: string, otherwise: string, why?: Pick<Finding, 'reason' | 'message'>): Finding => ({
    type,
    holds: why !== undefined,
    reason: why?.reason ?? otherwise,
    message: why?.message,
  });
  const paused = pause?.what === 'all' ? 'launches and removals' : pause?.what;
  const columns = {
    paused: pause?.what,
    outdated: roll && `${roll.outdated}/${roll.nodes}`,
    replacing: roll?.replacing,
    heldBy: roll?.heldBy?.reason,
    breakers: kinds || undefined,
    blockedDrains: own(all.blockedDrains).length || undefined,
  };
  return {
    findings: [
      finding('Paused', 'NotPaused', pause && { reason: 'Paused', message: paused }),
      finding('Rolling', 'Current', roll && { reason: 'Outdated', message: roll.message }),
      finding('RollBlocked', 'NotBlocked', roll?.heldBy ?? undefined),
      finding(
        'BreakerTripped',
        'NotTripped',
        breakers[0] && { reason: 'Tripped', message: breakers[0].message },
      ),
      finding(
        'ReplacementBlocked',
        'NotBlocked',
        firstKept && {
          reason: firstKept.reason,
          message: `${kept.length} outdated, such as ${firstKept.name}: ${firstKept.message}`,
        },
      ),
    ],
    summary: Object.fromEntries(Object.entries(columns).filter(([, value]) => value !== undefined)),
  };
}

export interface Report {
  readonly findings: readonly (Finding | undefined)[];
  /** A merge patch for the other fields, when they are out of date. */
  readonly fields?: object;
}
