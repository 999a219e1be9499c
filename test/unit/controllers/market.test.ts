import { describe, expect, onTestFinished, test } from 'vitest';
import { HOUR, MINUTE, SECOND } from '../../../lib/runtime/clock.ts';
import { catalog, deployment, instanceType, nodeClass, pool } from '../../support/builders.ts';
import { Cloud } from '../../support/virtual/cloud.ts';
import { virtualCluster } from '../../support/virtual/cluster.ts';

const CAPACITY_TYPE = 'updraft.dev/capacity-type';
const RESERVATION = 'updraft.dev/capacity-reservation-id';
const spot = (zone, price) => ({ zone, capacityType: 'spot', price });
const onDemand = (zone, price = 1) => ({ zone, capacityType: 'on-demand', price });
const offering = (offerings) => catalog([instanceType('m', { cpu: 4, memory: '16Gi' }, { offerings })]);

/** A cloud that sends notices, and whose offerings a test can add to with `amend`. */
function clusterOn(
  offerings,
  { replicas = 1, types = ['spot', 'on-demand', 'reserved'], amend = (each) => each, pod = {} } = {},
) {
  const requirements = [{ key: CAPACITY_TYPE, operator: 'In', values: types }];
  const world = virtualCluster([
    offering(offerings),
    nodeClass(),
    pool('default', { requirements }),
    deployment('web', replicas, { cpu: 3 }, pod),
  ]);
  const queue = [];
  let wake = () => {};
  Object.assign(world.cloud, {
    amend,
    resolve: (of, all) =>
      Cloud.prototype.resolve.call(
        world.cloud,
        of,
        all.map((type) => ({ ...type, offerings: type.offerings.map(world.cloud.amend) })),
      ),
    async receiveNotices(heed, signal) {
      if (queue.length === 0)
        await new Promise((resolve) => signal.addEventListener('abort', (wake = resolve), { once: true }));
      for (const notice of queue.splice(0, 10)) await heed(notice);
      return 'more';
    },
  });
  onTestFinished(() => world.stop());
  const machines = () => [...world.cloud.machines.values()];
  const noticeFor = ({ providerId }, more = {}) => ({
    machineId: providerId.split('/').at(-1),
    message: 'going',
    reclaimsCapacity: true,
    ...more,
  });
  return Object.assign(world, {
    machines,
    noticeFor,
    zones: () =>
      machines()
        .map(({ zone }) => zone)
        .toSorted((a, b) => a.localeCompare(b))
        .join(''),
    notify(...notices) {
      queue.push(...notices);
      wake();
    },
    async restart() {
      await world.stop();
      world.start();
    },
    poolCondition: () =>
      world.api.find('NodePool', 'default').status.conditions.find(({ type }) => type === 'Ready'),
  });
}

