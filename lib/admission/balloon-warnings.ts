import { z } from 'zod';
import { Balloons, USED_POD_FIELDS } from '../api/balloon.ts';
import { someOf } from '../model/messages.ts';
import { BALLOON_LABEL, balloonRecord } from './balloon-pod.ts';
import { Feasibility } from './feasibility.ts';
import type { AdmissionView } from './view.ts';

const containers = z.array(z.looseObject({})).nullish();
const asWritten = z.object({
  spec: z.object({
    template: z.looseObject({ spec: z.looseObject({ containers, initContainers: containers }) }),
  }),
});

const USED_CONTAINER_FIELDS = ['name', 'resources', 'restartPolicy'];

function ignoredFields(object: unknown): string[] {
  const { template } = asWritten.parse(object).spec;
  const others = (fields: object, used: readonly string[], prefix: string): string[] =>
    Object.keys(fields).flatMap((key) => (used.includes(key) ? [] : prefix + key));
  const inContainers = (['containers', 'initContainers'] as const).flatMap((list) =>
    (template.spec[list] ?? []).flatMap((each) => others(each, USED_CONTAINER_FIELDS, `spec.${list}[].`)),
  );
  return [
    ...others(template, ['spec'], ''),
    ...others(template.spec, USED_POD_FIELDS, 'spec.'),
    ...new Set(inContainers),
  ];
}

/** Returns the warnings for a Balloon. `object` must be a valid Balloon, as the user wrote it. */
export function balloonWarnings(object: unknown, view: AdmissionView): string[] {
  const balloon = Balloons.schema.parse(object);
  const { mode, selector, exclusive } = balloon.spec;
  const { shape } = balloonRecord(balloon);
  const ignored = ignoredFields(object);
  const feasibility = new Feasibility(view);
  const [obstacle, ...more] = feasibility.obstacles(shape);
  const spreadsOthers = shape.spread.some((each) => !each.selector.some(({ key }) => key === BALLOON_LABEL));
  return [
    ignored.length > 0 &&
      `spec.template: only resources, claims, nodeSelector, affinity, tolerations and spread are used. Ignored: ${someOf(ignored)}.`,
    !selector && exclusive && 'spec.selector is missing, so no pod may use this exclusive room.',
    !selector && mode === 'Floor' && 'spec.selector is missing, so this Floor behaves as a Spare.',
    balloon.spec.template.spec.resourceClaims?.some((each) => each.resourceClaimName) &&
      'spec.template: a resourceClaimName is ignored, since a balloon would pin that claim to its node. Name a template.',
    spreadsOthers &&
      `spec.template: to spread the balloons themselves, select the label ${BALLOON_LABEL}: ${balloon.metadata.name}.`,
    obstacle && `No node and no pool could ever run the pods of this Balloon: ${obstacle}`,
    ...more,
    ...feasibility.deviceWarnings(shape),
  ].filter((line) => typeof line === 'string');
}
