// Karpenter's keys are those of pkg/apis/v1/labels.go in kubernetes-sigs/karpenter and aws/karpenter-provider-aws. Auto
// Mode's are in "Create a Node Pool for EKS Auto Mode", in the EKS user guide.
import { describe, expect, test } from 'vitest';
import { bootSettings, withFewerTwins } from '../../../lib/capacity/boot-settings.ts';
import { poolBlocker } from '../../../lib/planner/blockers.ts';
import { plan } from '../../../lib/planner/plan.ts';
import { kubeletLabels } from '../../../lib/providers/bootstrap/kubelet.ts';
import {
  catalog,
  daemonSet,
  instanceType,
  nodeClass,
  overlay,
  pod,
  pods,
  pool,
} from '../../support/builders.ts';
import { problems, read } from '../manifests/reading.ts';

const AZURE = 'karpenter.azure.com/';
const CAPACITY_TYPE = 'karpenter.sh/capacity-type';
const POOL = 'karpenter.sh/nodepool';
const [AWS, AUTO] = ['karpenter.k8s.aws/instance-', 'eks.amazonaws.com/instance-'];
const rule = (key, operator, ...values) => ({ key, operator, values });
const requiring = (...matchExpressions) => ({
  affinity: {
    nodeAffinity: {
      requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [{ matchExpressions }] },
    },
  },
});
const offerings = [
  { zone: 'a', price: '0.20' },
  { zone: 'a', capacityType: 'spot', price: '0.06' },
];
const LAB = [catalog([{ ...instanceType('m5.xlarge', { cpu: 4, memory: '16Gi' }), offerings }]), nodeClass()];
const MIXED = [...LAB, pool('mixed', { requirements: [rule(CAPACITY_TYPE, 'In', 'spot', 'on-demand')] })];

/** A pool of Karpenter's, which is planned over the built-in catalog. */
const karpenterPool = (requirements, group = 'karpenter.k8s.aws', kind = 'EC2NodeClass') => ({
  apiVersion: 'karpenter.sh/v1',
  kind: 'NodePool',
  metadata: { name: 'apps' },
  spec: { template: { spec: { nodeClassRef: { group, kind, name: 'default' }, requirements } } },
});

function planned(...objects) {
  const { nodes, unplaced } = plan(read(objects));
  expect(unplaced).toEqual([]);
  return nodes;
}
const capacityTypes = (nodes) => nodes.map(({ shape }) => shape.capacityType).sort();
const labelsOf = ({ shape }) => bootSettings(shape, 'claim').labels;

describe("a pod's rules on Karpenter's keys", () => {
  test("select the pool and the capacity type of one of Karpenter's pools", () => {
    const nodes = planned(
      karpenterPool([rule(CAPACITY_TYPE, 'In', 'on-demand'), rule(`${AWS}category`, 'In', 'm')]),
      pod('by-pool', { cpu: 1 }, { nodeSelector: { [POOL]: 'apps' } }),
      pod('on-demand', { cpu: 1 }, { nodeSelector: { [CAPACITY_TYPE]: 'on-demand' } }),
    );
    for (const node of nodes)
      expect(labelsOf(node)).toMatchObject({
        [POOL]: 'apps',
        [CAPACITY_TYPE]: 'on-demand',
        [`${AWS}category`]: 'm',
      });
  });

  test('keep it off spot, where alone a DaemonSet for spot takes room', () => {
    const agent = daemonSet('agent', { cpu: 1 }, { nodeSelector: { [CAPACITY_TYPE]: 'spot' } });
    const [database] = planned(
      ...MIXED,
      agent,
      pod('db', { cpu: 1 }, requiring(rule(CAPACITY_TYPE, 'NotIn', 'spot'))),
    );
    const [web] = planned(...MIXED, agent, pod('web', { cpu: 1 }));
    expect(
      [database, web].map(({ shape, daemonRequests }) => [shape.capacityType, daemonRequests.cpu]),
    ).toEqual([
      ['on-demand', undefined],
      ['spot', 1000],
    ]);
  });

  test('spread it over capacity types', () => {
    const labelSelector = { matchLabels: { app: 'web' } };
    const topologySpreadConstraints = [
      {
        topologyKey: CAPACITY_TYPE,
        maxSkew: 1,
        minDomains: 2,
        whenUnsatisfiable: 'DoNotSchedule',
        labelSelector,
      },
    ];
    const nodes = planned(...MIXED, ...pods('web', 2, { cpu: 1 }, { topologySpreadConstraints }));
    expect(capacityTypes(nodes)).toEqual(['on-demand', 'spot']);
  });

  test('ask for a burstable family, and compare numbers', () => {
    const rules = requiring(rule(`${AWS}family`, 'In', 't3'), rule(`${AWS}memory`, 'Gt', '20000'));
    expect(planned(pod('p', { cpu: 1 }, rules)).map(({ shape }) => shape.instanceType)).toEqual([
      't3.2xlarge',
    ]);
  });
});

