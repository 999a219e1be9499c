import { z } from 'zod';
import type { AzureImageSpec } from './azure-image.ts';
import * as field from './azure-node-class-fields.ts';
import { cachedImages, kubelet, userData, userDataFrom, userDataProblem } from './boot-fields.ts';
import { conditions } from './conditions.ts';
import { celRules, metadata } from './fields.ts';
import { defineKind } from './kind.ts';

/** Azure allows 50, and Updraft sets some itself. */
const MOST_TAGS = 42;
export const MOST_AKS_PODS = 250;

const fields = z.strictObject({
  subscriptionID: z
    .string()
    .regex(/^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$/, 'must be a GUID')
    .optional()
    .describe("The subscription that the VMs are created in. On AKS, the default is the cluster's."),
  resourceGroup: field.groupName
    .optional()
    .describe(
      'The group that holds the VMs, their interfaces and their disks. On AKS, the default is the node resource group.',
    ),
  location: z
    .string()
    .regex(/^[a-z][a-z0-9]*$/, "must be a region's name in lower case with no spaces, as in westus2")
    .optional()
    .describe("The region. On AKS, the default is the cluster's."),
  subnetID: field
    .resourceId('Microsoft.Network/virtualNetworks/V/subnets/N')
    .optional()
    .describe("The nodes' subnet. On AKS, the default is the system pool's."),
  networkSecurityGroupID: field
    .resourceId('Microsoft.Network/networkSecurityGroups/N')
    .optional()
    .describe("A security group for each node's interface. On AKS, the default is the cluster's."),
  image: field.image
    .optional()
    .describe(
      "What the nodes boot. It must be generalized. A new version is drift. On AKS, the default is AKS's newest.",
    ),
  adminUsername: z
    .string()
    .regex(/^[a-z_][a-z0-9_-]{0,31}$/, 'must be a Linux user name')
    .default('azureuser')
    .describe('The user that holds the SSH key.'),
  sshPublicKey: field.sshPublicKey
    .optional()
    .describe("Azure creates no Linux VM without a key or a password. On AKS, the default is the cluster's."),
  bootstrap: z.enum(['AKS', 'Kubeadm', 'Template', 'None']).describe('How boot data is written.'),
  aks: field.aks.optional().describe('The managed cluster that the nodes join, for bootstrap AKS.'),
  userData,
  userDataFrom,
  kubelet,
  osDisk: field.osDisk
    .prefault({})
    .describe("The disk that holds the image and the pods' ephemeral storage."),
  dataDisks: z.array(field.dataDisk).max(64).default([]).describe('Disks that come and go with each node.'),
  identities: z
    .array(field.resourceId('Microsoft.ManagedIdentity/userAssignedIdentities/N'))
    .max(20)
    .default([])
    .describe('User-assigned managed identities for each VM. On AKS, the kubelet identity is added.'),
  artifactStreaming: z
    .strictObject({ enabled: z.boolean().default(false).describe('The image must have it, and be amd64.') })
    .prefault({})
    .describe('Starts containers from Azure Container Registry before their images have been pulled whole.'),
  cachedImages,
  tags: field.tags.meta({ maxProperties: MOST_TAGS }).default({}).describe('For each VM and its interface.'),
  catalog: z
    .string()
    .optional()
    .describe('An InstanceCatalog, in place of the sizes and prices that Azure lists.'),
});

/** As the user wrote it. With `bootstrap: AKS`, it may leave out whatever the cluster can tell. */
export type WrittenAzureSpec = z.output<typeof fields>;

const NEEDED = ['subscriptionID', 'resourceGroup', 'location', 'subnetID', 'image', 'sshPublicKey'] as const;

/** With all that a launch needs. */
export type AzureSpec = WrittenAzureSpec &
  Record<Exclude<(typeof NEEDED)[number], 'image'>, string> & { image: AzureImageSpec };

export function isComplete(spec: WrittenAzureSpec): spec is AzureSpec {
  return NEEDED.every((name) => spec[name] !== undefined);
}

export function lunsOf({ dataDisks }: WrittenAzureSpec): number[] {
  return dataDisks.map(({ lun }, index) => lun ?? index);
}

/** The field, the complaint, when it applies, and what must hold for the API server, if CEL can say it. */
type Rule = readonly [keyof WrittenAzureSpec, string, (spec: WrittenAzureSpec) => boolean, string?];

const sources = (spec: WrittenAzureSpec): number =>
  [spec.userData, spec.userDataFrom].filter((source) => source !== undefined).length;

