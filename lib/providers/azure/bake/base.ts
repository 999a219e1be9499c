// The image that a builder boots.
import { imageAddress, type AzureImageSpec } from '../../../api/azure-image.ts';
import type { AzureSpec, WrittenAzureSpec } from '../../../api/azure-node-class.ts';
import type { BakeOptions } from '../../baker.ts';
import { Misconfiguration } from '../../provider.ts';
import type { CompletedClass } from '../aks/complete.ts';
import { aksImage } from '../aks/images.ts';
import type { AzureConnection } from '../clients.ts';
import { unlessNotFound } from '../faults.ts';
import { shelfOf, type Definition } from '../gallery.ts';
import { readImage, type Image } from '../images.ts';
import { definitionArch } from './definition.ts';
import { bakeTagOf, pathOf, type DefinitionRef } from './places.ts';

/** The source of a version that was baked from AKS's own image, whose definition follows the cluster's version. */
const AKS_OWN = 'AKS';
const FIELDS = ['id', 'communityGalleryImageID', 'sharedGalleryImageID'] as const;

export interface Base {
  readonly image: Image;
  readonly traits: Definition;
  /** An id as a class would have it, or `AKS`. */
  readonly source: string;
  /** The definition of the class's image, if that is in a gallery of one's own, and whether to publish there again. */
  readonly current?: DefinitionRef & { readonly isBaked: boolean };
}

interface Current extends DefinitionRef {
  readonly baked?: { readonly source: string; readonly arch: 'amd64' | 'arm64' };
}

async function currentOf(connection: AzureConnection, spec: AzureSpec): Promise<Current | undefined> {
  const address = imageAddress(spec.image);
  if (address?.form !== 'gallery') return undefined;
  const { galleryImages, galleryImageVersions } = (await connection.patient(address.subscription)).compute;
  const name = address.version ?? (await readImage(connection, spec)).id.split('/').at(-1) ?? '';
  const source = bakeTagOf(
    await unlessNotFound(galleryImageVersions.get(...pathOf(address), name)),
    'source',
  );
  if (!source) return address;
  return { ...address, baked: { source, arch: definitionArch(await galleryImages.get(...pathOf(address))) } };
}

function imageSpecOf(id: string, field: string): AzureImageSpec {
  const image = FIELDS.map((name) => ({ [name]: id })).find((each) => imageAddress(each));
  if (image) return image;
  throw new Misconfiguration(
    field,
    `${id} is not the id of a managed image, or of a definition or version in your own, a community or a shared gallery`,
  );
}

async function readBaseImage(
  connection: AzureConnection,
  spec: AzureSpec,
): Promise<Pick<Base, 'image' | 'traits'>> {
  const image = await readImage(connection, spec);
  const address = imageAddress(spec.image);
  if (!address || address.form === 'managed')
    return { image, traits: { hyperVGeneration: image.generation } };
  return { image, traits: await (await shelfOf(connection, address, spec)).definition() };
}

/** A class that has a baked image starts again from that image's source, so that it picks up the source's updates. */
export async function readBase(
  connection: AzureConnection,
  written: WrittenAzureSpec,
  { spec, cluster }: CompletedClass,
  options: BakeOptions,
): Promise<Base> {
  const current = await currentOf(connection, spec);
  const { baked } = current ?? {};
  const named = FIELDS.map((name) => written.image?.[name]).find(Boolean);
  const source = options.base ?? baked?.source ?? named ?? AKS_OWN;
  const field = options.base === undefined ? 'spec.image' : '--base';
  const selected =
    source === AKS_OWN && spec.aks && cluster
      ? aksImage(spec.aks.imageFamily, cluster.version, options.arch ?? baked?.arch ?? 'amd64')
      : imageSpecOf(source, field);
  const { image, traits } = await readBaseImage(connection, { ...spec, image: selected }).catch(
    (error: unknown) => {
      if (!(error instanceof Misconfiguration)) throw error;
      const isIndirect = baked && options.base === undefined;
      const message = isIndirect
        ? `it was baked from ${source}, but ${error.message}. Give --base`
        : error.message;
      throw new Misconfiguration(field, message);
    },
  );
  const arch = definitionArch(traits);
  if (options.arch && options.arch !== arch)
    throw new Misconfiguration(
      '--arch',
      `the base image is ${arch}: give --base an image for ${options.arch}`,
    );
  return { image, traits, source, current: current && { ...current, isBaked: baked?.arch === arch } };
}
