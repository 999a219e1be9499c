// Turns the names of images into the digests that a builder pulls.
import { createHash } from 'node:crypto';
import pLimit from 'p-limit';
import { z } from 'zod';
import type { ImageReference } from '../../model/image-reference.ts';
import { BakeError } from '../../providers/baker.ts';
import { describeError } from '../../runtime/logger.ts';
import type { Logins } from './logins.ts';
import { cachedName, scrubbed, type PinnedImage } from './recipe.ts';
import { documentOf, RegistryClient } from './registry-client.ts';

const MANIFEST_TYPES = [
  'application/vnd.oci.image.index.v1+json',
  'application/vnd.oci.image.manifest.v1+json',
  'application/vnd.docker.distribution.manifest.list.v2+json',
  'application/vnd.docker.distribution.manifest.v2+json',
].join(', ');

const platform = z.object({ os: z.string(), architecture: z.string() });
const descriptor = z.object({ digest: z.string().regex(/^sha(256|384|512):[a-f\d]+$/), size: z.number() });
const manifest = z.object({ config: descriptor, layers: z.array(descriptor) });
const index = z.object({ manifests: z.array(descriptor.extend({ platform: platform.optional() })) });

export interface ResolvedImage extends PinnedImage {
  /** The compressed size of each layer, by its digest. */
  readonly layers: ReadonlyMap<string, number>;
}

export interface ResolveOptions {
  readonly arch: string;
  readonly logins: Logins;
  readonly signal: AbortSignal;
}

function digestOf(bytes: Buffer, algorithm = 'sha256'): string {
  return `${algorithm}:${createHash(algorithm).update(bytes).digest('hex')}`;
}

async function verified(client: RegistryClient, folder: string, digest: string): Promise<Buffer> {
  const bytes = await client.get(`${folder}/${digest}`, folder === 'manifests' ? MANIFEST_TYPES : undefined);
  if (digestOf(bytes, digest.split(':')[0]) === digest) return bytes;
  throw new BakeError(`what the registry sent does not have the digest ${digest}`);
}

/** Finds the manifest for the architecture, or throws with those that there are. */
async function manifestFor(
  arch: string,
  client: RegistryClient,
  bytes: Buffer,
): Promise<z.output<typeof manifest>> {
  const nameOf = ({ os, architecture }: z.output<typeof platform>): string => `${os}/${architecture}`;
  const lacking = (present: readonly string[]): BakeError =>
    new BakeError(`it is built for ${[...new Set(present)].join(', ') || 'no platform'}, not linux/${arch}`);
  const top = documentOf(z.union([index, manifest]), bytes, 'a Docker or OCI image');
  if ('config' in top) {
    const config = await verified(client, 'blobs', top.config.digest);
    const only = nameOf(documentOf(platform, config, "a container image's configuration"));
    if (only !== `linux/${arch}`) throw lacking([only]);
    return top;
  }
  const named = top.manifests.map((each) => ({ ...each, name: each.platform && nameOf(each.platform) }));
  // An entry that names no platform may be for any, and its own document tells.
  const chosen = named.find(({ name }) => name === `linux/${arch}`) ?? named.find(({ name }) => !name);
  // Attestations are listed under the platform unknown/unknown.
  if (!chosen) throw lacking(named.flatMap(({ name = '' }) => (name === 'unknown/unknown' ? [] : [name])));
  return manifestFor(arch, client, await verified(client, 'manifests', chosen.digest));
}

async function resolveImage(image: ImageReference, options: ResolveOptions): Promise<ResolvedImage> {
  const { repository, tag, digest } = image;
  const client = new RegistryClient(repository, options.logins, options.signal);
  try {
    const bytes = await (digest
      ? verified(client, 'manifests', digest)
      : client.get(`manifests/${tag}`, MANIFEST_TYPES));
    const { layers } = await manifestFor(options.arch, client, bytes);
    return {
      repository,
      tag,
      digest: digest ?? digestOf(bytes),
      login: client.login,
      plainHttp: client.plainHttp,
      layers: new Map(layers.map((layer) => [layer.digest, layer.size])),
    };
  } catch (error) {
    const name = digest ? `${repository}@${digest}` : `${repository}:${tag}`;
    throw new BakeError(`${name}: ${scrubbed(describeError(error), [client.login])}`);
  }
}

/** On a disk, a tag names one image. The first to claim it keeps it, and the others go by their digests. */
function withDistinctNames(images: readonly ResolvedImage[]): ResolvedImage[] {
  const named = images.map((image) => {
    const first = images.find(({ repository, tag }) => repository === image.repository && tag === image.tag);
    return first?.digest === image.digest ? image : { ...image, tag: undefined };
  });
  const isCovered = ({ repository, tag, digest }: ResolvedImage): boolean =>
    !tag && named.some((other) => other.tag && other.repository === repository && other.digest === digest);
  return [
    ...new Map(named.filter((each) => !isCovered(each)).map((each) => [cachedName(each), each])).values(),
  ];
}

/** Throws one BakeError with a line for each image that cannot be baked. */
export async function resolveImages(
  images: readonly ImageReference[],
  options: ResolveOptions,
): Promise<ResolvedImage[]> {
  const limit = pLimit(4);
  const results = await Promise.allSettled(images.map((image) => limit(resolveImage, image, options)));
  if (options.signal.aborted) throw new BakeError(`stopped by ${describeError(options.signal.reason)}`);
  const problems = results.flatMap((each) => (each.status === 'rejected' ? describeError(each.reason) : []));
  if (problems.length > 0) throw new BakeError(problems.join('\n'));
  return withDistinctNames(results.flatMap((each) => (each.status === 'fulfilled' ? each.value : [])));
}

/** A layer that several images share counts once. */
export function compressedBytes(images: readonly ResolvedImage[]): number {
  const layers = new Map(images.flatMap((image) => [...image.layers]));
  return [...layers.values()].reduce((sum, size) => sum + size, 0);
}
