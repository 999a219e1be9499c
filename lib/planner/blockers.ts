import { checkFit } from '../capacity/fit.ts';
import { expandChoices, nodeRequirements } from '../capacity/label-choices.ts';
import type { NodeShape } from '../capacity/node-shape.ts';
import { missingOptIn } from '../capacity/opt-in.ts';
import type { PoolShapes } from '../capacity/pool-shapes.ts';
import { compareText } from '../model/digest.ts';
import { whereFrom, whyUnhonoured } from '../model/foreign-keys.ts';
import { canonicalKey, isUpdraftKey, Label, WELL_KNOWN_LABELS, type Labels } from '../model/labels.ts';
import { eventualValue, willSatisfy } from '../model/late-labels.ts';
import { didYouMean } from '../model/messages.ts';
import type { NodeTerm } from '../model/node-terms.ts';
import type { PodShape } from '../model/pod-shape.ts';
import { fits } from '../model/resources.ts';
import { describeRequirement, type Selector } from '../model/selector.ts';
import { describeTaint } from '../model/taints.ts';
import { anchorOf, withTwins } from '../model/twin-labels.ts';
import { daemonRequests } from './daemons.ts';
import { shapesWithDevices } from './devices/blockers.ts';
import type { DeviceFit } from './devices/fit.ts';
import { resourceBlocker } from './resource-blockers.ts';
import type { PoolBlocker } from './types.ts';

const MOST_VALUES_SHOWN = 5;

/** Whether a new node of this shape would take the pod, beside its DaemonSets. */
export function couldRun(pod: PodShape, shape: NodeShape, daemons: readonly PodShape[]): boolean {
  if (checkFit(pod, shape).length > 0) return false;
  const used = daemonRequests(shape, daemons);
  return fits(used, shape.allocatable) && checkFit(pod, shape, used).length === 0;
}

/** Says how to ask for a shape that could run the pod, but that is not bought unasked. */
export function optInBlocker(pod: PodShape, shapes: readonly NodeShape[]): PoolBlocker | undefined {
  const [shape] = shapes.toSorted(
    (a, b) => a.optIns.length - b.optIns.length || a.price - b.price || compareText(a.id, b.id),
  );
  const optIn = shape && missingOptIn(shape, pod);
  if (!optIn) return undefined;
  const key = optIn.keys.find((each) => shape.labels[each]) ?? Label.instanceType;
  return {
    kind: 'opt-in',
    message: `only types that must be asked for could run it: ${shape.instanceType} is ${optIn.trait}. If that suits the pod, list ${key}=${shape.labels[key]} in its node affinity or in the pool's requirements.`,
  };
}

/**
 * Why no shape of a pool could ever run a pod, whatever its limits and whatever is sold out; undefined if
 * one could. A pod that can run costs one scan, up to the first fit.
 * `knownResources` are names in use elsewhere in the cluster, among which a misspelt one is looked up.
 * Without `deviceFit`, the pod's claims are not looked at.
 */
export function poolBlocker(
  pod: PodShape,
  pool: PoolShapes,
  daemons: readonly PodShape[] = [],
  knownResources: Iterable<string> = [],
  deviceFit?: DeviceFit,
): PoolBlocker | undefined {
  const offered = expandChoices(pool.shapes, nodeRequirements([pod, ...daemons]));
  const shapes = deviceFit?.concerns(pod) ? shapesWithDevices(pod, offered, deviceFit) : offered;
  if (typeof shapes === 'string') return { kind: 'devices', message: shapes };
  if (shapes.length === 0)
    return { kind: 'no-offerings', message: `${pool.problem ?? 'it offers no instance type'}.` };
  if (shapes.some((shape) => !missingOptIn(shape, pod) && couldRun(pod, shape, daemons))) return undefined;
  const unasked = optInBlocker(
    pod,
    shapes.filter((shape) => shape.optIns.length > 0 && couldRun(pod, shape, daemons)),
  );
  if (unasked) return unasked;

  const selected = shapes
    .map((shape) => ({ shape, blocker: checkFit(pod, shape)[0] }))
    .filter(({ blocker }) => blocker?.kind !== 'selector');
  if (!selected[0]) return { kind: 'selector', message: selectorBlocker(pod, shapes) };
  const { blocker } = selected[0];
  if (blocker?.kind === 'taint') {
    const message = `its nodes have the taint ${describeTaint(blocker.taint)}. Add a toleration to the pod, or use another pool.`;
    return { kind: 'taint', message };
  }
  const admitting = selected.map(({ shape }) => shape);
  const message = resourceBlocker(
    pod.requests,
    admitting,
    { ...pool, shapes: offered },
    daemons,
    knownResources,
  );
  return { kind: 'resource', message };
}

