import { isDeepStrictEqual } from 'node:util';
import { OWNER, tagList, tagsOf } from './account.ts';
import { imageIdOf } from './describe.ts';
import { interfacesFor, takeAddresses } from './interfaces.ts';
import { checkSupply, reservationFor } from './supply.ts';
import { refuse } from './wire.ts';

const USER_DATA_LIMIT = 16 * 1024;
const invalid = (message) => refuse('InvalidParameterValue', message);
const isStructure = (value) => typeof value === 'object' && !Array.isArray(value);

/** The request over its template. It cannot unset anything, and a list of interfaces replaces the template's. */
export function withTemplate(account, input) {
  const { LaunchTemplate: reference } = input;
  if (!reference) return input;
  const data = account.templateVersion(reference, reference.Version).LaunchTemplateData;
  const settings = { ...data };
  for (const [key, value] of Object.entries(input)) {
    settings[key] = isStructure(value) ? { ...data[key], ...value } : value;
  }
  for (const list of ['TagSpecifications', 'BlockDeviceMappings']) {
    settings[list] = [...(data[list] ?? []), ...(input[list] ?? [])];
  }
  return settings;
}

export function tagsFor({ TagSpecifications = [] }, resource) {
  const tags = Object.assign(
    {},
    ...TagSpecifications.filter((each) => each.ResourceType === resource).map(tagsOf),
  );
  if (Object.keys(tags).length > 50) refuse('TagLimitExceeded', 'The maximum number of tags is 50.');
  if (Object.keys(tags).some((key) => key.startsWith('aws:')))
    invalid("Tag keys starting with 'aws:' are reserved.");
  return tags;
}

function cpuOptionsFor(
  { InstanceType, VCpuInfo, ProcessorInfo },
  { CoreCount, ThreadsPerCore, AmdSevSnp } = {},
) {
  if (AmdSevSnp === 'enabled' && !ProcessorInfo.SupportedFeatures?.includes('amd-sev-snp')) {
    refuse('UnsupportedOperation', `${InstanceType} does not support AMD SEV-SNP.`);
  }
  if (CoreCount === undefined && ThreadsPerCore === undefined) {
    return { CoreCount: VCpuInfo.DefaultCores, ThreadsPerCore: VCpuInfo.DefaultThreadsPerCore, AmdSevSnp };
  }
  if (!VCpuInfo.ValidCores)
    refuse('UnsupportedOperation', `${InstanceType} does not support specifying CpuOptions.`);
  if (!CoreCount || !ThreadsPerCore)
    refuse('MissingParameter', 'CpuOptions needs both CoreCount and ThreadsPerCore.');
  if (!VCpuInfo.ValidCores.includes(CoreCount) || !VCpuInfo.ValidThreadsPerCore.includes(ThreadsPerCore)) {
    invalid(`${CoreCount} cores of ${ThreadsPerCore} threads is not valid for ${InstanceType}.`);
  }
  return { CoreCount, ThreadsPerCore, AmdSevSnp };
}

/** GiB by device name. */
function disksFor(image, { BlockDeviceMappings = [] }) {
  const least = Object.fromEntries(
    image.BlockDeviceMappings.map((each) => [each.DeviceName, each.Ebs.VolumeSize]),
  );
  const disks = { ...least };
  for (const { DeviceName, Ebs } of BlockDeviceMappings) {
    if (Ebs?.VolumeSize < least[DeviceName]) {
      refuse('InvalidBlockDeviceMapping', `Volume of size ${Ebs.VolumeSize}GB is smaller than its snapshot.`);
    }
    disks[DeviceName] = Ebs?.VolumeSize ?? disks[DeviceName];
  }
  return disks;
}

function placementFor(account, type, zone, placement = {}) {
  const { GroupName, GroupId, AvailabilityZone = zone } = placement;
  if (AvailabilityZone !== zone) invalid(`The subnet is in ${zone}, not in ${AvailabilityZone}.`);
  if (!GroupName && !GroupId) return { ...placement, AvailabilityZone };
  if (GroupName && GroupId) refuse('InvalidParameterCombination', 'Specify GroupName or GroupId, not both.');
  const group =
    account.placementGroups.find((each) => each.GroupName === GroupName || each.GroupId === GroupId) ??
    refuse('InvalidPlacementGroup.Unknown', `The placement group '${GroupName ?? GroupId}' is unknown.`);
  if (!type.PlacementGroupInfo.SupportedStrategies.includes(group.Strategy)) {
    refuse(
      'InvalidParameterCombination',
      `${group.Strategy} placement groups are not supported by ${type.InstanceType}.`,
    );
  }
  const zones = account
    .alive()
    .flatMap(({ Placement }) => (Placement.GroupId === group.GroupId ? [Placement.AvailabilityZone] : []));
  if (group.Strategy === 'cluster' && zones.some((other) => other !== zone)) {
    invalid(`The placement group '${group.GroupName}' is in use in another Availability Zone.`);
  }
  if (group.Strategy === 'spread' && zones.filter((other) => other === zone).length >= 7) {
    refuse('InsufficientInstanceCapacity', 'A spread placement group holds seven instances in a zone.', 500);
  }
  return { ...placement, AvailabilityZone, GroupName: group.GroupName, GroupId: group.GroupId };
}

