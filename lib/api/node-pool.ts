import { z } from 'zod';
import { formatDuration, parseDuration } from '../model/duration.ts';
import { GROUP } from '../model/labels.ts';
import { parseResources } from '../model/resources.ts';
import { ClusterApiGroupNodeClasses } from './cluster-api-group-node-class.ts';
import { conditions } from './conditions.ts';
import { disruption, removesEmptyNodes } from './disruption.ts';
import {
  checked,
  checkedMap,
  duration,
  durationOrNever,
  metadata,
  price,
  quantity,
  weight,
} from './fields.ts';
import { defineKind } from './kind.ts';
import { poolRequirement, settableLabels, taint } from './label-fields.ts';
import { NODE_CLASS_KINDS } from './node-class.ts';
import { resourceNameProblem } from './resource-fields.ts';

// A claim is named POOL-NUMBER, and that name must fit in a label.
const LONGEST_NAME = 52;
/** The most nodes that Kubernetes supports in one cluster. */
const MOST_REPLICAS = 5000;
const GROUPS_ARE_NOT_FIXED = `replicas cannot be used with a ${ClusterApiGroupNodeClasses.kind}, whose groups have sizes of their own. Set each group's minimum and maximum size to the count instead`;

const nodeClassRef = z.strictObject({
  group: z.literal(GROUP).optional().describe('May be left out.'),
  kind: z.enum(NODE_CLASS_KINDS.map(({ kind }) => kind)).describe('The kind decides the provider.'),
  name: z.string().min(1).describe('The name of the node class.'),
});

const template = z.strictObject({
  metadata: z
    .strictObject({
      labels: settableLabels.default({}).describe('Labels for every node.'),
      annotations: z.record(z.string(), z.string()).default({}).describe('Annotations for every node.'),
    })
    .prefault({})
    .describe('Put on every node of the pool.'),
  spec: z
    .strictObject({
      nodeClassRef: nodeClassRef.describe('Says how machines are launched.'),
      requirements: z
        .array(poolRequirement)
        .max(100)
        .default([])
        .describe('Narrows the offerings. With none on the capacity type, the pool buys no spot.'),
      taints: z.array(taint).default([]).describe('Pods must tolerate these.'),
      startupTaints: z
        .array(taint)
        .default([])
        .describe('Something else removes these once the node is set up.'),
      terminationGracePeriod: duration
        .optional()
        .describe('The longest that a drain may take, whatever budgets and protected pods say.'),
      expireAfter: durationOrNever
        .default('Never')
        .describe('The age at which a node is replaced: at least 10m.'),
    })
    .describe('What may be launched.'),
});

const fields = z.strictObject({
  template: template.describe('The nodes of this pool.'),
  replicas: z
    .int()
    .min(0)
    .max(MOST_REPLICAS)
    .optional()
    .describe('Keeps this many nodes, whatever pods need. Without it, the pool follows demand.'),
  limits: checkedMap(quantity, (name) => resourceNameProblem(name, ['nodes']))
    .default({})
    .describe('The most capacity, after overlays, and the most `nodes`. Launches in flight count.'),
  maxHourlyCost: price.optional().describe('The most that the pool may cost, in dollars an hour.'),
  weight: weight.describe('A pod goes to the heaviest pool that can take it.'),
  preferences: z
    .enum(['Respect', 'Ignore'])
    .default('Respect')
    .describe("With Ignore, no node is bought or kept for a pod's soft rules."),
  initializationTimeout: checked(duration, (value) =>
    parseDuration(value) > 0 ? undefined : 'must be longer than 0, or no node could come up in time',
  )
    .default('15m')
    .describe('How long a node may take to deliver what it promised before it is replaced.'),
  disruption: disruption.prefault({}).describe('When nodes may be replaced or removed.'),
});

const spec = checked(fields, ({ replicas, template: { spec: node } }) =>
  replicas !== undefined && node.nodeClassRef.kind === ClusterApiGroupNodeClasses.kind
    ? GROUPS_ARE_NOT_FIXED
    : undefined,
);

