import { mutate } from '../../lib/admission/mutate.ts';
import {
  admissionReview,
  reviewResponse,
  type AdmissionRequest,
  type AdmissionResult,
} from '../../lib/admission/review.ts';
import { Validator, type AdmissionOptions } from '../../lib/admission/validator.ts';
import type { AdmissionView } from '../../lib/admission/view.ts';
import type { Kind } from '../../lib/api/kind.ts';
import { nodeClassId } from '../../lib/api/node-class.ts';
import { impactOf, impactWarnings } from '../../lib/decisions/impact.ts';
import type { Cluster } from '../../lib/fleet/live/cluster.ts';
import { editedFleet, editsOf, foreseeClass, type EditedObject } from '../../lib/fleet/live/edits.ts';
import { Label } from '../../lib/model/labels.ts';
import type { PodShape } from '../../lib/model/pod-shape.ts';
import { parseBody, type Handler } from './route.ts';

/** No cloud is asked: anyone may call the webhook, and a slow answer would hold up the apply. */
function replacementWarnings(cluster: Cluster, kind: Kind, written: unknown): string[] {
  if (cluster.caches.claims.size === 0) return [];
  const edits = editsOf(cluster, [{ kind, object: kind.schema.parse(written) as EditedObject['object'] }]);
  const classes = edits.classes.map((edit) => ({
    id: nodeClassId(edit.ref),
    ...foreseeClass(edit, cluster.nodeClasses.get(edit.ref)),
  }));
  const before = cluster.snapshot('always');
  const after = editedFleet(cluster, before, edits, new Map(classes.map(({ id, state }) => [id, state])));
  const doubts = classes.flatMap((each) => each.doubts);
  return impactWarnings(after, impactOf(before, after, doubts));
}

export function admissionView(cluster: Cluster): AdmissionView {
  const { caches, hosts, nodeClasses, overlays, pools } = cluster;
  let daemons: readonly PodShape[] | undefined;
  caches.daemonSets.onChange((now, before) => {
    if (now?.shape.key !== before?.shape.key) daemons = undefined;
  });
  return {
    synced: () => cluster.synced && cluster.fresh,
    hasOtherAutoscaler: () => cluster.otherAutoscaler !== undefined,
    nodes: () => hosts.all(),
    pools: () => pools.all(),
    overlays: () => caches.overlays.values().flatMap(({ valid }) => valid ?? []),
    effectsOf: (labels) => overlays.effectsOf(labels),
    deviceClaims: () => hosts.devices.dra,
    daemons: () => (daemons ??= caches.daemonSets.values().map(({ shape }) => shape)),
    // A fast machine can register before its provider id has been recorded.
    promisedFor: (node) =>
      (hosts.claimOf(node) ?? caches.claims.get(node.labels[Label.nodeClaim] ?? ''))?.shape,
    memberOf: (gang) =>
      caches.pods.values().find(({ shape, deletedAt }) => shape.gang?.id === gang && !deletedAt)?.shape.gang,
    nodeClassNames: (kind) => [...(caches.nodeClasses.get(kind)?.keys() ?? [])],
    resolvedClass(ref) {
      const state = nodeClasses.get(ref);
      return state.kind === 'ready' ? state : undefined;
    },
    catalogNames: () => [...caches.catalogs.keys()],
    replacementWarnings: (kind, object) => replacementWarnings(cluster, kind, object),
  };
}

export type OnFailure = (path: string, request: AdmissionRequest, error: unknown) => void;

/** A check that fails admits the object unchanged, whatever the webhook's `failurePolicy`. */
export function admissionHandlers(
  view: AdmissionView,
  options: AdmissionOptions,
  onFailure: OnFailure,
): Record<'/mutate' | '/validate', Handler> {
  function handler(path: string, decide: (request: AdmissionRequest) => AdmissionResult): Handler {
    return (body) => {
      const { request } = parseBody(admissionReview, body);
      try {
        return reviewResponse(request.uid, decide(request));
      } catch (error) {
        onFailure(path, request, error);
        return reviewResponse(request.uid, {});
      }
    };
  }
  const validator = new Validator(view, options);
  return {
    '/mutate': handler('/mutate', (request) => mutate(request, view, options)),
    '/validate': handler('/validate', (request) => validator.validate(request)),
  };
}
