// Other projects' controllers, cut down to the objects that they write and the order in which they write them.
import { createHash } from 'node:crypto';
import { ApiError } from '../../../lib/kube/errors.ts';
import { MINUTE, SECOND } from '../../../lib/runtime/clock.ts';
import { catalog, instanceType } from '../../support/builders.ts';
import { livingWorld } from '../controllers/living-world.ts';

export const ZONE = 'topology.kubernetes.io/zone';
const sha1 = (text) => createHash('sha1').update(text).digest('hex');
const isForeign = ({ apiVersion }) => /x-k8s|kubeflow|volcano|^scheduling.k8s.io\/v1./.test(apiVersion);
/** The API in memory knows a kind by its name alone, and three projects have a PodGroup. */
const storedKind = ({ apiVersion, kind }) => `${kind}.${apiVersion}`;

export const template = ({ cpu = 4, labels = {}, annotations = {}, ...spec } = {}) => ({
  metadata: { labels, annotations },
  spec: { containers: [{ name: 'main', image: 'x', resources: { requests: { cpu } } }], ...spec },
});

/** Nodes have 4 CPUs, and cost $1 in zone a and $2 in zone b. `stock` limits each zone's machines. */
export async function gangWorld({ stock = {}, pool = {}, forbidden = false, warm = 0 } = {}) {
  const workloads = { warm: { replicas: warm, cpu: 4 } };
  const asked = new Set();
  const world = await livingWorld(pool, workloads, ({ api }) => {
    const type = (zone, price) =>
      instanceType(`type-${zone}`, { cpu: 4, memory: '16Gi', pods: 110 }, { zones: [zone], price });
    api.put(catalog([type('a', 1), type('b', 2)]));
    for (const verb of ['pages', 'watch']) {
      const read = api[verb].bind(api);
      api[verb] = (kind, options) => {
        if (!isForeign(kind)) return read(kind, options);
        asked.add(storedKind(kind));
        if (forbidden) throw new ApiError(403, 'Forbidden', kind.plural);
        return read({ kind: storedKind(kind) }, options);
      };
    }
  });
  workloads.warm.replicas = 0;
  const { api, cloud } = world;
  const zones = () =>
    [...cloud.machines.values()]
      .map(({ zone }) => zone)
      .sort()
      .join('');
  cloud.refuse = ({ shape: { zone } }) =>
    zones().split(zone).length - 1 >= (stock[zone] ?? Infinity)
      ? { kind: 'unavailable', scope: { zone }, retryAfter: 10 * SECOND, message: 'sold out' }
      : undefined;
  const zoneOf = (name) => api.find('Node', api.find('Pod', name)?.spec.nodeName)?.metadata.labels[ZONE];
  await world.live(SECOND);
  return Object.assign(world, {
    asked,
    zones,
    zoneOf,
    /** The zone of each pod that has not finished, or a dash, in the order of their names. */
    placement: () =>
      api
        .all('Pod')
        .filter(({ status }) => status.phase !== 'Succeeded')
        .map(({ metadata }) => metadata.name)
        .sort()
        .map((name) => zoneOf(name) ?? '-')
        .join(''),
    launches: () => api.writes.filter((write) => write.startsWith('create NodeClaim/')).length,
    create: (object) =>
      api.put({
        ...object,
        kind: storedKind(object),
        metadata: { namespace: 'default', ...object.metadata },
      }),
    change: (object, patch) => api.edit(storedKind(object), object.metadata.name, patch),
    /** Creates a pod as the API server admits it, with a toleration that no template has. */
    addPod(name, from, owner, { labels = {}, annotations = {}, spec = {} } = {}) {
      const metadata = {
        name,
        namespace: 'default',
        labels: { ...from.metadata.labels, ...labels },
        annotations: { ...from.metadata.annotations, ...annotations },
        ownerReferences: owner ? [{ apiVersion: 'v1', ...owner, uid: owner.name, controller: true }] : [],
      };
      const tolerations = [{ key: 'node.kubernetes.io/not-ready', operator: 'Exists', effect: 'NoExecute' }];
      api.createPod({ metadata, spec: { ...from.spec, tolerations, ...spec } });
    },
    succeed: (name) => api.edit('Pod', name, { status: { phase: 'Succeeded' } }),
    settle: () => world.live(MINUTE / 2),
  });
}

