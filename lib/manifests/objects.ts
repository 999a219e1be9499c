import { formatPath } from '../api/fields.ts';
import { nearest } from '../model/messages.ts';
import { fieldAt, isMapping, position, type Document, type FieldPath, type Source } from './document.ts';
import { jsonDocuments } from './json-documents.ts';
import { InputError, LIMITS, type Warn } from './problems.ts';
import { yamlDocuments } from './yaml-documents.ts';

/** Where an object came from. */
export interface Origin {
  /** `file:line` of a field. */
  readonly position: (path: FieldPath) => string;
  /** A message with file, line, object and field before it. */
  readonly remark: (path: FieldPath, message: string) => string;
}

/** An object of any kind, with nothing checked but that it has one. */
export interface RawObject {
  readonly kind: string;
  /** Empty for the core group, and undefined when there is no apiVersion. */
  readonly group: string | undefined;
  readonly value: Record<string, unknown>;
  readonly origin: Origin;
}

/** A remark quotes names and keys, which a file can make as long as it likes. No valid one is this long. */
const LONGEST_PART = 1000;

const abridged = (text: string): string =>
  text.length > LONGEST_PART ? `${text.slice(0, LONGEST_PART / 2)}…${text.slice(-LONGEST_PART / 2)}` : text;

function textAt(value: unknown, ...path: string[]): string | undefined {
  const field = fieldAt(value, ...path);
  return typeof field === 'string' && field !== '' ? field : undefined;
}

/** An unknown kind is skipped, so a known one that is mistyped must not pass for one. */
function typeProblem(value: Record<string, unknown>): { field: string; message: string } | undefined {
  for (const field of ['kind', 'apiVersion']) {
    const written = textAt(value, field) ?? '';
    const meant = written.normalize('NFKC').replace(/[^\w./-]|\.$/g, '');
    if (meant !== written)
      return { field, message: `${JSON.stringify(written)} has a stray character. Did you mean ${meant}?` };
  }
  const isMistypedList = Array.isArray(value.items) && nearest(textAt(value, 'kind') ?? '', ['List']);
  return isMistypedList ? { field: 'kind', message: 'is not a known kind. Did you mean List?' } : undefined;
}

function objectsOf(source: Source, { value: root, offsetOf }: Document, warn: Warn): RawObject[] {
  function visit(
    value: unknown,
    base: FieldPath,
    implied?: { kind?: string; apiVersion?: string },
  ): RawObject[] {
    const at = (path: FieldPath): string => position(source, offsetOf([...base, ...path]));
    if (base.length > LIMITS.nesting) throw new InputError(`${at([])}: lists are nested too deeply`);
    if (value === null || (isMapping(value) && Object.keys(value).length === 0)) return [];
    if (Array.isArray(value)) return value.flatMap((item, index) => visit(item, [...base, index], implied));

    const kind = textAt(value, 'kind') ?? implied?.kind;
    const apiVersion = textAt(value, 'apiVersion') ?? implied?.apiVersion;
    if (!kind || !isMapping(value)) {
      // `helm template` prints these two lines first for a chart from a registry.
      if (textAt(value, 'Pulled') && textAt(value, 'Digest')) return [];
      if (!source.discovered || fieldAt(value, 'spec')) {
        throw new InputError(`${at([])}: kind: is missing, so this is not a Kubernetes object`);
      }
      warn(`${source.name}: skipped what is not a Kubernetes object`);
      return [];
    }
    const problem = apiVersion || !source.discovered ? typeProblem(value) : undefined;
    if (problem) throw new InputError(`${at([problem.field])}: ${problem.field}: ${problem.message}`);
    if (kind === 'List' || (kind.endsWith('List') && 'items' in value)) {
      // The API server leaves the kind out of the items of a PodList.
      const ofItems = kind === 'List' ? undefined : { kind: kind.replace(/List$/, ''), apiVersion };
      return visit(value.items ?? null, [...base, 'items'], ofItems);
    }

    const subject = [kind, textAt(value, 'metadata', 'name')].filter(Boolean).join(' ');
    const remark: Origin['remark'] = (path, message) =>
      [at(path), ...[subject, formatPath(path), message].map(abridged)].filter(Boolean).join(': ');
    const group = apiVersion?.replace(/(^|\/)v\d\w*$/, '');
    return [{ kind, group, value, origin: { position: at, remark } }];
  }
  return visit(root, []);
}

/** Every object in a file, with lists unpacked. */
export function rawObjects(source: Source, warn: Warn): RawObject[] {
  const documents = jsonDocuments(source) ?? yamlDocuments(source, warn);
  return documents.flatMap((document) => objectsOf(source, document, warn));
}
