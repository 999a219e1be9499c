// The objects that make a scenario of scenarios.mjs happen on a cluster.
import { builtinCatalog } from '../../../dist/lib/capacity/builtin-catalog.js';
import { Deployments, PodDisruptionBudgets, Pods } from '../../../dist/lib/kube/builtin-types.js';
import { givenCluster } from './packing-dir.mjs';
import { snapshotOf } from './snapshot.mjs';
import { asSources, CLUSTER, UNMEASURED } from './workloads.mjs';

const ZONES = ['us-east-1a', 'us-east-1b', 'us-east-1c'];
const NAME = 'bench';

const updraft = (kind, spec) => ({ apiVersion: 'updraft.dev/v1', kind, metadata: { name: NAME }, spec });

function supply(instanceTypes, boot) {
  return [
    updraft('InstanceCatalog', { instanceTypes }),
    updraft('SimulatedNodeClass', { catalog: NAME, bootDelay: `${boot}s`, devicePluginDelay: '0' }),
    updraft('NodePool', {
      disruption: { consolidateAfter: '30s' },
      template: { spec: { nodeClassRef: { kind: 'SimulatedNodeClass', name: NAME } } },
    }),
  ];
}

/**
 * The node shapes that the one pool among Updraft's manifests buys for any pod. Those that Updraft buys only on
 * request are left out, since another autoscaler would buy them unasked.
 */
export const shapesOf = (manifests) =>
  snapshotOf(asSources(manifests)).snapshot.pools[0].shapes.filter(({ optIns }) => optIns.length === 0);

function ordinary(instanceTypes) {
  const names = new Set(shapesOf(supply(instanceTypes, 0)).map(({ instanceType }) => instanceType));
  return instanceTypes.filter(({ name }) => names.has(name));
}

/** Like a real network agent's, its pods tolerate every taint and outrank other pods, so each node has one. */
export function asNodeAgent(daemonSet) {
  const agent = structuredClone(daemonSet);
  Object.assign(agent.spec.template.spec, {
    priorityClassName: 'system-node-critical',
    tolerations: [{ operator: 'Exists' }],
  });
  return agent;
}

/** Updraft's catalog, class and pool, and then the DaemonSets, for machines that take `boot` seconds to register. */
export function updraftManifests(boot) {
  const cluster = givenCluster() ?? CLUSTER;
  const given = cluster.find(({ kind }) => kind === 'InstanceCatalog')?.spec.instanceTypes;
  const isMeasured = ({ name }) => !UNMEASURED.values.includes(name.split('.')[0]);
  const instanceTypes = ordinary(given ?? builtinCatalog().spec.instanceTypes.filter(isMeasured)).map(
    (type) => ({
      ...type,
      offerings: ZONES.map((zone) => ({ ...type.offerings[0], zone })),
    }),
  );
  const daemonSets = cluster.filter(({ kind }) => kind === 'DaemonSet').map(asNodeAgent);
  return [...supply(instanceTypes, boot), ...daemonSets];
}

const named = ({ apiVersion, kind }, name, metadata) => ({
  apiVersion,
  kind,
  metadata: { name, namespace: 'default', ...metadata },
});

const containers = (limits) => [{ name: 'main', image: 'app', resources: { requests: limits, limits } }];

/** A service's Deployment, with no replicas yet, and its budget. */
export function serviceManifests({ name, cpu, memory, spread }) {
  const labels = { app: name };
  const selector = { matchLabels: labels };
  const overZones = {
    maxSkew: 1,
    topologyKey: 'topology.kubernetes.io/zone',
    whenUnsatisfiable: 'DoNotSchedule',
    labelSelector: selector,
  };
  const spec = {
    containers: containers({ cpu, memory }),
    ...(spread && { topologySpreadConstraints: [overZones] }),
  };
  return [
    {
      ...named(Deployments, name),
      spec: { replicas: 0, selector, template: { metadata: { labels }, spec } },
    },
    { ...named(PodDisruptionBudgets, name), spec: { maxUnavailable: 1, selector } },
  ];
}

/** Both autoscalers honour Karpenter's annotation. Only the simulated kubelet reads how long the pod runs. */
export function jobManifest({ name, duration, requests }) {
  const annotations = {
    'karpenter.sh/do-not-disrupt': 'true',
    'sandbox.updraft.dev/run-for': `${duration}s`,
  };
  return {
    ...named(Pods, name, { annotations }),
    spec: { restartPolicy: 'Never', containers: containers(requests) },
  };
}