describe("Auto Mode's keys", () => {
  const requirements = [rule(`${AUTO}category`, 'In', 'm'), rule(`${AUTO}cpu`, 'In', '16')];

  test('choose the machine, and are then all on its node', () => {
    const web = pod('web', { cpu: 1 }, { nodeSelector: { [`${AUTO}size`]: '4xlarge' } });
    const [node] = planned(karpenterPool(requirements, 'eks.amazonaws.com', 'NodeClass'), web);
    expect(node.shape.instanceType).toMatch(/^m\w+\.4xlarge$/);
    expect(labelsOf(node)).toMatchObject({
      [`${AUTO}category`]: 'm',
      [`${AUTO}cpu`]: '16',
      [`${AUTO}memory`]: '65536',
    });
  });

  test("in a pool's labels narrow its types, and never relabel one", () => {
    const { pools } = read([...LAB, pool('p', { labels: { [`${AUTO}category`]: 'c' } })]);
    expect(pools[0].shapes).toEqual([]);
  });

  test('select in an overlay, whether or not the pool uses them', () => {
    const pages = (category) =>
      overlay(category, {
        selector: { matchLabels: { [`${AUTO}category`]: category } },
        labels: { [category]: 'yes' },
      });
    const [{ shape }] = planned(...MIXED, pages('m'), pages('c'), pod('p', { cpu: 1 }));
    expect(shape.effects.matched).toEqual(['m']);
  });
});

test('a shape holds one twin of each domain, and a kubelet is given them all unless there is no room', () => {
  const [{ shape }] = planned(karpenterPool([rule(`${AUTO}cpu`, 'Exists')]), pod('p', { cpu: 1 }));
  const foreign = (labels) => Object.keys(labels).filter((key) => /^(karpenter|eks)\./.test(key));
  expect(foreign(shape.labels).sort()).toEqual([`${AUTO}cpu`, `${AWS}cpu`, POOL]);
  const settings = bootSettings(shape, 'claim');
  expect(foreign(kubeletLabels(settings))).toEqual(
    expect.arrayContaining([`${AUTO}size`, `${AWS}size`, CAPACITY_TYPE]),
  );
  expect(foreign(settings.labels).join()).not.toMatch(/nodeclass|compute-type|registered|initialized/);
  expect(foreign(withFewerTwins(settings).labels).sort()).toEqual([CAPACITY_TYPE, POOL]);
});

test.each([
  [rule(POOL, 'DoesNotExist'), /have mixed\. Use another pool/],
  [
    rule(`${AUTO}category`, 'In', 'm'),
    /Add the requirement eks.amazonaws.com\/instance-cpu Exists to the pool/,
  ],
  [rule(`${AWS}gpu-name`, 'In', 't4'), /Allow a type that has it/],
  [rule(`${AWS}famly`, 'In', 'm5'), /Did you mean instance-family\?/],
  [rule('karpenter.k8s.aws/ec2nodeclass', 'In', 'default'), /is how Karpenter claims a node/],
  [rule('eks.amazonaws.com/compute-type', 'In', 'auto'), /aws-node and kube-proxy/],
  [rule('karpenter.sh/initialized', 'In', 'true'), /records a step of Karpenter/],
  [rule('topology.k8s.aws/zone-id', 'In', 'use1-az1'), /subnets of an EC2NodeClass/],
  [rule(`${AZURE}sku-family`, 'In', 'D'), /sizes of an AzureNodeClass/],
  [rule('updraft.dev/instance-cpus', 'In', '4'), /Did you mean updraft.dev\/instance-cpu\?/],
])('a pod that needs %j is not told to add a label that would be refused', (requirement, advice) => {
  const { pools, pods: waiting } = read([...MIXED, pod('p', { cpu: 1 }, requiring(requirement))]);
  const { message } = poolBlocker(waiting[0].shape, pools[0]);
  expect(message).toMatch(advice);
  expect(message).not.toContain('Add the label');
});

describe("a provider's key that Updraft cannot honour", () => {
  test.each([
    [pool('p', { requirements: [rule(`${AUTO}colour`, 'In', 'red')] }), 'requirements[0].key'],
    [pool('p', { requirements: [rule(`${AZURE}sku-famly`, 'In', 'D')] }), 'Did you mean sku-family'],
    [pool('p', { requirements: [rule(`${AZURE}sku-storage-ultra-ssd`, 'In', 'true')] }), 'Ultra Disks'],
    [pool('p', { labels: { [`${AZURE}aksnodeclass`]: 'default' } }), 'claims a node'],
    [pool('p', { labels: { [`${AZURE}sku-gpu-name`]: 'A100' } }), 'set by Updraft alone'],
    [overlay('o', { labels: { [`${AZURE}sku-family`]: 'D' } }), 'set by Updraft alone'],
    [
      pool('p', { requirements: [rule('eks.amazonaws.com/capacityType', 'In', 'SPOT')] }),
      'Require updraft.dev/capacity-type',
    ],
    [pool('p', { labels: { 'eks.amazonaws.com/compute-type': 'auto' } }), 'aws-node'],
    [pool('p', { labels: { 'topology.k8s.aws/network-node-layer-1': 'x' } }), 'not among the labels'],
    [overlay('o', { labels: { [`${AUTO}cpu`]: '64' } }), 'set by Updraft alone'],
    [
      overlay('o', { labels: { a: 'b' }, selector: { matchLabels: { 'eks.amazonaws.com/nodeclass': 'x' } } }),
      'claims a node',
    ],
  ])('is refused by plan in object %#', (object, message) => {
    expect(problems([...LAB, object])).toEqual([expect.stringContaining(message)]);
  });

  test("is not one of a managed node group's, which users set themselves", () => {
    const labels = { 'eks.amazonaws.com/capacityType': 'ON_DEMAND', 'eks.amazonaws.com/nodegroup': 'web' };
    const [node] = planned(...LAB, pool('p', { labels }), pod('p', { cpu: 1 }, { nodeSelector: labels }));
    expect(labelsOf(node)).toMatchObject(labels);
  });
});
