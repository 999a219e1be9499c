// Updraft's `delete-machine` annotation, which makes a Machine the first to go when its group's count falls.
import { ALREADY_DRAINED } from '../site.ts';
import { DELETE_MACHINE, OWN_MARK, type GroupMachine } from './group.ts';
import type { Ledger } from './ledger.ts';

export function isMarked({ metadata }: GroupMachine): boolean {
  return metadata.annotations[DELETE_MACHINE] === OWN_MARK;
}

export function withOwnMark({ metadata, ...machine }: GroupMachine): GroupMachine {
  const annotations = { ...metadata.annotations, [DELETE_MACHINE]: OWN_MARK };
  return { ...machine, metadata: { ...metadata, annotations } };
}

/** Whether the Machine is marked, and the count has not been lowered for it. */
export function hasIdleMark(machine: GroupMachine, { removals }: Ledger): boolean {
  return isMarked(machine) && !Object.hasOwn(removals, machine.metadata.name);
}

/** The patch that takes the mark off. It stays once the count has been lowered, or another would go in its place. */
export function unmarking(machine: GroupMachine, ledger: Ledger): Record<string, null> {
  const keys = hasIdleMark(machine, ledger) ? [DELETE_MACHINE, ...Object.keys(ALREADY_DRAINED)] : [];
  return Object.fromEntries(keys.map((key) => [key, null]));
}
