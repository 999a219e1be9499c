import { describe, expect, it } from 'vitest';
import { Label } from '../../../lib/model/labels.ts';
import { benchPods, benchSupply } from '../../bench/karpenter-workload.mjs';
import { daemonSet, pod, pods, pool } from '../../support/builders.ts';
import { checkPlan } from '../../support/checker/check.ts';
import { planned } from '../../support/scenarios/planned.ts';
import { node, planOf, reasonsOf, selecting, zonesOf } from './topology-cases.ts';

const { zone: ZONE, hostname: HOST } = Label;
const CPU = { cpu: 1 };
const term = (topologyKey, app, rest = {}) => ({
  topologyKey,
  labelSelector: { matchLabels: { app } },
  ...rest,
});
const required = (kind, terms) => ({
  affinity: { [kind]: { requiredDuringSchedulingIgnoredDuringExecution: terms } },
});
const near = (...terms) => required('podAffinity', terms);
const apart = (...terms) => required('podAntiAffinity', terms);
const spread = (...terms) => ({
  topologySpreadConstraints: terms.map((each) => ({
    maxSkew: 1,
    whenUnsatisfiable: 'DoNotSchedule',
    ...each,
  })),
});
const preferring = (kind, preference) => ({
  affinity: { [kind]: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 50, ...preference }] } },
});
const port = (rest = {}) => ({
  containers: [
    { name: 'main', resources: { limits: CPU }, ports: [{ containerPort: 80, hostPort: 80, ...rest }] },
  ],
});
const on = (nodeName, name, options = {}) => pod(name, CPU, { nodeName, ...options });
const sizesOf = ({ nodes }) => nodes.map((each) => each.pods.length).sort((a, b) => a - b);

describe('a host port', () => {
  it.each([
    ['the same port', {}, {}, 2],
    ['another protocol', {}, { protocol: 'UDP' }, 1],
    ['two addresses', { hostIP: '10.0.0.1' }, { hostIP: '10.0.0.2' }, 1],
    ['one address and every address', { hostIP: '10.0.0.1' }, {}, 2],
  ])('is shared or not with %s', (_, first, second, count) => {
    expect(planOf(pod('a', CPU, port(first)), pod('b', CPU, port(second))).nodes).toHaveLength(count);
  });

  it('keeps a pod off a node where a resident has it', () => {
    const plan = planOf(node('n1', 'a'), node('n2', 'a'), on('n1', 'r', port()), pod('a', CPU, port()));
    expect(plan.existing).toEqual([{ name: 'n2', pods: ['default/a'] }]);
  });

  it('that a DaemonSet has everywhere is the reason', () => {
    const plan = planOf(daemonSet('proxy', CPU, port()), pod('a', CPU, port()));
    expect(reasonsOf(plan)).toContain('DaemonSet default/proxy uses host port 80/TCP too');
  });
});

describe('anti-affinity', () => {
  it.each([
    ['shuns', apart(term(ZONE, 'picky')), {}],
    ['is shunned by', {}, apart(term(ZONE, 'big'))],
  ])('leaves its only zone to a pod that a larger one %s', (_, big, picky) => {
    const plan = planOf(
      pods('big', 1, { cpu: 2 }, big),
      pods('picky', 1, CPU, { ...picky, ...selecting('a') }),
    );
    expect([zonesOf(plan, 'big'), zonesOf(plan, 'picky')]).toEqual([{ b: 1 }, { a: 1 }]);
  });

  it('by hostname gives each pod a node, which other pods share', () => {
    expect(sizesOf(planOf(pods('a', 3, CPU, apart(term(HOST, 'a'))), pods('b', 9, CPU)))).toEqual([4, 4, 4]);
  });

  it('by zone places one pod a zone, and says why not more', () => {
    const plan = planOf(pods('a', 4, CPU, apart(term(ZONE, 'a'))));
    expect(zonesOf(plan, 'a')).toEqual({ a: 1, b: 1, c: 1 });
    expect(reasonsOf(plan)).toContain('every one that it can run in has some (1 in a, 1 in b, 1 in c)');
  });

  it.each([
    ['its own namespace', {}, { a: 1 }],
    ['a namespace that it lists', { namespaces: ['default'] }, { b: 1 }],
    ['every namespace', { namespaceSelector: {} }, { b: 1 }],
    ['other namespaces', { namespaceSelector: { matchLabels: { team: 'x' } } }, { a: 1 }],
  ])('of a resident reaches %s', (_, scope, zones) => {
    const resident = on('n', 'r', { namespace: 'other', ...apart(term(ZONE, 'a', scope)) });
    expect(zonesOf(planOf(node('n', 'a', 1), resident, pod('a', CPU)), 'a')).toEqual(zones);
  });
});

