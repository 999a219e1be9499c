// Follows a cluster's watches, and writes what changes in the fields that a recording holds.
import { formatPath } from '../../api/fields.ts';
import type { ApiClient } from '../../kube/client.ts';
import { identify, keyOf } from '../../kube/resource-type.ts';
import { WatchCache } from '../../kube/watch-cache.ts';
import { tidied } from '../../manifests/conform.ts';
import { fieldAt } from '../../manifests/document.ts';
import { InputError } from '../../manifests/problems.ts';
import { counted } from '../../model/messages.ts';
import {
  HEARTBEAT_INTERVAL,
  recordedObject,
  RECORDING_FORMAT,
  RECORDING_VERSION,
} from '../../replay/recording-format.ts';
import { SECOND, sleep, type Clock } from '../../runtime/clock.ts';
import { createLogger, describeError } from '../../runtime/logger.ts';
import { checkAccess, type ReadAccess, type RecordedKind } from './access.ts';
import type { JournalEntry } from './journal.ts';
import type { Output } from './output.ts';

export interface RecorderOptions {
  readonly client: ApiClient;
  readonly clock: Clock;
  readonly output: Output;
  /** How long to record for, once every kind has been listed. */
  readonly duration?: number | undefined;
  /** Takes a sentence for whoever runs the recorder. */
  readonly tell: (message: string) => void;
}

/**
 * The server is given this long to send what happened while no recorder ran. Nothing says when it has sent all, so this
 * allows for a busy one. What happens meanwhile is recorded too.
 */
const CATCH_UP_SECONDS = 6;

const SCHEMAS = new Map(recordedObject.options.map((schema) => [schema.shape.kind.value, schema]));

class Recorder {
  readonly #options: RecorderOptions;
  readonly #failure = new AbortController();
  readonly #unreadable = new Set<string>();

  constructor(options: RecorderOptions) {
    this.#options = options;
  }

