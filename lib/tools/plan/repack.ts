// Runs consolidation's own steps on a dump, one after another, until they find nothing more.
import { isFixed } from '../../api/node-pool.ts';
import { committedSpend, payable, shareOfNode } from '../../capacity/prices.ts';
import {
  emptyingPrice,
  rankCandidates,
  removeEmpty,
  repackProblem,
  settledNodes,
  whyNotRepacked,
  WINDOW,
  type Considered,
  type Ranked,
} from '../../decisions/consolidation.ts';
import { nodeProtection } from '../../decisions/obstacles.ts';
import type { Fleet } from '../../fleet/fleet.ts';
import { runsNothing, workloadsOf } from '../../fleet/host.ts';
import { launchablePools, removalsArePaused } from '../../fleet/pools.ts';
import { priceOf, pricesOf } from '../../fleet/prices.ts';
import type { Warn } from '../../manifests/problems.ts';
import { compareText } from '../../model/digest.ts';
import { counted } from '../../model/messages.ts';
import { formatDollars, roundPrice } from '../../model/money.ts';
import type { PodRecord } from '../../model/pod-record.ts';
import { evacuateWithoutHarm, type Evacuation } from '../../planner/evacuate.ts';
import { repack, repackTogether, type Repack, type RepackProblem } from '../../planner/repack.ts';
import { NO_PLAN, type NamedShape, type Plan, type PlannedNode } from '../../planner/types.ts';
import { nodeNamer, type PlanReport, type RepackReport } from '../../report/plan-report.ts';
import { adoptFleet, launchedHost, withHosts, withPods, type AdoptedFleet } from './adopted-fleet.ts';

/**
 * The controller plans a hundred times for each window of nodes, and has all day. Here the plans have a budget, which
 * lets a small fleet come to rest and keeps the answer for a large one quick. It counts work and not time, so that
 * the same input always gives the same answer.
 */
const EFFORT = 8000;
const effortOf = ({ snapshot }: Evacuation): number => 5 + snapshot.pods.length + snapshot.nodes.length / 5;
/** A fleet of more than one window is first repacked in at most this many parts, whatever effort that takes. */
const PARTS = 8;

function inWindows<T>(items: readonly T[], size: number): T[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, at) =>
    items.slice(at * size, (at + 1) * size),
  );
}

/** A fleet on which repacks are carried out at once. */
class Rehearsal {
  fleet: Fleet;
  /** The nodes that repacks have launched, some of which later ones may have removed. */
  readonly launched = new Map<string, PlannedNode>();
  readonly #adopted: AdoptedFleet;
  readonly #pools: Fleet['pools'];
  #effort = 0;

  /** `pools` are those of the input, with all their requirements. */
  constructor(adopted: AdoptedFleet, pools: Fleet['pools']) {
    this.fleet = adopted.fleet;
    this.#adopted = adopted;
    this.#pools = pools;
  }

