import { expect, test } from 'vitest';
import { BALLOON_PRIORITY_CLASS } from '../../lib/admission/balloon-pod.ts';
import { Balloons } from '../../lib/api/balloon.ts';
import { CapacityBuffers } from '../../lib/api/capacity-buffer.ts';
import { Pods, PriorityClasses } from '../../lib/kube/builtin-types.ts';
import { nodeRecord } from '../../lib/model/node-record.ts';
import { HOUR, MINUTE } from '../../lib/runtime/clock.ts';
import { capacityBuffer, namedTemplate } from '../support/buffers.ts';
import { balloon, catalog, instanceType, nodeClass, overlay, pod, pods, pool } from '../support/builders.ts';
import { fastForward } from '../support/fast-forward.ts';
import { conditionOf } from '../support/fleet.ts';
import { useSandbox } from '../support/shared-sandbox.ts';
import { until } from '../support/wait.ts';

const EFA = 'vpc.amazonaws.com/efa';
const WHOLE = { cpu: 90, [EFA]: 4 };
const TRAINING = { ...WHOLE, 'hugepages-2Mi': '4Gi' };
const SMALL = { cpu: 20, [EFA]: 1 };
const setup = (options) => [
  catalog([instanceType('efa', { cpu: 96, memory: '256Gi', [EFA]: 4 }, { price: 10 })]),
  nodeClass(),
  overlay('pages', { capacity: { 'hugepages-2Mi': '4Gi' } }),
  pool('default', { taints: [{ key: EFA, effect: 'NoSchedule' }], ...options }),
];
const polite = {
  apiVersion: 'scheduling.k8s.io/v1',
  kind: 'PriorityClass',
  metadata: { name: 'polite' },
  value: 0,
  preemptionPolicy: 'Never',
};

let sandbox, fleet;
useSandbox({ extender: false }, (started) => ({ sandbox, fleet } = started));

const read = (namespace = 'default') => sandbox.client.get(Balloons, { namespace, name: 'room' });
const status = (expected, namespace) =>
  until('the status', async () => (expect((await read(namespace)).status).toMatchObject(expected), true), {
    timeout: 45_000,
  });
const condition = (type, reason, namespace) =>
  until(
    `${type} to be ${reason}`,
    async () => conditionOf(await read(namespace), type),
    (found) => found?.reason === reason,
  );
const end = async (app) =>
  Promise.all(
    (await fleet.pods(app)).map(({ metadata }) =>
      sandbox.client.delete(Pods, metadata, { gracePeriodSeconds: 0 }),
    ),
  );
const claimNames = async () => (await fleet.claims()).map(({ metadata }) => metadata.name).join();
const fleetChanges = (writes) => writes.filter(([verb]) => verb !== 'patch');

test('a Floor lends its two nodes to a job, gets them back, and keeps two through a rotation', async () => {
  await sandbox.apply([...setup(), balloon('room', 2, WHOLE)]);
  await status({ ready: 2, displaced: 0, pending: 0, hourlyCost: '20' });

  await sandbox.apply(pods('job', 2, TRAINING));
  await fleet.running('job', 2);
  await status({ replicas: 2, ready: 0, displaced: 2, pending: 0 });
  expect(fleetChanges(await fastForward(sandbox, 2 * MINUTE, MINUTE / 2))).toEqual([]);
  expect(await fleet.machines()).toHaveLength(2);

  await sandbox.startServe();
  await end('job');
  await status({ ready: 2, displaced: 0 });
  expect(fleet.planned()).toHaveLength(2);

  await sandbox.apply(nodeClass({ image: 'patched' }));
  let fewest = 2;
  async function watched() {
    const usable = (await fleet.nodes()).map(nodeRecord).filter(({ ready, deleting }) => ready && !deleting);
    fewest = Math.min(fewest, usable.length);
    return claimNames();
  }
  await until('two new nodes', watched, (names) => names === 'default-3,default-4');
  await status({ ready: 2 });
  expect(fewest).toBe(2);
  expect(fleet.planned()).toHaveLength(4);
});

