// Cluster API's MachineDeployment, MachineSet and MachinePool controllers, on an API server in memory. The rules are
// those of kubernetes-sigs/cluster-api: core/reconcilers/machinedeployment, machineset/machineset_controller.go
// (syncReplicas) and machineset/machineset_deletion_order.go. A pool acts as CAPZ's does (azure/scope/machinepool.go).
import { digest } from '../../../lib/model/digest.ts';
import { ClusterApiGroupProvider } from '../../../lib/providers/cluster-api/groups/provider.ts';
import { SECOND } from '../../../lib/runtime/clock.ts';
import { createLogger } from '../../../lib/runtime/logger.ts';

const CAPI = 'cluster.x-k8s.io';
const INFRASTRUCTURE = `infrastructure.${CAPI}`;
export const MIN = `${CAPI}/cluster-api-autoscaler-node-group-min-size`;
export const MAX = `${CAPI}/cluster-api-autoscaler-node-group-max-size`;
export const DELETE_MACHINE = `${CAPI}/delete-machine`;
const SET = `${CAPI}/set-name`;
const LABELS = { MachineDeployment: `${CAPI}/deployment-name`, MachinePool: `${CAPI}/pool-name` };

export const groupClass = (spec = {}) => ({
  apiVersion: 'updraft.dev/v1',
  kind: 'ClusterAPIGroupNodeClass',
  metadata: { name: 'prod' },
  spec: { cluster: { name: 'prod', namespace: 'fleet' }, ...spec },
});
export const nodeClassRef = { kind: 'ClusterAPIGroupNodeClass', name: 'prod' };

export const capiCluster = (spec = {}) => ({
  kind: 'Cluster',
  metadata: { name: 'prod', namespace: 'fleet' },
  spec,
});

/** A group, with its infrastructure object and that one's CRD. `node` is what its kubelets register with. */
export function group(name, options = {}) {
  const {
    kind = 'MachineDeployment',
    replicas = 0,
    min = 0,
    max = 10,
    cpu = 4,
    labels,
    annotations,
  } = options;
  const { zone = 'a', node = {}, machine = {}, template = {} } = options;
  const isPool = kind === 'MachinePool';
  const { infrastructure = isPool ? 'DevMachinePool' : 'DevMachineTemplate' } = options;
  const capacity = { cpu: String(cpu), memory: `${4 * cpu}Gi` };
  const { status = { capacity, ...(isPool && { infrastructureMachineKind: 'DevMachine' }) } } = options;
  const infrastructureRef = { apiGroup: INFRASTRUCTURE, kind: infrastructure, name };
  return [
    {
      kind: 'CustomResourceDefinition',
      metadata: {
        name: `${infrastructure.toLowerCase()}s.${INFRASTRUCTURE}`,
        labels: { [`${CAPI}/v1beta2`]: 'v1beta2' },
      },
    },
    {
      kind: infrastructure,
      metadata: { name, namespace: 'fleet' },
      spec: { template: isPool ? machine : { spec: machine } },
      status,
      node: {
        capacity: { pods: '110', ...capacity, ...node.capacity },
        labels: node.labels,
        taints: node.taints,
      },
    },
    {
      kind,
      metadata: {
        name,
        namespace: 'fleet',
        labels,
        annotations: { [MIN]: String(min), [MAX]: String(max), ...annotations },
      },
      spec: {
        clusterName: 'prod',
        replicas,
        template: {
          spec: { version: 'v1.34.3', failureDomain: zone || undefined, infrastructureRef, ...template },
        },
      },
    },
  ];
}

export function groupProvider(client, clock, clusterName = 'ours') {
  const logger = createLogger('silent');
  return new ClusterApiGroupProvider({ clusterName, clock, logger, client, objects: client, warn() {} });
}

const isLive = ({ metadata }) => !metadata.deletionTimestamp;

/** Of those that are equal, the oldest goes first, which is the likeliest to be busy. */
function deletionPriority({ metadata, status }) {
  if (metadata.deletionTimestamp) return 100;
  if (metadata.annotations?.[DELETE_MACHINE] !== undefined) return 75;
  return status.nodeRef ? 0 : 50;
}

export class GroupControllers {
  /** The names of all the Machines that were ever made. */
  made = [];
  /** For each Machine that was deleted, the pods that were on its node at that moment. */
  ended = new Map();
  /**
   * By group: `fails` reports a failure, `hangs` never gets an instance, `never-joins` no Node, and `blocked` no Machine.
   * With `late-id` a Machine has no provider id until it has joined, and `odd-version` is a kubelet such as v1.34.3-eks.
   */
  faults = new Map();
  /** A rollout surges one Machine, and then stands still while this is set. */
  holdsRollouts = false;
  #api;
  #after;
  #isDue = false;

  /** `after` runs its action after a delay. */
  constructor(api, after) {
    this.#api = api;
    this.#after = after;
    for (const kind of [...Object.keys(LABELS), 'Machine', 'Cluster']) api.onChange(kind, () => this.wake());
    api.onChange(
      'Machine',
      (now, before) => now && before && isLive(before) && !isLive(now) && this.#end(now),
    );
    this.wake();
  }

