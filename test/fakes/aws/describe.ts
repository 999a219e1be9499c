import { OWNER, REGION, tagsOf, ZONES } from './account.ts';
import { refuse } from './wire.ts';

export function wildcard(pattern) {
  const escaped = pattern.replace(/[.+^${}()|[\]\\]/g, '\\$&');
  return new RegExp(`^${escaped.replaceAll('*', '.*').replaceAll('?', '.')}$`, 's');
}

export const covers = (scope, offering) =>
  Object.entries(scope).every(([key, value]) => offering[key] === value);

export function page(account, items, { MaxResults = Infinity, NextToken = '0' }) {
  const [from, to] = [Number(NextToken), Number(NextToken) + Math.min(MaxResults, account.pageSize)];
  return { items: items.slice(from, to), NextToken: to < items.length ? String(to) : undefined };
}

function valuesOf(item, name, paths) {
  if (name.startsWith('tag:')) return tagsOf(item)[name.slice('tag:'.length)];
  if (name === 'tag-key') return Object.keys(tagsOf(item));
  return paths[name].split('.').reduce((value, step) => value?.[step], item);
}

/** Filters are ANDed, and the values of one are ORed. `paths` says where each filter looks. */
function filtered(items, { Filters = [] }, paths) {
  return Filters.reduce((left, { Name, Values = [] }) => {
    if (!paths[Name] && !/^tag(:|-key$)/.test(Name))
      refuse('InvalidParameterValue', `The filter '${String(Name)}' is invalid`);
    if (Values.length > 200) refuse('FilterLimitExceeded', 'The maximum number of filter values is 200');
    const patterns = Values.map(wildcard);
    const matches = (value) => patterns.some((pattern) => pattern.test(String(value)));
    return left.filter((item) => [valuesOf(item, Name, paths) ?? []].flat().some(matches));
  }, items);
}

/** Unlike a filter, an id that names nothing is an error. */
export function named(items, field, ids, code) {
  const missing = ids?.find((id) => !items.some((item) => item[field] === id));
  if (missing) refuse(code, `The ID '${missing}' does not exist`);
  return ids ? items.filter((item) => ids.includes(item[field])) : items;
}

export function answer(account, key, items, input, paths, [least, most] = [5, 1000]) {
  if (input.MaxResults < least || input.MaxResults > most) {
    refuse('InvalidParameterValue', `MaxResults must be from ${least} to ${most}`);
  }
  const found = page(account, filtered(items, input, paths), input);
  return { [key]: found.items, NextToken: found.NextToken };
}

