import type {
  ApiClient,
  DeleteOptions,
  ListOptions,
  Page,
  PatchOptions,
  Selectors,
  WatchEvent,
} from '../../kube/client.ts';
import { ApiError } from '../../kube/errors.ts';
import type { ObjectRef, ResourceType } from '../../kube/resource-type.ts';
import { getOrInsert } from '../../model/grouped.ts';
import type { Pod } from '../../model/pod-shape.ts';
import { SECOND, type Cancel, type Clock } from '../../runtime/clock.ts';
import { isSame, jsonPatched, mergePatched, type ApiObject, type Operation, type Stored } from './objects.ts';

/** The selectors that Updraft uses for pods: a node, phases to take or leave out, and a label that must exist. */
function selector({ fieldSelector = '', labelSelector = '' }: Selectors): (object: Stored) => boolean {
  const [, node] = /^spec\.nodeName=([^,]*)/.exec(fieldSelector) ?? [];
  const leftOut = [...fieldSelector.matchAll(/status\.phase!=(\w+)/g)].map(([, phase]) => phase);
  const [, only] = /status\.phase=(\w+)/.exec(fieldSelector) ?? [];
  const label = leftOut.length > 0 && labelSelector;
  return (object) => {
    const { metadata, spec, status } = object as Stored<'Pod'>;
    return (
      (!node || spec.nodeName === node) &&
      !leftOut.includes(status?.phase) &&
      (!only || status?.phase === only) &&
      (!label || metadata.labels?.[label] !== undefined)
    );
  };
}

/** A watch can resume from about this many changes ago. */
const KEPT_CHANGES = 2000;

interface Change {
  readonly version: number;
  readonly object: Stored;
  readonly before: Stored | undefined;
  readonly gone: boolean;
}

interface Collection {
  readonly objects: Map<string, Stored>;
  readonly log: Change[];
  /** The version of the last change that has left the log. */
  forgotten: number;
  readonly listeners: Set<(change: Change) => void>;
}

/**
 * Stands in for the API server with no socket, so that a virtual clock decides everything. It keeps versions,
 * finalizers and watches, which never time out, and knows objects by kind and name alone, whatever their namespace.
 */