const RULES: readonly Rule[] = [
  ...NEEDED.map((name): Rule => [
    name,
    'is required, unless bootstrap is AKS',
    (spec) => spec.bootstrap !== 'AKS' && spec[name] === undefined,
    `self.bootstrap == 'AKS' || has(self.${name})`,
  ]),
  [
    'aks',
    'bootstrap AKS needs aks.cluster, and no other bootstrap takes it',
    (spec) => (spec.bootstrap === 'AKS') !== (spec.aks !== undefined),
    "(self.bootstrap == 'AKS') == has(self.aks)",
  ],
  [
    'kubelet',
    `AKS allows a maxPods of at most ${MOST_AKS_PODS}`,
    (spec) => spec.bootstrap === 'AKS' && (spec.kubelet?.maxPods ?? 0) > MOST_AKS_PODS,
    `self.bootstrap != 'AKS' || !has(self.kubelet) || !has(self.kubelet.maxPods) || self.kubelet.maxPods <= ${MOST_AKS_PODS}`,
  ],
  [
    'userData',
    'bootstrap AKS takes no script: remove it. To give a bootstrap token, use userDataFrom.secretKeyRef',
    (spec) => spec.bootstrap === 'AKS' && spec.userData !== undefined,
    "self.bootstrap != 'AKS' || !has(self.userData)",
  ],
  [
    'userDataFrom',
    'for bootstrap AKS it holds the bootstrap token, so it must be a secretKeyRef',
    (spec) => spec.bootstrap === 'AKS' && spec.userDataFrom?.configMapKeyRef !== undefined,
    "self.bootstrap != 'AKS' || !has(self.userDataFrom) || !has(self.userDataFrom.configMapKeyRef)",
  ],
  [
    'userDataFrom',
    'give userData or userDataFrom, not both',
    (spec) => sources(spec) > 1,
    '!has(self.userData) || !has(self.userDataFrom)',
  ],
  [
    'bootstrap',
    'None sends no boot data: remove userData and userDataFrom, or use Template',
    (spec) => spec.bootstrap === 'None' && sources(spec) > 0,
    "self.bootstrap != 'None' || !(has(self.userData) || has(self.userDataFrom))",
  ],
  [
    'bootstrap',
    'Template needs a script: give userData or userDataFrom',
    (spec) => spec.bootstrap === 'Template' && sources(spec) === 0,
    "self.bootstrap != 'Template' || has(self.userData) || has(self.userDataFrom)",
  ],
  [
    'artifactStreaming',
    'it is turned on in the boot data, and bootstrap None sends none: use AKS, Kubeadm or Template',
    (spec) => spec.bootstrap === 'None' && spec.artifactStreaming.enabled,
    "self.bootstrap != 'None' || !has(self.artifactStreaming) || !self.artifactStreaming.enabled",
  ],
  [
    'subnetID',
    "is in another subscription, but an interface must be in its network's: use a subnet of subscriptionID",
    ({ subnetID, subscriptionID }) =>
      Boolean(subnetID && subscriptionID) &&
      subnetID?.split('/')[2]?.toLowerCase() !== subscriptionID?.toLowerCase(),
  ],
  [
    'dataDisks',
    'each needs a snapshotID, or a sizeGB to start empty',
    (spec) => spec.dataDisks.some((disk) => !disk.snapshotID && !disk.sizeGB),
    '!has(self.dataDisks) || self.dataDisks.all(disk, has(disk.snapshotID) || has(disk.sizeGB))',
  ],
  ['dataDisks', 'two have the same lun', (spec) => new Set(lunsOf(spec)).size < spec.dataDisks.length],
  [
    'tags',
    `give at most ${MOST_TAGS}: Azure allows 50, and Updraft needs the rest`,
    (spec) => Object.keys(spec.tags).length > MOST_TAGS,
  ],
];

const spec = fields
  .superRefine((value, context) => {
    const refuse = (name: string, message: string): void =>
      context.addIssue({ code: 'custom', path: [name], message });
    for (const [name, message, isBroken] of RULES) if (isBroken(value)) refuse(name, message);
    const { bootstrap, userData: text } = value;
    const problem = bootstrap !== 'None' && bootstrap !== 'AKS' && text && userDataProblem(bootstrap, text);
    if (problem) refuse('userData', problem);
  })
  .meta(
    celRules(
      ...RULES.flatMap(([name, message, , cel]) => (cel ? [[cel, `${name}: ${message}`] as const] : [])),
    ),
  );

const status = z.object({
  conditions,
  subscriptionID: z.string().optional().describe('The subscription that the VMs are created in.'),
  resourceGroup: z.string().optional().describe('The group that holds them.'),
  location: z.string().optional().describe('Their region.'),
  subnetID: z.string().optional().describe('Their subnet.'),
  images: z.array(z.string()).optional().describe('The exact images that new nodes boot.'),
  aks: z
    .object({
      id: z.string().describe("The managed cluster's resource id."),
      kubernetesVersion: z.string().describe("The version of a new node's kubelet."),
      network: z.string().describe('Where pods get their addresses: overlay, node-subnet or none.'),
    })
    .optional()
    .describe('What was read from the managed cluster.'),
});

const schema = z
  .object({
    metadata,
    spec: spec.describe('How VMs are created.'),
    status: status.optional().describe('What Updraft observed.'),
  })
  .describe("An AzureNodeClass launches single Azure VMs from AKS's image or your own.");

export type AzureNodeClass = z.output<typeof schema>;

export const AzureNodeClasses = defineKind({
  kind: 'AzureNodeClass',
  plural: 'azurenodeclasses',
  schema,
  columns: [
    { name: 'Location', jsonPath: '.status.location' },
    { name: 'Group', jsonPath: '.status.resourceGroup' },
  ],
});
