import { spawnSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { deployment, dumpedNode, dumpedPod, pod, pool } from '../../support/builders.ts';
import { ask, claimTemplate, deviceClass, DRIVER, fromTemplate } from '../../support/device-objects.ts';
import { LAB, yaml } from '../manifests/reading.ts';

const cwd = new URL('../../../', import.meta.url);

/** Runs the built command, with pipes for its input and output. */
function updraft(args: string, objects = [], env = {}) {
  const options = { cwd, input: yaml(objects), env: { ...process.env, ...env }, maxBuffer: Infinity };
  return spawnSync(process.execPath, ['dist/server/main.js', ...args.split(' ')], {
    ...options,
    encoding: 'utf8',
  });
}

test('the examples, planned together, each get their own nodes', () => {
  const files = ['fuse', 'efa', 'hugepages', 'sliced-gpus'].map((name) => `-f examples/${name}.yaml`);
  const { status, stdout } = updraft(`plan ${files.join(' ')} -o json`);
  const { nodes, warnings } = JSON.parse(stdout);
  const types = (pool) => nodes.filter((node) => node.pool === pool).map((node) => node.instanceType);
  expect([status, warnings]).toEqual([0, []]);
  expect(types('efa')).toEqual(['p4d.24xlarge']);
  expect(types('fuse')).toHaveLength(3);
  expect(types('sliced-gpus')).toEqual(['g4dn.xlarge', 'g4dn.xlarge']);
  for (const node of nodes)
    expect(node.pods).toEqual(node.pods.map(() => expect.stringContaining(node.pool.split('-')[0])));
});

test('a pod with a device claim gets the GPU type that it names, with no pool or overlay given', () => {
  const nodeSelector = { 'node.kubernetes.io/instance-type': 'g6.xlarge' };
  const { status, stdout } = updraft('plan -f - -o json', [
    { ...deviceClass(DRIVER), spec: {} },
    claimTemplate('one-gpu', [ask()]),
    pod('dra', { cpu: 1 }, { nodeSelector, ...fromTemplate('one-gpu') }),
  ]);
  expect([status, JSON.parse(stdout).nodes]).toMatchObject([
    0,
    [{ instanceType: 'g6.xlarge', pods: ['default/dra'] }],
  ]);
});

test('a pod with no place gives status 3 and the reason, a line for each pool', () => {
  const { status, stdout } = updraft('plan -f -', [...LAB, pool('web'), pod('huge', { memory: '80Gi' })]);
  expect(status).toBe(3);
  expect(stdout).toMatch(/Cannot place 1 pod: default\/huge\n {2}pool ci: .*80Gi.*\n {2}pool web: /);
});

test('a pool with no limit, or one whose nodes expire at once, draws a warning', () => {
  const pools = [pool('open'), pool('brief', { limits: { nodes: 1 }, expireAfter: '0s' })];
  const { warnings } = JSON.parse(updraft('plan -f - -o json', [...LAB, ...pools]).stdout);
  expect(warnings).toContainEqual(expect.stringMatching(/^pool open has no limit/));
  expect(warnings).toContainEqual(expect.stringMatching(/brief.*expireAfter.*at least 10m/));
  expect(warnings.join()).not.toContain('brief has no limit');
});

test('bad input gives status 2, no plan, and no control character', () => {
  const { status, stdout, stderr } = updraft('plan -f - -o json', [pod('p', { cpu: '\u001b[2J' })]);
  expect([status, stdout]).toEqual([2, '']);
  expect(stderr).toMatch(/^error: stdin:\d+: Pod p: .*limits.cpu: "\\u001b\[2J" is not a quantity.*\n$/);
});

test.each(['plan', 'plan -f - -o xml', 'plan -f absent.yaml'])('updraft %s gives status 2', (args) => {
  expect(updraft(args)).toMatchObject({ status: 2, stderr: expect.stringMatching(/^error: /) });
});

test('a large plan arrives whole through a pipe', () => {
  const { stdout } = updraft('plan -f - -o json', [...LAB, deployment('web', 20_000, { cpu: 1 })]);
  expect(stdout.length).toBeGreaterThan(2 ** 20);
  expect(JSON.parse(stdout).nodes.flatMap(({ pods }) => pods)).toHaveLength(20_000);
});

test('planning loads neither the Kubernetes client nor a cloud SDK', () => {
  const { status, stderr } = updraft('plan -f -', [...LAB, pod('p', {})], { NODE_DEBUG: 'esm' });
  expect(status).toBe(0);
  expect(stderr).toContain('node_modules/zod/');
  expect(stderr).not.toContain('node_modules/@kubernetes/');
  expect(stderr).not.toContain('node_modules/@aws-sdk/');
});

test("--show-launch adds the provider's request in every format", () => {
  const run = (flags) => updraft(`plan -f - --cluster-name prod-7 ${flags}`, [...LAB, pod('p', {})]).stdout;
  expect(JSON.parse(run('-o json')).nodes[0]).not.toHaveProperty('launch');
  expect(JSON.parse(run('-o json --show-launch')).nodes[0].launch.kind).toBe('SimulatedInstance');
  expect(run('--show-launch')).toMatch(/Launch of ci-1:\n\{\n[^]*"prod-7"/);
  expect(run('-o html --show-launch')).toMatch(/<pre>\{\n[^]*&#34;prod-7&#34;/);
});

test.each(['--cluster-endpoint api', '--service-cidr 10.0.0.0/40', '--cluster-ca-file package.json'])(
  'plan %s is refused, with what to give',
  (flag) => {
    expect(updraft(`plan -f - ${flag}`)).toMatchObject({
      status: 2,
      stderr: expect.stringContaining('Give a'),
    });
  },
);

test('--repack with no pool buys from the built-in catalog, in the zones that the cluster is in', () => {
  const labels = {
    'node.kubernetes.io/instance-type': 'm5.2xlarge',
    'topology.kubernetes.io/zone': 'eu-west-1b',
  };
  const { status, stdout } = updraft('plan -f - --repack -o json', [
    dumpedNode('old', labels),
    dumpedPod('web', 'old'),
  ]);
  const { repack } = JSON.parse(stdout);
  expect([status, repack]).toMatchObject([
    0,
    { removed: ['old'], evictions: 1, added: [{ zone: 'eu-west-1b' }] },
  ]);
  expect(repack.hourlyCost).toBeLessThan(repack.presentHourlyCost / 2);
});
