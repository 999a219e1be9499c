import { describe, expect, it } from 'vitest';
import {
  claimTemplateRecord,
  deviceClassRecord,
  resourceClaimRecord,
} from '../../../lib/model/device-claims.ts';
import { resourceSliceRecord } from '../../../lib/model/devices.ts';
import { podShape } from '../../../lib/model/pod-shape.ts';
import { evacuate } from '../../../lib/planner/evacuate.ts';
import { plan } from '../../../lib/planner/plan.ts';
import { repack } from '../../../lib/planner/repack.ts';
import { daemonSet, gang, instanceType, pod, pods } from '../../support/builders.ts';
import {
  ask,
  claimTemplate,
  deviceClass,
  DRIVER,
  fromClaim,
  fromTemplate,
  resourceClaim,
  resourceSlice,
} from '../../support/device-objects.ts';
import { knownNode, snapshot } from './snapshot.ts';

const CPU = { cpu: 1 };
const GPU = `device.attributes['${DRIVER}']`;
const BIG = `${GPU}.model == 'big'`;
const SAME_ROOT = [{ matchAttribute: `${DRIVER}/root` }];

/** Devices in pairs, each pair on its own root. */
function gpus(count, model = 'small', rest = {}) {
  const attributes = (index) => ({
    model: { string: model },
    index: { int: index },
    root: { int: index >> 1 },
  });
  const devices = Array.from({ length: count }, (_, index) => ({ attributes: attributes(index), ...rest }));
  return resourceSliceRecord(resourceSlice('n', devices)).devices;
}

const TYPES = { plain: [0.1, undefined], one: [1, gpus(1)], four: [3, gpus(4)], big: [10, gpus(8, 'big')] };

function snapshotOf(objects, { types = TYPES, nodes = [], capacity = {} } = {}) {
  const all = [deviceClass(), ...objects.flat()];
  const ofKind = (kind) => all.filter((each) => each.kind === kind);
  const records = (kind, read) =>
    new Map(
      ofKind(kind)
        .map(read)
        .map((each) => [each.id ?? each.name, each]),
    );
  const base = snapshot({
    types: Object.entries(types).map(([name, [price]]) =>
      instanceType(name, { cpu: 32, memory: '64Gi', ...capacity[name] }, { price }),
    ),
    pods: ofKind('Pod'),
    daemonSets: ofKind('DaemonSet'),
    nodes,
  });
  const withDevices = (shape) => ({ ...shape, devices: types[shape.instanceType][1] });
  return {
    ...base,
    pools: base.pools.map((pool) => ({ ...pool, shapes: pool.shapes.map(withDevices) })),
    deviceClaims: {
      classes: records('DeviceClass', deviceClassRecord),
      claims: records('ResourceClaim', resourceClaimRecord),
      templates: records('ResourceClaimTemplate', claimTemplateRecord),
    },
  };
}

const planOf = (objects, options?) => plan(snapshotOf(objects, options));
const bought = ({ nodes }) => nodes.map(({ shape, pods }) => `${shape.instanceType}:${pods.length}`).sort();
const using = (name, count, asks, constraints?) => [
  claimTemplate(name, asks, constraints),
  ...pods(name, count, CPU, fromTemplate(name)),
];
const nodeWith = (name, all, inUse = [], awaited = []) =>
  knownNode(name, { cpu: 32 }, { devices: { all, inUse, awaited: awaited.map(podShape) } });

function allocated(claim, nodeName, consumers = 1) {
  const matchFields = [{ key: 'metadata.name', operator: 'In', values: [nodeName] }];
  const reservedFor = Array.from({ length: consumers }, (_, uid) => ({ uid: String(uid) }));
  return {
    ...claim,
    status: { allocation: { nodeSelector: { nodeSelectorTerms: [{ matchFields }] } }, reservedFor },
  };
}

