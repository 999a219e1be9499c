// What an autoscaler makes of a workload's replicas before any metric is known.
import { z } from 'zod';
import { coreMetadata } from './core-schemas.ts';

const count = z.int().min(0, 'must not be negative');

export interface Autoscaler {
  readonly metadata: { readonly name: string; readonly namespace: string };
  readonly target: { readonly kind: string; readonly name: string };
  readonly scale: (replicas: number) => number;
}

const within = (least: number, most: number, replicas: number): number =>
  Math.max(least, Math.min(replicas, most));

export const horizontalPodAutoscaler = z
  .object({
    metadata: coreMetadata,
    spec: z.object({
      scaleTargetRef: z.object({ kind: z.string(), name: z.string() }),
      minReplicas: count.default(1),
      maxReplicas: count,
    }),
  })
  .transform(({ metadata, spec }): Autoscaler => ({
    metadata,
    target: spec.scaleTargetRef,
    // As in Kubernetes, a workload at zero stays there.
    scale: (replicas) => replicas && within(spec.minReplicas, spec.maxReplicas, replicas),
  }));

const PAUSED = 'autoscaling.keda.sh/paused';
const PAUSED_REPLICAS = 'autoscaling.keda.sh/paused-replicas';

/** KEDA's, with the defaults of https://keda.sh/docs/latest/reference/scaledobject-spec. */
export const scaledObject = z
  .object({
    metadata: z.object({
      name: z.string(),
      namespace: z.string().default('default'),
      annotations: z
        .object({ [PAUSED]: z.boolean(), [PAUSED_REPLICAS]: count })
        .partial()
        .optional(),
    }),
    spec: z.object({
      scaleTargetRef: z.object({ kind: z.string().default('Deployment'), name: z.string() }),
      idleReplicaCount: count.optional(),
      minReplicaCount: count.default(0),
      maxReplicaCount: count.default(100),
    }),
  })
  .transform(({ metadata, spec }): Autoscaler => ({
    metadata,
    target: spec.scaleTargetRef,
    scale(replicas) {
      const { [PAUSED]: isPaused, [PAUSED_REPLICAS]: pausedAt } = metadata.annotations ?? {};
      if (isPaused || pausedAt !== undefined) return pausedAt ?? replicas;
      return replicas === spec.idleReplicaCount
        ? replicas
        : within(spec.minReplicaCount, spec.maxReplicaCount, replicas);
    },
  }));

export type Scale = (kind: string, ref: Autoscaler['metadata'], replicas: number) => number;

/** Gives the replicas that an object would have. A ScaledObject rules over the autoscaler that KEDA makes for it. */
export function autoscaling(autoscalers: readonly (Autoscaler & { readonly kind: string })[]): Scale {
  const idOf = (kind: string, namespace: string, name: string): string =>
    `${kind.toLowerCase()}/${namespace}/${name}`;
  const byTarget = new Map(
    autoscalers
      .toSorted((a, b) => Number(a.kind === 'ScaledObject') - Number(b.kind === 'ScaledObject'))
      .map((each) => [idOf(each.target.kind, each.metadata.namespace, each.target.name), each]),
  );
  return (kind, { namespace, name }, replicas) =>
    byTarget.get(idOf(kind, namespace, name))?.scale(replicas) ?? replicas;
}
