// Finds the fields of a file that Kubernetes does not have, and guesses what each was meant to be.
import { formatPath } from '../api/fields.ts';
import { podSpec } from '../api/pod-schema.ts';
import { getOrInsert } from '../model/grouped.ts';
import { editsWithin } from '../model/messages.ts';
import { fieldAt, isMapping, listOf, type FieldPath } from './document.ts';
import { KUBERNETES_FIELDS } from './kubernetes-fields.ts';

export interface UnknownField {
  readonly path: FieldPath;
  /** The spelling that was probably meant. */
  readonly name?: string;
  /** Where it probably belongs, as a formatted path. */
  readonly place?: string;
  /** The field is known, but its value must have this other form. */
  readonly form?: 'list' | 'mapping';
  /** It stands in a map that takes any key, so it may be meant as it is. */
  readonly isEntry?: boolean;
}

/** A mapping of the file, or a place where one could be, with the model that Kubernetes has for it. */
interface Scope {
  readonly model: string;
  readonly value: unknown;
  readonly path: FieldPath;
  readonly parent?: Scope | undefined;
}

/** Fields that change a plan, and that a slip of indentation puts where Kubernetes does not read them. */
export const PLACED_FIELDS: ReadonlySet<string> = new Set([
  ...Object.keys(podSpec.shape),
  'requests',
  'limits',
  'nodeAffinity',
  'podAffinity',
  'podAntiAffinity',
  'hostPort',
  'labels',
  'annotations',
  'replicas',
  'minReplicas',
  'parallelism',
  'completions',
  'suspend',
  'taints',
  'allocatable',
  'volumeClaimTemplates',
  'storageClassName',
  'volumeBindingMode',
  'minAvailable',
  'maxUnavailable',
]);

/** A field that is not among those is looked for only this many levels away. */
const NEARBY = 2;

const MODELS = new Map(
  Object.entries(KUBERNETES_FIELDS).map(([model, fields]) => [model, new Map(Object.entries(fields))]),
);
// A plan also reads some fields that are newer than the models.
for (const field of Object.keys(podSpec.shape))
  if (!fieldsOf('V1PodSpec').has(field)) fieldsOf('V1PodSpec').set(field, 'any');

function fieldsOf(model: string): Map<string, string> {
  return MODELS.get(model) ?? new Map<string, string>();
}

const modelIn = (type: string): string => type.replace(/\W+$/, '');

/** The model of one of Kubernetes' own kinds. */
export function modelOfKind(kind: string, apiVersion: unknown): string | undefined {
  const newest = apiVersion === 'autoscaling/v1' ? [] : [`V2${kind}`];
  return [...newest, `ResourceV1${kind}`, `V1${kind}`].find((model) => MODELS.has(model));
}

/** Whether a value is a list, a mapping or a scalar where the type is one. An empty value could be any. */
function hasFormOf(type: string, value: unknown): boolean {
  if (value === null || type === 'any') return true;
  if (type.endsWith('[]')) return Array.isArray(value);
  return type === ''
    ? typeof value !== 'object' || !(isMapping(value) || Array.isArray(value))
    : isMapping(value);
}

/** The closest name, whatever the case, within `most` edits. By default a longer name is allowed more of them. */
function respelt(key: string, names: Iterable<string>, most?: number): string | undefined {
  const typed = key.toLowerCase();
  const scored = [...names].map((name) => ({
    name,
    edits: editsWithin(most ?? Math.max(name.length > 4 ? 2 : 1, name.length / 4), name.toLowerCase(), typed),
  }));
  return scored.filter(({ edits }) => edits < Infinity).sort((a, b) => a.edits - b.edits)[0]?.name;
}

const capitalized = (word: string): string => word.charAt(0).toUpperCase() + word.slice(1);