describe('new nodes for claims', () => {
  it.each([
    ['counts', using('a', 5, [ask()]), ['four:4', 'one:1']],
    ['a selector', using('a', 3, [ask(2, { selectors: [BIG] })]), ['big:3']],
    ['All', using('a', 2, [ask('All')]), ['one:1', 'one:1']],
    [
      'the first alternative that a type has',
      using('a', 2, [[ask(1, { selectors: [BIG] }), ask(2)]]),
      ['four:2'],
    ],
    ['matchAttribute', using('a', 2, [ask(2)], SAME_ROOT), ['four:2']],
    [
      'requests of one pod that overlap',
      using('a', 1, [ask(3), ask(1, { selectors: [`${GPU}.index == 0`] })]),
      ['four:1'],
    ],
    [
      'adminAccess, which takes nothing',
      [using('a', 1, [ask()]), using('b', 2, [ask('All', { adminAccess: true })])],
      ['one:3'],
    ],
    ['pods that share a claim', [resourceClaim('c', [ask()]), pods('a', 5, CPU, fromClaim('c'))], ['one:5']],
    ["a DaemonSet's claim", [using('a', 3, [ask()]), daemonSet('agent', CPU, fromTemplate('a'))], ['four:3']],
  ])('plans %s', (_, objects, expected) => {
    const planned = planOf(objects);
    expect([bought(planned), planned.unplaced]).toEqual([expected, []]);
    expect(planned.lowerBound).toBeLessThanOrEqual(planned.hourlyCost);
  });

  it('keeps a pod that needs one certain device from pods that could take it, and packs those as before', () => {
    const objects = [
      using('any', 8, [ask()]),
      using('zero', 1, [ask(1, { selectors: [`${GPU}.index == 0`] })]),
    ];
    expect(bought(planOf(objects, { types: { four: TYPES.four } }))).toEqual(['four:1', 'four:4', 'four:4']);
  });

  it('leaves a pair on one root, whichever devices single pods take', () => {
    const withSingles = (count) =>
      planOf([using('pair', 1, [ask(2)], SAME_ROOT), using('single', count, [ask()])], {
        types: { four: TYPES.four },
      });
    expect([1, 2].map((count) => withSingles(count).nodes.length)).toEqual([1, 2]);
  });

  it('falls back only to types with enough devices, and proves its cost', () => {
    const planned = planOf(using('a', 4, [ask()]));
    expect(planned.nodes[0].fallbacks.map(({ instanceType }) => instanceType)).toEqual(['big']);
    expect(planOf(using('a', 8, [ask()])).lowerBound).toBeCloseTo(6);
  });

  it("uses a pod's own claim once the template is gone", () => {
    const claim = resourceClaim('a-gpu-x', [ask(4)]);
    claim.metadata.annotations = { 'resource.kubernetes.io/pod-claim-name': 'gpu' };
    claim.metadata.ownerReferences = [{ kind: 'Pod', name: 'a', controller: true }];
    const own = pod('a', CPU, fromTemplate('gone'));
    const planned = planOf([claim, own]);
    expect([bought(planned), planned.nodes[0].pods[0].shape.key]).toEqual([['four:1'], podShape(own).key]);
  });
});

describe('a class with an extended resource name', () => {
  const named = deviceClass(DRIVER, { extendedResourceName: 'example.com/gpu' });

  it.each(['example.com/gpu', `deviceclass.resource.kubernetes.io/${DRIVER}`])('serves %s', (name) => {
    expect(bought(planOf([named, pods('a', 2, { [name]: 2 })]))).toEqual(['four:2']);
    const onNode = planOf([named, pods('a', 3, { [name]: 1 })], { nodes: [nodeWith('n', gpus(4), [0, 1])] });
    expect([onNode.existing[0].pods.length, bought(onNode)]).toEqual([2, ['one:1']]);
  });

  it('gives no device both to a claim and to a request for the allocatable amount', () => {
    const options = { types: { four: TYPES.four }, capacity: { four: { 'example.com/gpu': 4 } } };
    expect(
      planOf([named, pods('a', 3, { 'example.com/gpu': 1 }), using('b', 2, [ask()])], options).nodes,
    ).toHaveLength(2);
  });

  it('leaves a type that has only the allocatable amount as it was', () => {
    const capacity = { plain: { 'example.com/gpu': 2 } };
    expect(bought(planOf([named, pods('a', 4, { 'example.com/gpu': 1 })], { capacity }))).toEqual([
      'plain:2',
      'plain:2',
    ]);
  });
});

