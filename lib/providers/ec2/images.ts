import type { Image } from '@aws-sdk/client-ec2';
import type { Ec2Spec } from '../../api/ec2-node-class.ts';
import { IMAGE_FLAVORS } from '../../api/ec2-node-class-fields.ts';
import { compareText } from '../../model/digest.ts';
import { parseVersion, type Version } from '../../model/version.ts';
import { Misconfiguration } from '../provider.ts';
import { describeTerm, type Account, type Ec2LaunchTemplate } from './account.ts';
import { ARCHITECTURES, archOf, NEURON, NVIDIA, type Hardware } from './hardware.ts';

const FIELD = 'spec.amiSelectorTerms';
export type Flavor = (typeof IMAGE_FLAVORS)[number];
export type ImageTerm = Ec2Spec['amiSelectorTerms'][number];

/** An alias has an image for each kind of accelerator. Any other image serves its whole architecture, unless its term names a flavor. */
export type NodeImage = Image & {
  readonly flavor?: Flavor;
  readonly deprecated?: boolean;
  /** The term that selected it. */
  readonly term?: ImageTerm;
};

export function aliasParameter(alias: string, version: string, arch: string, flavor: Flavor): string {
  const [family, release = ''] = alias.split('@');
  if (family === 'bottlerocket') {
    const variant = `aws-k8s-${version}${flavor === 'nvidia' ? '-nvidia' : ''}`;
    return `/aws/service/bottlerocket/${variant}/${arch}/${release.replace(/^v/, '')}/image_id`;
  }
  const name =
    release === 'latest' ? 'recommended' : `amazon-eks-node-al2023-${arch}-${flavor}-${version}-${release}`;
  return `/aws/service/eks/optimized-ami/${version}/amazon-linux-2023/${arch}/${flavor}/${name}/image_id`;
}

async function imagesInParameter(account: Account, name: string): Promise<Image[]> {
  const id = await account.parameter(name);
  // The value is never quoted or passed on unchecked: a slip could name a parameter that holds a secret.
  if (account.live && id !== undefined && !/^ami-[0-9a-z]+$/.test(id)) {
    throw new Misconfiguration(FIELD, `the SSM parameter ${name} does not hold an image id`);
  }
  return id === undefined ? [] : account.images({ id });
}

async function aliasImages(
  account: Account,
  alias: string,
  version: string | undefined,
): Promise<NodeImage[]> {
  if (account.live && !version) {
    throw new Misconfiguration(
      FIELD,
      `${alias} needs the cluster's version, which is not known: give --kubernetes-version, or select by ssmParameter`,
    );
  }
  const reads = Object.values(ARCHITECTURES).flatMap((arch) =>
    IMAGE_FLAVORS.map(async (flavor) => {
      const images = await imagesInParameter(
        account,
        aliasParameter(alias, version ?? 'VERSION', arch, flavor),
      );
      return images
        .filter(({ Architecture }) => Architecture === arch)
        .map((image) => ({ ...image, flavor }));
    }),
  );
  return (await Promise.all(reads)).flat();
}

function templateTerms(template: Ec2LaunchTemplate | undefined): ImageTerm[] {
  const id = template?.data.ImageId;
  if (!id) return [];
  return [id.startsWith('resolve:ssm:') ? { ssmParameter: id.slice('resolve:ssm:'.length) } : { id }];
}

/** Newest first. Empty only offline, where the image of a template is not known. */
export async function readImages(
  account: Account,
  spec: Ec2Spec,
  template: Ec2LaunchTemplate | undefined,
  clusterVersion: string | undefined,
  now: number,
): Promise<NodeImage[]> {
  const terms: ImageTerm[] =
    spec.amiSelectorTerms.length > 0 ? spec.amiSelectorTerms : templateTerms(template);
  const reads = terms.map((term): Promise<NodeImage[]> => {
    if (term.alias) return aliasImages(account, term.alias, clusterVersion);
    return term.ssmParameter ? imagesInParameter(account, term.ssmParameter) : account.images(term);
  });
  const matches = (await Promise.all(reads)).map((found, at) => {
    const term = terms[at];
    return found
      .map((image) => ({ flavor: term?.flavor, ...image, term }))
      .filter(({ flavor }) => !term?.flavor || flavor === term.flavor);
  });
  const images = matches.flat().filter(({ Architecture }) => archOf([Architecture]));
  // Were a named image passed over, as while a new one is pending, another term's would drift every node.
  const missing = terms.filter(
    ({ id, ssmParameter }, at) => images.length === 0 || ((id ?? ssmParameter) && matches[at]?.length === 0),
  );
  if (account.live && (images.length === 0 || missing.length > 0)) {
    const sought = missing.map((term) => term.alias ?? term.ssmParameter ?? describeTerm(term)).join(' or ');
    const why = sought
      ? `no available image was found by ${sought}`
      : 'the launch template has no image: add a term';
    throw new Misconfiguration(FIELD, why);
  }
  const age = (image: Image): string => `${image.CreationDate} ${image.ImageId}`;
  return images
    .sort((a, b) => compareText(age(b), age(a)))
    .map((image) => ({ ...image, deprecated: Date.parse(image.DeprecationTime ?? '') <= now }));
}

export function flavorOf({ devices }: Hardware): Flavor {
  return (devices[NVIDIA] && 'nvidia') || (devices[NEURON] && 'neuron') || 'standard';
}

/** The images for a type, newest first. Where no boot mode matches, EC2 has the last word, for that type alone. */
export function imagesFor(images: readonly NodeImage[], hardware: Hardware): NodeImage[] {
  const { arch, bootModes } = hardware;
  const wanted = flavorOf(hardware);
  const boots = (mode: string | undefined): boolean =>
    !mode || mode === 'uefi-preferred' || !bootModes || bootModes.includes(mode);
  const suitable = images.filter(
    ({ Architecture, flavor = wanted }) => Architecture === ARCHITECTURES[arch] && flavor === wanted,
  );
  const bootable = suitable.filter(({ BootMode }) => boots(BootMode));
  return bootable.length > 0 ? bootable : suitable;
}

/** The newest image that is not deprecated, or else the newest. */
export function imageFor(images: readonly NodeImage[], hardware: Hardware): NodeImage | undefined {
  const suitable = imagesFor(images, hardware);
  return suitable.find(({ deprecated }) => !deprecated) ?? suitable[0];
}

/** Bottlerocket's release, from an image's name such as `bottlerocket-aws-k8s-1.34-x86_64-v1.50.0-1a2b3c4d`. */
export function bottlerocketRelease(
  { amiSelectorTerms: [term] }: Ec2Spec,
  image: Image | undefined,
): Version | undefined {
  const pinned = /^bottlerocket@(v?\d.*)/.exec(term?.alias ?? '')?.[1];
  return parseVersion(pinned ?? /^bottlerocket-.*-(v\d+\.\d+\.\d+)-/.exec(image?.Name ?? '')?.[1] ?? '');
}