function profileFor(account, { IamInstanceProfile: asked }) {
  if (!asked) return undefined;
  const profile = account.profiles.find(
    ({ InstanceProfileName, Arn, CreateDate }) =>
      (InstanceProfileName === asked.Name || Arn === asked.Arn) &&
      account.clock.now() >= CreateDate + account.profileLag,
  );
  return profile
    ? { Arn: profile.Arn }
    : invalid(
        `Value (${asked.Name ?? asked.Arn}) for parameter iamInstanceProfile.name is invalid. Invalid IAM Instance Profile name`,
      );
}

/** The EC2 guide, "View tags for your EC2 instances using instance metadata", limits the keys of such an instance's tags. */
function metadataFor(account, settings) {
  const options = {
    HttpTokens: 'optional',
    HttpPutResponseHopLimit: 2,
    ...account.metadataDefaults,
    ...settings.MetadataOptions,
  };
  const odd = Object.keys(tagsFor(settings, 'instance')).find((key) => !/^[\w+=.,:@-]+$/.test(key));
  if (options.InstanceMetadataTags === 'enabled' && odd)
    invalid(
      `'${odd}' is not a valid tag key. Tag keys must match pattern ([0-9a-zA-Z\\-_+=,.@:]{1,255}), and must not be a reserved name ('.', '..', '_index')`,
    );
  return options;
}

function launch(account, input, settings) {
  const type =
    account.type(settings.InstanceType) ??
    invalid(`Invalid value '${settings.InstanceType}' for InstanceType.`);
  const ImageId = imageIdOf(
    account,
    settings.ImageId ?? refuse('MissingParameter', 'The request must contain ImageId'),
  );
  const image =
    account.images.find((each) => each.ImageId === ImageId) ??
    refuse('InvalidAMIID.NotFound', `The image id '[${ImageId}]' does not exist`);
  if (!type.ProcessorInfo.SupportedArchitectures.includes(image.Architecture)) {
    invalid(
      `The architecture of ${type.InstanceType} does not match '${image.Architecture}' of the specified AMI.`,
    );
  }
  const userData = Buffer.from(settings.UserData ?? '', 'base64');
  if (userData.toString('base64') !== (settings.UserData ?? '')) {
    refuse('InvalidUserData.Malformed', 'Invalid BASE64 encoding of user data.');
  }
  if (userData.length > USER_DATA_LIMIT) invalid(`User data is limited to ${USER_DATA_LIMIT} bytes`);

  const NetworkInterfaces = interfacesFor(account, type, settings);
  const [{ zone, SubnetId, Groups }] = NetworkInterfaces;
  const isSpot = settings.InstanceMarketOptions?.MarketType === 'spot';
  const offering = { instanceType: type.InstanceType, zone, capacityType: isSpot ? 'spot' : 'on-demand' };
  const reservation = reservationFor(account, settings, offering);
  const instance = {
    InstanceId: account.newId('i'),
    InstanceType: type.InstanceType,
    ImageId,
    Architecture: image.Architecture,
    ClientToken: input.ClientToken,
    LaunchTime: account.clock.now(),
    InstanceLifecycle: isSpot ? 'spot' : undefined,
    Placement: placementFor(account, type, zone, settings.Placement),
    CpuOptions: cpuOptionsFor(type, settings.CpuOptions),
    IamInstanceProfile: profileFor(account, settings),
    MetadataOptions: metadataFor(account, settings),
    CapacityReservationId: reservation?.CapacityReservationId,
    SubnetId,
    SecurityGroups: Groups,
    NetworkInterfaces,
    Tags: tagList(tagsFor(settings, 'instance')),
    interfaceTags: tagsFor(settings, 'network-interface'),
    volumeTags: tagsFor(settings, 'volume'),
    disks: disksFor(image, settings),
    userData,
    reservation,
    input,
    settings,
  };
  if (!reservation) checkSupply(account, type, offering);
  if (input.DryRun) refuse('DryRunOperation', 'Request would have succeeded, but DryRun flag is set.', 412);
  takeAddresses(account, NetworkInterfaces);
  if (reservation) reservation.AvailableInstanceCount--;
  account.instances.push(instance);
  account.emit('launched', instance);
  return instance;
}

export const instanceActions = {
  RunInstances(account, input) {
    if (input.MinCount !== 1 || input.MaxCount !== 1) invalid('This fake launches one instance a call.');
    if (!/^[ -~]{1,64}$/.test(input.ClientToken)) invalid('A client token is at most 64 ASCII characters.');
    const settings = withTemplate(account, input);
    // With a subnet, a token is unique only within that subnet's zone.
    const zone = account.subnet(
      settings.SubnetId ?? settings.NetworkInterfaces?.[0].SubnetId,
    )?.AvailabilityZone;
    const key = `${zone} ${input.ClientToken}`;
    const earlier = input.DryRun ? undefined : account.tokens.get(key);
    if (earlier && !isDeepStrictEqual(earlier.input, input)) {
      refuse(
        'IdempotentParameterMismatch',
        'Arguments on this idempotent request are inconsistent with arguments used in previous request(s).',
      );
    }
    if (earlier?.endedAt !== undefined) {
      refuse(
        'IdempotentInstanceTerminated',
        'The client token belongs to an instance that has been terminated.',
      );
    }
    const instance = earlier ?? launch(account, input, settings);
    account.tokens.set(key, instance);
    return { OwnerId: OWNER, Instances: [{ ...instance, State: { Code: 0, Name: 'pending' } }] };
  },
};
