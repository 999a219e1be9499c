import { spawnSync } from 'node:child_process';
import { describe, expect, test } from 'vitest';
import { presentRevision } from '../../../../lib/capacity/instance-type.ts';
import { changedParts } from '../../../../lib/capacity/revision.ts';
import { ClusterApiProvider } from '../../../../lib/providers/cluster-api/provider.ts';
import { systemClock } from '../../../../lib/runtime/clock.ts';
import { example } from '../../../fakes/cluster-api/example.ts';
import { requestFor, TYPES } from '../../../fakes/cluster-api/requests.ts';
import { overlay, parsed } from '../../../support/builders.ts';

const SPOT = { id: 'm6i.xlarge/us-east-1a/spot' };

/** A provider that reads the example's objects, as changed, like `plan` does. */
function setUp({
  spec,
  kind = 'AWSMachineTemplate',
  machine,
  config,
  metadata,
  controlPlane,
  domains = [],
  ...environment
} = {}) {
  const { nodeClass, awsTemplate, configTemplate } = example({
    infrastructureTemplateRef: { kind, name: 'workers' },
    ...spec,
  });
  if (machine) awsTemplate.spec.template = { metadata, spec: machine };
  if (config) configTemplate.spec.template = { metadata, spec: config };
  const objects = {
    [kind]: awsTemplate,
    KubeadmConfigTemplate: configTemplate,
    Plane: controlPlane ?? { spec: { version: 'v1.34.3' }, status: { version: 'v1.34.3' } },
    Cluster: {
      metadata: { name: 'prod', labels: { 'cluster.x-k8s.io/watch-filter': 'blue', env: 'prod' } },
      spec: { controlPlaneRef: { apiGroup: 'example.com', kind: 'Plane', name: 'prod' } },
      status: { failureDomains: domains.map((name) => ({ name })) },
    },
  };
  const provider = new ClusterApiProvider({
    clusterName: 'ours',
    clock: systemClock,
    objects: { get: async (type) => objects[type.kind] },
    ...environment,
  });
  return { provider, nodeClass: parsed(nodeClass) };
}

function resolve(options) {
  const { provider, nodeClass } = setUp(options);
  return provider.resolve(nodeClass, TYPES);
}

async function preview(options, offering) {
  const { provider, nodeClass } = setUp(options);
  const [config, infrastructure, machine] = await provider.preview(
    await requestFor(provider, nodeClass, offering),
  );
  return { config, infrastructure, machine };
}

describe('the version', () => {
  test('decides whether the kubelet gets its limit on pods from a file or a flag', async () => {
    const flagsFor = async (version) =>
      (await preview({ spec: { version } })).config.spec.joinConfiguration.nodeRegistration.kubeletExtraArgs
        .map(({ name }) => name)
        .filter((name) => ['max-pods', 'config-dir'].includes(name));
    expect(await flagsFor('v1.29.9')).toEqual(['max-pods']);
    expect(await flagsFor('v1.30.0')).toEqual(['config-dir']);
  });

  const plane = (version, status) => ({ spec: { version }, status });
  const versions = (...all) => ({ versions: all.map((version) => ({ version })) });

  test.each([
    ['v1.34.3', undefined, plane('v1.34.3', { version: 'v1.34.3' })],
    ['v1.33.5', undefined, plane('v1.34.3', { version: 'v1.33.5' })],
    ['v1.9.0', undefined, plane('v1.10.0', versions('v1.10.0', 'v1.9.0'))],
    ['v1.34.3+r1', undefined, plane('v1.34.3+r2', versions('v1.34.3+r2', 'v1.34.3+r1'))],
    ['v1.34.0', undefined, plane('v1.34', { version: '1.34' })],
    ['v1.34.7', 'v1.34.7', plane('v1.34', { version: '1.34' })],
    ['v1.32.1', '1.32.1', plane('v1.34.3', { version: 'v1.34.3' })],
  ])(
    'is %s when the class states %s and the control plane is %j',
    async (expected, version, controlPlane) => {
      expect((await preview({ spec: { version }, controlPlane })).machine.spec.version).toBe(expected);
    },
  );

  test('is refused while it is ahead of any control plane machine', async () => {
    const controlPlane = plane('v1.34.3', versions('v1.33.5', 'v1.34.3'));
    expect(await resolve({ spec: { version: 'v1.34.3' }, controlPlane })).toMatchObject({
      field: 'spec.version',
      message: expect.stringContaining('v1.34.3 is ahead of the control plane, which runs v1.33.5'),
    });
  });
});

