import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { deployment, nodeClass, overlay, pod, pods, pool } from '../../support/builders.ts';
import { CLASS, LAB, problems, read, yaml } from './reading.ts';

const selecting = (key) => overlay('o', { requirements: [{ key, operator: 'Exists' }] });
const lineOf = (text, part) => text.split('\n').findIndex((line) => line.includes(part)) + 1;

test.each([
  ['YAML', yaml],
  ['JSON', (items) => JSON.stringify({ kind: 'List', items }, undefined, 2)],
])('an error in %s gives file, line, object and field', (_, write) => {
  const text = write([
    pod('fine', { memory: '1Gi' }, { annotations: { a: '"]}\\' } }),
    deployment('web', 1, { cpu: 1, memory: '1GB' }),
  ]);
  expect(problems(LAB, text)).toEqual([
    `b.yaml:${lineOf(text, '1GB')}: Deployment web: spec.template.spec.containers[0].resources.limits.memory: "1GB" is not a quantity: write 1Gi`,
  ]);
});

test.each([
  [overlay('o', { capacty: {} }), 'spec.capacty: is not a known field. Did you mean capacity?'],
  [{ ...overlay('o', {}), weight: 1 }, 'weight: is not a known field. Does it belong under spec?'],
  [pool('p', { colour: 1 }), 'spec.colour: is not a known field. The fields here are template, replicas'],
  [{ ...pool('p'), kind: 'Nodepool' }, 'kind: is not a known kind. Did you mean NodePool?'],
  [{ ...deployment('d', 1, {}), kind: 'Deploymnet' }, 'Did you mean Deployment?'],
  [{ ...deployment('d', 1, {}), apiVersion: 'v1' }, 'apiVersion: has no such kind: write apps/v1'],
  [{ kind: 'list', items: [pod('p', {})] }, 'kind: is not a known kind. Did you mean List?'],
  [{ kind: 'List ', items: [pod('p', {})] }, 'kind: "List " has a stray character. Did you mean List?'],
  [{ ...pod('p', {}), kind: 'Ｐｏｄ' }, 'has a stray character. Did you mean Pod?'],
  [{ ...pod('p', {}), apiVersion: 'v1.' }, 'apiVersion: "v1." has a stray character. Did you mean v1?'],
  [deployment('d', -1, {}), 'spec.replicas: must not be negative'],
  [deployment('d', 'two', {}), 'spec.replicas: must be a number, but is "two"'],
  [deployment('d', 1e9, {}), 'spec.replicas: takes the input over the limit of 200000 pending pods'],
  [pod('p', { memroy: 1 }), 'limits.memroy: memroy is not a resource name. Did you mean memory?'],
  [pod('p', {}, { containers: null }), 'spec.containers: is missing'],
  [pod('p', {}, { containers: { name: 'a' } }), 'spec.containers: must be a list, but is a mapping'],
  [pod('p', {}, { containers: [{ resources: { cpu: 1 } }] }), 'resources.cpu: is not a known field'],
  [
    pod('p', {}, { tolerations: [{ operator: 'exists' }] }),
    'must be Equal or Exists, but is "exists". Did you mean Exists?',
  ],
  [pod('p', { gpu: 1 }), 'A device needs its domain, as in nvidia.com/gpu.'],
  [selecting('karpenter.k8s.aws/ec2nodeclass'), 'has no twin among the labels Updraft sets. Use one of'],
  [selecting('updraft.dev/instance-type'), 'Did you mean node.kubernetes.io/instance-type?'],
  [selecting('updraft.dev/instnace-family'), 'Did you mean updraft.dev/instance-family?'],
  [pool('', {}), 'metadata.name: must not be empty'],
  [pod(undefined, {}), 'Pod: metadata.name: is missing'],
  [
    pool('p', { nodeClassRef: { kind: 'SimulatedNodeClass', name: 'labs' } }),
    'labs is not in the input. Did you mean lab?',
  ],
])('bad object %# is refused with its field and the fix', (object, message) => {
  expect(problems([object], LAB)).toEqual([expect.stringContaining(message)]);
});

test('a class whose catalog is missing is refused', () => {
  expect(problems([nodeClass(), pool()])).toEqual([
    'a.yaml:6: SimulatedNodeClass lab: spec.catalog: InstanceCatalog lab is not in the input. Add its file with -f.',
  ]);
});

test('two objects of one name are refused with both places, unless their namespaces differ', () => {
  expect(problems([pod('p', {})], [pod('p', {})])).toEqual([
    'b.yaml:4: Pod p: metadata.name: is also defined at a.yaml:4: keep one',
  ]);
  expect(read([pod('p', {}), pod('p', {}, { namespace: 'ml' })], LAB).ids).toEqual(['default/p', 'ml/p']);
});

test('the problems of every file are reported at once', () => {
  expect(problems('a: [', [pod('p', { cpu: 'x' }), pod('q', { cpu: 'y' })])).toHaveLength(3);
});

test("a near miss of one of Kubernetes' fields is a warning", () => {
  const { warnings } = read([pod('p', {}, { containers: [{ resouces: {} }] })], LAB);
  expect(warnings).toEqual([
    expect.stringContaining('containers[0].resouces: is ignored. Did you mean resources?'),
  ]);
});

const GPU = 'nvidia.com/gpu';
const asking = (resources) => deployment('d', 1, {}, { containers: [{ name: 'c', resources }] });

