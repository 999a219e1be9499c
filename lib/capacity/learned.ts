import { digest } from '../model/digest.ts';
import type { NodeRecord } from '../model/node-record.ts';
import { pickResources, totalHugepages, type Resources } from '../model/resources.ts';
import type { InstanceType } from './instance-type.ts';

/** The resources that a provider can only estimate. The first node of a kind gives their real amounts. */
export const LEARNED_RESOURCES = ['cpu', 'memory', 'ephemeral-storage'];

/** What a node reported, as it would have without overlays. */
export interface Figures {
  readonly capacity: Resources;
  readonly allocatable: Resources;
}

export type LearnedCapacity = ReadonlyMap<string, Figures>;

function learnable(resources: Resources): Resources {
  return pickResources(resources, (name) => LEARNED_RESOURCES.includes(name) && (resources[name] ?? 0) > 0);
}

/**
 * Returns the key under which a type's figures are stored. It includes the estimate, so that correcting a catalog
 * takes effect.
 */
export function learningKey(bootProfile: string, type: InstanceType): string {
  const estimate = LEARNED_RESOURCES.map((name) => [type.capacity[name], type.overhead[name]]);
  return `${type.name}.${digest([bootProfile + (type.group?.template ?? ''), type.variant, estimate])}`;
}

export function figuresOf({ capacity, allocatable }: NodeRecord): Figures {
  const memory = (allocatable.memory ?? 0) + totalHugepages(capacity);
  return { capacity: learnable(capacity), allocatable: learnable({ ...allocatable, memory }) };
}

/** Takes the lower of each figure, because machines of one type differ a little and a plan must fit any of them. */
export function lowerFigures(a: Figures, b: Figures): Figures {
  const lower = (left: Resources, right: Resources): Resources =>
    Object.fromEntries(
      Object.entries({ ...left, ...right }).map(([name, amount]) => [
        name,
        Math.min(amount, left[name] ?? amount),
      ]),
    );
  return { capacity: lower(a.capacity, b.capacity), allocatable: lower(a.allocatable, b.allocatable) };
}

/** Estimates are off by a few percent. A node with less than this share of one may be a faulty machine. */
const PLAUSIBLE_SHARE = 0.75;

export function isFarShort(reported: Resources, promised: Resources): boolean {
  return LEARNED_RESOURCES.some(
    (name) => (reported[name] ?? Infinity) < PLAUSIBLE_SHARE * (promised[name] ?? 0),
  );
}
