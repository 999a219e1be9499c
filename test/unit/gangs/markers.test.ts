import { afterEach, describe, expect, test } from 'vitest';
import { podRecord } from '../../../lib/model/pod-record.ts';
import { MINUTE, SECOND } from '../../../lib/runtime/clock.ts';
import {
  gangWorld,
  jobSet,
  kubeflowJob,
  leaderWorkerSet,
  range,
  template,
  volcanoJob,
  ZONE,
} from './projects.ts';

let world;
afterEach(() => world?.stop());

const TOPOLOGY = 'updraft.dev/gang-topology';
const group = (apiVersion, spec, kind = 'PodGroup') =>
  world.create({ apiVersion, kind, metadata: { name: 'train' }, spec });
const plain = (from) => (index) => world.addPod(`train-${index}`, from, { kind: 'Job', name: 'train' });
const one = (add, type) => (index) => add(type, [index]);

/** Each writes the object of a gang of four, and returns what creates the member with an index. */
const POD_GROUPS = {
  'a Volcano PodGroup'(annotations) {
    group('scheduling.volcano.sh/v1beta1', { minMember: 4 });
    return plain(template({ annotations: { ...annotations, 'scheduling.k8s.io/group-name': 'train' } }));
  },
  'a scheduler-plugins PodGroup'(annotations) {
    group('scheduling.x-k8s.io/v1alpha1', { minMember: 4, scheduleTimeoutSeconds: 60 });
    return plain(template({ annotations, labels: { 'scheduling.x-k8s.io/pod-group': 'train' } }));
  },
  'a PodGroup of Kubernetes 1.36'(annotations) {
    group('scheduling.k8s.io/v1alpha2', { schedulingPolicy: { gang: { minCount: 4 } } });
    return plain(template({ annotations, schedulingGroup: { podGroupName: 'train' } }));
  },
  'a Workload of Kubernetes 1.35'(annotations) {
    group(
      'scheduling.k8s.io/v1alpha1',
      { podGroups: [{ name: 'all', policy: { gang: { minCount: 4 } } }] },
      'Workload',
    );
    return plain(template({ annotations, workloadRef: { name: 'train', podGroup: 'all' } }));
  },
};
const kueueMember = (annotations, spec = {}) =>
  template({
    labels: { 'kueue.x-k8s.io/pod-group-name': 'train' },
    annotations: { ...annotations, 'kueue.x-k8s.io/pod-group-total-count': '4' },
    ...spec,
  });
const MARKERS = {
  ...POD_GROUPS,
  "Kueue's pod group": (annotations) => plain(kueueMember(annotations)),
  'a JobSet'(annotations) {
    const add = jobSet(world, { node: { pods: 4, from: template({ annotations }) } });
    return (index) => add('node', 0, [index]);
  },
  'a LeaderWorkerSet'(annotations) {
    const from = template({ annotations });
    const { add } = leaderWorkerSet(world, { size: 4, leader: from, worker: from });
    return (index) => add(0, index);
  },
};
const KUBEFLOW = {
  'a PyTorchJob': () => one(kubeflowJob(world, 'PyTorchJob', 'pytorchReplicaSpecs', { Worker: 4 }), 'Worker'),
  'a TFJob': () => one(kubeflowJob(world, 'TFJob', 'tfReplicaSpecs', { Worker: 4 }), 'Worker'),
  'an MPIJob': () => one(kubeflowJob(world, 'MPIJob', 'mpiReplicaSpecs', { Worker: 4 }), 'Worker'),
};

describe.each(Object.entries({ ...MARKERS, ...KUBEFLOW }))('%s', (_, start) => {
  test('gets all its nodes in the one zone that has them', async () => {
    world = await gangWorld({ stock: { a: 3 } });
    range(4).forEach(start({}));
    await world.settle();
    expect([world.placement(), world.zones()]).toEqual(['bbbb', 'bbbb']);
  });

  test('gets no node while a limit allows only some, and those that it lacks once members have finished', async () => {
    world = await gangWorld({ pool: { limits: { nodes: 3 } } });
    range(4).forEach(start({}));
    await world.live(2 * MINUTE);
    expect(world.launches()).toBe(0);
    for (const { metadata } of world.api.all('Pod').slice(2)) world.succeed(metadata.name);
    await world.settle();
    expect([world.placement(), world.zones()]).toEqual(['aa', 'aa']);
  });
});

