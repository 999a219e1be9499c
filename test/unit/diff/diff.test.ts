import { describe, expect, onTestFinished, test } from 'vitest';
import { HOUR, MINUTE } from '../../../lib/runtime/clock.ts';
import { diffText } from '../../../lib/tools/diff/text.ts';
import {
  balloon,
  catalog,
  daemonSet,
  deployment,
  gang,
  instanceType,
  job,
  nodeClass,
  overlay,
  podBudget,
  pool,
} from '../../support/builders.ts';
import { example } from '../../fakes/cluster-api/example.ts';
import { ec2Class } from '../../support/ec2.ts';
import { virtualCluster } from '../../support/virtual/cluster.ts';
import { applied, diffOn, dumpOf } from './diffing.ts';

const small = instanceType('small', { cpu: 2, memory: '8Gi' });
const big = instanceType('big', { cpu: 4, memory: '16Gi' }, { price: 3 });
const web = (options) => deployment('web', 2, { cpu: '1500m' }, options);
const paused = (manifest) => ({
  ...manifest,
  metadata: { ...manifest.metadata, annotations: { 'updraft.dev/paused': 'removals' } },
});
const newImage = nodeClass({ image: 'v2' });

/** Two nodes of a dollar an hour, with one pod on each. */
async function running(...manifests) {
  const byName = new Map(
    [catalog([small, big]), nodeClass(), pool(), web(), ...manifests].map((each) => [
      each.kind + each.metadata.name,
      each,
    ]),
  );
  const cluster = virtualCluster([...byName.values()].map(applied));
  onTestFinished(() => cluster.stop());
  await cluster.run(HOUR);
  return cluster;
}

test.each([
  [newImage, 'SimulatedNodeClass/lab spec.image'],
  [pool('default', { labels: { team: 'a' } }), 'NodePool/default spec.template.metadata.labels'],
  [pool('default', { expireAfter: '30m' }), 'NodePool/default spec.template.spec.expireAfter'],
  [overlay('pages', { capacity: { 'hugepages-2Mi': '1Gi' } }), 'NodeOverlay/pages spec.capacity'],
  [daemonSet('agent', { cpu: 1 }), 'DaemonSet spec.template'],
])('names the field that replaces a node: %#', async (change, field) => {
  const cluster = await running();
  const diff = await diffOn(cluster, [change]);
  expect(diff.replaced).toMatchObject([
    { node: 'default-1', field },
    { node: 'default-2', field },
  ]);
  expect(diff).toMatchObject({ summary: 'This change replaces 2 nodes, evicts 2 pods.', unplaced: [] });
  expect(diffText(diff)).toContain(field);
  cluster.api.put({ ...cluster.api.find(change.kind, change.metadata.name), ...change });
  await cluster.run(20 * MINUTE);
  expect(cluster.nodes().filter((name) => /-[12]$/.test(name))).toEqual([]);
});

test('a DaemonSet that preempts needs no new node', async () => {
  const critical = daemonSet('agent', { cpu: 1 }, { priorityClassName: 'system-node-critical' });
  expect((await diffOn(await running(), [critical])).replaced).toEqual([]);
});

