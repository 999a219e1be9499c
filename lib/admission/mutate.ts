import { z } from 'zod';
import { nodeEffects, nodeView } from '../capacity/node-view.ts';
import { twinSource } from '../model/labels.ts';
import { ADVERTISED_ANNOTATION, nodeRecord } from '../model/node-record.ts';
import { formatResources } from '../model/resources.ts';
import { withTwins } from '../model/twin-labels.ts';
import { mutablePod, podPatch, type MutateOptions } from './mutate-pod.ts';
import {
  add,
  createdKind,
  setEntries,
  type AdmissionRequest,
  type AdmissionResult,
  type PatchOperation,
} from './review.ts';
import type { AdmissionView } from './view.ts';

const strings = z.record(z.string(), z.string()).optional();

/** The fields of a Node that the mutation reads. */
const mutableNode = z.object({
  metadata: z.object({ name: z.string().optional(), labels: strings, annotations: strings }),
  spec: z.object({ providerID: z.string().optional() }).optional(),
  status: z.object({ capacity: strings, allocatable: strings }).optional(),
});

/**
 * Gives a Node the twins that its boot data left out. A DaemonSet that tolerates every taint would otherwise get a pod
 * there before the Node is registered, even one that shuns spot.
 */
function labelPatch(
  node: z.output<typeof mutableNode>,
  view: Pick<AdmissionView, 'promisedFor'>,
): PatchOperation[] {
  const record = nodeRecord(node);
  const missing = Object.entries(withTwins(view.promisedFor(record)?.labels ?? {})).filter(
    ([key]) => twinSource(key) && record.labels[key] === undefined,
  );
  return missing.length > 0
    ? setEntries(['metadata', 'labels'], node.metadata.labels, Object.fromEntries(missing))
    : [];
}

/** Gives a Node its advertised resources as it is created, so that no pod is ever tried without them. */
function resourcePatch(
  node: z.output<typeof mutableNode>,
  view: Pick<AdmissionView, 'effectsOf' | 'promisedFor'>,
): PatchOperation[] {
  const record = nodeRecord(node);
  const promised = view.promisedFor(record);
  const { advertised } = nodeView(record, nodeEffects(record.labels, promised, view.effectsOf), promised);
  const names = Object.keys(advertised);
  if (names.length === 0) return [];

  const { metadata, status } = node;
  const counts = formatResources(advertised);
  const owned = [...new Set([...record.advertised, ...names])].sort().join(',');
  // An absent allocatable stands for the whole capacity.
  const allocatable = status?.allocatable ? counts : { ...status?.capacity, ...counts };
  return [
    ...setEntries(['metadata', 'annotations'], metadata.annotations, { [ADVERTISED_ANNOTATION]: owned }),
    ...(status ? [] : [add(['status'], {})]),
    ...setEntries(['status', 'capacity'], status?.capacity, counts),
    ...setEntries(['status', 'allocatable'], status?.allocatable, allocatable),
  ];
}

/** Answers a request to the mutating webhook. It throws on an object that it cannot read. */
export function mutate(
  request: AdmissionRequest,
  view: AdmissionView,
  options: MutateOptions,
): AdmissionResult {
  const [kind, { object }] = [createdKind(request), request];
  if (kind === 'Pod') return { patch: podPatch(mutablePod.parse(object), options) };
  if (kind !== 'Node' || !view.synced()) return {};
  const node = mutableNode.parse(object);
  return { patch: [...labelPatch(node, view), ...resourcePatch(node, view)] };
}
