import { storedShape, type ClaimRecord } from '../../capacity/claim-record.ts';
import { checkFit } from '../../capacity/fit.ts';
import { findType, presentRevision } from '../../capacity/instance-type.ts';
import { describeOffering, type PromisedNode } from '../../capacity/node-shape.ts';
import { changedParts } from '../../capacity/revision.ts';
import type { Why } from '../../decisions/command.ts';
import { trippedBreakers } from '../../fleet/breakers.ts';
import { allocatableWithServed } from '../../fleet/device-fit.ts';
import { poolStandings, unavailability } from '../../fleet/pools.ts';
import { parseDuration } from '../../model/duration.ts';
import { claimTarget } from '../../model/event.ts';
import { ANY_NODE } from '../../model/node-terms.ts';
import { accumulate, formatResources, sum } from '../../model/resources.ts';
import { daemonRequests } from '../../planner/daemons.ts';
import { brokenLimit, pricedFallbacks, whyUnavailable } from '../../planner/pool.ts';
import { prepare, type Crowding, type LaunchOutcome, type LaunchRequest } from '../../providers/provider.ts';
import { HOUR, MINUTE, SECOND } from '../../runtime/clock.ts';
import { describeError } from '../../runtime/logger.ts';
import type { Requeue } from '../controller.ts';
import type { Uses } from '../services.ts';
import { removeClaim, updateSpec, updateStatus, type Writer } from '../writes.ts';
import { awaitCloud, untilNextPoll, type CloudCaller } from './cloud-calls.ts';
import { addressesFor, relievesCrowding } from './crowding.ts';
import { countFailedLaunch } from './failures.ts';
import { bootFailureOf, countBootFailure, isAwaitingNode } from './losses.ts';

/** A permission or a template may be mended in the cloud, with no edit to the node class. */
const MISCONFIGURED_PAUSE = MINUTE;

/** The services that take a claim from launch to termination. */
export type Lifecycle = Writer & CloudCaller & Uses<'providers' | 'metrics' | 'term'>;

const unknown = (error: unknown): LaunchOutcome => ({ kind: 'unknown', message: describeError(error) });

/**
 * Launches the claim's machine in two steps: it stores the request, and then sends it. So a claim without `launch`
 * has no machine, and a stored request is repeated until the cloud gives a definite answer.
 */
export async function launch(deps: Lifecycle, claim: ClaimRecord): Promise<Requeue> {
  const { cluster, term, metrics, providers } = deps;
  if (!term.isPermitted(claim.uid)) return;
  const classState = cluster.nodeClasses.get(claim.nodeClassRef);
  if (classState.kind === 'resolving') return;
  if (classState.kind === 'unusable') return giveUp(deps, claim, classState.message);

  const { name, uid, pool, shape } = claim;
  const { nodeClass } = classState;
  const instanceType = findType(classState, shape);
  if (!instanceType) return giveUp(deps, claim, `its node class no longer offers ${shape.instanceType}`);
  const request = {
    claim: { name, uid },
    token: `${uid}-${claim.attempt}`,
    pool,
    nodeClass,
    instanceType,
    shape,
    pods: addressesFor(claim, cluster),
  };
  const provider = await providers(claim.nodeClassRef.kind);

  if (!claim.launch) {
    const knownRefusal = knownRefusalOf(deps, claim);
    if (knownRefusal) return fallBackOrGiveUp(deps, claim, knownRefusal);
    const preparation = await prepare(provider, request).catch(unknown);
    if (preparation.kind !== 'prepared') return react(deps, claim, request, preparation);
    const { crowding } = preparation;
    if (crowding && (await avoidCrowding(deps, claim, crowding))) return;
    const known = presentRevision(classState, shape);
    const revision = preparation.revision ?? known;
    // The provider has seen a change first. Against the old class, this machine and each successor would look drifted.
    if (changedParts(revision, known).length > 0) cluster.nodeClasses.invalidate(claim.nodeClassRef);
    return updateSpec(deps, claim, { launch: { parameters: preparation.parameters, revision } });
  }

  if (term.signal.aborted) return;
  const outcome = await awaitCloud(deps, provider, provider.launch(request, claim.launch.parameters)).catch(
    unknown,
  );
  metrics.launches.inc({ pool, outcome: outcome.kind });
  return react(deps, claim, request, outcome);
}

