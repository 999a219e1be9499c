import type { NodePool } from '../api/node-pool.ts';
import { compareText } from '../model/digest.ts';
import { whereFrom } from '../model/foreign-keys.ts';
import { getOrInsert, pushTo } from '../model/grouped.ts';
import { canonicalKey, Label, labelValue, WELL_KNOWN_LABELS, type Labels } from '../model/labels.ts';
import type { Resources } from '../model/resources.ts';
import {
  describeRequirement,
  fromExpressions,
  fromLabels,
  matches,
  satisfies,
  type Requirement,
  type Selector,
} from '../model/selector.ts';
import { anchorsFor } from '../model/twin-labels.ts';
import type { ImagesByArch } from './cached-images.ts';
import type { InstanceType, Offering, ResolvedClass } from './instance-type.ts';
import { alikeChoices, choiceSuffix } from './label-choices.ts';
import { learningKey, type LearnedCapacity } from './learned.ts';
import { lastingTaints, underFixedBoot, whyNotInPool } from './node-group.ts';
import type { NodeShape } from './node-shape.ts';
import { asksFor, optInsOf, type OptIn } from './opt-in.ts';
import { withCanonicalKeys, type Overlay } from './overlay.ts';
import { overlayEffects, type OverlayEffects } from './overlay-effects.ts';
import { predictDevices, type DevicePromise, type LearnedDevices } from './predicted-devices.ts';
import { guessedTariff, standInPrice, tariff, withDisks } from './prices.ts';
import { shapeResources } from './shape-resources.ts';

export interface PoolShapes {
  readonly shapes: readonly NodeShape[];
  /** Types that the pool allows but that cannot work. */
  readonly excluded: readonly { readonly instanceType: string; readonly reason: string }[];
  /** Why there are no shapes, when there are none. */
  readonly problem?: string;
}

const MOST_LABEL_CHOICES = 64;

// A pool's template label may not contradict what the machine is, so these narrow the offerings instead.
const isMachineLabel = (key: string): boolean => WELL_KNOWN_LABELS.includes(canonicalKey(key));

/** Names the class that stands for the built-in catalog of EC2's types. No real object can have this name. */
export const BUILTIN_CLASS_NAME = '(built-in)';

/** What a pool itself asks of its nodes' labels, under the keys that it uses. */
export function writtenRequirements({ spec: { template } }: NodePool): Selector {
  const implied = fromLabels(template.metadata.labels).filter(({ key }) => isMachineLabel(key));
  return [...fromExpressions(template.spec.requirements), ...implied];
}

/** What a pool asks of its nodes' labels, under Updraft's keys and with its defaults. */
export function requirementsOf(pool: NodePool): Selector {
  const own = withCanonicalKeys(writtenRequirements(pool));
  if (own.some(({ key }) => key === Label.capacityType)) return own;
  return [...own, { key: Label.capacityType, operator: 'NotIn', values: ['spot'] }];
}

const poolAnchors = new WeakMap<NodePool, ReturnType<typeof anchorsFor>>();

/** The twins that stand for all those of their domains on the pool's nodes, given the nodes' other labels. */
export function anchorLabels(pool: NodePool, labels: Labels): Labels {
  const { kind, name } = pool.spec.template.spec.nodeClassRef;
  const anchors =
    poolAnchors.get(pool) ??
    anchorsFor(
      name === BUILTIN_CLASS_NAME ? 'EC2NodeClass' : kind,
      writtenRequirements(pool).map(({ key }) => key),
    );
  poolAnchors.set(pool, anchors);
  const values: Record<string, string> = {};
  for (const [anchor, source] of anchors) if (labels[source] !== undefined) values[anchor] = labels[source];
  return values;
}

/** The labels of a type's nodes before overlays. `atOffering` fills in the two that are blank. */
function typeLabels(pool: NodePool, type: InstanceType, chosen: Labels): Labels {
  const template = pool.spec.template.metadata.labels;
  const labels: Record<string, string> = { ...template, ...type.labels, ...chosen };
  for (const key in template) if (!isMachineLabel(key)) labels[key] = template[key] ?? '';
  const own = {
    ...labels,
    [Label.instanceType]: type.name,
    [Label.zone]: '',
    [Label.capacityType]: '',
    [Label.nodePool]: pool.metadata.name,
    [Label.managed]: 'true',
  };
  return Object.assign(own, anchorLabels(pool, own));
}

function atOffering(ofType: Labels, { zone, capacityType, labels: own }: Offering): Labels {
  const labels = { ...ofType, ...own };
  // Where the cloud chooses the zone, no pod may count on one.
  if (zone === '') delete labels[Label.zone];
  else labels[Label.zone] = zone;
  labels[Label.capacityType] = capacityType;
  return labels;
}