describe('spot', () => {
  const NEAR = [spot('a', 0.3), spot('b', 0.31), spot('c', 0.32)];

  test('is spread as it grows node by node, and consolidation does not gather it again', async () => {
    const world = clusterOn([spot('a', 1), spot('b', 1.17), spot('c', 2)], { replicas: 0 });
    for (let replicas = 1; replicas <= 10; replicas++) {
      world.scale('web', replicas);
      await world.run(2 * MINUTE);
    }
    await world.run(6 * HOUR);
    expect([world.zones(), world.evicted]).toEqual(['aaaaaaaabb', []]);
    expect(Number(world.api.find('NodePool', 'default').status.hourlyCost)).toBe(world.bill());
  });

  test('avoids a zone that the cloud calls scarce, and is not moved there for its price', async () => {
    const amend = (each) => (each.zone === 'a' ? { ...each, risk: 0.24 } : each);
    const world = clusterOn([spot('a', 1), spot('b', 1.2)], { amend });
    await world.run(2 * HOUR);
    expect([world.zones(), world.evicted]).toEqual(['b', []]);
  });

  test('moves to other spot for a saving of a fifth, and not of a tenth', async () => {
    const world = clusterOn([spot('a', 1), spot('b', 2)]);
    await world.run(5 * MINUTE);
    world.apply(offering([spot('a', 1), spot('b', 0.9)]));
    await world.run(HOUR);
    expect([world.zones(), world.evicted]).toEqual(['a', []]);
    world.apply(offering([spot('a', 1), spot('b', 0.8)]));
    await world.run(10 * MINUTE);
    expect(world.zones()).toBe('b');
  });

  test('is not moved back for two hours after a reclaim, even by the next leader', async () => {
    const world = clusterOn([spot('a', 0.3), onDemand('b')]);
    await world.run(5 * MINUTE);
    world.notify(world.noticeFor(world.machines()[0]));
    await world.run(5 * MINUTE);
    await world.restart();
    await world.run(110 * MINUTE);
    expect([world.zones(), world.evicted.length]).toEqual(['b', 1]);
    await world.run(15 * MINUTE);
    expect(world.zones()).toBe('a');
  });

  test('that was reclaimed is bought again for a pending pod that has no other', async () => {
    const world = clusterOn([spot('a', 0.3)]);
    await world.run(5 * MINUTE);
    world.notify(world.noticeFor(world.machines()[0]));
    await world.run(5 * MINUTE);
    expect(world.nodes()).toEqual(['default-2']);
  });

  test('that is at risk keeps running, and gets no more nodes', async () => {
    const world = clusterOn([spot('a', 0.3), spot('b', 0.35)]);
    await world.run(5 * MINUTE);
    world.notify(world.noticeFor(world.machines()[0], { isAdvisory: true }));
    await world.run(5 * MINUTE);
    world.scale('web', 2);
    await world.run(5 * MINUTE);
    expect([world.zones(), world.evicted]).toEqual(['ab', []]);
  });

  test('that is sold out sends a burst to several others, and is still avoided once it may be tried', async () => {
    const world = clusterOn(NEAR, { replicas: 12 });
    const scope = { instanceType: 'm', zone: 'a', capacityType: 'spot' };
    world.cloud.refuse = ({ shape }) =>
      shape.zone === 'a'
        ? { kind: 'unavailable', scope, retryAfter: 3 * MINUTE, message: 'sold out' }
        : undefined;
    await world.run(10 * MINUTE);
    world.cloud.refuse = () => undefined;
    world.scale('web', 13);
    await world.run(5 * MINUTE);
    expect(world.zones()).toMatch(/^b{7,8}c{5,6}$/);
  });

  test('has its warning read at once behind a thousand other messages', async () => {
    const world = clusterOn(NEAR);
    await world.run(5 * MINUTE);
    const others = Array.from({ length: 1000 }, (_, at) => world.noticeFor({ providerId: `other-${at}` }));
    world.notify(...others, world.noticeFor(world.machines()[0]));
    await world.run(SECOND);
    expect(world.told('Node', 'Interrupted')).toEqual(['going']);
  });
});

describe('spot that its class withholds', () => {
  const amend = (each) => (each.capacityType === 'spot' ? { ...each, withheld: 'no queue: add one' } : each);

  test('is not bought, and what runs stays at its price', async () => {
    const world = clusterOn([spot('a', 0.3), onDemand('b')]);
    await world.run(5 * MINUTE);
    world.cloud.amend = amend;
    await world.restart();
    world.scale('web', 2);
    await world.run(3 * HOUR);
    expect([world.zones(), world.evicted]).toEqual(['ab', []]);
    expect(Number(world.api.find('NodePool', 'default').status.hourlyCost)).toBe(1.3);
    expect(world.poolCondition()).toMatchObject({
      status: 'True',
      message: '2 offerings; no queue: add one',
    });
  });

  test('is explained to the pod and on a pool that has nothing else', async () => {
    const world = clusterOn([spot('a', 0.3), onDemand('b')], { types: ['spot'], amend });
    await world.run(5 * MINUTE);
    expect(world.cloud.asked).toEqual([]);
    expect(world.poolCondition()).toMatchObject({ status: 'False', message: 'no queue: add one' });
    const [note] = world.notes.filter(({ kind }) => kind === 'Pod');
    expect(note.message).toContain('no queue: add one');
    expect(note.message).not.toContain('Wait');
  });

  test('is no concern of a pool that allows none', async () => {
    const world = clusterOn([spot('a', 0.3), onDemand('b')], { types: ['on-demand'], amend });
    await world.run(5 * MINUTE);
    expect(world.poolCondition().message).toBe('1 offerings');
  });
});

