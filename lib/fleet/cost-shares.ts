// Who bears a node's price. `status`, `status --by` and the counters of dollars all split it in this one way.
import { isLeaving } from '../capacity/claim-record.ts';
import { shareOfNode } from '../capacity/prices.ts';
import type { PodRecord } from '../model/pod-record.ts';
import { sum, type Resources } from '../model/resources.ts';
import type { Fleet } from './fleet.ts';
import type { Host } from './host.ts';

/** Fractions of one node's price, which add up to 1. */
export interface NodeShares<Owner> {
  readonly owners: readonly (readonly [Owner, number])[];
  readonly balloon: number;
  readonly booting: number;
  readonly idle: number;
}

const ALL_BOOTING = { owners: [], balloon: 0, booting: 1, idle: 0 };
const ALL_IDLE = { owners: [], balloon: 0, booting: 0, idle: 1 };

/** Counts DRA devices under the name of their driver: all of the node, and those that some pods hold. */
function deviceUse(
  dra: Fleet['dra'],
  host: Host,
): { all: Resources; heldBy(pods: readonly PodRecord[]): Resources } {
  const devices = host.devices.published.map(({ id, driver }) => ({
    one: { [driver]: 1 },
    consumers: dra?.allocated.get(id)?.allocation?.consumers ?? [],
  }));
  return {
    all: sum(devices.map(({ one }) => one)),
    heldBy: (pods) =>
      sum(
        devices.flatMap(({ one, consumers }) =>
          pods.some(({ uid }) => consumers.includes(uid)) ? [one] : [],
        ),
      ),
  };
}

/**
 * The pods together bear their share of the node's scarcest resource, and divide it in proportion to the share that each
 * would bear alone. So if one pod takes half of the CPU and another takes the only GPU, nothing is idle, and they bear
 * one third and two thirds. Balloons bear what they add to that, and the rest is idle.
 */
export function sharesOfNode<Owner>(
  dra: Fleet['dra'],
  { claim, host }: { readonly claim: Host['claim']; readonly host: Host | undefined },
  ownerOf: (pod: PodRecord) => Owner,
): NodeShares<Owner> {
  if (claim && claim.initializedAt === undefined && !isLeaving(claim)) return ALL_BOOTING;
  if (!host) return ALL_IDLE;
  const devices = host.devices.published.length > 0 ? deviceUse(dra, host) : undefined;
  const room = devices ? { ...host.view.allocatable, ...devices.all } : host.view.allocatable;
  const shareOf = (requests: Resources, pods: readonly PodRecord[]): number =>
    shareOfNode(devices ? { ...requests, ...devices.heldBy(pods) } : requests, room);

  const working = host.pods.filter(({ balloonUid }) => !balloonUid);
  const taken = shareOf(host.used, host.pods);
  const hasBalloons = working.length < host.pods.length;
  const used = hasBalloons ? shareOf(sum(working.map(({ shape }) => shape.requests)), working) : taken;
  const weights = new Map<Owner, number>();
  let total = 0;
  for (const pod of working) {
    const [owner, weight] = [ownerOf(pod), shareOf(pod.shape.requests, [pod])];
    weights.set(owner, (weights.get(owner) ?? 0) + weight);
    total += weight;
  }
  const owners = [...weights].map(
    ([owner, weight]) => [owner, total > 0 ? (used * weight) / total : 0] as const,
  );
  return { owners, balloon: taken - used, booting: 0, idle: 1 - taken };
}
