import { describe, expect, test } from 'vitest';
import { reviewResponse } from '../../../lib/admission/review.ts';
import { Ec2NodeClasses } from '../../../lib/api/ec2-node-class.ts';
import {
  balloon,
  catalog,
  daemonSet,
  deployment,
  instanceType,
  nodeClass,
  overlay,
  pod,
  podTemplate,
  pool as unlimitedPool,
} from '../../support/builders.ts';
import { ec2Class } from '../../support/ec2.ts';
import { node, ownedBy, startRoutes } from '../../support/http.ts';

const FUSE = 'smarter-devices/fuse';
const pool = (name, more) => unlimitedPool(name, { limits: { nodes: 100 }, ...more });
const SILENT = { uid: 'review', allowed: true };
const big = instanceType('big', { cpu: 16, memory: '32Gi' }, { overhead: { memory: '2Gi' } });
const lab = [catalog([big]), nodeClass(), pool('ci')];
const fuse = (name, count, more) => overlay(name, { capacity: { [FUSE]: count }, ...more });
const warned = (...patterns) => ({
  ...SILENT,
  warnings: patterns.map((each) => expect.stringMatching(each)),
});

describe("Updraft's kinds", () => {
  const bad = overlay('bad', { capacity: { memory: '1Gi' } });

  test('a wrong object is refused with the field and the fix, synced or not', async () => {
    const { validate } = await startRoutes([], { synced: false });
    const { allowed, status } = await validate(bad);
    expect(allowed).toBe(false);
    expect(status.message).toMatch(/^spec\.capacity\.memory: .*spec\.capacityAdjustment/);
  });

  test('a pool with no limit of any kind draws a warning', async () => {
    const { validate } = await startRoutes(lab);
    expect(await validate(unlimitedPool('open'))).toEqual(warned(/^pool open has no limit/));
    for (const limit of [{ limits: { cpu: 64 } }, { maxHourlyCost: '5' }])
      expect(await validate(unlimitedPool('bounded', limit))).toEqual(SILENT);
  });

  test('replicas draws a warning for each field that it overrules, and is refused with groups', async () => {
    const { validate } = await startRoutes(lab);
    const fixed = (options) => validate(unlimitedPool('fixed', { replicas: 3, ...options }));
    expect(await fixed()).toEqual(SILENT);
    expect(await fixed({ weight: 5, limits: { nodes: 2 }, disruption: { consolidateAfter: '5s' } })).toEqual(
      warned(/consolidateAfter has no effect/, /weight has no effect/, /keeps only 2 nodes/),
    );
    const grouped = await fixed({ nodeClassRef: { kind: 'ClusterAPIGroupNodeClass', name: 'groups' } });
    expect(grouped.status.message).toContain('replicas cannot be used with a ClusterAPIGroupNodeClass');
    expect((await fixed({ replicas: 1_000_000 })).status.message).toMatch(/^spec\.replicas: .*5000/);
  });

  test.each(['0s', '9m'])(
    'expireAfter %s is refused on create and edit, but may stay',
    async (expireAfter) => {
      const { validate } = await startRoutes(lab);
      const looping = pool('ci', { expireAfter });
      for (const oldObject of [undefined, pool('ci')])
        expect((await validate(looping, { oldObject })).status.message).toMatch(
          /expireAfter: .*at least 10m/,
        );
      expect(await validate(looping, { oldObject: looping })).toEqual(SILENT);
      expect(await validate(pool('ci', { expireAfter: '10m' }), { oldObject: looping })).toEqual(SILENT);
    },
  );

  test.each(['evictionHard', 'evictionSoft'])(
    'a zero in %s is refused, but a stored one still opens',
    async (field) => {
      const { validate } = await startRoutes([], { synced: false });
      const evictionSoftGracePeriod = { 'memory.available': '1m' };
      const at = (value) =>
        ec2Class({ kubelet: { [field]: { 'memory.available': value }, evictionSoftGracePeriod } });
      for (const zero of ['0', '0Mi', '0.0']) {
        expect((await validate(at(zero))).status.message).toMatch(
          `spec.kubelet.${field}: memory.available must be above zero`,
        );
      }
      for (const fine of ['0%', '0.5Gi']) expect(await validate(at(fine))).toEqual(SILENT);
      expect(await validate(at('0'), { oldObject: at('0') })).toEqual(SILENT);
      expect(Ec2NodeClasses.schema.parse(at('0')).spec.kubelet[field]).toEqual({ 'memory.available': '0' });
    },
  );

  test('a value of the wrong type is refused in plain words', async () => {
    const { validate } = await startRoutes(lab);
    const odd = balloon('b', 1, {});
    odd.spec.template.spec = {
      containers: [{ resources: { requests: { cpu: { a: 1 } } } }],
      nodeSelector: { team: { a: 'b' } },
    };
    expect((await validate(odd)).status.message).toBe(
      'spec.template.spec.containers[0].resources.requests.cpu: must be text, but is a mapping; ' +
        'spec.template.spec.nodeSelector.team: must be text, but is a mapping',
    );
  });

  test('faults that end a sentence are joined with no semicolon', async () => {
    const { validate } = await startRoutes(lab);
    const { status } = await validate(overlay('o', { overhead: { memroy: 1, cpus: 1 } }));
    expect(status.message).toContain('Did you mean memory? spec.overhead.cpus');
  });

  test('a wrong object that is already stored can change its metadata, and go', async () => {
    const { validate } = await startRoutes();
    const withMetadata = (more) => ({ ...bad, metadata: { name: 'bad', ...more } });
    const deleting = withMetadata({ deletionTimestamp: '2026-01-01T00:00:00Z' });
    expect(await validate(bad, { oldObject: withMetadata({ finalizers: ['x'] }) })).toEqual(SILENT);
    expect(await validate(deleting, { oldObject: { ...deleting, spec: {} } })).toEqual(SILENT);
    expect(await validate(bad, { operation: 'DELETE', object: null, oldObject: bad })).toEqual(SILENT);
    expect((await validate(bad, { oldObject: { ...bad, spec: {} } })).allowed).toBe(false);
  });

  test('a conflict is warned of with its winner, but not with an earlier version or another weight', async () => {
    const { validate } = await startRoutes([...lab, fuse('b', 5)]);
    expect(await validate(fuse('a', 8))).toEqual(warned(/a and b conflict.*fuse.*b wins/));
    expect(await validate(fuse('b', 8), { oldObject: fuse('b', 5) })).toEqual(SILENT);
    expect(await validate(fuse('a', 8, { weight: 1 }))).toEqual(SILENT);
  });

  test('an overlay that matches no offering and no node is warned of', async () => {
    const { validate, put } = await startRoutes(lab);
    const onRack = fuse('rack', 1, { selector: { matchLabels: { rack: 'r1' } } });
    expect(await validate(onRack)).toEqual(warned(/matches no node and no offering/));
    await put(node('a', {}, { labels: { rack: 'r1' } }));
    expect(await validate(onRack)).toEqual(SILENT);
  });

  describe('hostDevices', () => {
    const served = fuse('served', 10, { hostDevices: { [FUSE]: '/dev/fuse' } });

    test('is warned of on real machines until the device plugin is installed', async () => {
      const { validate, put } = await startRoutes(lab);
      expect(await validate(served)).toEqual(SILENT);
      await put(node('a', {}));
      expect(await validate(served)).toEqual(warned(/no DaemonSet runs.*devicePlugin\.enabled/));
      await put(daemonSet('plugin', {}, { labels: { 'app.kubernetes.io/name': 'updraft-device-plugin' } }));
      expect(await validate(served)).toEqual(SILENT);
    });

    test.each([
      [fuse('other', 5, { weight: 1, advertise: [FUSE] }), /pods do not get \/dev\/fuse from overlay served/],
      [overlay('other', { capacityAdjustment: { [FUSE]: '+20000' } }), /give 20010 .* at most 10000/],
      [fuse('other', 10, { hostDevices: { [FUSE]: '/dev/kvm' } }), /conflict.*spec\.hostDevices/],
    ])('that another overlay undoes is warned of (%#)', async (other, pattern) => {
      const { validate } = await startRoutes([...lab, served]);
      expect(await validate(other)).toEqual(warned(pattern));
    });
  });

  test("an overlay that rules out a pool's types says why", async () => {
    const { validate } = await startRoutes(lab);
    expect(await validate(overlay('pages', { capacity: { 'hugepages-1Gi': '64Gi' } }))).toEqual(
      warned(/excludes all of the types of pool ci.*30Gi of usable memory cannot hold 64Gi/),
    );
  });

  test.each([
    [pool('p', { nodeClassRef: { kind: 'SimulatedNodeClass', name: 'lob' } }), /no Simulated.*mean lab\?/],
    [pool('p', { labels: {}, requirements: [{ key: 'x', operator: 'Exists' }] }), /launch nothing.*x Exists/],
    [nodeClass({ catalog: 'labs' }, 'other'), /no InstanceCatalog labs.*mean lab\?/],
  ])('a reference or requirement that leads nowhere only warns (%#)', async (object, pattern) => {
    const { validate } = await startRoutes(lab);
    expect(await validate(object)).toEqual(warned(pattern));
  });

  test('sound objects pass in silence', async () => {
    const { validate } = await startRoutes(lab);
    for (const object of lab) expect(await validate(object)).toEqual(SILENT);
  });
});

