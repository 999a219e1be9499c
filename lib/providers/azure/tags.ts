import { digest } from '../../model/digest.ts';
import { ownerFromTags, Tag, type Machine } from '../provider.ts';

export type Tags = Readonly<Record<string, string>>;

export interface TaggedResource {
  readonly tags?: Tags;
}

/** An interface does not say when it was made. */
export const PREPARED_AT = 'updraft.dev/prepared-at';

/** Azure refuses a slash in a tag's name, so `updraft.dev/cluster` is `updraft.dev_cluster`. A stored format. */
export function toAzureTags(tags: Tags): Record<string, string> {
  return Object.fromEntries(Object.entries(tags).map(([key, value]) => [key.replace('/', '_'), value]));
}

/** Azure may hand a name back in another case. */
export function azureTagsOf({ tags }: TaggedResource): Tags {
  return Object.fromEntries(
    Object.entries(tags ?? {}).map(([key, value]) => [
      key.toLowerCase().replace(/^updraft\.dev_/, 'updraft.dev/'),
      value,
    ]),
  );
}

export function clusterOf(resource: TaggedResource): string | undefined {
  return azureTagsOf(resource)[Tag.cluster];
}

export function ownerOf(resource: TaggedResource): Pick<Machine, 'pool' | 'nodeClass' | 'claim'> {
  return ownerFromTags(azureTagsOf(resource));
}

/** Says which tags came from the node class, so that one which the class drops can be told from one that others added. */
export const CLASS_KEYS = 'updraft.dev/class-tags';
/** A tag's value holds 256 characters, and a class has up to 42 tags. A stored format. */
export const KEY_DIGITS = 6;

export const keyDigest = (key: string): string => digest(key.toLowerCase()).slice(0, KEY_DIGITS);

export function keysTag(tags: Tags): Record<string, string> {
  return toAzureTags({ [CLASS_KEYS]: Object.keys(tags).map(keyDigest).sort().join('') });
}

/** Karpenter deletes every VM and interface of its resource group that has this tag and none of its claims. */
const KARPENTER_POOL_TAG = 'karpenter.sh_nodepool';

export function sendableTags(tags: Tags): Tags {
  return Object.fromEntries(Object.entries(tags).filter(([key]) => key.toLowerCase() !== KARPENTER_POOL_TAG));
}

/** What a new VM and its interface get for the class's `tags`. */
export function classTags(spec: { readonly tags: Tags }): Record<string, string> {
  const tags = sendableTags(spec.tags);
  return Object.keys(tags).length > 0 ? { ...tags, ...keysTag(tags) } : {};
}
