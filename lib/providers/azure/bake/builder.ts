import { randomUUID } from 'node:crypto';
import type { VirtualMachine, VirtualMachineRunCommandInstanceView } from '@azure/arm-compute';
import { MINUTE, type Clock } from '../../../runtime/clock.ts';
import { BakeError, type BakeRun } from '../../baker.ts';
import type { AzureClients } from '../clients.ts';
import { faultOf } from '../faults.ts';
import type { Definition } from '../gallery.ts';
import type { AutoShutdown } from './auto-shutdown.ts';
import { accepted, STEP_LIMIT, type Calls } from './calls.ts';
import { builderInterface, builderMachine, type BakePlan } from './machine.ts';
import { bakeTags } from './places.ts';
import { command, COMMAND_MINUTES, IDLE_MINUTES, lastAct, scheduled, SHOW_WIPE_LOG } from './scripts.ts';

const WIPE_LIMIT = 15 * MINUTE;
const ENDED = ['Succeeded', 'Failed', 'TimedOut', 'Canceled'];

type Clients = AzureClients & { readonly schedule: AutoShutdown };

/** Azure keeps the last 4 KB of each stream. */
function outputOf({
  executionState,
  executionMessage,
  exitCode,
  output = '',
  error = '',
}: VirtualMachineRunCommandInstanceView): string {
  if (executionState === 'Succeeded' && !exitCode) return output;
  const how =
    executionState === 'TimedOut'
      ? `ran for over ${COMMAND_MINUTES} minutes`
      : `failed with status ${exitCode}`;
  const said = [output.trim(), error.trim()].filter(Boolean).join('\n') || executionMessage;
  throw new BakeError(`a command on the builder ${how}${said ? `:\n${said}` : ''}`);
}

/** The builder's VM. It takes managed run commands, since the other kind ends after 90 minutes and gives no status. */
export class BuilderVm {
  readonly #clients: Clients;
  readonly #calls: Calls;
  readonly #clock: Clock;
  readonly #plan: BakePlan;
  readonly #path: readonly [group: string, name: string];
  readonly #progress: BakeRun['progress'];
  #vm: VirtualMachine | undefined;
  #hasWarned = false;

  constructor(clients: Clients, calls: Calls, clock: Clock, plan: BakePlan, { progress }: BakeRun) {
    this.#progress = progress;
    this.#clients = clients;
    this.#calls = calls;
    this.#clock = clock;
    this.#plan = plan;
    this.#path = [plan.workshop.group, plan.workshop.name];
  }

