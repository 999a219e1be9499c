import { isConflict } from '../../../kube/errors.ts';
import { MINUTE, type Clock } from '../../../runtime/clock.ts';
import type { Termination } from '../../provider.ts';
import { ALREADY_DRAINED } from '../site.ts';
import {
  boundsOf,
  DELETE_MACHINE,
  describeGroup,
  groupPauseOf,
  isLive,
  isObserved,
  OWN_MARK,
  waitsForUser,
  whyNotShrunk,
  type CapiGroup,
  type GroupMachine,
} from './group.ts';
import {
  boundMachine,
  freshMachines,
  ledgerOf,
  newestOf,
  OWNER,
  tagsOn,
  unaskedFor,
  withLaunch,
  type LaunchEntry,
  type Ledger,
  type Owner,
} from './ledger.ts';
import { hasIdleMark, isMarked, unmarking, withOwnMark } from './marks.ts';
import type { GroupRef, GroupSite } from './site.ts';

/** A group's controller has long taken a marked Machine by then, unless it counted another that was already going. */
const DELETE_AFTER = MINUTE;
/** Cluster API writes a group's status several times for each change of its count. */
const MOST_CONFLICTS = 8;
/** A step has written something, and the next one must read the result. */
const AGAIN = Symbol('again');

interface Reading {
  readonly group: CapiGroup;
  readonly ledger: Ledger;
  readonly machines: readonly GroupMachine[];
}

export type Growth =
  | { readonly kind: 'bound'; readonly machine: GroupMachine }
  | { readonly kind: 'awaited'; readonly since: number }
  | { readonly kind: 'refused'; readonly message: string };

/**
 * Changes one group's count for one Updraft. Each step reads the present and makes one version-checked write, so it
 * may be cut short anywhere, and repeated by anyone.
 *
 * Up: raise the count and enter the launch; enter a fresh Machine's name; annotate that Machine with its owner.
 * Down: mark the Machine; lower the count and enter the removal; drop the entry once the Machine is going.
 */
export class Scaler {
  readonly #site: GroupSite;
  readonly #ref: GroupRef;
  readonly #cluster: string;
  readonly #clock: Clock;

  constructor(site: GroupSite, ref: GroupRef, { clusterName, clock }: { clusterName: string; clock: Clock }) {
    this.#site = site;
    this.#ref = ref;
    this.#cluster = clusterName;
    this.#clock = clock;
  }

  /** The Machine of a launch that is under way, in two small reads, since it is asked for every few seconds. */
  async peek(token: string): Promise<GroupMachine | undefined> {
    const group = await this.#site.group(this.#ref);
    const launch = group && ledgerOf(group).launches[token];
    const machine =
      launch?.machine && !launch.withdrawn ? await this.#site.machine(launch.machine) : undefined;
    return machine && isLive(machine) && tagsOn(machine)?.token === token ? machine : undefined;
  }

  grow(token: string, owner: Owner): Promise<Growth> {
    const refused = (message: string): Growth => ({ kind: 'refused', message });
    return this.#run(refused(`${this.#ref.kind} ${this.#ref.name} does not exist`), async (reading) => {
      const { group, ledger, machines } = reading;
      const launch = ledger.launches[token];
      if (launch?.withdrawn) return refused(`${describeGroup(group)} brought up no machine`);
      const owned = machines.find((each) => isLive(each) && tagsOn(each)?.token === token);
      if (owned) return { kind: 'bound', machine: owned };
      const pause = (await this.#site.pause()) ?? groupPauseOf(group);
      if (pause) return launch ? { kind: 'awaited', since: this.#clock.now() } : refused(pause);
      if (!launch) return this.#raise(reading, token, owner);

      const machine = boundMachine(launch, machines);
      if (machine)
        return this.#wrote(this.#site.annotate(machine, { [OWNER]: JSON.stringify({ ...owner, token }) }));
      // If a health check or a rollout has deleted its Machine, the launch takes the one that comes in its place.
      const [fresh] = freshMachines(ledger, machines);
      if (!fresh) return { kind: 'awaited', since: launch.at };
      return this.#record(group, withLaunch(ledger, token, { ...launch, machine: fresh.metadata.name }));
    });
  }

