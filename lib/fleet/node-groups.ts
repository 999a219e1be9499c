import { isLeaving, type ClaimRecord } from '../capacity/claim-record.ts';
import { groupOf, type NodeGroup } from '../capacity/node-group.ts';
import { increment } from '../planner/topology/resident-counts.ts';
import { perFleet, type Fleet } from './fleet.ts';

const declaredGroups = perFleet(({ pools }) => {
  const groups = new Map<string, NodeGroup>();
  for (const { classState } of pools.values())
    for (const { group } of classState.kind === 'ready' ? classState.instanceTypes : [])
      if (group) groups.set(group.name, group);
  return groups;
});

/**
 * How many machines each group keeps once the leaving ones are gone. A declared size lags behind removals, and the
 * claims do not. During a rollout it is the claims that are too many, so the lower of the two counts.
 */
const stayingMachines = perFleet((fleet) => {
  const [staying, retiring] = [new Map<string, number>(), new Map<string, number>()];
  for (const claim of fleet.claims) {
    const name = groupOf(claim.shape);
    if (name === undefined || !claim.registered || claim.deletedAt) continue;
    increment(isLeaving(claim) ? retiring : staying, name, 1);
  }
  for (const [name, { size }] of declaredGroups(fleet))
    staying.set(name, Math.min(staying.get(name) ?? 0, size - (retiring.get(name) ?? 0)));
  return staying;
});

/** Says why the claim's group could not do without its machine, if `others` of its machines were to go as well. */
export function whyGroupKeeps(fleet: Fleet, claim: ClaimRecord, others = 0): string | undefined {
  const name = groupOf(claim.shape);
  if (name === undefined) return undefined;
  const group = declaredGroups(fleet).get(name);
  if (!group) return `its node class does not offer its group ${name}`;
  const left = (stayingMachines(fleet).get(name) ?? 0) - others - Number(!isLeaving(claim));
  return group.held ?? (left < group.minimum ? `group ${name} must keep ${group.minimum}` : undefined);
}

/** Returns a test for nodes that are to be removed together. Each one that passes counts against its group's floor. */
export function withinFloors(fleet: Fleet): (claim: ClaimRecord) => boolean {
  const taken = new Map<string | undefined, number>();
  return (claim) => {
    const name = groupOf(claim.shape);
    if (whyGroupKeeps(fleet, claim, taken.get(name))) return false;
    increment(taken, name, 1);
    return true;
  };
}
