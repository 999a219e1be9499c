import { isDeepStrictEqual } from 'node:util';
import { withFindings, type Finding } from '../api/conditions.ts';
import { definitionName } from '../api/crds.ts';
import type { Kind } from '../api/kind.ts';
import { KINDS } from '../api/kinds.ts';
import { CLAIM_FINALIZER, NodeClaims, type NodeClaim } from '../api/node-claim.ts';
import { removalCauseOf } from '../capacity/claim-causes.ts';
import type { ClaimRecord } from '../capacity/claim-record.ts';
import type { Why } from '../decisions/command.ts';
import type { Report } from '../decisions/statuses.ts';
import type { Checked } from '../fleet/checked.ts';
import type { CheckedCache } from '../fleet/live/caches.ts';
import { CustomResourceDefinitions, Nodes } from '../kube/builtin-types.ts';
import type { ApiClient } from '../kube/client.ts';
import { isNotFound } from '../kube/errors.ts';
import { claimTarget } from '../model/event.ts';
import type { Node, NodeChange, NodeRecord } from '../model/node-record.ts';
import { timestamp } from '../runtime/clock.ts';
import { noteRemovalCause } from './history/reasons.ts';
import type { Uses } from './services.ts';

// Each write goes through to the cache, so the next step reads what this one wrote.

export type Writer = Uses<'client' | 'clock' | 'cluster' | 'events' | 'logger'>;

/** Replaces or removes whole fields. `unchecked` is for fields whose newest value is right whatever else changed. */
export async function updateSpec(
  { client, cluster }: Uses<'client' | 'cluster'>,
  claim: ClaimRecord,
  fields: Partial<NodeClaim['spec']>,
  version: 'checked' | 'unchecked' = 'checked',
): Promise<void> {
  const guard =
    version === 'checked'
      ? { op: 'replace', path: '/metadata/resourceVersion', value: claim.resourceVersion }
      : { op: 'test', path: '/metadata/uid', value: claim.uid };
  const changes = Object.entries(fields).map(([field, value]) => ({
    op: value === undefined ? 'remove' : 'add',
    path: `/spec/${field}`,
    value,
  }));
  cluster.caches.claims.observe(
    await client.patch(NodeClaims, claim, [guard, ...changes], { style: 'json' }),
  );
}

/** Writes nothing when nothing would change. */
export async function updateStatus(
  { client, clock, cluster }: Uses<'client' | 'clock' | 'cluster'>,
  claim: ClaimRecord,
  findings: readonly Finding[],
  fields: Omit<NonNullable<NodeClaim['status']>, 'conditions'> = {},
): Promise<void> {
  const conditions = withFindings(claim.conditions, findings, { at: timestamp(clock.now()) });
  if (isDeepStrictEqual(conditions, claim.conditions) && Object.keys(fields).length === 0) return;
  const patch = { metadata: { resourceVersion: claim.resourceVersion }, status: { ...fields, conditions } };
  cluster.caches.claims.observe(await client.patch(NodeClaims, claim, patch, { subresource: 'status' }));
}

/** Deletes the claim, which drains its node and ends its machine, and says why. */
export async function removeClaim(
  { client, cluster, events, logger }: Uses<'client' | 'cluster' | 'events' | 'logger'>,
  claim: ClaimRecord,
  why: Why,
): Promise<void> {
  const present = cluster.caches.claims.get(claim.name) ?? claim;
  if (!present.deletedAt && removalCauseOf(present).reason !== why.reason)
    void noteRemovalCause({ client, cluster, logger }, claim, why);
  if (!(await client.delete(NodeClaims, claim, { uid: claim.uid }))) return;
  const node = cluster.hosts.hostOf(claim)?.node;
  logger.info(
    { claim: claim.name, node: node?.name, reason: why.reason, detail: why.message },
    'removing a node',
  );
  const note = { type: why.type ?? 'Normal', reason: why.reason, message: why.message };
  events.record(claimTarget(claim), note);
  if (node) events.record({ apiVersion: 'v1', kind: 'Node', name: node.name, uid: node.uid }, note);
  const deleted = await client.get(NodeClaims, claim);
  if (deleted) cluster.caches.claims.observe(deleted);
}

export async function removeFinalizer({ client }: Uses<'client'>, claim: ClaimRecord): Promise<void> {
  const finalizers = claim.finalizers.filter((each) => each !== CLAIM_FINALIZER);
  try {
    await client.patch(NodeClaims, claim, {
      metadata: { resourceVersion: claim.resourceVersion, finalizers },
    });
  } catch (error) {
    if (!isNotFound(error)) throw error;
  }
}

/** Taints are one list that others write too, so the change is made to the live Node and version-checked. */
export async function updateNode(
  { client, cluster }: Uses<'client' | 'cluster'>,
  { name, uid }: NodeRecord,
  change: (live: Node) => NodeChange,
): Promise<void> {
  const live = await client.get(Nodes, { name });
  if (!live || live.metadata?.uid !== uid) return;
  const { metadata, spec } = change(live);
  const patch = { metadata: { ...metadata, resourceVersion: live.metadata.resourceVersion }, spec };
  cluster.caches.nodes.observe(await client.patch(Nodes, { name }, patch));
}

/**
 * Finds a CRD of Updraft's that is being deleted. That deletes its objects past any admission check, and must not
 * be taken as a request to end the fleet. This reads the API directly, because a cache may hear of the objects
 * before it hears of their definition.
 */
export async function vanishingDefinition(
  client: ApiClient,
  kinds: readonly (typeof KINDS)[number][] = KINDS,
): Promise<string | undefined> {
  const verdicts = await Promise.all(
    kinds.map(definitionName).map(async (name) => {
      const live = await client.get(CustomResourceDefinitions, { name }, { metadataOnly: true });
      return !live || live.metadata?.deletionTimestamp ? name : undefined;
    }),
  );
  return verdicts.find((name) => name !== undefined);
}

/** Writes the status of a kind that users write, and only if it differs, so that an idle cluster gets no writes. */
export async function publishStatus<T>(
  { client, clock }: Uses<'client' | 'clock'>,
  kind: Kind<T>,
  cache: CheckedCache<T> | undefined,
  { metadata, conditions: before }: Checked<T>,
  { findings, fields }: Report,
): Promise<void> {
  const observed = { at: timestamp(clock.now()), generation: metadata.generation };
  const conditions = withFindings(
    before,
    findings.filter((each) => each !== undefined),
    observed,
  );
  if (!fields && isDeepStrictEqual(conditions, before)) return;
  try {
    cache?.observe(
      await client.patch(kind, metadata, { status: { ...fields, conditions } }, { subresource: 'status' }),
    );
  } catch (error) {
    if (!isNotFound(error)) throw error;
  }
}
