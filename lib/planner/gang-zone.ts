import { compareText } from '../model/digest.ts';
import { positionOf } from '../model/gang-markers.ts';
import { agreedSize, GANG_BY_ANNOTATION, GANG_SIZE_ANNOTATION } from '../model/gang.ts';
import { groupBy, pushTo } from '../model/grouped.ts';
import { choiceFor, confinedTo, type Choice, type Domain } from './gang-domains.ts';
import { withLaunches } from './gang-launches.ts';
import type { GangTerms } from './gang-terms.ts';
import type { GangBackoff, NamedShape, PlacedMember, Plan, Snapshot } from './types.ts';

export type PlanPods = (snapshot: Snapshot) => Plan;

const named = (zone: string): string => zone || 'no zone';

function placedMembers(gang: string, { gangs, nodes }: Snapshot): PlacedMember[] {
  const all =
    gangs?.placed ??
    nodes.flatMap(({ name, labels, residents }) =>
      residents.flatMap((shape, i) => (shape.gang ? { id: `${name}#${i}`, shape, labels } : [])),
    );
  return all.filter(({ shape }) => shape.gang?.id === gang);
}

function whyNotYet(
  members: readonly NamedShape[],
  terms: GangTerms | undefined,
  finished = 0,
): string | undefined {
  if (terms?.objection) return terms.objection;
  const size = terms?.awaited ?? agreedSize(members.map(({ shape }) => shape.gang?.size));
  if (typeof size !== 'number') return size.fault;
  const count = new Set(members.map(({ id }) => id)).size + (terms?.finished ?? finished);
  if (count >= size) return undefined;
  return terms
    ? `has ${count} of its ${size} pods, and waits for the others.`
    : `has ${count} of its ${size} pods (${GANG_SIZE_ANNOTATION}). Nothing is launched until all are there.`;
}

interface Trial {
  readonly domain: Domain;
  readonly plan: Plan;
}

/** One gang's planning. */
interface Search {
  readonly gang: string;
  readonly snapshot: Snapshot;
  readonly choice: Choice;
  readonly backoffs: readonly GangBackoff[];
  readonly planPods: PlanPods;
  readonly terms: GangTerms | undefined;
  /** Its pods all run already. They need only stay in their domain, and wait for no sibling. */
  readonly isMove: boolean;
  /** How many more members must get a place together. */
  readonly missing: number;
}

function shortfall(
  pods: number,
  rule: string,
  barred: readonly GangBackoff[],
  trials: readonly Trial[],
): string {
  const [soonest] = barred.toSorted((a, b) => compareText(a.until, b.until));
  const found = barred.map(({ found: count, zone }) => `${count} in ${named(zone)}`).join(', ');
  const needed = Math.max(...barred.map((backoff) => backoff.needed));
  const opening = soonest
    ? `needs ${needed} node${needed === 1 ? '' : 's'}${rule}; found ${found}. Nothing is held, and ${named(soonest.zone)} is tried again at ${soonest.until}.`
    : `needs room for ${pods === 1 ? 'its pod' : `all ${pods} pods`}${rule}, so nothing is launched.`;
  const byFinding = new Map<string, string[]>();
  for (const { domain, plan } of trials.toSorted((a, b) => a.plan.unplaced.length - b.plan.unplaced.length)) {
    const finding = `${pods - plan.unplaced.length} of ${pods} would fit: ${plan.unplaced[0]?.reason}`;
    pushTo(byFinding, finding, named(domain.name));
  }
  const findings = [...byFinding].map(([finding, zones]) => `In ${zones.join(' or ')}, ${finding}`);
  return [opening, ...findings].join(' ');
}