/** The one absent field that is the key with words added or dropped, as `scaleTargetRef` is for `targetRef`. */
function reworded(key: string, value: unknown, scope: Scope): string | undefined {
  const ending = capitalized(key);
  const alike = [...fieldsOf(scope.model)].filter(
    ([name, type]) =>
      (name.endsWith(ending) ||
        key.endsWith(capitalized(name)) ||
        (name.startsWith(key) && /[A-Z]/.test(name.charAt(key.length)))) &&
      fieldAt(scope.value, name) === undefined &&
      hasFormOf(type, value),
  );
  return alike.length === 1 ? alike[0]?.[0] : undefined;
}

/** Whether a mapping has keys, and none of them is a field of the model. */
function isForeignTo(model: string, value: unknown): boolean {
  const keys = MODELS.has(model) && isMapping(value) ? Object.keys(value) : [];
  return keys.length > 0 && !keys.some((key) => fieldsOf(model).has(key));
}

const namesByModel = new Map<string, ReadonlySet<string>>();

/** The names of a model's fields at any depth. */
function namesUnder(model: string): ReadonlySet<string> {
  const names = (): string[] =>
    [...fieldsOf(model)].flatMap(([key, type]) => [key, ...namesUnder(modelIn(type))]);
  return getOrInsert(namesByModel, model, () => new Set(names()));
}

/**
 * The scopes one level below that lead to a field named `sought`. A list stands for its first item, which must exist
 * unless the field is one that changes a plan.
 */
function* below(scope: Scope, sought: string): Generator<Scope> {
  for (const [key, type] of fieldsOf(scope.model)) {
    const model = modelIn(type);
    if (!namesUnder(model).has(sought) || type.endsWith('{}')) continue;
    // Only a Node's status is written by hand, and amounts are far more often meant for a container than for its pod.
    if (key === 'status' ? scope.model !== 'V1Node' : key === 'resources' && scope.model === 'V1PodSpec')
      continue;
    const value = fieldAt(scope.value, key);
    if (type === model) yield { model, value, path: [...scope.path, key] };
    else if (PLACED_FIELDS.has(sought) || listOf(value).length > 0)
      yield { model, value: listOf(value)[0], path: [...scope.path, key, 0] };
  }
}

/** The fewest levels up and down from `start` to a field of this name, if there is one that could hold the value. */
function placeOf(key: string, value: unknown, start: Scope): FieldPath | undefined {
  const isPlaced = PLACED_FIELDS.has(key);
  const seen = new Set([formatPath(start.path)]);
  let ring = [start];
  for (let levels = 1; ring.length > 0 && (isPlaced || levels <= NEARBY); levels++) {
    ring = ring
      .flatMap((scope) => [...(scope.parent ? [scope.parent] : []), ...below(scope, key)])
      .filter(({ path }) => !seen.has(formatPath(path)) && seen.add(formatPath(path)));
    const homes = ring.filter(({ model }) => {
      const type = fieldsOf(model).get(key);
      if (type === undefined || (key === 'resources' && model === 'V1PodSpec')) return false;
      return hasFormOf(type, value) && (isPlaced || !isForeignTo(type, value));
    });
    // A pod's own field is the likelier, as `nodeSelector` is beside one of a RuntimeClass or a claim.
    const home = homes.find(({ model }) => model === 'V1PodSpec') ?? homes[0];
    if (home) return [...home.path, key];
  }
  return undefined;
}

function guess(key: string, value: unknown, scope: Scope): Omit<UnknownField, 'path'> {
  const here = [...fieldsOf(scope.model).keys()];
  const isAmount = key === 'cpu' || key === 'memory' || /^hugepages-|\/gpu$/.test(key);
  const amounts = isAmount ? (key === 'cpu' || key === 'memory' ? 'requests' : 'limits') : undefined;
  if (amounts) {
    const place = here.includes(amounts) ? [...scope.path, amounts] : placeOf(amounts, {}, scope);
    if (place) return { place: formatPath([...place, key]) };
  }
  const obvious = respelt(key, here, 1);
  if (obvious) return { name: obvious };
  const place = placeOf(key, value, scope);
  if (place) return { place: formatPath(place) };
  const name = respelt(key, here);
  if (name) return { name };
  if (scope.model === 'V1LabelSelector' && hasFormOf('', value))
    return { place: formatPath([...scope.path, 'matchLabels', key]) };
  const placed = respelt(key, PLACED_FIELDS);
  const both = placed && placeOf(placed, value, scope);
  if (both) return { name: placed, place: formatPath(both) };
  const longer =
    key === 'taints' && here.includes('tolerations') ? 'tolerations' : reworded(key, value, scope);
  return longer ? { name: longer } : {};
}