  async #raise(
    { group, ledger, machines }: Reading,
    token: string,
    { claim }: Owner,
  ): Promise<Growth | typeof AGAIN> {
    const launch = { cluster: this.#cluster, claim: claim.uid, at: this.#clock.now() };
    // A raise that could not be taken back yet serves this launch, so failures cannot add up.
    const [spare] =
      this.#own(ledger).find(
        ([, each]) => each.withdrawn && !each.borrowed && !boundMachine(each, machines),
      ) ?? [];
    if (spare) return this.#record(group, withLaunch(withLaunch(ledger, spare, undefined), token, launch));
    const before = ledger.before ?? newestOf(machines);
    const { count, booting } = unaskedFor(group, machines, launch.at);
    if (count > 0) {
      const borrowed = { ...launch, borrowed: true, machine: booting[0]?.metadata.name };
      return this.#record(group, withLaunch({ ...ledger, before }, token, borrowed));
    }
    const { max } = boundsOf(group);
    if (!(group.spec.replicas < max))
      return { kind: 'refused', message: `${describeGroup(group)} is at its maximum of ${max}` };
    return this.#record(group, withLaunch({ ...ledger, before }, token, launch), +1);
  }

  /** Takes back the launches that `isMeant` picks. What cannot be done now, as in a rollout, is left to `settle`. */
  withdraw(isMeant: (token: string, launch: LaunchEntry) => boolean): Promise<Termination> {
    return this.#run<Termination>('gone', async (reading) => {
      const { group, ledger } = reading;
      const pause = await this.#site.pause();
      if (pause) return { held: pause };
      const [token, launch] =
        this.#own(ledger).find(([key, each]) => !each.withdrawn && isMeant(key, each)) ?? [];
      if (!token || !launch) return (await this.#finish(reading)) ?? 'gone';
      return this.#record(group, withLaunch(ledger, token, { ...launch, withdrawn: true }));
    });
  }

  /** Removes a Machine whose node has been drained, or that has none. */
  shrink(providerId: string): Promise<Termination> {
    return this.#run<Termination>('gone', async (reading) => {
      const { group, ledger, machines } = reading;
      const machine = machines.find(
        (each) => each.spec.providerID === providerId && tagsOn(each)?.cluster === this.#cluster,
      );
      if (await this.#site.pause())
        return machine ? { held: `Cluster ${group.spec.clusterName} is paused` } : 'gone';
      // A Machine that others delete is replaced, so the count stays.
      if (!machine || !isLive(machine) || Object.hasOwn(ledger.removals, machine.metadata.name))
        return (await this.#finish(reading)) ?? (machine ? 'terminating' : 'gone');
      // A user's mark on this very Machine only agrees with the removal.
      const marked = machines.map((each) => (each === machine ? withOwnMark(each) : each));
      const held = this.#whyHeld({ ...reading, machines: marked });
      if (held && machine.status.nodeRef && waitsForUser(group, marked))
        return this.#wrote(this.#site.delete(machine));
      if (held) return { held };
      const [token = ''] = this.#own(ledger).find(([, each]) => each.machine === machine.metadata.name) ?? [];
      return this.#remove(reading, machine, withLaunch(ledger, token, undefined));
    });
  }

  /** Finishes what was left half done, and drops the launches that have joined. Returns the Machines that no launch needs. */
  settle(isLaunching: (claimUid: string) => boolean): Promise<readonly GroupMachine[]> {
    return this.#run<readonly GroupMachine[]>([], async (reading) => {
      const { group, ledger, machines } = reading;
      if (await this.#site.pause()) return [];
      const [token, launch] =
        this.#own(ledger).find(([, each]) => !each.withdrawn && !isLaunching(each.claim)) ?? [];
      if (token && launch) {
        const hasJoined = boundMachine(launch, machines)?.status.nodeRef !== undefined;
        const isOwned = machines.some((each) => isLive(each) && tagsOn(each)?.token === token);
        return this.#record(
          group,
          withLaunch(ledger, token, hasJoined || isOwned ? undefined : { ...launch, withdrawn: true }),
        );
      }
      if (await this.#finish(reading)) return AGAIN;
      const launches = Object.values(ledger.launches);
      const awaited = launches.filter((each) => !boundMachine(each, machines)).length;
      const needed = new Set([
        ...launches.map(({ machine }) => machine),
        ...Object.keys(ledger.removals),
        ...freshMachines(ledger, machines)
          .slice(0, awaited)
          .map(({ metadata }) => metadata.name),
      ]);
      return machines.filter((each) => isLive(each) && !needed.has(each.metadata.name));
    });
  }

  /** Makes a Machine that no launch needs this owner's. False if it is gone, or another Updraft's. */
  take(providerId: string, owner: Owner): Promise<boolean> {
    return this.#run(false, async ({ ledger, machines }) => {
      const machine = machines.find((each) => isLive(each) && each.spec.providerID === providerId);
      const isBound = Object.values(ledger.launches).some((each) => each.machine === machine?.metadata.name);
      if (!machine || isBound || (tagsOn(machine) ?? owner).cluster !== this.#cluster) return false;
      await this.#site.annotate(machine, { ...unmarking(machine, ledger), [OWNER]: JSON.stringify(owner) });
      return true;
    });
  }

  /** Takes everything of Updraft's off a Machine, and leaves the count as it is. */
  async release(providerId: string): Promise<void> {
    await this.#run(undefined, async ({ group, ledger, machines }) => {
      const machine = machines.find((each) => each.spec.providerID === providerId);
      if (!machine || tagsOn(machine)?.cluster !== this.#cluster) return undefined;
      const pause = await this.#site.pause();
      if (pause) throw new Error(`${pause}, so Machine ${machine.metadata.name} cannot be released`);
      const [token] = this.#own(ledger).find(([, each]) => each.machine === machine.metadata.name) ?? [];
      return token
        ? this.#record(group, withLaunch(ledger, token, undefined))
        : this.#disown(machine, ledger);
    });
  }

  /** Takes one step for a withdrawn launch or a removal, if any can be taken. */
  async #finish(reading: Reading): Promise<typeof AGAIN | undefined> {
    const { group, ledger, machines } = reading;
    const live = (name: string): GroupMachine | undefined =>
      machines.find((each) => each.metadata.name === name && isLive(each));
    const removals = Object.entries(ledger.removals).filter(([name]) => live(name));
    if (removals.length < Object.keys(ledger.removals).length)
      return this.#record(group, { ...ledger, removals: Object.fromEntries(removals) });
    const [overdue = ''] = removals.find(([, at]) => this.#clock.now() >= at + DELETE_AFTER) ?? [];
    const passedOver = isObserved(group) && live(overdue);
    if (passedOver) return this.#wrote(this.#site.delete(passedOver));

    for (const [token, launch] of this.#own(ledger).filter(([, { withdrawn }]) => withdrawn)) {
      const without = withLaunch(ledger, token, undefined);
      const machine = boundMachine(launch, machines) ?? freshMachines(ledger, machines)[0];
      // With no taint to keep them off, pods may run on a node that has joined. What stays is left to be adopted.
      if (machine?.status.nodeRef || launch.borrowed || group.spec.replicas <= boundsOf(group).min)
        return machine && (tagsOn(machine) || isMarked(machine))
          ? this.#disown(machine, ledger)
          : this.#record(group, without);
      if (this.#whyHeld(reading)) continue;
      // A marked Machine is no longer fresh, so the launch must name it first.
      if (machine && launch.machine !== machine.metadata.name)
        return this.#record(group, withLaunch(ledger, token, { ...launch, machine: machine.metadata.name }));
      if (machine) return this.#remove(reading, machine, without);
      // A pool's instance may exist before its Machine does, and the cloud would then choose which one ends.
      if (group.kind === 'MachinePool') continue;
      const isShort = machines.filter(isLive).length < group.spec.replicas;
      return this.#record(group, without, isShort ? -1 : 0);
    }
    return undefined;
  }

  #whyHeld({ group, machines }: Reading): string | undefined {
    const unseen = `Cluster API has yet to see the last change to ${describeGroup(group)}`;
    return whyNotShrunk(group, machines) ?? (isObserved(group) ? undefined : unseen);
  }

  /** At the minimum the Machine is only deleted, and the group replaces it. That is how a dead node is repaired there. */
  #remove({ group, machines }: Reading, machine: GroupMachine, ledger: Ledger): Promise<typeof AGAIN> {
    // A removal that was cut short marks its Machine again. One that was given up may have left a busy Machine marked.
    const rival = machines
      .filter((each) => (tagsOn(each)?.cluster ?? this.#cluster) === this.#cluster)
      .find((each) => each !== machine && isLive(each) && hasIdleMark(each, ledger));
    if (rival) return this.#wrote(this.#site.annotate(rival, unmarking(rival, ledger)));
    // A node that joins after all has not been drained, so that is then left to Cluster API.
    const marks = { [DELETE_MACHINE]: OWN_MARK, ...(machine.status.nodeRef && ALREADY_DRAINED) };
    if (!isMarked(machine)) return this.#wrote(this.#site.annotate(machine, marks));
    if (!(group.spec.replicas > boundsOf(group).min)) return this.#wrote(this.#site.delete(machine));
    const removals = { ...ledger.removals, [machine.metadata.name]: this.#clock.now() };
    return this.#record(group, { ...ledger, removals }, -1);
  }

  #disown(machine: GroupMachine, ledger: Ledger): Promise<typeof AGAIN> {
    return this.#wrote(this.#site.annotate(machine, { ...unmarking(machine, ledger), [OWNER]: null }));
  }

  #own({ launches }: Ledger): [token: string, launch: LaunchEntry][] {
    return Object.entries(launches).filter(([, { cluster }]) => cluster === this.#cluster);
  }

  #record(group: CapiGroup, ledger: Ledger, change = 0): Promise<typeof AGAIN> {
    return this.#wrote(this.#site.record(group, ledger, change));
  }

  async #wrote(write: Promise<void>): Promise<typeof AGAIN> {
    await write;
    return AGAIN;
  }

  /** The group is read before its Machines. So an entry that was dropped is never missed together with its outcome. */
  async #run<T>(ifMissing: T, step: (reading: Reading) => Promise<T | typeof AGAIN>): Promise<T> {
    for (let conflicts = 0; ;) {
      const group = await this.#site.group(this.#ref);
      if (!group) return this.#site.pause().then(() => ifMissing);
      try {
        const outcome = await step({
          group,
          ledger: ledgerOf(group),
          machines: await this.#site.machines(this.#ref),
        });
        if (outcome !== AGAIN) return outcome;
      } catch (error) {
        if (!isConflict(error) || ++conflicts > MOST_CONFLICTS) throw error;
      }
    }
  }
}