describe('the infrastructure machine', () => {
  const instanceType = 'm6i.xlarge';
  test.each([
    [
      'AWSMachineTemplate',
      { marketType: 'Spot', spotMarketOptions: {} },
      { instanceType },
      { spotMarketOptions: { maxPrice: '2.5' } },
    ],
    [
      'AzureMachineTemplate',
      { spotVMOptions: { maxPrice: '9' } },
      { vmSize: instanceType },
      { spotVMOptions: { maxPrice: '2.5', evictionPolicy: 'Delete' } },
    ],
    ['GCPMachineTemplate', { preemptible: true }, { instanceType }, { provisioningModel: 'Spot' }],
  ])('from a %s is spot only when spot was chosen', async (kind, machine, onDemand, spot) => {
    const options = { kind, machine, spec: { maxPrice: 2.5 } };
    expect((await preview(options)).infrastructure.spec).toEqual(onDemand);
    expect((await preview(options, SPOT)).infrastructure.spec).toEqual({ ...onDemand, ...spot });
  });

  test('of another provider takes its type by instanceTypePath, and is never spot', async () => {
    const options = {
      kind: 'LabMachineTemplate',
      machine: { vm: { disk: 1 } },
      spec: { instanceTypePath: 'spec.vm.size' },
    };
    expect((await preview(options)).infrastructure).toMatchObject({
      kind: 'LabMachine',
      spec: { vm: { disk: 1, size: instanceType } },
    });
    expect(JSON.stringify((await resolve(options)).instanceTypes)).not.toContain('spot');
  });

  test.each([
    'spec.__proto__.x',
    'spec.constructor.prototype.x',
    'spec.toString',
    'metadata.name',
    'spec',
    'spec..x',
  ])('cannot take its type at %s', (instanceTypePath) =>
    expect(() => setUp({ spec: { instanceTypePath } })).toThrow(/instanceTypePath/),
  );
});

test.each([
  [
    'spec.instanceTypePath',
    /instanceType is not a mapping/,
    { spec: { instanceTypePath: 'spec.instanceType.x' } },
  ],
  ['spec.instanceType', /no offering of m7i.large/, { spec: { instanceType: 'm7i.large' } }],
  ['spec.maxPrice', /costs 0.01 or less/, { spec: { maxPrice: '0.01' } }],
  ['spec.catalog', /failure domains \(eu-west-1a\)/, { domains: ['eu-west-1a'] }],
  [
    'spec.bootstrapTemplateRef',
    /does not read as v1beta2/,
    { config: { joinConfiguration: { nodeRegistration: { kubeletExtraArgs: { v: '2' } } } } },
  ],
  [
    'spec.infrastructureTemplateRef',
    /fleet\/workers is not in the input/,
    { objects: { get: async () => undefined } },
  ],
  ['spec.kubeconfigSecretRef', /no Secret management/, { client: {}, secret: async () => undefined }],
  [
    'spec.kubeconfigSecretRef',
    /in Secret management is not a YAML mapping/,
    { client: {}, secret: async () => 'text' },
  ],
])('a class is refused at %s: %s', async (field, message, options) => {
  expect(await resolve(options)).toEqual({
    kind: 'misconfigured',
    field,
    message: expect.stringMatching(message),
  });
});

test.each([
  [{ spec: { instanceType: 'm6i.16xlarge' } }, ['3.072']],
  [{ spec: { maxPrice: '0.192' } }, ['0.192', '0.192', '0.08']],
  [{ domains: ['us-east-1b'] }, ['0.192']],
])('%j leaves the offerings at %j', async (options, prices) => {
  const { instanceTypes } = await resolve(options);
  expect(instanceTypes.flatMap(({ offerings }) => offerings.map(({ price }) => String(price)))).toEqual(
    prices,
  );
});

test('the failure domain is the zone, its number where the Cluster numbers them, or none if so asked', async () => {
  expect((await preview()).machine.spec.failureDomain).toBe('us-east-1a');
  expect((await preview({ spec: { setFailureDomain: false } })).machine.spec.failureDomain).toBeUndefined();
  const { provider, nodeClass } = setUp({ domains: ['1', '2'] });
  const request = await requestFor(setUp().provider, nodeClass);
  const objects = await provider.preview({ ...request, shape: { ...request.shape, zone: 'eastus-2' } });
  expect(objects.at(-1).spec.failureDomain).toBe('2');
});

test.each([
  [true, 'us-east-1a', true],
  [false, 'us-east-1a', false],
  [true, '2', false],
])(
  'with setFailureDomain %s and the zone %s, that the kubelet is told a zone is %s',
  async (setFailureDomain, zone, isTold) => {
    const { provider, nodeClass } = setUp({ spec: { setFailureDomain } });
    const request = await requestFor(provider, nodeClass);
    const [config] = await provider.preview({ ...request, shape: { ...request.shape, zone } });
    expect(JSON.stringify(config.spec).includes('kubernetes.io/zone')).toBe(isTold);
  },
);

// Cluster API serves v1beta2 from 1.11, as its docs/book/src/reference/versions.md says.
test.each([
  ['cluster.x-k8s.io/v1beta1', /upgrade Cluster API to 1.11 or later/],
  [undefined, /Cluster fleet\/prod does not exist/],
])('a Cluster that is served as %s is refused with %s', async (served, message) => {
  const client = { get: async ({ apiVersion }) => (apiVersion === served ? {} : undefined) };
  expect(await resolve({ spec: { kubeconfigSecretRef: undefined }, client, objects: client })).toMatchObject({
    field: 'spec.cluster',
    message: expect.stringMatching(message),
  });
});

