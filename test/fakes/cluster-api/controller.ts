import { setTimeout as pause } from 'node:timers/promises';
import { Nodes } from '../../../lib/kube/builtin-types.ts';
import { isConflict, isNotFound } from '../../../lib/kube/errors.ts';
import { timestamp } from '../../../lib/runtime/clock.ts';
import { machineOf, UNINITIALIZED } from './boot.ts';
import { AwsMachines, Configs, Machines, MachineSets } from './definitions.ts';

const FINALIZER = 'machine.cluster.x-k8s.io';
const STATUS = { subresource: 'status' };
const SKIPS_DRAIN = 'machine.cluster.x-k8s.io/exclude-node-draining';

export const condition = (type, status, reason, at = Date.now()) => ({
  type,
  status,
  reason,
  message: '',
  lastTransitionTime: timestamp(at),
});

const controllerOf = ({ metadata }) => metadata.ownerReferences?.find(({ controller }) => controller);
const controlledBy = ({ apiVersion, kind, metadata: { name, uid } }) => ({
  apiVersion,
  kind,
  name,
  uid,
  controller: true,
});

/** Stands in for Cluster API's Machine and MachineSet controllers, and for an infrastructure provider. */
export class FakeClusterApi {
  /** Each is `{ instanceType, zone, fate }`, where a fate is `fails`, `hangs`, `neverJoins` or `getsNoBootData`. */
  faults = [];
  /** While set, Nodes keep Cluster API's taint. */
  holdsTaint = false;
  /** While set, a drain by Cluster API does not end, as under a budget that allows no eviction. */
  drainsForever = false;
  #client;
  #workload;

  /** `workload` is a sandbox. Without one, no Node ever comes. */
  constructor(client, workload) {
    this.#client = client;
    this.#workload = workload;
  }

  async run(signal) {
    while (!signal.aborted) {
      const machines = await this.#client.list(Machines);
      const sets = await this.#client.list(MachineSets);
      const steps = [
        ...machines.map((machine) => this.#reconcile(machine)),
        ...sets.map((set) => this.#scale(set, machines)),
      ];
      for (const { reason } of await Promise.allSettled(steps))
        if (reason && !isConflict(reason) && !isNotFound(reason)) throw reason;
      await pause(150);
    }
  }

  /** What CAPA and Cluster API report once an instance is reclaimed. Both leave the Machine where it is. */
  async reclaim({ metadata, spec }) {
    this.#workload?.kubelet.powerOff(spec.infrastructureRef.name);
    const status = {
      conditions: [condition('InfrastructureReady', 'False', 'InstanceTerminated')],
      deprecated: { v1beta1: { failureReason: 'UpdateError' } },
    };
    await this.#client.patch(Machines, metadata, { status }, STATUS);
  }

  /** Adopts whatever matches and has no controller, and deletes what is over its replicas. */
  async #scale(set, machines) {
    const selector = Object.entries(set.spec.selector.matchLabels);
    const matching = machines.filter(
      ({ metadata }) =>
        !metadata.deletionTimestamp && selector.every(([key, value]) => metadata.labels[key] === value),
    );
    for (const { metadata } of matching.filter((machine) => !controllerOf(machine)))
      await this.#client.patch(Machines, metadata, { metadata: { ownerReferences: [controlledBy(set)] } });
    const own = matching.filter((machine) => controllerOf(machine)?.uid === set.metadata.uid);
    for (const { metadata } of own.slice(set.spec.replicas)) await this.#client.delete(Machines, metadata);
  }

  async #reconcile(machine) {
    const client = this.#client;
    const { metadata, spec, status } = machine;
    const { namespace } = metadata;
    const clones = [
      [AwsMachines, { namespace, name: spec.infrastructureRef.name }],
      [Configs, { namespace, name: spec.bootstrap.configRef?.name ?? metadata.name }],
    ];
    if (metadata.deletionTimestamp) {
      if (this.drainsForever && !(SKIPS_DRAIN in (metadata.annotations ?? {}))) return;
      this.#workload?.kubelet.powerOff(spec.infrastructureRef.name);
      for (const [type, ref] of clones) await client.delete(type, ref);
      await this.#workload?.client.delete(Nodes, { name: spec.infrastructureRef.name });
      return client.patch(Machines, metadata, { metadata: { finalizers: null } });
    }
    if (status?.nodeRef || status?.deprecated) return;
    if (spec.providerID) return this.#welcome(machine);
    if (!metadata.finalizers)
      return client.patch(Machines, metadata, { metadata: { finalizers: [FINALIZER] } });

    const owned = { metadata: { ownerReferences: [controlledBy(machine)] } };
    const [awsMachine, config] = await Promise.all(
      clones.map(([type, ref]) => client.patch(type, ref, owned)),
    );
    const { fate } =
      this.faults.find(
        ({ instanceType, zone }) =>
          instanceType === awsMachine.spec.instanceType && zone === spec.failureDomain,
      ) ?? {};
    if (fate === 'hangs') return;
    if (fate === 'getsNoBootData') {
      const conditions = [condition('BootstrapConfigReady', 'False', 'NotReady')];
      return status ? undefined : client.patch(Machines, metadata, { status: { conditions } }, STATUS);
    }
    if (fate === 'fails') {
      const v1beta1 = { failureReason: 'CreateError', failureMessage: 'InsufficientInstanceCapacity' };
      return client.patch(Machines, metadata, { status: { deprecated: { v1beta1 } } }, STATUS);
    }
    const booted = machineOf(awsMachine, config);
    await client.patch(Machines, metadata, { spec: { providerID: booted.providerId } });
    if (fate !== 'neverJoins') this.#workload?.kubelet.powerOn(booted);
  }

  async #welcome({ metadata, spec }) {
    const { name } = spec.infrastructureRef;
    const node = await this.#workload?.client.get(Nodes, { name });
    if (!node || this.holdsTaint) return;
    await this.#workload.client.patch(
      Nodes,
      { name },
      {
        metadata: { resourceVersion: node.metadata.resourceVersion },
        spec: { taints: node.spec.taints?.filter(({ key }) => key !== UNINITIALIZED.key) },
      },
    );
    await this.#client.patch(Machines, metadata, { status: { phase: 'Running', nodeRef: { name } } }, STATUS);
  }
}
