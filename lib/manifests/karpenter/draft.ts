import type { Kind } from '../../api/kind.ts';
import { didYouMean } from '../../model/messages.ts';
import { conform, type Conformed, tidied } from '../conform.ts';
import { fieldAt, isMapping, Spelled, type FieldPath } from '../document.ts';
import type { RawObject } from '../objects.ts';

export interface Remark {
  /** `needs` means that the object should not be applied until someone supplies or mends the field. */
  readonly kind: 'dropped' | 'note' | 'needs';
  readonly path: FieldPath;
  readonly message: string;
  /** The field could not be read at all, where other remarks are on a field that was understood. */
  readonly isFault?: true;
}

export interface Imported {
  readonly source: RawObject;
  /** Absent when no safe translation exists. */
  readonly object: Mapping | undefined;
  readonly remarks: readonly Remark[];
}

export type Mapping = Record<string, unknown>;

/** A copy with YAML's spellings resolved. `1.10` stays text, since a number would lose its zero. */
export function plain(value: unknown): unknown {
  if (value instanceof Spelled)
    return String(value.value) === value.text || typeof value.value === 'boolean' ? value.value : value.text;
  if (Array.isArray(value)) return value.map(plain);
  if (!isMapping(value)) return value;
  return Object.fromEntries(
    Object.entries(value).flatMap(([key, each]) => (each === null ? [] : [[key, plain(each)]])),
  );
}

function at(root: unknown, path: FieldPath): unknown {
  return path.reduce(
    (parent, step) =>
      Array.isArray(parent) ? (parent as unknown[])[Number(step)] : fieldAt(parent, String(step)),
    root,
  );
}

/**
 * Labels and annotations that tools put there. A GitOps tool would take the new object for one of its own that
 * is not in git, and prune it: for a pool, that drains its nodes.
 */
const BOOKKEEPING = [
  /(^|\.)karpenter\./,
  /^eks\.amazonaws\.com\//,
  /^kubectl\.kubernetes\.io\//,
  /^meta\.helm\.sh\/|^helm\.sh\/chart$/,
  /^app\.kubernetes\.io\/(managed-by|instance)$/,
  /^argocd\.argoproj\.io\/(instance|tracking-id|installation-id)$/,
  /\.toolkit\.fluxcd\.io\/(name|namespace)$/,
  /^applyset\.kubernetes\.io\//,
];

const TOP_FIELDS = ['apiVersion', 'kind', 'metadata', 'spec', 'status'];

export const nameOf = ({ value }: RawObject): string => String(plain(fieldAt(value, 'metadata', 'name')));

/** One of Karpenter's objects on its way to being one of ours, with every loss written down. */
export class Draft {
  readonly spec: Mapping;
  name: string;
  readonly #raw: RawObject;
  readonly #remarks: Remark[] = [];

  constructor(raw: RawObject) {
    const spec = plain(raw.value.spec);
    this.#raw = raw;
    this.spec = isMapping(spec) ? spec : {};
    this.name = nameOf(raw);
    if (spec !== undefined && spec !== null && !isMapping(spec)) this.fault([], 'must be a map of fields');
    for (const key of Object.keys(raw.value).filter((each) => !TOP_FIELDS.includes(each))) {
      const hint = didYouMean(key, TOP_FIELDS) || ' Does it belong under spec?';
      this.#remarks.push({
        kind: 'needs',
        path: [key],
        message: `is not a known field.${hint}`,
        isFault: true,
      });
    }
  }

  remark(kind: Remark['kind'], path: FieldPath, message: string): void {
    this.#remarks.push({ kind, path: ['spec', ...path], message });
  }

  fault(path: FieldPath, message: string): void {
    this.#remarks.push({ kind: 'needs', path: ['spec', ...path], message, isFault: true });
  }

  get(...path: FieldPath): unknown {
    return at(this.spec, path);
  }

  /** Removes a field that lives on in another form, and returns it. */
  take(...path: FieldPath): unknown {
    const [parent, last, value] = [at(this.spec, path.slice(0, -1)), path.at(-1), this.get(...path)];
    if (Array.isArray(parent)) parent.splice(Number(last), 1);
    else if (isMapping(parent)) delete parent[String(last)];
    return value;
  }

  /** Removes a field without which nodes would not be what they were, so that someone must look at it. */
  lose(path: FieldPath, why: string): void {
    if (this.take(...path) !== undefined) this.remark('needs', path, `is left out: ${why}`);
  }

  /** Removes a field whose loss changes nothing for pods. */
  drop(path: FieldPath, why: string): void {
    if (this.take(...path) !== undefined) this.remark('dropped', path, why);
  }

  giveUp(): Imported {
    return { source: this.#raw, object: undefined, remarks: this.#remarks };
  }

  /**
   * Drops the fields that our kind lacks, and reports what else keeps it from being valid. `check` gets a valid
   * object, for the rules that the webhook adds to the schema.
   */
  finish<T>(kind: Kind<T>, check?: (valid: T) => void): Imported {
    const metadata = { name: this.name, ...this.#keptMetadata(kind) };
    const read = (): Conformed<T> => conform(kind.schema, { metadata, spec: this.spec });
    const first = read();
    for (const { path, message, isUnknown } of first.kind === 'invalid' ? first.faults : []) {
      if (!isUnknown) continue;
      this.take(...path.slice(1));
      this.fault(path.slice(1), `is left out, as it ${message}`);
    }
    const result = read();
    if (result.kind === 'valid') check?.(result.value);
    for (const { path, message } of result.kind === 'invalid' ? result.faults : [])
      this.#remarks.push({ kind: 'needs', path, message, isFault: true });
    const object = {
      apiVersion: kind.apiVersion,
      kind: kind.kind,
      metadata,
      spec: fieldAt(tidied(kind.schema, { spec: this.spec }), 'spec'),
    };
    return { ...this.giveUp(), object };
  }

  #keptMetadata({ namespaced }: Pick<Kind, 'namespaced'>): Mapping {
    const read = (field: string): unknown => plain(fieldAt(this.#raw.value, 'metadata', field));
    const kept: Mapping = namespaced ? { namespace: read('namespace') ?? 'default' } : {};
    for (const field of ['labels', 'annotations']) {
      const all = read(field);
      const entries = Object.entries(isMapping(all) ? all : {}).filter(
        ([key]) => !BOOKKEEPING.some((pattern) => pattern.test(key)),
      );
      if (entries.length > 0)
        kept[field] = Object.fromEntries(entries.map(([key, value]) => [key, String(value)]));
    }
    return kept;
  }
}
