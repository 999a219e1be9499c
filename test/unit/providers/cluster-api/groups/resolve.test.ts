// The annotations are those of kubernetes/autoscaler, cluster-autoscaler/cloudprovider/clusterapi/README.md.
import { describe, expect, test } from 'vitest';
import { ClusterApiGroupNodeClasses } from '../../../../../lib/api/cluster-api-group-node-class.ts';
import { NodePools } from '../../../../../lib/api/node-pool.ts';
import { poolShapes } from '../../../../../lib/capacity/pool-shapes.ts';
import { classFinding } from '../../../../../lib/decisions/statuses.ts';
import { installedApi } from '../../../../../lib/replay/virtual/worker.ts';
import { MINUTE } from '../../../../../lib/runtime/clock.ts';
import {
  capiCluster,
  group,
  groupClass,
  GroupControllers,
  groupProvider,
  MAX,
  MIN,
} from '../../../../fakes/cluster-api/groups.ts';
import { FakeClock } from '../../../../support/fake-clock.ts';
import { groupPool } from '../../../../support/virtual/groups.ts';

const GI = 2 ** 30;
const sized = (given) =>
  Object.fromEntries(
    Object.entries(given).map(([key, value]) => [`capacity.cluster-autoscaler.kubernetes.io/${key}`, value]),
  );
const definition = (name) => ({
  kind: 'CustomResourceDefinition',
  metadata: { name, labels: { 'cluster.x-k8s.io/v1beta2': 'v1beta2' } },
});

async function resolved(manifests, spec = {}, change = (_api, _clock) => {}) {
  const clock = new FakeClock();
  const api = installedApi(clock);
  for (const each of [capiCluster(), ...manifests.flat()]) api.put(each);
  new GroupControllers(api, (delay, action) => clock.after(delay, action)).wake();
  await clock.advance(MINUTE);
  change(api, clock);
  return groupProvider(api, clock).resolve(
    ClusterApiGroupNodeClasses.schema.parse(groupClass(spec)),
    undefined,
  );
}
const typeOf = async (...args) => (await resolved(...args)).instanceTypes[0];

describe('the size of a group with no node', () => {
  test("is the template's status, unless the annotations say otherwise", async () => {
    const status = { capacity: { cpu: '4', memory: '16Gi' }, nodeInfo: { architecture: 'arm64' } };
    const annotations = sized({
      memory: '8Gi',
      maxPods: '30',
      'ephemeral-disk': '50Gi',
      'gpu-count': '2',
      'gpu-type': 'amd.com/gpu',
      labels: 'a=b, c=',
      taints: 'x=y:NoExecute,z:NoSchedule',
    });
    const type = await typeOf([group('workers', { status, annotations })]);
    expect(type.capacity).toEqual({
      cpu: 4000,
      memory: 8 * GI,
      pods: 30,
      'ephemeral-storage': 50 * GI,
      'amd.com/gpu': 2,
    });
    expect(type.labels).toMatchObject({ 'kubernetes.io/arch': 'arm64', a: 'b', c: '' });
    expect(type.group.taints).toEqual([
      { key: 'x', value: 'y', effect: 'NoExecute' },
      { key: 'z', effect: 'NoSchedule' },
    ]);
  });

  test("has kubeadm's labels and taints, and only those of the Machine's labels that reach a Node", async () => {
    const configRef = { apiGroup: 'bootstrap.cluster.x-k8s.io', kind: 'KubeadmConfigTemplate', name: 'boot' };
    const nodeRegistration = {
      taints: [{ key: 'db', effect: 'NoSchedule' }],
      kubeletExtraArgs: [
        { name: 'node-labels', value: 'tier=db,id={{ ds.id }}' },
        { name: 'max-pods', value: '50' },
      ],
    };
    const boot = {
      kind: configRef.kind,
      metadata: { name: 'boot' },
      spec: { template: { spec: { joinConfiguration: { nodeRegistration } } } },
    };
    const labels = { 'node-role.kubernetes.io/db': '', own: 'x' };
    const type = await typeOf(
      [
        group('db', { template: { bootstrap: { configRef } } }),
        boot,
        definition('kubeadmconfigtemplates.bootstrap.cluster.x-k8s.io'),
      ],
      {},
      (api) => api.edit('MachineDeployment', 'db', { spec: { template: { metadata: { labels } } } }),
    );
    expect(['tier', 'node-role.kubernetes.io/db', 'own', 'id'].map((key) => type.labels[key])).toEqual([
      'db',
      '',
      undefined,
      undefined,
    ]);
    expect([type.capacity.pods, type.group.taints]).toEqual([50, nodeRegistration.taints]);
  });

  test("is the cloud's for an AWS template that reports none, and so is its price", async () => {
    const cluster = { ...capiCluster(), status: { failureDomains: [{ name: 'us-east-1a' }] } };
    const aws = { infrastructure: 'AWSMachineTemplate', status: {}, zone: 'us-east-1a' };
    const { instanceTypes } = await resolved([
      cluster,
      group('a', { ...aws, machine: { instanceType: 'm6i.xlarge' } }),
      group('b', { ...aws, machine: { instanceType: 'm6i.xlarge', spotMarketOptions: {} } }),
    ]);
    expect(instanceTypes).toMatchObject([
      {
        name: 'm6i.xlarge',
        variant: 'a',
        capacity: { cpu: 4000, pods: 110 },
        offerings: [{ zone: 'us-east-1a', capacityType: 'on-demand', price: 0.192 }],
      },
      { name: 'm6i.xlarge', variant: 'b', offerings: [{ capacityType: 'spot' }] },
    ]);
  });
});

