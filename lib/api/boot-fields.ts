import { z } from 'zod';
import { LONGEST_REFERENCE, parseImage } from '../model/image-reference.ts';
import { didYouMean } from '../model/messages.ts';
import { checked, checkedMap, duration, quantity, quantityProblem } from './fields.ts';
import { readAl2023 } from './user-data/al2023.ts';
import { readBottlerocket } from './user-data/bottlerocket.ts';
import { readKubeadm } from './user-data/kubeadm.ts';
import { readTemplate } from './user-data/template.ts';

/** The formats of boot data. A node class offers those that its cloud's images understand. */
export const BOOT_FAMILIES = ['AL2023', 'Bottlerocket', 'Kubeadm', 'Template', 'None'] as const;
export type BootFamily = (typeof BOOT_FAMILIES)[number];

const RESERVABLE = ['cpu', 'memory', 'ephemeral-storage', 'pid'];
const SIGNALS = [
  'memory.available',
  'nodefs.available',
  'nodefs.inodesFree',
  'imagefs.available',
  'imagefs.inodesFree',
  'pid.available',
];

/** Twice the most that any cloud takes. Each provider holds the finished boot data to its own limit. */
const LONGEST_USER_DATA = 128 * 1024;

function oneOf(known: readonly string[]): (key: string) => string | undefined {
  return (key) =>
    known.includes(key) ? undefined : `is not one of ${known.join(', ')}.${didYouMean(key, known)}`;
}

const threshold = checked(z.string(), (value) => {
  if (!value.endsWith('%')) return quantityProblem(value);
  return /^\d+(\.\d+)?%$/.test(value) && parseFloat(value) <= 100
    ? undefined
    : `"${value}" is not a share: write one from 0% to 100%`;
});

/** Whether a valid threshold is an amount, and not a share, of zero. */
export function isZeroAmount(value: string): boolean {
  return !value.endsWith('%') && parseFloat(value) === 0;
}

const reservation = checkedMap(quantity, oneOf(RESERVABLE));
const thresholds = checkedMap(threshold, oneOf(SIGNALS));
const percent = z.int().min(0).max(100);
const address = checked(z.string(), (value) =>
  z.union([z.ipv4(), z.ipv6()]).safeParse(value).success ? undefined : `"${value}" is not an IP address`,
);

const kubeletFields = z.strictObject({
  maxPods: z.int().min(1).optional().describe('The most pods on a node, in place of what its type allows.'),
  podsPerCore: z.int().min(0).optional().describe('Lowers the most pods to this many for each CPU.'),
  kubeReserved: reservation.optional().describe("Kept for Kubernetes' own daemons."),
  systemReserved: reservation.optional().describe('Kept for the operating system.'),
  evictionHard: thresholds.optional().describe('Pods are evicted at once below these amounts or shares.'),
  evictionSoft: thresholds.optional().describe('Pods are evicted below these after a grace period.'),
  evictionSoftGracePeriod: checkedMap(duration, oneOf(SIGNALS))
    .optional()
    .describe('How long each soft threshold may be crossed.'),
  evictionMaxPodGracePeriod: z.int().min(0).optional().describe('Seconds for a pod in a soft eviction.'),
  imageGCHighThresholdPercent: percent.optional().describe('Disk use at which unused images are removed.'),
  imageGCLowThresholdPercent: percent.optional().describe('Disk use at which their removal stops.'),
  cpuCFSQuota: z.boolean().optional().describe('Whether CPU limits are enforced.'),
  clusterDNS: z.array(address).min(1).optional().describe("The addresses of the cluster's DNS service."),
});
export type Kubelet = z.output<typeof kubeletFields>;

/** What would keep a kubelet from starting. */
function kubeletProblem(settings: Kubelet): string | undefined {
  const { evictionSoft = {}, evictionSoftGracePeriod = {} } = settings;
  const graceless = Object.keys(evictionSoft).find((signal) => !(signal in evictionSoftGracePeriod));
  if (graceless) return `evictionSoft has ${graceless}, so evictionSoftGracePeriod needs it too`;
  const { imageGCHighThresholdPercent: high = 85, imageGCLowThresholdPercent: low = 80 } = settings;
  return low < high
    ? undefined
    : `imageGCLowThresholdPercent (${low}) must be below imageGCHighThresholdPercent (${high})`;
}

/**
 * Why a node class may not be written with these thresholds. The schema does not check it, so that a class
 * which is already stored with one can still be read.
 */
export function zeroThresholdProblem(spec: unknown): { path: string[]; message: string } | undefined {
  const settings = z.object({ kubelet: kubeletFields }).safeParse(spec).data?.kubelet;
  for (const field of ['evictionHard', 'evictionSoft'] as const) {
    const [signal] = Object.entries(settings?.[field] ?? {}).find(([, value]) => isZeroAmount(value)) ?? [];
    const message = `${signal} must be above zero for a kubelet to start. Write 0% to turn it off`;
    if (signal) return { path: ['spec', 'kubelet', field], message };
  }
  return undefined;
}

export const kubelet = checked(kubeletFields, kubeletProblem)
  .optional()
  .describe('Kubelet settings. The plan counts with them, and the boot data carries them.');

export const userData = z
  .string()
  .max(LONGEST_USER_DATA)
  .optional()
  .describe('Your own boot data. Whoever may read this class can read it: keep tokens in userDataFrom.');

const keyRef = z.strictObject({
  name: z.string().min(1).describe("The object's name, in Updraft's own namespace."),
  key: z.string().min(1).describe('The key that holds the text.'),
});

/** For a provider that adds a source of its own: `oneSource(userDataSources.extend({ … }))`. */
export const userDataSources = z.strictObject({
  secretKeyRef: keyRef.optional().describe('A key of a Secret.'),
  configMapKeyRef: keyRef.optional().describe('A key of a ConfigMap.'),
});

export function oneSource<T extends z.ZodObject>(sources: T): z.ZodOptional<T> {
  return checked(sources, (given) =>
    Object.values(given).filter((source) => source !== undefined).length === 1
      ? undefined
      : `needs exactly one of ${Object.keys(sources.shape).join(', ')}`,
  )
    .optional()
    .describe('Where your own boot data is kept, in place of userData.');
}

export const userDataFrom = oneSource(userDataSources);

export interface UserDataSpec {
  readonly userData?: string;
  readonly userDataFrom?: z.output<typeof userDataSources>;
}

const READERS: Record<BootFamily, (text: string) => object | string> = {
  AL2023: readAl2023,
  Bottlerocket: readBottlerocket,
  Kubeadm: readKubeadm,
  Template: readTemplate,
  None: () => 'would never be sent, since bootstrap is None: remove it, or choose Template',
};

/** Why a family cannot use this text. It never quotes the text, which may hold a token. */
export function userDataProblem(family: BootFamily, text: string): string | undefined {
  if (text.length > LONGEST_USER_DATA) return `has ${text.length} characters, more than any cloud takes`;
  const read = READERS[family](text);
  return typeof read === 'string' ? read : undefined;
}

export const MOST_IMAGES = 100;

const imageReference = checked(z.string().max(LONGEST_REFERENCE), (value) => {
  const image = parseImage(value);
  return typeof image === 'string'
    ? `${JSON.stringify(value.slice(0, 100))} is not an image reference: ${image}`
    : undefined;
});

export const imageList = z.array(imageReference).max(MOST_IMAGES).optional();

/** Every node class has this. A provider leaves it out of its revision and its boot profile. */
export const cachedImages = imageList.describe(
  'Container images that the machine image or a data snapshot holds. A change is not drift.',
);
