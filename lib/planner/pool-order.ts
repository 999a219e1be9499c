// Every message that lists pools for a pod puts first those that it could use, and folds away those that it never selected.
import type { NodeShape } from '../capacity/node-shape.ts';
import { canonicalKey, Label } from '../model/labels.ts';
import { someOf } from '../model/messages.ts';
import type { PodShape } from '../model/pod-shape.ts';
import { satisfies } from '../model/selector.ts';
import type { PoolBlocker } from './types.ts';

/** How far a pool is from running a pod, by the kind of thing that is in the way. */
const Remoteness = { couldRun: 0, lacking: 1, tainted: 2, empty: 3, unmatched: 4, notNamed: 5 } as const;

const BY_KIND: Partial<Record<PoolBlocker['kind'], number>> = {
  resource: Remoteness.lacking,
  devices: Remoteness.lacking,
  'opt-in': Remoteness.lacking,
  taint: Remoteness.tainted,
  'no-offerings': Remoteness.empty,
  selector: Remoteness.unmatched,
};

export interface JudgedPool {
  readonly name: string;
  readonly shapes: readonly NodeShape[];
  readonly blocker: PoolBlocker | undefined;
}

function remoteness({ nodeTerms }: PodShape, { name, blocker }: JudgedPool): number {
  if (!blocker) return Remoteness.couldRun;
  const isAllowed = nodeTerms.some(({ labels }) =>
    labels.every(
      (each) => canonicalKey(each.key) !== Label.nodePool || satisfies(each, { [each.key]: name }),
    ),
  );
  return isAllowed ? (BY_KIND[blocker.kind] ?? Remoteness.couldRun) : Remoteness.notNamed;
}

/** The shares of the pod's requests that the nearest shape lacks, added up. */
function shortfall({ requests }: PodShape, shapes: readonly NodeShape[]): number {
  const needs = Object.entries(requests).filter(([, needed]) => needed > 0);
  const lack = ({ allocatable }: NodeShape): number =>
    needs.reduce((sum, [name, needed]) => sum + Math.max(0, 1 - (allocatable[name] ?? 0) / needed), 0);
  return shapes.reduce((least, shape) => least && Math.min(least, lack(shape)), needs.length);
}

/**
 * A pool is folded away only beside one that says more. So a pod whose selector matches no pool sees them all, and a
 * GPU pod that lacks a toleration sees the tainted pool, unless another pool could run it.
 */
function isFolded(own: number, best: number): boolean {
  if (own === Remoteness.tainted) return best === Remoteness.couldRun;
  if (own === Remoteness.unmatched) return best <= Remoteness.tainted;
  return own === Remoteness.notNamed && best < own;
}

/** Returns the pools with the nearest fit first. Those that are equally near keep their order. */
export function nearestPoolsFirst<T extends JudgedPool>(
  pod: PodShape,
  pools: readonly T[],
): (T & { readonly folded: boolean })[] {
  const ranked = pools.map((pool) => ({ pool, rank: remoteness(pod, pool) }));
  const best = Math.min(...ranked.map(({ rank }) => rank));
  return ranked
    .map(({ pool, rank }) => {
      const folded = isFolded(rank, best);
      const isMeasured = !folded && rank !== Remoteness.couldRun && pools.length > 1;
      return { pool, rank, folded, lack: isMeasured ? shortfall(pod, pool.shapes) : 0 };
    })
    .sort((a, b) => Number(a.folded) - Number(b.folded) || a.rank - b.rank || a.lack - b.lack)
    .map(({ pool, folded }) => ({ ...pool, folded }));
}

/** The one line that stands for the folded pools, if there are any. */
export function foldedPoolsLine(names: readonly string[]): string[] {
  const pools = names.length > 1 ? 'pools' : 'pool';
  return names.length > 0 ? [`The pod's selector or tolerations rule out ${pools} ${someOf(names)}.`] : [];
}
