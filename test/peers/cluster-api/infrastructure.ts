// A small infrastructure provider that keeps Cluster API's contract, under the kinds of the shipped example:
// https://cluster-api.sigs.k8s.io/developer/providers/contracts/infra-machine
import { setTimeout as pause } from 'node:timers/promises';
import { parse } from 'yaml';
import { Nodes, Pods, Secrets } from '../../../lib/kube/builtin-types.ts';
import { isConflict, isNotFound } from '../../../lib/kube/errors.ts';
import { machineOf } from '../../fakes/cluster-api/boot.ts';
import { AwsMachines, Machines } from '../../fakes/cluster-api/definitions.ts';
import { AwsPools, CLUSTER_NAME, MachinePools } from './cluster.ts';

const STATUS = { subresource: 'status' };
const POOL_NAME = 'cluster.x-k8s.io/pool-name';

/** Machines of the simulated kubelet, which learn all but their size and zone from the cloud-init data. */
export function simulatedCloud({ kubelet }) {
  return {
    start(awsMachine, { zone, userData, bootDelay }) {
      const { write_files: files, runcmd } = parse(userData);
      const join = files.find(({ path }) => path.endsWith('kubeadm-join-config.yaml'));
      const spec = { joinConfiguration: parse(join.content), files, preKubeadmCommands: runcmd };
      const machine = machineOf(awsMachine, { spec });
      // A cloud controller manager sets these.
      Object.assign(machine.bootData.labels, {
        'node.kubernetes.io/instance-type': awsMachine.spec.instanceType,
        'topology.kubernetes.io/zone': zone,
      });
      kubelet.powerOn({ ...machine, bootDelay });
      return machine.providerId;
    },
    stop: ({ metadata }) => kubelet.powerOff(metadata.name),
  };
}

export class StandInInfrastructure {
  /** The name of every machine that was ever started. */
  started = [];
  /** The pods that still ran on a machine when it was stopped. */
  killed = [];
  /** While set, no machine stops, so a deleted Machine stays. */
  holdsDeletions = false;
  /** While set, no machine starts, so a rollout stays in its first step. */
  holdsLaunches = false;
  /** What an image adds to its kubelet's version, as EKS's do. */
  versionSuffix = '';
  /** At 0, a Node joins before its Machine has a provider id, as is usual on CAPZ. */
  bootDelay = 3000;
  /** Instance types that cannot be had. */
  soldOut = [];
  #joined = new Set();
  #client;
  #cloud;

  constructor(client, cloud) {
    this.#client = client;
    this.#cloud = cloud;
  }