/**
 * A map of text takes any key, so a field that is indented too far becomes one of its entries. That shows in a value
 * that is not text, or in a key like `priorityClassName` that changes a plan.
 */
function* strayEntries(
  map: Record<string, unknown>,
  path: FieldPath,
  parent: Scope,
): Generator<UnknownField> {
  for (const [key, value] of Object.entries(map)) {
    const isText = hasFormOf('', value);
    // Labels and annotations may well have such names.
    if (isText && !(PLACED_FIELDS.has(key) && /[A-Z]/.test(key) && parent.model !== 'V1ObjectMeta')) continue;
    const place = placeOf(key, value, { model: '', value: map, path, parent });
    if (place) yield { path: [...path, key], place: formatPath(place), isEntry: isText };
  }
}

function* unknownIn(scope: Scope): Generator<UnknownField> {
  if (!isMapping(scope.value)) return;
  const fields = fieldsOf(scope.model);
  for (const [key, value] of Object.entries(scope.value)) {
    const type = fields.get(key);
    if (type === '') continue;
    const path = [...scope.path, key];
    if (type === undefined) {
      yield { path, ...guess(key, value, scope) };
      continue;
    }
    if (!hasFormOf(type, value)) {
      yield { path, form: type.endsWith('[]') ? 'list' : 'mapping' };
      continue;
    }
    const model = modelIn(type);
    if (type === '{}' && isMapping(value)) yield* strayEntries(value, path, scope);
    if (!MODELS.has(model)) continue;
    if (type === model) yield* unknownIn({ model, value, path, parent: scope });
    else {
      const items = isMapping(value) && type.endsWith('{}') ? Object.entries(value) : listOf(value).entries();
      for (const [step, item] of items)
        yield* unknownIn({ model, value: item, path: [...path, step], parent: scope });
    }
  }
}

/** The parts of another project's object that are Kubernetes' own: its templates of pods and of Jobs. */
function* embedded(value: unknown, path: FieldPath): Generator<Scope> {
  if (Array.isArray(fieldAt(value, 'spec', 'containers'))) yield { model: 'V1PodTemplateSpec', value, path };
  else if (path.at(-3) === 'replicatedJobs' && path.at(-1) === 'template')
    yield { model: 'V1JobTemplateSpec', value, path };
  else if (Array.isArray(value))
    for (const [index, item] of value.entries()) yield* embedded(item, [...path, index]);
  else if (isMapping(value))
    for (const [key, field] of Object.entries(value)) yield* embedded(field, [...path, key]);
}

/**
 * `checked` holds the paths under which every field is known. That is the whole object if its kind has a model, and
 * otherwise its metadata and its templates.
 */
export function unknownFields(
  value: unknown,
  model: string | undefined,
): { unknown: UnknownField[]; checked: FieldPath[] } {
  const scopes = model
    ? [{ model, value, path: [] }]
    : [
        { model: 'V1ObjectMeta', value: fieldAt(value, 'metadata'), path: ['metadata'] },
        ...Object.entries(isMapping(value) ? value : {}).flatMap(([key, field]) =>
          key === 'spec' ? [...embedded(field, [key])] : [],
        ),
      ];
  return {
    unknown: scopes.flatMap((scope) => [...unknownIn(scope)]),
    checked: scopes.map(({ path }) => path),
  };
}
