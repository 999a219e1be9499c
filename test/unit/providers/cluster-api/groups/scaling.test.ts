import { describe, expect, test } from 'vitest';
import { MINUTE, SECOND } from '../../../../../lib/runtime/clock.ts';
import { DELETE_MACHINE, group, groupClass } from '../../../../fakes/cluster-api/groups.ts';
import { catalog, deployment, instanceType, overlay } from '../../../../support/builders.ts';
import { clusterOfGroups, groupPool } from '../../../../support/virtual/groups.ts';

const KINDS = ['MachineDeployment', 'MachinePool'];
const LEDGER = 'updraft.dev/scaling';
const web = (replicas, options) => deployment('web', replicas, { cpu: 3 }, options);

async function started(manifests, duration = 3 * MINUTE) {
  const world = await clusterOfGroups(manifests);
  world.start();
  await world.run(duration);
  return world;
}

function priced(prices) {
  const types = Object.entries(prices).map(([name, price]) =>
    instanceType(
      name,
      { cpu: 4, memory: '16Gi' },
      { offerings: [{ zone: 'a', capacityType: 'on-demand', price }] },
    ),
  );
  const list = catalog(types);
  return [list, groupClass({ catalog: list.metadata.name })];
}

/** Frees the node that would be the last to go by the MachineSet's own order, and returns its name. */
function emptyNewest(world) {
  const node = world.capi.made.at(-1);
  const { metadata } = world.podsOf('web').find(({ spec }) => spec.nodeName === node);
  world.api.remove('Pod', metadata.name, 0);
  world.scale('web', world.api.find('Deployment', 'web').spec.replicas - 1);
  return node;
}

describe.each(KINDS)('a %s', (kind) => {
  test('grows from zero, and gives up exactly the machine that was drained', async () => {
    const world = await started([group('workers', { kind }), web(3)]);
    expect([world.replicas('workers'), world.running('web'), world.claims().length]).toEqual([3, 3, 3]);
    const node = emptyNewest(world);
    await world.run(5 * MINUTE);
    expect([...world.capi.ended]).toEqual([[node, []]]);
    expect([world.replicas('workers'), world.capi.made.length, world.claims().length]).toEqual([2, 3, 2]);
    expect(world.group('workers').metadata.annotations).not.toHaveProperty([LEDGER]);
  });

  test('keeps its minimum, and no node is closed that could not go', async () => {
    const world = await clusterOfGroups([group('workers', { kind, replicas: 4, min: 2 })]);
    const closed = new Set();
    world.api.onChange(
      'Node',
      (node) =>
        node?.spec.taints?.some(({ key }) => key === 'updraft.dev/disrupted') &&
        closed.add(node.metadata.name),
    );
    world.start();
    await world.run(15 * MINUTE);
    expect([world.replicas('workers'), world.capi.made.length, closed.size]).toEqual([2, 4, 2]);
  });

  /** The provider's nth write takes effect or not, and nothing after it does. Then a new process starts. */
  async function killedAt(world, nth, lands, duration) {
    let writes = 0;
    const client = new Proxy(world.api, {
      get:
        (api, method) =>
        async (...args) => {
          const isWrite = method === 'patch' || method === 'delete';
          if (writes >= nth) throw new Error('killed');
          if (!isWrite || ++writes < nth) return api[method](...args);
          world.worker.abort();
          if (lands) await api[method](...args);
          throw new Error('killed');
        },
    });
    if (world.worker) await world.stop();
    world.start(client);
    await world.run(duration);
    expect(writes).toBe(nth);
    await world.stop();
    world.start();
    await world.run(6 * MINUTE);
  }
  const kills = (steps) =>
    steps.flatMap((step, at) => [true, false].map((lands) => ({ step, nth: at + 1, lands })));

  describe.each([10 * SECOND, 20 * MINUTE])('with Updraft down for up to %i ms', (down) => {
    test.each(kills(['raising the count', 'binding the Machine', 'tagging it']))(
      'a kill while $step (written: $lands) buys one machine',
      async ({ nth, lands }) => {
        const world = await clusterOfGroups([group('workers', { kind }), web(1)]);
        await killedAt(world, nth, lands, down);
        expect([world.replicas('workers'), world.capi.made.length, world.running('web')]).toEqual([1, 1, 1]);
        expect([world.claims().length, world.capi.ended.size, world.evicted]).toEqual([1, 0, []]);
        expect(world.group('workers').metadata.annotations).not.toHaveProperty([LEDGER]);
      },
    );
  });

  test.each(kills(['marking the Machine', 'lowering the count', 'closing the record']))(
    'a kill while $step (written: $lands) removes that machine alone',
    async ({ nth, lands }) => {
      const world = await started([group('workers', { kind }), web(3)]);
      const node = emptyNewest(world);
      await killedAt(world, nth, lands, 4 * MINUTE);
      expect([...world.capi.ended]).toEqual([[node, []]]);
      expect([world.replicas('workers'), world.capi.made.length, world.claims().length]).toEqual([2, 3, 2]);
    },
  );

  test.each(['fails', 'hangs', 'never-joins', 'blocked'])(
    'whose launch %s gives way to the next group',
    async (fault) => {
      const world = await clusterOfGroups([
        priced({ cheap: 1, dear: 2 }),
        group('cheap', { kind, replicas: 1 }),
        group('dear', { kind }),
        web(1),
      ]);
      await world.run(MINUTE);
      world.capi.faults.set('cheap', fault);
      world.scale('web', 2);
      world.start();
      await world.run(14 * MINUTE);
      expect([world.running('web'), world.replicas('dear')]).toEqual([2, 1]);
      // A pool's count stays up until there is a Machine to mark.
      expect(world.replicas('cheap')).toBe(fault === 'blocked' && kind === 'MachinePool' ? 2 : 1);
      expect([...world.capi.ended.values()].flat()).toEqual([]);
    },
  );
});

