import { EventEmitter } from 'node:events';
import { instanceTypes } from './instance-types.ts';
import { refuse } from './wire.ts';

export const REGION = 'us-east-1';
export const OWNER = '111122223333';
export const ZONES = ['a', 'b', 'c'].map((letter) => REGION + letter);

export const tagList = (tags = {}) => Object.entries(tags).map(([Key, Value]) => ({ Key, Value }));
export const tagsOf = ({ Tags = [] }) => Object.fromEntries(Tags.map(({ Key, Value }) => [Key, Value]));
export const base64 = (text) => Buffer.from(text).toString('base64');

/**
 * What an AWS account holds, in the shapes that the API gives. Tests read and change it directly.
 *
 * It starts with `subnet-a` to `-c` and `sg-nodes`, tagged cluster=prod; `subnet-multusa` to `-c` and `sg-multus`,
 * tagged network=multus; `sg-efa`; a role and a profile named `nodes`; and `ami-al2023x86`, `ami-al2023arm` and their `bottlerocket` twins.
 */
export class Account extends EventEmitter {
  types = instanceTypes();
  subnets = [];
  groups = [];
  images = [];
  templates = [];
  placementGroups = [];
  reservations = [];
  instances = [];
  clusters = [];
  roles = [];
  profiles = [];
  /** How long EC2 does not know of a profile that was made through IAM. */
  profileLag = 0;
  /** The account's defaults for a launch's metadata options. */
  metadataDefaults = {};
  parameters = new Map();
  queues = new Map();
  /** By zone and token. */
  tokens = new Map();
  /** Offerings, as `{instanceType, zone, capacityType}`. A field that is left out matches all. */
  soldOut = [];
  notOffered = [];
  /** For on-demand and spot together. */
  vcpuQuota = Infinity;
  /** How long a new instance is missing from reads. */
  readLag = 0;
  shutdownTime = 0;
  /** AWS may return fewer items than were asked for, so every list here has several pages. */
  pageSize = 7;
  #ids = 0;

  constructor(clock) {
    super();
    this.clock = clock;
    for (const zone of ZONES) {
      this.addSubnet(`subnet-${zone.at(-1)}`, zone, { cluster: 'prod' });
      this.addSubnet(`subnet-multus${zone.at(-1)}`, zone, { network: 'multus' });
    }
    this.addRole('nodes');
    this.addProfile('nodes', 'nodes');
    this.addGroup('nodes', { cluster: 'prod' });
    this.addGroup('multus', { network: 'multus' });
    this.addGroup('efa', { network: 'efa' });
    for (const family of ['al2023', 'bottlerocket']) {
      const disks = family === 'al2023' ? { '/dev/xvda': 20 } : { '/dev/xvda': 2, '/dev/xvdb': 20 };
      this.addImage(`ami-${family}x86`, { disks });
      this.addImage(`ami-${family}arm`, { disks, Architecture: 'arm64' });
    }
    this.spotHistory = this.types.flatMap(({ InstanceType, price }) =>
      ZONES.map((AvailabilityZone, index) => ({
        InstanceType,
        AvailabilityZone,
        ProductDescription: 'Linux/UNIX',
        SpotPrice: (price * (0.3 + index / 20)).toFixed(6),
        Timestamp: clock.now() - 3_600_000,
      })),
    );
  }

  newId = (prefix) => `${prefix}-${(++this.#ids).toString(16).padStart(17, '0')}`;
  type = (name) => this.types.find(({ InstanceType }) => InstanceType === name);
  subnet = (id) => this.subnets.find(({ SubnetId }) => SubnetId === id);
  /** The instances that are starting or running. */
  alive = () => this.instances.filter(({ endedAt }) => endedAt === undefined);

  addSubnet(SubnetId, AvailabilityZone, tags, AvailableIpAddressCount = 4000) {
    const AvailabilityZoneId = `use1-az${ZONES.indexOf(AvailabilityZone) + 1}`;
    const place = { VpcId: 'vpc-1', AvailabilityZone, AvailabilityZoneId };
    this.subnets.push({
      SubnetId,
      ...place,
      State: 'available',
      AvailableIpAddressCount,
      Tags: tagList(tags),
    });
  }

  /** Its authority is given as text. */
  addCluster(name, authority, fields = {}) {
    this.clusters.push({
      name,
      status: 'ACTIVE',
      version: '1.34',
      endpoint: `https://0123.gr7.${REGION}.eks.example`,
      certificateAuthority: { data: base64(authority) },
      kubernetesNetworkConfig: { ipFamily: 'ipv4', serviceIpv4Cidr: '172.20.0.0/16' },
      resourcesVpcConfig: { vpcId: 'vpc-1' },
      ...fields,
    });
  }

  addRole(RoleName, Path = '/') {
    this.roles.push({ RoleName, Path, Arn: `arn:aws:iam::${OWNER}:role${Path}${RoleName}` });
  }

  addProfile(InstanceProfileName, role?, Path = '/', CreateDate = 0) {
    const Arn = `arn:aws:iam::${OWNER}:instance-profile${Path}${InstanceProfileName}`;
    const Roles = this.roles.filter(({ RoleName }) => RoleName === role);
    this.profiles.push({ InstanceProfileName, Path, Arn, Roles, CreateDate });
    return this.profiles.at(-1);
  }