export const describeActions = {
  DescribeInstanceTypes(account, input) {
    const types = named(account.types, 'InstanceType', input.InstanceTypes, 'InvalidInstanceType');
    const paths = {
      'instance-type': 'InstanceType',
      'supported-virtualization-type': 'SupportedVirtualizationTypes',
      'processor-info.supported-architecture': 'ProcessorInfo.SupportedArchitectures',
    };
    return answer(account, 'InstanceTypes', types, input, paths, [5, 100]);
  },

  DescribeInstanceTypeOfferings(account, input) {
    const { LocationType = 'region' } = input;
    const location = (zone, index) =>
      ({ region: REGION, 'availability-zone': zone, 'availability-zone-id': `use1-az${index + 1}` })[
        LocationType
      ];
    const offerings = account.types.flatMap(({ InstanceType }) => {
      const isOffered = (zone) =>
        !account.notOffered.some((scope) => covers(scope, { instanceType: InstanceType, zone }));
      const places = new Set(
        ZONES.flatMap((zone, index) => (isOffered(zone) ? [location(zone, index)] : [])),
      );
      return [...places].map((Location) => ({ InstanceType, LocationType, Location }));
    });
    const paths = { 'instance-type': 'InstanceType', location: 'Location' };
    return answer(account, 'InstanceTypeOfferings', offerings, input, paths);
  },

  DescribeAvailabilityZones(_, input) {
    const common = { RegionName: REGION, State: 'available', ZoneType: 'availability-zone' };
    const zones = ZONES.map((ZoneName, index) => ({ ZoneName, ZoneId: `use1-az${index + 1}`, ...common }));
    return { AvailabilityZones: filtered(zones, input, { state: 'State', 'zone-type': 'ZoneType' }) };
  },

  DescribeSubnets(account, input) {
    const subnets = named(account.subnets, 'SubnetId', input.SubnetIds, 'InvalidSubnetID.NotFound');
    return answer(account, 'Subnets', subnets, input, {
      'subnet-id': 'SubnetId',
      state: 'State',
      'vpc-id': 'VpcId',
    });
  },

  DescribeSecurityGroups(account, input) {
    const groups = named(account.groups, 'GroupId', input.GroupIds, 'InvalidGroup.NotFound');
    const paths = { 'group-id': 'GroupId', 'group-name': 'GroupName', 'vpc-id': 'VpcId' };
    return answer(account, 'SecurityGroups', groups, input, paths);
  },

  DescribeSecurityGroupVpcAssociations(account, input) {
    const all = account.groups.flatMap(({ GroupId, otherVpcs = [] }) =>
      otherVpcs.map((VpcId) => ({ GroupId, VpcId, State: 'associated' })),
    );
    return answer(account, 'SecurityGroupVpcAssociations', all, input, { 'group-id': 'GroupId' });
  },

  DescribeImages(account, input) {
    const owners = input.Owners?.map((owner) => (owner === 'self' ? OWNER : owner));
    const images = named(account.images, 'ImageId', input.ImageIds, 'InvalidAMIID.NotFound').filter(
      ({ OwnerId, ImageOwnerAlias }) =>
        !owners || owners.includes(OwnerId) || owners.includes(ImageOwnerAlias),
    );
    const paths = { 'image-id': 'ImageId', name: 'Name', state: 'State', architecture: 'Architecture' };
    return answer(account, 'Images', images, input, paths);
  },

  DescribeLaunchTemplateVersions(account, input) {
    const versions = input.Versions ?? account.templateVersion(input).versions.map((_, index) => index + 1);
    const found = versions.map((version) => structuredClone(account.templateVersion(input, version)));
    for (const { LaunchTemplateData: data } of input.ResolveAlias ? found : []) {
      if (data.ImageId) data.ImageId = imageIdOf(account, data.ImageId);
    }
    return answer(account, 'LaunchTemplateVersions', found, input, {}, [1, 200]);
  },

  DescribePlacementGroups(account, input) {
    const byName = named(
      account.placementGroups,
      'GroupName',
      input.GroupNames,
      'InvalidPlacementGroup.Unknown',
    );
    const groups = named(byName, 'GroupId', input.GroupIds, 'InvalidPlacementGroup.Unknown');
    return { PlacementGroups: filtered(groups, input, { 'group-name': 'GroupName', state: 'State' }) };
  },

  DescribeCapacityReservations(account, input) {
    const ids = input.CapacityReservationIds;
    const found = named(
      account.reservations,
      'CapacityReservationId',
      ids,
      'InvalidCapacityReservationId.NotFound',
    );
    const paths = {
      state: 'State',
      'owner-id': 'OwnerId',
      'instance-match-criteria': 'InstanceMatchCriteria',
    };
    return answer(account, 'CapacityReservations', found, input, paths, [1, 1000]);
  },

  DescribeSpotPriceHistory(account, input) {
    const history = account.spotHistory.filter(
      ({ ProductDescription }) => input.ProductDescriptions?.includes(ProductDescription) ?? true,
    );
    const { SpotPriceHistory, NextToken = '' } = answer(account, 'SpotPriceHistory', history, input, {});
    return { SpotPriceHistory, NextToken };
  },
};

export function imageIdOf(account, reference) {
  const [, name] = /^resolve:ssm:(.*)$/.exec(reference) ?? [];
  if (!name) return reference;
  return account.parameter(name) ?? refuse('SsmInvalidParameter', `The parameter ${name} was not found`);
}
