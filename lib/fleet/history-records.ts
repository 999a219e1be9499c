// What the history stores. A launch is not stored by itself: a running machine's claim tells of it, and so does the
// record of the machine's removal. So a launch costs no write, and no restart can lose or double one.
import { z } from 'zod';
import { findCondition } from '../api/conditions.ts';
import type { ClaimRecord } from '../capacity/claim-record.ts';
import { digest } from '../model/digest.ts';
import { HOUR } from '../runtime/clock.ts';

export const HISTORY_SPAN = 7 * 24 * HOUR;

/** Epoch milliseconds. */
const instant = z.int().min(0).max(8.64e15);
const cause = z.object({ reason: z.string(), message: z.string() });

const machine = z.object({
  /** Tells machines apart, since the names of claims and nodes are used again. */
  id: z.string(),
  claim: z.string(),
  node: z.string().nullable(),
  pool: z.string(),
  providerID: z.string(),
  instanceType: z.string(),
  zone: z.string(),
  capacityType: z.string(),
  /** Dollars an hour at launch. It is null for a machine that had no claim. */
  hourlyPrice: z.number().nullable(),
  priceIsGuess: z.boolean().optional(),
  launchedAt: instant,
  /** It is absent for a machine that had no claim. */
  launch: cause.optional(),
});

export const historyRecordSchema = z.discriminatedUnion('type', [
  machine.extend({ type: z.literal('removal'), at: instant, removal: cause }),
  z.object({ type: z.literal('evictions'), id: z.string(), at: instant, pods: z.array(z.string()) }),
]);

export type MachineFacts = z.output<typeof machine>;
export type HistoryRecord = z.output<typeof historyRecordSchema>;

export const historyIdOf = (identity: string): string => digest(identity).slice(0, 12);

/** Returns nothing for a claim that has no machine. An adopted machine counts from its adoption. */
export function machineFacts(claim: ClaimRecord): MachineFacts | undefined {
  const { providerId, shape, adopted, createdAt } = claim;
  if (!providerId) return undefined;
  // A machine that vanishes turns the condition false, which moves its time.
  const launched = adopted ? undefined : findCondition(claim.conditions, 'Launched');
  const launchedAt = launched?.status === 'True' && Date.parse(launched.lastTransitionTime ?? '');
  const unstated = adopted
    ? { reason: 'Adopted', message: 'the machine was running already' }
    : { reason: 'Unknown', message: 'its claim does not say' };
  return {
    id: historyIdOf(claim.uid),
    claim: claim.name,
    node: claim.nodeName ?? null,
    pool: claim.pool,
    providerID: providerId,
    instanceType: shape.instanceType,
    zone: shape.zone,
    capacityType: shape.capacityType,
    hourlyPrice: shape.price,
    priceIsGuess: shape.priceUnknown || undefined,
    launchedAt: launchedAt || createdAt,
    launch: claim.launchCause ?? unstated,
  };
}
