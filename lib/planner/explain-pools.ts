import { checkFit } from '../capacity/fit.ts';
import { expandChoices, nodeRequirements } from '../capacity/label-choices.ts';
import type { NodeShape } from '../capacity/node-shape.ts';
import { missingOptIn } from '../capacity/opt-in.ts';
import { compareText } from '../model/digest.ts';
import { willSatisfy } from '../model/late-labels.ts';
import type { PodShape } from '../model/pod-shape.ts';
import { describeAmount } from '../model/quantity.ts';
import { describeRequirement } from '../model/selector.ts';
import { describeTaint } from '../model/taints.ts';
import { poolBlocker } from './blockers.ts';
import { sharedDaemonRequests } from './daemons.ts';
import { DeviceFit } from './devices/fit.ts';
import { nearestPoolsFirst } from './pool-order.ts';
import { inGibibytes } from './resource-blockers.ts';
import type { Pool, Snapshot, Unplaced } from './types.ts';

/** The offering of a pool that comes closest to running a pod alone, by labels, taints and size. */
export interface NearestFit {
  readonly shape: NodeShape;
  /** When there is nothing, this is the cheapest offering that fits. */
  readonly lacks: readonly string[];
}

export interface PoolFinding {
  readonly pool: string;
  /** What stands in the way, and the change that would fix it. */
  readonly blocker: string | undefined;
  readonly nearest: NearestFit | undefined;
  /** The pod never selected this pool, and another pool's finding says more. */
  readonly folded: boolean;
}

/** The requirements that the shape fails, of the term of which it fails the fewest. */
function unmetRequirements({ nodeTerms }: PodShape, { labels }: NodeShape): string[] {
  const unmetByTerm = nodeTerms.map((term) => [
    ...term.labels
      .filter((each) => !willSatisfy(each, labels))
      .map((each) => `the label ${describeRequirement(each)}`),
    ...term.fields.map(describeRequirement),
  ]);
  return unmetByTerm.sort((a, b) => a.length - b.length)[0] ?? ['a term to match'];
}

function nearestFit(
  pod: PodShape,
  pool: Pool,
  daemons: readonly PodShape[],
  deviceFit: DeviceFit,
): NearestFit | undefined {
  const daemonsOn = sharedDaemonRequests(daemons);
  const fits = expandChoices(pool.shapes, nodeRequirements([pod, ...daemons])).map((shape) => {
    const lacks: string[] = [];
    // A broken rule counts as much as a resource that is missing altogether.
    let distance = 0;
    for (const blocker of checkFit(deviceFit.withoutServed(pod, shape), shape, daemonsOn(shape))) {
      if (blocker.kind === 'resource') {
        const { name, needed, available } = blocker;
        lacks.push(describeAmount(name, needed - available) + inGibibytes(name, needed - available));
        distance += 1 - available / needed;
      } else if (blocker.kind === 'taint')
        distance = lacks.push(`a toleration of ${describeTaint(blocker.taint)}`);
      else distance = lacks.push(...unmetRequirements(pod, shape));
    }
    if (pod.resourceClaims.length > 0 && 'reason' in deviceFit.at(pod, shape)) {
      lacks.push('the devices of its claims');
      distance++;
    }
    const optIn = missingOptIn(shape, pod);
    if (optIn) lacks.push(`a request for a type that is ${optIn.trait}`);
    return { shape, lacks, distance };
  });
  return fits.sort(
    (a, b) =>
      a.distance - b.distance ||
      a.lacks.length - b.lacks.length ||
      a.shape.price - b.shape.price ||
      compareText(a.shape.id, b.shape.id),
  )[0];
}

/** Nearest fit first, and then heaviest first. `planned` holds the plan's own words, which also know of limits and of other pods. */
export function poolFindings(
  pod: PodShape,
  { pools, daemonSets, deviceClaims }: Snapshot,
  planned?: Unplaced['pools'],
): PoolFinding[] {
  const daemons = daemonSets.map(({ shape }) => shape);
  const deviceFit = new DeviceFit(deviceClaims, daemons);
  const judged = pools
    .toSorted((a, b) => b.weight - a.weight || compareText(a.name, b.name))
    .map((pool) => ({
      name: pool.name,
      shapes: pool.shapes,
      blocker: planned?.get(pool.name) ?? poolBlocker(pod, pool, daemons, [], deviceFit),
      nearest: nearestFit(pod, pool, daemons, deviceFit),
    }));
  return nearestPoolsFirst(pod, judged).map(({ name, blocker, nearest, folded }) => ({
    pool: name,
    blocker: blocker?.message,
    nearest,
    folded,
  }));
}
