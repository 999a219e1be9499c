import { describe, expect, onTestFinished, test } from 'vitest';
import { Validator } from '../../../lib/admission/validator.ts';
import { roomOf } from '../../../lib/extender/rooms.ts';
import { register } from '../../../lib/replay/virtual/machines.ts';
import { HOUR, MINUTE, SECOND } from '../../../lib/runtime/clock.ts';
import { slicesOf } from '../../../lib/sandbox/kubelet/slices.ts';
import { explainFromCluster } from '../../../lib/tools/explain/from-cluster.ts';
import { nodeStatuses } from '../../../lib/tools/status/nodes.ts';
import { admissionView } from '../../../server/routes/admission.ts';
import {
  catalog,
  deployment,
  instanceType,
  nodeClass,
  overlay,
  pod,
  pods,
  pool,
} from '../../support/builders.ts';
import {
  ask,
  claimTemplate,
  deviceClass,
  DRIVER,
  fromClaim,
  fromTemplate,
  resourceClaim,
} from '../../support/device-objects.ts';
import { virtualCluster } from '../../support/virtual/cluster.ts';

const GPU = 'example.com/gpu';
const SIZE = { cpu: 8, memory: '32Gi' };
const NIC = { driver: 'nic.example.com', count: 1 };
const gpus = (count, attributes = { model: 'big' }) => ({ driver: DRIVER, count, attributes });
const ofModel = (model) =>
  claimTemplate(model, [ask(1, { selectors: [`device.attributes['${DRIVER}'].model == '${model}'`] })]);

function withGpus(objects, { classes = [deviceClass()], types = [] } = {}) {
  const cluster = virtualCluster([
    catalog([
      instanceType('plain', SIZE, { price: 1 }),
      instanceType('gpu', { ...SIZE, [GPU]: 2 }, { price: 5, devices: [gpus(2), NIC] }),
      ...types,
    ]),
    nodeClass(),
    pool('default', { disruption: { budgets: [{ nodes: '100%' }] } }),
    ...classes,
    claimTemplate('gpu', [ask()]),
    ...objects,
  ]);
  onTestFinished(() => cluster.stop());
  const { api } = cluster;
  return Object.assign(cluster, {
    slices: (name, groups) =>
      slicesOf(
        api.find('Node', name).metadata,
        groups.map((each) => ({ attributes: {}, capacity: {}, ...each })),
      ).map((slice) => ({ kind: 'ResourceSlice', ...slice })),
    publish: (name, groups = [gpus(2)]) => cluster.apply(...cluster.slices(name, groups)),
    types: () => [...cluster.launched.values()].map(({ instanceType: type }) => type),
    bound: () => api.all('Pod').flatMap(({ spec }) => spec.nodeName ?? []),
    learned: () =>
      Object.entries(api.find('ConfigMap', 'updraft-learned-capacity')?.data ?? {}).flatMap(([key, text]) =>
        key.startsWith('devices.') ? text : [],
      ),
    /** The scheduler in memory knows no devices, so this writes what the real one would for a bound pod. */
    allocate({ metadata: { uid }, spec: { nodeName } }, name, device) {
      const matchFields = [{ key: 'metadata.name', operator: 'In', values: [nodeName] }];
      const results = [{ request: 'r0', driver: DRIVER, pool: nodeName, device }];
      const allocation = { devices: { results }, nodeSelector: { nodeSelectorTerms: [{ matchFields }] } };
      cluster.apply({ ...resourceClaim(name, [ask()]), status: { allocation, reservedFor: [{ uid }] } });
    },
  });
}

describe('a booting node', () => {
  test('buys no second node for slices that come a minute late, and awaits no driver that nobody needs', async () => {
    const cluster = withGpus(pods('job', 2, { cpu: 1 }, fromTemplate('gpu')));
    await cluster.run(40 * SECOND);
    expect(cluster.nodes()).toEqual(['default-1']);
    await cluster.run(MINUTE);
    expect(cluster.condition('default-1', 'Initialized').message).toMatch(
      /driver gpu.example.com has not published/,
    );
    expect(cluster.bound()).toEqual([]);

    cluster.publish('default-1');
    await cluster.run(HOUR);
    expect(cluster.bound()).toEqual(['default-1', 'default-1']);
    expect(cluster.types()).toEqual(['gpu']);
  });

  test('is not opened to a pod of a higher priority that would get no device there', async () => {
    const picky = pod('picky', { cpu: 7.5 }, { ...fromTemplate('tiny'), priority: 100 });
    const cluster = withGpus([ofModel('tiny'), picky, pod('job', { cpu: 1 }, fromTemplate('gpu'))]);
    await cluster.run(MINUTE);
    cluster.publish('default-1');
    await cluster.run(SECOND);
    expect(cluster.podsOf('picky')[0].spec.tolerations ?? []).toEqual([]);
    expect(cluster.podsOf('job')[0].spec.tolerations).toHaveLength(1);
  });

  test('is not initialized by a part of a pool', async () => {
    const cluster = withGpus([pod('job', { cpu: 1 }, fromTemplate('gpu'))]);
    await cluster.run(MINUTE);
    const [first, second] = cluster.slices('default-1', [gpus(130)]);
    cluster.apply(first);
    await cluster.run(MINUTE);
    expect(cluster.condition('default-1', 'Initialized').status).toBe('False');
    cluster.apply(second);
    await cluster.run(SECOND);
    expect(cluster.condition('default-1', 'Initialized').status).toBe('True');
  });

  test('whose slices never come is replaced ever more slowly, and holds up no other pod', async () => {
    const cluster = withGpus([pod('job', { cpu: 1 }, fromTemplate('gpu'))]);
    await cluster.run(12 * HOUR);
    // With no pause, one every 15 minutes would be 48.
    expect(cluster.types().length).toBeGreaterThan(4);
    expect(cluster.types().length).toBeLessThan(16);
    expect(cluster.api.find('NodePool', 'default').status.breakers).toMatchObject([
      { scope: `driver:${DRIVER}` },
    ]);
    cluster.apply(pod('web', { cpu: 7.5 }));
    await cluster.run(2 * MINUTE);
    expect(cluster.podsOf('web')[0].spec.nodeName).toBeDefined();
  });
});

