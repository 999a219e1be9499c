import { describeConflict } from '../admission/kind-warnings.ts';
import { imagesByArch } from '../capacity/cached-images.ts';
import type { HostDevices } from '../capacity/node-view.ts';
import { compileOverlays } from '../capacity/overlay.ts';
import { overlayEffects } from '../capacity/overlay-effects.ts';
import { poolShapes } from '../capacity/pool-shapes.ts';
import { demandOfPods, snapshotFor } from '../fleet/demand.ts';
import type { Fleet, History } from '../fleet/fleet.ts';
import { Host } from '../fleet/host.ts';
import type { PoolState } from '../fleet/pools.ts';
import { provenanceOf } from '../fleet/prices.ts';
import { memberRecord } from '../model/gang.ts';
import { pushTo } from '../model/grouped.ts';
import { canonicalLabels, Label } from '../model/labels.ts';
import { someOf } from '../model/messages.ts';
import { nodeRecord, type Node } from '../model/node-record.ts';
import { ownerId, type PodRecord } from '../model/pod-record.ts';
import { attachLimitsOf } from '../model/storage.ts';
import { runsDaemon } from '../planner/daemons.ts';
import type { Snapshot } from '../planner/types.ts';
import { inputDevices } from './devices.ts';
import { evictionLookups } from './evictions.ts';
import { inputGangObjects } from './gang-owners.ts';
import type { Manifests } from './manifests.ts';
import { daemonPod, inputPods } from './pods.ts';
import type { ResolvedPool } from './pools.ts';
import type { Warn } from './problems.ts';
import { inputStorage } from './storage.ts';

/** Files have no past, so every node has been quiet for ever and no pod has been moved. */
const NO_HISTORY: History = {
  startedAt: 0,
  quietSince: () => 0,
  closedSince: () => undefined,
  retiringSince: () => 0,
  sparedAt: () => undefined,
  failedSurges: () => undefined,
  rescaledAt: () => [],
  scatterIn: () => 0,
  movesOf: () => undefined,
  evictedFrom: () => undefined,
  awaitedSuccessors: () => [],
  usableSince: () => undefined,
  cannotBeSteered: () => false,
};

/** Sorts pods into those that are bound to a Node of the input, and the unbound ones. Some of those need a node. */
function sortPods(pods: readonly PodRecord[], { nodes }: Manifests, warn: Warn) {
  const names = new Set(nodes.map(({ metadata }) => metadata.name));
  const bound = new Map<string, PodRecord[]>();
  const [unbound, pending]: [PodRecord[], PodRecord[]] = [[], []];
  const [gated, elsewhere]: [string[], string[]] = [[], []];
  for (const pod of pods) {
    if (pod.state === 'finished' || (pod.state !== 'bound' && pod.deletedAt !== undefined)) continue;
    if (pod.nodeName) {
      if (names.has(pod.nodeName)) pushTo(bound, pod.nodeName, pod);
      else elsewhere.push(pod.id);
      continue;
    }
    unbound.push(pod);
    if (pod.state === 'gated') gated.push(pod.id);
    else if (pod.role === 'workload' && !names.has(pod.nominatedNodeName ?? '')) pending.push(pod);
  }
  if (gated.length > 0) warn(`left out, since they have scheduling gates: ${someOf(gated)}`);
  if (elsewhere.length > 0)
    warn(`left out, since they are bound to Nodes that are not in the input: ${someOf(elsewhere)}`);
  return { bound, unbound, pending };
}

/** A Node with its pods, and with a pod of each DaemonSet that would run there and has none in the input. */
function inputHost(
  written: Node,
  pods: readonly PodRecord[],
  fleet: Pick<Fleet, 'pools' | 'overlays'>,
  daemons: readonly PodRecord[],
  devices: HostDevices,
): Host {
  const record = nodeRecord(written);
  // A Node that was written by hand has no conditions.
  const node = { ...record, ready: record.ready || !written.status?.conditions?.length };
  const labels = canonicalLabels(node.labels);
  const provenance = provenanceOf(fleet, labels, labels[Label.nodePool]);
  const hostWith = (all: readonly PodRecord[]): Host =>
    new Host(node, undefined, all, fleet.overlays.effectsOf, provenance, devices);
  const [present, { allocatable }] = [new Set(pods.map(ownerId)), hostWith(pods).view];
  const coming = daemons.filter(
    (pod) => !present.has(ownerId(pod)) && runsDaemon({ ...node, allocatable }, pod.shape),
  );
  return hostWith([...pods, ...coming]);
}

