import {
  DescribeLaunchTemplateVersionsCommand,
  DescribePlacementGroupsCommand,
  paginateDescribeCapacityReservations,
  paginateDescribeImages,
  paginateDescribeSecurityGroups,
  paginateDescribeSecurityGroupVpcAssociations,
  paginateDescribeSubnets,
  type Filter,
} from '@aws-sdk/client-ec2';
import { GetParameterCommand } from '@aws-sdk/client-ssm';
import type { Account, Ec2SelectorTerm } from './account.ts';
import { allPages, unlessMissing } from './calls.ts';
import type { AwsClients } from './clients.ts';
import { describeInstances } from './instances.ts';

function tagFilters({ tags = {} }: Ec2SelectorTerm): Filter[] {
  return Object.entries(tags).map(([key, value]) =>
    value === '*' ? { Name: 'tag-key', Values: [key] } : { Name: `tag:${key}`, Values: [value] },
  );
}

function filters(term: Ec2SelectorTerm, idFilter: string, nameFilter = 'name'): Filter[] {
  if (term.id) return [{ Name: idFilter, Values: [term.id] }];
  return term.name ? [{ Name: nameFilter, Values: [term.name] }] : tagFilters(term);
}

export function liveAccount({ ec2: client, ssm }: AwsClients): Account {
  return {
    live: true,

    async template({ id, name, version = '$Default' }) {
      const command = new DescribeLaunchTemplateVersionsCommand({
        LaunchTemplateId: id,
        LaunchTemplateName: name,
        Versions: [String(version)],
      });
      const [found] = (await unlessMissing(client.send(command)))?.LaunchTemplateVersions ?? [];
      if (!found) return undefined;
      const ref = { LaunchTemplateId: found.LaunchTemplateId, Version: String(found.VersionNumber) };
      return { ref, data: found.LaunchTemplateData ?? {} };
    },

    async subnets(term) {
      const pages = paginateDescribeSubnets({ client }, { Filters: filters(term, 'subnet-id') });
      return (await allPages(pages, (page) => page.Subnets)).map((subnet) => ({
        id: subnet.SubnetId ?? '',
        zone: subnet.AvailabilityZone ?? '',
        zoneId: subnet.AvailabilityZoneId,
        freeAddresses: subnet.Ipv6Native ? Infinity : (subnet.AvailableIpAddressCount ?? 0),
        vpc: subnet.VpcId,
        onOutpost: subnet.OutpostArn !== undefined,
        hasIpv6: Boolean(subnet.Ipv6CidrBlockAssociationSet?.length),
      }));
    },

    async securityGroups(term) {
      const pages = paginateDescribeSecurityGroups(
        { client },
        { Filters: filters(term, 'group-id', 'group-name') },
      );
      const groups = await allPages(pages, (page) => page.SecurityGroups);
      return groups.map(({ GroupId = '', VpcId }) => ({ id: GroupId, vpc: VpcId }));
    },

    async otherVpcs(groupId) {
      const pages = paginateDescribeSecurityGroupVpcAssociations(
        { client },
        { Filters: [{ Name: 'group-id', Values: [groupId] }] },
      );
      const associations = await allPages(pages, (page) => page.SecurityGroupVpcAssociations);
      return associations.flatMap(({ VpcId = '', State }) => (State === 'associated' ? [VpcId] : []));
    },

    async images(term) {
      // Anyone can publish an image under any name, so a search never covers all owners.
      const trusted = term.id ? undefined : ['self', 'amazon'];
      const input = {
        Filters: filters(term, 'image-id'),
        Owners: term.owner ? [term.owner] : trusted,
        IncludeDeprecated: true,
      };
      const images = await allPages(paginateDescribeImages({ client }, input), (page) => page.Images);
      return images.filter(
        ({ State = 'available', Platform = '' }) => State === 'available' && !/windows/i.test(Platform),
      );
    },

    async parameter(Name) {
      const answer = await unlessMissing(ssm.send(new GetParameterCommand({ Name, WithDecryption: true })));
      return answer?.Parameter?.Value;
    },

    async placementGroup({ id, name = '' }) {
      const command = new DescribePlacementGroupsCommand(id ? { GroupIds: [id] } : { GroupNames: [name] });
      const [group] = (await unlessMissing(client.send(command)))?.PlacementGroups ?? [];
      if (group?.Strategy !== 'cluster') return group;
      const [member] = await describeInstances(client, {
        'placement-group-name': [group.GroupName ?? ''],
        'instance-state-name': ['pending', 'running'],
      });
      return { ...group, zone: member?.Placement?.AvailabilityZone };
    },

    async reservations(term) {
      const input = term.id ? { CapacityReservationIds: [term.id] } : { Filters: tagFilters(term) };
      const pages = paginateDescribeCapacityReservations({ client }, input);
      return (await unlessMissing(allPages(pages, (page) => page.CapacityReservations))) ?? [];
    },
  };
}
