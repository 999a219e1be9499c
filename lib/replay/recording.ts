// Turns a cluster's history into demand. What the cluster's own autoscaler did to pods is taken out again.
import { isDeepStrictEqual } from 'node:util';
import { formatPath } from '../api/fields.ts';
import { SYSTEM_PRIORITIES } from '../manifests/admission.ts';
import { InputError, type Warn } from '../manifests/problems.ts';
import { TEMPLATE_HASH } from '../model/deployment.ts';
import { digest } from '../model/digest.ts';
import { pushTo } from '../model/grouped.ts';
import { GROUP, Label } from '../model/labels.ts';
import { controllerOf } from '../model/pod-record.ts';
import { HOUR, MINUTE, SECOND, timestamp } from '../runtime/clock.ts';
import {
  HEARTBEAT_INTERVAL,
  RECORDING_FORMAT,
  recordingLine,
  type RecordedObject,
  type RecordingLine,
} from './recording-format.ts';
import {
  TRACE_LIMITS,
  type Span,
  type Trace,
  type TraceJob,
  type TraceObject,
  type TraceService,
  type TraceTemplate,
} from './trace.ts';

type Recorded<Kind> = Extract<RecordedObject, { kind: Kind }>;

/** A controller creates a lost replica's successor within this time of the loss. */
const SUCCESSION = 10 * SECOND;
/** A Job waits up to six minutes before it creates a lost pod again. */
const JOB_SUCCESSION = 7 * MINUTE;

interface PodLife {
  /** As it was first seen. Later labels and owners may be an autoscaler's doing. */
  readonly pod: Recorded<'Pod'>;
  readonly start: number;
  nodeName?: string | undefined;
  boundAt?: number;
  /** When its controller stopped counting it. */
  end: number;
  goneAt: number;
  evicted: boolean;
}

const instantOf = (written: string | null | undefined): number => (written ? Date.parse(written) : Infinity);

/** Kubernetes' times are whole seconds, so they are used only where the recorder learned of something late. */
const earlier = (at: number, stamped: number): number => (stamped + 2 * SECOND < at ? stamped : at);

function observe(life: PodLife, { metadata, spec, status }: Recorded<'Pod'>, at: number): void {
  life.nodeName ??= spec.nodeName;
  if (spec.nodeName) life.boundAt ??= earlier(at, instantOf(status?.startTime));
  life.evicted ||= status?.conditions?.some((each) => each.status === 'True') ?? false;
  if (life.end < Infinity) return;
  const since = (stamped: number): number => Math.max(life.start, earlier(at, stamped));
  if (status?.phase === 'Succeeded' || status?.phase === 'Failed') {
    const ends = (status.containerStatuses ?? []).map(({ state }) =>
      instantOf(state?.terminated?.finishedAt),
    );
    life.end = since(ends.length > 0 ? Math.max(...ends) : at);
  } else if (metadata.deletionTimestamp) {
    const grace = (metadata.deletionGracePeriodSeconds ?? 0) * SECOND;
    life.end = since(instantOf(metadata.deletionTimestamp) - grace);
  } else if (controllerOf(life.pod) && !controllerOf({ metadata })) life.end = at;
}

/** Volumes and a node's name belong to the recorded cluster, as do the tolerations that Updraft added there. */
function templateOf({ metadata, spec }: Recorded<'Pod'>): TraceTemplate {
  const { nodeName: _node, volumes: _volumes, schedulingGates: _gates, tolerations, ...kept } = spec;
  const { [Label.zone]: _zone, [Label.region]: _region, ...labels } = metadata.labels ?? {};
  return {
    metadata: { labels, annotations: metadata.annotations },
    spec: { ...kept, tolerations: tolerations?.filter(({ key }) => !key?.startsWith(`${GROUP}/`)) },
  };
}

/**
 * Joins each pod to the one that replaced it, if `deadline` allows: `[[a, a's successor], [b]]`.
 * The pods have one owner, and are in order of creation.
 */
function successions(lives: readonly PodLife[], deadline: (life: PodLife) => number): PodLife[][] {
  const chains = new Map<PodLife, PodLife[]>();
  const ended = lives.filter((life) => life.end < Infinity).sort((a, b) => a.end - b.end);
  let [vacant, next]: [PodLife[], number] = [[], 0];
  const all: PodLife[][] = [];
  for (const life of lives) {
    for (let each; (each = ended[next]) && each.end <= life.start && chains.has(each); next++)
      vacant.push(each);
    vacant = vacant.filter((each) => life.start <= deadline(each));
    const predecessor = vacant.shift();
    const chain = (predecessor && chains.get(predecessor)) ?? [];
    if (chain.push(life) === 1) all.push(chain);
    chains.set(life, chain);
  }
  return all;
}

