/** Something that only the author of the input can mend. Each problem says where it is. */
export class InputError extends Error {
  readonly problems: readonly string[];

  constructor(problems: string | readonly string[]) {
    const all = typeof problems === 'string' ? [problems] : problems;
    super(all.join('\n'));
    this.problems = all;
  }
}

/** A screenful. */
export const MOST_PROBLEMS = 20;

export const MEBIBYTE = 2 ** 20;

/** docs/plan.md states these. */
export const LIMITS = {
  files: 10_000,
  totalBytes: 256 * MEBIBYTE,
  /** Of one file. YAML takes far more time and memory to parse than JSON. */
  yamlBytes: 16 * MEBIBYTE,
  nesting: 100,
  /** How many values aliases may add to one file. */
  aliasedValues: 1_000_000,
  pendingPods: 200_000,
} as const;

/**
 * Takes a remark on input that can still be planned. Finding a line means scanning its file, so a remark
 * that could come once for each object of a dump is given as a function, and only the first few are made.
 */
export type Warn = (warning: string | (() => string)) => void;

const MOST_REPEATING = 20;

export function collectWarnings(): { warn: Warn; collected: () => string[] } {
  const warnings = new Set<string>();
  let repeating = 0;
  return {
    warn(warning) {
      if (typeof warning === 'string') warnings.add(warning);
      else if (++repeating <= MOST_REPEATING) warnings.add(warning());
    },
    collected() {
      const unshown = repeating - MOST_REPEATING;
      return [
        ...warnings,
        ...(unshown > 0 ? [`${unshown} more warnings on single objects are not shown`] : []),
      ];
    },
  };
}
