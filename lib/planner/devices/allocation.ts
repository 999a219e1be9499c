// What the scheduler would allocate to one pod from one node's free devices.
import type { Device } from '../../model/devices.ts';
import { getOrInsert, groupBy, pushTo } from '../../model/grouped.ts';
import type { Resources } from '../../model/resources.ts';
import { firstUntolerated } from '../../model/taints.ts';
import {
  common,
  marginsOf,
  total,
  type Draw,
  type Draws,
  type Margin,
  type MatchedDraws,
} from './margins.ts';
import { notModelled, type Alternative, type DeviceRequest, type Need } from './needs.ts';
import type { SelectorFault, DeviceSelectors } from './selectors.ts';

/** Kubernetes allocates no more to one claim. */
const MOST_DEVICES_A_CLAIM = 32;
const MOST_COMBINATIONS = 64;
/** The combinations after the first that a namespace may try in one plan, and on top of that for each allocation. */
const RETRIES = { base: 2000, each: 2 };
/** By the plan's selectors and the namespace. */
const retriesLeft = new WeakMap<DeviceSelectors, Map<string, { count: number }>>();

export interface DeviceInventory {
  readonly all: readonly Device[];
  readonly inUse: ReadonlySet<number>;
  readonly allocatable: Resources;
}

export interface Allocation extends Draws {
  readonly margins: readonly Margin[];
  /** No `firstAvailable` leaves the scheduler another way. */
  readonly isOnlyWay: boolean;
  readonly drivers: readonly string[];
  /** The extended resources that devices serve, since the node has no allocatable amount of them. */
  readonly servedResources: readonly string[];
}

/** Why a node cannot serve a pod. */
export interface DeviceShortfall {
  /** `short` lets a later alternative be tried. `error` is a selector's, and `fatal` holds for every node. */
  readonly kind: 'short' | 'unmodelled' | 'error' | 'fatal';
  readonly reason: string;
  /** Of several nodes' shortfalls, the one with the highest explains most. */
  readonly nearness: number;
}

interface Choice extends Draw {
  readonly request: DeviceRequest;
  readonly alternative: Alternative;
}

const NEAREST = 1e6;
const short = (reason: string, nearness = NEAREST): DeviceShortfall => ({ kind: 'short', reason, nearness });
const unmodelled = (what: string): DeviceShortfall => ({
  kind: 'unmodelled',
  reason: notModelled(what),
  nearness: NEAREST,
});

/** Tests selectors in the scheduler's order, so that the class's can guard the request's against an error. */
export function selects(
  { classSelectors, selectors: own }: Alternative,
  device: Device,
  namespace: string,
  selectors: DeviceSelectors,
): boolean | SelectorFault {
  for (const [index, expression] of [...classSelectors, ...own].entries()) {
    const verdict = selectors.test(expression, device, index < classSelectors.length ? '' : namespace);
    if (verdict !== true) return verdict;
  }
  return true;
}

function choiceOf(
  request: DeviceRequest,
  alternative: Alternative,
  { all, inUse }: DeviceInventory,
  test: (alternative: Alternative, device: Device) => boolean | SelectorFault,
): Choice | DeviceShortfall {
  const { count, adminAccess, tolerations, deviceClass, selectors, matching } = alternative;
  if (adminAccess && matching.length > 0)
    return unmodelled(`${request.owner} has a constraint on adminAccess`);
  const from = new Set<number>();
  let selected = 0;
  for (const [place, device] of all.entries()) {
    const isTaken = inUse.has(place) && !adminAccess;
    if (isTaken && count !== 'All') continue;
    const verdict = test(alternative, device);
    if (typeof verdict === 'object') {
      const reason = `for ${request.owner}, ${verdict.reason}`;
      return { kind: verdict.isFatal ? 'fatal' : 'error', reason, nearness: 0.5 };
    }
    if (!verdict) continue;
    if (device.unmodelled)
      return unmodelled(
        `${request.owner} selects devices of ${device.driver} that have ${device.unmodelled}`,
      );
    selected++;
    if (!isTaken && !firstUntolerated(device.taints ?? [], tolerations)) from.add(place);
  }
  const needed = count === 'All' ? Math.max(1, selected) : count;
  if (from.size >= needed) return { request, alternative, from, count: needed };

  const amount = count === 'All' ? 'all devices' : count === 1 ? '1 device' : `${count} devices`;
  const which = `${amount} of class ${deviceClass}${selectors.length > 0 ? ' with its selectors' : ''}`;
  const found =
    selected > from.size
      ? `${selected - from.size} of the ${selected} are in use or tainted. Tolerate the taints`
      : `${selected} of the ${all.length - inUse.size} there ${selected === 1 ? 'is' : 'are'} such. Ask for less`;
  const lack =
    all.length > 0
      ? `${found}, or allow a type that has more`
      : "none is known there. Allow a type that has them, or declare them in a NodeOverlay's spec.devices";
  return short(`${request.owner} needs ${which}, and ${lack}.`, from.size + Math.sign(all.length) / 4);
}

function attributeText({ driver, attributes }: Device, name: string): string | undefined {
  const value =
    attributes[name] ??
    (name.startsWith(`${driver}/`) ? attributes[name.slice(driver.length + 1)] : undefined);
  return value && JSON.stringify([value.int, value.bool, value.string, value.version]);
}

