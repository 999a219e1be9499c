// Workloads that were written for Karpenter select nodes by its keys, so Updraft's nodes carry those too, as twins of
// Updraft's own labels. Shapes are many and claims are stored, so they hold only one twin of each domain, its anchor.
// The domain's other twins are looked up while planning, and are written out for the Node.
import {
  AUTO_MODE_DOMAIN,
  DIALECTS,
  isUpdraftKey,
  labelValue,
  SKU_LABELS,
  type Dialect,
  type Labels,
} from './labels.ts';

interface Twin {
  readonly source: string;
  readonly anchor: string;
  readonly dialect: Dialect;
}

const TWINS = new Map(
  DIALECTS.flatMap((dialect) =>
    dialect.twins.map(([key, source]): [string, Twin] => [
      key,
      { source, dialect, anchor: dialect.twins[0]?.[0] ?? key },
    ]),
  ),
);

export const TWIN_KEYS: readonly string[] = [...TWINS.keys()];

/** The value of a twin that the labels do not spell out, if they have its domain's anchor. */
export function twinValue(labels: Labels, key: string): string | undefined {
  const twin = TWINS.get(key);
  return twin && labels[twin.anchor] !== undefined ? labels[twin.source] : undefined;
}

/** The anchor of the domain of this key, if it is a twin. */
export const anchorOf = (key: string): string | undefined => TWINS.get(key)?.anchor;

/** The anchors that a pool's nodes carry, each with the key whose value it takes. `used` are the keys that the pool names. */
export function anchorsFor(classKind: string, used: readonly string[]): Dialect['twins'] {
  return DIALECTS.filter(
    (dialect) =>
      dialect.classKind === '*' ||
      dialect.classKind === classKind ||
      used.some((key) => TWINS.get(key)?.dialect === dialect),
  ).flatMap(({ twins }) => twins.slice(0, 1));
}

/** Writes out every twin, as a Node carries them. A label that is already there keeps its value. */
export function withTwins(labels: Labels): Labels {
  const all = { ...labels };
  for (const key of TWIN_KEYS) {
    const value = labelValue(labels, key) ?? twinValue(labels, key);
    if (value !== undefined) all[key] = value;
  }
  return all;
}

export const isAutoModeKey = (key: string): boolean => key.startsWith(`${AUTO_MODE_DOMAIN}/`);

/** Updraft's own labels among a claim's, with their twins and an Azure size's. Unlike a pool's labels, these are kept true on the Node. */
export function updraftLabels(promised: Labels): Labels {
  return Object.fromEntries(
    Object.entries(withTwins(promised)).filter(
      ([key]) => isUpdraftKey(key) || TWINS.has(key) || SKU_LABELS.includes(key),
    ),
  );
}
