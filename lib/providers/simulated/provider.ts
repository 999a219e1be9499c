import { createHash } from 'node:crypto';
import { SimulatedInstances, type SimulatedInstance } from '../../api/simulated-instance.ts';
import type { SimulatedNodeClass } from '../../api/simulated-node-class.ts';
import type { InstanceType } from '../../capacity/instance-type.ts';
import type { KubeClient } from '../../kube/client.ts';
import { isAlreadyExists } from '../../kube/errors.ts';
import { SECOND } from '../../runtime/clock.ts';
import type { Notice } from '../notice.ts';
import {
  ownerFromTags,
  Tag,
  type LaunchOutcome,
  type LaunchRequest,
  type Machine,
  type MachineRef,
  type Provider,
  type Resolution,
} from '../provider.ts';
import { instanceSpec, isInScope, PROVIDER_ID_PREFIX } from './instance.ts';
import { resolveSimulated } from './resolve.ts';

/** Short, so that someone who lifts a fault soon sees the effect. */
const SOLD_OUT_FOR = 30 * SECOND;

/** A SimulatedInstance with this label is under notice. */
const INTERRUPTED = 'sandbox.updraft.dev/interrupted';
const WATCH_SECONDS = 60;

type Request = LaunchRequest<SimulatedNodeClass>;

/** A cloud whose machines are SimulatedInstance objects, so they outlive the worker as real ones do. */
export class SimulatedProvider implements Provider<SimulatedNodeClass> {
  readonly #connection: KubeClient | undefined;
  readonly #cluster: string;
  #lastStockedLaunch: Promise<unknown> = Promise.resolve();

  constructor({ client, cluster }: { client: KubeClient | undefined; cluster: string }) {
    this.#connection = client;
    this.#cluster = cluster;
  }

  get #client(): KubeClient {
    if (!this.#connection) throw new Error('without a cluster, a provider can only resolve and preview');
    return this.#connection;
  }

  resolve(nodeClass: SimulatedNodeClass, catalog: readonly InstanceType[] | undefined): Promise<Resolution> {
    return Promise.resolve(resolveSimulated(nodeClass, catalog));
  }

  preview(request: Request): Promise<unknown> {
    const { apiVersion, kind } = SimulatedInstances;
    return Promise.resolve({ apiVersion, kind, spec: instanceSpec(this.#cluster, request) });
  }

  launch(request: Request): Promise<LaunchOutcome> {
    if (request.nodeClass.spec.faults.every(({ stock }) => stock === undefined)) return this.#launch(request);
    // Stock is counted and then taken, so these launches go one at a time.
    const launch = this.#lastStockedLaunch.then(() => this.#launch(request));
    this.#lastStockedLaunch = launch.catch(() => undefined);
    return launch;
  }

  async list(): Promise<Machine[]> {
    return (await this.#instances()).map(({ metadata, spec }) => ({
      providerId: PROVIDER_ID_PREFIX + metadata.name,
      instanceType: spec.instanceType,
      zone: spec.zone,
      capacityType: spec.capacityType,
      launchedAt: Date.parse(metadata.creationTimestamp ?? ''),
      ...ownerFromTags(spec.tags),
    }));
  }

  async terminate(machine: MachineRef): Promise<'gone' | 'terminating'> {
    const instances = await this.#find(machine);
    for (const { metadata } of instances) {
      await this.#client.delete(SimulatedInstances, metadata, { uid: metadata.uid });
    }
    return instances.length > 0 && (await this.#find(machine)).length > 0 ? 'terminating' : 'gone';
  }

  async release(machine: Machine): Promise<void> {
    const tags = Object.fromEntries(Object.values(Tag).map((key) => [key, null]));
    for (const { metadata } of await this.#find(machine))
      await this.#client.patch(SimulatedInstances, metadata, { spec: { tags } });
  }

  async receiveNotices(heed: (notice: Notice) => Promise<void>, signal: AbortSignal): Promise<void> {
    for (const { metadata, spec } of await this.#whenInterrupted(signal)) {
      const message = `the simulated cloud is taking ${metadata.name} away`;
      await heed({ machineId: metadata.name, message, reclaimsCapacity: spec.capacityType === 'spot' });
    }
  }

  /** The machines that are under notice. While there is none, it waits on a watch. */
  async #whenInterrupted(signal: AbortSignal): Promise<SimulatedInstance[]> {
    const scope = { labelSelector: INTERRUPTED, signal };
    while (!signal.aborted) {
      const found: SimulatedInstance[] = [];
      let resourceVersion = '';
      for await (const page of this.#client.pages<SimulatedInstance>(SimulatedInstances, scope)) {
        found.push(...this.#ours(page.items));
        resourceVersion = page.resourceVersion;
      }
      if (found.length > 0) return found;
      const watch = { ...scope, resourceVersion, timeoutSeconds: WATCH_SECONDS };
      for await (const event of this.#client.watch(SimulatedInstances, watch)) if ('object' in event) break;
    }
    return [];
  }

  async #launch(request: Request): Promise<LaunchOutcome> {
    // The token decides the name, so the API server itself refuses a second machine.
    const hash = createHash('sha256').update(`${this.#cluster}\n${request.token}`).digest('hex');
    const metadata = { name: `sim-${hash.slice(0, 12)}` };
    const launched = { kind: 'launched', providerId: PROVIDER_ID_PREFIX + metadata.name } as const;

    const refusal = await this.#refusal(request);
    if (refusal) return (await this.#client.get(SimulatedInstances, metadata)) ? launched : refusal;
    try {
      await this.#client.create(SimulatedInstances, { metadata, spec: instanceSpec(this.#cluster, request) });
    } catch (error) {
      if (!isAlreadyExists(error)) throw error;
    }
    return launched;
  }

  async #refusal({ nodeClass, shape }: Request): Promise<LaunchOutcome | undefined> {
    const { instanceType, zone, capacityType } = shape;
    for (const [index, fault] of nodeClass.spec.faults.entries()) {
      const stock = fault.soldOut ? 0 : fault.stock;
      if (stock === undefined || !isInScope(fault, shape)) continue;
      const sold = (stock > 0 ? await this.#instances() : []).filter(
        ({ spec }) => spec.tags[Tag.nodeClass] === nodeClass.metadata.name && isInScope(fault, spec),
      );
      if (sold.length < stock) continue;
      return {
        kind: 'unavailable',
        scope: { instanceType, zone, capacityType },
        retryAfter: SOLD_OUT_FOR,
        message: `${capacityType} ${instanceType} is sold out in ${zone} (spec.faults[${index}] of SimulatedNodeClass ${nodeClass.metadata.name})`,
      };
    }
    return undefined;
  }

  async #find(machine: MachineRef): Promise<SimulatedInstance[]> {
    if ('claimUid' in machine) {
      return (await this.#instances()).filter(({ spec }) => spec.tags[Tag.claimUid] === machine.claimUid);
    }
    const name = machine.providerId.slice(PROVIDER_ID_PREFIX.length);
    if (!name || !machine.providerId.startsWith(PROVIDER_ID_PREFIX)) return [];
    return this.#ours([await this.#client.get(SimulatedInstances, { name })]);
  }

  async #instances(): Promise<SimulatedInstance[]> {
    return this.#ours(await this.#client.list(SimulatedInstances));
  }

  #ours(instances: (SimulatedInstance | undefined)[]): SimulatedInstance[] {
    return instances.flatMap((each) => (each?.spec.tags[Tag.cluster] === this.#cluster ? [each] : []));
  }
}
