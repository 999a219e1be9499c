// Works out what the API server would store if the files were applied, with no write and no dry run.
import { refusalOfWrite } from '../../admission/validate-kind.ts';
import { API_VERSION, type Kind } from '../../api/kind.ts';
import { KINDS } from '../../api/kinds.ts';
import { NodePools } from '../../api/node-pool.ts';
import type { EditedObject } from '../../fleet/live/edits.ts';
import type { ApiClient } from '../../kube/client.ts';
import { conform } from '../../manifests/conform.ts';
import { fieldAt, isMapping, listOf, Spelled } from '../../manifests/document.ts';
import type { RawObject } from '../../manifests/objects.ts';
import { InputError } from '../../manifests/problems.ts';
import { GROUP } from '../../model/labels.ts';
import { didYouMean, nearest } from '../../model/messages.ts';

const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';
const TOP_FIELDS = ['apiVersion', 'kind', 'metadata', 'spec', 'status'];

type Fields = Record<string, unknown>;

/** A value from a file, as JSON. */
export function plainValue(value: unknown): unknown {
  if (value instanceof Spelled) return value.value;
  if (Array.isArray(value)) return value.map(plainValue);
  if (!isMapping(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, field]) => [key, plainValue(field)]));
}

/** A field manager's set, as an object with the same fields. A field with no fields of its own is `true`. */
function ownedFields(set: unknown): unknown {
  const entries = Object.entries(isMapping(set) ? set : {}).filter(([key]) => key.startsWith('f:'));
  return entries.length > 0
    ? Object.fromEntries(entries.map(([key, inner]) => [key.slice(2), ownedFields(inner)]))
    : true;
}

/** Someone may have edited the annotation, so that it is no longer JSON. */
function annotated(stored: unknown): unknown[] {
  try {
    return [JSON.parse(String(fieldAt(stored, 'metadata', 'annotations', LAST_APPLIED)))];
  } catch {
    return [];
  }
}

/**
 * What earlier applies of this object set, by kubectl's annotation and by the field managers of a server-side apply
 * or of Helm. Only these fields are removed when a file leaves them out. A dump may have been taken without the
 * managers, and then any field of the spec may have been applied.
 */
export function lastApplied(stored: unknown): unknown[] {
  const [last, managers] = [annotated(stored), listOf(fieldAt(stored, 'metadata', 'managedFields'))];
  if (last.length + managers.length === 0) return [{ spec: fieldAt(stored, 'spec') }];
  const owned = managers
    .filter(
      (entry) =>
        fieldAt(entry, 'operation') === 'Apply' || String(fieldAt(entry, 'manager')).startsWith('helm'),
    )
    .filter((entry) => !fieldAt(entry, 'subresource') && fieldAt(entry, 'manager') !== 'updraft')
    .map((entry) => ownedFields(fieldAt(entry, 'fieldsV1')));
  return [...last, ...owned];
}

/** kubectl's three-way merge for a custom resource. Mappings are merged, a list is replaced, and null removes a field. */
function merged(stored: unknown, previous: readonly unknown[], written: unknown): unknown {
  if (!isMapping(written)) return written;
  const before: Fields = isMapping(stored) ? stored : {};
  const wasApplied = (key: string): boolean => previous.some((each) => fieldAt(each, key) !== undefined);
  const kept = Object.entries(before).filter(([key]) => !Object.hasOwn(written, key) && !wasApplied(key));
  const set = Object.entries(written)
    .filter(([, value]) => value !== null)
    .map(([key, value]) => [
      key,
      merged(
        before[key],
        previous.map((each) => fieldAt(each, key)),
        value,
      ),
    ]);
  return Object.fromEntries([...kept, ...set]);
}

/** Which of Updraft's kinds the object is. It throws on one that only looks like such a kind, and would be passed over. */
export function ownKindOf({ kind, group, value, origin }: RawObject): Kind | undefined {
  const own = KINDS.find((each) => each.kind === kind);
  const isMeant = group === GROUP || (group === undefined ? own : nearest(group, [GROUP]));
  if (!isMeant) return undefined;
  const names = KINDS.map((each) => each.kind);
  if (!own)
    throw new InputError(origin.remark(['kind'], `is not a kind of Updraft's.${didYouMean(kind, names)}`));
  if (value.apiVersion !== API_VERSION)
    throw new InputError(origin.remark(['apiVersion'], `write ${API_VERSION}`));
  return own;
}

/** The API server's own rule, which it states in CEL. */
function fixingProblem(stored: unknown, object: unknown): string | undefined {
  const [replicas, nodes] = [fieldAt(object, 'spec', 'replicas'), fieldAt(stored, 'status', 'nodes')];
  const isRefused = fieldAt(stored, 'spec', 'replicas') === undefined && Number(replicas) < Number(nodes);
  return isRefused ? NodePools.rules?.find(({ rule }) => rule.includes('oldSelf'))?.message : undefined;
}

/** Throws an InputError if the API server or the webhook would refuse the object. */
export async function appliedObject(
  client: Pick<ApiClient, 'get'>,
  kind: Kind,
  raw: RawObject,
): Promise<EditedObject> {
  const { value, origin } = raw;
  const stray = Object.keys(value).find((key) => !TOP_FIELDS.includes(key));
  if (stray)
    throw new InputError(origin.remark([stray], `is not a known field.${didYouMean(stray, TOP_FIELDS)}`));
  const written = fieldAt(value, 'metadata', 'name');
  const name = written instanceof Spelled ? written.text : written;
  if (typeof name !== 'string' || !/^[a-z\d]([a-z\d.-]*[a-z\d])?$/.test(name))
    throw new InputError(
      origin.remark(['metadata', 'name'], 'must be a name of lower-case letters, digits, "-" and "."'),
    );

  const stored = kind.namespaced ? undefined : await client.get(kind, { name });
  const previous = lastApplied(stored);
  const part = (key: string): unknown =>
    merged(
      fieldAt(stored, key),
      previous.map((each) => fieldAt(each, key)),
      value[key] ?? {},
    );
  const { managedFields: _managers, ...metadata } = part('metadata') as Fields;
  const result = conform(kind.schema, { metadata, spec: part('spec') });
  if (result.kind === 'invalid')
    throw new InputError(result.faults.map(({ path, message }) => origin.remark(path, message)));

  const object = result.value as EditedObject['object'];
  const oldObject = kind.schema.safeParse(stored).data as Fields | undefined;
  const refusal =
    refusalOfWrite(kind, { object, oldObject }) ??
    (kind === NodePools ? fixingProblem(stored, object) : undefined);
  if (refusal) throw new InputError(origin.remark([], `would be refused: ${refusal}`));
  return { kind, object };
}
