import { isDeepStrictEqual } from 'node:util';

/** The names of the fields whose values differ. A field that is absent is the same as one that is undefined. */
export function changedFields(before: object | undefined, after: object | undefined): string[] {
  const [old, now] = [new Map(Object.entries(before ?? {})), new Map(Object.entries(after ?? {}))];
  return [...new Set([...old.keys(), ...now.keys()])].filter(
    (field) => !isDeepStrictEqual(old.get(field), now.get(field)),
  );
}
