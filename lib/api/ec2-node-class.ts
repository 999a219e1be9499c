import { z } from 'zod';
import {
  BOOT_FAMILIES,
  cachedImages,
  kubelet,
  oneSource,
  userData,
  userDataProblem,
  userDataSources,
  type BootFamily,
} from './boot-fields.ts';
import * as field from './ec2-node-class-fields.ts';
import { ec2Status } from './ec2-node-class-status.ts';
import { celRules, metadata } from './fields.ts';
import { defineKind } from './kind.ts';
import { signInOf } from './user-data/sign-in.ts';

/** EC2 allows 50, and Updraft sets some itself. */
const MOST_TAGS = 42;

const fields = z.strictObject({
  launchTemplate: field.launchTemplate
    .optional()
    .describe('Your own template. It is read, never changed, and the fields here override it.'),
  subnetSelectorTerms: field.subnetTerms
    .default([])
    .describe("Subnets that match any term. The default is the template's."),
  securityGroupSelectorTerms: field.securityGroupTerms
    .default([])
    .describe("Groups that match any term. The default is the template's."),
  amiSelectorTerms: field.imageTerms
    .default([])
    .describe(
      "Each architecture gets the newest image that matches any term. The default is the template's.",
    ),
  bootstrap: z
    .enum(BOOT_FAMILIES)
    .exclude(['Kubeadm'])
    .optional()
    .describe('How boot data is written. Required unless an image alias implies it.'),
  userData,
  userDataFrom: oneSource(
    userDataSources.extend({
      ssmParameter: z.string().min(1).optional().describe('An SSM parameter. A new value is drift.'),
    }),
  ),
  kubelet,
  cachedImages,
  efa: field.efa.prefault({}).describe('Elastic Fabric Adapters.'),
  networkInterfaces: field.networkInterfaces
    .optional()
    .describe(
      'The interfaces of every machine, in place of those that efa gives. Types that lack them are not used.',
    ),
  additionalNetworkInterfaces: z
    .array(field.additionalInterface)
    .max(14)
    .default([])
    .describe('Interfaces that the VPC CNI leaves alone, for Multus. Each lowers max pods.'),
  associatePublicIPAddress: z
    .boolean()
    .optional()
    .describe('EC2 gives a public address only to a machine with one interface.'),
  ipPrefixCount: z
    .int()
    .min(0)
    .optional()
    .describe(
      "Address prefixes that the node's own interfaces get at launch, for the VPC CNI's prefix delegation.",
    ),
  connectionTracking: field.connectionTracking
    .optional()
    .describe("When the interfaces' security groups forget a connection."),
  reservedENIs: z
    .int()
    .min(0)
    .default(0)
    .describe('Further interfaces that give pods no address: 1 with custom networking.'),
  hostNetworkPods: z
    .int()
    .min(0)
    .default(2)
    .describe('Pods that need no address, which max pods counts on top of those that do.'),
  cpuOptions: field.cpuOptions.optional().describe('Cores, threads and memory encryption.'),
  placementGroupSelector: field.placementGroupSelector
    .optional()
    .describe('None is used unless it is named.'),
  capacityReservationSelectorTerms: field.reservationTerms
    .default([])
    .describe('Reservations to use up first, as the capacity type reserved.'),
  capacityReservationPreference: z
    .enum(['open', 'none'])
    .optional()
    .describe(
      "Whether on-demand machines may use up the account's open reservations. EC2's default is open.",
    ),
  tenancy: z
    .enum(['default', 'dedicated'])
    .optional()
    .describe("dedicated shares no host with other accounts, and costs more. The default is the template's."),
  allowSpotWithoutQueue: z
    .boolean()
    .optional()
    .describe(
      'Buys spot although Updraft has no interruption queue, so that a reclaimed node ends undrained.',
    ),
  blockDeviceMappings: z
    .array(field.blockDeviceMapping)
    .max(50)
    .default([])
    .describe("Volumes, merged with the template's by device name."),
  instanceStorePolicy: z
    .enum(['RAID0'])
    .optional()
    .describe("RAID0 joins a type's local NVMe disks, and keeps images and pods' ephemeral storage there."),
  role: z
    .string()
    .regex(/^[\w+=,.@-]{1,64}$/, "give the role's name, without its path or ARN")
    .optional()
    .describe("The name of the nodes' IAM role. Updraft makes an instance profile for it."),
  instanceProfile: z
    .string()
    .min(1)
    .optional()
    .describe('The name or ARN of an IAM instance profile, in place of role.'),
  metadataOptions: field.metadataOptions
    .optional()
    .describe('Without a launch template, the default is a required token and one hop. {} sends no options.'),
  detailedMonitoring: z.boolean().optional().describe('Sends CloudWatch metrics every minute, for a charge.'),
  tags: field.instanceTags
    .meta({ maxProperties: MOST_TAGS })
    .default({})
    .describe('For each instance, and its volumes and interfaces.'),
  catalog: z
    .string()
    .optional()
    .describe('An InstanceCatalog, in place of the types and prices that EC2 lists.'),
});

