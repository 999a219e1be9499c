import { spawnSync } from 'node:child_process';
import { describe, expect, test } from 'vitest';
import { podQuery } from '../../../lib/tools/explain/find-pod.ts';
import { explanationJson, explanationText } from '../../../lib/tools/explain/formats.ts';
import { explainFromFiles } from '../../../lib/tools/explain/from-files.ts';
import { plan } from '../../../lib/planner/plan.ts';
import { daemonSet, deployment, overlay, pod, pool } from '../../support/builders.ts';
import { CLASS, LAB, read, yaml } from '../manifests/reading.ts';
import { snapshotOf } from '../../support/snapshot.ts';

const explain = (name, objects, namespace?) =>
  explainFromFiles(
    snapshotOf([{ name: 'a.yaml', text: yaml(objects), discovered: false }]),
    podQuery(name, namespace),
  );
const withSpec = (object, spec) => ({ ...object, spec: { ...object.spec, ...spec } });
const node = { kind: 'Node', metadata: { name: 'old' }, status: { allocatable: { cpu: 4, pods: 9 } } };

describe('a pod with no place', () => {
  const objects = [
    ...LAB,
    pool('gpu', { weight: 5, taints: [{ key: 'gpu', effect: 'NoSchedule' }] }),
    overlay('dpdk', { capacity: { 'hugepages-1Gi': '8Gi' } }),
    pod('huge', { memory: '30Gi' }),
  ];

  test("gets each pool's blocker, arithmetic, way out and nearest fit", () => {
    expect(explanationText(explain('huge', objects))).toBe(`\
default/huge requests 30Gi memory.
No node can be planned for it.

pool ci: needs 30Gi memory, but the largest type, big, has 32Gi - 8Gi hugepages from overlay dpdk = 24Gi. Allow a larger type, request less, or lower hugepages-1Gi in overlay dpdk.
  Nearest fit: big (on-demand, a, $0.80/h), which lacks 6Gi memory.
pool gpu: its nodes have the taint gpu:NoSchedule. Add a toleration to the pod, or use another pool.
  Nearest fit: big (on-demand, a, $0.80/h), which lacks a toleration of gpu:NoSchedule and 6Gi memory.
`);
  });

  test('is told what the plan says, and so what its event says', () => {
    const [{ reason }] = plan(read(objects)).unplaced;
    const { message, pools } = JSON.parse(explanationJson(explain('huge', objects)));
    expect(message).toBe(reason);
    expect(pools.map(({ pool: name, blocker }) => `pool ${name}: ${blocker}`).join(' ')).toBe(reason);
  });

  test('is told of a limit that other pods used up, and they are told of it', () => {
    const crowd = [...CLASS, pool('ci', { limits: { nodes: 1 } }), deployment('web', 2, { cpu: 8 })];
    expect(explain('web-1', crowd).pools).toMatchObject([
      { blocker: expect.stringContaining('limits.nodes is 1'), nearest: { lacks: [] } },
    ]);
    expect(explain('web', crowd).warnings).toEqual(['no node is planned for 1 pod like it: default/web-1']);
  });

  test('gets its reason in full though the plan has too many to give', () => {
    const crowd = Array.from({ length: 300 }, (_, i) => pod(`p${i}`, { cpu: `${5000 + i}m` }));
    const full = [...CLASS, pool('ci', { limits: { nodes: 1 } }), ...crowd];
    const abridged = plan(read(full)).unplaced.find(({ reason }) => reason.includes('updraft explain'));
    expect(explain(abridged?.pod.id, full).pools?.[0].blocker).toContain('limits.nodes is 1');
  });
});

test.each([
  ['new-node', pod('p', { cpu: 5 }), /^It would get a new big \(on-demand, a, \$0.80\/h\) in pool ci\.$/],
  ['existing-node', pod('p', { cpu: 1 }), /^Node old has room/],
  ['bound', pod('p', {}, { nodeName: 'old' }), /bound to node old/],
  ['not-served', pod('p', {}, { schedulingGates: [{ name: 'quota' }] }), /scheduling gates/],
  ['not-served', daemonSet('p', {}), /DaemonSet/],
  [
    'not-served',
    { ...pod('p', {}), status: { nominatedNodeName: 'old' } },
    /evicting other pods from node old/,
  ],
  ['not-served', { ...pod('p', {}), status: { phase: 'Failed' } }, /finished/],
])('%s: case %#', (outcome, object, words) => {
  expect(explain('p', [...LAB, node, object])).toMatchObject({
    outcome,
    message: expect.stringMatching(words),
  });
});

