// A group's nodes boot with none of Updraft's labels, and are not replaced to get them.
import { isDeepStrictEqual } from 'node:util';
import { bootSettings } from '../../capacity/boot-settings.ts';
import { storedShape, type ClaimRecord } from '../../capacity/claim-record.ts';
import { findType } from '../../capacity/instance-type.ts';
import { canonicalKey, isUpdraftKey, type Labels } from '../../model/labels.ts';
import { ADDED_LABELS_ANNOTATION, addedLabels, type Node } from '../../model/node-record.ts';
import type { Uses } from '../services.ts';
import { updateNode, updateSpec, type Writer } from '../writes.ts';

/**
 * The labels that Updraft gives a group's Node, and the record of their keys. Those that the group declares are left to
 * the node, since one such as "the driver is installed" must not come early.
 */
export function memberMetadata(
  { cluster }: Uses<'cluster'>,
  claim: ClaimRecord,
  live: Node,
): { labels: Labels; annotations: Labels } {
  const classState = cluster.nodeClasses.get(claim.nodeClassRef);
  const declared = (classState.kind === 'ready' && findType(classState, claim.shape)?.labels) || {};
  const { labels: present = {} } = live.metadata ?? {};
  const labels = Object.entries(bootSettings(claim.shape, claim.name).labels).filter(
    ([key]) =>
      isUpdraftKey(canonicalKey(key)) ||
      Object.hasOwn(claim.shape.overlaidLabels, key) ||
      Object.hasOwn(claim.poolLabels ?? {}, key) ||
      !(Object.hasOwn(declared, key) || Object.hasOwn(present, key)),
  );
  const added = new Set([
    ...addedLabels(live),
    ...labels.flatMap(([key, value]) =>
      present[key] === value || isUpdraftKey(canonicalKey(key)) ? [] : key,
    ),
  ]);
  return {
    labels: Object.fromEntries(labels),
    annotations: added.size > 0 ? { [ADDED_LABELS_ANNOTATION]: [...added].sort().join() } : {},
  };
}

/** A group's node is not replaced when its pool's labels change, so it is given them where it stands. */
export async function followPoolLabels(deps: Writer, claim: ClaimRecord): Promise<void> {
  const { poolLabels: had = {}, shape } = claim;
  const poolLabels = deps.cluster.pools.get(claim.pool)?.pool.spec.template.metadata.labels;
  const node = deps.cluster.hosts.hostOf(claim)?.node;
  if (!node || !poolLabels || claim.initializedAt === undefined || isDeepStrictEqual(had, poolLabels)) return;
  const dropped = Object.keys(had).filter((key) => !Object.hasOwn(poolLabels, key));
  const kept = Object.entries(shape.labels).filter(([key]) => !dropped.includes(key));
  const relabeled = { ...shape, labels: { ...Object.fromEntries(kept), ...poolLabels } };
  await updateNode(deps, node, (live) => {
    const { labels, annotations } = memberMetadata(deps, { ...claim, poolLabels, shape: relabeled }, live);
    const removed = addedLabels(live).filter((key) => dropped.includes(key));
    return {
      metadata: {
        labels: { ...Object.fromEntries(removed.map((key) => [key, null])), ...labels },
        annotations,
      },
    };
  });
  // A claim's shape is read again only for a new attempt.
  await updateSpec(deps, claim, { shape: storedShape(relabeled), poolLabels, attempt: claim.attempt + 1 });
}
