// Each seed makes a fleet and a change. What `diff` says beforehand is compared with what the real controllers then do.
import { expect, test } from 'vitest';
import { KINDS } from '../../../lib/api/kinds.ts';
import { HOUR, MINUTE } from '../../../lib/runtime/clock.ts';
import { admissionView } from '../../../server/routes/admission.ts';
import {
  catalog,
  daemonSet,
  deployment,
  instanceType,
  nodeClass,
  overlay,
  podBudget,
  pool,
} from '../../support/builders.ts';
import { seeded } from '../../support/scenarios/random.ts';
import { virtualCluster } from '../../support/virtual/cluster.ts';
import { applied, diffOn } from './diffing.ts';

const SEEDS = Number(process.env.DIFF_SEEDS ?? 24);
const [TYPE, ZONE] = ['node.kubernetes.io/instance-type', 'topology.kubernetes.io/zone'];

function scenario(dice) {
  const prices = [2, 4, 8].map((cpu) => [cpu, (cpu * dice.int(85, 115)) / 2000]);
  const types = (factor) =>
    prices.map(([cpu, price]) =>
      instanceType(`m${cpu}`, { cpu, memory: `${4 * cpu}Gi` }, { price: price * factor, zones: ['a', 'b'] }),
    );
  const disruption = {
    budgets: [{ nodes: dice.pick([1, 2, '100%']) }],
    consolidateAfter: dice.pick(['1m', 'Never']),
  };
  const main = (more) => pool('main', { disruption, ...more });
  const fixed = (replicas) => pool('fixed', { replicas, taints: [{ key: 'fixed', effect: 'NoSchedule' }] });
  const apps = dice.times(2, 4, (index) => {
    const name = `app${index}`;
    const nodeSelector = dice.pick([undefined, undefined, { [ZONE]: 'a' }, { [ZONE]: 'b' }]);
    const cpu = `${dice.pick([400, 900, 1800, 3500]) + index}m`;
    const budget = dice.chance(0.3) ? [podBudget(name, { maxUnavailable: 1 })] : [];
    return [deployment(name, dice.int(2, 6), { cpu }, { nodeSelector }), ...budget];
  });
  const requiring = (key, operator, values) => main({ requirements: [{ key, operator, values }] });
  const someType = `m${dice.pick([2, 4, 8])}`;
  const changes = [
    nodeClass({ image: 'next' }),
    nodeClass({ cachedImages: ['app:1'] }),
    main({ labels: { team: 'a' } }),
    main({ taints: [{ key: 'new', effect: dice.pick(['NoSchedule', 'PreferNoSchedule']) }] }),
    requiring(TYPE, 'NotIn', [someType]),
    requiring(TYPE, 'In', [someType]),
    requiring(ZONE, 'In', ['b']),
    main({ expireAfter: '20h' }),
    fixed(dice.pick([0, 1, 4])),
    overlay('pages', {
      capacity: { 'hugepages-2Mi': '1Gi' },
      selector: { matchLabels: { [TYPE]: someType } },
    }),
    overlay('discount', { pricePercent: 80 }),
    catalog(types(1.5)),
  ];
  const agent = dice.chance(0.4) ? [daemonSet('agent', { cpu: '100m' })] : [];
  return { setup: [catalog(types(1)), nodeClass(), main(), fixed(2), ...agent, ...apps.flat()], changes };
}

// In seed 149, some nodes of a pool must stay while another can go.
test.each([...new Set([...Array(SEEDS).keys(), 149])])('seed %i', async (seed) => {
  const dice = seeded(`diff-${seed}`);
  const { setup, changes } = scenario(dice);
  const change = changes[seed % changes.length];
  const cluster = virtualCluster(setup.map(applied));
  const { api } = cluster;
  const bill = () => api.all('NodePool').reduce((sum, { status }) => sum + Number(status.hourlyCost), 0);
  await cluster.run(HOUR);
  // A fleet that has shrunk is no longer packed as a new one would be.
  if (dice.chance(0.5)) cluster.scale('app0', 1);
  await cluster.run(23 * HOUR);
  const [old, present] = [new Set(cluster.nodes()), bill()];

  expect(await diffOn(cluster, setup)).toMatchObject({ replaced: [], unplaced: [], unknown: [] });
  const diff = await diffOn(cluster, [change]);
  const kind = KINDS.find((each) => each.kind === change.kind);
  const [warning] = admissionView(cluster.cluster).replacementWarnings(kind, change);

  const outdated = new Set();
  api.onChange('NodeClaim', (claim) => {
    const isMarked = claim?.status?.conditions?.some(
      ({ type, status }) => type === 'Outdated' && status === 'True',
    );
    if (isMarked) outdated.add(claim.metadata.name);
  });
  const podsBefore = new Map(api.all('Pod').map(({ metadata, spec }) => [metadata.uid, spec.nodeName]));
  cluster.evicted.length = 0;
  const stored = api.find(change.kind, change.metadata.name);
  api.put({ ...stored, ...change, metadata: { ...stored?.metadata, ...change.metadata } });
  await cluster.run(3 * HOUR + MINUTE);
  await cluster.stop();

  const names = (nodes) => new Set(nodes.map(({ node }) => node));
  const held = diff.replaced.filter(({ heldBy }) => heldBy);
  const stayed = [...outdated].filter((name) => cluster.nodes().includes(name));
  const evicted = cluster.evicted.filter(({ spec }) => outdated.has(spec.nodeName));
  const free = diff.replaced.filter(({ heldBy }) => !heldBy);
  expect(outdated).toEqual(names(diff.replaced));
  expect([...outdated].every((name) => old.has(name))).toBe(true);
  expect(new Set(stayed)).toEqual(names(held));
  expect(evicted.length).toBe(free.reduce((sum, { evictions }) => sum + evictions, 0));
  expect(evicted.every(({ metadata }) => podsBefore.has(metadata.uid))).toBe(true);
  for (const name of stayed) {
    const { reason, message } = cluster.condition(name, 'ReplacementBlocked');
    expect(reason).toBe('NoReplacement');
    expect(diff.unplaced.filter(({ node }) => node === name).map(({ pod }) => pod)).toContain(
      message.split(':')[0],
    );
  }
  expect(api.all('Pod').filter(({ spec }) => !spec.nodeName)).toEqual([]);
  expect(warning?.split('. ')[0]).toBe(
    outdated.size > 0 ? diff.summary.replace(/^T(.*)\.$/, 't$1') : undefined,
  );
  expect(diff.presentHourlyCost).toBeCloseTo(present, 3);
  expect(Math.abs(diff.hourlyCost / bill() - 1)).toBeLessThan(0.25);
});
