import { labelValue, type Labels } from './labels.ts';

export const OPERATORS = ['In', 'NotIn', 'Exists', 'DoesNotExist', 'Gt', 'Lt', 'Gte', 'Lte'] as const;
export type Operator = (typeof OPERATORS)[number];

export interface Requirement {
  readonly key: string;
  readonly operator: Operator;
  readonly values: readonly string[];
}

/** Requirements that must all hold. An empty selector matches everything. */
export type Selector = readonly Requirement[];

export const NOTHING: Selector = [{ key: '', operator: 'In', values: [] }];

interface Expression {
  readonly key: string;
  readonly operator: string;
  readonly values?: readonly string[];
}

export interface LabelSelector {
  readonly matchLabels?: Labels;
  readonly matchExpressions?: readonly Expression[];
}

export function fromExpressions(expressions?: readonly Expression[]): Selector {
  return (expressions ?? []).map(({ key, operator, values }) => {
    const known = OPERATORS.find((candidate) => candidate === operator);
    if (!known) throw new Error(`${key}: unknown operator "${operator}"; use one of ${OPERATORS.join(', ')}`);
    return { key, operator: known, values: values ?? [] };
  });
}

export function fromLabels(labels?: Labels): Selector {
  return Object.entries(labels ?? {})
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([key, value]) => ({ key, operator: 'In', values: [value] }));
}

/** As in Kubernetes, an absent label selector matches nothing and an empty one everything. */
export function fromLabelSelector(selector: LabelSelector | undefined): Selector {
  return selector
    ? [...fromLabels(selector.matchLabels), ...fromExpressions(selector.matchExpressions)]
    : NOTHING;
}

function integer(text: string | undefined): number {
  return text !== undefined && /^[+-]?\d+$/.test(text) ? Number(text) : NaN;
}

export function satisfies(requirement: Requirement, labels: Labels): boolean {
  return allows(requirement, labelValue(labels, requirement.key));
}

/** Whether the requirement holds where its label has this value, or is absent. */
export function allows({ operator, values }: Requirement, value: string | undefined): boolean {
  switch (operator) {
    case 'In':
      return value !== undefined && values.includes(value);
    case 'NotIn':
      return value === undefined || !values.includes(value);
    case 'Exists':
      return value !== undefined;
    case 'DoesNotExist':
      return value === undefined;
    case 'Gt':
      return integer(value) > integer(values[0]);
    case 'Lt':
      return integer(value) < integer(values[0]);
    case 'Gte':
      return integer(value) >= integer(values[0]);
    case 'Lte':
      return integer(value) <= integer(values[0]);
  }
}

export function matches(selector: Selector, labels: Labels): boolean {
  for (const requirement of selector) if (!satisfies(requirement, labels)) return false;
  return true;
}

export function describeRequirement({ key, operator, values }: Requirement): string {
  if (operator === 'In' && values.length === 1) return `${key}=${values.join()}`;
  return values.length === 0 ? `${key} ${operator}` : `${key} ${operator} [${values.join(', ')}]`;
}
