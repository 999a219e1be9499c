import type { CapacityReservation } from '@aws-sdk/client-ec2';
import { LRUCache } from 'lru-cache';
import type { PromisedNode } from '../../capacity/node-shape.ts';
import { upTo } from '../../model/grouped.ts';
import { Label } from '../../model/labels.ts';
import { MINUTE, type Clock } from '../../runtime/clock.ts';
import type { Crowding, Unavailable } from '../provider.ts';
import type { Subnet } from './account.ts';
import type { InterfaceLayout } from './layout.ts';
import { takesLaunches } from './reservations.ts';
import { inZone, type Ec2Settings } from './settings.ts';

const FULL_FOR = 3 * MINUTE;
/** Free addresses and places are read this often. */
const RECOUNT = MINUTE;

export interface LaunchTarget {
  readonly kind: 'place';
  readonly subnet: string;
  /** For each of `additionalNetworkInterfaces`. */
  readonly additionalSubnets: readonly string[];
  readonly reservation?: CapacityReservation;
  readonly crowding?: Crowding | undefined;
}

/** Pods draw on the node's subnet, unless the cluster is IPv6 or custom networking gives them subnets of their own. */
function podAddresses({ spec, ipFamily }: Ec2Settings, pods: number): number {
  return ipFamily === 'ipv6' || spec.reservedENIs > 0 ? 0 : pods;
}

/** Chooses subnets and reservations by what EC2 last counted, less what has been handed out since. */
export class SubnetRoom {
  /** Keyed by the object that was read, so a new count starts afresh. */
  readonly #taken = new WeakMap<Subnet | CapacityReservation, number>();
  readonly #full: LRUCache<string, true>;

  readonly #clock: Clock;

  constructor(clock: Clock) {
    this.#clock = clock;
    this.#full = new LRUCache({ ...upTo(10_000), ttl: FULL_FOR, ttlResolution: 0, perf: clock });
  }

  /** EC2 refused this subnet or reservation, whatever its count says. */
  markFull(id: string): void {
    this.#full.set(id, true);
  }

  /** `pods` are those planned for the node. Only the machine's own addresses decide whether it can launch. */
  choose(
    settings: Ec2Settings,
    layout: InterfaceLayout,
    shape: PromisedNode,
    pods = 0,
  ): LaunchTarget | Unavailable {
    const { instanceType, zone, capacityType } = shape;
    const unavailable = (scope: Unavailable['scope'], message: string): Unavailable => ({
      kind: 'unavailable',
      scope,
      retryAfter: RECOUNT,
      message,
    });
    const noSubnet = (subnets: readonly Subnet[], need: number): Unavailable => {
      const ids = inZone(subnets, zone).map(({ id }) => id);
      // A type that needs fewer addresses may still fit.
      const scope = need > 1 ? { instanceType, zone } : { zone };
      return unavailable(
        scope,
        `no subnet in ${zone} has ${need} free ${need > 1 ? 'addresses' : 'address'} (${ids.join(', ')})`,
      );
    };

    const reservation = capacityType === 'reserved' ? this.#reservation(settings, shape) : undefined;
    if (capacityType === 'reserved' && !reservation && settings.live) {
      const id = shape.labels[Label.reservationId];
      return id
        ? unavailable({ reservation: id }, `reservation ${id} is full or is ending`)
        : unavailable(
            { instanceType, zone, capacityType },
            `no reservation of ${instanceType} in ${zone} has room`,
          );
    }
    const need = layout.filter(
      ({ spec, additional }) =>
        spec.InterfaceType !== 'efa-only' && !settings.additional[additional ?? -1]?.subnets.length,
    ).length;
    const own = this.#subnet(settings.subnets, zone, need);
    if (!own) return noSubnet(settings.subnets, need);
    const others: Subnet[] = [];
    for (const { subnets } of settings.additional) {
      const other = subnets.length > 0 ? this.#subnet(subnets, zone, 1) : own;
      if (!other) return noSubnet(subnets, 1);
      others.push(other);
    }
    const fixed = settings.fixedSubnets.find(({ id }) => this.#full.has(id));
    if (fixed) return noSubnet([fixed], 1);

    const withPods = need + podAddresses(settings, pods);
    const crowding = withPods > need ? this.#crowding(settings, own, withPods) : undefined;
    this.#take(own, withPods);
    for (const other of others) if (other !== own) this.#take(other, 1);
    if (reservation) this.#take(reservation, 1);
    return {
      kind: 'place',
      subnet: own.id,
      additionalSubnets: others.map(({ id }) => id),
      reservation,
      crowding,
    };
  }

  #crowding({ subnets }: Ec2Settings, chosen: Subnet, need: number): Crowding | undefined {
    const left = (subnet: Subnet): number => subnet.freeAddresses - (this.#taken.get(subnet) ?? 0);
    if (left(chosen) >= need) return undefined;
    const roomy = subnets.filter((subnet) => left(subnet) >= need && !this.#full.has(subnet.id));
    const roomierZones = [...new Set(roomy.flatMap(({ zone }) => zone ?? []))];
    const message = `the node and its pods need ${need} addresses, and ${chosen.id} has ${Math.max(0, left(chosen))} left`;
    return roomierZones.length > 0 ? { roomierZones, message } : undefined;
  }

  #take(from: Subnet | CapacityReservation, count: number): void {
    this.#taken.set(from, (this.#taken.get(from) ?? 0) + count);
  }

  /** What was handed out only spreads launches: some of them failed, so EC2 alone can say that it is full. */
  #roomiest<T extends Subnet | CapacityReservation>(
    all: readonly T[],
    counted: (each: T) => number,
  ): T | undefined {
    const left = (each: T): number => counted(each) - (this.#taken.get(each) ?? 0);
    return all.reduce<T | undefined>(
      (best, each) => (!best || left(each) > left(best) ? each : best),
      undefined,
    );
  }

  #subnet(subnets: readonly Subnet[], zone: string, need: number): Subnet | undefined {
    const open = inZone(subnets, zone).filter(
      ({ id, freeAddresses }) => freeAddresses >= need && !this.#full.has(id),
    );
    return this.#roomiest(open, ({ freeAddresses }) => freeAddresses);
  }

  #reservation(
    { reservations }: Ec2Settings,
    { instanceType, zone, labels }: PromisedNode,
  ): CapacityReservation | undefined {
    // A claim that names none takes any of its type and zone.
    const wanted = labels[Label.reservationId];
    const open = reservations
      .filter((each) => takesLaunches(each, this.#clock.now()))
      .filter(
        ({ InstanceType, AvailabilityZone, AvailableInstanceCount, CapacityReservationId = '' }) =>
          (wanted ?? CapacityReservationId) === CapacityReservationId &&
          InstanceType === instanceType &&
          AvailabilityZone === zone &&
          AvailableInstanceCount &&
          !this.#full.has(CapacityReservationId),
      );
    return this.#roomiest(open, ({ AvailableInstanceCount = 0 }) => AvailableInstanceCount);
  }
}