export class MemoryApi implements ApiClient {
  readonly closed = false;
  /** The client's own, as `verb Kind/name`. */
  writes: string[] = [];
  /** The seconds for which a deleted pod lingers, where a kubelet is there to end it. */
  graceOf = (_pod: Stored<'Pod'>): number => 0;
  mayEvict = (_pod: Stored<'Pod'>): boolean => true;
  /** Stands in for the mutating webhook, for the pods that controllers create. */
  admit = (pod: Pod): Pod => pod;
  /** What comes of sending a value. A client that never changes what it has sent can do without the copy. */
  transmit = (value: unknown): unknown => JSON.parse(JSON.stringify(value));
  readonly #clock: Clock;
  #version = 0;
  readonly #kinds = new Map<string, Collection>();
  readonly #broken = new Set<string>();
  readonly #wakers = new Set<() => void>();
  readonly #deletionListeners: ((object: Stored) => void)[] = [];

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  #kind(kind: string): Collection {
    return getOrInsert(this.#kinds, kind, () => ({
      objects: new Map(),
      log: [],
      forgotten: 0,
      listeners: new Set(),
    }));
  }

  all<Kind extends string>(kind: Kind): Stored<Kind>[] {
    return [...this.#kind(kind).objects.values()] as Stored<Kind>[];
  }

  find<Kind extends string>(kind: Kind, name: string): Stored<Kind> | undefined {
    return this.#kind(kind).objects.get(name) as Stored<Kind> | undefined;
  }

  /** Calls `listener` within each write, so a listener must leave its own writes for later. */
  onChange<Kind extends string>(
    kind: Kind,
    listener: (now: Stored<Kind> | undefined, before: Stored<Kind> | undefined, name: string) => unknown,
  ): Cancel {
    type Own = Stored<Kind> | undefined;
    return this.#listen(kind, ({ object, before, gone }) =>
      listener((gone ? undefined : object) as Own, before as Own, object.metadata.name),
    );
  }

  #listen(kind: string, listener: (change: Change) => void): Cancel {
    const { listeners } = this.#kind(kind);
    listeners.add(listener);
    return () => void listeners.delete(listener);
  }

  /** Calls `listener` just before the client deletes or evicts an object. */
  onDeletion(listener: (object: Stored) => void): void {
    this.#deletionListeners.push(listener);
  }

  /** Creates or replaces an object. */
  put(manifest: ApiObject): Stored {
    return this.#store(this.transmit(manifest) as ApiObject);
  }

  /** Creates a pod as a controller would. Nothing may change its parts afterwards. */
  createPod(pod: Pod & Pick<ApiObject, 'metadata'>): void {
    const { metadata, spec } = this.admit(pod);
    const own = { ...metadata, name: pod.metadata.name };
    this.#store({ apiVersion: 'v1', kind: 'Pod', metadata: own, spec, status: { phase: 'Pending' } });
  }

  #store(manifest: ApiObject): Stored {
    const { metadata } = manifest;
    const kind = this.#kind(manifest.kind);
    const before = kind.objects.get(metadata.name);
    const deleted = Boolean(before && metadata.deletionTimestamp && !before.metadata.deletionTimestamp);
    const object = {
      ...manifest,
      metadata: {
        ...metadata,
        uid: metadata.uid ?? before?.metadata.uid ?? `uid-${this.#version}`,
        creationTimestamp:
          metadata.creationTimestamp ??
          before?.metadata.creationTimestamp ??
          new Date(this.#clock.now()).toISOString(),
        generation:
          (before?.metadata.generation ?? 0) + Number(deleted || !isSame(before?.spec, manifest.spec)),
        resourceVersion: String(++this.#version),
      },
    };
    const gone =
      Boolean(metadata.deletionTimestamp) &&
      !metadata.finalizers?.length &&
      !metadata.deletionGracePeriodSeconds;
    if (gone) kind.objects.delete(metadata.name);
    else kind.objects.set(metadata.name, object);
    const change = { version: this.#version, object, before, gone };
    if (kind.log.push(change) > 2 * KEPT_CHANGES)
      kind.forgotten = kind.log.splice(0, KEPT_CHANGES).at(-1)?.version ?? 0;
    for (const listener of kind.listeners) listener(change);
    return object;
  }

  /** Applies a merge patch. Nothing may change its lists afterwards. */
  edit(kind: string, name: string, patch: object): Stored {
    return this.#store(mergePatched(this.#existing(kind, name), patch) as ApiObject);
  }

  #existing(kind: string, name: string): Stored {
    const object = this.find(kind, name);
    if (!object) throw new ApiError(404, 'NotFound', name);
    return object;
  }

  #grace(kind: string, name: string): number {
    const pod = kind === 'Pod' && this.find('Pod', name);
    return pod ? this.graceOf(pod) : 0;
  }

  remove(kind: string, name: string, seconds = this.#grace(kind, name)): void {
    const deletionTimestamp = new Date(this.#clock.now() + seconds * SECOND).toISOString();
    this.edit(kind, name, { metadata: { deletionTimestamp, deletionGracePeriodSeconds: seconds || null } });
  }

  /** Fails every watch of this kind until the result is called. */
  breakWatch(kind: string): Cancel {
    this.#broken.add(kind);
    for (const wake of this.#wakers) wake();
    return () => void this.#broken.delete(kind);
  }

  async get<T>({ kind }: ResourceType<T>, { name }: ObjectRef): Promise<T | undefined> {
    return this.find(kind, name) as T | undefined;
  }

  async list<T>({ kind }: ResourceType<T>, options: ListOptions = {}): Promise<T[]> {
    return this.all(kind).filter(selector(options)) as T[];
  }

  async *pages<T>({ kind }: ResourceType<T>, options: ListOptions = {}): AsyncGenerator<Page<T>> {
    yield { items: this.all(kind).filter(selector(options)) as T[], resourceVersion: String(this.#version) };
  }

  async *watch<T>(
    { kind }: ResourceType<T>,
    options: ListOptions & { resourceVersion: string },
  ): AsyncGenerator<WatchEvent<T>> {
    const { signal } = options;
    const [stored, selects, since] = [this.#kind(kind), selector(options), Number(options.resourceVersion)];
    if (since < stored.forgotten) throw new ApiError(410, 'Expired', 'it is too old');
    const queue: WatchEvent<T>[] = [];
    let resume: (() => void) | undefined;
    const wake = (): void => resume?.();
    const report = ({ object, before, gone }: Change): void => {
      const [was, is] = [before && selects(before), !gone && selects(object)];
      if (!was && !is) return;
      queue.push({ type: is ? (was ? 'MODIFIED' : 'ADDED') : 'DELETED', object: object as T });
      wake();
    };
    for (const change of stored.log) if (change.version > since) report(change);
    const cancel = this.#listen(kind, report);
    signal?.addEventListener('abort', wake);
    this.#wakers.add(wake);
    try {
      if (!this.#broken.has(kind)) yield { type: 'OPENED' };
      while (!signal?.aborted) {
        if (this.#broken.has(kind)) throw new Error('the connection broke');
        const event = queue.shift();
        if (event) yield event;
        else await new Promise<void>((resolve) => (resume = resolve));
      }
      signal.throwIfAborted();
    } finally {
      cancel();
      this.#wakers.delete(wake);
    }
  }

  async create<T>({ apiVersion, kind }: ResourceType<T>, object: object): Promise<T> {
    const manifest = { ...object, apiVersion, kind } as ApiObject;
    const { name } = manifest.metadata;
    if (this.find(kind, name)) throw new ApiError(409, 'AlreadyExists', name);
    this.writes.push(`create ${kind}/${name}`);
    return this.put(manifest) as T;
  }

  async apply<T>({ apiVersion, kind }: ResourceType<T>, object: object): Promise<T> {
    return this.put({ ...object, apiVersion, kind } as ApiObject) as T;
  }

  async patch<T>(
    { kind }: ResourceType<T>,
    { name }: ObjectRef,
    patch: object,
    { style }: PatchOptions = {},
  ): Promise<T> {
    const [before, sent] = [this.#existing(kind, name), this.transmit(patch)];
    const after = (
      style === 'json' ? jsonPatched(before, sent as Operation[]) : mergePatched(before, sent)
    ) as Stored;
    if (after.metadata.resourceVersion !== before.metadata.resourceVersion)
      throw new ApiError(409, 'Conflict', name);
    this.writes.push(`patch ${kind}/${name}`);
    return (isSame(after, before) ? before : this.#store(after)) as T;
  }

  async delete(
    { kind }: Pick<ResourceType, 'kind'>,
    { name }: ObjectRef,
    { uid, gracePeriodSeconds }: DeleteOptions = {},
  ): Promise<boolean> {
    const before = this.find(kind, name);
    if (!before || (uid && uid !== before.metadata.uid)) return false;
    this.writes.push(`delete ${kind}/${name}`);
    if (before.metadata.deletionTimestamp) {
      if (gracePeriodSeconds === 0) this.remove(kind, name, 0);
      return true;
    }
    for (const listener of this.#deletionListeners) listener(before);
    this.remove(kind, name, Math.min(this.#grace(kind, name), gracePeriodSeconds ?? Infinity));
    return true;
  }

  async evict(ref: ObjectRef, options?: { uid?: string }): Promise<'evicted' | 'gone' | 'blocked'> {
    const pod = this.find('Pod', ref.name);
    if (pod && !this.mayEvict(pod)) return 'blocked';
    return (await this.delete({ kind: 'Pod' }, ref, options)) ? 'evicted' : 'gone';
  }
}
