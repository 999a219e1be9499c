import { fieldAt, isMapping, listOf, type FieldPath } from '../document.ts';
import { whyUnhonoured } from '../../model/foreign-keys.ts';
import { AUTO_MODE_DOMAIN, canonicalKey, Label, SkuLabel, WELL_KNOWN_LABELS } from '../../model/labels.ts';
import { copiedFrom } from '../../model/late-labels.ts';
import type { Draft } from './draft.ts';

const TWINS = new Map<string, string>([
  [SkuLabel.name, Label.instanceType],
  [SkuLabel.cpu, Label.cpu],
  [SkuLabel.memory, Label.memory],
  ['kubernetes.azure.com/sku-cpu', Label.cpu],
  ['kubernetes.azure.com/sku-memory', Label.memory],
]);

/** Undefined for a label of Karpenter's or Auto Mode's that no node of Updraft's carries. */
export function twinOf(key: string): string | undefined {
  const twin = TWINS.get(key) ?? copiedFrom(key) ?? canonicalKey(key);
  if (WELL_KNOWN_LABELS.includes(twin)) return twin;
  return whyUnhonoured(key) ? undefined : key;
}

/**
 * Rewrites a list of requirements to our keys, and returns the paths of those that have no twin, last first.
 * Auto Mode's keys stay as they are, because nodes carry them only where their pool uses them.
 */
export function translateRequirements(draft: Draft, path: FieldPath): { path: FieldPath; key: string }[] {
  const twinless = listOf(draft.get(...path)).flatMap((each, index) => {
    if (!isMapping(each) || typeof each.key !== 'string') return [];
    const twin = twinOf(each.key);
    if (twin === undefined) return [{ path: [...path, index], key: each.key }];
    if (!each.key.startsWith(`${AUTO_MODE_DOMAIN}/`)) each.key = twin;
    return [];
  });
  return twinless.reverse();
}

/** The node labels that a pod's spec insists on, and that no node of Updraft's carries. */
export function twinlessKeys(spec: unknown): string[] {
  const selector = fieldAt(spec, 'nodeSelector');
  const required = fieldAt(
    spec,
    'affinity',
    'nodeAffinity',
    'requiredDuringSchedulingIgnoredDuringExecution',
  );
  const terms = listOf(fieldAt(required, 'nodeSelectorTerms'));
  return [
    ...Object.keys(isMapping(selector) ? selector : {}),
    ...terms.flatMap((term) => listOf(fieldAt(term, 'matchExpressions')).map((each) => fieldAt(each, 'key'))),
    ...listOf(fieldAt(spec, 'topologySpreadConstraints')).map((each) => fieldAt(each, 'topologyKey')),
  ].filter((key): key is string => typeof key === 'string' && twinOf(key) === undefined);
}
