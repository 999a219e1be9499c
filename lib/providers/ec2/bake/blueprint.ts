import {
  paginateDescribeInstanceTypeOfferings,
  paginateDescribeInstanceTypes,
  type BlockDeviceMapping,
  type EbsBlockDevice,
} from '@aws-sdk/client-ec2';
import { imageTerms } from '../../../api/ec2-node-class-fields.ts';
import type { Ec2Spec } from '../../../api/ec2-node-class.ts';
import type { BakeOptions } from '../../baker.ts';
import type { Environment } from '../../environment.ts';
import { Misconfiguration } from '../../provider.ts';
import type { Ec2LaunchTemplate, Subnet } from '../account.ts';
import { allPages } from '../calls.ts';
import type { AwsClients } from '../clients.ts';
import { statedMappings } from '../disks.ts';
import { ARCHITECTURES, hardwareOf, type Arch, type Hardware } from '../hardware.ts';
import { flavorOf, imageFor, readImages, type ImageTerm, type NodeImage } from '../images.ts';
import { liveAccount } from '../live-account.ts';
import { readNetwork } from '../network.ts';
import { readLaunchTemplate } from '../template.ts';
import { readUserData } from '../user-data.ts';
import { BakeTag, tagOf } from './inventory.ts';
import { systemOf, type Ec2System } from './systems.ts';

/** The first that a zone of the class offers is used. */
const USUAL_TYPES = {
  amd64: ['m6i.xlarge', 'm7i.xlarge', 'm5.xlarge'],
  arm64: ['m7g.xlarge', 'm6g.xlarge', 'c7g.xlarge'],
};
/** containerd keeps each layer as it came and unpacked, which is commonly two to three times as large. */
const GROWTH = 4;
const USUAL_PROFILE = 'updraft-bake';
const DATA_DEVICE = '/dev/xvdb';

/** A class's builder, with all that it refers to read. */
export interface BuilderBlueprint {
  readonly spec: Ec2Spec;
  readonly template?: Ec2LaunchTemplate;
  readonly system: Ec2System;
  readonly hardware: Hardware;
  /** In the order in which to try them. */
  readonly subnets: readonly Subnet[];
  readonly groups: readonly string[];
  readonly profile: string;
  readonly clusterVersion?: string;
  /** All that the class selects today, and the one of them that a node of the builder's type gets. */
  readonly images: readonly NodeImage[];
  readonly replaced: NodeImage;
  readonly base: NodeImage;
  /** The volume that is captured. `stated` is what the class and its template say of it. */
  readonly disk: {
    readonly device: string;
    readonly stated: EbsBlockDevice;
    /** Its size in GiB, for layers of this many compressed bytes. */
    readonly sizeFor: (imageBytes?: number) => number;
  };
  /** Without their sizes. */
  readonly volumes: readonly BlockDeviceMapping[];
}

async function chooseType(
  { ec2: client }: AwsClients,
  names: readonly string[],
  subnets: readonly Subnet[],
): Promise<Pick<BuilderBlueprint, 'hardware' | 'subnets'>> {
  const Filters = [{ Name: 'instance-type', Values: [...names] }];
  const infos = await allPages(
    paginateDescribeInstanceTypes({ client }, { Filters }),
    (page) => page.InstanceTypes,
  );
  const offerings = await allPages(
    paginateDescribeInstanceTypeOfferings({ client }, { Filters, LocationType: 'availability-zone' }),
    (page) => page.InstanceTypeOfferings,
  );
  for (const name of names) {
    const info = infos.find(({ InstanceType }) => InstanceType === name);
    const hardware = info && hardwareOf(info);
    const offered = subnets.filter(({ zone }) =>
      offerings.some(({ InstanceType, Location }) => InstanceType === name && Location === zone),
    );
    if (hardware && offered.length > 0)
      return { hardware, subnets: offered.toSorted((a, b) => b.freeAddresses - a.freeAddresses) };
  }
  throw new Misconfiguration(
    '--builder-type',
    `no zone of the class's subnets offers ${names.join(' or ')}: name another type`,
  );
}

/** A bake on top of a bake would keep the old containers for good, and never get a newer system. */
function sourceOf(image: NodeImage): ImageTerm | undefined {
  const text = tagOf(image, BakeTag.source);
  if (text === undefined) return undefined;
  try {
    return imageTerms.element.parse(JSON.parse(text));
  } catch {
    throw new Misconfiguration(
      'spec.amiSelectorTerms',
      `the tag ${BakeTag.source} of ${image.ImageId} is no image term: name the image to start from with --base`,
    );
  }
}

