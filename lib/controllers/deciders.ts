// Each of these controllers takes a snapshot of the fleet when it has changed, makes one decision, and has the
// commands executed.
import { isDeepStrictEqual } from 'node:util';
import { holds } from '../api/conditions.ts';
import type { ClaimRecord } from '../capacity/claim-record.ts';
import { isCommitment, type Command } from '../decisions/command.ts';
import { decideConsolidation } from '../decisions/consolidation.ts';
import { decideDisruptionQueue } from '../decisions/disruption-queue.ts';
import { decideGangs } from '../decisions/gangs.ts';
import { decideProvisioning } from '../decisions/provisioning.ts';
import { decideReplacement } from '../decisions/replacement.ts';
import { decideScaleInOrder } from '../decisions/scale-in.ts';
import { decideWindDown } from '../decisions/wind-down.ts';
import type { Displacers } from '../decisions/work-first.ts';
import type { Fleet } from '../fleet/fleet.ts';
import { driftOf, outdatedNodes } from '../fleet/outdated.ts';
import { needsNode, type PodRecord, type Scope } from '../model/pod-record.ts';
import type { Planner } from '../planner/planner.ts';
import { SECOND } from '../runtime/clock.ts';
import { Batch } from './batch.ts';
import { Pace, type Controller, type Requeue } from './controller.ts';
import { Executor } from './executor.ts';
import type { Uses } from './services.ts';

const KEY = 'fleet';
/** Changes come in bursts, and one pass serves them all. These are the shortest rests between two. */
const REST = {
  provisioning: 40,
  gangs: 40,
  queue: 100,
  replacement: 250,
  windDown: SECOND,
  scaleIn: 5 * SECOND,
  consolidation: 2 * SECOND,
};
/** The search for a repack takes at most 1 / SEARCH_SHARE of the time. */
const SEARCH_SHARE = 6;

type Deps = Uses<'clock' | 'cluster'> & { readonly executor: Executor };

interface Decider {
  readonly name: string;
  readonly rest: number;
  /** A cheap test. It is made at every change, and while it returns false no pass is made. */
  readonly hasWork?: () => boolean;
  readonly decide: (fleet: Fleet) => Promise<Command[]> | Command[];
}

function decider(
  { clock, cluster, executor }: Deps,
  { name, rest, hasWork = () => true, decide }: Decider,
): Controller {
  const pace = new Pace(clock, rest);
  return {
    name,
    watch(enqueue) {
      enqueue(KEY);
      return [cluster.changed.add(() => hasWork() && enqueue(KEY, pace.rest))];
    },
    async reconcile() {
      if (!hasWork() || !cluster.pools.settled) return;
      const fleet = await executor.snapshot();
      return (await executor.execute(fleet, await pace.time(() => decide(fleet)))).requeue;
    },
  };
}

export function gangs(deps: Deps): Controller {
  const hasWork = (): boolean => deps.cluster.hosts.tally.gangClaims > 0;
  return decider(deps, { name: 'gangs', rest: REST.gangs, hasWork, decide: decideGangs });
}

/** While no node is outdated, only a few kinds of change can make one so, and the others bring no pass. */
export function replacement({ clock, cluster, executor }: Deps, planner: Planner): Controller {
  const pace = new Pace(clock, REST.replacement);
  let isIdle = false;
  function mayBeOutdated(claim: ClaimRecord, before: ClaimRecord | undefined): boolean {
    if (claim.deletedAt) return false;
    // A node that is kept after all may be one more than its pool's replicas.
    if (before?.retirement && !claim.retirement) return true;
    if (claim.closed || claim.initializedAt !== before?.initializedAt) return true;
    if (claim.initializedAt !== undefined && !holds(claim.conditions, 'Ready')) return true;
    const isNews = claim.shape.id !== before?.shape.id || !isDeepStrictEqual(claim.revision, before.revision);
    const pool = isNews ? cluster.pools.get(claim.pool) : undefined;
    return Boolean(
      pool && (pool.pool.metadata.deletionTimestamp ?? driftOf(claim, pool, cluster.overlays.compiled)),
    );
  }
  return {
    name: 'replacement',
    watch(enqueue) {
      const { claims, nodes, pods, daemonSets } = cluster.caches;
      const wake = (): void => {
        isIdle = false;
        enqueue(KEY, pace.rest);
      };
      enqueue(KEY);
      return [
        cluster.changed.add(() => isIdle || wake()),
        cluster.pools.changed.add(wake),
        daemonSets.onChange(wake),
        claims.onChange((now, before) => now && mayBeOutdated(now, before) && wake()),
        nodes.onChange((now, before) => before?.ready && now?.ready === false && wake()),
        pods.onChange((now) => now && isStuckDaemon(now) && wake()),
      ];
    },
    async reconcile() {
      isIdle = false;
      if (!cluster.pools.settled) return undefined;
      const fleet = await executor.snapshot();
      const commands = await pace.time(() => decideReplacement(fleet, planner));
      isIdle =
        commands.every(({ kind }) => kind === 'requeue') &&
        outdatedNodes(fleet).size === 0 &&
        !fleet.unbound.some(isStuckDaemon);
      return (await executor.execute(fleet, commands)).requeue;
    },
  };
}

