import type { DeviceGroup } from '../api/device-fields.ts';
import type { Device } from '../model/devices.ts';
import type { CapacityType, Labels } from '../model/labels.ts';
import { formatPrice } from '../model/money.ts';
import type { Resources } from '../model/resources.ts';
import type { AttachLimits } from '../model/storage.ts';
import type { Taint } from '../model/taints.ts';
import type { OptIn } from './opt-in.ts';
import type { OverlayEffects } from './overlay-effects.ts';
import type { Tariff } from './prices.ts';

/** Describes the node that one offering of one pool becomes. A claim stores these fields. */
export interface PromisedNode {
  /** Unique within the pool, and the same after a restart. */
  readonly id: string;
  readonly instanceType: string;
  readonly variant?: string;
  /** The provider's zone. Pods see the zone label, which an overlay may redefine. */
  readonly zone: string;
  readonly capacityType: CapacityType;
  /** Dollars an hour, after overlays and with its disks. */
  readonly price: number;
  /** The part of `price` that is for its disks. */
  readonly diskPrice?: number;
  /** The machine's price before overlays, without its disks. It is unknown for an adopted machine that its pool does not offer. */
  readonly listPrice?: number;
  /** No price is known, so `price` and `listPrice` are stand-ins. */
  readonly priceUnknown?: boolean;
  readonly labels: Labels;
  /** The original value of each label that an overlay set. An empty value means that the label was absent. */
  readonly overlaidLabels: Labels;
  readonly taints: readonly Taint[];
  readonly startupTaints: readonly Taint[];
  readonly capacity: Resources;
  readonly allocatable: Resources;
  /** The type's own overhead. */
  readonly reserved: Resources;
  /** Resources that Updraft itself writes to the Node. */
  readonly advertised: readonly string[];
  readonly learningKey: string;
  readonly attachLimits?: AttachLimits;
  /** What DRA drivers will publish on it. */
  readonly deviceGroups?: readonly DeviceGroup[];
  /** A digest of what `deviceGroups` was before anything was learned. */
  readonly devicesBasis?: string;
}

/** A node that a pool could launch. Its `price` is that of a node which no commitment covers. */
export interface NodeShape extends PromisedNode, Tariff {
  readonly pool: string;
  /** Its `id` without the values of label choices. */
  readonly offeringId: string;
  /** The values that pods may pick for the pool's open labels. `labels` and `id` have the first. */
  readonly choices: readonly Labels[];
  /** The shape is bought only for pods that ask for each of these traits. */
  readonly optIns: readonly OptIn[];
  readonly listPrice: number;
  /** Whether CPU, memory and disk are what a node reported, not an estimate. */
  readonly learned: boolean;
  /** For a learned shape, the allocatable resources that the estimate would have given. */
  readonly estimate?: Resources;
  /** How many more machines its offering has, where that is limited. */
  readonly available?: number;
  /** The container images that it boots with, by normalized name. */
  readonly cachedImages?: ReadonlySet<string>;
  /** What its ResourceSlices will publish, one entry for each device. The offerings of a type share one list. */
  readonly devices?: readonly Device[] | undefined;
  /** Which overlay set what. */
  readonly effects: OverlayEffects;
}

/** `m6i.large (spot, us-east-1a, $0.04/h)` */
export function describeOffering({
  instanceType,
  capacityType,
  zone,
  price,
  priceUnknown,
}: PromisedNode): string {
  const cost = priceUnknown ? `price unknown, guessed at ${formatPrice(price)}` : formatPrice(price);
  return `${instanceType} (${capacityType}, ${zone || 'any zone'}, ${cost})`;
}
