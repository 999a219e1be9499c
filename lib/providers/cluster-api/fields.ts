// Edits of an object whose schema is a provider's. They touch own properties only, whatever a field is called.
import { CapiRefusal } from './refusal.ts';

export type Fields = Readonly<Record<string, unknown>>;

export function isFields(value: unknown): value is Fields {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

function own(fields: Fields, name: string): unknown {
  return Object.hasOwn(fields, name) ? fields[name] : undefined;
}

export function nestedField(fields: unknown, ...steps: readonly string[]): unknown {
  return steps.reduce((value, step) => (isFields(value) ? own(value, step) : undefined), fields);
}

/** Returns a copy with one field set. `setting` is the field of the class that is blamed if it does not fit. */
export function withField(
  fields: Fields,
  [step = '', ...rest]: readonly string[],
  value: string | number,
  setting: string,
): Fields {
  const present = own(fields, step);
  const inner = present ?? {};
  if (rest.length === 0 && typeof (present ?? value) === typeof value) return { ...fields, [step]: value };
  if (rest.length > 0 && isFields(inner))
    return { ...fields, [step]: withField(inner, rest, value, setting) };
  const leaf = typeof value === 'string' ? 'text' : 'a number';
  throw new CapiRefusal(setting, `the template's ${step} is not ${rest.length === 0 ? leaf : 'a mapping'}`);
}

/** Applies a JSON merge patch (RFC 7386): mappings are merged, null removes a field, and all else replaces it. */
export function patched(target: unknown, patch: Fields): Fields {
  const merged = new Map(Object.entries(isFields(target) ? target : {}));
  for (const [name, value] of Object.entries(patch)) {
    if (value === null) merged.delete(name);
    else merged.set(name, isFields(value) ? patched(merged.get(name), value) : value);
  }
  return Object.fromEntries(merged);
}
