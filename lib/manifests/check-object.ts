// Checks one object of a file: what a plan reads against its schema, and every other field against Kubernetes' models.
import type { z } from 'zod';
import { formatPath } from '../api/fields.ts';
import { conform, type FieldProblem } from './conform.ts';
import { fieldAt, type FieldPath } from './document.ts';
import { FIELDS_VERSION } from './kubernetes-fields.ts';
import type { RawObject } from './objects.ts';
import { InputError, MOST_PROBLEMS, type Warn } from './problems.ts';
import { modelOfKind, unknownFields, type UnknownField } from './unknown-fields.ts';

/** Other projects' objects are read in part, and these fields of theirs are not the slips that they look like. */
const UNREAD_FIELDS: readonly PropertyKey[] = ['labels', 'annotations', 'maxReplicas', 'suspend'];

const isWithin = (path: FieldPath, outer: FieldPath): boolean =>
  outer.every((step, depth) => step === path[depth]);

function advice({ name, place }: UnknownField): string | undefined {
  if (name) return place ? `Did you mean ${place}?` : `Did you mean ${name}?`;
  return place && `It belongs at ${place}`;
}

function doubtOf(field: UnknownField): string | undefined {
  if (field.form) return `must be a ${field.form}, so the API server would refuse it`;
  if (field.isEntry) return `is read as a plain key here. The field of that name belongs at ${field.place}`;
  const hint = advice(field);
  return hint && `is ignored${field.name ? '' : ' here'}. ${hint}`;
}

/** Kubernetes' own groups have no dot, or end in k8s.io. Volcano's Job is not a V1Job. */
function modelOf({ kind, group = '', value }: RawObject): string | undefined {
  return /^\w*$|\.k8s\.io$/.test(group) ? modelOfKind(kind, value.apiVersion) : undefined;
}

/** Joins what the models say of an object to `guesses`, the doubts of a schema that knows only the fields that it reads. */
function doubtsOf(
  raw: RawObject,
  { unknown, checked }: ReturnType<typeof unknownFields>,
  guesses: readonly FieldProblem[],
): FieldProblem[] {
  // An object with a uid was taken by a cluster, which may be newer than the models.
  const isStored = Boolean(fieldAt(raw.value, 'metadata', 'uid'));
  const isWhole = modelOf(raw) !== undefined;
  const guessAt = new Map(isWhole ? [] : guesses.map(({ path, message }) => [formatPath(path), message]));
  const found = unknown.flatMap((field) => {
    const unheardOf = `is ignored, since Kubernetes ${FIELDS_VERSION} has no such field here`;
    const message =
      doubtOf(field) ?? guessAt.get(formatPath(field.path)) ?? (isStored ? undefined : unheardOf);
    return message ? { path: field.path, message } : [];
  });
  const told = new Set(found.map(({ path }) => formatPath(path)));
  // Only a schema knows the keys of the annotations that Updraft reads.
  const rest = guesses.filter(({ path }) =>
    path.at(-2) === 'annotations'
      ? !told.has(formatPath(path))
      : !checked.some((outer) => isWithin(path, outer)) && !UNREAD_FIELDS.includes(path.at(-1) ?? ''),
  );
  return [...found, ...rest];
}

/** The pods and Nodes that a cluster has printed are the bulk of a dump, and nobody typed them. */
function isDumped({ kind, value }: RawObject): boolean {
  return (kind === 'Pod' || kind === 'Node') && Boolean(fieldAt(value, 'metadata', 'uid') && value.status);
}

/** Warns of the fields that Kubernetes would ignore or refuse, in an object that no schema checks. */
export function warnOfUnknownFields(raw: RawObject, warn: Warn): void {
  for (const { path, message } of doubtsOf(raw, unknownFields(raw.value, modelOf(raw)), []))
    warn(() => raw.origin.remark(path, message));
}

/** `written` is the object's value, or what its reader made of it. Throws an InputError. */
export function checkObject<T>(
  schema: z.ZodType<T>,
  raw: RawObject,
  warn: Warn,
  written: unknown = raw.value,
): T {
  const result = conform(schema, written);
  const fields = isDumped(raw) ? { unknown: [], checked: [[]] } : unknownFields(written, modelOf(raw));
  const doubts = doubtsOf(raw, fields, result.doubts);
  if (result.kind === 'valid') {
    for (const { path, message } of doubts) warn(() => raw.origin.remark(path, message));
    return result.value;
  }
  const hints = new Map(fields.unknown.map((field) => [formatPath(field.path), advice(field)]));
  const faults = result.faults.map(({ path, message }) => {
    const hint = hints.get(formatPath(path));
    return { path, message: hint ? `is not a known field. ${hint}` : message };
  });
  const faulty = new Set(faults.map(({ path }) => formatPath(path)));
  // A misspelt field is the cause of a missing one, so it goes first. It must leave room for the fault itself.
  const causes = doubts.filter(({ path }) => !faulty.has(formatPath(path))).slice(0, MOST_PROBLEMS / 2);
  throw new InputError(
    [...causes, ...faults]
      .slice(0, MOST_PROBLEMS)
      .map(({ path, message }) => raw.origin.remark(path, message)),
  );
}
