// A recording is JSON Lines. Its objects have Kubernetes' own shape, cut down to the fields that scheduling reads.
// The same schemas cut them, so a field that is not named here cannot reach the file.
import { z } from 'zod';
import { labels, podSpec, quantities, text } from '../api/pod-schema.ts';
import { GANG_ANNOTATIONS } from '../model/gang.ts';
import { DELETION_COST_ANNOTATION, OWN_COST_ANNOTATION } from '../model/pod-record.ts';
import { PROTECTION_KEYS } from '../model/protection.ts';

export const RECORDING_FORMAT = 'updraft.dev/recording';
export const RECORDING_VERSION = 1;

/** A recorder writes a line at least this often, so that a reader can tell a quiet cluster from a gap. */
export const HEARTBEAT_INTERVAL = 60_000;

const instant = z.iso.datetime({ offset: true });

const KEPT_ANNOTATIONS = [
  ...PROTECTION_KEYS,
  ...GANG_ANNOTATIONS,
  DELETION_COST_ANNOTATION,
  'kubernetes.io/config.mirror',
];
const annotations = z
  .record(z.string(), z.string())
  .transform((all) => {
    // A cost that Updraft set is about the recorded nodes. In a replay it would pass for the user's.
    const isOurs = (key: string): boolean =>
      key === DELETION_COST_ANNOTATION && all[key] === all[OWN_COST_ANNOTATION];
    return Object.fromEntries(
      Object.entries(all).filter(([key]) => KEPT_ANNOTATIONS.includes(key) && !isOurs(key)),
    );
  })
  .optional();

const owner = z.object({
  apiVersion: z.string(),
  kind: z.string(),
  name: z.string(),
  uid: z.string(),
  controller: z.boolean().optional(),
});

const metadata = z.object({
  name: z.string().min(1),
  namespace: text,
  uid: z.string().min(1),
  labels,
  annotations,
  ownerReferences: z.array(owner).optional(),
  creationTimestamp: instant.optional(),
  deletionTimestamp: instant.optional(),
  deletionGracePeriodSeconds: z.int().min(0).optional(),
});

const container = podSpec.shape.containers.element.omit({ image: true, imagePullPolicy: true });

const spec = podSpec.extend({
  containers: z.array(container).min(1),
  initContainers: z.array(container).optional(),
  restartPolicy: text,
  preemptionPolicy: text,
  terminationGracePeriodSeconds: z.int().min(0).optional(),
});

const containerStatus = z.object({
  state: z.object({ terminated: z.object({ finishedAt: instant.nullish() }).optional() }).optional(),
});

const pod = z.object({
  kind: z.literal('Pod'),
  metadata,
  spec,
  status: z
    .object({
      phase: text,
      startTime: instant.optional(),
      // This condition tells an eviction from a pod's own end.
      conditions: z
        .array(z.object({ type: z.string(), status: z.string(), reason: text }))
        .transform((all) => all.filter(({ type }) => type === 'DisruptionTarget'))
        .optional(),
      containerStatuses: z
        .array(containerStatus)
        .transform((all) => all.filter(({ state }) => state?.terminated))
        .optional(),
    })
    .optional(),
});

const node = z.object({
  kind: z.literal('Node'),
  metadata,
  status: z.object({ capacity: quantities, allocatable: quantities }).optional(),
});

const selector = podSpec.shape.topologySpreadConstraints.unwrap().element.shape.labelSelector;

const daemonSet = z.object({
  kind: z.literal('DaemonSet'),
  metadata,
  spec: z.object({ template: z.object({ metadata: z.object({ labels }).optional(), spec }) }),
});

const podCount = z.union([z.int().min(0), z.string().regex(/^\d+%$/)]).optional();

const podBudgetSpec = z.object({
  selector,
  minAvailable: podCount,
  maxUnavailable: podCount,
  unhealthyPodEvictionPolicy: text,
});

const podBudget = z.object({ kind: z.literal('PodDisruptionBudget'), metadata, spec: podBudgetSpec });

const namespace = z.object({ kind: z.literal('Namespace'), metadata });

/** Parsing an object from the API server, with its `kind` filled in, gives what a recording may hold of it. */
export const recordedObject = z.discriminatedUnion('kind', [pod, node, daemonSet, podBudget, namespace]);
export type RecordedObject = z.output<typeof recordedObject>;

const kind = z.enum(recordedObject.options.map(({ shape }) => shape.kind.value));

/** `at` is when the recorder learned of it. */
export const recordingLine = z.discriminatedUnion('type', [
  // The first line. A recorder that goes on with a file writes a header again.
  z.object({
    type: z.literal('header'),
    at: instant,
    format: z.literal(RECORDING_FORMAT),
    version: z.literal(RECORDING_VERSION, `is not ${RECORDING_VERSION}: read it with a newer Updraft`),
    /** The uid of the namespace kube-system, which tells one cluster from another. */
    cluster: text,
    /** The kinds that the recorder was not allowed to read. */
    unread: z.array(kind).optional(),
  }),
  // An object is new, or has changed in a recorded field. A repeat does no harm.
  z.object({ type: z.literal('put'), at: instant, object: recordedObject }),
  z.object({ type: z.literal('delete'), at: instant, uid: z.string() }),
  // These are all the objects of a kind, so any other was deleted while the recorder was not watching.
  z.object({ type: z.literal('listed'), at: instant, kind, uids: z.array(z.string()) }),
  // `versions` has, by kind, the resource version from which the next recorder can watch.
  z.object({
    type: z.literal('heartbeat'),
    at: instant,
    versions: z.record(z.string(), z.string()).optional(),
  }),
]);
export type RecordingLine = z.output<typeof recordingLine>;
