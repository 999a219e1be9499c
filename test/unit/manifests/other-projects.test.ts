import { describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { plan } from '../../../lib/planner/plan.ts';
import { capacityBuffer, namedTemplate } from '../../support/buffers.ts';
import { balloon, deployment, job, pod, podTemplate } from '../../support/builders.ts';
import { snapshotOf } from '../../support/snapshot.ts';

function read(...objects) {
  const text = stringify(objects, { aliasDuplicateObjects: false });
  const { snapshot, warnings } = snapshotOf([{ name: 'in.yaml', text }]);
  return {
    snapshot,
    pods: snapshot.pods,
    names: snapshot.pods.map(({ id }) => id.replace('default/', '')).sort(),
    warnings: warnings.filter((each) => each.startsWith('in.yaml')),
  };
}

const template = {
  spec: { containers: [{ name: 'c', image: 'x', resources: { limits: { cpu: 2, 'nvidia.com/gpu': 8 } } }] },
};
const object = (apiVersion, kind, spec) => ({
  apiVersion,
  kind,
  metadata: { name: 'train', labels: { team: 'ml' } },
  spec,
});
const jobs = (name, replicas, parallelism, rest) => ({
  name,
  replicas,
  template: { spec: { parallelism, template } },
  ...rest,
});
const jobSet = (...replicatedJobs) => object('jobset.x-k8s.io/v1alpha2', 'JobSet', { replicatedJobs });
const leaderWorkerSet = (replicas) =>
  object('leaderworkerset.x-k8s.io/v1', 'LeaderWorkerSet', {
    replicas,
    leaderWorkerTemplate: { size: 2, workerTemplate: template },
  });
const pyTorchJob = object('kubeflow.org/v1', 'PyTorchJob', {
  elasticPolicy: { minReplicas: 1, maxReplicas: 9 },
  pytorchReplicaSpecs: { Master: { template }, Worker: { replicas: 2, restartPolicy: 'Never', template } },
});
const mpiJob = object('kubeflow.org/v2beta1', 'MPIJob', {
  mpiReplicaSpecs: { Launcher: { template }, Worker: { template } },
});
const volcanoJob = object('batch.volcano.sh/v1alpha1', 'Job', {
  tasks: [{ name: 'ps', replicas: 2, template }],
});

function ownedBy({ apiVersion, kind, metadata: { name } }, child) {
  return {
    ...child,
    metadata: { ...child.metadata, ownerReferences: [{ apiVersion, kind, name, controller: true }] },
  };
}

test.each([
  ['JobSet', jobSet(jobs('w', 2, 2)), ['train-w-0-0', 'train-w-0-1', 'train-w-1-0', 'train-w-1-1']],
  [
    'LeaderWorkerSet',
    leaderWorkerSet(2),
    ['train-0-leader-0', 'train-0-worker-0', 'train-1-leader-0', 'train-1-worker-0'],
  ],
  ['PyTorchJob', pyTorchJob, ['train-master-0', 'train-worker-0', 'train-worker-1']],
  ['MPIJob', mpiJob, ['train-launcher-0', 'train-worker-0']],
  ['Volcano Job', volcanoJob, ['train-ps-0', 'train-ps-1']],
])('a %s is planned, with no warning', (_, owner, names) => {
  expect(read(owner)).toMatchObject({ names, warnings: [] });
});

test('a JobSet is planned beside a Job that waits in a queue, and that Job is named', () => {
  const queued = job('queued', 4, { cpu: 1 });
  queued.spec.suspend = true;
  const { pods, warnings } = read(jobSet(jobs('workers', 1, 4)), queued);
  expect(pods.map(({ shape }) => shape.requests['nvidia.com/gpu'] > 0)).toEqual([true, true, true, true]);
  expect(warnings).toEqual([expect.stringContaining('Job queued: is suspended')]);
});

test('Jobs that run only after others are left out, and a huge count is refused', () => {
  const later = jobs('b', 1, 1, { dependsOn: [{ name: 'a', status: 'Complete' }] });
  expect(read(jobSet(jobs('a', 1, 1), later))).toMatchObject({
    names: ['train-a-0-0'],
    warnings: [expect.stringContaining('b starts only once')],
  });
  expect(() => read(jobSet(jobs('a', 1e9, 1)))).toThrow('over the limit');
});

test.each([
  [3, 3],
  [4, 0],
])('under a PodGroup of %i, the plan places %i of three pods', (minMember, placed) => {
  const group = object('scheduling.x-k8s.io/v1alpha1', 'PodGroup', { minMember, minResources: { cpu: 3 } });
  const members = job('members', 3, { cpu: 1 }, { labels: { 'scheduling.x-k8s.io/pod-group': 'train' } });
  const { snapshot, warnings } = read(group, members);
  expect([3 - plan(snapshot).unplaced.length, warnings]).toEqual([placed, []]);
});

test("a slip in an owner's template is pointed out where it is", () => {
  const slipped = leaderWorkerSet(1);
  slipped.spec.leaderWorkerTemplate.workerTemplate = podTemplate('w', { memory: '512m' });
  expect(read(slipped).warnings).toEqual([
    expect.stringMatching(/workerTemplate\.spec\.containers\[0\].*Did you mean 512Mi/),
  ]);
});

describe('a dump counts nothing twice', () => {
  const set = jobSet(jobs('w', 2, 1));
  const first = ownedBy(set, job('train-w-0', 1, { cpu: 1 }));
  const real = (owner, labels) => ownedBy(owner, pod('real', { cpu: 1 }, { labels }));
  const ofSet = { 'leaderworkerset.sigs.k8s.io/name': 'train' };
  const leaders = ownedBy(leaderWorkerSet(1), {
    ...deployment('train', 1, { cpu: 1 }, { labels: ofSet }),
    kind: 'StatefulSet',
  });
  const leader = real(leaders, {
    ...ofSet,
    'leaderworkerset.sigs.k8s.io/group-index': '0',
    'leaderworkerset.sigs.k8s.io/worker-index': '0',
  });

  test.each([
    ['a JobSet and a Job', [set, first], ['train-w-0-0', 'train-w-1-0']],
    ['a JobSet, a Job and a pod', [set, first, real(first)], ['real', 'train-w-1-0']],
    ['a JobSet and a pod', [set, real(first)], ['real', 'train-w-1-0']],
    [
      'a LeaderWorkerSet and its StatefulSet',
      [leaderWorkerSet(1), leaders],
      ['train-0-leader-0', 'train-0-worker-0'],
    ],
    [
      'a LeaderWorkerSet and one leader',
      [leaderWorkerSet(2), leaders, leader],
      ['real', 'train-0-worker-0', 'train-1-leader-0', 'train-1-worker-0'],
    ],
    ['a PyTorchJob and a pod', [pyTorchJob, real(pyTorchJob)], ['real']],
    [
      'an MPIJob and its launcher',
      [mpiJob, ownedBy(mpiJob, job('train-launcher', 1, { cpu: 1 }))],
      ['train-launcher-0', 'train-worker-0'],
    ],
    [
      'a Volcano Job, its pod and a Job of its name',
      [volcanoJob, real(volcanoJob), job('train', 1, { cpu: 1 })],
      ['real', 'train-0'],
    ],
  ])('with %s', (_, objects, names) => expect(read(...objects).names).toEqual(names));
});

describe("an autoscaler's minimum", () => {
  const scaledObject = (spec, annotations) => ({
    apiVersion: 'keda.sh/v1alpha1',
    kind: 'ScaledObject',
    metadata: { name: 'scaler', annotations },
    spec: { scaleTargetRef: { name: 'web' }, triggers: [], ...spec },
  });
  const autoscaler = (kind, name, minReplicas) => ({
    kind: 'HorizontalPodAutoscaler',
    metadata: { name },
    spec: { scaleTargetRef: { kind, name }, minReplicas, maxReplicas: 9 },
  });

  // The rules are those of https://keda.sh/docs/latest/reference/scaledobject-spec.
  test.each([
    [1, { minReplicaCount: 3 }, undefined, 3],
    [0, { minReplicaCount: 3 }, undefined, 3],
    [0, { minReplicaCount: 3, idleReplicaCount: 0 }, undefined, 0],
    [5, { maxReplicaCount: 2 }, undefined, 2],
    [1, { minReplicaCount: 3 }, { 'autoscaling.keda.sh/paused-replicas': '0' }, 0],
    [1, { minReplicaCount: 3 }, { 'autoscaling.keda.sh/paused': 'true' }, 1],
  ])('makes of %i replicas, with KEDA at %j and %j, %i', (replicas, spec, annotations, count) => {
    const objects = [
      scaledObject(spec, annotations),
      autoscaler('Deployment', 'web', 7),
      deployment('web', replicas, { cpu: 1 }),
    ];
    expect(read(...objects).pods).toHaveLength(count);
  });

  test("sets a LeaderWorkerSet's groups and a PyTorchJob's workers", () => {
    expect(read(leaderWorkerSet(1), autoscaler('LeaderWorkerSet', 'train', 3)).pods).toHaveLength(6);
    expect(read(pyTorchJob, autoscaler('PyTorchJob', 'train', 4)).pods).toHaveLength(5);
  });
});

describe('a CapacityBuffer', () => {
  const scalableRef = { apiGroup: 'apps', kind: 'Deployment', name: 'web' };
  const spare = ({ names }) => names.filter((name) => name.startsWith('spare')).length;

  // The count is that of computeReplicas in kubernetes-sigs/karpenter, pkg/controllers/capacitybuffer.
  test.each([
    [{ replicas: 3 }, 3],
    [{ percentage: 25 }, 3],
    [{ replicas: 2, percentage: 50 }, 5],
    [{ replicas: 7, percentage: 50, limits: { cpu: 12 } }, 6],
    [{ limits: { cpu: 9 } }, 4],
  ])('with %j holds room for %i', (size, count) => {
    expect(
      spare(read(capacityBuffer('spare', { scalableRef, ...size }), deployment('web', 10, { cpu: 2 }))),
    ).toBe(count);
  });

  const buffer = capacityBuffer('spare', { podTemplateRef: { name: 'worker' }, replicas: 2 });
  const worker = namedTemplate('worker', { cpu: 1 });

  test('counts the placeholders that a dump has', () => {
    const placeholder = ownedBy(
      buffer,
      pod('spare-live', { cpu: 1 }, { labels: { 'updraft.dev/balloon': 'spare' } }),
    );
    placeholder.metadata.ownerReferences[0].uid = 'u';
    const stored = { ...buffer, metadata: { name: 'spare', uid: 'u' } };
    expect(read(stored, worker, placeholder)).toMatchObject({
      names: ['spare-0', 'spare-live'],
      warnings: [],
    });
  });

  test.each([
    [[], 0, 'PodTemplate worker is not in the input'],
    [[worker, balloon('spare', 1, { cpu: 1 })], 1, 'a Balloon of the same name'],
  ])('is left out with a warning where a cluster would not serve it', (others, count, message) => {
    const reading = read(buffer, ...others);
    expect([spare(reading), reading.warnings]).toEqual([count, [expect.stringContaining(message)]]);
  });
});

test.each([
  [
    object('ray.io/v1', 'RayCluster', { workerGroupSpecs: [{ template: podTemplate('w', { cpu: 1 }) }] }),
    'its pods are not planned',
  ],
  [object('keda.sh/v1alpha1', 'ScaledJob', { jobTargetRef: { template } }), 'its pods are not planned'],
  [
    object('kubeflow.org/v1', 'MXJob', { mxReplicaSpecs: { Worker: { template } } }),
    'its pods are not planned',
  ],
  [
    object('trainer.kubeflow.org/v1alpha1', 'TrainJob', { runtimeRef: { name: 'torch' } }),
    'its pods are not planned',
  ],
  [object('keda.sh/v1alpha1', 'ScaleObject', {}), 'Did you mean ScaledObject'],
])('a skipped $kind gets a warning', (skipped, message) => {
  expect(read(skipped).warnings).toEqual([expect.stringContaining(message)]);
});

test('an object that only speaks of containers is skipped in silence', () => {
  const metrics = {
    ...object('metrics.k8s.io/v1beta1', 'PodMetrics'),
    containers: [{ name: 'c', usage: { cpu: 1 } }],
  };
  expect(read(metrics).warnings).toEqual([]);
});
