import type { NodePool } from '../api/node-pool.ts';
import { Label, type Labels } from '../model/labels.ts';
import { isHugepages } from '../model/resources.ts';
import { describeTaint, sameTaint, type Taint } from '../model/taints.ts';
import type { InstanceType, ResolvedClass } from './instance-type.ts';
import type { OverlayEffects } from './overlay-effects.ts';
import { changedAmount } from './shape-resources.ts';

/**
 * Like machines that another system makes, and of which Updraft sets only the number. A type that has a group declares
 * three things. Its boot data is fixed, so no claim can add a taint, hugepages or a pod limit. Its owner does the
 * rollouts, so its nodes neither drift nor expire. And it has a floor and a ceiling.
 */
export interface NodeGroup {
  /** Unique in the cluster. It is the type's `variant`, and the value of the type's and offering's group label. */
  readonly name: string;
  /** What every node boots with. */
  readonly taints: readonly Taint[];
  /** Changes with what its machines are made from. Figures learned under one value are not used under another. */
  readonly template: string;
  readonly size: number;
  readonly minimum: number;
  readonly maximum?: number | undefined;
  /** Why a chosen machine cannot be removed just now, such as a rollout. */
  readonly held?: string | undefined;
}

/** The name of the group that a shape, and so a claim, belongs to. */
export function groupOf({ labels }: { readonly labels: Labels }): string | undefined {
  return labels[Label.nodeGroup];
}

/** Whether the class offers only groups that have a maximum, which limits a pool that sets no limit itself. */
export function isCapped({ instanceTypes }: ResolvedClass): boolean {
  return instanceTypes.length > 0 && instanceTypes.every(({ group }) => group?.maximum !== undefined);
}

/**
 * Says why the pool cannot use a group. Updraft can add a label to a node that has joined, since pods only wait for it.
 * A taint that came as late would already have let pods in.
 */
export function whyNotInPool(
  { spec: { template } }: NodePool,
  { group, labels }: InstanceType,
): string | undefined {
  if (!group) return undefined;
  const lacking = template.spec.taints.find(
    (taint) => !group.taints.some((own) => describeTaint(own) === describeTaint(taint)),
  );
  if (lacking)
    return `group ${group.name} does not boot with the pool's taint ${describeTaint(lacking)}: add it to the group's template, or remove it from the pool`;
  const [key, value] =
    Object.entries(template.metadata.labels).find(
      ([each, wanted]) => Object.hasOwn(labels, each) && labels[each] !== wanted,
    ) ?? [];
  return key && `group ${group.name} has the label ${key}=${labels[key]}, and the pool wants ${value}`;
}

/** The group's taints, less those that the pool says something will lift. */
export function lastingTaints({ taints }: NodeGroup, startupTaints: readonly Taint[]): Taint[] {
  return taints.filter((taint) => !startupTaints.some((each) => sameTaint(each, taint)));
}

/** Leaves out what only boot data could bring about, and lists it in `refused` unless the type has it anyway. */
export function underFixedBoot(
  effects: OverlayEffects,
  { capacity }: InstanceType,
  why: string,
): OverlayEffects {
  const needsBootData = ([name]: readonly [string, unknown]): boolean => name === 'pods' || isHugepages(name);
  const set = [...effects.capacity].filter(needsBootData);
  const adjusted = [...effects.capacityAdjustment].filter(needsBootData);
  if (set.length + adjusted.length === 0) return effects;
  const unmet = [
    ...set.filter(
      ([name, { value }]) => changedAmount(name, capacity.memory ?? 0, value.amount) !== capacity[name],
    ),
    ...adjusted.filter(([name]) => capacity[name]),
  ];
  return {
    ...effects,
    capacity: new Map([...effects.capacity].filter((each) => !needsBootData(each))),
    capacityAdjustment: new Map([...effects.capacityAdjustment].filter((each) => !needsBootData(each))),
    refused: unmet.map(([resource, { overlay }]) => ({ overlay, resource, why })),
  };
}
