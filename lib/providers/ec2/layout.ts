import type { Ec2Spec } from '../../api/ec2-node-class.ts';
import type { InterfaceSlot } from '../../api/ec2-node-class-fields.ts';
import type { Hardware } from './hardware.ts';
import type { Ec2Settings } from './settings.ts';
import { hasOuterGroups, isPrimary, type NetworkInterface } from './template.ts';

/** One interface of a machine, before it has a subnet. */
export interface Attachment {
  readonly spec: NetworkInterface;
  /** Its place in `additionalNetworkInterfaces`, if it is from there. */
  readonly additional?: number;
}

/** The primary interface comes first. */
export type InterfaceLayout = readonly Attachment[];

const cardOf = ({ spec }: Attachment): number => spec.NetworkCardIndex ?? 0;
const deviceOf = ({ spec }: Attachment): number => spec.DeviceIndex ?? 0;

export const isEfa = ({ spec }: Attachment): boolean => spec.InterfaceType?.startsWith('efa') ?? false;
export const onCard = (layout: InterfaceLayout, card: number): InterfaceLayout =>
  layout.filter((each) => cardOf(each) === card);

function explicitSlots({ efa }: Ec2Spec, { name }: Hardware): readonly InterfaceSlot[] | undefined {
  return efa.layouts.find(({ instanceTypes }) => instanceTypes.includes(name))?.interfaces;
}

/** On p6e-gb200, each GPU has four cards that share 400 Gbit/s. AWS advises one EFA for each GPU, on its first card. */
const GB200_CARDS = [1, 5, 9, 13];

/** A device index counts within its card, so it stays 1 however many cards there are, unless the card takes only one. */
function usualSlots({ efa }: Ec2Spec, { name, efaCards, cards, cardTypes }: Hardware): InterfaceSlot[] {
  if (name.startsWith('p6e-gb200.'))
    return GB200_CARDS.map((networkCardIndex) => ({
      networkCardIndex,
      deviceIndex: 0,
      interfaceType: 'efa-only',
    }));
  return efaCards.map((card) => {
    const wanted = card === 0 ? 'efa' : efa.interfaceType;
    const other = wanted === 'efa' ? 'efa-only' : 'efa';
    const takes = cardTypes?.[card];
    const interfaceType = takes?.includes(other) && !takes.includes(wanted) ? other : wanted;
    // Device 0 of the first card is the primary interface, which needs an address.
    const isSecond =
      card === 0 ? interfaceType === 'efa-only' : interfaceType === 'efa' && cards?.[card] !== 1;
    return { networkCardIndex: card, deviceIndex: isSecond ? 1 : 0, interfaceType };
  });
}

/** The template's interfaces, the EFAs on cards where it has none, and then the class's additional ones. */
export function layoutOf(
  { spec, template }: Ec2Settings,
  hardware: Hardware,
  withEfa: boolean,
): InterfaceLayout {
  const given = template?.data.NetworkInterfaces ?? [];
  const primary = { ...given.find(isPrimary), DeviceIndex: 0 };
  const layout: Attachment[] = [primary, ...given.filter((each) => !isPrimary(each))].map((each) => ({
    spec: each,
  }));

  const slots =
    spec.networkInterfaces ?? (withEfa ? (explicitSlots(spec, hardware) ?? usualSlots(spec, hardware)) : []);
  const settledCards = new Set(layout.filter(isEfa).map(cardOf));
  for (const { networkCardIndex: card, deviceIndex: device, interfaceType } of slots) {
    if (settledCards.has(card)) continue;
    const at = layout.findIndex((each) => cardOf(each) === card && deviceOf(each) === device);
    const place = { NetworkCardIndex: card, DeviceIndex: device, InterfaceType: interfaceType };
    if (at < 0) layout.push({ spec: place });
    else layout[at] = { spec: { ...layout[at]?.spec, ...place } };
  }

  for (const additional of spec.additionalNetworkInterfaces.keys()) {
    const DeviceIndex = Math.max(...onCard(layout, 0).map(deviceOf)) + 1;
    layout.push({ spec: { DeviceIndex }, additional });
  }
  return layout;
}

/** Whether the request must describe its interfaces, or can do with a subnet and groups. */
export function needsInterfaces({ spec, template }: Ec2Settings, layout: InterfaceLayout): boolean {
  return (
    layout.length > 1 ||
    layout.some(isEfa) ||
    Boolean(
      template?.data.NetworkInterfaces?.length || template?.data.SecurityGroups?.length || spec.ipPrefixCount,
    ) ||
    spec.associatePublicIPAddress !== undefined ||
    spec.connectionTracking !== undefined
  );
}

/** Whether the launch needs a copy of the class's template, without its security groups. */
export function needsDerivedTemplate(settings: Ec2Settings, layout: InterfaceLayout): boolean {
  return hasOuterGroups(settings.template) && needsInterfaces(settings, layout);
}

/** Why EC2 would refuse this layout on this type. */
export function layoutProblem(
  { spec, live }: Ec2Settings,
  hardware: Hardware,
  layout: InterfaceLayout,
): string | undefined {
  const isPublic = spec.associatePublicIPAddress ?? layout[0]?.spec.AssociatePublicIpAddress;
  if (isPublic && layout.length > 1)
    return `needs ${layout.length} interfaces, which rules out a public address`;
  // An explicit layout is there because Updraft's knowledge of the type is wrong.
  if (explicitSlots(spec, hardware)) return undefined;
  const strayEfa = layout.find((each) => isEfa(each) && !hardware.efaCards.includes(cardOf(each)));
  if (strayEfa) return `has no EFA on card ${cardOf(strayEfa)}`;
  for (const card of new Set(layout.map(cardOf))) {
    const most = hardware.cards?.[card] ?? (live && hardware.cards ? 0 : Infinity);
    const needed = Math.max(...onCard(layout, card).map(deviceOf)) + 1;
    if (needed > most) return `takes ${most} interfaces on card ${card}, but needs ${needed}`;
  }
  return undefined;
}
