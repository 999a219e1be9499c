// `updraft bake`, from the images' names to the change to the class.
import { MOST_IMAGES } from '../../api/boot-fields.ts';
import type { NodeClass } from '../../api/node-class.ts';
import { InputError } from '../../manifests/problems.ts';
import { compareText } from '../../model/digest.ts';
import { namesOfImage, type ImageReference } from '../../model/image-reference.ts';
import type { Baked, BakeOptions, BakeRun, BakeSite } from '../../providers/baker.ts';
import { bake, fingerprintOf } from './bake.ts';
import type { Logins } from './logins.ts';
import { cachedName } from './recipe.ts';
import { compressedBytes, resolveImages } from './resolve.ts';

export interface BakeRequest extends Pick<BakeRun, 'progress' | 'signal'> {
  readonly nodeClass: NodeClass & { readonly kind: string };
  readonly images: readonly ImageReference[];
  readonly options: BakeOptions;
  readonly logins: Logins;
  readonly dryRun: boolean;
}

async function describe(site: BakeSite, fingerprint: string, names: readonly string[]): Promise<string> {
  const earlier = await site.finished(fingerprint);
  const { temporary, kept } = await site.resources(fingerprint);
  const list = (heading: string, items: readonly string[]): string[] =>
    items.length > 0 ? [`${heading}:`, ...items.map((item) => `  ${item}`)] : [];
  const made = (heading: string, resources: typeof kept): string[] =>
    list(
      heading,
      resources.map(({ kind, name }) => `${kind} ${name}`),
    );
  return [
    `Base: ${site.base} (${site.arch})`,
    ...list('Images', names),
    ...(earlier
      ? [`Would create nothing: ${earlier.id} already holds these images.`]
      : [...made('Would create, and then remove', temporary), ...made('Would create and keep', kept)]),
    '',
  ].join('\n');
}

/** A merge patch replaces a list, and only what this bake pulled is sure to be in the result. */
function warnOfDropped({ nodeClass, progress }: BakeRequest, names: readonly string[]): void {
  const kept = new Set(names.flatMap(namesOfImage));
  const dropped = (nodeClass.spec.cachedImages ?? []).filter(
    (image) => !namesOfImage(image).some((name) => kept.has(name)),
  );
  if (dropped.length > 0)
    progress(
      `warning: cachedImages will no longer list ${dropped.join(', ')}. Add to --images what should stay.`,
    );
}

function patchOf({ change }: Baked, cachedImages: readonly string[]): string {
  return `${JSON.stringify({ spec: { ...change, cachedImages } }, undefined, 2)}\n`;
}

/** Returns what goes to standard output: a merge patch for the class, or in a dry run the list of what it would make. */
export async function bakeImages(site: BakeSite, request: BakeRequest): Promise<string> {
  const { nodeClass, options, logins, progress, signal } = request;
  const images = await resolveImages(request.images, { arch: site.arch, logins, signal });
  if (images.length > MOST_IMAGES) {
    throw new InputError(
      `a class's cachedImages holds ${MOST_IMAGES} images, and these are ${images.length}: name the largest with --images`,
    );
  }
  const names = images.map(cachedName).sort(compareText);
  const fingerprint = fingerprintOf(site, images, options);
  warnOfDropped(request, names);
  if (request.dryRun) return describe(site, fingerprint, names);

  const imageBytes = compressedBytes(images);
  progress(`Baking ${Math.ceil(imageBytes / 2 ** 20)} MiB of compressed layers onto ${site.base}`);
  const baked = await bake(site, images, { fingerprint, imageBytes, progress, signal });
  const target = `${nodeClass.kind.toLowerCase()}.updraft.dev/${nodeClass.metadata.name}`;
  progress(
    `Baked ${baked.id}. With the output saved as patch.json, this makes the class's nodes roll onto it:`,
  );
  progress(`  kubectl patch ${target} --type merge --patch-file patch.json`);
  return patchOf(baked, names);
}
