import { describe, expect, test } from 'vitest';
import { findShape } from '../../../lib/capacity/label-choices.ts';
import { plan } from '../../../lib/planner/plan.ts';
import { daemonSet, instanceType, overlay, pod, pods, pool } from '../../support/builders.ts';
import { snapshot } from './snapshot.ts';

const [ARCH, TYPE, ZONE] = [
  'kubernetes.io/arch',
  'node.kubernetes.io/instance-type',
  'topology.kubernetes.io/zone',
];
const oneOf = (key, ...values) => ({ key, operator: 'In', values });
const type = (name, price, options = {}, cpu = 4) =>
  instanceType(name, { cpu, memory: '16Gi' }, { price, ...options });
const requiring = (...matchExpressions) => ({
  affinity: {
    nodeAffinity: {
      requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [{ matchExpressions }] },
    },
  },
});
const spreadOver = (topologyKey, whenUnsatisfiable) => ({
  topologyKey,
  whenUnsatisfiable,
  maxSkew: 1,
  labelSelector: { matchLabels: { app: 'web' } },
});
const planned = (input) => plan(snapshot(input));
const bought = (input) => planned(input).nodes.map(({ shape }) => shape.instanceType);
const ARM = { labels: { [ARCH]: 'arm64' } };
const plain = type('m6i.xlarge', 2);
const one = (options = {}) => [pod('a', { cpu: 1 }, options)];

describe('types that must be asked for', () => {
  describe.each([
    [type('m6g.xlarge', 1, ARM), oneOf(ARCH, 'amd64', 'arm64')],
    [type('m6g.xlarge', 1, ARM), oneOf('updraft.dev/instance-family', 'm6g', 'm6i')],
    [type('t3a.xlarge', 1), oneOf('updraft.dev/instance-category', 'm', 't')],
    [type('c7i.metal-24xl', 1), oneOf('updraft.dev/instance-size', 'xlarge', 'metal-24xl')],
    [type('c5.metal', 1, { labels: { kvm: 'true' } }), oneOf('kvm', 'true')],
    [type('g6f.xlarge', 1), oneOf('updraft.dev/instance-family', 'g6f', 'm6i')],
    [type('Standard_B4s_v2', 1), oneOf(TYPE, 'Standard_B4s_v2', plain.name)],
    [type('Standard_NV6ads_A10_v5', 1), oneOf(TYPE, 'Standard_NV6ads_A10_v5', plain.name)],
    [type('Standard_NC72ds_xl_RTXPRO6000BSE_v6', 1), oneOf(TYPE, 'Standard_NC72ds_xl_RTXPRO6000BSE_v6')],
  ])('$name', (odd, asking) => {
    const types = [odd, plain];

    test('is neither bought nor a fallback unasked, though its pool still has its shape', () => {
      const input = snapshot({ types, pods: one() });
      expect(plan(input)).toMatchObject({
        nodes: [{ shape: { instanceType: plain.name }, fallbacks: [] }],
        lowerBound: 2,
      });
      expect(findShape(input.pools[0].shapes, `${odd.name}/a/on-demand`).price).toBe(1);
    });

    test(`is bought if the pod or the pool lists its ${asking.key}, or there is nothing else`, () => {
      expect(bought({ types, pods: one(requiring(asking)) })).toEqual([odd.name]);
      expect(bought({ types, pods: one(), pools: [pool('p', { requirements: [asking] })] })).toEqual([
        odd.name,
      ]);
      expect(bought({ types: [odd], pods: one() })).toEqual([odd.name]);
    });
  });

  test.each([
    'trn1.2xlarge',
    'g6.xlarge',
    'Standard_NV36ads_A10_v5',
    'Standard_NC144lds_xl_RTXPRO6000BSE_v6',
    'Standard_D4s_v5',
  ])('%s is ordinary', (name) => {
    expect(bought({ types: [type(name, 1), plain], pods: one() })).toEqual([name]);
  });

  test('a requirement that only happens to allow one does not ask for it', () => {
    const types = [type('m6g.xlarge', 1, ARM), type('t4g.xlarge', 0.5, ARM), plain];
    const categories = requiring(oneOf('updraft.dev/instance-category', 'm', 't'));
    expect(bought({ types, pods: one(categories) })).toEqual([plain.name]);
    expect(bought({ types, pods: one({ nodeSelector: { 'beta.kubernetes.io/arch': 'arm64' } }) })).toEqual([
      'm6g.xlarge',
    ]);
  });

  test('a pod that did not ask stays off the node of one that did', () => {
    const asking = pod('b', { cpu: 1 }, { nodeSelector: { [ARCH]: 'arm64' } });
    const types = [type('m6g.xlarge', 1, ARM), plain];
    expect(bought({ types, pods: [...one(), asking] }).sort()).toEqual(['m6g.xlarge', plain.name]);
  });

  test('the reason says how to ask', () => {
    const types = [type('m6g.4xlarge', 1, ARM, 16), plain];
    const [{ pools }] = planned({ types, pods: [pod('a', { cpu: 8 })] }).unplaced;
    expect(pools.get('default')).toEqual({
      kind: 'opt-in',
      folded: false,
      message: expect.stringContaining(
        'm6g.4xlarge is arm64. If that suits the pod, list kubernetes.io/arch=arm64',
      ),
    });
  });
});

