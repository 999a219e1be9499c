import { expect, test } from 'vitest';
import { membershipOf } from '../../../lib/model/gang.ts';
import { plan } from '../../../lib/planner/plan.ts';
import { catalog, deployment, nodeClass, pool } from '../../support/builders.ts';
import { read } from '../manifests/reading.ts';

/** Plans four pods of one template, with a size of two, where each zone has two machines. */
function planned(annotations) {
  const offerings = ['a', 'b'].map((zone) => ({ zone, price: 22, available: 2 }));
  const { spec, ...rest } = deployment(
    'serve',
    4,
    { cpu: 6 },
    {
      labels: { app: 'serve', 'updraft.dev/gang': 'serve' },
      annotations: { 'updraft.dev/gang-size': '2', ...annotations },
    },
  );
  const set = { ...rest, kind: 'StatefulSet', spec: { ...spec, podManagementPolicy: 'Parallel' } };
  const types = [{ name: 'big', capacity: { cpu: 8, memory: '32Gi' }, offerings }];
  return plan(read([catalog(types), nodeClass(), pool(), set]));
}

test('gang-by: index makes a gang of each run of pods, so that two groups take a zone each', () => {
  const { nodes } = planned({ 'updraft.dev/gang-by': 'index' });
  const places = nodes.map(
    ({ pods, shape }) => `${pods[0].id} ${shape.labels['topology.kubernetes.io/zone']}`,
  );
  expect(places.sort()).toEqual([
    'default/serve-0 a',
    'default/serve-1 a',
    'default/serve-2 b',
    'default/serve-3 b',
  ]);
});

test('without it they are one gang, which is told of the annotation', () => {
  const { nodes, unplaced } = planned({});
  expect(nodes).toEqual([]);
  expect(unplaced[0].reason).toMatch(/all 4 pods in one zone.*Its size is 2: .* set updraft.dev\/gang-by/);
});

test("gang-by with a label's key makes a gang for each value", () => {
  const idOf = (labels) =>
    membershipOf('ml', {
      labels: { 'updraft.dev/gang': 'serve', ...labels },
      annotations: { 'updraft.dev/gang-by': 'shard' },
    }).id;
  expect([idOf({ shard: 'x' }), idOf({ shard: 'y' }), idOf({})]).toEqual([
    'ml/serve#x',
    'ml/serve#y',
    'ml/serve',
  ]);
});