/** Whether the overlay selects any machine that the pool could launch, whichever values its pods choose. */
function reaches(
  { selector }: Overlay,
  pool: NodePool,
  types: readonly InstanceType[],
  open: Selector,
): boolean {
  const isOpen = (key: string): boolean => open.some((each) => each.key === key);
  const isChoosable = (requirement: Requirement): boolean =>
    open.some(
      ({ key, values }) =>
        key === requirement.key && values.some((value) => satisfies(requirement, { [key]: value })),
    );
  const fixed = [
    ...withCanonicalKeys(selector).filter((each) => !isOpen(each.key) || !isChoosable(each)),
    ...requirementsOf(pool).filter(({ key }) => isMachineLabel(key) && key !== Label.zone),
  ];
  return types.some((type) => {
    const labels = typeLabels(pool, type, {});
    return type.offerings.some((offering) => matches(fixed, atOffering(labels, offering)));
  });
}

/**
 * Lists every combination of values for the labels that the pool lists and nothing else sets. It returns undefined
 * if there are too many.
 */
function labelChoices(
  pool: NodePool,
  types: readonly InstanceType[],
  overlays: readonly Overlay[],
): Labels[] | undefined {
  const requirements = requirementsOf(pool);
  const unset = requirements.filter(
    ({ key, operator }) =>
      operator === 'In' &&
      !isMachineLabel(key) &&
      !Object.hasOwn(pool.spec.template.metadata.labels, key) &&
      !types.some(({ labels }) => Object.hasOwn(labels, key)),
  );
  const open = new Map(
    unset
      .filter(
        ({ key }) => !overlays.some((each) => each.labels.has(key) && reaches(each, pool, types, unset)),
      )
      .map(({ key, values }) => [key, values]),
  );
  if ([...open.values()].reduce((total, { length }) => total * length, 1) > MOST_LABEL_CHOICES)
    return undefined;
  return [...open].reduce<Labels[]>(
    (choices, [key, values]) =>
      choices.flatMap((chosen) => values.toSorted(compareText).map((value) => ({ ...chosen, [key]: value }))),
    [{}],
  );
}

const NO_LABELS: Labels = {};
const NO_OPT_INS: readonly OptIn[] = [];

function overlaid(before: Labels, effects: OverlayEffects): Pick<NodeShape, 'labels' | 'overlaidLabels'> {
  if (effects.labels.size === 0) return { labels: before, overlaidLabels: NO_LABELS };
  const set = [...effects.labels];
  return {
    labels: { ...before, ...Object.fromEntries(set.map(([key, { value }]) => [key, value])) },
    overlaidLabels: Object.fromEntries(set.map(([key]) => [key, labelValue(before, key) ?? ''])),
  };
}

interface TypeNames {
  readonly bootProfile: string;
  readonly key: string;
  readonly offerings: readonly { readonly offering: Offering; readonly offeringId: string }[];
}

const typeNames = new WeakMap<InstanceType, TypeNames>();

/** A type's learning key and offering ids, which all the pools of its node class share. */
function namesOf(type: InstanceType, bootProfile: string): TypeNames {
  const known = typeNames.get(type);
  if (known?.bootProfile === bootProfile) return known;
  const offerings = type.offerings.map((offering) => ({
    offering,
    offeringId: [
      type.name,
      type.variant,
      offering.zone,
      offering.capacityType,
      offering.labels?.[Label.reservationId],
    ]
      .filter(Boolean)
      .join('/'),
  }));
  const names = { bootProfile, key: learningKey(bootProfile, type), offerings };
  typeNames.set(type, names);
  return names;
}

