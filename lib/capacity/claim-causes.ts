// Why a claim was written, and why it was deleted. Both are kept on the claim, so that they outlast the leader.
import type { ClaimRecord } from './claim-record.ts';

export const LAUNCH_CAUSE = 'updraft.dev/launch-reason';
export const REMOVAL_CAUSE = 'updraft.dev/removal-reason';

export interface ClaimCause {
  readonly reason: string;
  readonly message: string;
}

export const formatCause = ({ reason, message }: ClaimCause): string => `${reason}: ${message}`;

export function parseCause(text: string | undefined): ClaimCause | undefined {
  const [, reason, message = ''] = (text && /^(\w+): (.*)$/s.exec(text)) || [];
  return reason === undefined ? undefined : { reason, message };
}

/**
 * Why a deleted claim is going. Updraft notes its reason before it deletes a claim, unless the retirement says the same.
 * So a claim with no note, and no retirement that is under way, was deleted by someone else.
 */
export function removalCauseOf({
  removalCause,
  retirement,
}: Pick<ClaimRecord, 'removalCause' | 'retirement'>): ClaimCause {
  if (removalCause) return removalCause;
  if (retirement && !retirement.queued) return { reason: retirement.reason, message: retirement.message };
  return { reason: 'ClaimDeleted', message: 'a user or another program deleted its NodeClaim' };
}