describe('affinity', () => {
  it('to a pending pod starts that pod where its followers can run', () => {
    const db = pod('db', { cpu: 2 }, { labels: { app: 'db' } });
    const plan = planOf(db, pods('a', 2, CPU, { ...near(term(ZONE, 'db')), ...selecting('c') }));
    expect([zonesOf(plan, 'db'), zonesOf(plan, 'a')]).toEqual([{ c: 1 }, { c: 2 }]);
  });

  it('follows a running pod to its zone', () => {
    const plan = planOf(node('n', 'c', 1), on('n', 'db'), pods('a', 2, CPU, near(term(ZONE, 'db'))));
    expect(zonesOf(plan, 'a')).toEqual({ c: 2 });
  });

  it('to itself starts in a zone that suits all its pods', () => {
    const rule = { labels: { app: 'a' }, ...near(term(ZONE, 'a')) };
    const plan = planOf(pods('a', 6, { cpu: 2 }, rule), pod('a-picky', CPU, { ...rule, ...selecting('b') }));
    expect(zonesOf(plan, 'a')).toEqual({ b: 7 });
  });

  it('by hostname puts pods beside pending pods', () => {
    const caches = pods('cache', 2, CPU, apart(term(HOST, 'cache')));
    const plan = planOf(caches, pods('a', 7, CPU, near(term(HOST, 'cache'))));
    expect(sizesOf(plan)).toEqual([4, 4]);
    expect(reasonsOf(plan)).toContain('needs a node with pods with app=cache, and none of those can take it');
  });

  it('to a DaemonSet picks the nodes that run it', () => {
    const plan = planOf(daemonSet('agent', CPU, selecting('c')), pod('a', CPU, near(term(HOST, 'agent'))));
    expect(zonesOf(plan, 'a')).toEqual({ c: 1 });
  });

  it('buys nothing for pods that wait for each other', () => {
    const plan = planOf(pod('a', CPU, near(term(ZONE, 'b'))), pod('b', CPU, near(term(ZONE, 'a'))));
    expect(plan.nodes).toEqual([]);
    expect(reasonsOf(plan)).toContain('none is running or can be planned before it');
  });
});

describe('a topology spread', () => {
  const byZone = (rest = {}) => spread(term(ZONE, 'a', rest));
  const twoZones = pool('default', { requirements: [{ key: ZONE, operator: 'In', values: ['a', 'b'] }] });
  const tainted = node('n', 'c', 4, { taints: [{ key: 'x', effect: 'NoSchedule' }] });

  it.each([
    ['uses every zone on offer', [pods('a', 12, CPU, byZone())], { a: 4, b: 4, c: 4 }],
    [
      'counts running pods',
      [node('n', 'a', 1), on('n', 'r', { labels: { app: 'a' } }), pods('a', 2, CPU, byZone())],
      { b: 1, c: 1 },
    ],
    [
      'stops at maxSkew beside a zone that it cannot use',
      [twoZones, tainted, pods('a', 6, CPU, byZone())],
      { a: 1, b: 1 },
    ],
    [
      'may honour taints',
      [twoZones, tainted, pods('a', 6, CPU, byZone({ nodeTaintsPolicy: 'Honor' }))],
      { a: 3, b: 3 },
    ],
    [
      'honours node affinity',
      [node('n', 'c'), pods('a', 3, CPU, { ...byZone(), ...selecting('a') })],
      { a: 3 },
    ],
    [
      'may ignore node affinity',
      [node('n', 'c'), pods('a', 3, CPU, { ...byZone({ nodeAffinityPolicy: 'Ignore' }), ...selecting('a') })],
      { a: 1 },
    ],
    [
      'foresees a zone that is opened for other pods',
      [
        pod('b', CPU, selecting('c')),
        pods('a', 3, CPU, { ...byZone({ nodeAffinityPolicy: 'Ignore' }), ...selecting('a') }),
      ],
      { a: 1 },
    ],
    [
      'stops at maxSkew below minDomains',
      [pods('a', 9, CPU, byZone({ minDomains: 4, maxSkew: 2 }))],
      { a: 2, b: 2, c: 2 },
    ],
    [
      'keeps to the zones that the limits pay for',
      [pool('default', { limits: { nodes: 2 } }), pods('a', 8, CPU, byZone())],
      { a: 4, b: 4 },
    ],
    [
      'is shared by pods of two sizes',
      [pods('a', 4, CPU, byZone()), pods('a-big', 2, { cpu: 3 }, { labels: { app: 'a' }, ...byZone() })],
      { a: 2, b: 2, c: 2 },
    ],
  ])('%s', (_, objects, zones) => {
    expect(zonesOf(planOf(...objects), 'a')).toEqual(zones);
  });

  it('by zone and hostname gives a new node no more than maxSkew', () => {
    const plan = planOf(pods('a', 7, CPU, spread(term(ZONE, 'a'), term(HOST, 'a'))));
    expect(sizesOf(plan)).toEqual([1, 1, 1, 1, 1, 1, 1]);
    expect(zonesOf(plan, 'a')).toEqual({ a: 3, b: 2, c: 2 });
  });

  it('gives its counts as the reason', () => {
    expect(reasonsOf(planOf(twoZones, tainted, pods('a', 3, CPU, byZone())))).toContain(
      'maxSkew 1 (pods with app=a: 1 in a, 1 in b, 0 in c)',
    );
  });

  it('keeps the fallbacks of a node in its zone', () => {
    const { nodes } = planOf(pods('a', 3, CPU, byZone())).plan;
    const zones = nodes.map(({ fallbacks }) => fallbacks.map(({ zone }) => zone));
    expect(zones).toEqual(nodes.map(({ shape }) => [shape.zone]));
  });

  it('raises the lower bound by the nodes that it needs', () => {
    expect(planOf(pods('a', 3, CPU, byZone()))).toMatchObject({
      hourlyCost: 3,
      lowerBound: 3,
    });
  });

  it("places all of Karpenter's benchmark, whose spreads count each other's pods", () => {
    const { catalog, ...rest } = benchSupply();
    const small = { ...catalog, spec: { instanceTypes: catalog.spec.instanceTypes.slice(0, 12) } };
    const objects = [small, ...Object.values(rest), ...benchPods(200)];
    const { json } = planned(objects);
    expect(json.unplaced).toEqual([]);
    expect(checkPlan(objects, json, { orders: 2 })).toEqual([]);
  }, 60_000);
});