  run(): void {
    const empty = removeEmpty(this.fleet, this.#removable());
    const removed = empty.flatMap((command) => (command.kind === 'retire' ? command.claim.name : []));
    this.#carryOut({ removed, plan: NO_PLAN });

    if (this.#ranked().length > WINDOW) this.#repackInParts();
    for (let skipped = 0; !this.isCutShort;) {
      const window = this.#ranked().slice(skipped, skipped + WINDOW);
      if (window.length === 0) return;
      this.#effort += this.fleet.hosts.size / 5;
      const found = repack(this.#problem(window), (trial) =>
        this.isCutShort ? undefined : this.#plan(trial),
      );
      skipped = found ? 0 : skipped + WINDOW;
      this.#carryOut(found);
    }
  }

  get isCutShort(): boolean {
    return this.#effort >= EFFORT;
  }

  #plan(trial: Evacuation): Plan | undefined {
    this.#effort += effortOf(trial);
    return evacuateWithoutHarm(trial);
  }

  /** Repacks each part as a whole, the most promising first. The halves of one that gains nothing are tried later. */
  #repackInParts(): void {
    const names = this.#ranked().map(({ claim }) => claim.name);
    const parts = inWindows(names, Math.max(WINDOW / 2, Math.ceil(names.length / PARTS)));
    for (const [index, part] of parts.entries()) {
      if (index >= PARTS && this.isCutShort) return;
      const window = this.#ranked(new Set(part));
      // A part may be ruled out with no plan, but setting it out reads every node all the same.
      this.#effort += this.fleet.hosts.size / 5;
      // Where a trial worsens a preference, the search would try again with one node fewer each time. Halving is quicker.
      let isHarmful = false;
      const found = repackTogether(this.#problem(window), (trial) => {
        const planned = isHarmful ? undefined : this.#plan(trial);
        isHarmful = !planned;
        return planned;
      });
      this.#carryOut(found);
      if (!found && window.length > 1) parts.push(...inWindows(part, Math.ceil(part.length / 2)));
    }
  }

  /** Says, for each node that is left, why it is. */
  reasons(): Map<string, string> {
    const { fleet } = this;
    const reasons = new Map(this.#adopted.pinned);
    const free = settledNodes(fleet).filter((node) => {
      const { name, pool } = node.claim;
      const why =
        this.#whyHeld(node) ??
        (runsNothing(node.host) ? `the budgets of pool ${pool} allow no removal` : undefined) ??
        whyNotRepacked(fleet, node) ??
        this.#whyUnpriced(name);
      if (why) reasons.set(name, why);
      return !why;
    });
    // Telling a pod with nowhere to go from a move that does not pay takes a plan, so the emptiest nodes have theirs first.
    let effort = 0;
    const share = ({ host }: Considered): number => shareOfNode(host.used, host.view.allocatable);
    for (const node of free.sort((a, b) => share(a) - share(b))) {
      const [{ name }, evictionPrice] = [node.claim, emptyingPrice(fleet, node)];
      const evictions = `${counted(workloadsOf(node.host).length, 'eviction')} (${formatDollars(evictionPrice)})`;
      reasons.set(name, `no saving was found that is worth ${evictions}`);
      if (effort >= EFFORT / 2) continue;
      const { snapshot } = this.#problem([{ ...node, evictionPrice }]);
      const move = {
        snapshot,
        origins: new Map(snapshot.pods.map(({ id }) => [id, name])),
        gone: new Set([name]),
      };
      effort += effortOf(move);
      const planned = evacuateWithoutHarm(move);
      const [stuck] = planned?.unplaced ?? [];
      if (stuck) reasons.set(name, `pod ${stuck.pod.id} has nowhere to go: ${stuck.reason}`);
      if (!planned) reasons.set(name, 'moving its pods would worsen a preferred affinity or spread');
    }
    return reasons;
  }

  #whyHeld({ claim, pool, quietAt }: Considered): string | undefined {
    if (isFixed(pool)) return `pool ${claim.pool} has replicas: ${pool.spec.replicas}`;
    if (quietAt === Infinity) return `pool ${claim.pool} has consolidateAfter: Never`;
    const state = this.fleet.pools.get(claim.pool);
    if (state && removalsArePaused(state)) return `the removals of pool ${claim.pool} are paused`;
    return this.#adopted.pinned.get(claim.name) ?? nodeProtection(this.fleet, claim);
  }

  #whyUnpriced(name: string): string | undefined {
    const why = this.#adopted.unpriced.get(name);
    return why && `its price is unknown, as ${why}`;
  }

  #removable(): Considered[] {
    return settledNodes(this.fleet).filter((node) => !this.#whyHeld(node));
  }

  #ranked(among?: ReadonlySet<string>): Ranked[] {
    const nodes = this.#removable().filter(
      ({ claim: { name } }) => (among?.has(name) ?? true) && !this.#adopted.unpriced.has(name),
    );
    return rankCandidates(this.fleet, nodes);
  }

  #problem(window: readonly Ranked[]): RepackProblem {
    const problem = repackProblem(this.fleet, window, window.length);
    const members = this.fleet.claims.filter(({ name }) => !this.#adopted.foreign.has(name));
    const pools = launchablePools({ ...this.fleet, pools: this.#pools }, members);
    return { ...problem, snapshot: { ...problem.snapshot, pools } };
  }

  #carryOut(found: Pick<Repack, 'removed' | 'plan'> | undefined): void {
    if (!found?.removed.length) return;
    const { removed, plan } = found;
    const hosts = new Map(this.fleet.hosts);
    const moving = new Map(
      removed.flatMap((name) => workloadsOf(hosts.get(name))).map((pod) => [pod.id, pod]),
    );
    const records = (pods: readonly NamedShape[]): PodRecord[] =>
      pods.flatMap(({ id }) => moving.get(id) ?? []);
    for (const name of removed) hosts.delete(name);
    for (const { name, pods } of plan.existing) {
      const host = hosts.get(name);
      if (host) hosts.set(name, withPods(host, records(pods)));
    }
    for (const node of plan.nodes) {
      // No Node can have this name. The report gives a proper one to those that last.
      const name = `new:${this.launched.size}`;
      this.launched.set(name, node);
      hosts.set(name, launchedHost(this.fleet, name, node, records(node.pods)));
    }
    this.fleet = withHosts(this.fleet, [...hosts.values()]);
  }
}

