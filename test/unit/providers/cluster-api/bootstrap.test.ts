import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { BOOTSTRAP, DEMANDING, offlineClass, withSpec } from '../../../fakes/cluster-api/templates.ts';

const byName = (args) => Object.fromEntries(args.map((text) => /^-*([^= ]+)[= ](.*)$/.exec(text).slice(1)));
const fromAgent = ({ nodeLabels, nodeTaints }, args) => ({
  'node-labels': nodeLabels.join(),
  'register-with-taints': nodeTaints.join(),
  ...byName(args),
});

/** The kubelet's flags and the commands before it, from the fields that each provider's source renders. */
const READERS = {
  // cluster-api-provider-aws, bootstrap/eks/internal/userdata/nodeadm.go.
  nodeadm: (spec) => [byName(spec.kubelet.flags), spec.preNodeadmCommands],
  // The same folder's node.go.
  eks: (spec) => [spec.kubeletExtraArgs, spec.preBootstrapCommands],
  // cluster-api-provider-rke2, pkg/rke2/config.go.
  rke2: (spec) => [fromAgent(spec.agentConfig, spec.agentConfig.kubelet.extraArgs), spec.preRKE2Commands],
  // cluster-api-k3s, pkg/k3s/config.go.
  k3s: (spec) => [fromAgent(spec.agentConfig, spec.agentConfig.kubeletArgs), spec.preK3sCommands],
  // cluster-api-bootstrap-provider-talos, controllers/talosconfig_controller.go: strategic patches come last.
  talos: (spec) => [
    { ...spec.configPatches[0].value, ...parse(spec.strategicPatches.at(-1)).machine.kubelet.extraArgs },
  ],
};
const specOf = async (config, options) =>
  (await offlineClass({ config }).preview(undefined, options)).config.spec;

describe.each(Object.keys(READERS))('%s', (name) => {
  const config = BOOTSTRAP[name];

  test("carries the plan's labels, taints and limit on pods beside the template's", async () => {
    const [flags] = READERS[name](await specOf(config, DEMANDING));
    expect(flags).toEqual({
      v: '2',
      'max-pods': '58',
      'node-labels': expect.stringMatching(/^own=yes,.*,team=ml,.*updraft.dev\/nodeclaim=prod-1/),
      'register-with-taints':
        'team=ml:NoSchedule,node.cluster.x-k8s.io/uninitialized:NoSchedule,updraft.dev/unregistered:NoSchedule,own:NoSchedule',
    });
    expect(flags['node-labels']).not.toMatch(/theirs|node-role/);
  });

  test("plans for the template's limit on pods, and gives an empty template the type's", async () => {
    const { instanceTypes } = await offlineClass({ config }).resolve();
    expect(instanceTypes[0].capacity.pods).toBe(58);
    expect(JSON.stringify(await specOf({ ...config, spec: {} }))).toMatch(/max-pods\W+110/);
  });

  test('is the kind that the Machine refers to', async () => {
    const { config: clone, machine } = await offlineClass({ config }).preview();
    expect(`${clone.kind}Template`).toBe(config.kind);
    expect(machine.spec.bootstrap.configRef).toEqual({
      apiGroup: config.apiGroup,
      kind: clone.kind,
      name: clone.metadata.name,
    });
  });
});

test.each(['nodeadm', 'eks', 'rke2', 'k3s'])(
  "%s reserves hugepages before the template's commands",
  async (name) => {
    const commandsWith = async (options) => READERS[name](await specOf(BOOTSTRAP[name], options))[1];
    expect(await commandsWith(DEMANDING)).toEqual([
      expect.stringMatching(/echo 2 .*1048576kB.*echo 32 .*2048kB/),
      'prepare',
    ]);
    expect(await commandsWith()).toEqual(['prepare']);
  },
);

test("Talos reserves hugepages through sysfs, in a patch after the template's", async () => {
  const { strategicPatches } = await specOf(BOOTSTRAP.talos, DEMANDING);
  expect(strategicPatches.slice(0, -1)).toEqual(BOOTSTRAP.talos.spec.strategicPatches);
  expect(parse(strategicPatches.at(-1)).machine.sysfs).toEqual({
    'kernel.mm.hugepages.hugepages-1048576kB.nr_hugepages': '2',
    'kernel.mm.hugepages.hugepages-2048kB.nr_hugepages': '32',
  });
});

test('Talos leaves a patch that is no mapping to its provider', async () => {
  const strategicPatches = ['a: [', '- op: add', '', 'machine: *missing'];
  const spec = await specOf(withSpec(BOOTSTRAP.talos, { strategicPatches }));
  expect(spec.strategicPatches).toEqual([...strategicPatches, expect.stringContaining('own=yes')]);
});

// Both pass the version to their install script, which downloads the release of that name.
test.each([
  [BOOTSTRAP.rke2, 'v1.34.3+rke2r1'],
  [BOOTSTRAP.k3s, 'v1.34.3+k3s1'],
])('a $kind is refused a version that names no release, unless it is air-gapped', async (config, example) => {
  const spec = { version: 'v1.34.3' };
  expect(await offlineClass({ config, spec }).resolve()).toMatchObject({
    field: 'spec.version',
    message: expect.stringContaining(example),
  });
  const airGapped = withSpec(config, { agentConfig: { airGapped: true } });
  expect((await offlineClass({ config: airGapped, spec }).resolve()).kind).toBe('resolved');
});

describe('any other kind', () => {
  const bare = {
    apiGroup: 'bootstrap.example.com',
    kind: 'K0sWorkerConfigTemplate',
    spec: { version: 'v1' },
  };
  const config = withSpec(bare, { args: ['--taints=updraft.dev/unregistered:NoSchedule'] });

  test('is cloned unchanged', async () => {
    const { config: clone } = await offlineClass({ config }).preview(undefined, {
      ...DEMANDING,
      overlays: [],
    });
    expect([clone.apiVersion, clone.kind, clone.spec]).toEqual([
      'bootstrap.example.com/v1beta2',
      'K0sWorkerConfig',
      config.spec,
    ]);
  });

  test('is refused unless it keeps pods off a node that has yet to get its labels and taints', async () => {
    expect(await offlineClass({ config: bare }).resolve()).toMatchObject({
      field: 'spec.bootstrapTemplateRef',
      message: expect.stringMatching(/cloned unchanged.*the taint updraft.dev\/unregistered:NoSchedule/),
    });
  });

  test("is refused a pool's startup taint that it does not have", async () => {
    const startupTaints = [{ key: 'example.com/starting', effect: 'NoSchedule' }];
    await expect(offlineClass({ config }).preview(undefined, { startupTaints })).rejects.toThrow(
      /cannot carry the pool's startup taint example.com\/starting/,
    );
    const having = withSpec(config, { more: 'example.com/starting:NoSchedule' });
    expect(
      (await offlineClass({ config: having }).preview(undefined, { startupTaints })).config.spec,
    ).toEqual(having.spec);
  });

  test("is not planned with an overlay's hugepages, and refuses a claim that was", async () => {
    const { provider, request, resolve } = offlineClass({ config });
    expect((await resolve()).fixedBoot).toBe('a K0sWorkerConfigTemplate is cloned unchanged');
    const planned = await request(undefined, DEMANDING);
    expect(planned.shape.capacity['hugepages-1Gi']).toBeUndefined();
    const { shape } = await offlineClass().request(undefined, DEMANDING);
    await expect(provider.preview({ ...planned, shape })).rejects.toThrow(
      /cannot reserve an overlay's hugepages/,
    );
  });
});
