import { definitionName } from '../../api/crds.ts';
import { SimulatedInstances, type SimulatedInstance } from '../../api/simulated-instance.ts';
import { CustomResourceDefinitions } from '../../kube/builtin-types.ts';
import { isAlreadyExists, isNotFound } from '../../kube/errors.ts';
import { WatchCache } from '../../kube/watch-cache.ts';
import { WorkQueue } from '../../kube/work-queue.ts';
import { parseDuration } from '../../model/duration.ts';
import { parseResources } from '../../model/resources.ts';
import { PROVIDER_ID_PREFIX } from '../../providers/simulated/instance.ts';
import type { SimulatedMachine } from './machine.ts';
import type { KubeletOptions, NodeAgent, NodeCache } from './node-agent.ts';

const AWAIT_DEFINITION = { after: 500 };

function machineOf({ metadata: { name }, spec }: SimulatedInstance): SimulatedMachine {
  const { bootData } = spec;
  return {
    name,
    providerId: PROVIDER_ID_PREFIX + name,
    hardware: parseResources(spec.hardware),
    devices: parseResources(spec.devices),
    slices: spec.slices,
    images: spec.images,
    bootData: {
      ...bootData,
      reserved: parseResources(bootData.reserved),
      hugepages: parseResources(bootData.hugepages),
    },
    bootDelay: parseDuration(spec.bootDelay),
    devicePluginDelay: parseDuration(spec.devicePluginDelay),
  };
}

/**
 * Powers SimulatedInstances on and off. A real cloud loses no machine when a CRD is deleted, so one that
 * vanishes with its CRD keeps running, and its object is written back once the CRD returns.
 */
export async function feedInstances(
  options: KubeletOptions,
  agent: NodeAgent,
  nodes: NodeCache,
  signal: AbortSignal,
): Promise<void> {
  const { client } = options;
  const slim = (object: unknown): SimulatedInstance => SimulatedInstances.schema.parse(object);
  const instances = new WatchCache({ ...options, type: SimulatedInstances, slim });
  /** Each running machine, with the uid of the CRD under which it was stored. */
  const running = new Map<string, { instance: SimulatedInstance; definition: string | undefined }>();

  async function liveDefinition(): Promise<string | undefined> {
    const definition = await client.get(CustomResourceDefinitions, {
      name: definitionName(SimulatedInstances),
    });
    return definition?.metadata?.deletionTimestamp ? undefined : definition?.metadata?.uid;
  }

  async function reconcile(name: string): Promise<{ after: number } | void> {
    const [instance, known] = [instances.get(name), running.get(name)];
    if (instance?.metadata.uid === known?.instance.metadata.uid) return;
    const definition = await liveDefinition();
    if (instance) {
      if (known) agent.powerOff(name);
      running.set(name, { instance, definition });
      return agent.powerOn(machineOf(instance));
    }
    if (!known || !definition) return AWAIT_DEFINITION;
    if (definition === known.definition) {
      running.delete(name);
      return agent.powerOff(name);
    }
    try {
      const restored = await client.create(SimulatedInstances, {
        metadata: { name },
        spec: known.instance.spec,
      });
      running.set(name, { instance: slim(restored), definition });
      instances.observe(restored);
    } catch (error) {
      if (!isNotFound(error) && !isAlreadyExists(error)) throw error;
      return AWAIT_DEFINITION;
    }
  }

  const queue = new WorkQueue({ ...options, name: 'instances', concurrency: 8, reconcile });
  instances.onChange((now, before) => queue.add((now ?? before)?.metadata.name ?? ''));
  const watching = instances.run(signal);
  await instances.whenSynced(signal);
  // Machines that ended while the sandbox was down.
  for (const { name, providerId } of nodes.values()) {
    if (providerId === PROVIDER_ID_PREFIX + name && !instances.get(name)) agent.powerOff(name);
  }
  await Promise.all([watching, queue.run(signal)]);
}
