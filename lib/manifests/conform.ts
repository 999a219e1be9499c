import { z } from 'zod';
import { formatPath } from '../api/fields.ts';
import { wording } from '../api/wording.ts';
import { didYouMean, editsWithin } from '../model/messages.ts';
import { isMapping, Spelled, type FieldPath } from './document.ts';
import { PLACED_FIELDS } from './unknown-fields.ts';

export interface FieldProblem {
  readonly path: FieldPath;
  readonly message: string;
  /** The schema has no such field. */
  readonly isUnknown?: true;
}

export type Conformed<T> =
  | { readonly kind: 'valid'; readonly value: T; readonly doubts: readonly FieldProblem[] }
  | {
      readonly kind: 'invalid';
      readonly faults: readonly FieldProblem[];
      readonly doubts: readonly FieldProblem[];
    };

interface Findings {
  /** The schema of the whole object. */
  readonly root: z.core.$ZodType;
  readonly faults: FieldProblem[];
  readonly doubts: FieldProblem[];
}

/** Under these, a field of the same name may mean something else, as `resources` does in a volume claim. */
const OTHER_MEANINGS: readonly PropertyKey[] = [
  'status',
  'annotations',
  'volumeClaimTemplate',
  'volumeClaimTemplates',
];

function unwrapped(schema: z.core.$ZodType): z.core.$ZodType {
  if (schema instanceof z.ZodPipe) return unwrapped(schema.in);
  if (schema instanceof z.ZodIntersection) {
    const [left, right] = [unwrapped(schema.def.left), unwrapped(schema.def.right)];
    if (left instanceof z.ZodObject && right instanceof z.ZodObject)
      return z.object({ ...left.shape, ...right.shape });
  }
  const wraps =
    schema instanceof z.ZodOptional ||
    schema instanceof z.ZodDefault ||
    schema instanceof z.ZodPrefault ||
    schema instanceof z.ZodNullable;
  return wraps ? unwrapped(schema.unwrap()) : schema;
}

function scalar(schema: z.core.$ZodType, written: unknown): unknown {
  const value = written instanceof Spelled ? written.value : written;
  if (typeof value !== 'string' && typeof value !== 'number' && typeof value !== 'boolean') return value;
  const text = written instanceof Spelled ? written.text : String(value);
  if (schema instanceof z.ZodString || schema instanceof z.ZodEnum) return text;
  if (schema instanceof z.ZodNumber && /^-?\d+$/.test(String(value))) return Number(value);
  if (schema instanceof z.ZodBoolean && /^(true|yes|on)$/i.test(text)) return true;
  if (schema instanceof z.ZodBoolean && /^(false|no|off)$/i.test(text)) return false;
  return value;
}

/** Every place where the schema has a field of this name. Within a list or a map, it takes the step that `near` has. */
function placesOf(declared: z.core.$ZodType, key: string, near: FieldPath, at: FieldPath = []): FieldPath[] {
  const schema = unwrapped(declared);
  const index = near[at.length];
  if (schema instanceof z.ZodArray)
    return placesOf(schema.element, key, near, [...at, typeof index === 'number' ? index : 0]);
  if (schema instanceof z.ZodRecord)
    return typeof index === 'string' ? placesOf(schema.valueType, key, near, [...at, index]) : [];
  const shape: z.core.$ZodShape = schema instanceof z.ZodObject ? schema.shape : {};
  return Object.entries(shape).flatMap(([name, inner]) =>
    name === key ? [[...at, name]] : placesOf(inner, key, near, [...at, name]),
  );
}

/** Where a field that was written at `path` belongs, if it belongs somewhere else. */
function rightPlace(root: z.core.$ZodType, key: string, path: FieldPath): FieldPath | undefined {
  if (path.some((step) => OTHER_MEANINGS.includes(step))) return undefined;
  const isAmount = key === 'cpu' || key === 'memory';
  if (!isAmount && !PLACED_FIELDS.has(key)) return undefined;
  const sharedSteps = (place: FieldPath): number => place.findIndex((step, depth) => step !== path[depth]);
  const [place] = placesOf(root, isAmount ? 'requests' : key, path).sort(
    (a, b) => sharedSteps(b) - sharedSteps(a),
  );
  return place && isAmount ? [...place, key] : place;
}

function unknownField(schema: z.ZodObject, key: string, path: FieldPath, findings: Findings): void {
  const known = Object.keys(schema.shape);
  if (schema.def.catchall instanceof z.ZodNever) {
    const hint = didYouMean(key, known) || ` The fields here are ${known.join(', ')}.`;
    findings.faults.push({ path, message: `is not a known field.${hint}`, isUnknown: true });
    return;
  }
  const place = rightPlace(findings.root, key, path);
  if (place) {
    findings.doubts.push({ path, message: `is ignored here. It belongs at ${formatPath(place)}` });
    return;
  }
  // Only some fields of Kubernetes' kinds are read, so only a near miss of one of them is worth a word.
  const meant = known.find((name) => editsWithin(name.length > 5 ? 2 : 1, name, key) < Infinity);
  if (meant) findings.doubts.push({ path, message: `is ignored. Did you mean ${meant}?` });
}

/** Drops nulls and unknown fields, and gives each scalar the type that the schema has for it. */
function tidy(declared: z.core.$ZodType, value: unknown, path: FieldPath, findings: Findings): unknown {
  const schema = unwrapped(declared);
  if (schema instanceof z.ZodArray && Array.isArray(value)) {
    return value.map((item, index) => tidy(schema.element, item, [...path, index], findings));
  }
  if (!isMapping(value)) return scalar(schema, value);
  if (!(schema instanceof z.ZodObject || schema instanceof z.ZodRecord)) return value;

  const entries: [string, unknown][] = [];
  for (const [key, field] of Object.entries(value)) {
    if (field === null || field === undefined) continue;
    const inner = fieldSchema(schema, key);
    if (inner) entries.push([key, tidy(inner, field, [...path, key], findings)]);
    else if (schema instanceof z.ZodObject) unknownField(schema, key, [...path, key], findings);
  }
  return Object.fromEntries(entries);
}

function fieldSchema(schema: z.ZodObject | z.ZodRecord, key: string): z.core.$ZodType | undefined {
  if (schema instanceof z.ZodRecord) return schema.valueType;
  const shape: z.core.$ZodShape = schema.shape;
  return Object.hasOwn(shape, key) ? shape[key] : undefined;
}

/** The value with each scalar in the type that the schema has for it, and no defaults added. */
export function tidied(schema: z.ZodType, written: unknown): unknown {
  return tidy(schema, written, [], { root: schema, faults: [], doubts: [] });
}

/** Checks a value from a file against a schema, forgiving what YAML makes easy to get wrong. */
export function conform<T>(schema: z.ZodType<T>, written: unknown): Conformed<T> {
  const findings: Findings = { root: schema, faults: [], doubts: [] };
  const { data, error } = schema.safeParse(tidy(schema, written, [], findings), { error: wording });
  if (!error && findings.faults.length === 0) return { kind: 'valid', value: data, doubts: findings.doubts };
  // An unknown field is often the cause of a missing one, so it goes first.
  return { kind: 'invalid', faults: [...findings.faults, ...(error?.issues ?? [])], doubts: findings.doubts };
}
