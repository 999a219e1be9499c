import { isComplete, type WrittenAzureSpec } from '../../api/azure-node-class.ts';
import type { InstanceType } from '../../capacity/instance-type.ts';
import type { Environment } from '../environment.ts';
import { Misconfiguration } from '../provider.ts';
import { completeClass } from './aks/complete.ts';
import { aksImage } from './aks/images.ts';
import { readAksNetwork } from './aks/network.ts';
import { assumedSettings } from './aks/offline.ts';
import type { AzureConnection } from './clients.ts';
import { aksCredentials, checkedUserData } from './custom-data.ts';
import { describeFault, faultOf, isDenied } from './faults.ts';
import { exactImage, readImage } from './images.ts';
import type { AzureSettings } from './resolve.ts';

/** A read that Azure forbids, or whose subject does not exist, is the user's to mend. */
export function blaming(field: string): (error: unknown) => never {
  return (error) => {
    const fault = faultOf(error);
    throw isDenied(fault) || fault.status === 404 ? new Misconfiguration(field, describeFault(fault)) : error;
  };
}

/** Reads all that a class points to, but for the sizes. */
export async function readAzureSettings(
  written: WrittenAzureSpec,
  connection: AzureConnection,
  environment: Environment,
): Promise<AzureSettings> {
  const sources = { ...environment, connection, variables: process.env };
  const { spec, cluster } = await completeClass(written, sources).catch(blaming('spec.aks'));
  const image = await readImage(connection, spec).catch(blaming('spec.image'));
  if (!spec.aks || !cluster)
    return { spec, image, userData: environment.client && (await checkedUserData(spec, environment)) };

  // Only the process that launches is given the right to read the token.
  if (environment.launches) await aksCredentials(spec, environment);
  const clients = await connection.patient(spec.subscriptionID);
  const network = await readAksNetwork(clients, spec, cluster).catch(blaming('spec.aks'));
  const forArm = { ...spec, image: aksImage(spec.aks.imageFamily, cluster.version, 'arm64') };
  // A region may lack the image for arm64, which rules out only those sizes.
  const armImage = written.image
    ? undefined
    : await readImage(connection, forArm).catch((error: unknown) => {
        if (error instanceof Misconfiguration) return undefined;
        return blaming('spec.image')(error);
      });
  return {
    spec,
    image,
    armImage,
    aks: { spec: spec.aks, cluster, ...network, followsSystemPool: !written.subnetID },
  };
}

/** For a plan that asks Azure nothing. Undefined if the class asks for an image's newest version, outside AKS. */
export function offlineSettings(
  spec: WrittenAzureSpec,
  catalog: readonly InstanceType[],
): AzureSettings | undefined {
  if (spec.aks) return assumedSettings(spec, spec.aks, catalog);
  if (!isComplete(spec)) return undefined;
  const image = exactImage(spec);
  return image && { spec, image };
}