describe('preferences: Ignore', () => {
  const types = [type('s', 1, { zones: ['a', 'b', 'c'] }), type('dear', 5)];
  const ignoring = (options = {}) => pool('ignoring', { preferences: 'Ignore', ...options });
  const web = (...topologySpreadConstraints) =>
    pods('web', 3, { cpu: '100m' }, { topologySpreadConstraints });
  const poolsOf = (input) => planned({ types, ...input }).nodes.map(({ shape }) => shape.pool);

  test.each(['kubernetes.io/hostname', ZONE])('buys no node for a soft spread over %s', (key) => {
    const soft = web(spreadOver(key, 'ScheduleAnyway'));
    expect(poolsOf({ pods: soft })).toHaveLength(3);
    expect(poolsOf({ pods: soft, pools: [ignoring()] })).toHaveLength(1);
    expect(poolsOf({ pods: soft, pools: [ignoring({ weight: 9 }), pool()] })).toEqual(['ignoring']);
    expect(poolsOf({ pods: soft, pools: [ignoring(), pool()] })).toEqual(['default', 'default', 'default']);
    expect(poolsOf({ pods: web(spreadOver(key, 'DoNotSchedule')), pools: [ignoring()] })).toHaveLength(3);
  });

  test('buys no dearer type for a preferred term', () => {
    const preferred = [{ weight: 1, preference: { matchExpressions: [oneOf(TYPE, 'dear')] } }];
    const affinity = { nodeAffinity: { preferredDuringSchedulingIgnoredDuringExecution: preferred } };
    expect(bought({ types, pods: one({ affinity }), pools: [ignoring()] })).toEqual(['s']);
  });

  test('does not fill in the zones that a soft spread lacks in another pool', () => {
    const pools = [ignoring(), pool('default', { weight: 9, requirements: [oneOf(ZONE, 'a')] })];
    expect(poolsOf({ pods: web(spreadOver(ZONE, 'ScheduleAnyway')), pools })).toEqual(['default']);
  });
});

describe('label choices', () => {
  const types = [type('s', 1)];
  const pools = [pool('teams', { requirements: [oneOf('team', 'a', 'b', 'c')] })];
  const ids = (input) =>
    planned({ types, pools, ...input })
      .nodes.map(({ shape }) => shape.id)
      .sort();
  const ofTeam = (team) => one({ nodeSelector: { team } });

  test('take one shape, by which every stored id is still found', () => {
    const [{ shapes }] = snapshot({ types, pools, pods: [] }).pools;
    expect(shapes).toHaveLength(1);
    expect(findShape(shapes, 's/a/on-demand/c').labels.team).toBe('c');
    expect(findShape(shapes, 's/a/on-demand/d')).toBeUndefined();
  });

  test('are told apart by selectors, spreads, DaemonSets and overlays', () => {
    expect(ids({ pods: ofTeam('c') })).toEqual(['s/a/on-demand/c']);
    expect(ids({ pods: one(requiring({ key: 'team', operator: 'NotIn', values: ['a'] })) })).toEqual([
      's/a/on-demand/b',
    ]);
    const topologySpreadConstraints = [spreadOver('team', 'DoNotSchedule')];
    expect(new Set(ids({ pods: pods('web', 3, { cpu: 1 }, { topologySpreadConstraints }) })).size).toBe(3);
    const daemonSets = [daemonSet('big', { cpu: 4 }, { nodeSelector: { team: 'a' } })];
    expect(ids({ pods: one(), daemonSets })).toEqual(['s/a/on-demand/b']);
    const overlays = [overlay('cheap', { selector: { matchLabels: { team: 'c' } }, pricePercent: 50 })];
    expect(ids({ pods: one(), overlays })).toEqual(['s/a/on-demand/c']);
  });

  test('are all sold out with their offering, and all named in a reason', () => {
    const blocker = (input) => planned({ types, pools, ...input }).unplaced[0].pools.get('teams');
    expect(blocker({ pods: ofTeam('c'), unavailable: { 's/a/on-demand': 'sold out' } }).kind).toBe(
      'unavailable',
    );
    expect(blocker({ pods: ofTeam('d') }).message).toContain('its nodes have a, b, c');
  });

  test('are closed only by an overlay that reaches the pool', () => {
    const setting = (name) => [
      overlay('ml', { selector: { matchLabels: { 'updraft.dev/nodepool': name } }, labels: { team: 'b' } }),
    ];
    expect(ids({ pods: ofTeam('a'), overlays: setting('gpu') })).toEqual(['s/a/on-demand/a']);
    expect(ids({ pods: ofTeam('b'), overlays: setting('teams') })).toEqual(['s/a/on-demand']);
  });
});
