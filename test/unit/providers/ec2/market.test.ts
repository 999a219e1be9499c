import { describe, expect, test } from 'vitest';
import { poolShapes } from '../../../../lib/capacity/pool-shapes.ts';
import { podShape } from '../../../../lib/model/pod-shape.ts';
import { plan } from '../../../../lib/planner/plan.ts';
import { plannerPool } from '../../../../lib/planner/pool.ts';
import { createAwsClients } from '../../../../lib/providers/ec2/clients.ts';
import { Ec2Provider } from '../../../../lib/providers/ec2/provider.ts';
import { SubnetRoom } from '../../../../lib/providers/ec2/room.ts';
import { HOUR, MINUTE, systemClock } from '../../../../lib/runtime/clock.ts';
import { event } from '../../../fakes/aws/account.ts';
import { endReservation } from '../../../fakes/aws/supply.ts';
import { parsed, pods, pool } from '../../../support/builders.ts';
import { A, B, C, cloud, environmentOf, offerOf } from './harness.ts';

const RESERVATION = 'updraft.dev/capacity-reservation-id';
const ZONE_ID = 'topology.k8s.aws/zone-id';
const tagged = { Tags: [{ Key: 'for', Value: 'ml' }] };
const SELECTING = { capacityReservationSelectorTerms: [{ tags: { for: 'ml' } }] };

/** A provider as `serve` makes it. */
const serving = ({ aws, environment }, interruptionQueue?) =>
  new Ec2Provider(
    { ...environment, launches: true },
    { clients: createAwsClients(aws.settings, systemClock), interruptionQueue },
  );
const offered = ({ type }, capacityType, name = 'm5.large') =>
  type(name).offerings.filter((each) => each.capacityType === capacityType);

function planned({ resolved }, wanted, requirements = []) {
  const nodePool = parsed(pool('ci', { requirements, nodeClassRef: { kind: 'EC2NodeClass', name: 'ec2' } }));
  return plan({
    pods: wanted.map((each) => ({ id: each.metadata.name, shape: podShape(each) })),
    daemonSets: [],
    nodes: [],
    pools: [plannerPool(nodePool, poolShapes(nodePool, resolved, []))],
  });
}

function requestIn(offer, id) {
  const nodePool = parsed(pool('ci'));
  const shape = poolShapes(nodePool, offer.resolved, []).shapes.find(
    ({ labels }) => labels[RESERVATION] === id,
  );
  return { ...offer.request(shape.instanceType), shape };
}

describe('spot with no interruption queue', () => {
  const withheld = (offer) => offered(offer, 'spot').map((each) => each.withheld);

  test('is withheld by serve, and keeps its price', async () => {
    const world = await cloud();
    const offer = await offerOf(serving(world));
    expect(withheld(offer)).toEqual(
      Array(3).fill(expect.stringMatching(/--interruption-queue.*allowSpotWithoutQueue/)),
    );
    expect(offered(offer, 'spot')).toMatchObject(offered(await world.offer(), 'spot'));
    expect(offered(offer, 'on-demand').filter((each) => each.withheld)).toEqual([]);
    expect(offer.revision()).toEqual((await offerOf(serving(world, 'notices'))).revision());
  });

  test('is sold with a queue, to a class that allows it, and to a command that only plans', async () => {
    const world = await cloud();
    const offers = [
      await offerOf(serving(world, 'notices')),
      await offerOf(serving(world), { allowSpotWithoutQueue: true }),
      await world.offer(),
    ];
    expect(offers.flatMap(withheld)).toEqual(Array(9).fill(undefined));
  });
});

// EC2 User Guide, "Spot placement score".
describe('placement scores', () => {
  test('make spot of their group and zone riskier, and leave its price', async () => {
    const world = await cloud();
    world.aws.spotScore = (zoneId, { InstanceRequirements }) =>
      zoneId === (InstanceRequirements.AcceleratorManufacturers ? 'use1-az2' : 'use1-az1') ? 4 : 9;
    const offer = await offerOf(serving(world, 'notices'));
    const risks = (...which) => offered(offer, ...which).map(({ risk = 0 }) => risk);
    expect(risks('spot')).toEqual([0.15, 0, 0]);
    expect(risks('spot', 'p4d.24xlarge').slice(0, 2)).toEqual([0, 0.15]);
    expect(risks('on-demand')).toEqual([0, 0, 0]);
    expect(offered(offer, 'spot')).toMatchObject(offered(await world.offer(), 'spot'));
  });

  test('are asked for in the same five ways, every 15 minutes, whatever the classes', async () => {
    const world = await cloud();
    const provider = serving(world, 'notices');
    for (const minutes of [0, 10, 6]) {
      await world.clock.advance(minutes * MINUTE);
      await offerOf(provider, { tags: { at: String(minutes) } });
    }
    const asked = world.aws.callsTo('GetSpotPlacementScores').map(({ input }) => JSON.stringify(input));
    expect([asked.length, new Set(asked).size]).toEqual([10, 5]);
    expect(world.environment.warnings).toEqual([]);
  });

  test('that are denied cost one warning, and no spot', async () => {
    const world = await cloud();
    world.aws.permits = ({ action }) => action !== 'GetSpotPlacementScores';
    const provider = serving(world, 'notices');
    await offerOf(provider);
    expect(offered(await offerOf(provider), 'spot')).toEqual(offered(await world.offer(), 'spot'));
    expect(world.environment.warnings).toEqual([expect.stringContaining('ec2:GetSpotPlacementScores')]);
  });
});