/** A DaemonSet's template names its priority class, and only its pods have the number. */
function traceObject(object: Recorded<TraceObject['kind']>): TraceObject {
  if (object.kind !== 'DaemonSet') return object;
  const { metadata, spec } = object.spec.template;
  const priority = spec.priority ?? new Map(SYSTEM_PRIORITIES).get(spec.priorityClassName ?? '');
  return { ...object, spec: { selector: {}, template: { metadata, spec: { ...spec, priority } } } };
}

/** The objects of a recording, followed line by line. */
class History {
  start = Infinity;
  end = -Infinity;
  readonly pods: PodLife[] = [];
  readonly nodes: { start: number; end: number; node: Recorded<'Node'> }[] = [];
  readonly objects: { start: number; end: number; object: TraceObject }[] = [];
  /** By uid. */
  readonly #live = new Map<string, Tracked>();

  read(line: RecordingLine): void {
    // A clock that is set back must not make anything end before it began.
    const at = (this.end = Math.max(this.end, Date.parse(line.at)));
    this.start = Math.min(this.start, at);
    if (line.type === 'put') this.#put(line.object, at);
    else if (line.type === 'delete') this.#delete(line.uid, at);
    else if (line.type === 'listed') {
      const present = new Set(line.uids);
      for (const [uid, { kind }] of this.#live)
        if (kind === line.kind && !present.has(uid)) this.#delete(uid, at);
    }
  }

  #delete(uid: string, at: number): void {
    const tracked = this.#live.get(uid);
    this.#live.delete(uid);
    if (tracked) tracked.life.end = Math.min(tracked.life.end, at);
    if (tracked?.kind === 'Pod') tracked.life.goneAt = at;
  }

  #put(object: RecordedObject, at: number): void {
    const { uid, creationTimestamp } = object.metadata;
    const known = this.#live.get(uid);
    const created = instantOf(creationTimestamp);
    const start = created < this.start - SECOND ? created : earlier(at, created);
    if (object.kind === 'Pod') {
      const fresh = { pod: object, start, end: Infinity, goneAt: Infinity, evicted: false };
      const life = known?.kind === 'Pod' ? known.life : fresh;
      if (life === fresh) this.pods.push(life);
      this.#live.set(uid, { kind: 'Pod', life });
      observe(life, object, at);
    } else if (object.kind === 'Node') {
      // The labels that give a Node's price may come after it has registered.
      if (known?.kind === 'Node') return void (known.life.node = object);
      const life = { start, end: Infinity, node: object };
      this.nodes.push(life);
      this.#live.set(uid, { kind: 'Node', life });
    } else {
      const whole = traceObject(object);
      if (known && 'object' in known.life && isDeepStrictEqual(known.life.object, whole)) return;
      if (known) known.life.end = at;
      const life = { start: known ? at : start, end: Infinity, object: whole };
      this.objects.push(life);
      this.#live.set(uid, { kind: object.kind, life });
    }
  }
}

type Tracked =
  | { readonly kind: 'Pod'; readonly life: PodLife }
  | { readonly kind: 'Node'; readonly life: History['nodes'][number] }
  | { readonly kind: TraceObject['kind']; readonly life: History['objects'][number] };

/** Pods that belong to a node, or that only keep room, are not demand. */
function isDemand({ pod }: PodLife): boolean {
  const isStatic = pod.metadata.annotations?.['kubernetes.io/config.mirror'] !== undefined;
  return (
    !isStatic && !['DaemonSet', 'Node', 'Balloon', 'CapacityBuffer'].includes(controllerOf(pod)?.kind ?? '')
  );
}

