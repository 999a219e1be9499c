import type { Cluster } from '@aws-sdk/client-eks';
import type { EventBridgeClient } from '@aws-sdk/client-eventbridge';
import type { ServiceQuotasClient } from '@aws-sdk/client-service-quotas';
import type { NodePool } from '../../../api/node-pool.ts';
import { requirementsOf } from '../../../capacity/pool-shapes.ts';
import { hasStatus } from '../../../kube/errors.ts';
import { Label, type CapacityType } from '../../../model/labels.ts';
import { matches } from '../../../model/selector.ts';
import { safeMessage } from '../../../providers/ec2/calls.ts';
import type { AwsClients } from '../../../providers/ec2/clients.ts';
import { isForbidden } from '../../../providers/ec2/permissions.ts';
import type { Ec2Installation } from '../ec2.ts';
import { unknown, type Diagnosis } from '../finding.ts';

/** An installation, and its account as the user's own credentials see it. */
export interface ExaminedAccount extends Ec2Installation {
  readonly clusterName: string;
  readonly aws: AwsClients & { readonly events: EventBridgeClient; readonly quotas: ServiceQuotasClient };
  readonly isEks: boolean;
  /** Absent if the cluster is not EKS's, or could not be described. */
  readonly eks?: Cluster;
}

/** Makes a failed read a finding, so that it hides no other. `what` completes "Could not check". */
export function orUnknown(what: string, checking: Promise<Diagnosis[]>): Promise<Diagnosis[]> {
  return checking.catch((error: unknown) => [unreadable(what, error)]);
}

export function unreadable(what: string, error: unknown): Diagnosis {
  const message = `Could not check ${what}: ${safeMessage(error)}`;
  if (hasStatus(error, 403)) return unknown(message, 'Run this again as a user who may make that request.');
  if (!isForbidden(error))
    return unknown(message, 'Run this again, with valid credentials and a route to AWS.');
  return unknown(message, 'Run this again with credentials that have deploy/iam/doctor-policy.json.');
}

export function allowsCapacityType(pool: NodePool, type: CapacityType): boolean {
  const stated = requirementsOf(pool).filter(({ key }) => key === Label.capacityType);
  return matches(stated, { [Label.capacityType]: type });
}
