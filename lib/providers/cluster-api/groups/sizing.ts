// What a group's next node will be, worked out with no node to look at if need be.
import { z } from 'zod';
import { quantity, quantityProblem } from '../../../api/fields.ts';
import { labelValueProblem, qualifiedNameProblem, taint as taintField } from '../../../api/label-fields.ts';
import { labelsFromHardware, type InstanceType } from '../../../capacity/instance-type.ts';
import { canonicalKey, isUpdraftKey, Label, type CapacityType, type Labels } from '../../../model/labels.ts';
import { addedLabels, nodeRecord, type Node } from '../../../model/node-record.ts';
import {
  parseResources,
  pickResources,
  subtract,
  totalHugepages,
  type Resources,
} from '../../../model/resources.ts';
import { describeTaint, isOwnTaint, type Taint } from '../../../model/taints.ts';
import { parseTaint } from '../../bootstrap/kubelet.ts';
import { leastOverheadOf, overheadOf } from '../../reservations.ts';
import { statedOffering } from '../cloud-catalog.ts';
import type { CapiGroup } from './group.ts';

const CAPACITY = 'capacity.cluster-autoscaler.kubernetes.io';
const DEFAULT_MAX_PODS = 110;
const GIBIBYTE = 2 ** 30;
/** Cluster API copies a Machine's labels of these domains to its Node. */
const SYNCED =
  /^(node-role\.kubernetes\.io|([^/]+\.)?(node-restriction\.kubernetes\.io|node\.cluster\.x-k8s\.io))\//;
/** Such taints tell of one node's state, and not of how its group boots. */
const PASSING =
  /^(node\.(cloudprovider\.)?kubernetes\.io|node\.cluster\.x-k8s\.io|[a-z-]+\.cluster-autoscaler\.kubernetes\.io)\/|ClusterAutoscaler$|agent-not-ready$/;

/** The fields by which the templates and pools of CAPA, CAPZ and CAPG give the size of the root disk. */
const machineFields = z.looseObject({
  rootVolume: z.object({ size: z.number().optional() }).optional(),
  osDisk: z.object({ diskSizeGB: z.number().optional() }).optional(),
  rootDeviceSize: z.number().optional(),
});

/** A machine template has its fields in `spec.template.spec`, and a pool in `spec.template` or `spec`. */
export const infrastructureSchema = z
  .object({
    spec: machineFields
      .extend({ template: machineFields.extend({ spec: machineFields.optional() }).optional() })
      .prefault({}),
    status: z
      .object({
        capacity: z.record(z.string(), quantity).default({}),
        nodeInfo: z
          .object({ architecture: z.string().optional(), operatingSystem: z.string().optional() })
          .default({}),
        infrastructureMachineKind: z.string().optional(),
      })
      .prefault({}),
  })
  .transform(({ spec, status }) => ({
    ...status,
    stated: spec.template?.spec ?? spec,
    machine: spec.template?.spec ?? spec.template ?? spec,
  }));
export type Infrastructure = z.output<typeof infrastructureSchema>;

const joining = z.object({
  joinConfiguration: z
    .object({
      nodeRegistration: z
        .object({
          taints: z.array(taintField).default([]),
          kubeletExtraArgs: z
            .array(z.object({ name: z.string(), value: z.string().default('') }))
            .default([]),
        })
        .prefault({}),
    })
    .prefault({}),
});

/** How a KubeadmConfigTemplate, or a pool's KubeadmConfig, has its nodes register. */
export const registrationSchema = z
  .object({
    spec: joining.extend({ template: z.object({ spec: joining.prefault({}) }).optional() }).prefault({}),
  })
  .transform(({ spec }) => (spec.template?.spec ?? spec).joinConfiguration.nodeRegistration);

export interface Evidence {
  readonly group: CapiGroup;
  readonly infrastructure: Infrastructure;
  readonly registration: z.output<typeof registrationSchema> | undefined;
  /** A few Ready nodes that were made from the group's present template. */
  readonly nodes: readonly Node[];
}

