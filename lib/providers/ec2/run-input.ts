import type { InstanceMetadataOptionsRequest, Placement, RunInstancesRequest } from '@aws-sdk/client-ec2';
import { z } from 'zod';
import type { CapacityType } from '../../model/labels.ts';
import { Tag } from '../provider.ts';
import type { InstanceBlueprint } from './blueprints.ts';
import { derivedTemplateName } from './derived-templates.ts';
import { requestedMappings } from './disks.ts';
import {
  isEfa,
  needsDerivedTemplate,
  needsInterfaces,
  type Attachment,
  type InterfaceLayout,
} from './layout.ts';
import type { LaunchTarget } from './room.ts';
import type { Ec2Settings } from './settings.ts';
import { tagSpecifications } from './tags.ts';
import { isPrimary, sendsNoMetadataOptions, type NetworkInterface } from './template.ts';

/** The SDK lists the types that it knows, but EC2 takes any name. */
const instanceTypeName = z.custom<RunInstancesRequest['InstanceType']>((name) => typeof name === 'string');

/** What the class and the cluster's IP family ask of the node's own interfaces that have an address. */
function addressing(
  { spec, ipFamily }: Ec2Settings,
  { spec: given, additional }: Attachment,
): NetworkInterface {
  if (additional !== undefined || given.InterfaceType === 'efa-only') return {};
  const { connectionTracking: tracking, ipPrefixCount } = spec;
  const isIpv6 = ipFamily === 'ipv6';
  return {
    ...(isIpv6 && isPrimary(given) && { Ipv6AddressCount: given.Ipv6AddressCount || 1, PrimaryIpv6: true }),
    ...(ipPrefixCount ? { [isIpv6 ? 'Ipv6PrefixCount' : 'Ipv4PrefixCount']: ipPrefixCount } : {}),
    ...(tracking && {
      ConnectionTrackingSpecification: {
        TcpEstablishedTimeout: tracking.tcpEstablishedTimeout,
        UdpStreamTimeout: tracking.udpStreamTimeout,
        UdpTimeout: tracking.udpTimeout,
      },
    }),
  };
}

function interfaces(
  settings: Ec2Settings,
  layout: InterfaceLayout,
  place: RunOrder['place'],
): NetworkInterface[] {
  const { spec, groups, efaGroups, additional, fixedSubnets } = settings;
  return layout.map((attachment, at) => {
    const { additional: index = -1, spec: given } = attachment;
    const own = at === 0 ? [] : (additional[index]?.groups ?? given.Groups ?? []);
    const Groups = [
      ...new Set([...(own.length > 0 ? own : groups), ...(isEfa(attachment) ? efaGroups : [])]),
    ];
    const fixed = fixedSubnets.find(({ id }) => id === given.SubnetId)?.id;
    const isPublic = at === 0 ? (spec.associatePublicIPAddress ?? given.AssociatePublicIpAddress) : undefined;
    return {
      DeleteOnTermination: true,
      ...given,
      ...addressing(settings, attachment),
      SubnetId: place.additionalSubnets[index] ?? fixed ?? place.subnet,
      Groups: Groups.length > 0 ? Groups : undefined,
      // Beside a second interface EC2 refuses the flag, even as false.
      AssociatePublicIpAddress: layout.length === 1 ? isPublic : undefined,
    };
  });
}

function network(
  settings: Ec2Settings,
  layout: InterfaceLayout,
  place: RunOrder['place'],
): Partial<RunInstancesRequest> {
  const { spec, groups, ipFamily } = settings;
  if (needsInterfaces(settings, layout)) return { NetworkInterfaces: interfaces(settings, layout, place) };
  return {
    SubnetId: place.subnet,
    SecurityGroupIds: spec.securityGroupSelectorTerms.length > 0 ? [...groups] : undefined,
    ...(ipFamily === 'ipv6' && { Ipv6AddressCount: 1, EnablePrimaryIpv6: true }),
  };
}

