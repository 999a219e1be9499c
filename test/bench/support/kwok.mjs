// Karpenter's KWOK provider, set up to match a class and a pool of Updraft's.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { systemClock } from '../../../dist/lib/runtime/clock.js';
import { startChild } from '../../../dist/lib/sandbox/child.js';
import { freePort, LOOPBACK, probe } from '../../../dist/lib/sandbox/loopback.js';

/** The provider takes this off every type, so it is added, and both tools see the same allocatable. */
const RESERVED = { cpu: 100, memory: 10 * 2 ** 20 };

const oneOf = (key, ...values) => ({ key, operator: 'In', values });

function instanceTypes(shapes) {
  const types = new Map();
  for (const { instanceType: name, labels, allocatable, zone, capacityType, price } of shapes) {
    const cpu = `${allocatable.cpu + RESERVED.cpu}m`;
    const type = types.get(name) ?? {
      name,
      architecture: labels['kubernetes.io/arch'],
      operatingSystems: ['linux'],
      resources: { ...allocatable, cpu, memory: allocatable.memory + RESERVED.memory },
      offerings: [],
    };
    const Requirements = [
      oneOf('karpenter.sh/capacity-type', capacityType),
      oneOf('topology.kubernetes.io/zone', zone),
    ];
    type.offerings.push({ Price: price, Requirements });
    types.set(name, type);
  }
  return [...types.values()];
}

/** Karpenter's class and pool, with the boot time and `consolidateAfter` of Updraft's. All else has its default. */
export function karpenterManifests(nodeClass, pool) {
  const metadata = { name: pool.metadata.name };
  return [
    {
      apiVersion: 'karpenter.kwok.sh/v1alpha1',
      kind: 'KWOKNodeClass',
      metadata,
      spec: { nodeRegistrationDelay: nodeClass.spec.bootDelay },
    },
    {
      apiVersion: 'karpenter.sh/v1',
      kind: 'NodePool',
      metadata,
      spec: {
        disruption: {
          consolidateAfter: pool.spec.disruption.consolidateAfter,
          consolidationPolicy: process.env.KARPENTER_POLICY,
        },
        template: {
          spec: {
            nodeClassRef: { group: 'karpenter.kwok.sh', kind: 'KWOKNodeClass', ...metadata },
            requirements: [oneOf('karpenter.sh/capacity-type', 'on-demand')],
          },
        },
      },
    },
  ];
}

export async function createKarpenterDefinitions({ kubectl }, folder) {
  await kubectl('create', '-f', folder);
  await kubectl('wait', '--for=condition=Established', '--timeout=3m', '-f', folder);
}

/** Its environment holds nothing but this and `options`, so every other option has its default. */
export async function startKarpenter(command, { dir, kubeconfig }, shapes, options = {}) {
  const file = join(dir, 'instance-types.json');
  writeFileSync(file, JSON.stringify(instanceTypes(shapes)));
  const env = {
    KUBECONFIG: kubeconfig,
    INSTANCE_TYPES_FILE_PATH: file,
    DISABLE_LEADER_ELECTION: 'true',
    METRICS_PORT: String(await freePort()),
    HEALTH_PROBE_PORT: String(await freePort()),
    ...options,
  };
  const logFile = join(dir, 'karpenter.log');
  const child = startChild({ name: 'karpenter', command, args: [], logFile, env }, systemClock);
  await child.ready(
    async () => (await probe(`http://${LOOPBACK}:${env.HEALTH_PROBE_PORT}/readyz`)) !== undefined,
  );
  return child;
}
