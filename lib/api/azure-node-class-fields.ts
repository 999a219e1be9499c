import { z } from 'zod';
import { imageAddress, type AzureImageSpec } from './azure-image.ts';
import { celRules, checked, checkedMap } from './fields.ts';

const LONGEST_ID = 1024;
const GROUP = '/subscriptions/S/resourceGroups/G/providers';

/** `path` has a capital letter in the place of each name. Azure reads ids without regard to case. */
export function resourceId(path: string): z.ZodString {
  const form = `${GROUP}/${path}`;
  const pattern = new RegExp(`^${form.replaceAll('.', '\\.').replace(/\b[A-Z]\b/g, '[^/\\s]+')}$`, 'i');
  return checked(z.string().max(LONGEST_ID), (id) =>
    pattern.test(id) ? undefined : `must be a whole resource id, as in ${form}`,
  );
}

function imageId(field: keyof AzureImageSpec, forms: string): z.ZodOptional<z.ZodString> {
  return checked(z.string().max(LONGEST_ID), (id) =>
    imageAddress({ [field]: id }) ? undefined : `must be ${forms}, with /versions/1.2.3 to pin a version`,
  ).optional();
}

const ONE_IMAGE = 'give exactly one of id, communityGalleryImageID, sharedGalleryImageID';

export const image = checked(
  z.strictObject({
    id: imageId('id', `${GROUP}/Microsoft.Compute/images/N, or …/galleries/G/images/D`).describe(
      'A managed image, a gallery image version, or a gallery definition, which means its newest version.',
    ),
    communityGalleryImageID: imageId('communityGalleryImageID', '/CommunityGalleries/G/images/D').describe(
      "A community gallery's version, or its definition for the newest.",
    ),
    sharedGalleryImageID: imageId('sharedGalleryImageID', '/SharedGalleries/G/images/D').describe(
      "A directly shared gallery's version, or its definition for the newest.",
    ),
  }),
  (given) => (Object.values(given).filter(Boolean).length === 1 ? undefined : ONE_IMAGE),
).meta(
  celRules([
    '[has(self.id), has(self.communityGalleryImageID), has(self.sharedGalleryImageID)].exists_one(given, given)',
    ONE_IMAGE,
  ]),
);

// The complaint never quotes the text, which may be a private key pasted by mistake.
export const sshPublicKey = checked(z.string().max(8192), (key) =>
  /^ssh-(rsa|ed25519) [A-Za-z0-9+/]+={0,2}( [^\n]*)?\n?$/.test(key)
    ? undefined
    : 'must be one line of a .pub file, which starts with ssh-ed25519 or ssh-rsa: Azure takes no other kind',
);

const storageAccountType = z
  .enum(['Standard_LRS', 'StandardSSD_LRS', 'StandardSSD_ZRS', 'Premium_LRS', 'Premium_ZRS'])
  .default('StandardSSD_LRS')
  .describe('A Premium disk leaves only the sizes that can attach one.');

export const osDisk = z.strictObject({
  sizeGB: z.int().min(1).max(4095).optional().describe("In GiB. The default is 128, or the image's if more."),
  storageAccountType,
  ephemeral: z
    .boolean()
    .default(false)
    .describe("Keeps the disk on the VM's own storage, and leaves only the sizes with room for it."),
});

export const dataDisk = z.strictObject({
  lun: z
    .int()
    .min(0)
    .max(63)
    .optional()
    .describe('Where it is attached. The default is its place in the list.'),
  snapshotID: resourceId('Microsoft.Compute/snapshots/N')
    .optional()
    .describe('The disk starts as a copy of it.'),
  sizeGB: z.int().min(1).max(32_767).optional().describe("In GiB. The default is the snapshot's size."),
  storageAccountType,
  caching: z.enum(['None', 'ReadOnly', 'ReadWrite']).optional().describe("The host's cache."),
});

export const tags = checkedMap(z.string().max(256), (key) => {
  if (/^updraft\.dev[_/]/i.test(key)) return 'is set by Updraft alone: use another key';
  if (/[<>%&\\?/]/.test(key)) return 'has one of < > % & \\ ? /, which Azure refuses in a tag name';
  return key.length < 1 || key.length > 512 ? 'must be 1 to 512 characters long' : undefined;
});

export const groupName = z
  .string()
  .regex(/^[^/\\?#%\s]{0,89}[^/\\?#%\s.]$/, "must be a resource group's name, not its id");

/** These become flags on one line, so none may hold a space. */
const aksKubelet = z.strictObject({
  cpuManagerPolicy: z
    .enum(['none', 'static'])
    .optional()
    .describe('With static, a guaranteed pod gets CPUs of its own.'),
  cpuCFSQuotaPeriod: z
    .string()
    .regex(/^([1-9]\d{0,2}ms|1000ms|1s)$/, 'must be from 1ms to 1s, as in 100ms')
    .optional()
    .describe('The period over which CPU limits are enforced.'),
  topologyManagerPolicy: z
    .enum(['none', 'best-effort', 'restricted', 'single-numa-node'])
    .optional()
    .describe("How a pod's CPUs and devices are kept on one NUMA node."),
  allowedUnsafeSysctls: z
    .array(
      z
        .string()
        .max(253)
        .regex(/^[a-z0-9_./-]+\*?$/, 'must be a sysctl or a prefix, as in net.*'),
    )
    .max(50)
    .optional()
    .describe('Unsafe sysctls that pods may set.'),
  containerLogMaxSize: z
    .string()
    .regex(/^[1-9]\d*([KMG]i|[kMG])?$/, 'must be a size, as in 50Mi')
    .optional()
    .describe("The size at which a container's log is rotated."),
  containerLogMaxFiles: z.int().min(2).optional().describe('The most log files for a container.'),
  podPidsLimit: z.int().min(-1).optional().describe('The most processes in a pod, or -1 for no limit.'),
});

export const aks = z.strictObject({
  cluster: z
    .string()
    .regex(/^[a-zA-Z0-9]([\w-]{0,61}[a-zA-Z0-9])?$/, "must be a managed cluster's name, not its id")
    .describe('The name of the AKS cluster that Updraft runs in.'),
  resourceGroup: groupName
    .optional()
    .describe('The group of the cluster itself, not of its nodes. Updraft finds it if it is left out.'),
  imageFamily: z
    .enum(['Ubuntu', 'Ubuntu2204', 'Ubuntu2404', 'AzureLinux'])
    .default('Ubuntu')
    .describe("Which of AKS's images the nodes boot, or which one `image` was made from."),
  gpuDriver: z
    .enum(['Install', 'None'])
    .default('Install')
    .describe("Whether a node installs NVIDIA's driver for its size. Choose None for the GPU Operator."),
  kubelet: aksKubelet.optional().describe('Kubelet settings that only AKS nodes take.'),
});

export type AksSpec = z.output<typeof aks>;