describe('a reservation', () => {
  test('is selected by its labels, to the last of its own places, and gets the launch', async () => {
    const { aws, offer, sent } = await cloud();
    aws.addReservation('cr-1', 'm5.large', A, 9, tagged);
    aws.addReservation('cr-2', 'm5.large', A, 2, { ...tagged, Interruptible: true });
    const all = await offer(SELECTING);
    const nodeSelector = { 'karpenter.k8s.aws/capacity-reservation-id': 'cr-2' };
    const { nodes, unplaced } = planned(all, pods('job', 3, { cpu: '1500m' }, { nodeSelector }));
    expect([nodes.length, unplaced.length]).toEqual([2, 1]);
    expect(nodes[0].shape.labels).toMatchObject({
      'updraft.dev/capacity-reservation-type': 'default',
      'updraft.dev/capacity-reservation-interruptible': 'true',
      [ZONE_ID]: 'use1-az1',
    });
    await sent({ ...all.request(), shape: nodes[0].shape });
    expect(aws.reservations.map((each) => each.AvailableInstanceCount)).toEqual([9, 1]);
  });

  test('that is full is refused alone, and no other stands in for it', async () => {
    const { aws, offer, launch } = await cloud();
    for (const id of ['cr-1', 'cr-2']) aws.addReservation(id, 'm5.large', A, 1, tagged);
    const all = await offer(SELECTING);
    expect((await launch(requestIn(all, 'cr-1'))).kind).toBe('launched');
    expect((await launch(requestIn(all, 'cr-1'))).scope).toEqual({ reservation: 'cr-1' });
    expect((await launch(requestIn(all, 'cr-2'))).kind).toBe('launched');
  });

  // EC2 User Guide, "Launch instances into an existing Capacity Reservation": the tenancy must match.
  test('is offered only to a class of its tenancy', async () => {
    const { aws, offer, environment } = await cloud();
    aws.addReservation('cr-shared', 'm5.large', A, 1, tagged);
    aws.addReservation('cr-own', 'm5.large', A, 1, { ...tagged, Tenancy: 'dedicated' });
    const ids = async (spec) =>
      offered(await offer({ ...SELECTING, ...spec }), 'reserved').map(({ labels }) => labels[RESERVATION]);
    expect(await ids({})).toEqual(['cr-shared']);
    expect(environment.warnings).toEqual([
      expect.stringContaining('cr-own is not used: its tenancy is dedicated'),
    ]);
    expect(await ids({ tenancy: 'dedicated' })).toEqual(['cr-own']);
  });

  // EC2 User Guide, "Cancel a Capacity Reservation": its instances run on at the On-Demand rate.
  test('that has ended leaves its instances running on demand, with no notice', async () => {
    const { aws, clock, provider, offer, sent } = await cloud();
    aws.addReservation('cr-1', 'm5.large', A, 1, { ...tagged, EndDate: clock.now() + HOUR });
    await sent(requestIn(await offer(SELECTING), 'cr-1'));
    expect(await provider.list()).toMatchObject([
      {
        capacityType: 'reserved',
        reservation: {
          'updraft.dev/capacity-reservation-id': 'cr-1',
          'updraft.dev/capacity-reservation-type': 'default',
          'updraft.dev/capacity-reservation-interruptible': 'false',
        },
      },
    ]);
    expect(await provider.scheduledNotices()).toEqual([]);
    endReservation(aws, 'cr-1');
    expect(await provider.list()).toMatchObject([{ capacityType: 'on-demand' }]);
  });
});

