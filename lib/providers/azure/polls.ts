import type { ComputeManagementClient } from '@azure/arm-compute';
import { LRUCache } from 'lru-cache';
import { upTo } from '../../model/grouped.ts';
import { MINUTE, SECOND, type Clock } from '../../runtime/clock.ts';
import { allItems } from './faults.ts';
import type { Address } from './names.ts';

/** Azure allows one VM 12 reads a minute, after a burst of 36. */
export const VM_POLL = 5 * SECOND;
/** A group's list has several pages, so it saves calls only when this many VMs are awaited. */
const LIST_FROM = 10;
const FORGOTTEN_AFTER = MINUTE;
const MOST_GROUPS = 100;
const MOST_VMS = 10_000;

type Transition = 'Creating' | 'Deleting';

interface Awaited {
  readonly state: Transition;
  readonly since: number;
  readonly readAt: number;
}

interface Group {
  readonly awaited: LRUCache<string, Awaited>;
  listing?: {
    readonly at: number;
    readonly states: Promise<ReadonlyMap<string | undefined, string | undefined>>;
  };
}

/**
 * Spares the reads of VMs that Azure is still creating or deleting. It only ever says "not yet": whatever is done or
 * reported rests on a read of the VM itself, so a list that lags can delay a step and cannot mislead one.
 */
export class VmPolls {
  readonly #clock: Clock;
  readonly #compute: ComputeManagementClient;
  readonly #groups = new LRUCache<string, Group>(upTo(MOST_GROUPS));

  constructor(clock: Clock, compute: ComputeManagementClient) {
    this.#clock = clock;
    this.#compute = compute;
  }

  /** Notes what a call has just shown of the VM. Any other state ends the wait for it. */
  saw({ resourceGroup, name }: Address, state: string | undefined): void {
    const { awaited } = this.#group(resourceGroup);
    const [before, readAt] = [awaited.get(name), this.#clock.now()];
    if (state !== 'Creating' && state !== 'Deleting') awaited.delete(name);
    else awaited.set(name, { state, readAt, since: before?.state === state ? before.since : readAt });
  }

  async isStill({ resourceGroup, name }: Address, state: Transition): Promise<boolean> {
    const group = this.#group(resourceGroup);
    const [vm, now] = [group.awaited.get(name), this.#clock.now()];
    if (vm?.state !== state) return false;
    if (group.awaited.size < LIST_FROM) return now - vm.readAt < Math.min(VM_POLL, (now - vm.since) / 2);
    if (!group.listing || now - group.listing.at >= VM_POLL) {
      group.awaited.purgeStale();
      // Without a list, each VM is read, and meets the error there.
      const vms = allItems(this.#compute.virtualMachines.list(resourceGroup)).catch(() => []);
      const states = vms.then((all) => new Map(all.map((each) => [each.name, each.provisioningState])));
      group.listing = { at: now, states };
    }
    const { at, states } = group.listing;
    return at <= vm.readAt || (await states).get(name) === state;
  }

  #group(resourceGroup: string): Group {
    const group = this.#groups.get(resourceGroup) ?? {
      awaited: new LRUCache<string, Awaited>({
        ...upTo(MOST_VMS),
        ttl: FORGOTTEN_AFTER,
        ttlResolution: 0,
        perf: this.#clock,
      }),
    };
    this.#groups.set(resourceGroup, group);
    return group;
  }
}