describe('a plain request that a class serves', () => {
  const classes = [deviceClass(DRIVER, { extendedResourceName: GPU })];

  test('keeps a node whose GPUs never show in allocatable', async () => {
    const cluster = withGpus([pod('job', { cpu: 1, [GPU]: 2 })], { classes });
    cluster.bootTime = () => Infinity;
    await cluster.run(MINUTE);
    register(cluster.api, cluster.launched.get('default-1'), { [GPU]: '0' });
    await cluster.run(MINUTE);
    expect(cluster.condition('default-1', 'Initialized').status).toBe('False');
    cluster.publish('default-1');
    await cluster.run(5 * SECOND);
    cluster.api.edit('Pod', 'job', { spec: { nodeName: 'default-1' } });
    await cluster.run(HOUR);

    expect(cluster.condition('default-1', 'Initialized').status).toBe('True');
    expect(cluster.told('NodeClaim', 'InitializationFailed')).toEqual([]);
    expect(cluster.types()).toEqual(['gpu']);
    expect(roomOf(cluster.cluster.hosts.get('default-1')).total[GPU]).toBe(2);
    expect(nodeStatuses(cluster.cluster.snapshot('all'))[0].devices).toEqual([
      { name: GPU, promised: 2, reported: 2 },
      { name: DRIVER, promised: 2, reported: 2 },
      { name: NIC.driver, promised: 1, reported: 0 },
    ]);
  });

  test('falls back to a type that has the resource only through the class', async () => {
    const types = [instanceType('dra', SIZE, { price: 6, devices: [gpus(2)] })];
    const cluster = withGpus([pod('job', { cpu: 1, [GPU]: 2 })], { classes, types });
    cluster.cloud.refuse = ({ shape }) =>
      shape.instanceType === 'gpu'
        ? { kind: 'unavailable', scope: { instanceType: 'gpu' }, retryAfter: HOUR, message: 'sold out' }
        : undefined;
    await cluster.run(MINUTE);
    expect(cluster.types()).toEqual(['dra']);
    expect(cluster.claims()).toEqual(['default-1']);
  });

  test('awaits no driver where a device plugin reports the resource', async () => {
    const cluster = withGpus([pod('job', { cpu: 1, [GPU]: 2 })], { classes });
    await cluster.run(2 * MINUTE);
    expect(cluster.bound()).toEqual(['default-1']);
  });
});

