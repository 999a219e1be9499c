import { findCondition, type Finding } from '../api/conditions.ts';
import { pauses } from '../api/disruption.ts';
import type { Metadata } from '../api/fields.ts';
import type { ClaimRecord } from '../capacity/claim-record.ts';
import type { Conflict, OverlayEffects } from '../capacity/overlay-effects.ts';
import { stockKey } from '../capacity/stock.ts';
import { describeBreaker, trippedBreakers } from '../fleet/breakers.ts';
import { withheldOfferings, type ClassState, type PoolState } from '../fleet/pools.ts';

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
  return state.kind === 'ready'
    ? ready([`${state.instanceTypes.length} instance types`, ...(state.notes ?? [])].join('; '))
    : notReady(state.reason, state.message);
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

/** Whether a pool is paused, and why any of its outdated nodes are kept. */
export function disruptionFindings(metadata: Metadata, claims: readonly ClaimRecord[]): Finding[] {
  const paused = (['launches', 'removals'] as const).filter((what) => pauses(metadata, what));
  const blocked = claims.flatMap(({ name, conditions }) => {
    const condition = findCondition(conditions, 'ReplacementBlocked');
    return condition?.status === 'True' ? [{ name, ...condition }] : [];
  });
  const [first] = blocked;
  return [
    {
      type: 'Paused',
      holds: paused.length > 0,
      reason: paused.length > 0 ? 'Paused' : 'NotPaused',
      message: paused.join(' and '),
    },
    {
      type: 'ReplacementBlocked',
      holds: first !== undefined,
      reason: first?.reason ?? 'NotBlocked',
      message: first && `${blocked.length} outdated, such as ${first.name}: ${first.message}`,
    },
  ];
}

export interface Report {
  readonly findings: readonly (Finding | undefined)[];
  /** A merge patch for the other fields, when they are out of date. */
  readonly fields?: object;
}
