import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { KUBERNETES_FIELDS } from '../../../lib/manifests/kubernetes-fields.ts';
import { modelOfKind, unknownFields } from '../../../lib/manifests/unknown-fields.ts';
import { simulatedSupply } from '../../../lib/replay/supply.ts';
import { balloon, deployment, dumpedPod, job, podBudget, podTemplate } from '../../support/builders.ts';
import { LAB, problems, read, yaml } from './reading.ts';

const POD = 'spec.template.spec';
const MAIN = `${POD}.containers[0]`;
const ANYWHERE = [{ operator: 'Exists' }];
const spread = { maxSkew: 1, topologyKey: 'kubernetes.io/hostname' };

/** A copy of the object with a value at a path such as `spec.containers[0].image`. */
function withField(object, path, value) {
  const copy = structuredClone(object);
  const steps = path.split(/\.|\[(?=\d)/).map((step) => (step.endsWith(']') ? parseInt(step) : step));
  const parent = steps
    .slice(0, -1)
    .reduce((at, step, depth) => (at[step] ??= typeof steps[depth + 1] === 'number' ? [] : {}), copy);
  parent[steps.at(-1)] = value;
  return copy;
}

const object = (apiVersion, kind, spec) => ({ apiVersion, kind, metadata: { name: 'web' }, spec });
const template = podTemplate('web', { cpu: 1 });
const web = deployment('web', 1, { cpu: 1 }, { tolerations: ANYWHERE, topologySpreadConstraints: [spread] });
const cron = object('batch/v1', 'CronJob', { jobTemplate: { spec: { template } } });
const scaleTargetRef = { kind: 'Deployment', name: 'web' };
const autoscaler = object('autoscaling/v2', 'HorizontalPodAutoscaler', { scaleTargetRef, maxReplicas: 5 });
const claim = object('v1', 'PersistentVolumeClaim', { storageClassName: '' });
const torch = object('kubeflow.org/v1', 'PyTorchJob', { pytorchReplicaSpecs: { Worker: { template } } });
const jobSet = object('jobset.x-k8s.io/v1alpha2', 'JobSet', {
  replicatedJobs: [{ name: 'a', template: { spec: { template } } }],
});
const WORKER = 'spec.pytorchReplicaSpecs.Worker';
const JOB = 'spec.replicatedJobs[0].template.spec';

const expectWarning = (base, path, value, message) =>
  expect(read([withField(base, path, value)], LAB).warnings).toEqual([
    expect.stringContaining(`${path}: ${message}`),
  ]);

test.each([
  [`${POD}.nodeSelecter`, web, { a: 'b' }, 'nodeSelector'],
  [`${POD}.NODESELECTOR`, web, { a: 'b' }, 'nodeSelector'],
  [`${POD}.node_selector`, web, { a: 'b' }, 'nodeSelector'],
  [`${POD}.toleration`, web, ANYWHERE, 'tolerations'],
  [`${POD}.topologySpreadContraint`, web, [spread], 'topologySpreadConstraints'],
  [`${POD}.tolerations[0].efect`, web, 'NoSchedule', 'effect'],
  [`${POD}.topologySpreadConstraints[0].labelselector`, web, {}, 'labelSelector'],
  [`${POD}.volumes[0].persistantVolumeClaim`, web, { claimName: 'a' }, 'persistentVolumeClaim'],
  [`${MAIN}.resource`, web, {}, 'resources'],
  ['spec.replica', web, 3, 'replicas'],
  [`${POD}.selector`, web, { disk: 'ssd' }, 'nodeSelector'],
  [`${POD}.taints`, web, ANYWHERE, 'tolerations'],
  ['spec.updateStrategy', web, { type: 'Recreate' }, 'strategy'],
  ['spec.replicas', autoscaler, 3, 'minReplicas'],
  ['spec.min', autoscaler, 3, 'minReplicas'],
  ['metadata.lables', web, {}, 'labels'],
  ['spec.nodeSelecter', web, { a: 'b' }, `${POD}.nodeSelector`],
  ['spec.paralellism', job('web', 1, { cpu: 1 }), 3, 'parallelism'],
  ['spec.minAvaliable', podBudget('web', {}), 1, 'minAvailable'],
  ['spec.minReplica', autoscaler, 3, 'minReplicas'],
  ['spec.storageClass', claim, 'fast', 'storageClassName'],
  [`${WORKER}.replica`, torch, 2, 'replicas'],
  [`${WORKER}.template.spec.Tolerations`, torch, ANYWHERE, 'tolerations'],
  [`${JOB}.completion`, jobSet, 2, 'completions'],
  [`${POD}.nodeselector`, balloon('web', 1, { cpu: 1 }), { a: 'b' }, 'nodeSelector'],
])('the misspelt %s is told its name', (path, base, value, meant) => {
  expectWarning(base, path, value, `is ignored. Did you mean ${meant}?`);
});

test.each([
  [`${POD}.limits`, web, { cpu: 1 }, `${MAIN}.resources.limits`],
  ['spec.resources', web, { limits: { cpu: 1 } }, `${MAIN}.resources`],
  [`${MAIN}.securityContext.resources`, web, {}, `${MAIN}.resources`],
  [`${MAIN}.env[0].nodeSelector`, web, { a: 'b' }, `${POD}.nodeSelector`],
  [`${MAIN}.hostPort`, web, 80, `${MAIN}.ports[0].hostPort`],
  [`${POD}.tolerations[0].priorityClassName`, web, 'high', `${POD}.priorityClassName`],
  [`${POD}.whenUnsatisfiable`, web, 'DoNotSchedule', `${POD}.topologySpreadConstraints[0].whenUnsatisfiable`],
  [`${POD}.effect`, web, 'NoSchedule', `${POD}.tolerations[0].effect`],
  [
    `${POD}.topologySpreadConstraints[0].matchLabels`,
    web,
    {},
    `${POD}.topologySpreadConstraints[0].labelSelector.matchLabels`,
  ],
  [`${POD}.replicas`, web, 3, 'spec.replicas'],
  ['spec.template.metadata.annotations.tolerations', web, ANYWHERE, `${POD}.tolerations`],
  ['spec.parallelism', cron, 3, 'spec.jobTemplate.spec.parallelism'],
  ['spec.matchLabels', podBudget('web', {}), { a: 'b' }, 'spec.selector.matchLabels'],
  ['spec.selector.tier', web, 'front', 'spec.selector.matchLabels.tier'],
  ['spec.scaleTargetRef.minReplicas', autoscaler, 3, 'spec.minReplicas'],
  ['spec.resources.storageClassName', claim, 'fast', 'spec.storageClassName'],
  [`${WORKER}.nodeSelector`, torch, { a: 'b' }, `${WORKER}.template.spec.nodeSelector`],
  [`${WORKER}.template.replicas`, torch, 2, `${WORKER}.replicas`],
  [`${JOB}.template.parallelism`, jobSet, 2, `${JOB}.parallelism`],
])('the misplaced %s is told its place', (path, base, value, place) => {
  expectWarning(base, path, value, `is ignored here. It belongs at ${place}`);
});

test.each([
  [`${POD}.affinity.tolerations`, ANYWHERE, `${POD}.tolerations`],
  [`${MAIN}.resources.cpu`, 1, `${MAIN}.resources.requests.cpu`],
  [`${MAIN}.resources.limits.requests`, { cpu: 1 }, `${MAIN}.resources.requests`],
  [`${POD}.nodeSelector.tolerations`, ANYWHERE, `${POD}.tolerations`],
])('%s is refused, and is told its place too', (path, value, place) => {
  expect(problems([withField(web, path, value)], LAB)).toContainEqual(
    expect.stringContaining(`${path}: is not a known field. It belongs at ${place}`),
  );
});

test.each([
  ['spec.selector.matchLabels.minAvailable', podBudget('web', {}), 'spec.minAvailable'],
  [`${POD}.nodeSelector.priorityClassName`, web, `${POD}.priorityClassName`],
])('%s is not called ignored, since it is read as a label', (path, base, place) => {
  expectWarning(base, path, '1', `is read as a plain key here. The field of that name belongs at ${place}`);
});

test.each([
  [`${MAIN}.env`, web, { A: 'b' }, 'list'],
  [`${MAIN}.command`, web, 'sleep 1', 'list'],
  [`${MAIN}.readinessProbe`, web, [{ periodSeconds: 1 }], 'mapping'],
  ['spec.metrics', autoscaler, { type: 'Resource' }, 'list'],
])('%s in the wrong form is pointed out, though a plan does not read it', (path, base, value, form) => {
  expectWarning(base, path, value, `must be a ${form}, so the API server would refuse it`);
});

test('"mem" is taken for memory, and not for a device', () => {
  expect(problems([withField(web, `${MAIN}.resources.requests.mem`, '1Gi')], LAB)).toEqual([
    expect.stringContaining('Did you mean memory?'),
  ]);
});

test('thousands of unknown keys, and very long ones, draw a bounded answer', () => {
  const keys = Array.from({ length: 2000 }, (_, index) => 'k'.repeat(index < 5 ? 20_000 : 5) + index);
  const fileWith = (at) =>
    JSON.stringify(withField(web, at, Object.fromEntries(keys.map((key) => [key, '1']))));
  const { warnings } = read(fileWith(`${POD}.securityContext`), LAB);
  expect(warnings.at(-1)).toBe('1980 more warnings on single objects are not shown');
  const errors = problems(fileWith(`${MAIN}.resources.requests`), LAB);
  expect(errors).toHaveLength(20);
  for (const line of [...warnings, ...errors]) expect(line.length).toBeLessThan(2500);
});

test('a warning names the file, line, object and path, in a replay too', () => {
  const text = yaml([withField(web, `${POD}.nodeSelecter`, { a: 'b' }), ...LAB]);
  const line = text.split('\n').findIndex((each) => each.includes('nodeSelecter')) + 1;
  const warning = `a.yaml:${line}: Deployment web: ${POD}.nodeSelecter: is ignored. Did you mean nodeSelector?`;
  expect(read(text).warnings).toEqual([warning]);
  const told = [];
  simulatedSupply([{ name: 'a.yaml', text }], (each) => told.push(typeof each === 'string' ? each : each()));
  expect(told).toContain(warning);
});

test('a field that resembles none is named, unless a cluster has already taken it', () => {
  expectWarning(web, `${POD}.flavour`, 'mint', 'is ignored, since Kubernetes 1.34 has no such field here');
  const stored = withField(withField(web, `${POD}.flavour`, 'mint'), 'metadata.uid', 'a');
  const dumped = { ...dumpedPod('p', undefined, { flavour: 'mint' }), status: { phase: 'Pending' } };
  expect(read([stored, dumped], LAB).warnings).toEqual([]);
  expectWarning(stored, `${POD}.toleration`, ANYWHERE, 'is ignored. Did you mean tolerations?');
});

test('a field of another kind is not passed over', () => {
  expectWarning(job('web', 1, { cpu: 1 }), 'spec.replicas', 3, 'is ignored, since Kubernetes');
});

test('a GPU that is asked for by the pod, and not by its container, is pointed out', () => {
  const slipped = withField(web, `${POD}.resources`, { limits: { cpu: 2, 'nvidia.com/gpu': 1 } });
  expect(read([slipped], LAB).warnings).toEqual([
    expect.stringContaining('indent resources under a container'),
  ]);
});

/** A value with every field that the model has. */
function filled(type) {
  if (type.endsWith('[]')) return [filled(type.slice(0, -2))];
  if (type.endsWith('{}')) return { key: filled(type.slice(0, -2)) };
  const fields = KUBERNETES_FIELDS[type];
  return fields
    ? Object.fromEntries(Object.entries(fields).map(([key, inner]) => [key, filled(inner)]))
    : 'x';
}

test.each([
  'Pod',
  'StatefulSet',
  'CronJob',
  'Node',
  'HorizontalPodAutoscaler',
  'ResourceClaim',
  'ResourceSlice',
])('no real field of a %s is unknown', (kind) => {
  const model = modelOfKind(kind, undefined);
  expect(unknownFields({ ...filled(model), spec_: 1 }, model).unknown).toEqual([
    { path: ['spec_'], name: 'spec' },
  ]);
});

test('real fields that resemble those that a plan reads draw no warning', () => {
  const real = [
    [`${POD}.hostname`, 'a'],
    [`${POD}.hostIPC`, true],
    [`${POD}.schedulingGroup`, {}],
    [`${MAIN}.restartPolicyRules`, []],
    [`${MAIN}.resizePolicy`, [{ resourceName: 'cpu', restartPolicy: 'NotRequired' }]],
    [`${MAIN}.env[0].valueFrom.resourceFieldRef.resource`, 'limits.cpu'],
    [`${POD}.volumes[0].downwardAPI.items[0].path`, 'labels'],
    ['spec.template.metadata.labels.generateName', 'a'],
    ['spec.selector.matchLabels.minReadySeconds', 'a'],
    [`${POD}.volumes[1].csi`, { driver: 'a', volumeAttributes: { fsType: 'xfs', readOnly: 'true' } }],
  ].reduce((all, [path, value]) => withField(all, path, value), web);
  const old = withField(
    { ...autoscaler, apiVersion: 'autoscaling/v1' },
    'spec.targetCPUUtilizationPercentage',
    50,
  );
  expect(read([real, old], LAB).warnings).toEqual([]);
});

test("the table of Kubernetes' fields is what client-node's models give", () => {
  const check = () => execFileSync(process.execPath, ['scripts/write-kubernetes-fields.mjs', '--check']);
  expect(check).not.toThrow();
});