  async run(access: ReadAccess, stop: AbortSignal): Promise<void> {
    const { clock, tell, duration = Infinity } = this.#options;
    const signal = AbortSignal.any([stop, this.#failure.signal]);
    const { cluster, unread, readable } = access;
    this.#write({
      type: 'header',
      format: RECORDING_FORMAT,
      version: RECORDING_VERSION,
      cluster,
      unread: [...unread],
    });

    // The watches outlast the last heartbeat, which is written only while they are fresh.
    const finished = new AbortController();
    const caches = new Map(readable.map((each) => [each.kind, this.#cacheOf(each)]));
    const watching = readable.map(async (each) => {
      await this.#catchUp(each, signal);
      await caches.get(each.kind)?.run(finished.signal);
    });
    await Promise.all(
      [...caches].map(async ([kind, cache]) => {
        await cache.whenSynced(signal);
        if (!cache.synced) return;
        // What an earlier recorder left alive, and the list lacks, was deleted in between.
        const uids = cache.values();
        const present = new Set(uids);
        for (const uid of this.#options.output.journal.uidsOf(kind))
          if (!present.has(uid)) this.#write({ type: 'delete', uid });
        this.#write({ type: 'listed', kind, uids });
      }),
    );
    const count = (kind: RecordedKind['kind']): number => caches.get(kind)?.size ?? 0;
    if (!signal.aborted)
      tell(`Recording ${counted(count('Node'), 'node')} and ${counted(count('Pod'), 'pod')}.`);

    // With no heartbeat while a watch is broken, a reader can tell the gap from a quiet cluster.
    const beat = (): void => {
      if (![...caches.values()].every(({ fresh }) => fresh)) return;
      const versions = Object.fromEntries([...caches].map(([kind, { position }]) => [kind, position]));
      this.#write({ type: 'heartbeat', versions });
    };
    for (const end = clock.now() + duration; !signal.aborted && clock.now() < end;) {
      beat();
      await sleep(clock, Math.min(HEARTBEAT_INTERVAL, end - clock.now()), signal);
    }
    beat();
    finished.abort();
    await Promise.all(watching);
    this.#failure.signal.throwIfAborted();
  }

  #write(entry: JournalEntry): void {
    const { output, clock } = this.#options;
    if (this.#failure.signal.aborted || !output.journal.note(entry)) return;
    const { type, ...fields } = entry;
    try {
      output.append(JSON.stringify({ type, at: new Date(clock.now()).toISOString(), ...fields }));
    } catch (error) {
      // A cache would swallow the error, and go on as if the line had been written.
      this.#failure.abort(new Error('cannot write the recording', { cause: error }));
    }
  }

  /** Writes what may be kept of an object, if that has changed, and returns its uid. */
  #put(kind: RecordedKind['kind'], served: object): string {
    const schema = SCHEMAS.get(kind) ?? recordedObject;
    const whole = { ...served, kind };
    const uid = String(fieldAt(served, 'metadata', 'uid'));
    // A newer Kubernetes may have fields that the schema would refuse. Dropping them is slow, so it comes second.
    const first = schema.safeParse(whole);
    const { data: object, error } = first.success ? first : schema.safeParse(tidied(schema, whole));
    if (object) this.#write({ type: 'put', object });
    else {
      const problem = `${formatPath(error.issues[0]?.path ?? [])}: ${error.issues[0]?.message}`;
      if (!this.#unreadable.has(problem))
        this.#options.tell(
          `Warning: left out ${kind} ${keyOf(identify(served))}, and any like it: ${problem}`,
        );
      this.#unreadable.add(problem);
    }
    return uid;
  }

  /** The cache keeps only uids, by which a deletion is known, also when another object has taken the name. */
  #cacheOf({ type, kind }: RecordedKind): WatchCache<object, string> {
    const { client, clock, tell } = this.#options;
    const slim = (object: object): string => this.#put(kind, object);
    const cache = new WatchCache({ client, clock, type, slim, logger: createLogger('silent') });
    cache.onChange((now, before) => {
      if (before !== undefined && before !== now) this.#write({ type: 'delete', uid: before });
    });
    let isBroken = false;
    cache.failed.add((error) => {
      if (!isBroken)
        tell(`Warning: lost the watch of ${type.plural}, and will try again: ${describeError(error)}`);
      isBroken = true;
    });
    cache.refreshed.add(() => {
      if (isBroken) tell(`The watch of ${type.plural} is back.`);
      isBroken = false;
    });
    return cache;
  }

  /** Takes up an earlier recorder's watch, which recovers the pods that came and went since it stopped. */
  async #catchUp({ type, kind }: RecordedKind, signal: AbortSignal): Promise<void> {
    const { client, output, tell } = this.#options;
    const resourceVersion = output.journal.versions[kind];
    if (!resourceVersion) return;
    const events = client.watch(type, {
      resourceVersion,
      timeoutSeconds: CATCH_UP_SECONDS,
      signal: AbortSignal.any([signal, AbortSignal.timeout(10 * CATCH_UP_SECONDS * SECOND)]),
    });
    try {
      for await (const event of events) {
        if (!('object' in event)) continue;
        const uid = this.#put(kind, event.object);
        if (event.type === 'DELETED') this.#write({ type: 'delete', uid });
      }
    } catch (error) {
      if (!signal.aborted && kind === 'Pod')
        tell(
          `Warning: pods that came and went since the last recorder stopped are missing: ${describeError(error)}`,
        );
    }
  }
}

/**
 * Records until `stop` aborts, and outlasts any failure of the API server. It throws if it cannot begin, or cannot
 * write. An output that holds another cluster's recording gives an InputError.
 */
export async function record(options: RecorderOptions, stop: AbortSignal): Promise<void> {
  const access = await checkAccess(options.client, stop).catch((error: unknown) => {
    throw new Error('cannot read the cluster', { cause: error });
  });
  if (!access.isEnough) throw new Error(access.refusal);
  const { cluster } = options.output.journal;
  if (cluster && access.cluster && cluster !== access.cluster)
    throw new InputError(
      'the file holds a recording of another cluster. Name a new file, or choose that cluster',
    );
  if (access.refusal) options.tell(`Warning: ${access.refusal}, or a replay will know nothing of them.`);
  await new Recorder(options).run(access, stop);
}