describe.each(Object.entries(MARKERS))('%s with one member on a warm node in a sold-out zone', (_, start) => {
  test.each([
    ['gets the rest elsewhere', {}, 'abbb', 0],
    ['starts again whole, if it must be in one zone', { [TOPOLOGY]: ZONE }, 'bbbb', 1],
  ])('%s', async (_name, annotations, placement, evictions) => {
    world = await gangWorld({ warm: 1, stock: { a: 1 } });
    const add = start(annotations);
    range(4).forEach(add);
    await world.settle();
    if (world.api.all('Pod').length < 4) add(0);
    await world.settle();
    expect([world.placement(), world.evictions().length]).toEqual([placement, evictions]);
  });
});

test.each(Object.entries(POD_GROUPS))(
  '%s that has too few pods gets nothing until the last is there',
  async (_, start) => {
    world = await gangWorld();
    const add = start({});
    range(3).forEach(add);
    await world.live(5 * MINUTE);
    expect(world.launches()).toBe(0);
    expect(world.told('Pod', 'NoNodePlanned').at(-1)).toMatch(/has 3 of its 4 pods/);
    add(3);
    await world.settle();
    expect(world.placement()).toBe('aaaa');
  },
);

// kubernetes-sigs/kueue: pkg/controller/jobs/pod/pod_controller.go lifts the gates one pod at a time.
test("Kueue's pod group gets nothing while a gate remains", async () => {
  world = await gangWorld();
  range(4).forEach(plain(kueueMember({}, { schedulingGates: [{ name: 'kueue.x-k8s.io/admission' }] })));
  const admit = (index) => world.api.edit('Pod', `train-${index}`, { spec: { schedulingGates: null } });
  range(3).forEach(admit);
  await world.live(5 * MINUTE);
  expect(world.launches()).toBe(0);
  admit(3);
  await world.settle();
  expect(world.placement()).toBe('aaaa');
});

// volcano-sh/volcano: TaskSchedulingReason in pkg/scheduler/api/job_info.go.
test('a member that Volcano calls Schedulable needs a node like the others', () => {
  const conditions = [{ type: 'PodScheduled', status: 'False', reason: 'Schedulable' }];
  expect(podRecord({ ...template(), status: { conditions } }).state).toBe('unschedulable');
});

describe('each group of one template is a gang', () => {
  test.each([
    ['in a LeaderWorkerSet', template()],
    [
      "in one that has Updraft's label",
      template({ labels: { 'updraft.dev/gang': 'serve' }, annotations: { 'updraft.dev/gang-size': '2' } }),
    ],
  ])('%s', async (_, from) => {
    world = await gangWorld({ stock: { a: 2, b: 2 } });
    const set = leaderWorkerSet(world, { size: 2, replicas: 2, leader: from, worker: from });
    set.leaders();
    set.workers();
    await world.live(5 * MINUTE);
    expect(['aabb', 'bbaa']).toContain(world.placement());
  });

  test('in a JobSet', async () => {
    world = await gangWorld({ pool: { limits: { nodes: 3 } } });
    const add = jobSet(world, { node: { pods: 2, replicas: 2 } });
    add('node', 0);
    add('node', 1);
    await world.settle();
    expect([world.placement(), world.zones()]).toEqual(['aa--', 'aa']);
  });

  // kubeflow/trainer: pkg/runtime/framework/plugins/coscheduling names the PodGroup after the TrainJob.
  test("unless a TrainJob's PodGroup joins the Jobs", async () => {
    world = await gangWorld({ pool: { limits: { nodes: 3 } } });
    const from = template({ labels: { 'scheduling.x-k8s.io/pod-group': 'train' } });
    const add = jobSet(world, { launcher: { pods: 1, from }, node: { pods: 3, from } });
    group('scheduling.x-k8s.io/v1alpha1', { minMember: 4 });
    add('launcher');
    add('node');
    await world.live(2 * MINUTE);
    expect(world.launches()).toBe(0);
  });
});

