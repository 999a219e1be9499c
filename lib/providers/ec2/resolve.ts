import { bootstrapOf } from '../../api/ec2-node-class.ts';
import type { ResolvedClass } from '../../capacity/instance-type.ts';
import { revisionOf, type Revision } from '../../capacity/revision.ts';
import { digest } from '../../model/digest.ts';
import { Misconfiguration } from '../provider.ts';
import { blueprintsOf, type InstanceBlueprint } from './blueprints.ts';
import type { TypeCandidate } from './candidates.ts';
import { instanceTypeOf } from './instance-type.ts';
import type { Ec2Settings } from './settings.ts';

/**
 * A Secret counts by its name alone: a join token is rotated often, and is of no more use to a node that
 * has joined. Subnets and reservations do not count, since adding one says nothing against a running node.
 */
function bootParts({ spec, template, userData }: Ec2Settings): Record<string, unknown> {
  return {
    'launch template version': template?.ref,
    bootstrap: bootstrapOf(spec),
    'user data': spec.userDataFrom?.secretKeyRef ?? userData,
    kubelet: spec.kubelet,
    'CPU options': spec.cpuOptions,
    'block devices': spec.blockDeviceMappings,
  };
}

function classRevision(settings: Ec2Settings): Revision {
  const { spec } = settings;
  return revisionOf({
    ...bootParts(settings),
    'security groups': settings.groups,
    'security groups of additional interfaces': settings.additional.map(({ groups }) => groups),
    'public address': spec.associatePublicIPAddress,
    'placement group': settings.placementGroup?.GroupName,
    'instance profile': spec.instanceProfile,
    'metadata options': spec.metadataOptions,
    tags: spec.tags,
  });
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
  const images = new Set(blueprints.map(({ image }) => image?.ImageId));
  const resolvedClass = {
    instanceTypes: blueprints.map((blueprint) => instanceTypeOf(settings, blueprint, region)),
    bootProfile: `ec2/${digest([[...images], revisionOf(bootParts(settings))])}`,
    revision: classRevision(settings),
    leftOut: Object.fromEntries(
      exclusions.map((each) => [each.instanceType, `${each.field}: ${each.reason}`]),
    ),
  };
  return { settings, blueprints, resolvedClass };
}
