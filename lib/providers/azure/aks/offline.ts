import type { AksSpec } from '../../../api/azure-node-class-fields.ts';
import type { WrittenAzureSpec } from '../../../api/azure-node-class.ts';
import type { InstanceType } from '../../../capacity/instance-type.ts';
import { Misconfiguration } from '../../provider.ts';
import { exactImage } from '../images.ts';
import type { AzureSettings } from '../resolve.ts';

/** Stands wherever only the cluster could tell, so that a preview does not pass for a real request. */
const UNREAD = 'read-from-the-cluster';

export const OFFLINE_ASSUMPTIONS =
  "it assumes Azure CNI Overlay without Cilium, and an image for each type's architecture";

function regionOf(catalog: readonly InstanceType[]): string {
  const zones = catalog.flatMap(({ offerings }) => offerings.map(({ zone }) => zone));
  const [region, ...others] = new Set(
    zones.flatMap((zone) => /^([a-z][a-z0-9]*)-\d+$/.exec(zone)?.[1] ?? []),
  );
  if (region && others.length === 0) return region;
  throw new Misconfiguration(
    'spec.location',
    "a plan that asks Azure nothing needs a region, and the catalog's zones do not name one, as westus2-1 does: give location",
  );
}

/** For a plan with a catalog: the class as it would be on a cluster with AKS's default network. */
export function assumedSettings(
  written: WrittenAzureSpec,
  aks: AksSpec,
  catalog: readonly InstanceType[],
): AzureSettings {
  const spec = {
    subscriptionID: UNREAD,
    resourceGroup: UNREAD,
    subnetID: UNREAD,
    sshPublicKey: UNREAD,
    image: {},
    ...written,
    location: written.location ?? regionOf(catalog),
  };
  const cluster: NonNullable<AzureSettings['aks']>['cluster'] = {
    id: UNREAD,
    nodeResourceGroup: spec.resourceGroup,
    securityGroupID: UNREAD,
    apiServerName: UNREAD,
    version: UNREAD,
    isUpgrading: false,
    tenantID: UNREAD,
    kubeletIdentity: { resourceId: UNREAD, clientId: UNREAD },
    podNetwork: 'overlay',
    hasCilium: false,
    networkPolicy: undefined,
    dnsServiceIP: UNREAD,
    ranges: [],
    leavesByLoadBalancer: true,
    proxy: undefined,
    trustedCertificates: [],
    diskEncryptionSetID: undefined,
  };
  const image = (written.image && exactImage(spec)) ?? { id: UNREAD, reference: { id: UNREAD } };
  return { spec, image, aks: { spec: aks, cluster, backendPools: [], networkGuid: UNREAD } };
}
