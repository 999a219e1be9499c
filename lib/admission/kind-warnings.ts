import { nodeClassId, type NodeClass } from '../api/node-class.ts';
import { MAX_HOST_DEVICES, type NodeOverlay } from '../api/node-overlay.ts';
import type { NodePool } from '../api/node-pool.ts';
import { SimulatedNodeClasses } from '../api/simulated-node-class.ts';
import { nodeEffects } from '../capacity/node-view.ts';
import { compileOverlays } from '../capacity/overlay.ts';
import { overlayEffects, type Conflict, type OverlayEffects } from '../capacity/overlay-effects.ts';
import { poolShapes } from '../capacity/pool-shapes.ts';
import { deviceCount, hostDevices } from '../capacity/shape-resources.ts';
import { KARPENTER_POOL_LABEL, Label } from '../model/labels.ts';
import { didYouMean } from '../model/messages.ts';
import type { AdmissionView } from './view.ts';

export function classWarnings({ spec }: NodeClass, view: AdmissionView): string[] {
  const known = view.catalogNames();
  if (spec.catalog === undefined || known.includes(spec.catalog)) return [];
  return [
    `spec.catalog: there is no InstanceCatalog ${spec.catalog}, so nothing can be launched until it is created.${didYouMean(spec.catalog, known)}`,
  ];
}

/** Karpenter sums a pool's use over every Node with its label, whether or not it has a NodeClaim for the Node. */
function namesakeWarnings({ metadata: { name } }: NodePool, view: AdmissionView): string[] {
  const isShared = view
    .nodes()
    .some(
      ({ node: { labels } }) => labels[KARPENTER_POOL_LABEL] === name && labels[Label.managed] === undefined,
    );
  if (!isShared) return [];
  return [
    `Karpenter also has a pool ${name}, and counts this pool's nodes against that one's limits. Raise those limits by this pool's, or Karpenter may stop buying.`,
  ];
}

export function poolWarnings(pool: NodePool, view: AdmissionView): string[] {
  return [...launchWarnings(pool, view), ...namesakeWarnings(pool, view)];
}

function launchWarnings(pool: NodePool, view: AdmissionView): string[] {
  const ref = pool.spec.template.spec.nodeClassRef;
  const known = view.nodeClassNames(ref.kind);
  if (!known.includes(ref.name)) {
    return [
      `spec.template.spec.nodeClassRef: there is no ${nodeClassId(ref)}, so nothing can be launched until it is created.${didYouMean(ref.name, known)}`,
    ];
  }
  const resolved = view.resolvedClass(ref);
  const problem = resolved && poolShapes(pool, resolved, compileOverlays(view.overlays())).problem;
  return problem ? [`pool ${pool.metadata.name} can launch nothing: ${problem}.`] : [];
}

export function describeConflict({ winner, loser, field }: Conflict): string {
  return `overlays ${loser} and ${winner} conflict: both set spec.${field} at the same weight, and ${winner} wins by its name. Give one a higher weight.`;
}

/** Warns where other overlays, or an adjustment, keep the device plugin from serving what `hostDevices` says. */
function hostDeviceWarnings(name: string, effects: OverlayEffects): string[] {
  return [...effects.hostDevices].flatMap(([resource, { overlay, value: path }]) => {
    const [capacity, adjustment] = [effects.capacity.get(resource), effects.capacityAdjustment.get(resource)];
    if (![overlay, capacity?.overlay, adjustment?.overlay].includes(name)) return [];
    if (capacity?.value.advertise)
      return `overlay ${capacity.overlay} advertises ${resource} as a plain counter, so pods do not get ${path} from overlay ${overlay}. Remove it from spec.advertise.`;
    const count = deviceCount(effects, resource);
    return count > MAX_HOST_DEVICES
      ? `overlays give ${count} of ${resource}, but the device plugin serves at most ${MAX_HOST_DEVICES}.`
      : [];
  });
}

/**
 * Warns if the device plugin is missing, since the chart installs it only on request. A simulated kubelet needs no
 * plugin.
 */
function missingPluginWarnings(
  name: string,
  view: AdmissionView,
  onRealMachines: Iterable<OverlayEffects>,
): string[] {
  const device = [...onRealMachines].flatMap(hostDevices).find(({ overlay }) => overlay === name);
  const isInstalled = view
    .daemons()
    .some(({ labels }) => labels['app.kubernetes.io/name'] === 'updraft-device-plugin');
  if (!device || isInstalled) return [];
  return [
    `spec.hostDevices: no DaemonSet runs Updraft's device plugin, so no node will report ${device.resource}. Set the chart's devicePlugin.enabled.`,
  ];
}

/** Tries the overlay on every pool and node, in place of its stored version. */
export function overlayWarnings(overlay: NodeOverlay, view: AdmissionView): string[] {
  const { name } = overlay.metadata;
  const others = view.overlays().filter(({ metadata }) => metadata.name !== name);
  const [without, withIt] = [compileOverlays(others), compileOverlays([...others, overlay])];
  const effectsOf = overlayEffects(withIt);
  const seen = new Set(
    view.nodes().map(({ node, claim }) => nodeEffects(node.labels, claim?.shape, effectsOf)),
  );
  const onRealMachines = new Set(
    view.nodes().flatMap(({ node, claim }) => (claim ? [] : nodeEffects(node.labels, undefined, effectsOf))),
  );
  const exclusions: string[] = [];
  let unresolved = false;
  for (const { pool } of view.pools()) {
    const resolved = view.resolvedClass(pool.spec.template.spec.nodeClassRef);
    unresolved ||= !resolved;
    if (!resolved) continue;
    const { shapes, excluded } = poolShapes(pool, resolved, withIt);
    for (const { effects } of shapes) seen.add(effects);
    if (pool.spec.template.spec.nodeClassRef.kind !== SimulatedNodeClasses.kind)
      for (const { effects } of shapes) onRealMachines.add(effects);
    if (excluded.length === 0) continue;
    const already = new Set(poolShapes(pool, resolved, without).excluded.map((each) => each.instanceType));
    const lost = excluded.filter(({ instanceType }) => !already.has(instanceType));
    if (!lost[0]) continue;
    const types = shapes.length === 0 ? 'all' : lost.length;
    exclusions.push(
      `overlay ${name} excludes ${types} of the types of pool ${pool.metadata.name}; for ${lost[0].instanceType}, ${lost[0].reason}.`,
    );
  }
  // Even with no pool or node to try them on, overlays that select everything can be checked for conflicts.
  if (seen.size === 0) seen.add(effectsOf({}));

  const applied = [...seen].filter(({ matched }) => matched.includes(name));
  if (applied.length === 0 && exclusions.length === 0 && !unresolved) {
    return [
      `overlay ${name} matches no node and no offering of any pool. Check spec.requirements and spec.selector.`,
    ];
  }
  const conflicts = applied
    .flatMap((effects) => effects.conflicts)
    .filter(({ winner, loser }) => winner === name || loser === name);
  return [
    ...new Set(conflicts.map(describeConflict)),
    ...exclusions,
    ...new Set(applied.flatMap((effects) => hostDeviceWarnings(name, effects))),
    ...missingPluginWarnings(name, view, onRealMachines),
  ];
}
