// A pod that is expected from a template must be planned as the real pod will be, once it has been admitted.
import { expect, onTestFinished, test, vi } from 'vitest';
import { BALLOON_PRIORITY_CLASS } from '../../../lib/admission/balloon-pod.ts';
import { mutatedPod } from '../../../lib/admission/mutate-pod.ts';
import { ApiError } from '../../../lib/kube/errors.ts';
import { MINUTE, SECOND } from '../../../lib/runtime/clock.ts';
import { slicesOf } from '../../../lib/sandbox/kubelet/slices.ts';
import * as build from '../../support/builders.ts';
import { ask, claimTemplate, deviceClass, DRIVER, fromTemplate } from '../../support/device-objects.ts';
import { consuming, provisioningRequest, trueConditions } from '../../support/provisioning-requests.ts';
import { virtualCluster } from '../../support/virtual/cluster.ts';

const GPU = 'example.com/gpu';
const WHOLE = { cpu: 6 };
const devices = [{ driver: DRIVER, count: 1, attributes: {}, capacity: {} }];

function start(manifests, { taints = [], type = {}, resources = {} } = {}) {
  const pool = build.pool('default');
  pool.spec.template.spec.taints = taints;
  const cluster = virtualCluster([
    build.catalog([build.instanceType('big', { cpu: 8, memory: '32Gi', ...resources }, type)]),
    build.nodeClass(),
    pool,
    ...manifests,
  ]);
  onTestFinished(() => cluster.stop());
  const { api } = cluster;
  api.admit = mutatedPod;
  return Object.assign(cluster, {
    conditions: () => trueConditions(api.find('ProvisioningRequest', 'train')),
    publish(name) {
      const slices = slicesOf(api.find('Node', name).metadata, devices);
      cluster.apply(...slices.map((slice) => ({ kind: 'ResourceSlice', ...slice })));
    },
  });
}

test('a request for GPUs gets nodes in a pool with their taint, and its consumer runs there', async () => {
  const cluster = start(provisioningRequest('train', 1, { [GPU]: 1 }), {
    taints: [{ key: GPU, effect: 'NoSchedule' }],
    resources: { [GPU]: 1 },
  });
  await cluster.run(MINUTE);
  expect(cluster.conditions().Provisioned).toBe('CapacityIsProvisioned');
  cluster.apply(mutatedPod(build.pod('train-0', { [GPU]: 1 }, consuming('train'))));
  await cluster.run(20 * SECOND);
  expect([cluster.conditions().BookingExpired, cluster.launched.size]).toEqual(['Consumed', 1]);
});

test.each([
  ['new', []],
  ['warm', [build.pod('web', { cpu: 1 })]],
])(
  'a request with a claim template is Provisioned once a %s node has published its devices',
  async (_, pods) => {
    const cluster = start([deviceClass(), claimTemplate('gpu', [ask()]), ...pods], { type: { devices } });
    await cluster.run(MINUTE);
    cluster.apply(...provisioningRequest('train', 2, { cpu: 1 }, fromTemplate('gpu')));
    await cluster.run(MINUTE);
    const [first, second] = cluster.nodes();
    cluster.publish(second);
    await cluster.run(20 * SECOND);
    expect(cluster.conditions()).toEqual({ Accepted: 'Accepted' });
    cluster.publish(first);
    await cluster.run(20 * SECOND);
    expect([cluster.conditions().Provisioned, cluster.launched.size]).toEqual(['CapacityIsProvisioned', 2]);
  },
);

test('a node that is held for another request must still publish its devices first', async () => {
  const other = provisioningRequest('other', 1, { cpu: 1 });
  const cluster = start([deviceClass(), claimTemplate('gpu', [ask()]), ...other], { type: { devices } });
  await cluster.run(MINUTE);
  cluster.apply(...provisioningRequest('train', 1, { cpu: 1 }, fromTemplate('gpu')));
  await cluster.run(MINUTE);
  expect(cluster.conditions()).toEqual({ Accepted: 'Accepted' });
  cluster.publish(cluster.nodes()[0]);
  await cluster.run(20 * SECOND);
  expect([cluster.conditions().Provisioned, cluster.launched.size]).toEqual(['CapacityIsProvisioned', 1]);
});

test.each([
  ['names', { priorityClassName: 'polite' }, false],
  ['has by default', {}, true],
])(
  "a balloon's room is not promised to pods if the class that the template %s never preempts",
  async (_, spec, globalDefault) => {
    const cluster = start([
      { kind: 'PriorityClass', ...BALLOON_PRIORITY_CLASS },
      {
        kind: 'PriorityClass',
        metadata: { name: 'polite' },
        value: 5,
        preemptionPolicy: 'Never',
        globalDefault,
      },
      build.balloon('spare', 1, WHOLE, { mode: 'Spare' }),
    ]);
    await cluster.run(MINUTE);
    cluster.apply(...provisioningRequest('train', 1, WHOLE, spec));
    await cluster.run(10 * SECOND);
    expect(cluster.conditions()).toEqual({ Accepted: 'Accepted' });
    await cluster.run(MINUTE);
    expect([cluster.conditions().Provisioned, cluster.launched.size]).toEqual(['CapacityIsProvisioned', 2]);
  },
);

test('a request does not fail while its template may not be read', async () => {
  const cluster = start([]);
  await cluster.stop();
  const pages = cluster.api.pages.bind(cluster.api);
  const denied = vi.spyOn(cluster.api, 'pages').mockImplementation((type, options) => {
    if (type.kind === 'PodTemplate') throw new ApiError(403, 'Forbidden', type.plural);
    return pages(type, options);
  });
  cluster.start();
  cluster.apply(...provisioningRequest('train', 1, WHOLE));
  await cluster.run(5 * MINUTE);
  expect(cluster.conditions()).toEqual({});
  denied.mockRestore();
  await cluster.run(3 * MINUTE);
  expect(cluster.conditions().Provisioned).toBe('CapacityIsProvisioned');
});

test('the claims of a booking renew their slots from one snapshot', async () => {
  const cluster = start(provisioningRequest('train', 12, WHOLE));
  await cluster.run(MINUTE);
  const snapshot = vi.spyOn(cluster.cluster, 'snapshot');
  await cluster.run(MINUTE);
  expect(snapshot.mock.calls.filter(([scope]) => scope === 'always').length).toBeLessThan(12);
  expect(cluster.api.all('NodeClaim').filter(({ spec }) => spec.slots.length > 0)).toHaveLength(12);
});