test('a Spare grows to four nodes, scales, and three idle balloons change nothing in an hour', async () => {
  await sandbox.apply([...setup(), balloon('room', 2, WHOLE, { mode: 'Spare' })]);
  await status({ ready: 2 });
  await sandbox.apply(pods('job', 2, TRAINING));
  await fleet.running('job', 2);
  await fleet.initialized(4);
  expect((await fleet.pods('job')).map(({ spec }) => spec.nodeName).sort()).toEqual(
    (await fleet.claims())
      .slice(0, 2)
      .map((claim) => claim.status.nodeName)
      .sort(),
  );

  await sandbox.kubectl(['scale', 'balloon/room', '--replicas=3']);
  await status({ replicas: 3, ready: 3, displaced: 0 });
  expect(fleetChanges(await fastForward(sandbox, HOUR))).toEqual([]);
  expect(await fleet.machines()).toHaveLength(5);
});

test('nothing is launched for a job that may not preempt, or for two small pods', async () => {
  await sandbox.apply([...setup(), polite, balloon('room', 2, WHOLE)]);
  await status({ ready: 2 });
  await sandbox.apply(pods('job', 2, TRAINING, { priorityClassName: 'polite' }));
  await fleet.running('job', 2);
  await end('job');
  await status({ ready: 2, displaced: 0 });

  await sandbox.kubectl(['scale', 'balloon/room', '--replicas=1']);
  await status({ ready: 1 });
  const [{ spec }] = await fleet.pods();
  await sandbox.apply(pods('job', 2, SMALL, { nodeSelector: { 'kubernetes.io/hostname': spec.nodeName } }));
  await fleet.running('job', 2);
  await status({ ready: 0, displaced: 1, pending: 0 });
  await end('job');
  await sandbox.kubectl(['scale', 'balloon/room', '--replicas=2']);
  await status({ ready: 2 });

  await sandbox.apply(pods('job', 2, SMALL));
  await fleet.running('job', 2);
  await status({ replicas: 2, pending: 0 });
  expect(fleet.planned()).toHaveLength(2);
});

test('the scheduler evicts a balloon for the one advertised unit', async () => {
  const seat = { 'example.com/seat': 1 };
  await sandbox.apply([
    ...setup({ taints: [] }),
    overlay('seat', { capacity: seat, advertise: Object.keys(seat) }),
    balloon('room', 1, seat),
  ]);
  await status({ ready: 1 });
  await sandbox.apply(pod('job', seat));
  await fleet.running('job', 1);
  await fleet.event('Preempted');
  await status({ ready: 0, displaced: 1, pending: 0 });
  expect(fleet.planned()).toHaveLength(1);
});

test('a stranger gets neither an exclusive balloon nor the room that a small pod leaves of it', async () => {
  await sandbox.apply([...setup({ limits: { nodes: 1 } }), balloon('room', 1, WHOLE, { exclusive: true })]);
  await status({ ready: 1 });
  await sandbox.apply(pod('stranger', SMALL));
  await fleet.event('NoNodePlanned');
  await sandbox.apply(pod('job', SMALL));
  await fleet.running('job', 1);
  // Not the event: the scheduler folds it into the last one if the pod has not changed in between.
  await until(
    'the refusal',
    async () => conditionOf((await fleet.pods('stranger'))[0], 'PodScheduled').message,
    (message) => message.includes('untolerated taint'),
  );
  await end('job');
  await status({ ready: 1, displaced: 0 });
  expect((await fleet.pods('stranger'))[0].spec.nodeName).toBeUndefined();
  expect(await claimNames()).toBe('default-1');
});

