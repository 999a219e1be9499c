// The cloud's controller knows where a machine is and what it is, and an offering only says what was asked for.
// Spreading and volumes follow these labels, and a kubelet refuses a storage driver whose topology differs from them.
import { findCondition, type Finding } from '../../api/conditions.ts';
import type { ClaimRecord } from '../../capacity/claim-record.ts';
import { canonicalKey, Label, type Labels } from '../../model/labels.ts';
import type { NodeRecord } from '../../model/node-record.ts';

const CLOUDS_OWN: readonly string[] = [Label.zone, Label.zoneId, Label.region, Label.instanceType];
const AS_OFFERED = 'AsOffered';

/** The promised labels, but with the Node's own zone, region and type wherever it has them. */
export function withCloudLabels(promised: Labels, present: Labels): Labels {
  return Object.fromEntries(
    Object.entries(promised).map(([key, value]) => {
      const canonical = canonicalKey(key);
      return [key, CLOUDS_OWN.includes(canonical) ? (present[key] ?? present[canonical] ?? value) : value];
    }),
  );
}

/**
 * Returns any update to the claim's condition about those labels. The cloud's controller may write them after the Node
 * is registered, so this is asked for as long as it lives. A claim that never differed has no such condition.
 */
export function placementFinding(claim: ClaimRecord, node: NodeRecord): Finding | undefined {
  if (claim.adopted) return undefined;
  const differences = CLOUDS_OWN.flatMap((key) => {
    const [offered, present] = [claim.shape.labels[key], node.labels[key]];
    return offered && present && offered !== present ? [`${key}=${present}, not ${offered}`] : [];
  });
  const said = findCondition(claim.conditions, AS_OFFERED);
  if (differences.length === 0)
    return said?.status === 'False' ? { type: AS_OFFERED, holds: true, reason: 'AsOffered' } : undefined;
  const message =
    `node ${node.name} has ${differences.join(', and ')}. It keeps its own labels, so pods that select the ` +
    "offering's cannot run on it. Give the catalog the cloud's names, and pin no zone or type in the launch's template";
  return said?.message === message
    ? undefined
    : { type: AS_OFFERED, holds: false, reason: 'LabelsDiffer', message };
}
