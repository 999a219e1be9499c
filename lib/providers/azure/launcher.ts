import type { VirtualMachine } from '@azure/arm-compute';
import { LRUCache } from 'lru-cache';
import { upTo } from '../../model/grouped.ts';
import { Label } from '../../model/labels.ts';
import { SECOND } from '../../runtime/clock.ts';
import { orMisconfigured, type LaunchOutcome, type LaunchRequest } from '../provider.ts';
import { TypeDenials } from '../type-denials.ts';
import { vmDisksOf, withCustomData, type AzureAttempt } from './attempt.ts';
import type { PacedClients } from './clients.ts';
import {
  describeFault,
  faultOf,
  faultOfVm,
  isDenied,
  isThrottled,
  unlessNotFound,
  type Fault,
} from './faults.ts';
import { labelsFromName } from './hardware-labels.ts';
import { azureProviderId } from './names.ts';
import type { CallKind } from './pacer.ts';
import { isPolicyDenial, policyRefusalOf } from './policy.ts';
import { VM_POLL } from './polls.ts';
import { azureRefusalOf, isBusy, isDefinite } from './refusals.ts';
import { remove } from './removal.ts';
import type { Sizes } from './sizes.ts';
import { clusterOf, ownerOf, type TaggedResource } from './tags.ts';

const QUICK_POLL = SECOND;
const THROTTLED_PAUSE = 10 * SECOND;
const MOST_FAILURES = 5000;

export interface Launch {
  readonly clients: PacedClients;
  readonly attempt: AzureAttempt;
  readonly request: LaunchRequest;
  /** Throws a Misconfiguration. */
  readonly customData: () => Promise<string | undefined>;
  readonly sizes: () => Promise<Sizes>;
}

const pending = (after: number, message: string): LaunchOutcome => ({ kind: 'pending', after, message });

function throttled(fault: Fault): LaunchOutcome {
  return pending(
    fault.retryAfter ?? THROTTLED_PAUSE,
    `Azure is throttling requests (${describeFault(fault)})`,
  );
}

/** Undefined if the step may begin. Only a launch that has no VM yet is excused for its wait. */
function turnOf({ clients }: Launch, kind: CallKind): LaunchOutcome | undefined {
  const after = clients.pacer.wait(kind);
  const message = `waiting for a turn within Azure's limit on ${kind}s`;
  return after > 0 ? { kind: 'pending', after, message, queued: kind === 'write' } : undefined;
}

const creating = (name: string): LaunchOutcome => pending(VM_POLL, `Azure is creating the VM ${name}`);

/**
 * Takes a launch one step on from what Azure shows now: the interface, then the VM. It keeps no poller, so any
 * process can take the next step.
 */
export class Launcher {
  readonly #cluster: string;
  /** What to report once a failed create is cleared away, by name. A restart forgets it, and costs one more try. */
  readonly #failures = new LRUCache<string, LaunchOutcome>(upTo(MOST_FAILURES));
  readonly #denials = new TypeDenials((size) => labelsFromName(size)[Label.family] ?? size);

  constructor(cluster: string) {
    this.#cluster = cluster;
  }

  async step(launch: Launch): Promise<LaunchOutcome> {
    const { address } = launch.attempt;
    const { resourceGroup, name } = address;
    const { polls } = launch.clients;
    const failure = this.#failures.get(name);
    if (failure) return this.#fail(launch, failure);
    const turn = turnOf(launch, 'read');
    if (turn) return turn;
    if (await polls.isStill(address, 'Creating')) return creating(name);
    try {
      const { virtualMachines } = launch.clients.compute;
      const vm = await unlessNotFound(virtualMachines.get(resourceGroup, name, { expand: 'instanceView' }));
      polls.saw(address, vm?.provisioningState);
      return await (vm ? this.#follow(launch, vm) : (turnOf(launch, 'write') ?? this.#create(launch)));
    } catch (error) {
      const fault = faultOf(error);
      if (isThrottled(fault)) return throttled(fault);
      const message = describeFault(fault);
      return isDenied(fault)
        ? { kind: 'misconfigured', field: 'spec', message }
        : { kind: 'unknown', message };
    }
  }

  #nameIsTaken({ attempt }: Launch, resource: TaggedResource): LaunchOutcome | undefined {
    const isOwn =
      clusterOf(resource) === this.#cluster && ownerOf(resource).claim.uid === ownerOf(attempt.vm).claim.uid;
    return isOwn
      ? undefined
      : { kind: 'reprepare', message: `the name ${attempt.address.name} is another's` };
  }