describe('the files are applied as kubectl would', () => {
  const labelled = pool('default', { labels: { team: 'a' } });

  test('a field that the last apply set is removed, and one that another set stays', async () => {
    const cluster = await running(labelled);
    expect((await diffOn(cluster, [pool()])).replaced).toHaveLength(2);
    cluster.api.edit('SimulatedNodeClass', 'lab', { spec: { image: 'set-by-a-script' } });
    await cluster.run(HOUR);
    expect((await diffOn(cluster, [nodeClass(), labelled])).replaced).toEqual([]);
    expect((await diffOn(cluster, [nodeClass({ image: null })])).replaced).toHaveLength(2);
  });

  test.each([
    ['Apply', 2],
    ['Update', 0],
  ])('a manager that used %s decides what is removed', async (operation, count) => {
    const cluster = await running(nodeClass({ image: 'v1' }));
    const managedFields = [{ manager: 'flux', operation, fieldsV1: { 'f:spec': { 'f:image': {} } } }];
    cluster.api.edit('SimulatedNodeClass', 'lab', { metadata: { annotations: null, managedFields } });
    expect((await diffOn(cluster, [nodeClass()])).replaced).toHaveLength(count);
  });

  test.each([
    [
      'a stale annotation',
      applied(nodeClass()).metadata.annotations,
      { manager: 'argocd', operation: 'Apply' },
    ],
    ["Flux's Helm", undefined, { manager: 'helm-controller', operation: 'Update' }],
    ['a dump with no managers', undefined, undefined],
  ])('a removed field is seen despite %s', async (_, annotations, manager) => {
    const cluster = await running(nodeClass({ image: 'v1' }));
    const managedFields = manager && [{ ...manager, fieldsV1: { 'f:spec': { 'f:image': {} } } }];
    const dump = dumpOf(cluster).map((each) =>
      each.kind === 'SimulatedNodeClass'
        ? { ...each, metadata: { ...each.metadata, annotations, managedFields } }
        : each,
    );
    expect((await diffOn(cluster, [nodeClass()], dump)).replaced).toHaveLength(2);
    expect((await diffOn(cluster, [nodeClass({ image: 'v1' })], dump)).replaced).toEqual([]);
  });

  test("Karpenter's pool is not taken for Updraft's, and a warning says so", async () => {
    const diff = await diffOn(await running(), [nodeClass(), { ...labelled, apiVersion: 'karpenter.sh/v1' }]);
    expect(diff.replaced).toEqual([]);
    expect(diff.warnings.join()).toMatch(/Karpenter's objects are passed over/);
  });

  test.each([
    [pool('default', { expireAfter: '0s' }), /would be refused: .*expireAfter/],
    [pool('default', { replicas: 1 }), /would be refused: this pool follows demand/],
    [nodeClass({ imag: 'v2' }), /spec\.imag: is not a known field\. Did you mean image/],
    [{ ...newImage, kind: 'SimulatedNodeClas' }, /Did you mean SimulatedNodeClass/],
    [{ ...newImage, apiVersion: 'updraft.dv/v1' }, /apiVersion: write updraft\.dev\/v1/],
    [balloon('room', -1, { cpu: 1 }), /spec\.replicas/],
  ])('what a cluster would refuse is bad input: %#', async (change, problem) => {
    await expect(diffOn(await running(), [change])).rejects.toThrow(problem);
  });
});

test.each([
  [paused(pool()), /paused/],
  [pool('default', { disruption: { budgets: [{ nodes: 0 }] } }), /budgets allow no disruption/],
  [
    pool('default', {
      limits: { nodes: 2 },
      requirements: [{ key: 'updraft.dev/instance-cpu', operator: 'In', values: ['2'] }],
    }),
    /limits leave no room/,
  ],
  [podBudget('web', { maxUnavailable: 0 }), /PodDisruptionBudget web/],
  [web({ annotations: { 'updraft.dev/do-not-disrupt': 'true' } }), /is marked updraft\.dev\/do-not-disrupt/],
  [job('batch', 2, { cpu: '400m' }), /runs to completion/],
])('says what would hold the roll: %#', async (holder, why) => {
  const cluster = await running(holder);
  const held = (await diffOn(cluster, [newImage])).replaced.filter(({ heldBy }) => heldBy);
  expect(held[0].heldBy).toMatch(why);
  cluster.apply(newImage);
  await cluster.run(HOUR);
  expect(cluster.nodes().filter((name) => /-[12]$/.test(name))).toEqual(held.map(({ node }) => node));
});

test("a Job's room stays in the bill, since the change is not what ends the Job", async () => {
  const diff = await diffOn(await running(job('batch', 1, { cpu: '1500m' })), [newImage]);
  expect(diff).toMatchObject({ evictions: 2, presentHourlyCost: 3, hourlyCost: 3 });
});

test.each([
  [undefined, 1, 0],
  ['10m', 2, 2],
])('with a grace period of %s, a gang has %i nodes replaced', async (terminationGracePeriod, nodes, pods) => {
  const types = [small, instanceType('other', { cpu: 2, memory: '8Gi' }, { price: 1.1 })];
  const ofType = (name, values, more) =>
    pool(name, {
      terminationGracePeriod,
      requirements: [{ key: 'node.kubernetes.io/instance-type', operator: 'In', values }],
      ...more,
    });
  // Each pool keeps one node, and the gang runs on both.
  const fixed = (name, type, more) => ofType(name, [type], { replicas: 1, ...more });
  const cluster = await running(
    catalog(types),
    fixed('default', 'small'),
    fixed('second', 'other'),
    deployment('web', 0, { cpu: 1 }),
  );
  cluster.apply(job('train', 2, { cpu: '1500m' }, gang('train', 2)));
  await cluster.run(10 * MINUTE);
  const [old, change] = [cluster.nodes(), fixed('default', 'small', { labels: { team: 'a' } })];
  const diff = await diffOn(cluster, [change]);
  expect(diff.replaced.map(({ field }) => field)).toEqual(
    Array(nodes).fill('NodePool/default spec.template.metadata.labels'),
  );
  expect(diff.evictions).toBe(pods);
  cluster.apply(change);
  await cluster.run(HOUR);
  expect(cluster.evicted).toHaveLength(pods);
  expect(old.filter((name) => !cluster.nodes().includes(name))).toHaveLength(pods);
});

test('tells apart nodes that are outdated already, and sees a rollback and a resumed roll', async () => {
  const cluster = await running(paused(pool()));
  cluster.apply(applied(newImage));
  await cluster.run(MINUTE);
  const further = await diffOn(cluster, [nodeClass({ image: 'v3' })]);
  expect([further.replaced.length, further.alreadyOutdated.length]).toEqual([0, 2]);
  expect((await diffOn(cluster, [nodeClass()])).spared).toEqual(['default-1', 'default-2']);
  expect((await diffOn(cluster, [pool()])).replaced[1].field).toBe('NodePool/default updraft.dev/paused');
});

describe('a dump', () => {
  test.each([
    'Node',
    'Pod',
    'NodeClaim',
    'NodePool',
    'SimulatedNodeClass',
    'InstanceCatalog',
    'NodeOverlay',
    'DaemonSet',
  ])('with no %s is refused, with the command for a good one', async (kind) => {
    const pages = overlay('pages', { capacity: { 'hugepages-2Mi': '1Gi' } });
    const cluster = await running(pages, daemonSet('agent', { cpu: '100m' }));
    const dump = dumpOf(cluster).filter((each) => each.kind !== kind);
    await expect(diffOn(cluster, [newImage], dump)).rejects.toThrow(
      new RegExp(`holds no ${kind}\\b.*kubectl get updraft,`),
    );
  });

  test('that was taken without -A draws a warning, though it lists every namespace', async () => {
    const cluster = await running();
    const namespace = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'shop' } };
    const { warnings } = await diffOn(cluster, [newImage], [...dumpOf(cluster), namespace]);
    expect(warnings.join()).toMatch(/no pod outside namespace default.*without -A/);
  });

  test('of Cluster API sees each object that a class reads, and a field that is taken out of one', async () => {
    const cluster = await running();
    const sizes = [{ instanceType: 'big', templateName: 'large' }];
    const { nodeClass: written, awsTemplate, configTemplate } = example({ catalog: 'lab', sizes });
    const stored = applied({ ...written, metadata: { name: 'lab' } });
    const dump = JSON.parse(
      JSON.stringify(dumpOf(cluster)).replaceAll('SimulatedNodeClass', stored.kind),
    ).map((each) => (each.kind === stored.kind ? stored : each));
    const inDoubt = async (change, before = change, objects = dump) =>
      (await diffOn(cluster, [change], [...objects, applied(before)])).unknown.length;
    const named = (name) => ({ ...awsTemplate, metadata: { ...awsTemplate.metadata, name } });
    const emptied = (template) => ({ ...template, spec: { template: { spec: {} } } });
    const plane = (version) => ({ ...named('prod'), kind: 'KubeadmControlPlane', spec: { version } });
    expect(await inDoubt(configTemplate)).toBe(0);
    expect(await inDoubt(emptied(configTemplate), configTemplate)).toBe(2);
    expect(await inDoubt(named('large'), emptied(named('large')))).toBe(2);
    expect(await inDoubt(named('unused'), emptied(named('unused')))).toBe(0);
    expect(await inDoubt(plane('v1.35.0'), plane('v1.34.3'))).toBe(2);

    // The edit that mends a class also sets off the edits before it.
    const capped = { ...stored, spec: { ...stored.spec, maxPrice: 5 } };
    const status = { conditions: [{ type: 'Ready', status: 'False', reason: 'Misconfigured' }] };
    const broken = dump.map((each) => (each === stored ? { ...stored, status } : each));
    expect(await inDoubt(capped, awsTemplate)).toBe(0);
    expect(await inDoubt(capped, awsTemplate, broken)).toBe(2);
  });

  test('does not age, so an old one hides no replacement behind an expiry', async () => {
    const cluster = await running(pool('default', { expireAfter: '2h' }));
    const dump = dumpOf(cluster);
    await cluster.run(5 * HOUR);
    expect((await diffOn(cluster, [newImage], dump)).replaced).toHaveLength(2);
  });

  test('of a cloud knows what is written in a class, and says what only the cloud can tell', async () => {
    const cluster = await running();
    const stored = (spec) => ({
      ...ec2Class({ catalog: 'lab', ...spec }),
      apiVersion: 'updraft.dev/v1',
      kind: 'EC2NodeClass',
      metadata: { name: 'lab' },
    });
    const dump = JSON.parse(
      JSON.stringify(dumpOf(cluster)).replaceAll('SimulatedNodeClass', 'EC2NodeClass'),
    ).map((each) => {
      if (each.kind === 'NodeClaim')
        each.status.revision = { image: 'only-aws-knows', kubelet: 'as-launched' };
      return each.kind === 'EC2NodeClass' ? applied(stored()) : each;
    });
    const counts = async (spec) => {
      const { replaced, unknown, alreadyOutdated } = await diffOn(cluster, [stored(spec)], dump);
      return [replaced, unknown, alreadyOutdated].map(({ length }) => length);
    };
    expect(await counts({})).toEqual([0, 0, 0]);
    expect(await counts({ subnetSelectorTerms: [{ tags: { tier: 'other' } }] })).toEqual([0, 0, 0]);
    expect(await counts({ kubelet: { maxPods: 30 } })).toEqual([2, 0, 0]);
    const diff = await diffOn(cluster, [stored({ amiSelectorTerms: [{ alias: 'al2023@v20260101' }] })], dump);
    expect(diff.summary).toMatch(/may replace up to 2 nodes.*EC2NodeClass\/lab spec\.amiSelectorTerms/);
    expect(diff.warnings.join()).toMatch(/EC2NodeClass\/lab was not resolved/);
  });
});
