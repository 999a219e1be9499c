import { z } from 'zod';
import { CAPACITY_TYPES } from '../model/labels.ts';
import { conditions } from './conditions.ts';
import { storedDeviceGroups } from './device-fields.ts';
import { DISRUPTION_REASONS } from './disruption.ts';
import { metadata } from './fields.ts';
import { defineKind } from './kind.ts';

const strings = z.record(z.string(), z.string());

const taints = z.array(
  z.object({
    key: z.string().describe('The key.'),
    value: z.string().optional().describe('The value.'),
    effect: z.string().describe('The effect.'),
  }),
);

const shape = z.object({
  id: z.string().describe('Names the shape among those of the pool.'),
  instanceType: z.string().describe('The machine type.'),
  variant: z.string().optional().describe('Which way of launching the type, where there are several.'),
  zone: z.string().describe("The provider's zone."),
  capacityType: z.enum(CAPACITY_TYPES).describe('How it is bought.'),
  price: z.number().describe('Dollars an hour at launch, after overlays and with its disks.'),
  listPrice: z
    .number()
    .optional()
    .describe('Dollars an hour at launch, before overlays and without its disks.'),
  diskPrice: z.number().optional().describe('The part of price that is for its disks.'),
  priceUnknown: z.boolean().optional().describe('No price was known, so price and listPrice are a stand-in.'),
  labels: strings.describe("The node's labels."),
  overlaidLabels: strings.describe('What each label that an overlay set was before. Empty means absent.'),
  taints: taints.describe("The pool's taints."),
  startupTaints: taints.describe("The pool's startup taints."),
  capacity: strings.describe('Promised capacity.'),
  allocatable: strings.describe('Promised allocatable.'),
  reserved: strings.describe('What the kubelet keeps from pods.'),
  advertised: z.array(z.string()).describe('Resources that Updraft itself writes to the Node.'),
  attachLimits: z.record(z.string(), z.int()).optional().describe('The most volumes, by CSI driver.'),
  deviceGroups: storedDeviceGroups.optional().describe('What DRA drivers are expected to publish.'),
  devicesBasis: z.string().optional().describe('A digest of that prediction, before anything was learned.'),
  learningKey: z.string().describe("Where the node's real figures are remembered."),
});

const slot = z.object({
  shape: z.string().describe('The key of a pod shape.'),
  count: z.int().describe('How many pods of that shape the node should hold in all.'),
  requests: strings.describe('What each of them requests.'),
});

const retirement = z.object({
  reason: z.enum(DISRUPTION_REASONS).describe('Why, in one word.'),
  message: z.string().describe('Why, in a sentence.'),
  queued: z.boolean().describe('It waits for a disruption budget.'),
  drainFirst: z.boolean().describe('It does not wait for a replacement.'),
  group: z.string().optional().describe('Nodes of one group run a gang, and are drained together.'),
});

const gang = z.object({
  id: z.string().describe('The gang, as namespace/name.'),
  nodes: z.int().describe('How many claims were planned together.'),
  domain: z.string().optional().describe('Where they were planned, if that is not one zone.'),
  failure: z.string().optional().describe('Why this claim failed. All of them are then rolled back.'),
  complete: z.boolean().optional().describe('All of them were up, so none is rolled back any more.'),
});

const relabeled = z.object({
  keys: z.array(z.string()).describe("The keys that were added to the shape's labels."),
  excused: z.array(z.string()).describe("The pool's requirements that only this made the node fail."),
});

