import { z } from 'zod';
import { parseDuration } from '../model/duration.ts';
import { podRequests } from '../model/pod-requests.ts';
import { conditions } from './conditions.ts';
import { checked, duration, metadata, UNTYPED } from './fields.ts';
import { defineKind } from './kind.ts';
import { labelValueField, labelValueProblem } from './label-fields.ts';
import { labels, podSpec } from './pod-schema.ts';
import { windowFields, windowProblem } from './window-fields.ts';

export const MOST_BALLOONS = 5000;

const usedFields = podSpec.pick({
  containers: true,
  initContainers: true,
  resources: true,
  nodeSelector: true,
  affinity: true,
  tolerations: true,
  topologySpreadConstraints: true,
  resourceClaims: true,
});

export const USED_POD_FIELDS = Object.keys(usedFields.shape);

export const roomTemplate = z.object({
  spec: checked(usedFields, (spec) =>
    Object.keys(podRequests(spec)).some((name) => name !== 'pods')
      ? undefined
      : 'requests nothing, so it would hold no room: give a container resources.requests or resources.limits',
  ),
});

/** Does what the API server does to a pod, and not to a custom resource: drops nulls, and makes quantities text. */
export function normalized(template: unknown): unknown {
  return JSON.parse(JSON.stringify(template), (key, value: unknown) => {
    if (value === null) return undefined;
    if ((key !== 'limits' && key !== 'requests') || typeof value !== 'object') return value;
    return Object.fromEntries(
      Object.entries(value).map(([name, amount]) => [
        name,
        typeof amount === 'number' ? String(amount) : amount,
      ]),
    );
  });
}

const expression = checked(
  z.strictObject({
    key: z.string().min(1).describe('A pod label.'),
    operator: z.enum(['In', 'NotIn', 'Exists', 'DoesNotExist']).describe('How it relates to the values.'),
    values: z.array(labelValueField).default([]).describe('None for Exists and DoesNotExist.'),
  }),
  ({ operator, values }) => {
    const takesValues = operator === 'In' || operator === 'NotIn';
    if (takesValues === values.length > 0) return undefined;
    return takesValues ? `${operator} needs at least one value` : `${operator} takes no values: remove them`;
  },
);

export const balloonSpec = z.strictObject({
  mode: z
    .enum(['Floor', 'Spare'])
    .default('Floor')
    .describe('Floor counts the room that matching pods take towards `replicas`. Spare does not.'),
  replicas: z.int().min(0).max(MOST_BALLOONS).default(1).describe('How many times the room is held.'),
  selector: z
    .strictObject({
      matchLabels: labels.describe('Labels that must be equal.'),
      matchExpressions: z.array(expression).optional().describe('Requirements that must all hold.'),
    })
    .optional()
    .describe('The pods of this namespace that the room is held for. None, if it is left out.'),
  exclusive: z.boolean().default(false).describe('Keeps other pods out of the room.'),
  ...windowFields.shape,
  template: z
    .object({})
    .loose()
    .meta({
      [UNTYPED]: true,
      description:
        'A pod template. Only resources, resourceClaims, nodeSelector, affinity, tolerations and spread are used.',
    })
    .transform(normalized)
    .pipe(roomTemplate),
});

export function balloonWindowProblem(spec: z.output<typeof windowFields>): string | undefined {
  const isEmpty = spec.duration !== undefined && parseDuration(spec.duration) === 0;
  return windowProblem(spec) ?? (isEmpty ? 'duration must be more than 0, as in 10h' : undefined);
}

const count = (description: string): z.ZodOptional<z.ZodInt> => z.int().optional().describe(description);

const status = z.object({
  replicas: count('Ready, displaced and pending together.'),
  ready: count('Balloon pods that hold room on a Ready node.'),
  displaced: count('Balloons of a Floor whose room matching pods have taken.'),
  pending: count('Balloon pods that wait for a node.'),
  hourlyCost: z.string().optional().describe("The balloon pods' share of their nodes' prices, in dollars."),
  nextWindow: z.string().optional().describe('When the schedule next opens a window.'),
  bootTime: duration.optional().describe('How long its nodes took to come up, if it has a schedule.'),
  conditions,
});

const schema = z
  .object({
    metadata: checked(metadata, ({ name }) => labelValueProblem(name)),
    spec: checked(balloonSpec, balloonWindowProblem).describe('The room to hold.'),
    status: status.optional().describe('What Updraft observed.'),
  })
  .describe('A Balloon keeps nodes up with placeholder pods, which give way to real work.');

export type Balloon = z.output<typeof schema>;

export const Balloons = defineKind({
  kind: 'Balloon',
  plural: 'balloons',
  namespaced: true,
  scalable: true,
  schema,
  columns: [
    { name: 'Mode', jsonPath: '.spec.mode' },
    { name: 'Replicas', jsonPath: '.spec.replicas', type: 'integer' },
    { name: 'Holding', jsonPath: '.status.ready', type: 'integer' },
    { name: 'Displaced', jsonPath: '.status.displaced', type: 'integer' },
    { name: 'Pending', jsonPath: '.status.pending', type: 'integer' },
    { name: 'Hourly', jsonPath: '.status.hourlyCost' },
    { name: 'Next window', jsonPath: '.status.nextWindow' },
  ],
});