describe('existing nodes', () => {
  it('give only the devices that are neither in use nor awaited', () => {
    const nodes = [nodeWith('n', gpus(4), [0], [pod('early', CPU, fromTemplate('a'))])];
    const planned = planOf(using('a', 3, [ask()]), { nodes });
    expect([planned.existing[0].pods.length, bought(planned)]).toEqual([2, ['one:1']]);
  });

  it('keep the one device that an awaited pod can use', () => {
    const zero = claimTemplate('zero', [ask(1, { selectors: [`${GPU}.index == 0`] })]);
    const nodes = [nodeWith('n', gpus(4), [], [pod('early', CPU, fromTemplate('zero'))])];
    expect(planOf([zero, using('a', 1, [ask()])], { nodes }).existing).toEqual([]);
  });

  it('give the same devices to no two gangs', () => {
    const members = ['x', 'y'].map((name) => pods(name, 2, CPU, { ...gang(name, 2), ...fromTemplate('a') }));
    const planned = planOf([claimTemplate('a', [ask(2)]), ...members], { nodes: [nodeWith('n', gpus(4))] });
    expect([planned.existing[0].pods.length, bought(planned)]).toEqual([2, ['four:2']]);
  });

  it.each([
    ['allocated', allocated(resourceClaim('c', [ask()]), 'n'), nodeWith('n', gpus(1), [0])],
    ['awaited', resourceClaim('c', [ask()]), nodeWith('n', gpus(1), [], [pod('early', CPU, fromClaim('c'))])],
  ])('take the pods of a claim that is %s there, and no node is bought for the rest', (_, claim, node) => {
    const planned = planOf([claim, pods('a', 3, { cpu: 16 }, fromClaim('c'))], { nodes: [node] });
    expect([planned.existing[0].pods.length, planned.nodes]).toEqual([2, []]);
    expect(planned.unplaced[0].reason).toContain(
      'ResourceClaim default/c has its devices on nodes with metadata.name',
    );
  });
});

describe('moving pods', () => {
  const leaving = (objects, nodes) => {
    const moved = snapshotOf(objects, { nodes });
    return {
      snapshot: moved,
      origins: new Map(moved.pods.map(({ id }) => [id, 'old'])),
      gone: new Set(['old']),
    };
  };

  it('needs free devices, not only free cores', () => {
    const planned = evacuate(
      leaving(using('a', 1, [ask()]), [nodeWith('old', gpus(1), [0]), nodeWith('full', gpus(1), [0])]),
    );
    expect([planned.existing, bought(planned)]).toEqual([[], ['one:1']]);
  });

  it.each([
    [1, ['one:1']],
    [2, []],
  ])('takes a named claim along only if it has one pod (%i)', (count, expected) => {
    const objects = [
      allocated(resourceClaim('c', [ask()]), 'old', count),
      pods('a', count, CPU, fromClaim('c')),
    ];
    expect(bought(evacuate(leaving(objects, [nodeWith('old', gpus(1), [0])])))).toEqual(expected);
  });

  it('repacks onto the cheapest type that has the devices', () => {
    const { snapshot: moved } = leaving(using('a', 2, [ask(2)]), [
      nodeWith('old', gpus(8, 'big'), [0, 1, 2, 3]),
    ]);
    const [shape] = moved.pools[0].shapes.filter(({ instanceType }) => instanceType === 'big');
    const candidate = {
      name: 'old',
      machine: 'old',
      pool: 'default',
      offering: shape,
      pods: moved.pods.map(({ id }) => id),
      evictionPrice: 0,
    };
    const machines = [{ name: 'old', createdAt: 0, tariff: shape }];
    const found = repack({ snapshot: moved, candidates: [candidate], singles: 1, machines, commitments: [] });
    expect([bought(found.plan), found.saving]).toEqual([['four:2'], 7]);
  });
});