function selectorBlocker({ nodeTerms }: PodShape, shapes: readonly NodeShape[]): string {
  const [first] = nodeTerms;
  if (!first) return "the pod's node affinity has no terms, so it matches no node. Add one, or remove it.";
  const preamble = nodeTerms.length > 1 ? `none of the pod's ${nodeTerms.length} terms holds; first, ` : '';
  return preamble + termBlocker(first, shapes);
}

/** Narrows the shapes one requirement at a time, and names the one that leaves none. */
function termBlocker(term: NodeTerm, shapes: readonly NodeShape[]): string {
  let left = shapes.map(({ labels }) => labels);
  for (const requirement of term.labels) {
    const {
      key,
      values: [wanted],
    } = requirement;
    if (key === '') return "the pod's node affinity has an empty term, which matches no node. Fill it in.";
    const next = left.filter((labels) => willSatisfy(requirement, labels));
    if (next.length > 0) {
      left = next;
      continue;
    }
    if (key === Label.hostname) return byName([requirement]);
    const needs = `needs ${describeRequirement(requirement)}`;
    const nodes = left.length < shapes.length ? "nodes that meet the pod's other requirements" : 'nodes';
    const choices = [...new Set(shapes.map((shape) => shape.choices))].flat();
    const values = [...left, ...choices].flatMap((labels) => eventualValue(labels, key) ?? []);
    const offered = [...new Set(values)].sort(compareText);
    if (offered.length === 0) return `${needs}, but its ${nodes} have no such label.${howToGet(key, left)}`;
    const more = offered.length > MOST_VALUES_SHOWN ? ` and ${offered.length - MOST_VALUES_SHOWN} more` : '';
    const slip = offered.length > MOST_VALUES_SHOWN && wanted ? didYouMean(wanted, offered) : '';
    const wayOut =
      canonicalKey(key) === Label.nodePool ? 'Use another pool' : "Widen the pool's requirements";
    return `${needs}, but its ${nodes} have ${offered.slice(0, MOST_VALUES_SHOWN).join(', ')}${more}.${slip} ${wayOut}, or change the pod's selector.`;
  }
  return byName(term.fields);
}

/** Advice for a pod that needs a label which none of these nodes has. It never suggests what the webhook refuses. */
function howToGet(key: string, nodes: readonly Labels[]): string {
  const unhonoured = whyUnhonoured(key);
  if (unhonoured) return ` ${unhonoured}`;
  const [source, anchor] = [canonicalKey(key), anchorOf(key)];
  if (anchor && nodes.some((labels) => labels[source] !== undefined))
    return ` Add the requirement ${anchor} Exists to the pool, which gives its nodes the labels of that domain, or select by ${source}.`;
  if (whereFrom(source)) return ` ${whereFrom(source)}.`;
  if (WELL_KNOWN_LABELS.includes(source) && isUpdraftKey(source))
    return " Allow a type that has it, or change the pod's selector.";
  const keys = new Set([...nodes, withTwins(nodes[0] ?? {})].flatMap((labels) => Object.keys(labels)));
  const wayOut = isUpdraftKey(key) ? 'Updraft sets none of that name, so' : 'Add the label to the pool, or';
  return `${didYouMean(key, keys)} ${wayOut} change the pod's selector.`;
}

function byName(selector: Selector): string {
  return `needs a node by name (${selector.map(describeRequirement).join(', ')}), which no new node can be. Select by label instead.`;
}
