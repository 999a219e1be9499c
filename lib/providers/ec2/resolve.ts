import { bootstrapOf } from '../../api/ec2-node-class.ts';
import { ec2Status, type Ec2Status } from '../../api/ec2-node-class-status.ts';
import type { InstanceType, ResolvedClass } from '../../capacity/instance-type.ts';
import { revisionOf, type Revision } from '../../capacity/revision.ts';
import { digest } from '../../model/digest.ts';
import { Misconfiguration } from '../provider.ts';
import { ec2BootParts, ec2MachineParts } from '../written-parts.ts';
import { blueprintsOf, type InstanceBlueprint } from './blueprints.ts';
import type { TypeCandidate } from './candidates.ts';
import { imagesFor, type NodeImage } from './images.ts';
import { instanceTypeOf } from './instance-type.ts';
import type { ClassSettings, Ec2Settings } from './settings.ts';

/** Subnets and reservations do not count, since adding one says nothing against a running node. */
function bootParts({ spec, template, userData }: Ec2Settings): Record<string, unknown> {
  return { 'launch template version': template?.ref, ...ec2BootParts(spec, userData) };
}

function classRevision(settings: Ec2Settings): Revision {
  return revisionOf({
    ...bootParts(settings),
    'security groups': settings.groups,
    'security groups of additional interfaces': settings.additional.map(({ groups }) => groups),
    'placement group': settings.placementGroup?.GroupName,
    ...ec2MachineParts(settings.spec),
  });
}

/**
 * The part `image` follows the newest image even if it is deprecated, as stored claims expect. That an older one is
 * used in its place is a part of its own.
 */
function withImageParts(
  settings: Ec2Settings,
  blueprint: InstanceBlueprint,
  type: InstanceType,
): InstanceType {
  const [newest] = imagesFor(settings.images, blueprint.hardware);
  const standIn = newest?.ImageId === blueprint.image?.ImageId ? undefined : blueprint.image?.ImageId;
  return {
    ...type,
    revision: { ...type.revision, ...revisionOf({ image: newest?.ImageId, 'undeprecated image': standIn }) },
  };
}

function statusOf(settings: Ec2Settings, images: readonly NodeImage[]): Ec2Status {
  const { subnets, groups, reservations, profile, template } = settings;
  const inTemplate = template?.data.IamInstanceProfile;
  const status = {
    amis: images.map(({ ImageId = '', Name, Architecture, deprecated }) => ({
      id: ImageId,
      name: Name,
      architecture: Architecture,
      deprecated: deprecated || undefined,
    })),
    subnets: subnets.map(({ id, zone, zoneId }) => ({ id, zone, zoneID: zoneId })),
    securityGroups: groups.map((id) => ({ id })),
    capacityReservations: reservations.map(
      ({ CapacityReservationId = '', InstanceType, AvailabilityZone, EndDate }) => ({
        id: CapacityReservationId,
        instanceType: InstanceType,
        availabilityZone: AvailabilityZone,
        endTime: EndDate?.toISOString(),
      }),
    ),
    instanceProfile: profile ?? inTemplate?.Name ?? inTemplate?.Arn,
    launchTemplate: template && { id: template.ref.LaunchTemplateId ?? '', version: template.ref.Version },
  };
  // It is compared with what the API server stores, which has no undefined fields.
  return ec2Status.parse(JSON.parse(JSON.stringify(status)));
}

/** Nodes that joined through one API server's address are replaced once there is a lasting endpoint. */
export function addressRevision({ spec, cluster }: ClassSettings): Revision {
  return revisionOf({ 'API server address': bootstrapOf(spec) !== 'None' && cluster.isOneServer === true });
}

export interface ResolvedEc2Class {
  readonly settings: Ec2Settings;
  readonly blueprints: readonly InstanceBlueprint[];
  readonly resolvedClass: ResolvedClass;
}

export function resolveEc2Class(
  settings: Ec2Settings,
  candidates: readonly TypeCandidate[],
  region: string,
): ResolvedEc2Class {
  const results = candidates.map((candidate) => blueprintsOf(settings, candidate));
  const blueprints = results.flatMap((result) => (Array.isArray(result) ? result : []));
  const exclusions = results.flatMap((result) => (Array.isArray(result) ? [] : [result]));
  if (blueprints.length === 0) {
    const [nearest] = exclusions.toSorted((a, b) => b.stage - a.stage);
    const example = nearest ? `: for one, ${nearest.reason}` : '';
    throw new Misconfiguration(nearest?.field ?? 'spec', `no instance type can be launched${example}`);
  }
  const images = new Map(blueprints.map(({ image }) => [image?.ImageId, image]));
  const resolvedClass = {
    instanceTypes: blueprints.map((blueprint) =>
      withImageParts(settings, blueprint, instanceTypeOf(settings, blueprint, region)),
    ),
    bootProfile: `ec2/${digest([[...images.keys()], revisionOf(bootParts(settings))])}`,
    revision: classRevision(settings),
    status: statusOf(
      settings,
      [...images.values()].flatMap((image) => image ?? []),
    ),
    leftOut: Object.fromEntries(
      exclusions.map((each) => [each.instanceType, `${each.field}: ${each.reason}`]),
    ),
  };
  return { settings, blueprints, resolvedClass };
}
