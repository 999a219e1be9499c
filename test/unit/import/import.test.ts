import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { describeRemarks, importAll, importedYaml } from '../../../lib/tools/import/import.ts';
import { rawObjects } from '../../../lib/manifests/objects.ts';
import { parsed } from '../../support/builders.ts';
import { UPDRAFT } from '../../support/sandbox.ts';

const POOL = `
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: general
  annotations: {karpenter.sh/nodepool-hash: "123", team: web}
  resourceVersion: "7"
spec:
  template:
    metadata: {labels: {billing: "no"}}
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}
        - {key: karpenter.k8s.aws/placement-group-partition, operator: In, values: ['1']}
        - {key: karpenter.k8s.aws/instance-generation, operator: Gt, values: [5], minValues: 2}
  limits: {cpu: 1000}
  disruption:
    consolidateAfter: 30s
    budgets: [{nodes: "0", schedule: "@daily", duration: 10m, reasons: [Drifted]}]
status: {resources: {cpu: "4"}}
`;
const ec2Class = (identity) => `
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: default}
spec:
  amiFamily: AL2023
  amiSelectorTerms: [{alias: al2023@latest}]
  subnetSelectorTerms: [{tags: {karpenter.sh/discovery: prod}}]
  securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: prod}}]
  detailedMonitoring: true
  ${identity}
`;
const buffer = (spec) => `
apiVersion: autoscaling.x-k8s.io/v1beta1
kind: CapacityBuffer
metadata: {name: headroom, namespace: shop}
spec: ${JSON.stringify(spec)}
`;
const WEB = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  replicas: 10
  template:
    spec:
      serviceAccountName: web
      containers: [{name: app, image: app, env: [{name: KEY, value: hunter2}], resources: {requests: {cpu: 2}}}]
`;

function imported(...documents) {
  const all = importAll(
    rawObjects({ name: 'in.yaml', text: documents.join('---'), discovered: false }, () => {}),
  );
  const objects = parseAllDocuments(importedYaml(all), { version: '1.1' }).map((each) => each.toJS());
  return { objects, remarks: all.flatMap(describeRemarks).join('\n') };
}

describe('a NodePool', () => {
  test("keeps its meaning, Karpenter's defaults included, and lists what it loses", () => {
    const {
      objects: [pool],
      remarks,
    } = imported(POOL);
    expect(pool.metadata).toEqual({ name: 'general', annotations: { team: 'web' } });
    expect(pool.spec.template).toEqual({
      metadata: { labels: { billing: 'no' } },
      spec: {
        nodeClassRef: { kind: 'EC2NodeClass', name: 'default' },
        requirements: [
          { key: 'updraft.dev/capacity-type', operator: 'In', values: ['spot', 'on-demand'] },
          { key: 'updraft.dev/instance-generation', operator: 'Gt', values: ['5'], minValues: 2 },
        ],
        expireAfter: '720h',
      },
    });
    expect(parsed(pool).spec.disruption.budgets).toEqual([
      { nodes: '0', schedule: '@daily', duration: '10m', reasons: ['Drifted'] },
    ]);
    expect(remarks).toMatch(
      /needs spec\.template\.spec\.requirements\[1\]: .*placement-group-partition.*allows more types/,
    );
  });
});

test('what kubectl prints of objects under GitOps is valid, and no tool would prune it', () => {
  const { objects, remarks } = imported(readFileSync(new URL('from-kubectl.yaml', import.meta.url), 'utf8'));
  const [pool, nodeClass, overlay] = objects.map(parsed);
  expect(objects.map(({ metadata }) => metadata)).toEqual([
    { name: 'batch', labels: { team: 'data' } },
    { name: 'batch' },
    { name: 'pages' },
  ]);
  expect(pool.spec.template.spec).toMatchObject({
    requirements: [
      { key: 'kubernetes.io/arch' },
      { key: 'updraft.dev/capacity-type' },
      { key: 'topology.k8s.aws/zone-id' },
    ],
    startupTaints: [{ key: 'node.cilium.io/agent-not-ready' }],
  });
  expect(pool.spec.disruption.budgets[1].nodes).toBe('10%');
  expect(nodeClass.spec.blockDeviceMappings[0].ebs.encrypted).toBe(true);
  expect(overlay.spec.capacity).toEqual({ 'hugepages-2Mi': '1Gi' });
  expect(remarks.split('\n').map((line) => line.split(': ')[1])).toEqual([
    'note spec.template.spec.requirements',
    'note spec.template.spec.requirements',
    'dropped spec.template.spec.startupTaints[0]',
    'note spec.kubelet.maxPods',
    'note spec.capacity',
  ]);
});

test('an overlay is left out rather than widened', () => {
  const overlay = (key) => `