export type Ec2Spec = z.output<typeof fields>;

function impliedBootstrap({ amiSelectorTerms }: Ec2Spec): BootFamily | undefined {
  const alias = amiSelectorTerms.find((term) => term.alias)?.alias;
  if (!alias) return undefined;
  return alias.startsWith('al2023@') ? 'AL2023' : 'Bottlerocket';
}

export function bootstrapOf(spec: Ec2Spec): BootFamily {
  return spec.bootstrap ?? impliedBootstrap(spec) ?? 'None';
}

export const NO_ROLE = 'nodes of an EKS image cannot join without an IAM role: give role, or instanceProfile';

/**
 * Whether the class alone shows that its nodes would have no role. The schema does not check it, so that a class
 * which is already stored without one can still be read.
 */
export function lacksRole(spec: Ec2Spec): boolean {
  if (spec.role || spec.instanceProfile || spec.launchTemplate) return false;
  const family = bootstrapOf(spec);
  return spec.userDataFrom ? family === 'AL2023' : signInOf(family, spec.userData).byRole;
}

interface Rule {
  readonly field: keyof Ec2Spec;
  readonly message: string;
  readonly broken: (spec: Ec2Spec) => boolean;
  /** What must hold, for the API server. It fills in defaults first. */
  readonly cel?: string;
}

const requiredWithoutTemplate = (
  name: 'subnetSelectorTerms' | 'securityGroupSelectorTerms' | 'amiSelectorTerms',
): Rule => ({
  field: name,
  message: 'give at least one term, or a launchTemplate that has this',
  broken: (spec) => !spec.launchTemplate && spec[name].length === 0,
  cel: `has(self.launchTemplate) || size(self.${name}) > 0`,
});

const hasUserData = (spec: Ec2Spec): boolean =>
  spec.userData !== undefined || spec.userDataFrom !== undefined;
const repeats = (values: readonly string[]): boolean => new Set(values).size < values.length;