test.each([
  [
    { requests: { memory: '512m' } },
    'requests.memory: 512m is in thousandths of a byte. Did you mean 512Mi?',
  ],
  [{ limits: { memory: 512 } }, 'limits.memory: 512 is in bytes. Did you mean 512Mi?'],
  [{ limits: { [GPU]: 0.5 } }, `limits[${GPU}]: 0.5 is not a whole number`],
  [{ requests: { [GPU]: 1 } }, `requests[${GPU}]: has no limit`],
  [{ requests: { [GPU]: 1 }, limits: { [GPU]: 2 } }, `requests[${GPU}]: 1 differs from its limit of 2`],
  [{ requests: { cpu: 4 }, limits: { cpu: 1 } }, 'requests.cpu: 4 is over its limit of 1'],
])('the resources %j are planned, with a warning', (resources, message) => {
  expect(read([asking(resources)], LAB)).toMatchObject({
    ids: ['default/d-0'],
    warnings: [expect.stringContaining(`spec.template.spec.containers[0].resources.${message}`)],
  });
});

test('sound resources get no warning, however they are spelt', () => {
  const requests = {
    cpu: '500m',
    memory: '1288490188800m',
    'ephemeral-storage': 0,
    'hugepages-2Mi': '1024Mi',
  };
  const limits = { cpu: 1, 'hugepages-2Mi': '1Gi', [GPU]: '1000m' };
  expect(read([asking({ requests, limits })], LAB).warnings).toEqual([]);
});

test('a version that no cluster serves is a warning', () => {
  expect(read([...CLASS, { ...pool('ci'), apiVersion: 'updraft.dev/v1alpha1' }]).warnings).toEqual([
    expect.stringContaining('apiVersion: is not one that a cluster serves: write updraft.dev/v1'),
  ]);
});

test('a slip in every object of a dump gives a screenful of warnings, and a count of the rest', () => {
  const { warnings } = read(pods('p', 50, {}, { nodeSelectr: {} }), LAB);
  expect(warnings.slice(19)).toEqual([
    expect.stringContaining('Pod p-19'),
    expect.stringMatching(/^30 more/),
  ]);
});

test("another group's kind of the same name is unrelated, and an unknown workload is pointed out", () => {
  const rollout = { ...deployment('web', 2, {}), apiVersion: 'argoproj.io/v1alpha1', kind: 'Rollout' };
  const { nodes, warnings } = read([{ apiVersion: 'longhorn.io/v1beta2', kind: 'Node' }, rollout], LAB);
  expect(nodes).toEqual([]);
  expect(warnings).toEqual([expect.stringMatching(/Rollout web: .* its pods are not planned/)]);
});

test('an overlay needs no apiVersion', () => {
  const { pools } = read('kind: NodeOverlay\nmetadata: { name: o }\nspec: { pricePercent: 50 }', LAB);
  expect(pools[0].shapes[0].price).toBe(0.4);
});

test("Karpenter's pool and overlay are planned over the built-in catalog", () => {
  const { pools, warnings } = read(`
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: { name: general }
spec:
  template:
    spec:
      nodeClassRef: { group: karpenter.k8s.aws, kind: EC2NodeClass, name: default }
      requirements:
        - { key: karpenter.k8s.aws/instance-family, operator: In, values: [m6a] }
        - { key: karpenter.k8s.aws/instance-cpu, operator: Lt, values: [4] }
      terminationGracePeriod: 48h
  limits: { cpu: 100 }
  disruption: { budgets: [{ nodes: 0, schedule: '@daily', duration: 10m, reasons: [Drifted] }] }
status: { resources: { cpu: 2 } }
---
apiVersion: karpenter.sh/v1alpha1
kind: NodeOverlay
metadata: { name: fuse }
spec: { capacity: { smarter-devices/fuse: 1 }, priceAdjustment: -50% }
`);
  expect(pools[0].limits).toEqual({ cpu: 100_000 });
  expect(pools[0].shapes.findLast(({ capacityType }) => capacityType === 'on-demand')).toMatchObject({
    instanceType: 'm6a.large',
    price: 0.0432,
    capacity: { 'smarter-devices/fuse': 1 },
  });
  expect(warnings).toEqual([
    expect.stringMatching(/^a.yaml:8: .*EC2NodeClass default .* the built-in catalog/),
    expect.stringContaining('no spot prices'),
  ]);
});

test("Karpenter's pool may name a class of Updraft's", () => {
  const { pools, warnings } = read([...CLASS, { ...pool('ci'), apiVersion: 'karpenter.sh/v1' }]);
  expect([pools[0].shapes[0].instanceType, warnings]).toEqual(['big', []]);
});

test('any value in any field gives a plan or an input error, never a crash', () => {
  const example = readFileSync(new URL('../../../examples/efa.yaml', import.meta.url), 'utf8');
  const [, efaPool, ...rest] = parseAllDocuments(example).map((document) => document.toJS());
  efaPool.spec.template.spec.nodeClassRef.name = 'lab';
  const node = {
    kind: 'Node',
    metadata: { name: 'n' },
    spec: { taints: [] },
    status: { capacity: { cpu: 1 } },
  };
  const objects = JSON.parse(
    JSON.stringify([...CLASS, efaPool, ...rest, node, pod('p', {}, { nodeName: 'n' })]),
  );
  const paths = (value) =>
    typeof value === 'object'
      ? Object.keys(value).flatMap((key) => [[key], ...paths(value[key]).map((path) => [key, ...path])])
      : [];
  const values = fc.oneof(
    fc.jsonValue({ maxDepth: 1 }),
    fc.constantFrom(null, [null], '', -1, 1e300, 'constructor'),
  );
  fc.assert(
    fc.property(fc.constantFrom(...paths(objects)), values, (path, value) => {
      const changed = structuredClone(objects);
      path.slice(0, -1).reduce((parent, key) => parent[key], changed)[path.at(-1)] = value;
      for (const problem of problems(JSON.stringify(changed))) expect(problem).toMatch(/^a\.yaml:1: /);
    }),
    { seed: 1, numRuns: 500 },
  );
});
