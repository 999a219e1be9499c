import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { MINUTE } from '../../../lib/runtime/clock.ts';
import { ownerFromTags } from '../../../lib/providers/provider.ts';
import { daemonSet, overlay, pod } from '../../support/builders.ts';
import { ownedBy } from '../../support/http.ts';
import { CLOUDS } from './clouds.ts';
import { workerFor } from './release.ts';

const AUTO = 'eks.amazonaws.com/instance-';
const ZONE_ID = 'topology.k8s.aws/zone-id';
const rule = (key, operator, ...values) => ({ key, operator, values });

/**
 * Starts today's worker on the release's spot m5.large. Its pool also had `requirements` and `labels`, for which the
 * release gave the node the plain labels `given`. `reserved` takes its reserved node instead, with these facts of its machine.
 */
async function upgraded({ requirements = [], labels = {}, given = labels, overlays = [], reserved } = {}) {
  const { config, launches } = JSON.parse(readFileSync(new URL('stored/ec2.json', import.meta.url), 'utf8'));
  const { claim, node, tags } = launches[reserved ? 2 : 1];
  const { template } = config.find(({ kind }) => kind === 'NodePool').spec;
  template.spec.requirements.push(...requirements);
  for (const each of [template.metadata.labels, claim.spec.poolLabels]) Object.assign(each, labels);
  for (const each of [claim.spec.shape.labels, node.metadata.labels]) Object.assign(each, given);
  const { provider } = await CLOUDS.ec2.connect();
  const world = await workerFor([...config, ...overlays], provider, ({ api, cloud }) => {
    const providerId = claim.status.providerID;
    api.put(claim);
    api.put(node);
    cloud.machines.set(providerId, {
      ...claim.spec.shape,
      providerId,
      launchedAt: 0,
      ...ownerFromTags(tags),
      ...reserved,
    });
  });
  await world.clock.advance(MINUTE);
  const { name } = claim.metadata;
  return Object.assign(world, {
    name,
    nodeLabels: () => world.api.find('Node', name).metadata.labels,
    async require(...more) {
      const spec = { requirements: [...template.spec.requirements, ...more] };
      world.api.edit('NodePool', 'default', { spec: { template: { spec } } });
      await world.clock.advance(MINUTE / 2);
    },
    drifts: () => world.told('NodeClaim', 'Retiring').map((message) => message.replace('Drifted: ', '')),
  });
}

test("a running node gains the twins and its hardware's labels in place, and is then left alone", async () => {
  const world = await upgraded();
  const gained = { 'updraft.dev/instance-hypervisor': 'nitro', [ZONE_ID]: expect.stringMatching(/-az\d$/) };
  expect(world.api.find('NodeClaim', world.name).spec.shape.labels).toMatchObject(gained);
  expect(world.nodeLabels()).toMatchObject({
    ...gained,
    'karpenter.sh/nodepool': 'default',
    'karpenter.sh/capacity-type': 'spot',
    'karpenter.k8s.aws/instance-family': 'm5',
    'karpenter.k8s.aws/instance-hypervisor': 'nitro',
  });
  expect(world.nodeLabels()).not.toHaveProperty([`${AUTO}family`]);

  await world.require(rule(`${AUTO}hypervisor`, 'In', 'nitro'));
  expect(world.nodeLabels()).toMatchObject({ [`${AUTO}family`]: 'm5' });
  const versions = () =>
    ['Node', 'NodeClaim'].map((kind) => world.api.find(kind, world.name).metadata.resourceVersion);
  const before = versions();
  await world.clock.advance(10 * MINUTE);
  expect([versions(), world.drifts()]).toEqual([before, []]);
});

test.each([
  { requirements: [rule(`${AUTO}category`, 'In', 'c')], given: { [`${AUTO}category`]: 'c' } },
  { requirements: [rule(`${AUTO}cpu`, 'In', '16')], given: { [`${AUTO}cpu`]: '16' } },
  { requirements: [rule(`${AUTO}size`, 'NotIn', 'large')] },
  { requirements: [rule(`${AUTO}hypervisor`, 'NotIn', 'nitro')] },
  { requirements: [rule(ZONE_ID, 'In', 'use1-az9')], given: { [ZONE_ID]: 'use1-az9' } },
  { requirements: [rule(ZONE_ID, 'DoesNotExist')] },
  { labels: { [`${AUTO}family`]: 'c5', 'eks.amazonaws.com/compute-type': 'ec2' } },
])(
  'a node whose pool had the plain labels of %j keeps them, and drifts only at a later edit',
  async (pool) => {
    const world = await upgraded(pool);
    expect(world.nodeLabels()).toMatchObject({
      ...pool.labels,
      ...pool.given,
      'karpenter.sh/nodepool': 'default',
    });
    expect(world.drifts()).toEqual([]);
    await world.require(rule(`${AUTO}generation`, 'NotIn', '5'));
    expect(world.drifts()).toEqual([`its pool now requires ${AUTO}generation NotIn [5]`]);
  },
);

