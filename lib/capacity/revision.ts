import { digest, sortedByKey } from '../model/digest.ts';

/**
 * What a machine was made from, as a digest for each named part: its image, a setting of its class.
 * Claims store it, so a part's name and value must stay as they are. A part may be added at any time.
 */
export type Revision = Readonly<Record<string, string>>;

function sorted(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(sorted);
  if (typeof value !== 'object' || value === null) return value ?? null;
  const fields = Object.entries(value).filter(([, each]) => each !== undefined);
  return sortedByKey(Object.fromEntries(fields.map(([key, each]) => [key, sorted(each)])));
}

/** Digests each part. Pass parts that are unset too, so that setting one later counts as a change. */
export function revisionOf(parts: Readonly<Record<string, unknown>>): Revision {
  return Object.fromEntries(Object.entries(parts).map(([name, value]) => [name, digest(sorted(value))]));
}

const WITNESS = '#';

/**
 * A part's value may change with nobody's edit, as when the API server starts to fill in a new default. A witness is
 * another sign of the same part, such as its object's generation: while any one of them stays, the part is unchanged.
 * So each must change with every real edit. One that is undefined is left out.
 */
export function witnessesOf(part: string, signs: Readonly<Record<string, unknown>>): Revision {
  const known = Object.entries(signs).filter(([, value]) => value !== undefined);
  return revisionOf(Object.fromEntries(known.map(([name, value]) => [`${part}${WITNESS}${name}`, value])));
}

const partOf = (key: string): string => key.split(WITNESS)[0] ?? key;

/**
 * Lists the parts that differ. A part that only one side has came with another version of Updraft, and does not
 * count as a change.
 */
export function changedParts(launched: Revision, present: Revision): string[] {
  const keys = Object.keys(launched).filter((key) => key in present);
  const same = new Set(keys.filter((key) => present[key] === launched[key]).map(partOf));
  return keys.filter((key) => !key.includes(WITNESS) && !same.has(key));
}

/**
 * What a claim should store anew for its unchanged parts that have witnesses. Each harmless change may spend one sign,
 * so without this a new default followed by a move of the object would leave none in common.
 */
export function renewedParts(launched: Revision, present: Revision): Revision {
  const changed = changedParts(launched, present);
  const witnessed = Object.keys(present).flatMap((key) => (key.includes(WITNESS) ? [partOf(key)] : []));
  const sound = witnessed.filter((part) => part in launched && !changed.includes(part));
  return Object.fromEntries(
    Object.entries(present).filter(([key, value]) => sound.includes(partOf(key)) && launched[key] !== value),
  );
}