const backoff = z.object({
  scope: z.string().describe('An instance type, or one of its offerings.'),
  failures: z.int().describe('Nodes in a row that missed their deadline.'),
  lastClaim: z.string().describe('The uid of the last of them.'),
  message: z.string().describe('What it lacked.'),
  resource: z.string().optional().describe('The resource that it did not report, if that was the cause.'),
  pausedUntil: z.string().optional().describe('Nothing in this scope is launched before then.'),
  setup: z
    .string()
    .describe('A digest of the pool, its node class and the overlays. Editing one ends the pause.'),
});
export type Backoff = z.output<typeof backoff>;

const breaker = backoff.extend({
  scope: z
    .string()
    .describe(
      '`boot`, `class` or `health`, which stop the whole pool, or a device, which stops the types that have it.',
    ),
  failures: z.int().describe('Launches that have failed since the last that succeeded.'),
  message: z.string().describe('What went wrong with it.'),
  failedAt: z.string().describe('When it failed.'),
});

export type Breaker = z.output<typeof breaker>;

const gangBackoff = z.object({
  gang: z.string().describe('The gang, as namespace/name.'),
  zone: z.string().describe('Where its launch was rolled back.'),
  needed: z.int().describe('How many nodes it needed.'),
  found: z.int().describe('How many it got.'),
  failures: z.int().describe('How many of its launches have lately failed there.'),
  until: z.string().describe('When the zone may be tried again.'),
});

export type StoredGangBackoff = z.output<typeof gangBackoff>;

const spotWarning = z.object({
  instanceType: z.string().describe('The machine type.'),
  zone: z.string().describe("The provider's zone."),
  reason: z.enum(['Reclaimed', 'AtRisk']).describe('A machine was taken away, or may soon be.'),
  until: z.string().describe('Until then it counts as dearer, and consolidation moves no pod there.'),
});

export type SpotWarning = z.output<typeof spotWarning>;

const summary = z.object({
  paused: z.string().optional().describe('What is paused: `launches`, `removals` or `all`.'),
  outdated: z.string().optional().describe('How many of its nodes are outdated, as in `2/5`.'),
  replacing: z.int().optional().describe('How many of those are being replaced.'),
  heldBy: z.string().optional().describe('Why none of them is making progress, in one word.'),
  breakers: z.string().optional().describe('The kinds of breaker that have tripped.'),
  blockedDrains: z.int().optional().describe('How many of its drains are blocked.'),
});

export type PoolSummary = z.output<typeof summary>;

const status = z.object({
  conditions,
  nodes: z.int().optional().describe('Machines, including those that are booting or draining.'),
  replicas: z.int().optional().describe('With spec.replicas, the machines that are not being drained.'),
  readyReplicas: z.int().optional().describe('How many of those are up and Ready.'),
  resources: z.record(z.string(), z.string()).optional().describe('Their capacity.'),
  hourlyCost: z.string().optional().describe('Their cost, in dollars an hour.'),
  guessedPrices: z
    .int()
    .optional()
    .describe('How many have no known price, and so count in it with a high guess.'),
  summary: summary.optional().describe('What kubectl shows of pauses, rolls, breakers and drains.'),
  lastClaimNumber: z.int().optional().describe('The highest number given to a claim.'),
  backoffs: z.array(backoff).optional().describe('Shapes whose nodes keep failing.'),
  breakers: z
    .array(breaker)
    .optional()
    .describe('Failed launches, on whatever types. Five in a row stop more.'),
  gangSetbacks: z.array(gangBackoff).optional().describe('Zones that could not supply a whole gang.'),
  spotWarnings: z.array(spotWarning).optional().describe('Where the cloud is taking spot machines back.'),
});

const schema = z
  .object({
    metadata: metadata.extend({
      name: z.string().min(1).max(LONGEST_NAME, `must have at most ${LONGEST_NAME} characters`),
    }),
    spec: spec.describe('What to launch, and how much.'),
    status: status.optional().describe('What Updraft observed.'),
  })
  .describe('A NodePool says which nodes Updraft may launch, and within which limits.');

export type NodePool = z.output<typeof schema>;

/** A node that expired sooner would spend much of its life booting and draining. */
export const SHORTEST_LIFE = parseDuration('10m');