test.each([
  ['waiting', 'Waiting', 'Another text.', /Waiting at noon:\n {2}Another text\.\n$/],
  ['waiting', 'Waiting', 'The text.', /Waiting at noon, says the same\.\n$/],
  ['bound', 'Waiting', 'Another text.', /^[^\n]*\nThe text\.\n$/],
  ['bound', 'Launched', 'Another text.', /Launched at noon:/],
])(
  'for a %s pod, the event %s "%s" is quoted only if it adds something',
  (outcome, reason, message, text) => {
    const event = { reason, message, time: 'noon' };
    expect(explanationText({ pod: 'a/p', requests: {}, outcome, message: 'The text.', event })).toMatch(text);
  },
);

describe('finding the pod', () => {
  const replica = (name, spec) => {
    const made = withSpec(pod(name, {}, { namespace: 'ml', labels: { 'pod-template-hash': 'abc' } }), spec);
    const ownerReferences = [{ kind: 'ReplicaSet', name: 'train-abc', controller: true }];
    return { ...made, metadata: { ...made.metadata, ownerReferences } };
  };
  const twins = ['ml', 'ci'].map((namespace) => pod('twin', {}, { namespace }));
  const objects = [
    ...LAB,
    node,
    replica('train-abc-a', { nodeName: 'old' }),
    replica('train-abc-b', {}),
    ...twins,
    pod('nightly', {}, { namespace: 'jobs' }),
  ];

  test.each([
    ['ml/train-abc-a', undefined, 'ml/train-abc-a'],
    ['twin', 'ci', 'ci/twin'],
    ['train', undefined, 'ml/train-abc-b'],
    ['deploy/train', undefined, 'ml/train-abc-b'],
    ['deployment.apps/train', 'ml', 'ml/train-abc-b'],
    ['pod/twin', 'ci', 'ci/twin'],
    ['jobs/nightly', undefined, 'jobs/nightly'],
    ['jobs/nightly', 'jobs', 'jobs/nightly'],
  ])('%s in %s is %s', (name, namespace, id) => {
    expect(explain(name, objects, namespace).pod).toBe(id);
  });

  test.each([
    ['ml/trian', undefined, 'Did you mean ml/train?'],
    ['train', 'ci', 'Did you mean ml/train?'],
    ['twin', undefined, 'Did you mean ml/twin, ci/twin?'],
    ['something-else', undefined, 'Pending pods: ml/train-abc-b, ml/twin, ci/twin and 1 more.'],
    ['job/train', undefined, 'train is not of that kind'],
    ['ml/twin', 'ci', '--namespace says ci'],
    ['a/b/c', undefined, 'write NAME, NAMESPACE/NAME or KIND/NAME'],
  ])('%s in %s is refused: %s', (name, namespace, words) => {
    expect(() => explain(name, objects, namespace)).toThrow(words);
  });
});

test.each([
  ['small -f -', 0, /would get/],
  ['huge -f - -o json', 3, /"outcome": "unplaced"/],
  ['agent -f -', 4, /DaemonSet/],
  ['hugo -f -', 2, /^error: .*Did you mean default\/huge/],
  ['huge -f - --kubeconfig absent', 2, /^error: .*cannot be used with/],
  ['huge --kubeconfig absent', 1, /^error: cannot read the cluster: kubeconfig absent does not exist/],
])('updraft explain %s gives status %d', (args, code, words) => {
  const { status, stdout, stderr } = spawnSync(
    process.execPath,
    ['dist/server/main.js', 'explain', ...args.split(' ')],
    {
      cwd: new URL('../../../', import.meta.url),
      input: yaml([...LAB, pod('small', {}), pod('huge', { cpu: 99 }), daemonSet('agent', {})]),
      encoding: 'utf8',
    },
  );
  expect([status, stdout + stderr]).toEqual([code, expect.stringMatching(words)]);
});
