import type { BalloonPodOptions } from '../admission/balloon-pod.ts';
import type { HistorySize } from '../fleet/live/history-pages.ts';
import type { Scope } from '../model/pod-record.ts';
import type { Planner } from '../planner/planner.ts';
import { advertising } from './advertising.ts';
import { balloons } from './balloons.ts';
import { buffers } from './buffers.ts';
import { announcedEvictions, interruptions, scheduledInterruptions } from './claims/interruptions.ts';
import { inventory } from './claims/inventory.ts';
import { claimLabels } from './claims/labels.ts';
import { claimLifecycle } from './claims/lifecycle.ts';
import { groupMembers } from './claims/members.ts';
import { claimedNodes } from './claims/nodes.ts';
import { runController } from './controller.ts';
import { dollarCounters } from './dollar-counters.ts';
import {
  consolidation,
  disruptionQueue,
  gangs,
  provisioning,
  replacement,
  scaleInOrder,
  windDown,
} from './deciders.ts';
import { Executor } from './executor.ts';
import { HistoryWriter } from './history/writer.ts';
import { learning } from './learning.ts';
import { otherAutoscalers } from './other-autoscalers.ts';
import { poolFinalizer } from './pool-finalizer.ts';
import { Term, type Services } from './services.ts';
import { replicas } from './replicas.ts';
import { statuses } from './statuses.ts';
import { steering } from './steering.ts';

export interface WorkerOptions extends Omit<Services, 'term'> {
  readonly scope: Scope;
  readonly balloonPods?: BalloonPodOptions;
  /** The planner for pending pods. */
  readonly planner: Planner;
  /** The same planner, for questions that no pending pod should have to wait behind. */
  readonly simulator: Planner;
  /** Leaves out the statuses that are written only for people to read. A replay has no such reader. */
  readonly skipsStatuses?: boolean;
  /** Without this, no history is kept. */
  readonly historySize?: HistorySize | undefined;
}

/**
 * Runs the controllers for one term as leader, which ends when `signal` aborts. The next leader need not wait for the
 * history's last write, so that is returned while it is still under way.
 */
export async function runWorker(
  { scope, balloonPods, planner, simulator, skipsStatuses, historySize, ...rest }: WorkerOptions,
  signal: AbortSignal,
): Promise<{ lastWrite: Promise<void> | undefined }> {
  const history = historySize && new HistoryWriter(rest, historySize);
  const services = { ...rest, term: new Term(rest.clock, signal, history) };
  const deciding = { ...services, executor: new Executor(services, scope) };
  await services.cluster.whenSynced(signal);
  // Limits are counted from the claims, so none that the last leader wrote may be missing.
  await services.cluster.caches.claims.relist(signal);
  const controllers = [
    provisioning(deciding, planner, scope),
    replicas(deciding, simulator),
    steering(deciding),
    gangs(deciding),
    replacement(deciding, simulator),
    consolidation(deciding, simulator),
    windDown(deciding),
    scaleInOrder(deciding, scope),
    disruptionQueue(deciding, simulator),
    balloons(deciding, balloonPods),
    buffers(deciding, scope, balloonPods),
    claimLifecycle({ ...services, balloonPods }),
    claimedNodes({ ...services, balloonPods }),
    claimLabels(services),
    inventory(services),
    groupMembers(services),
    interruptions(services),
    announcedEvictions(services),
    scheduledInterruptions(services),
    poolFinalizer(services),
    advertising(services),
    learning(services),
    otherAutoscalers(services, scope),
    ...(skipsStatuses ? [] : [dollarCounters(services), statuses(services)]),
  ];
  const running = Promise.all(controllers.map((controller) => runController(services, controller)));
  const lastWrite = history?.run(signal, running);
  await running;
  return { lastWrite };
}