// EC2 User Guide, "How Amazon EC2 Capacity Blocks work" and "Monitor Capacity Blocks using EventBridge".
describe('a Capacity Block', () => {
  async function inBlock(fields = {}) {
    const world = await cloud();
    const end = world.clock.now() + 2 * HOUR;
    const block = { ...tagged, ReservationType: 'capacity-block', EndDate: end, ...fields };
    world.aws.addReservation('cr-1', 'm5.large', A, 4, block);
    const all = await world.offer(SELECTING);
    await world.sent(requestIn(all, 'cr-1'));
    await world.sent(all.request());
    return { ...world, all, end, machineId: world.aws.instances[0].InstanceId };
  }

  test.each([
    ['instances', {}, 40],
    ['an UltraServer', { LaunchStatus: 'launchable' }, 70],
  ])('of %s closes in time, and a new process knows when to drain it', async (_, fields, minutes) => {
    const { all, clock, end, machineId, offer, launch, restart } = await inBlock(fields);
    const dueAt = end - minutes * MINUTE;
    expect(await restart().scheduledNotices()).toMatchObject([{ machineId, dueAt }]);
    await clock.advance(dueAt - clock.now() - 1);
    expect(offered(await offer(SELECTING), 'reserved')).toHaveLength(1);
    await clock.advance(1);
    expect((await launch(requestIn(all, 'cr-1'))).kind).toBe('unavailable');
    expect(offered(await offer(SELECTING), 'reserved')).toEqual([]);
  });

  test('that is extended is drained later', async () => {
    const { aws, end, provider } = await inBlock();
    await provider.scheduledNotices();
    aws.reservations[0].EndDate = end + 24 * HOUR;
    expect(await provider.scheduledNotices()).toMatchObject([{ dueAt: end + 24 * HOUR - 40 * MINUTE }]);
  });

  test('has its own instances drained by its expiration warning', async () => {
    const world = await inBlock();
    for (const id of ['cr-1', 'cr-other'])
      world.aws.send(
        'notices',
        event('Capacity Block Expiration Warning', { 'capacity-reservation-id': id }),
      );
    const heeded = [];
    const heed = async ({ machineId }) => void heeded.push(machineId);
    await serving(world, 'notices').receiveNotices(heed, new AbortController().signal);
    expect(heeded).toEqual([world.machineId]);
  });
});

describe('a zone id', () => {
  const requirements = [{ key: ZONE_ID, operator: 'In', values: ['use1-az3'] }];
  const selecting = pods('web', 1, { cpu: 1 }, { nodeSelector: { [ZONE_ID]: 'use1-az2' } });

  test('comes from the subnets, for a pod or a pool to select', async () => {
    const all = await (await cloud()).offer();
    expect(planned(all, selecting).nodes[0].shape.zone).toBe(B);
    expect(planned(all, pods('web', 1, { cpu: 1 }), requirements).nodes[0].shape.zone).toBe(C);
  });

  test('is unknown with no account, and the reason says so', async () => {
    const all = await offerOf(new Ec2Provider(environmentOf()));
    for (const { unplaced } of [
      planned(all, selecting),
      planned(all, pods('web', 1, { cpu: 1 }), requirements),
    ])
      expect(unplaced[0].reason).toMatch(/subnets of an EC2NodeClass/);
  });
});

// Pods take their addresses from the node's subnet: amazon-vpc-cni-k8s, README.md, "ENI Allocation".
describe('a subnet that is short of addresses for the pods', () => {
  async function withFree(free, spec = {}) {
    const world = await cloud();
    for (const [zone, count] of Object.entries(free))
      world.aws.subnet(`subnet-${zone}`).AvailableIpAddressCount = count;
    const { request } = await world.offer(spec);
    return () => world.provider.prepare({ ...request(), pods: 17 });
  }

  test('names the zones that have enough, counting the launches before it', async () => {
    const prepare = await withFree({ a: 40, b: 17 });
    expect([(await prepare()).crowding, (await prepare()).crowding]).toEqual([undefined, undefined]);
    expect((await prepare()).crowding).toEqual({
      roomierZones: [C],
      message: 'the node and its pods need 18 addresses, and subnet-a has 4 left',
    });
  });

  test('is used when no zone has more, or when pods have subnets of their own', async () => {
    for (const prepare of [
      await withFree({ a: 3, b: 3, c: 3 }),
      await withFree({ a: 3 }, { reservedENIs: 1 }),
    ])
      expect(await prepare()).toMatchObject({ kind: 'prepared', crowding: undefined });
  });

  test('is no concern of an IPv6 cluster', () => {
    const subnets = [
      { id: 'short', zone: A, freeAddresses: 3 },
      { id: 'roomy', zone: B, freeAddresses: 100 },
    ];
    const crowding = (ipFamily) => {
      const settings = { spec: { reservedENIs: 0 }, ipFamily, subnets, additional: [], fixedSubnets: [] };
      return new SubnetRoom(systemClock).choose(settings, [{ spec: {} }], { zone: A }, 17).crowding
        ?.roomierZones;
    };
    expect([crowding('ipv4'), crowding('ipv6')]).toEqual([[B], undefined]);
  });
});
