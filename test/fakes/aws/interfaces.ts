import { refuse } from './wire.ts';

const ADDRESS_FIELDS = [
  'AssociatePublicIpAddress',
  'PrivateIpAddress',
  'PrivateIpAddresses',
  'SecondaryPrivateIpAddressCount',
  'Ipv4PrefixCount',
  'Ipv6AddressCount',
  'Ipv6PrefixCount',
  'ConnectionTrackingSpecification',
];

const invalid = (message) => refuse('InvalidParameterValue', message);
const clash = (message) => refuse('InvalidParameterCombination', message);
export const isEfa = ({ InterfaceType }) => InterfaceType === 'efa' || InterfaceType === 'efa-only';

function checkCards(type, interfaces) {
  const places = interfaces.map(({ NetworkCardIndex, DeviceIndex }) => `${NetworkCardIndex}/${DeviceIndex}`);
  if (interfaces.some(({ DeviceIndex }) => DeviceIndex === undefined))
    invalid('Each network interface requires a device index.');
  if (new Set(places).size < places.length) invalid('Each network interface requires a unique device index.');
  const primary =
    interfaces[places.indexOf('0/0')] ??
    invalid('The primary network interface must be at card 0, device 0.');
  if (primary.InterfaceType === 'efa-only') invalid('The primary network interface cannot be EFA-only.');

  for (const [index, onCard] of byCard(interfaces)) {
    const card =
      type.NetworkInfo.NetworkCards[index] ?? invalid(`${type.InstanceType} has no network card ${index}.`);
    const most = card.MaximumNetworkInterfaces;
    if (onCard.some(({ DeviceIndex }) => DeviceIndex >= most)) {
      refuse(
        'AttachmentLimitExceeded',
        `Network card ${index} of ${type.InstanceType} takes ${most} interfaces.`,
      );
    }
    const odd = onCard.find(({ InterfaceType }) => card.takes?.includes(InterfaceType) === false);
    if (odd)
      refuse(
        'UnsupportedOperation',
        `Network card ${index} of ${type.InstanceType} takes no ${odd.InterfaceType} interface.`,
      );
    const efas = onCard.filter(isEfa).length;
    if (efas > 0 && !card.efa)
      refuse('UnsupportedOperation', `EFA is not supported on card ${index} of ${type.InstanceType}.`);
    if (efas > 1) refuse('AttachmentLimitExceeded', `Network card ${index} takes one EFA.`);
  }
  return primary;
}

function byCard(interfaces) {
  const cards = new Set(interfaces.map(({ NetworkCardIndex }) => NetworkCardIndex));
  return [...cards].map((card) => [
    card,
    interfaces.filter(({ NetworkCardIndex }) => NetworkCardIndex === card),
  ]);
}

/** The interfaces that a launch gets, primary first, or EC2's refusal. The account has no default VPC. */
export function interfacesFor(
  account,
  type,
  { NetworkInterfaces, SubnetId, SecurityGroupIds, SecurityGroups, Ipv6AddressCount },
) {
  if (SecurityGroups) clash('The parameter groupName cannot be used with the parameter subnet');
  if (NetworkInterfaces && SubnetId) {
    clash('Network interfaces and an instance-level subnet ID may not be specified on the same request');
  }
  if (NetworkInterfaces && SecurityGroupIds) {
    clash(
      'Network interfaces and an instance-level security groups may not be specified on the same request',
    );
  }
  const asked = (
    NetworkInterfaces ?? [{ DeviceIndex: 0, SubnetId, Groups: SecurityGroupIds, Ipv6AddressCount }]
  ).map((each) => ({
    NetworkCardIndex: 0,
    InterfaceType: 'interface',
    ...each,
  }));
  const primary = checkCards(type, asked);
  if (asked.length > 1 && asked.some((each) => each.AssociatePublicIpAddress)) {
    clash(
      'The associatePublicIPAddress parameter cannot be specified when launching with multiple network interfaces.',
    );
  }

  const interfaces = [primary, ...asked.filter((each) => each !== primary)].map((each) => {
    if (!each.SubnetId) refuse('VPCIdNotSpecified', 'No default VPC for this user');
    const subnet =
      account.subnet(each.SubnetId) ??
      refuse('InvalidSubnetID.NotFound', `The subnet ID '${each.SubnetId}' does not exist`);
    const unknown = each.Groups?.find((id) => !account.groups.some(({ GroupId }) => GroupId === id));
    if (unknown) refuse('InvalidGroup.NotFound', `The security group '${unknown}' does not exist`);
    const stranger = account.groups.find(
      ({ GroupId, VpcId, otherVpcs = [] }) =>
        each.Groups?.includes(GroupId) && ![VpcId, ...otherVpcs].includes(subnet.VpcId),
    );
    if (stranger)
      refuse(
        'InvalidParameter',
        `Security group ${stranger.GroupId} and subnet ${each.SubnetId} belong to different networks.`,
      );
    if (each.Ipv6AddressCount && !subnet.Ipv6CidrBlockAssociationSet)
      invalid(`Subnet ${each.SubnetId} does not contain any IPv6 CIDR block ranges`);
    const hasAddress = each.InterfaceType !== 'efa-only';
    const field = ADDRESS_FIELDS.find((name) => each[name] !== undefined);
    if (field && !hasAddress) clash(`EFA-only network interfaces do not support ${field}.`);
    return {
      NetworkInterfaceId: account.newId('eni'),
      InterfaceType: each.InterfaceType,
      SubnetId: each.SubnetId,
      hasIpv6: each.Ipv6AddressCount > 0,
      Groups: (each.Groups ?? []).map((GroupId) => ({ GroupId })),
      Attachment: {
        NetworkCardIndex: each.NetworkCardIndex,
        DeviceIndex: each.DeviceIndex,
        DeleteOnTermination: each.DeleteOnTermination ?? true,
      },
      zone: subnet.AvailabilityZone,
      addresses: hasAddress ? 1 + (each.SecondaryPrivateIpAddressCount ?? 0) : 0,
    };
  });
  if (interfaces.some(({ zone }) => zone !== interfaces[0].zone)) {
    clash('All network interfaces must be in the same Availability Zone.');
  }
  return interfaces;
}

/** Takes the addresses of all the interfaces, or of none. */
export function takeAddresses(account, interfaces) {
  for (const { SubnetId } of interfaces) {
    const needed = interfaces.reduce(
      (sum, each) => sum + (each.SubnetId === SubnetId ? each.addresses : 0),
      0,
    );
    if (account.subnet(SubnetId).AvailableIpAddressCount < needed) {
      refuse(
        'InsufficientFreeAddressesInSubnet',
        `There are not enough free addresses in subnet '${SubnetId}' to satisfy the requested number of instances.`,
      );
    }
  }
  for (const { SubnetId, addresses } of interfaces)
    account.subnet(SubnetId).AvailableIpAddressCount -= addresses;
}
