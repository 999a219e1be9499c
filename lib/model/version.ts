/** A Kubernetes version. Some control planes state no patch number. */
export interface Version {
  readonly numbers: readonly number[];
  /** As in `+rke2r1`, or empty. */
  readonly suffix: string;
}

export function parseVersion(text: string): Version | undefined {
  const [, numbers, suffix = ''] = /^v?(\d+\.\d+(?:\.\d+)?)([-+][\w.+-]+)?$/.exec(text) ?? [];
  return numbers === undefined ? undefined : { numbers: numbers.split('.').map(Number), suffix };
}

/** Compares only the parts that both versions give, so 1.34 equals 1.34.3. */
export function compareVersions(a: Version, b: Version): number {
  return a.numbers.map((number, index) => number - (b.numbers[index] ?? number)).find(Boolean) ?? 0;
}

export function formatVersion({ numbers: [major, minor, patch = 0], suffix }: Version): string {
  return `v${major}.${minor}.${patch}${suffix}`;
}

/** EKS marks its API server's version, as in `v1.31.4-eks-2d5f260`. */
export const isEksVersion = (text: string): boolean => text.includes('-eks-');
