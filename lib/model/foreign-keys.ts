// A key in the domain of another autoscaler or of a cloud says something about the machine. If Updraft does not know
// that fact, writing the key on a node as if it were the user's own label would make the node lie.
import { AUTO_MODE_DOMAIN, Label, RESERVATION_LABELS, SKU_LABELS, twinSource } from './labels.ts';
import { didYouMean } from './messages.ts';
import { TWIN_KEYS } from './twin-labels.ts';

const PROVIDER_DOMAINS = [
  'karpenter.sh',
  'karpenter.k8s.aws',
  'karpenter.azure.com',
  AUTO_MODE_DOMAIN,
  'topology.k8s.aws',
];

export const NODE_GROUP_CAPACITY_TYPE = `${AUTO_MODE_DOMAIN}/capacityType`;

/** EKS puts these on managed node groups. Users set them on other nodes, so that the same pods run there. */
const NODE_GROUP_KEY =
  /^eks\.amazonaws\.com\/(capacityType|nodegroup(-image)?|sourceLaunchTemplate(Id|Version))$/;

/** The keys of those domains that nodes carry, and that are no twins. */
const FACTS = [Label.zoneId, ...SKU_LABELS];

const REASONS: readonly (readonly [key: RegExp, reason: string])[] = [
  [
    /\/(ec2|aks)?nodeclass$/,
    `is how Karpenter claims a node, so Updraft never sets it. Select by ${Label.nodePool} instead.`,
  ],
  [
    /^karpenter\.sh\/(registered|initialized)$/,
    'records a step of Karpenter, so Updraft never sets it. Remove it, since a taint keeps pods off a new node.',
  ],
  [
    /\/compute-type$/,
    'marks nodes on which aws-node and kube-proxy must not run, so Updraft never sets it. Remove it.',
  ],
  [
    /\/sku-storage-ultra-ssd$/,
    'makes Karpenter turn Ultra Disks on for a VM, which Updraft does not do. Remove it.',
  ],
];

/** Why Updraft's nodes cannot have a key of a known provider, and what to do. Any other key gives undefined. */
export function whyUnhonoured(key: string): string | undefined {
  const domain = PROVIDER_DOMAINS.find((each) => key.startsWith(`${each}/`));
  if (!domain || twinSource(key) || FACTS.includes(key) || NODE_GROUP_KEY.test(key)) return undefined;
  const reason = REASONS.find(([pattern]) => pattern.test(key))?.[1];
  if (reason) return `${key} ${reason}`;
  // Only the names are compared, since the domain that they share would make any two look alike.
  const nameOf = (each: string): string => each.slice(domain.length + 1);
  const known = [...TWIN_KEYS, ...FACTS].filter((each) => each.startsWith(`${domain}/`));
  const advice = didYouMean(nameOf(key), known.map(nameOf)) || ' Remove it, or use a key in your own domain.';
  return `${key} is not among the labels of ${domain} that Updraft can give a node.${advice}`;
}

/** Where a well-known label comes from, for the labels that no choice of type can give. */
export function whereFrom(key: string): string | undefined {
  if (key === Label.zoneId)
    return `Zone ids differ between AWS accounts, and are read from the subnets of an EC2NodeClass: use one, or select by ${Label.zone}`;
  if (SKU_LABELS.includes(key))
    return 'Only the sizes of an AzureNodeClass have it, where it applies: use a pool of such a class, and allow such a size';
  return RESERVATION_LABELS.includes(key)
    ? "Only nodes in a reservation have it: select one in the class's capacityReservationSelectorTerms"
    : undefined;
}