describe('a reserved node', () => {
  const RESERVED = { zone: 'a', capacityType: 'reserved', price: 0.001 };
  const amend = (each) =>
    each.capacityType === 'reserved' ? { ...each, labels: { [RESERVATION]: 'cr-1' } } : each;

  async function afterItsEnd(others, options = {}) {
    const world = clusterOn([RESERVED, ...others], { amend, ...options });
    world.cloud.listInterval = 2 * MINUTE;
    await world.run(5 * MINUTE);
    expect(world.api.find('Node', 'default-1').metadata.labels[RESERVATION]).toBe('cr-1');
    world.apply(offering(others));
    world.machines()[0].capacityType = 'on-demand';
    await world.run(10 * MINUTE);
    return world;
  }

  test('whose reservation ends is relabelled and repriced in place', async () => {
    const world = await afterItsEnd([onDemand('a')]);
    const { shape } = world.api.find('NodeClaim', 'default-1').spec;
    expect(shape).toMatchObject({ id: 'm/a/on-demand', capacityType: 'on-demand', price: 1 });
    const { labels } = world.api.find('Node', 'default-1').metadata;
    expect(labels).toMatchObject({ [CAPACITY_TYPE]: 'on-demand', 'karpenter.sh/capacity-type': 'on-demand' });
    expect(Object.keys({ ...labels, ...shape.labels }).filter((key) => key.includes('reservation'))).toEqual(
      [],
    );
    expect([Number(world.api.find('NodePool', 'default').status.hourlyCost), world.evicted]).toEqual([1, []]);
    expect(world.told('NodeClaim', 'ReservationEnded')).toHaveLength(1);
  });

  test('is then consolidated like any other', async () => {
    expect((await afterItsEnd([onDemand('a'), onDemand('b', 0.5)])).zones()).toBe('b');
  });

  test('counts at its true price in a pool that allows only reservations, and runs until there is another', async () => {
    const world = await afterItsEnd([onDemand('a')], { types: ['reserved'] });
    expect([Number(world.api.find('NodePool', 'default').status.hourlyCost), world.evicted]).toEqual([1, []]);
  });

  test('is drained when its end is due, with no notice sent and across a restart', async () => {
    const world = clusterOn([RESERVED, onDemand('b')], { amend });
    const dueAt = world.clock.now() + HOUR + 10 * SECOND;
    world.cloud.scheduledNotices = async (ids) =>
      ids.map((providerId) => world.noticeFor({ providerId }, { dueAt }));
    await world.run(30 * MINUTE);
    await world.restart();
    await world.run(dueAt - world.clock.now() - SECOND);
    expect(world.evicted).toEqual([]);
    await world.run(2 * SECOND);
    expect(world.told('Node', 'Interrupted')).toEqual(['going']);
    await world.run(2 * MINUTE);
    expect(world.zones()).toBe('b');
  });
});

describe('a zone that is short of addresses', () => {
  async function launchedWith(offerings, pod = {}) {
    const world = clusterOn(offerings, { pod });
    const asked = [];
    world.cloud.prepare = async ({ shape, pods }) => {
      asked.push(pods);
      const crowding = shape.zone === 'a' ? { roomierZones: ['c'], message: 'short' } : undefined;
      return { kind: 'prepared', parameters: {}, crowding };
    };
    await world.run(MINUTE);
    expect(asked[0]).toBe(1);
    return world.zones();
  }
  const EVEN = ['a', 'b', 'c'].map((zone) => onDemand(zone));

  test('passes the launch to one that has enough', async () => {
    expect(await launchedWith(EVEN)).toBe('c');
  });

  test('keeps it if the pod needs that zone, or the other costs far more', async () => {
    expect(await launchedWith(EVEN, { nodeSelector: { 'topology.kubernetes.io/zone': 'a' } })).toBe('a');
    expect(await launchedWith([onDemand('a'), onDemand('c', 2)])).toBe('a');
  });
});
