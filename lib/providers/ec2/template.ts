import type { InstanceNetworkInterfaceSpecification } from '@aws-sdk/client-ec2';
import type { Ec2Spec } from '../../api/ec2-node-class.ts';
import { Misconfiguration } from '../provider.ts';
import { describeTerm, type Account, type Ec2LaunchTemplate } from './account.ts';

export type NetworkInterface = InstanceNetworkInterfaceSpecification;

export function isPrimary({ NetworkCardIndex = 0, DeviceIndex = 0 }: NetworkInterface): boolean {
  return NetworkCardIndex === 0 && DeviceIndex === 0;
}

/** EC2 refuses these beside any interface, and those by name beside a subnet too. A request cannot take them back. */
export function hasOuterGroups(template: Ec2LaunchTemplate | undefined): boolean {
  return Boolean(template?.data.SecurityGroupIds?.length || template?.data.SecurityGroups?.length);
}

/** `metadataOptions: {}` is for regions that refuse any. */
export function sendsNoMetadataOptions({ metadataOptions }: Ec2Spec): boolean {
  return (
    metadataOptions !== undefined && Object.values(metadataOptions).every((value) => value === undefined)
  );
}

/** What EC2 stores in a template, and then refuses beside what Updraft sends. */
function clashWith({ data }: Ec2LaunchTemplate, spec: Ec2Spec): string | undefined {
  if (data.InstanceRequirements)
    return "has instance requirements, which RunInstances refuses: move them to the pool's requirements";
  return data.MetadataOptions?.InstanceMetadataTags === 'enabled' && sendsNoMetadataOptions(spec)
    ? 'shows tags in instance metadata, where EC2 refuses the "/" in the keys of Updraft\'s tags: remove the empty metadataOptions, so that Updraft can turn that off'
    : undefined;
}

/** What EC2 would accept for one machine, but no fleet can work with. */
function problemWith({ data }: Ec2LaunchTemplate, spec: Ec2Spec): string | undefined {
  const { NetworkInterfaces: interfaces = [], InstanceMarketOptions: market } = data;
  if (
    interfaces.some(
      (each) => each.NetworkInterfaceId || each.PrivateIpAddress || each.PrivateIpAddresses?.length,
    )
  ) {
    return 'names one interface or private address, which only one machine can have: remove it';
  }
  if (data.DisableApiTermination)
    return 'has termination protection, so its machines could never be ended: turn it off';
  if (market?.SpotOptions?.SpotInstanceType === 'persistent') {
    return 'makes a persistent spot request, which would replace each machine that is ended: make it one-time';
  }
  if (
    market?.MarketType &&
    market.MarketType !== 'spot' &&
    spec.capacityReservationSelectorTerms.length === 0
  ) {
    return `buys from the ${market.MarketType} market: select the reservation in capacityReservationSelectorTerms`;
  }
  const count = Math.max(1, interfaces.length) + spec.additionalNetworkInterfaces.length;
  const isPublic = spec.associatePublicIPAddress ?? interfaces.some((each) => each.AssociatePublicIpAddress);
  return isPublic && count > 1
    ? `would give a public address to a machine with ${count} interfaces, which EC2 refuses: set associatePublicIPAddress to false`
    : undefined;
}

export async function readLaunchTemplate(
  account: Account,
  spec: Ec2Spec,
): Promise<Ec2LaunchTemplate | undefined> {
  const { launchTemplate: selector } = spec;
  if (!selector) return undefined;
  const template = await account.template(selector);
  const problem = template
    ? (problemWith(template, spec) ?? clashWith(template, spec))
    : 'does not exist in this region';
  if (!problem) return template;
  const version = template?.ref.Version ?? selector.version ?? '$Default';
  throw new Misconfiguration(
    'spec.launchTemplate',
    `version ${version} of ${selector.name ?? describeTerm(selector)} ${problem}`,
  );
}
