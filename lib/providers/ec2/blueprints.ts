import { bootstrapOf } from '../../api/ec2-node-class.ts';
import type { Offering } from '../../capacity/instance-type.ts';
import type { TypeCandidate } from './candidates.ts';
import { imageFor, type NodeImage } from './images.ts';
import { isEfa, layoutOf, layoutProblem, needsDerivedTemplate, type InterfaceLayout } from './layout.ts';
import { offeringsOf } from './offerings.ts';
import type { Ec2Settings } from './settings.ts';
import { cpuPlan, maxPods, type CpuPlan } from './sizing.ts';

/** One way to launch one type. Both the plan and the request are made from it, so they cannot differ. */
export interface InstanceBlueprint extends TypeCandidate {
  readonly variant?: string;
  readonly image?: NodeImage;
  readonly cpu: CpuPlan;
  readonly layout: InterfaceLayout;
  readonly pods: number;
  readonly offerings: readonly Offering[];
}

/** Why a class cannot launch a type. `stage` grows with each check that was passed. */
export interface TypeExclusion {
  readonly instanceType: string;
  readonly stage: number;
  readonly field: string;
  readonly reason: string;
}

const efasIn = (layout: InterfaceLayout): number => layout.filter(isEfa).length;

/** Under `OnRequest`, a type with EFAs has a second blueprint. */
export function blueprintsOf(
  settings: Ec2Settings,
  candidate: TypeCandidate,
): InstanceBlueprint[] | TypeExclusion {
  const { spec, images, placementGroup, cannotDerive } = settings;
  const { hardware, entry } = candidate;
  const excluded = (stage: number, field: string, why: string): TypeExclusion => ({
    instanceType: hardware.name,
    stage,
    field: `spec.${field}`,
    reason: `${hardware.name} ${why}`,
  });

  const offerings = offeringsOf(settings, candidate);
  if (offerings.length === 0) {
    return excluded(0, 'subnetSelectorTerms', 'is not offered in a zone where every interface has a subnet');
  }
  const image = imageFor(images, hardware);
  if (!image && images.length > 0)
    return excluded(1, 'amiSelectorTerms', `has no image for ${hardware.arch}`);
  // The Graviton of a1 lacks ARMv8.2, which AL2023 is built for.
  if (bootstrapOf(spec) === 'AL2023' && hardware.name.startsWith('a1.'))
    return excluded(1, 'amiSelectorTerms', 'cannot run AL2023');
  const forNitro = (['ipPrefixCount', 'connectionTracking'] as const).find((field) => spec[field]);
  if (forNitro && hardware.nitro === false) return excluded(2, forNitro, 'is not a Nitro type');
  // On IPv6 the VPC CNI gives each node a prefix, which only Nitro types can have.
  if (settings.ipFamily === 'ipv6' && (hardware.nitro === false || hardware.ipv6 === false))
    return excluded(2, 'subnetSelectorTerms', 'cannot be a node of an IPv6 cluster');
  const strategy = placementGroup?.Strategy;
  if (strategy && hardware.placementStrategies?.includes(strategy) === false) {
    return excluded(2, 'placementGroupSelector', `cannot join a ${strategy} placement group`);
  }
  const cpu = cpuPlan(settings, hardware);
  if (typeof cpu === 'string') return excluded(3, 'cpuOptions', cpu);

  const drawn = (layout: InterfaceLayout, variant?: string): InstanceBlueprint | string => {
    const pods = maxPods(spec, hardware, layout, cpu.cpus, entry);
    const problem = layoutProblem(settings, hardware, layout);
    if (problem) return problem;
    return pods > 0
      ? { ...candidate, offerings, variant, image, cpu, layout, pods }
      : 'has no interface left for pods';
  };
  const usual = drawn(layoutOf(settings, hardware, spec.efa.mode === 'Always'));
  if (typeof usual === 'string')
    return excluded(4, spec.networkInterfaces ? 'networkInterfaces' : 'additionalNetworkInterfaces', usual);
  if (cannotDerive && needsDerivedTemplate(settings, usual.layout))
    return excluded(5, 'launchTemplate', `needs interfaces, but ${cannotDerive}`);
  if (spec.efa.mode !== 'OnRequest' || cannotDerive) return [usual];
  const withEfa = drawn(layoutOf(settings, hardware, true), 'efa');
  return typeof withEfa !== 'string' && efasIn(withEfa.layout) > efasIn(usual.layout)
    ? [usual, withEfa]
    : [usual];
}