/** Narrows the draws to the groups of devices that could meet each `matchAttribute`. */
function matchedUp(choices: readonly Choice[], all: readonly Device[]): Draws | DeviceShortfall {
  const draws = choices.map((choice) => ({ ...choice }));
  const constraints = groupBy(
    draws.flatMap((draw) => draw.alternative.matching.map((each) => ({ ...each, draw }))),
    ({ constraint }) => String(constraint),
  );
  // Constraints on the same requests act as one, on all their attributes together.
  const alike = groupBy(constraints, (members) => members.map(({ draw }) => draws.indexOf(draw)).join());
  const matched: MatchedDraws[] = [];
  for (const same of alike) {
    const members = same[0].map(({ draw }) => draw);
    const attributes = same.map(([{ attribute }]) => attribute);
    const byValue = new Map<string, number[]>();
    for (const [place, device] of all.entries()) {
      const values = attributes.map((name) => attributeText(device, name));
      if (!values.includes(undefined)) pushTo(byValue, values.join(), place);
    }
    const needed = total(members, ({ count }) => count);
    const groups = [...byValue.values()]
      .map((places) => new Set(places.filter((place) => members.some(({ from }) => from.has(place)))))
      .filter(
        (group) => group.size >= needed && members.every(({ from, count }) => common(from, group) >= count),
      );
    const { owner } = same[0][0].draw.request;
    const by = attributes.join(' and ');
    if (groups.length === 0) {
      const lack =
        byValue.size > 0
          ? 'no value has that many'
          : "no device has that attribute. Give it in a NodeOverlay's spec.devices";
      return short(`${owner} needs ${needed} devices with the same ${by}, and ${lack}.`);
    }
    for (const draw of members)
      draw.from = new Set([...draw.from].filter((place) => groups.some((group) => group.has(place))));
    if (groups.length === 1) continue;
    if (matched.some((other) => members.some((draw) => other.draws.includes(draw))))
      return unmodelled(`${owner} has matchAttribute constraints that share only some of their requests`);
    matched.push({ by, draws: members, groups });
  }
  return { loose: draws.filter((draw) => !matched.some((each) => each.draws.includes(draw))), matched };
}

function allocationOf(
  choices: readonly Choice[],
  need: Need,
  { all, allocatable }: DeviceInventory,
): Allocation | DeviceShortfall {
  for (const ofClaim of groupBy(choices, ({ request }) => request.owner)) {
    const count = total(ofClaim, (choice) => choice.count);
    const { owner, resource } = ofClaim[0].request;
    if (count > MOST_DEVICES_A_CLAIM && !allocatable[resource ?? ''])
      return short(
        `${owner} needs ${count} devices, and a claim holds at most ${MOST_DEVICES_A_CLAIM}. Split it.`,
      );
  }
  const taking = choices.filter(({ alternative }) => !alternative.adminAccess);
  const draws = matchedUp(taking, all);
  if ('reason' in draws) return draws;
  const margins = marginsOf(draws, need.isShared);
  if (margins === 'unsure')
    return unmodelled(
      'its requests compete for the same devices under a constraint, a shared claim or many selectors',
    );
  if (margins === 'impossible') {
    const devices = new Set(taking.flatMap(({ from }) => [...from])).size;
    return short(
      `its requests need ${total(taking, ({ count }) => count)} devices in all, and the ${devices} that they select cannot serve them together. Ask for less, or allow a type that has more.`,
    );
  }
  return {
    ...draws,
    margins,
    isOnlyWay: need.requests.every(({ alternatives }) => alternatives.length === 1),
    drivers: [
      ...new Set(choices.flatMap(({ from }) => [...from].flatMap((place) => all[place]?.driver ?? []))),
    ],
    servedResources: choices.flatMap(({ request: { resource } }) =>
      resource && !allocatable[resource] ? resource : [],
    ),
  };
}

function* combinations<T>([first, ...rest]: readonly (readonly T[])[]): Generator<T[]> {
  if (!first) yield [];
  else for (const each of first) for (const others of combinations(rest)) yield [each, ...others];
}

/** Takes the first alternatives that can be allocated together, as the scheduler does. */
export function allocate(
  need: Need,
  inventory: DeviceInventory,
  selectors: DeviceSelectors,
): Allocation | DeviceShortfall {
  const test = (alternative: Alternative, device: Device): boolean | SelectorFault =>
    selects(alternative, device, need.namespace, selectors);
  const options: (Choice | DeviceShortfall)[][] = [];
  for (const request of need.requests) {
    // The scheduler counts a resource that the node reports. Where the class's devices are the same hardware, they
    // are counted as well, so that a claim does not get them too.
    const reported = inventory.allocatable[request.resource ?? ''];
    const isOfClass = (device: Device): boolean =>
      !device.unmodelled && request.alternatives.some((each) => test(each, device) === true);
    if (reported && inventory.all.filter(isOfClass).length < reported) continue;
    const tried = request.alternatives.map((each) => choiceOf(request, each, inventory, test));
    const open = tried.filter((each) => !('reason' in each) || each.kind !== 'short');
    if (open.length === 0)
      return tried.findLast((each) => 'reason' in each) ?? short(`${request.owner} has an empty request.`);
    options.push(open);
  }

  const accounts = retriesLeft.get(selectors) ?? new Map<string, { count: number }>();
  retriesLeft.set(selectors, accounts);
  const left = getOrInsert(accounts, need.namespace, () => ({ count: RETRIES.base }));
  left.count += RETRIES.each;
  let last = short('');
  let tries = 0;
  for (const combination of combinations(options)) {
    if (++tries > MOST_COMBINATIONS)
      return unmodelled(`its subrequests combine in more than ${MOST_COMBINATIONS} ways`);
    if (tries > 1) {
      if (left.count === 0) return unmodelled("its namespace's subrequests combine in too many ways");
      left.count--;
    }
    const outcome =
      combination.find((each) => 'reason' in each) ??
      allocationOf(
        combination.filter((each) => 'from' in each),
        need,
        inventory,
      );
    if (!('reason' in outcome) || outcome.kind !== 'short') return outcome;
    last = outcome;
  }
  return last;
}
