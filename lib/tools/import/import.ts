import { stringify } from 'yaml';
import { formatPath } from '../../api/fields.ts';
import { fieldAt } from '../../manifests/document.ts';
import { nameOf, type Imported } from '../../manifests/karpenter/draft.ts';
import { translate, type Supplied } from '../../manifests/karpenter/translate.ts';
import type { RawObject } from '../../manifests/objects.ts';
import { InputError } from '../../manifests/problems.ts';

/** Karpenter's and Auto Mode's objects among `all`, as Updraft's. Throws an InputError if there are none. */
export function importAll(all: readonly RawObject[], supplied: Supplied = {}): Imported[] {
  const imported = translate(all, supplied);
  if (imported.length === 0) {
    throw new InputError(
      "the input has none of Karpenter's NodePools, node classes, NodeOverlays or CapacityBuffers",
    );
  }
  // Karpenter's class and Auto Mode's become one kind, and both are often called default.
  const firsts = new Map<string, RawObject>();
  return imported.map((each) => {
    const { object, source, remarks } = each;
    const metadata = fieldAt(object, 'metadata');
    const id = JSON.stringify([object?.kind, fieldAt(metadata, 'namespace'), fieldAt(metadata, 'name')]);
    const first = object && firsts.get(id);
    if (!first) firsts.set(id, source);
    if (!first) return each;
    const message = `is also that of the ${first.kind} at ${first.origin.position([])}, which this would replace: rename one`;
    return { ...each, remarks: [...remarks, { kind: 'needs', path: ['metadata', 'name'], message }] };
  });
}

export function describeRemarks({ source, remarks }: Imported): string[] {
  return remarks.map(
    ({ kind, path, message }) => `${source.kind} ${nameOf(source)}: ${kind} ${formatPath(path)}: ${message}`,
  );
}

/** kubectl reads YAML 1.1, in which an unquoted `no` or `on` is a boolean. Users' scripts are never folded. */
export function importedYaml(imported: readonly Imported[]): string {
  const documents = imported.flatMap(({ object }) =>
    object ? [stringify(object, { version: '1.1', aliasDuplicateObjects: false, lineWidth: 0 })] : [],
  );
  return documents.join('---\n');
}
