import { expect, test } from 'vitest';
import { catalog, instanceType, nodeClass, overlay, pod, pool } from '../../support/builders.ts';
import { claim, node, startRoutes } from '../../support/http.ts';

const limits = { nodes: 10 };
const LAB = [catalog([instanceType('big', { cpu: 16, memory: '32Gi' })]), nodeClass()];
const AUTO = { 'eks.amazonaws.com/compute-type': 'auto' };

test.each([
  ['pool', (labels, weight) => pool('p', { labels, weight, limits })],
  ['overlay', (labels, weight) => overlay('o', { labels: { team: 'a', ...labels }, weight })],
])(
  "a provider's key is refused as it is added to a %s, and warned of where it is stored",
  async (_, make) => {
    const { validate } = await startRoutes([...LAB, pool('other')]);
    const said = expect.stringMatching(/labels.*compute-type.*aws-node/);
    const refused = { allowed: false, status: { message: said } };
    expect(await validate(make(AUTO, 1))).toMatchObject(refused);
    expect(await validate(make(AUTO, 1), { oldObject: make({}, 1) })).toMatchObject(refused);
    expect(await validate(make(AUTO, 2), { oldObject: make(AUTO, 1) })).toMatchObject({
      allowed: true,
      warnings: [said],
    });
  },
);

test("a pod that names its pool by Karpenter's key is told what that pool lacks", async () => {
  const { validate } = await startRoutes([...LAB, pool('ci'), pool('web')]);
  const selecting = (cpu) => pod('p', { cpu }, { nodeSelector: { 'karpenter.sh/nodepool': 'ci' } });
  expect((await validate(selecting(1))).warnings).toBeUndefined();
  expect((await validate(selecting(64))).warnings.slice(0, 2)).toEqual([
    expect.stringContaining('pool ci: needs 64 cpu'),
    "The pod's selector or tolerations rule out pool web.",
  ]);
});

test('a Node whose boot data had no twins is created with them, and the Node of another autoscaler is left alone', async () => {
  const labels = { 'karpenter.sh/nodepool': 'ci', 'updraft.dev/capacity-type': 'spot' };
  const { mutate } = await startRoutes([claim('ours', [], { shape: { labels } })]);
  const { patch } = await mutate(node('ours', {}, { labels: { 'karpenter.sh/nodepool': 'ci' } }));
  expect(JSON.parse(atob(patch))).toEqual([
    { op: 'add', path: '/metadata/labels/karpenter.sh~1capacity-type', value: 'spot' },
  ]);
  expect(
    (await mutate(node('theirs', {}, { labels: { 'karpenter.sh/nodepool': 'ci' } }))).patch,
  ).toBeUndefined();
});

test("a pool that shares its name with one of Karpenter's is warned that Karpenter counts its nodes", async () => {
  const nodes = [
    node('theirs', {}, { labels: { 'karpenter.sh/nodepool': 'shared' } }),
    node('ours', {}, { labels: { 'karpenter.sh/nodepool': 'own', 'updraft.dev/managed': 'true' } }),
  ];
  const { validate } = await startRoutes([...LAB, ...nodes]);
  expect((await validate(pool('shared', { limits }))).warnings).toEqual([
    expect.stringContaining('Raise those limits'),
  ]);
  expect((await validate(pool('own', { limits }))).warnings).toBeUndefined();
});