export interface Sizing extends Pick<InstanceType, 'capacity' | 'overhead' | 'leastOverhead' | 'labels'> {
  readonly taints: readonly Taint[];
  /** Only a running node tells its size, so the group could not come back from zero. */
  readonly needsNode: boolean;
}

const listed = (text = ''): string[] =>
  text
    .split(',')
    .map((each) => each.trim())
    .filter(Boolean);

function labelsIn(text: string | undefined): Labels {
  return Object.fromEntries(
    listed(text).map((pair): [string, string] => [
      pair.split('=')[0] ?? '',
      pair.split('=').slice(1).join('='),
    ]),
  );
}

const filtered = (labels: Labels, isWanted: (key: string, value: string) => unknown): Labels =>
  Object.fromEntries(Object.entries(labels).filter(([key, value]) => isWanted(key, value)));

function flagOf({ registration }: Evidence, flag: string): string | undefined {
  const values = (registration?.kubeletExtraArgs ?? []).flatMap(({ name, value }) =>
    name === flag ? value : [],
  );
  return values.length > 0 ? values.join() : undefined;
}

export function annotatedLabels({ metadata }: CapiGroup): Labels {
  return labelsIn(metadata.annotations[`${CAPACITY}/labels`]);
}

/** A group whose template names no type stands for a type of its own. */
export function typeAndMarketOf({ group, infrastructure }: Evidence): {
  instanceType: string;
  capacityType: CapacityType;
} {
  const stated = statedOffering(group.spec.template.spec.infrastructureRef.kind, infrastructure.stated);
  return {
    instanceType: annotatedLabels(group)[Label.instanceType] ?? stated?.instanceType ?? group.metadata.name,
    capacityType: stated?.capacityType ?? 'on-demand',
  };
}

/** Says which of the cluster autoscaler's annotations cannot be read. */
export function whyMisannotated(group: CapiGroup): string | undefined {
  const text = (key: string): string | undefined => group.metadata.annotations[`${CAPACITY}/${key}`];
  const problems = {
    ...Object.fromEntries(
      ['cpu', 'memory', 'ephemeral-disk', 'maxPods', 'gpu-count'].map((key) => [
        key,
        quantityProblem(text(key) ?? 0),
      ]),
    ),
    labels: Object.entries(annotatedLabels(group))
      .map(([key, value]) => qualifiedNameProblem(key) ?? labelValueProblem(value))
      .find(Boolean),
    taints: listed(text('taints'))
      .map((each) => !taintField.safeParse(parseTaint(each)).success && `"${each}" is not key=value:Effect`)
      .find(Boolean),
  };
  const [key, problem] = Object.entries(problems).find(([, each]) => each) ?? [];
  return key && `has a bad ${CAPACITY}/${key}: ${problem}`;
}

function declaredCapacity(evidence: Evidence): Resources {
  const { group, infrastructure } = evidence;
  const text = (key: string): string | undefined => group.metadata.annotations[`${CAPACITY}/${key}`];
  const maxPods = flagOf(evidence, 'max-pods');
  const annotated = Object.entries({
    cpu: text('cpu'),
    memory: text('memory'),
    'ephemeral-storage': text('ephemeral-disk'),
    pods: text('maxPods') ?? (/^\d+$/.test(maxPods ?? '') ? maxPods : undefined),
    [text('gpu-type') ?? 'nvidia.com/gpu']: text('gpu-count'),
  }).flatMap(([name, amount]) => (amount === undefined ? [] : [[name, amount] as const]));
  const { rootVolume, osDisk, rootDeviceSize } = infrastructure.machine;
  const disk = rootVolume?.size ?? osDisk?.diskSizeGB ?? rootDeviceSize;
  return {
    ...(disk && { 'ephemeral-storage': disk * GIBIBYTE }),
    ...parseResources({ ...infrastructure.capacity, ...Object.fromEntries(annotated) }),
  };
}