function warnOfPool({ name, pool, shapes }: PoolState, hosts: readonly Host[], warn: Warn): void {
  const unpriced = hosts.filter(({ provenance }) => provenance?.pool === name && !provenance.shape);
  if (pool.spec.maxHourlyCost !== undefined && unpriced.length > 0) {
    const names = someOf(unpriced.map(({ node }) => node.name));
    warn(`pool ${name} has no price for ${names}, so maxHourlyCost counts them as free`);
  }
  const [example] = shapes.excluded;
  if (shapes.problem) warn(`pool ${name} can launch nothing: ${shapes.problem}`);
  else if (example) {
    const types = someOf(shapes.excluded.map(({ instanceType }) => instanceType));
    warn(`pool ${name} cannot use ${types}; for ${example.instanceType}, ${example.reason}`);
  }
}

function warnOfOverlays({ overlays }: Manifests, { pools, hosts }: Fleet, warn: Warn): void {
  const groups = [...[...pools.values()].map(({ shapes }) => shapes.shapes), [...hosts.values()]];
  const effects = [...new Set(groups.flatMap((nodes) => [...new Set(nodes.map((each) => each.effects))]))];
  const matched = new Set(effects.flatMap((each) => each.matched));
  for (const conflict of effects.flatMap((each) => each.conflicts)) warn(describeConflict(conflict));
  for (const { origin } of overlays.filter(({ metadata }) => !matched.has(metadata.name))) {
    warn(origin.remark([], 'matches no Node, and nothing that a pool could launch'));
  }
}

export interface InputFleet {
  readonly fleet: Fleet;
  /** Every pod of the input, whether or not it needs a node. */
  readonly pods: readonly PodRecord[];
}

/** The cluster that some files describe. It has no claims, and its Balloons are plain pods. Throws an InputError. */
export function fleetFrom(
  manifests: Manifests,
  resolved: readonly ResolvedPool[],
  now: number,
  warn: Warn,
): InputFleet {
  const { pods, daemonSets } = inputPods(manifests, warn);
  const { bound, unbound, pending } = sortPods(pods, manifests, warn);
  const compiled = compileOverlays(manifests.overlays);
  const overlays = { compiled, effectsOf: overlayEffects(compiled) };
  const states = resolved.map(({ pool, written, nodeClass }): PoolState => ({
    name: pool.metadata.name,
    pool,
    classState: { ...nodeClass, kind: 'ready', nodeClass: written },
    overlays: '',
    shapes: poolShapes(pool, nodeClass, compiled, new Map(), imagesByArch(written.spec.cachedImages)),
  }));
  const pools = new Map(states.map((state) => [state.name, state]));
  const daemons = daemonSets.map(daemonPod);
  const { dra, devicesOn } = inputDevices(manifests, bound, warn);
  const hosts = manifests.nodes.map((node) =>
    inputHost(
      node,
      bound.get(node.metadata.name) ?? [],
      { pools, overlays },
      daemons,
      devicesOn(node.metadata.name),
    ),
  );
  for (const state of states) warnOfPool(state, hosts, warn);

  const storage = inputStorage(manifests, pending, warn);
  const fleet: Fleet = {
    now,
    hosts: new Map(hosts.map((host) => [host.node.name, host])),
    claims: [],
    inherited: new Set(),
    unbound,
    pending,
    daemonSets,
    pools,
    overlays,
    dra,
    balloons: new Map(),
    refusalOf: () => undefined,
    history: NO_HISTORY,
    lookups: {
      namespaces: new Map(
        manifests.namespaces.map(({ metadata: { name, labels } }) => [
          name,
          { name, labels: { ...labels, 'kubernetes.io/metadata.name': name } },
        ]),
      ),
      volumeClaims: storage.claims,
      volumes: storage.volumes,
      storageClasses: storage.classes,
      attachLimits: new Map(manifests.csiNodes.map((each) => [each.metadata.name, attachLimitsOf(each)])),
      gangMembers: new Map(manifests.pods.map((pod, index) => [String(index), memberRecord(pod)])),
      gangObjects: inputGangObjects(manifests),
      ...evictionLookups(manifests, pods),
      quotas: new Map(),
      priorityClasses: new Map(),
    },
  };
  warnOfOverlays(manifests, fleet, warn);
  return { fleet, pods };
}

export interface Reading extends InputFleet {
  /** The planner's input for the pods that need a node. */
  readonly snapshot: Snapshot;
  readonly warnings: string[];
}

export function readingOf({ fleet, pods }: InputFleet, warnings: string[]): Reading {
  return { fleet, pods, warnings, snapshot: snapshotFor(fleet, demandOfPods(fleet.pending)) };
}