describe('learning', () => {
  test('replaces a wrong prediction at once, for good, and without the ids of one machine', async () => {
    const types = [instanceType('dear', SIZE, { price: 9, devices: [gpus(1)] })];
    const cluster = withGpus([ofModel('big'), pod('job', { cpu: 1 }, fromTemplate('big'))], { types });
    await cluster.run(MINUTE);
    // This keeps the scheduler in memory, which knows no devices, from binding the pod.
    cluster.api.edit('Node', 'default-1', { spec: { taints: [{ key: 'other', effect: 'NoSchedule' }] } });
    cluster.publish(
      'default-1',
      ['GPU-1', 'GPU-2'].map((uuid) => gpus(1, { model: 'small', uuid })),
    );
    await cluster.run(10 * SECOND);
    expect(cluster.types()).toEqual(['gpu', 'dear']);
    expect(cluster.learned()).toEqual([expect.stringMatching(/"model":"small".*"uuid":"unknown-1"/)]);

    await cluster.stop();
    cluster.api.remove('NodeClaim', 'default-1');
    for (const { metadata } of cluster.api.all('ResourceSlice'))
      cluster.api.remove('ResourceSlice', metadata.name);
    cluster.start();
    cluster.apply(pod('next', { cpu: 1 }, fromTemplate('big')));
    await cluster.run(10 * SECOND);
    expect(cluster.types()).toEqual(['gpu', 'dear', 'dear']);
  });

  test('believes too few devices only of the second node in a row', async () => {
    const cluster = withGpus(pods('job', 2, { cpu: 6 }, fromTemplate('gpu')));
    await cluster.run(MINUTE);
    cluster.publish('default-1', [gpus(1)]);
    await cluster.run(SECOND);
    expect(cluster.learned()).toEqual([]);
    cluster.publish('default-2', [gpus(1)]);
    await cluster.run(SECOND);
    expect(cluster.learned()).toEqual([expect.stringContaining('"count":1')]);
  });

  test('stays within its share of the ConfigMap', async () => {
    const cluster = withGpus([pod('job', { cpu: 1 }, fromTemplate('gpu'))]);
    await cluster.run(MINUTE);
    cluster.publish(
      'default-1',
      Array.from({ length: 1000 }, (_, at) => gpus(1, { model: `${at}`.repeat(20) })),
    );
    await cluster.run(MINUTE);
    expect(cluster.bound()).toEqual(['default-1']);
    expect(cluster.learned()).toEqual([]);
  });

  test('takes no note of slices without a DeviceClass, and new devices replace no node', async () => {
    const cluster = withGpus([deployment('job', 1, { [GPU]: 1 })], { classes: [] });
    await cluster.run(MINUTE);
    cluster.publish('default-1');
    cluster.apply(overlay('more', { devices: [gpus(4)] }));
    await cluster.run(HOUR);
    expect(cluster.learned()).toEqual([]);
    expect(cluster.types()).toEqual(['gpu']);
    expect(cluster.evicted).toEqual([]);
  });
});

describe('consolidation', () => {
  async function withCheaperType(options, devices) {
    const cluster = withGpus([resourceClaim('mine', [ask()]), deployment('job', 1, { cpu: 1 }, options)]);
    await cluster.run(MINUTE);
    cluster.publish('default-1');
    await cluster.run(10 * SECOND);
    cluster.allocate(cluster.podsOf('job')[0], 'mine', 'device-0');
    const matchLabels = { 'node.kubernetes.io/instance-type': 'plain' };
    cluster.apply(overlay('cheaper', { selector: { matchLabels }, devices }));
    await cluster.run(HOUR);
    return cluster;
  }

  test('leaves a pod where no cheaper type has its device', async () => {
    const cluster = await withCheaperType(fromTemplate('gpu'), []);
    expect(cluster.types()).toEqual(['gpu']);
    // It has an eighth of the CPU, and half of the GPUs.
    expect(nodeStatuses(cluster.cluster.snapshot('all'))[0].cost).toMatchObject({ used: 2.5, idle: 2.5 });
  });

  test('leaves a pod whose named claim is allocated on its node', async () => {
    expect((await withCheaperType(fromClaim('mine'), [gpus(1)])).types()).toEqual(['gpu']);
  });

  test('buys a cheaper type that has the device, and evicts nothing until its slices have come', async () => {
    const cluster = await withCheaperType(fromTemplate('gpu'), [gpus(1)]);
    expect(cluster.types().slice(0, 2)).toEqual(['gpu', 'plain']);
    expect(cluster.evicted).toEqual([]);
  });
});

test('explain names the driver that a pod waits for, and the devices that no pool has', async () => {
  const cluster = withGpus([
    ofModel('tiny'),
    pod('job', { cpu: 1 }, fromTemplate('gpu')),
    pod('picky', { cpu: 1 }, fromTemplate('tiny')),
  ]);
  await cluster.run(MINUTE);
  const client = { get: async () => undefined, list: async () => [] };
  const explain = (name) =>
    explainFromCluster({ client, cluster: cluster.cluster, scope: 'all' }, { name }, 'default');
  expect(await explain('job')).toMatchObject({
    outcome: 'waiting',
    message: expect.stringContaining(`DRA driver ${DRIVER} has not published`),
  });
  expect(await explain('picky')).toMatchObject({
    outcome: 'unplaced',
    message: expect.stringContaining(`needs 1 device of class ${DRIVER} with its selectors`),
  });
});

test('admission warns of devices that nothing has, and never refuses for them', async () => {
  const cluster = withGpus([ofModel('tiny')]);
  await cluster.run(10 * SECOND);
  const validator = new Validator(admissionView(cluster.cluster), { impossiblePods: 'deny' });
  const review = (template, cpu = '1') =>
    validator.validate({
      kind: { group: '', version: 'v1', kind: 'Pod' },
      operation: 'CREATE',
      namespace: 'default',
      object: pod('job', { cpu }, fromTemplate(template)),
    });
  expect(review('gpu')).toEqual({});
  expect(review('not-applied-yet')).toEqual({});
  expect(review('tiny')).toEqual({ warnings: [expect.stringContaining('no pool with these devices')] });
  expect(review('gpu', '100').refusal).toMatch(/cpu/);
});