describe('a preference', () => {
  const forZone = (zone) =>
    preferring('nodeAffinity', {
      preference: { matchExpressions: [{ key: ZONE, operator: 'In', values: [zone] }] },
    });
  const alone = preferring('podAntiAffinity', { podAffinityTerm: term(HOST, 'a') });
  const softTaint = { taints: [{ key: 'x', effect: 'PreferNoSchedule' }] };

  it.each([
    ['for a zone', [pods('a', 2, CPU, forZone('c'))], { c: 2 }],
    [
      'for a spread',
      [pods('a', 3, CPU, spread(term(ZONE, 'a', { whenUnsatisfiable: 'ScheduleAnyway' })))],
      { a: 1, b: 1, c: 1 },
    ],
    [
      'for another pod',
      [
        pod('db', CPU, selecting('b')),
        pod('a', { cpu: 2 }, preferring('podAffinity', { podAffinityTerm: term(ZONE, 'db') })),
      ],
      { b: 1 },
    ],
    [
      'against a taint',
      [
        pool('all', softTaint),
        pool('c', { requirements: [{ key: ZONE, operator: 'In', values: ['c'] }] }),
        pod('a', CPU),
      ],
      { c: 1 },
    ],
  ])('%s is met where it can be', (_, objects, zones) => {
    const plan = planOf(...objects);
    expect(zonesOf(plan, 'a')).toEqual(zones);
    expect(plan.plan.warnings).toEqual([]);
  });

  it('that nothing meets is dropped, with a warning', () => {
    const plan = planOf(pod('a', CPU, forZone('z')));
    expect(plan.nodes).toHaveLength(1);
    expect(plan.plan.warnings).toEqual([expect.stringContaining(`nodes with ${ZONE}=z was dropped`)]);
  });

  it('gives way to a limit', () => {
    expect(sizesOf(planOf(pods('a', 4, CPU, alone)))).toEqual([1, 1, 1, 1]);
    const plan = planOf(pool('default', { limits: { nodes: 1 } }), pods('a', 4, CPU, alone));
    expect(sizesOf(plan)).toEqual([4]);
    expect(plan.plan.warnings).toEqual([expect.stringContaining('limits')]);
  });

  it.each([[forZone('c')], [alone]])('buys no node while an existing one has room', (preference) => {
    expect(planOf(node('n', 'a'), pods('a', 3, CPU, preference))).toMatchObject({ nodes: [], unplaced: [] });
  });
});

describe('what is not modelled', () => {
  it.each([
    ['counts the pods of DaemonSet default/agent', spread(term(ZONE, 'agent'))],
    ['kept from DaemonSet default/agent', apart(term(ZONE, 'agent'))],
  ])('leaves the pod unplanned: %s', (reason, spec) => {
    const plan = planOf(daemonSet('agent', CPU), pod('a', CPU, spec));
    expect(plan.nodes).toEqual([]);
    expect(reasonsOf(plan)).toContain(reason);
  });
});