function market(
  { spec, template }: Ec2Settings,
  capacityType: CapacityType,
  { reservation }: RunOrder['place'],
): Partial<RunInstancesRequest> {
  if (capacityType === 'spot') {
    return template?.data.InstanceMarketOptions ? {} : { InstanceMarketOptions: { MarketType: 'spot' } };
  }
  if (capacityType === 'on-demand') {
    const { capacityReservationPreference: CapacityReservationPreference } = spec;
    return CapacityReservationPreference
      ? { CapacityReservationSpecification: { CapacityReservationPreference } }
      : {};
  }
  const CapacityReservationId = reservation?.CapacityReservationId ?? '<a selected reservation>';
  return {
    CapacityReservationSpecification: { CapacityReservationTarget: { CapacityReservationId } },
    ...(reservation?.ReservationType === 'capacity-block' && {
      InstanceMarketOptions: { MarketType: 'capacity-block' },
    }),
    ...(reservation?.Interruptible && {
      InstanceMarketOptions: { MarketType: 'interruptible-capacity-reservation' },
    }),
  };
}

/**
 * With no template, a required token and one hop keep pods from the node's credentials and boot data. Tags are kept
 * out of the metadata, where EC2 refuses the "/" in their keys. A template with no options at all may be in a region
 * that refuses them, so none are added to it.
 */
function metadataOptions({
  spec,
  template,
  ipFamily,
}: Ec2Settings): InstanceMetadataOptionsRequest | undefined {
  const { metadataOptions: own } = spec;
  if (sendsNoMetadataOptions(spec) || (template && !own && !template.data.MetadataOptions)) return undefined;
  const { State: _state, ...inTemplate } = template?.data.MetadataOptions ?? {};
  const base: InstanceMetadataOptionsRequest = template
    ? inTemplate
    : {
        HttpEndpoint: 'enabled',
        HttpTokens: 'required',
        HttpPutResponseHopLimit: 1,
        HttpProtocolIpv6: ipFamily === 'ipv6' ? 'enabled' : undefined,
      };
  return {
    HttpEndpoint: own?.httpEndpoint ?? base.HttpEndpoint,
    HttpProtocolIpv6: own?.httpProtocolIPv6 ?? base.HttpProtocolIpv6,
    HttpPutResponseHopLimit: own?.httpPutResponseHopLimit ?? base.HttpPutResponseHopLimit,
    HttpTokens: own?.httpTokens ?? base.HttpTokens,
    InstanceMetadataTags: 'disabled',
  };
}

function placement({ spec, template, placementGroup }: Ec2Settings): Placement | undefined {
  const { placementGroupSelector: selector, tenancy } = spec;
  if (!selector && !tenancy) return undefined;
  const { GroupId, GroupName, ...rest } = template?.data.Placement ?? {};
  const selected = selector?.id
    ? { GroupId: placementGroup?.GroupId }
    : { GroupName: placementGroup?.GroupName };
  return { ...rest, ...(selector ? selected : { GroupId, GroupName }), ...(tenancy && { Tenancy: tenancy }) };
}

/** What tells one launch of a blueprint from another. */
export interface RunOrder {
  readonly token?: string;
  readonly capacityType: CapacityType;
  /** The tags that say whose machine it is. */
  readonly owner: Readonly<Record<string, string>>;
  readonly place: Pick<LaunchTarget, 'subnet' | 'additionalSubnets' | 'reservation'>;
}

/** All of the request but its user data. What neither the class nor the plan asks for is left to the template. */
export function runInput(
  settings: Ec2Settings,
  { hardware, image, cpu, layout }: InstanceBlueprint,
  { token, capacityType, owner, place }: RunOrder,
): RunInstancesRequest {
  const { spec, template, profile } = settings;
  const derived =
    needsDerivedTemplate(settings, layout) && derivedTemplateName(settings, owner[Tag.cluster] ?? '');
  return {
    ClientToken: token,
    MinCount: 1,
    MaxCount: 1,
    LaunchTemplate: derived ? { LaunchTemplateName: derived, Version: '1' } : template?.ref,
    InstanceType: instanceTypeName.parse(hardware.name),
    // Sent for a template's image too, since an SSM parameter there could move between repeats.
    ImageId: image?.ImageId,
    CpuOptions: cpu.request,
    BlockDeviceMappings: requestedMappings(settings, image),
    ...network(settings, layout, place),
    IamInstanceProfile: profile ? { [profile.startsWith('arn:') ? 'Arn' : 'Name']: profile } : undefined,
    Placement: placement(settings),
    MetadataOptions: metadataOptions(settings),
    Monitoring: spec.detailedMonitoring === undefined ? undefined : { Enabled: spec.detailedMonitoring },
    ...market(settings, capacityType, place),
    TagSpecifications: tagSpecifications(settings, owner, capacityType),
  };
}
