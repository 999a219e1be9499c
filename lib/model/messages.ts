const MOST_NAMES = 3;

/** Abbreviates a list for a message, as in `a, b, c and 7 more`. */
export function someOf(names: readonly string[]): string {
  const more = names.length - MOST_NAMES;
  return names.slice(0, MOST_NAMES).join(', ') + (more > 0 ? ` and ${more} more` : '');
}

import { distance } from 'fastest-levenshtein';

/** The edits between two names, or Infinity if there are more than `most`. A name of any length costs next to nothing. */
export function editsWithin(most: number, a: string, b: string): number {
  const edits = Math.abs(a.length - b.length) > most ? Infinity : distance(a, b);
  return edits > most ? Infinity : edits;
}

const lastPart = (name: string): string => name.slice(name.lastIndexOf('/') + 1);

/** Returns the candidate of which `name` is most likely a misspelling, if any is close. */
export function nearest(name: string, candidates: Iterable<string>): string | undefined {
  const typed = name.toLowerCase();
  const tolerance = Math.max(2, Math.floor(typed.length / 4));
  const ending = lastPart(typed);
  let best: { candidate: string; edits: number } | undefined;
  for (const candidate of candidates) {
    if (candidate === name) continue;
    const known = candidate.toLowerCase();
    // The right name under a wrong or missing prefix counts as a near miss, however long the prefix is.
    const edits = Math.min(
      editsWithin(tolerance, typed, known),
      ending === lastPart(known) ? tolerance : Infinity,
    );
    if (edits <= tolerance && edits < (best?.edits ?? Infinity)) best = { candidate, edits };
  }
  return best?.candidate;
}

/** Returns a suggestion to append to an error message, or an empty string if no candidate is close. */
export function didYouMean(name: string, candidates: Iterable<string>): string {
  const candidate = nearest(name, candidates);
  return candidate === undefined ? '' : ` Did you mean ${candidate}?`;
}

export const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? '' : 's'}`;