describe('a topology key', () => {
  const start = (annotations) => range(4).forEach(MARKERS['a JobSet'](annotations));

  test.each([
    ['that is not given lets a gang span zones when no zone has enough', {}, 'aabb'],
    ['of the zone does not', { [TOPOLOGY]: ZONE }, ''],
    ['may be another label', { [TOPOLOGY]: 'node.kubernetes.io/instance-type' }, ''],
    ['may be none', { [TOPOLOGY]: 'none' }, 'aabb'],
  ])('%s', async (_, annotations, zones) => {
    world = await gangWorld({ stock: { a: 2, b: 2 } });
    start(annotations);
    await world.live(8 * MINUTE);
    expect(world.zones()).toBe(zones);
  });

  test("is taken from Kubernetes' PodGroup", async () => {
    world = await gangWorld({ stock: { a: 2, b: 2 } });
    group('scheduling.k8s.io/v1beta1', {
      schedulingPolicy: { gang: { minCount: 4 } },
      schedulingConstraints: { topology: [{ key: ZONE }] },
    });
    range(4).forEach(plain(template({ schedulingGroup: { podGroupName: 'train' } })));
    await world.live(8 * MINUTE);
    expect(world.zones()).toBe('');
  });

  test('that no pool has is refused', async () => {
    world = await gangWorld();
    start({ [TOPOLOGY]: 'example.com/rack' });
    await world.settle();
    expect(world.launches()).toBe(0);
    expect(world.told('Pod', 'NoNodePlanned').at(-1)).toMatch(
      /"example.com\/rack", but no pool gives its nodes that label/,
    );
  });
});

describe('a workload that needs no gang', () => {
  const limited = async () => (world = await gangWorld({ pool: { limits: { nodes: 3 } } }));

  test('gets what there is if it is elastic, its master first', async () => {
    await limited();
    const add = kubeflowJob(
      world,
      'PyTorchJob',
      'pytorchReplicaSpecs',
      { Worker: 5, Master: 1 },
      { elasticPolicy: { minReplicas: 2, maxReplicas: 6 } },
    );
    add('Worker');
    add('Master');
    await world.settle();
    expect([world.zones(), world.zoneOf('train-master-0')]).toEqual(['aaa', 'a']);
  });

  test('keeps its minimum when the cloud runs out of the rest', async () => {
    world = await gangWorld({ stock: { a: 3, b: 0 } });
    await volcanoJob(world, 6, 2)();
    await world.live(5 * MINUTE);
    expect(world.placement().replaceAll('-', '')).toBe('aaa');
  });

  test.each([
    ['its pods take turns at more completions', { completions: 100 }],
    ['gang-size says so', { from: template({ annotations: { 'updraft.dev/gang-size': '1' } }) }],
  ])('gets what there is if %s', async (_, job) => {
    await limited();
    jobSet(world, { node: { pods: 5, ...job } })('node');
    await world.settle();
    expect(world.zones()).toBe('aaa');
  });

  test('is spread over zones if it asks for that', async () => {
    world = await gangWorld();
    const labelSelector = { matchLabels: { tier: 'x' } };
    const from = template({
      labels: { tier: 'x' },
      topologySpreadConstraints: [
        { topologyKey: ZONE, maxSkew: 1, whenUnsatisfiable: 'DoNotSchedule', labelSelector },
      ],
    });
    jobSet(world, { node: { pods: 4, from } })('node');
    await world.settle();
    expect([world.zones(), world.placement().includes('-')]).toEqual(['aabb', false]);
  });
});

describe('a serving LeaderWorkerSet', () => {
  async function serving(pool) {
    world = await gangWorld({ pool, stock: { a: 0 } });
    const set = leaderWorkerSet(world, { size: 2 });
    set.leaders();
    set.workers();
    await world.settle();
    world.cloud.refuse = () => undefined;
    return set;
  }

  test('is not restarted to save money, nor by a new leader', async () => {
    await serving({ disruption: { consolidateAfter: '1s' } });
    await world.stop();
    await world.start();
    await world.live(60 * MINUTE);
    expect([world.placement(), world.evictions()]).toEqual(['bb', []]);
  });

  test('has its drifted nodes rolled', async () => {
    const set = await serving({});
    const before = world.nodes();
    world.api.edit('NodePool', 'default', { spec: { template: { metadata: { labels: { team: 'ml' } } } } });
    for (let step = 0; step < 120; step++) {
      await world.live(2 * SECOND);
      for (const [index, name] of ['serve-0', 'serve-0-1'].entries())
        if (!world.api.find('Pod', name)) set.add(0, index);
    }
    expect([world.placement(), world.zones()]).toEqual(['bb', 'bb']);
    expect(world.nodes().filter((name) => before.includes(name))).toEqual([]);
  });
});

test("a cluster with no gangs is asked for Volcano's PodGroups alone", async () => {
  world = await gangWorld({ warm: 1 });
  const ours = [...world.asked].filter((kind) => !kind.includes('autoscaling'));
  expect(ours).toEqual(['PodGroup.scheduling.volcano.sh/v1beta1']);
});
