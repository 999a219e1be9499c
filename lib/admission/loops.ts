// Settings under which nodes could only be launched and given up, or never launched at all. The schemas allow them, so
// that an object which is already stored with one still opens.
import { Balloons } from '../api/balloon.ts';
import { ClusterApiGroupNodeClasses } from '../api/cluster-api-group-node-class.ts';
import type { Kind } from '../api/kind.ts';
import { NODE_CLASS_KINDS, type NodeClass } from '../api/node-class.ts';
import { NodePools, type NodePool } from '../api/node-pool.ts';
import { SimulatedNodeClasses } from '../api/simulated-node-class.ts';
import { formatDuration, parseDuration } from '../model/duration.ts';
import { canonicalKey } from '../model/labels.ts';
import { allows, describeRequirement, fromExpressions, type Selector } from '../model/selector.ts';
import { describeTaint, isOwnTaint, sameTaint } from '../model/taints.ts';

const SHORTEST = {
  boot: '30s',
  simulatedBoot: '2s',
  machineTimeout: '5s',
  /** A schedule counts in minutes. */
  window: '1m',
};

function tooShort(field: string, value: string | undefined, least: string, outcome: string): string[] {
  if (value === undefined || parseDuration(value) >= parseDuration(least)) return [];
  return [`${field}: at ${value}, ${outcome}. Write at least ${formatDuration(parseDuration(least))}.`];
}

/** Whether some value of one label, or its absence, meets all of these requirements on it. */
function isSatisfiable(requirements: Selector): boolean {
  const written = requirements.flatMap(({ values }) => values);
  const neighbours = written.flatMap((value) => [-1, 1].map((step) => String(Number(value) + step)));
  // No label has the value "?", so it stands for any that the requirements do not name.
  return [undefined, '?', ...written, ...neighbours].some((value) =>
    requirements.every((each) => allows(each, value)),
  );
}

function contradictions({ spec: { template } }: NodePool): string[] {
  const requirements = fromExpressions(template.spec.requirements);
  const on = (key: string): Selector =>
    requirements.filter((each) => canonicalKey(each.key) === canonicalKey(key));
  const ofLabels = Object.entries(template.metadata.labels).flatMap(([key, value]) => {
    const unmet = on(key).find((each) => !allows(each, value));
    if (!unmet) return [];
    return `spec.template.metadata.labels: ${key}=${value} contradicts the requirement ${describeRequirement(unmet)}, so no node could belong to the pool. Change one of them.`;
  });
  const ofRequirements = [...new Set(requirements.map(({ key }) => canonicalKey(key)))]
    .filter((key) => !isSatisfiable(on(key)))
    .map(
      (key) =>
        `spec.template.spec.requirements: no node can meet all of ${on(key).map(describeRequirement).join(' and ')}. To allow either of two values, list both in one requirement.`,
    );
  return [...ofLabels, ...ofRequirements];
}

function poolLoops(pool: NodePool): string[] {
  const { nodeClassRef, taints, startupTaints } = pool.spec.template.spec;
  const boot = nodeClassRef.kind === SimulatedNodeClasses.kind ? SHORTEST.simulatedBoot : SHORTEST.boot;
  // A group's nodes take their taints from the group.
  const lasting = nodeClassRef.kind === ClusterApiGroupNodeClasses.kind ? [] : taints;
  return [
    ...tooShort(
      'spec.initializationTimeout',
      pool.spec.initializationTimeout,
      boot,
      'every node would be given up before it had booted',
    ),
    ...contradictions(pool),
    ...lasting
      .filter((taint) => startupTaints.some((each) => sameTaint(each, taint)))
      .map(
        (taint) =>
          `spec.template.spec.startupTaints: ${describeTaint(taint)} is also in taints, which stay, so no node would finish starting. Keep it in one list.`,
      ),
    ...lasting
      .filter(isOwnTaint)
      .map(
        ({ key }) =>
          `spec.template.spec.taints: Updraft itself sets and lifts ${key}. Use a key of your own.`,
      ),
  ];
}

function classLoops({ spec }: NodeClass): string[] {
  const timeout = 'machineTimeout' in spec ? spec.machineTimeout : undefined;
  const kubelet = 'kubelet' in spec ? spec.kubelet : undefined;
  return [
    ...tooShort(
      'spec.machineTimeout',
      timeout,
      SHORTEST.machineTimeout,
      'every Machine would be given up before it had a Node',
    ),
    ...(['evictionHard', 'evictionSoft'] as const).flatMap((field) =>
      Object.entries(kubelet?.[field] ?? {})
        // The kubelet reads exactly 100% as "off".
        .filter(([, value]) => value.endsWith('%') && parseFloat(value) >= 99 && value !== '100%')
        .map(
          ([signal, value]) =>
            `spec.kubelet.${field}: at ${value} of ${signal}, every node would evict its pods from the start. Write the share that must stay free, such as 10%.`,
        ),
    ),
  ];
}

/** The object's settings that can only loop, each with its field and the way out. An invalid object has none. */
export function loopsIn(kind: Kind, object: unknown): string[] {
  if (kind === NodePools) {
    const pool = NodePools.schema.safeParse(object).data;
    return pool ? poolLoops(pool) : [];
  }
  if (kind === Balloons) {
    const { duration } = Balloons.schema.safeParse(object).data?.spec ?? {};
    return tooShort(
      'spec.duration',
      duration,
      SHORTEST.window,
      'its nodes would be bought and given up with no time to use them',
    );
  }
  const nodeClass = NODE_CLASS_KINDS.find((each) => each === kind)?.schema.safeParse(object).data;
  return nodeClass ? classLoops(nodeClass) : [];
}