function workloadsOf({ pods, nodes, start, end }: History, warn: Warn): Pick<Trace, 'jobs' | 'services'> {
  const zones = new Map(
    nodes.map(({ node: { metadata } }) => [metadata.name, metadata.labels?.[Label.zone]]),
  );
  const zoneOf = ({ pod, nodeName }: PodLife): string | undefined =>
    pod.spec.volumes?.some((each) => each.persistentVolumeClaim) ? zones.get(nodeName ?? '') : undefined;
  const groups = new Map<string, PodLife[]>();
  for (const life of pods
    .filter((each) => isDemand(each) && each.end > start)
    .sort((a, b) => a.start - b.start)) {
    const { uid, ownerReferences } = life.pod.metadata;
    const owner = ownerReferences?.find(({ controller }) => controller)?.uid;
    pushTo(groups, owner ? `${owner} ${digest(templateOf(life.pod).spec)} ${zoneOf(life)}` : uid, life);
  }

  const [jobs, services]: [TraceJob[], TraceService[]] = [[], []];
  let unbound = 0;
  for (const lives of groups.values()) {
    const [first] = lives;
    if (!first) continue;
    const { namespace = 'default', labels } = first.pod.metadata;
    const owner = controllerOf(first.pod);
    const volumeZone = zoneOf(first);
    if (owner && (first.pod.spec.restartPolicy ?? 'Always') === 'Always') {
      // A StatefulSet waits until the old pod has gone.
      const lost = (life: PodLife): number => (owner.kind === 'StatefulSet' ? life.goneAt : life.end);
      const replicas = successions(lives, (life) => lost(life) + SUCCESSION).map((chain): Span => ({
        start: chain[0]?.start ?? start,
        end: chain.at(-1)?.end ?? end,
      }));
      const isDeployment = owner.kind === 'ReplicaSet' && labels?.[TEMPLATE_HASH] !== undefined;
      services.push({
        namespace,
        name: owner.name,
        template: templateOf(first.pod),
        volumeZone,
        isDeployment,
        replicas,
      });
      continue;
    }
    for (const chain of successions(lives, (life) =>
      life.evicted ? life.end + JOB_SUCCESSION : -Infinity,
    )) {
      // Only the last attempt is work that had to be done.
      const last = chain.findLast((life) => life.boundAt !== undefined);
      if (last?.boundAt === undefined) {
        unbound++;
        continue;
      }
      jobs.push({
        namespace,
        name: last.pod.metadata.name,
        template: templateOf(last.pod),
        volumeZone,
        start: chain[0]?.start ?? start,
        duration: Math.max(0, last.end - Math.max(last.boundAt, start)),
      });
    }
  }
  if (unbound > 0)
    warn(`left out ${unbound} of the recording's jobs, which never started, so their run time is unknown`);
  return { jobs, services };
}

/** Whether a file that begins so is a recording. */
export function isRecording(beginning: string): boolean {
  return /^\s*[{[]/.test(beginning);
}

/**
 * Reads a recording. A line that is cut short is passed over if it is the last, or if a header follows it, since
 * a recorder was killed there. Throws an InputError.
 */
export async function readRecording(
  name: string,
  lines: AsyncIterable<string> | Iterable<string>,
  warn: Warn,
): Promise<Trace> {
  const history = new History();
  let number = 0;
  let cut: number | undefined;
  for await (const text of lines) {
    number++;
    if (text.trim() === '') continue;
    const hasBegun = history.start < Infinity;
    const value = jsonOrUndefined(text);
    const isHeader =
      typeof value === 'object' && value !== null && 'type' in value && value.type === 'header';
    if (!hasBegun && !isHeader)
      throw new InputError(
        `${name}:${number}: is not the header of an ${RECORDING_FORMAT}: give a file from updraft record, or a CSV`,
      );
    if (cut !== undefined && !isHeader) throw new InputError(`${name}:${cut}: is not JSON`);
    cut = value === undefined ? number : undefined;
    if (value === undefined) {
      const place = `${name}:${number}`;
      warn(() => `${place}: skipped a line that is not whole, as a recorder leaves it when it is killed`);
      continue;
    }
    const { data: line, error } = recordingLine.safeParse(value);
    if (!line) {
      const faults = error.issues
        .slice(0, 5)
        .map(({ path, message }) => [formatPath(path), message].filter(Boolean));
      throw new InputError(faults.map((fault) => [`${name}:${number}`, ...fault].join(': ')));
    }
    const silence = Date.parse(line.at) - history.end;
    if (hasBegun && silence > 5 * HEARTBEAT_INTERVAL) {
      const gap = `${name}:${number}: nothing was recorded for ${Math.round(silence / MINUTE)} minutes from ${timestamp(history.end)}`;
      warn(() => `${gap}, so what ended in that time is taken to have lasted through it`);
    }
    if (line.type === 'header' && line.unread?.length)
      warn(
        `${name} was recorded with no permission to read the kinds ${line.unread.join(', ')}, so the replay has none of them`,
      );
    history.read(line);
    if (history.pods.length > TRACE_LIMITS.pods)
      throw new InputError(
        `${name}:${number}: takes the trace past its limit of ${TRACE_LIMITS.pods} pods; replay a part at a time`,
      );
  }
  const { start, end, objects, nodes } = history;
  if (!(end > start)) throw new InputError(`${name}: covers no time; record for longer`);
  if (end - start > TRACE_LIMITS.days * 24 * HOUR)
    throw new InputError(
      `${name}: runs from ${timestamp(start)} to ${timestamp(end)}, past the limit of ${TRACE_LIMITS.days} days`,
    );
  return { start, end, ...workloadsOf(history, warn), objects, nodes };
}

export function jsonOrUndefined(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
