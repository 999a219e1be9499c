import { SECOND } from '../../../runtime/clock.ts';
import type { LaunchOutcome } from '../../provider.ts';
import type { AzureAttempt } from '../attempt.ts';
import type { AzureClients } from '../clients.ts';
import { describeFault, faultOf, isThrottled } from '../faults.ts';

/** With the extension below, it tells Azure that a VM is an AKS node. */
export const BILLING_TAG = { 'compute.aks.billing': 'linux' };

const EXTENSION = {
  publisher: 'Microsoft.AKS',
  typePropertiesType: 'Compute.AKS.Linux.Billing',
  typeHandlerVersion: '1.0',
  autoUpgradeMinorVersion: true,
  settings: {},
};

/**
 * The last step of a launch on AKS, which a restart repeats. A node works without the extension, so only throttling
 * holds the launch back, and any other fault is a warning.
 */
export async function addBillingExtension(
  { compute }: AzureClients,
  { address: { resourceGroup, name }, vm: { location } }: AzureAttempt,
  warn: (message: string) => void,
): Promise<LaunchOutcome | undefined> {
  try {
    await compute.virtualMachineExtensions
      .createOrUpdate(resourceGroup, name, 'computeAksLinuxBilling', { location, ...EXTENSION })
      .submitted();
  } catch (error) {
    const fault = faultOf(error);
    const message = `the VM ${name} has no AKS billing extension: ${describeFault(fault)}`;
    if (isThrottled(fault)) return { kind: 'pending', after: fault.retryAfter ?? 10 * SECOND, message };
    warn(message);
  }
  return undefined;
}