test('a group that only its nodes describe has what they share, and keeps one', async () => {
  const node = { labels: { team: 'a', given: 'x' }, taints: [{ key: 'team', effect: 'NoSchedule' }] };
  const type = await typeOf([group('workers', { replicas: 2, status: {}, node })], {}, (api) =>
    api.edit('Node', 'workers-0', {
      metadata: { labels: { debug: 'on' }, annotations: { 'updraft.dev/added-labels': 'given' } },
      spec: { taints: [...node.taints, { key: 'broken', effect: 'NoSchedule' }] },
    }),
  );
  expect(['team', 'debug', 'given', 'kubernetes.io/hostname'].map((key) => type.labels[key])).toEqual([
    'a',
    undefined,
    undefined,
    undefined,
  ]);
  expect(type).toMatchObject({ capacity: { cpu: 4000 }, group: { minimum: 1, taints: node.taints } });
});

const topology = (entry) =>
  capiCluster({ topology: { workers: { machineDeployments: [{ name: 'md-0', ...entry }] } } });
const ofTopology = group('workers', { labels: { 'topology.cluster.x-k8s.io/deployment-name': 'md-0' } });

test.each([
  ["is sized by its Cluster's topology", [topology({ replicas: 0 }), ofTopology]],
  ['another autoscaler', [group('workers', { annotations: { 'cluster.x-k8s.io/replicas-managed-by': '' } })]],
  ['Karpenter', [group('workers', { labels: { 'node.cluster.x-k8s.io/karpenter-member': '' } })]],
  ['no status.infrastructureMachineKind', [group('workers', { kind: 'MachinePool', status: {} })]],
  // kubernetes-sigs/cluster-api-provider-aws has no use of the delete-machine annotation.
  [
    'AWSMachinePool is not known to honor',
    [group('workers', { kind: 'MachinePool', infrastructure: 'AWSMachinePool' })],
  ],
  ['cannot be read: metadata.labels', [group('workers', { labels: { tier: 1 } })]],
  ['has no known size', [group('workers', { status: {} })]],
  ['give whole numbers', [group('workers', { min: 3, max: 2 })]],
  ['give whole numbers', [group('workers', { max: 'ten' })]],
  [
    'bad capacity.cluster-autoscaler.kubernetes.io/memory',
    [group('workers', { annotations: sized({ memory: '16 GB' }) })],
  ],
  ['"a=b" is not key=value:Effect', [group('workers', { annotations: sized({ taints: 'a=b' }) })]],
  ['that Updraft did not write', [group('workers', { annotations: { 'updraft.dev/scaling': '{' } })]],
  [
    'no MachineDeployment or MachinePool',
    [group('workers', { annotations: { [MIN]: undefined, [MAX]: undefined } })],
  ],
])('a group is refused with "%s"', async (reason, manifests) => {
  const state = { ...(await resolved(manifests)), kind: 'ready' };
  expect(classFinding(state)).toMatchObject({ holds: false, message: expect.stringContaining(reason) });
});