test('the cheaper group fills to its maximum, and the other takes the rest', async () => {
  const world = await started([
    priced({ cheap: 1, dear: 2 }),
    group('cheap', { max: 2 }),
    group('dear', { max: 2 }),
    web(3),
  ]);
  expect([world.replicas('cheap'), world.replicas('dear')]).toEqual([2, 1]);
  world.scale('web', 6);
  await world.run(5 * MINUTE);
  expect([world.replicas('cheap'), world.replicas('dear'), world.running('web')]).toEqual([2, 2, 4]);
  expect(world.told('NodeClaim', 'LaunchFailed')).toEqual([]);
});

test('one large machine is bought where it costs less than the small ones that it spares', async () => {
  const annotations = { 'capacity.cluster-autoscaler.kubernetes.io/cpu': '16' };
  const world = await started([
    priced({ small: 1, large: 3 }),
    group('small'),
    group('large', { cpu: 16, annotations }),
    web(5),
  ]);
  expect([world.replicas('small'), world.replicas('large'), world.running('web')]).toEqual([0, 1, 5]);
});

test("each group's own taints and labels decide which pods it gets", async () => {
  const taint = { key: 'gpu', value: 'true', effect: 'NoSchedule' };
  const annotations = {
    'capacity.cluster-autoscaler.kubernetes.io/taints': 'gpu=true:NoSchedule',
    'capacity.cluster-autoscaler.kubernetes.io/labels': 'team=ml',
  };
  const world = await started([
    priced({ gpu: 1, plain: 2 }),
    group('gpu', { annotations, node: { taints: [taint], labels: { team: 'ml' } } }),
    group('plain'),
    web(1),
    deployment('ml', 2, { cpu: 3 }, { nodeSelector: { team: 'ml' }, tolerations: [taint] }),
  ]);
  expect([world.replicas('gpu'), world.replicas('plain'), world.running('web'), world.running('ml')]).toEqual(
    [2, 1, 1, 2],
  );
});

test('consolidation moves pods together down to the minimum, and evicts none in vain', async () => {
  const world = await clusterOfGroups([priced({ workers: 1 }), group('workers', { replicas: 4, min: 3 })]);
  await world.run(MINUTE);
  world.apply(deployment('web', 4, { cpu: '500m' }));
  await world.run(MINUTE);
  expect(new Set(world.podsOf('web').map(({ spec }) => spec.nodeName)).size).toBe(4);
  world.start();
  await world.run(20 * MINUTE);
  expect([world.replicas('workers'), world.evicted.length, world.running('web')]).toEqual([3, 1, 4]);
});

