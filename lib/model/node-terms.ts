import type { V1NodeSelector, V1NodeSelectorTerm } from '@kubernetes/client-node';
import type { Labels } from './labels.ts';
import { willSatisfy } from './late-labels.ts';
import { fromExpressions, matches, NOTHING, type Selector } from './selector.ts';
import type { Wire } from './wire.ts';

export interface NodeTerm {
  readonly labels: Selector;
  /** Requirements on `metadata.name`. */
  readonly fields: Selector;
}

/** Alternatives, of which one must hold. */
export type NodeTerms = readonly NodeTerm[];

export const ANY_NODE: NodeTerms = [{ labels: [], fields: [] }];

export function nodeTerm(term: Wire<V1NodeSelectorTerm>): NodeTerm {
  const labels = fromExpressions(term.matchExpressions);
  const fields = fromExpressions(term.matchFields);
  // Unlike an empty label selector, an empty term matches nothing.
  return { labels: labels.length + fields.length === 0 ? NOTHING : labels, fields };
}

export function nodeTerms(selector: Wire<V1NodeSelector> | undefined): NodeTerms {
  return selector ? selector.nodeSelectorTerms.map(nodeTerm) : ANY_NODE;
}

/** (A or B) and C is (A and C) or (B and C). */
export function intersectTerms(left: NodeTerms, right: NodeTerms): NodeTerms {
  return left.flatMap((a) =>
    right.map((b) => ({ labels: [...a.labels, ...b.labels], fields: [...a.fields, ...b.fields] })),
  );
}

/**
 * Whether a node meets one of the terms. A node that is yet to be launched has no name, so no term can pick it by
 * name.
 */
export function matchesNode(terms: NodeTerms, labels: Labels, name = ''): boolean {
  for (const term of terms) {
    if (!term.labels.every((requirement) => willSatisfy(requirement, labels))) continue;
    if (term.fields.length === 0 || matches(term.fields, { 'metadata.name': name })) return true;
  }
  return false;
}
