import { z } from 'zod';
import { celRules, checked, checkedMap, quantity } from './fields.ts';

/** An object that gives exactly one of `fields`. */
function oneOf<T extends z.ZodObject>(schema: T, ...fields: (keyof z.output<T> & string)[]): T {
  const message = `give exactly one of ${fields.join(', ')}`;
  const rule = `[${fields.map((field) => `has(self.${field})`).join(', ')}].exists_one(given, given)`;
  return checked(schema, (value) =>
    fields.filter((field) => value[field] !== undefined).length === 1 ? undefined : message,
  ).meta(celRules([rule, message]));
}

const MOST_TERMS = 30;

const id = (prefix: string): z.ZodOptional<z.ZodString> =>
  z
    .string()
    .regex(new RegExp(`^${prefix}-[0-9a-z]+$`), `must be an id that starts with ${prefix}-`)
    .optional()
    .describe(`An id, which starts with ${prefix}-.`);

const name = z.string().min(1).optional();

const tags = checked(z.record(z.string(), z.string()), (value) =>
  Object.keys(value).length === 0 ? 'would match everything: give at least one tag' : undefined,
)
  .meta({ minProperties: 1 })
  .optional()
  .describe('Tags that must all be present. A value of * matches any.');

const terms = <T extends z.ZodType>(term: T): z.ZodArray<T> => z.array(term).max(MOST_TERMS);

export const subnetTerms = terms(oneOf(z.strictObject({ id: id('subnet'), tags }), 'id', 'tags'));

export const securityGroupTerms = terms(
  oneOf(
    z.strictObject({ id: id('sg'), name: name.describe("The group's name."), tags }),
    'id',
    'name',
    'tags',
  ),
);

export const IMAGE_FLAVORS = ['standard', 'nvidia', 'neuron'] as const;

export const imageTerms = terms(
  oneOf(
    z.strictObject({
      alias: z
        .string()
        .regex(
          /^(al2023@(latest|v[0-9]{8})|bottlerocket@(latest|v?[0-9]+\.[0-9]+\.[0-9]+))$/,
          'write al2023@latest, al2023@v20260115, bottlerocket@latest or bottlerocket@v1.50.0',
        )
        .optional()
        .describe("An EKS image family and release, as in al2023@latest, for the cluster's version."),
      id: id('ami'),
      name: name.describe("The image's name, in which * matches anything."),
      owner: name.describe('An account id, self or amazon. The default is self and amazon.'),
      ssmParameter: name.describe('A parameter whose value is an image id. A new value is drift.'),
      tags,
      flavor: z
        .enum(IMAGE_FLAVORS)
        .optional()
        .describe(
          'Only types with NVIDIA GPUs, with Neuron devices, or with neither (standard) get these images. The default is every type.',
        ),
    }),
    'alias',
    'id',
    'name',
    'ssmParameter',
    'tags',
  ),
);

export const reservationTerms = terms(
  oneOf(
    z.strictObject({
      id: id('cr'),
      tags,
      ownerID: name.describe('The account that owns the reservation.'),
      instanceMatchCriteria: z
        .enum(['open', 'targeted'])
        .optional()
        .describe('Only reservations of this kind.'),
    }),
    'id',
    'tags',
  ),
);

export const placementGroupSelector = oneOf(
  z.strictObject({ id: id('pg'), name: name.describe("The group's name.") }),
  'id',
  'name',
);

export const launchTemplate = oneOf(
  z.strictObject({
    id: id('lt'),
    name: name.describe("The template's name."),
    version: checked(z.union([z.string(), z.int()]), (value) =>
      /^(\$Latest|\$Default|[1-9]\d*)$/.test(String(value))
        ? undefined
        : 'write $Latest, $Default or a number',
    )
      .meta({ 'x-kubernetes-preserve-unknown-fields': true })
      .optional()
      .describe('$Latest, $Default (the default) or a number. A new version is drift.'),
  }),
  'id',
  'name',
);

const ebs = z.strictObject({
  volumeSize: quantity.optional().describe('As in 100Gi. It is rounded up to whole GiB.'),
  volumeType: z
    .enum(['standard', 'io1', 'io2', 'gp2', 'gp3', 'sc1', 'st1'])
    .optional()
    .describe('The EBS type.'),
  iops: z.int().min(1).optional().describe('Operations a second, for gp3, io1 and io2.'),
  throughput: z.int().min(1).optional().describe('MiB a second, for gp3.'),
  encrypted: z.boolean().optional().describe('Whether the volume is encrypted.'),
  kmsKeyID: name.describe('The key that encrypts it.'),
  deleteOnTermination: z.boolean().optional().describe('Whether it ends with the machine.'),
  snapshotID: id('snap'),
  volumeInitializationRate: z
    .int()
    .min(100)
    .max(300)
    .optional()
    .describe('MiB a second at which the snapshot loads.'),
});