/** A tripped breaker lets one launch through, which may be a whole gang's. Of several that wait, the first by name goes. */
function knownRefusalOf({ clock, cluster }: Lifecycle, claim: ClaimRecord): string | undefined {
  const state = cluster.pools.get(claim.pool);
  if (!state) return undefined;
  const isAhead = ({ name, launch: asked, gang }: ClaimRecord): boolean =>
    (asked !== undefined || name < claim.name) && !(gang && gang.id === claim.gang?.id);
  const claims = trippedBreakers(state).length > 0 ? cluster.caches.claims.values().filter(isAhead) : [];
  return unavailability(
    { now: clock.now(), refusalOf: cluster.offerings.refusalOf, claims },
    state,
  )(claim.shape);
}

async function react(
  deps: Lifecycle,
  asked: ClaimRecord,
  { nodeClass }: LaunchRequest,
  outcome: LaunchOutcome,
): Promise<Requeue> {
  const { clock, cluster, logger } = deps;
  // Pods may have been added to the claim meanwhile, and that must not cost another call to the cloud.
  const claim = cluster.caches.claims.get(asked.name);
  if (claim?.uid !== asked.uid || claim.attempt !== asked.attempt) return;
  const notYet = (reason: string, message: string): Promise<void> =>
    updateStatus(
      deps,
      claim,
      ['Launched', 'Ready'].map((type) => ({ type, holds: false, reason, message })),
    );

  switch (outcome.kind) {
    case 'launched': {
      const { providerId } = outcome;
      const offering = describeOffering(claim.shape);
      const finding = { type: 'Launched', holds: true, reason: 'Launched', message: offering };
      await updateStatus(deps, claim, [finding], {
        providerID: providerId,
        instanceType: claim.shape.instanceType,
        revision: claim.launch?.revision,
      });
      return logger.info({ claim: claim.name, providerId, offering }, 'launched a machine');
    }
    case 'pending': {
      const deadline = outcome.queued && laterDeadline(deps, claim, clock.now() + outcome.after);
      if (deadline) return updateSpec(deps, claim, { deadline }, 'unchecked');
      await notYet('Launching', outcome.message);
      return { after: Math.min(outcome.after, claim.deadline - clock.now()) };
    }
    case 'reprepare':
      logger.info({ claim: claim.name, detail: outcome.message }, 'preparing a launch again');
      return updateSpec(deps, claim, { attempt: claim.attempt + 1, launch: undefined });
    case 'unavailable':
      for (const scope of [outcome.scope, ...(outcome.also ?? [])])
        cluster.offerings.backOff(nodeClass, scope, outcome.retryAfter, outcome.message);
      return fallBackOrGiveUp(deps, claim, outcome.message);
    case 'misconfigured': {
      const message = `node class ${nodeClass.metadata.name}: ${outcome.field}: ${outcome.message}`;
      cluster.offerings.refuse(nodeClass, {}, MISCONFIGURED_PAUSE, message);
      await countFailedLaunch(deps, claim, message);
      return giveUp(deps, claim, message);
    }
    case 'unknown':
      await notYet(
        'LaunchUnsettled',
        'The launch got no clear answer, and is being repeated. The log has the error.',
      );
      throw new Error(`the launch of ${claim.name} is unsettled: ${outcome.message}`);
  }
}

/** A shorter wait for a turn is not worth a write, and a longer one is no longer excused. */
const EXCUSED_WAIT = { least: 10 * SECOND, most: 2 * HOUR };

/** Returns the deadline that gives a queued launch its pool's whole timeout from its turn, unless it has about that. */
function laterDeadline({ cluster }: Lifecycle, claim: ClaimRecord, turn: number): string | undefined {
  const timeout = cluster.pools.get(claim.pool)?.pool.spec.initializationTimeout;
  if (timeout === undefined) return undefined;
  const deadline = Math.min(turn, claim.createdAt + EXCUSED_WAIT.most) + parseDuration(timeout);
  return deadline > claim.deadline + EXCUSED_WAIT.least ? new Date(deadline).toISOString() : undefined;
}

/** Gives up on the claim. Its pods are planned again, and either reach another pool or are told why none fits. */
function giveUp(deps: Lifecycle, claim: ClaimRecord, message: string): Promise<void> {
  return giveUpOn(deps, claim, { reason: 'LaunchFailed', message });
}