/** Finds the best domain that takes all of `pods`, or says why there is none. */
function placeAll(
  { gang, snapshot, choice, backoffs, planPods }: Search,
  pods: readonly NamedShape[],
): Trial | string {
  const [barred, trials]: [GangBackoff[], Trial[]] = [[], []];
  // Otherwise two cheap zones that fail slowly could take turns for ever, and a third never be tried.
  const failures = (domain: Domain): number =>
    backoffs.reduce((total, each) => total + (each.zone === domain.name ? each.failures : 0), 0);
  function bestOf(domains: readonly Domain[]): Trial | undefined {
    const fitting = domains.flatMap((domain) => {
      const backoff = backoffs.find(({ zone, bars }) => zone === domain.name && bars);
      if (backoff) barred.push(backoff);
      const trial = backoff
        ? undefined
        : { domain, plan: planPods(confinedTo(domain, { ...snapshot, pods })) };
      if (trial) trials.push(trial);
      return trial?.plan.unplaced.length === 0 ? trial : [];
    });
    return fitting.sort(
      (a, b) => failures(a.domain) - failures(b.domain) || a.plan.hourlyCost - b.plan.hourlyCost,
    )[0];
  }
  const best = bestOf(choice.domains);
  const { lastResort, isPinned } = choice;
  let chosen = best;
  if (lastResort && (!best || failures(lastResort) < failures(best.domain))) {
    // A zone that has just failed counts as sold out, though the gang may need the few machines that it does have.
    const isEarly = !isPinned && barred.length > 0;
    chosen = isEarly ? undefined : (bestOf([lastResort]) ?? best);
  }
  if (chosen) return chosen;
  const pinned = isPinned && !lastResort ? choice.domains[0] : undefined;
  const where = pinned ? `, which already has pods in ${named(pinned.name)},` : '';
  return `gang ${gang}${where} ${shortfall(pods.length, lastResort ? '' : choice.rule, barred, trials)}`;
}

/** Places as many pods as one domain takes, for a gang that has its minimum. */
function placeMost({ snapshot, choice, planPods }: Search): Plan | undefined {
  const planIn = (domain: Domain): Plan => planPods(confinedTo(domain, snapshot));
  const [best] = choice.domains
    .map(planIn)
    .sort((a, b) => a.unplaced.length - b.unplaced.length || a.hourlyCost - b.hourlyCost);
  return choice.lastResort && best?.unplaced.length ? planIn(choice.lastResort) : best;
}

/** Marks the nodes of the `core` pods, which must all come up. Pods that are left out of the plan are told why. */
function launchOf({ gang, snapshot }: Search, { domain, plan }: Trial, core: readonly NamedShape[]): Plan {
  const planned = new Set([...plan.nodes, ...plan.existing].flatMap(({ pods }) => pods.map(({ id }) => id)));
  const reason = `gang ${gang} does not fit whole, so ${core.length} of its pods get nodes first. This pod is planned once those are up.`;
  return {
    ...plan,
    nodes: withLaunches(plan.nodes, core, domain),
    unplaced: snapshot.pods.flatMap((pod) => (planned.has(pod.id) ? [] : { pod, reason })),
  };
}

/** The pods that an elastic gang cannot do without. A role with few pods, such as a master, comes first. */
function coreOf(pods: readonly NamedShape[], count: number): readonly NamedShape[] {
  const sorted = pods.toSorted((a, b) => compareText(a.id, b.id));
  const roles = groupBy(sorted, ({ shape }) => positionOf(shape.labels)?.role ?? '');
  return roles
    .sort((a, b) => a.length - b.length)
    .flat()
    .slice(0, count);
}

/**
 * Whether a member that is known only from its template fits no pool at all. Admission may give the real pod what it
 * lacks, such as a toleration, so it must not hold up the pods that it waits for.
 */
function hasDoubtfulTemplate({ snapshot, planPods }: Search, { absent }: GangTerms): boolean {
  const samples = groupBy(
    snapshot.pods.filter(({ id }) => absent.has(id)),
    ({ shape }) => shape.key,
  );
  return samples.some(([sample]) => {
    const [left] = planPods({ ...snapshot, pods: [sample] }).unplaced;
    const blockers = [...(left?.pools?.values() ?? [])];
    return left && !blockers.some(({ kind }) => kind === 'unavailable' || kind === 'limit');
  });
}

function planImplied(search: Search, terms: GangTerms): Plan | string {
  const {
    missing,
    snapshot: { pods },
  } = search;
  const most = missing === 0 ? placeMost(search) : undefined;
  if (most) return most;
  let core = coreOf(pods, missing);
  let outcome = placeAll(search, pods);
  if (typeof outcome === 'string' && core.length < pods.length) outcome = placeAll(search, core);
  const real = pods.filter(({ id }) => !terms.absent.has(id));
  if (typeof outcome === 'string' && real.length > 0 && hasDoubtfulTemplate(search, terms)) {
    core = real;
    outcome = placeAll(search, real);
  }
  return typeof outcome === 'string' ? outcome : launchOf(search, outcome, core);
}

