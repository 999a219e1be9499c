import { z } from 'zod';
import { Balloons, roomTemplate, USED_POD_FIELDS } from '../../api/balloon.ts';
import { quantity } from '../../api/fields.ts';
import { balloon } from '../balloons.ts';
import { conform } from '../conform.ts';
import { fieldAt, isMapping } from '../document.ts';
import type { RawObject } from '../objects.ts';
import { podRequests } from '../../model/pod-requests.ts';
import { parseResources, pickResources, timesFitting } from '../../model/resources.ts';
import { plain, type Draft, type Imported } from './draft.ts';
import { translatePlacement } from './requirements.ts';

const bufferSpec = z.object({
  podTemplateRef: z.object({ name: z.string() }).optional(),
  scalableRef: z.object({ kind: z.string(), name: z.string() }).optional(),
  replicas: z.int().optional(),
  percentage: z.int().optional(),
  limits: z.record(z.string(), quantity).optional(),
});

const CONTAINER_FIELDS = ['containers', 'initContainers'];

const namespaceOf = ({ value }: RawObject): unknown => fieldAt(value, 'metadata', 'namespace') ?? 'default';

/** Only what a balloon uses, so that no environment variable of the workload is copied. */
function roomOf(podSpec: unknown): Record<string, unknown> {
  const used = Object.entries(isMapping(podSpec) ? podSpec : {}).filter(([field]) =>
    USED_POD_FIELDS.includes(field),
  );
  const slim = (container: unknown): unknown =>
    Object.fromEntries(
      ['name', 'resources', 'restartPolicy'].map((field) => [field, fieldAt(container, field)]),
    );
  const spec = used.map(
    ([field, value]) =>
      [field, CONTAINER_FIELDS.includes(field) && Array.isArray(value) ? value.map(slim) : value] as const,
  );
  return { spec: Object.fromEntries(spec) };
}

/** A CapacityBuffer is spare room whatever runs, which is a Spare Balloon. Its template must be in the input too. */
export function importBuffer(draft: Draft, buffer: RawObject, all: readonly RawObject[]): Imported {
  const needs = (field: string, message: string): Imported => (
    draft.remark('needs', field ? [field] : [], message),
    draft.giveUp()
  );
  const read = conform(bufferSpec, draft.spec);
  if (read.kind === 'invalid')
    return needs(String(read.faults[0]?.path[0] ?? ''), read.faults[0]?.message ?? '');
  const { podTemplateRef, scalableRef, replicas, percentage, limits } = read.value;
  const ref = podTemplateRef ? { ...podTemplateRef, kind: 'PodTemplate' } : scalableRef;
  const refField = podTemplateRef ? 'podTemplateRef' : 'scalableRef';
  const target = all.find(
    (each) =>
      each.kind === ref?.kind &&
      fieldAt(each.value, 'metadata', 'name') === ref.name &&
      namespaceOf(each) === namespaceOf(buffer),
  );
  if (!ref || !target)
    return needs(
      refField,
      ref ? `${ref.kind} ${ref.name} is not in the input: add it with -f` : 'is missing',
    );

  const source = plain(target.value);
  const template = roomOf(fieldAt(podTemplateRef ? source : fieldAt(source, 'spec'), 'template', 'spec'));
  const [twinless] = translatePlacement(fieldAt(template, 'spec'));
  if (twinless)
    return needs(refField, `its pod template selects by ${twinless}, which no node of Updraft's has`);
  const room = conform(roomTemplate, template);
  if (room.kind === 'invalid') return needs(refField, `its pod template ${room.faults[0]?.message}`);

  const sizes = replicas === undefined ? [] : [replicas];
  if (percentage !== undefined && !podTemplateRef) {
    sizes.push(Math.ceil((Number(fieldAt(source, 'spec', 'replicas') ?? 1) * percentage) / 100));
  }
  // Karpenter's controller takes the larger of the two, though its CRD's description says the smaller.
  const counts = sizes.length > 0 ? [Math.max(...sizes)] : [];
  if (limits) {
    const most = parseResources(limits);
    counts.push(
      timesFitting(
        pickResources(podRequests(room.value.spec), (name) => name in most),
        most,
      ),
    );
  }
  const count = Math.min(...counts);
  if (count === Infinity) return needs('replicas', 'nothing says how much room to hold');
  for (const field of ['percentage', 'limits'])
    draft.drop([field], `a Balloon has a fixed count, worked out here as ${count}`);
  if (scalableRef)
    draft.remark('note', [refField], 'its pod template is copied, and later changes to it are not followed');
  for (const field of ['podTemplateRef', 'scalableRef']) draft.take(field);
  Object.assign(draft.spec, { mode: 'Spare', replicas: count, template });
  return draft.finish({ ...Balloons, schema: balloon });
}
