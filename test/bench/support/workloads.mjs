// Seeded workloads. An app is so many replicas of one size: `cpu` in millicores, `memory` in MiB.

/** Mulberry32. */
export function dice(seed) {
  let state = Math.imul(seed + 1, 0x9e3779b9);
  function next() {
    state = (state + 0x6d2b79f5) | 0;
    let mixed = Math.imul(state ^ (state >>> 15), state | 1);
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61);
    return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32;
  }
  const between = (low, high) => low + Math.floor(next() * (high - low + 1));
  return { next, between, oneOf: (...values) => values[between(0, values.length - 1)] };
}

export const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

function withRatio(cpu, gibPerCore, replicas) {
  return { cpu, memory: Math.ceil((cpu * gibPerCore * 1024) / 1000), replicas };
}

const service = ({ oneOf }) => ({
  cpu: oneOf(100, 250, 500, 1000, 2000),
  memory: oneOf(128, 256, 512, 1024, 2048, 4096),
  replicas: oneOf(2, 3, 3, 5, 8, 12, 20, 30, 60),
});

const KINDS = {
  /** A few sizes of large build runners. */
  ci: ({ between, oneOf }) =>
    times(between(3, 6), () => withRatio(oneOf(2000, 4000, 8000, 16_000), oneOf(2, 3, 4), between(15, 70))),
  /** Jobs with a GPU each, beside plain pods that can use the rest of their nodes. */
  gpu: ({ between, oneOf }) => [
    ...times(between(2, 5), () => ({
      cpu: 1000 * between(2, 7),
      memory: 1024 * oneOf(8, 12, 16, 24, 28),
      gpus: 1,
      replicas: between(4, 20),
    })),
    ...times(between(4, 6), () => ({
      cpu: oneOf(500, 1000, 2000),
      memory: oneOf(1024, 2048, 4096),
      replicas: between(20, 45),
    })),
  ],
  /** Pods that want cores beside pods that want memory. */
  mixed: ({ between, oneOf }) => [
    ...times(between(4, 8), () => withRatio(1000 * oneOf(2, 3, 4, 6, 8), oneOf(0.5, 1, 1.5), between(8, 45))),
    ...times(between(4, 8), () => withRatio(oneOf(500, 1000, 2000), oneOf(6, 8, 16), between(8, 45))),
  ],
  /** Many small deployments. */
  services: (roll) => times(roll.between(15, 30), () => service(roll)),
  /** So many deployments, with hand-tuned requests, that the packer must group them. */
  tuned: ({ between }) =>
    times(between(60, 120), () => ({
      cpu: 50 * between(1, 40),
      memory: 64 * between(1, 64),
      replicas: between(1, 8),
    })),
  /** Small deployments, every other one spread over the zones. */
  spread: ({ between, oneOf }) =>
    times(between(20, 40), (index) => ({
      cpu: oneOf(250, 500, 750, 1000, 1500, 2000),
      memory: oneOf(256, 512, 1024, 2048, 3072, 4096),
      replicas: between(2, 12),
      spread: index % 2 === 0,
    })),
  /** Every pod has its own size, as under a vertical autoscaler. */
  unique: (roll) => uniqueApps(roll, roll.between(150, 600)),
};

function uniqueApps({ between }, pods) {
  return times(pods, () => ({ cpu: between(100, 4000), memory: between(128, 16_384), replicas: 1 }));
}

export const LARGE_KINDS = Object.keys(KINDS);
export const podCount = (apps) => apps.reduce((total, { replicas }) => total + replicas, 0);

/** At least 150 pods. */
export function largeWorkload(kind, seed) {
  const roll = dice(seed);
  for (;;) {
    const apps = KINDS[kind](roll);
    if (podCount(apps) >= 150) return apps;
  }
}

/** From 1 to 30 pods of up to four sizes, which is few enough to find the optimum. */
export function smallWorkload(seed) {
  const { between, oneOf } = dice(seed);
  return times(between(1, 4), (index) => ({
    cpu: oneOf(250, 500, 1000, 1500, 2000, 3000, 4000),
    memory: 512 * oneOf(1, 2, 4, 6, 8, 12, 16),
    replicas: between(1, index < 2 ? 8 : 7),
  }));
}

export const uniqueWorkload = (pods, seed) => uniqueApps(dice(seed), pods);

export function repeatedWorkload(pods, seed) {
  const roll = dice(seed);
  return times(20, () => ({ ...service(roll), replicas: pods / 20 }));
}

function controller(kind, name, { cpu, memory, gpus, replicas, spread }) {
  const labels = { app: name };
  const limits = { cpu: `${cpu}m`, memory: `${memory}Mi`, ...(gpus && { 'nvidia.com/gpu': gpus }) };
  const spec = {
    containers: [{ name: 'main', image: 'app', resources: { limits } }],
    ...(spread && {
      topologySpreadConstraints: [
        {
          maxSkew: 1,
          topologyKey: 'topology.kubernetes.io/zone',
          whenUnsatisfiable: 'DoNotSchedule',
          labelSelector: { matchLabels: labels },
        },
      ],
    }),
  };
  return {
    apiVersion: 'apps/v1',
    kind,
    metadata: { name, namespace: 'default' },
    spec: { replicas, selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
  };
}

export const deployments = (apps) => apps.map((app, index) => controller('Deployment', `app-${index}`, app));

const updraft = (kind, spec) => ({ apiVersion: 'updraft.dev/v1', kind, metadata: { name: 'bench' }, spec });

/** The benchmarks leave these families of the built-in catalog out, so that their figures stay comparable as it grows. */
export const UNMEASURED = {
  key: 'updraft.dev/instance-family',
  operator: 'NotIn',
  values: 'c6id g4ad g5g g6e g6f inf1 inf2 m6id m7i-flex m8i'.split(' '),
};

/** The yardsticks choose among all types, so the pool asks for those that are otherwise left out. */
const EVERY_TYPE = Object.entries({
  'kubernetes.io/arch': ['amd64', 'arm64'],
  'updraft.dev/instance-category': 'c dl f g hpc i m p r t trn'.split(' '),
  'updraft.dev/instance-size': [
    ...'large medium metal metal-24xl metal-48xl micro nano small xlarge'.split(' '),
    ...[2, 4, 8, 9, 12, 16, 18, 24, 32, 48].map((times) => `${times}xlarge`),
  ],
}).map(([key, values]) => ({ key, operator: 'In', values }));

/** One pool over the built-in catalog, and two DaemonSets. */
export const CLUSTER = [
  updraft('SimulatedNodeClass', {}),
  updraft('NodePool', {
    template: {
      spec: {
        nodeClassRef: { kind: 'SimulatedNodeClass', name: 'bench' },
        requirements: [...EVERY_TYPE, UNMEASURED],
      },
    },
  }),
  controller('DaemonSet', 'network', { cpu: 100, memory: 128 }),
  controller('DaemonSet', 'logs', { cpu: 50, memory: 200 }),
];

/** The same with a pool that asks for nothing, and so gets no arm64, burstable or bare-metal type. */
export const ORDINARY_CLUSTER = CLUSTER.with(
  1,
  updraft('NodePool', {
    template: {
      spec: { nodeClassRef: { kind: 'SimulatedNodeClass', name: 'bench' }, requirements: [UNMEASURED] },
    },
  }),
);

/** Objects as the one file that the planner's reader takes. */
export function asSources(objects) {
  const text = JSON.stringify({ apiVersion: 'v1', kind: 'List', items: objects });
  return [{ name: 'workload.json', text, discovered: false }];
}
