import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { plan } from '../../../lib/planner/plan.ts';
import { readFiles } from '../../../server/read-files.ts';
import { AUTO_MODE_REF, autoModeClass, karpenterClass, karpenterPool, translated } from './translating.ts';

const CAPACITY_TYPE = 'karpenter.sh/capacity-type';
const M5 = ['karpenter.k8s.aws/instance-family', 'In', 'm5'];
const folder = mkdtempSync(join(tmpdir(), 'updraft-planning-'));

beforeAll(() => ['AWS_REGION', 'AWS_DEFAULT_REGION'].forEach((name) => vi.stubEnv(name, '')));
afterAll(() => {
  vi.unstubAllEnvs();
  rmSync(folder, { recursive: true });
});

const web = (replicas, spec = {}, requests = {}) => ({
  apiVersion: 'apps/v1',
  kind: 'Deployment',
  metadata: { name: 'web' },
  spec: {
    replicas,
    template: {
      metadata: { labels: { app: 'web' } },
      spec: { containers: [{ name: 'web', resources: { requests: { cpu: 1, ...requests } } }], ...spec },
    },
  },
});

async function planned(objects, options = {}) {
  const path = join(folder, 'in.json');
  writeFileSync(path, JSON.stringify(objects));
  const { reading } = await readFiles([path], {
    clusterName: 'prod',
    updraftNamespace: 'updraft',
    ...options,
  });
  const { nodes, unplaced, hourlyCost } = plan(reading.snapshot);
  expect(unplaced).toEqual([]);
  const podsOn = (type) =>
    nodes.filter(({ shape }) => shape.capacityType === type).flatMap(({ pods }) => pods).length;
  return {
    shapes: nodes.map(({ shape }) => shape),
    podsOn,
    hourlyCost,
    warnings: reading.warnings.join('\n'),
  };
}

test.each([
  ['no class', []],
  ['its class', [karpenterClass()]],
])("a spot pool with %s plans an autoscaler's least pods, at no more than on-demand", async (_, classes) => {
  const autoscaler = {
    apiVersion: 'autoscaling/v2',
    kind: 'HorizontalPodAutoscaler',
    metadata: { name: 'web' },
    spec: { minReplicas: 10, maxReplicas: 40, scaleTargetRef: { kind: 'Deployment', name: 'web' } },
  };
  const on = (type) =>
    planned([karpenterPool([M5, [CAPACITY_TYPE, 'In', type]]), ...classes, web(1), autoscaler]);
  const [spot, onDemand] = [await on('spot'), await on('on-demand')];
  expect(spot.podsOn('spot')).toBe(10);
  expect(spot.shapes.every(({ priceUnknown }) => priceUnknown)).toBe(true);
  expect(spot.hourlyCost).toBeCloseTo(onDemand.hourlyCost);
  expect(spot.warnings).toContain('no spot prices');
  expect(onDemand.warnings).not.toContain('spot');
});

const spreadOver = (topologyKey) => ({
  topologySpreadConstraints: [
    {
      topologyKey,
      maxSkew: 1,
      whenUnsatisfiable: 'DoNotSchedule',
      labelSelector: { matchLabels: { app: 'web' } },
    },
  ],
});

test.each([
  ['one pool', [karpenterPool([M5])], CAPACITY_TYPE, 3],
  ['no pool', [], CAPACITY_TYPE, 3],
  [
    'a label that two pools share out',
    [
      karpenterPool([M5, [CAPACITY_TYPE, 'In', 'on-demand'], ['share', 'In', '1']], { name: 'steady' }),
      karpenterPool([M5, [CAPACITY_TYPE, 'In', 'spot'], ['share', 'In', '2', '3']], { name: 'cheap' }),
    ],
    'share',
    4,
  ],
])('a spread over capacity types is planned on both, with %s', async (_, pools, key, onSpot) => {
  const { podsOn } = await planned([...pools, web(6, spreadOver(key))]);
  expect([podsOn('spot'), podsOn('on-demand')]).toEqual([onSpot, 6 - onSpot]);
});

test.each([
  [
    "Karpenter's",
    [
      karpenterPool([M5]),
      karpenterClass({
        kubelet: { maxPods: 12 },
        blockDeviceMappings: [{ deviceName: '/dev/xvda', ebs: { volumeSize: '80Gi' } }],
      }),
    ],
    {},
  ],
  [
    "Auto Mode's",
    [
      karpenterPool(
        [
          ['eks.amazonaws.com/instance-category', 'In', 'm'],
          ['eks.amazonaws.com/instance-cpu', 'In', '16'],
        ],
        { node: { nodeClassRef: AUTO_MODE_REF } },
      ),
      autoModeClass(),
    ],
    { 'eks.amazonaws.com/instance-size': '4xlarge' },
  ],
])(
  '%s objects are planned as their import is, with the disk of their class',
  async (_, theirs, nodeSelector) => {
    const workload = web(1, { nodeSelector }, { 'ephemeral-storage': '60Gi' });
    const summary = ({ shapes }) =>
      shapes.map(({ id, price, allocatable, labels }) => ({ id, price, allocatable, labels }));
    const direct = summary(await planned([...theirs, workload]));
    expect(direct).toEqual(summary(await planned([...translated(theirs).objects, workload])));
    expect(direct.map(({ id }) => id)).toEqual([expect.stringMatching(/^m/)]);
  },
);

test('a class that cannot be translated is named, and a pool that would widen is refused', async () => {
  const ubuntu = karpenterClass({ amiFamily: 'Ubuntu', amiSelectorTerms: [{ id: 'ami-1' }] });
  const { warnings } = await planned([karpenterPool([M5]), ubuntu, web(1)]);
  expect(warnings).toMatch(/cannot boot "Ubuntu"[^]*uses the built-in catalog/);
  const widened = karpenterPool([['karpenter.k8s.aws/placement-group-partition', 'In', '1']]);
  await expect(planned([widened, web(1)])).rejects.toThrow('placement-group-partition');
});

test("a repack offers a class of Karpenter's in the zones of the dump", async () => {
  const node = {
    apiVersion: 'v1',
    kind: 'Node',
    metadata: { name: 'full', labels: { 'topology.kubernetes.io/zone': 'eu-west-1b' } },
    status: { allocatable: { cpu: '100m', memory: '1Gi', pods: 10 } },
  };
  const { shapes } = await planned([karpenterPool([M5]), karpenterClass(), node, web(1)], { repack: true });
  expect(shapes.map(({ zone }) => zone)).toEqual(['eu-west-1b']);
});