/** What all of the sampled nodes have, less what is one node's own or came from Updraft. */
function observed({ nodes }: Evidence): {
  labels: Labels;
  taints: Taint[];
  capacity: Resources;
  overhead?: Resources;
} {
  const [first, ...others] = nodes.map(nodeRecord);
  if (!first) return { labels: {}, taints: [], capacity: {} };
  const foreign = new Set([Label.hostname, ...nodes.flatMap(addedLabels)]);
  const capacity = pickResources(
    first.capacity,
    (name) => !first.advertised.includes(name) && Boolean(first.capacity[name]),
  );
  const memory = (first.allocatable.memory ?? 0) + totalHugepages(capacity);
  const withheld = subtract(capacity, { ...first.allocatable, memory });
  return {
    labels: filtered(
      first.labels,
      (key, value) => !foreign.has(key) && others.every(({ labels }) => labels[key] === value),
    ),
    taints: first.taints.filter(
      (taint) =>
        !isOwnTaint(taint) &&
        !PASSING.test(taint.key) &&
        others.every(({ taints }) => taints.map(describeTaint).includes(describeTaint(taint))),
    ),
    capacity,
    overhead: pickResources(withheld, (name) => ['cpu', 'memory', 'ephemeral-storage'].includes(name)),
  };
}

/**
 * The annotations outrank the template's status, as they do for the cluster autoscaler. Then come the catalog's `entry`
 * for the type, and the group's running nodes. Undefined if none of them tells the CPU and the memory.
 */
export function sizingOf(evidence: Evidence, entry: InstanceType | undefined): Sizing | undefined {
  const { group, infrastructure, registration } = evidence;
  const seen = observed(evidence);
  const declared = { ...entry?.capacity, ...declaredCapacity(evidence) };
  const needsNode = !declared.cpu || !declared.memory;
  const capacity = {
    pods: DEFAULT_MAX_PODS,
    ...seen.capacity,
    ...declared,
    ...pickResources(seen.capacity, (name) => name === 'pods'),
  };
  if (needsNode && !seen.overhead) return undefined;

  const { architecture, operatingSystem } = infrastructure.nodeInfo;
  const own = {
    ...seen.labels,
    // A flag may hold a variable of cloud-init's, whose value only the node knows.
    ...filtered(
      labelsIn(flagOf(evidence, 'node-labels')),
      (key, value) => !qualifiedNameProblem(key) && !labelValueProblem(value),
    ),
    ...filtered(group.spec.template.metadata.labels, (key) => SYNCED.test(key)),
    ...(architecture && { [Label.arch]: architecture }),
    ...(operatingSystem && { [Label.os]: operatingSystem }),
    ...annotatedLabels(group),
  };
  const labels: Labels = {
    ...labelsFromHardware(typeAndMarketOf(evidence).instanceType, capacity),
    ...entry?.labels,
    ...filtered(own, (key) => !isUpdraftKey(canonicalKey(key))),
  };
  const written = listed(
    [flagOf(evidence, 'register-with-taints'), group.metadata.annotations[`${CAPACITY}/taints`]].join(),
  );
  const taints = [
    ...seen.taints,
    ...(registration?.taints ?? []),
    ...group.spec.template.spec.taints,
    ...written.map(parseTaint),
  ];
  const arch = labels[Label.arch] ?? '';
  return {
    capacity,
    overhead: (needsNode ? seen.overhead : entry?.overhead) ?? overheadOf({}, { arch }, capacity),
    leastOverhead: leastOverheadOf({ catalog: group.metadata.name }, capacity),
    labels,
    taints: [
      ...new Map(
        taints
          .filter((each) => !isOwnTaint(each) && !PASSING.test(each.key))
          .map((each) => [`${each.key}:${each.effect}`, each]),
      ).values(),
    ],
    needsNode,
  };
}
