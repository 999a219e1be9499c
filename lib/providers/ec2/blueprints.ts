import type { Offering } from '../../capacity/instance-type.ts';
import type { TypeCandidate } from './candidates.ts';
import { imageFor, type NodeImage } from './images.ts';
import { isEfa, layoutOf, layoutProblem, type InterfaceLayout } from './layout.ts';
import { offeringsOf } from './offerings.ts';
import type { Ec2Settings } from './settings.ts';
import { cpuPlan, maxPods, type CpuPlan } from './sizing.ts';
import { hasOuterGroups } from './template.ts';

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
  const { spec, images, placementGroup, template } = settings;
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
  if (typeof usual === 'string') return excluded(4, 'additionalNetworkInterfaces', usual);
  if (spec.efa.mode !== 'OnRequest' || hasOuterGroups(template)) return [usual];
  const withEfa = drawn(layoutOf(settings, hardware, true), 'efa');
  return typeof withEfa !== 'string' && efasIn(withEfa.layout) > efasIn(usual.layout)
    ? [usual, withEfa]
    : [usual];
}
