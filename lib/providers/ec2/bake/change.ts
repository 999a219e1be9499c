// What a class must say to boot from a bake.
import { IMAGE_FLAVORS } from '../../../api/ec2-node-class-fields.ts';
import type { Ec2Spec } from '../../../api/ec2-node-class.ts';
import type { Baked } from '../../baker.ts';
import { ARCHITECTURES } from '../hardware.ts';
import { aliasParameter, type Flavor, type ImageTerm } from '../images.ts';
import type { BuilderBlueprint } from './blueprint.ts';

type Mapping = Ec2Spec['blockDeviceMappings'][number];

const idTerm = (id: string | undefined, flavor: Flavor | undefined): ImageTerm => ({
  id,
  ...(flavor && { flavor }),
});

/**
 * A term that goes on giving these types the image that they get today, and that can never outrank the baked one.
 * An alias must stand alone, so it becomes the parameters that it reads.
 */
function keptTerm(
  { images, replaced, clusterVersion = '' }: BuilderBlueprint,
  arch: string,
  flavor: Flavor,
): ImageTerm | undefined {
  const isBakedArch = arch === replaced.Architecture;
  if (isBakedArch && (replaced.flavor ?? flavor) === flavor) return undefined;
  const suitable = images.filter((each) => each.Architecture === arch && (each.flavor ?? flavor) === flavor);
  const image = suitable.find(({ deprecated }) => !deprecated) ?? suitable[0];
  if (!image?.term) return undefined;
  const { term } = image;
  if (term.alias) return { ssmParameter: aliasParameter(term.alias, clusterVersion, arch, flavor), flavor };
  if (isBakedArch) return { ...term, flavor };
  const competes = images.some((each) => each.term === term && each.Architecture === replaced.Architecture);
  return competes ? idTerm(image.ImageId, term.flavor) : term;
}

function keptTerms(blueprint: BuilderBlueprint): ImageTerm[] {
  const terms = Object.values(ARCHITECTURES).flatMap((arch) =>
    IMAGE_FLAVORS.flatMap((flavor) => keptTerm(blueprint, arch, flavor) ?? []),
  );
  return [...new Map(terms.map((term) => [JSON.stringify(term), term])).values()];
}

/** A merge patch replaces a list, so it repeats the other devices. */
function withVolume({ spec, template, disk, base }: BuilderBlueprint, ebs: Mapping['ebs']): Mapping[] {
  // A class with no devices gets gp3 for its image's volumes, which it would lose by naming one.
  const implied = (template ? [] : (base.BlockDeviceMappings ?? []))
    .filter(({ Ebs }) => Ebs)
    .map(({ DeviceName = '' }): Mapping => ({ deviceName: DeviceName, ebs: { volumeType: 'gp3' } }));
  const own = spec.blockDeviceMappings.length > 0 ? spec.blockDeviceMappings : implied;
  const isListed = own.some(({ deviceName }) => deviceName === disk.device);
  return [...own, ...(isListed ? [] : [{ deviceName: disk.device, ebs: {} }])].map((each) =>
    each.deviceName === disk.device ? { ...each, ebs: { ...each.ebs, ...ebs } } : each,
  );
}

/** `gib` is the size of the volume that was captured. */
export function changeFor(blueprint: BuilderBlueprint, id: string, gib: number): Baked['change'] {
  const { system, disk, replaced } = blueprint;
  const { VolumeSize: stated, Encrypted } = disk.stated;
  // EC2 refuses a volume that is smaller than its snapshot, or that is to be plain where the snapshot is encrypted.
  const volumeSize = `${gib}Gi`;
  const needed = {
    ...(stated !== undefined && stated < gib && { volumeSize }),
    ...(Encrypted === false && { encrypted: true }),
  };
  if (system.result === 'snapshot') {
    const ebs = { ...needed, ...(stated === undefined && { volumeSize }), snapshotID: id };
    return { blockDeviceMappings: withVolume(blueprint, ebs) };
  }
  return {
    amiSelectorTerms: [idTerm(id, replaced.flavor), ...keptTerms(blueprint)],
    bootstrap: 'AL2023',
    ...(Object.keys(needed).length > 0 && { blockDeviceMappings: withVolume(blueprint, needed) }),
  };
}

/** What the user should know before the class is changed. */
export function notesOn(blueprint: BuilderBlueprint): string[] {
  const { spec, system, disk, hardware, images, replaced } = blueprint;
  const isImage = system.result === 'image';
  const kubeletDevice = spec.blockDeviceMappings.find(({ rootVolume }) => rootVolume)?.deviceName;
  const served = [hardware.arch, ...(replaced.flavor ? [replaced.flavor] : [])].join(' ');
  return [
    ...system.notes,
    isImage &&
      keptTerms(blueprint).length > 0 &&
      `only ${served} types get the baked image, and the others keep theirs: to bake for them too, apply the change and run again with --arch or a --builder-type such as g5.xlarge`,
    isImage &&
      spec.amiSelectorTerms.some(({ alias }) => alias) &&
      "the change replaces the alias, so the class will no longer follow the cluster's version: bake again after an upgrade",
    !isImage &&
      images.some(({ Architecture }) => Architecture !== replaced.Architecture) &&
      `the snapshot holds ${hardware.arch} images, but the class's nodes of the other architecture get it too, and must still pull: keep its pools to ${hardware.arch}`,
    kubeletDevice &&
      kubeletDevice !== disk.device &&
      `the images are baked into ${disk.device}, but the rootVolume is ${kubeletDevice}: nodes will not see them if that is mounted over /var/lib/containerd`,
    disk.stated.VolumeInitializationRate === undefined &&
      `EBS fetches each block of a snapshot when it is first read, which slows a first start: a volumeInitializationRate on ${disk.device} loads them ahead, for a charge`,
  ].filter((note) => typeof note === 'string');
}
