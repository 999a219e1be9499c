import type { AzureNodeClass } from '../../../api/azure-node-class.ts';
import { hasStatus } from '../../../kube/errors.ts';
import type { CompletedClass } from '../../../providers/azure/aks/complete.ts';
import type { AzureConnection } from '../../../providers/azure/clients.ts';
import { describeFault, faultOf, isDenied } from '../../../providers/azure/faults.ts';
import { Misconfiguration } from '../../../providers/provider.ts';
import type { CloudInstallation } from '../cloud-installation.ts';
import { failing, unknown, type Diagnosis } from '../finding.ts';

/** A class, completed from its cluster as the user's own identity sees that. Its `pools` are the class's own. */
export interface ExaminedClass extends CloudInstallation<AzureNodeClass>, CompletedClass {
  /** As in `AzureNodeClass/gpu`. */
  readonly subject: string;
  readonly connection: AzureConnection;
}

export const groupIdOf = ({ spec }: ExaminedClass, name = spec.resourceGroup): string =>
  `/subscriptions/${spec.subscriptionID}/resourceGroups/${name}`;

/** What the provider would refuse is a failure, and any other error leaves the check open. `what` completes "Could not check". */
export function diagnoseError(subject: string, what: string, error: unknown): Diagnosis {
  if (error instanceof Misconfiguration)
    return failing(`${subject}: ${error.message}.`, `Mend that, or the class's ${error.field}.`);
  const fault = faultOf(error);
  const message = `Could not check ${what} of ${subject}: ${describeFault(fault)}`;
  if (isDenied(fault))
    return unknown(message, "Run this again as an identity with Azure's role Reader on the subscription.");
  if (hasStatus(error, 403)) return unknown(message, 'Run this again as a user who may make that request.');
  return unknown(message, 'Run this again after az login, with a route to Azure.');
}
