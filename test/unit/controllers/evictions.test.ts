import { afterEach, describe, expect, test } from 'vitest';
import { register } from '../../../lib/replay/virtual/machines.ts';
import { SECOND } from '../../../lib/runtime/clock.ts';
import { catalog, instanceType } from '../../support/builders.ts';
import { createWorld } from './world.ts';

let world;
afterEach(() => world.stop());

async function running(capacityType = 'spot') {
  world = createWorld({ requirements: [{ key: 'updraft.dev/capacity-type', operator: 'Exists' }] });
  const offerings = ['a', 'b'].map((zone, at) => ({ zone, capacityType, price: 1 + at }));
  world.api.put(catalog([{ ...instanceType('small', { cpu: 4, memory: '16Gi', pods: 110 }), offerings }]));
  world.addPending('app', 1, { cpu: 3 });
  await world.start();
  world.boot('default-1');
  await world.settle();
}

async function report(...conditions) {
  world.api.edit('Node', 'default-1', { status: { conditions } });
  await world.clock.advance(5 * SECOND);
}

const READY = { type: 'Ready', status: 'True' };
const LOST = { type: 'Ready', status: 'Unknown' };
const warnings = () =>
  (world.api.find('NodePool', 'default').status.spotWarnings ?? []).map(
    ({ reason, zone }) => `${reason} ${zone}`,
  );

// Microsoft Learn, "Node auto-drain" for AKS, and the repair policies of Azure/karpenter-provider-azure.
test.each([
  ['VMEventScheduled', 'True', 'Preempt Scheduled: Mon, 02 Mar 2026 19:01:45 GMT', 1, ['Reclaimed a']],
  ['PreemptionScheduled', 'True', 'Preempt Scheduled: Mon, 02 Mar 2026 19:01:45 GMT', 1, ['Reclaimed a']],
  ['PreemptionScheduled', 'True', 'SpotRebalanceRecommendation Advisory', 0, ['AtRisk a']],
  ['VMEventScheduled', 'True', 'Freeze Scheduled: Mon, 02 Mar 2026 19:01:45 GMT', 0, []],
  ['VMEventScheduled', 'False', 'Preempt Canceled', 0, []],
])(
  'the condition %s=%s with "%s" drains %i nodes and warns of %j',
  async (type, status, message, drained, warned) => {
    await running();
    await report(READY, { type, status, message });
    expect(world.told('NodeClaim', 'Interrupted')).toHaveLength(drained);
    expect(warnings()).toEqual(warned);
  },
);

describe('a machine that vanishes', () => {
  test.each([
    ['spot', ['Reclaimed a']],
    ['on-demand', []],
  ])('as %s warns of %j', async (capacityType, warned) => {
    await running(capacityType);
    world.cloud.machines.clear();
    await report(LOST);
    expect([world.told('NodeClaim', 'MachineGone').length, warnings()]).toEqual([1, warned]);
  });

  test.each([
    [LOST, ['Reclaimed a']],
    [READY, []],
  ])('by the deletion of a Node with %j warns of %j', async (condition, warned) => {
    await running();
    await report(condition);
    world.api.remove('Node', 'default-1');
    await world.clock.advance(5 * SECOND);
    expect([world.told('NodeClaim', 'NodeDeleted').length, warnings()]).toEqual([1, warned]);
  });
});

test("a Node is its claim's though Azure writes their provider id in another case", async () => {
  world = createWorld();
  const providerId =
    'azure:///subscriptions/s/resourceGroups/nodes/providers/Microsoft.Compute/virtualMachines/vm';
  const launch = world.cloud.launch.bind(world.cloud);
  world.cloud.launch = async (request) => {
    const { machines } = world.cloud;
    const made = await launch(request);
    machines.set(providerId, { ...machines.get(made.providerId), providerId });
    machines.delete(made.providerId);
    return { ...made, providerId };
  };
  world.addPending('app', 1, { cpu: 3 });
  await world.start();
  const machine = world.cloud.machines.get(providerId);
  register(world.api, { ...machine, providerId: providerId.replace('/nodes/', '/Nodes/') });
  await world.settle();
  expect(world.api.find('NodeClaim', 'default-1').status.nodeName).toBe('default-1');
});
