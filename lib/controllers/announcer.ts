import { activityChangesAt, activityOf, type TrippedBreaker } from '../decisions/activity.ts';
import { USUAL_WAIT } from '../decisions/drain-waits.ts';
import { soonest, type Fleet } from '../fleet/fleet.ts';
import { claimTarget, poolTarget, type EventNote, type EventTarget } from '../model/event.ts';
import { MINUTE } from '../runtime/clock.ts';
import type { Uses } from './services.ts';

/** The API server keeps an event for an hour, so a blocked drain's is renewed well within that. */
const RENEW_AFTER = 30 * MINUTE;

/** Launch failures are also recorded at the failure itself, in the same words, and the recorder drops the repeat. */
const BREAKER_REASONS: Record<TrippedBreaker['kind'], string> = {
  boot: 'LaunchesFailing',
  class: 'LaunchesFailing',
  health: 'LaunchesFailing',
  device: 'LaunchesFailing',
  shape: 'ShapePaused',
  gang: 'GangZoneBarred',
  unhealthy: 'TooManyUnhealthy',
};

/** These hold a healthy roll for a moment after each node, until the pods that it evicted are Ready again. */
const PASSING_HOLDS = ['PodDisruptionBudget', 'PodsPending'];

interface Announcement {
  /** It is announced when this key appears, and not again when only its message changes. */
  readonly key: string;
  readonly targets: readonly EventTarget[];
  readonly note: EventNote;
  readonly log: {
    readonly line: string;
    readonly fields: { readonly pool: string } & Record<string, unknown>;
  };
  readonly notBefore?: number;
  readonly renews?: boolean;
  readonly ending?: { readonly reason: string; readonly message: string; readonly line: string };
}

function announcements(fleet: Fleet): Announcement[] {
  const { pauses, rolls, breakers, blockedDrains } = activityOf(fleet);
  const ofPool = (pool: string, topic: string, line: string, note: EventNote): Announcement => {
    const metadata = fleet.pools.get(pool)?.pool.metadata ?? { name: pool };
    return {
      key: `${pool} ${topic}`,
      targets: [poolTarget(metadata)],
      note,
      log: { line, fields: { pool } },
    };
  };
  const claims = new Map(blockedDrains.length > 0 ? fleet.claims.map((claim) => [claim.name, claim]) : []);
  return [
    ...pauses.map(({ pool, what, message }) => ({
      ...ofPool(pool, `pause ${what}`, 'a pool is paused', { type: 'Normal', reason: 'Paused', message }),
      ending: { reason: 'Resumed', message: `the pause of ${what} has ended`, line: 'a pause ended' },
    })),
    ...rolls.map(({ pool, message }) => ({
      ...ofPool(pool, 'roll', 'a pool is rolling', { type: 'Normal', reason: 'Rolling', message }),
      ending: { reason: 'RollFinished', message: 'no node is outdated', line: 'a roll finished' },
    })),
    ...rolls.flatMap(({ pool, heldBy }) => {
      if (!heldBy) return [];
      const { reason, message, since } = heldBy;
      const type = reason === 'Paused' || reason === 'Budget' ? 'Normal' : 'Warning';
      const notBefore = PASSING_HOLDS.includes(reason)
        ? (since ? Date.parse(since) : fleet.now) + USUAL_WAIT
        : undefined;
      return {
        ...ofPool(pool, `hold ${reason}`, 'a roll is held', { type, reason: 'RollBlocked', message }),
        notBefore,
      };
    }),
    ...breakers.map(({ pool, kind, scope, message }) =>
      ofPool(pool, `breaker ${kind} ${scope}`, 'a breaker tripped', {
        type: 'Warning',
        reason: BREAKER_REASONS[kind],
        message,
      }),
    ),
    ...blockedDrains.map(({ pool, claim, node, cause, pod, since, message }): Announcement => {
      const { uid = '' } = claims.get(claim) ?? {};
      const host = fleet.hosts.get(node ?? '')?.node;
      return {
        key: `${uid} ${cause}`,
        targets: [
          claimTarget({ name: claim, uid }),
          ...(host ? [{ apiVersion: 'v1', kind: 'Node', name: host.name, uid: host.uid }] : []),
        ],
        note: { type: 'Warning', reason: 'DrainBlocked', message: `Since ${since}, ${message}.` },
        log: { line: 'a drain is blocked', fields: { pool, claim, node, cause, pod, since } },
        renews: true,
      };
    }),
  ];
}

/** Gives each pause, roll, tripped breaker and blocked drain an event and a log line when it begins. */
export class Announcer {
  readonly #deps: Uses<'events' | 'logger'>;
  #told = new Map<string, Announcement & { readonly renewAt: number }>();

  constructor(deps: Uses<'events' | 'logger'>) {
    this.#deps = deps;
  }

  /** Returns when to call it again, even if nothing has changed. That may be infinite. */
  announce(fleet: Fleet): number {
    const { events, logger } = this.#deps;
    const before = this.#told;
    this.#told = new Map();
    for (const each of announcements(fleet)) {
      const { key, targets, note, log, notBefore, renews } = each;
      let renewAt = before.get(key)?.renewAt ?? notBefore ?? fleet.now;
      if (renewAt <= fleet.now) {
        for (const target of targets) events.record(target, note);
        logger[note.type === 'Warning' ? 'warn' : 'info']({ ...log.fields, detail: note.message }, log.line);
        renewAt = renews ? fleet.now + RENEW_AFTER : Infinity;
      }
      this.#told.set(key, { ...each, renewAt });
    }
    for (const { key, targets, log, ending } of before.values()) {
      // Without its class, a pool cannot tell whether its nodes are outdated.
      const isKnown = fleet.pools.get(log.fields.pool)?.classState.kind === 'ready';
      if (!ending || this.#told.has(key) || !isKnown) continue;
      const { reason, message, line } = ending;
      for (const target of targets) events.record(target, { type: 'Normal', reason, message });
      logger.info({ ...log.fields, detail: message }, line);
    }
    const renewals = [...this.#told.values()].map(({ renewAt }) => renewAt);
    return soonest(fleet.now, [activityChangesAt(fleet), ...renewals]);
  }
}
