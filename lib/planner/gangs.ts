import { afterCharges } from '../capacity/prices.ts';
import { afterDrawing } from '../capacity/stock.ts';
import { compareText } from '../model/digest.ts';
import { getOrInsert, groupBy, pushTo } from '../model/grouped.ts';
import { Label } from '../model/labels.ts';
import { roundPrice } from '../model/money.ts';
import type { PodShape } from '../model/pod-shape.ts';
import { sum } from '../model/resources.ts';
import { planGang, planShared, sharerOf, type PlanPods, type Sharer } from './gang-zone.ts';
import { totalSpend } from './pool.ts';
import { NO_PLAN, type KnownNode, type NamedShape, type Plan, type Snapshot } from './types.ts';

/** If more gangs than this have no room for any pod, each pod is told why, and no gang is tried zone by zone. */
const MOST_EXPLAINED = 8;

/** The snapshot once `plan` is carried out. Its new nodes count for limits and topology, and take no more pods. */
function after(snapshot: Snapshot, plan: Plan): Snapshot {
  const added = new Map(plan.existing.map(({ name, pods }) => [name, pods.map(({ shape }) => shape)]));
  const known = snapshot.nodes.map((node) => {
    const shapes = added.get(node.name);
    if (!shapes) return node;
    const used = sum([node.used, ...shapes.map(({ requests }) => requests)]);
    const devices = node.devices && { ...node.devices, awaited: [...node.devices.awaited, ...shapes] };
    return { ...node, used, devices, residents: [...node.residents, ...shapes] };
  });
  const bought = plan.nodes.map(({ shape, pods }, index): KnownNode => {
    const name = `planned#${known.length + index}`;
    const { labels, taints, allocatable } = shape;
    const residents = pods.map((pod) => pod.shape);
    const place = { name, labels: { ...labels, [Label.hostname]: name }, taints };
    const devices = shape.devices && { all: shape.devices, inUse: [], awaited: residents };
    return { ...place, state: 'closed', allocatable, used: allocatable, residents, devices };
  });
  const charges = plan.nodes.map(({ shape, hourlyPrice, commitment }) => ({
    ...shape,
    price: hourlyPrice,
    commitment,
  }));
  const pools = snapshot.pools.map((pool) => {
    const spend = totalSpend(charges.filter((each) => each.pool === pool.name));
    return {
      ...pool,
      used: sum([pool.used, spend.used]),
      hourlyCost: roundPrice(pool.hourlyCost + spend.hourlyCost),
      commitments: afterCharges(pool.commitments, charges),
      stock: afterDrawing(pool.stock, plan.nodes),
    };
  });
  return { ...snapshot, nodes: [...known, ...bought], pools };
}

function joined(parts: readonly Plan[]): Plan {
  const existing = new Map<string, NamedShape[]>();
  for (const { name, pods } of parts.flatMap((part) => part.existing))
    for (const pod of pods) pushTo(existing, name, pod);
  return {
    nodes: parts.flatMap(({ nodes }) => nodes),
    existing: [...existing].map(([name, pods]) => ({ name, pods })),
    unplaced: parts.flatMap(({ unplaced }) => unplaced).sort((a, b) => compareText(a.pod.id, b.pod.id)),
    hourlyCost: roundPrice(parts.reduce((total, { hourlyCost }) => total + hourlyCost, 0)),
    lowerBound: 0,
    warnings: parts.flatMap(({ warnings }) => warnings).sort(compareText),
  };
}

/**
 * Plans implied gangs and the other pods as one, where that serves better than `apart`. The pods of one node must fit on one
 * successor. A launch holds its nodes and may be rolled back, so other pods join one only if they would get no node otherwise.
 */
function betterTogether(
  apart: Plan,
  sharers: readonly Sharer[],
  snapshot: Snapshot,
  planPods: PlanPods,
): Plan | undefined {
  const isShort = apart.unplaced.length > 0;
  const maySave = apart.nodes.length > 1 && sharers.every(({ core }) => core.length === 0);
  const whole = isShort || maySave ? planShared(sharers, snapshot, planPods) : undefined;
  const saves =
    whole && whole.hourlyCost < apart.hourlyCost && whole.warnings.length <= apart.warnings.length;
  return isShort || saves ? whole : undefined;
}

/**
 * Plans each gang after the pods of higher priority and before the rest. Implied gangs that are alike are planned
 * together, since nobody asked for each to have nodes of its own.
 */
export function planWithGangs(snapshot: Snapshot, planPods: PlanPods): Plan {
  const byGang = new Map<string, NamedShape[]>();
  const unmarked = new Map<PodShape, PodShape>();
  let loose: NamedShape[] = [];
  for (const pod of snapshot.pods) {
    const { gang, ...alone } = pod.shape;
    if (!gang) loose.push(pod);
    // A marker alone makes no gang: Volcano, for one, gives every Deployment a PodGroup.
    else if (gang.implied && !snapshot.gangs?.terms?.has(gang.id))
      loose.push({ ...pod, shape: getOrInsert(unmarked, pod.shape, () => alone) });
    else pushTo(byGang, gang.id, pod);
  }
  const gangs = [...byGang]
    .map(([id, pods]) => ({
      id,
      pods,
      sharer: sharerOf(id, { ...snapshot, pods }, planPods),
      priority: pods.reduce((highest, { shape }) => Math.max(highest, shape.priority), -Infinity),
    }))
    .sort((a, b) => b.priority - a.priority || compareText(a.id, b.id));

  const everyPod = [...loose, ...gangs.flatMap(({ pods }) => pods)];
  const parts: Plan[] = [];
  let state = snapshot;
  function take(part: Plan): void {
    parts.push(part);
    state = after(state, part);
  }
  function takeLooseAbove(priority: number): void {
    const pods = loose.filter(({ shape }) => shape.priority > priority);
    loose = loose.filter(({ shape }) => shape.priority <= priority);
    if (pods.length > 0) take(planPods({ ...state, pods }));
  }
  function takeAlone(id: string, pods: readonly NamedShape[]): void {
    const outcome = planGang(id, { ...state, pods }, planPods);
    if (typeof outcome !== 'string') take(outcome);
    else parts.push({ ...NO_PLAN, unplaced: pods.map((pod) => ({ pod, reason: outcome })) });
  }
  /** Gangs that no domain takes together are halved, so that one which fits nowhere holds up no other. */
  function takeKindred(kindred: typeof gangs): void {
    const [first, second] = kindred;
    if (!second) return first && takeAlone(first.id, first.pods);
    const sharers = kindred.flatMap(({ sharer }) => sharer ?? []);
    const all = { ...state, pods: kindred.flatMap(({ pods }) => pods) };
    const shared = planShared(sharers, all, planPods);
    if (shared) return take(shared);
    const unruled = kindred.length > MOST_EXPLAINED ? planPods(all) : undefined;
    if (unruled?.unplaced.length === all.pods.length) return take(unruled);
    const half = Math.ceil(kindred.length / 2);
    takeKindred(kindred.slice(0, half));
    takeKindred(kindred.slice(half));
  }
  for (const kindred of groupBy(
    gangs,
    ({ id, priority, sharer }) => `${priority} ${sharer?.kinship ?? id}`,
  )) {
    takeLooseAbove(kindred[0].priority);
    takeKindred(kindred);
  }
  takeLooseAbove(-Infinity);

  const apart = joined(parts);
  const sharers = gangs.flatMap(({ sharer }) => sharer ?? []);
  return parts.length > 1 && sharers.length === gangs.length
    ? (betterTogether(apart, sharers, { ...snapshot, pods: everyPod }, planPods) ?? apart)
    : apart;
}