  async run(signal) {
    while (!signal.aborted) {
      const awsMachines = await this.#client.list(AwsMachines);
      const steps = [
        ...awsMachines.map((each) => this.#reconcile(each)),
        ...(await this.#client.list(MachinePools)).map((each) => this.#scale(each, awsMachines)),
      ];
      for (const { reason } of await Promise.allSettled(steps))
        if (reason && !isConflict(reason) && !isNotFound(reason)) throw reason;
      await pause(400);
    }
  }

  /** Ends an instance behind Cluster API's back, and reports it as CAPA does. */
  async reclaim(awsMachine) {
    await this.#cloud.stop(awsMachine);
    await this.#report(awsMachine, 'False', 'InstanceTerminated');
  }

  #report({ metadata }, status, reason, rest = {}) {
    const conditions = [{ type: 'Ready', status, reason, lastTransitionTime: metadata.creationTimestamp }];
    return this.#client.patch(AwsMachines, metadata, { status: { conditions, ...rest } }, STATUS);
  }

  async #reconcile(awsMachine) {
    const client = this.#client;
    const { metadata, spec } = awsMachine;
    const { namespace, name } = metadata;
    if (metadata.deletionTimestamp) return this.holdsDeletions || this.#stop(awsMachine);
    const owner = metadata.ownerReferences?.find(({ kind }) => kind === 'Machine');
    if (!owner || this.#joined.has(name)) return;
    const machine = await client.get(Machines, { namespace, name: owner.name });
    if (spec.providerID) return this.#completeNode(name, machine?.spec.version);
    const poolName = metadata.labels[POOL_NAME];
    const pool = poolName && (await client.get(MachinePools, { namespace, name: poolName }));
    const secretName = (pool?.spec.template ?? machine)?.spec.bootstrap.dataSecretName;
    if (!secretName || this.holdsLaunches) return;
    if (this.soldOut.includes(spec.instanceType)) {
      const failure = { failureReason: 'CreateError', failureMessage: 'InsufficientInstanceCapacity' };
      return this.#report(awsMachine, 'False', 'InstanceProvisionFailed', failure);
    }
    await client.patch(AwsMachines, metadata, { metadata: { finalizers: ['example.com/instance'] } });
    const { data } = await client.get(Secrets, { namespace, name: secretName });
    const userData = Buffer.from(data.value, 'base64').toString();
    const zone = pool?.spec.failureDomains[0] ?? machine.spec.failureDomain;
    const providerID = await this.#cloud.start(awsMachine, { zone, userData, bootDelay: this.bootDelay });
    this.started.push(name);
    await client.patch(AwsMachines, metadata, { spec: { providerID } });
    await this.#report(awsMachine, 'True', 'Ready', { initialization: { provisioned: true } });
  }

  /** Cluster API counts no Machine as available without these, which the simulated kubelet leaves out. */
  async #completeNode(name, version) {
    const node = await this.#client.get(Nodes, { name });
    if (!node) return;
    const conditions = ['Memory', 'Disk', 'PID'].map((each) => ({
      type: `${each}Pressure`,
      status: 'False',
    }));
    const status = {
      conditions,
      ...(version && { nodeInfo: { kubeletVersion: version + this.versionSuffix } }),
    };
    await this.#client.patch(Nodes, { name }, { status }, { ...STATUS, style: 'strategic' });
    this.#joined.add(name);
  }

  /** As CAPZ's pools do, it gives up a marked Machine first, and otherwise the oldest. */
  async #scale({ metadata: { namespace, name }, spec: { replicas } }, awsMachines) {
    const client = this.#client;
    const ref = { namespace, name };
    const awsPool = await client.get(AwsPools, ref);
    if (!awsPool) return;
    const own = awsMachines.filter(({ metadata }) => metadata.labels[POOL_NAME] === name);
    const providerIDList = own.flatMap(({ spec }) => spec.providerID ?? []);
    await client.patch(AwsPools, ref, { spec: { providerIDList } });
    const status = {
      ready: true,
      replicas: providerIDList.length,
      infrastructureMachineKind: AwsMachines.kind,
    };
    await client.patch(AwsPools, ref, { status }, STATUS);

    const machines = await client.list(Machines, { labelSelector: `${POOL_NAME}=${name}` });
    const live = machines.map(({ metadata }) => metadata).filter((each) => !each.deletionTimestamp);
    if (own.length < replicas) {
      const metadata = {
        namespace,
        generateName: `${name}-`,
        labels: { ...CLUSTER_NAME, [POOL_NAME]: name },
      };
      await client.create(AwsMachines, { metadata, spec: { instanceType: awsPool.spec.instanceType } });
    } else if (live.length > replicas) {
      const marked = live.find(({ annotations }) => annotations?.['cluster.x-k8s.io/delete-machine']);
      const [oldest] = live.toSorted((a, b) => a.creationTimestamp.localeCompare(b.creationTimestamp));
      await client.delete(Machines, marked ?? oldest);
    }
  }

  async #stop(awsMachine) {
    const { metadata } = awsMachine;
    const pods = await this.#client.list(Pods, { fieldSelector: `spec.nodeName=${metadata.name}` });
    this.killed.push(...pods.map((pod) => pod.metadata.name));
    await this.#cloud.stop(awsMachine);
    await this.#client.patch(AwsMachines, metadata, { metadata: { finalizers: null } });
  }
}