  wake() {
    if (this.#isDue) return;
    this.#isDue = true;
    this.#after(SECOND, () => {
      this.#isDue = false;
      if (this.#api.find('Cluster', 'prod')?.spec.paused) return;
      for (const kind of Object.keys(LABELS)) for (const each of this.#api.all(kind)) this.#reconcile(each);
    });
  }

  machinesOf(name) {
    return this.#api
      .all('Machine')
      .filter(({ metadata }) => Object.values(LABELS).some((key) => metadata.labels[key] === name));
  }

  #reconcile(owner) {
    const { kind, metadata, spec } = owner;
    if (spec.paused) return;
    const set = kind === 'MachinePool' ? undefined : `${metadata.name}-${digest(spec.template)}`;
    const machines = this.machinesOf(metadata.name);
    const [current, old] = [true, false].map((is) =>
      machines.filter((each) => (each.metadata.labels[SET] === set) === is),
    );
    // core/reconcilers/machine/machine_controller_status.go: an odd kubelet version counts as Updating.
    const isOdd = this.faults.get(metadata.name) === 'odd-version';
    for (const machine of machines) {
      const reason = old.includes(machine) ? 'NotUpToDate' : isOdd && machine.status.nodeRef && 'Updating';
      if (reason && machine.status.conditions?.[0].reason !== reason)
        this.#api.edit('Machine', machine.metadata.name, {
          status: { conditions: [{ type: 'UpToDate', status: 'False', reason }] },
        });
    }
    const status = {
      observedGeneration: metadata.generation,
      conditions: [{ type: 'RollingOut', status: old.length > 0 || isOdd ? 'True' : 'False' }],
    };
    if (JSON.stringify(status) !== JSON.stringify(owner.status))
      this.#api.edit(kind, metadata.name, { status });

    // With maxSurge 1 and maxUnavailable 0. A Machine that is being deleted still counts in its set.
    const wanted = old.length > 0 ? Math.min(spec.replicas, spec.replicas + 1 - old.length) : spec.replicas;
    const missing = this.faults.get(metadata.name) === 'blocked' ? 0 : wanted - current.length;
    for (let count = 0; count < missing; count++) this.#make(owner, set);
    this.#delete(current, current.length - Math.max(wanted, old.length > 0 ? current.length : 0));
    const available = machines.filter((each) => each.status.nodeRef).length;
    if (!this.holdsRollouts) this.#delete(old, available - spec.replicas);
  }

  #delete(machines, count) {
    const ranked = machines.toSorted((a, b) => deletionPriority(b) - deletionPriority(a));
    for (const { metadata } of ranked.slice(0, Math.max(0, count)).filter(isLive))
      this.#api.remove('Machine', metadata.name);
  }

  #make({ kind, metadata: owner, spec: { template } }, set) {
    const api = this.#api;
    const name = `${owner.name}-${this.made.length}`;
    const { infrastructureRef, failureDomain } = template.spec;
    const { node } = api.find(infrastructureRef.kind, infrastructureRef.name);
    const fault = this.faults.get(owner.name);
    const providerID = `dev:///${name}`;
    const labels = { [`${CAPI}/cluster-name`]: 'prod', [LABELS[kind]]: owner.name, [SET]: set };
    this.made.push(name);
    api.put({
      kind: 'Machine',
      metadata: { name, namespace: 'fleet', labels, finalizers: ['machine.cluster.x-k8s.io'] },
      spec: { infrastructureRef },
      status: { phase: 'Provisioning' },
    });
    const later = (delay, action) =>
      this.#after(delay, () => api.find('Machine', name) && isLive(api.find('Machine', name)) && action());
    if (fault === 'fails')
      later(5 * SECOND, () => api.edit('Machine', name, { status: { phase: 'Failed' } }));
    if (fault === 'fails' || fault === 'hangs') return;
    later((fault === 'late-id' ? 30 : 5) * SECOND, () => api.edit('Machine', name, { spec: { providerID } }));
    if (fault === 'never-joins') return;
    later(30 * SECOND, () => {
      const own = { 'kubernetes.io/hostname': name, 'topology.kubernetes.io/zone': failureDomain ?? 'any' };
      api.put({
        kind: 'Node',
        metadata: { name, labels: { ...own, ...node.labels } },
        spec: { providerID, taints: node.taints },
        status: {
          capacity: node.capacity,
          allocatable: node.capacity,
          conditions: [{ type: 'Ready', status: 'True' }],
        },
      });
      api.edit('Machine', name, { status: { phase: 'Running', nodeRef: { name } } });
    });
  }

  /** Cordons and drains the node, ends the instance, and deletes the Node with no wait for its finalizers. */
  #end({ metadata: { name } }) {
    const api = this.#api;
    const pods = () =>
      api.all('Pod').filter((pod) => pod.spec.nodeName === name && pod.metadata.labels?.app && isLive(pod));
    this.ended.set(
      name,
      pods().map(({ metadata }) => metadata.name),
    );
    this.#after(0, () => {
      if (api.find('Node', name)) api.edit('Node', name, { spec: { unschedulable: true } });
      for (const { metadata } of pods()) api.remove('Pod', metadata.name);
    });
    this.#after(40 * SECOND, () => {
      if (api.find('Node', name)) api.remove('Node', name);
      api.edit('Machine', name, { metadata: { finalizers: [] } });
    });
  }
}