apiVersion: karpenter.sh/v1alpha1
kind: NodeOverlay
metadata: {name: cheap}
spec: {requirements: [{key: ${key}, operator: In, values: [m5]}], priceAdjustment: "-10%"}
`;
  expect(imported(overlay('karpenter.k8s.aws/instance-family')).objects[0].spec.requirements[0].key).toBe(
    'updraft.dev/instance-family',
  );
  expect(imported(overlay('karpenter.azure.com/sku-hyperv-generation'))).toMatchObject({
    objects: [],
    remarks: expect.stringContaining('left out'),
  });
});

test('an EC2NodeClass keeps the metadata options that Karpenter implied', () => {
  const {
    objects: [nodeClass],
    remarks,
  } = imported(ec2Class('instanceProfile: nodes\n  metadataOptions: {httpPutResponseHopLimit: 2}'));
  expect(parsed(nodeClass).spec).toMatchObject({
    bootstrap: 'AL2023',
    metadataOptions: { httpTokens: 'required', httpPutResponseHopLimit: 2 },
    detailedMonitoring: true,
    capacityReservationPreference: 'none',
  });
  expect(remarks).toBe('');
});

test('a field that Updraft has never heard of is left out, and named', () => {
  const { objects, remarks } = imported(ec2Class('instanceProfile: nodes\n  warpDrive: true'));
  expect(objects[0].spec).toMatchObject({ instanceProfile: 'nodes' });
  expect(objects[0].spec).not.toHaveProperty('warpDrive');
  expect(remarks).toMatch(/needs spec\.warpDrive: is left out, as it is not a known field/);
});

describe('a CapacityBuffer', () => {
  const scalableRef = { apiGroup: 'apps', kind: 'Deployment', name: 'web' };

  test.each([[[]], [[WEB]]])('is served as it is, so no Balloon keeps its room a second time', (others) => {
    expect(imported(buffer({ scalableRef, replicas: 1 }), ...others)).toEqual({
      objects: [],
      remarks: expect.stringMatching(/^CapacityBuffer headroom: note spec: Updraft serves it as it is/),
    });
  });

  test.each([
    [{ replicas: 1, provisioningStrategy: 'example.com/standby' }, WEB, 'only the strategy'],
    [{ replicas: 1, scalableRef: { kind: 'Rollout', name: 'web' } }, WEB, 'use a PodTemplate'],
    [{}, WEB, 'nothing says how much'],
    [
      { replicas: 1 },
      WEB.replace('serviceAccountName: web', 'nodeSelector: {karpenter.k8s.aws/ec2nodeclass: a}'),
      'selects by karpenter.k8s.aws/ec2nodeclass',
    ],
  ])('with %j needs a hand if Updraft could not serve it', (spec, workload, message) => {
    const { remarks } = imported(buffer({ scalableRef, ...spec }), workload);
    expect(remarks).toMatch(new RegExp(`needs spec: .*${message}`));
  });
});

test.each([
  ['can be applied', [ec2Class('instanceProfile: nodes')], 0, /^$/],
  ['would widen a pool', [POOL], 3, /needs spec\.template\.spec\.requirements/],
  ['needs a hand', [ec2Class('')], 3, /needs spec\.role: .*--node-role/],
  ["is not Karpenter's", [WEB], 2, /has none of Karpenter's/],
])('the command tells input that %s by its exit code', (_, documents, code, said) => {
  const { status, stderr } = spawnSync(process.execPath, [UPDRAFT, 'import', '-f', '-'], {
    input: documents.join('---'),
    encoding: 'utf8',
  });
  expect([status, stderr]).toEqual([code, expect.stringMatching(said)]);
});
