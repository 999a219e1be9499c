// What is said of an object whose kind is not read.
import { KINDS } from '../api/kinds.ts';
import { GROUP } from '../model/labels.ts';
import { nearest } from '../model/messages.ts';
import { fieldAt, isMapping, listOf } from './document.ts';
import type { RawObject } from './objects.ts';
import { InputError, type Warn } from './problems.ts';

export interface ReadKind {
  readonly kind: string;
  readonly groups: readonly string[];
  /** It is another project's, whose other kinds Updraft does not know. So a near miss may be one of those. */
  readonly isForeign?: boolean;
}

const isContainer = (value: unknown): boolean =>
  Boolean(fieldAt(value, 'image') ?? fieldAt(value, 'resources'));

/** Whether an object of any kind holds a pod's spec, at whatever depth. */
function holdsPodSpec(value: unknown): boolean {
  if (Array.isArray(value)) return value.some(holdsPodSpec);
  if (!isMapping(value)) return false;
  if (listOf(value.containers).some(isContainer) || fieldAt(value, 'template', 'spec', 'containers'))
    return true;
  return Object.values(value).some(holdsPodSpec);
}

function warnOfLoss(
  { kind, group = '', value, origin }: RawObject,
  read: readonly ReadKind[],
  warn: Warn,
): void {
  // A PodTemplate runs nothing, and counts through the objects that name it.
  if (kind === 'PodTemplate') return;
  const near = read.find(({ isForeign, kind: other, groups }) => {
    if (!isForeign) return false;
    return other === kind ? nearest(group, groups) : groups.includes(group) && nearest(kind, [other]);
  });
  const hint = near ? `. Did you mean ${near.kind} of ${near.groups[0]}?` : '';
  // A TrainJob's template is in the runtime that it names.
  if (kind === 'TrainJob' || holdsPodSpec(value))
    warn(() =>
      origin.remark([], `is not a kind of workload that Updraft reads, so its pods are not planned${hint}`),
    );
  else if (near) warn(() => origin.remark([], `is skipped${hint}`));
}

/** An unrelated object is passed over in silence, unless it looks as if it was meant to count. */
export function passOver(raw: RawObject, read: readonly ReadKind[], warn: Warn): void {
  const { kind, group, origin } = raw;
  const known = read.filter(({ isForeign }) => !isForeign);
  if (group === GROUP && KINDS.some((ours) => ours.kind === kind)) return;
  const inGroup = known.filter(({ groups }) => group === undefined || groups.includes(group));
  const meant = nearest(
    kind,
    inGroup.map((each) => each.kind),
  );
  if (group === GROUP || (meant && group !== undefined)) {
    const hint = meant
      ? `Did you mean ${meant}?`
      : `Use one of ${inGroup.map((each) => each.kind).join(', ')}.`;
    throw new InputError(origin.remark(['kind'], `is not a known kind. ${hint}`));
  }
  const groups = known.find((each) => each.kind === kind)?.groups;
  const isSlip = groups && (inGroup.length > 0 || nearest(group ?? '', groups) !== undefined);
  if (isSlip) {
    const version = groups[0] ? `${groups[0]}/v1` : 'v1';
    throw new InputError(origin.remark(['apiVersion'], `has no such kind: write ${version}`));
  }
  if (meant) warn(() => origin.remark(['kind'], `is skipped. Did you mean ${meant}?`));
  else warnOfLoss(raw, read, warn);
}