test.each([
  ['karpenter.sh/capacity-type', []],
  ['updraft.dev/capacity-type', ['it has too little cpu left for DaemonSet default/agent']],
])(
  'a full node is replaced for a DaemonSet that selects %s only if it was launched with that',
  async (key, drifts) => {
    const world = await upgraded();
    const { api, name } = world;
    const tolerations = [{ operator: 'Exists' }];
    const app = pod('app', { cpu: '1500m' }, { nodeName: name, tolerations });
    api.put({ ...ownedBy('ReplicaSet', app), status: { phase: 'Running' } });
    api.put(daemonSet('agent', { cpu: 1 }, { nodeSelector: { [key]: 'spot' }, tolerations }));
    const nodeSelectorTerms = [{ matchFields: [rule('metadata.name', 'In', name)] }];
    const affinity = {
      nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } },
    };
    const conditions = [{ type: 'PodScheduled', status: 'False', reason: 'Unschedulable' }];
    api.put({
      ...ownedBy('DaemonSet', pod('agent-x', { cpu: 1 }, { affinity })),
      status: { phase: 'Pending', conditions },
    });
    await world.clock.advance(MINUTE / 2);
    expect(world.drifts()).toEqual(drifts);
  },
);

test("a Node follows its claim's labels when they change, with their twins", async () => {
  const reservation = { 'updraft.dev/capacity-reservation-id': 'cr-1' };
  const world = await upgraded({ given: reservation });
  expect(world.nodeLabels()).toMatchObject({ 'karpenter.k8s.aws/capacity-reservation-id': 'cr-1' });
  const labels = { 'updraft.dev/capacity-type': 'on-demand', 'updraft.dev/capacity-reservation-id': null };
  world.api.edit('NodeClaim', world.name, {
    spec: { shape: { id: 'm5.large/us-east-1b/on-demand', labels } },
  });
  await world.settle();
  expect(world.nodeLabels()).toMatchObject({ 'karpenter.sh/capacity-type': 'on-demand', team: 'ci' });
  expect(Object.keys(world.nodeLabels()).join()).not.toContain('reservation');
});

test.each([
  [rule(ZONE_ID, 'Exists'), '20%'],
  [rule(`${AUTO}family`, 'In', 'm5'), '20%'],
  [rule(`${AUTO}family`, 'In', 'm5'), '64Gi'],
])('an overlay that only now matches by %j drifts no node with its %s', async (requirement, pages) => {
  const spec = { weight: 10, requirements: [requirement], capacity: { 'hugepages-2Mi': pages } };
  const world = await upgraded({ overlays: [overlay('dormant', spec)] });
  expect(world.drifts()).toEqual([]);
  world.api.edit('NodeOverlay', 'pages', { spec: { capacity: { 'hugepages-2Mi': '5%' } } });
  await world.clock.advance(MINUTE / 2);
  expect(world.drifts()).toEqual([expect.stringContaining('hugepages')]);
});

const ONLY_RESERVED = [rule('updraft.dev/capacity-type', 'In', 'reserved')];

test('a node whose reservation ended before the upgrade is repriced, and stays in a pool for reserved nodes', async () => {
  const world = await upgraded({ requirements: ONLY_RESERVED, reserved: { capacityType: 'on-demand' } });
  await world.clock.advance(5 * MINUTE);
  expect(world.nodeLabels()).toMatchObject({ 'karpenter.sh/capacity-type': 'on-demand' });
  expect(world.drifts()).toEqual([]);
});

test("a reserved node gains its reservation's labels in place, and drifts when that ends", async () => {
  const reservation = { 'updraft.dev/capacity-reservation-id': 'cr-1' };
  const world = await upgraded({ requirements: ONLY_RESERVED, reserved: { reservation } });
  await world.clock.advance(5 * MINUTE);
  expect(world.nodeLabels()).toMatchObject({
    ...reservation,
    'karpenter.k8s.aws/capacity-reservation-id': 'cr-1',
  });
  expect(world.drifts()).toEqual([]);
  expect(world.api.find('NodeClaim', world.name).spec.shape.id).toBe('p4d.24xlarge/us-east-1b/reserved/cr-1');
  for (const machine of world.cloud.machines.values())
    Object.assign(machine, { capacityType: 'on-demand', reservation: undefined });
  await world.clock.advance(10 * MINUTE);
  expect(world.drifts()).toEqual(['its pool now requires updraft.dev/capacity-type=reserved']);
});
