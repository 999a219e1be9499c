import type { TagSpecification } from '@aws-sdk/client-ec2';
import { bootstrapOf } from '../../api/ec2-node-class.ts';
import { Label, type CapacityType } from '../../model/labels.ts';
import { Misconfiguration, Tag } from '../provider.ts';
import type { ClassSettings } from './settings.ts';

type Tags = Readonly<Record<string, string>>;

/** EC2's limit for one resource. */
const MOST_TAGS = 50;
const CLUSTER_TAG_PREFIX = 'kubernetes.io/cluster/';
const RESOURCES = ['instance', 'volume', 'network-interface', 'spot-instances-request'] as const;

/** A launch tags all of its interfaces alike. The VPC CNI ignores this tag on the primary one. */
const UNMANAGED_INTERFACE = { 'node.k8s.amazonaws.com/no_manage': 'true' };

/** Whether a key is the one by which Kubernetes' cloud controller knows a cluster's resources. */
export const isClusterTag = (key: string): boolean => key.startsWith(CLUSTER_TAG_PREFIX);

/** Stands for the tags of a claim where there is none, as in a dry run. */
export function standInOwner(cluster: string): Tags {
  return { ...Object.fromEntries(Object.values(Tag).map((key) => [key, 'dry-run'])), [Tag.cluster]: cluster };
}

function tagsFor(settings: ClassSettings, resource: (typeof RESOURCES)[number], ours: Tags): Tags {
  const { spec, template, cluster } = settings;
  const inTemplate = (template?.data.TagSpecifications ?? [])
    .flatMap((each) => (each.ResourceType === resource ? (each.Tags ?? []) : []))
    .map(({ Key = '', Value = '' }) => [Key, Value] as const);
  const given = { ...Object.fromEntries(inTemplate), ...spec.tags };
  // The cloud controller refuses a resource that names two clusters.
  const namesCluster = Object.keys(given).some(isClusterTag);
  const needed = {
    ...given,
    ...ours,
    ...(!namesCluster && { [CLUSTER_TAG_PREFIX + cluster.name]: 'owned' }),
    ...(resource === 'network-interface' &&
      spec.additionalNetworkInterfaces.length > 0 &&
      UNMANAGED_INTERFACE),
  };
  const [count, own] = [Object.keys(needed).length, Object.keys(given).length];
  if (count > MOST_TAGS) {
    throw new Misconfiguration(
      'spec.tags',
      `each ${resource} would get ${count} tags (${own} from the class and its template + ${count - own} of Updraft's), but EC2 allows ${MOST_TAGS}`,
    );
  }
  const isEks = cluster.isEks ?? bootstrapOf(spec) === 'AL2023';
  const niceToHave = Object.entries({
    ...(isEks && { 'eks:eks-cluster-name': cluster.name }),
    Name: ours[Tag.nodeClaim] ?? '',
  })
    .filter(([key]) => !Object.hasOwn(needed, key))
    .slice(0, MOST_TAGS - count);
  return { ...needed, ...Object.fromEntries(niceToHave) };
}

/** A request's tags replace the template's, so those are sent again. Throws a Misconfiguration if they are too many. */
export function tagSpecifications(
  settings: ClassSettings,
  owner: Tags,
  capacityType: CapacityType,
): TagSpecification[] {
  const ours = { ...owner, [Label.capacityType]: capacityType };
  return RESOURCES.filter((resource) => resource !== 'spot-instances-request' || capacityType === 'spot').map(
    (ResourceType) => ({
      ResourceType,
      Tags: Object.entries(tagsFor(settings, ResourceType, ours)).map(([Key, Value]) => ({ Key, Value })),
    }),
  );
}
