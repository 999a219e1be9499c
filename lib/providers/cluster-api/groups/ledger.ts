// What Updraft stores on a group and on its Machines. Both annotations are stored formats.
import { z } from 'zod';
import { compareText } from '../../../model/digest.ts';
import { CAPACITY_TYPES } from '../../../model/labels.ts';
import { MINUTE } from '../../../runtime/clock.ts';
import {
  DELETE_MACHINE,
  describeGroup,
  isLive,
  isOutdated,
  type CapiGroup,
  type GroupMachine,
} from './group.ts';

export const LEDGER = 'updraft.dev/scaling';
export const OWNER = 'updraft.dev/owner';

const launchSchema = z.object({
  /** The name of the Updraft that raised the count, and its claim's uid. */
  cluster: z.string(),
  claim: z.string(),
  at: z.number(),
  machine: z.string().optional(),
  /** The count was not raised for it, since a machine was on its way anyhow. */
  borrowed: z.boolean().optional(),
  /** Nobody waits for it any more, and the count has yet to come down. */
  withdrawn: z.boolean().optional(),
});
export type LaunchEntry = z.output<typeof launchSchema>;

const ledgerSchema = z.object({
  /** By token: each launch whose node has not joined. */
  launches: z.record(z.string(), launchSchema).default({}),
  /** The newest Machines from before those launches. The API server's clock dates them, in whole seconds. */
  before: z.object({ createdAt: z.string(), names: z.array(z.string()) }).optional(),
  /** By Machine: when the count was lowered for it. */
  removals: z.record(z.string(), z.number()).default({}),
});
/**
 * A count cannot say who changed it, so every change is written together with its reason, under the group's
 * resourceVersion. A repeat finds the entry, and changes nothing.
 */
export type Ledger = z.output<typeof ledgerSchema>;

const ownerSchema = z.object({
  cluster: z.string(),
  pool: z.string(),
  nodeClass: z.string(),
  claim: z.object({ name: z.string(), uid: z.string() }),
  token: z.string().optional(),
  instanceType: z.string(),
  zone: z.string(),
  capacityType: z.enum(CAPACITY_TYPES),
});
/** It stands for the tags of a cloud's machine. They are no labels, or ClusterAPINodeClass would take it for its own. */
export type Owner = z.output<typeof ownerSchema>;

function parsed<T>(schema: z.ZodType<T>, text: string): T | undefined {
  try {
    return schema.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}

export function whyUnreadable({ metadata }: CapiGroup): string | undefined {
  const isSound = parsed(ledgerSchema, metadata.annotations[LEDGER] ?? '{}');
  return isSound ? undefined : `has an annotation ${LEDGER} that Updraft did not write: remove it`;
}

export function ledgerOf(group: CapiGroup): Ledger {
  const ledger = parsed(ledgerSchema, group.metadata.annotations[LEDGER] ?? '{}');
  if (!ledger) throw new Error(`${describeGroup(group)} ${whyUnreadable(group)}`);
  return ledger;
}

/** Null removes the annotation, so a group at rest carries nothing of Updraft's. */
export function storedLedger({ launches, before, removals }: Ledger): string | null {
  const isLaunching = Object.keys(launches).length > 0;
  if (!isLaunching && Object.keys(removals).length === 0) return null;
  return JSON.stringify({ launches, before: isLaunching ? before : undefined, removals });
}

export function tagsOn({ metadata }: GroupMachine): Owner | undefined {
  return parsed(ownerSchema, metadata.annotations[OWNER] ?? 'null');
}

export function withLaunch(ledger: Ledger, token: string, launch: LaunchEntry | undefined): Ledger {
  const others = Object.entries(ledger.launches).filter(([each]) => each !== token);
  return { ...ledger, launches: { ...Object.fromEntries(others), ...(launch && { [token]: launch }) } };
}

export function newestOf(machines: readonly GroupMachine[]): NonNullable<Ledger['before']> {
  const createdAt =
    machines
      .map(({ metadata }) => metadata.creationTimestamp)
      .sort(compareText)
      .at(-1) ?? '';
  const newest = machines.filter(({ metadata }) => metadata.creationTimestamp === createdAt);
  return { createdAt, names: newest.map(({ metadata }) => metadata.name) };
}

/** The launch's Machine, unless it has none yet or something has deleted it. */
export function boundMachine(
  { machine }: LaunchEntry,
  machines: readonly GroupMachine[],
): GroupMachine | undefined {
  return machines.find((each) => each.metadata.name === machine && isLive(each));
}

/** The Machines that a launch may take: made since the launches began, and nobody's. Those with no Node come first. */
export function freshMachines(
  { launches, before, removals }: Ledger,
  machines: readonly GroupMachine[],
): GroupMachine[] {
  const taken = new Set([
    ...Object.values(launches).map(({ machine }) => machine),
    ...Object.keys(removals),
    ...(before?.names ?? []),
  ]);
  return machines
    .filter((machine) => {
      const { name, creationTimestamp, annotations } = machine.metadata;
      const isFree = !taken.has(name) && !tagsOn(machine) && !Object.hasOwn(annotations, DELETE_MACHINE);
      return isFree && isLive(machine) && creationTimestamp >= (before?.createdAt ?? '');
    })
    .sort((a, b) => Number(Boolean(a.status.nodeRef)) - Number(Boolean(b.status.nodeRef)));
}

/** An older Machine with no Node may never get one. */
const USUAL_BOOT_TIME = 10 * MINUTE;

/**
 * How many nodes are on their way that no launch asked for, such as a health check's replacement, and those of them
 * whose Machines exist. A rollout's surge is beyond the count, and so is not among them.
 */
export function unaskedFor(
  group: CapiGroup,
  machines: readonly GroupMachine[],
  now: number,
): { count: number; booting: GroupMachine[] } {
  const { launches, removals } = ledgerOf(group);
  const staying = machines.filter((each) => isLive(each) && !Object.hasOwn(removals, each.metadata.name));
  const booting = freshMachines({ launches, removals }, staying).filter(
    (each) =>
      !each.status.nodeRef &&
      each.status.phase !== 'Failed' &&
      !isOutdated(each) &&
      now < Date.parse(each.metadata.creationTimestamp) + USUAL_BOOT_TIME,
  );
  const awaited = Object.values(launches).filter((each) => !boundMachine(each, machines)).length;
  return { count: Math.max(0, group.spec.replicas - (staying.length - booting.length) - awaited), booting };
}
