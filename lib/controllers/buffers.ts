import { z } from 'zod';
import { balloonPod, balloonRecord, type BalloonPodOptions } from '../admission/balloon-pod.ts';
import {
  bufferBalloon,
  HELD_BY_BALLOON,
  targetRefOf,
  unknownStrategy,
  type BufferBalloon,
  type TargetRef,
  type Unserved,
} from '../admission/buffer-balloon.ts';
import { CapacityBuffers, type CapacityBuffer } from '../api/capacity-buffer.ts';
import { balloonProgress } from '../decisions/balloons.ts';
import { bufferReport, unservedReport, whyOutOfScope } from '../decisions/buffers.ts';
import { specChanged, type Checked } from '../fleet/checked.ts';
import type { BalloonState } from '../fleet/fleet.ts';
import { BUFFER_TARGETS } from '../kube/buffer-targets.ts';
import { keyOf } from '../kube/resource-type.ts';
import type { Scope } from '../model/pod-record.ts';
import type { Controller, Requeue } from './controller.ts';
import { Placeholders, SETTLE, STATUS_SETTLE, type Keeping } from './placeholders.ts';
import type { Uses } from './services.ts';

const count = z.int().optional();
const target = z.object({
  metadata: z.object({ generation: count }),
  template: z.unknown().optional(),
  spec: z.object({ template: z.unknown().optional(), replicas: count, parallelism: count }).optional(),
});

type Resolved = { readonly balloon: BufferBalloon; readonly generation: number | undefined } | Unserved;

const NO_POOL: Unserved = { reason: 'NoNodePool', message: 'there is no NodePool to keep the room in' };