const spec = z.object({
  nodePool: z.string().describe('The pool that it counts against.'),
  nodeClassRef: z
    .object({ kind: z.string().describe('The kind.'), name: z.string().describe('The name.') })
    .describe('Says how it is launched.'),
  shape: shape.describe('The node that is promised. It changes when the launch falls back.'),
  adopted: z.string().optional().describe('The provider id of a machine that ran before this claim did.'),
  poolLabels: strings.optional().describe("The pool's template labels when it was planned."),
  relabeled: relabeled.optional().describe('Set once the node has gained labels after its launch.'),
  retirement: retirement.optional().describe('Set once Updraft has chosen to remove the node.'),
  closed: z.boolean().optional().describe('It is outdated, and takes no new pods while its work finishes.'),
  gang: gang.optional().describe('Set while the node is held for a gang.'),
  fallbacks: z.array(z.string()).default([]).describe('Shapes to try next, best first.'),
  attempt: z.int().default(0).describe('Counts fallbacks. Each attempt has its own launch token.'),
  launch: z
    .object({
      parameters: strings.describe('What the provider decided, such as the subnet and the image.'),
      revision: strings.describe('A digest of each part of the node class at that time.'),
    })
    .optional()
    .describe('Written before the cloud is first asked, so that every repeat asks the same.'),
  slots: z.array(slot).default([]).describe('Room that is held for planned pods.'),
  slotsChangedAt: z.string().optional().describe('When pods were last planned onto it.'),
  daemonRequests: strings.default({}).describe('Room that is held for DaemonSet pods.'),
  awaited: z
    .array(z.string())
    .default([])
    .describe('Resources that the node must report to initialize, and DRA drivers as `driver:NAME`.'),
  deadline: z.string().describe('Until then it counts with what it promised.'),
});

const drainWait = z.object({
  cause: z
    .enum([
      'PodDisruptionBudget',
      'EvictionRefused',
      'DoNotDisrupt',
      'Job',
      'Gang',
      'NoOwner',
      'Finalizer',
      'Terminating',
      'Volume',
      'Provider',
      'Machine',
      'Paused',
    ])
    .describe('Why the drain waits, in one word.'),
  pod: z.string().optional().describe('The pod that it waits for, as namespace/name.'),
  message: z.string().describe('Why, in a sentence that names the budget, annotation, finalizer or volume.'),
  since: z.string().describe('When the wait began.'),
  blocked: z.boolean().describe('It needs someone to act, or has lasted longer than such waits usually do.'),
});

export type DrainWait = z.output<typeof drainWait>;

const status = z.object({
  conditions,
  drainWaits: z
    .array(drainWait)
    .optional()
    .describe('What holds up the drain: at most 20, the oldest first.'),
  providerID: z.string().optional().describe("The machine's identity."),
  revision: strings.optional().describe('A digest of each part of the node class that it was launched from.'),
  instanceType: z.string().optional().describe('The type that was launched.'),
  nodeName: z.string().optional().describe('Its Node.'),
});

const schema = z
  .object({
    metadata,
    spec: spec.describe('The intent.'),
    status: status.optional().describe('What Updraft observed.'),
  })
  .describe(
    'A NodeClaim is one machine, from intent to deletion. Deleting it drains the node and ends the machine. Its fields are internal.',
  );

export type NodeClaim = z.output<typeof schema>;

/** A claim of whose shape only the id is read. */
export const claimOutline = schema.extend({ spec: spec.extend({ shape: shape.pick({ id: true }) }) });

export const CLAIM_FINALIZER = 'updraft.dev/termination';

const ofCondition = (type: string): string => `.status.conditions[?(@.type=="${type}")].reason`;
/** A column shows the first match. */
const ofBlocker = (field: keyof DrainWait): string => `.status.drainWaits[?(@.blocked==true)].${field}`;

export const NodeClaims = defineKind({
  kind: 'NodeClaim',
  plural: 'nodeclaims',
  schema,
  internal: true,
  columns: [
    { name: 'Type', jsonPath: '.spec.shape.instanceType' },
    { name: 'Capacity', jsonPath: '.spec.shape.capacityType' },
    { name: 'Zone', jsonPath: '.spec.shape.zone' },
    { name: 'Node', jsonPath: '.status.nodeName' },
    { name: 'Outdated', jsonPath: ofCondition('Outdated') },
    { name: 'Kept-By', jsonPath: ofCondition('ReplacementBlocked'), wide: true },
    { name: 'Blocked-By', jsonPath: ofBlocker('cause') },
    { name: 'Pod', jsonPath: ofBlocker('pod') },
    { name: 'Blocked-For', jsonPath: ofBlocker('since'), type: 'date' },
    { name: 'ID', jsonPath: '.status.providerID', wide: true },
  ],
});

/** A claim's condition from just before its machine loses its tags, and so drops out of the cloud's list. */
export const RELEASED = 'Released';
