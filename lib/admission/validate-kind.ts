import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { Balloons } from '../api/balloon.ts';
import { zeroThresholdProblem } from '../api/boot-fields.ts';
import { pauseProblem } from '../api/disruption.ts';
import { Ec2NodeClasses, lacksRole, NO_ROLE } from '../api/ec2-node-class.ts';
import { describeIssues, formatPath, metadata } from '../api/fields.ts';
import type { Kind } from '../api/kind.ts';
import { NODE_CLASS_KINDS } from '../api/node-class.ts';
import { NodeOverlays } from '../api/node-overlay.ts';
import { expiryProblem, fixedPoolWarnings, NodePools, unlimitedWarning } from '../api/node-pool.ts';
import { wording } from '../api/wording.ts';
import { isCapped } from '../capacity/node-group.ts';
import { balloonWarnings } from './balloon-warnings.ts';
import { reviewKeys } from './foreign-keys.ts';
import { classWarnings, overlayWarnings, poolWarnings } from './kind-warnings.ts';
import type { AdmissionRequest, AdmissionResult } from './review.ts';
import type { AdmissionView } from './view.ts';

const marks = metadata.pick({ annotations: true, labels: true });
const beingDeleted = z.object({ deletionTimestamp: z.string() });

function warningsFor(kind: Kind, object: unknown, view: AdmissionView): string[] {
  if (kind === Balloons) return balloonWarnings(object, view);
  if (kind === NodeOverlays) return overlayWarnings(NodeOverlays.schema.parse(object), view);
  if (kind === NodePools) return poolWarnings(NodePools.schema.parse(object), view);
  const classKind = NODE_CLASS_KINDS.find((each) => each === kind);
  return classKind ? classWarnings(classKind.schema.parse(object), view) : [];
}

/**
 * Refuses an object that is invalid in itself. A problem that depends on other objects is only a warning, since
 * they may be applied next.
 */
export function validateKind(
  kind: Kind,
  { object, oldObject }: AdmissionRequest,
  view: AdmissionView,
): AdmissionResult {
  if (kind.internal || !object) return {};
  const [pause, oldPause] = [object, oldObject].map((each) =>
    pauseProblem(marks.safeParse(each?.metadata).data),
  );
  if (kind === NodePools && pause && pause !== oldPause) return { refusal: `metadata: ${pause}` };
  // An object that got in while the webhook was down must still be able to lose its finalizers.
  if (oldObject && isDeepStrictEqual(object.spec, oldObject.spec)) return {};
  if (oldObject && beingDeleted.safeParse(object.metadata).success) return {};

  const written = { metadata: object.metadata, spec: object.spec };
  const { error } = kind.schema.safeParse(written, { error: wording });
  if (error) return { refusal: describeIssues(error) };
  const zero = zeroThresholdProblem(object.spec);
  if (zero) return { refusal: `${formatPath(zero.path)}: ${zero.message}` };
  const keys = reviewKeys(kind, { object, oldObject });
  if (keys.refusal) return { refusal: keys.refusal };
  if (kind === Ec2NodeClasses && lacksRole(Ec2NodeClasses.schema.parse(written).spec))
    return { refusal: `spec.role: ${NO_ROLE}` };
  const pool = kind === NodePools ? NodePools.schema.parse(written) : undefined;
  const [refusal, unlimited] = pool ? [expiryProblem(pool), unlimitedWarning(pool)] : [];
  if (refusal) return { refusal };
  const nodeClass = pool && view.synced() && view.resolvedClass(pool.spec.template.spec.nodeClassRef);
  return {
    warnings: [
      ...keys.warnings,
      ...(pool ? fixedPoolWarnings(pool) : []),
      ...(view.synced() ? warningsFor(kind, written, view) : []),
      ...(unlimited && !(nodeClass && isCapped(nodeClass)) ? [unlimited] : []),
    ],
  };
}
