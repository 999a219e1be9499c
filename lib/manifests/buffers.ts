import { z } from 'zod';
import {
  bufferBalloon,
  HELD_BY_BALLOON,
  targetRefOf,
  unknownStrategy,
  type BufferTarget,
  type Unserved,
} from '../admission/buffer-balloon.ts';
import { Balloons } from '../api/balloon.ts';
import { bufferSpec } from '../api/capacity-buffer.ts';
import { podTemplate } from '../api/pod-schema.ts';
import { autoscaling } from './autoscalers.ts';
import type { InputBalloon } from './balloons.ts';
import { warnOfUnknownFields } from './check-object.ts';
import { tidied } from './conform.ts';
import { coreMetadata } from './core-schemas.ts';
import { fieldAt } from './document.ts';
import type { Located, Manifests } from './manifests.ts';
import type { Warn } from './problems.ts';

export const buffer = z.object({ metadata: coreMetadata, spec: bufferSpec });
export type InputBuffer = z.output<typeof buffer>;

/** The Balloons that the input's CapacityBuffers stand for. */
export function bufferBalloons(
  { buffers, balloons, workloads, autoscalers, others }: Manifests,
  warn: Warn,
): Located<InputBalloon>[] {
  if (buffers.length === 0) return [];
  const scale = autoscaling(autoscalers);
  const targets = new Map<string, BufferTarget>();
  for (const { kind, metadata, template, count } of workloads)
    targets.set(`${kind}/${metadata.namespace}/${metadata.name}`, {
      template,
      replicas: scale(kind, metadata, count),
    });
  for (const raw of others.filter(({ kind }) => kind === 'PodTemplate')) {
    const { data: metadata } = coreMetadata.safeParse(tidied(coreMetadata, raw.value.metadata));
    warnOfUnknownFields(raw, warn);
    const template = tidied(podTemplate, fieldAt(raw.value, 'template'));
    targets.set(`PodTemplate/${metadata?.namespace}/${metadata?.name}`, { template });
  }
  const held = new Set(balloons.map(({ metadata }) => `${metadata.namespace}/${metadata.name}`));

  return buffers.flatMap(({ metadata, spec, origin }) => {
    const leftOut = ({ message }: Pick<Unserved, 'message'>): [] => {
      warn(() => origin.remark([], `is left out: ${message}`));
      return [];
    };
    if (metadata.deletionTimestamp) return [];
    if (held.has(`${metadata.namespace}/${metadata.name}`)) return leftOut(HELD_BY_BALLOON);
    const ref = unknownStrategy(spec) ?? targetRefOf(spec);
    if ('reason' in ref) return leftOut(ref);
    const target = targets.get(`${ref.kind}/${metadata.namespace}/${ref.name}`);
    if (!target) return leftOut({ message: `${ref.kind} ${ref.name} is not in the input: add it with -f` });
    const { name, namespace, uid } = metadata;
    const balloon = bufferBalloon({ metadata: { name, namespace, uid }, spec }, target);
    if ('reason' in balloon) return leftOut(balloon);
    return {
      kind: Balloons.kind,
      origin,
      metadata: { name: balloon.metadata.name, namespace, uid },
      spec: balloon.spec,
    };
  });
}
