import { distance } from 'fastest-levenshtein';
import { z } from 'zod';
import { CAPACITY_TYPES, canonicalKey, isUpdraftKey, Label, WELL_KNOWN_LABELS } from '../model/labels.ts';
import { isAutoModeKey } from '../model/twin-labels.ts';
import { nearest } from '../model/messages.ts';
import { OPERATORS } from '../model/selector.ts';
import { checked, checkedMap } from './fields.ts';

const NAME = /^[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?$/;
const DOMAIN = /^(?=.{1,253}$)[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$/;

/** Label keys, taint keys and resource names share this form. */
export function qualifiedNameProblem(key: string): string | undefined {
  const slash = key.indexOf('/');
  if (NAME.test(key.slice(slash + 1)) && (slash < 0 || DOMAIN.test(key.slice(0, slash)))) return undefined;
  return `"${key}" is not a valid name: write up to 63 letters, digits, "-", "_" or ".", after an optional domain and "/"`;
}

export function labelValueProblem(value: string): string | undefined {
  if (value === '' || NAME.test(value)) return undefined;
  return `"${value}" is not a label value: write up to 63 letters, digits, "-", "_" or ".", with a letter or digit at each end`;
}

export const labelValueField = checked(z.string(), labelValueProblem);

const stem = (key: string): string => key.replace(/^.*\/(instance-)?/, '');

/** Compares stems, since the long prefix that the labels share would make any two look alike. */
function labelMeant(key: string): string | undefined {
  const stems = WELL_KNOWN_LABELS.map(stem);
  const meant = stems.includes(stem(key)) ? stem(key) : nearest(stem(key), stems);
  return (
    WELL_KNOWN_LABELS.find((each) => stem(each) === meant) ??
    WELL_KNOWN_LABELS.find((each) => distance(each, key) <= 2)
  );
}

function selectableKeyProblem(written: string): string | undefined {
  const key = canonicalKey(written);
  if (key === Label.hostname || key === Label.nodeClaim) {
    return `${written} is not known until a node is launched: select by another label`;
  }
  if (!isUpdraftKey(key) || WELL_KNOWN_LABELS.includes(key)) return qualifiedNameProblem(written);
  const what =
    key === written ? 'is not a label that Updraft sets' : 'has no twin among the labels Updraft sets';
  const [meant, ours] = [labelMeant(key), WELL_KNOWN_LABELS.filter(isUpdraftKey)];
  return `${written} ${what}. ${meant ? `Did you mean ${meant}?` : `Use one of ${ours.join(', ')}.`}`;
}

function settableKeyProblem(written: string): string | undefined {
  if (written === Label.hostname) return `${written} is each node's own: remove it`;
  // Stored pools and overlays may set Auto Mode's keys, so those are left to `unhonouredKeys`.
  if (isUpdraftKey(canonicalKey(written)) && !isAutoModeKey(written)) {
    return `${written} is set by Updraft alone: use a key in your own domain, or select by it in requirements`;
  }
  return qualifiedNameProblem(written);
}

/** Labels that a pool or an overlay puts on nodes. */
export const settableLabels = checkedMap(labelValueField, settableKeyProblem);

function valuesProblem(requirement: { key: string; operator: string; values: string[] }): string | undefined {
  const { key, operator, values } = requirement;
  if (operator === 'Exists' || operator === 'DoesNotExist') {
    return values.length > 0 ? `${operator} takes no values: remove them` : undefined;
  }
  if (operator !== 'In' && operator !== 'NotIn') {
    return values.length === 1 && /^\d+$/.test(values.join())
      ? undefined
      : `${operator} takes one whole number`;
  }
  if (values.length === 0) return `${operator} needs at least one value`;
  if (canonicalKey(key) !== Label.capacityType) return undefined;
  const stray = values.find((value) => !CAPACITY_TYPES.some((known) => known === value));
  return stray === undefined
    ? undefined
    : `"${stray}" is not a capacity type: use ${CAPACITY_TYPES.join(', ')}`;
}

const requirementFields = {
  key: checked(z.string(), selectableKeyProblem).describe('A node label.'),
  operator: z.enum(OPERATORS).describe('How the label relates to the values.'),
  values: z
    .array(labelValueField)
    .default([])
    .describe('None for Exists and DoesNotExist, one number to compare.'),
};

export const requirement = checked(z.strictObject(requirementFields), valuesProblem);

export const poolRequirement = checked(
  z.strictObject({
    ...requirementFields,
    minValues: z
      .int()
      .min(1)
      .max(50)
      .optional()
      .describe('A claim and its fallbacks must offer at least this many values of the label.'),
  }),
  (each) =>
    valuesProblem(each) ??
    (each.operator === 'In' && each.values.length < (each.minValues ?? 0)
      ? `minValues is ${each.minValues}, but there are ${each.values.length} values: add values or lower it`
      : undefined),
);

export const nodeSelector = z.strictObject({
  matchLabels: checkedMap(labelValueField, selectableKeyProblem)
    .optional()
    .describe('Labels that must be equal.'),
  matchExpressions: z.array(requirement).optional().describe('Requirements that must all hold.'),
});

export const taint = z.strictObject({
  key: checked(z.string(), qualifiedNameProblem).describe('The key that a toleration names.'),
  value: labelValueField.optional().describe('The value that a toleration names.'),
  effect: z.enum(['NoSchedule', 'PreferNoSchedule', 'NoExecute']).describe('What it does to other pods.'),
});
