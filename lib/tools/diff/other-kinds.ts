// Objects that are not Updraft's, and that can outdate nodes all the same: DaemonSets, and what node classes point to.
import { isDeepStrictEqual } from 'node:util';
import type { Fleet } from '../../fleet/fleet.ts';
import { Host } from '../../fleet/host.ts';
import type { Doubt } from '../../fleet/outdated.ts';
import { checkObject } from '../../manifests/check-object.ts';
import { daemonSet } from '../../manifests/core-schemas.ts';
import { fieldAt, isMapping, listOf } from '../../manifests/document.ts';
import type { RawObject } from '../../manifests/objects.ts';
import type { Warn } from '../../manifests/problems.ts';
import { ownerId, recordWithShape, type PodRecord } from '../../model/pod-record.ts';
import { daemonShape } from '../../model/pod-shape.ts';
import { runsDaemon } from '../../planner/daemons.ts';
import type { NamedShape } from '../../planner/types.ts';
import { lastApplied, plainValue } from './apply.ts';
import type { DiffTarget } from './dump.ts';

const isDaemonSet = ({ kind, group }: RawObject): boolean => kind === 'DaemonSet' && group === 'apps';

/**
 * The DaemonSets that are new, or whose pods would ask for other room than they have. One with a raised priority is
 * left out, since the scheduler makes room for its pods by preemption, and no node is replaced.
 */
export function changedDaemonSets(
  { daemonSets, lookups }: Fleet,
  objects: readonly RawObject[],
  warn: Warn,
): NamedShape[] {
  return objects.filter(isDaemonSet).flatMap((raw) => {
    const written = checkObject(daemonSet, raw, warn);
    const shape = daemonShape(written as Parameters<typeof daemonShape>[0]);
    const id = `${shape.namespace}/${written.metadata.name}`;
    const stored = daemonSets.find((each) => each.id === id)?.shape;
    const isSame = (['requests', 'nodeTerms', 'tolerations'] as const).every((field) =>
      isDeepStrictEqual(stored?.[field], shape[field]),
    );
    const className = fieldAt(raw.value, 'spec', 'template', 'spec', 'priorityClassName');
    const priority = typeof className === 'string' ? lookups.priorityClasses.get(className) : undefined;
    const preempts = priority
      ? priority.value > 0 && priority.preemptionPolicy !== 'Never'
      : String(className).startsWith('system-');
    return isSame || preempts ? [] : [{ id, shape }];
  });
}

/** The fleet at the moment when the DaemonSets' old pods have gone, and their new ones wait for room. */
export function withDaemonSets(fleet: Fleet, changed: readonly NamedShape[]): Fleet {
  if (changed.length === 0) return fleet;
  const owners = new Set(changed.map(({ id }) => `DaemonSet/${id}`));
  const hosts = new Map<string, Host>();
  const waiting: PodRecord[] = [];
  for (const [name, { node, claim, pods, provenance, devices }] of fleet.hosts) {
    const others = pods.filter((pod) => !owners.has(ownerId(pod) ?? ''));
    hosts.set(name, new Host(node, claim, others, fleet.overlays.effectsOf, provenance, devices));
    for (const { shape } of changed.filter((each) => claim && runsDaemon(claim.shape, each.shape))) {
      const nodeTerms = [
        { labels: [], fields: [{ key: 'metadata.name', operator: 'In', values: [name] } as const] },
      ];
      const pod = recordWithShape({ metadata: { name } }, { ...shape, nodeTerms });
      waiting.push({ ...pod, role: 'daemon', state: 'unschedulable', pendingSince: Infinity });
    }
  }
  const daemonSets = [...fleet.daemonSets.filter(({ id }) => !owners.has(`DaemonSet/${id}`)), ...changed];
  return { ...fleet, hosts, daemonSets, unbound: [...fleet.unbound, ...waiting] };
}

/** Whether a class's spec refers to the object. A Secret counts by its name alone, so its content outdates nothing. */
function refersTo(spec: unknown, kind: string, name: unknown): boolean {
  if (kind === 'ConfigMap') return fieldAt(spec, 'userDataFrom', 'configMapKeyRef', 'name') === name;
  // A Cluster API class with no version follows the control plane's, which a Cluster's topology may set.
  const cluster = fieldAt(spec, 'version') === undefined && fieldAt(spec, 'cluster', 'name');
  if (cluster && (kind.endsWith('ControlPlane') || (kind === 'Cluster' && name === cluster))) return true;
  if (typeof spec !== 'object' || spec === null || !kind.endsWith('Template')) return false;
  const named = fieldAt(spec, 'templateName') ?? fieldAt(spec, 'name');
  const isRef = named === name && (fieldAt(spec, 'kind') ?? kind) === kind;
  return isRef || Object.values(spec).some((inner) => refersTo(inner, kind, name));
}

/** Whether every field that the file states has that value in the cluster, which may have added defaults. */
function isAsStored(written: unknown, stored: unknown): boolean {
  if (Array.isArray(written))
    return (
      Array.isArray(stored) &&
      stored.length === written.length &&
      written.every((each, at) => isAsStored(each, stored[at]))
    );
  if (!isMapping(written)) return (written ?? undefined) === (stored ?? undefined);
  return Object.entries(written).every(([key, value]) => isAsStored(value, fieldAt(stored, key)));
}

/** Whether the file leaves out a field that an earlier apply set, which is then removed. */
function dropsField(previous: unknown, written: unknown): boolean {
  if (Array.isArray(previous)) return previous.some((each, at) => dropsField(each, listOf(written)[at]));
  if (written === undefined) return previous !== undefined && previous !== null;
  if (!isMapping(previous)) return false;
  return Object.entries(previous).some(([key, value]) => dropsField(value, fieldAt(written, key)));
}

/** The classes that read an object of the files, unless that is known to stay as it is. */
export async function referenceDoubts(
  { client, cluster }: DiffTarget,
  objects: readonly RawObject[],
  ownNamespace: string,
): Promise<Doubt[]> {
  const doubts: Doubt[] = [];
  for (const { kind, value } of objects) {
    const name = String(plainValue(fieldAt(value, 'metadata', 'name')));
    for (const [classKind, cache] of cluster.caches.nodeClasses) {
      for (const { valid, metadata } of cache.values()) {
        if (!refersTo(valid?.spec, kind, name)) continue;
        const home =
          kind === 'ConfigMap' ? ownNamespace : String(fieldAt(valid?.spec, 'cluster', 'namespace'));
        if ((fieldAt(value, 'metadata', 'namespace') ?? home) !== home) continue;
        const type = {
          apiVersion: String(value.apiVersion),
          kind,
          plural: `${kind.toLowerCase()}s`,
          namespaced: true,
        };
        const stored = await client.get(type, { namespace: home, name }).catch(() => undefined);
        const { spec, data, binaryData } = value;
        const isCut = lastApplied(stored).some((each) => dropsField(fieldAt(each, 'spec'), spec));
        if (!stored || isCut || !isAsStored(plainValue({ spec, data, binaryData }), stored))
          doubts.push({ ref: { kind: classKind, name: metadata.name }, subject: `${kind}/${name}` });
      }
    }
  }
  return doubts;
}
