import pLimit from 'p-limit';
import type { Finding } from '../api/conditions.ts';
import { NodeClaims } from '../api/node-claim.ts';
import { NodePools, type NodePool } from '../api/node-pool.ts';
import { formatCause, LAUNCH_CAUSE } from '../capacity/claim-causes.ts';
import { isProvisional, storedSlots } from '../capacity/claim-record.ts';
import { describeOffering } from '../capacity/node-shape.ts';
import { isCommitment, type Command, type Commitment } from '../decisions/command.ts';
import { claimFor } from '../decisions/launch.ts';
import { stillHold } from '../decisions/validation.ts';
import { hostOf, type Fleet } from '../fleet/fleet.ts';
import { isConflict, isNotFound } from '../kube/errors.ts';
import { claimTarget } from '../model/event.ts';
import { pushTo } from '../model/grouped.ts';
import type { Scope } from '../model/pod-record.ts';
import type { PlannedNode } from '../planner/types.ts';
import { SECOND } from '../runtime/clock.ts';
import { setHold } from './claims/hold.ts';
import { setWindDownTaints } from './claims/node-taints.ts';
import type { Requeue } from './controller.ts';
import { launchCauseOf, reportEviction } from './history/reasons.ts';
import {
  addToleration,
  createBalloonPods,
  deletePod,
  endSurge,
  hasOnlyKnownPods,
  setScaleInCost,
  startSurge,
} from './pod-writes.ts';
import { answerRequest } from './request-writes.ts';
import type { Uses } from './services.ts';
import { removeClaim, updateSpec, updateStatus, vanishingDefinition, type Writer } from './writes.ts';

/** A decision that the fleet has overtaken is made again after this long. */
const AGAIN = 50;
/** How long to give the watch of pods, when it has missed one, or the deletion of a CRD. */
const LAGGING = SECOND;
const WRITES_AT_ONCE = 32;

export interface Outcome {
  readonly requeue: Requeue;
  /** Why the API server would not create a balloon's pod. */
  readonly refusal?: Finding | undefined;
}

type Deps = Writer & Uses<'metrics' | 'term'>;
type Of<Kind extends Command['kind']> = Extract<Command, { kind: Kind }>;

/**
 * Takes `count` numbers from the pool's counter, unless it moved after `pool` was read. Then another leader
 * has launched since, and the plan at hand may buy for the same pods again.
 */
async function reserveNumbers(
  { client, cluster }: Uses<'client' | 'cluster'>,
  pool: NodePool,
  count: number,
): Promise<number | undefined> {
  const { name, uid, generation } = pool.metadata;
  const counted = pool.status?.lastClaimNumber ?? 0;
  // A pool that was deleted and applied again starts from zero, and its old claims may still be there.
  const last = [...cluster.caches.claims.keys()]
    .filter((claim) => claim.startsWith(`${name}-`))
    .reduce((highest, claim) => Math.max(highest, Number(claim.slice(name.length + 1)) || 0), counted);

  for (let { resourceVersion } = pool.metadata; ;) {
    try {
      const patch = { metadata: { resourceVersion }, status: { lastClaimNumber: last + count } };
      cluster.caches.pools.observe(await client.patch(NodePools, { name }, patch, { subresource: 'status' }));
      return last + 1;
    } catch (error) {
      if (!isConflict(error)) throw error;
    }
    const live = NodePools.schema.safeParse(await client.get(NodePools, { name })).data;
    const unchanged = live?.metadata.uid === uid && live?.metadata.generation === generation;
    if (!live || !unchanged || (live.status?.lastClaimNumber ?? 0) !== counted) return undefined;
    resourceVersion = live.metadata.resourceVersion;
  }
}

/** Fails only after every write has ended, so that none outlasts the lock, and the next decision sees them all. */
async function allOf(writes: readonly Promise<unknown>[]): Promise<void> {
  await Promise.allSettled(writes);
  await Promise.all(writes);
}

/** Carries out the commands that decisions return. */
export class Executor {
  readonly #deps: Deps;
  readonly #scope: Scope;

  constructor(deps: Deps, scope: Scope) {
    this.#deps = deps;
    this.#scope = scope;
  }

