import type { AzureImageSpec } from '../../../api/azure-image.ts';
import type { AksSpec } from '../../../api/azure-node-class-fields.ts';
import { minorOf } from './cluster.ts';

const UBUNTU = 'AKSUbuntu-38d80f77-467a-481f-a8d4-09b6d4220bd2';
const AZURE_LINUX = 'AKSAzureLinux-f7c7cda5-1c9a-4bdc-a222-9614c968580b';

/** AKS's community galleries, and their definitions of generation 2. */
const RELEASES = {
  Ubuntu2204: { gallery: UBUNTU, amd64: '2204gen2containerd', arm64: '2204gen2arm64containerd' },
  Ubuntu2404: { gallery: UBUNTU, amd64: '2404gen2containerd', arm64: '2404gen2arm64containerd' },
  AzureLinux2: { gallery: AZURE_LINUX, amd64: 'V2gen2', arm64: 'V2gen2arm64' },
  AzureLinux3: { gallery: AZURE_LINUX, amd64: 'V3gen2', arm64: 'V3gen2arm64' },
};

type Family = AksSpec['imageFamily'];

/** A family with no number follows the Kubernetes version. */
function releaseOf(family: Family, version: string): keyof typeof RELEASES {
  if (family === 'Ubuntu') return minorOf(version) >= 34 ? 'Ubuntu2404' : 'Ubuntu2204';
  if (family === 'AzureLinux') return minorOf(version) >= 32 ? 'AzureLinux3' : 'AzureLinux2';
  return family;
}

export function aksImage(family: Family, version: string, arch: 'amd64' | 'arm64'): AzureImageSpec {
  const release = RELEASES[releaseOf(family, version)];
  return { communityGalleryImageID: `/CommunityGalleries/${release.gallery}/images/${release[arch]}` };
}
