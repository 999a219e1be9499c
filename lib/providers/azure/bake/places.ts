// Where a bake's resources live, and the tags by which a later bake knows them.
import { imageAddress } from '../../../api/azure-image.ts';
import { digest } from '../../../model/digest.ts';
import { Misconfiguration } from '../../provider.ts';
import { azureTagsOf, toAzureTags, type TaggedResource } from '../tags.ts';

export interface DefinitionRef {
  readonly subscription: string;
  readonly group: string;
  readonly gallery: string;
  readonly definition: string;
}

export const definitionIdOf = ({ subscription, group, gallery, definition }: DefinitionRef): string =>
  `/subscriptions/${subscription}/resourceGroups/${group}/providers/Microsoft.Compute/galleries/${gallery}/images/${definition}`;

export const pathOf = ({ group, gallery, definition }: DefinitionRef): [string, string, string] => [
  group,
  gallery,
  definition,
];

/** The definition of a version or a definition in a gallery of one's own. */
export function definitionOf(id: string | undefined): DefinitionRef | undefined {
  const address = imageAddress({ id });
  return address?.form === 'gallery' ? address : undefined;
}

/** A stored format. The cluster's tag is not among them, since `serve` deletes what has it and no claim. */
export interface BakeTags {
  /** The builder's name, which stands for one class and architecture. */
  readonly bake?: string;
  /** Shared by one bake's interface and its version. */
  readonly run?: string;
  readonly fingerprint?: string;
  /** On a version: what its base was selected by. */
  readonly source?: string;
  /** On the builder's interface: the definition in which the bake may have left an unfinished version. */
  readonly output?: string;
}

const LONGEST_VALUE = 256;
const keyOf = (field: string): string =>
  field === 'bake' ? 'updraft.dev/bake' : `updraft.dev/bake-${field}`;

/** An id can be longer than a tag's value, and then runs on in a second tag. */
export function bakeTags(fields: BakeTags): Record<string, string> {
  const entries = Object.entries<string | undefined>({ ...fields }).flatMap(([field, value = '']) => [
    [keyOf(field), value.slice(0, LONGEST_VALUE)] as const,
    [`${keyOf(field)}-2`, value.slice(LONGEST_VALUE)] as const,
  ]);
  return toAzureTags(Object.fromEntries(entries.filter(([, value]) => value)));
}

export function bakeTagOf(resource: TaggedResource | undefined, field: keyof BakeTags): string | undefined {
  const tags = azureTagsOf(resource ?? {});
  const start = tags[keyOf(field)];
  return start && start + (tags[`${keyOf(field)}-2`] ?? '');
}

/** The builder, its interface and an intermediate image share `name`. */
export interface Workshop {
  readonly subscription: string;
  readonly group: string;
  readonly name: string;
}

/** It does not end in `-os`, as the disks that `serve` looks after do. */
export const builderDiskOf = ({ name }: Workshop): string => `${name}-disk`;

export interface Placing {
  readonly className: string;
  readonly arch: string;
  readonly subscription: string;
  /** The group of the class's nodes. */
  readonly nodeGroup: string;
  /** The managed cluster's own group, and the one that AKS keeps its nodes in. */
  readonly cluster?: { readonly group: string; readonly nodeGroup: string };
  /** The definition of the class's image, if that is in a gallery of one's own, and whether a bake made the image. */
  readonly current?: DefinitionRef & { readonly isBaked: boolean };
  readonly output: string | undefined;
}

const same = (a: string, b: string | undefined): boolean => a.toLowerCase() === b?.toLowerCase();

function namedOutput(output: string): DefinitionRef {
  const named = /\/versions\/[^/]+$/i.test(output) ? undefined : definitionOf(output);
  if (named) return named;
  throw new Misconfiguration(
    '--output',
    'must be the id of a gallery definition, with no version, as in /subscriptions/S/resourceGroups/G/providers/Microsoft.Compute/galleries/N/images/D',
  );
}

const AKS_OWNS = "is AKS's node resource group, which AKS may lock, and deletes with the cluster";

/**
 * The names depend on the class alone, so that a bake finds what a killed one left. A definition that no bake has
 * published to belongs to someone's pipeline, whose version numbers are not ours to take, so ours goes beside it.
 */
export function placesOf(placing: Placing): { workshop: Workshop; output: DefinitionRef } {
  const { className, arch, subscription, nodeGroup, cluster, current } = placing;
  const isAks = (group: string): boolean => /^MC_/i.test(group) || same(group, cluster?.nodeGroup);
  const named = placing.output === undefined ? undefined : namedOutput(placing.output);
  if (named && isAks(named.group))
    throw new Misconfiguration('--output', `${named.group} ${AKS_OWNS}: name a gallery in another group`);

  const near = (ref: DefinitionRef | undefined): string | undefined =>
    ref && same(ref.subscription, subscription) && !isAks(ref.group) ? ref.group : undefined;
  const group = cluster?.group ?? (isAks(nodeGroup) ? (near(named) ?? near(current)) : nodeGroup);
  if (!group) {
    throw new Misconfiguration(
      '--output',
      `${nodeGroup} ${AKS_OWNS}: name a gallery definition in another group of the subscription, which the builder will use too`,
    );
  }
  const nodes = `${subscription}/${nodeGroup}`.toLowerCase();
  const workshop = { subscription, group, name: `updraft-bake-${digest([nodes, className, arch])}` };

  // A gallery's name is unique in its subscription, and a definition's has at most 80 characters.
  const gallery = current && near(current) ? current : { group, gallery: `updraft_${digest(nodes)}` };
  const definition = `updraft-${className.slice(0, 60)}-${arch}`;
  const usual =
    current?.isBaked && !isAks(current.group) ? current : { subscription, ...gallery, definition };
  return { workshop, output: named ?? usual };
}