describe("Cluster API's own changes", () => {
  test("a rollout's Machines are adopted, and the count stays", async () => {
    const world = await started([group('workers', { min: 2, max: 3, replicas: 2 }), web(2)]);
    world.rollOut('workers');
    await world.run(20 * MINUTE);
    expect([world.replicas('workers'), world.running('web')]).toEqual([2, 2]);
    expect(world.api.all('NodeClaim').map(({ status }) => status.nodeName)).toEqual(world.nodes());
    expect(world.nodes()).toHaveLength(2);
    expect(world.capi.made).toHaveLength(4);
  });

  test('no node is removed during a rollout, and the empty ones go after it', async () => {
    const world = await started([group('workers'), web(3)]);
    world.capi.holdsRollouts = true;
    world.rollOut('workers');
    emptyNewest(world);
    await world.run(10 * MINUTE);
    expect([world.replicas('workers'), world.capi.ended.size]).toEqual([3, 0]);
    expect(world.nodes().flatMap(world.taintsOf)).not.toContain('updraft.dev/disrupted');
    world.capi.holdsRollouts = false;
    world.capi.wake();
    await world.run(20 * MINUTE);
    expect([world.replicas('workers'), world.running('web'), world.claims().length]).toEqual([2, 2, 2]);
  });

  test("a kubelet whose version differs from the template's is no rollout", async () => {
    const world = await started([group('workers'), web(2)]);
    world.capi.faults.set('workers', 'odd-version');
    world.capi.wake();
    const node = emptyNewest(world);
    await world.run(5 * MINUTE);
    expect([...world.capi.ended]).toEqual([[node, []]]);
  });

  test('a claim keeps its node when the pod binds before the provider id is known', async () => {
    const world = await clusterOfGroups([
      groupPool({ disruption: { consolidateAfter: '10s' } }),
      group('workers'),
      web(1),
    ]);
    world.capi.faults.set('workers', 'late-id');
    world.start();
    await world.run(3 * MINUTE);
    expect([world.claims(), world.running('web'), world.told('NodeClaim', 'NotNeeded')]).toEqual([
      ['default-1'],
      1,
      [],
    ]);
  });

  test('a rollout that starts once a Machine is marked keeps the count from falling', async () => {
    const world = await started([group('workers'), web(3)]);
    world.capi.holdsRollouts = true;
    const cancel = world.api.onChange('Machine', (machine) => {
      if (!machine?.metadata.annotations?.[DELETE_MACHINE]) return;
      cancel();
      world.rollOut('workers');
    });
    emptyNewest(world);
    await world.run(10 * MINUTE);
    expect([world.replicas('workers'), world.capi.ended.size]).toEqual([3, 0]);
    const held = world
      .claims()
      .map((claim) => world.condition(claim, 'Ready'))
      .find(({ reason }) => reason === 'Held');
    expect(held.message).toBe('MachineDeployment workers is rolling out');
  });

  test("a health check's replacement takes the evicted pod, and no second machine is bought", async () => {
    const world = await started([group('workers'), web(1)]);
    world.api.remove('Machine', 'workers-0');
    await world.run(5 * MINUTE);
    expect(world.api.all('NodeClaim').map(({ status }) => status.nodeName)).toEqual(['workers-1']);
    expect([world.replicas('workers'), world.capi.made.length, world.running('web')]).toEqual([1, 2, 1]);
  });

  test('a Machine that is deleted before it has an instance is not bought twice', async () => {
    const world = await clusterOfGroups([group('workers'), web(1)]);
    const cancel = world.api.onChange('Machine', (machine) => {
      if (!machine?.metadata.annotations?.['updraft.dev/owner']) return;
      cancel();
      world.clock.after(0, () => world.api.remove('Machine', machine.metadata.name));
    });
    world.start();
    await world.run(3 * MINUTE);
    expect([world.replicas('workers'), world.capi.made.length, world.running('web')]).toEqual([1, 2, 1]);
  });

  test("a busy Machine that a user marked does not go in an empty one's place", async () => {
    const world = await started([group('workers'), web(2)]);
    world.api.edit('Machine', 'workers-0', { metadata: { annotations: { [DELETE_MACHINE]: 'yes' } } });
    emptyNewest(world);
    await world.run(10 * MINUTE);
    expect([world.replicas('workers'), world.capi.ended.size]).toEqual([2, 0]);
  });

  test('Machines that Updraft did not ask for are never collected, even with no Node', async () => {
    const world = await clusterOfGroups([group('workers', { replicas: 2 })]);
    world.capi.faults.set('workers', 'never-joins');
    world.start();
    await world.run(MINUTE);
    const owner = {
      cluster: 'ours',
      pool: 'default',
      nodeClass: 'prod',
      claim: { name: 'gone', uid: 'gone' },
    };
    const tags = JSON.stringify({ ...owner, instanceType: 'workers', zone: 'a', capacityType: 'on-demand' });
    world.api.edit('Machine', 'workers-0', { metadata: { annotations: { 'updraft.dev/owner': tags } } });
    await world.run(40 * MINUTE);
    expect([world.replicas('workers'), world.capi.ended.size]).toEqual([2, 0]);
  });

  test('a dead node of a group at its minimum is replaced', async () => {
    const world = await started([group('workers', { replicas: 2, min: 2 })]);
    world.api.edit('Node', 'workers-1', { status: { conditions: [{ type: 'Ready', status: 'Unknown' }] } });
    await world.run(40 * MINUTE);
    expect([world.replicas('workers'), world.nodes()]).toEqual([2, ['workers-0', 'workers-2']]);
  });
});