test('a pasted template gains no privilege, and the status names a quota or a missing PriorityClass', async () => {
  const labels = { 'pod-security.kubernetes.io/enforce': 'restricted' };
  const template = {
    metadata: { labels: { app: 'web' } },
    spec: {
      hostPID: true,
      volumes: [{ name: 'root', hostPath: { path: '/' } }],
      containers: [
        {
          name: 'web',
          image: 'web',
          securityContext: { privileged: true },
          resources: { limits: { cpu: 0.5 } },
        },
      ],
    },
  };
  await sandbox.client.delete(PriorityClasses, BALLOON_PRIORITY_CLASS.metadata);
  const { stderr } = await sandbox.apply([
    { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'strict', labels } },
    {
      apiVersion: 'v1',
      kind: 'ResourceQuota',
      metadata: { name: 'team', namespace: 'strict' },
      spec: { hard: { cpu: 1 } },
    },
    balloon('room', 3, {}, { namespace: 'strict', template }),
    pod('lookalike', { cpu: 1 }, { labels: { 'updraft.dev/balloon': 'room', app: 'lookalike' } }),
    balloon('room', 0, { cpu: 1 }),
  ]);
  expect(stderr).toContain('Ignored: metadata, spec.hostPID, spec.volumes');
  expect(stderr).toContain('could ever run the pods of this Balloon');
  await expect(sandbox.apply(balloon('empty', 1, {}))).rejects.toThrow('requests nothing');
  await condition('Ready', 'NoPriorityClass', 'strict');

  await sandbox.client.apply(PriorityClasses, BALLOON_PRIORITY_CLASS);
  await status({ pending: 2 }, 'strict');
  await condition('Ready', 'QuotaExceeded', 'strict');
  const { message } = await condition('QuotaExhausted', 'UsedByBalloons', 'strict');
  expect(message).toContain('balloons use 1 of the 1 cpu in ResourceQuota team');
  const [{ metadata, spec }] = await sandbox.client.list(Pods, { namespace: 'strict' });
  expect(metadata.labels).toEqual({ 'updraft.dev/balloon': 'room' });
  expect(spec).toMatchObject({ priority: -1000, terminationGracePeriodSeconds: 0 });
  expect([spec.volumes, spec.hostPID]).toEqual([undefined, undefined]);
  expect(await fleet.pods('lookalike')).toHaveLength(1);
});

test.each(['admin', 'edit'])('the %s role may create pods, but no Balloon', async (role) => {
  await sandbox.kubectl(['create', 'rolebinding', role, `--clusterrole=${role}`, `--user=${role}`]);
  const reviews = {
    apiVersion: 'authorization.k8s.io/v1',
    kind: 'SubjectAccessReview',
    plural: 'subjectaccessreviews',
  };
  async function mayCreate(group, resource) {
    const spec = {
      user: role,
      resourceAttributes: { namespace: 'default', verb: 'create', group, resource },
    };
    return (await sandbox.client.create(reviews, { metadata: {}, spec })).status.allowed;
  }
  await until('the role to take effect', () => mayCreate('', 'pods'));
  expect(await mayCreate('updraft.dev', 'balloons')).toBe(false);
});

const anything = { type: 'object', 'x-kubernetes-preserve-unknown-fields': true };
const bufferDefinition = {
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: {
    name: 'capacitybuffers.autoscaling.x-k8s.io',
    annotations: { 'api-approved.kubernetes.io': 'unapproved' },
  },
  spec: {
    group: 'autoscaling.x-k8s.io',
    scope: 'Namespaced',
    names: { kind: 'CapacityBuffer', plural: 'capacitybuffers' },
    versions: [
      {
        name: 'v1beta1',
        served: true,
        storage: true,
        subresources: { status: {} },
        schema: { openAPIV3Schema: anything },
      },
    ],
  },
};

test("a CapacityBuffer's placeholder has none of its template's rights, and goes with the CRD", async () => {
  const name = `spare.${'long-'.repeat(20)}name`;
  const rights = {
    serviceAccountName: 'admin',
    hostPID: true,
    volumes: [{ name: 'root', hostPath: { path: '/' } }],
  };
  await sandbox.apply([...setup(), bufferDefinition, namedTemplate('worker', SMALL, rights)]);
  await sandbox.kubectl(['wait', '--for=condition=Established', `crd/${bufferDefinition.metadata.name}`]);
  await sandbox.client.create(
    CapacityBuffers,
    capacityBuffer(name, { podTemplateRef: { name: 'worker' }, replicas: 1 }),
  );
  // A running Updraft asks for an absent kind once a minute.
  await sandbox.killServe();
  const buffer = await until(
    'the room to be held',
    () => sandbox.client.get(CapacityBuffers, { namespace: 'default', name }),
    (found) => conditionOf(found, 'Provisioning')?.reason === 'FitsExistingCapacity',
  );
  expect(buffer.status).toMatchObject({
    replicas: 1,
    podTemplateRef: { name: 'worker' },
    podTemplateGeneration: 1,
  });
  const placeholders = () => sandbox.client.list(Pods, { namespace: 'default' });
  const [{ metadata, spec }] = await placeholders();
  expect(Object.keys(metadata.labels)).not.toContain('app');
  expect([spec.priority, spec.volumes, spec.hostPID]).toEqual([-1000, undefined, undefined]);
  expect(spec.serviceAccountName).not.toBe('admin');

  await sandbox.kubectl(['delete', 'crd', bufferDefinition.metadata.name]);
  await until('the placeholder to go', placeholders, (left) => left.length === 0);
});