/** What a fleet costs without the nodes in `excluded`. A commitment is paid in full, whether it is used or not. */
function hourlyCostOf(fleet: Fleet, excluded: ReadonlySet<string>): number {
  const charges = [...pricesOf(fleet).charges].flatMap(([name, charge]) =>
    excluded.has(name) ? [] : charge,
  );
  return roundPrice(payable(charges) + committedSpend(fleet.overlays.compiled));
}

/** Prices the Nodes of the input and repacks them, around the nodes that `plan` uses for its pending pods. */
export function repackInput(input: Fleet, plan: PlanReport, warn: Warn): RepackReport {
  const adopted = adoptFleet(input, plan, warn);
  const rehearsal = new Rehearsal(adopted, input.pools);
  rehearsal.run();
  if (rehearsal.isCutShort)
    warn('the search for a repack was cut short to answer quickly, so a running Updraft may save more');
  const [before, after, reasons] = [adopted.fleet, rehearsal.fleet, rehearsal.reasons()];

  const nextName = nodeNamer(before.hosts);
  const added = [...rehearsal.launched].flatMap(([id, node]) => {
    const host = after.hosts.get(id);
    if (!host?.claim) return [];
    const [name, hourlyPrice] = [nextName(node.shape.pool), priceOf(after, host.claim)];
    const { allocatable } = node.shape;
    return { ...node, id, name, hourlyPrice, pods: workloadsOf(host), allocatable, used: host.used };
  });
  const names = new Map(added.map(({ id, name }) => [id, name]));
  const homes = new Map(
    [...after.hosts].flatMap(([id, host]) => workloadsOf(host).map((pod) => [pod.id, names.get(id) ?? id])),
  );

  const present = [...before.hosts.values()].flatMap(({ node: { name }, claim }) => {
    const host = after.hosts.get(name) ?? before.hosts.get(name);
    if (!claim || !host || !input.hosts.has(name)) return [];
    const { instanceType, zone, capacityType, priceUnknown } = claim.shape;
    const hourlyPrice = priceUnknown ? undefined : priceOf(after.hosts.has(name) ? after : before, claim);
    const room = { pods: workloadsOf(host), allocatable: host.view.allocatable, used: host.used };
    return { name, instanceType, zone, capacityType, hourlyPrice, ...room };
  });
  present.sort((a, b) => compareText(a.name, b.name));
  const removed = present.filter(({ name }) => !after.hosts.has(name));
  const excluded = new Set(plan.nodes.map(({ name }) => name));
  return {
    presentHourlyCost: hourlyCostOf(before, excluded),
    hourlyCost: hourlyCostOf(after, excluded),
    removed,
    added,
    kept: present.flatMap((node) =>
      after.hosts.has(node.name)
        ? { ...node, reason: reasons.get(node.name) ?? 'a pod is nominated to it' }
        : [],
    ),
    moves: removed.flatMap(({ name: from, pods }) =>
      pods.map(({ id }) => ({ pod: id, from, to: homes.get(id) ?? '' })),
    ),
    unpriced: [...adopted.unpriced].map(([node, reason]) => ({ node, reason })),
  };
}