describe("the pool's changes", () => {
  test('expiry and new labels replace no node', async () => {
    const world = await started([groupPool({ labels: { old: 'x' } }), group('workers'), web(1)]);
    world.apply(groupPool({ labels: { team: 'a' }, expireAfter: '10m' }));
    await world.run(30 * MINUTE);
    const { labels } = world.api.find('Node', 'workers-0').metadata;
    expect([labels.team, labels.old, labels['updraft.dev/node-group']]).toEqual(['a', undefined, 'workers']);
    expect([world.capi.made.length, world.evicted]).toEqual([1, []]);
  });

  test.each([
    ['the pool is deleted', ({ api }) => api.remove('NodePool', 'default')],
    [
      'another autoscaler takes the group',
      ({ api }) =>
        api.edit('MachineDeployment', 'workers', {
          metadata: { annotations: { 'cluster.x-k8s.io/replicas-managed-by': 'other' } },
        }),
    ],
    ['the class is deleted', ({ api }) => api.remove('ClusterAPIGroupNodeClass', 'prod')],
    [
      'the pool gains a taint',
      ({ apply }) => apply(groupPool({ taints: [{ key: 'x', effect: 'NoExecute' }] })),
    ],
  ])('when %s, the nodes stay in their group and nothing of Updraft holds them', async (_, change) => {
    const world = await started([group('workers'), web(2)]);
    change(world);
    await world.run(10 * MINUTE);
    expect([world.replicas('workers'), world.evicted, world.claims()]).toEqual([2, [], []]);
    expect(
      world.api.all('Node').flatMap(({ metadata, spec }) => [...metadata.finalizers, ...spec.taints]),
    ).toEqual([]);
    expect(world.api.all('Machine').flatMap(({ metadata }) => Object.keys(metadata.annotations))).toEqual([]);
    expect(world.api.all('NodePool').filter(({ metadata }) => metadata.deletionTimestamp)).toEqual([]);
  });

  test("an overlay's counter applies, and it says that the group cannot take its hugepages", async () => {
    const capacity = { 'example.com/seat': 2, 'hugepages-2Mi': '1Gi' };
    const world = await started([
      overlay('both', { capacity, advertise: ['example.com/seat'] }),
      group('workers'),
      deployment('seated', 3, { cpu: '100m', 'example.com/seat': 1 }),
      deployment('paged', 1, { cpu: '100m', 'hugepages-2Mi': '1Gi' }),
    ]);
    expect([world.replicas('workers'), world.running('seated'), world.running('paged')]).toEqual([2, 3, 0]);
    expect(world.api.find('NodeOverlay', 'both').status.conditions[0]).toMatchObject({
      status: 'False',
      reason: 'FixedBootData',
      message: expect.stringContaining('hugepages-2Mi, which needs boot data: group workers has its own'),
    });
  });
});