/** The one capacity calculation: every node that a pool could launch. It changes none of its inputs. */
export function poolShapes(
  pool: NodePool,
  { instanceTypes, bootProfile, startupTaints: classTaints = [], leftOut = {}, fixedBoot }: ResolvedClass,
  overlays: readonly Overlay[],
  learned: LearnedCapacity = new Map(),
  imagesOf?: ImagesByArch,
  learnedDevices?: LearnedDevices,
): PoolShapes {
  const { spec } = pool.spec.template;
  const requirements = requirementsOf(pool);
  const choices = labelChoices(pool, instanceTypes, overlays);
  if (!choices) {
    const problem = `its own labels allow over ${MOST_LABEL_CHOICES} combinations; split it into several pools`;
    return { shapes: [], excluded: [], problem };
  }

  const startupTaints = [...spec.startupTaints, ...classTaints];
  const effectsOf = overlayEffects(overlays);
  const groups = alikeChoices(choices, [...requirements, ...overlays.flatMap(({ selector }) => selector)]);
  const shapes: (Omit<NodeShape, 'optIns'> & { optIns: readonly OptIn[] })[] = [];
  const excluded = new Map<string, string>();
  let mostMet = -1;
  for (const type of instanceTypes) {
    const { key, offerings } = namesOf(type, bootProfile);
    const variants = groups.map((group) => {
      const [chosen = {}] = group;
      return { group, ofType: typeLabels(pool, type, chosen), suffix: choiceSuffix(chosen) };
    });
    const whyFixed = type.group ? `group ${type.group.name} has its own boot data` : fixedBoot;
    const fixedEffects = new Map<OverlayEffects, OverlayEffects>();
    const mismatch = whyNotInPool(pool, type);
    const taints = type.group ? lastingTaints(type.group, startupTaints) : spec.taints;
    const cachedImages = imagesOf?.(type.labels[Label.arch] ?? '');
    const shared = new Map<OverlayEffects, ReturnType<typeof shapeResources>>();
    const promises = new Map<OverlayEffects, DevicePromise>();
    const mayHaveDevices = Boolean(type.devices || type.capacity['nvidia.com/gpu'] || learnedDevices?.size);
    const standIn = type.offerings.some(({ priceUnknown }) => priceUnknown)
      ? standInPrice(type, instanceTypes)
      : 0;
    for (const { offering, offeringId } of offerings) {
      for (const { group, ofType, suffix } of variants) {
        const before = atOffering(ofType, offering);
        if (offering.askedForBy && !asksFor(requirements, offering.askedForBy, before)) continue;
        const asked = effectsOf(before);
        const effects = whyFixed
          ? getOrInsert(fixedEffects, asked, () => underFixedBoot(asked, type, whyFixed))
          : asked;
        const { labels, overlaidLabels } = overlaid(before, effects);
        const unmet = requirements.findIndex((requirement) => !satisfies(requirement, labels));
        mostMet = Math.max(mostMet, unmet);
        if (unmet >= 0) continue;

        const resources = mismatch
          ? { excluded: mismatch }
          : (shared.get(effects) ?? shapeResources(type, effects, learned.get(key)));
        shared.set(effects, resources);
        if ('excluded' in resources) {
          excluded.set(type.group?.name ?? type.name, resources.excluded);
          continue;
        }
        const { zone, capacityType, priceUnknown, available } = offering;
        const price = priceUnknown ? standIn : offering.price;
        const charged: ReturnType<typeof guessedTariff> = withDisks(
          (priceUnknown ? guessedTariff : tariff)(price, capacityType, effects),
          type.diskPrice,
        );
        // The fields are written out, because a spread would make each of these many objects slower and larger.
        const shape: (typeof shapes)[number] = {
          id: offeringId + suffix,
          offeringId,
          choices: group,
          optIns: NO_OPT_INS,
          pool: pool.metadata.name,
          instanceType: type.name,
          variant: type.variant,
          zone,
          capacityType,
          listPrice: price,
          diskPrice: type.diskPrice,
          available,
          price: charged.price,
          rates: charged.rates,
          labels,
          overlaidLabels,
          taints,
          startupTaints,
          learningKey: key,
          attachLimits: type.attachLimits,
          cachedImages,
          effects,
          capacity: resources.capacity,
          allocatable: resources.allocatable,
          reserved: resources.reserved,
          advertised: resources.advertised,
          learned: resources.learned,
          ...(resources.estimate && { estimate: resources.estimate }),
        };
        if (mayHaveDevices || effects.devices.size > 0) {
          const predict = (): DevicePromise =>
            predictDevices(shape.pool, type, { learningKey: key, effects }, learnedDevices);
          Object.assign(shape, getOrInsert(promises, effects, predict));
        }
        shapes.push(charged.priceUnknown ? { ...shape, priceUnknown: true } : shape);
      }
    }
  }

  // A shape's opt-ins depend only on its type and overlays, so they are worked out once for each such combination.
  const kinds = new Map<Resources, typeof shapes>();
  for (const shape of shapes) pushTo(kinds, shape.allocatable, shape);
  const alike = [...kinds.values()];
  const optIns = optInsOf(
    alike.map(([first]) => first?.labels ?? {}),
    requirements,
  );
  alike.forEach((kind, at) => kind.forEach((shape) => (shape.optIns = optIns[at] ?? [])));
  const result = {
    shapes,
    excluded: [...excluded].map(([instanceType, reason]) => ({ instanceType, reason })),
  };
  return shapes.length > 0
    ? result
    : { ...result, problem: whyEmpty(result, requirements[mostMet], leftOut, instanceTypes) };
}

function whyEmpty(
  { excluded }: PoolShapes,
  lastUnmet: Selector[number] | undefined,
  leftOut: Readonly<Record<string, string>>,
  types: readonly InstanceType[],
): string {
  const [example] = excluded;
  if (example) return `every type it allows is excluded; for ${example.instanceType}, ${example.reason}`;
  if (!lastUnmet) return 'its node class offers no instance type';
  const named = Object.entries(leftOut).find(
    ([name]) => lastUnmet.key === Label.instanceType && satisfies(lastUnmet, { [Label.instanceType]: name }),
  );
  if (named) return `its node class rules out a type that it asks for; ${named[1]}`;
  const isOffered = types.some(({ offerings }) => offerings.some(({ labels }) => labels?.[lastUnmet.key]));
  const hint = !isOffered && whereFrom(lastUnmet.key);
  return `no offering meets its requirements; the nearest fails ${describeRequirement(lastUnmet)}${hint ? `. ${hint}` : ''}`;
}