  async #follow(launch: Launch, vm: VirtualMachine): Promise<LaunchOutcome> {
    const { address } = launch.attempt;
    const taken = this.#nameIsTaken(launch, vm);
    if (taken) return taken;
    if (vm.provisioningState === 'Succeeded') {
      this.#denials.launched(launch.request);
      return { kind: 'launched', providerId: azureProviderId(address) };
    }
    if (vm.provisioningState === 'Failed') return this.#refuse(launch, faultOfVm(vm));
    if (vm.provisioningState === 'Deleting') {
      return this.#fail(launch, { kind: 'reprepare', message: `the VM ${address.name} was being deleted` });
    }
    return creating(address.name);
  }

  async #create(launch: Launch): Promise<LaunchOutcome> {
    const { clients, attempt } = launch;
    const { resourceGroup, name } = attempt.address;
    const { networkInterfaces } = clients.network;
    const boot = await orMisconfigured(async () => ({
      kind: 'ready' as const,
      text: await launch.customData(),
    }));
    if (boot.kind === 'misconfigured') return this.#fail(launch, boot);

    let nic = await unlessNotFound(networkInterfaces.get(resourceGroup, name));
    if (!nic) {
      const refused = await this.#write(
        launch,
        networkInterfaces.beginCreateOrUpdate(resourceGroup, name, attempt.nic),
        'interface',
      );
      if (refused) return refused;
      nic = await networkInterfaces.get(resourceGroup, name);
    }
    const taken = this.#nameIsTaken(launch, nic);
    if (taken) return taken;
    if (nic.provisioningState === 'Failed')
      return this.#refuse(launch, { words: 'its network interface failed' });
    if (nic.provisioningState !== 'Succeeded')
      return pending(QUICK_POLL, `Azure is creating the interface ${name}`);

    // A PUT over a VM that exists would be an update, so Azure is told to refuse one.
    const vm = withCustomData(attempt.vm, boot.text);
    const put = clients.compute.virtualMachines.createOrUpdate(resourceGroup, name, vm, { ifNoneMatch: '*' });
    const refused = await this.#write(launch, put.submitted(), 'vm');
    if (refused) return refused;
    clients.polls.saw(attempt.address, 'Creating');
    return pending(QUICK_POLL, `Azure is creating the VM ${name}`);
  }

  /** Undefined if Azure took the write. Throws if that cannot be told. */
  async #write(
    launch: Launch,
    writing: Promise<unknown>,
    part: 'interface' | 'vm',
  ): Promise<LaunchOutcome | undefined> {
    try {
      await writing;
      return undefined;
    } catch (error) {
      const fault = faultOf(error);
      if (isThrottled(fault)) return throttled(fault);
      if (isBusy(fault)) return pending(QUICK_POLL, describeFault(fault));
      if (part === 'vm' && isPolicyDenial(fault)) return this.#forbid(launch, fault);
      if (isDefinite(fault)) return this.#refuse(launch, fault);
      throw error;
    }
  }

  async #forbid(launch: Launch, fault: Fault): Promise<LaunchOutcome> {
    const { request } = launch;
    const isFaultOfClass = (): boolean => this.#denials.isFaultOfClass(request);
    return this.#fail(
      launch,
      policyRefusalOf(fault, request.shape.instanceType, await launch.sizes(), isFaultOfClass),
    );
  }

  async #refuse(launch: Launch, fault: Fault): Promise<LaunchOutcome> {
    // Throttling inside Azure's own operation says nothing against the offering.
    if (isThrottled(fault)) return this.#fail(launch, { kind: 'reprepare', message: describeFault(fault) });
    return this.#fail(launch, azureRefusalOf(fault, launch.request.shape, await launch.sizes()));
  }

  /**
   * Holds the outcome back until the VM and its disks are gone. Azure keeps a failed VM's interface for three
   * minutes, which no pod should wait for: that is left to the sweep.
   */
  async #fail({ clients, attempt }: Launch, outcome: LaunchOutcome): Promise<LaunchOutcome> {
    const { address, vm } = attempt;
    const clearing = `clearing away a create that failed${'message' in outcome ? `: ${outcome.message}` : ''}`;
    this.#failures.set(address.name, outcome);
    try {
      const state = await remove(clients, { cluster: this.#cluster, address, disks: vmDisksOf(vm) });
      if (state === 'terminating') return pending(2 * QUICK_POLL, clearing);
    } catch (error) {
      const fault = faultOf(error);
      if (!fault.words.includes('NicReservedForAnotherVm')) {
        return pending(
          fault.retryAfter ?? VM_POLL,
          `${clearing}. The delete must wait: ${describeFault(fault)}`,
        );
      }
    }
    this.#failures.delete(address.name);
    return outcome;
  }
}
