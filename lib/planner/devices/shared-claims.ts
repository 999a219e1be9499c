// A claim that has a name of its own ties its pods to one place, and its devices count once. Both are said here in
// terms that the rest of the planner knows: node affinity to where the claim is, or pod affinity to its first pod.
import { isDeepStrictEqual } from 'node:util';
import type { DeviceClaims, ResourceClaimRecord } from '../../model/device-claims.ts';
import { compareText, digest } from '../../model/digest.ts';
import { getOrInsert, pushTo } from '../../model/grouped.ts';
import { Label } from '../../model/labels.ts';
import { intersectTerms, matchesNode, type NodeTerms } from '../../model/node-terms.ts';
import type { PodClaim, PodShape } from '../../model/pod-shape.ts';
import { describeRequirement, fromLabels } from '../../model/selector.ts';
import { mapPods, type KnownNode, type NamedShape, type Plan, type Snapshot } from '../types.ts';

const claimIds = ({ namespace, resourceClaims }: PodShape): string[] =>
  resourceClaims.flatMap((ref) => ('claim' in ref ? `${namespace}/${ref.claim}` : []));

function changed(shape: PodShape, changes: Partial<PodShape>): PodShape {
  return { ...shape, ...changes, key: digest([shape.key, changes]) };
}

/** A pod keeps the claim that was made for it, even if the template has since been replaced or deleted. */
function withOwnClaims(pods: readonly NamedShape[], { claims, templates }: DeviceClaims): NamedShape[] {
  const generated = new Map<string, ResourceClaimRecord>();
  for (const claim of claims.values())
    if (claim.generatedFor && !claim.deleting)
      generated.set(`${claim.generatedFor.pod} ${claim.generatedFor.name}`, claim);
  return pods.map((pod) => {
    const { id, shape } = pod;
    const resourceClaims = shape.resourceClaims.map((ref): PodClaim => {
      const own = generated.get(`${id} ${ref.name}`);
      if (!own || 'claim' in ref) return ref;
      const isAsTemplate = isDeepStrictEqual(
        own.spec,
        templates.get(`${shape.namespace}/${ref.template}`)?.spec,
      );
      return isAsTemplate ? ref : { name: ref.name, claim: own.id.slice(shape.namespace.length + 1) };
    });
    const isSame = resourceClaims.every((ref, at) => ref === shape.resourceClaims[at]);
    return isSame ? pod : { id, shape: changed(shape, { resourceClaims }) };
  });
}

const onNode = (name: string): NodeTerms => [
  { labels: [], fields: [{ key: 'metadata.name', operator: 'In', values: [name] }] },
];

const describeTerms = (terms: NodeTerms): string =>
  terms
    .map(({ labels, fields }) => [...labels, ...fields].map(describeRequirement).join(' and '))
    .join(', or ');

/** Plans with `planPods`, and gives the plan with the pods as they really are. */
export function planWithSharedClaims(
  snapshot: Snapshot,
  deviceClaims: DeviceClaims,
  planPods: (snapshot: Snapshot) => Plan,
): Plan {
  const pods = withOwnClaims(snapshot.pods, deviceClaims);
  const promisedOn = new Map<string, string>();
  for (const { name, devices } of snapshot.nodes)
    for (const id of devices?.awaited.flatMap(claimIds) ?? []) promisedOn.set(id, name);
  const users = new Map<string, NamedShape[]>();
  for (const pod of pods) for (const id of new Set(claimIds(pod.shape))) pushTo(users, id, pod);
  for (const each of users.values())
    each.sort((a, b) => b.shape.priority - a.shape.priority || compareText(a.id, b.id));

  /** By pod, why it has less choice than its spec shows, and the pod that it follows. */
  const ties = new Map<string, { reason: string; first?: string }>();
  function tied({ id: podId, shape }: NamedShape, id: string): PodShape {
    const claim = deviceClaims.claims.get(id);
    const [first, second] = users.get(id) ?? [];
    if (!claim || claim.deleting || !first) return shape;
    const resourceClaims = shape.resourceClaims.filter(
      (ref) => !('claim' in ref) || `${shape.namespace}/${ref.claim}` !== id,
    );
    const node = promisedOn.get(id);
    const terms = claim.allocation?.nodeTerms ?? (node === undefined ? undefined : onNode(node));
    if (terms) {
      const where = describeTerms(terms);
      if (where) {
        const reason = `its ResourceClaim ${id} has its devices on nodes with ${where}, and no such node can take it. Make room there, or give the pod a claim of its own.`;
        ties.set(podId, { reason });
      }
      return changed(shape, {
        nodeTerms: intersectTerms(shape.nodeTerms, terms),
        ...(!claim.allocation && { resourceClaims }),
      });
    }
    if (!second) return shape;
    const mark = { [`updraft.dev/claim-${digest(id)}`]: 'first' };
    if (first.id === podId) return changed(shape, { labels: { ...shape.labels, ...mark } });
    const reason = `it shares ResourceClaim ${id} with ${first.id}, so they need one node, and none can take them all. Allow a larger type, or use a ResourceClaimTemplate.`;
    ties.set(podId, { reason, first: first.id });
    const term = { selector: fromLabels(mark), namespaces: [shape.namespace], topologyKey: Label.hostname };
    return changed(shape, { resourceClaims, affinity: [...shape.affinity, term] });
  }

  const shapes = new Map<string, PodShape>();
  const planned = planPods({
    ...snapshot,
    pods: pods.map((pod) => {
      const shape = [...new Set(claimIds(pod.shape))].reduce(
        (each, id) => tied({ id: pod.id, shape: each }, id),
        pod.shape,
      );
      return shape === pod.shape ? pod : { id: pod.id, shape: getOrInsert(shapes, shape.key, () => shape) };
    }),
  });
  const left = new Map(planned.unplaced.map((each) => [each.pod.id, each]));
  const unplaced = planned.unplaced.map((each) => {
    const tie = ties.get(each.pod.id);
    return tie ? { ...(left.get(tie.first ?? '') ?? { reason: tie.reason }), pod: each.pod } : each;
  });
  const real = new Map(snapshot.pods.map((pod) => [pod.id, pod]));
  return mapPods({ ...planned, unplaced }, (pod) => real.get(pod.id) ?? pod);
}

/**
 * The claims once the pods have left the nodes that are `gone`. A claim that was made for a pod goes with it, and one
 * with a single pod is freed. One with several stays where it is, since no pod could start elsewhere until all had left.
 */
export function afterLeaving(deviceClaims: DeviceClaims, gone: readonly KnownNode[]): DeviceClaims {
  const claims = new Map<string, ResourceClaimRecord>();
  for (const [id, claim] of deviceClaims.claims) {
    if (claim.generatedFor) continue;
    const { allocation } = claim;
    const isFreed =
      allocation?.consumers.length === 1 &&
      !allocation.outlivesPods &&
      allocation.nodeTerms.every(({ fields }) => fields.length > 0) &&
      gone.some(({ name, labels }) => matchesNode(allocation.nodeTerms, labels, name));
    claims.set(id, isFreed ? { ...claim, allocation: undefined } : claim);
  }
  return { ...deviceClaims, claims };
}