/** For a claim whose offering was definitely refused. */
function fallBackOrGiveUp(deps: Lifecycle, { name, uid }: ClaimRecord, refusal: string): Promise<void> {
  return deps.term.exclusively(async () => {
    const claim = deps.cluster.caches.claims.get(name);
    if (claim?.uid !== uid || (await fallBack(deps, claim, refusal))) return;
    return giveUp(deps, claim, `${refusal}; no fallback is left`);
  });
}

/** Returns false if the launch should go ahead where it is, since no roomier zone would do. */
function avoidCrowding(
  deps: Lifecycle,
  { name, uid, shape }: ClaimRecord,
  crowding: Crowding,
): Promise<boolean> {
  return deps.term.exclusively(async () => {
    const claim = deps.cluster.caches.claims.get(name);
    return claim?.uid !== uid || fallBack(deps, claim, crowding.message, relievesCrowding(shape, crowding));
  });
}

/**
 * Moves a claim that has no machine on to the next wanted offering that fits, as a new attempt. It returns false if
 * there is none. The caller holds the term's lock.
 */
async function fallBack(
  deps: Lifecycle,
  claim: ClaimRecord,
  why: string,
  isWanted: (shape: PromisedNode) => boolean = () => true,
): Promise<boolean> {
  const { cluster, events } = deps;
  const state = cluster.pools.get(claim.pool);
  const fleet = cluster.snapshot('all');
  const [pool] = poolStandings(
    fleet,
    fleet.claims.filter((each) => each !== claim),
    state ? [state] : [],
  );
  if (!pool) return false;
  const planned = {};
  for (const { requests, count } of claim.slots) accumulate(planned, requests, count);

  for (const shape of pricedFallbacks(pool, claim.fallbacks)) {
    if (!isWanted(shape) || whyUnavailable(pool, shape) || brokenLimit(pool, shape)) continue;
    const daemons = daemonRequests(
      shape,
      cluster.caches.daemonSets.values().map((each) => each.shape),
    );
    // The planner checked the pods' selectors and tolerations when it listed the fallbacks.
    const load = { nodeTerms: ANY_NODE, tolerations: [], requests: sum([planned, daemons]) };
    if (checkFit(load, { ...shape, allocatable: allocatableWithServed(fleet, shape), taints: [] }).length > 0)
      continue;
    await updateSpec(deps, claim, {
      shape: storedShape(shape),
      fallbacks: claim.fallbacks.filter((id) => id !== shape.id),
      attempt: claim.attempt + 1,
      ...(claim.launch && { launch: undefined }),
      daemonRequests: formatResources(daemons),
    });
    const message = `${why}; trying ${describeOffering(shape)}`;
    events.record(claimTarget(claim), { type: 'Normal', reason: 'FallingBack', message });
    return true;
  }
  return false;
}

const BOOT_POLL = 5 * SECOND;

/**
 * Asks a provider that can tell whether a launched machine will never join. If so, the claim is given up, so that its
 * pods are planned onto another offering well before the deadline.
 */
export async function watchBoot(deps: Lifecycle, claim: ClaimRecord): Promise<Requeue> {
  const { clock, cluster, providers } = deps;
  const provider = await providers(claim.nodeClassRef.kind);
  const left = (): number => claim.deadline - clock.now();
  if (!provider.bootFailure || !claim.launch) return { after: left() };
  const failure = await awaitCloud(deps, provider, bootFailureOf(deps, claim));
  const latest = cluster.caches.claims.get(claim.name) ?? claim;
  if (!failure || !isAwaitingNode(deps, latest))
    return { after: Math.min(untilNextPoll(clock, provider, BOOT_POLL), left()) };
  await countBootFailure(deps, latest, failure);
  return giveUp(deps, latest, failure.message);
}

/**
 * Removes a claim that has failed. A gang's claim is only marked, so that the cause stays visible until all of the
 * gang's claims are rolled back.
 */
export async function giveUpOn(deps: Lifecycle, claim: ClaimRecord, why: Why): Promise<void> {
  if (!claim.gang) return removeClaim(deps, claim, { type: 'Warning', ...why });
  await updateSpec(deps, claim, { gang: { ...claim.gang, failure: why.message } });
  deps.events.record(claimTarget(claim), { type: 'Warning', ...why });
}