/** The schema allows this, so that a stored pool still opens. Its nodes get `SHORTEST_LIFE`. */
export function expiryProblem({ spec }: NodePool): string | undefined {
  const { expireAfter } = spec.template.spec;
  if (parseDuration(expireAfter) >= SHORTEST_LIFE) return undefined;
  return `spec.template.spec.expireAfter: at ${expireAfter}, nodes would be replaced about as fast as they boot. Write at least ${formatDuration(SHORTEST_LIFE)}, or Never.`;
}

/** Whether the pool keeps a number of nodes, and so neither grows for pods nor is consolidated. */
export function isFixed({ spec }: NodePool): boolean {
  return spec.replicas !== undefined;
}

/** How many nodes a fixed pool should have, which is never more than its `limits.nodes`. */
export function wantedNodes({ metadata, spec: { replicas, limits } }: NodePool): number | undefined {
  if (replicas === undefined || metadata.deletionTimestamp) return undefined;
  return Math.floor(Math.min(replicas, parseResources(limits).nodes ?? Infinity));
}

export function shrinksWhenEmpty(pool: NodePool): boolean {
  return !isFixed(pool) && removesEmptyNodes(pool.spec.disruption);
}

/** Names the fields that `replicas` overrules. The API server fills in defaults, so only other values show. */
export function fixedPoolWarnings(pool: NodePool): string[] {
  const { replicas, weight: ownWeight, disruption: own } = pool.spec;
  if (replicas === undefined) return [];
  const [usual, wanted] = [disruption.parse({}), wantedNodes(pool) ?? replicas];
  const unused = (['consolidationPolicy', 'consolidateAfter', 'evictionCost'] as const)
    .filter((field) => own[field] !== usual[field])
    .map(
      (field) => `spec.disruption.${field} has no effect, since a pool with replicas is not consolidated.`,
    );
  if (ownWeight)
    unused.push('spec.weight has no effect, since a pool with replicas launches no node for a pod.');
  if (wanted < replicas)
    unused.push(`spec.replicas is ${replicas}, but it keeps only ${wanted} nodes. Raise spec.limits.nodes.`);
  return unused.map((warning) => `pool ${pool.metadata.name}: ${warning}`);
}

export function unlimitedWarning({ metadata, spec }: NodePool): string | undefined {
  if (spec.replicas !== undefined) return undefined;
  if (Object.keys(spec.limits).length > 0 || spec.maxHourlyCost !== undefined) return undefined;
  return `pool ${metadata.name} has no limit, so one wrong replica count can buy any number of nodes. Set spec.limits or spec.maxHourlyCost.`;
}

export const NodePools = defineKind({
  kind: 'NodePool',
  plural: 'nodepools',
  schema,
  scalable: true,
  rules: [
    {
      rule: `!has(self.spec.replicas) || self.spec.template.spec.nodeClassRef.kind != '${ClusterApiGroupNodeClasses.kind}'`,
      message: GROUPS_ARE_NOT_FIXED,
    },
    // Otherwise `kubectl scale` on the wrong pool would drain it.
    {
      rule: 'has(oldSelf.spec.replicas) || !has(self.spec.replicas) || !has(oldSelf.status) || !has(oldSelf.status.nodes) || self.spec.replicas >= oldSelf.status.nodes',
      message:
        'this pool follows demand, and has more nodes than these replicas. To fix its size, first set replicas to its status.nodes, and then scale it down',
    },
  ],
  columns: [
    { name: 'NodeClass', jsonPath: '.spec.template.spec.nodeClassRef.name' },
    { name: 'Nodes', jsonPath: '.status.nodes', type: 'integer' },
    { name: 'Replicas', jsonPath: '.spec.replicas', type: 'integer' },
    { name: 'Hourly', jsonPath: '.status.hourlyCost' },
    { name: 'Paused', jsonPath: '.status.summary.paused' },
    { name: 'Outdated', jsonPath: '.status.summary.outdated' },
    { name: 'Replacing', jsonPath: '.status.summary.replacing', type: 'integer' },
    { name: 'Held-By', jsonPath: '.status.summary.heldBy' },
    { name: 'Breaker', jsonPath: '.status.summary.breakers' },
    { name: 'Blocked', jsonPath: '.status.summary.blockedDrains', type: 'integer' },
    { name: 'Guessed', jsonPath: '.status.guessedPrices', type: 'integer', wide: true },
    { name: 'Weight', jsonPath: '.spec.weight', type: 'integer', wide: true },
  ],
});
