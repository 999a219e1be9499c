import { KINDS } from '../../../lib/api/kinds.ts';
import { diffFleet, readChange } from '../../../lib/tools/diff/diff.ts';
import { readDump } from '../../../lib/tools/diff/dump.ts';

const BUILT_IN = {
  v1: ['Node', 'Pod'],
  'apps/v1': ['DaemonSet', 'Deployment', 'ReplicaSet'],
  'policy/v1': ['PodDisruptionBudget'],
  'updraft.dev/v1': KINDS.map(({ kind }) => kind),
};

export const asFile = (name, items) => [
  { name, text: JSON.stringify({ apiVersion: 'v1', kind: 'List', items }), discovered: false },
];

/** The manifest with the annotation that `kubectl apply` gives it. */
export function applied(manifest) {
  const last = { 'kubectl.kubernetes.io/last-applied-configuration': JSON.stringify(manifest) };
  const annotations = { ...manifest.metadata.annotations, ...last };
  return { ...manifest, metadata: { ...manifest.metadata, annotations } };
}

/** What `kubectl get` would print for a virtual cluster. */
export function dumpOf({ api }) {
  return Object.entries(BUILT_IN).flatMap(([apiVersion, kinds]) =>
    kinds.flatMap((kind) => api.all(kind).map((object) => ({ ...object, apiVersion, kind }))),
  );
}

export async function diffOn(cluster, change, dump = dumpOf(cluster)) {
  const settings = { clock: cluster.clock, namespace: 'updraft', scope: 'all' };
  const target = await readDump(asFile('dump.json', dump), settings);
  return diffFleet(target, readChange(asFile('change.json', change)), 'updraft');
}