describe('a refusal gives its reason and holds up no other pod', () => {
  const slow = `${'[0,1,2,3,4,5,6,7,8,9].all(n, '.repeat(10)}true${')'.repeat(10)}`;
  it.each([
    [
      using('a', 1, [ask(1_000_000)]),
      'on big, the type that comes nearest, its claim gpu needs 1000000 devices of class gpu.example.com, and 8 of the 8',
    ],
    [
      using('a', 1, [ask(3)], SAME_ROOT),
      'needs 3 devices with the same gpu.example.com/root, and no value has that many',
    ],
    [using('a', 1, [ask(5), ask(5)]), 'need 10 devices in all, and the 8 that they select'],
    [using('a', 1, [ask(1, { selectors: [`${GPU}.colour == 'red'`] })]), 'No such key: colour'],
    [using('a', 1, [ask(1, { selectors: [slow] })]), 'takes more than 10000 steps'],
    [
      using('a', 1, [ask(1, { deviceClassName: 'gpu.exmple.com' })]),
      'does not exist. Did you mean gpu.example.com?',
    ],
    [using('a', 1, [ask(1, { capacity: { requests: { memory: '1Gi' } } })]), 'asks for consumable capacity'],
    [
      using('a', 1, [ask(2)], [{ distinctAttribute: `${DRIVER}/root` }]),
      'a constraint other than matchAttribute',
    ],
    [using('a', 1, [[ask(2), ask('All')]]), 'All in a subrequest other than the first'],
    [[pod('a', CPU, fromTemplate('none'))], 'ResourceClaimTemplate default/none does not exist'],
    [[pod('a', CPU, fromClaim('none'))], 'ResourceClaim default/none does not exist'],
    [[pod('a', { cpu: 64 }, fromTemplate('fine'))], 'needs 64 cpu, but the largest type'],
  ])('case %#', (objects, reason) => {
    const planned = planOf([objects, using('fine', 1, [ask()])]);
    expect([bought(planned), planned.unplaced.map((each) => each.reason)]).toEqual([
      ['one:1'],
      [expect.stringContaining(reason)],
    ]);
  });

  it.each([
    [{ consumesCounters: [{ counterSet: 'gpu-0' }] }, 'that have partitions'],
    [{ allowMultipleAllocations: true }, 'that have consumable capacity'],
    [{ taints: [{ key: 'broken', effect: 'NoSchedule' }] }, '1 of the 1 are in use or tainted'],
  ])('for devices with %j', (fields, reason) => {
    const { unplaced } = planOf(using('a', 1, [ask()]), { types: { odd: [1, gpus(1, 'small', fields)] } });
    expect(unplaced[0].reason).toContain(reason);
  });

  it('when a selector fails on a node that the scheduler would try', () => {
    const nodes = [nodeWith('bare', [{ driver: DRIVER, attributes: {}, capacity: {} }])];
    const planned = planOf(using('a', 1, [ask(1, { selectors: [BIG] })]), { nodes });
    expect([planned.nodes, planned.unplaced[0].reason]).toEqual([
      [],
      expect.stringContaining('on node bare'),
    ]);
  });

  it('when a namespace has very many different requests', () => {
    const many = Array.from({ length: 40 }, (_, n) =>
      using(`a${n}`, 1, [ask(1, { selectors: [`${GPU}.index < ${n + 9}`] })]),
    );
    const { nodes, unplaced } = planOf(many);
    expect([nodes.length, unplaced.length, unplaced[0].reason]).toEqual([
      8,
      8,
      expect.stringContaining('more than 32'),
    ]);
  });
});

describe("a namespace's many different claims", () => {
  const many = (count, asks) => Array.from({ length: count }, (_, n) => using(`c${n}`, 1, asks(n))).flat();
  const elsewhere = (objects) =>
    objects.map((each) => ({ ...each, metadata: { ...each.metadata, namespace: 'other' } }));
  const saying = ({ unplaced }, words) => unplaced.filter(({ reason }) => reason.includes(words)).length;

  it('are not all tried if no node can serve them', () => {
    const planned = planOf([many(260, (n) => [ask(100 + n)]), elsewhere(using('a', 1, [ask()]))]);
    expect(saying(planned, 'Correct or delete those')).toBe(4);
    expect(bought(planned)).toEqual(['one:1']);
  });

  it('share a limit on the combinations of their subrequests', () => {
    const own = (n) => ask(1, { tolerations: [{ key: `k${n}`, operator: 'Exists' }] });
    const asks = (n) => [...Array(4).fill([ask(3), ask(4), ask(5), ask(6)]), own(n)];
    const retrying = using('a', 1, [[ask(8), ask(7), ask(6), ask(5), ask(4)], ask(4)]);
    const planned = planOf([many(40, asks), elsewhere(retrying)]);
    expect(saying(planned, "its namespace's subrequests")).toBeGreaterThan(0);
    expect(bought(planned)).toEqual(['big:1']);
  });
});

it("a pod's key tells its claims apart, and does not change when one is made for it", () => {
  const keyOf = (spec, status?) => podShape({ ...pod('a', CPU, spec), status }).key;
  const made = { resourceClaimStatuses: [{ name: 'gpu', resourceClaimName: 'a-gpu-x' }] };
  expect(
    new Set([fromTemplate('x'), fromTemplate('y'), fromClaim('x')].map((spec) => keyOf(spec))).size,
  ).toBe(3);
  expect(keyOf(fromTemplate('x'), made)).toBe(keyOf(fromTemplate('x')));
});
