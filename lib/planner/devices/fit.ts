// Whether a node, or a shape that one could be launched as, has the devices for a pod.
import {
  classesByResource,
  NO_DEVICE_CLAIMS,
  usesDevices,
  type DeviceClaims,
  type DeviceClassRecord,
} from '../../model/device-claims.ts';
import type { Device, NodeDevices } from '../../model/devices.ts';
import { getOrInsert } from '../../model/grouped.ts';
import { admits, type PodShape } from '../../model/pod-shape.ts';
import type { Resources } from '../../model/resources.ts';
import { runsDaemon } from '../daemons.ts';
import type { Site } from '../topology/rules.ts';
import {
  allocate,
  selects,
  type Allocation,
  type DeviceShortfall,
  type DeviceInventory,
} from './allocation.ts';
import { total, type Margin } from './margins.ts';
import { needOf, type Need } from './needs.ts';
import { DeviceSelectors } from './selectors.ts';

export interface DeviceSite {
  readonly allocatable: Resources;
  readonly devices?: readonly Device[] | NodeDevices | undefined;
}

const NO_DEVICES: readonly Device[] = [];

/** The devices of one node, or of all the shapes that are alike in them, beside the pods that count on them. */
export class DeviceStock {
  readonly #inventory: DeviceInventory;
  readonly #selectors: DeviceSelectors;
  readonly #awaited: readonly Allocation[];
  readonly #outcomes = new Map<string, Allocation | DeviceShortfall>();
  /** What is left of the awaited pods' margins, which a new pod must keep. */
  readonly promised: readonly Margin[];

