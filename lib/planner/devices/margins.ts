// The scheduler allocates one pod at a time, takes any devices that suit it, and never goes back on them. A margin
// says how much the other pods of a node may take, whichever devices they get, with this pod still sure of its own.
import { getOrInsert, pushTo } from '../../model/grouped.ts';

/** Devices, by their places in a node's list. */
export type DeviceSet = ReadonlySet<number>;

/** One request on one node: so many of these devices. */
export interface Draw {
  readonly from: DeviceSet;
  readonly count: number;
}

/** Draws that must all come from one group of devices, where the node has several such groups. */
export interface MatchedDraws {
  /** The attributes whose values make the groups. */
  readonly by: string;
  readonly draws: readonly Draw[];
  readonly groups: readonly DeviceSet[];
}

/** All that one pod takes from a node. */
export interface Draws {
  readonly loose: readonly Draw[];
  readonly matched: readonly MatchedDraws[];
}

/** The pod can be allocated as long as the weights of the node's other pods add up to at most `spare`. */
export interface Margin {
  readonly spare: number;
  readonly weigh: (other: Draws) => number;
  /** The part of that weight which the other pod takes in every allocation. */
  readonly least: (other: Draws) => number;
}

const MOST_UNIONS = 32;

export const total = <T>(list: readonly T[], amountOf: (each: T) => number): number =>
  list.reduce((sum, each) => sum + amountOf(each), 0);

export function common(a: DeviceSet, b: DeviceSet): number {
  let count = 0;
  for (const device of a) if (b.has(device)) count++;
  return count;
}

const keyOf = (set: DeviceSet): string => [...set].sort((a, b) => a - b).join();
const allDraws = ({ loose, matched }: Draws): Draw[] => loose.concat(matched.flatMap(({ draws }) => draws));
const mostFrom = (set: DeviceSet, draws: readonly Draw[]): number =>
  total(draws, ({ from, count }) => Math.min(count, common(from, set)));
const leastFrom = (set: DeviceSet, draws: readonly Draw[]): number =>
  total(draws, ({ from, count }) => (common(from, set) === from.size ? count : 0));

/** The draws' sets, and the unions of those that overlap. Nothing, if there are too many. */
function unionsOf(draws: readonly Draw[]): DeviceSet[] | undefined {
  const unions = new Map(draws.map(({ from }) => [keyOf(from), from]));
  for (const union of unions.values()) {
    for (const { from } of draws) {
      if (common(from, union) === 0) continue;
      const wider = new Set([...union, ...from]);
      getOrInsert(unions, keyOf(wider), () => wider);
    }
    if (unions.size > MOST_UNIONS + draws.length) return undefined;
  }
  return [...unions.values()];
}

/**
 * Counts the whole sets of devices that the groups could give. With groups of 4 and 4, a draw of 2 has 4 sets. Another
 * pod's single device spoils at most one of them, so the draw is safe beside three such pods.
 */
function matchedMargin({ by, draws, groups }: MatchedDraws): Margin | undefined {
  const alike = new Map<string, Draw[]>();
  for (const draw of draws) pushTo(alike, keyOf(draw.from), draw);
  const merged = [...alike.values()].flatMap((same) =>
    same[0] ? { from: same[0].from, count: total(same, ({ count }) => count) } : [],
  );
  const devices = new Set(merged.flatMap(({ from }) => [...from]));
  if (devices.size < total(merged, ({ from }) => from.size)) return undefined;
  const sets = total(groups, (group) =>
    Math.min(...merged.map(({ from, count }) => Math.floor(common(from, group) / count))),
  );
  const spoiltBy = (other: MatchedDraws): number =>
    other.by === by
      ? Math.max(...merged.map(({ from, count }) => Math.ceil(mostFrom(from, other.draws) / count)))
      : mostFrom(devices, other.draws);
  return {
    spare: sets - 1,
    weigh: ({ loose, matched }) => Math.min(sets, mostFrom(devices, loose) + total(matched, spoiltBy)),
    least: () => 0,
  };
}

/**
 * The margins of a pod's draws. They are `impossible` if the scheduler could not allocate them even alone, and `unsure`
 * if they are too entangled to tell. By Hall's theorem, loose draws can be served together if every union of their
 * sets has enough for the draws that lie within it.
 */
export function marginsOf(own: Draws, isShared: boolean): Margin[] | 'impossible' | 'unsure' {
  const margins: Margin[] = [];
  for (const each of own.matched) {
    const margin = matchedMargin(each);
    if (!margin) return 'unsure';
    if (margin.spare < 0) return 'impossible';
    const before = {
      loose: isShared ? own.loose : [],
      matched: own.matched.filter((other) => other !== each),
    };
    margins.push({ ...margin, spare: margin.spare - margin.weigh(before) });
  }
  const unions = unionsOf(own.loose);
  if (!unions) return 'unsure';
  const matched = allDraws({ ...own, loose: [] });
  for (const union of unions) {
    if (leastFrom(union, allDraws(own)) > union.size) return 'impossible';
    margins.push({
      spare: union.size - (isShared ? mostFrom : leastFrom)(union, own.loose) - mostFrom(union, matched),
      weigh: (other) => Math.min(union.size, mostFrom(union, allDraws(other))),
      least: (other) => leastFrom(union, allDraws(other)),
    });
  }
  return margins.some(({ spare }) => spare < 0) ? 'unsure' : margins;
}
