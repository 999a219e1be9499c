import { expect, test } from 'vitest';
import { podQuery } from '../../../lib/tools/explain/find-pod.ts';
import { explanationJson, explanationText } from '../../../lib/tools/explain/formats.ts';
import { explainFromFiles } from '../../../lib/tools/explain/from-files.ts';
import { catalog, instanceType, nodeClass, pod, pool } from '../../support/builders.ts';
import { snapshotOf } from '../../support/snapshot.ts';
import { yaml } from '../manifests/reading.ts';

const only = (type) => [{ key: 'node.kubernetes.io/instance-type', operator: 'In', values: [type] }];
const CLUSTER = [
  catalog([2, 8, 32].map((cpu) => instanceType(`c${cpu}`, { cpu, memory: '16Gi' }))),
  nodeClass(),
  pool('batch', {
    weight: 9,
    labels: { team: 'data' },
    requirements: only('c32'),
    taints: [{ key: 'batch', effect: 'NoSchedule' }],
  }),
  pool('tiny', { weight: 5, labels: { team: 'web' }, requirements: only('c2') }),
  pool('web', { labels: { team: 'web' }, requirements: only('c8') }),
];

function explain(cpu, nodeSelector?) {
  const text = yaml([...CLUSTER, pod('p', { cpu }, { nodeSelector })]);
  return explainFromFiles(
    snapshotOf([{ name: 'a.yaml', text, discovered: false }]),
    podQuery('p', undefined),
  );
}
const listed = (text) => [...text.matchAll(/pool (\w+): /g)].map(([, name]) => name);

test.each([
  ['a label folds the other team away, and the nearer size leads', 16, { team: 'web' }, ['web', 'tiny']],
  ['a name folds every other pool away', 16, { 'updraft.dev/nodepool': 'tiny' }, ['tiny']],
  ['a named pool is kept though it lacks a label', 1, { 'updraft.dev/nodepool': 'web', a: 'b' }, ['web']],
  ['a tainted pool stays when no other is large enough', 16, undefined, ['web', 'tiny', 'batch']],
  ['a selector that matches no pool shows them all', 16, { team: 'ml' }, ['batch', 'web', 'tiny']],
])('%s, in explain and in the event', (_name, cpu, selector, shown) => {
  const explanation = explain(cpu, selector);
  for (const text of [explanationText(explanation), explanation.message]) {
    expect(listed(text)).toEqual(shown);
    expect(text.includes('rule out pool')).toBe(shown.length < 3);
  }
});

test('a tainted pool is folded beside one that fits, and --all-pools and JSON keep it', () => {
  const explanation = explain(4);
  expect(explanationText(explanation)).toContain('rule out pool batch. --all-pools says why.');
  expect(listed(explanationText(explanation, { allPools: true }))).toEqual(['web', 'tiny', 'batch']);
  expect(JSON.parse(explanationJson(explanation)).pools).toMatchObject([
    { pool: 'web', folded: false, blocker: null },
    { pool: 'tiny', folded: false },
    { pool: 'batch', folded: true, blocker: expect.stringContaining('taint') },
  ]);
});