  constructor(inventory: DeviceInventory, awaited: readonly Need[], selectors: DeviceSelectors) {
    this.#inventory = inventory;
    this.#selectors = selectors;
    const known = new Map<string, Allocation | DeviceShortfall>();
    this.#awaited = awaited
      .map((need) => getOrInsert(known, need.key, () => allocate(need, inventory, selectors)))
      .filter((each) => 'margins' in each);
    this.promised = [...new Set(this.#awaited)].flatMap((own) =>
      own.margins.map((margin) => this.#beside(margin, margin.weigh(own))),
    );
  }

  #beside(margin: Margin, ownWeight = 0): Margin {
    return { ...margin, spare: margin.spare + ownWeight - total(this.#awaited, margin.weigh) };
  }

  /** The pod's allocation, with what the awaited pods leave of its margins. */
  fit(need: Need): Allocation | DeviceShortfall {
    return getOrInsert(this.#outcomes, need.key, () => {
      const alone = allocate(need, this.#inventory, this.#selectors);
      if ('reason' in alone) return alone;
      const margins = alone.margins.map((margin) => this.#beside(margin));
      const isSafe =
        margins.every(({ spare }) => spare >= 0) &&
        this.promised.every(({ spare, weigh }) => weigh(alone) <= Math.max(0, spare));
      if (isSafe) return { ...alone, margins };
      const reason = `the devices that it needs may go to DaemonSets or to pods that were planned before it. Allow a type that has more.`;
      return { kind: 'short', reason, nearness: Infinity };
    });
  }
}

/** Answers for one snapshot. It bounds the selectors' work over all its answers, so make a new one for each task. */
export class DeviceFit {
  readonly served: ReadonlyMap<string, DeviceClassRecord>;
  readonly #claims: DeviceClaims;
  readonly #daemons: readonly PodShape[];
  readonly #selectors = new DeviceSelectors();
  readonly #needs = new Map<string, Need | string>();
  readonly #bySite = new Map<DeviceSite, DeviceStock>();
  readonly #byDevices = new Map<object, Map<string, DeviceStock>>();
  readonly #extended: readonly string[];

  constructor(claims: DeviceClaims = NO_DEVICE_CLAIMS, daemons: readonly PodShape[] = []) {
    this.#claims = claims;
    this.served = classesByResource(claims.classes);
    this.#extended = [...claims.classes.values()].flatMap((each) => each.extendedResourceName ?? []);
    this.#daemons = daemons.filter((daemon) => this.concerns(daemon));
  }

  concerns(pod: PodShape): boolean {
    return usesDevices(pod, this.served);
  }

  /** What the pod needs, or the reason why no node would help it. */
  needOf(pod: PodShape): Need | string {
    return getOrInsert(this.#needs, pod.key, () => needOf(pod, this.#claims, this.served));
  }

  /** A claim that several of the pods share is counted for the first. */
  #needsOf(pods: readonly PodShape[]): Need[] {
    const seen = new Set<string>();
    return pods.flatMap((pod) => {
      if (!this.concerns(pod)) return [];
      const resourceClaims = pod.resourceClaims.filter((ref) => {
        const id = 'claim' in ref && `${pod.namespace}/${ref.claim}`;
        return !id || (!seen.has(id) && seen.add(id));
      });
      const need =
        resourceClaims.length === pod.resourceClaims.length
          ? this.needOf(pod)
          : needOf({ ...pod, resourceClaims }, this.#claims, this.served);
      return typeof need === 'string' ? [] : need;
    });
  }

  stockAt(site: DeviceSite & Partial<Site>): DeviceStock {
    return getOrInsert(this.#bySite, site, () => {
      const { allocatable, devices = NO_DEVICES, labels = {}, taints = [] } = site;
      const runs = (daemon: PodShape): boolean =>
        daemon.resourceClaims.length > 0
          ? runsDaemon({ labels, taints, allocatable }, daemon)
          : admits({ labels, taints }, daemon);
      const { all, inUse, awaited } =
        'all' in devices ? devices : { all: devices, inUse: [], awaited: this.#daemons.filter(runs) };
      const needs = all.length > 0 ? this.#needsOf(awaited) : [];
      const key = JSON.stringify([
        this.#extended.map((name) => allocatable[name]),
        inUse,
        needs.map((need) => need.key),
      ]);
      const alike = getOrInsert(
        this.#byDevices,
        all.length > 0 ? all : NO_DEVICES,
        () => new Map<string, DeviceStock>(),
      );
      return getOrInsert(
        alike,
        key,
        () => new DeviceStock({ all, inUse: new Set(inUse), allocatable }, needs, this.#selectors),
      );
    });
  }

  /** What the pod would take at the site, or why it cannot be there. */
  at(pod: PodShape, site: DeviceSite & Partial<Site>): Allocation | DeviceShortfall {
    const need = this.needOf(pod);
    return typeof need === 'string'
      ? { kind: 'fatal', reason: need, nearness: 0 }
      : this.stockAt(site).fit(need);
  }

  /** The pod without its requests for those resources that the site serves with devices. */
  withoutServed(pod: PodShape, site: DeviceSite & Partial<Site>): PodShape {
    const outcome = this.concerns(pod) ? this.at(pod, site) : undefined;
    if (!outcome || 'reason' in outcome || outcome.servedResources.length === 0) return pod;
    const requests = Object.entries(pod.requests).filter(([name]) => !outcome.servedResources.includes(name));
    return { ...pod, requests: Object.fromEntries(requests) };
  }

  /** The driver of a device that the pod selects, and that belongs to no one node. */
  networkedDriver({ requests, namespace }: Need): string | undefined {
    const alternatives = requests.flatMap((request) => request.alternatives);
    return this.#claims.networked?.find((device) =>
      alternatives.some((each) => selects(each, device, namespace, this.#selectors) === true),
    )?.driver;
  }
}

/** `DeviceFit.at` as a function. */
export function deviceFit(claims: DeviceClaims | undefined): DeviceFit['at'] {
  const fit = new DeviceFit(claims);
  return (pod, site) => fit.at(pod, site);
}

/** The devices that pass a class's selectors. One on which a selector fails does not. */
export function devicesOfClass({ selectors }: DeviceClassRecord, devices: readonly Device[]): Device[] {
  const evaluator = new DeviceSelectors();
  return devices.filter((device) => selectors.every((each) => evaluator.test(each, device, '') === true));
}