function isStuckDaemon({ role, state }: PodRecord): boolean {
  return role === 'daemon' && state === 'unschedulable';
}

export function windDown(deps: Deps): Controller {
  return decider(deps, { name: 'wind-down', rest: REST.windDown, decide: decideWindDown });
}

export function scaleInOrder(deps: Deps & Uses<'term'>, scope: Scope): Controller {
  return decider(deps, {
    name: 'scale-in',
    rest: REST.scaleIn,
    hasWork: () => deps.cluster.caches.deployments.size > 0,
    decide: (fleet) => decideScaleInOrder(fleet, scope, ({ uid }) => deps.term.refusedCosts.has(uid)),
  });
}

export function disruptionQueue(deps: Deps, planner: Planner): Controller {
  const { cluster } = deps;
  return decider(deps, {
    name: 'retirement',
    rest: REST.queue,
    hasWork: () => cluster.hosts.tally.surgingPods + cluster.hosts.tally.leavingClaims > 0,
    decide: (fleet) => decideDisruptionQueue(fleet, planner),
  });
}

export function consolidation({ clock, cluster, executor }: Deps, planner: Planner): Controller {
  const search = { round: 0, unchanged: 0 };
  let restUntil = 0;
  return {
    name: 'consolidation',
    watch(enqueue) {
      enqueue(KEY);
      return [
        cluster.changed.add(() => {
          search.unchanged = 0;
          enqueue(KEY, REST.consolidation);
        }),
      ];
    },
    async reconcile() {
      if (!cluster.pools.settled) return undefined;
      if (clock.now() < restUntil) return { after: restUntil - clock.now() };
      const fleet = await executor.snapshot();
      const asked = { round: search.round++, unchanged: search.unchanged++ };
      const commands = await decideConsolidation(fleet, planner, asked);
      restUntil = clock.now() + Math.max(SECOND, (SEARCH_SHARE - 1) * (clock.now() - fleet.now));
      if (commands.some(isCommitment)) search.round = 0;
      // Unless the decision asks to continue at once, the next pass has another cause and must look at every node
      // again.
      if (!commands.some((each) => each.kind === 'requeue' && each.at === fleet.now)) search.unchanged = 0;
      return (await executor.execute(fleet, commands)).requeue;
    },
  };
}

/** Turns unschedulable pods into NodeClaims. */
export function provisioning(
  { clock, cluster, executor, metrics }: Deps & Uses<'metrics'>,
  planner: Planner,
  scope: Scope,
): Controller {
  const batch = new Batch(cluster.owners);
  const pace = new Pace(clock, REST.provisioning);
  const timed: Planner = {
    evacuate: (evacuation) => planner.evacuate(evacuation),
    repack: (problem) => planner.repack(problem),
    plan(snapshot) {
      const stopTimer = metrics.planSeconds.startTimer();
      return planner.plan(snapshot).finally(stopTimer);
    },
  };
  let displacers: Displacers = new Map();
  let isIdle = false;
  const whenBatchIsDue = (): Requeue =>
    batch.isEmpty ? undefined : { after: batch.dueAt(clock.now()) - clock.now() };
  return {
    name: 'provisioning',
    watch(enqueue) {
      const { pods, claims, demandSources } = cluster.caches;
      enqueue(KEY);
      return [
        pods.onChange((now, before) => {
          if (!now || !needsNode(now, scope) || (before && needsNode(before, scope))) return;
          batch.add(now, clock.now());
          // A pod that has just turned unschedulable is planned promptly. Other changes wait for the usual pause
          // between passes.
          enqueue(KEY, REST.provisioning);
        }),
        ...demandSources.map((cache) => cache.onChange(() => enqueue(KEY, pace.rest))),
        claims.onChange((now, before) => (now && !before ? enqueue(KEY, pace.rest) : undefined)),
        cluster.changed.add(() =>
          isIdle ? undefined : enqueue(KEY, batch.isEmpty ? pace.rest : REST.provisioning),
        ),
      ];
    },
    async reconcile() {
      isIdle = false;
      if (!cluster.pools.settled) return undefined;
      if (!batch.release(clock.now()) && !batch.isEmpty) return whenBatchIsDue();
      const fleet = await executor.snapshot();
      const decided = await pace.time(() =>
        decideProvisioning(fleet, timed, { batched: batch.held(), displacers }),
      );
      displacers = decided.displacers;
      const { requeue } = await executor.execute(fleet, decided.commands);
      const real = fleet.pending.filter(({ expectedBy }) => !expectedBy);
      metrics.pendingPods.set({ state: 'planned' }, real.length - decided.unplaced);
      metrics.pendingPods.set({ state: 'unplaced' }, decided.unplaced);
      const isBooting = fleet.claims.some(({ initializedAt }) => initializedAt === undefined);
      isIdle =
        fleet.pending.length === 0 &&
        !fleet.expected &&
        !fleet.leftTo?.pods.length &&
        batch.isEmpty &&
        !isBooting;
      return whenBatchIsDue() ?? requeue;
    },
  };
}