test("the kubeadm config keeps the template's own settings beside the plan's", async () => {
  const kubeletExtraArgs = Object.entries({
    'node-labels': 'own=yes,team=theirs',
    'register-with-taints': 'flagged:NoSchedule',
    'max-pods': '58',
    v: '2',
  }).map(([name, value]) => ({ name, value }));
  const nodeRegistration = { kubeletExtraArgs, taints: [{ key: 'own', effect: 'NoSchedule' }] };
  const { config } = await preview(
    {
      config: {
        files: [{ path: '/etc/own', content: '' }],
        preKubeadmCommands: ['prepare'],
        joinConfiguration: { nodeRegistration },
      },
    },
    {
      labels: { team: 'ml', 'node-role.kubernetes.io/worker': 'true' },
      taints: [{ key: 'team', effect: 'NoSchedule' }],
      overlays: [overlay('pages', { capacity: { 'hugepages-1Gi': '2Gi' } })],
    },
  );
  const { taints, kubeletExtraArgs: written } = config.spec.joinConfiguration.nodeRegistration;
  const flags = Object.fromEntries(written.map(({ name, value }) => [name, value]));
  expect(flags).toEqual({
    v: '2',
    'config-dir': '/etc/kubernetes/kubelet.conf.d',
    'node-labels': expect.stringMatching(/^own=yes,.*,team=ml,/),
  });
  expect(flags['node-labels']).not.toMatch(/theirs|node-role/);
  expect(taints.map(({ key }) => key)).toEqual([
    'team',
    'node.cluster.x-k8s.io/uninitialized',
    'updraft.dev/unregistered',
    'own',
    'flagged',
  ]);
  expect(config.spec.preKubeadmCommands).toEqual([expect.stringMatching(/echo 2 .*1048576kB/), 'prepare']);
  expect(config.spec.files.map(({ path }) => path)).toEqual([
    '/etc/own',
    `${flags['config-dir']}/99-updraft.conf`,
  ]);
  expect(JSON.parse(config.spec.files[1].content)).toMatchObject({
    kind: 'KubeletConfiguration',
    maxPods: 58,
  });
});

test("a template's labels reach its clone but for those of a set, and none reaches the Machine", async () => {
  const labels = {
    app: 'workers',
    'cluster.x-k8s.io/set-name': 'md-0',
    'cluster.x-k8s.io/control-plane': '',
  };
  const { infrastructure, machine } = await preview({ machine: {}, metadata: { labels } });
  const foreign = ({ metadata }) =>
    Object.keys(metadata.labels).filter((key) => !/^(updraft.dev|node.kubernetes.io)\//.test(key));
  expect(foreign(machine)).toEqual(['cluster.x-k8s.io/cluster-name', 'cluster.x-k8s.io/watch-filter']);
  expect(foreign(infrastructure)).toEqual(['app', ...foreign(machine)]);
});

test.each([
  [{ machine: { instanceType: 'a', ami: 'new' } }, ['infrastructure template']],
  [{ config: { files: [] } }, ['bootstrap template']],
  [{ spec: { version: 'v1.33.0' } }, ['version']],
  [{ spec: { instanceType: 'm6i.16xlarge' } }, ['instanceType']],
  [{ spec: { instanceType: 'm6i.xlarge', maxPrice: 1, machineTimeout: '5m' } }, []],
  [{ machine: { instanceType: 'b', spotMarketOptions: {} } }, []],
])('after %j, an m6i.xlarge has drifted in %j', async (change, parts) => {
  const before = { machine: { instanceType: 'a' } };
  const { provider, nodeClass } = setUp(before);
  const request = await requestFor(provider, nodeClass);
  const { revision } = await provider.prepare(request);
  expect(
    changedParts(revision, presentRevision(await resolve({ ...before, ...change }), request.shape)),
  ).toEqual(parts);
});

test('plan --show-launch, given the templates as files, prints the three objects of each node', () => {
  const args = 'dist/server/main.js plan -f examples/cluster-api --show-launch -o json'.split(' ');
  const { status, stdout } = spawnSync(process.execPath, args, {
    cwd: new URL('../../../../', import.meta.url),
    encoding: 'utf8',
  });
  const { nodes, warnings } = JSON.parse(stdout);
  expect([status, warnings]).toEqual([0, []]);
  expect(nodes.map(({ launch }) => launch)).toMatchObject(
    ['m6i.xlarge', 'm6i.16xlarge'].map((instanceType) => [
      { kind: 'KubeadmConfig' },
      { kind: 'AWSMachine', spec: { instanceType } },
      { kind: 'Machine', spec: { version: 'v1.34.3' } },
    ]),
  );
});

test("a type's overhead is at least the kubelet's thresholds", async () => {
  const { instanceTypes } = await resolve({});
  expect(instanceTypes[0].leastOverhead.memory).toBe(100 * 2 ** 20);
});
