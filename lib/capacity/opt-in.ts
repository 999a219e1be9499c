// Some machines are cheap for a reason that breaks pods: an amd64 image does not start on arm64, a burstable type
// throttles steady load, bare metal is slow to boot, and a part of a GPU has a part of its memory. They stay among
// a pool's shapes, so that running nodes keep their price and do not drift, but are bought only on request.
import { getOrInsert } from '../model/grouped.ts';
import { Label, SkuLabel, WELL_KNOWN_LABELS, type Labels } from '../model/labels.ts';
import { copiedFrom } from '../model/late-labels.ts';
import { matchesNode } from '../model/node-terms.ts';
import type { PodShape } from '../model/pod-shape.ts';
import type { Selector } from '../model/selector.ts';

/** A trait for which a machine must be asked for. */
export interface OptIn {
  /** The trait's name, worded to follow "is" in a message, as in `burstable`. */
  readonly trait: string;
  /** A requirement that lists the machine's value of one of these labels asks for it. The first is the usual one. */
  readonly keys: readonly string[];
}

const AKS_CLUSTER_LABEL = 'kubernetes.azure.com/cluster';

const BURSTABLE = /^(t\d[a-z]*\.|Standard_B\d)/i;
const BARE_METAL = /\.metal\b/;
const PARTIAL_GPU_SIZES = [
  'NV(4|8|16)as_v4',
  'NV(6|12|18)ads_A10_v5',
  'NC(8|16)ads_A10_v4',
  'NV(4|8|12)ads_V710_v5',
  'NG(8|16)ads_V620_v1',
  // A whole GPU comes with over 100 CPUs.
  'NC\\d\\d[a-z]+_xl_RTXPRO6000BSE_v6',
];
const PARTIAL_GPU = new RegExp(`^(gr?6f\\.|Standard_(${PARTIAL_GPU_SIZES.join('|')})$)`, 'i');

/** EC2 describes a slice as none of a named GPU. Other sources tell only by the type's name. */
const hasPartialGpu = (labels: Labels): boolean =>
  (labels[Label.gpuCount] === '0' && Label.gpuName in labels) ||
  PARTIAL_GPU.test(labels[Label.instanceType] ?? '');

/** Most images have NVIDIA's usual CUDA driver, which does not find these GPUs. AKS installs the right one at boot. */
const needsRareDriver = (labels: Labels): boolean =>
  /^(grid|cuda-)/.test(labels[Label.gpuDriver] ?? '') && !(AKS_CLUSTER_LABEL in labels);

const isNamed = (pattern: RegExp) => (labels: Labels) => pattern.test(labels[Label.instanceType] ?? '');

/** The traits are listed from the least harmful. A pool with no ordinary type accepts them in this order. */
const TRAITS = [
  {
    name: () => 'burstable',
    keys: [Label.category, Label.family, SkuLabel.family],
    has: isNamed(BURSTABLE),
  },
  { name: () => 'bare metal', keys: [Label.size], has: isNamed(BARE_METAL) },
  {
    name: () => 'given only a part of a GPU',
    keys: [Label.family, Label.gpuMemory],
    has: hasPartialGpu,
  },
  {
    name: (labels: Labels) => `in need of the ${labels[Label.gpuDriver]} GPU driver`,
    keys: [Label.gpuDriver, Label.family, Label.gpuName, SkuLabel.gpuName],
    has: needsRareDriver,
  },
  {
    name: (labels: Labels) => labels[Label.arch] ?? '',
    keys: [Label.arch, Label.family],
    has: (labels: Labels) => (labels[Label.arch] ?? 'amd64') !== 'amd64',
  },
];

/** Whether the selector lists the machine's value of one of these labels. */
export function asksFor(selector: Selector, keys: readonly string[], labels: Labels): boolean {
  return selector.some(({ key: written, operator, values }) => {
    const key = copiedFrom(written) ?? written;
    if (!keys.includes(key)) return false;
    if (operator === 'In') return values.includes(labels[key] ?? '');
    return key === Label.arch && operator === 'NotIn' && values.includes('amd64');
  });
}

/**
 * Works out, from the labels of each machine that a pool allows, which traits a pod must ask for. The pool's
 * `requirements` ask on behalf of all its pods. A pool that allows no ordinary machine is taken to ask for the
 * least harmful traits that it has.
 */
export function optInsOf(machines: readonly Labels[], requirements: Selector): (readonly OptIn[])[] {
  // A label of the user's own, such as `kvm: "true"`, names a trait if only machines with that trait have it.
  const ownLabels = machines.map((labels) =>
    Object.keys(labels).filter((key) => !WELL_KNOWN_LABELS.includes(key)),
  );
  const byTrait = TRAITS.map(({ name, keys, has }) => {
    const ordinary = new Set(
      machines.flatMap((labels, at) =>
        has(labels) ? [] : ownLabels[at]?.map((key) => `${key}=${labels[key]}`),
      ),
    );
    return machines.map((labels, at) => {
      if (!has(labels)) return undefined;
      const telling = ownLabels[at]?.filter((key) => !ordinary.has(`${key}=${labels[key]}`));
      const optIn = {
        trait: name(labels),
        keys: [...keys, Label.instanceType, SkuLabel.name, SkuLabel.series, ...(telling ?? [])],
      };
      return asksFor(requirements, optIn.keys, labels) ? undefined : optIn;
    });
  });
  const harms = machines.map((_, at) => byTrait.reduce((bits, list, t) => bits | (list[at] ? 1 << t : 0), 0));
  const waived = harms.reduce((least, harm) => Math.min(least, harm), Infinity);
  const shared = new Map<string, readonly OptIn[]>();
  return machines.map((_, at) => {
    const optIns = byTrait.flatMap((list, t) => (waived & (1 << t) ? [] : (list[at] ?? [])));
    return getOrInsert(shared, JSON.stringify(optIns), () => optIns);
  });
}

/** The first trait of a shape for which the pod's node affinity, required or preferred, does not ask. */
export function missingOptIn(
  { optIns, labels }: { readonly optIns: readonly OptIn[]; readonly labels: Labels },
  { nodeTerms, preferredNodeTerms }: PodShape,
): OptIn | undefined {
  if (optIns.length === 0) return undefined;
  const terms = [...nodeTerms, ...preferredNodeTerms.map(({ term }) => term)];
  return optIns.find(
    (optIn) => !terms.some((term) => asksFor(term.labels, optIn.keys, labels) && matchesNode([term], labels)),
  );
}
