// The kinds of Dynamic Resource Allocation, as resource.k8s.io/v1 has them, in the fields that a plan depends on.
import { z } from 'zod';
import { checked, quantityProblem } from '../api/fields.ts';
import { coreNodeSelector, quantities, text, tolerations } from '../api/pod-schema.ts';
import { coreMetadata } from './core-schemas.ts';

const name = z.string().min(1);
const selectors = z.array(z.strictObject({ cel: z.strictObject({ expression: name }) })).optional();

export const deviceClass = z.object({
  metadata: coreMetadata,
  spec: z.object({ selectors, extendedResourceName: text }).prefault({}),
});

const asked = {
  deviceClassName: name,
  selectors,
  allocationMode: z.enum(['ExactCount', 'All']).optional(),
  count: z.int().min(1).optional(),
  tolerations,
  capacity: z.object({ requests: quantities }).optional(),
};

const request = checked(
  z.object({
    name,
    exactly: z.object({ ...asked, adminAccess: z.boolean().optional() }).optional(),
    firstAvailable: z
      .array(z.object({ name, ...asked }))
      .min(1)
      .optional(),
  }),
  ({ exactly, firstAvailable }) =>
    Boolean(exactly) === Boolean(firstAvailable)
      ? 'needs one of exactly and firstAvailable. In resource.k8s.io/v1, deviceClassName goes under exactly'
      : undefined,
);

const constraint = z.object({
  requests: z.array(name).optional(),
  matchAttribute: text,
  distinctAttribute: text,
});

const claimSpec = z.object({
  devices: z
    .strictObject({
      requests: z.array(request).optional(),
      constraints: z.array(constraint).optional(),
      config: z.array(z.object({})).optional(),
    })
    .optional(),
});

export const resourceClaimTemplate = z.object({
  metadata: coreMetadata,
  spec: z.object({ spec: claimSpec }),
});

const result = z.object({
  request: z.string().default(''),
  driver: name,
  pool: name,
  device: name,
  adminAccess: z.boolean().optional(),
});

const consumer = z.object({ name: z.string().default(''), resource: z.string().default(''), uid: name });

export const resourceClaim = z.object({
  metadata: coreMetadata,
  spec: claimSpec,
  status: z
    .object({
      allocation: z
        .object({
          devices: z.object({ results: z.array(result).optional() }).optional(),
          nodeSelector: coreNodeSelector,
        })
        .optional(),
      reservedFor: z.array(consumer).optional(),
    })
    .optional(),
});

const attribute = z.strictObject({
  int: z.number().refine(Number.isInteger, 'must be a whole number').optional(),
  bool: z.boolean().optional(),
  string: text,
  version: text,
});

const device = z.object({
  name,
  attributes: z.record(z.string(), attribute).optional(),
  capacity: z.record(z.string(), z.object({ value: checked(z.string(), quantityProblem) })).optional(),
  taints: z.array(z.object({ key: name, value: text, effect: name })).optional(),
  consumesCounters: z.array(z.object({ counterSet: name, counters: z.object({}).default({}) })).optional(),
  allowMultipleAllocations: z.boolean().optional(),
  basic: z.never('is from resource.k8s.io/v1beta1: move its fields up one level').optional(),
});

export const resourceSlice = z.object({
  metadata: coreMetadata,
  spec: z.object({
    driver: name,
    nodeName: text,
    pool: z.object({ name, generation: z.int().default(0), resourceSliceCount: z.int().min(1).default(1) }),
    devices: z.array(device).optional(),
  }),
});