export const range = (count, first = 0) => Array.from({ length: count }, (_, i) => first + i);

function exclusiveAffinity(topologyKey, key, value) {
  const rules = (...matchExpressions) => ({
    requiredDuringSchedulingIgnoredDuringExecution: [{ topologyKey, labelSelector: { matchExpressions } }],
  });
  return {
    podAffinity: rules({ key, operator: 'In', values: [value] }),
    podAntiAffinity: rules({ key, operator: 'Exists' }, { key, operator: 'NotIn', values: [value] }),
  };
}

// kubernetes-sigs/lws: pkg/webhooks/pod_webhook.go and pkg/controllers/pod_controller.go.
export function leaderWorkerSet(
  world,
  { size = 3, replicas = 1, exclusive = '', leader = template(), worker = template() } = {},
) {
  const key = (name) => `leaderworkerset.sigs.k8s.io/${name}`;
  const annotations = exclusive ? { [key('exclusive-topology')]: exclusive } : {};
  world.create({
    apiVersion: 'leaderworkerset.x-k8s.io/v1',
    kind: 'LeaderWorkerSet',
    metadata: { name: 'serve', annotations },
    spec: { replicas, leaderWorkerTemplate: { size, leaderTemplate: leader, workerTemplate: worker } },
  });
  function add(group, index) {
    const head = `serve-${group}`;
    const [name, hash] = [index ? `${head}-${index}` : head, sha1(`default/${head}`)];
    world.addPod(
      name,
      index ? worker : leader,
      { kind: 'StatefulSet', name: index ? head : 'serve' },
      {
        labels: {
          [key('name')]: 'serve',
          [key('group-index')]: String(group),
          [key('group-key')]: hash,
          [key('worker-index')]: String(index),
          [key('template-revision-hash')]: '6d4b',
          'statefulset.kubernetes.io/pod-name': name,
        },
        annotations: { ...annotations, [key('size')]: String(size) },
        spec: exclusive
          ? {
              affinity: exclusiveAffinity(exclusive, key('group-key'), hash),
              ...(index > 0 && { nodeSelector: { [exclusive]: world.zoneOf(head) } }),
            }
          : {},
      },
    );
  }
  return {
    add,
    leaders: () => range(replicas).forEach((group) => add(group, 0)),
    workers: () =>
      range(replicas).forEach((group) => range(size - 1, 1).forEach((index) => add(group, index))),
  };
}

// kubernetes-sigs/jobset: pkg/controllers/jobset_controller.go and pkg/webhooks/pod_webhook.go.
export function jobSet(world, jobs, { exclusive = '', suspend = false } = {}) {
  const key = (name) => `jobset.sigs.k8s.io/${name}`;
  const annotations = exclusive ? { 'alpha.jobset.sigs.k8s.io/exclusive-topology': exclusive } : {};
  const replicatedJobs = Object.entries(jobs).map(
    ([name, { pods, completions = pods, from = template(), ...rest }]) => ({
      name,
      replicas: 1,
      ...rest,
      template: { spec: { parallelism: pods, completions, template: from } },
    }),
  );
  world.create({
    apiVersion: 'jobset.x-k8s.io/v1alpha2',
    kind: 'JobSet',
    metadata: { name: 'train', annotations },
    spec: { suspend, replicatedJobs },
  });
  /** Creates these pods of one Job, or else all of them. */
  return (replicated, index = 0, indexes = range(jobs[replicated].pods)) => {
    const { replicas, template: job } = replicatedJobs.find(({ name }) => name === replicated);
    const name = `train-${replicated}-${index}`;
    const marks = {
      [key('jobset-name')]: 'train',
      [key('jobset-uid')]: 'a1b2',
      [key('replicatedjob-name')]: replicated,
      [key('replicatedjob-replicas')]: String(replicas),
      [key('restart-attempt')]: '0',
      [key('job-index')]: String(index),
      [key('job-key')]: sha1(`default/${name}`),
    };
    const affinity = exclusiveAffinity(exclusive, key('job-key'), marks[key('job-key')]);
    for (const i of indexes) {
      const placing = i === 0 ? { affinity } : { nodeSelector: { [exclusive]: world.zoneOf(`${name}-0`) } };
      world.addPod(
        `${name}-${i}`,
        job.spec.template,
        { kind: 'Job', name },
        {
          labels: { ...marks, 'job-name': name, 'batch.kubernetes.io/job-completion-index': String(i) },
          annotations: { ...marks, ...annotations },
          spec: { restartPolicy: 'Never', ...(exclusive && placing) },
        },
      );
    }
  };
}

