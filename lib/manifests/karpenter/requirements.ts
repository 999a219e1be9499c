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

/** Rewrites the node labels that a pod's spec insists on, and returns those that have no twin. */
export function translatePlacement(spec: unknown): string[] {
  if (!isMapping(spec)) return [];
  const twinless: string[] = [];
  function translated(key: string): string {
    const twin = twinOf(key);
    if (twin === undefined) twinless.push(key);
    return twin ?? key;
  }
  function rewrite(holder: unknown, field: string): void {
    if (isMapping(holder) && typeof holder[field] === 'string') holder[field] = translated(holder[field]);
  }
  if (isMapping(spec.nodeSelector)) {
    const entries = Object.entries(spec.nodeSelector);
    spec.nodeSelector = Object.fromEntries(entries.map(([key, value]) => [translated(key), value]));
  }
  const required = fieldAt(
    spec,
    'affinity',
    'nodeAffinity',
    'requiredDuringSchedulingIgnoredDuringExecution',
  );
  for (const term of listOf(fieldAt(required, 'nodeSelectorTerms')))
    for (const each of listOf(fieldAt(term, 'matchExpressions'))) rewrite(each, 'key');
  for (const each of listOf(spec.topologySpreadConstraints)) rewrite(each, 'topologyKey');
  return twinless;
}