  async create(definition: Definition, diskGiB: number): Promise<void> {
    const { networkInterfaces } = this.#clients.network;
    const { virtualMachines } = this.#clients.compute;
    await this.#calls.create({
      what: "the builder's interface",
      limit: STEP_LIMIT,
      write: () => networkInterfaces.beginCreateOrUpdate(...this.#path, builderInterface(this.#plan)),
      read: () => networkInterfaces.get(...this.#path),
    });
    const request = builderMachine(this.#plan, definition, diskGiB);
    this.#vm = await this.#calls.create({
      what: `the builder, a ${this.#plan.size.name}`,
      limit: STEP_LIMIT,
      write: () => accepted(virtualMachines.createOrUpdate(...this.#path, request)),
      read: () => virtualMachines.get(...this.#path),
      meanwhile: () => this.#putOffShutdown(),
    });
  }

  /**
   * With no schedule, a killed bake leaves a VM that is billed for good. A subscription that has only to register the
   * service is therefore refused. Any other failure may mean that the region has no such service, and draws a warning.
   */
  async #putOffShutdown(): Promise<void> {
    const { workshop, location, tags } = this.#plan;
    const at = this.#clock.now() + IDLE_MINUTES * MINUTE;
    const set = (): Promise<'set' | 'unregistered'> =>
      this.#clients.schedule.set(at, location, { ...tags, ...bakeTags({ bake: workshop.name }) }).then(
        () => 'set',
        (error: unknown) => {
          if (faultOf(error).words.includes('MissingSubscriptionRegistration')) return 'unregistered';
          throw error;
        },
      );
    const outcome = await this.#calls.make("set the builder's auto-shutdown", set).catch((error: unknown) => {
      if (!(error instanceof BakeError)) throw error;
      if (!this.#hasWarned)
        this.#progress(
          `warning: if this command is killed, the builder is billed until it is run again, since it ${error.message}`,
        );
      this.#hasWarned = true;
    });
    if (outcome === 'unregistered') {
      throw new BakeError(
        'nothing would stop a forgotten builder, because the subscription has no auto-shutdown: ' +
          'run az provider register --namespace Microsoft.DevTestLab',
      );
    }
  }

  async run(script: string): Promise<string> {
    const { virtualMachineRunCommands: commands } = this.#clients.compute;
    const { name, result } = await this.#execute(script, COMMAND_MINUTES);
    const output = outputOf(result);
    // A VM holds at most 25.
    await this.#calls.remove({
      what: 'a finished command',
      write: () => accepted(commands.delete(...this.#path, name)),
      read: () => commands.getByVirtualMachine(...this.#path, name),
    });
    return output;
  }

  /** Leaves the VM wiped, deallocated and generalized, and returns its id. */
  async retire(wipe: string): Promise<string> {
    const { virtualMachines } = this.#clients.compute;
    const began = this.#clock.now();
    outputOf((await this.#execute(scheduled(lastAct(wipe)), COMMAND_MINUTES)).result);
    const state = await this.#calls.until(WIPE_LIMIT, async () => {
      const power = await this.#power();
      return (power === 'stopped' || power === 'deallocated') && power;
    });
    // After so long, as when this process was suspended, it may be the builder's own timer that stopped it.
    const isTimely = this.#clock.now() - began < COMMAND_MINUTES * MINUTE;
    if (state !== 'stopped' || !isTimely) {
      const log = state ? '' : await this.#wipeLog();
      throw new BakeError(`the builder was not seen to finish its wipe, so it was not captured${log}`);
    }
    await this.#calls.make('deallocate the builder', () =>
      virtualMachines.deallocate(...this.#path).submitted(),
    );
    await this.#calls.wait(
      'the builder to be deallocated',
      STEP_LIMIT,
      async () => (await this.#power()) === 'deallocated',
    );
    await this.#calls.make('generalize the builder', () => virtualMachines.generalize(...this.#path));
    return (await this.#read()).id ?? '';
  }

  /** The agent answers only if the wipe failed before it was deprovisioned. */
  async #wipeLog(): Promise<string> {
    const shown = await this.#execute(SHOW_WIPE_LOG, 1).catch(() => undefined);
    return shown?.result.output ? `:\n${shown.result.output.trim()}` : '';
  }

  async #execute(
    script: string,
    minutes: number,
  ): Promise<{ name: string; result: VirtualMachineRunCommandInstanceView }> {
    const { virtualMachineRunCommands: commands } = this.#clients.compute;
    const name = `bake-${randomUUID()}`;
    const request = {
      location: this.#plan.location,
      source: { script: command(script) },
      asyncExecution: true,
      timeoutInSeconds: minutes * 60,
    };
    await this.#read();
    await this.#putOffShutdown();
    await this.#calls.create({
      what: 'a command on the builder',
      limit: STEP_LIMIT,
      write: () => accepted(commands.createOrUpdate(...this.#path, name, request)),
      read: () => commands.getByVirtualMachine(...this.#path, name),
    });
    const result = await this.#calls.wait(
      'a command on the builder',
      minutes * MINUTE + STEP_LIMIT,
      async () => {
        const { instanceView } = await this.#calls.make('read a command on the builder', () =>
          commands.getByVirtualMachine(...this.#path, name, { expand: 'instanceView' }),
        );
        return ENDED.includes(instanceView?.executionState ?? '') && instanceView;
      },
    );
    return { name, result };
  }

  async #power(): Promise<string | undefined> {
    const { instanceView } = await this.#read();
    return instanceView?.statuses?.flatMap(({ code }) => /^PowerState\/(.*)/.exec(code ?? '')?.[1] ?? [])[0];
  }

  /** A second bake of the class replaces the builder with one of the same name, which lacks this bake's images. */
  async #read(): Promise<VirtualMachine> {
    const vm = await this.#calls.find('the builder', () =>
      this.#clients.compute.virtualMachines.get(...this.#path, { expand: 'instanceView' }),
    );
    if (vm && vm.vmId === this.#vm?.vmId) return vm;
    throw new BakeError('the builder has gone, perhaps because another bake of this class began');
  }
}
