import type { V1Node } from '@kubernetes/client-node';
import { DeviceClasses, Nodes, ResourceSlices } from '../../kube/builtin-types.ts';
import type { KubeClient, PatchOptions } from '../../kube/client.ts';
import { isAlreadyExists, isNotFound } from '../../kube/errors.ts';
import type { WatchCache } from '../../kube/watch-cache.ts';
import { WorkQueue } from '../../kube/work-queue.ts';
import { formatResources, pickResources } from '../../model/resources.ts';
import type { Wire } from '../../model/wire.ts';
import { timestamp, type Clock } from '../../runtime/clock.ts';
import type { Logger } from '../../runtime/logger.ts';
import { nodeOf, type SimulatedMachine } from './machine.ts';
import { correctedTaints, isReady, type NodeState } from './node-state.ts';
import { slicesOf } from './slices.ts';

export interface KubeletOptions {
  client: KubeClient;
  clock: Clock;
  logger: Logger;
}

export type NodeCache = WatchCache<Wire<V1Node>, NodeState>;

interface RunningMachine {
  readonly machine: SimulatedMachine;
  readonly bootsAt: number;
  registered?: boolean;
  devicesAt?: number;
}

const Health = {
  starting: { status: 'False', reason: 'KubeletStarting', message: 'The simulated kubelet is starting.' },
  ready: { status: 'True', reason: 'KubeletReady', message: 'The simulated kubelet is ready.' },
  gone: { status: 'Unknown', reason: 'NodeStatusUnknown', message: 'The machine is gone.' },
};
type Health = (typeof Health)[keyof typeof Health];

/** Kubernetes serves `resource.k8s.io/v1` from 1.34. */
function ignoreAbsence(error: unknown): [] {
  if (!isNotFound(error)) throw error;
  return [];
}

/**
 * Machines in, Nodes out. Each step is taken once, so what a test then does to a Node stays done: a deleted
 * Node does not come back, nor does a zeroed device. A Node made by hand turns Ready unless it says otherwise.
 */
export class NodeAgent {
  readonly #options: KubeletOptions;
  readonly #nodes: NodeCache;
  readonly #queue: WorkQueue;
  readonly #running = new Map<string, RunningMachine>();
  readonly #poweredOff = new Set<string>();

  constructor(options: KubeletOptions, nodes: NodeCache) {
    this.#options = options;
    this.#nodes = nodes;
    const reconcile = (name: string): Promise<{ after: number } | void> => this.#reconcile(name);
    this.#queue = new WorkQueue({ ...options, name: 'nodes', concurrency: 16, reconcile });
  }

  /** Does nothing for a machine that is already on. */
  powerOn(machine: SimulatedMachine): void {
    if (this.#running.has(machine.name)) return;
    this.#poweredOff.delete(machine.name);
    this.#running.set(machine.name, { machine, bootsAt: this.#options.clock.now() + machine.bootDelay });
    this.#queue.add(machine.name);
  }

  /** The Node stays, and is no longer Ready. */
  powerOff(name: string): void {
    this.#running.delete(name);
    this.#poweredOff.add(name);
    this.#queue.add(name);
  }

  /** The cache must be synced. */
  async run(signal: AbortSignal): Promise<void> {
    const unsubscribe = this.#nodes.onChange((now, before) => this.#queue.add((now ?? before)?.name ?? ''));
    for (const name of this.#nodes.keys()) this.#queue.add(name);
    await this.#queue.run(signal);
    unsubscribe();
  }

  // One write at a time: each comes back through the cache, which asks for the next.
  async #reconcile(name: string): Promise<{ after: number } | void> {
    const running = this.#running.get(name);
    const node = this.#nodes.get(name);
    if (!node) {
      this.#poweredOff.delete(name);
      return running && !running.registered
        ? this.#when(running.bootsAt, () => this.#register(running))
        : undefined;
    }
    if (running) running.registered = true;

    const health = this.#dueHealth(node);
    if (health) return this.#patchStatus(name, { conditions: [this.#condition(health)] });
    const taints = correctedTaints(node);
    if (taints)
      return this.#patch(name, { metadata: { resourceVersion: node.resourceVersion }, spec: { taints } });

    if (!running || !isReady(node)) return;
    running.devicesAt ??= this.#options.clock.now() + running.machine.devicePluginDelay;
    return this.#when(running.devicesAt, () => this.#reportDevices(running, node));
  }

  async #when(instant: number, step: () => Promise<void>): Promise<{ after: number } | void> {
    const left = instant - this.#options.clock.now();
    if (left <= 0) return step();
    return Number.isFinite(left) ? { after: left } : undefined;
  }

  #dueHealth({ name, ready }: NodeState): Health | undefined {
    if (this.#poweredOff.has(name)) return ready?.reason === Health.gone.reason ? undefined : Health.gone;
    if (!ready) return Health.ready;
    const waking = ready.message === Health.starting.message || ready.message === Health.gone.message;
    return waking && this.#running.has(name) ? Health.ready : undefined;
  }

  async #register(running: RunningMachine): Promise<void> {
    const { metadata, spec, status } = nodeOf(running.machine);
    const node = { metadata, spec, status: { ...status, conditions: [this.#condition(Health.starting)] } };
    try {
      this.#nodes.observe(await this.#options.client.create(Nodes, node));
    } catch (error) {
      if (!isAlreadyExists(error)) throw error;
    }
    running.registered = true;
  }

  /**
   * A DRA driver is installed together with its DeviceClass, so slices are published only in a cluster that has a class.
   * Where a class serves an extended resource, the driver has taken the place of that resource's device plugin.
   */
  async #reportDevices(running: RunningMachine, node: NodeState): Promise<void> {
    const { client } = this.#options;
    const { name, devices, slices = [] } = running.machine;
    const classes = slices.length > 0 ? await client.list(DeviceClasses).catch(ignoreAbsence) : [];
    const served = classes.map(({ spec }) => spec.extendedResourceName);
    const reported = formatResources(pickResources(devices, (resource) => !served.includes(resource)));
    if (Object.keys(reported).length > 0)
      await this.#patchStatus(name, { capacity: reported, allocatable: reported });
    for (const slice of classes.length > 0 ? slicesOf(node, slices) : []) {
      try {
        await client.create(ResourceSlices, slice);
      } catch (error) {
        if (!isAlreadyExists(error)) throw error;
      }
    }
    running.devicesAt = Infinity;
  }

  #condition(health: Health): object {
    const now = timestamp(this.#options.clock.now());
    return { type: 'Ready', ...health, lastHeartbeatTime: now, lastTransitionTime: now };
  }

  /** A patch names only what the kubelet owns, so others' resources and conditions stay. */
  #patchStatus(name: string, status: object): Promise<void> {
    return this.#patch(name, { status }, { subresource: 'status', style: 'strategic' });
  }

  async #patch(name: string, patch: object, options?: PatchOptions): Promise<void> {
    try {
      this.#nodes.observe(await this.#options.client.patch(Nodes, { name }, patch, options));
    } catch (error) {
      if (!isNotFound(error)) throw error;
    }
  }
}