test("a topology's group with no replicas is scaled, and a refused one does not stop it", async () => {
  const { instanceTypes, notes } = await resolved([topology({}), ofTopology, group('odd', { status: {} })]);
  expect([instanceTypes.map(({ variant }) => variant), notes.length]).toEqual([['workers'], 1]);
});

test.each([
  [0, 0],
  [10 * MINUTE, 1],
])('a cluster autoscaler that was seen %i ms ago leaves %i groups', async (ago, count) => {
  const { instanceTypes } = await resolved([group('workers')], {}, (api, clock) =>
    api.put({
      kind: 'Lease',
      metadata: { name: 'cluster-autoscaler', namespace: 'kube-system' },
      spec: { holderIdentity: 'one', renewTime: new Date(clock.now() - ago).toISOString() },
    }),
  );
  expect(instanceTypes).toHaveLength(count);
});

test('a selector picks groups that have no bounds', async () => {
  const bare = group('picked', {
    labels: { pool: 'workers' },
    annotations: { [MIN]: undefined, [MAX]: undefined },
  });
  const { instanceTypes } = await resolved([bare, group('other')], {
    selector: { matchLabels: { pool: 'workers' } },
  });
  expect(instanceTypes.map(({ group: { name, minimum, maximum } }) => [name, minimum, maximum])).toEqual([
    ['picked', 0, undefined],
  ]);
});

// kubernetes-sigs/cluster-api, core/reconcilers/machineset/machineset_preflight.go.
test.each([
  ['v1.34.3', undefined, 'ControlPlaneIsStable'],
  ['v1.35.0', undefined, 'KubeadmVersionSkew'],
  ['v1.35.0', 'KubeadmVersionSkew', undefined],
  ['v1.34.3', 'All', undefined],
])(
  'with the control plane at %s of v1.35.0 and %s skipped, launches wait for %s',
  async (version, skipped, check) => {
    const controlPlaneRef = {
      apiGroup: 'controlplane.cluster.x-k8s.io',
      kind: 'KubeadmControlPlane',
      name: 'prod',
    };
    const configRef = { apiGroup: 'bootstrap.cluster.x-k8s.io', kind: 'KubeadmConfigTemplate', name: 'boot' };
    const annotations = { 'machineset.cluster.x-k8s.io/skip-preflight-checks': skipped };
    const type = await typeOf([
      capiCluster({ controlPlaneRef }),
      definition('kubeadmcontrolplanes.controlplane.cluster.x-k8s.io'),
      {
        kind: controlPlaneRef.kind,
        metadata: { name: 'prod' },
        spec: { version: 'v1.35.0' },
        status: { version },
      },
      group('workers', { annotations, template: { bootstrap: { configRef } } }),
    ]);
    expect(/preflight check (\w+)/.exec(type.offerings[0].withheld ?? '')?.[1]).toBe(check);
  },
);

test("a pool's taints and labels keep out the groups that cannot have them, and an unknown zone is no label", async () => {
  const annotations = sized({ taints: 'team=a:NoSchedule,cni:NoSchedule' });
  const types = await resolved([
    group('fits', { annotations, zone: '' }),
    group('open'),
    group('theirs', { annotations: { ...annotations, ...sized({ labels: 'team=b' }) } }),
  ]);
  const taints = [{ key: 'team', value: 'a', effect: 'NoSchedule' }];
  const pool = groupPool({
    taints,
    labels: { team: 'a' },
    startupTaints: [{ key: 'cni', effect: 'NoSchedule' }],
  });
  const { shapes, excluded } = poolShapes(NodePools.schema.parse(pool), types, []);
  expect(shapes).toMatchObject([{ variant: 'fits', taints }]);
  expect(shapes[0].labels).not.toHaveProperty(['topology.kubernetes.io/zone']);
  expect(excluded.map(({ reason }) => reason)).toEqual([
    expect.stringContaining("group open does not boot with the pool's taint"),
    'group theirs has the label team=b, and the pool wants a',
  ]);
});