  addGroup(GroupName, tags) {
    this.groups.push({ GroupId: `sg-${GroupName}`, GroupName, VpcId: 'vpc-1', Tags: tagList(tags) });
  }

  addImage(ImageId, { disks = { '/dev/xvda': 20 }, tags, ...fields } = {}) {
    this.images.push({
      ImageId,
      Name: ImageId.slice('ami-'.length),
      Architecture: 'x86_64',
      State: 'available',
      OwnerId: OWNER,
      CreationDate: '2026-01-01T00:00:00.000Z',
      RootDeviceName: '/dev/xvda',
      RootDeviceType: 'ebs',
      BlockDeviceMappings: Object.entries(disks).map(([DeviceName, VolumeSize]) => ({
        DeviceName,
        Ebs: { VolumeSize, DeleteOnTermination: true },
      })),
      Tags: tagList(tags),
      ...fields,
    });
  }

  /** Adds a version, and the template if it is new. The first version stays the default. */
  addTemplate(name, LaunchTemplateData) {
    let template = this.templates.find(({ LaunchTemplateName }) => LaunchTemplateName === name);
    if (!template) {
      const id = this.newId('lt');
      template = { LaunchTemplateId: id, LaunchTemplateName: name, DefaultVersionNumber: 1, versions: [] };
      this.templates.push(template);
    }
    template.LatestVersionNumber = template.versions.push(LaunchTemplateData);
    return template;
  }

  templateVersion({ LaunchTemplateId: id, LaunchTemplateName: name }, version = '$Default') {
    if (!id === !name)
      refuse('InvalidParameterCombination', 'Specify a launch template ID or name, not both.');
    const template =
      this.templates.find((each) => each.LaunchTemplateId === id || each.LaunchTemplateName === name) ??
      refuse(
        id ? 'InvalidLaunchTemplateId.NotFound' : 'InvalidLaunchTemplateName.NotFoundException',
        `The specified launch template, ${id ?? name}, does not exist.`,
      );
    const named = { $Default: template.DefaultVersionNumber, $Latest: template.LatestVersionNumber };
    const VersionNumber = named[version] ?? Number(version);
    const LaunchTemplateData =
      template.versions[VersionNumber - 1] ??
      refuse('InvalidLaunchTemplateId.VersionNotFound', `Could not find launch template version ${version}.`);
    return {
      ...template,
      VersionNumber,
      DefaultVersion: VersionNumber === named.$Default,
      LaunchTemplateData,
    };
  }

  addPlacementGroup(GroupName, Strategy) {
    this.placementGroups.push({ GroupId: this.newId('pg'), GroupName, Strategy, State: 'available' });
  }

  addReservation(CapacityReservationId, InstanceType, AvailabilityZone, count, fields = {}) {
    this.reservations.push({
      CapacityReservationId,
      InstanceType,
      AvailabilityZone,
      TotalInstanceCount: count,
      AvailableInstanceCount: count,
      OwnerId: OWNER,
      State: 'active',
      InstancePlatform: 'Linux/UNIX',
      InstanceMatchCriteria: 'targeted',
      Tenancy: 'default',
      ReservationType: 'default',
      ...fields,
    });
  }

  /** A parameter of the account's, or one of those in which AWS publishes its images. */
  parameter(name) {
    const al2023 =
      /^\/aws\/service\/eks\/optimized-ami\/\d\.\d+\/amazon-linux-2023\/(x86|arm)(_64|64)\/(standard|nvidia|neuron)\/[\w.-]+\/image_id$/;
    const bottlerocket =
      /^\/aws\/service\/bottlerocket\/aws-k8s-\d\.\d+(?:-nvidia)?\/(x86|arm)(_64|64)\/[\w.]+\/image_id$/;
    const [family, match] = al2023.test(name)
      ? ['al2023', al2023.exec(name)]
      : ['bottlerocket', bottlerocket.exec(name)];
    return match ? `ami-${family}${match[1]}` : this.parameters.get(name);
  }

  /** Puts a message in a queue, which it creates if need be. With no body, it only creates the queue. */
  send(queue, body?) {
    if (!this.queues.has(queue)) this.queues.set(queue, []);
    if (body === undefined) return;
    const Body = typeof body === 'string' ? body : JSON.stringify(body);
    this.queues.get(queue).push({ MessageId: this.newId('message'), Body, visibleAt: 0 });
    this.emit('message');
  }

  /** Gives back what the instance held. */
  terminate(instance) {
    if (instance.endedAt !== undefined) return;
    instance.endedAt = this.clock.now();
    for (const { SubnetId, addresses } of instance.NetworkInterfaces) {
      this.subnet(SubnetId).AvailableIpAddressCount += addresses;
    }
    if (instance.reservation) instance.reservation.AvailableInstanceCount++;
    this.emit('terminated', instance);
  }
}

/** An event as EventBridge delivers it. */
export const event = (type, detail, source = 'aws.ec2') => ({
  version: '0',
  id: '1e5527d7-bb36-4607-3370-4164db56a40e',
  source,
  'detail-type': type,
  account: OWNER,
  region: REGION,
  time: '2026-01-01T00:00:00Z',
  resources: [],
  detail,
});