  /** Takes a snapshot of the fleet at an instant when no decision is half written. */
  snapshot(): Promise<Fleet> {
    const { exclusively } = this.#deps.term;
    const isFree = exclusively.activeCount + exclusively.pendingCount === 0;
    return isFree ? Promise.resolve(this.#present()) : exclusively(() => this.#present());
  }

  /** Carries out what was decided on `fleet`. It does nothing if the decision's commitments no longer hold. */
  async execute(fleet: Fleet, commands: readonly Command[]): Promise<Outcome> {
    const { clock, cluster, term } = this.#deps;
    const commitments = commands.filter(isCommitment);
    if (commitments.some((each) => each.kind === 'retire' && each.retirement.reason === 'PoolDeleted')) {
      if (await vanishingDefinition(this.#deps.client)) return { requeue: { after: LAGGING } };
    }
    const holds =
      cluster.fresh &&
      (commitments.length === 0 || (await term.exclusively(() => this.#commit(fleet, commitments))));
    if (!holds) return { requeue: { after: AGAIN } };

    // A gang's zone is barred before its claims go, or its next launch could choose the same one.
    for (const command of commands) if (command.kind === 'back-off-gang') await this.#backOffGang(command);
    let [at, refusal]: [number, Finding | undefined] = [Infinity, undefined];
    const writes = new Map<string, (() => Promise<unknown>)[]>();
    const again = (): void => void (at = Math.min(at, clock.now() + AGAIN));
    const againIfOvertaken = (error: unknown): void => {
      if (!isConflict(error) && !isNotFound(error)) throw error;
      again();
    };
    for (const command of commands) {
      if (command.kind === 'requeue') at = Math.min(at, command.at);
      else if (command.kind === 'notify') this.#deps.events.record(command.target, command.note);
      else if (command.kind === 'permit') term.permit(command.claim);
      else if (command.kind === 'remove') {
        pushTo(writes, command.claims[0]?.uid ?? '', async () => {
          if (!(await this.#remove(fleet, command))) at = Math.min(at, clock.now() + LAGGING);
        });
      } else if (command.kind === 'create-balloons')
        pushTo(writes, 'pods', async () => (refusal = await createBalloonPods(this.#deps, command)));
      else if (command.kind === 'keep' || command.kind === 'update' || command.kind === 'report')
        pushTo(writes, command.claim.uid, () => this.#writeClaim(command));
      else if (command.kind === 'hold')
        pushTo(writes, command.node.uid, () => this.#hold(command).catch(againIfOvertaken));
      else if (command.kind === 'release-slots')
        pushTo(writes, command.claim.uid, () =>
          updateSpec(this.#deps, command.claim, { slots: [] }).catch(againIfOvertaken),
        );
      else if (command.kind === 'tolerate')
        pushTo(writes, command.pod.uid, async () => {
          if (!(await addToleration(this.#deps, command))) again();
        });
      else if (command.kind === 'answer')
        pushTo(writes, command.request.id, async () => {
          if (!(await answerRequest(this.#deps, command))) at = Math.min(at, clock.now() + 10 * LAGGING);
        });
      else if (command.kind === 'delete-pod')
        pushTo(writes, command.pod.uid, async () => {
          if ((await deletePod(this.#deps, command.pod)) && command.pod.surge)
            reportEviction(this.#deps, command.pod, 'surplus');
        });
      else if (command.kind === 'wind-down')
        pushTo(writes, command.node.uid, () =>
          setWindDownTaints(this.#deps, command.node, command.taints).catch(againIfOvertaken),
        );
      else if (command.kind === 'scale-in-cost')
        pushTo(writes, command.pod.uid, () => setScaleInCost(this.#deps, command).catch(againIfOvertaken));
      else if (command.kind === 'surge')
        pushTo(writes, command.pod.uid, () => startSurge(this.#deps, command));
      else if (command.kind === 'end-surge')
        pushTo(writes, command.pod.uid, () => endSurge(this.#deps, command));
    }
    // Writes to one object keep their order. One that fails holds up no other object.
    if (writes.size > 0) {
      const limit = pLimit(WRITES_AT_ONCE);
      const inOrder = async (steps: readonly (() => Promise<unknown>)[]): Promise<void> => {
        for (const step of steps) await step();
      };
      const creations = writes.get('pods') ?? [];
      await allOf(
        [...writes.values()].filter((steps) => steps !== creations).map((steps) => limit(inOrder, steps)),
      );
      await inOrder(creations);
    }
    return { requeue: at === Infinity ? undefined : { after: Math.max(0, at - clock.now()) }, refusal };
  }

  #present(): Fleet {
    return this.#deps.cluster.snapshot(this.#scope, this.#deps.term.isPermitted);
  }

  async #commit(fleet: Fleet, commitments: readonly Commitment[]): Promise<boolean> {
    const { cluster, clock } = this.#deps;
    if (!cluster.fresh || !stillHold(commitments, fleet, this.#present())) return false;
    const launches: [Of<'launch'>, number][] = [];
    for (const command of commitments.filter((each) => each.kind === 'launch')) {
      const first = await reserveNumbers(this.#deps, command.pool, command.nodes.length);
      if (first === undefined) return false;
      launches.push([command, first]);
    }
    // Nodes are marked before their replacements are written, so a crash between the two buys nothing in vain.
    await allOf(commitments.filter((each) => each.kind === 'retire').map((each) => this.#retire(each)));
    const slotsChangedAt = new Date(clock.now()).toISOString();
    await allOf([
      ...launches.flatMap(([{ pool, nodes }, first]) =>
        nodes.map((node, index) => this.#createClaim(pool, node, first + index)),
      ),
      ...commitments
        .filter((each) => each.kind === 'reserve')
        .map(({ claim, slots, awaited }) =>
          updateSpec(
            this.#deps,
            claim,
            { slots: storedSlots(slots), slotsChangedAt, awaited: [...awaited] },
            'unchecked',
          ),
        ),
    ]);
    return true;
  }

  async #createClaim(pool: NodePool, node: PlannedNode, number: number): Promise<void> {
    const { client, clock, cluster, logger, term } = this.#deps;
    const name = `${pool.metadata.name}-${number}`;
    const { metadata, spec } = claimFor(name, pool, node, clock.now());
    const annotations = { [LAUNCH_CAUSE]: formatCause(launchCauseOf(this.#deps, node)) };
    const claim = { metadata: { ...metadata, annotations }, spec };
    const created = await client.create(NodeClaims, claim, { signal: term.signal });
    cluster.caches.claims.observe(created);
    term.permit({ name, uid: NodeClaims.schema.parse(created).metadata.uid ?? '' });
    logger.info(
      { claim: name, offering: describeOffering(node.shape), pods: node.pods.length },
      'planned a node',
    );
  }

  async #retire({ claim, retirement }: Of<'retire'>): Promise<void> {
    const { events, logger } = this.#deps;
    await updateSpec(this.#deps, claim, { retirement }, 'unchecked');
    if (claim.retirement) return;
    const { reason, message } = retirement;
    logger.info({ claim: claim.name, node: claim.nodeName, reason, detail: message }, 'retiring a node');
    events.record(claimTarget(claim), {
      type: 'Normal',
      reason: 'Retiring',
      message: `${reason}: ${message}`,
    });
  }

  async #hold({ claim, node, hold }: Of<'hold'>): Promise<void> {
    const present = claim && this.#deps.cluster.caches.claims.get(claim.name);
    if (!present || !isProvisional(present)) await setHold(this.#deps, node, hold);
  }

  async #writeClaim(command: Of<'keep' | 'update' | 'report'>): Promise<void> {
    const { cluster, events, logger } = this.#deps;
    const claim = cluster.caches.claims.get(command.claim.name);
    if (claim?.uid !== command.claim.uid || claim.deletedAt) return;
    if (command.kind === 'report') return updateStatus(this.#deps, claim, command.findings);
    if (command.kind === 'update') return updateSpec(this.#deps, claim, command.spec, 'unchecked');
    await updateSpec(this.#deps, claim, { retirement: undefined }, 'unchecked');
    logger.info(
      { claim: claim.name, node: claim.nodeName, detail: command.message },
      'kept a node after all',
    );
    events.record(claimTarget(claim), {
      type: 'Normal',
      reason: 'RetirementCancelled',
      message: command.message,
    });
  }

  /** Deletes the claims, or returns false if the removal must be decided again. */
  async #remove(fleet: Fleet, { claims, why, unlessPodsChanged, idle }: Of<'remove'>): Promise<boolean> {
    const { client, cluster, metrics } = this.#deps;
    if (unlessPodsChanged) {
      const checks = await Promise.all(claims.map((claim) => hasOnlyKnownPods(client, hostOf(fleet, claim))));
      if (checks.includes(false) || (await vanishingDefinition(client)) || !cluster.fresh) return false;
    }
    // The write is version-checked, so it fails for a node that has registered since the decision.
    const asEmpty = { reason: 'Empty', message: why.message, queued: false, drainFirst: false } as const;
    const launched = idle ? claims.filter(({ launch, retirement }) => launch && !retirement) : [];
    await allOf(launched.map((claim) => updateSpec(this.#deps, claim, { retirement: asEmpty })));
    await allOf(claims.map((claim) => removeClaim(this.#deps, claim, why)));
    for (const { pool, retirement } of claims)
      if (retirement) metrics.disruptions.inc({ pool, reason: retirement.reason });
    return true;
  }

  async #backOffGang({ pool: { metadata }, backoffs }: Of<'back-off-gang'>): Promise<void> {
    const { client, cluster } = this.#deps;
    const patch = {
      metadata: { resourceVersion: metadata.resourceVersion },
      status: { gangSetbacks: backoffs },
    };
    cluster.caches.pools.observe(await client.patch(NodePools, metadata, patch, { subresource: 'status' }));
  }
}