/** Prepares to plan `snapshot.pods`, which are of one gang. Or else says why they must wait. */
function searchFor(gang: string, snapshot: Snapshot, planPods: PlanPods): Search | string {
  const { pods, pools, gangs } = snapshot;
  const placed = placedMembers(gang, snapshot);
  const terms = gangs?.terms?.get(gang);
  const running = new Set(placed.map(({ id }) => id));
  const isMove = pods.every(({ id }) => running.has(id));
  if (!isMove && gangs?.launching.has(gang))
    return `gang ${gang} has a launch under way. This pod is planned once that is complete or rolled back.`;
  const objection = isMove ? undefined : whyNotYet([...pods, ...placed], terms, gangs?.finished?.get(gang));
  const choice = objection ?? choiceFor(snapshot, placed, terms);
  if (typeof choice === 'string') return `gang ${gang} ${choice}`;

  const backoffs = pools.flatMap(({ gangBackoffs = [] }) =>
    gangBackoffs.filter((each) => each.gang === gang),
  );
  const lacking = terms && terms.minimum > 1 ? terms.minimum - terms.finished - running.size : 0;
  const missing = isMove ? 0 : Math.max(0, terms ? lacking : pods.length);
  return { gang, snapshot, choice, backoffs, planPods, terms, isMove, missing };
}

/** Places all of `snapshot.pods`, which are of one gang, in one domain. Or else says why none is placed. */
export function planGang(gang: string, snapshot: Snapshot, planPods: PlanPods): Plan | string {
  const search = searchFor(gang, snapshot, planPods);
  if (typeof search === 'string') return search;
  const [{ terms, isMove }, { pods }] = [search, snapshot];
  if (terms && !isMove) return planImplied(search, terms);
  const outcome = placeAll(search, pods);
  if (typeof outcome === 'string') {
    const size = Number(pods[0]?.shape.gang?.size);
    const hint = ` Its size is ${size}: if these pods are several gangs, set ${GANG_BY_ANNOTATION}.`;
    return !isMove && pods.length >= 2 * size ? outcome + hint : outcome;
  }
  return isMove ? outcome.plan : launchOf(search, outcome, pods);
}

/** An implied gang that may be planned together with others, so that they share nodes. */
export interface Sharer {
  /** Equal for gangs that have the same domains to choose from, and want the same kind of node there. */
  readonly kinship: string;
  /** Those in which no launch of it has failed lately. In the others it is tried alone, which asks for less at once. */
  readonly domains: readonly Domain[];
  /** The pods whose nodes must all come up. */
  readonly core: readonly NamedShape[];
}

export function sharerOf(gang: string, snapshot: Snapshot, planPods: PlanPods): Sharer | undefined {
  const search = snapshot.gangs?.terms?.has(gang) ? searchFor(gang, snapshot, planPods) : undefined;
  if (typeof search !== 'object') return undefined;
  const { choice, backoffs, missing } = search;
  const domains = choice.domains.filter(({ name }) => !backoffs.some(({ zone }) => zone === name));
  const wants = snapshot.pods.map(({ shape }) =>
    JSON.stringify([shape.nodeTerms, Object.keys(shape.requests).filter((name) => name.includes('/'))]),
  );
  const kinship = JSON.stringify([domains, [...new Set(wants)].sort(compareText)]);
  return { kinship, domains, core: coreOf(snapshot.pods, missing) };
}

/** Places `snapshot.pods`, among which are those of the `sharers`, in the cheapest domain that takes them all. */
export function planShared(
  sharers: readonly Sharer[],
  snapshot: Snapshot,
  planPods: PlanPods,
): Plan | undefined {
  const [best] = (sharers[0]?.domains ?? [])
    .filter(({ name }) => sharers.every(({ domains }) => domains.some((each) => each.name === name)))
    .map((domain) => ({ domain, plan: planPods(confinedTo(domain, snapshot)) }))
    .filter(({ plan }) => plan.unplaced.length === 0)
    .sort((a, b) => a.plan.hourlyCost - b.plan.hourlyCost);
  const core = sharers.flatMap((each) => each.core);
  return best && { ...best.plan, nodes: withLaunches(best.plan.nodes, core, best.domain) };
}
