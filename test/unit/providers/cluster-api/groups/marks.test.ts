// A MachineSet takes marked Machines in the order of their names, whoever marked them and whenever: see
// core/reconcilers/machineset/machineset_deletion_order.go in kubernetes-sigs/cluster-api.
import { expect, test } from 'vitest';
import { MINUTE, SECOND } from '../../../../../lib/runtime/clock.ts';
import { DELETE_MACHINE, group } from '../../../../fakes/cluster-api/groups.ts';
import { clusterOfGroups } from '../../../../support/virtual/groups.ts';
import { deployment } from '../../../../support/builders.ts';

const mark = (world, name, value) =>
  world.api.edit('Machine', name, { metadata: { annotations: { [DELETE_MACHINE]: value } } });
const marked = ({ api }) =>
  api.all('Machine').flatMap(({ metadata }) => (metadata.annotations?.[DELETE_MACHINE] ? metadata.name : []));

async function withBusyNodes(count) {
  const world = await clusterOfGroups([group('workers'), deployment('web', count, { cpu: 3 })]);
  world.start();
  await world.run(3 * MINUTE);
  return world;
}

/** Ends the pod of a node, and deletes the node's claim. */
function retire(world, node) {
  const pod = world.podsOf('web').find(({ spec }) => spec.nodeName === node);
  world.api.remove('Pod', pod.metadata.name, 0);
  world.scale('web', world.api.find('Deployment', 'web').spec.replicas - 1);
  const claim = world.api.all('NodeClaim').find(({ status }) => status.nodeName === node);
  world.api.remove('NodeClaim', claim.metadata.name);
}

test.each(['MachineDeployment', 'MachinePool'])(
  'a launch that is taken back before it has chosen its Machine lowers the count of a %s',
  async (kind) => {
    const world = await clusterOfGroups([group('workers', { kind }), deployment('web', 1, { cpu: 3 })]);
    world.capi.faults.set('workers', 'blocked');
    world.start();
    await world.run(MINUTE);
    await world.stop();
    world.scale('web', 0);
    world.api.remove('NodeClaim', world.claims()[0]);
    world.capi.faults.set('workers', 'hangs');
    world.capi.wake();
    await world.run(5 * SECOND);
    expect(world.capi.made).toEqual(['workers-0']);
    world.start();
    await world.run(3 * MINUTE);
    expect([world.replicas('workers'), world.api.all('Machine')]).toEqual([0, []]);
  },
);

test("a mark left by a removal that was given up does not end a busy Machine in another's place", async () => {
  const world = await withBusyNodes(2);
  mark(world, 'workers-0', 'updraft');
  retire(world, 'workers-1');
  await world.run(5 * MINUTE);
  expect([...world.capi.ended]).toEqual([['workers-1', []]]);
  expect([world.replicas('workers'), marked(world)]).toEqual([1, []]);
});

test('such a mark is taken off a Machine that is adopted', async () => {
  const world = await clusterOfGroups([group('workers', { replicas: 1, min: 1 })]);
  await world.run(MINUTE);
  mark(world, 'workers-0', 'updraft');
  world.start();
  await world.run(MINUTE);
  expect([world.claims().length, marked(world)]).toEqual([1, []]);
});

test("a user's mark on the drained Machine itself does not hold it", async () => {
  const world = await withBusyNodes(2);
  mark(world, 'workers-1', 'yes');
  retire(world, 'workers-1');
  await world.run(5 * MINUTE);
  expect([[...world.capi.ended], world.replicas('workers')]).toEqual([[['workers-1', []]], 1]);
});

test("a user's mark on another Machine has the drained one replaced", async () => {
  const world = await withBusyNodes(2);
  mark(world, 'workers-0', 'yes');
  retire(world, 'workers-1');
  await world.run(5 * MINUTE);
  expect([[...world.capi.ended], world.replicas('workers')]).toEqual([[['workers-1', []]], 2]);
});

test('a rollout that waits for deletions has the drained Machine replaced', async () => {
  const world = await withBusyNodes(2);
  world.capi.holdsRollouts = true;
  world.api.edit('MachineDeployment', 'workers', { spec: { rollout: { strategy: { type: 'OnDelete' } } } });
  world.rollOut('workers');
  await world.run(MINUTE);
  retire(world, 'workers-1');
  await world.run(5 * MINUTE);
  expect([[...world.capi.ended], world.replicas('workers')]).toEqual([[['workers-1', []]], 2]);
});
