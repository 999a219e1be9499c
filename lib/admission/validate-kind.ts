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
import { loopsIn } from './loops.ts';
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

type Write = Pick<AdmissionRequest, 'object' | 'oldObject'>;

const writtenPart = (object: Write['object']): object => ({ metadata: object?.metadata, spec: object?.spec });

/** An object that got in while the webhook was down must still be able to lose its finalizers. */
function isUnchecked({ object, oldObject }: Write): boolean {
  if (!oldObject) return false;
  return isDeepStrictEqual(object?.spec, oldObject.spec) || beingDeleted.safeParse(object?.metadata).success;
}

/** Why the write is refused, if the object is invalid in itself. */
export function refusalOfWrite(kind: Kind, write: Write): string | undefined {
  const { object, oldObject } = write;
  const [pause, oldPause] = [object, oldObject].map((each) =>
    pauseProblem(marks.safeParse(each?.metadata).data),
  );
  if (kind === NodePools && pause && pause !== oldPause) return `metadata: ${pause}`;
  if (isUnchecked(write)) return undefined;

  const written = writtenPart(object);
  const { error } = kind.schema.safeParse(written, { error: wording });
  if (error) return describeIssues(error);
  const zero = zeroThresholdProblem(object?.spec);
  if (zero) return `${formatPath(zero.path)}: ${zero.message}`;
  if (kind === Ec2NodeClasses && lacksRole(Ec2NodeClasses.schema.parse(written).spec))
    return `spec.role: ${NO_ROLE}`;
  // A loop that is already stored is only warned of, so that the rest of the object can still be edited.
  const stored = loopsIn(kind, writtenPart(oldObject));
  return (
    reviewKeys(kind, write).refusal ??
    (kind === NodePools ? expiryProblem(NodePools.schema.parse(written)) : undefined) ??
    loopsIn(kind, written).find((each) => !stored.includes(each))
  );
}

/**
 * Refuses an object that is invalid in itself. A problem that depends on other objects is only a warning, since
 * they may be applied next.
 */
export function validateKind(kind: Kind, request: AdmissionRequest, view: AdmissionView): AdmissionResult {
  if (kind.internal || !request.object) return {};
  const refusal = refusalOfWrite(kind, request);
  if (refusal) return { refusal };
  if (isUnchecked(request)) return {};

  const written = writtenPart(request.object);
  const pool = kind === NodePools ? NodePools.schema.parse(written) : undefined;
  const unlimited = pool && unlimitedWarning(pool);
  const nodeClass = pool && view.synced() && view.resolvedClass(pool.spec.template.spec.nodeClassRef);
  return {
    warnings: [
      ...(view.synced() && kind !== Balloons ? view.replacementWarnings(kind, written) : []),
      ...reviewKeys(kind, request).warnings,
      ...loopsIn(kind, written),
      ...(pool ? fixedPoolWarnings(pool) : []),
      ...(view.synced() ? warningsFor(kind, written, view) : []),
      ...(unlimited && !(nodeClass && isCapped(nodeClass)) ? [unlimited] : []),
    ],
  };
}
