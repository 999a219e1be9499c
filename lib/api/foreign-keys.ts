// These checks are not in the schemas, because a pool or an overlay that is already stored with such a key must open.
import { NODE_GROUP_CAPACITY_TYPE, whyUnhonoured } from '../model/foreign-keys.ts';
import { canonicalKey, Label, SKU_LABELS, twinSource, WELL_KNOWN_LABELS } from '../model/labels.ts';
import type { NodeOverlay } from './node-overlay.ts';
import type { NodePool } from './node-pool.ts';

export interface KeyProblem {
  readonly path: (string | number)[];
  readonly message: string;
}

type Check = (key: string) => string | undefined;

const selectedKeyProblem: Check = (key) =>
  WELL_KNOWN_LABELS.includes(canonicalKey(key)) ? undefined : whyUnhonoured(key);

const setKeyProblem: Check = (key) =>
  SKU_LABELS.includes(key)
    ? `${key} is set by Updraft alone, from the VM's size. Select by it in requirements, or use a key in your own domain.`
    : whyUnhonoured(key);

function problemAt(path: KeyProblem['path'], message: string | undefined): KeyProblem[] {
  return message ? [{ path: ['spec', ...path], message }] : [];
}

const inMap = (path: string[], map: object | undefined, check: Check): KeyProblem[] =>
  Object.keys(map ?? {}).flatMap((key) => problemAt([...path, key], check(key)));

const inList = (path: string[], list: readonly { key: string }[] | undefined, check: Check): KeyProblem[] =>
  (list ?? []).flatMap(({ key }, at) => problemAt([...path, at, 'key'], check(key)));

function inPool({ template: { metadata, spec } }: NodePool['spec']): KeyProblem[] {
  const required: Check = (key) =>
    key === NODE_GROUP_CAPACITY_TYPE && !Object.hasOwn(metadata.labels, key)
      ? `${key} would only label the node, and not choose how it is bought. Require ${Label.capacityType} instead.`
      : selectedKeyProblem(key);
  return [
    ...inMap(['template', 'metadata', 'labels'], metadata.labels, setKeyProblem),
    ...inList(['template', 'spec', 'requirements'], spec.requirements, required),
  ];
}

function inOverlay({ labels, requirements, selector }: NodeOverlay['spec']): KeyProblem[] {
  const set: Check = (key) =>
    twinSource(key)
      ? `${key} is set by Updraft alone, from ${twinSource(key)}. Use a key in your own domain.`
      : setKeyProblem(key);
  return [
    ...inMap(['labels'], labels, set),
    ...inList(['requirements'], requirements, selectedKeyProblem),
    ...inMap(['selector', 'matchLabels'], selector?.matchLabels, selectedKeyProblem),
    ...inList(['selector', 'matchExpressions'], selector?.matchExpressions, selectedKeyProblem),
  ];
}

/** Finds the keys of known providers that a pool or an overlay uses, and that Updraft cannot honour. */
export function unhonouredKeys(spec: NodePool['spec'] | NodeOverlay['spec']): KeyProblem[] {
  return 'template' in spec ? inPool(spec) : inOverlay(spec);
}