const RULES: readonly Rule[] = [
  requiredWithoutTemplate('subnetSelectorTerms'),
  requiredWithoutTemplate('securityGroupSelectorTerms'),
  requiredWithoutTemplate('amiSelectorTerms'),
  {
    field: 'amiSelectorTerms',
    message: 'an alias must be the only term',
    broken: ({ amiSelectorTerms: terms }) => terms.length > 1 && terms.some((term) => term.alias),
    cel: 'size(self.amiSelectorTerms) < 2 || !self.amiSelectorTerms.exists(term, has(term.alias))',
  },
  {
    field: 'bootstrap',
    message: 'say how the image boots: AL2023, Bottlerocket, Template or None',
    broken: (spec) => !spec.bootstrap && !impliedBootstrap(spec),
    cel: 'has(self.bootstrap) || self.amiSelectorTerms.exists(term, has(term.alias))',
  },
  {
    field: 'bootstrap',
    message: "is another family's than the image alias: remove it",
    broken: (spec) =>
      (spec.bootstrap === 'AL2023' || spec.bootstrap === 'Bottlerocket') &&
      (impliedBootstrap(spec) ?? spec.bootstrap) !== spec.bootstrap,
  },
  {
    field: 'userDataFrom',
    message: 'give userData or userDataFrom, not both',
    broken: (spec) => spec.userData !== undefined && spec.userDataFrom !== undefined,
    cel: '!has(self.userData) || !has(self.userDataFrom)',
  },
  {
    field: 'bootstrap',
    message: 'None sends no boot data: remove userData and userDataFrom, or use Template',
    broken: (spec) => spec.bootstrap === 'None' && hasUserData(spec),
    cel: "!has(self.bootstrap) || self.bootstrap != 'None' || !(has(self.userData) || has(self.userDataFrom))",
  },
  {
    field: 'bootstrap',
    message: 'Template needs a script: give userData, userDataFrom or a launchTemplate that has one',
    broken: (spec) => spec.bootstrap === 'Template' && !hasUserData(spec) && !spec.launchTemplate,
  },
  {
    field: 'associatePublicIPAddress',
    message:
      'EC2 gives no public address to a machine with several interfaces: remove it, or additionalNetworkInterfaces and efa.mode Always',
    broken: (spec) =>
      spec.associatePublicIPAddress === true &&
      (spec.additionalNetworkInterfaces.length > 0 || spec.efa.mode === 'Always'),
    cel: "!has(self.associatePublicIPAddress) || !self.associatePublicIPAddress || (size(self.additionalNetworkInterfaces) == 0 && !(has(self.efa) && self.efa.mode == 'Always'))",
  },
  {
    field: 'role',
    message: 'give role or instanceProfile, not both',
    broken: (spec) => spec.role !== undefined && spec.instanceProfile !== undefined,
    cel: '!has(self.role) || !has(self.instanceProfile)',
  },
  {
    field: 'networkInterfaces',
    message: 'give networkInterfaces or efa.layouts, not both',
    broken: (spec) => spec.networkInterfaces !== undefined && spec.efa.layouts.length > 0,
  },
  {
    field: 'efa',
    message: 'a type is in two layouts: keep one',
    broken: ({ efa }) => repeats(efa.layouts.flatMap((layout) => layout.instanceTypes)),
  },
  {
    field: 'blockDeviceMappings',
    message: 'a deviceName is given twice',
    broken: (spec) => repeats(spec.blockDeviceMappings.map((mapping) => mapping.deviceName)),
  },
  {
    field: 'blockDeviceMappings',
    message: 'only one may be the rootVolume',
    broken: (spec) => spec.blockDeviceMappings.filter((mapping) => mapping.rootVolume).length > 1,
    cel: 'size(self.blockDeviceMappings.filter(each, has(each.rootVolume) && each.rootVolume)) < 2',
  },
  {
    field: 'tags',
    message: `give at most ${MOST_TAGS}: EC2 allows 50, and Updraft needs the rest`,
    broken: (spec) => Object.keys(spec.tags).length > MOST_TAGS,
  },
];

const spec = fields
  .superRefine((value, context) => {
    for (const { field: name, message, broken } of RULES) {
      if (broken(value)) context.addIssue({ code: 'custom', path: [name], message });
    }
    const family = bootstrapOf(value);
    const problem = family !== 'None' && value.userData && userDataProblem(family, value.userData);
    if (problem) context.addIssue({ code: 'custom', path: ['userData'], message: problem });
  })
  .meta(
    celRules(
      ...RULES.flatMap(({ field: name, message, cel }) =>
        cel ? [[cel, `${name}: ${message}`] as const] : [],
      ),
    ),
  );

const schema = z
  .object({
    metadata,
    spec: spec.describe('How machines are launched.'),
    status: ec2Status.optional().describe('What Updraft observed.'),
  })
  .describe('An EC2NodeClass launches EC2 instances, from your own launch template if you name one.');

export type Ec2NodeClass = z.output<typeof schema>;

export const Ec2NodeClasses = defineKind({
  kind: 'EC2NodeClass',
  plural: 'ec2nodeclasses',
  schema,
  columns: [
    { name: 'Template', jsonPath: '.spec.launchTemplate.name' },
    { name: 'EFA', jsonPath: '.spec.efa.mode' },
  ],
});