/** Serves each CapacityBuffer as a Spare Balloon. Keys are `namespace/name`. */
export function buffers(
  deps: Keeping & Uses<'events'>,
  scope: Scope,
  options?: BalloonPodOptions,
): Controller {
  const { client, clock, cluster, events, executor } = deps;
  const { caches } = cluster;
  const placeholders = new Placeholders(deps, CapacityBuffers, caches.buffers);
  // Keeping every workload's template would cost all clusters memory, so a target is read when it or its buffer changes.
  const known = new Map<string, { readonly target: string; resolved?: Resolved }>();

  async function read(buffer: CapacityBuffer, { kind, name }: TargetRef): Promise<Resolved> {
    const found = await client.get<unknown>(BUFFER_TARGETS[kind], {
      name,
      namespace: buffer.metadata.namespace,
    });
    if (!found) {
      const reason = kind === 'PodTemplate' ? 'PodTemplateNotFound' : 'ScalableRefNotFound';
      return { reason, message: `there is no ${kind} ${name} in its namespace` };
    }
    const { metadata, template, spec } = target.parse(found);
    const replicas = spec && (spec.replicas ?? spec.parallelism ?? 1);
    const balloon = bufferBalloon(buffer, { template: template ?? spec?.template, replicas });
    return 'reason' in balloon ? balloon : { balloon, generation: metadata.generation };
  }

  async function resolve(key: string, buffer: CapacityBuffer): Promise<Resolved> {
    const ref = targetRefOf(buffer.spec);
    if ('reason' in ref) return ref;
    const entry = known.get(key) ?? { target: `${ref.kind}/${buffer.metadata.namespace}/${ref.name}` };
    // The entry is stored before the read, so that a change meanwhile discards it.
    known.set(key, entry);
    return (entry.resolved ??= await read(buffer, ref));
  }

  /** Removes a buffer's placeholders, and returns whether it had any. */
  async function deflate({ metadata }: Checked<CapacityBuffer>): Promise<boolean> {
    const pods = cluster.balloons.podsOf(metadata.uid ?? '').filter(({ deletedAt }) => !deletedAt);
    await placeholders.remove(pods);
    return pods.length > 0;
  }

  /** The status is another controller's to write, but for taking back what Updraft has said there. */
  async function leave(stored: Checked<CapacityBuffer>, why: Unserved): Promise<void> {
    if (await deflate(stored)) await placeholders.publish(stored, unservedReport(why));
  }

  async function serve(
    key: string,
    stored: Checked<CapacityBuffer>,
    sharesStatus: boolean,
  ): Promise<Requeue> {
    const { valid, problem = '', metadata } = stored;
    const { name, namespace, uid = '' } = metadata;
    const foreign = valid && unknownStrategy(valid.spec);
    if (foreign) return leave(stored, foreign);
    const resolved = valid ? await resolve(key, valid) : { reason: 'ResolutionFailed', message: problem };
    const tell = (why: Unserved): void => {
      const { apiVersion, kind } = CapacityBuffers;
      events.record({ apiVersion, kind, name, namespace, uid }, { type: 'Normal', ...why });
    };
    const outside = whyOutOfScope(
      'balloon' in resolved ? resolved.balloon : undefined,
      scope,
      cluster.otherAutoscaler,
    );
    if (outside) {
      tell(outside);
      return leave(stored, outside);
    }
    async function refuse(why: Unserved): Promise<void> {
      await deflate(stored);
      if (sharesStatus) tell(why);
      else await placeholders.publish(stored, unservedReport(why));
    }
    if (caches.balloons.get(key)) return refuse(HELD_BY_BALLOON);
    if ('reason' in resolved) return refuse(resolved);
    if (caches.pools.size === 0) return refuse(NO_POOL);

    const balloon = balloonRecord(resolved.balloon);
    const state = (): BalloonState => ({
      balloon,
      pods: cluster.balloons.podsOf(uid),
      matching: [],
      reserved: new Map(),
    });
    const pod = balloonPod(resolved.balloon, options);
    const { requeue, memory, refusal } = await placeholders.keep(
      key,
      await executor.snapshot(),
      state(),
      pod,
    );
    if (sharesStatus || !valid) return requeue;
    const progress = balloonProgress(await executor.snapshot(), state(), memory, refusal);
    const size = { replicas: balloon.replicas, generation: resolved.generation };
    await placeholders.publish(stored, bufferReport(valid.spec, size, progress));
    return requeue;
  }

  return {
    name: 'capacity-buffers',
    async reconcile(key) {
      const stored = caches.buffers.get(key);
      if (!stored) return placeholders.removeOrphans(key);
      if (stored.metadata.deletionTimestamp) return;
      // Two writers of one status would wake each other without end.
      const other = cluster.otherAutoscaler;
      const requeue = await serve(key, stored, other !== undefined);
      return requeue ?? (other && { after: other.aliveUntil - clock.now() });
    },
    watch(enqueue) {
      const targetChanged =
        (kind: string) =>
        (now?: { readonly id: string }, before?: { readonly id: string }): void => {
          for (const [key, entry] of known) {
            if (entry.target !== `${kind}/${(now ?? before)?.id}`) continue;
            known.delete(key);
            enqueue(key, STATUS_SETTLE);
          }
        };
      return [
        caches.buffers.onChange((now, before) => {
          if (before && specChanged(now, before)) known.delete(keyOf(before.metadata));
        }),
        ...placeholders.watch(enqueue),
        caches.podTemplates.onChange(targetChanged('PodTemplate')),
        ...[...caches.bursts].map(([kind, cache]) => cache.onChange(targetChanged(kind))),
        caches.deployments.onChange((now, before) => {
          const changed = now ?? before;
          if (changed && known.size > 0) targetChanged('Deployment')({ id: keyOf(changed) });
        }),
        caches.balloons.onChange((now, before) => {
          if (!now || !before) placeholders.enqueueAll(enqueue, SETTLE);
        }),
        ...caches.otherAutoscalers.map((cache) =>
          cache.onChange((now, before) => {
            if (now?.aliveUntil !== before?.aliveUntil) placeholders.enqueueAll(enqueue, SETTLE);
          }),
        ),
      ];
    },
  };
}
