import type { NodeRecord } from '../model/node-record.ts';
import { formatAmount } from '../model/quantity.ts';
import { CORE_RESOURCES, isExtended, type Resources } from '../model/resources.ts';
import { describeTaint, isCordon, isHoldTaint, sameTaint, type Taint } from '../model/taints.ts';
import type { ClaimRecord } from './claim-record.ts';
import type { PromisedNode } from './node-shape.ts';
import type { HostDevices } from './node-view.ts';
import type { OverlayEffects } from './overlay-effects.ts';
import { countOfDriver } from './predicted-devices.ts';
import { NO_RESERVATIONS, type Reservations } from './reservations.ts';
import { deviceCount } from './shape-resources.ts';

/** The first thing that keeps a claim's node from being what was promised. */
export interface Unreadiness {
  readonly reason: 'NotLaunched' | 'NotRegistered' | 'NotReady' | 'Tainted' | 'ResourceMissing';
  readonly message: string;
  /** The resource that is missing, or the `driverScope` of a DRA driver. */
  readonly resource?: string;
}

const DRIVER_PREFIX = 'driver:';

/** How a claim's `awaited` and a pool's breakers name a DRA driver. No resource's name has a colon. */
export const driverScope = (driver: string): string => DRIVER_PREFIX + driver;

const driverOf = (scope: string): string | undefined =>
  scope.startsWith(DRIVER_PREFIX) ? scope.slice(DRIVER_PREFIX.length) : undefined;

/** Whether the shape is to have this resource, or devices of this `driverScope`. */
export function promises(shape: PromisedNode, scope: string): boolean {
  const driver = driverOf(scope);
  return Boolean(driver ? countOfDriver(shape.deviceGroups, driver) : shape.capacity[scope]);
}

/**
 * Lists the devices that a node must report before it is initialized, which are only those that its pods ask for.
 * Otherwise a GPU node without the EFA plugin, which none of its pods needs, would be replaced for ever.
 */
export function awaitedResources(shape: PromisedNode, requests: Resources): string[] {
  return Object.keys(requests).filter((name) => !CORE_RESOURCES.includes(name) && shape.capacity[name]);
}

/**
 * Returns how much of a resource the node should report. If an overlay's count has been lowered since the plan, the
 * lower count applies.
 */
function expectedAmount(name: string, { shape }: ClaimRecord, effects: OverlayEffects | undefined): number {
  const planned = shape.allocatable[name] ?? 0;
  return isExtended(name) && effects?.capacity.has(name)
    ? Math.min(planned, deviceCount(effects, name))
    : planned;
}

/**
 * Whether a taint keeps the node from being initialized. A taint that the pool does not list counts as a startup
 * taint while planned pods have yet to bind.
 */
function isInTheWay(taint: Taint, { shape }: ClaimRecord, reservations: Reservations): boolean {
  if (shape.startupTaints.some((each) => sameTaint(each, taint))) return true;
  if (taint.effect === 'PreferNoSchedule' || reservations.freeSlots.size === 0) return false;
  return !isCordon(taint) && !isHoldTaint(taint) && !shape.taints.some((each) => sameTaint(each, taint));
}

export function whyNotReady(
  claim: ClaimRecord,
  host:
    | {
        readonly node: NodeRecord;
        readonly reservations?: Reservations;
        readonly effects?: OverlayEffects;
        readonly devices?: HostDevices;
      }
    | undefined,
): Unreadiness | undefined {
  const { node, reservations = NO_RESERVATIONS, effects, devices } = host ?? {};
  if (!claim.providerId) return { reason: 'NotLaunched', message: 'the machine is not launched yet' };
  if (!node || !claim.registered) {
    const hint = node ? '' : " (if its join failed, the machine's boot log says why)";
    return { reason: 'NotRegistered', message: `no Node has registered${hint}` };
  }
  if (!node.ready) return { reason: 'NotReady', message: `node ${node.name} is not Ready` };
  const taint = node.taints.find((each) => isInTheWay(each, claim, reservations));
  if (taint) return { reason: 'Tainted', message: `node ${node.name} has the taint ${describeTaint(taint)}` };

  // A device plugin registers after the node turns Ready, so absent and zero both mean "not yet".
  for (const name of claim.awaited) {
    const driver = driverOf(name);
    if (driver) {
      // A complete pool is final, whatever it holds. The pods that it does not suit are planned again.
      if (!promises(claim.shape, name) || devices?.published.some((each) => each.driver === driver)) continue;
      const message = `DRA driver ${driver} has not published the ResourceSlices of node ${node.name}`;
      return { reason: 'ResourceMissing', resource: name, message };
    }
    if (devices?.served[name]) continue;
    const [reported, promised] = [node.allocatable[name] ?? 0, expectedAmount(name, claim, effects)];
    if (reported >= promised) continue;
    const counts = `${formatAmount(name, reported)} of ${formatAmount(name, promised)}`;
    return {
      reason: 'ResourceMissing',
      resource: name,
      message: `node ${node.name} reports ${counts} ${name}`,
    };
  }
  return undefined;
}
