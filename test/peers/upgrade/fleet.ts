// What the release is given to run. Every field here is one that the release knows.
import { readFileSync } from 'node:fs';
import * as make from '../../support/builders.ts';
import { ec2Class } from '../../support/ec2.ts';
import { inRelease } from './release.ts';

const GPU = 'nvidia.com/gpu';
const oneOf = (key, ...values) => ({ key, operator: 'In', values });
const SPOT = oneOf('updraft.dev/capacity-type', 'spot');

/** A pool that only the pods `on` it use. It consolidates soon, so that a new opinion of a node would show. */
function pool(name, nodeClass, options = {}) {
  return make.pool(name, {
    nodeClassRef: { kind: nodeClass.kind, name: nodeClass.metadata.name },
    taints: [{ key: 'team', value: name, effect: 'NoSchedule' }],
    disruption: { consolidateAfter: '3s' },
    ...options,
  });
}

const on = (name) => ({
  nodeSelector: { 'updraft.dev/nodepool': name },
  tolerations: [
    { key: 'team', value: name },
    { key: GPU, operator: 'Exists' },
  ],
});

/** A Deployment with the name of its pool. */
export const app = (name, replicas, resources = { cpu: 3 }) =>
  make.deployment(name, replicas, resources, on(name));

const offerings = ['a', 'b'].flatMap((zone) => [
  { zone, capacityType: 'on-demand', price: 0.2 },
  { zone, capacityType: 'spot', price: 0.07 },
]);
const lab = make.nodeClass();
const ec2 = ec2Class({ tags: { team: 'web' } });

/** Its machines have less memory than the catalog says, which Updraft learns. */
export const leanClass = (spec = {}) =>
  make.nodeClass({ faults: [{ reports: { memory: '15Gi' } }], ...spec }, 'lean');

/** The release's examples, which use the built-in catalog and overlays. */
export const examples = () =>
  ['fuse', 'hugepages', 'sliced-gpus']
    .map((name) => readFileSync(inRelease(`examples/${name}.yaml`), 'utf8'))
    .join('\n---\n');

export const SUPPLY = [
  make.catalog([
    make.instanceType('small', { cpu: 4, memory: '16Gi' }, { offerings }),
    make.instanceType('gpu', { cpu: 8, memory: '32Gi', [GPU]: 4 }, { price: 3 }),
  ]),
  lab,
  leanClass(),
  ec2,
  pool('lean', leanClass(), { labels: { tier: 'web' }, expireAfter: '720h', limits: { cpu: 64 } }),
  pool('spot', lab, { requirements: [SPOT], maxHourlyCost: 5 }),
  pool('batch', lab),
  pool('training', lab),
  pool('spare', lab),
  pool('draining', lab),
  pool('ec2', ec2),
  pool('ec2-spot', ec2, { requirements: [SPOT] }),
  pool('ec2-arm', ec2, { requirements: [oneOf('updraft.dev/instance-family', 'm6g', 'm7g', 'c7g')] }),
  pool('unanswered', ec2),
  make.overlay('discount', {
    requirements: [oneOf('updraft.dev/nodepool', 'batch')],
    priceAdjustment: '-20%',
  }),
];

const room = {
  spec: { containers: [{ name: 'room', resources: { limits: { cpu: '3' } } }], ...on('spare') },
};

export const DEMAND = [
  make.daemonSet('agent', { cpu: '100m' }, { tolerations: [{ operator: 'Exists' }] }),
  app('lean', 2),
  app('spot', 2),
  app('draining', 1),
  make.podBudget('draining', { maxUnavailable: 0 }),
  app('ec2', 1),
  app('ec2-spot', 1),
  app('ec2-arm', 1),
  make.job('batch', 2, { cpu: 3 }, on('batch')),
  make.job('training', 2, { [GPU]: 4 }, { ...on('training'), ...make.gang('training', 2) }),
  make.balloon('spare', 1, {}, { template: room }),
];

const slow = make.nodeClass({ bootDelay: '25s' }, 'slow');

/** Its machine is still booting when the new build starts. */
export const BOOTING = [slow, pool('booting', slow), app('booting', 1)];