export const blockDeviceMapping = z.strictObject({
  deviceName: z.string().min(1).describe('As in /dev/xvda.'),
  rootVolume: z
    .boolean()
    .optional()
    .describe("The kubelet's data is on this volume, so its size is the node's disk."),
  ebs: ebs.describe('The volume.'),
});

const toggle = z.enum(['enabled', 'disabled']).optional();

export const metadataOptions = z.strictObject({
  httpEndpoint: toggle.describe('Whether the metadata service answers.'),
  httpProtocolIPv6: toggle.describe('Whether it answers over IPv6.'),
  httpPutResponseHopLimit: z.int().min(1).max(64).optional().describe('1 keeps pods away from it.'),
  httpTokens: z.enum(['required', 'optional']).optional().describe('required allows IMDSv2 only.'),
});

export const cpuOptions = z.strictObject({
  coreCount: z.int().min(1).optional().describe('Only types that can run with this many cores are used.'),
  threadsPerCore: z
    .int()
    .min(1)
    .max(2)
    .optional()
    .describe('1 turns hyperthreading off, and lowers the planned CPU.'),
  amdSevSnp: toggle.describe('enabled leaves only the types that have AMD SEV-SNP.'),
  nestedVirtualization: toggle.describe(
    'enabled leaves only the types on which pods can run virtual machines.',
  ),
});

const idleSeconds = (least: number, most: number, what: string): z.ZodOptional<z.ZodInt> =>
  z.int().min(least).max(most).optional().describe(`Seconds for which ${what} may be idle.`);

export const connectionTracking = z.strictObject({
  tcpEstablishedTimeout: idleSeconds(60, 432_000, 'an established TCP connection'),
  udpStreamTimeout: idleSeconds(60, 180, 'a UDP stream'),
  udpTimeout: idleSeconds(30, 60, 'a UDP flow with a single exchange'),
});

export const instanceTags = checkedMap(z.string().max(256), (key) => {
  if (key.startsWith('updraft.dev/')) return 'is set by Updraft alone: use another key';
  if (key.toLowerCase().startsWith('aws:')) return 'is reserved by AWS: use another key';
  return key.length < 1 || key.length > 128 ? 'must be 1 to 128 characters long' : undefined;
});

const efaInterface = z.strictObject({
  networkCardIndex: z.int().min(0).describe('The card.'),
  deviceIndex: z.int().min(0).describe('The place on that card.'),
  interfaceType: z.enum(['interface', 'efa', 'efa-only']).describe('efa-only has no IP address.'),
});
export type InterfaceSlot = z.output<typeof efaInterface>;

function layoutProblem(slots: readonly InterfaceSlot[]): string | undefined {
  const primary = slots.find((slot) => slot.networkCardIndex === 0 && slot.deviceIndex === 0);
  if (!primary) return 'needs the primary interface: add one at card 0, device 0';
  if (primary.interfaceType === 'efa-only')
    return 'the primary interface needs an address: make it efa or interface';
  if (new Set(slots.map((slot) => `${slot.networkCardIndex}/${slot.deviceIndex}`)).size < slots.length) {
    return 'two interfaces have the same card and device';
  }
  const cards = slots
    .filter((slot) => slot.interfaceType !== 'interface')
    .map((slot) => slot.networkCardIndex);
  return new Set(cards).size < cards.length ? 'a card takes only one EFA' : undefined;
}

function efaLayoutProblem(slots: readonly InterfaceSlot[]): string | undefined {
  const hasEfa = slots.some(({ interfaceType }) => interfaceType !== 'interface');
  return layoutProblem(slots) ?? (hasEfa ? undefined : 'has no EFA: make an interface efa or efa-only');
}

export const networkInterfaces = checked(z.array(efaInterface).max(150), layoutProblem);

export const efa = z.strictObject({
  mode: z
    .enum(['Always', 'OnRequest', 'Never'])
    .default('OnRequest')
    .describe('Always attaches every EFA of a type. OnRequest does so only for pods that ask.'),
  securityGroupSelectorTerms: securityGroupTerms
    .default([])
    .describe(
      "Groups that EFAs get beside the node's own. They must allow all traffic to and from themselves.",
    ),
  interfaceType: z
    .enum(['efa', 'efa-only'])
    .default('efa')
    .describe('For the EFAs after the primary interface. efa-only takes no IP address.'),
  layouts: z
    .array(
      z.strictObject({
        instanceTypes: z.array(z.string().min(1)).min(1).describe('The types that it is for.'),
        interfaces: checked(z.array(efaInterface).max(64), efaLayoutProblem).describe(
          'Every interface, the primary one included.',
        ),
      }),
    )
    .default([])
    .describe('Explicit layouts, for types whose cards Updraft would get wrong.'),
});

export const additionalInterface = z.strictObject({
  subnetSelectorTerms: subnetTerms
    .default([])
    .describe("One in the node's zone is used. The default is the node's own subnet."),
  securityGroupSelectorTerms: securityGroupTerms
    .default([])
    .describe("The default is the node's own groups."),
});