// kubeflow/training-operator 1.9: pkg/controller.v1/common/pod.go. kubeflow/mpi-operator: pkg/controller/mpi_job_controller.go.
export function kubeflowJob(world, kind, field, counts, spec = {}) {
  const key = (name) => `training.kubeflow.org/${name}`;
  const isMpi = kind === 'MPIJob';
  const specs = Object.entries(counts).map(([type, replicas]) => [type, { replicas, template: template() }]);
  world.create({
    apiVersion: isMpi ? 'kubeflow.org/v2beta1' : 'kubeflow.org/v1',
    kind,
    metadata: { name: 'train' },
    spec: { [field]: Object.fromEntries(specs), ...spec },
  });
  return (type, indexes = range(counts[type])) => {
    const role = type.toLowerCase();
    for (const index of indexes) {
      const labels = {
        [key('job-name')]: 'train',
        [key('operator-name')]: isMpi ? 'mpi-operator' : `${kind.toLowerCase()}-controller`,
        [key(isMpi ? 'job-role' : 'replica-type')]: role,
        ...(role !== 'launcher' && { [key('replica-index')]: String(index) }),
      };
      const owner = role === 'launcher' ? { kind: 'Job', name: 'train-launcher' } : { kind, name: 'train' };
      world.addPod(`train-${role}-${index}`, template({ restartPolicy: 'Never' }), owner, { labels });
    }
  };
}

// volcano-sh/volcano: pkg/controllers/job/job_controller_actions.go and job_controller_util.go.
export function volcanoJob(world, replicas, minAvailable = replicas) {
  const job = {
    apiVersion: 'batch.volcano.sh/v1alpha1',
    kind: 'Job',
    metadata: { name: 'train' },
    spec: { minAvailable, queue: 'default', tasks: [{ name: 'worker', replicas, template: template() }] },
  };
  const podGroup = {
    apiVersion: 'scheduling.volcano.sh/v1beta1',
    kind: 'PodGroup',
    metadata: { name: 'train-a1b2', ownerReferences: [{ kind: 'Job', name: 'train', controller: true }] },
    spec: { minMember: minAvailable, queue: 'default', minResources: { cpu: String(4 * minAvailable) } },
    status: { phase: 'Pending' },
  };
  world.create(job);
  world.create(podGroup);
  return async function enqueue() {
    world.change(podGroup, { status: { phase: 'Inqueue' } });
    await world.live(20 * SECOND);
    for (const index of range(replicas)) {
      const marks = {
        'volcano.sh/job-name': 'train',
        'volcano.sh/task-spec': 'worker',
        'volcano.sh/task-index': String(index),
      };
      world.addPod(
        `train-worker-${index}`,
        template(),
        { kind: 'Job', name: 'train' },
        {
          labels: marks,
          annotations: { ...marks, 'scheduling.k8s.io/group-name': 'train-a1b2' },
        },
      );
    }
  };
}
