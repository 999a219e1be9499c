import { z } from 'zod';
import type { Labels } from '../model/labels.ts';
import { checked, durationOrNever, numberOrString, price, UNTYPED } from './fields.ts';
import { windowFields, windowProblem } from './window-fields.ts';

/** Why Updraft chooses to remove a node. Budgets apply to these. */
export const DISRUPTION_REASONS = [
  'Empty',
  'Underutilized',
  'Drifted',
  'Expired',
  'Unhealthy',
  'PoolDeleted',
  'ScaledDown',
] as const;
export type DisruptionReason = (typeof DISRUPTION_REASONS)[number];

const budget = checked(
  z.strictObject({
    nodes: checked(numberOrString, (value) =>
      /^(\d+|(100|\d{1,2})%)$/.test(String(value))
        ? undefined
        : `"${value}" must be a count or a percentage, as in 10%`,
    ).meta({ [UNTYPED]: true, description: 'A count, or a percentage of the pool that is rounded up.' }),
    reasons: z
      .array(z.enum(DISRUPTION_REASONS))
      .optional()
      .describe('It applies to these alone. The default is all.'),
    ...windowFields.shape,
  }),
  windowProblem,
);
export type Budget = z.output<typeof budget>;

export const disruption = z.strictObject({
  consolidationPolicy: z
    .enum(['WhenEmpty', 'WhenEmptyOrUnderutilized'])
    .default('WhenEmptyOrUnderutilized')
    .describe('Which nodes may be removed to save money.'),
  consolidateAfter: durationOrNever
    .default('1m')
    .describe('How long the pods of a node must stay the same first.'),
  evictionCost: price
    .default('0.01')
    .describe('The dollars that one ordinary eviction must earn back, out of the first hour of its saving.'),
  unhealthyAfter: durationOrNever
    .default('10m')
    .describe('How long a node may be not Ready before it is replaced.'),
  budgets: z
    .array(budget)
    .max(50)
    .default([{ nodes: '10%' }])
    .describe('How many nodes may be disrupted at once. The tightest budget counts.'),
  whenFull: z
    .enum(['Wait', 'DrainFirst'])
    .default('Wait')
    .describe('What to do when a limit leaves no room for a replacement.'),
});

export function removesEmptyNodes({ consolidateAfter }: z.output<typeof disruption>): boolean {
  return consolidateAfter !== 'Never';
}

/** On a pool, as an annotation or a label. */
export const PAUSED = 'updraft.dev/paused';
const PAUSES = ['launches', 'removals', 'all'];

interface Marked {
  readonly annotations?: Labels;
  readonly labels?: Labels;
}

const pauseOf = (metadata?: Marked): string | undefined =>
  metadata?.annotations?.[PAUSED] ?? metadata?.labels?.[PAUSED];

export function pauseProblem(metadata: Marked | undefined): string | undefined {
  const value = pauseOf(metadata);
  return value === undefined || PAUSES.includes(value)
    ? undefined
    : `${PAUSED} is "${value}": write one of ${PAUSES.join(', ')}`;
}

/** A value that makes no sense pauses everything: whoever wrote it wanted something to stop. */
export function pauses(metadata: Marked | undefined, what: 'launches' | 'removals'): boolean {
  const value = pauseOf(metadata);
  return value === what || value === 'all' || pauseProblem(metadata) !== undefined;
}
