import { isDeepStrictEqual } from 'node:util';
import { storedShape } from '../../capacity/claim-record.ts';
import { presentRevision } from '../../capacity/instance-type.ts';
import { renewedParts } from '../../capacity/revision.ts';
import { relabeling } from '../../fleet/relabeling.ts';
import { canonicalKey, Label, RESERVATION_LABELS, type Labels } from '../../model/labels.ts';
import { updraftLabels } from '../../model/twin-labels.ts';
import type { Controller } from '../controller.ts';
import { updateNode, updateSpec, updateStatus, type Writer } from '../writes.ts';

/** A merge patch for the Node's labels. The zone's id is only filled in, since the cloud controller also writes it. */
function labelPatch(promised: Labels, present: Labels): Record<string, string | null> {
  const zoneId = present[Label.zoneId] ?? promised[Label.zoneId];
  const wanted: Labels = { ...updraftLabels(promised), ...(zoneId && { [Label.zoneId]: zoneId }) };
  const lost = Object.keys(present).filter(
    (key) => RESERVATION_LABELS.includes(canonicalKey(key)) && wanted[key] === undefined,
  );
  return Object.fromEntries<string | null>([
    ...Object.entries(wanted).filter(([key, value]) => present[key] !== value),
    ...lost.map((key) => [key, null] as const),
  ]);
}

/** The claim is written first, and that write brings the next step, in which the Node follows it. */
async function reconcile(deps: Writer, name: string): Promise<void> {
  const { caches, hosts, nodeClasses, pools } = deps.cluster;
  const claim = caches.claims.get(name);
  // Until then the claim's shape may change, and the lifecycle's writes would conflict with these.
  if (claim?.initializedAt === undefined || claim.deletedAt) return;
  const pool = pools.get(claim.pool);
  const change = pool && relabeling(claim, pool);
  if (change) {
    const { labels, relabeled } = change;
    return updateSpec(deps, claim, { shape: storedShape({ ...claim.shape, labels }), relabeled });
  }
  const { revision = {} } = claim;
  const classState = nodeClasses.get(claim.nodeClassRef);
  const renewed =
    classState.kind === 'ready' ? renewedParts(revision, presentRevision(classState, claim.shape)) : {};
  if (Object.keys(renewed).length > 0)
    return updateStatus(deps, claim, [], { revision: { ...revision, ...renewed } });
  const node = hosts.hostOf(claim)?.node;
  if (!node || Object.keys(labelPatch(claim.shape.labels, node.labels)).length === 0) return;
  await updateNode(deps, node, ({ metadata }) => ({
    metadata: { labels: labelPatch((caches.claims.get(name) ?? claim).shape.labels, metadata?.labels ?? {}) },
  }));
}

/**
 * Gives running nodes the labels that a new one of their type would have, and their claims today's signs of the parts
 * that have not changed. Keys are claim names.
 */
export function claimLabels(deps: Writer): Controller {
  const { caches, hosts, pools } = deps.cluster;
  return {
    name: 'labels',
    concurrency: 4,
    watch(enqueue) {
      const enqueueAll = (): void => {
        for (const name of caches.claims.keys()) enqueue(name);
      };
      enqueueAll();
      return [
        pools.changed.add(enqueueAll),
        caches.claims.onChange((now, before) => {
          if (
            now &&
            (now.shape !== before?.shape ||
              now.revision !== before.revision ||
              now.initializedAt !== before.initializedAt)
          )
            enqueue(now.name);
        }),
        caches.nodes.onChange((now, before) => {
          const claim = now && !isDeepStrictEqual(now.labels, before?.labels) && hosts.claimOf(now);
          if (claim) enqueue(claim.name);
        }),
      ];
    },
    reconcile: (name) => reconcile(deps, name),
  };
}
