// The autoscalers' common kind for spare room. Updraft neither installs nor needs its CRD.
import { z } from 'zod';
import { conditions } from './conditions.ts';
import { metadata, quantity } from './fields.ts';
import type { Kind } from './kind.ts';

const BUFFER_GROUP = 'autoscaling.x-k8s.io';

/** The one strategy that Updraft serves. Any other is some other controller's. */
export const ACTIVE_CAPACITY = 'buffer.x-k8s.io/active-capacity';

const count = z.int().min(0).optional();
const name = z.string().regex(/^[a-z0-9][-a-z0-9.]*$/, 'is not the name of an object');

export const bufferSpec = z.object({
  provisioningStrategy: z.string().default(ACTIVE_CAPACITY),
  podTemplateRef: z.object({ name }).optional(),
  scalableRef: z.object({ apiGroup: z.string().optional(), kind: z.string(), name }).optional(),
  replicas: count,
  percentage: count,
  limits: z.record(z.string(), quantity).optional(),
});
export type BufferSpec = z.output<typeof bufferSpec>;

const status = z.object({
  replicas: z.int().optional(),
  provisioningStrategy: z.string().optional(),
  podTemplateRef: z.object({ name: z.string() }).optional(),
  podTemplateGeneration: z.number().optional(),
  conditions,
});

const schema = z.object({ metadata, spec: bufferSpec, status: status.optional() });
export type CapacityBuffer = z.output<typeof schema>;

export const CapacityBuffers: Kind<CapacityBuffer> = {
  apiVersion: `${BUFFER_GROUP}/v1beta1`,
  kind: 'CapacityBuffer',
  plural: 'capacitybuffers',
  namespaced: true,
  schema,
  columns: [],
};