describe('pods and workloads', () => {
  const huge = { memory: '100Gi' };
  const template = podTemplate('w', huge);
  const workload = (apiVersion, kind, spec) => ({ apiVersion, kind, metadata: { name: 'w' }, spec });

  test('a misspelt resource is warned of with the right name', async () => {
    const { validate } = await startRoutes([...lab, fuse('fuse', 10)]);
    expect(await validate(deployment('d', 1, { 'smarter-device/fuse': 1 }))).toEqual(
      warned(/this Deployment: nothing offers smarter-device\/fuse\. Did you mean smarter-devices\/fuse\?$/),
    );
    expect(await validate(deployment('d', 1, { [FUSE]: 1 }))).toEqual(SILENT);
  });

  test.each([
    pod('p', huge),
    deployment('d', 1, huge),
    workload('apps/v1', 'StatefulSet', { template }),
    workload('batch/v1', 'Job', { template }),
    workload('batch/v1', 'CronJob', { jobTemplate: { spec: { template } } }),
  ])('a $kind that is too large is warned of with the arithmetic', async (object) => {
    const { validate } = await startRoutes([...lab, node('a')]);
    expect(await validate(object)).toEqual(
      warned(/pool ci: needs 100Gi memory.*32Gi - 2Gi overhead = 30Gi/, /^existing nodes: .*has 16Gi/),
    );
  });

  test('pools with the same obstacle share a line, and a pod that names its pool hears of the others in one line', async () => {
    const { validate } = await startRoutes([...lab, ...'abcde'.split('').map((name) => pool(name))]);
    expect(await validate(pod('p', huge))).toEqual(
      warned(/pod: each of pools .* and 3 more: needs 100Gi/, /^existing nodes/),
    );
    const inPool = (name) => pod('p', huge, { nodeSelector: { 'updraft.dev/nodepool': name } });
    expect(await validate(inPool('e'))).toEqual(
      warned(/pod: pool e: needs 100Gi/, /^The pod's .* rule out pools .* and 2 more\.$/, /^existing nodes/),
    );
    expect((await validate(inPool('absent'))).warnings.slice(-2)).toEqual([
      '2 more of the pools cannot run it either.',
      'existing nodes: there are none.',
    ]);
  });

  const oddTerm = { matchExpressions: [{ key: 'team', operator: 'In', values: [{ a: 'b' }] }] };
  test.each([
    { nodeSelector: { team: { a: 'b' } } },
    {
      affinity: {
        nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [oddTerm] } },
      },
    },
  ])('a selector whose value is not text is left to Kubernetes to refuse (%#)', async (spec) => {
    const { validate } = await startRoutes(lab, { impossiblePods: 'deny' });
    expect(await validate(pod('p', {}, spec))).toEqual(SILENT);
  });

  test('a node that is full or cordoned still counts, but not one that is tainted for good', async () => {
    const tainted = (key) => node('a', huge, { taints: [{ key, effect: 'NoSchedule' }] });
    const full = pod('full', huge, { nodeName: 'a' });
    const { validate, put } = await startRoutes([tainted('node.kubernetes.io/unschedulable'), full]);
    expect(await validate(pod('p', huge))).toEqual(SILENT);
    await put(tainted('dedicated'));
    expect(await validate(pod('p', huge))).toEqual(warned(/no NodePool/, /not tolerate dedicated/));
  });

  test('a template is judged with the tolerations that its pods will be given', async () => {
    const tainted = pool('ci', { taints: [{ key: FUSE, effect: 'NoSchedule' }] });
    const { validate } = await startRoutes([...lab, tainted, fuse('fuse', 10)]);
    expect(await validate(deployment('d', 1, { [FUSE]: 1 }))).toEqual(SILENT);
  });

  test('a verdict does not outlive a change of overlay or DaemonSet', async () => {
    const { validate, put } = await startRoutes(lab, { impossiblePods: 'deny' });
    const allowed = async () => (await validate(pod('p', { [FUSE]: 1, cpu: 16 }))).allowed;
    expect(await allowed()).toBe(false);
    await put(fuse('fuse', 10));
    expect(await allowed()).toBe(true);
    await put(daemonSet('agent', { cpu: 1 }));
    expect(await allowed()).toBe(false);
  });

  describe('with deny', () => {
    const deny = { impossiblePods: 'deny' };
    const scaled = (replicas, resources = huge) => deployment('d', replicas, resources);

    test.each([
      ['a new pod', pod('p', huge)],
      ['scaling up', scaled(3), scaled(2)],
      ['a template that stops fitting', scaled(2), scaled(2, { cpu: 1 })],
    ])('%s is refused', async (_, object, oldObject) => {
      const { validate } = await startRoutes(lab, deny);
      expect(await validate(object, { oldObject })).toMatchObject({
        allowed: false,
        status: { message: expect.stringContaining('needs 100Gi memory') },
      });
    });

    test.each([
      ['scaling down', scaled(1), scaled(2)],
      ['scaling down with a new template', scaled(1, { memory: '200Gi' }), scaled(2)],
      ['an update that asks for nothing new', scaled(2), scaled(2)],
      ['a workload of no replicas', scaled(0)],
      ['an update of a pod', pod('p', huge, { labels: { a: 'b' } }), pod('p', huge)],
      ['a gated pod', pod('p', huge, { schedulingGates: [{ name: 'queue' }] })],
      ['a suspended Job', workload('batch/v1', 'Job', { template, suspend: true })],
      ['a template with a RuntimeClass', deployment('d', 1, huge, { runtimeClassName: 'kata' })],
      ['a pod that has its node', pod('p', huge, { nodeName: 'a' })],
      ['a DaemonSet', daemonSet('d', huge)],
      ["a DaemonSet's pod", ownedBy('DaemonSet', pod('p', huge))],
      ['a pod that cannot be read', pod('p', { memory: 'lots' })],
    ])('%s is admitted', async (_, object, oldObject) => {
      const { validate } = await startRoutes(lab, deny);
      expect((await validate(object, { oldObject })).allowed).toBe(true);
    });

    test.each([
      ['the view is not synced', lab, { synced: false }],
      ['a pool has no node class', [pool('ci')], {}],
      ['the pod is out of scope', lab, { scope: 'selected' }],
    ])('nothing is refused when %s', async (_, objects, options) => {
      const { validate } = await startRoutes(objects, { ...deny, ...options });
      expect((await validate(pod('p', huge))).allowed).toBe(true);
    });
  });
});

test('warnings are single lines, short and few enough for the API server to pass on whole', () => {
  const long = `first\nline. ${'word '.repeat(100)}end.`;
  const { warnings } = reviewResponse('uid', { warnings: [long] }).response;
  expect(warnings.join(' ')).toBe(long.replace('\n', ' '));
  const flood = reviewResponse('uid', { warnings: ['x'.repeat(100_000), long] }).response.warnings;
  for (const line of [...warnings, ...flood]) expect(line.length).toBeLessThanOrEqual(256);
  expect(flood.join('').length).toBeLessThan(4096);
});

test('a pod that another running autoscaler may serve is not refused', async () => {
  const { validate, put, clock } = await startRoutes(lab, { impossiblePods: 'deny' });
  const huge = pod('huge', { cpu: 500 });
  expect((await validate(huge)).allowed).toBe(false);
  const metadata = { name: 'karpenter-leader-election', namespace: 'kube-system' };
  await put({ kind: 'Lease', metadata, spec: { renewTime: new Date(clock.now()).toISOString() } });
  expect(await validate(huge)).toEqual(SILENT);
});
