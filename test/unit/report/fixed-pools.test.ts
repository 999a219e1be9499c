import { spawnSync } from 'node:child_process';
import { expect, test } from 'vitest';
import {
  balloon,
  catalog,
  deployment,
  dumpedNode,
  instanceType,
  nodeClass,
  pool,
} from '../../support/builders.ts';
import { UPDRAFT } from '../../support/sandbox.ts';
import { yaml } from '../manifests/reading.ts';

const updraft = (args, input) =>
  spawnSync(process.execPath, [UPDRAFT, ...args.split(' '), '-f', '-'], { input, encoding: 'utf8' });

function planned(objects, flags = '') {
  const { status, stdout } = updraft(`plan -o json${flags}`, yaml(objects));
  return { status, ...JSON.parse(stdout) };
}

const LAB = [catalog([instanceType('small', { cpu: 4, memory: '16Gi' })]), nodeClass()];
const podCounts = ({ nodes }) => nodes.map(({ name, pods }) => [name, pods.length]);

test('replicas: 3 gives three like nodes, where three balloons share two', () => {
  const options = {
    limits: { nodes: 3 },
    taints: [{ key: 'fixed', effect: 'NoSchedule' }],
    requirements: [{ key: 'updraft.dev/instance-family', operator: 'In', values: ['m6i'] }],
  };
  const simulated = nodeClass({ catalog: undefined, image: 'v1' });
  const room = balloon('room', 3, { cpu: 6 });
  room.spec.template.spec.tolerations = [{ key: 'fixed', operator: 'Exists' }];
  expect(planned([simulated, pool('fixed', options), room]).nodes).toHaveLength(2);
  const { status, nodes } = planned([simulated, pool('fixed', { ...options, replicas: 3 })]);
  expect([status, nodes.map(({ instanceType: type }) => type)]).toEqual([0, Array(3).fill('m6i.large')]);
});

test('pods go on the fixed nodes first, and the rest to another pool or nowhere', () => {
  const objects = [...LAB, pool('fixed', { replicas: 2 }), deployment('web', 3, { cpu: 3 })];
  const alone = planned(objects);
  expect([alone.status, alone.hourlyCost]).toEqual([3, 2]);
  expect(alone.unplaced[0].reason).toContain('it has replicas: 2');
  expect(podCounts(planned([...objects, pool('burst', { weight: 10 })]))).toEqual([
    ['burst-1', 1],
    ['fixed-1', 1],
    ['fixed-2', 1],
  ]);
});

test('Nodes of the input count, are not repacked, and a limit that falls short is named', () => {
  const node = dumpedNode('old', {
    'updraft.dev/nodepool': 'fixed',
    'node.kubernetes.io/instance-type': 'small',
  });
  const result = planned([...LAB, pool('fixed', { replicas: 4, limits: { cpu: 8 } }), node], ' --repack');
  expect(podCounts(result)).toEqual([['fixed-1', 0]]);
  expect(result.repack.kept).toMatchObject([{ reason: 'pool fixed has replicas: 4' }]);
  expect(result.warnings).toContainEqual(expect.stringMatching(/only 2 of 4 replicas.*limits\.cpu/));
});

test("import carries Karpenter's replicas", () => {
  const { status, stdout } = updraft(
    'import',
    yaml([
      {
        apiVersion: 'karpenter.sh/v1',
        kind: 'NodePool',
        metadata: { name: 'training' },
        spec: {
          replicas: 4,
          limits: { nodes: 5 },
          disruption: { consolidateAfter: '0s' },
          template: {
            spec: { nodeClassRef: { group: 'karpenter.k8s.aws', kind: 'EC2NodeClass', name: 'gpu' } },
          },
        },
      },
    ]),
  );
  expect([status, stdout]).toEqual([0, expect.stringMatching(/^ {2}replicas: 4$/m)]);
  expect(stdout).not.toMatch(/^ *consolidateAfter:/m);
});

test('a plan with no pods still gives the price of the fixed nodes', () => {
  const { stdout } = updraft('plan', yaml([...LAB, pool('fixed', { replicas: 2 })]));
  expect(stdout).toContain('2 new nodes for $2.00/h');
});