function disksOf(
  { spec, template, system, base }: Pick<BuilderBlueprint, 'spec' | 'template' | 'system' | 'base'>,
  wanted: number | undefined,
): Pick<BuilderBlueprint, 'disk' | 'volumes'> {
  const device = system.result === 'snapshot' ? DATA_DEVICE : (base.RootDeviceName ?? '/dev/xvda');
  const on = (mappings: readonly BlockDeviceMapping[], name = device): EbsBlockDevice | undefined =>
    mappings.find(({ DeviceName }) => DeviceName === name)?.Ebs;
  const [ofImage, ofClass] = [base.BlockDeviceMappings ?? [], statedMappings({ spec, template })];
  const least = on(ofImage)?.VolumeSize;
  if (least === undefined)
    throw new Misconfiguration(
      'spec.bootstrap',
      `${base.ImageId} has no volume ${device}: is it of this family?`,
    );
  if (wanted !== undefined && wanted < least)
    throw new Misconfiguration(
      '--disk-gib',
      `${wanted} GiB is less than the ${least} GiB of ${base.ImageId}`,
    );
  const stated = on(ofClass) ?? {};
  const sizeFor = (imageBytes = 0): number =>
    wanted ?? Math.max(stated.VolumeSize ?? 0, least + Math.ceil((GROWTH * imageBytes) / 2 ** 30));
  const volumes = ofImage
    .filter(({ Ebs }) => Ebs)
    .map(({ DeviceName }) => ({
      DeviceName,
      Ebs: {
        VolumeType: 'gp3' as const,
        Encrypted: true,
        KmsKeyId: on(ofClass, DeviceName)?.KmsKeyId,
        DeleteOnTermination: true,
      },
    }));
  return { disk: { device, stated, sizeFor }, volumes };
}

export async function readBuilderBlueprint(
  spec: Ec2Spec,
  options: BakeOptions,
  clients: AwsClients,
  environment: Environment,
): Promise<BuilderBlueprint> {
  if (options.output !== undefined)
    throw new Misconfiguration(
      '--output',
      "EC2 keeps the result in the class's account and region: remove it",
    );
  if (options.base !== undefined && !/^ami-[0-9a-z]+$/.test(options.base))
    throw new Misconfiguration('--base', 'must be an id that starts with ami-');
  const account = liveAccount(clients);
  const template = await readLaunchTemplate(account, spec);
  const system = systemOf(spec, await readUserData(account, spec, template, environment));
  const network = await readNetwork(account, { spec, template, ipFamily: 'ipv4' }, (note) =>
    environment.warn(note),
  );
  const { version: clusterVersion } = await environment.clusterFacts();
  const select = (amiSelectorTerms: ImageTerm[]): Promise<NodeImage[]> =>
    readImages(account, { ...spec, amiSelectorTerms }, template, clusterVersion, environment.clock.now());
  const images = await select(spec.amiSelectorTerms);

  const hasAmd64 = images.some(({ Architecture }) => Architecture === ARCHITECTURES.amd64);
  const arch: Arch = options.arch ?? (hasAmd64 ? 'amd64' : 'arm64');
  const names = options.builderType ? [options.builderType] : USUAL_TYPES[arch];
  const { hardware, subnets } = await chooseType(clients, names, network.subnets);
  if (options.arch && hardware.arch !== options.arch)
    throw new Misconfiguration('--builder-type', `${hardware.name} is ${hardware.arch}, not ${options.arch}`);

  const suited = (among: readonly NodeImage[], field: string): NodeImage => {
    const image = imageFor(among, hardware);
    if (image) return image;
    throw new Misconfiguration(
      field,
      `has no image for the builder ${hardware.name} (${hardware.arch}, ${flavorOf(hardware)}): change --arch or --builder-type`,
    );
  };
  const replaced = suited(images, 'spec.amiSelectorTerms');
  const original = async (): Promise<NodeImage> => {
    if (options.base) {
      const [image] = await account.images({ id: options.base });
      if (!image)
        throw new Misconfiguration('--base', `there is no available image ${options.base} in this region`);
      return suited([{ ...image, term: { id: options.base } }], '--base');
    }
    const source = sourceOf(replaced);
    if (!source) return replaced;
    return suited(
      (await select([source])).filter((each) => source.id ?? !sourceOf(each)),
      'spec.amiSelectorTerms',
    );
  };
  const base = await original();
  return {
    spec,
    template,
    system,
    hardware,
    subnets,
    groups: network.groups,
    profile: options.builderIdentity ?? USUAL_PROFILE,
    clusterVersion,
    images,
    replaced,
    base,
    ...disksOf({ spec, template, system, base }, options.diskGiB),
  };
}
